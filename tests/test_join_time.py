"""Joins with a time bound: their answers, their late rows, and the state that they free."""

import datetime
import json
import random

import pytest

from support.calls import add_rows

COLUMNS = "id int, k int, at timestamptz"
DELAY_SECONDS = 5
SOURCES = "".join(
    f"""CREATE TABLE {name} ({COLUMNS}) WITH (connector = 'file', path = '{name}.jsonl',
        event_time = 'at', max_delay = '{DELAY_SECONDS}s');"""
    for name in "ab"
)
BOUNDS = [
    "a.k = b.k AND b.at BETWEEN a.at AND a.at + interval '10 s'",
    "a.k = b.k AND a.at - interval '3 s' < b.at AND b.at - a.at <= interval '2 s'",
    "a.at >= b.at + interval '4 s' AND interval '6 s' + b.at > a.at",
    "a.k = b.k AND a.at = b.at",
]
QUERIES = [
    *(
        f"SELECT a.id, b.id AS other FROM a {kind} JOIN b ON {bound}"
        for kind in ["", "LEFT", "FULL"]
        for bound in BOUNDS
        if kind != "FULL" or "a.k = b.k" in bound  # or PostgreSQL could not run it
    ),
    f"SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE {BOUNDS[0]})",
    f"SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE {BOUNDS[1]})",
    f"""SELECT a.id, c.id AS other FROM a JOIN b ON {BOUNDS[1]}
        JOIN a c ON c.k = b.k AND c.at BETWEEN b.at AND b.at + interval '2 s'""",
]


def row(number, key, second):
    at = None if second is None else datetime.datetime.fromtimestamp(second, datetime.UTC)
    return {"id": number, "k": key, "at": at and at.isoformat()}


def lines(text):
    return sorted(text.splitlines())


def test_answers_equal_postgres_without_the_late_rows(pawl, postgres, seed, rounds):
    chance = random.Random(seed)
    views = "".join(f"CREATE MATERIALIZED VIEW v{n} AS {sql};" for n, sql in enumerate(QUERIES))
    pawl.pipeline("SET checkpoint_interval = '10ms';" + SOURCES + views)
    postgres.execute(f"CREATE TABLE a ({COLUMNS}); CREATE TABLE b ({COLUMNS})")
    latest = {"a": 1000, "b": 1000}
    for name in latest:
        pawl.write(f"{name}.jsonl", "")
    number = 0
    for _ in range(3 * rounds):
        pawl.start("--set", f"workers={chance.randint(1, 3)}")
        for name in chance.choices("ab", k=4):
            rows = []
            for number in range(number + 1, number + chance.choice([3, 150])):  # noqa: B020
                second = latest[name] + chance.choice([-DELAY_SECONDS, -2, -1, 0, 0, 0, 0, 1])
                latest[name] = max(latest[name], second)
                rows.append(row(number, chance.choice([1, 1, 1, 2, 3, None]), second))
            rows.append(row(0, 1, None))
            add_rows(pawl, rows, f"{name}.jsonl")
            postgres.execute(
                f"INSERT INTO {name} SELECT * FROM"
                f" json_populate_recordset(NULL::{name}, '{json.dumps(rows)}')"
            )
        pawl.kill()
        pawl.run_once()
        for n, query in enumerate(QUERIES):
            assert lines(pawl.query_csv(f"TABLE v{n}")) == lines(postgres.copy_csv(query)), query
    assert pawl.query("SELECT * FROM pawl_rejects") == []
    pawl.verify()


def test_a_late_row_is_rejected(pawl):
    pawl.pipeline(f"{SOURCES} CREATE MATERIALIZED VIEW v AS {QUERIES[0]};")
    add_rows(pawl, [row(1, 1, 100), row(2, 1, 94), row(3, 1, 95)], "a.jsonl")
    add_rows(pawl, [row(4, 1, 101)], "b.jsonl")
    pawl.run_once()
    assert pawl.query("SELECT * FROM v ORDER BY id") == [("1", "4"), ("3", "4")]
    [reject] = pawl.query_json("SELECT * FROM pawl_rejects")
    assert reject["source"] == "v" and "late" in reject["reason"]
    assert json.loads(reject["record"]) == {"id": 2, "k": 1, "at": "1970-01-01T00:01:34+00:00"}


@pytest.mark.parametrize("is_bounded", [True, False])
def test_state_is_freed_as_the_watermark_passes(pawl, is_bounded):
    condition = BOUNDS[0] if is_bounded else "a.k = b.k AND b.at >= a.at"
    pawl.pipeline(
        f"""{SOURCES} CREATE MATERIALIZED VIEW v AS
            SELECT count(*), count(b.id) AS matched FROM a LEFT JOIN b ON {condition};"""
    )
    for name in "ab":
        add_rows(pawl, (row(n, n, n) for n in range(10_000)), f"{name}.jsonl")
    pawl.start()
    pawl.wait_for_rows("TABLE v", [("10000", "10000")])
    if is_bounded:
        # All that is left is the last rows, and a few keys in each shard.
        pawl.wait_until(lambda status: status["keys"]["loaded"] < 1000)
    else:
        assert pawl.status()["keys"]["loaded"] >= 10_000


def test_a_cluster_frees_only_what_all_members_have_passed(cluster):
    time = ", event_time = 'at'"
    cluster.pipeline(
        cluster.table("a", COLUMNS, 2, time)
        + cluster.table("b", COLUMNS, 2, time)
        + cluster.table("out")
        + f"INSERT INTO out {QUERIES[0]};"
    )
    cluster.start(0, 1)

    def send(name, partition, rows):
        cluster.produce(name, [json.dumps(row(*parts)) for parts in rows], partition)

    # The input that has had no row yet holds the other's rows, and so does each partition.
    send("a", 0, [(k, k, 100) for k in range(20)] + [(-1, -1, 500)])
    cluster.wait_until(lambda statuses: statuses[0]["cluster"]["lag"] == 0)
    send("b", 1, [(k, k, 101) for k in range(5)])
    cluster.wait_for_rows("out", 5)
    send("b", 0, [(k, k, 101) for k in range(5, 10)] + [(-2, -2, 500)])
    cluster.wait_for_rows("out", 10)
    send("b", 1, [(k, k, 102) for k in range(10, 20)] + [(-2, -2, 500)])
    rows = cluster.wait_for_rows("out", 20)
    assert sorted((found["id"], found["other"]) for found in rows) == [(k, k) for k in range(20)]
