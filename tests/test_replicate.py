"""The commands replicate, reload and drop, and init with a URL."""

import os
import pty
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

import pytest

from support.pawl import Argument, Pawl, Result, wait_for
from support.postgres import Database, Server

SHOP = """
CREATE SCHEMA sales;
CREATE TABLE orders (id serial PRIMARY KEY, amount numeric(8,2));
CREATE TABLE sales.accounts (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text);
INSERT INTO orders (amount) SELECT i / 4.0 FROM generate_series(1, 1200) i;
INSERT INTO sales.accounts (name) VALUES ('ann'), ('bob');
"""
OFTEN = "--set=checkpoint_interval=20ms"
SECRET = "hunter2"
NOWHERE = f"postgres://me:{SECRET}@127.0.0.1:1/shop"


@pytest.fixture
def source(pawl: Pawl, postgres: Database) -> Iterator[Database]:
    postgres.execute(SHOP)
    yield postgres
    password = postgres.connection.info.password.encode()
    stored = [path for path in pawl.state.rglob("*") if path.is_file()]
    assert [path for path in stored if password in path.read_bytes()] == []


@pytest.fixture
def target(postgres_server: Server) -> Iterator[Database]:
    with postgres_server.database() as database:
        yield database


def command(pawl: Pawl, source: Database, *arguments: Argument, expect: int = 0) -> Result:
    result = pawl.command(*arguments, expect=expect)
    assert source.connection.info.password not in result.stdout + result.stderr
    return result


def once(pawl: Pawl, source: Database, target: str, *options: str, expect: int = 0) -> Result:
    return command(pawl, source, "replicate", source.url, target, "--once", *options, expect=expect)


def counts(result: Result) -> dict[str, tuple[int, int]]:
    lines = re.findall(r"^(.*?) +(\d+) +(\d+)(?:  differs)?$", result.stdout, re.MULTILINE)
    return {name: (int(here), int(there)) for name, here, there in lines}


def assert_same(source: Database, target: Database, *tables: str) -> None:
    for query in (f"TABLE {table} ORDER BY 1" for table in tables):
        assert target.copy_csv(query) == source.copy_csv(query)


def slots(source: Database) -> list[str]:
    query = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    return [name for (name,) in source.execute(query)]


def sqlite_contents(pawl: Pawl) -> dict[str, list[int]]:
    """The first column of each of the user's tables."""
    with closing(sqlite3.connect(pawl.folder / "copy.db")) as copy:
        names = "SELECT name, printf('\"%w\"', name) FROM sqlite_master WHERE type = 'table'"
        return {
            name: [row[0] for row in copy.execute(f"SELECT * FROM {quoted}")]
            for name, quoted in copy.execute(names).fetchall()
            if name not in ("_pawl_ledger", "_pawl_copies")
        }


# replicate


def test_a_cut_over_sets_sequences_and_prints_counts(pawl, source, target):
    source.execute("""
        CREATE SCHEMA tickets;
        CREATE SEQUENCE tickets.number INCREMENT 10 START 100;
        CREATE SEQUENCE unused START 5;
        SELECT nextval('tickets.number');
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (parent);
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO heir VALUES (1); INSERT INTO parted VALUES (1)""")
    once(pawl, source, target.url)
    source.execute("INSERT INTO orders DEFAULT VALUES; DELETE FROM orders WHERE id > 1000")
    result = once(pawl, source, target.url)
    assert counts(result) == {
        "public.heir": (1, 1),
        "public.orders": (1000, 1000),
        "public.parent": (0, 0),
        "public.parted": (1, 1),
        "sales.accounts": (2, 2),
    }
    assert "differ" not in result.stdout + result.stderr
    assert_same(source, target, "orders", "sales.accounts")
    for next_value in (
        "INSERT INTO orders DEFAULT VALUES RETURNING id",
        "INSERT INTO sales.accounts DEFAULT VALUES RETURNING id",
        "SELECT nextval('tickets.number') + nextval('tickets.number')",
        "SELECT nextval('unused')",
    ):
        assert target.value(next_value) == source.value(next_value)


def test_counts_that_differ_are_pointed_out_and_a_reload_mends_them(pawl, source, target):
    once(pawl, source, target.url)
    target.execute("DELETE FROM orders WHERE id = 1")
    result = once(pawl, source, target.url)
    assert re.search(r"^public.orders +1200 +1199  differs$", result.stdout, re.MULTILINE)
    assert "pawl reload" in result.stderr
    assert "--force" in pawl.command("reload", "orders", expect=None).stderr
    assert "nothing" in pawl.command("reload", "nothing", "--force", expect=2).stderr
    assert "public.orders" in pawl.command("reload", "orders", "--force").stdout
    assert counts(once(pawl, source, target.url))["public.orders"] == (1200, 1200)


