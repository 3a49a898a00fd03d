"""How functions and durable calls are planned, as `pawl check` shows it. Nothing is called."""

import pytest

from support.pawl import Pawl

FILE = "WITH (connector = 'file', path = 't.jsonl')"
HTTP = "LANGUAGE http AS 'http://127.0.0.1:1/'"
COLUMNS = "id integer, a text, b boolean, n integer, j jsonb"
PRELUDE = (
    f"CREATE TABLE t ({COLUMNS}) {FILE};"
    f"CREATE TABLE k (id integer PRIMARY KEY, a text, j jsonb) {FILE};"
    f"CREATE FUNCTION f(s text) RETURNS text {HTTP};"
    f"CREATE FUNCTION p(jsonb) RETURNS boolean STRICT {HTTP};"
    f"CREATE FUNCTION q(jsonb) RETURNS boolean STRICT {HTTP};"
    f"CREATE FUNCTION two(x bigint, y text) RETURNS jsonb RETURNS NULL ON NULL INPUT {HTTP};"
    f"CREATE FUNCTION raw(jsonb) RETURNS jsonb CALLED ON NULL INPUT {HTTP};"
    f"CREATE OR REPLACE FUNCTION ping() RETURNS integer {HTTP} IMMUTABLE;\n"
)
VIEW = "CREATE MATERIALIZED VIEW v AS "


def explain(pawl: Pawl, statements: str) -> list[str]:
    """The lines about the last relation, which come before those about growth."""
    pawl.pipeline(PRELUDE + statements)
    return [line.strip() for line in pawl.check().stdout.split("\n\n")[-2].splitlines()[1:]]


def lines_of(pawl: Pawl, query: str, word: str) -> list[str]:
    lines = explain(pawl, VIEW + query)
    return [line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} ")]


def outline(lines: list[str]) -> str:
    """The calls by name, and the filters, groupings and unnests between them."""
    steps = [
        line.removeprefix("call ").split("(")[0]
        if line.startswith("call ")
        else "unnest"
        if line.startswith("each ")
        else line.split()[0]
        for line in lines
        if line.startswith(("call ", "filter ", "group ", "having ", "each "))
    ]
    return " ".join(steps)


def test_a_call_in_full(pawl: Pawl) -> None:
    assert explain(pawl, VIEW + "SELECT id, upper(f(a)) FROM t WHERE n > 0") == [
        "scan t",
        "filter (n > 0)",
        "call f(s text) returns text as f_1",
        "send jsonb_build_object('s', a)",
        "keep id",
        "project id, upper(f_1)",
    ]


ORDERS = [
    ("SELECT ping()", "ping"),
    ("VALUES (f('x')), (f('x'))", "f f"),
    ("SELECT f('x') || NULL FROM t", "f"),
    ("SELECT CASE WHEN false THEN f(a) END FROM t", ""),
    ("SELECT id FROM (SELECT id, f(a) FROM t) s", "f"),
    ("SELECT count(*) FROM (SELECT f(a) FROM t) s", "f group"),
    ("SELECT r || r FROM (SELECT f(a) r FROM t) s WHERE r > 'a'", "f filter"),
    ("SELECT f(a) x, f(a) y, f(f(a)) z FROM t WHERE f(a) BETWEEN 'a' AND 'b'", "f filter f"),
    ("SELECT f(a) FROM t WHERE p(j) AND n > 0 AND q(j)", "filter p filter q filter f"),
    ("SELECT * FROM (SELECT n, f(a) FROM t WHERE p(j)) s WHERE n > 0", "filter p filter f"),
    ("SELECT * FROM (SELECT f(a), p(j), q(j) FROM t) s WHERE q", "q filter f p"),
    ("SELECT * FROM (SELECT f(a), p(j), q(j) FROM t) s WHERE q AND p", "p filter q filter f"),
    ("SELECT * FROM (SELECT f(a), p(j), q(j) FROM t) s WHERE q OR p", "p q filter f"),
    ("SELECT * FROM (SELECT f(a), q(raw(j)) FROM t) s WHERE q", "raw q filter f"),
    ("SELECT * FROM (SELECT f(a), j FROM t) s WHERE p(j)", "p filter f"),
    ("SELECT f(a), count(*) FROM t GROUP BY f(a) HAVING f(a) > 'a'", "f filter group"),
    ("SELECT max(f(a)), min(f(a)) FILTER (WHERE p(j)) FROM t", "f p group"),
    ("SELECT f(a) FROM t GROUP BY a", "group f"),
    ("SELECT f(a) FROM t WHERE f(a) > 'a' GROUP BY a", "f filter group"),
    (
        "SELECT f(max(a)) FROM t GROUP BY n HAVING f(max(a)) > 'a' AND count(*) > 1 AND n > 0",
        "filter group having f filter",
    ),
    ("SELECT DISTINCT f(a) FROM t", "f group"),
    ("SELECT raw(j), e FROM t, jsonb_array_elements(raw(j)) e WHERE n > 0", "filter raw unnest"),
    ("SELECT f(e) FROM t JOIN jsonb_array_elements_text(j) e ON f(e) > 'a'", "unnest f filter"),
    (
        "SELECT * FROM (SELECT n, f(a) FROM t UNION ALL SELECT id, f(a) FROM k) s WHERE n > 0",
        "filter f filter f",
    ),
    ("SELECT CASE WHEN b THEN f(a) END x, CASE WHEN p(j) THEN f(a) END y FROM t", "p f"),
    ("SELECT CASE WHEN b THEN nullif(f(a), '') END FROM t", "f"),
]


