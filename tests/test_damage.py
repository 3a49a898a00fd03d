"""A damaged state directory is reported, and never gives a wrong result or a fresh start."""

import random
import shutil

import pytest

from support.orders import PIPELINE, as_lines, expected_tables, random_orders, read_tables


def flip(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 3] ^= 0x10
    path.write_bytes(contents)


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def orders(pawl):
    orders = random_orders(random.Random(1), 0, 3000, 500)
    pawl.pipeline(PIPELINE)
    for half in (orders[:1500], orders[1500:]):
        pawl.append("orders.jsonl", as_lines(half))
        pawl.run_once()
    return orders


def largest(pawl, pattern):
    return max(pawl.state.glob(pattern), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        *(
            (pattern, harm)
            for pattern in ("checkpoint", "store/*.sst", "store/MANIFEST-*", "tables/*/*.log")
            for harm in (flip, cut, remove)
        ),
        ("store", remove),
        ("tables", remove),
    ],
)
def test_verify_finds_damage(pawl, orders, pattern, harm):
    harm(largest(pawl, pattern))
    assert f"{pawl.state}/{pattern.split('/')[0]}" in pawl.command("verify", expect=1).stderr

    run = pawl.run_once(expect=None)
    query = pawl.command("query", "SELECT sum(orders) FROM totals", "--format=csv", expect=None)
    assert run.returncode == 0 or "damaged" in run.stderr
    assert query.stdout == f"sum\n{len(orders)}\n" or "damaged" in query.stderr
    pawl.command("verify", expect=1)


def test_a_torn_tail_of_a_changelog_is_cut(pawl, orders):
    log = largest(pawl, "tables/*/*.log")
    log.write_bytes(log.read_bytes() + log.read_bytes()[36:200])
    pawl.verify()
    added = random_orders(random.Random(2), len(orders), 100, 500)
    pawl.append("orders.jsonl", as_lines(added))
    pawl.run_once()
    pawl.verify()
    assert read_tables(pawl) == expected_tables(orders + added)


def test_damage_after_the_checkpoint_is_no_torn_tail_if_it_was_synced(pawl, orders):
    log = largest(pawl, "tables/*/*.log")
    checkpointed = log.stat().st_size
    pawl.start("--set", "checkpoint_interval=1h")
    for count in range(len(orders) + 1, len(orders) + 3):
        pawl.append("orders.jsonl", f'{{"id": 0, "account": "new", "cents": {count}}}\n')
        pawl.wait_for_records(count)
    pawl.kill()
    contents = bytearray(log.read_bytes())
    contents[checkpointed + 35] ^= 1
    log.write_bytes(contents)
    assert str(log) in pawl.run_once(expect=1).stderr


@pytest.mark.parametrize("removed", [2, 7], ids=["a part", "all of the checkpoint"])
def test_retention_during_verify_is_no_damage(pawl, failpoints, removed):
    pawl.pipeline("""
        SET checkpoint_interval = '5ms';
        CREATE TABLE t (k int) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW v WITH (changelog_retention = '20kB') AS SELECT k FROM t;
    """)
    pawl.write("t.csv", "k\n")
    pawl.start()
    segments = set()

    def add_segment():
        before = pawl.status()["checkpoint"]["id"]
        pawl.append("t.csv", "1\n" * 450)
        pawl.wait_until(lambda now: now["checkpoint"]["id"] > before)
        segments.update(pawl.state.glob("tables/*/*.log"))

    while len(segments) < 4:
        add_segment()
    # The first changelog that verify reads is that of pawl_rejects.
    failpoints.arm("verify_reading", "stop", after=1)
    verify = pawl.spawn("verify")
    failpoints.wait("verify_reading", times=2)
    while sum(not segment.exists() for segment in segments) < removed:
        add_segment()
    failpoints.disarm("verify_reading")
    assert "intact" in verify.wait().stdout
