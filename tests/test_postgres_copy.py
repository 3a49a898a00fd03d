"""Copies of PostgreSQL tables in PostgreSQL. The source itself is what the target must equal."""

import random
import re
import signal
from collections.abc import Iterator
from contextlib import suppress

import psycopg
import pytest

from support.copies import COMPANY, TOASTED, Copy, copy_on, found, swap
from support.pawl import Pawl, wait_for
from support.postgres import Server
from support.targets import rows_of


@pytest.fixture(scope="module")
def newest_server() -> Iterator[Server]:
    with Server(newest=True) as server:
        yield server


@pytest.fixture
def chosen(pawl: Pawl, request: pytest.FixtureRequest) -> Iterator[Copy]:
    """Its parameter names the server and the role."""
    server = "newest_server" if "newest" in request.param else "postgres_server"
    with copy_on(request.getfixturevalue(server), pawl) as made:
        if "plain" in request.param:
            made.without_superuser()
        yield made


@pytest.mark.parametrize("chosen", ["15-superuser", "newest-plain"], indirect=True)
def test_pgbench_replicates_while_it_runs(chosen: Copy) -> None:
    copy = chosen
    pgbench = copy.server.programs / "pgbench"
    copy.pawl.spawn_program(pgbench, "--initialize", "--foreign-keys", copy.source.url).wait()
    copy.source.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
    copy.plan()
    load = copy.pawl.spawn_program(pgbench, "-n", "-c2", "-T600", "-R400", copy.source.url)
    copy.pawl.start()
    wait_for(lambda: len(copy.foreign_keys()) == 5)
    balances = """SELECT (SELECT count(*) FROM pgbench_history),
        (SELECT sum(delta) FROM pgbench_history), (SELECT sum(abalance) FROM pgbench_accounts),
        (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(bbalance) FROM pgbench_branches)"""
    seen: set[int] = set()

    def has_seen_enough() -> bool:
        count, *sums = copy.target.execute(balances).fetchall()[0]
        assert len({value or 0 for value in sums}) == 1, "half a transaction is visible"
        seen.add(count)
        return len(seen) > 5

    wait_for(has_seen_enough)
    load.popen.send_signal(signal.SIGTERM)
    load.wait(expect=None)
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
    wait_for(lambda: copy.source.value(sessions) == 0)
    copy.pawl.stop()
    copy.sync()
    assert copy.schema(copy.target) == re.sub(r"\nWITH \(fill.*\)", "", copy.schema(copy.source))


SHOP = f"""
    CREATE SCHEMA "Odd ""one";
    CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE EXTENSION btree_gist;
    CREATE COLLATION bytewise (locale = 'C');
    CREATE TYPE "Odd ""one".mood AS ENUM ('sad', 'it''s ok', 'happy');
    CREATE DOMAIN positive AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0);
    CREATE TYPE visit AS (moods "Odd ""one".mood[], stars positive, note text COLLATE bytewise);
    CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);
    CREATE SEQUENCE tickets START 500 INCREMENT 5;
    CREATE TABLE customers (
      id int GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY, gone int,
      email citext NOT NULL UNIQUE, name varchar(20) COLLATE "C" CHECK (name <> '%s'),
      mood "Odd ""one".mood DEFAULT 'happy', visits visit[], biography text, grid numeric[][],
      initial text GENERATED ALWAYS AS (left(name, 1)) STORED, code char(4), bits bit(3));
    ALTER TABLE customers DROP gone;
    CREATE TABLE "Odd ""one"."Order %s" (
      "the ""key\\" text, line serial, ticket bigint DEFAULT nextval('tickets'), stars positive,
      customer int REFERENCES customers ON UPDATE CASCADE ON DELETE CASCADE, during span,
      gaps span_multirange, paper bytea, extra jsonb, at timestamptz DEFAULT now(),
      PRIMARY KEY (line, "the ""key\\"), EXCLUDE USING gist (customer WITH =, during WITH &&));
    CREATE INDEX by_name ON customers USING gin (name gin_trgm_ops);
    CREATE UNIQUE INDEX by_code ON customers (lower(code)) INCLUDE (name) WHERE mood <> 'sad';
    INSERT INTO customers (email, name, visits, biography, grid, code, bits)
      SELECT n || '@Example.org', E'a\\t\\\\' || n,
             ARRAY[('{{sad,"it''s ok"}}', n, E'"\\n')::visit],
             {TOASTED}, '{{{{1e50,NaN}},{{NULL,0.10}}}}', n, '101' FROM generate_series(1, 9) n;
    INSERT INTO "Odd ""one"."Order %s" ("the ""key\\", customer, during, gaps, paper, extra)
      SELECT 'é' || id, id, span(0.1, id), '{{[1,2),[3,4]}}', biography::bytea, '{{"a": [1.50]}}'
      FROM customers"""