@pytest.mark.parametrize(("query", "steps"), ORDERS)
def test_order_of_calls_and_filters(pawl: Pawl, query: str, steps: str) -> None:
    assert outline(explain(pawl, VIEW + query)) == steps


def when(condition: str, request: str = "j") -> str:
    return f"CASE WHEN {condition} THEN {request} ELSE NULL END"


TWO = when(
    "((n::bigint IS NOT NULL) AND (a IS NOT NULL))", "jsonb_build_object('x', n::bigint, 'y', a)"
)
REQUESTS = [
    ("ping() FROM t", ["'{}'"]),
    ("f(NULL) FROM t", ["'{\"s\": null}'"]),
    ("raw(j) FROM t", ["coalesce(j, 'null')"]),
    ("two(n, a) FROM t", [TWO]),
    ("two(y => a, x => n) FROM t", [TWO]),
    ("CASE WHEN b THEN p(j) END FROM t", [when("b")]),
    ("CASE WHEN b THEN true ELSE p(j) END FROM t", [when("NOT(coalesce(b, false))")]),
    ("coalesce(b, p(j)) FROM t", [when("(b IS NULL)")]),
    ("b OR p(j) FROM t", [when("NOT(coalesce(b, false))")]),
    # NULL AND false is false, so the call matters here, though not to a filter.
    ("b AND p(j) FROM t", [when("coalesce(b, true)")]),
    ("id FROM t WHERE (b AND p(j)) OR n > 0", [when("b")]),
    ("count(p(j)) FILTER (WHERE b) FROM t", [when("b")]),
    ("CASE WHEN p(j) THEN q(j) END FROM t", ["j", when("p_1")]),
    ("CASE WHEN b THEN p(j) END x, p(j) y FROM t", ["j"]),
    (
        "CASE WHEN b THEN p(j) END x, CASE WHEN n > 0 THEN p(j) END y FROM t",
        [when("CASE WHEN b THEN true WHEN (n > 0) THEN true ELSE false END")],
    ),
    # The rows that WHERE let through without a call get theirs afterwards.
    (
        "p(j) FROM t WHERE CASE WHEN b THEN p(j) ELSE true END",
        [when("b"), when("CASE WHEN b THEN false ELSE true END")],
    ),
]


@pytest.mark.parametrize(("query", "requests"), REQUESTS)
def test_requests(pawl: Pawl, query: str, requests: list[str]) -> None:
    assert lines_of(pawl, f"SELECT {query}", "send") == requests


@pytest.mark.parametrize(
    ("query", "row_key", "view_key"),
    [
        ("SELECT id, f(a) FROM t", [], []),
        ("SELECT f(a) FROM k", ["each id"], []),
        ("SELECT f(a), id, p(j) FROM k", ["each id", "each id"], ["id"]),
        ("SELECT f(a) FROM (SELECT a FROM k) s", ["each id"], []),
        ("SELECT f(max(a)), n FROM t GROUP BY n", ["each n"], ["n"]),
        ("SELECT f(max(a)) FROM t GROUP BY n", ["each n"], []),
        ("SELECT j, f(max(a)) FROM t GROUP BY j", ["each $2"], ["j"]),
        ("SELECT f(max(a)) FROM t", ["the one row"], []),
    ],
)
def test_keys(pawl: Pawl, query: str, row_key: list[str], view_key: list[str]) -> None:
    assert lines_of(pawl, query, "for") == row_key
    assert lines_of(pawl, query, "key") == view_key


