"""What the tests of PostgreSQL targets share."""

import secrets
from typing import Any

from support.pawl import Pawl
from support.postgres import Database


def plain_role(target: Database, may_create: bool = True) -> tuple[str, str]:
    """The name and URL of a new role that is no superuser."""
    name, password = f"role_{secrets.token_hex(4)}", secrets.token_hex(8)
    target.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
    if may_create:
        database = target.value("SELECT current_database()")
        target.execute(f"GRANT CREATE ON DATABASE {database} TO {name}")
        target.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
    return name, f"postgresql://{name}:{password}@{target.url.partition('@')[2]}"


def rows_of(database: Database, relation: str) -> list[str]:
    """The text of each row, sorted. `relation` is whatever may follow FROM."""
    rows = database.execute(f"SELECT ROW(whole.*)::text FROM {relation} whole").fetchall()
    return sorted(text for (text,) in rows)


def wait_for_problem(pawl: Pawl, words: str) -> dict[str, Any]:
    """The first problem that `status` reports with these words in its message."""

    def matching(status: dict[str, Any]) -> list[dict[str, Any]]:
        return [problem for problem in status["problems"] if words in problem["message"]]

    return matching(pawl.wait_until(matching))[0]
