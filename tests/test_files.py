"""The file source: what a path means, following, compression, lanes, and `pawl init`."""

import csv
import io
import os
import random
import resource

import pytest

from support.files import (
    TOTALS,
    csv_lines,
    define,
    json_lines,
    pack,
    run_and_expect,
    splits,
    totals_of,
    wait_for_ids,
)

PACKINGS = ["", ".gz", ".zst"]


# Paths


@pytest.mark.parametrize(
    ("path", "ids"),
    [
        ("in/a.jsonl", [1]),
        ("in", [1, 2, 4, 8]),
        ("./in/", [1, 2, 4, 8]),
        ("in/*.jsonl", [1, 2, 8]),
        ("in/[ab].json?", [1, 2]),
        ("in/[a].jsonl", [8]),
        ("*/*/*.jsonl", [16]),
        ("in/**/*.jsonl", [1, 2, 8, 16, 32]),
        ("in/.hidden.jsonl", [64]),
        ("in/*.nothing", []),
    ],
)
def test_path_is_a_file_folder_or_glob(pawl, path, ids):
    names = ["a.jsonl", "b.jsonl", "c.json", "[a].jsonl", "x/d.jsonl", "x/y/e.jsonl"]
    for power, name in enumerate([*names, ".hidden.jsonl", "a.jsonl~", ".x/f.jsonl"]):
        pawl.write(f"in/{name}", json_lines([2**power]))
    define(pawl, path)
    run_and_expect(pawl, ids)


def test_links_do_not_make_a_file_count_twice(pawl):
    target = pawl.write("in/2026.jsonl", json_lines([1, 2]))
    (pawl.folder / "in/current.jsonl").symlink_to(target)
    (pawl.folder / "in/dangling.jsonl").symlink_to("nowhere")
    (pawl.folder / "in/circle").symlink_to(".")
    define(pawl, "in/**")
    run_and_expect(pawl, [1, 2])


def test_input_folder_cannot_be_the_state_directory(pawl):
    pawl.state = pawl.write("in/a.jsonl", json_lines([1])).parent
    define(pawl, "in/*.jsonl")
    assert "is the state directory" in pawl.run_once(expect=2).stderr


def test_state_directory_is_not_input(pawl):
    pawl.state = pawl.folder / "in/state"
    pawl.write("in/a.jsonl", json_lines([1]))
    define(pawl, "in/**")
    run_and_expect(pawl, [1])
    run_and_expect(pawl, [1])


def test_files_are_read_in_name_order(pawl, seed):
    numbers = list(range(100))
    random.Random(seed).shuffle(numbers)
    for number in numbers:
        pawl.write(f"in/{number:03}.csv", f"key,version\n1,{number}\n{number + 2},0\n")
    pawl.pipeline("""CREATE TABLE latest (key int PRIMARY KEY, version int)
                     WITH (connector = 'file', path = 'in');""")
    pawl.run_once()
    assert pawl.query("SELECT version FROM latest WHERE key = 1") == [("99",)]


def test_missing_path_is_an_error_once_and_a_problem_while_following(pawl):
    define(pawl, "in/a.jsonl")
    assert "in/a.jsonl does not exist" in pawl.run_once(expect=1).stderr
    pawl.start()
    status = pawl.wait_until(lambda status: status["problems"])
    assert "in/a.jsonl does not exist" in status["problems"][0]["message"]
    pawl.write("in/a.jsonl", json_lines([1]))
    wait_for_ids(pawl, [1])
    pawl.wait_until(lambda status: not status["problems"])


