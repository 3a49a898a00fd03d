"""Pipelines on a disk whose power can be cut, each with what it has promised and a check of that.

A test plays a scene once. It can then go back to any moment of that, with any cut, and check.
"""

import json
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from support.calls import Reply, Request, Service, shout
from support.disk import Disk
from support.failpoints import Failpoints
from support.pawl import BINARY, Pawl
from support.power import History, Image

SOURCE = "CREATE TABLE t (n int) WITH (connector = 'file', path = 't.csv');\n"
KEYS = 5


class Scene:
    """The input is the numbers from 1 on, so a lost row cannot cancel a repeated one."""

    entries: tuple[str, ...] = ("state",)
    sql = ""
    batch_rows = 12

    def __init__(self, pawl: Pawl) -> None:
        self.pawl = pawl
        self.failpoints = Failpoints(pawl)
        self.disk = Disk(pawl, *self.entries)
        self.rows = 0
        self.settings = ""
        self.is_stumbling = False
        self._promises: list[tuple[int, str, Any]] = []
        self._history: History | None = None
        self.promised: dict[str, Any] = {}  # as of the moment that the scene has gone back to
        pawl.write("t.csv", "n\n")

    # Playing

    def promise(self, **facts: Any) -> None:
        self.promised |= facts
        if not self._history:
            self._promises += [(self.disk.now, name, fact) for name, fact in facts.items()]

    def add_rows(self) -> None:
        numbers = range(self.rows + 1, self.rows + self.batch_rows + 1)
        self.pawl.append("t.csv", "".join(f"{number}\n" for number in numbers))
        self.rows += self.batch_rows

    def write_pipeline(self) -> None:
        self.pawl.pipeline(f"SET workers = 1; {self.settings}\n{self.sql}")

    def succeeds(self, *arguments: str) -> bool:
        """A command may fail only while the scene stumbles."""
        result = self.pawl.command(*arguments, expect=None if self.is_stumbling else 0)
        assert result.returncode in (0, 1, -signal.SIGKILL), result
        return result.returncode == 0

    def run(self) -> bool:
        self.write_pipeline()
        return self.succeeds("run", "pipeline.sql", "--once")

    def work(self) -> None:
        self.add_rows()
        if self.run():
            self.promise(rows=self.rows)

    def play(self) -> None:
        self.work()
        self.work()

    @contextmanager
    def stumbling(
        self, code: int, only: str = "*", after: int = 0, stops: bool = False
    ) -> Iterator[None]:
        """One operation meets that fault. With `stops`, the run then ends and does not retry."""
        self.disk.arm(code, after, 1, only)
        self.is_stumbling, self.settings = True, "SET on_persist_error = 'stop';" * stops
        yield
        self.is_stumbling, self.settings = False, ""
        self.disk.clear()

    # Checking

    @property
    def history(self) -> History:
        """Of the play, which is over once this is asked for."""
        self._history = self._history or self.disk.history()
        return self._history

    def go_back(self, moment: int, image: Image) -> None:
        assert moment <= len(self.history.operations)
        self.promised = {name: fact for at, name, fact in self._promises if at <= moment}
        self.disk.restore(image)

    def check_kept(self) -> None:
        """Before recovery, when at least `promised["rows"]` must have had their effect."""

    def check_exact(self) -> None:
        """After recovery, when all rows must have had their effect once."""

    def check(self) -> None:
        verified = self.pawl.command("verify", expect=None)
        is_unused = not self.promised and "no pipeline has run" in verified.stderr
        assert verified.returncode == 0 or is_unused, verified.stderr
        if "rows" in self.promised:
            self.check_kept()
        self.run()
        self.pawl.verify()
        self.check_exact()


def totals_of(rows: int) -> list[tuple[str, ...]]:
    groups = (range(key or KEYS, rows + 1, KEYS) for key in range(KEYS))
    return [(str(len(group)), str(sum(group))) for group in groups if group]


