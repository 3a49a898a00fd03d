"""Editing a pipeline that has state."""

import pytest

SOURCE = "CREATE TABLE t (k text, n int) WITH (connector = 'file', path = 'in/*.csv');\n"
SUMS = "CREATE MATERIALIZED VIEW sums AS SELECT k, sum(n) AS n FROM t GROUP BY k;\n"
TOTAL = "CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM sums;\n"
OTHER = """
CREATE TABLE u (n int) WITH (connector = 'file', path = 'u.csv');
CREATE MATERIALIZED VIEW other AS SELECT count(*) AS n FROM u;
"""
DOUBLED = SUMS.replace("sum(n)", "sum(2 * n)")


@pytest.fixture
def ran(pawl):
    """Has run once. The input of the unrelated view is gone, so that view cannot be rebuilt."""
    pawl.pipeline(SOURCE + SUMS + TOTAL + OTHER)
    pawl.write("in/1.csv", "k,n\na,1\nb,2\n")
    pawl.write("u.csv", "n\n1\n")
    pawl.run_once()
    pawl.write("u.csv", "")
    yield pawl
    assert pawl.query("SELECT n FROM other") == [("1",)]
    pawl.verify()


def total(pawl):
    return int(pawl.query("SELECT n FROM total")[0][0])


def test_an_edit_that_keeps_the_meaning_keeps_the_state(ran):
    (ran.folder / "in/1.csv").unlink()
    ran.write("moved/2.csv", "k,n,extra\na,4,x\n")
    ran.pipeline(f"""{OTHER}
        SET workers = 3; -- a comment
        create table T (extra text, K text, N integer) with (path = 'moved', connector = 'file');
        CREATE MATERIALIZED VIEW sums WITH (buckets = 4) AS
          SELECT x.k, SUM((x.n)) n FROM t AS x GROUP BY 1;
        {TOTAL}
    """)
    ran.check()
    ran.run_once()
    assert total(ran) == 7


@pytest.mark.parametrize(
    "edited",
    [
        SOURCE + DOUBLED,
        SOURCE + SUMS.replace("GROUP BY", "WHERE n > 1 GROUP BY"),
        SOURCE.replace("n int", "n numeric") + SUMS,
        SOURCE + SUMS.replace("MATERIALIZED ", ""),
    ],
)
def test_an_edit_that_changes_the_meaning_is_refused(ran, edited):
    ran.pipeline(edited + TOTAL + OTHER)
    assert '"sums"' in ran.check(expect=2).stderr
    assert '"sums"' in ran.run_once(expect=2).stderr
    assert total(ran) == 3
    assert ran.status()["problems"] == []


