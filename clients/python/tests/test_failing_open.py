import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from conftest import Connect
from relay import Relay
from servers import Process, free_port, wait_until
from unseen import AsyncClient, CallError, Client


def test_without_a_server_the_first_distinct_candidates_are_served(connect: Connect) -> None:
    client = connect(f"127.0.0.1:{free_port()}")
    candidates: list[str | int] = ["a", "a", 7, "b", "7", "c"]
    page = client.filter("ann", iter(candidates), exclude_ids=[7], fail_open=True)
    assert (page.post_ids, page.degraded) == (["a", "b", "c"], True)
    page = client.take("ann", candidates, hold_namespace="served", limit=2, indexes_only=True, fail_open=True)
    assert (page.post_ids, page.indexes) == ([], [0, 2])
    with pytest.raises(CallError, match="UNAVAILABLE"):
        client.filter("ann", candidates)


def test_a_server_killed_under_a_take_gives_a_degraded_page_until_it_is_back(
    connect: Connect, server: Process, relay: Relay
) -> None:
    client = connect(relay.address)

    def take() -> list[str] | None:
        page = client.take("ann", range(1_000), hold_namespace="served", limit=2, fail_open=True)
        return None if page.degraded else page.post_ids

    assert take() == ["0", "1"]
    server.freeze()
    sent = relay.request_bytes
    with ThreadPoolExecutor() as threads:
        taking = threads.submit(
            client.take, "ann", range(1_000), hold_namespace="served", limit=2, fail_open=True
        )
        wait_until(lambda: relay.request_bytes > sent + 3_000, "the take to be under way")
        server.kill()
        page = taking.result()
    assert page.post_ids == ["0", "1"]
    assert page.error and page.error.code == StatusCode.UNAVAILABLE

    server.start()
    wait_until(lambda: not client.filter("ann", [], fail_open=True).degraded, "the client to reconnect")
    assert take() == ["2", "3"]


def test_a_late_server_gives_a_degraded_page(client: Client, server: Process) -> None:
    client.mark_seen("ann", ["p1"])
    server.freeze()
    page = client.filter("ann", ["p1"], fail_open=True, timeout=0.05)
    assert page.post_ids == ["p1"]
    assert page.error and page.error.code == StatusCode.DEADLINE_EXCEEDED


def test_a_callers_mistake_is_still_an_error(client: Client) -> None:
    with pytest.raises(CallError, match="NOT_FOUND"):
        client.take("ann", ["p1"], hold_namespace="typo", limit=1, fail_open=True)
    with pytest.raises(CallError, match="INVALID_ARGUMENT"):
        client.filter("", ["p1"], fail_open=True)


def test_a_cancelled_call_does_not_fail_open(server: Process) -> None:
    async def cancel() -> None:
        async with AsyncClient(server.address, timeout=30) as client:
            await client.list_namespaces()
            server.freeze()
            call = asyncio.create_task(client.filter("ann", ["p1"], fail_open=True))
            await asyncio.sleep(0)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call

    asyncio.run(cancel())
