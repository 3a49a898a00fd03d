"""Loads, reloads and new columns of a copy in PostgreSQL, whose target may not be empty."""

import re

from support.copies import COMPANY, Copy, found, swap
from support.failpoints import Failpoints
from support.pawl import wait_for
from support.targets import rows_of


def staging_tables(copy: Copy) -> int:
    return int(copy.target.value("SELECT count(*) FROM pg_tables WHERE tablename ~ '^staging_'"))


def test_a_dumped_schema_is_loaded_through_staging_tables(either: Copy) -> None:
    either.source.execute(";".join([COMPANY, found(1), found(2)]))
    either.in_target(either.schema(either.source))
    keys = either.foreign_keys()
    either.sync()
    either.sync(found(3), "DELETE FROM teams WHERE id = 1")
    assert either.foreign_keys() == keys
    assert staging_tables(either) == 0
    either.check_schema()


def test_a_role_that_owns_nothing_can_load_and_reload(plain: Copy) -> None:
    plain.source.execute(";".join([COMPANY, found(1), found(2)]))
    plain.target.execute(COMPANY)
    plain.target.execute(
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {plain.role}"
    )
    plain.sync()
    plain.target.execute("UPDATE people SET desk = NULL")
    plain.reload("public.people")
    plain.sync()


def test_rows_in_the_target_are_replaced_only_by_force(either: Copy) -> None:
    table = "CREATE TABLE t (id int PRIMARY KEY, u text UNIQUE)"
    either.source.execute(f"{table}; INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
    either.in_target(f"{table}; INSERT INTO t VALUES (1, 'b'), (2, 'a'), (3, 'c'), (9, 'd')")
    before = rows_of(either.target, "t")
    log = either.run(expect=1)
    assert "public.t already has rows" in log
    assert re.search("pawl reload .*--force", log)
    assert rows_of(either.target, "t") == before
    either.reload("public.t")
    either.sync()


def hold_reload(copy: Copy, failpoints: Failpoints, table: str) -> None:
    """Leaves the run going, with the table's reload begun in the target and held in the source."""
    copy.reload(table)
    failpoints.arm("batch_read", "stop")
    copy.pawl.start()
    wait_for(lambda: staging_tables(copy) == 1)


def test_neighbours_stay_live_while_a_table_reloads(either: Copy, failpoints: Failpoints) -> None:
    either.sync(COMPANY, found(1), found(2))
    either.target.execute("UPDATE teams SET leader = 1")
    before = rows_of(either.target, "teams")
    hold_reload(either, failpoints, "public.teams")
    either.source.execute(found(3))
    wait_for(lambda: rows_of(either.target, "people") == rows_of(either.source, "people"))
    assert rows_of(either.target, "teams") == before
    either.pawl.kill()
    failpoints.disarm("batch_read")
    either.sync(*swap("teams", "code", "c1", "c2", "spare"))
    either.check_schema()


def test_drop_clears_up_after_half_a_reload(plain: Copy, failpoints: Failpoints) -> None:
    plain.sync(COMPANY, found(1))
    hold_reload(plain, failpoints, "public.teams")
    plain.pawl.kill()
    plain.pawl.command("drop", "pipeline.sql", "--yes")
    assert plain.target.value("SELECT to_regnamespace('pawl')") is None
    assert len(plain.foreign_keys()) == 4
    plain.check()


def test_added_columns_fill_old_rows_and_then_get_their_defaults(plain: Copy) -> None:
    plain.sync("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    plain.in_target("ALTER TABLE t ADD early text")
    plain.sync(
        "CREATE TYPE mood AS ENUM ('it''s', 'glad')",
        """ALTER TABLE t ADD early text, ADD m mood[] NOT NULL DEFAULT '{it''s}',
             ADD at timestamptz DEFAULT now(), ADD nothing int""",
        "ALTER TABLE t ALTER m SET DEFAULT '{glad}', ALTER nothing SET DEFAULT 4",
        "INSERT INTO t VALUES (3)",
    )
    plain.check_schema()


def test_a_column_is_added_to_a_table_that_waits_in_staging(
    copy: Copy, failpoints: Failpoints
) -> None:
    for table in "ab":
        copy.source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, u int UNIQUE)")
    copy.in_target(copy.schema(copy.source))
    copy.source.execute("INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1)")
    copy.plan()
    failpoints.arm("load_begun", "stop", after=1)
    copy.pawl.start(wait=False)
    failpoints.wait("load_begun", times=2)
    waiting = "SELECT target FROM pawl.copies WHERE stage = 'loaded'"
    wait_for(lambda: staging_tables(copy) and copy.target.execute(waiting).fetchall())
    copy.pawl.kill()
    failpoints.disarm("load_begun")
    table = copy.target.value(waiting)
    assert rows_of(copy.target, table) == []
    copy.sync(f"ALTER TABLE {table} ADD c int DEFAULT 5", f"INSERT INTO {table} VALUES (2, 2, 2)")
    copy.check_schema()


def hold_first_load(copy: Copy, failpoints: Failpoints) -> None:
    """Leaves the run going, with a load begun in the target and held in the source."""
    failpoints.arm("batch_read", "stop")
    copy.pawl.start(wait=False)
    wait_for(lambda: copy.target.value("SELECT to_regclass('pawl.copies')"))
    wait_for(lambda: copy.target.value("SELECT count(*) FROM pawl.copies WHERE stage = 'loading'"))


def test_another_sinks_unfinished_load_gives_no_right_to_rows(
    copy: Copy, failpoints: Failpoints
) -> None:
    copy.source.execute("""CREATE TABLE other (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t VALUES (1)""")
    copy.plan({"other": "other"})
    copy.sync()
    copy.plan({"other": "other", "t": "t"})
    hold_first_load(copy, failpoints)
    copy.pawl.kill()
    failpoints.disarm("batch_read")
    copy.plan({"other": "other"})
    copy.pawl.run_once("--remove=s1", "--remove=t1")
    copy.target.execute("INSERT INTO t VALUES (9, 9)")
    copy.plan({"other": "other", "t": "t"})
    assert "public.t already has rows" in copy.run(expect=1)
    assert rows_of(copy.target, "t") == ["(9,9)"]
    copy.reload("t")
    copy.sync()
    copy.check_schema()


def test_rows_that_come_during_a_staged_load_are_replaced_only_by_force(
    plain: Copy, failpoints: Failpoints
) -> None:
    table = "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE)"
    plain.source.execute(f"{table}; INSERT INTO t VALUES (1, 1)")
    plain.in_target(table)
    plain.plan()
    hold_first_load(plain, failpoints)
    plain.target.execute("INSERT INTO t VALUES (9, 9)")
    failpoints.disarm("batch_read")
    wait_for(lambda: "public.t already has rows" in plain.pawl.running.stderr)
    assert "--force` to replace them" in plain.pawl.kill().stderr
    assert rows_of(plain.target, "t") == ["(9,9)"]
    plain.reload("public.t")
    plain.sync()


def test_a_column_that_would_round_waits_for_the_user(copy: Copy) -> None:
    copy.source.execute("""
        CREATE DOMAIN price AS numeric(12,4) NOT NULL;
        CREATE TABLE t (id int PRIMARY KEY, a price, b timestamptz, c float8[], d timestamp,
          e numeric, same price, wider numeric(5,1), anything uuid, finer time(0));
        INSERT INTO t VALUES
          (1, 1.2345, now(), '{0.123456789012}', now(), 1.5, 1, 1, gen_random_uuid(), now())""")
    copy.target.execute("""
        CREATE DOMAIN cost AS numeric(12,4);
        CREATE TABLE t (id bigint PRIMARY KEY, a numeric(10,2), b date, c real[], d timestamp(0),
          e int, same cost, wider numeric, anything varchar(40), finer time(3))""")
    statement = re.findall("ALTER TABLE .*", copy.run(expect=1))[0]
    assert re.findall(r'ALTER COLUMN "(\w+)"', statement) == list("abcde")
    copy.target.execute(statement)
    copy.sync()


def test_a_column_that_the_target_got_first_is_still_filled(plain: Copy) -> None:
    plain.sync("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    plain.in_target("ALTER TABLE t ADD a text, ADD b json DEFAULT '1'")
    plain.sync("ALTER TABLE t ADD a text DEFAULT 'x', ADD b json; INSERT INTO t VALUES (2, 'y')")
    plain.in_target("ALTER TABLE t ADD c real")
    plain.source.execute("ALTER TABLE t ADD c float8 DEFAULT pi(); INSERT INTO t VALUES (3)")
    plain.in_target(re.findall("ALTER TABLE .*", plain.run(expect=1))[0])
    plain.sync()


def test_inheritance_and_what_belongs_to_one_partition_are_listed(copy: Copy) -> None:
    copy.uses_replicate = True
    copy.source.execute("""
        CREATE TABLE m (id int PRIMARY KEY, n int CHECK (n > 0)) PARTITION BY LIST (id);
        CREATE TABLE m1 PARTITION OF m FOR VALUES IN (1);
        CREATE INDEX shared ON m (n); CREATE INDEX own ON m1 (n, id);
        ALTER TABLE m1 ADD CONSTRAINT small CHECK (n < 9), ADD CONSTRAINT single UNIQUE (n);
        CREATE TABLE base (id int PRIMARY KEY, a int REFERENCES m, b int REFERENCES m1);
        CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (base)""")
    assert re.findall("not copied: (.*)", copy.run()) == [
        "inheritance (heir from base)",
        "indexes of partitions (own)",
        "constraints of partitions (single on m1, small on m1)",
        "foreign keys to partitions (base_b_fkey on base)",
    ]


def test_the_foreign_key_of_a_table_that_has_left_does_not_block(plain: Copy) -> None:
    plain.uses_replicate = True
    plain.sync("""
        CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2);
        CREATE TABLE k (id int PRIMARY KEY REFERENCES p ON DELETE CASCADE);
        INSERT INTO k TABLE p""")
    del plain.names["public.k"]
    assert 'DROP CONSTRAINT "k_id_fkey"' in plain.sync("DROP TABLE k; DELETE FROM p WHERE id = 1")
    plain.sync("DELETE FROM p")
    assert rows_of(plain.target, "k") == ["(1)", "(2)"]


def test_older_rows_get_past_constraints_that_are_not_valid(either: Copy) -> None:
    either.source.execute("""
        CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE k (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY); INSERT INTO k VALUES (1); INSERT INTO c VALUES (1);
        ALTER TABLE k ADD FOREIGN KEY (id) REFERENCES p NOT VALID;
        ALTER TABLE c ADD CONSTRAINT large CHECK (id > 5) NOT VALID;
        COMMENT ON CONSTRAINT large ON c IS 'kept'""")
    either.in_target(either.schema(either.source))
    either.sync()
    either.check_schema()


def test_a_reload_adds_a_column_whose_domain_refuses_null(copy: Copy) -> None:
    copy.sync("""CREATE DOMAIN d AS int NOT NULL DEFAULT 0; CREATE DOMAIN e AS int NOT NULL;
                 CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)""")
    copy.source.execute("ALTER TABLE t ADD a d, ADD b e DEFAULT 3; INSERT INTO t VALUES (2)")
    copy.run(expect=1)
    copy.reload("public.t")
    copy.sync()


def test_a_lost_table_and_an_outgrown_sequence_come_with_advice(copy: Copy) -> None:
    copy.uses_replicate = True
    copy.sync("CREATE TABLE t (id int PRIMARY KEY); CREATE SEQUENCE s AS int")
    copy.target.execute("DROP TABLE t")
    copy.source.execute("ALTER SEQUENCE s AS bigint RESTART 3000000000")
    copy.pawl.command("reload", "t", "--force")
    log = copy.run(expect=1)
    assert "without any foreign keys that other tables had to it" in log
    copy.target.execute(re.findall("ALTER SEQUENCE .*", log)[0])
    copy.sync()
