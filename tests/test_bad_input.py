"""A bad record stops the run where it is, or lands in pawl_rejects exactly once."""

import random

import pytest

from support.files import TOTALS, csv_lines, define, json_lines, pack, run_and_expect, wait_for_ids

SKIP = "SET on_bad_record = 'skip';"
REJECTED = "SELECT position FROM pawl_rejects"
MIB = 2**20


def test_error_names_file_line_column_and_value(pawl):
    pawl.write("orders/march.csv", 'id,amount\n1,"2.50"\n\n2,"12,5O"\n')
    pawl.pipeline("""
        CREATE TABLE orders (id int, amount numeric) WITH (connector = 'file', path = 'orders');
        CREATE MATERIALIZED VIEW v AS SELECT sum(amount) FROM orders;
    """)
    assert pawl.run_once(expect=1).stderr.endswith(
        'pawl: orders/march.csv:4: "12,5O" is not a valid numeric for column "amount"\n'
        "hint: fix the line and run again, or set on_bad_record = 'skip' to keep it in "
        "pawl_rejects\n"
    )


@pytest.mark.parametrize("by_rename", [False, True])
@pytest.mark.parametrize(("kind", "lines"), [("jsonl", json_lines), ("csv", csv_lines)])
def test_fixing_the_line_loses_and_repeats_nothing(pawl, kind, lines, by_rename):
    count = 40_000
    bad_ids = [0, 1, 2, 25_000, count - 1]
    good = lines(range(count)).splitlines(keepends=True)
    first = len(good) - count
    define(pawl, "in")
    for fixed in range(len(bad_ids) + 1):
        now = list(good)
        for bad in bad_ids[fixed:]:
            now[first + bad] = now[first + bad].replace(b"%d" % bad, b'"oops"', 1)
        saved = pawl.write("draft" if by_rename else f"in/a.{kind}", b"".join(now))
        (pawl.folder / "in").mkdir(exist_ok=True)
        saved.rename(pawl.folder / f"in/a.{kind}")
        if fixed < len(bad_ids):
            stderr = pawl.run_once("--set", "workers=3", expect=1).stderr
            assert f"in/a.{kind}:{first + bad_ids[fixed] + 1}: " in stderr
    run_and_expect(pawl, range(count))


def test_fixing_the_header_works_and_earlier_files_are_kept(pawl):
    pawl.write("in/a.csv", csv_lines([1]))
    pawl.write("in/b.csv", "idd,note\n2,two\n")
    define(pawl, "in")
    stderr = pawl.run_once(expect=1).stderr
    assert "in/b.csv" in stderr
    assert '"id"' in stderr
    pawl.write("in/b.csv", "id,note\n2,two\n")
    run_and_expect(pawl, [1, 2])


def test_bad_line_while_following_may_be_deleted(pawl):
    pawl.write("a.jsonl", json_lines([1]))
    define(pawl, "a.jsonl")
    process = pawl.start()
    pawl.append("a.jsonl", json_lines([2]) + b"not json\n" + json_lines([3]))
    assert "a.jsonl:3: " in process.wait(expect=1).stderr
    pawl.write("a.jsonl", json_lines([1, 2, 3]))
    run_and_expect(pawl, [1, 2, 3])


def test_row_that_cannot_be_computed_is_a_bad_record(pawl):
    divisors = [int(line not in (20, 21, 70_000)) for line in range(2, 100_002)]
    pawl.write("a.csv", "n,note\n" + "".join(f"{n},padding\n" for n in divisors))
    pawl.pipeline("""
        CREATE TABLE t (n int) WITH (connector = 'file', path = 'a.csv');
        CREATE MATERIALIZED VIEW v AS SELECT sum(1 / n) FROM t;
    """)
    assert "a.csv:20: division by zero" in pawl.run_once(expect=1).stderr
    pawl.run_once("--set", "on_bad_record=skip")
    assert pawl.query("SELECT * FROM v") == [(str(sum(divisors)),)]
    assert sorted(pawl.query("SELECT position, record FROM pawl_rejects")) == [
        (f"a.csv:{line}", "0,padding") for line in (20, 21, 70_000)
    ]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_each_skipped_record_is_rejected_once_through_kills(pawl, seed, suffix):
    rng = random.Random(seed)
    count = 60_000
    bad = set(rng.sample(range(count), 300)) | set(range(10_000, 35_000))
    lines = [b'{"id": broken %d}\n' % i if i in bad else json_lines([i]) for i in range(count)]
    define(pawl, "a.jsonl", settings=SKIP + "SET checkpoint_interval = '10ms';")
    for start in range(0, count, 20_000):
        pawl.append("a.jsonl", pack(b"".join(lines[start : start + 20_000]), suffix))
        pawl.start("--set", f"workers={rng.randint(1, 5)}")
        pawl.kill()
    run_and_expect(pawl, set(range(count)) - bad)
    expected = [("events", f"a.jsonl:{i + 1}", f'{{"id": broken {i}}}') for i in bad]
    assert sorted(pawl.query("SELECT source, position, record FROM pawl_rejects")) == sorted(
        expected
    )
    assert pawl.status()["sources"][0]["rejected"] == len(bad)


