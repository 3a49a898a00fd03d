"""Each limit of docs/limits.md. Past it, the refusal is clear, and fits under caps on memory and
processor time."""

import json
import os
import resource
from typing import NamedTuple

import pytest

from support.files import pack
from support.pawl import BINARY

KIB, MIB = 2**10, 2**20
MEMORY_MIB = 1024
IS_SANITIZED = "PAWL_SANITIZE:STRING=\n" not in BINARY.with_name("CMakeCache.txt").read_text()


def refusal(pawl, *arguments):
    """What a command that fails says. Reaching a cap kills it, or makes it run out of memory."""

    def cap():
        seconds = 60 if IS_SANITIZED else 10
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        # A sanitizer reserves terabytes, so it has to watch the resident memory by itself.
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MIB * MIB, MEMORY_MIB * MIB))

    watch = f"hard_rss_limit_mb={2 * MEMORY_MIB}:{os.environ.get('ASAN_OPTIONS', '')}"
    result = pawl.command(*arguments, expect=None, preexec_fn=cap, env={"ASAN_OPTIONS": watch})
    assert result.returncode in (1, 2), result
    return result.stderr


def listed(form, count, separator=", "):
    return separator.join(form.replace("#", str(n)) for n in range(count))


def nested(opening, core, closing, depth):
    return opening * depth + core + closing * depth


class Limit(NamedTuple):
    most: int
    make: object  # gives the text of any size
    words: str
    far: int = 0  # a size that would do harm, if that differs
    past: int = 0  # the size that is refused, if the limit is not exact

    def sizes_past(self):
        return [size for size in (self.past or self.most + 1, self.far) if size]


TABLE = """SET workers = 2;
CREATE TABLE t (id int, ts timestamp, s text) WITH (connector = 'file', path = 'in');"""
STORED = "CREATE TABLE u (id int) WITH ({});"
FUNCTION = "CREATE FUNCTION f({}) RETURNS text LANGUAGE http AS 'http://127.0.0.1:1/' {};"


def view(query):
    return f"CREATE MATERIALIZED VIEW v AS SELECT {query};"


def doubled_views(count):
    return "CREATE VIEW v0 AS TABLE t;" + "".join(
        f"CREATE VIEW v{n + 1} AS TABLE v{n} UNION ALL TABLE v{n};" for n in range(count)
    )


