"""Query results in PostgreSQL tables. The server computes the expected rows from the same input."""

import random
import re
import shutil
from pathlib import Path

import pytest

from support.failpoints import Failpoints
from support.pawl import Pawl, wait_for
from support.postgres import Database, connect
from support.targets import plain_role, rows_of, wait_for_problem

COLUMNS = "id bigint, region text, shop text, amount numeric"
TOTALS = "SELECT region, shop, count(*) AS n, sum(amount) AS total FROM sales GROUP BY region, shop"


class Sales:
    """A source file, and a table in the server with the same rows."""

    def __init__(self, pawl: Pawl, postgres: Database) -> None:
        self.pawl, self.postgres = pawl, postgres
        self.is_keyed = False
        postgres.execute(f"CREATE TABLE arrivals (place serial, {COLUMNS})")
        pawl.write("sales.csv", "id,region,shop,amount\n")

    def pipeline(self, query: str, options: str = "", url: str = "", key: bool = False) -> None:
        self.is_keyed = key
        self.pawl.env["TARGET"] = url or self.postgres.url
        self.pawl.pipeline(f"""
            SET checkpoint_interval = '20ms';
            CREATE TABLE sales ({COLUMNS} {", PRIMARY KEY (id)" if key else ""})
              WITH (connector = 'file', path = 'sales.csv');
            CREATE TABLE report () WITH (connector = 'postgres', url = '${{TARGET}}' {options});
            INSERT INTO report {query};""")

    def add(self, *lines: str) -> None:
        text = "".join(f"{line}\n" for line in lines)
        self.postgres.load_csv("arrivals (id, region, shop, amount)", text, header=False)
        self.pawl.append("sales.csv", text)

    def deliver(self, *lines: str) -> None:
        self.add(*lines)
        self.pawl.run_once()

    def expected(self, query: str) -> list[str]:
        latest = "DISTINCT ON (id)" if self.is_keyed else ""
        sales = f"SELECT {latest} id, region, shop, amount FROM arrivals ORDER BY id, place DESC"
        return rows_of(self.postgres, f"(WITH sales AS ({sales}) {query})")

    def check(self, query: str, table: str = "report") -> None:
        assert rows_of(self.postgres, table) == self.expected(query)


@pytest.fixture
def sales(pawl: Pawl, postgres: Database) -> Sales:
    return Sales(pawl, postgres)


def constraints(postgres: Database, table: str = "report") -> list[str]:
    query = (
        f"SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '{table}'::regclass"
    )
    return [text for (text,) in postgres.execute(query)]


def test_appends_keep_every_character_and_every_duplicate(sales: Sales) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver('1,"tab\tand\nline",\\N,1.50', '2,"",é\'); --,', "3,a,b,1", "3,a,b,1")
    sales.deliver("3,a,b,1")
    sales.check("SELECT * FROM sales")
    assert constraints(sales.postgres) == []


def test_a_primary_key_gives_way_at_the_first_null(sales: Sales) -> None:
    sales.pipeline(TOTALS)
    sales.deliver("1,north,a,1", "2,north,b,2")
    assert constraints(sales.postgres) == ["PRIMARY KEY (region, shop)"]
    for _ in range(2):
        sales.deliver("3,,a,3", "4,north,,4", "5,,,5", '6,"",a,6', "7,north,a,7")
        sales.check(TOTALS)
    assert constraints(sales.postgres) == ["UNIQUE NULLS NOT DISTINCT (region, shop)"]


def test_random_changes_to_groups_with_nulls(sales: Sales, seed: int, rounds: int) -> None:
    chance = random.Random(seed)
    sales.pipeline(TOTALS, key=True)
    for _ in range(4 * rounds):
        places = ["", "a", "b", "c"]
        sales.deliver(
            *(
                f"{chance.randrange(12)},{chance.choice(places)},{chance.choice(places)},{amount}"
                for amount in range(chance.randrange(1, 30))
            )
        )
        sales.check(TOTALS)


def test_a_key_that_is_spelled_anew_stays_one_row(sales: Sales) -> None:
    query = "SELECT amount, count(*) AS n FROM sales GROUP BY amount"
    sales.pipeline(query, key=True)
    sales.deliver("1,a,a,1.0")
    sales.deliver("1,a,a,1.00")
    sales.check(query)


def test_a_reader_never_finds_a_single_row_missing(sales: Sales) -> None:
    query = "SELECT count(*) AS n, sum(amount) AS total FROM sales"
    sales.pipeline(query)
    sales.deliver("1,a,a,1")
    reader = Database(sales.postgres.url, connect(sales.postgres.url))
    with reader.connection:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        before = sales.expected(query)
        sales.deliver("2,a,a,2")
        assert rows_of(reader, "report") == before
    sales.check(query)


