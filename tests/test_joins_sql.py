"""Joins, subqueries and WITH: their answers against PostgreSQL, their plans, and their errors."""

import random
import re
import sys

import psycopg
import pytest

TABLES = {
    "a": "id int PRIMARY KEY, k int, x int, s text, n numeric(8,2), f real, d date, doc jsonb",
    "b": "id bigint PRIMARY KEY, k bigint, y int, s varchar(9), n numeric, f float8, d timestamp",
    "c": "id int PRIMARY KEY, k smallint, z int, n numeric(6,1), d timestamptz",
    "nobody": "id int PRIMARY KEY, k int",
}
CHOICES = {
    "k": ["0", "1", "2", "3", "4", "5", "6"],
    **{name: ["0", "1", "2", "3"] for name in "xyz"},
    "s": ["''", "'p'", "'q'", "'pq'"],
    "n": ["0", "1", "1.0", "1.50", "2.5", "3"],
    "f": ["0", "'-0'", "0.5", "0.1", "'NaN'", "2"],
    "d": ["'2026-01-01'", "'2026-01-02'", "'2026-01-02 12:00'", "'infinity'"],
    "doc": ["'[]'", "'[1]'", "'[1, 2, 2]'"],
}
KINDS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]

JOINS = [
    *(
        f"SELECT a.id, b.id AS other FROM a {kind} b ON {condition} {where}"
        for kind in KINDS
        for condition, where in [
            ("a.k = b.k", ""),
            ("a.k = b.k AND x > 0 AND y < 3 AND x <> y", ""),
            ("a.k = b.k AND x > 0 AND y < 3", "WHERE y > 0"),
            ("a.k = b.k AND x > 0 AND y < 3", "WHERE x < 3"),
            ("a.k = b.k", "WHERE y IS NULL AND coalesce(x, 1) = 1"),
            ("a.k + 1 = b.k * 2 AND a.s = b.s", "WHERE x = 1 OR y = 1"),
            ("a.k = b.k AND false", ""),
        ]
    ),
    *(f"SELECT k, n, x, z FROM a {kind} c USING (k, n) {kind} nobody USING (k)"
      for kind in KINDS),
    *(f"SELECT n, a.k, b.y FROM a {kind} b USING (n)" for kind in KINDS),
    *(f"SELECT x, y, z FROM a {kind} (b {inner} c ON y = z) ON a.k = b.k WHERE a.id < 9"
      for kind in KINDS for inner in KINDS[:2]),
    *(f"SELECT a.id, b.id AS other FROM a JOIN b ON {condition}" for condition in [
        "a.n = b.n", "a.k = b.n", "a.n = b.k", "a.f = b.f", "a.f = b.k", "a.d = b.d", "a.s = b.s",
        "a.k IS NOT DISTINCT FROM b.k", "a.k < b.k AND x = 1",
        "(a.k = b.k AND x = 1 AND y = 2) OR (b.k = a.k AND x = 2 AND y > 0)",
        "a.k = b.k OR (a.k = b.k AND x = 1)", "a.k = b.k OR x = y + 3",
    ]),
    "SELECT a.id, c.id AS other FROM a JOIN c ON a.n = c.n AND a.d = c.d",
    "SELECT b.id, c.id AS other FROM b JOIN c ON b.d = c.d AND b.n = c.n",
    "SELECT x, y, z FROM a, c, b WHERE a.k = b.k AND b.y = c.id",
    "SELECT x, count(*), sum(z) FROM a, c, b WHERE a.k + 1 = b.k AND x + y = c.id GROUP BY x",
    "SELECT x, y, z FROM a, b LEFT JOIN c ON y = c.id WHERE a.id = b.id",
    "SELECT x, z FROM a CROSS JOIN c WHERE a.id < 4",
    "SELECT p.id, q.id AS other FROM a p JOIN a q ON p.k = q.id",
    "SELECT * FROM (SELECT k, x FROM a) p NATURAL FULL JOIN (SELECT y, k FROM b) q",
    "SELECT j.* FROM (nobody RIGHT JOIN c USING (k, id)) AS j (key) WHERE key > 2",
    "SELECT u.k, x FROM a JOIN b USING (k) AS u WHERE y = 1",
    "SELECT k, count(*) FROM a FULL JOIN c USING (k) GROUP BY k",
    "SELECT c.id, z, count(a.id) FROM c LEFT JOIN a ON a.k = c.id GROUP BY c.id",
    "SELECT a.id, one FROM a LEFT JOIN (SELECT id, 1 AS one FROM b) t ON t.id = a.k",
    "SELECT a.id, total FROM a JOIN (SELECT n, sum(y) AS total FROM b GROUP BY n) t USING (n)",
    "SELECT x, name FROM a JOIN (VALUES (1, 'one'), (2, 'two')) v (k, name) USING (k)",
    "SELECT a.id, e, y FROM a, jsonb_array_elements_text(doc) e JOIN b ON b.id = e::int",
    "SELECT a.id, e FROM b, a, jsonb_array_elements(doc) e WHERE b.id = a.k",
    "SELECT a.id, e, y, z FROM a, b, c, jsonb_array_elements(doc) e WHERE e::int = y AND y = c.id",
    "SELECT x, y, z FROM (SELECT a.k, x, y FROM a, b) t, c WHERE t.k = c.id AND y = z",
    "SELECT a.id, y FROM a LEFT JOIN b ON a.k = b.k AND y IN (SELECT z FROM c WHERE z > 1)",
    "SELECT a.id, y FROM a JOIN b ON a.k = b.k WHERE a.id = 3",
    "SELECT 6 / x AS part FROM a JOIN b ON a.k = b.k WHERE x <> 0",
    "SELECT a.id FROM a JOIN b ON a.k / x = b.k WHERE x <> 0",
]  # fmt: skip