def test_pipe_is_refused(pawl):
    os.mkfifo(pawl.folder / "pipe.jsonl")
    define(pawl, "pipe.jsonl")
    assert "pipe.jsonl is not a regular file" in pawl.run_once(expect=2).stderr


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            "(a int) WITH (connector = 'file', path = 'a', delimeter = ';')",
            'did you mean "delimiter"',
        ),
        ("(a int) WITH (connector = 'file', path = 'a', brokers = 'b')", 'no option "brokers"'),
        ("(a int) WITH (connector = 'file')", "has no path"),
        ("(a int) WITH (connector = 'files', path = 'a')", '"files" is not supported'),
        ("(_line text) WITH (connector = 'file', path = 'a')", "_line bigint"),
        ("(_file int) WITH (connector = 'file', path = 'a')", "_file text"),
    ],
)
def test_check_judges_the_table(pawl, table, expected):
    pawl.pipeline(f"CREATE TABLE t {table}; CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t;")
    stderr = pawl.check(expect=2).stderr
    assert "pipeline.sql:1:" in stderr
    assert expected in stderr


def test_generated_columns_are_not_in_a_file_without_a_header(pawl):
    pawl.write("a.csv", "1,2\n")
    pawl.pipeline("""
        CREATE TABLE t (_line int, a int, twice int GENERATED ALWAYS AS (a * 2) STORED, b int)
          WITH (connector = 'file', path = 'a.csv', header = 'false');
        CREATE MATERIALIZED VIEW v AS SELECT _line, a, twice, b FROM t;
    """)
    pawl.run_once()
    assert pawl.query("SELECT * FROM v") == [("1", "1", "2", "2")]