def test_a_variable_in_a_view_is_part_of_its_meaning(pawl):
    pawl.pipeline(SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT n FROM t WHERE k = '${WANTED}';")
    pawl.write("in/1.csv", "k,n\na,1\nb,2\n")
    pawl.run_once(env={"WANTED": "a"})
    assert pawl.query("SELECT n FROM v") == [("1",)]
    assert "--rebuild v" in pawl.run_once(env={"WANTED": "b"}, expect=2).stderr


def test_rebuild_computes_a_view_and_its_readers_again(ran):
    ran.pipeline(SOURCE + DOUBLED + TOTAL + OTHER)
    ran.run_once("--rebuild", "sums")
    assert total(ran) == 6
    ran.append("in/1.csv", "a,10\n")
    ran.run_once()
    assert total(ran) == 26


def test_a_new_view_is_filled_from_the_start(ran):
    largest = "CREATE MATERIALIZED VIEW largest AS SELECT max(n) FROM t;"
    ran.pipeline(SOURCE + SUMS + TOTAL + OTHER + largest)
    ran.run_once()
    assert ran.query("SELECT * FROM largest") == [("2",)]
    assert total(ran) == 3


def test_rebuild_is_refused_when_the_input_is_gone(ran):
    (ran.folder / "in/1.csv").unlink()
    ran.write("in/2.csv", "k,n\nc,5\n")
    ran.pipeline(SOURCE + DOUBLED + TOTAL + OTHER)
    assert "--rebuild t" in ran.run_once("--rebuild", "sums", expect=2).stderr
    assert total(ran) == 3
    ran.run_once("--rebuild", "t")
    assert total(ran) == 10


def test_rebuild_keeps_each_reject_once(ran):
    ran.append("in/1.csv", "c,x\n")
    for arguments in ((), ("--rebuild", "sums")):
        ran.run_once("--set", "on_bad_record=skip", *arguments)
        assert ran.query("SELECT record FROM pawl_rejects") == [("c,x",)]


def test_a_mended_view_takes_the_record_that_it_rejected(pawl):
    view = "CREATE MATERIALIZED VIEW v AS SELECT 6 / {} FROM t;"
    pawl.write("in/1.csv", "k,n\na,0\nb,2\n")
    pawl.pipeline(SOURCE + view.format("n"))
    pawl.run_once("--set", "on_bad_record=skip")
    pawl.pipeline(SOURCE + view.format("(n + 1)"))
    pawl.run_once("--rebuild", "v")
    assert (pawl.query("TABLE v"), pawl.query("TABLE pawl_rejects")) == ([("6",), ("2",)], [])
    assert pawl.status()["sources"][0]["records"] == 2


def test_remove_drops_only_what_it_names(ran):
    changelogs = len(list((ran.state / "tables").iterdir()))
    ran.pipeline(SOURCE + SUMS + OTHER)
    assert "--remove total" in ran.run_once(expect=2).stderr
    for _ in range(2):
        ran.run_once("--remove", "total")
    assert "total" in ran.command("query", "SELECT * FROM total", expect=2).stderr
    assert ran.query("SELECT sum(n) FROM sums") == [("3",)]
    assert len(list((ran.state / "tables").iterdir())) == changelogs - 1


@pytest.mark.parametrize(
    "arguments", [("--rebuild", "nothing"), ("--remove", "nothing"), ("--remove", "sums")]
)
def test_a_name_that_makes_no_sense_is_refused(ran, arguments):
    assert f'"{arguments[1]}"' in ran.run_once(*arguments, expect=2).stderr
    assert total(ran) == 3


def test_rebuild_leaves_the_neighbours_alone(ran):
    counted = "CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM t;"
    ran.pipeline(SOURCE + SUMS + TOTAL + OTHER + counted)
    ran.run_once()
    changes = ran.tail("counted")
    ran.run_once("--rebuild", "sums")
    (ran.folder / "in/1.csv").unlink()
    ran.run_once("--rebuild", "total")
    assert (total(ran), ran.tail("counted")) == (3, changes)


def files_of(pawl):
    return {path: path.read_bytes() for path in pawl.state.rglob("*") if path.is_file()}


def test_check_shows_what_an_edit_would_do(ran):
    before = files_of(ran)
    added = """CREATE MATERIALIZED VIEW largest AS SELECT max(n) FROM t;
        CREATE MATERIALIZED VIEW keys AS SELECT count(*) FROM sums;"""
    ran.pipeline(SOURCE + SUMS + OTHER + added)
    assert ran.check("--remove", "total").stdout.partition("a run would\n")[2].splitlines() == [
        "  keep     t",
        "  keep     sums",
        "  keep     u",
        "  keep     other",
        "  fill     largest from t (read again)",
        "  fill     keys from sums (stored rows)",
        "  remove   total",
    ]

    ran.pipeline(SOURCE + DOUBLED + OTHER + "CREATE MATERIALIZED VIEW late AS TABLE u;")
    lines = ran.check(expect=2).stdout.splitlines()
    missing, changed, gone = (line for line in lines if line.startswith("  refuse "))
    assert 'no longer has "total"' in missing
    assert '"sums" has changed' in changed
    assert "u.csv is gone or has changed" in gone
    assert "  keep     other" in lines
    assert not any(line.startswith("  fill") for line in lines)
    assert files_of(ran) == before


def growth(pawl, sql):
    pawl.pipeline(sql)
    text = pawl.check().stdout.partition("\nstate that grows without bound\n")[2]
    return [line.strip() for line in text.splitlines()]


def test_check_shows_which_state_grows(pawl):
    copied = "CREATE MATERIALIZED VIEW copied AS TABLE t;"
    assert growth(pawl, SOURCE + SUMS + TOTAL + OTHER + copied) == [
        "sums: each group",
        "copied: every row of its result",
    ]
    assert growth(pawl, SOURCE.replace("k text", "k text PRIMARY KEY")) == ["t: a row for each key"]
    pawl.pipeline(OTHER)
    assert "no state grows without bound" in pawl.check().stdout
    assert not pawl.state.exists()


TIMED = "CREATE TABLE {0} (k int, at timestamptz) WITH (connector = 'app', event_time = 'at');"
HOURS = "SELECT date_trunc('hour', at), count(*) FROM a GROUP BY 1"
PAIRS = "SELECT count(*) FROM a JOIN b ON a.k = b.k"


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (f"AS {PAIRS}", "both sides of a join"),
        (f"AS {PAIRS} AND b.at BETWEEN a.at AND a.at + interval '1 hour'", None),
        ("AS SELECT k FROM a ORDER BY k LIMIT 3", None),
        ("AS SELECT count(DISTINCT k) FROM a", "the values that it aggregates"),
        ("AS SELECT count(*) FROM (SELECT DISTINCT ON (k) * FROM a) s", "each partition"),
        (f"AS {HOURS}", "each group"),
        (f"WITH (emit = 'on_close') AS {HOURS}", "retention drops them"),
        (f"WITH (retention = '1d') AS {HOURS}", None),
        ("AS SELECT count(*) FROM a GROUP BY session(at, '1 hour')", "every window"),
    ],
)
def test_check_knows_what_bounds_state(pawl, view, expected):
    sources = TIMED.format("a") + TIMED.format("b")
    lines = growth(pawl, f"{sources} CREATE MATERIALIZED VIEW v {view};")
    if "WITH" in view or "BETWEEN" in view:
        assert lines.pop().startswith("pawl_rejects: every late row")
    assert [expected in line for line in lines] == [True] if expected else lines == []