def test_ambiguous_value_stops_the_run_even_when_skipping(pawl):
    pawl.write("a.csv", "day\n03/04/2026\n")
    sql = """CREATE TABLE t (day date) WITH (connector = 'file', path = 'a.csv' {});
             CREATE MATERIALIZED VIEW v AS SELECT max(day) FROM t;"""
    pawl.pipeline(SKIP + sql.format(""))
    stderr = pawl.run_once(expect=1).stderr
    assert "a.csv:2: " in stderr
    assert "date_order" in stderr
    pawl.pipeline(sql.format(", date_order = 'dmy'"))
    pawl.run_once()
    assert pawl.query("SELECT * FROM v") == [("2026-04-03",)]


def test_long_record_within_the_limit_is_read(pawl):
    long_line = b'{"id": 2, "note": "%s"}\n' % (b"x" * (20 * MIB))
    pawl.write("in/a.jsonl", json_lines([1]) + long_line + json_lines([3]))
    pawl.write("in/b.jsonl.gz", pack(long_line + json_lines([4]), ".gz"))
    define(pawl, "in")
    run_and_expect(pawl, [1, 2, 3, 2, 4])


@pytest.mark.parametrize(
    ("name", "start", "end", "line"),
    [
        ("a.jsonl", b'{"id": 1}\n{"id": 9, "note": "', b'"}\n{"id": 2}\n', 2),
        ("a.jsonl.zst", b'{"id": 9, "note": "', b'"}\n{"id": 1}\n{"id": 2}\n', 1),
        ("a.csv.zst", b'id,note\n1,a\n"two\nlines",', b"\n2,b\n", 3),
    ],
    ids=["json", "first record", "csv"],
)
def test_record_over_the_limit_is_refused_or_skipped(pawl, name, start, end, line):
    contents = start + b"x" * (65 * MIB) + end
    path = pawl.write(name, pack(contents, name[name.rindex(".") :]))
    define(pawl, name)
    assert (
        f"{name}:{line}: the record is longer than the limit of 64 MiB"
        in pawl.run_once(expect=1).stderr
    )
    run_and_expect(pawl, [1, 2], "--set", "on_bad_record=skip")
    [(position, size)] = pawl.query("SELECT position, length(record) FROM pawl_rejects")
    assert position == f"{name}:{line}"
    assert 0 < int(size) < MIB
    path.unlink()


def test_half_written_line_is_not_rejected(pawl):
    pawl.write("a.jsonl", json_lines([1]) + b'{"id": 2')
    define(pawl, "a.jsonl", settings=SKIP)
    pawl.start()
    wait_for_ids(pawl, [1])
    pawl.append("a.jsonl", b"}\n")
    wait_for_ids(pawl, [1, 2])
    assert pawl.query(REJECTED) == []


def test_deep_nesting_is_a_bad_record(pawl):
    deep = b'{"id": 9, "extra": %s}\n' % (b"[" * 100_000 + b"]" * 100_000)
    pawl.write("a.jsonl", json_lines([1]) + deep)
    define(pawl, "a.jsonl")
    stderr = pawl.run_once(expect=1).stderr
    assert "a.jsonl:2: " in stderr
    assert "256" in stderr
    assert pawl.query(TOTALS) == [("1", "1", "1")]