TESTS = [
    "k IN (SELECT k FROM b)",
    "k IN (SELECT k FROM b WHERE k > 2)",
    "k IN (SELECT k FROM nobody)",
    "id IN (SELECT id FROM b WHERE y = 1)",
    "3 IN (SELECT k FROM b WHERE b.id = a.id)",
    "x IN (SELECT y FROM b WHERE b.k = a.k)",
    "x IN (SELECT y FROM b WHERE b.k = a.k AND b.id > a.id)",
    "n IN (SELECT n FROM b WHERE y = 1 UNION SELECT n FROM c WHERE z = 9)",
    "(k, x) IN (SELECT k, y FROM b WHERE id < 9)",
    "(k, x) IN (SELECT k, y FROM b WHERE b.s = a.s)",
    "k IN (SELECT k FROM b GROUP BY k HAVING count(*) > 2)",
    "x IN (SELECT max(y) FROM b WHERE b.k = a.k)",
    "x IN (SELECT count(*) FROM b WHERE b.k = a.k GROUP BY y)",
    "k = ANY (SELECT z FROM c WHERE z IS NOT NULL)",
    "k > ALL (SELECT z FROM c WHERE c.k = a.k)",
    "x <= ANY (SELECT z FROM c WHERE id < 4)",
    "EXISTS (SELECT FROM b WHERE b.k = a.k LIMIT 1)",
    "EXISTS (SELECT * FROM nobody)",
    "EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND y <> x AND a.s = 'p')",
    "EXISTS (SELECT 1 FROM b JOIN c ON y = z WHERE b.k = a.k AND c.k = x)",
    "EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND NOT EXISTS (SELECT 1 FROM c WHERE c.k = y))",
    "EXISTS (SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) < 2)",
    "x IN (SELECT y FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT 2)",
    "k = (SELECT max(z) FROM c)",
    "x < (SELECT avg(y) FROM b WHERE b.k = a.k)",
]
SUBQUERIES = [
    *(f"SELECT id, {test} AS answer FROM a" for test in TESTS),
    *(f"SELECT id FROM a WHERE {test}" for test in TESTS),
    *(f"SELECT id FROM a WHERE NOT ({test})" for test in TESTS),
    "SELECT id FROM a WHERE x = 1 OR k IN (SELECT z FROM c) OR k NOT IN (SELECT y FROM b)",
    "SELECT id, (SELECT k FROM nobody), (SELECT y FROM b WHERE id = 2), (SELECT 7) FROM a",
    "SELECT id, (SELECT y FROM b WHERE b.id = a.k) FROM a",
    "SELECT id, (SELECT count(*) + 1 AS more FROM b WHERE b.k = a.k AND b.n = a.n) FROM a",
    "SELECT id, (SELECT sum(y) FROM b WHERE b.k = a.k HAVING count(*) > 1) FROM a",
    "SELECT id, CASE WHEN id < 0 THEN (SELECT y FROM b) END FROM a",
    "SELECT (SELECT y FROM b) FROM nobody",
    "WITH t AS (SELECT max(z) AS top FROM c) SELECT (SELECT * FROM t)",
    "WITH t AS (SELECT k FROM c) SELECT (SELECT t.* FROM t WHERE k = x LIMIT 1)::text FROM a",
    "SELECT CASE WHEN k = 1 THEN (SELECT 0.5 AS half) ELSE (VALUES (2)) END FROM a",
    "SELECT id, (SELECT y AS k FROM b WHERE b.k = a.k ORDER BY k LIMIT 1) FROM a",
    "SELECT id, (SELECT s FROM b WHERE b.k = a.k ORDER BY y, id LIMIT 1) FROM a",
    "SELECT id, (SELECT doc FROM a WHERE id = b.k), (SELECT x > 1 FROM a WHERE id = y) FROM b",
    "SELECT id, CASE WHEN x <> 0 THEN 6 / x IN (SELECT k FROM b) END FROM a",
    "SELECT id FROM a WHERE x = 0 OR 6 / x NOT IN (SELECT k FROM b WHERE k > 2)",
    "SELECT x, y FROM a, b WHERE a.k = b.k AND x IN (SELECT z FROM c) AND y IN (SELECT k FROM c)",
    "SELECT x, y FROM a LEFT JOIN b USING (k) WHERE x IN (SELECT z FROM c WHERE c.id > a.id)",
    "SELECT x, y FROM a LEFT JOIN b USING (k) WHERE coalesce(y, 0) IN (SELECT z FROM c)",
    "SELECT (SELECT count(*) FROM a), EXISTS (SELECT FROM nobody)",
    "SELECT id FROM a WHERE (SELECT min(z) FROM c) + 1 BETWEEN x AND k",
    "SELECT k, sum(x) FROM a GROUP BY k HAVING sum(x) > (SELECT avg(y) FROM b)",
    "SELECT k, count(*), (SELECT max(y) FROM b WHERE b.k = a.k) FROM a GROUP BY k",
    "SELECT k FROM a GROUP BY k HAVING count(*) IN (SELECT z FROM c)",
    "SELECT k IN (SELECT z FROM c) AS known, sum(x - (SELECT min(y) FROM b)) FROM a GROUP BY 1",
    """SELECT CASE WHEN EXISTS (SELECT FROM b WHERE b.k = a.k AND y = 1) THEN 'yes' END, count(*)
       FROM a GROUP BY CASE WHEN EXISTS (SELECT FROM b WHERE b.k = a.k AND y = 1) THEN 'yes' END""",
    """SELECT DISTINCT (SELECT y FROM b WHERE b.id = a.k) FROM a
       ORDER BY (SELECT y FROM b WHERE b.id = a.k) LIMIT 2""",
    # Each differs from the first in one thing.
    """SELECT id, 1 IN (SELECT y FROM b WHERE b.k = a.k AND s = 'p') AS v0,
                  2 IN (SELECT y FROM b WHERE b.k = a.k AND s = 'p') AS v1,
                  1 IN (SELECT y FROM b WHERE b.k = a.x AND s = 'p') AS v2,
                  1 IN (SELECT y FROM b WHERE b.k = a.k AND s = 'q') AS v3,
                  1 IN (SELECT y FROM b WHERE b.k = a.k OR s = 'p') AS v4,
                  1 IN (SELECT y FROM b WHERE b.k = a.k AND s = 'p' AND id < 9) AS v5 FROM a""",
    """WITH t (key, total) AS (SELECT k, sum(x) FROM a GROUP BY k)
       SELECT * FROM t WHERE total = (SELECT max(total) FROM t)""",
    """WITH b AS (SELECT * FROM b WHERE y > 0), t AS (SELECT p.k FROM b p JOIN b q USING (k))
       SELECT k FROM t WHERE k > 2 UNION ALL (WITH t AS (SELECT 9) SELECT * FROM t)""",
    "WITH unused AS (SELECT * FROM a) SELECT id FROM nobody",
]


