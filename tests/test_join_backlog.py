"""Joins whose changes have more matches than one step has room for."""

import json
import random

import pytest

from support.calls import add_rows

# Many workers in little memory leave each lane room for about one batch.
CRAMPED = "SET memory = '128MB'; SET workers = 64;\n"
COLUMNS = {"a": "id int, k int, x int", "b": "id int, k int, y int"}
CONDITIONS = ["a.k = b.k", "a.k = b.k AND x + y > 9"]
QUERIES = [
    *(
        f"""SELECT a.k, count(*) AS n, count(a.id) AS lefts, count(b.id) AS rights,
              sum(a.id::bigint * y + x) AS total FROM a {kind} JOIN b ON {condition} GROUP BY a.k"""
        for kind in ["", "LEFT", "FULL"]
        for condition in CONDITIONS
    ),
    "SELECT count(*) FROM a JOIN b USING (k)",
    "SELECT b.id, count(a.k) FROM a RIGHT JOIN b USING (k) GROUP BY b.id",
    *(
        f"SELECT id, x FROM a WHERE {test} EXISTS (SELECT FROM b WHERE {condition} AND y > 5)"
        for test in ["", "NOT"]
        for condition in CONDITIONS
    ),
    "SELECT id, k IN (SELECT k FROM b WHERE y > 5) AS found FROM a",
    "SELECT a.id, x, y FROM a LEFT JOIN b ON a.k = b.id",
    "SELECT a.id, c.y FROM a JOIN b ON a.k = b.id JOIN b c ON c.id = b.y",
]


def source(name, columns, is_keyed=False):
    key = ", PRIMARY KEY (id)" * is_keyed
    return f"CREATE TABLE {name} ({columns}{key}) WITH (connector = 'file', path = '{name}.jsonl');"


def views(queries):
    return "".join(f"CREATE MATERIALIZED VIEW v{n} AS {query};" for n, query in enumerate(queries))


def lines(text):
    return sorted(text.splitlines())


def random_rows(chance, name, count):
    column, ids = ("x", 2500) if name == "a" else ("y", 14)
    return [
        {"id": chance.randrange(ids), "k": chance.choice([1, 1, 1, 1, 2, 3, None])}
        | {column: chance.randrange(8)}
        for _ in range(count)
    ]


def insert(postgres, name, rows, is_keyed):
    if is_keyed:
        rows = list({row["id"]: row for row in rows}.values())
    given = f"json_populate_recordset(NULL::{name}, '{json.dumps(rows)}')"
    if is_keyed:
        postgres.execute(f"DELETE FROM {name} WHERE id IN (SELECT id FROM {given})")
    postgres.execute(f"INSERT INTO {name} SELECT * FROM {given}")


@pytest.mark.parametrize("is_keyed", [False, True], ids=["appended", "keyed"])
def test_hot_keys_are_exact_through_kills(pawl, failpoints, postgres, seed, rounds, is_keyed):
    chance = random.Random(seed)
    tables = "".join(source(name, columns, is_keyed) for name, columns in COLUMNS.items())
    pawl.pipeline(CRAMPED + tables + views(QUERIES))
    for name, columns in COLUMNS.items():
        postgres.execute(f"CREATE TABLE {name} ({columns})")
    kills = 0
    for _ in range(2 * rounds):
        for name, count in [("a", 2000), ("b", 8)]:
            rows = random_rows(chance, name, count)
            add_rows(pawl, rows, f"{name}.jsonl")
            insert(postgres, name, rows, is_keyed)
        failpoints.arm("backlog_step", "kill", after=chance.randrange(3))
        kills += pawl.run_once(expect=None).returncode < 0
        failpoints.disarm("backlog_step")
        pawl.run_once()
        for n, query in enumerate(QUERIES):
            assert lines(pawl.query_csv(f"TABLE v{n}")) == lines(postgres.copy_csv(query)), query
    assert kills
    pawl.verify()


