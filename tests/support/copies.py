"""A pipeline that copies PostgreSQL tables to PostgreSQL, and tables that refer to each other."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from support.pawl import Pawl
from support.postgres import Database, Server, connect
from support.targets import plain_role, rows_of

TABLES = """
    SELECT format('%I.%I', nspname, relname)
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition
      AND nspname NOT IN ('pg_catalog', 'information_schema', 'pawl') ORDER BY 1"""
# Long enough to be stored out of line, even compressed.
TOASTED = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 150))"


class Copy:
    """A pipeline that copies the source's tables."""

    def __init__(self, pawl: Pawl, server: Server, source: Database, target: Database) -> None:
        self.pawl, self.server, self.source, self.target = pawl, server, source, target
        self.role, self.target_url = "postgres", target.url
        self.names: dict[str, str] = {}
        self.uses_replicate = False  # instead of the pipeline file

    def without_superuser(self) -> None:
        self.role, self.target_url = plain_role(self.target)

    def plan(self, names: dict[str, str] | None = None) -> None:
        """`names` maps source tables to target tables. By default all keep their names."""
        self.names = names or {name: name for (name,) in self.source.execute(TABLES)}
        self.pawl.env |= {"SOURCE": self.source.url, "TARGET": self.target_url}
        lines = ["SET checkpoint_interval = '20ms';"]
        for n, (origin, copy) in enumerate(self.names.items()):
            lines += [
                f"CREATE TABLE {name}{n} () WITH"
                f" (connector = 'postgres', url = '${{{url}}}', table = '{table}');"
                for name, url, table in (("s", "SOURCE", origin), ("t", "TARGET", copy))
            ]
            lines.append(f"INSERT INTO t{n} SELECT * FROM s{n};")
        self.pawl.pipeline("\n".join(lines))

    def run(self, expect: int = 0) -> str:
        if not self.names:
            self.plan()
        if self.uses_replicate:
            urls = self.source.url, self.target_url
            return self.pawl.command("replicate", *urls, "--once", expect=expect).stderr
        # Transactions that share a delivery are netted together.
        return self.pawl.run_once("--set", "checkpoint_interval=1min", expect=expect).stderr

    def check(self) -> None:
        for origin, copy in self.names.items():
            assert rows_of(self.target, copy) == rows_of(self.source, origin), origin

    def sync(self, *transactions: str) -> str:
        """Runs these in the source, then the pipeline. Gives its log."""
        for transaction in transactions:
            self.source.execute(transaction)
        log = self.run()
        self.check()
        return log

    def reload(self, table: str) -> None:
        self.pawl.command("reload", f"s{list(self.names).index(table)}", "--force")

    def in_target(self, sql: str) -> None:
        """Runs statements as the role that Pawl uses."""
        with connect(self.target_url) as connection:
            connection.execute(sql.encode())

    def schema(self, database: Database) -> str:
        options = "--schema-only --no-owner --no-acl --no-publications --exclude-schema=pawl"
        command = [str(self.server.programs / "pg_dump"), *options.split(), database.url]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return re.sub(r"(?m)^(\\|--|ALTER TABLE .* REPLICA IDENTITY|$).*\n", "", dump)

    def check_schema(self) -> None:
        assert self.schema(self.target) == self.schema(self.source)

    def foreign_keys(self) -> list[str]:
        """With their oids, which change if they are dropped and added again."""
        return rows_of(self.target, "(SELECT oid, conname FROM pg_constraint WHERE contype = 'f')")


@contextmanager
def copy_on(server: Server, pawl: Pawl) -> Iterator[Copy]:
    with server.database() as source, server.database() as target:
        yield Copy(pawl, server, source, target)


COMPANY = """
    CREATE TABLE teams (id int PRIMARY KEY, code text NOT NULL UNIQUE, leader int NOT NULL);
    CREATE TABLE people (id int PRIMARY KEY, desk int UNIQUE,
      team int NOT NULL REFERENCES teams ON UPDATE CASCADE ON DELETE CASCADE);
    ALTER TABLE teams ADD FOREIGN KEY (leader) REFERENCES people ON UPDATE CASCADE;
    CREATE TABLE badges (code text REFERENCES teams (code) ON UPDATE CASCADE ON DELETE CASCADE,
      n int, big text, PRIMARY KEY (code, n));
    CREATE TABLE visits (person int REFERENCES people ON UPDATE CASCADE ON DELETE SET NULL);
    ALTER TABLE visits REPLICA IDENTITY FULL"""


def found(team: int) -> str:
    return f"""
        WITH team AS (INSERT INTO teams VALUES ({team}, 'c{team}', {team}))
          INSERT INTO people VALUES ({team}, {team}, {team});
        INSERT INTO badges VALUES ('c{team}', {team}, {TOASTED});
        INSERT INTO visits VALUES ({team}), ({team})"""


def swap(table: str, column: str, a: object, b: object, spare: object = -1) -> list[str]:
    steps = ((a, spare), (b, a), (spare, b))
    return [f"UPDATE {table} SET {column} = {new!r} WHERE {column} = {old!r}" for old, new in steps]