@pytest.mark.parametrize(
    "table", ["Totals", 'New_Schema . "Odd; ""name"', '"' + "é" * 40 + '"', "pawl_2$"]
)
def test_the_table_is_named_as_in_sql(sales: Sales, table: str) -> None:
    sales.pipeline(TOTALS, f", table = '{table}'")
    sales.deliver("1,a,a,1")
    sales.deliver("2,a,a,1")
    sales.check(TOTALS, table)


@pytest.mark.parametrize("table", ["a.b.c", "t; DROP TABLE x", '"open', '""', "1st", "a."])
def test_what_is_no_name_is_refused(sales: Sales, table: str) -> None:
    sales.pipeline(TOTALS, f", table = '{table}'")
    assert re.search(r"pipeline.sql:\d+:\d+: .* is not the name", sales.pawl.check(expect=2).stderr)


def test_an_existing_table_is_used_by_column_name(sales: Sales) -> None:
    sales.postgres.execute("""
        CREATE TABLE report (note text DEFAULT 'new', total numeric, n int, shop varchar(3),
                             region text, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
        CREATE TRIGGER quiet BEFORE UPDATE ON report
          FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    sales.pipeline(TOTALS)
    sales.deliver("1,a,a,1", "2,b,b,1")
    sales.postgres.execute("UPDATE report SET note = 'seen', n = 2, total = 2")
    sales.deliver("3,a,a,1", "4,b,b,5")
    sales.check(TOTALS, "(SELECT region, shop, n, total FROM report)")
    assert rows_of(sales.postgres, "(SELECT note FROM report)") == ["(seen)", "(seen)"]


def test_a_value_that_is_too_long_is_never_cut(sales: Sales) -> None:
    sales.postgres.execute("""
        CREATE DOMAIN code AS varchar(3);
        CREATE TABLE report (region text, shop code, n int, total numeric)""")
    sales.pipeline(TOTALS)
    sales.add("1,a,long,1")
    assert "value too long" in sales.pawl.run_once(expect=1).stderr
    sales.postgres.execute("ALTER TABLE report ALTER shop TYPE text")
    sales.deliver()
    sales.check(TOTALS)


def test_a_missing_column_comes_with_the_statement_that_adds_it(sales: Sales) -> None:
    sales.postgres.execute("CREATE TABLE report (region text, shop text, n bigint)")
    sales.pipeline(TOTALS)
    sales.add("1,a,a,1")
    errors = sales.pawl.run_once(expect=1).stderr
    assert 'public.report has no column "total"' in errors
    sales.postgres.execute(re.findall("ALTER TABLE .*", errors)[0])
    sales.deliver()
    sales.check(TOTALS)


def test_unique_values_swap_without_losing_other_columns(sales: Sales) -> None:
    sales.postgres.execute(
        "CREATE TABLE report (id bigint PRIMARY KEY, shop text UNIQUE, note text)"
    )
    query = "SELECT id, shop FROM sales"
    sales.pipeline(query, key=True)
    sales.deliver("1,,a,", "2,,b,")
    sales.postgres.execute("UPDATE report SET note = id")
    sales.deliver("1,,spare,", "2,,a,", "1,,b,")
    assert rows_of(sales.postgres, "report") == ["(1,b,1)", "(2,a,2)"]


def test_each_missing_privilege_comes_with_its_grant(sales: Sales) -> None:
    _, url = plain_role(sales.postgres, may_create=False)
    sales.pipeline(TOTALS, url=url)
    sales.add("1,a,a,1")
    for grant in ("GRANT CREATE ON DATABASE", "GRANT USAGE, CREATE ON SCHEMA"):
        errors = sales.pawl.run_once(expect=1).stderr
        assert url.split(":")[2].split("@")[0] not in errors
        sales.postgres.execute(re.findall(f"{grant} .*", errors)[0])
    sales.deliver()
    sales.check(TOTALS)


def test_a_second_role_is_told_how_to_share_the_ledger(sales: Sales, tmp_path: Path) -> None:
    sales.pipeline(TOTALS)
    sales.deliver("1,a,a,1")
    sales.pipeline(TOTALS, ", table = 'second'", url=plain_role(sales.postgres)[1])
    errors = sales.pawl.run_once("--state", tmp_path / "second", expect=1).stderr
    sales.postgres.execute(re.findall("GRANT ALL ON SCHEMA .*", errors)[0])
    sales.pawl.run_once("--state", tmp_path / "second")
    sales.check(TOTALS, "second")


def test_rows_stay_out_of_the_schema_pawl(sales: Sales) -> None:
    role, url = plain_role(sales.postgres)
    sales.postgres.execute(f"ALTER ROLE {role} SET search_path = pawl, public")
    sales.pipeline(TOTALS, url=url)
    sales.deliver("1,a,a,1")
    sales.check(TOTALS, "public.report")


def test_commits_are_durable_and_triggers_fire(sales: Sales) -> None:
    sales.postgres.execute(f"""
        ALTER DATABASE {sales.postgres.value("SELECT current_database()")}
          SET synchronous_commit = off;
        CREATE TABLE report (id bigint, setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN NEW.setting = current_setting('synchronous_commit'); RETURN NEW; END $$;
        CREATE TRIGGER note BEFORE INSERT ON report FOR EACH ROW EXECUTE FUNCTION note()""")
    sales.pipeline("SELECT id FROM sales")
    sales.deliver("1,a,a,1")
    assert rows_of(sales.postgres, "report") == ["(1,local)"]


@pytest.mark.parametrize("point", ["delivery_written", "delivery_committed"])
def test_a_kill_around_the_commit_repeats_nothing(
    sales: Sales, failpoints: Failpoints, point: str
) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver("1,a,a,1")
    sales.add("2,a,a,1")
    failpoints.arm(point, "kill")
    sales.pawl.run_once(expect=-9)
    failpoints.disarm(point)
    sales.deliver("3,a,a,1")
    sales.check("SELECT * FROM sales")


def test_a_dead_runs_commit_is_waited_for(sales: Sales) -> None:
    """A deferred trigger holds the COMMIT, and goes on even though its client has gone."""
    postgres = sales.postgres
    postgres.execute("""
        CREATE TABLE report (id bigint);
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          SET client_connection_check_interval = 0; SET lock_timeout = 0;
          PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON report DEFERRABLE
          FOR EACH ROW EXECUTE FUNCTION hold();
        SELECT pg_advisory_lock(7)""")
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    sales.pipeline("SELECT id FROM sales")
    sales.add("1,a,a,1")
    sales.pawl.start()
    wait_for(lambda: postgres.value(waiting) == 1)
    sales.pawl.kill()
    second = sales.pawl.spawn("run", "pipeline.sql", "--once")
    wait_for(lambda: postgres.value(waiting) == 2)
    postgres.execute("SELECT pg_advisory_unlock(7)")
    second.wait()
    assert rows_of(postgres, "report") == ["(1)"]


def test_a_copy_of_the_state_directory_is_shut_out(sales: Sales, tmp_path: Path) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver("1,a,a,1")
    shutil.copytree(sales.pawl.state, tmp_path / "copy")
    sales.pawl.start()
    sales.add("2,a,a,1")
    wait_for(lambda: sales.postgres.value("SELECT count(*) FROM report") == 2)
    errors = sales.pawl.run_once("--state", tmp_path / "copy", expect=1).stderr
    assert "a copy of this state directory is writing" in errors
    sales.check("SELECT * FROM sales")


def test_the_ledger_moves_only_from_where_it_stood(sales: Sales, failpoints: Failpoints) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver("1,a,a,1")
    failpoints.arm("delivery_written", "stop")
    sales.add("2,a,a,1")
    sales.pawl.start()
    failpoints.wait("delivery_written")
    sales.postgres.execute("UPDATE pawl.ledger SET run = '00000000000000ff'")
    failpoints.disarm("delivery_written")
    wait_for_problem(sales.pawl, "the ledger no longer stands at batch")
    assert sales.postgres.value("SELECT count(*) FROM report") == 1


def test_a_ledger_of_another_format_is_left_alone(sales: Sales) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver("1,a,a,1")
    sales.postgres.execute("UPDATE pawl.ledger SET format = 2")
    sales.add("2,a,a,1")
    assert "pawl.ledger has format version 2" in sales.pawl.run_once(expect=1).stderr
    assert sales.postgres.value("SELECT count(*) FROM report") == 1


def test_the_last_pipeline_to_be_dropped_takes_the_schema(sales: Sales, tmp_path: Path) -> None:
    sales.pipeline("SELECT * FROM sales")
    sales.deliver("1,a,a,1")
    sales.pawl.run_once("--state", tmp_path / "other")
    sales.pawl.command("drop", "pipeline.sql", "--yes")
    assert sales.postgres.value("SELECT count(*) FROM pawl.ledger") == 1
    sales.pawl.command("drop", "pipeline.sql", "--yes", "--state", tmp_path / "other")
    assert sales.postgres.value("SELECT to_regnamespace('pawl')") is None
    assert sales.postgres.value("SELECT count(*) FROM report") == 2