def fill(postgres, chance, ids):
    """Replaces or deletes the rows with these ids."""
    for table in "abc":
        names = re.findall(r", (\w+) ", TABLES[table])
        rows = [
            [str(id), *(chance.choice([*CHOICES[name], "NULL"]) for name in names)]
            for id in ids
            if chance.random() < 0.8
        ]
        postgres.execute(f"DELETE FROM {table} WHERE id IN ({', '.join(map(str, ids))})")
        for row in rows:
            postgres.execute(f"INSERT INTO {table} VALUES ({', '.join(row)})")


def create(postgres):
    """Makes the tables, and gives the sources that follow them."""
    for name, columns in TABLES.items():
        postgres.execute(f"CREATE TABLE {name} ({columns})")
    return "".join(
        f"CREATE TABLE {name} () WITH (connector = 'postgres', url = '{postgres.url}');"
        for name in TABLES
    )


def lines(text):
    header, *rows = text.splitlines()
    return [header, *sorted(rows)]


def test_queries_equal_postgres(pawl, postgres, seed):
    pawl.pipeline(create(postgres))
    fill(postgres, random.Random(seed), range(24))
    pawl.run_once()
    pawl.start()
    for query in JOINS + SUBQUERIES:
        assert lines(pawl.query_csv(query)) == lines(postgres.copy_csv(query)), query