def test_it_follows_changes_and_shows_them_in_status(pawl, source, target):
    run = pawl.spawn("replicate", source.url, target.url, OFTEN)
    pawl.wait_until(lambda now: now["sources"] and now["state"] == "running")
    source.execute("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)")
    source.execute("UPDATE sales.accounts SET name = 'eve' WHERE id = 1")
    wait_for(lambda: target.value("SELECT to_regclass('sales.accounts')"))
    wait_for(lambda: target.value("SELECT count(*) FROM sales.accounts WHERE name = 'eve'"))
    wait_for(lambda: "public.later" in run.stderr, lambda: run.stderr)

    shown = pawl.command("status", expect=None).stdout
    [slot] = slots(source)
    assert re.search(r"^Source +public.orders: .*\n +loaded: 1,200 rows$", shown, re.MULTILINE)
    assert len(re.findall(rf"^Slot +{slot}: holds [\d.]+ MB of WAL$", shown, re.MULTILINE)) == 1
    assert re.search(r"^Sink +copy of public.orders: \d+ batch\w* delivered", shown, re.MULTILINE)
    stopped = run.stop()
    assert slot in stopped.stderr and "pawl drop" in stopped.stderr
    assert source.connection.info.password not in shown + stopped.stderr
    assert counts(once(pawl, source, target.url))["public.later"] == (1, 1)


def test_a_cut_over_that_is_stopped_early_claims_nothing(pawl, failpoints, source):
    failpoints.arm("sqlite_sink_before_commit", "fail")
    run = pawl.spawn("replicate", source.url, "sqlite:copy.db", "--once")
    failpoints.wait("sqlite_sink_before_commit")
    result = run.stop()
    assert result.stdout == "" and "before the copy was finished" in result.stderr


def test_tables_narrows_it_and_can_change_between_runs(pawl, source, target):
    source.execute('CREATE TABLE "a,b" (id int PRIMARY KEY); CREATE SEQUENCE other')
    first = once(pawl, source, target.url, "--tables", 'orders, "a,b",public.orders')
    assert list(counts(first)) == ["public.orders", 'public."a,b"']
    assert target.value("SELECT count(*) FROM pg_class WHERE relname IN ('accounts', 'other')") == 0
    source.execute("DELETE FROM orders")
    second = once(pawl, source, target.url, "--tables=sales.accounts", '--tables="a,b"')
    assert list(counts(second)) == ["sales.accounts", 'public."a,b"']
    assert "public.orders is no longer copied" in second.stderr
    assert target.value("SELECT count(*) FROM orders") == 1200
    assert {each["name"] for each in pawl.status()["sources"]} == {"sales.accounts", "public.a,b"}


def test_a_table_that_is_gone_from_the_source_leaves_the_state(pawl, source):
    once(pawl, source, "sqlite:copy.db")
    source.execute("DROP TABLE orders; INSERT INTO sales.accounts DEFAULT VALUES")
    result = once(pawl, source, "sqlite:copy.db")
    assert "public.orders is no longer copied" in result.stderr
    assert counts(result) == {"sales.accounts": (3, 3)}
    assert len(sqlite_contents(pawl)["orders"]) == 1200
    assert "no longer" not in once(pawl, source, "sqlite:copy.db").stderr


def test_awkward_names_stay_apart_and_stay_text(pawl, postgres, target):
    long = "é" * 31
    tables = {
        f'public."{long}1"': f"{long}1",
        f'public."{long}2"': f"{long}2",
        'public."Case"': "Case",
        'public."case"': "case_2",
        '"a.b".c': "a.b.c_2",
        'a."b.c"': "a.b.c",
        'public."it\'s ""${HOME}"""': 'it\'s "${HOME}"',
        "public.sqlite_master": "_sqlite_master",
    }
    postgres.execute('CREATE SCHEMA a; CREATE SCHEMA "a.b"')
    for number, table in enumerate(tables):
        postgres.execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
        postgres.execute(f"INSERT INTO {table} VALUES ({number})")
    for _ in range(2):
        once(pawl, postgres, "sqlite:copy.db")
    assert sqlite_contents(pawl) == {name: [n] for n, name in enumerate(tables.values())}
    once(pawl, postgres, target.url, "--state=other")
    assert_same(postgres, target, *tables)
    assert "${" in once(pawl, postgres, target.url, "--print", expect=2).stderr

    postgres.execute('CREATE TABLE "CASE" (id int PRIMARY KEY); INSERT INTO "CASE" VALUES (99)')
    once(pawl, postgres, "sqlite:copy.db")
    contents = sqlite_contents(pawl)
    assert (contents["Case"], contents["case_2"], contents["CASE_3"]) == ([2], [3], [99])


