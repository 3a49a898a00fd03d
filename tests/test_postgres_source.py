"""What a PostgreSQL source reads, and what it does about a server or a table that is not ready."""

import json

import pytest

from support.churn import has_problem, is_loaded, rows_of, wait_for_delivery
from support.pawl import BINARY, wait_for
from support.postgres import Database, Server, connect

FAST = "SET checkpoint_interval = '20ms';"


def source_sql(database, name="t", columns="", options=""):
    return f"""CREATE TABLE {name} ({columns})
        WITH (connector = 'postgres', url = '{database.url}' {options});"""


def copy_sql(source, target, name="t", options=""):
    return f"""{FAST} {source_sql(source, name, options=options)}
        CREATE TABLE {name}_copy () WITH (connector = 'postgres', url = '{target.url}',
            table = '{name}');
        INSERT INTO {name}_copy SELECT * FROM {name};"""


def mirrored(pawl, name="t"):
    return sorted(pawl.query_csv(f"SELECT * FROM {name}").splitlines()[1:])


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("a int, b text, v int, PRIMARY KEY (b, a)", "i % 7, (i / 7)::text, i"),
        (
            'a text COLLATE "en-x-icu" PRIMARY KEY, v int',
            "(ARRAY['a', 'B', 'é', ' ', '''', '\\', E'\\t', E'\\n'])[1 + i % 8] || i, i",
        ),
        ("a uuid PRIMARY KEY, v int", "md5(i::text)::uuid, i"),
        ("a numeric, b timestamptz, v int, PRIMARY KEY (a, b)", "i % 3 / 7.0, to_timestamp(i), i"),
        ("a citext PRIMARY KEY, v int", "(ARRAY['a', 'B', 'c'])[1 + i % 3] || i, i"),
        ("a char(9) PRIMARY KEY, v int", "i::text, i"),
        ("a int PRIMARY KEY DEFERRABLE, v int", "i, i"),
        ("a int, v int", "i % 5, i % 10"),
    ],
)
def test_every_kind_of_key(pawl, postgres, columns, values):
    postgres.execute(f"""
        CREATE SCHEMA apart; CREATE EXTENSION citext SCHEMA apart; SET search_path = public, apart;
        CREATE TABLE t ({columns}); INSERT INTO t SELECT {values} FROM generate_series(1, 200) i""")
    if "PRIMARY KEY" not in columns or "DEFERRABLE" in columns:
        postgres.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    pawl.pipeline(source_sql(postgres, options=", batch_rows = 7"))
    pawl.run_once()
    assert mirrored(pawl) == rows_of(postgres, "TABLE t")
    assert pawl.status()["sources"][0]["load"]["rows"] == 200

    postgres.execute("DELETE FROM t WHERE v % 5 = 0; UPDATE t SET v = -v WHERE v % 2 = 0")
    if "DEFERRABLE" in columns:
        postgres.execute("UPDATE t SET a = 201 - a")
    pawl.run_once()
    assert mirrored(pawl) == rows_of(postgres, "TABLE t")


def test_quoted_names_and_types_that_pass_through(pawl, postgres):
    table = '"My Schema"."order ""lines"""'
    postgres.execute(f"""
        CREATE SCHEMA "My Schema"; CREATE TYPE mood AS ENUM ('sad', 'fine');
        CREATE TABLE {table} ("Line Id" int PRIMARY KEY, "select" mood, tags text[], span int4range,
            huge numeric(60,5), raw bytea, doc jsonb, plain json, at timestamptz(3), gap interval,
            ratio float8, wide numeric,
            twice int GENERATED ALWAYS AS ("Line Id" * 2) STORED);
        ALTER DATABASE {postgres.value("SELECT current_database()")} SET DateStyle = 'German'""")
    insert = f"""INSERT INTO {table} SELECT %d, 'sad', ARRAY['a,b', NULL, E'\\\\"\\t'], '[1,5)',
        1e50 + 0.5, '\\x00ff', '{{"b": 1, "a": []}}', '{{ "b":1 }}', now(), '-1 day 2 hours', 0.1,
        10::numeric ^ 45"""
    postgres.execute(insert % 1)
    pawl.pipeline(source_sql(postgres, options=f", table = '{table}'"))
    pawl.run_once()
    postgres.execute(insert % 2)
    pawl.run_once()
    expected = [row.rsplit(",", 1)[0] for row in rows_of(postgres, f"TABLE {table}")]
    assert mirrored(pawl) == expected