PIPELINES = {
    "bytes": Limit(MIB, lambda n: " " * (n - len(TABLE)), "over 1 MiB", far=15 * MIB),
    "tokens": Limit(249_000, lambda n: ";" * n, "250,000 tokens", past=250_000),
    "nesting": Limit(
        900, lambda n: view(nested("(", "1", ")", n)), "too deep", far=100_000, past=1000
    ),
    "plan depth": Limit(
        60,
        lambda n: view(nested("DISTINCT id FROM (SELECT ", "id FROM t", ") AS x", n)),
        "nested too deeply",
        past=201,
    ),
    "plan size": Limit(8, doubled_views, "too large to plan", past=60),
    "table columns": Limit(
        1600, lambda n: f"CREATE TABLE u ({listed('c# int', n)});", "1600 columns", far=50_000
    ),
    "result columns": Limit(
        1600, lambda n: view(f"{listed('id AS c#', n)} FROM t"), "1600", far=50_000
    ),
    "join columns": Limit(
        800,
        lambda n: (
            f"CREATE VIEW w AS SELECT {listed('id AS c#', n)} FROM t;" + view("1 FROM w a, w b")
        ),
        "1600",
    ),
    "arguments": Limit(100, lambda n: view(f"concat({listed('#', n)})"), "100 arg", far=100_000),
    "parameters": Limit(100, lambda n: FUNCTION.format(listed("p# int", n), ""), "100 param"),
    "varchar": Limit(10 * MIB, lambda n: view(f"s::varchar({n}) FROM t"), "10485760"),
    "precision": Limit(38, lambda n: view(f"id::numeric({n}) FROM t"), "38"),
    "sliding windows": Limit(
        1440, lambda n: view(f"hop(ts, '1s', '{n}s') FROM t GROUP BY 1"), "1440", far=10**9
    ),
    "window length": Limit(
        36525, lambda n: view(f"session(ts, '{n} days') FROM t GROUP BY 1"), "36525 days"
    ),
    "buckets": Limit(4096, lambda n: STORED.format(f"buckets = {n}"), "1 to 4096", far=10**12),
    "cluster slots": Limit(256, lambda n: f"SET cluster_slots = {n};", "1 to 256"),
    "kafka settings": Limit(64, lambda n: listed("SET \"kafka.a#\" = 'x';", n, ""), "64 settings"),
    "concurrency": Limit(10_000, lambda n: FUNCTION.format("", f"SET concurrency = {n}"), "10000"),
    "attempts": Limit(10**6, lambda n: FUNCTION.format("", f"SET max_attempts = {n}"), "1000000"),
    "timeout": Limit(24, lambda n: FUNCTION.format("", f"SET timeout = '{n}h'"), "24h"),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(pawl, name):
    limit = PIPELINES[name]
    pawl.pipeline(TABLE + limit.make(limit.most))
    pawl.check()
    for size in limit.sizes_past():
        pawl.pipeline(TABLE + limit.make(size))
        message = refusal(pawl, "check", "pipeline.sql")
        assert message.startswith("pawl: pipeline.sql:")
        assert limit.words in message


def test_an_endless_pipeline_file(pawl):
    assert "/dev/zero is longer than" in refusal(pawl, "check", "/dev/zero")


def test_workers(pawl):
    pawl.pipeline(TABLE)
    pawl.check("--set", "workers=256")
    assert "1 to 256" in refusal(pawl, "run", "pipeline.sql", "--set", "workers=257")


def array(depth):
    return f"(repeat('[', {depth}) || repeat(']', {depth}))::jsonb"


EXPRESSIONS = {
    "digits": Limit(38, lambda n: f"repeat('9', {n})::numeric", "38 digits", far=10**7),
    "scale": Limit(16383, lambda n: f"'1e-{n}'::numeric", "16383", far=10**15),
    "jsonb digits": Limit(131072, lambda n: f"'1e{n - 1}'::jsonb", "131072", far=10**15),
    "jsonb depth": Limit(256, array, "256 levels", far=10**7),
    "built jsonb depth": Limit(256, lambda n: f"jsonb_build_array({array(n - 1)})", "256 levels"),
    "template": Limit(16 * KIB, lambda n: f"to_char(1, repeat(' ', {n}))", "16384", far=10**7),
    "pattern": Limit(32 * KIB, lambda n: f"'' ~ rpad('(?x)', {n})", "32 KiB", far=10**7),
    "groups": Limit(100, lambda n: f"'' ~ '{nested('(', 'a', ')', n)}'", "100", far=10_000),
    "repeats": Limit(255, lambda n: f"'' ~ 'a{{{n}}}'", "255", far=10**30),
    "repeated repeats": Limit(
        1, lambda n: f"'' ~ '{nested('(', 'a', '){200}', n)}'", "too large", past=9
    ),
    "match steps": Limit(
        5,
        lambda n: f"regexp_replace(repeat('ab ', {n}), '((\\w+\\s*)+)\\1!?', '\\2')",
        "too complex",
        past=100,
    ),
    "string_agg": Limit(
        4 * MIB,
        lambda n: f"string_agg(x, '' ORDER BY x) FROM (VALUES (repeat('a', {n}))) AS v (x)",
        "4 MiB",
    ),
}

# Each would build a value of gigabytes.
MILLION = "repeat('a', 1000000)"
OVERSIZED = [
    "repeat('abc', 2000000000)",
    "lpad('a', 2000000000)",
    "format('%2000000000s', 'a')",
    f"replace({MILLION}, 'a', {MILLION})",
    f"regexp_replace({MILLION}, 'a', {MILLION}, 'g')",
    f"regexp_replace({MILLION}, 'a+', repeat('\\&', 100000))",
    f"format(repeat('%1$s', 100000), {MILLION})",
    f"concat_ws(repeat('a', 100000000), {listed('#', 99)})",
    f"concat({listed('x', 100)}) FROM (SELECT repeat('a', 100000000) AS x LIMIT 1) AS v",
    f"jsonb_build_array({listed('x', 100)}) FROM (SELECT repeat('a', 30000000) AS x LIMIT 1) AS v",
    "('[' || repeat('1e131071,', 100000) || '1]')::jsonb",
]


@pytest.fixture
def queried(pawl):
    pawl.write("in/t.csv", "id\n1\n")
    pawl.pipeline(TABLE)
    pawl.run_once()
    return pawl


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(queried, name):
    limit = EXPRESSIONS[name]
    query = "SELECT count(x) FROM (SELECT {}) AS v (x)"
    assert queried.query(query.format(limit.make(limit.most))) == [("1",)]
    for size in limit.sizes_past():
        assert limit.words in refusal(queried, "query", query.format(limit.make(size)))


@pytest.mark.parametrize("expression", OVERSIZED, ids=lambda text: text[:30])
def test_value_size(queried, expression):
    assert "256 MiB" in refusal(queried, "query", f"SELECT {expression}")


@pytest.mark.parametrize(
    ("name", "start", "filler", "words"),
    [
        ("a.jsonl.zst", b'{"id": 1}\n{"s": "', b"x", "64 MiB"),
        ("a.csv.zst", b'id\n"', b"x" * 99 + b"\n", "is not closed"),
        ("a.jsonl.zst", b'{"id": 1}\n{"s": ', b"[", "64 MiB"),
    ],
    ids=["line", "quote", "brackets"],
)
def test_a_record_of_gigabytes_from_a_small_file(pawl, name, start, filler, words):
    pawl.write(
        f"in/{name}", pack(start, ".zst") + pack(filler * (8 * MIB // len(filler)), ".zst") * 1000
    )
    pawl.pipeline(TABLE + view("count(id) FROM t"))
    message = refusal(pawl, "run", "pipeline.sql", "--once")
    assert f"in/{name}:2: " in message
    assert words in message


def test_nesting_in_a_record(pawl):
    pawl.pipeline(TABLE + view("count(id) FROM t"))
    lines = [f'{{"id": 1, "other": {nested("[", "", "]", n)}}}\n' for n in (255, 10**6)]
    pawl.write("in/a.jsonl", "".join(lines))
    message = refusal(pawl, "run", "pipeline.sql", "--once")
    assert "in/a.jsonl:2: " in message
    assert "256" in message


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_columns_that_init_finds(pawl, name):
    def write(count):
        row = {f"c{n}": n for n in range(count)}
        as_csv = f"{','.join(row)}\n{listed('#', count, ',')}\n"
        pawl.write(name, as_csv if name == "a.csv" else json.dumps(row) + "\n")

    write(1600)
    assert "c1599" in pawl.command("init", name).stdout
    for count in (1601, 50_000):
        write(count)
        assert "more than 1600 columns" in refusal(pawl, "init", name)


@pytest.mark.parametrize(("buckets", "most"), [(1, 100_000), (4096, 488)])
def test_partitions(pawl, buckets, most):
    pawl.write("in/a.csv", f"id\n{listed('#', most + 1, chr(10))}\n")
    pawl.pipeline(f"""{TABLE}
        CREATE TABLE u (id int) PARTITION BY LIST (id) WITH (buckets = {buckets});
        INSERT INTO u SELECT id FROM t;""")
    assert f"one more than the {most} " in refusal(pawl, "run", "pipeline.sql", "--once")


def test_a_request_of_a_call(pawl, service):
    pawl.write("in/a.csv", "id\n17\n")
    function = f"CREATE FUNCTION f(s text) RETURNS text LANGUAGE http AS '{service.url}';"
    pawl.pipeline(TABLE + function + view(f"f(repeat('a', id * {MIB})) FROM t"))
    assert "16 MiB" in refusal(pawl, "run", "pipeline.sql", "--once")


LIBRARY = BINARY.with_name("test_handlers.so")
HANDLERS = {
    "names": (listed("set v# x", 1025, ";"), "a key can have 1024"),
    "name": (f"set {'v' * 1025} x", "names of 1024 bytes"),
    "map key": (f"put m {'k' * (64 * KIB + 1)} x", "longer than 65536 bytes"),
}


@pytest.mark.parametrize("name", HANDLERS)
def test_handler(pawl, name):
    orders, words = HANDLERS[name]
    pawl.write("a.csv", f"k,orders\na,{orders}\n")
    pawl.pipeline(f"""
        CREATE TABLE t (k text, orders text) WITH (connector = 'file', path = 'a.csv');
        CREATE TABLE said (k text, said text) WITH (
          handler = 'obey', input = 't', key = 'k', library = '{LIBRARY}');""")
    assert words in refusal(pawl, "run", "pipeline.sql", "--once")
