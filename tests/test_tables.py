"""Merge engines, column aggregates and partitions, against PostgreSQL and pyroaring."""

import datetime
import random

import pytest
from pyroaring import BitMap, BitMap64

from support.changelog import Follower, offsets

SOURCE = "CREATE TABLE t (k int, n int, s text) WITH (connector = 'file', path = 't.csv');\n"
LATEST = SOURCE.replace("k int", "k int PRIMARY KEY")


def feed(pawl, lines, *arguments, expect=0):
    pawl.append("t.csv", ("" if (pawl.folder / "t.csv").exists() else "k,n,s\n") + lines)
    return pawl.run_once(*arguments, expect=expect)


def first(value):
    return f"(array_agg({value} ORDER BY line))[1]"


def last(value, where="true", order="line DESC"):
    return f"(array_agg({value} ORDER BY {order}) FILTER (WHERE {where}))[1]"


# A column's type and options, what is inserted, and what PostgreSQL computes for it.
COLUMNS = [
    ("numeric OPTIONS (agg 'sum')", "n * 1234567890123456789.0123", "sum({})"),
    ("bigint OPTIONS (agg 'sum')", "n", "sum({})"),
    ("interval OPTIONS (agg 'sum')", "n * interval '7 hours'", "sum({})"),
    ("bigint OPTIONS (agg 'product')", "sign(n - 20.5)::int", "product({})"),
    ("numeric OPTIONS (agg 'product')", "CASE WHEN n < 2 THEN 1.5 END", "product({})"),
    ("text OPTIONS (agg 'min')", "s", "min({})"),
    ("date OPTIONS (agg 'max')", "date '2026-01-01' + n", "max({})"),
    ("int OPTIONS (agg 'first_value')", "n", first("{}")),
    ("int OPTIONS (agg 'first_value_ignore_nulls')", "n", last("{0}", "{0} IS NOT NULL", "line")),
    ("text OPTIONS (agg 'last_value')", "s", last("{}")),
    ("text OPTIONS (agg 'last_value_ignore_nulls')", "s", last("{0}", "{0} IS NOT NULL")),
    ("int", "n", last("{0}", "{0} IS NOT NULL")),
    ("text OPTIONS (agg 'listagg')", "s", "string_agg({}, ',' ORDER BY line)"),
    ("text OPTIONS (agg 'listagg', delimiter ' | ')", "s", "string_agg({}, ' | ' ORDER BY line)"),
    ("boolean OPTIONS (agg 'bool_and')", "n > 2", "bool_and({})"),
    ("boolean OPTIONS (agg 'bool_or')", "n > 45", "bool_or({})"),
]
PLAIN = "(k int PRIMARY KEY, n int, s text)"
RANDOM_TABLES = f"""
CREATE TABLE merged (k int PRIMARY KEY, {", ".join(f"c{i} {c[0]}" for i, c in enumerate(COLUMNS))})
  WITH (merge_engine = 'aggregation', buckets = 3);
INSERT INTO merged SELECT k, {", ".join(column[1] for column in COLUMNS)} FROM t;
CREATE TABLE last_rows {PLAIN}; INSERT INTO last_rows SELECT * FROM t;
CREATE TABLE first_rows {PLAIN} WITH (merge_engine = 'first_row');
INSERT INTO first_rows SELECT * FROM t;
CREATE TABLE versions {PLAIN} WITH (merge_engine = 'versioned', version_column = 'n');
INSERT INTO versions SELECT * FROM t;

CREATE TABLE parts {PLAIN};
CREATE MATERIALIZED VIEW over_parts AS SELECT n, count(*), max(s) FROM parts GROUP BY n;
INSERT INTO parts (k, n) SELECT k, n FROM t WHERE n % 2 = 0;
INSERT INTO parts (s, k, n) SELECT s, k, -n FROM t WHERE n % 3 = 0;

CREATE TABLE moving (n int PRIMARY KEY, k bigint OPTIONS (agg 'sum'), f float8 OPTIONS (agg 'sum'))
  WITH (merge_engine = 'aggregation');
INSERT INTO moving SELECT n, k, k / 4.0 FROM last_rows WHERE n IS NOT NULL;
"""
PARTS = f"""
SELECT k, {last("CASE WHEN n % 3 = 0 THEN -n ELSE n END")} AS n, {last("s", "n % 3 = 0")} AS s
FROM t WHERE n % 2 = 0 OR n % 3 = 0 GROUP BY k
"""
LAST_ROWS = "SELECT DISTINCT ON (k) k, n, s FROM t ORDER BY k, line DESC"
EXPECTED = {
    "merged": f"SELECT k, {', '.join(c[2].format(c[1]) for c in COLUMNS)} FROM t GROUP BY k",
    "last_rows": LAST_ROWS,
    "first_rows": "SELECT DISTINCT ON (k) k, n, s FROM t ORDER BY k, line",
    "versions": "SELECT DISTINCT ON (k) k, n, s FROM t WHERE n >= 0 ORDER BY k, n DESC, line DESC",
    "parts": PARTS,
    "over_parts": f"SELECT n, count(*), max(s) FROM ({PARTS}) p GROUP BY n",
    "moving": f"SELECT n, sum(k), sum(k::float8 / 4) FROM ({LAST_ROWS}) l WHERE n >= 0 GROUP BY n",
}


