"""The corners of binding and evaluation that random SQL seldom reaches, against PostgreSQL."""

from datetime import UTC, datetime

from support.pawl import Pawl
from support.postgres import Database

COLUMNS = """
  id integer PRIMARY KEY, n smallint, r real, price numeric(8,2), tag varchar(4), day date,
  doc jsonb, twice bigint GENERATED ALWAYS AS (id * 2) STORED
"""
ROWS = """id,n,r,price,tag,day,doc
1,0,1.1,1.50,a,2024-02-29,"[1, ""x"", {""k"": 2}]"
2,5,2.5,,b,300000-01-01,"{""k"": 1}"
3,-2,,1.5,a,,[]
4,,0,99.99,,2020-01-01,
"""
VIEWS = """
CREATE VIEW ratios AS SELECT id, n, 10 / n AS ratio FROM t;
CREATE VIEW sums (label, total) AS SELECT tag, sum(price) FROM t GROUP BY 1;
CREATE MATERIALIZED VIEW by_pair AS SELECT count(*), n, tag FROM t GROUP BY tag, n;
CREATE MATERIALIZED VIEW by_price AS SELECT price / 2 AS half, count(*) FROM t GROUP BY 1;
CREATE MATERIALIZED VIEW by_id AS SELECT id, tag, max(n) FROM t GROUP BY id;
CREATE MATERIALIZED VIEW fixed AS VALUES (1, 'a'), (2.5, NULL);
"""
QUERIES = [
    # Names of outputs
    "SELECT true, 1::int, 'a'::text, id::text, CASE WHEN true THEN 1 END, nullif(n, 0), -id, "
    "CASE WHEN false THEN 1 ELSE id END, trim(tag), extract(day FROM day), twice FROM t",
    # Literals
    "SELECT 2147483648, -2147483648, 9223372036854775808, 1e3, .50, 'abcd'::varchar(2), NULL",
    "SELECT 1e300::float8, r < 1e300, r * -1e-300, -0.0::real FROM t",
    "SELECT 2147483647::numeric::real, '-33554431'::real",
    "SELECT NULL UNION ALL SELECT 1.50 UNION ALL SELECT '2'",
    "SELECT r = 1.1, r = '1.1', r IN (1.1, 2.5), r IN (1.1), nullif(r, 0) FROM t",
    "SELECT day > timestamp '2030-01-01', day < timestamp 'infinity' FROM t",
    "SELECT make_interval(days => n, secs => r), make_interval(1, hours => 2) FROM t",
    # Errors that are guarded, or never computed
    "SELECT CASE WHEN n <> 0 THEN 10 / n END, n = 0 OR 10 / n > 1, coalesce(id, 1 / n) FROM t",
    "SELECT CASE WHEN false THEN 1 / 0 ELSE 1 END, coalesce(1, 1 / 0), false AND 1 / 0 = 1",
    "SELECT id FROM t WHERE 10 / n > 1 AND n <> 0",
    "SELECT sum(10 / n) FILTER (WHERE n <> 0) FROM t",
    "SELECT * FROM ratios WHERE n <> 0",
    "SELECT id FROM ratios",
    "SELECT id FROM t WHERE id NOT IN (10 / n, NULL)",
    "SELECT * FROM (SELECT sum(10 / n) FROM t) AS s WHERE false",
    "SELECT * FROM (SELECT n, sum(10 / n) FROM t GROUP BY n) AS s WHERE n <> 0",
    "SELECT n, 10 / min(n) FROM t GROUP BY n HAVING min(n) <> 0",
    "SELECT id, e, e ->> 'k' FROM t, jsonb_array_elements(doc) e WHERE jsonb_typeof(doc) = 'array'",
    # FROM
    "SELECT * FROM jsonb_array_elements_text('[1, null]') WITH ORDINALITY",
    "SELECT e.* FROM t JOIN LATERAL jsonb_array_elements(doc) e ON value <> '1' WHERE id = 1",
    "SELECT b, x.n FROM t AS x (b)",
    "SELECT 1 / a FROM (VALUES (0), (1)) AS v (a) WHERE a > 0",
    "TABLE fixed",
    # Grouping
    "SELECT n % 2 AS odd, count(*) FROM t GROUP BY odd",
    "SELECT n % 2 AS n FROM t GROUP BY n",
    "SELECT 'k' AS k, count(*) FROM t WHERE false GROUP BY k",
    "SELECT count(*), sum(n) FROM t WHERE false",
    "SELECT 1 FROM t HAVING true",
    "SELECT tag FROM t GROUP BY (tag, n), ()",
    "SELECT tag FROM t UNION SELECT 'a'",
    "SELECT total + 1 FROM sums WHERE label = 'a'",
    "SELECT * FROM by_id",
    # Keys
    "SELECT * FROM t WHERE 3 = id",
    "SELECT * FROM t WHERE id = 4294967297",
    "SELECT * FROM t WHERE id = 1.0",
    "SELECT * FROM t WHERE id = 1 AND n = 5",
    "SELECT * FROM by_pair WHERE n = 0 AND tag = 'a'",
    "SELECT * FROM by_pair WHERE n IS NULL AND tag IS NULL",
    "SELECT * FROM by_pair WHERE tag = 'a'",
    "SELECT * FROM by_price WHERE half = 0.75",
]
ORDERED_QUERIES = [
    "SELECT -id AS id FROM t ORDER BY id",
    "SELECT tag FROM t ORDER BY n + id DESC NULLS LAST, 1 OFFSET 1",
    "SELECT tag FROM t GROUP BY tag ORDER BY sum(id) DESC, tag FETCH FIRST 2 ROWS ONLY",
    "SELECT DISTINCT upper(tag) FROM t ORDER BY upper(tag) LIMIT NULL",
    "SELECT id FROM t UNION ALL SELECT n FROM t ORDER BY id LIMIT 1 + 2",
]


