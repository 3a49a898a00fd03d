"""A running pipeline, and the commands that look at it."""

import os
import random
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.orders import PIPELINE, as_lines, expected_tables, random_orders, read_tables

SOURCE = "CREATE TABLE t (k text, n int) WITH (connector = 'file', path = 't.csv');"
SUMS = SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT k, sum(n) AS n FROM t GROUP BY k;"


@pytest.fixture
def sums(pawl):
    pawl.pipeline(SUMS)
    pawl.write("t.csv", "k,n\na,1\nb,2\n")
    return pawl


def test_a_second_run_is_refused_with_the_holder(sums):
    first = sums.start()
    assert f"process {first.pid}" in sums.run_once(expect=1).stderr
    assert sums.status()["state"] == "running"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints(sums, how):
    process = sums.start("--set", "checkpoint_interval=1h")
    sums.wait_for_rows("SELECT sum(n) FROM v", [("3",)])
    assert sums.status()["checkpoint"]["id"] == 0
    process.stop(how)
    assert sums.status()["checkpoint"]["id"] == 1
    assert sums.query("SELECT sum(n) FROM v") == [("3",)]


def test_only_the_owner_can_open_the_state(sums):
    sums.state = sums.folder / ("deep" * 30) / "state"
    sums.start(preexec_fn=lambda: os.umask(0))
    assert stat.S_IMODE(sums.state.stat().st_mode) == 0o700
    assert stat.S_IMODE((sums.state / "control").stat().st_mode) == 0o600
    sums.wait_for_rows("SELECT n FROM v WHERE k = 'b'", [("2",)])


@pytest.mark.parametrize("command", [("status",), ("verify",), ("query", "SELECT 1")])
def test_looking_creates_no_state(pawl, command):
    assert "no pipeline has run" in pawl.command(*command, expect=1).stderr
    assert not pawl.state.exists()


def test_looking_changes_no_state(sums):
    def contents():
        return {path: path.read_bytes() for path in sums.state.rglob("*") if path.is_file()}

    sums.start("--set", "checkpoint_interval=10ms")
    sums.wait_until(lambda status: status["checkpoint"]["id"] > 0)
    sums.kill()
    before = contents()
    assert sums.query("SELECT sum(n) FROM v") == [("3",)]
    sums.status()
    sums.verify()
    sums.check()
    assert contents() == before


def test_readers_and_runs_never_fail_each_other(sums):
    sums.run_once()
    is_done = False

    def read():
        totals = []
        while not is_done:
            totals.append(int(sums.query("SELECT sum(n) FROM v")[0][0]))
            sums.status()
            sums.verify()
        return totals

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(12):
                sums.append("t.csv", "a,1\n")
                sums.run_once()
        finally:
            is_done = True
    for reader in readers:
        assert reader.result() == sorted(reader.result())
    assert sums.query("SELECT sum(n) FROM v") == [("15",)]


def test_a_query_sees_all_tables_at_one_step(pawl, seed):
    rng = random.Random(seed)
    pawl.pipeline("SET checkpoint_interval = '5ms';" + PIPELINE)
    orders = random_orders(rng, 0, 1, 1)
    pawl.write("orders.jsonl", as_lines(orders))
    pawl.start()
    for _ in range(15):
        added = random_orders(rng, len(orders), 2000, 5000)
        orders += added
        pawl.append("orders.jsonl", as_lines(added))
        first, second = pawl.query(
            "SELECT sum(orders) FROM totals UNION ALL SELECT sum(orders * accounts) FROM ranks"
        )
        assert first == second
    pawl.wait_for_records(len(orders))
    assert read_tables(pawl) == expected_tables(orders)