def test_merging_equals_postgres(pawl, postgres, seed, rounds):
    rng = random.Random(seed)
    pawl.pipeline(SOURCE + RANDOM_TABLES)
    postgres.execute("""
        CREATE TABLE t (k int, n int, s text, line serial);
        CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric);
    """)
    # The long run is split over the workers, and its keys' rows must keep their order.
    for count, keys in [(40, 30), (300, 60), (70_000, 9000), *[(100, 200)] * rounds]:
        lines = "".join(
            f"{rng.randrange(keys)},{rng.choice(['', *range(50)] + [''] * 9)},"
            f"{rng.choice(['', 'a', 'b', 'word'])}\n"
            for _ in range(count)
        )
        postgres.load_csv("t (k, n, s)", lines, header=False)
        feed(pawl, lines, f"--set=workers={rng.randint(2, 4)}")
        for table, query in EXPECTED.items():
            expected = postgres.copy_csv(f"SELECT * FROM ({query}) q ORDER BY 1", header=False)
            found = pawl.query_csv(f"SELECT * FROM {table} ORDER BY 1").split("\n", 1)[1]
            assert found.splitlines() == expected.splitlines(), table
    pawl.verify()


def test_pyroaring_and_pawl_read_each_other(pawl, seed):
    rng = random.Random(seed)
    pawl.pipeline("""
        CREATE TABLE t (n bigint, low bytea, high bytea) WITH (connector = 'file', path = 't.csv');
        CREATE TABLE sets (
          k int PRIMARY KEY, low bytea OPTIONS (agg 'rbm32'), high bytea OPTIONS (agg 'rbm64')
        ) WITH (merge_engine = 'aggregation');
        INSERT INTO sets SELECT 1, rbm32(n % 4294967296), rbm64(n) FROM t;
        INSERT INTO sets SELECT 1, low, high FROM t;
    """)
    numbers = [rng.randrange(2 ** rng.randint(1, 63)) for _ in range(300)]
    low = BitMap([*range(70_000, 200_000), *range(2**20, 2**20 + 30_000, 3), 2**32 - 1])
    high = BitMap64([*range(2**40, 2**40 + 5000), 2**64 - 1])
    low.run_optimize()
    pawl.write("t.csv", "n,low,high\n" + "".join(f"{n},,\n" for n in numbers[:150]))
    pawl.run_once()
    pawl.append("t.csv", f",\\x{low.serialize().hex()},\\x{high.serialize().hex()}\n")
    pawl.append("t.csv", "".join(f"{n},,\n" for n in numbers[150:]))
    pawl.run_once()

    low |= BitMap(n % 2**32 for n in numbers)
    high |= BitMap64(numbers)
    [row] = pawl.query(f"""
        SELECT encode(low, 'hex'), encode(high, 'hex'), rbm32_count(low), rbm64_count(high),
               rbm64_contains(high, {numbers[0]}), rbm32_contains(rbm32(1, 2), 3) FROM sets
    """)
    assert BitMap.deserialize(bytes.fromhex(row[0])) == low
    assert BitMap64.deserialize(bytes.fromhex(row[1])) == high
    assert row[2:] == (str(len(low)), str(len(high)), "t", "f")

    whole = BitMap([1, 5, 9]).serialize()
    for broken in (b"", whole[:-1], whole + b"\0", whole[:-2] + b"\2\0"):
        query = (
            f"SELECT rbm32_count(decode('{broken.hex()}', 'hex') || substr(low, 1, 0)) FROM sets"
        )
        assert "not a 32-bit Roaring bitmap" in pawl.command("query", query, expect=1).stderr