def test_declared_columns_take_the_servers_key_and_can_be_generated(pawl, postgres):
    postgres.execute("""
        CREATE TABLE t (id int PRIMARY KEY, other point, amount int, body text);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, '(0,0)', 5, repeat('x', 9000)), (2, NULL, 6, 'short')""")
    columns = "amount bigint, body text, size int GENERATED ALWAYS AS (length(body)) STORED"
    pawl.pipeline(source_sql(postgres, columns=columns))
    pawl.run_once()
    postgres.execute("ALTER TABLE t DROP other; UPDATE t SET amount = amount + 1, id = id + 10")
    pawl.run_once()
    assert pawl.query("SELECT id, amount, size FROM t ORDER BY id") == [
        ("11", "6", "9000"),
        ("12", "7", "5"),
    ]


def test_a_value_that_does_not_fit_is_a_bad_record(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, 1)")
    pawl.pipeline(source_sql(postgres))
    pawl.run_once()
    postgres.execute("UPDATE t SET v = 1e60; INSERT INTO t VALUES (2, 2)")
    assert 'column "v"' in pawl.run_once(expect=1).stderr
    assert mirrored(pawl) == ["1,1"]
    pawl.run_once("--set", "on_bad_record=skip")
    assert mirrored(pawl) == ["2,2"]
    assert pawl.query("SELECT source FROM pawl_rejects") == [("t",)]