def prepare_fan_out(pawl, orders, more=""):
    """One customer has all orders. A changelog that is at its limit brings a checkpoint forward."""
    pawl.pipeline(
        CRAMPED
        + source("a", COLUMNS["a"])
        + source("b", COLUMNS["b"], is_keyed=True)
        + """SET checkpoint_interval = '1h';
        CREATE MATERIALIZED VIEW v0 WITH (changelog_retention = '1MB') AS
          SELECT a.id, y FROM a JOIN b ON a.k = b.id;
        CREATE MATERIALIZED VIEW v1 AS SELECT y, count(*) FROM v0 GROUP BY y;"""
        + more
    )
    add_rows(pawl, ({"id": n, "k": 1} for n in range(orders)), "a.jsonl")
    add_rows(pawl, [{"id": 1, "y": 7}], "b.jsonl")
    pawl.run_once()


def test_no_part_of_a_change_is_shown(pawl, failpoints):
    prepare_fan_out(pawl, 20_000)
    failpoints.arm("backlog_step", "stop", after=5)
    pawl.start()
    add_rows(pawl, [{"id": 1, "y": 8}], "b.jsonl")
    failpoints.wait("backlog_step", 6)
    query = pawl.spawn("query", "TABLE v1", "--format", "csv")
    assert {entry["row"]["y"] for entry in pawl.tail("v1")} == {7}
    failpoints.disarm("backlog_step")
    assert query.wait().stdout == "y,count\n8,20000\n"
    pawl.stop()
    assert {"y": 8, "count": 20_000} in [entry["row"] for entry in pawl.tail("v1")]


def test_a_stop_does_not_wait_for_all_matches(pawl, failpoints):
    pawl.pipeline(
        source("a", COLUMNS["a"])
        + views(["SELECT count(*) FROM a p JOIN a q USING (k) JOIN a r USING (k)"])
    )
    add_rows(pawl, ({"k": 1} for _ in range(10_000)), "a.jsonl")
    failpoints.arm("backlog_step", "kill", after=10**9)
    pawl.start("--set", "memory=128MB", "--set", "workers=8")
    failpoints.wait("backlog_step")
    pawl.stop()
    assert "only a part" in pawl.command("query", "TABLE v0", expect=1).stderr


def test_a_checkpoint_inside_a_change_resumes_there(pawl, failpoints):
    sink = """CREATE TABLE out () WITH (connector = 'file', path = 'out', format = 'json');
        INSERT INTO out SELECT * FROM v1;"""
    prepare_fan_out(pawl, 100_000, sink)
    add_rows(pawl, [{"id": 1, "y": 8}], "b.jsonl")
    failpoints.arm("checkpoint_applied", "kill")
    pawl.run_once(expect=-9)
    assert "only a part" in pawl.command("query", "TABLE v1", expect=1).stderr
    written = "".join(file.read_text() for file in pawl.folder.glob("out/*.jsonl"))
    assert {json.loads(line)["y"] for line in written.splitlines()} == {7}
    failpoints.disarm("checkpoint_applied")
    pawl.run_once("--set", "workers=2")
    assert pawl.query("TABLE v1") == [("8", "100000")]
    pawl.verify()


def test_a_cluster_takes_over_a_backlog(cluster):
    cluster.pipeline(
        CRAMPED
        + cluster.table("a", COLUMNS["a"], 2)
        + cluster.table("b", COLUMNS["b"] + ", PRIMARY KEY (id)", 1)
        + cluster.table("out")
        + """INSERT INTO out SELECT y, count(*) AS n, sum(a.id) AS ids
             FROM a JOIN b ON a.k = b.id GROUP BY y;"""
    )
    cluster.produce("a", [json.dumps({"id": n, "k": 1}) for n in range(20_000)])
    cluster.start(0, 1)
    cluster.produce("b", [json.dumps({"id": 1, "y": 1})])
    expected = {"n": 20_000, "ids": sum(range(20_000))}
    cluster.wait_for_latest("out", [{"y": 1} | expected])
    cluster.produce("b", [json.dumps({"id": 1, "y": 2})])
    cluster[0].stop()
    cluster.wait_for_latest("out", [{"y": 2} | expected])
