"""State directories of one pipeline, each stopped at another moment, and the judge of what the
commands make of a damaged one."""

import json
import random
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

from support.calls import LIBRARY, Service, add_rows
from support.failpoints import Failpoints
from support.harms import Harm
from support.pawl import BINARY, Pawl, Result

PIPELINE = """
SET checkpoint_interval = '1h'; SET workers = 2;
CREATE TABLE orders (id int, account text) WITH (connector = 'file', path = 'orders.jsonl');
CREATE MATERIALIZED VIEW totals AS SELECT account, sum(id) AS total FROM orders GROUP BY 1;
CREATE TABLE files () WITH (connector = 'file', path = 'out');
INSERT INTO files SELECT id FROM orders;
CREATE TABLE report () WITH (connector = 'sqlite', path = 'report.db');
INSERT INTO report SELECT id FROM orders;
CREATE TABLE asks (k text, orders text) WITH (connector = 'file', path = 'asks.jsonl');
CREATE TABLE said (k text, said text)
  WITH (handler = 'obey', input = 'asks', key = 'k', library = '{library}');
"""
ADDED_VIEW = "CREATE MATERIALIZED VIEW added AS SELECT count(*) AS orders FROM orders;"
RESULTS = """SELECT account, total::text FROM totals UNION ALL SELECT k, said FROM said
    ORDER BY 1, 2"""
ORDERS_AT_ONCE = 200


def account_of(order: int) -> str:
    return f"account {order * order % 151:03}"


class Specimen:
    """It is made once, with its inputs and targets, and put back before each harm."""

    def __init__(self, pawl: Pawl, service: Service, make: Callable[["Specimen"], None]) -> None:
        self.pawl, self.service = pawl, service
        self.orders = self.asks = 0
        self.sql = service.function() + PIPELINE.format(library=LIBRARY)
        self.consents: list[str] = []  # that a run needs
        self.failpoints = Failpoints(pawl)
        pawl.env["no_proxy"] = "*"
        pawl.pipeline(self.sql)
        pawl.write("asks.jsonl", "")
        make(self)
        pawl.binary = BINARY
        (pawl.state / "control").unlink(missing_ok=True)
        self.counts = self.orders, self.asks
        self.kept = pawl.folder.with_suffix(".kept")
        shutil.copytree(pawl.folder, self.kept)
        self.names = sorted(str(path.relative_to(pawl.state)) for path in pawl.state.rglob("*"))
        self.intact = self.look()
        for reader, result in self.intact.items():
            assert result.returncode == 0 or reader == "status", result

    def add_orders(self) -> None:
        added = range(self.orders, self.orders + ORDERS_AT_ONCE)
        add_rows(self.pawl, ({"id": n, "account": account_of(n)} for n in added), "orders.jsonl")
        self.orders = added.stop

    def add_ask(self) -> None:
        add_rows(self.pawl, [{"k": "key", "orders": f"call f ask{self.asks}"}], "asks.jsonl")
        self.asks += 1

    def expected(self) -> list[tuple[str, ...]]:
        totals: Counter[str] = Counter()
        for order in range(self.orders):
            totals[account_of(order)] += order
        said = [("key", f"ASK{ask}") for ask in range(self.asks)]
        return sorted([(account, str(total)) for account, total in totals.items()] + said)

    def put_back(self) -> None:
        shutil.rmtree(self.pawl.folder)
        shutil.copytree(self.kept, self.pawl.folder)
        self.orders, self.asks = self.counts

    def read(self, *arguments: str) -> Result:
        return self.pawl.command(*arguments, expect=None)

    def read_results(self, *arguments: str) -> Result:
        return self.read("query", RESULTS, "--format=csv", *arguments)

    def read_changes(self) -> Result:
        return self.read("tail", "totals", "--once", "--from-start")

    def look(self) -> dict[str, Result]:
        """What each command says that leaves the directory as it is."""
        seen = {
            "verify": self.read("verify"),
            "status": self.read("status", "--json"),
            "query": self.read_results(),
            "tail": self.read_changes(),
            "backup": self.read("backup", "copy"),
        }
        if seen["backup"].returncode == 0:
            seen["backup"] = self.read("verify", "--state=copy")
        return seen

    def delivered(self) -> dict[str, list[int]]:
        folder = self.pawl.folder
        lines = [line for file in folder.glob("out/[!.]*") for line in file.read_text().split()]
        with closing(sqlite3.connect(folder / "report.db")) as database:
            has_table = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'report'")
            rows = database.execute("SELECT id FROM report") if has_table.fetchall() else []
            report = sorted(order for (order,) in rows)
        return {"files": sorted(json.loads(line)["id"] for line in lines), "report": report}


