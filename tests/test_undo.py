"""Undo recovery of stored tables whose partitions have different bucket counts."""

import random
import signal

import pytest

from support.changelog import Follower, offsets, table_status

OLD, NEW = "2026-01-01", "2026-01-02"

pytestmark = pytest.mark.parametrize(
    ("buckets", "workers"), [((2, 4), (3, 4)), ((4, 2), (4, 3))], ids=["2-then-4", "4-then-2"]
)

BALANCES = """
SET checkpoint_interval = '1h'; SET workers = {workers};
CREATE TABLE moves (day date, account int, amount int) WITH (connector = 'file', path = 'm.csv');
CREATE TABLE balances (
  day date, account int, total bigint OPTIONS (agg 'sum'), PRIMARY KEY (day, account)
) PARTITION BY LIST (day) WITH (merge_engine = 'aggregation', buckets = {buckets});
INSERT INTO balances SELECT * FROM moves;
"""
TOTALS = "SELECT total, count(*) FROM balances GROUP BY 1"


def moves(days, accounts, amount):
    return "".join(f"{day},{account},{amount}\n" for day in days for account in range(accounts))


def real_buckets(buckets):
    return [(day, n) for day, count in zip((OLD, NEW), buckets, strict=True) for n in range(count)]


def buckets_of_keys(entries):
    return {(e["partition"], e["row"]["account"], e["bucket"]) for e in entries}


def test_from_a_checkpoint(pawl, buckets, workers):
    keys = 64
    follower = Follower(pawl, "balances")
    pawl.write("m.csv", "day,account,amount\n")
    for day, count in zip((OLD, NEW), buckets, strict=True):
        pawl.pipeline(BALANCES.format(workers=workers[0], buckets=count))
        pawl.append("m.csv", moves([day], keys, 10))
        pawl.run_once()
    written = follower.catch_up()
    baseline = offsets(pawl.status(), "balances", "checkpoint_offset")
    assert baseline == [(*bucket, follower.offsets[bucket]) for bucket in real_buckets(buckets)]
    assert all(offset > 0 for _, _, offset in baseline)

    pawl.start()
    pawl.append("m.csv", moves([OLD, NEW], keys, 7))
    status = pawl.wait_for_records(4 * keys)
    assert pawl.query(TOTALS) == [("17", str(2 * keys))]
    assert offsets(status, "balances", "checkpoint_offset") == baseline
    pawl.kill()
    assert pawl.query(TOTALS) == [("10", str(2 * keys))]
    follower.catch_up()

    pawl.pipeline(BALANCES.format(workers=workers[1], buckets=buckets[1]))
    pawl.start()
    status = pawl.wait_for_records(4 * keys)
    assert status["recovery"]["undone_keys"] == 2 * keys
    assert offsets(status, "balances", "checkpoint_offset") == baseline
    assert pawl.query(TOTALS) == [("17", str(2 * keys))]
    undone = [entry for entry in follower.catch_up() if entry["undo"]]
    assert sorted({(e["partition"], e["bucket"]) for e in undone}) == real_buckets(buckets)
    assert buckets_of_keys(undone) == buckets_of_keys(written)
    assert {(e["op"], e["row"]["total"]) for e in undone} == {("-U", 17), ("+U", 10)}
    follower.assert_equals_table()
    pawl.stop()
    pawl.verify()


