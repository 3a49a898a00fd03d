"""The SQLite sink, for queries and for copies, read back with Python's sqlite3."""

import json
import math
import random
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from errno import ENOSPC
from typing import Any

import pytest

from support.disk import Disk
from support.faults import KILL
from support.pawl import Pawl, wait_for
from support.postgres import Database

SOURCE = "CREATE TABLE moves (k int, n int) WITH (connector = 'file', path = 'moves.jsonl');"
TOTALS = "SELECT k, sum(n) AS total FROM moves GROUP BY k HAVING sum(n) <> 0"
OFTEN = "--set=checkpoint_interval=20ms"
# Too long to stay in its row, so an update of another column does not carry it.
TOASTED = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)"


def run_sql(pawl: Pawl, sql: str) -> list[tuple[Any, ...]]:
    with closing(sqlite3.connect(pawl.folder / "out.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def rows_of(pawl: Pawl, table: str = "result") -> Counter[tuple[Any, ...]]:
    exists = run_sql(pawl, f"SELECT 1 FROM sqlite_master WHERE name = '{table}'")
    return Counter(run_sql(pawl, f'SELECT * FROM "{table}"') if exists else [])


def write_pipeline(pawl: Pawl, query: str = TOTALS, options: str = "") -> None:
    sink = f"CREATE TABLE result () WITH (connector = 'sqlite', path = 'out.db'{options});"
    pawl.pipeline(f"{SOURCE}\n{sink}\nINSERT INTO result {query};")


def add_moves(pawl: Pawl, moves: Iterable[tuple[int | None, int]]) -> None:
    pawl.append("moves.jsonl", "".join(json.dumps({"k": k, "n": n}) + "\n" for k, n in moves))


# The results of queries


@pytest.mark.parametrize("names", [["db", "db-wal"], ["db-journal", "db-shm"]], ids="+".join)
def test_a_file_that_a_full_disk_refuses_is_tried_again(pawl, names):
    """The first run creates the database, and the second opens it."""
    disk = Disk(pawl, "out.db*")
    write_pipeline(pawl)
    for total, name in enumerate(names, 1):
        add_moves(pawl, [(7, 1)])
        disk.arm(ENOSPC, times=1, only=f"create out.{name}")
        pawl.run_once()
        assert disk.count == 1
        assert rows_of(pawl) == {(7, total): 1}


@pytest.mark.parametrize("leads_to", ["gone/out.db", "out.db"])
def test_a_link_that_leads_nowhere_stops_the_run(pawl, leads_to):
    write_pipeline(pawl)
    add_moves(pawl, [(7, 1)])
    link = pawl.folder / "out.db"
    link.symlink_to(leads_to)
    assert "check the path" in pawl.run_once(expect=1).stderr
    link.unlink()
    pawl.run_once()
    assert rows_of(pawl) == {(7, 1): 1}


def test_a_folder_that_links_to_itself_stops_the_run(pawl):
    write_pipeline(pawl)
    pawl.pipeline((pawl.folder / "pipeline.sql").read_text().replace("out.db", "loop/in/out.db"))
    add_moves(pawl, [(7, 1)])
    (pawl.folder / "loop").symlink_to("loop")
    assert "symbolic links" in pawl.run_once(expect=1).stderr


def test_values_keep_their_types_and_digits(pawl):
    columns = {
        "small smallint": ("-32768", -32768),
        "big bigint": ("9223372036854775807", 2**63 - 1),
        "yes boolean": ("true", 1),
        "tenth real": ("0.1", 0.1),
        "third float8": ("0.3333333333333333", 1 / 3),
        "far float8": ("-Infinity", -math.inf),
        "odd float8": ("NaN", "NaN"),
        "exact numeric": ("12345678901234567890.1234567890", "12345678901234567890.1234567890"),
        "price numeric(6,2)": ("12.5", "12.50"),
        "code text": ("007", "007"),
        "blank text": ("", ""),
        "lines text": ("a\tb\n\\N", "a\tb\n\\N"),
        "raw bytea": ("\\x00ff", b"\x00\xff"),
        "no_bytes bytea": ("\\x", b""),
        "moment timestamptz": ("2026-01-02T03:04:05+01", "2026-01-02 02:04:05+00"),
        "absent int": (None, None),
    }
    pawl.pipeline(
        f"CREATE TABLE one ({', '.join(columns)}) WITH (connector = 'file', path = 'one.jsonl');"
        "CREATE TABLE sink () WITH (connector = 'sqlite', path = 'out.db', table = 'a \"b\".c');"
        "INSERT INTO sink SELECT * FROM one;"
    )
    record = {column.split()[0]: given for column, (given, _) in columns.items()}
    pawl.write("one.jsonl", json.dumps(record) + "\n")
    pawl.run_once()
    [row] = run_sql(pawl, 'SELECT * FROM "a ""b"".c"')
    assert list(map(repr, row)) == [repr(stored) for _, stored in columns.values()]


def test_groups_are_upserted_and_deleted_even_under_a_null_key(pawl):
    write_pipeline(pawl)
    for moves, expected in (
        ([], []),
        ([(None, 1), (1, 5), (2, 7)], [(None, 1), (1, 5), (2, 7)]),
        ([(None, 2), (1, 1), (2, -7)], [(None, 3), (1, 6)]),
        ([(None, -3)], [(1, 6)]),
    ):
        add_moves(pawl, moves)
        pawl.run_once()
        assert Counter(run_sql(pawl, "SELECT k, total FROM result")) == Counter(expected)
    assert run_sql(pawl, "SELECT name FROM pragma_table_info('result') WHERE pk") == [("k",)]


def test_a_one_row_result_stays_one_row(pawl):
    write_pipeline(pawl, "SELECT count(*), sum(n) FROM moves")
    for count in (1, 2):
        add_moves(pawl, [(1, 5)])
        pawl.run_once()
        assert rows_of(pawl) == Counter([(count, 5 * count)])


def test_a_users_table_needs_no_index_and_keeps_its_other_columns(pawl):
    run_sql(pawl, "CREATE TABLE result (mine DEFAULT 'kept', total, k)")
    write_pipeline(pawl)
    for _ in range(2):
        add_moves(pawl, [(1, 5), (None, 1)])
        pawl.run_once()
    assert rows_of(pawl) == Counter([("kept", 10, 1), ("kept", 2, None)])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("k INTEGER PRIMARY KEY, total", "turns a NULL key into a number"),
        ("other, total", "no column named k"),
        ("k, total CHECK (total > 100)", "CHECK constraint failed"),
    ],
)
def test_a_users_table_that_does_not_fit_is_reported_and_loses_nothing(pawl, columns, message):
    run_sql(pawl, f"CREATE TABLE result ({columns})")
    write_pipeline(pawl)
    add_moves(pawl, [(None, 1)])
    assert message in pawl.run_once(expect=1).stderr
    assert not rows_of(pawl)
    run_sql(pawl, "DROP TABLE result")
    run_sql(pawl, "CREATE TABLE result (k, total)")
    pawl.run_once()
    assert rows_of(pawl) == Counter([(None, 1)])