def test_an_overflow_stops_the_run_or_is_rejected(pawl):
    pawl.pipeline(f"""{SOURCE}
        CREATE TABLE sums (k int PRIMARY KEY, rows int OPTIONS (agg 'sum'),
          n numeric(4,1) OPTIONS (agg 'sum')) WITH (merge_engine = 'aggregation');
        INSERT INTO sums SELECT k, 1, n FROM t;
    """)
    message = feed(pawl, "7,600,\n7,600,\n7,1,\n", expect=1).stderr
    assert 'table "sums", key (7): column "n": numeric field overflow' in message
    assert pawl.tail("sums") == []
    pawl.run_once("--set=on_bad_record=skip")
    assert pawl.query("SELECT * FROM sums") == [("7", "2", "601.0")]
    assert pawl.query("SELECT source, position, record FROM pawl_rejects") == [
        ("sums", "key (7)", '{"k":7,"rows":1,"n":600.0}')
    ]


@pytest.mark.parametrize(
    "engine", ["'last_row'", "'first_row'", "'versioned', version_column = 'n'", "'aggregation'"]
)
@pytest.mark.parametrize("on_delete", ["allow", "ignore", "error"])
def test_on_delete(pawl, engine, on_delete):
    options = "OPTIONS (agg 'sum')" if "aggregation" in engine else ""
    pawl.pipeline(f"""{LATEST}
        CREATE TABLE u (k int PRIMARY KEY, n int {options})
          WITH (on_delete = '{on_delete}', merge_engine = {engine});
        INSERT INTO u SELECT k, n FROM t WHERE n > 0;
    """)
    feed(pawl, "1,1,\n2,1,\n")
    feed(pawl, "1,2,\n")
    updated = ("1", "1" if "first" in engine else "2")
    result = feed(pawl, "2,0,\n", expect=int(on_delete == "error"))
    assert ("on_delete = 'error'" in result.stderr) == (on_delete == "error")
    kept = [] if on_delete == "allow" else [("2", "1")]
    assert pawl.query("SELECT * FROM u ORDER BY k") == [updated, *kept]


def test_a_partial_insert_deletes_only_its_columns(pawl):
    pawl.pipeline(f"""{LATEST} CREATE TABLE u {PLAIN};
        INSERT INTO u (k, n) SELECT k, n FROM t WHERE n IS NOT NULL;
        INSERT INTO u (k, s) SELECT k, s FROM t WHERE s IS NOT NULL;
    """)
    for line, expected in [("1,5,a", [("1", "5", "a")]), ("1,,a", [("1", "", "a")]), ("1,,", [])]:
        feed(pawl, line + "\n")
        assert pawl.query("SELECT * FROM u") == expected


def test_many_updates_of_one_key_by_two_inserts(pawl):
    """At a cost that grew with the square of the updates, this took minutes."""
    pawl.pipeline(f"""{LATEST} CREATE TABLE u {PLAIN} WITH (on_delete = 'error');
        INSERT INTO u (k, n) SELECT 1, n FROM t;
        INSERT INTO u (k, s) SELECT 1, s FROM t;
    """)
    for values in ("1,a", "2,b"):
        feed(pawl, "".join(f"{k},{values}\n" for k in range(200_000)))
    assert pawl.query("SELECT * FROM u") == [("1", "2", "b")]


def test_a_null_key_is_a_bad_record(pawl):
    pawl.pipeline(f"{SOURCE} CREATE TABLE u {PLAIN}; INSERT INTO u SELECT * FROM t;")
    assert 't.csv:3: null value in column "k"' in feed(pawl, "1,1,a\n,2,b\n", expect=1).stderr


def test_partitions_are_named_by_their_values(pawl):
    pawl.pipeline(f"""{SOURCE}
        CREATE TABLE u (k int, n int, s text, day date) PARTITION BY LIST (s, n);
        INSERT INTO u SELECT k, n, s, '2026-01-01' FROM t;
    """)
    feed(pawl, "1,2,a/b\n2,,a\n3,2,a/b\n")
    assert offsets(pawl.status(), "u", "end_offset") == [("a/\\N", 0, 1), ("a\\/b/2", 0, 2)]


def test_retention_drops_old_partitions_with_deletes(pawl):
    today = datetime.datetime.now(datetime.UTC).date()
    days = [str(today - datetime.timedelta(days=age)) for age in (40, 20, 0)]
    pipeline = f"""{SOURCE}
        CREATE TABLE u (k int, day date, PRIMARY KEY (k, day)) PARTITION BY LIST (day)
          WITH (buckets = 2, partition_retention = '{{}}');
        INSERT INTO u SELECT k, s::date FROM t;
        CREATE MATERIALIZED VIEW days AS SELECT day, count(*) FROM u GROUP BY day;
    """

    def assert_kept(kept):
        assert pawl.query("SELECT * FROM days ORDER BY day") == [(day, "9") for day in kept]
        assert sorted({name for name, _, _ in offsets(pawl.status(), "u", "end_offset")}) == kept

    pawl.pipeline(pipeline.format("30 days"))
    feed(pawl, "".join(f"{k},,{day}\n" for day in days for k in range(9)))
    assert_kept(days[1:])

    # This drop is undone with the crash, and made again by the next run.
    pawl.pipeline(pipeline.format("7d"))
    pawl.start("--set=checkpoint_interval=1h")
    pawl.wait_until(lambda status: len(offsets(status, "u", "end_offset")) == 2)
    pawl.kill()
    assert_kept(days[1:])
    pawl.run_once()
    assert_kept(days[2:])
    Follower(pawl, "u").assert_equals_table()

    feed(pawl, f"1,,{days[0]}\n")
    assert_kept(days[2:])
    pawl.verify()


