"""Three ways to copy the table `orders` from one server to another."""

import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.measure import Usage, measure
from bench.postgres_server import PROGRAMS, Database
from bench.running import Pipeline
from bench.workspace import BenchmarkError

CHECKSUM = "SELECT count(*), sum(hash_record_extended(orders, 0)) FROM orders"


def dump_into(source: Database, target: Database, *options: str) -> None:
    dump = [str(PROGRAMS / "pg_dump"), "--no-publications", *options, source.url]
    psql = [str(PROGRAMS / "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", target.url]
    with subprocess.Popen(dump, stdout=subprocess.PIPE) as dumping:
        restored = subprocess.call(psql, stdin=dumping.stdout, stdout=subprocess.DEVNULL)
    if restored != 0 or dumping.returncode != 0:
        raise BenchmarkError("pg_dump | psql failed")


class Copier(ABC):
    """A way to copy the source into a database of its own."""

    name: str

    def __init__(self, source: Database, target_server: Database, database: str) -> None:
        self.source, self._server, self._database = source, target_server, database
        self.target = target_server.fresh(database)

    @abstractmethod
    def load(self) -> Usage:
        """Copies the table. Afterwards, no change is followed until `following`."""

    def reset(self) -> None:
        """Takes a load back."""
        self.target = self._server.fresh(self._database)

    def settle(self) -> None:
        """So that no measurement pays for the writes before it."""
        for database in (self.source, self.target):
            database.run("CHECKPOINT")

    def expect(self, checksum: tuple[int, ...]) -> None:
        if (found := self.target.row(CHECKSUM)) != checksum:
            raise BenchmarkError(f"{self.name}'s copy has {found}, but the source {checksum}")


class Dump(Copier):
    name = "pg_dump | psql"

    def load(self) -> Usage:
        start = time.perf_counter()
        dump_into(self.source, self.target)
        return Usage(time.perf_counter() - start, 0)


class BuiltIn(Copier):
    name = "built-in replication"

    def load(self) -> Usage:
        start = time.perf_counter()
        dump_into(self.source, self.target, "--schema-only")
        self.source.run("CREATE PUBLICATION peer FOR TABLE orders")
        self.target.run(f"CREATE SUBSCRIPTION peer CONNECTION '{self.source.url}' PUBLICATION peer")
        # The states from "finished copy" on. Becoming "ready" can take a second of waiting more.
        self.target.wait_until("SELECT bool_and(srsubstate ~ '[fsr]') FROM pg_subscription_rel")
        seconds = time.perf_counter() - start
        self.target.wait_until("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        self._pause()
        return Usage(seconds, 0)

    def reset(self) -> None:
        self.target.run("DROP SUBSCRIPTION peer")
        self.source.run("DROP PUBLICATION peer")
        super().reset()

    def _pause(self) -> None:
        self.target.run("ALTER SUBSCRIPTION peer DISABLE")
        self.source.wait_until("SELECT NOT bool_or(active) FROM pg_replication_slots")

    @contextmanager
    def following(self, *_: str) -> Iterator[Callable[[], None]]:
        self.target.run("ALTER SUBSCRIPTION peer ENABLE")
        yield lambda: None
        self._pause()


class Pawl(Copier):
    name = "Pawl"

    def __init__(self, source: Database, target_server: Database, pipeline: Pipeline) -> None:
        super().__init__(source, target_server, "by_pawl")
        self._pipeline = pipeline
        self._urls = [source.url, self.target.url]

    def _run(self, command: str, option: str) -> Usage:
        pipeline = self._pipeline
        return measure(
            [*pipeline.command, command, *self._urls, option], pipeline.folder / "output"
        )

    def load(self) -> Usage:
        return self._run("replicate", "--once")

    def reset(self) -> None:
        self._run("drop", "--yes")
        super().reset()

    @contextmanager
    def following(self, *options: str) -> Iterator[Callable[[], None]]:
        with self._pipeline.started("replicate", *self._urls, *options):
            yield self._pipeline.require_running