@pytest.mark.parametrize("chosen", ["15-plain", "newest-superuser"], indirect=True)
def test_a_rich_schema_replicates_exactly(chosen: Copy) -> None:
    orders = '"Odd ""one"."Order %s"'
    chosen.uses_replicate = True
    assert "left out" not in chosen.sync(SHOP)
    chosen.check_schema()
    chosen.sync(
        "UPDATE customers SET mood = 'sad', name = 'b' || name, code = 'x', bits = '001'",
        "UPDATE customers SET id = DEFAULT WHERE id < 13",
        "UPDATE customers SET visits = NULL WHERE id > 17",
        f"UPDATE {orders} SET line = line + 100, stars = 3 WHERE customer > 15",
        "DELETE FROM customers WHERE id = 14",
        f"INSERT INTO customers (email, biography) VALUES ('new@example.org', {TOASTED})",
        "UPDATE customers SET email = upper(email)",
    )
    chosen.sync("TRUNCATE customers CASCADE; INSERT INTO customers (email) VALUES ('last')")
    chosen.check_schema()


def test_a_renamed_copy_may_stand_beside_its_source(copy: Copy) -> None:
    copy.source.execute("""
        CREATE TABLE parent (id serial PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY UNIQUE);
        CREATE TABLE other (id int PRIMARY KEY);
        CREATE TABLE child (id int PRIMARY KEY, a int REFERENCES parent, b int REFERENCES other);
        INSERT INTO parent DEFAULT VALUES; INSERT INTO child VALUES (1, 1)""")
    copy.target, copy.target_url = copy.source, copy.source.url
    copy.plan({"parent": "parent_2", "child": 'elsewhere."Child"'})
    copy.sync()
    copy.sync("UPDATE parent SET n = DEFAULT")
    keys = """(SELECT pg_get_constraintdef(oid) FROM pg_constraint
               WHERE conrelid = 'elsewhere."Child"'::regclass)"""
    expected = ['("FOREIGN KEY (a) REFERENCES parent_2(id)")', '("PRIMARY KEY (id)")']
    assert rows_of(copy.target, keys) == expected


def test_what_needs_a_users_function_is_left_out_with_a_warning(copy: Copy) -> None:
    copy.source.execute("""
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
        CREATE DOMAIN even AS int CHECK (twice(VALUE / 2) = VALUE);
        CREATE TABLE t (id int PRIMARY KEY, a even DEFAULT twice(2) CHECK (twice(a) > 0),
          b int GENERATED ALWAYS AS (twice(a)) STORED, c int GENERATED ALWAYS AS (a + 1) STORED);
        CREATE INDEX doubled ON t (twice(a)); CREATE INDEX simple ON t (a);
        INSERT INTO t VALUES (1)""")
    assert re.findall(r"warning: .*?((?:the|a) [a-z ]+) \"\S+ .*is left out", copy.run()) == [
        "a rule of the domain",
        "the default of the column",
        "the generated column",
        "the index",
        "the constraint",
    ]
    assert rows_of(copy.target, "t") == rows_of(copy.source, "(SELECT id, a, c FROM t)")
    assert copy.target.value("SELECT to_regclass('simple')")


def test_a_type_that_cannot_be_made_waits_for_the_user(plain: Copy) -> None:
    plain.source.execute("""
        CREATE EXTENSION earthdistance CASCADE; CREATE TABLE t (id int PRIMARY KEY, place earth);
        INSERT INTO t VALUES (1, ll_to_earth(1, 2))""")
    assert "create the type, or the extension" in plain.run(expect=1)
    plain.target.execute("CREATE EXTENSION earthdistance CASCADE")
    plain.sync()


