"""Fixtures for tests of the real binary.

`make test` runs everything. To run one file:

    make all venv && build/venv/bin/pytest tests/test_cli.py

PAWL_BINARY   the binary to test (default build/pawl)
PAWL_SEED     replays the random tests of an earlier run
PAWL_ROUNDS   multiplies the rounds of the random tests (default 1)
PAWL_PATIENCE how many seconds a test waits for anything before it fails (default 120)
PAWL_KAFKA_BROKER  the folder of a running broker to use (see support/kafka.py)
"""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.calls import Service  # noqa: E402
from support.cluster import Cluster  # noqa: E402
from support.copies import Copy, copy_on  # noqa: E402
from support.failpoints import Failpoints  # noqa: E402
from support.kafka import Broker, Kafka, private_broker, room_for_shared_broker, shared_broker  # noqa: E402
from support.pawl import Pawl  # noqa: E402
from support.postgres import Database, Server  # noqa: E402


def pytest_configure(config: pytest.Config) -> None:
    # Through the environment, so that parallel workers share one seed.
    if not os.environ.get("PAWL_SEED"):
        os.environ["PAWL_SEED"] = str(random.randrange(2**32))
    if not os.environ.get("PAWL_KAFKA_BROKER"):
        cleanup = ExitStack()
        cleanup.enter_context(room_for_shared_broker())
        config.add_cleanup(cleanup.close)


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


@pytest.fixture
def service(pawl: Pawl) -> Iterator[Service]:
    """An HTTP service that counts its calls."""
    pawl.env["no_proxy"] = "*"
    with Service() as instance:
        yield instance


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


@pytest.fixture
def copy(pawl: Pawl, postgres_server: Server) -> Iterator[Copy]:
    """From one empty database to another."""
    with copy_on(postgres_server, pawl) as made:
        yield made


@pytest.fixture
def plain(copy: Copy) -> Copy:
    """The same, with a role in the target that is no superuser."""
    copy.without_superuser()
    return copy


@pytest.fixture(params=["superuser", "plain"])
def either(copy: Copy, request: pytest.FixtureRequest) -> Copy:
    if request.param == "plain":
        copy.without_superuser()
    return copy


@pytest.fixture(scope="session")
def kafka() -> Kafka:
    """The real broker that all tests share. Take names of topics and groups from it."""
    return shared_broker(Path(os.environ["PAWL_KAFKA_BROKER"]))


@pytest.fixture
def own_kafka() -> Iterator[Broker]:
    """A broker for one test, which may stop and start it. It takes seconds to come up."""
    with private_broker() as broker:
        yield broker


@pytest.fixture
def cluster(pawl: Pawl, kafka: Kafka) -> Cluster:
    """One with a name of its own, and no members yet."""
    return Cluster(pawl, kafka)
