"""Kills, recovery and undo."""

import random
import re
import time
from itertools import pairwise

from support.orders import PIPELINE, as_lines, expected_tables, random_orders, read_tables


def source(status, name="orders"):
    return next(source for source in status["sources"] if source["name"] == name)


def checkpoint_and_end(status):
    """Those two offsets of every bucket."""
    return [
        (bucket["checkpoint_offset"], bucket["end_offset"])
        for table in status["tables"]
        for partition in table["partitions"]
        for bucket in partition["buckets"]
    ]


def test_a_hundred_kills_change_no_total(pawl, seed, rounds):
    rng = random.Random(seed)
    pawl.pipeline(PIPELINE)
    orders = random_orders(rng, 0, 100, 3000)
    pawl.write("orders.jsonl", as_lines(orders))
    pawl.run_once()
    before = pawl.status()
    kills_with_work_to_undo = 0

    for _ in range(100 * rounds):
        # Checkpointed input is spoiled, so a run that went back before its checkpoint would fail.
        spoil_middle(pawl, min(s["splits"][0]["committed"] for s in before["sources"]))
        settings = (f"workers={rng.randint(1, 4)}", f"checkpoint_interval={rng.choice([2, 30])}ms")
        pawl.start(*(f"--set={setting}" for setting in settings), wait=False)
        # Most kills come amid steps and checkpoints, and some during recovery.
        if rng.random() < 0.75:
            pawl.wait_until(lambda status: status["state"] == "running")
        for _ in range(rng.randint(1, 4)):
            added = random_orders(rng, len(orders), rng.randint(1, 200), 3000)
            pawl.append("orders.jsonl", as_lines(added))
            orders += added
            time.sleep(rng.random() * 0.02)
        result = pawl.kill()
        assert result.returncode == -9, result.stderr

        resumed = re.search(r"resuming from checkpoint (\d+)", result.stderr)
        assert not resumed or int(resumed[1]) == before["checkpoint"]["id"]
        after = pawl.status()
        assert after["checkpoint"]["id"] >= before["checkpoint"]["id"]
        assert source(after)["records"] >= source(before)["records"]
        shown = pawl.query("SELECT sum(orders), sum(cents) FROM totals")
        covered = orders[: source(after)["records"]]
        assert shown == [(str(len(covered)), str(sum(order.cents for order in covered)))]
        kills_with_work_to_undo += any(end > saved for saved, end in checkpoint_and_end(after))
        before = after

    assert before["checkpoint"]["id"] > 1
    assert kills_with_work_to_undo > 0
    pawl.verify()
    pawl.run_once()
    pawl.verify()

    uninterrupted = pawl.another("uninterrupted")
    uninterrupted.pipeline(PIPELINE)
    uninterrupted.write("orders.jsonl", as_lines(orders))
    uninterrupted.run_once()
    assert read_tables(pawl) == read_tables(uninterrupted) == expected_tables(orders)


def spoil_middle(pawl, committed):
    """Leaves the first and last bytes that were read, by which the file is recognised."""
    margin = 70_000
    if committed > 2 * margin:
        with (pawl.folder / "orders.jsonl").open("r+b") as file:
            file.seek(margin)
            file.write(b"#" * (committed - 2 * margin))