def test_a_new_enum_label_waits_for_the_user(copy: Copy) -> None:
    copy.sync("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
    copy.source.execute("ALTER TYPE mood ADD VALUE 'glad'")
    copy.source.execute("INSERT INTO t VALUES (1, 'glad')")
    assert "ALTER TYPE ... ADD VALUE" in copy.run(expect=1)
    copy.target.execute("ALTER TYPE mood ADD VALUE 'glad'")
    copy.sync()


def test_partitions_are_copied_and_later_ones_lose_no_rows(copy: Copy) -> None:
    copy.sync("""
        CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
        CREATE TABLE high_0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE high_1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE gaps (id int PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE gaps_0 PARTITION OF gaps FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        INSERT INTO t SELECT generate_series(0, 14), 'v'""")
    leaves = "(SELECT tableoid::regclass, id FROM t)"
    assert rows_of(copy.target, leaves) == rows_of(copy.source, leaves)
    copy.sync(
        "CREATE TABLE later PARTITION OF t FOR VALUES FROM (20) TO (99)",
        "CREATE TABLE gaps_1 PARTITION OF gaps FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        "UPDATE t SET id = id + 15 WHERE id < 9; INSERT INTO gaps SELECT generate_series(1, 9)",
    )


def test_a_table_without_a_key_loses_one_copy_for_each_delete(copy: Copy) -> None:
    copy.sync(f"""
        CREATE TABLE t (n numeric, c char(3), j json, p point, big text);
        CREATE TABLE opaque (j json);
        ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE opaque REPLICA IDENTITY FULL;
        INSERT INTO t SELECT n, c, '{{"a":  1}}', '(1,2.5)', {TOASTED}
          FROM unnest('{{1.0,1.00,NULL}}'::numeric[]) n, unnest('{{a,a,a,NULL}}'::text[]) c;
        INSERT INTO opaque VALUES ('1'), ('1'), (' 1'), (NULL), (NULL)""")
    one = "ctid = (SELECT min(ctid) FROM t WHERE {})".format
    copy.sync(f"DELETE FROM t WHERE {one('scale(n) = 2 AND c IS NOT NULL')}")
    copy.sync(
        f"UPDATE t SET p = '(0,0)' WHERE {one('n IS NULL AND c IS NULL')}",
        *[f"DELETE FROM t WHERE {one('scale(n) = 1')}"] * 2,
        "DELETE FROM opaque WHERE ctid IN ('(0,1)', '(0,4)')",
    )


def test_unchanged_values_follow_their_rows_from_key_to_key(copy: Copy) -> None:
    copy.sync(
        "CREATE TABLE t (id numeric PRIMARY KEY, a text, b text, n int)",
        *(f"INSERT INTO t VALUES ({n}, {TOASTED}, {TOASTED})" for n in range(1, 6)),
    )
    move = "UPDATE t SET id = {1} WHERE id = {0}".format
    copy.sync(
        *(move(1, 9), move(2, 1), move(9, 2)),
        *(f"UPDATE t SET a = {TOASTED} WHERE id = 3", move(3, 7), "UPDATE t SET n = 1"),
        *(move(4, 8), "INSERT INTO t VALUES (4)", move(5, "5.00")),
    )


def test_a_key_that_is_stored_out_of_line_finds_its_row(copy: Copy) -> None:
    key = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 75) AS n)"
    copy.sync(
        "CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL",
        f"INSERT INTO t VALUES ({key}, 1), ({key} || 'x', 2)",
    )
    copy.sync("UPDATE t SET n = n + 1", "DELETE FROM t WHERE n = 3")


def test_keys_of_any_type_find_their_rows(copy: Copy) -> None:
    copy.sync("""
        CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN feeling AS mood;
        CREATE TYPE pair AS (a int, b text); CREATE SCHEMA far; CREATE EXTENSION ltree SCHEMA far;
        CREATE TABLE t (f feeling, p pair, a int[], c char(3), l far.ltree, v int,
                        PRIMARY KEY (f, p, a, c, l));
        INSERT INTO t VALUES ('sad', (1, NULL), '{1,NULL}', 'x', 'a.b', 1);
        CREATE TABLE no_key AS TABLE t; ALTER TABLE no_key REPLICA IDENTITY FULL;
        CREATE TABLE only_key (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
        INSERT INTO only_key VALUES (DEFAULT), (DEFAULT)""")
    copy.sync(
        "UPDATE t SET f = 'glad'; UPDATE no_key SET v = 2",
        "UPDATE only_key SET id = DEFAULT WHERE id = 1",
    )
    copy.reload("public.t")
    copy.reload("public.only_key")
    copy.sync("UPDATE t SET v = 3")


def test_a_missing_row_is_damage_until_a_reload(copy: Copy) -> None:
    copy.sync(
        "CREATE TABLE t (id int PRIMARY KEY, n int, big text)",
        f"INSERT INTO t VALUES (1, 1, {TOASTED})",
    )
    copy.target.execute("DELETE FROM t")
    copy.source.execute("UPDATE t SET n = 2")
    log = copy.run(expect=1)
    assert "is missing from public.t" in log
    assert "--force" in log
    copy.reload("public.t")
    copy.sync()