def test_it_lists_what_it_does_not_copy(pawl, source, target):
    def omissions(result: Result) -> list[str]:
        return re.findall(r"not copied: (.*)", result.stderr)

    assert omissions(once(pawl, source, target.url)) == []
    source.execute("""
        CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
        CREATE MATERIALIZED VIEW kept AS SELECT 1;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER touched BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE POLICY open ON orders USING (true);
        GRANT SELECT ON orders TO PUBLIC;
        SELECT lo_create(4242)""")
    source.execute(";".join(f"CREATE VIEW v{number} AS SELECT 1" for number in range(7)))
    anywhere = [
        "public.scratch, which is unlogged",
        "views (v0, v1, v2, v3, v4 and 2 more)",
        "materialized views (kept)",
        "functions (touch)",
        "triggers (touched on orders)",
        "policies (open on orders)",
        "grants (on orders)",
        "large objects (4242)",
    ]
    assert omissions(once(pawl, source, target.url)) == anywhere
    source.execute("CREATE INDEX by_amount ON orders (amount)")
    source.execute("ALTER TABLE orders ADD twice numeric GENERATED ALWAYS AS (2 * amount) STORED")
    assert omissions(once(pawl, source, "sqlite:copy.db", "--state=other")) == [
        *anywhere,
        "indexes (by_amount)",
        "generated columns (orders.twice)",
        "defaults (orders.id)",
        "sequences (orders_id_seq, sales.accounts_id_seq)",
    ]
    assert "SET LOGGED" in once(pawl, source, target.url, "--tables=scratch", expect=1).stderr


def test_print_gives_a_pipeline_that_runs_and_changes_nothing(pawl, source, target):
    printed = command(pawl, source, "replicate", source.url, target.url, "--print").stdout
    assert not pawl.state.exists() and slots(source) == []
    assert "PGPASSWORD" in printed
    pawl.pipeline(printed)
    pawl.run_once(env={"PGPASSWORD": source.connection.info.password})
    assert_same(source, target, "orders", "sales.accounts")
    source.execute("DELETE FROM orders WHERE id > 1")
    assert counts(once(pawl, source, target.url))["public.orders"] == (1, 1)


def test_a_wrong_start_leaves_nothing_behind(pawl, source, target):
    password = source.connection.info.password
    for source_url, target_url, option, status, message in (
        (source.url, source.url + "?connect_timeout=9", OFTEN, 2, "the same database"),
        (source.url, target.url.replace(password, SECRET), OFTEN, 1, "authentication failed"),
        (source.url.replace(password, SECRET), target.url, OFTEN, 1, "authentication failed"),
        (target.url, source.url, OFTEN, 1, "no tables to copy"),
        (source.url, target.url, "--set=memory=1", 2, "memory"),
        (source.url, target.url, "--tables=orders,", 2, "empty name"),
        (source.url, target.url, "--tables=odrers", None, "odrers"),
    ):
        result = pawl.command("replicate", source_url, target_url, option, expect=status)
        assert message in result.stderr and result.returncode != 0
        assert SECRET not in result.stderr and password not in result.stderr
        assert not pawl.state.exists() and slots(source) == []


def test_the_state_of_something_else_is_not_taken_over(pawl, source, target):
    pawl.pipeline("CREATE TABLE mine (id int PRIMARY KEY);")
    pawl.run_once("--state=other")
    assert "another pipeline" in once(pawl, source, target.url, "--state=other", expect=2).stderr

    once(pawl, source, "sqlite:copy.db")
    target.execute("CREATE TABLE unrelated (id int PRIMARY KEY)")
    assert "none of the tables" in once(pawl, target, "sqlite:copy.db", expect=2).stderr
    assert "another pipeline" in once(pawl, source, target.url, expect=2).stderr
    assert counts(once(pawl, source, "sqlite:copy.db"))["public.orders"] == (1200, 1200)


