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