def test_partitions_and_truncate(pawl, postgres, target):
    postgres.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
        CREATE TABLE high (v text, id int NOT NULL);
        ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
        INSERT INTO t SELECT i, i FROM generate_series(0, 199, 3) i""")
    view = "CREATE MATERIALIZED VIEW sums AS SELECT count(*), sum(id) FROM t;"
    pawl.pipeline(copy_sql(postgres, target, options=", batch_rows = 10") + view)
    pawl.start()
    for change in (
        "UPDATE t SET id = id + 100 WHERE id < 30",
        "CREATE TABLE top PARTITION OF t FOR VALUES FROM (200) TO (300);"
        " INSERT INTO t VALUES (250)",
        "INSERT INTO t VALUES (251); TRUNCATE t; INSERT INTO t VALUES (1, 'a'), (201, 'b')",
    ):
        pawl.wait_until(is_loaded)
        postgres.execute(change)
        wait_for_delivery(pawl, postgres)
        assert rows_of(target, "TABLE t") == rows_of(postgres, "TABLE t") == mirrored(pawl)
        assert mirrored(pawl, "sums") == rows_of(postgres, "SELECT count(*), sum(id) FROM t")


def test_a_file_sink_sees_nothing_of_a_load_but_its_result(pawl, failpoints, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    postgres.execute("INSERT INTO t SELECT i, 0 FROM generate_series(1, 20) i")
    pawl.pipeline(f"""{FAST} {source_sql(postgres, options=", batch_rows = 10")}
        CREATE TABLE log () WITH (connector = 'file', path = 'log');
        INSERT INTO log SELECT * FROM t;""")

    def logged():
        files = sorted((pawl.folder / "log").glob("*.jsonl"))
        lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        return sorted((line["_op"], line["id"], line["v"]) for line in lines)

    failpoints.arm("batch_read", "stop")
    pawl.start()
    failpoints.wait("batch_read")
    postgres.execute("UPDATE t SET v = 1")
    postgres.execute("UPDATE t SET v = 2; DELETE FROM t WHERE id > 19")
    failpoints.disarm("batch_read")
    wait_for_delivery(pawl, postgres)
    loaded = [("+I", i, 2) for i in range(1, 20)]
    assert logged() == loaded

    pawl.stop()
    postgres.execute(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
        " WHERE database = current_database()"
    )
    postgres.execute("DELETE FROM t WHERE id = 1; UPDATE t SET v = 3 WHERE id = 2")
    pawl.command("reload", "t", "--force")
    pawl.run_once()
    assert logged() == sorted([*loaded, ("-D", 1, 2), ("-U", 2, 2), ("+U", 2, 3)])


def test_nobody_sees_half_of_a_transaction_that_outgrows_memory(pawl, failpoints, postgres, target):
    """The transaction takes from one table and gives to the other."""
    rows = 15000
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v int, pad text)")
    postgres.execute("CREATE TABLE u (id int PRIMARY KEY, v int); INSERT INTO u VALUES (1, 0)")
    views = "CREATE MATERIALIZED VIEW sums AS SELECT count(*) FROM t; SET memory = '128MB';"
    pawl.pipeline(copy_sql(postgres, target) + copy_sql(postgres, target, "u") + views)
    pawl.start()
    wait_for_delivery(pawl, postgres)
    checkpoint = pawl.status()["checkpoint"]["id"]
    failpoints.arm("transaction_cut", "stop", 24)
    postgres.execute(f"""UPDATE u SET v = {rows};
        INSERT INTO t SELECT i, 1, repeat('p', 1900) FROM generate_series(1, {rows}) i""")
    failpoints.wait("transaction_cut", 25)
    pawl.wait_until(lambda now: now["sources"][0]["records"] > rows * 0.9)
    pawl.wait_until(
        lambda now: now["checkpoint"]["id"] > checkpoint and now["keys"]["dirty"] < rows / 2
    )

    def assert_unseen():
        assert target.value("SELECT (SELECT count(*) FROM t) + (SELECT v FROM u)") == 0
        assert [entry["row"] for entry in pawl.tail("sums")] == [{"count": 0}]

    assert_unseen()
    pawl.kill()
    assert_unseen()
    assert "only a part" in pawl.command("query", "TABLE sums", expect=1).stderr

    failpoints.arm("transaction_cut", "stop")
    pawl.start()
    failpoints.wait("transaction_cut")
    query = pawl.spawn("query", "SELECT * FROM sums", "--format", "csv")
    assert_unseen()
    failpoints.disarm("transaction_cut")
    assert query.wait().stdout == f"count\n{rows}\n"
    wait_for_delivery(pawl, postgres)
    assert target.value("SELECT (SELECT count(*) FROM t) + (SELECT v FROM u)") == 2 * rows
    assert pawl.tail("sums")[-1]["row"] == {"count": rows}
    assert pawl.status()["sources"][0]["records"] == rows


def test_the_slot_advances_while_only_other_tables_change(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    pawl.pipeline(FAST + source_sql(postgres))
    pawl.start()
    slot = pawl.wait_until(is_loaded)["sources"][0]["slot"]["name"]
    postgres.execute("CREATE TABLE other AS SELECT generate_series(1, 50000)")
    lsn = postgres.value("SELECT pg_current_wal_lsn()")
    passed = f"""SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots
        WHERE slot_name = '{slot}'"""
    wait_for(lambda: postgres.value(passed))
    pawl.wait_until(lambda now: now["sources"][0]["slot"]["wal_bytes"] > 0)
    said = pawl.stop().stderr
    assert slot in said
    assert "pawl drop" in said


def test_an_added_column_flows_on_to_a_copy(pawl, failpoints, postgres, target):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 30)"
    )
    pawl.pipeline(copy_sql(postgres, target, options=", batch_rows = 10"))
    failpoints.arm("batch_read", "fail", 1)
    pawl.start()
    failpoints.wait("batch_read", 2)
    postgres.execute("INSERT INTO t VALUES (0)")
    postgres.execute(
        "ALTER TABLE t ADD during int DEFAULT 7; UPDATE t SET during = 8 WHERE id = 25"
    )
    failpoints.disarm("batch_read")
    wait_for_delivery(pawl, postgres)
    postgres.execute("ALTER TABLE t ADD quiet text[] DEFAULT '{a,b}'")
    wait_for(lambda: rows_of(target, "TABLE t") == rows_of(postgres, "TABLE t"))

    pawl.stop()
    postgres.execute("INSERT INTO t VALUES (40)")
    postgres.execute(
        "ALTER TABLE t ADD later int DEFAULT 1; ALTER TABLE t ALTER later SET DEFAULT 2"
    )
    postgres.execute("INSERT INTO t VALUES (41)")
    pawl.run_once()
    assert rows_of(target, "TABLE t") == rows_of(postgres, "TABLE t")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("ALTER TABLE t DROP v", '"v" was dropped'),
        ("ALTER TABLE t ALTER v TYPE bigint USING v * 2", "from integer to bigint"),
        ("ALTER TABLE t ADD r float8 DEFAULT random()", "values that the server does not send"),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, v)", "key was changed"),
        ("ALTER TABLE t ALTER v TYPE int USING v * 100", "may have been rewritten"),
        (
            "ALTER TABLE t DETACH PARTITION low; INSERT INTO low VALUES (2, 2);"
            " ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
            "detached or dropped",
        ),
        (
            "BEGIN; CREATE TABLE new (LIKE t); SAVEPOINT a; INSERT INTO new VALUES (30, 1);"
            " ALTER TABLE t ATTACH PARTITION new FOR VALUES FROM (30) TO (40); COMMIT",
            "with rows was attached",
        ),
        ("TRUNCATE low", "partitions were truncated"),
        ("DROP TABLE low", "detached or dropped"),
        (
            "ALTER TABLE t ATTACH PARTITION top FOR VALUES FROM (20) TO (30)",
            "with rows was attached",
        ),
    ],
)
def test_any_other_change_is_a_problem_until_a_reload(pawl, postgres, target, change, words):
    postgres.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
        CREATE TABLE top (LIKE t); INSERT INTO top VALUES (25, 1);
        INSERT INTO t VALUES (1, 1), (11, 1)""")
    pawl.pipeline(copy_sql(postgres, target))
    pawl.run_once()
    postgres.execute(change)
    postgres.execute("UPDATE t SET id = 12 WHERE id = 11")
    said = pawl.run_once(expect=1).stderr
    assert words in said
    assert "pawl reload t --force" in said

    pawl.start()
    pawl.wait_until(lambda now: has_problem(now, words))
    target.execute("DROP TABLE t")
    pawl.command("reload", "t", "--force")
    pawl.wait_until(lambda now: not now["problems"])
    wait_for_delivery(pawl, postgres)
    assert rows_of(target, "TABLE t") == rows_of(postgres, "TABLE t")