def test_a_restart_waits_for_a_source_that_is_down(pawl):
    with Server() as server, server.database() as source:
        source.execute(SHOP)
        arguments = ["replicate", source.url, "sqlite:copy.db", "--tables=sales.accounts", OFTEN]
        pawl.command(*arguments, "--once")
        source.execute("INSERT INTO sales.accounts DEFAULT VALUES")
        server.stop()
        assert "127.0.0.1" in pawl.command(*arguments, "--once", expect=1).stderr
        pawl.command(*arguments, "--state=new", expect=1)
        run = pawl.spawn(*arguments)
        pawl.wait_until(lambda now: now["state"] not in ("stopped", "failed") and now["problems"])
        server.start()
        wait_for(lambda: sqlite_contents(pawl) == {"sales.accounts": [1, 2, 3]})
        assert server.password not in run.stop().stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "{url}",
        "replicate {url}",
        "replicate {url} {url} {url}",
        "replicate {url} copy.db",
        "replicate {url} sqlite:",
        "replicate {url} sqlite://copy.db",
        "replicate {url} mysql://me:{secret}@host/shop",
        "replicate postgres://me:{secret}@x@host/shop sqlite:copy.db",
        "replicate --set {url} {url} sqlite:copy.db",
        "replicate --tables={url} {url} sqlite:copy.db",
        "replicate --source:{url} {url} sqlite:copy.db",
        "replicate {url} sqlite:copy.db {secret}@host/shop",
        "replicate {url} sqlite:copy.db --print --set=workers=1",
        "status --state {url}",
        "run {url}",
        "reload {url}",
        "help {url}",
        "drop {url}",
        "init mysql://me:{secret}@host/shop",
        "init postgres://me:{secret}%zz@host/shop",
    ],
)
def test_wrong_usage_repeats_no_url(pawl, arguments):
    result = pawl.command(*arguments.format(url=NOWHERE, secret=SECRET).split(), expect=2)
    error, hint = result.stderr.splitlines()
    assert error.startswith("pawl: ") and hint.startswith("hint: ")
    assert SECRET not in result.stdout + result.stderr
    assert list(pawl.folder.iterdir()) == []


# drop


def test_drop_lists_asks_and_removes_even_after_the_tables_are_gone(pawl, source, target):
    once(pawl, source, target.url)
    [slot] = slots(source)
    source.execute("DROP TABLE orders, sales.accounts")
    arguments = ["drop", source.url, target.url]
    assert "SOURCE_URL" in pawl.command("drop", "--yes", expect=None).stderr
    refused = command(pawl, source, *arguments, expect=2)
    assert slot in refused.stdout and str(pawl.state) in refused.stdout
    assert "--yes" in refused.stderr

    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        assert slots(source) == [slot] and pawl.state.exists()
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal, "rb") as stdin:
            keys.write(answer)
            assert "[y/N]" in pawl.command(*arguments, expect=status, stdin=stdin).stderr
    assert slots(source) == [] and not pawl.state.exists()
    assert source.value("SELECT count(*) FROM pg_publication") == 0
    assert target.value("SELECT count(*) FROM orders") == 1200
    assert target.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'pawl'") == 0


def test_drop_leaves_a_running_replica_alone(pawl, source):
    run = pawl.spawn("replicate", source.url, "sqlite:copy.db")
    pawl.wait_until(lambda now: now["sources"] and now["state"] == "running")
    arguments = ["drop", source.url, "sqlite:copy.db", "--yes"]
    assert str(run.pid) in command(pawl, source, *arguments, expect=1).stderr
    assert len(slots(source)) == 1
    run.stop()
    command(pawl, source, *arguments)
    assert slots(source) == []


# init


def test_init_gives_a_pipeline_that_runs(pawl, source):
    source.execute("""
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE "select" ("Key" uuid PRIMARY KEY, mood mood, tags int[], price numeric(6,2));
        CREATE TABLE row_counts (id int PRIMARY KEY);
        CREATE TABLE pawl_rejects (id int PRIMARY KEY);
        CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
        INSERT INTO "select" VALUES (gen_random_uuid(), 'calm', '{1,2}', 1.5)""")
    starter = command(pawl, source, "init", source.url).stdout
    assert "amount numeric(8,2)" in starter and "public.scratch is left out" in starter
    assert not pawl.state.exists() and slots(source) == []
    pawl.pipeline(starter)
    pawl.env["PGPASSWORD"] = source.connection.info.password
    pawl.check()
    pawl.run_once()
    assert pawl.query("SELECT * FROM row_counts") == [("1200",)]
    assert pawl.query_csv('SELECT * FROM "select"') == source.copy_csv('TABLE "select"')
    pawl.command("drop", "pipeline.sql", "--yes")
    assert slots(source) == []