def test_views_equal_postgres_as_rows_change(pawl, postgres, seed, rounds):
    chance = random.Random(seed)
    queries = JOINS + SUBQUERIES
    sources = create(postgres)
    for part in range(rounds):
        chosen = chance.sample(queries, 60)
        own = pawl.another(str(part))
        views = [f"CREATE MATERIALIZED VIEW v{i} AS {query};" for i, query in enumerate(chosen)]
        own.pipeline(sources + "\n".join(views))
        for ids in (range(24), chance.sample(range(24), 8)):
            fill(postgres, chance, ids)
            own.run_once()
        own.start()
        for i, query in enumerate(chosen):
            shown = own.query_csv(f"SELECT * FROM v{i}")
            assert lines(shown) == lines(postgres.copy_csv(query)), query
        own.stop()
        own.verify()
        own.command("drop", "pipeline.sql", "--yes")


def file_source(name, columns):
    return f"CREATE TABLE {name} ({columns}) WITH (connector = 'file', path = '{name}.csv');"


FILES = "".join(file_source(name, columns) for name, columns in TABLES.items())
FUNCTION = "CREATE FUNCTION ask(s text) RETURNS text LANGUAGE http AS 'http://127.0.0.1:1/';"
VIEW = "CREATE MATERIALIZED VIEW v AS "


def plan_of(pawl, query):
    pawl.pipeline(FILES + FUNCTION + VIEW + query)
    text = pawl.check().stdout.split("materialized view v")[1].split("\n\n")[0]
    return [line[2:].replace("follow changes of ", "") for line in text.splitlines()[1:]]


