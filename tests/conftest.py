"""Fixtures for tests of the real binary.

`make test` runs everything. To run one file:

    make all venv && build/venv/bin/pytest tests/test_cli.py

PAWL_BINARY   the binary to test (default build/pawl)
PAWL_SEED     replays the random tests of an earlier run
PAWL_ROUNDS   multiplies the rounds of the random tests (default 1)
PAWL_PATIENCE how many seconds a test waits for anything before it fails (default 120)
"""

import os
import random
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.failpoints import Failpoints  # noqa: E402
from support.pawl import Pawl  # noqa: E402
from support.postgres import Database, Server  # noqa: E402


def pytest_configure() -> None:
    # Through the environment, so that parallel workers share one seed.
    if not os.environ.get("PAWL_SEED"):
        os.environ["PAWL_SEED"] = str(random.randrange(2**32))


def pytest_report_header() -> str:
    return f"PAWL_SEED={os.environ['PAWL_SEED']}"


@pytest.fixture
def seed() -> int:
    """The seed for random.Random, shown with a failure."""
    print(f"replay with PAWL_SEED={os.environ['PAWL_SEED']}")
    return int(os.environ["PAWL_SEED"])


@pytest.fixture(scope="session")
def rounds() -> int:
    """What a random test multiplies its number of rounds by."""
    return int(os.environ.get("PAWL_ROUNDS") or 1)


@pytest.fixture
def pawl(tmp_path: Path) -> Iterator[Pawl]:
    """The binary, with an empty working folder and a state directory of its own."""
    with Pawl(tmp_path) as instance:
        yield instance


@pytest.fixture
def failpoints(pawl: Pawl) -> Failpoints:
    """Makes `pawl` the binary that has failpoints."""
    return Failpoints(pawl)


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[Server]:
    with Server() as server:
        yield server


@pytest.fixture
def postgres(postgres_server: Server) -> Iterator[Database]:
    """An empty database on a real PostgreSQL 15."""
    with postgres_server.database() as database:
        yield database


@pytest.fixture
def target(postgres_server: Server) -> Iterator[Database]:
    """A second empty database on the same server."""
    with postgres_server.database() as database:
        yield database
