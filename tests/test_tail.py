"""pawl tail: entries, cursors and retention."""

import json
import os

import pytest

from support.changelog import Follower
from support.pawl import wait_for

PIPELINE = """
CREATE TABLE t (k text, n int) WITH (connector = 'file', path = 't.csv');
CREATE MATERIALIZED VIEW v WITH (changelog_retention = '{}') AS
  SELECT k, sum(n) AS n FROM t GROUP BY k HAVING sum(n) <> 0;
"""


def feed(pawl, lines):
    pawl.append("t.csv", lines)
    pawl.run_once()


@pytest.fixture
def ran(pawl):
    pawl.pipeline(PIPELINE.format("1GB"))
    feed(pawl, "k,n\na,1\n")
    return pawl


def test_entries_and_resuming_after_each(ran):
    feed(ran, "a,2\n")
    feed(ran, "a,-3\n")
    entries = ran.tail("v")
    assert [{**entry, "cursor": None} for entry in entries] == [
        {"op": op, "partition": "", "bucket": 0, "offset": offset, "cursor": None, "undo": False,
         "row": {"k": "a", "n": n}}
        for offset, (op, n) in enumerate([("+I", 1), ("-U", 1), ("+U", 3), ("-D", 3)])
    ]  # fmt: skip
    for done, entry in enumerate(entries, start=1):
        assert ran.tail("v", "--after", entry["cursor"]) == entries[done:]
    assert ran.command("tail", "v", "--once").stdout == ""


def test_following_through_a_kill_and_a_rebuild(ran):
    tail = ran.spawn("tail", "v", "--from-start")

    def wait_for_entries(count):
        wait_for(lambda: tail.stdout.count("\n") == count, lambda: tail.stdout + tail.stderr)

    ran.start("--set=checkpoint_interval=1h")
    ran.append("t.csv", "a,1\n")
    wait_for_entries(3)
    ran.kill()
    ran.run_once()
    wait_for_entries(7)
    assert [json.loads(line) for line in tail.stdout.splitlines()] == ran.tail("v")

    cursor = ran.tail("v")[-1]["cursor"]
    ran.run_once("--rebuild", "v")
    assert "rebuilt" in tail.wait(expect=1).stderr
    assert "rebuilt" in ran.command("tail", "v", "--after", cursor, expect=1).stderr


def test_nothing_shows_before_it_is_synced(ran, failpoints):
    ran.start()
    failpoints.arm("publish", "fail")
    ran.append("t.csv", "a,1\n")
    status = ran.wait_until(lambda status: status["state"] == "stalled")
    assert "changelog" in status["problems"][0]["message"]
    assert status["tables"][0]["partitions"][0]["buckets"][0]["end_offset"] == 1
    assert len(ran.tail("v")) == 1
    assert ran.query("SELECT n FROM v") == [("1",)]
    failpoints.disarm("publish")
    ran.wait_for_rows("SELECT n FROM v", [("2",)])
    Follower(ran, "v").assert_equals_table()


@pytest.mark.parametrize("retention", ["4kB", "1h"])
def test_a_cursor_that_retention_has_passed_is_an_error(pawl, retention):
    pawl.pipeline(PIPELINE.format(retention))
    many = "".join(f"key-{k},1\n" for k in range(500))
    feed(pawl, "k,n\n" + many)
    *_, passed, at_end = (entry["cursor"] for entry in pawl.tail("v"))
    for segment in pawl.state.glob("tables/*/*.log"):
        os.utime(segment, (0, 0))
    feed(pawl, many)
    result = pawl.command("tail", "v", "--once", "--after", passed, expect=1)
    assert "retention has removed" in result.stderr
    assert result.stdout == ""
    assert len(pawl.tail("v", "--after", at_end)) == 1000
    assert "retention" in pawl.command("tail", "v", "--once", "--from-start").stderr
    pawl.verify()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["nothing"], "no table"),
        (["t"], "not stored"),
        (["v", "--after", "1-2-3-4-5"], "not a cursor"),
        (["v", "--after", "x", "--from-start"], "either"),
    ],
)
def test_wrong_usage(ran, arguments, reason):
    assert reason in ran.command("tail", "--once", *arguments, expect=2).stderr


def test_it_ends_when_its_reader_has_left(ran):
    reading, writing = os.pipe()
    os.close(reading)
    tail = ran.spawn("tail", "v", stdout=writing)
    os.close(writing)
    assert tail.wait().stderr == ""


def test_a_cursor_outlasts_the_notice_that_a_power_cut_loses(ran):
    ran.start("--set=checkpoint_interval=1h")
    records = ran.status()["sources"][0]["records"]
    ran.append("t.csv", "x,1\ny,2\n")
    ran.wait_for_records(records + 2)
    *_, before, last = ran.tail("v")
    ran.kill()
    for notice in ran.state.glob("tables/*/synced"):
        notice.unlink()
    assert last not in ran.tail("v")
    assert ran.tail("v", "--after", last["cursor"]) == []
    assert ran.tail("v", "--after", before["cursor"]) in ([], [last])