PLANS = {
    "SELECT x FROM a, c, b WHERE a.k = b.k AND y = c.id AND z > 1 AND x < y AND a.s = 'p'": [
        "a",
        "filter (s = 'p')",
        "join on a.k = b.k where (a.x < b.y)",
        "  b",
        "join on b.y = c.id",
        "  c",
        "  filter (z > 1)",
        "project a.x",
    ],
    "SELECT x FROM a LEFT JOIN b ON a.k = b.k AND x > 1 AND y > 2 WHERE x < 9 AND y IS NULL": [
        "a",
        "filter (x < 9)",
        "left join on a.k = b.k where (a.x > 1)",
        "  b",
        "  filter (y > 2)",
        "filter (b.y IS NULL)",
        "project a.x",
    ],
    "SELECT x FROM a FULL JOIN b ON a.k + 1 = y WHERE y > x": [
        "a",
        "project x, (k + 1)",
        "join on a.$2 = b.y where (b.y > a.x)",
        "  b",
        "project a.x",
    ],
    "SELECT x FROM a, b WHERE (a.k = y AND x = 1) OR (y = a.k AND x = 2 AND b.s IS NULL)": [
        "a",
        "filter ((x = 1) OR (x = 2))",
        "join on a.k = b.y where ((a.x = 1) OR ((a.x = 2) AND (b.s IS NULL)))",
        "  b",
        "project a.x",
    ],
    "SELECT x FROM a JOIN b USING (k) WHERE x IN (SELECT z FROM c)": [
        "a",
        "semi join on a.x = c.z",
        "  c",
        "  project z",
        "join on a.k = b.k",
        "  b",
        "project a.x",
    ],
    "SELECT x FROM a WHERE id NOT IN (SELECT id FROM c)": [
        "a",
        "anti join on a.id = c.id",
        "  c",
        "  project id",
        "project a.x",
    ],
}


@pytest.mark.parametrize("query", PLANS)
def test_plan(pawl, query):
    assert plan_of(pawl, query) == PLANS[query]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x FROM (SELECT a.k, x, y FROM a, b) t, c WHERE t.k = c.id AND y = z",
        "SELECT x FROM a, b, jsonb_array_elements_text(doc) e WHERE e = b.s",
        "SELECT x FROM b, a, jsonb_array_elements_text(doc) e WHERE e = b.s",
        "SELECT x FROM a CROSS JOIN b JOIN c ON c.id = x AND z = y",
        "SELECT x FROM a WHERE x = (SELECT max(y) FROM b)",
        "SELECT x FROM a WHERE x NOT IN (SELECT y FROM b WHERE b.k = a.k)",
    ],
)
def test_every_join_has_a_key(pawl, query):
    joins = [line for line in plan_of(pawl, query) if "join" in line]
    assert joins and all(" on " in line for line in joins)


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("SELECT a.id, y FROM a JOIN b ON a.k = b.id", "id"),
        ("SELECT a.id, y FROM b RIGHT JOIN a ON a.k + 1 = b.id", "id"),
        ("SELECT b.id, x FROM a JOIN b ON a.id = b.id", "id"),
        ("SELECT a.id, b.id AS other FROM a FULL JOIN b USING (k)", "id, other"),
        ("SELECT id FROM a WHERE k NOT IN (SELECT k FROM b)", "id"),
        ("SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k) FROM a", "id"),
        ("SELECT a.id, y FROM a JOIN b USING (k)", None),
        ("SELECT a.id, y FROM a FULL JOIN b ON a.k = b.id", None),
        ("SELECT a.id, y FROM a JOIN b ON a.k = b.id / 2", None),
    ],
)
def test_key(pawl, query, key):
    keys = [line for line in plan_of(pawl, query) if line.startswith("key ")]
    assert keys == ([f"key {key}"] if key else [])


