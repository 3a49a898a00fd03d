"""What all sinks share: the outbox's limit, its checksums, and the rules for editing."""

import sqlite3
from contextlib import closing

import pytest

from support.churn import has_problem

SOURCE = "CREATE TABLE t (id int, pad text) WITH (connector = 'file', path = 'in/*.csv');"
SINK = "CREATE TABLE {0} () WITH (connector = 'sqlite', path = '{1}'); INSERT INTO {0} {2};"


def rows(pawl, query, database="out.db"):
    with closing(sqlite3.connect(pawl.folder / database)) as connection:
        return connection.execute(query).fetchall()


def test_a_full_outbox_holds_input_back(pawl, failpoints):
    count = 2000
    pawl.write("in/a.csv", "id,pad\n" + "".join(f"{i},{'p' * 1000}\n" for i in range(count)))
    query = "SELECT id, repeat(pad, 100) AS pad FROM t"
    pawl.pipeline(SOURCE + SINK.format("out", "out.db", query))
    failpoints.arm("delivery_begun", "fail")
    settings = ("--set", "memory=128MB", "--set", "checkpoint_interval=10ms")
    pawl.start(*settings)

    def staged_bytes():
        return sum(path.stat().st_size for path in pawl.state.glob("outboxes/*/*.log"))

    pawl.wait_until(lambda now: has_problem(now, "cannot deliver") and staged_bytes() > 2**27)
    failpoints.arm("delivery_begun", "fail")
    failpoints.wait("delivery_begun", 2)
    assert pawl.status()["sources"][0]["records"] < count
    failpoints.disarm("delivery_begun")
    pawl.stop()
    pawl.run_once(*settings)
    assert rows(pawl, "SELECT count(*), count(DISTINCT id) FROM out") == [(count, count)]
    assert staged_bytes() < 2**26


def test_a_damaged_batch_is_never_delivered(pawl, failpoints):
    pawl.write("in/a.csv", "id,pad\n1,intact\n")
    pawl.pipeline(SOURCE + SINK.format("out", "out.db", "SELECT * FROM t"))
    failpoints.arm("delivery_begun", "fail")
    pawl.start()
    pawl.wait_for_records(1)
    pawl.stop()
    failpoints.disarm("delivery_begun")
    pawl.verify()
    (segment,) = pawl.state.glob("outboxes/*/*.log")
    segment.write_bytes(segment.read_bytes().replace(b"intact", b"broken"))
    assert segment.name in pawl.command("verify", expect=1).stderr
    assert segment.name in pawl.run_once(expect=1).stderr

    pawl.run_once("--rebuild", "out")
    assert rows(pawl, "SELECT * FROM out") == [(1, "intact")]
    assert not segment.exists()


def test_a_rebuilt_sink_is_emptied_first(pawl):
    pawl.write("in/a.csv", "id,pad\n1,a\n2,b\n")
    pawl.pipeline(SOURCE + SINK.format("out", "out.db", "SELECT * FROM t"))
    pawl.run_once()
    pawl.pipeline(SOURCE + SINK.format("out", "out.db", "SELECT * FROM t WHERE id > 1"))
    assert "--rebuild out" in pawl.run_once(expect=2).stderr
    pawl.run_once("--rebuild", "out")
    assert rows(pawl, "SELECT * FROM out") == [(2, "b")]


def test_sinks_that_share_a_target_move_together(pawl):
    def pipeline(first, second):
        sinks = [
            SINK.format(n, path, "SELECT * FROM t") for n, path in (("a", first), ("b", second))
        ]
        pawl.pipeline(SOURCE + "".join(sinks))

    pawl.write("in/a.csv", "id,pad\n1,a\n")
    pipeline("out.db", "out.db")
    pawl.run_once()
    (pawl.folder / "out.db").rename(pawl.folder / "moved.db")
    pawl.append("in/a.csv", "2,b\n")
    pipeline("moved.db", "out.db")
    assert "had one address" in pawl.run_once(expect=2).stderr
    pipeline("moved.db", "moved.db")
    pawl.run_once()
    assert rows(pawl, "SELECT id FROM a UNION ALL SELECT id FROM b", "moved.db") == [(1,), (2,)] * 2


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (SINK.format("out", "o.db", "SELECT id, id FROM t"), "more than once"),
        (SINK.format("out", "o.db", "SELECT count(*) FROM t GROUP BY id"), "have no key"),
        (SINK.format("out", "o.db", "SELECT * FROM out"), "it is a sink"),
        (
            SINK.format("out", "o.db", "SELECT * FROM t").replace("sqlite", "app"),
            "cannot be a sink",
        ),
    ],
)
def test_a_wrong_sink_is_explained(pawl, sql, words):
    pawl.pipeline(SOURCE + sql)
    assert words in pawl.check(expect=2).stderr
