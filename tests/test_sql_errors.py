"""What is not supported, or not valid, is refused by name and position before anything runs."""

import pytest

from support.pawl import Pawl

FILE = "WITH (connector = 'file', path = 't.jsonl')"
TABLE = f"CREATE TABLE t (id integer, name text, doc jsonb, ts timestamp) {FILE};\n"

# § marks the position that the error gives.
VIEWS = [
    ("SELECT §now() FROM t", "now() cannot be used in a view"),
    ("SELECT id FROM t WHERE §random() < 0.5", "random() cannot be used in a view"),
    ("SELECT §current_date FROM t", "not deterministic"),
    ("SELECT §age(ts) FROM t", "not deterministic"),
    ("SELECT t.id FROM t LEFT JOIN §jsonb_array_elements(doc) e ON true", "outer join"),
    ("SELECT §rank() OVER (ORDER BY id) FROM t", "rank without a bound"),
    ("SELECT §sum(id ORDER BY id) FROM t", "sum with ORDER BY"),
    ("§WITH RECURSIVE u AS (SELECT 1) SELECT * FROM u", "WITH RECURSIVE is not supported"),
    ("SELECT id FROM t GROUP BY §ROLLUP (id)", "ROLLUP"),
    ("SELECT id FROM t OFFSET §3", "OFFSET without LIMIT"),
    ("SELECT §id FROM t FOR UPDATE", "FOR UPDATE"),
    ("SELECT id FROM t TABLESAMPLE §system (1)", "TABLESAMPLE"),
    ("SELECT §ARRAY[id] FROM t", "ARRAY"),
    ("SELECT id FROM t WHERE id §= ANY ('{1}')", "ANY"),
    ("SELECT name::§xml FROM t", 'type "xml"'),
    ('SELECT name §COLLATE "en_US" FROM t', "COLLATE"),
    ("SELECT §jsonb_array_elements(doc) FROM t", "outside FROM"),
    ("SELECT * FROM §generate_series(1, 2)", "generate_series"),
    ("SELECT * FROM §pawl_rejects", "pawl_rejects in a view"),
    ("SELECT * FROM §public.t", "schema"),
    ("SELECT 'é' AS é, §nmae FROM t", 'did you mean "name"?'),
    ("SELECT §lenght(name) FROM t", 'did you mean "length"?'),
    ("SELECT * FROM §missing", 'relation "missing" does not exist'),
    ("SELECT §name, count(*) FROM t", '"t.name" must appear in the GROUP BY'),
    ("SELECT id FROM t GROUP BY §2", "position 2 is not in select list"),
    ("SELECT id FROM t WHERE §sum(id) > 1", "not allowed in WHERE"),
    ("SELECT max(§min(id)) FROM t", "not allowed in another aggregate"),
    ("SELECT §sum(name) FROM t", "function sum(text) does not exist"),
    ("SELECT id §+ name FROM t", "operator does not exist: integer + text"),
    ("SELECT id FROM t WHERE §id", "must be type boolean, not type integer"),
    ("SELECT id = §'x' FROM t", 'invalid input syntax for type integer: "x"'),
    ("SELECT CASE WHEN id > 0 THEN 1 §/ 0 END FROM t", "division by zero"),
    ("SELECT id + §1e38 FROM t", "38 digits"),
    ("SELECT id FROM t UNION ALL SELECT §name FROM t", "integer and text cannot be matched"),
    ("SELECT §'${PAWL_TEST_UNSET}'", "PAWL_TEST_UNSET is not set"),
    ("SELECT 'é', §FROM t", 'syntax error at or near "FROM"'),
]
STATEMENTS = [
    ("/* a */ §DELETE FROM t", "DELETE is not supported"),
    ("§create index on t (id)", "CREATE INDEX is not supported"),
    ("§SELECT 1", "bare SELECT"),
    ("§CREATE TABLE u AS SELECT 1", "CREATE TABLE AS"),
    ("§CREATE VIEW v AS SELECT id, id FROM t", '"id" specified more than once'),
    ("§CREATE MATERIALIZED VIEW v AS SELECT 1 WITH NO DATA", "WITH NO DATA"),
    ("CREATE VIEW §t AS SELECT 1", '"t" already exists'),
    ("CREATE TEMP VIEW §v AS SELECT 1", "TEMPORARY"),
    ("§SET workers TO DEFAULT", "form of SET"),
    (f"CREATE TABLE u (a §int[]) {FILE}", "array"),
    (f"CREATE TABLE u (a §json) {FILE}", "use jsonb"),
    (f"CREATE TABLE u (a §numeric(39)) {FILE}", "38 digits"),
    (f"CREATE TABLE u (a int §DEFAULT 1) {FILE}", "DEFAULT"),
    (f"CREATE TABLE u (a int, §CHECK (a > 0)) {FILE}", "CHECK"),
    (f"CREATE TABLE u (a int, §a text) {FILE}", "more than once"),
    (f"CREATE TABLE u (a int, §PRIMARY KEY (b)) {FILE}", '"b" named in key'),
    (f"CREATE TABLE u (a date GENERATED ALWAYS AS (§now()) STORED) {FILE}", "now()"),
    (f"CREATE TABLE u (a int GENERATED ALWAYS AS (§a) STORED) {FILE}", "generated column"),
    ("CREATE TABLE u (a int) WITH (connector = 'file', §connector = 'x')", "more than once"),
]