@pytest.mark.parametrize(
    "marked",
    [
        "SELECT §k FROM a JOIN b ON true",
        "SELECT 1 FROM a, §a",
        "SELECT 1 FROM a JOIN §b USING (x)",
        "SELECT 1 FROM a JOIN §b USING (k, k)",
        "SELECT 1 FROM a CROSS JOIN b JOIN §c USING (k)",
        "SELECT 1 FROM a JOIN b ON §count(*) > 1",
        "SELECT 1 FROM a JOIN b ON §x",
        "SELECT §(SELECT k, y FROM b)",
        "SELECT (SELECT y FROM b WHERE b.k = a.k ORDER BY §2 LIMIT 1) FROM a",
        "SELECT (SELECT max(y) FROM b WHERE b.k = a.k GROUP BY §2) FROM a",
        "SELECT (SELECT y FROM b JOIN c USING (id) WHERE b.k = a.k ORDER BY §k LIMIT 1) FROM a",
        "SELECT k §IN (SELECT k, y FROM b) FROM a",
        "SELECT (k, x) §IN (SELECT k FROM b) FROM a",
        "SELECT s §IN (SELECT k FROM b) FROM a",
        "WITH t AS (SELECT 1), §t AS (SELECT 2) SELECT 3",
        "WITH t AS (SELECT * FROM §t) SELECT 3",
    ],
)
def test_mistakes_get_the_messages_of_postgres(pawl, postgres, marked):
    create(postgres)
    with pytest.raises(psycopg.Error) as raised:
        postgres.execute(marked.replace("§", ""))
    assert_refused(pawl, marked, raised.value.diag.message_primary)


def assert_refused(pawl, marked, message):
    pawl.pipeline(f"{FILES}{FUNCTION}{VIEW}\n{marked.replace('§', '')}")
    stderr = pawl.check(expect=2).stderr
    assert f"pipeline.sql:2:{marked.index('§') + 1}: " in stderr
    assert message in stderr


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("SELECT 1 FROM a, b JOIN c ON §a.k = z", 'entry for table "a"'),
        ("SELECT §a.x FROM (a JOIN b USING (k)) j", 'entry for table "a"'),
        ("SELECT (SELECT max(y) FROM b WHERE y = §x) FROM a GROUP BY k", "GROUP BY"),
        ("SELECT 1 FROM a, LATERAL (SELECT y FROM b WHERE y = §x) t", "LATERAL"),
        ("SELECT (SELECT y + §x FROM b) FROM a", "anywhere but in the subquery's WHERE"),
        ("SELECT EXISTS (SELECT FROM b WHERE y IN (SELECT z FROM c WHERE z = §x)) FROM a", "two"),
        ("SELECT §(SELECT max(y) FROM b WHERE y < x) FROM a", "anything but equality"),
        ("SELECT x IN (SELECT §rank() OVER () FROM b WHERE y = x) FROM a", "in a correlated"),
        (
            "SELECT (SELECT y FROM b WHERE y = x ORDER BY §rank() OVER () LIMIT 1) FROM a",
            "a window function in a correlated subquery",
        ),
        ("SELECT s §LIKE ANY (SELECT s FROM b) FROM a", "anything but a comparison"),
        ("SELECT 1 FROM a FULL JOIN b ON x §IN (SELECT z FROM c)", "outer join"),
        ("SELECT x FROM a LIMIT §(SELECT 1)", "subquery in LIMIT"),
        ("SELECT x FROM a JOIN b ON ask(a.s) §= b.s", "only key of a join"),
        ("SELECT ask(s) §IN (SELECT s FROM b) FROM a", "comparing a durable call"),
        ("SELECT x FROM a WHERE s §NOT IN (SELECT ask(s) FROM b)", "durable call in a subquery"),
        ("WITH t AS (SELECT ask(s) FROM a) SELECT 1 FROM t, §t u", "second use"),
    ],
)
def test_refusal(pawl, marked, message):
    assert_refused(pawl, marked, message)


