import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import pytest

from servers import ROOT
from unseen import Catalog, Client, Snapshot, SnapshotError
from unseen.v1 import seen_filter_pb2 as pb

VECTORS = json.loads((ROOT / "tests" / "fixtures" / "snapshot-vectors.json").read_text())
BUSIEST = max(VECTORS["snapshots"], key=lambda vector: len(vector["hidden"]))


def load(vector: dict[str, Any]) -> Snapshot:
    return Snapshot.from_bytes(bytes.fromhex(vector["snapshot"]))


@pytest.mark.parametrize("vector", VECTORS["snapshots"], ids=lambda vector: vector["name"])
def test_a_vector_hides_just_its_posts(vector: dict[str, Any]) -> None:
    posts = [f"p{n}" for n in range(vector["posts"])]
    snapshot = pickle.loads(pickle.dumps(load(vector)))
    mask = snapshot.hidden(Catalog(posts))
    assert mask.dtype == np.bool_ and np.flatnonzero(mask).tolist() == vector["hidden"]
    assert [n for n, post in enumerate(posts) if snapshot.hides(post)] == vector["hidden"]


@pytest.mark.parametrize("vector", VECTORS["malformed"], ids=lambda vector: vector["name"])
def test_a_malformed_vector_is_refused(vector: dict[str, Any]) -> None:
    with pytest.raises(SnapshotError):
        load(vector)


@pytest.mark.parametrize("time", [datetime.min, datetime.max])
def test_any_valid_time_can_be_read(time: datetime) -> None:
    message = pb.Snapshot(scheme=1, namespaces=[pb.SnapshotNamespace(name="default", threshold=1)])
    message.taken_at.FromDatetime(time)
    assert Snapshot.from_bytes(message.SerializeToString()).taken_at == time.replace(tzinfo=timezone.utc)


def test_a_live_snapshot_hides_what_filter_does(client: Client) -> None:
    before = datetime.now(timezone.utc)
    client.mark_seen("ann", range(0, 20_000, 2), seen_at=before - timedelta(days=9))
    client.mark_seen("ann", [1], namespace="counted")
    client.unmark_seen("ann", [2])
    options: dict[str, Any] = {"namespaces": ["default", "counted"], "max_impressions": {"counted": 1}}
    snapshot = client.get_snapshot("ann", **options)
    mask = snapshot.hidden(Catalog(np.arange(40_000)))
    assert mask[:4].tolist() == [True, True, False, False]
    assert (
        np.flatnonzero(~mask).tolist()
        == client.filter("ann", range(40_000), indexes_only=True, **options).indexes
    )
    assert before <= snapshot.taken_at <= datetime.now(timezone.utc)
    assert {each.name: each.threshold for each in snapshot.namespaces} == {"default": 1, "counted": 1}
    assert not client.get_snapshot("ann", look_back={"default": timedelta(days=1)}).hides(0)


def test_a_catalogue_is_the_same_from_any_form_of_its_ids(client: Client) -> None:
    client.mark_seen("ann", [3, -1, 2**64 - 1])
    snapshot = client.get_snapshot("ann")
    forms: list[Any] = [
        ["2", 3],
        iter([np.int8(2), "3"]),
        range(2, 4),
        np.array([2, 3], dtype=np.uint8),
        np.array([2, 3], dtype=">i8"),
        np.array([3, 9, 2])[::-2],
        np.array(["2", "3"]),
        np.array([2, "3"], dtype=object),
        np.array([1, -1]),
        np.array([1, 2**64 - 1], dtype=np.uint64),
    ]
    for form in forms:
        assert snapshot.hidden(Catalog(form)).tolist() == [False, True]
    assert snapshot.hidden(Catalog()).tolist() == []


@pytest.mark.parametrize("ids", ["p1", ["p1", 2.0], np.array([1.0]), np.array([True]), np.array([[1]]), None])
def test_a_refused_extension_adds_nothing(ids: Any) -> None:
    catalog = Catalog(["p0"])
    with pytest.raises(TypeError, match="post_ids"):
        catalog.extend(ids)
    assert len(catalog) == 1


def test_rows_choose_from_the_mask() -> None:
    snapshot = load(BUSIEST)
    catalog = Catalog(f"p{n}" for n in range(BUSIEST["posts"]))
    rows = np.random.default_rng(0).integers(len(catalog), size=500, dtype=np.int32)
    expected = np.isin(rows, BUSIEST["hidden"]).tolist()
    assert snapshot.hidden(catalog, rows=rows).tolist() == expected
    assert snapshot.hidden(catalog, rows=rows.tolist()).tolist() == expected
    assert snapshot.hidden(catalog, rows=[]).tolist() == []
    for row in (-1, len(catalog), 2**70):
        with pytest.raises(IndexError, match=str(row)):
            snapshot.hidden(catalog, rows=[0, row])
    with pytest.raises(TypeError, match="not bool"):
        snapshot.hidden(catalog, rows=snapshot.hidden(catalog))


def test_a_catalogue_can_grow_while_threads_mask_it() -> None:
    snapshot = load(BUSIEST)
    posts = [f"p{n}" for n in range(BUSIEST["posts"])]
    expected = np.tile(np.isin(np.arange(len(posts)), BUSIEST["hidden"]), 50)
    catalog = Catalog()
    with ThreadPoolExecutor(4) as threads:
        masks = []
        for _ in range(50):
            masks.append(threads.submit(snapshot.hidden, catalog))
            catalog.extend(posts)
    for mask in [*(each.result() for each in masks), snapshot.hidden(catalog)]:
        assert len(mask) % len(posts) == 0 and np.array_equal(mask, expected[: len(mask)])