@pytest.mark.parametrize(
    ("marked", "message"),
    [(f"CREATE MATERIALIZED VIEW v AS {query}", message) for query, message in VIEWS] + STATEMENTS,
)
def test_refusal(pawl: Pawl, marked: str, message: str) -> None:
    pawl.pipeline(TABLE + marked.replace("§", ""))
    stderr = pawl.check(expect=2).stderr
    assert f"pipeline.sql:2:{marked.index('§') + 1}: " in stderr
    assert message in stderr


@pytest.mark.parametrize("name", ["connector", "handler"])
def test_a_prefixed_option_does_not_decide_the_kind_of_table(pawl: Pawl, name: str) -> None:
    pawl.pipeline(f"{TABLE}CREATE TABLE u (a int) WITH (x.{name} = 'a', input = 't', key = 'id')")
    assert f'the option "x.{name}" is not supported' in pawl.check(expect=2).stderr


def test_refusals_in_queries(pawl: Pawl) -> None:
    pawl.write("t.jsonl", '{"id": 1}\n')
    pawl.pipeline(TABLE + "CREATE MATERIALIZED VIEW v AS SELECT id, name FROM t")
    pawl.run_once()
    for marked, message in [
        ("SELECT * FROM §t", "its rows are not stored"),
        ("§DELETE FROM v", "DELETE is not supported"),
        ("SELECT 1; §SELECT 2", "exactly one statement"),
        ("SELECT DISTINCT id FROM v ORDER BY §name", "must appear in select list"),
        ("SELECT id FROM v LIMIT §-1", "must not be negative"),
        ("SELECT §random()", "random() is not supported"),
    ]:
        stderr = pawl.command("query", marked.replace("§", ""), expect=2).stderr
        assert f"query:1:{marked.index('§') + 1}: " in stderr and message in stderr


def test_byte_order_mark_and_crlf(pawl: Pawl) -> None:
    text = f"\ufeff{TABLE}-- note\nCREATE VIEW v AS\n  SELECT id FROM t;\n".replace("\n", "\r\n")
    pawl.pipeline(text)
    pawl.check()
    pawl.pipeline(text.replace("SELECT id", "SELECT di"))
    assert "pipeline.sql:4:10: " in pawl.check(expect=2).stderr


@pytest.mark.parametrize("junk", [b"\0", b"\xff"])
def test_text_that_is_not_utf8(pawl: Pawl, junk: bytes) -> None:
    pawl.write("pipeline.sql", TABLE.encode() + b"-- " + junk)
    assert "pipeline.sql:2:4: the SQL is not valid UTF-8" in pawl.check(expect=2).stderr


def test_syntax_error_hides_strings(pawl: Pawl) -> None:
    pawl.pipeline("CREATE TABLE t (id int) WITH (url 'postgres://me:secret@db')")
    stderr = pawl.check(expect=2).stderr
    assert "syntax error" in stderr and "secret" not in stderr


DEEP = {
    "sum": "1" + " + 1" * 100_000,
    "parentheses": "(" * 100_000 + "1" + ")" * 100_000,
    "nots": "NOT " * 5_000 + "true",
    "casts": "1" + "::int" * 50_000,
    "cases": "CASE WHEN true THEN " * 5_000 + "1" + " END" * 5_000,
    "sums in parentheses": "(" * 200 + "1" + (" + 1" * 500 + ")") * 200,
    "keywords as names": "1" + " + t.or" * 50_000,
    "betweens": "true" + " BETWEEN true AND true IS TRUE" * 20_000,
    "unions": "1, 2" + " UNION ALL SELECT 1, 2" * 20_000,
    "joins": "1 FROM t" + " JOIN t ON true AND true" * 20_000,
    "megabytes": "1" + "+1" * 2_000_000,
}


@pytest.mark.parametrize("shape", DEEP)
def test_deep_sql(pawl: Pawl, shape: str) -> None:
    pawl.pipeline(f"{TABLE}CREATE MATERIALIZED VIEW v AS SELECT {DEEP[shape]}")
    assert "too deep" in pawl.check(expect=2).stderr


def test_sql_that_doubles_at_each_level(pawl: Pawl) -> None:
    for step in ("SELECT id + id AS id FROM v{0}", "SELECT id FROM v{0} UNION ALL TABLE v{0}"):
        views = [f"CREATE VIEW v{i + 1} AS {step.format(i)};" for i in range(60)]
        pawl.pipeline(f"{TABLE}CREATE VIEW v0 AS SELECT id FROM t; {''.join(views)}")
        assert "too large to plan" in pawl.check(expect=2).stderr
    pawl.pipeline(f"{TABLE}CREATE VIEW v AS SELECT {'nullif(' * 60}id{', 0)' * 60} FROM t")
    assert "too large to plan" in pawl.check(expect=2).stderr


def test_long_flat_sql_runs(pawl: Pawl) -> None:
    listed = ", ".join(str(3 * i) for i in range(50_000))
    either = " OR ".join(f"id = {2 * i}" for i in range(3_000))
    cases = " ".join(f"WHEN {i} THEN {-i}" for i in range(3_000))
    views = "".join(f"CREATE VIEW v{i} AS SELECT id FROM t;\n" for i in range(2_000))
    pawl.write("t.jsonl", "".join(f'{{"id": {i}}}\n' for i in range(20)))
    pawl.pipeline(
        f"{TABLE}{views}CREATE MATERIALIZED VIEW v AS "
        f"SELECT id{' + 1' * 900} AS a, CASE id {cases} END AS b FROM v1999 "
        f"WHERE id IN ({listed}) AND ({either})"
    )
    pawl.run_once()
    expected = [(str(i + 900), str(-i)) for i in range(0, 20, 6)]
    assert pawl.query("SELECT * FROM v ORDER BY a") == expected
