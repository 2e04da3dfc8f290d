from collections.abc import Iterator
from contextlib import closing

import pytest

from harness import LANGUAGES, new_user
from harness.driver import Driver, build
from harness.mock import Mock
from harness.servers import Port, Server


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--language", action="append", choices=LANGUAGES, help="test only this client; repeatable"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "language" in metafunc.fixturenames:
        metafunc.parametrize("language", metafunc.config.getoption("language") or LANGUAGES, scope="session")


@pytest.fixture(scope="session")
def running_driver(language: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Driver]:
    driver = Driver(build(language, tmp_path_factory.mktemp(language)))
    yield driver
    driver.close()


@pytest.fixture
def driver(running_driver: Driver) -> Iterator[Driver]:
    yield running_driver
    running_driver.reset()


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """Shared by the tests that do it no harm, each with its own users."""
    with Server("--sweep-interval", "1s") as server:
        yield server


@pytest.fixture
def mock(driver: Driver) -> Iterator[Mock]:
    """The driver is connected to it."""
    with closing(Mock()) as mock:
        driver.connect(mock.address)
        yield mock


@pytest.fixture
def dead_address() -> Iterator[str]:
    with closing(Port()) as port:
        yield port.address


@pytest.fixture
def user() -> str:
    return new_user()