def test_cycles_cascades_and_swaps_apply_with_the_foreign_keys_in_place(plain: Copy) -> None:
    plain.sync(COMPANY, found(1), found(2))
    keys = plain.foreign_keys()
    assert len(keys) == 4
    plain.sync(
        found(3), "UPDATE teams SET id = 30 WHERE id = 3", "UPDATE teams SET id = 10 WHERE id = 1"
    )
    plain.sync(";".join(swap("people", "desk", 1, 2)))
    plain.sync(*swap("teams", "code", "c1", "c2", "spare"))
    plain.sync(";".join(swap("teams", "code", "c1", "c3", "spare")))
    plain.sync(";".join(swap("people", "id", 1, 2)))
    plain.sync(
        "UPDATE teams SET code = 'x' WHERE id = 2",
        "UPDATE teams SET code = 'y' WHERE id = 10",
        "DELETE FROM teams WHERE id = 30",
    )
    assert plain.foreign_keys() == keys


def test_a_cascade_never_meets_a_value_that_is_used_again(plain: Copy) -> None:
    plain.sync(COMPANY, found(1), found(2))
    plain.sync(
        "UPDATE teams SET code = 'new' WHERE id = 1", "UPDATE teams SET code = 'c1' WHERE id = 2"
    )


def test_a_key_change_is_an_update_to_the_targets_own_tables(plain: Copy) -> None:
    plain.sync("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    plain.in_target("""CREATE TABLE notes (id int REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
                       INSERT INTO notes VALUES (1)""")
    plain.sync("UPDATE t SET id = 2", "UPDATE t SET id = 3")
    assert rows_of(plain.target, "notes") == ["(3)"]


def test_a_statement_larger_than_a_chunk_may_point_forward(plain: Copy) -> None:
    plain.sync("CREATE TABLE t (id int PRIMARY KEY, next int REFERENCES t, pad text)")
    keys = plain.foreign_keys()
    plain.source.execute(
        "INSERT INTO t SELECT n, 4, repeat('x', 6000000) FROM generate_series(1, 4) n"
    )
    plain.run()
    digests = "(SELECT id, next, md5(pad) FROM t)"
    assert rows_of(plain.target, digests) == rows_of(plain.source, digests)
    assert plain.foreign_keys() != keys
    plain.check_schema()


def test_what_only_a_replica_may_do_comes_with_the_grant(plain: Copy) -> None:
    plain.sync("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    plain.target.execute("CREATE TABLE notes (id int REFERENCES t); INSERT INTO notes VALUES (1)")
    plain.source.execute("DELETE FROM t")
    plain.target.execute(re.findall("GRANT SET ON PARAMETER .*", plain.run(expect=1))[0])
    plain.sync()


def test_triggers_stay_quiet_or_are_pointed_out(either: Copy) -> None:
    either.sync("CREATE TABLE t (id int PRIMARY KEY)")
    either.in_target("""
        CREATE TABLE fired (id int);
        CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN INSERT INTO fired VALUES (1); RETURN NEW; END';
        CREATE TRIGGER fire BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fire()""")
    is_warned = "the triggers of public.t fire" in either.sync("INSERT INTO t VALUES (1)")
    assert is_warned == bool(rows_of(either.target, "fired")) == (either.role != "postgres")


def random_change(chance: random.Random) -> str:
    a, b = chance.sample(range(1, 9), 2)
    return chance.choice([
        found(a),
        found(b),
        f"INSERT INTO people VALUES ({a}, NULL, {b})",
        f"INSERT INTO badges VALUES ('c{a}', {b}, {TOASTED})",
        f"INSERT INTO visits SELECT id FROM people WHERE id > {a}",
        f"UPDATE teams SET id = {a} WHERE id = {b}",
        f"UPDATE teams SET code = 'c{a}' WHERE id = {b}",
        f"UPDATE teams SET leader = {a} WHERE id >= {b}",
        f"UPDATE people SET id = {a} WHERE id = {b}",
        f"UPDATE people SET desk = {a}, team = {a} WHERE id = {b}",
        f"UPDATE badges SET n = {a} WHERE n = {b}",
        ";".join(swap("people", chance.choice(["id", "desk"]), a, b)),
        ";".join(swap("teams", "id", a, b)),
        ";".join(swap("teams", "code", f"c{a}", f"c{b}", "spare")),
        f"DELETE FROM {chance.choice(['teams', 'people'])} WHERE id = {a}",
        "DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits)",
        "TRUNCATE teams CASCADE" if a + b == 3 else "TRUNCATE visits" if a + b == 4 else "SELECT",
    ])  # fmt: skip


def test_random_changes(either: Copy, seed: int, rounds: int) -> None:
    chance = random.Random(seed)
    either.sync(COMPANY, found(1), found(2), found(3))
    for _ in range(3 * rounds):
        for _ in range(chance.choice([5, 40])):
            with suppress(psycopg.IntegrityError):
                changes = [random_change(chance) for _ in range(chance.randint(1, 3))]
                either.source.execute(";".join(changes))
        either.sync()
    either.check_schema()