def test_plain_views_and_inserts(pawl: Pawl) -> None:
    view = "CREATE VIEW w AS SELECT n, f(a) FROM t;"
    assert outline(explain(pawl, f"{view} {VIEW} SELECT f FROM w WHERE n > 0")) == "filter f"
    table = "CREATE TABLE u (d date, n bigint); INSERT INTO u SELECT '2020-01-01', ping() FROM t"
    assert outline(explain(pawl, table)) == "ping"
    sink = explain(
        pawl,
        "CREATE TABLE u () WITH (connector = 'sqlite', path = 'u.db', table = 'u');"
        "INSERT INTO u SELECT n, f(max(a)) FROM t GROUP BY n",
    )
    assert outline(sink) == "group f" and "key n" in sink


# § marks the position that the error gives.
CREATE = "CREATE FUNCTION g"
REFUSALS = [
    (f"{CREATE}() RETURNS int §LANGUAGE sql AS 'SELECT 1'", "LANGUAGE sql is not supported"),
    (f"§{CREATE}() RETURNS int AS 'x'", "has no LANGUAGE"),
    (f"§{CREATE}() RETURNS int LANGUAGE http", "has no URL"),
    (f"§{CREATE}() {HTTP}", "has no RETURNS"),
    (f"§{CREATE}() RETURNS int RETURN 1", "body in SQL"),
    (f"§CREATE PROCEDURE g() {HTTP}", "CREATE PROCEDURE"),
    (f"{CREATE}(OUT x §int) {HTTP}", "OUT parameter"),
    (f"{CREATE}(VARIADIC x §int[]) RETURNS int {HTTP}", "VARIADIC"),
    (f"{CREATE}(x int DEFAULT §1) RETURNS int {HTTP}", "DEFAULT"),
    (f"{CREATE}(§text) RETURNS int {HTTP}", "without a name"),
    (f"{CREATE}(x int, §jsonb) RETURNS int {HTTP}", "without a name"),
    (f"{CREATE}(x int, x §int) RETURNS int {HTTP}", "more than once"),
    (f"{CREATE}() RETURNS SETOF §int {HTTP}", "RETURNS SETOF"),
    (f"{CREATE}() RETURNS TABLE (x §int) {HTTP}", "RETURNS TABLE"),
    (f"{CREATE}() RETURNS §void {HTTP}", "RETURNS void"),
    (f"{CREATE}() RETURNS int {HTTP} §COST 5", "COST on a function"),
    (f"{CREATE}() RETURNS int {HTTP} STRICT §CALLED ON NULL INPUT", "conflicting"),
    (f"{CREATE}() RETURNS int {HTTP} §SET timeout TO DEFAULT", "this form of SET"),
    (
        f"{CREATE}() RETURNS int {HTTP} SET \"header.A\" = 'x' §SET header.a = 'y'",
        '"header.a" specified',
    ),
    (f"§CREATE OR REPLACE FUNCTION f(x int) RETURNS int {HTTP}", "f already exists"),
    (f"§CREATE FUNCTION lower(x int) RETURNS int {HTTP}", "lower is built in"),
    (f"§CREATE FUNCTION sum(x int) RETURNS int {HTTP}", "sum is built in"),
    (f"§CREATE FUNCTION now() RETURNS int {HTTP}", "now is built in"),
    (f"§CREATE FUNCTION s.g() RETURNS int {HTTP}", "with a schema"),
    (f"CREATE TABLE u (x int GENERATED ALWAYS AS (§ping()) STORED) {FILE}", "generated column"),
    (f"CREATE TABLE u (x int §DEFAULT ping()) {FILE}", "DEFAULT"),
    (f"{VIEW}SELECT §two(1)", "the function is two(x bigint, y text)"),
    (f"{VIEW}SELECT f(§n) FROM t", "of type integer, not text"),
    (f"{VIEW}SELECT two(§'x', 'y')", "invalid input syntax for type bigint"),
    (f"{VIEW}SELECT two(1, §z => 'y')", 'no parameter "z"'),
    (f"{VIEW}SELECT two(1, §x => 1)", '"x" specified more than once'),
    (f"{VIEW}SELECT two(y => 'y', §1)", "positional argument cannot follow"),
    (f"{VIEW}SELECT §f(DISTINCT a) FROM t", "not a supported aggregate"),
    (f"{VIEW}SELECT f(§a) FROM t GROUP BY n", "must appear in the GROUP BY"),
    (f"{VIEW}SELECT a FROM t LIMIT §length(f('x'))", "a durable call in LIMIT"),
    (f"{VIEW}SELECT a FROM t LIMIT 1 OFFSET §length(f('x'))", "a durable call in OFFSET"),
    (f"{VIEW}SELECT §pingg()", 'did you mean "ping"?'),
]