HUGE = {
    "inputs": "SELECT 1 FROM " + ", ".join(f"nobody t{i}" for i in range(300)),
    "columns": "WITH t AS (SELECT " + ", ".join(["1"] * 900) + ") SELECT 1 FROM t, t u",
    "values": "SELECT " + "(SELECT " * 480 + "k FROM a" + ")" * 480,
    "negations": "SELECT k FROM a" + " WHERE k NOT IN (SELECT k FROM a" * 60 + ")" * 60,
    "doublings": "WITH t0 AS (SELECT 1 AS k)"
    + "".join(f", t{i + 1} AS (SELECT k FROM t{i} JOIN t{i} u USING (k))" for i in range(60))
    + " SELECT * FROM t60",
}


@pytest.mark.parametrize("shape", HUGE)
def test_too_large_a_plan_is_refused(pawl, shape):
    pawl.pipeline(FILES + VIEW + HUGE[shape])
    assert re.search("too deeply|too large|1600 columns", pawl.check(expect=2).stderr)


def test_a_scalar_subquery_fails_while_it_has_two_rows(pawl):
    query = "SELECT id, (SELECT v FROM u WHERE v > 0) FROM t"
    pawl.pipeline(
        file_source("t", "id int PRIMARY KEY")
        + file_source("u", "id int PRIMARY KEY, v int")
        + VIEW
        + query
    )
    pawl.write("t.csv", "id\n1\n")
    pawl.write("u.csv", "id,v\n1,5\n2,6\n")
    pawl.run_once(expect=None)
    for sql in (query, "SELECT * FROM v"):
        stderr = pawl.command("query", sql, expect=1).stderr
        assert "more than one row returned by a subquery used as an expression" in stderr
    for change, value in (("1,0", "6"), ("2,0", "")):
        pawl.append("u.csv", change + "\n")
        pawl.run_once()
        assert pawl.query("SELECT * FROM v") == pawl.query(query) == [("1", value)]


def test_what_a_join_means_for_edits(pawl):
    def write(columns, query):
        sources = file_source("t", f"{columns}k int, x int") + file_source("u", "k int, y int")
        pawl.pipeline(sources + VIEW + query)

    pawl.write("t.csv", "k,x,more\n1,2,3\n")
    pawl.write("u.csv", "k,y\n2,5\n")
    write("", "SELECT x, y FROM t JOIN u ON t.k + 1 = u.k")
    pawl.run_once()
    write("more int, ", "SELECT p.x, q.y FROM t p, u q WHERE q.k = p.k + 1")
    pawl.append("u.csv", "2,6\n")
    pawl.run_once()
    assert pawl.query("SELECT * FROM v ORDER BY y") == [("2", "5"), ("2", "6")]
    for edit in ("LEFT JOIN u ON t.k + 1 = u.k", "JOIN u ON t.k + 1 = u.y"):
        write("", f"SELECT x, y FROM t {edit}")
        assert "--rebuild" in pawl.run_once(expect=2).stderr


def test_calls_around_joins_are_made_once_for_each_row(pawl, service):
    pawl.pipeline(f"""{service.function()}
        {file_source("t", "id int PRIMARY KEY, k int, s text")}
        {file_source("u", "k int PRIMARY KEY, s text")}
        CREATE MATERIALIZED VIEW below AS WITH named AS (SELECT k, f(s) AS name FROM u)
            SELECT id, name FROM t JOIN named USING (k);
        CREATE MATERIALIZED VIEW above AS SELECT id, f(t.s || u.s) FROM t JOIN u USING (k);
        CREATE MATERIALIZED VIEW filtered AS
            SELECT id FROM t WHERE f(s) <> 'A' AND k IN (SELECT k FROM u);""")
    pawl.write("t.csv", "id,k,s\n1,1,a\n2,1,b\n3,9,c\n")
    pawl.write("u.csv", "k,s\n1,x\n")
    pawl.run_once()
    assert service.texts() == ["a", "ax", "b", "bx", "x"]
    pawl.append("u.csv", "1,y\n")
    pawl.run_once()
    assert service.texts() == ["a", "ax", "ay", "b", "bx", "by", "x", "y"]
    assert pawl.query("SELECT * FROM below ORDER BY id") == [("1", "Y"), ("2", "Y")]
    assert pawl.query("SELECT * FROM above ORDER BY id") == [("1", "AY"), ("2", "BY")]
    assert pawl.query("SELECT * FROM filtered") == [("2",)]