def test_without_a_checkpoint_and_killed_again_while_undoing(pawl, failpoints, buckets, workers):
    keys = 1500
    follower = Follower(pawl, "balances")

    def assert_still_registered():
        status = pawl.status()
        assert status["checkpoint"]["id"] == 0
        assert table_status(status, "balances")["producer"]["registered"]
        assert {offset for _, _, offset in offsets(status, "balances", "baseline_offset")} == {0}

    pawl.write("m.csv", "day,account,amount\n")
    for days, day in enumerate((OLD, NEW), start=1):
        pawl.pipeline(BALANCES.format(workers=workers[0], buckets=buckets[days - 1]))
        pawl.append("m.csv", moves([day], keys, 10))
        pawl.start()
        pawl.wait_for_records(days * keys)
        pawl.kill()
        assert_still_registered()
    follower.catch_up()

    pawl.pipeline(BALANCES.format(workers=workers[1], buckets=buckets[1]))
    failpoints.arm("undo_published", "kill")
    pawl.run_once(expect=-signal.SIGKILL)
    failpoints.disarm("undo_published")
    partly = follower.catch_up()
    assert 0 < len(partly) < 2 * keys
    assert all(entry["undo"] and entry["op"] == "-D" for entry in partly)
    assert_still_registered()

    pawl.start()
    status = pawl.wait_for_records(2 * keys)
    assert status["recovery"]["undone_keys"] == 2 * keys - len(partly)
    assert [bucket[:2] for bucket in offsets(status, "balances", "end_offset")] == real_buckets(
        buckets
    )
    assert pawl.query(TOTALS) == [("10", str(2 * keys))]

    failpoints.arm("checkpoint_written", "stop")
    process = pawl.running
    process.popen.terminate()
    failpoints.wait("checkpoint_written")
    assert_still_registered()
    failpoints.disarm("checkpoint_written")
    process.wait()
    assert not table_status(pawl.status(), "balances")["producer"]["registered"]
    follower.assert_equals_table()
    pawl.verify()


AGGREGATES = {
    "sum": ("numeric", "n * 0.25"),
    "product": ("numeric(30,0)", "n % 3 + 1"),
    "min": ("int", "n"),
    "max": ("text", "n::text"),
    "first_value": ("int", "n"),
    "first_value_ignore_nulls": ("int", "n"),
    "last_value": ("int", "n"),
    "last_value_ignore_nulls": ("int", "n"),
    "listagg": ("text", "n::text"),
    "bool_and": ("boolean", "n > 1"),
    "bool_or": ("boolean", "n > 7"),
    "rbm32": ("bytea", "rbm32(n)"),
    "rbm64": ("bytea", "rbm64(n * 5000000000)"),
}
KEYED = "(day date, k int, n int, PRIMARY KEY (day, k)) PARTITION BY LIST (day)"
EVERYTHING = f"""
CREATE TABLE t (day date, k int, n int) WITH (connector = 'file', path = 't.csv');
CREATE TABLE last_rows {KEYED} WITH (buckets = '${{B}}');
CREATE TABLE first_rows {KEYED} WITH (merge_engine = 'first_row', buckets = '${{B}}');
CREATE TABLE versions {KEYED}
  WITH (merge_engine = 'versioned', version_column = 'n', buckets = '${{B}}');
CREATE TABLE merged (
  day date, k int, PRIMARY KEY (day, k),
  {", ".join(f"a_{name} {kind} OPTIONS (agg '{name}')" for name, (kind, _) in AGGREGATES.items())}
) PARTITION BY LIST (day) WITH (merge_engine = 'aggregation', buckets = '${{B}}');
CREATE TABLE odd_ones {KEYED} WITH (buckets = '${{B}}');
CREATE TABLE by_remainder (day date, k int, n bigint OPTIONS (agg 'sum'), PRIMARY KEY (day, k))
  PARTITION BY LIST (day) WITH (merge_engine = 'aggregation', buckets = '${{B}}');
CREATE TABLE appended (day date, k int, n int) PARTITION BY LIST (day) WITH (buckets = '${{B}}');
CREATE MATERIALIZED VIEW hidden WITH (buckets = '${{B}}') AS
  SELECT day, k, sum(n) AS n FROM t GROUP BY day, k HAVING count(*) % 2 = 1;
CREATE MATERIALIZED VIEW bag WITH (buckets = '${{B}}') AS SELECT n FROM last_rows;

INSERT INTO last_rows SELECT * FROM t;
INSERT INTO first_rows SELECT * FROM t;
INSERT INTO versions SELECT * FROM t;
INSERT INTO merged SELECT day, k, {", ".join(value for _, value in AGGREGATES.values())} FROM t;
INSERT INTO odd_ones SELECT * FROM hidden;
INSERT INTO by_remainder SELECT day, coalesce(n % 5, 9), n FROM last_rows;
INSERT INTO appended SELECT * FROM t;
"""
TABLES = "last_rows first_rows versions merged odd_ones by_remainder appended hidden bag".split()  # noqa: SIM905