@pytest.mark.parametrize(("marked", "message"), REFUSALS)
def test_refusals(pawl: Pawl, marked: str, message: str) -> None:
    pawl.pipeline(PRELUDE + marked.replace("§", ""))
    stderr = pawl.check(expect=2).stderr
    assert f"pipeline.sql:2:{marked.index('§') + 1}: " in stderr
    assert message in stderr


def test_too_many_calls(pawl: Pawl) -> None:
    calls = ", ".join(f"f('{i}') c{i}" for i in range(150))
    pawl.pipeline(f"{PRELUDE}{VIEW}SELECT {calls}")
    assert "nested too deeply" in pawl.check(expect=2).stderr


@pytest.mark.parametrize(
    "clauses",
    [
        "LANGUAGE http 'http://127.0.0.1:1/hush'",
        'LANGUAGE http AS "hush"',
        "LANGUAGE 'http://127.0.0.1:1/hush'",
        "LANGUAGE http AS 'hush', 'hush'",
        f"{HTTP} SET header.a = Bearer hush",
        f"{HTTP} SET header.a = 'a'hush'b'",
        f"{HTTP} SET header.a = 'a', 'hush'",
        f'{HTTP} SET header.a = "hush',
        f"{HTTP} SET header.a = 12hush",
        f"{HTTP}; SET header.a = Bearer hush",
    ],
)
def test_errors_show_no_secret(pawl: Pawl, clauses: str) -> None:
    pawl.pipeline(f"{CREATE}() RETURNS int {clauses}")
    stderr = pawl.check(expect=2).stderr
    assert "pipeline.sql:1:" in stderr and "hush" not in stderr


@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("'http://127.0.0.1:1/hush'", "'hush é'"),
        ("$u$http://127.0.0.1:1/hush$u$", "hush"),
        ("/* hush */ E'http://127.0.0.1:1/'\n'hush'", '"hush"'),
        ("U&'http://127.0.0.1:1/hush' UESCAPE '!'", "- 31415926"),
        ("'http://127.0.0.1:1/${WORD}'", "'${WORD}'"),
        ("'http://127.0.0.1:1/hush'", "7"),
    ],
)
def test_secrets_are_neither_shown_nor_stored(pawl: Pawl, url: str, header: str) -> None:
    pawl.env["WORD"] = "hush"
    pawl.write("t.jsonl", '{"id": 1}\n')
    pawl.pipeline(
        f"CREATE TABLE t (id integer) {FILE};"
        f'{CREATE}() RETURNS int SET "Header.A" TO {header} AS {url} LANGUAGE http '
        f"SET reconcile_url = {url} SET max_attempts = 3;"
        f"CREATE VIEW w AS SELECT g(); {VIEW} SELECT id FROM t"
    )
    assert "hush" not in pawl.check().stdout
    pawl.run_once()
    stored = b"".join(path.read_bytes() for path in pawl.state.rglob("*") if path.is_file())
    assert b"max_attempts" in stored and b"hush" not in stored and b"31415926" not in stored
    # A query plans the stored text again.
    assert pawl.query("SELECT id FROM v") == [("1",)]
    for query in ("SELECT g()", "SELECT * FROM w"):
        assert "a query cannot call the function g" in pawl.command("query", query, expect=2).stderr


ORIGINAL = (
    f"CREATE TABLE t (x int, id int, y int, a text) {FILE};"
    f"CREATE FUNCTION f(s text) RETURNS text {HTTP} SET timeout = '1s';"
    f"{VIEW} SELECT id, f(f(a)) AS r FROM t"
)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("x int, id int, y int, a text", "y int, z int, w int, id int, a text", True),
        (":1/'", ":2/' SET header.a = 'b'", True),
        ("'1s'", "'2s'", True),
        ("s text", "other text", False),
        ("s text", "s varchar", False),
        ("RETURNS text", "RETURNS text STRICT", False),
        ("f(f(a))", "f(a)", False),
    ],
)
def test_edits(pawl: Pawl, old: str, new: str, is_same: bool) -> None:
    # The filter keeps this row from being called for.
    pawl.write("t.jsonl", '{"id": 1}\n')
    original = ORIGINAL + " WHERE a IS NOT NULL"
    pawl.pipeline(original)
    pawl.run_once()
    pawl.pipeline(original.replace(old, new))
    assert ("--rebuild" in pawl.run_once(expect=0 if is_same else 2).stderr) != is_same