def test_kills_during_a_backlog_that_is_split_over_workers(pawl, seed):
    rng = random.Random(seed)
    pawl.pipeline("SET checkpoint_interval = '5ms';" + PIPELINE)
    orders = random_orders(rng, 0, 120_000, 20_000)
    pawl.write("orders.jsonl", as_lines(orders))
    for workers in (3, 1, 4, 2):
        goal = rng.randrange(len(orders) // 4) + (workers != 3 and source(pawl.status())["records"])
        pawl.start(f"--set=workers={workers}", wait=False)
        pawl.wait_until(lambda now, goal=goal: source(now)["records"] >= min(goal, len(orders)))
        pawl.kill()
    pawl.run_once()
    pawl.verify()
    assert read_tables(pawl) == expected_tables(orders)


def test_what_was_visible_beyond_the_checkpoint_is_undone_once(pawl):
    pawl.pipeline("""
        SET checkpoint_interval = '1h';
        CREATE TABLE t (k int, n int) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW v AS SELECT k, sum(n) AS n FROM t GROUP BY k;
    """)
    checkpointed = "k,n\n" + "".join(f"{k},10\n" for k in range(50))
    later = "".join(f"{k},7\n" for k in range(40, 60))
    sums = "SELECT n, count(*) FROM v GROUP BY n ORDER BY n"
    pawl.write("t.csv", checkpointed)
    pawl.run_once()

    pawl.start()
    pawl.append("t.csv", later)
    pawl.wait_for_records(70)
    assert pawl.query(sums) == [("7", "10"), ("10", "40"), ("17", "10")]
    pawl.kill()
    assert pawl.query(sums) == [("10", "50")]
    assert checkpoint_and_end(pawl.status()) == [(50, 80)]

    # Without the later rows, all that the restart does is undo. A second one finds nothing to do.
    pawl.write("t.csv", checkpointed)
    for undone in (20, 0):
        pawl.start()
        status = pawl.status()
        assert status["recovery"]["undone_keys"] == undone
        assert checkpoint_and_end(status) == [(50, 110)]
        pawl.kill()

    pawl.append("t.csv", later)
    pawl.run_once()
    assert pawl.query(sums) == [("7", "10"), ("10", "40"), ("17", "10")]
    pawl.verify()


def test_state_beyond_the_memory_budget_is_exact(pawl):
    keys = 400_000
    padding = "x" * 100
    pawl.pipeline(f"""
        SET memory = '128MB';
        CREATE TABLE t (k int) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW v AS SELECT '{padding}' || k AS k, count(*) AS n FROM t GROUP BY 1;
    """)
    pawl.write("t.csv", "k\n" + "".join(f"{i % keys}\n" for i in range(keys + 50_000)))
    pawl.start()
    status = pawl.wait_for_records(keys + 50_000)
    assert status["keys"]["unloaded"] > 0
    assert pawl.query("SELECT n, count(*) FROM v GROUP BY n ORDER BY n") == [
        ("1", str(keys - 50_000)),
        ("2", "50000"),
    ]
    # These two outgrow a query's share of the memory, and so use files.
    pawl.env["TMPDIR"] = str(pawl.write("tmp/.keep", "").parent)
    pawl.stop()
    assert pawl.query("SELECT count(DISTINCT k) FROM v WHERE k LIKE '%1'") == [("40000",)]
    assert pawl.query("SELECT substr(k, 101) FROM v ORDER BY k DESC OFFSET 399997") == [
        ("10",),
        ("1",),
        ("0",),
    ]
    assert [path.name for path in (pawl.folder / "tmp").iterdir()] == [".keep"]


def test_steps_shrink_when_a_later_stage_widens_the_rows(pawl):
    pawl.pipeline("""
        SET memory = '128MB'; SET workers = 2;
        CREATE TABLE t (k int PRIMARY KEY, s text) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW wide AS SELECT k, repeat(s, 20) FROM t;
        CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM t;
    """)
    pawl.write("t.csv", "k,s\n" + "".join(f"{k},{'x' * 50}\n" for k in range(30_000)))
    pawl.run_once()
    # The count changes once a step. Each of a step's rows takes 1,000 bytes of the inboxes' 8%.
    counts = [entry["row"]["count"] for entry in pawl.tail("counted")]
    assert max(after - before for before, after in pairwise(counts)) * 1000 < 0.08 * 128 * 2**20


def test_idle_keys_leave_memory_and_come_back(pawl, seed):
    rng = random.Random(seed)
    pawl.pipeline("SET checkpoint_interval = '20ms'; SET unload_idle_after = '20ms';" + PIPELINE)
    pawl.write("orders.jsonl", "")
    pawl.start()
    orders = []
    for _ in range(3):
        added = random_orders(rng, len(orders), 2000, 500)
        orders += added
        pawl.append("orders.jsonl", as_lines(added))
        pawl.wait_for_records(len(orders))
        assert pawl.wait_until(lambda now: now["keys"]["loaded"] == 0)["keys"]["unloaded"] > 0
    assert read_tables(pawl) == expected_tables(orders)
    pawl.verify()