# The moments


def run_twice(specimen: Specimen) -> None:
    for _ in range(2):
        specimen.add_orders()
        specimen.add_ask()
        specimen.pawl.run_once()


def stopped(specimen: Specimen) -> None:
    """Its last run failed, and a request waits for the next."""
    run_twice(specimen)
    orders = specimen.pawl.folder / "orders.jsonl"
    good = orders.read_bytes()
    orders.write_bytes(good + b"bad\n")
    specimen.pawl.run_once(expect=1)
    orders.write_bytes(good)
    specimen.pawl.command("unpark", "said", "--skip")


def killed(specimen: Specimen) -> None:
    """Batches wait, only the journal has its first result, and changelogs pass the checkpoint."""
    pawl = specimen.pawl
    specimen.failpoints.arm("delivery_begun", "fail")
    specimen.add_orders()
    pawl.start()
    pawl.wait_for_rows(RESULTS, specimen.expected())
    for add in (specimen.add_ask, specimen.add_orders, specimen.add_orders):
        add()
        pawl.wait_for_rows(RESULTS, specimen.expected())
    pawl.kill()


def killed_at(failpoint: str) -> Callable[[Specimen], None]:
    def make(specimen: Specimen) -> None:
        run_twice(specimen)
        specimen.add_orders()
        specimen.failpoints.arm(failpoint, "kill")
        specimen.pawl.run_once(expect=-9)

    return make


def at_first_commit(specimen: Specimen) -> None:
    """All keys are in the run, and there is no store yet."""
    specimen.add_orders()
    specimen.failpoints.arm("checkpoint_committed", "kill", after=1)
    specimen.pawl.run_once(expect=-9)


def filling(specimen: Specimen) -> None:
    run_twice(specimen)
    specimen.pawl.pipeline(specimen.sql + ADDED_VIEW)
    specimen.failpoints.arm("fill_fed", "kill")
    specimen.pawl.run_once(expect=-9)


def backup(specimen: Specimen) -> None:
    killed(specimen)
    specimen.pawl.command("backup", "backup")
    shutil.rmtree(specimen.pawl.state)
    (specimen.pawl.folder / "backup").rename(specimen.pawl.state)
    specimen.consents = ["--repeat-calls"]


MOMENTS = {
    "stopped": stopped,
    "killed": killed,
    "first commit": at_first_commit,
    "committed": killed_at("checkpoint_committed"),
    "delivering": killed_at("file_sink_before_rename"),
    "delivered": killed_at("file_sink_after_rename"),
    "filling": filling,
    "backup": backup,
}


# The judge


def progress(status: str, has_notices: bool) -> dict[str, Any]:
    """A changelog's notice may lag, so without it only the checkpoint's part shows."""
    fields = json.loads(status)
    return {
        "checkpoint": fields["checkpoint"]["id"],
        "records": [source["records"] for source in fields["sources"]],
        "tables": has_notices and fields["tables"],
        "batches": [sink["staged_batches"] for sink in fields["sinks"]],
        "calls": fields["calls"],
    }