class Views(Scene):
    """Keyed state and changelogs, of which one is trimmed."""

    TOTALS = f"""CREATE MATERIALIZED VIEW totals AS
        SELECT n % {KEYS} AS k, count(*), sum(n) FROM t GROUP BY 1;\n"""
    sql = f"""{SOURCE}{TOTALS}
        CREATE TABLE wide (n int PRIMARY KEY, padding text) WITH (changelog_retention = '4kB');
        INSERT INTO wide SELECT n, repeat('x', 20 * n) FROM t;"""

    def show(self) -> None:
        """A follower sees changes that no checkpoint has, and the run is killed."""
        self.pawl.start("--set=checkpoint_interval=1h")
        self.add_rows()
        self.pawl.wait_for_records(self.rows)
        self.promise(entries=self.pawl.tail("totals"))
        self.pawl.kill()

    def play(self) -> None:
        self.work()
        self.show()
        self.work()

    def totals(self, *options: str) -> list[tuple[str, ...]]:
        query = "SELECT count, sum FROM totals ORDER BY k"
        lines = self.pawl.command("query", query, "--format=csv", *options).stdout.split()
        return [tuple(line.split(",")) for line in lines[1:]]

    def check_kept(self) -> None:
        totals = self.totals()
        rows = sum(int(count) for count, _ in totals)
        assert rows >= self.promised["rows"]
        assert totals == totals_of(rows)
        if seen := self.promised.get("entries"):
            self.pawl.tail("totals", "--after", seen[-1]["cursor"])

    def check_exact(self) -> None:
        assert self.totals() == totals_of(self.rows)
        if seen := self.promised.get("entries"):
            assert self.pawl.tail("totals")[: len(seen)] == seen


class Feed(Views):
    """A program's rows, with enough checkpoints for RocksDB to compact."""

    sql = "CREATE TABLE t (n int) WITH (connector = 'app');\n" + Views.TOTALS

    def feed(self, *goals: int) -> bool:
        self.write_pipeline()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        feeder = BINARY.with_name("feeder")
        process = self.pawl.spawn_program(feeder, "pipeline.sql", "state", **pipes)
        orders, answers = process.popen.stdin, process.popen.stdout
        assert orders and answers
        with orders, answers, suppress(BrokenPipeError):
            for goal in (*goals, None):
                if durable := int(answers.readline() or 0):
                    self.promise(rows=durable)
                if goal:
                    orders.write(b"%d\n" % goal)
        return process.wait(expect=None if self.is_stumbling else 0).returncode == 0

    def run(self) -> bool:
        return self.feed(self.rows)

    def play(self) -> None:
        self.add_rows()
        self.feed(*range(1, self.rows + 1))
        self.work()


class Files(Scene):
    """A file sink. Its reader has seen each file from the moment when it appeared."""

    entries = ("state", "out")
    sql = f"""{SOURCE} CREATE TABLE files () WITH (connector = 'file', path = 'out/files');
        INSERT INTO files SELECT n FROM t;"""

    @staticmethod
    def shown(image: Image) -> dict[str, list[int]]:
        return {
            path: [json.loads(line)["n"] for line in contents.splitlines()]
            for path, contents in sorted(image.files.items())
            if path.startswith("out/") and "/." not in path and contents is not None
        }

    def numbers(self) -> list[int]:
        return [number for file in self.shown(self.disk.read()).values() for number in file]

    def go_back(self, moment: int, image: Image) -> None:
        super().go_back(moment, image)
        self.seen = self.shown(self.history.at(moment).without())

    def check_kept(self) -> None:
        numbers = self.numbers()
        assert numbers == list(range(1, max(len(numbers), self.promised["rows"]) + 1))

    def check_exact(self) -> None:
        assert self.numbers() == list(range(1, self.rows + 1))
        shown = self.shown(self.disk.read())
        assert {path: shown.get(path) for path in self.seen} == self.seen


class FilesElsewhere(Files):
    """The same, when the sink's folder is on another file system than the state."""

    def __init__(self, pawl: Pawl) -> None:
        super().__init__(pawl)
        self.disk.separate_entries()


class FilesPutBack(Files):
    """The state directory goes back in time, which the sink must notice."""

    def play(self) -> None:
        self.work()
        shutil.copytree(self.pawl.state, self.pawl.folder / "earlier")
        self.work()

    def check(self) -> None:
        if self.promised.get("rows") == self.rows:
            shutil.rmtree(self.pawl.state)
            shutil.copytree(self.pawl.folder / "earlier", self.pawl.state)
            self.pawl.run_once(expect=1)
            self.check_exact()