def test_queries_match_postgres(pawl: Pawl, postgres: Database) -> None:
    postgres.execute(f"CREATE TABLE t ({COLUMNS})")
    postgres.load_csv("t (id, n, r, price, tag, day, doc)", ROWS)
    postgres.execute(VIEWS)
    pawl.write("t.csv", ROWS)
    pawl.pipeline(f"CREATE TABLE t ({COLUMNS}) WITH (connector = 'file', path = 't.csv'); {VIEWS}")
    pawl.run_once()
    for sql in QUERIES:
        actual, expected = pawl.query_csv(sql).splitlines(), postgres.copy_csv(sql).splitlines()
        assert (actual[0], sorted(actual)) == (expected[0], sorted(expected)), sql
    for sql in ORDERED_QUERIES:
        assert pawl.query_csv(sql) == postgres.copy_csv(sql), sql


def test_variables_are_values_and_the_clock_is_for_queries(pawl: Pawl) -> None:
    value = "it's'); DROP TABLE t; -- ${OTHER}"
    pawl.write("t.jsonl", '{"id": 1}\n')
    pawl.pipeline(
        "CREATE TABLE t (id int) WITH (connector = 'file', path = '${NAME}.jsonl');"
        "CREATE VIEW noted AS SELECT '<${NOTE}> $5 ${}' AS note, id FROM t;"
        "CREATE MATERIALIZED VIEW v AS SELECT note FROM noted"
    )
    pawl.run_once(env={"NAME": "t", "NOTE": value})
    assert pawl.query("SELECT note, '${HOME}' FROM v") == [(f"<{value}> $5 ${{}}", "${HOME}")]

    before = datetime.now(UTC)
    [(now, same)] = pawl.query("SELECT now(), current_date = current_timestamp::date")
    assert before <= datetime.fromisoformat(now) <= datetime.now(UTC) and same == "t"


def test_check_shows_what_is_read_and_the_keys(pawl: Pawl) -> None:
    pawl.pipeline(
        "CREATE TABLE t (a int, b int, c int, d int) WITH (connector = 'file', path = 't.csv');"
        "CREATE VIEW wide AS SELECT a, sum(b) AS total, max(c) AS most FROM t GROUP BY a;"
        "CREATE MATERIALIZED VIEW v AS SELECT total, a FROM wide;"
        "CREATE MATERIALIZED VIEW w AS SELECT a AS renamed FROM v WHERE total > 0"
    )
    lines = [line.strip() for line in pawl.check().stdout.splitlines()]
    assert {"read a, b", "group by a: sum(b)", "key a", "key renamed"} <= set(lines)