def test_nonsense_on_the_control_socket_does_no_harm(sums):
    sums.start()
    folder = os.open(sums.state, os.O_RDONLY)
    for request in (b"\xff" * 64, b"\x01\0\0\0\x63\x01", b"\x01\0\0\0\x01\x63"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(f"/proc/self/fd/{folder}/control")
            client.sendall(request)
            assert client.recv(1)
    os.close(folder)
    sums.wait_for_rows("SELECT sum(n) FROM v", [("3",)])


def test_a_failed_run_shows_in_status_until_the_next(sums):
    sums.append("t.csv", "c,x\n")
    sums.run_once(expect=1)
    status = sums.status()
    assert status["state"] == "failed"
    assert "t.csv:4" in status["problems"][0]["message"]
    sums.write("t.csv", "k,n\na,1\nb,2\nc,3\n")
    sums.run_once()
    assert sums.status()["problems"] == []


@pytest.mark.parametrize("running", [False, True])
def test_an_error_is_held_with_its_group_until_that_changes(pawl, running):
    pawl.pipeline(f"""{SOURCE}
        CREATE MATERIALIZED VIEW v AS SELECT k, 12 / sum(n) AS part FROM t GROUP BY k;
        CREATE MATERIALIZED VIEW w AS SELECT k, 1 / (part - 3) AS odd FROM v;
    """)
    pawl.write("t.csv", "k,n\n")

    def feed(lines):
        pawl.append("t.csv", lines)
        records = (pawl.folder / "t.csv").read_text().count("\n") - 1
        if not running:
            pawl.run_once()
        return pawl.wait_until(lambda status: status["sources"][0]["records"] == records)

    if running:
        pawl.start()
    [problem] = feed("a,2\nb,1\nb,-1\n")["problems"]
    assert "division by zero, in the group (b)" in problem["message"]
    for sql in ("SELECT * FROM v", "SELECT * FROM v WHERE k = 'b'", "SELECT * FROM w"):
        assert "division by zero" in pawl.command("query", sql, expect=1).stderr
    assert pawl.query("SELECT part FROM v WHERE k = 'a'") == [("6",)]
    pawl.verify()

    [problem] = feed("b,4\n")["problems"]
    assert '"w"' in problem["message"]
    assert pawl.query("SELECT * FROM v ORDER BY k") == [("a", "6"), ("b", "3")]

    assert feed("b,2\n")["problems"] == []
    assert pawl.query("SELECT * FROM w ORDER BY k") == [("a", "0"), ("b", "-1")]


def test_a_record_that_one_view_cannot_compute_reaches_none(pawl):
    pawl.pipeline(f"""{SOURCE}
        CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM t;
        CREATE MATERIALIZED VIEW parts AS SELECT k, 6 / n AS part FROM t;
    """)
    pawl.write("t.csv", "k,n\na,1\nb,0\nc,2\n")
    assert 't.csv:3: division by zero, in the view "parts"' in pawl.run_once(expect=1).stderr
    assert pawl.query("SELECT n FROM counted") == [("1",)]
    pawl.run_once("--set", "on_bad_record=skip")
    assert pawl.query("SELECT n FROM counted") == [("2",)]
    assert pawl.query("SELECT * FROM parts") == [("a", "6"), ("c", "3")]
    assert pawl.query("SELECT source, record FROM pawl_rejects") == [("t", "b,0")]


def test_a_lookup_reads_no_other_key(pawl):
    pawl.pipeline("""
        CREATE TABLE t (k numeric(6,2), j text, n int, PRIMARY KEY (k, j))
          WITH (connector = 'file', path = 't.csv');
    """)
    pawl.write("t.csv", "k,j,n\n1.5,a,2\n1.5,b,0\n2,a,0\n")
    pawl.run_once()
    # A scan would divide by the other rows' zeros.
    lookup = "SELECT n FROM t WHERE 4 / n = 2 AND j = 'a' AND k = {}"
    assert pawl.query(lookup.format("1.500")) == [("2",)]
    assert pawl.query(lookup.format("1.501")) == []
    assert pawl.query(lookup.format("1e20")) == []


def test_the_changelog_keeps_to_its_retention(pawl):
    pawl.pipeline(f"""{SOURCE}
        CREATE MATERIALIZED VIEW v WITH (changelog_retention = '64kB') AS
          SELECT k, sum(n) AS n FROM t GROUP BY k;
    """)
    pawl.write("t.csv", "k,n\n")
    for _ in range(8):
        pawl.append("t.csv", "".join(f"key-{k},1\n" for k in range(2000)))
        pawl.run_once()
    assert sum(path.stat().st_size for path in pawl.state.rglob("tables/*/*.log")) < 128 * 1024
    assert pawl.query("SELECT DISTINCT n FROM v") == [("8",)]
    pawl.verify()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("workers = 0", "whole number from 1"),
        ("memory = '127MB'", "at least '128MB'"),
        ("checkpoint_interval = '5'", "with its unit"),
        ("on_bad_record = 'ignore'", "'stop' or 'skip'"),
        ("worker = 2", 'did you mean "workers"?'),
    ],
)
def test_a_bad_setting_is_refused(pawl, setting, expected):
    pawl.pipeline(f"{SUMS}\nSET {setting};")
    message = pawl.run_once(expect=2).stderr
    assert "pipeline.sql:2:" in message
    assert expected in message
    assert not pawl.state.exists()