class Sqlite(Scene):
    entries = ("state", "out")
    sql = f"""{SOURCE} CREATE TABLE copy () WITH (connector = 'sqlite', path = 'out/copy.db');
        INSERT INTO copy SELECT n FROM t;"""

    def numbers(self) -> list[int]:
        """Reads a copy, since opening a database would recover it."""
        copy = self.pawl.folder / "reading"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.pawl.folder / "out", copy)
        with closing(sqlite3.connect(copy / "copy.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not database.execute("PRAGMA table_info(copy)").fetchall():
                return []
            return [number for (number,) in database.execute("SELECT n FROM copy ORDER BY n")]

    def check_kept(self) -> None:
        numbers = self.numbers()
        assert numbers == list(range(1, max(len(numbers), self.promised["rows"]) + 1))

    def check_exact(self) -> None:
        assert self.numbers() == list(range(1, self.rows + 1))


class Calls(Scene):
    """Calls to a service that ignores idempotency keys, and has an exact reconciler."""

    batch_rows = 3

    def __init__(self, pawl: Pawl) -> None:
        super().__init__(pawl)
        pawl.env["no_proxy"] = "*"
        self.service = pawl.entered(Service())
        self.service.answer = self.answer
        self.sql = SOURCE + self.service.function(reconciled=True)
        self.sql += "CREATE MATERIALIZED VIEW v AS SELECT n, f('call ' || n) AS y FROM t;"
        self.made: list[tuple[int, Request]] = []

    def answer(self, request: Request) -> Reply:
        if not self._history:
            self.made.append((self.disk.now, request))
        return shout(request)

    def run(self) -> bool:
        has_finished = super().run()
        self.service.drain()
        return has_finished

    def results(self) -> list[tuple[str, ...]]:
        return [(f"CALL {number}",) for number in range(1, self.rows + 1)]

    def work(self) -> None:
        self.add_rows()
        if self.run():
            self.promise(answered={request.key for _, request in self.made})

    def show(self) -> None:
        """A query sees answers that only the journal has, and the run is killed."""
        self.pawl.start("--set=checkpoint_interval=1h")
        self.add_rows()
        self.pawl.wait_for_rows("SELECT y FROM v ORDER BY n", self.results())
        self.promise(answered={request.key for _, request in self.made})
        self.pawl.kill()

    def play(self) -> None:
        self.work()
        self.show()
        self.work()

    def go_back(self, moment: int, image: Image) -> None:
        super().go_back(moment, image)
        service = self.service
        service.requests = [request for at, request in self.made if at <= moment]
        service.inquiries.clear()
        service.effects.clear()
        service.effects.update({request.key: [shout(request)] for request in service.requests})

    def check_exact(self) -> None:
        assert self.pawl.query("SELECT y FROM v ORDER BY n") == self.results()
        assert Counter(self.service.texts()) == {f"call {n + 1}": 1 for n in range(self.rows)}
        asked = {inquiry.key for inquiry in self.service.inquiries}
        assert not asked & self.promised.get("answered", set())


class Backup(Views):
    """The copy of a state that has a sink's ledger, and a run that RocksDB has not got yet."""

    entries = ("copy",)
    sql = Files.sql + Views.TOTALS

    def __init__(self, pawl: Pawl) -> None:
        super().__init__(pawl)
        self.add_rows()
        Scene.run(self)
        self.add_rows()
        self.failpoints.arm("checkpoint_committed", "kill")
        pawl.run_once(expect=-signal.SIGKILL)
        self.failpoints.disarm("checkpoint_committed")
        self.original = self.totals()
        self.ledgers = self.read_ledgers("state")

    def read_ledgers(self, directory: str) -> list[bytes]:
        ledgers = (self.pawl.folder / directory).glob("outboxes/*/target/file-ledger")
        return [ledger.read_bytes() for ledger in ledgers]

    def run(self) -> bool:
        return False

    def work(self) -> None:
        if not (self.pawl.folder / "copy").exists() and self.succeeds("backup", "copy"):
            self.promise(is_finished=True)

    def play(self) -> None:
        self.work()

    def check(self) -> None:
        copy = self.pawl.folder / "copy"
        if "is_finished" in self.promised or (copy / "checkpoint").exists():
            self.pawl.command("verify", "--state=copy")
            assert self.totals("--state=copy") == self.original
            assert self.read_ledgers("copy") == self.ledgers != []
            assert (copy / "origin").exists()
        elif any(path.name != "lock" for path in copy.glob("*")):
            refusal = self.pawl.command("verify", "--state=copy", expect=1)
            assert "a backup that was not finished" in refusal.stderr