def test_harmless_changes_are_no_problem(pawl, postgres, target):
    postgres.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 1);
        ALTER TABLE t ADD w int DEFAULT 3""")
    pawl.pipeline(copy_sql(postgres, target))
    pawl.run_once()
    with connect(postgres.url) as earlier:
        earlier.execute("BEGIN; SELECT pg_current_xact_id()")
        postgres.execute("CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)")
        earlier.execute("INSERT INTO t VALUES (11, 1); COMMIT")
    for change in ("VACUUM FULL t", "ALTER TABLE t ALTER v SET DEFAULT 2", "CREATE INDEX ON t (v)"):
        postgres.execute(change)
        postgres.execute("UPDATE t SET v = v + 1")
        pawl.run_once()
    assert rows_of(target, "TABLE t") == rows_of(postgres, "TABLE t")


def test_a_new_partition_without_a_key_can_still_be_updated(pawl, postgres):
    postgres.execute("""
        CREATE TABLE t (id int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        ALTER TABLE low REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)""")
    pawl.pipeline(source_sql(postgres))
    pawl.run_once()
    postgres.execute("UPDATE t SET id = 2")
    pawl.run_once()
    assert mirrored(pawl) == ["2"]
    postgres.execute("CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)")
    postgres.execute("INSERT INTO t VALUES (11); UPDATE t SET id = id + 1")
    assert "a partition was added" in pawl.run_once(expect=1).stderr
    pawl.command("reload", "t", "--force")
    run_fixes(postgres, pawl.run_once(expect=1).stderr)
    pawl.run_once()
    assert mirrored(pawl) == ["12", "3"]


def test_a_new_copy_leaves_a_targets_rows_alone(pawl, postgres, target):
    for database, row in ((postgres, 1), (target, 99)):
        database.execute(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES ({row})")
    view = "CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t;"
    pawl.pipeline(source_sql(postgres) + view)
    pawl.run_once()
    pawl.pipeline(copy_sql(postgres, target) + view)
    assert "--force" in pawl.run_once("--rebuild", "t", expect=1).stderr
    assert rows_of(target, "TABLE t") == ["99"]
    pawl.command("reload", "t", "--force")
    pawl.run_once()
    assert rows_of(target, "TABLE t") == ["1"]


def test_force_replaces_only_the_table_that_it_names(pawl, postgres, target):
    for name in "abc":
        postgres.execute(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
    for name in "bc":
        target.execute(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (99)")
    pawl.pipeline("".join(copy_sql(postgres, target, name) for name in "abc"))
    for name in "bc":
        assert f"pawl reload {name} --force" in pawl.run_once(expect=1).stderr
        assert rows_of(target, f"TABLE {name}") == ["99"]
        pawl.command("reload", name, "--force")
    pawl.run_once()
    assert rows_of(target, "TABLE a UNION ALL TABLE b UNION ALL TABLE c") == ["1"] * 3


def test_a_dropped_table_holds_no_other_up(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
    pawl.pipeline(FAST + source_sql(postgres) + source_sql(postgres, "u"))
    pawl.start()
    pawl.wait_until(is_loaded)
    postgres.execute("DROP TABLE u; INSERT INTO t VALUES (1)")
    pawl.wait_until(lambda now: has_problem(now, "public.u was dropped"))
    pawl.wait_for_rows("TABLE t", [("1",)])
    pawl.stop()
    pawl.pipeline(source_sql(postgres))
    pawl.run_once("--remove", "u")


def run_fixes(database: Database, said: str) -> None:
    fixes = said.split("run there:")[1].splitlines()[0]
    for statement in fixes.replace("(then restart the server)", "").split(";")[:-1]:
        database.execute(statement)


def test_the_printed_statements_make_a_server_ready_for_a_plain_role(pawl):
    with Server(wal_level="replica") as server, server.database() as admin:
        admin.execute("""
            CREATE ROLE reader LOGIN PASSWORD 'open sesame'; CREATE ROLE app; CREATE SCHEMA s;
            CREATE TABLE s.t (id int PRIMARY KEY DEFERRABLE); INSERT INTO s.t VALUES (1), (2);
            ALTER TABLE s.t OWNER TO app, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            CREATE UNLOGGED TABLE s.u (id int PRIMARY KEY);
            ALTER TABLE s.u REPLICA IDENTITY NOTHING""")
        reader = Database(
            admin.url.replace(f"postgres:{server.password}", "reader:open%20sesame"), None
        )
        pawl.pipeline(
            source_sql(reader, "t", options=", table = 's.t'")
            + source_sql(reader, "u", options=", table = 's.u'")
        )
        said = pawl.command("run", "pipeline.sql", expect=1).stderr
        for words in (
            "wal_level = logical",
            "REPLICATION",
            "s.t REPLICA IDENTITY FULL",
            "BYPASSRLS",
        ):
            assert words in said
        assert "is not ready" in pawl.check(expect=1).stderr
        assert admin.value("SELECT count(*) FROM pg_publication") == 0
        admin.execute("UPDATE s.t SET id = id")

        run_fixes(admin, said)
        del server.settings["wal_level"]
        server.stop()
        server.start()
        admin.reconnect()
        run_fixes(admin, pawl.run_once(expect=1).stderr)
        assert "sesame" not in pawl.run_once().stderr + said
        admin.execute(
            "UPDATE s.t SET id = 3 - id; DELETE FROM s.t WHERE id = 1; UPDATE s.u SET id = 1"
        )
        pawl.run_once()
        assert mirrored(pawl) == ["2"]


def test_generated_columns_do_not_break_updates_on_the_newest_server(pawl):
    with Server(newest=True) as server, server.database() as source:
        source.execute("""
            CREATE TABLE t (v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
            CREATE TABLE u (v int, twice int GENERATED ALWAYS AS (v * 2) VIRTUAL);
            ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE u REPLICA IDENTITY FULL;
            INSERT INTO t VALUES (1)""")
        pawl.pipeline(source_sql(source, "u"))
        assert "virtual column" in pawl.check(expect=1).stderr
        pawl.pipeline(source_sql(source))
        pawl.run_once()
        source.execute("UPDATE t SET v = 2")
        pawl.run_once()
        assert mirrored(pawl) == ["2"]


def test_a_load_outlasts_the_servers_transaction_timeout(pawl, failpoints):
    """The row fills a parcel, so the loader stops while its one transaction is open."""
    with Server(newest=True) as server, server.database() as source:
        name = source.value("SELECT current_database()")
        source.execute(f"""
            CREATE TABLE t (v text); ALTER TABLE t REPLICA IDENTITY FULL;
            INSERT INTO t VALUES (repeat('x', 600000));
            ALTER DATABASE {name} SET transaction_timeout = '1s'""")
        pawl.pipeline(FAST + source_sql(source))
        failpoints.arm("batch_read", "stop")
        pawl.start()
        failpoints.wait("batch_read")
        overdue = """FROM pg_stat_activity
            WHERE query LIKE 'COPY %' AND xact_start < now() - interval '2s'"""
        wait_for(lambda: source.value(f"SELECT count(*) {overdue}"))
        failpoints.disarm("batch_read")
        pawl.wait_until(is_loaded)
        assert pawl.query_csv("SELECT length(v) FROM t").splitlines()[1:] == ["600000"]


def test_a_load_waits_for_a_commit_that_has_not_taken_effect(pawl):
    """A commit that waits for a standby is in the WAL, and no snapshot sees it."""
    with Server() as server, server.database() as source:
        source.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
        pawl.pipeline(FAST + source_sql(source))
        pawl.run_once()
        name = source.value("SELECT current_database()")
        source.execute(f"ALTER DATABASE {name} SET synchronous_commit = local")
        source.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        server.stop()
        server.start()
        source.reconnect()
        with connect(source.url) as writer:
            writer.pgconn.send_query(b"SET synchronous_commit = on; INSERT INTO u VALUES (1)")
            waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            wait_for(lambda: source.value(f"SELECT count(*) {waiting}"))
            pawl.pipeline(FAST + source_sql(source) + source_sql(source, "u"))
            pawl.start()
            pawl.wait_until(lambda now: has_problem(now, "waits for a transaction"))
            source.execute(f"SELECT pg_cancel_backend(pid) {waiting}")
            pawl.wait_until(is_loaded)
            while writer.pgconn.get_result():
                pass
        assert mirrored(pawl, "u") == ["1"]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ('CREATE TABLE t () WITH (url = "postgres://u:secret@h/d)', "unterminated"),
        ("CREATE TABLE t () WITH (connector = 'postgres')", "needs the option url"),
        (
            "CREATE TABLE t () WITH (connector = 'postgres', url = 'URL', rows = 1)",
            'no option "rows"',
        ),
        ("CREATE TABLE t () WITH (connector = 'postgres', url = 'URL', batch_rows = 0)", "above 0"),
        (
            "CREATE TABLE t () WITH (connector = 'postgres', url = 'postgres://u:se/cret@h/d')",
            "%2F",
        ),
        (
            "CREATE TABLE t () WITH (connector = 'postgres', url = 'postgres://u:se@cret@h/d')",
            "%40",
        ),
        ("CREATE TABLE t () WITH (connector = 'postgres', url = 'u:secret')", "not a valid"),
        ("CREATE TABLE nowhere () WITH (connector = 'postgres', url = 'URL')", "there is no table"),
        ("CREATE TABLE t (x int) WITH (connector = 'postgres', url = 'URL')", 'no column "x"'),
        (
            "CREATE TABLE t (v int PRIMARY KEY) WITH (connector = 'postgres', url = 'URL')",
            "the key of",
        ),
        (
            "CREATE TABLE t () WITH (connector = 'postgres', url = 'URL');"
            " CREATE TABLE s () WITH (connector = 'sqlite', path = 's.db');"
            " INSERT INTO s SELECT v FROM t",
            "have no key",
        ),
    ],
)
def test_a_wrong_pipeline_is_explained(pawl, postgres, sql, words):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    pawl.pipeline(sql.replace("'URL'", f"'{postgres.url}'"))
    result = pawl.run_once(expect=None)
    assert result.returncode in (1, 2)
    assert words in result.stderr
    assert "cret" not in result.stderr


def test_stored_columns_outlast_the_servers_until_a_rebuild(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pawl.pipeline(f"-- was: {postgres.url}\n{source_sql(postgres)}")
    pawl.run_once()
    assert b"postgresql://" not in (pawl.state / "checkpoint").read_bytes()
    postgres.execute("ALTER TABLE t ADD v int DEFAULT 5; INSERT INTO t VALUES (2)")
    pawl.run_once()
    assert mirrored(pawl) == ["1", "2"]
    pawl.run_once("--rebuild", "t")
    assert mirrored(pawl) == ["1,5", "2,5"]
    assert postgres.value("SELECT count(*) FROM pg_publication") == 1


def test_an_edit_does_not_resend_rows_unasked(pawl, postgres, target):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    view = "CREATE MATERIALIZED VIEW {} AS SELECT count(*) FROM {};"
    pipeline = copy_sql(postgres, target) + view.format("first", "t")
    pawl.pipeline(pipeline)
    pawl.run_once()
    target.execute("UPDATE t SET id = 0")  # a load would put that right
    pawl.pipeline(pipeline + view.format("second", "t"))
    pawl.run_once()
    assert mirrored(pawl, "second") == ["1"]
    pipeline = copy_sql(postgres, target)
    pawl.pipeline(pipeline)
    pawl.run_once("--remove", "first", "--remove", "second")

    postgres.execute("INSERT INTO t VALUES (2)")
    pipeline += view.format("third", "t")
    pawl.pipeline(pipeline)
    pawl.run_once()
    assert mirrored(pawl, "third") == ["2"]

    postgres.execute("INSERT INTO t VALUES (3)")
    pawl.pipeline(f"""{pipeline}
        CREATE TABLE more () WITH (connector = 'postgres', url = '{target.url}');
        INSERT INTO more SELECT * FROM t;""")
    pawl.run_once()
    postgres.execute("DELETE FROM t WHERE id = 2")
    pawl.run_once()
    assert mirrored(pawl, "third") == ["2"]
    ids = "SELECT array_agg(id ORDER BY id) FROM {}"
    assert (target.value(ids.format("t")), target.value(ids.format("more"))) == ([0, 3], [1, 3])

    pawl.command("reload", "t", "--force")
    pawl.run_once()
    assert target.value(ids.format("t")) == [1, 3]
    pawl.verify()


def test_a_handler_starts_from_the_loaded_rows(pawl, failpoints, postgres):
    postgres.execute("""CREATE TABLE t (k text PRIMARY KEY, orders text, at timestamptz);
        INSERT INTO t VALUES ('a', 'say old', '2026-01-01')""")
    pawl.pipeline(f"""{FAST} {source_sql(postgres, options=", event_time = 'at'")}
        CREATE TABLE said (k text, said text) WITH (handler = 'obey', input = 't', key = 'k',
            library = '{BINARY.with_name("test_handlers.so")}')""")
    failpoints.arm("batch_read", "stop")
    pawl.start()
    failpoints.wait("batch_read")
    postgres.execute("UPDATE t SET orders = 'say between'")
    postgres.execute("UPDATE t SET orders = 'say loaded'")
    failpoints.disarm("batch_read")
    pawl.wait_until(is_loaded)
    postgres.execute("INSERT INTO t VALUES ('b', 'say live', '2026-01-02')")
    pawl.wait_for_rows("TABLE said", [("a", "loaded"), ("b", "live")])


def test_drop_refuses_another_database(pawl, postgres, target):
    for database in (postgres, target):
        database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    pawl.pipeline(source_sql(postgres))
    pawl.run_once()
    pawl.pipeline(source_sql(target))
    assert "not the database that was loaded" in pawl.run_once(expect=1).stderr
    assert "no source given" in pawl.command("drop", "--yes", expect=2).stderr
    pawl.pipeline(source_sql(postgres))
    pawl.command("drop", "--yes")
    assert postgres.value("SELECT count(*) FROM pg_publication") == 0
    assert not pawl.state.exists()