def contents(pawl):
    return {table: sorted(pawl.query(f"SELECT * FROM {table}")) for table in TABLES}


def test_every_kind_of_table_goes_back_to_its_baseline(pawl, buckets, workers, seed):
    rng = random.Random(seed)

    def rows(days, keys):
        values = ["", *range(10)]
        return "".join(
            f"{day},{rng.randrange(keys)},{rng.choice(values)}\n" for day in days for _ in range(60)
        )

    pawl.pipeline(EVERYTHING)
    pawl.write("t.csv", "day,k,n\n")
    followers = [Follower(pawl, table) for table in TABLES]
    # The old partition is then idle over several checkpoints.
    for count, day in [(buckets[0], OLD), *[(buckets[1], NEW)] * 3]:
        pawl.env["B"] = str(count)
        pawl.append("t.csv", rows([day], 30))
        pawl.run_once(f"--set=workers={workers[0]}")
    checkpointed, at_baseline = (pawl.folder / "t.csv").read_text(), contents(pawl)

    # These change and delete old keys, insert new ones, and make a third partition.
    later = rows([OLD, NEW, "2026-01-03"], 45)
    pawl.start("--set=checkpoint_interval=1h", f"--set=workers={workers[0]}")
    pawl.append("t.csv", later)
    pawl.wait_for_records(7 * 60)
    uninterrupted = contents(pawl)
    pawl.kill()
    for follower in followers:
        follower.catch_up()

    pawl.write("t.csv", checkpointed)
    pawl.start("--set=checkpoint_interval=1h", f"--set=workers={workers[1]}")
    assert contents(pawl) == at_baseline
    for follower in followers:
        undone = follower.catch_up()
        assert undone, follower.table
        assert all(entry["undo"] for entry in undone)
        follower.assert_equals_table()

    pawl.append("t.csv", later)
    pawl.wait_for_records(7 * 60)
    pawl.stop()
    assert contents(pawl) == uninterrupted
    for follower in followers:
        follower.assert_equals_table()
    pawl.verify()


def test_a_kill_at_each_stage_of_a_checkpoint(pawl, failpoints, buckets, workers):
    follower = Follower(pawl, "balances")
    pawl.write("m.csv", "day,account,amount\n" + moves([OLD], 32, 0))
    pawl.pipeline(BALANCES.format(workers=workers[0], buckets=buckets[0]))
    pawl.run_once()
    stages = {
        "step_released": False,
        "publish": False,
        "checkpoint_captured": False,
        "checkpoint_written": False,
        "checkpoint_committed": True,
        "checkpoint_applied": True,
    }
    for done, (name, is_committed) in enumerate(stages.items()):
        pawl.pipeline(BALANCES.format(workers=workers[done % 2], buckets=buckets[1]))
        pawl.append("m.csv", moves([OLD, NEW], 32, 1))
        failpoints.arm(name, "kill")
        pawl.run_once(expect=-signal.SIGKILL)
        failpoints.disarm(name)
        assert pawl.query("SELECT max(total) FROM balances") == [(str(done + is_committed),)]
        pawl.verify()
        follower.catch_up()
        pawl.run_once()
        assert pawl.query(TOTALS) == [(str(done + 1), "64")]
        follower.assert_equals_table()