@pytest.mark.parametrize("step", ["write", "before_commit", "after_commit"])
def test_a_kill_at_each_step_of_a_delivery(pawl, failpoints, step):
    write_pipeline(pawl, "SELECT * FROM moves")
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    add_moves(pawl, [(1, 1), (2, 2)])
    failpoints.arm(f"sqlite_sink_{step}", "kill")
    pawl.run_once(expect=-9)
    failpoints.disarm(f"sqlite_sink_{step}")
    assert rows_of(pawl).total() == (3 if step == "after_commit" else 1)
    pawl.run_once()
    assert rows_of(pawl) == {(1, 1): 2, (2, 2): 1}


def test_random_kills_with_two_tables_in_one_file(pawl, seed, rounds):
    chance = random.Random(seed)
    write_pipeline(pawl)
    pawl.append(
        "pipeline.sql",
        "CREATE TABLE history () WITH (connector = 'sqlite', path = 'out.db');"
        "INSERT INTO history SELECT * FROM moves;",
    )
    history: Counter[tuple[int | None, int]] = Counter()

    def add_some(_: object = None) -> bool:
        keys = [None, *range(40)]
        moves = [(chance.choice(keys), chance.randint(-2, 2)) for _ in range(chance.randrange(900))]
        add_moves(pawl, moves)
        history.update(moves)
        return chance.random() < 0.3

    add_some()
    for _ in range(12 * rounds):
        pawl.start(OFTEN)
        pawl.wait_until(add_some)
        pawl.kill()
    pawl.run_once()
    totals: Counter[int | None] = Counter()
    for k, n in history.elements():
        totals[k] += n
    assert rows_of(pawl, "history") == history
    assert rows_of(pawl) == Counter(row for row in totals.items() if row[1])