def test_many_files_need_few_descriptors(pawl):
    for number in range(1500):
        pawl.write(f"in/{number}.jsonl", pack(json_lines([number]), ".gz" * (number % 2)))
    define(pawl, "in")
    pawl.run_once(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    assert pawl.query(TOTALS) == totals_of(range(1500))
    run_and_expect(pawl, range(1500))


# Following


def test_follows_appends_and_new_files(pawl):
    pawl.write("in/x/a.jsonl", json_lines([1]))
    define(pawl, "in/*/*.jsonl")
    pawl.start()
    wait_for_ids(pawl, [1])
    pawl.append("in/x/a.jsonl", json_lines([2]))
    pawl.write("in/x/b.jsonl", json_lines([3]))
    pawl.write("in/y/c.jsonl", json_lines([4]))
    wait_for_ids(pawl, [1, 2, 3, 4])
    size = len(json_lines([1]))
    pawl.stop()
    assert splits(pawl) == {"x/a.jsonl": 2 * size, "x/b.jsonl": size, "y/c.jsonl": size}


def test_change_without_a_notice_is_found_by_polling(pawl):
    target = pawl.write("elsewhere/a.jsonl", json_lines([1]))
    (pawl.folder / "link.jsonl").symlink_to(target)
    define(pawl, "link.jsonl")
    pawl.start()
    wait_for_ids(pawl, [1])
    pawl.append("elsewhere/a.jsonl", json_lines([2]))
    wait_for_ids(pawl, [1, 2])


def test_half_written_line_waits(pawl):
    pawl.write("in/a.csv", "id,note\n1,one\n2")
    pawl.write("in/b.csv", "id,no")
    pawl.write("in/c.csv", 'id,note\n4,"two\nli')
    pawl.write("in/d.csv", "note,id\nlast,8\n")
    define(pawl, "in")
    pawl.start()
    wait_for_ids(pawl, [1, 8])
    pawl.append("in/a.csv", "0,twenty\n")
    pawl.append("in/b.csv", "te\n3,three\n")
    pawl.append("in/c.csv", 'nes"\n')
    wait_for_ids(pawl, [1, 20, 3, 4, 8])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_once_takes_an_unterminated_line_once(pawl, encoding, line_end):
    text = line_end.join(["note,id", "a,1", "b,2"])
    pawl.write("a.csv", text.encode(encoding))
    define(pawl, "a.csv")
    run_and_expect(pawl, [1, 2])
    run_and_expect(pawl, [1, 2])
    pawl.write("a.csv", f"{text}{line_end}c,3".encode(encoding))
    run_and_expect(pawl, [1, 2, 3])


def test_line_that_grows_after_it_was_taken_stops_the_run(pawl):
    pawl.write("a.csv", "note,id\na,1\nb,2")
    define(pawl, "a.csv")
    run_and_expect(pawl, [1, 2])
    pawl.append("a.csv", "5\nc,3\n")
    assert "a.csv:3: the line has grown" in pawl.run_once(expect=1).stderr
    run_and_expect(pawl, [1, 2, 3], "--set", "on_bad_record=skip")
    assert pawl.query("SELECT position, record FROM pawl_rejects") == [("a.csv:3", "5")]
    run_and_expect(pawl, [1, 25, 3], "--rebuild", "events")


# Compression


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_compressed_file_is_known_by_its_first_bytes_and_may_grow(pawl, suffix):
    pawl.write("a.jsonl", pack(json_lines(range(5)), suffix) + pack(json_lines([5]), suffix))
    define(pawl, "a.jsonl")
    run_and_expect(pawl, range(6))
    pawl.append("a.jsonl", pack(json_lines([6]), suffix))
    pawl.start()
    wait_for_ids(pawl, range(7))
    pawl.append("a.jsonl", pack(json_lines([7]), suffix))
    wait_for_ids(pawl, range(8))


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_unfinished_compressed_file_waits(pawl, suffix):
    packed = pack(csv_lines(range(20_000)), suffix)
    pawl.write(f"in/a.csv{suffix}", packed[:-3])
    pawl.write("in/b.csv", csv_lines([-1]))
    define(pawl, "in")
    assert f"in/a.csv{suffix}: the compressed data is truncated" in pawl.run_once(expect=1).stderr
    pawl.start()
    wait_for_ids(pawl, [-1])
    pawl.append(f"in/a.csv{suffix}", packed[-3:])
    wait_for_ids(pawl, range(-1, 20_000))


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_damaged_compressed_file_stops_the_run(pawl, suffix):
    packed = pack(json_lines(range(1000)), suffix)
    pawl.write("a.jsonl", packed[:-2] + bytes([packed[-2] ^ 1]) + packed[-1:])
    define(pawl, "a.jsonl")
    assert "a.jsonl: the compressed data is damaged" in pawl.run_once(expect=1).stderr
    pawl.write("a.jsonl", packed)
    run_and_expect(pawl, range(1000))


# Lanes


@pytest.mark.parametrize("suffix", PACKINGS)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_big_file_with_quoted_line_breaks_is_split_right(pawl, seed, suffix, encoding, line_end):
    """Each record says which line it is on, and some notes look like records."""
    rng = random.Random(seed)
    notes = ["plain " * 10, f"a{line_end}7,looks like a record{line_end}b", 'say "hi"', ""]
    text = io.StringIO(newline="")
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow(["line", "note"])
    line, letters, count = 2, 0, 60_000
    for _ in range(count):
        note = "x" * 700_000 if rng.random() < 2 / count else rng.choice(notes)
        writer.writerow([line, note.strip()])
        line += 1 + note.count("\n")
        letters += len(note.strip())
    pawl.write(f"in/a.csv{suffix}", pack(text.getvalue().encode(encoding), suffix))
    pawl.pipeline("""
        CREATE TABLE t (line int, note text, _file text, _line bigint)
          WITH (connector = 'file', path = 'in');
        CREATE MATERIALIZED VIEW v AS
          SELECT _file, line = _line AS right_line, count(*), sum(length(note))
          FROM t GROUP BY 1, 2;
    """)
    pawl.run_once("--set", f"workers={rng.randint(2, 7)}")
    assert pawl.query("SELECT * FROM v") == [(f"in/a.csv{suffix}", "t", str(count), str(letters))]


def test_files_of_every_size_share_lanes(pawl, seed):
    rng = random.Random(seed)
    count = 0
    for number in range(60):
        ids = range(count, count + rng.choice([0, 1, 30, 1000, 8000]))
        kind, lines = rng.choice([("jsonl", json_lines), ("csv", csv_lines)])
        suffix = rng.choice(PACKINGS)
        contents = lines(ids).removesuffix(rng.choice([b"", b"\n"]))
        pawl.write(f"in/{number}.{kind}{suffix}", pack(contents, suffix))
        count = ids.stop
    define(pawl, "in")
    run_and_expect(pawl, range(count), "--set", f"workers={rng.randint(1, 7)}")


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_evidence_far_ahead_settles_a_date_and_is_remembered(pawl, suffix):
    lines = "day\n" + "03/04/2026\n" * 300_000 + "25/04/2026\n"
    pawl.write(f"a.csv{suffix}", pack(lines.encode(), suffix))
    pawl.pipeline(f"""
        CREATE TABLE t (day date) WITH (connector = 'file', path = 'a.csv{suffix}');
        CREATE MATERIALIZED VIEW v AS SELECT day, count(*) FROM t GROUP BY day;
    """)
    pawl.run_once()
    pawl.append(f"a.csv{suffix}", pack(b"05/06/2026\n", suffix))
    pawl.run_once()
    expected = [("2026-04-03", "300000"), ("2026-04-25", "1"), ("2026-06-05", "1")]
    assert pawl.query("SELECT * FROM v ORDER BY day") == expected


# pawl init


@pytest.mark.parametrize(
    ("name", "location", "table"),
    [
        ("Sales 2026.csv", "Sales 2026.csv", "sales_2026"),
        ("order.csv.gz", "order.csv.gz", "order"),
        ("it's; --.csv.zst", "it's; --.csv.zst", "it_s"),
        ("2026/1.csv", "2026", "records"),
        ("data/sales/1.csv", "data/sales/*.csv", "sales"),
    ],
)
def test_init_prints_a_pipeline_that_runs(pawl, name, location, table):
    contents = b"id,Group,Unit Price,select\n1,a,1.50,x\n2,a,2.25,y\n3,b,4.00,z\n"
    pawl.write(name, pack(contents, os.path.splitext(name)[1]))
    pawl.pipeline(pawl.command("init", location).stdout)
    pawl.run_once()
    rows = pawl.query(f"SELECT * FROM {table}_summary ORDER BY 1")
    assert rows == [("a", "2", "3.75"), ("b", "1", "4.00")]


@pytest.mark.parametrize(
    ("values", "obstacle"),
    [
        (["#DIV/0!", "2.5", "3"], "#DIV/0!"),
        (["1"] * 2000 + ["about 2"], "about 2"),
        (["$1,200.50", "$3"], "$1,200.50"),
        (["12,5 €", "3 €"], "12,5 €"),
        (["2026-01-01", "2026-01-02", "soon\n); --"], r"soon\x0a); --"),
        (["1", "NA", "-"], "NA"),
        (["ann", "bob", "7"], None),
        (["1", "NA"], None),
    ],
)
def test_init_says_why_a_column_of_figures_is_text(pawl, values, obstacle):
    pawl.write("t.csv", "id,amount\n" + "".join(f'1,"{value}"\n' for value in values))
    sql = pawl.command("init", "t.csv").stdout
    notes = [line.partition("because of ")[2] for line in sql.splitlines() if "because" in line]
    assert notes == ([f'"{obstacle}"'] if obstacle else [])
    pawl.pipeline(sql)
    pawl.check()


def test_a_hint_says_where_its_option_goes(pawl):
    pawl.write("t.csv", "day\n01/02/2026\n")
    sql = pawl.command("init", "t.csv").stdout
    pawl.pipeline(sql)
    assert "WITH list, add date_order = 'dmy'" in pawl.run_once(expect=1).stderr
    pawl.pipeline(sql.replace("WITH (", "WITH (date_order = 'dmy', "))
    pawl.run_once()
    assert pawl.query("TABLE t_summary") == [("2026-02-01", "1")]


def test_init_says_when_there_is_nothing_to_read(pawl):
    pawl.write("empty.csv", "")
    assert "nope.csv does not exist" in pawl.command("init", "nope.csv", expect=2).stderr
    assert "no file matches *.tsv" in pawl.command("init", "*.tsv", expect=2).stderr
    assert "empty.csv has no records" in pawl.command("init", "empty.csv", expect=1).stderr