def test_retention_drops_the_old_partitions_that_a_fill_brings(pawl):
    today = str(datetime.datetime.now(datetime.UTC).date())
    first = f"{SOURCE} CREATE MATERIALIZED VIEW given AS SELECT k, s::date AS day FROM t;"
    pawl.pipeline(first)
    feed(pawl, f"1,,2001-01-01\n2,,{today}\n")
    pawl.pipeline(f"""{first}
        CREATE TABLE u (k int, day date, PRIMARY KEY (k, day)) PARTITION BY LIST (day)
          WITH (partition_retention = '30 days');
        INSERT INTO u SELECT * FROM given;""")
    pawl.run_once()
    assert pawl.query("TABLE u") == [("2", today)]


AGGREGATION = "WITH (merge_engine = 'aggregation')"


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (
            f"CREATE TABLE u (k int PRIMARY KEY, n int OPTIONS (agg 'max')) {AGGREGATION};"
            "INSERT INTO u SELECT k, count(*) FROM t GROUP BY k",
            'max of column "n" cannot take a value back',
        ),
        (f"CREATE TABLE u {PLAIN}; CREATE MATERIALIZED VIEW v AS SELECT k FROM u", "no INSERT"),
        (f"CREATE TABLE u {PLAIN}; INSERT INTO u SELECT * FROM u", "computed from itself"),
        (f"CREATE TABLE u {PLAIN}; INSERT INTO u (n) SELECT n FROM t", 'does not fill column "k"'),
        (f"CREATE TABLE u {PLAIN}; INSERT INTO u SELECT s FROM t", "is of type integer"),
        (f"CREATE TABLE u {PLAIN}; INSERT INTO u SELECT *, 1 FROM t", "more expressions"),
        ("CREATE VIEW v AS SELECT 1; INSERT INTO v SELECT 1", "no stored table"),
        (f"CREATE TABLE u {PLAIN} WITH (merge_engine = 'last')", "last_row first_row"),
        (f"CREATE TABLE u {PLAIN} WITH (merge_engine = 'versioned')", "version_column"),
        (f"CREATE TABLE u {PLAIN} WITH (bucket = 2)", 'did you mean "buckets"?'),
        (f"CREATE TABLE u {PLAIN} WITH (buckets = 0)", "from 1 to 4096"),
        (f"CREATE TABLE u {PLAIN} WITH (changelog_retention = '500M')", "a time or a size"),
        (f"CREATE TABLE u {PLAIN} WITH (partition_retention = '1d')", "a date or a timestamp"),
        (f"CREATE TABLE u {PLAIN} PARTITION BY LIST (n)", "not in the primary key"),
        (f"CREATE TABLE u {PLAIN} PARTITION BY RANGE (k)", "PARTITION BY LIST"),
        (f"CREATE TABLE u (n int) {AGGREGATION}", "needs a primary key"),
        (
            "CREATE TABLE u (k int PRIMARY KEY, n int OPTIONS (agg 'sum'))",
            "cannot have an aggregate",
        ),
        (
            f"CREATE TABLE u (k int PRIMARY KEY, s text OPTIONS (agg 'sum')) {AGGREGATION}",
            "the text",
        ),
    ],
)
def test_check_refuses(pawl, sql, reason):
    pawl.pipeline(SOURCE + sql)
    message = pawl.check(expect=2).stderr
    assert "pipeline.sql:2:" in message
    assert reason in message


def test_another_merge_rule_needs_a_rebuild(pawl):
    pipeline = f"""{SOURCE}
        CREATE TABLE u (k int PRIMARY KEY, n int OPTIONS (agg '{{}}')) {AGGREGATION};
        INSERT INTO u SELECT k, n FROM t;
    """
    pawl.pipeline(pipeline.format("sum"))
    feed(pawl, "1,2,\n1,3,\n")
    pawl.pipeline(pipeline.format("product"))
    assert "--rebuild u" in pawl.run_once(expect=2).stderr
    pawl.run_once("--rebuild", "u")
    assert pawl.query("SELECT n FROM u") == [("6",)]