def test_readers_are_not_blocked_and_a_writer_is_waited_for(pawl, failpoints):
    write_pipeline(pawl)
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    failpoints.arm("sqlite_sink_before_commit", "stop")
    with closing(sqlite3.connect(pawl.folder / "out.db", timeout=0, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        add_moves(pawl, [(1, 1)])
        pawl.start(OFTEN)
        pawl.wait_until(lambda now: any("locked" in p["message"] for p in now["problems"]))
        other.execute("COMMIT")
        failpoints.wait("sqlite_sink_before_commit")
        other.execute("BEGIN")
        assert other.execute("SELECT * FROM result").fetchall() == [(1, 1)]
        failpoints.disarm("sqlite_sink_before_commit")
        wait_for(lambda: rows_of(pawl) == Counter([(1, 2)]))
    pawl.wait_until(lambda status: not status["problems"])


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_database_that_is_deleted_or_replaced_under_a_run_is_noticed(pawl, is_replaced):
    write_pipeline(pawl, "SELECT * FROM moves")
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    database = pawl.folder / "out.db"
    backup = shutil.copy(database, pawl.folder / "backup.db")
    add_moves(pawl, [(2, 2)])
    pawl.start(OFTEN)
    wait_for(lambda: (2, 2) in rows_of(pawl))
    pawl.wait_until(lambda now: not now["sinks"][0]["staged_batches"])
    if is_replaced:
        backup.rename(database)
    else:
        database.unlink()
    pawl.wait_until(lambda now: any("ledger" in p["message"] for p in now["problems"]))
    pawl.kill()
    add_moves(pawl, [(3, 3)])
    pawl.run_once(expect=1)
    assert run_sql(pawl, "PRAGMA integrity_check") == [("ok",)]
    assert rows_of(pawl) == Counter([(1, 1)] if is_replaced else [])
    pawl.run_once("--rebuild=result")
    assert rows_of(pawl) == {(1, 1): 1, (2, 2): 1, (3, 3): 1}


def test_a_running_copy_of_the_state_directory_is_shut_out(pawl):
    write_pipeline(pawl, "SELECT * FROM moves")
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "copy")
    pawl.start(OFTEN)
    add_moves(pawl, [(2, 2)])
    wait_for(lambda: rows_of(pawl).total() == 2)
    assert "a copy of this state directory" in pawl.run_once("--state=copy", expect=1).stderr
    assert rows_of(pawl) == {(1, 1): 1, (2, 2): 1}


def test_a_ledger_from_a_newer_pawl_is_refused(pawl):
    write_pipeline(pawl)
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    run_sql(pawl, "UPDATE _pawl_ledger SET version = 2")
    add_moves(pawl, [(1, 1)])
    assert "format version 2" in pawl.run_once(expect=1).stderr
    assert rows_of(pawl) == Counter([(1, 1)])


def test_drop_removes_only_its_own_ledger(pawl):
    write_pipeline(pawl)
    add_moves(pawl, [(1, 1)])
    pawl.run_once("--state=first")
    write_pipeline(pawl, options=", table = 'second'")
    pawl.run_once("--state=second")
    run_sql(pawl, "PRAGMA journal_mode = DELETE")
    before = (pawl.folder / "out.db").read_bytes()
    assert "the ledger in" in pawl.command("drop", "--state=first", expect=2).stdout
    assert (pawl.folder / "out.db").read_bytes() == before
    pawl.command("drop", "--yes", "--state=first")
    add_moves(pawl, [(1, 1)])
    pawl.run_once("--state=second")
    pawl.command("drop", "--yes", "--state=second")
    tables = run_sql(pawl, "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")
    assert tables == [("result",), ("second",)]
    assert (rows_of(pawl), rows_of(pawl, "second")) == ({(1, 1): 1}, {(1, 2): 1})
    assert [path.name for path in pawl.folder.glob("out.db*")] == ["out.db"]


def test_what_is_not_a_database_is_left_alone(pawl):
    write_pipeline(pawl)
    add_moves(pawl, [(1, 1)])
    letter = pawl.write("out.db", "Dear reader, " * 100)
    assert "not a database" in pawl.run_once(expect=1).stderr
    assert letter.read_text() == "Dear reader, " * 100


@pytest.mark.parametrize("table", ["_PAWL_ledger", "sqlite_stat1", ""])
def test_check_refuses_a_reserved_name(pawl, table):
    write_pipeline(pawl, options=f", table = '{table}'")
    assert "cannot be named" in pawl.check(expect=2).stderr


# Copies of PostgreSQL tables


def replicate(pawl: Pawl, source: Database, expect: int = 0) -> str:
    return pawl.command("replicate", source.url, "sqlite:out.db", "--once", expect=expect).stderr


def write_copy_pipeline(pawl: Pawl, source: Database, batch_rows: int) -> None:
    printed = pawl.command("replicate", source.url, "sqlite:out.db", "--print").stdout
    pawl.pipeline(printed.replace("'postgres',", f"'postgres', batch_rows = {batch_rows},"))
    pawl.env["PGPASSWORD"] = source.connection.info.password


def assert_same(pawl: Pawl, source: Database, *tables: str) -> None:
    for table in tables:
        assert rows_of(pawl, table) == Counter(source.execute(f"TABLE {table}").fetchall())


def test_a_copy_follows_every_kind_of_change(pawl, postgres):
    postgres.execute(f"""
        CREATE TABLE keyed (a int, b text, n int, long text, PRIMARY KEY (b, a));
        CREATE TABLE bare (rowid int, long text);
        ALTER TABLE bare REPLICA IDENTITY FULL;
        CREATE TABLE links (a int, b int, PRIMARY KEY (a, b));
        INSERT INTO keyed SELECT i, 'k', 0, {TOASTED} || i FROM generate_series(1, 5) i;
        INSERT INTO bare SELECT nullif(i % 2, 0), {TOASTED} FROM generate_series(1, 6) i;
        INSERT INTO links VALUES (1, 1), (1, 2)""")
    for change in (
        "SELECT",
        """UPDATE keyed SET n = 1 WHERE a < 3; UPDATE keyed SET a = 9, b = 'moved' WHERE a = 3;
           UPDATE keyed SET a = 3, long = NULL WHERE a = 4; DELETE FROM keyed WHERE a = 5;
           DELETE FROM bare WHERE ctid = '(0,2)'; UPDATE bare SET rowid = 7 WHERE ctid = '(0,1)';
           UPDATE bare SET rowid = rowid; UPDATE links SET b = b; UPDATE links SET a = b + 1""",
        """TRUNCATE links; INSERT INTO links VALUES (5, 5);
           ALTER TABLE keyed ADD later int DEFAULT 7, ADD empty text;
           INSERT INTO keyed VALUES (10, 'new', 0, '', 8, 'full')""",
    ):
        postgres.execute(change)
        replicate(pawl, postgres)
        assert_same(pawl, postgres, "keyed", "bare", "links")


def test_rows_change_across_the_cursor_of_a_load_without_their_long_values(
    pawl, failpoints, postgres
):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, long text, n int)")
    postgres.execute(f"INSERT INTO t SELECT i, {TOASTED} || i FROM generate_series(10, 60, 10) i")
    write_copy_pipeline(pawl, postgres, batch_rows=2)
    failpoints.arm("batch_read", "stop")
    run = pawl.start("--once", wait=False)
    failpoints.wait("batch_read")
    postgres.execute("UPDATE t SET id = 55 WHERE id = 10; UPDATE t SET id = 5 WHERE id = 40")
    postgres.execute("UPDATE t SET n = 1; DELETE FROM t WHERE id = 30")
    failpoints.disarm("batch_read")
    run.wait()
    assert_same(pawl, postgres, "t")


