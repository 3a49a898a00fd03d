"""Writes the next generation of fixtures, with the Pawl that is built.

Each is an archive of a pipeline's folder. `noted.json` in it has the tables, and a cursor. One that
needs no server also has `whole`, which holds all the input, and more than has been read.
"""

import json
import shutil
import signal
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from stored import FOLDER, connect, current_versions, generations, read_tables
from support import churn
from support.calls import LIBRARY, Service, add_rows
from support.failpoints import Failpoints
from support.kafka import private_broker
from support.pawl import Pawl
from support.postgres import Server

PIECE_ROWS = 20


def add_piece(pawl: Pawl, number: int) -> None:
    """The first has a file of its own."""
    orders = [
        {
            "id": order,
            "account": f"a{order * order % 11}",
            "amount": order % 8 + 0.25,
            "note": {"tag": f"t{order % 13}"},
            "at": f"2026-01-01 00:{order * 7 // 60:02}:{order * 7 % 60:02}Z",
        }
        for order in range(number * PIECE_ROWS, (number + 1) * PIECE_ROWS)
    ]
    add_rows(pawl, [*orders, {"id": f"bad {number}"}], f"orders/{min(number, 1)}.jsonl")
    accounts = "".join(f"a{account},r{account * number % 3}\n" for account in range(3 + number))
    pawl.append("accounts.csv", "account,region\n" * (number == 0) + accounts)


def open_shop(pawl: Pawl) -> None:
    """Reads the first piece and removes its orders, so that only the state has them."""
    connect(pawl, pawl.entered(Service()))
    # The state stores this path, which should not be the checkout's.
    pawl.env["HANDLERS"] = "./local.so"
    (pawl.folder / "local.so").symlink_to(LIBRARY)
    whole = pawl.another("whole")
    for number in range(3):
        add_piece(whole, number)
    pawl.pipeline((FOLDER / "shop.sql").read_text())
    add_piece(pawl, 0)
    pawl.run_once()
    (pawl.folder / "orders/0.jsonl").unlink()
    add_piece(pawl, 1)


def killed(pawl: Pawl) -> None:
    """The store lacks the last run, and batches wait."""
    open_shop(pawl)
    Failpoints(pawl).arm("checkpoint_committed", "kill")
    pawl.run_once(expect=-signal.SIGKILL)


def failed(pawl: Pawl) -> None:
    """It was restored from a backup, its last run failed, and a request waits."""
    open_shop(pawl)
    pawl.run_once()
    pawl.command("backup", "backup")
    shutil.rmtree(pawl.state)
    (pawl.folder / "backup").rename(pawl.state)
    pawl.run_once("--repeat-calls", "--skip-lost-files")
    pawl.append("accounts.csv", "too,many,cells\n")
    pawl.run_once("--set=on_bad_record=stop", expect=1)
    pawl.command("unpark", "said", "--skip")


def loading(pawl: Pawl) -> None:
    """A PostgreSQL table is half loaded, with changes in its spool, and a request waits."""
    server = pawl.entered(Server())
    source, target = pawl.entered(server.database()), pawl.entered(server.database())
    churn.load_half(pawl, Failpoints(pawl), source, target)
    pawl.command("reload", "notes", "--force")


def topics(pawl: Pawl) -> None:
    """It has read one Kafka topic, and has a batch for another."""
    kafka = pawl.entered(private_broker())
    kafka.topic(2, name="numbers")
    kafka.produce("numbers", [{"k": number % 3} for number in range(10)])
    options = f"connector = 'kafka', brokers = '{kafka.brokers}'"
    pawl.pipeline(f"""
        CREATE TABLE numbers (k int) WITH ({options}, topic = 'numbers');
        CREATE MATERIALIZED VIEW counts AS SELECT k, count(*) AS n FROM numbers GROUP BY k;
        CREATE TABLE report () WITH ({options}, topic = 'report');
        INSERT INTO report SELECT * FROM counts;""")
    pawl.run_once()
    kafka.produce("numbers", [{"k": 7}])
    Failpoints(pawl).arm("delivery_begun", "kill")
    pawl.run_once(expect=-signal.SIGKILL)


def is_kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """RocksDB's log tells of the machine."""
    entry.uname = entry.gname = ""
    return None if Path(entry.name).name.startswith(("failpoints", "local.so", "LOG")) else entry


def write_fixture(make: Callable[[Pawl], None], generation: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="pawl-") as folder, Pawl(Path(folder)) as pawl:
        make(pawl)
        noted = {"tables": read_tables(pawl)}
        if (pawl.folder / "whole").exists():
            noted["cursor"] = pawl.tail("totals")[0]["cursor"]
        pawl.write("noted.json", json.dumps(noted))
        with tarfile.open(generation / f"{make.__name__}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".", filter=is_kept)


def main() -> None:
    generation = FOLDER / str(len(generations()) + 1)
    generation.mkdir()
    for make in (killed, failed, loading, topics):
        write_fixture(make, generation)
    (generation / "versions.json").write_text(json.dumps(current_versions(), indent=2) + "\n")


main()