def test_with_before_insert(pawl):
    pawl.pipeline(f"""{file_source("t", "id int, k int")}
        CREATE TABLE pairs (id int PRIMARY KEY, other int);
        WITH u AS (SELECT * FROM t WHERE id < 3)
        INSERT INTO pairs SELECT p.id, q.id FROM u p JOIN u q ON p.k = q.id""")
    pawl.write("t.csv", "id,k\n1,2\n2,3\n3,1\n")
    pawl.run_once()
    assert pawl.query("SELECT * FROM pairs") == [("1", "2")]


def test_a_query_joins_more_than_fits_in_memory(pawl, postgres):
    """Half of the large side has one key, so its part of the file takes several passes."""
    columns = "id int PRIMARY KEY, k int, s text"
    postgres.execute(f"""CREATE TABLE t ({columns}); CREATE TABLE u ({columns});
        INSERT INTO t SELECT i, nullif(i * 7 % 9001, 7), repeat(md5(i::text), 9)
            FROM generate_series(0, 9001) i;
        INSERT INTO u SELECT i, nullif(i % 2 * i, 5), repeat(md5((-i)::text), 12)
            FROM generate_series(1, 60000) i;
        CREATE INDEX ON u (k); ANALYZE""")
    for name in "tu":
        pawl.write(f"{name}.csv", postgres.copy_csv(f"TABLE {name}"))
    pawl.pipeline(f"SET memory = '128MB'; {file_source('t', columns)} {file_source('u', columns)}")
    pawl.run_once()
    totals = "SELECT count(*), sum(t.id), sum(u.id), min(t.s), max(u.s) FROM t"
    queries = [f"{totals} {kind} u ON t.k = u.k AND t.s < u.s" for kind in KINDS] + [
        f"""SELECT count(*), sum(id) FROM t WHERE {before} EXISTS
            (SELECT FROM u WHERE u.k = t.k AND u.s > t.s AND u.id < 9000 + length(u.s) * t.id)"""
        for before in ("", "NOT", "id < 9 OR")
    ]
    for query in queries:
        assert pawl.query_csv(query) == postgres.copy_csv(query), query

    # It did need its files.
    env = {"TMPDIR": str(pawl.write("no-folder", ""))}
    assert "no-folder" in pawl.command("query", queries[0], expect=1, env=env).stderr


PEAK_MB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""


def test_a_query_pairs_a_wide_row_with_few_rows_at_a_time(pawl):
    columns = "id int PRIMARY KEY, s text"
    pawl.pipeline(file_source("wide", columns) + file_source("many", columns))
    pawl.write("wide.csv", f"id,s\n1,{'x' * 700_000}\n")
    pawl.write("many.csv", "id,s\n" + "".join(f"{i},y\n" for i in range(1000)))
    pawl.run_once()
    for items in ("wide, many", "many, wide"):
        query = f"SELECT sum(octet_length(wide.s || many.s)) FROM {items}"
        measured = pawl.spawn_program(sys.executable, "-c", PEAK_MB, pawl.binary, "query", query)
        *answer, peak_mb = measured.wait().stdout.split()
        assert "700001000" in answer
        assert int(peak_mb) < 600  # a sanitizer keeps much of what is freed