class Trial:
    """One harm to one file. Each command must be exact, or fail and name the file."""

    def __init__(self, specimen: Specimen, name: str, harm: Harm, draw: random.Random) -> None:
        self.specimen, self.name = specimen, name
        specimen.put_back()
        path = specimen.pawl.state / name
        self.story = f"{name}: {harm(path, draw)}"
        self.is_gone = not path.exists()
        # Of a segment that is gone, only the folder is known.
        is_lost_segment = path.suffix == ".log" and self.is_gone
        self.culprit = name.rpartition("/")[0] if is_lost_segment else name
        self.refusals: list[str] = []

    def is_refused(self, command: str, result: Result) -> bool:
        if result.returncode == 0:
            return False
        assert result.returncode in (1, 3), f"{command}: {result}"
        assert f"/{self.culprit}" in result.stderr + result.stdout, f"{command}: {result}"
        self.refusals.append(command)
        return True

    def judge_status(self, status: Result) -> None:
        intact = self.specimen.intact["status"]
        known = [problem["message"] for problem in json.loads(intact.stdout)["problems"]]
        if status.returncode == 3 and all(
            problem["message"] in known for problem in json.loads(status.stdout)["problems"]
        ):
            status = Result(0, status.stdout, status.stderr)
        if not self.is_refused("status", status):
            has_notices = not self.name.endswith("/synced")
            assert progress(status.stdout, has_notices) == progress(intact.stdout, has_notices)

    def judge_readers(self) -> None:
        for command, result in self.specimen.look().items():
            intact = self.specimen.intact[command].stdout
            if command == "status":
                self.judge_status(result)
            elif self.is_refused(command, result) or self.name.endswith("/synced"):
                assert command != "tail" or intact.startswith(result.stdout), result
            else:
                assert result.stdout == intact, command

    def judge_results(self) -> None:
        specimen = self.specimen
        expected = specimen.expected()
        if not self.is_refused("query after the run", results := specimen.read_results()):
            assert [tuple(line.split(",")) for line in results.stdout.splitlines()[1:]] == expected
        if not self.is_refused("tail after the run", changes := specimen.read_changes()):
            shown = [json.loads(line) for line in specimen.intact["tail"].stdout.splitlines()]
            entries = [json.loads(line) for line in changes.stdout.splitlines()]
            assert [each["row"] for each in entries[: len(shown)]] == [e["row"] for e in shown]
            rows: Counter[tuple[str, ...]] = Counter()
            for entry in entries:
                rows[tuple(map(str, entry["row"].values()))] += int(entry["op"][0] + "1")
            assert sorted(rows.elements()) == [row for row in expected if row[0] != "key"]

    def judge_run(self) -> None:
        specimen = self.specimen
        pawl, service = specimen.pawl, specimen.service
        service.requests.clear()
        new_ask = f"ask{specimen.asks}"
        specimen.add_orders()
        specimen.add_ask()
        if specimen.consents:
            pawl.run_once(expect=1)
        run = pawl.run_once(*specimen.consents, expect=None)
        if is_refused := self.is_refused("run", run):
            assert self.is_refused("second run", pawl.run_once(*specimen.consents, expect=None))
        else:
            self.judge_results()
        assert service.texts() == [new_ask] or (is_refused and not service.requests)
        delivered = specimen.delivered()
        # A finished file that is gone may have been shown, and then taken by a reader.
        if self.is_gone and "/.pawl-" in self.name and f"/{self.name} was being" in run.stderr:
            assert len(set(files := delivered.pop("files"))) == len(files)
        for sink, orders in delivered.items():
            assert orders == list(range(len(orders) if is_refused else specimen.orders)), sink

    def judge(self) -> list[str]:
        """Gives the commands that refused."""
        try:
            self.judge_readers()
            self.judge_run()
            assert not self.refusals or "verify" in self.refusals, self.refusals
        except Exception as failure:
            failure.add_note(self.story)
            raise
        return self.refusals