def test_a_column_that_the_target_got_first_is_still_filled(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    replicate(pawl, postgres)
    run_sql(pawl, "ALTER TABLE t ADD later INTEGER")
    postgres.execute("ALTER TABLE t ADD later int DEFAULT 7; INSERT INTO t VALUES (2, 8)")
    replicate(pawl, postgres)
    assert_same(pawl, postgres, "t")


def test_rows_that_are_there_are_replaced_only_by_force(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    run_sql(pawl, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
    run_sql(pawl, "CREATE INDEX mine ON t (-id)")
    run_sql(pawl, "INSERT INTO t VALUES (5)")
    assert "pawl reload public.t --force" in replicate(pawl, postgres, expect=1)
    assert rows_of(pawl, "t") == {(5,): 1}
    pawl.command("reload", "t", "--force")
    replicate(pawl, postgres)
    assert_same(pawl, postgres, "t")
    assert run_sql(pawl, "SELECT name FROM pragma_index_list('t')") == [("mine",)]


@pytest.mark.parametrize(
    ("in_target", "in_source"),
    [
        ("DROP TABLE t", "UPDATE t SET n = 1"),
        ("DELETE FROM t", "UPDATE t SET n = 1"),
        ("SELECT 1", "ALTER TABLE t DROP long, ALTER n TYPE text; UPDATE t SET n = '007'"),
    ],
)
def test_a_copy_that_has_gone_astray_stops_until_a_reload(pawl, postgres, in_target, in_source):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, n int, long text)")
    postgres.execute(f"INSERT INTO t VALUES (1, 0, {TOASTED})")
    replicate(pawl, postgres)
    run_sql(pawl, in_target)
    postgres.execute(in_source)
    assert "--force" in replicate(pawl, postgres, expect=1)
    pawl.command("reload", "t", "--force")
    replicate(pawl, postgres)
    assert_same(pawl, postgres, "t")


def test_random_kills_and_changes_from_the_start_of_a_load(pawl, postgres, seed, rounds):
    chance = random.Random(seed)
    postgres.execute(f"""
        CREATE TABLE keyed (id int PRIMARY KEY, n int, long text);
        CREATE TABLE bare (id int, n int);
        ALTER TABLE bare REPLICA IDENTITY FULL;
        INSERT INTO keyed SELECT 2 * i, 0, CASE WHEN i % 10 = 0 THEN {TOASTED} || i END
          FROM generate_series(1, 2000) i;
        INSERT INTO bare SELECT i % 500, 0 FROM generate_series(1, 2000) i""")
    write_copy_pipeline(pawl, postgres, batch_rows=20)

    def change_some(_: object) -> bool:
        old, new = 20 * chance.randrange(200), chance.randrange(4000)
        postgres.execute(f"""
            UPDATE keyed SET id = {new} WHERE id = {old}
              AND NOT EXISTS (SELECT FROM keyed WHERE id = {new});
            UPDATE keyed SET n = n + 1 WHERE id % 37 = {chance.randrange(37)};
            DELETE FROM keyed WHERE id = {chance.randrange(4000)};
            UPDATE bare SET n = n + 1 WHERE id = {chance.randrange(500)};
            INSERT INTO bare VALUES ({chance.randrange(500)}, 0)""")
        return chance.random() < 0.2

    for _ in range(10 * rounds):
        pawl.start(OFTEN)
        pawl.wait_until(change_some)
        pawl.kill()
    pawl.run_once()
    assert_same(pawl, postgres, "keyed", "bare")


def test_another_sinks_unfinished_load_gives_no_right_to_rows(pawl, failpoints, postgres):
    postgres.execute("CREATE TABLE other (id int PRIMARY KEY)")
    replicate(pawl, postgres)
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    command = "replicate", postgres.url, "sqlite:out.db", OFTEN
    failpoints.arm("batch_read", "stop")
    run = pawl.spawn(*command)
    wait_for(lambda: run_sql(pawl, "SELECT 1 FROM _pawl_copies WHERE is_loading"))
    run.kill()
    failpoints.disarm("batch_read")
    pawl.command(*command, "--once", "--tables=other")
    run_sql(pawl, "INSERT INTO t VALUES (9)")
    assert "already has rows" in replicate(pawl, postgres, expect=1)
    assert rows_of(pawl, "t") == {(9,): 1}


def test_columns_that_differ_only_in_case_are_refused(pawl, postgres):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a')"
    )
    replicate(pawl, postgres)
    postgres.execute("""ALTER TABLE t ADD "Name" text; INSERT INTO t VALUES (2, 'b', 'B')""")
    assert "differ only in case" in replicate(pawl, postgres, expect=1)
    assert rows_of(pawl, "t") == {(1, "a"): 1}
    postgres.execute('ALTER TABLE t RENAME "Name" TO other')
    pawl.command("reload", "t", "--force")
    replicate(pawl, postgres)
    assert_same(pawl, postgres, "t")


def test_a_commit_that_a_kill_left_unsynced_is_synced_before_it_counts(pawl):
    write_pipeline(pawl, "SELECT k, n FROM moves")
    add_moves(pawl, [(1, 1)])
    pawl.run_once()
    disk = Disk(pawl, "state", "out.db*")
    add_moves(pawl, [(2, 2)])
    # The first sync is of the log's header.
    disk.arm(KILL, after=1, times=1, only="sync out.db-wal")
    pawl.run_once(expect=-9)
    pawl.start(OFTEN)
    pawl.wait_until(
        lambda now: not now["sinks"][0]["staged_batches"] and not now["checkpoint"]["pending"]
    )
    pawl.kill()
    moment = disk.history().at(disk.now)
    disk.restore(moment.without(moment.unsynced))
    pawl.run_once()
    assert rows_of(pawl) == Counter([(1, 1), (2, 2)])
