"""Compares constant expressions with PostgreSQL: their text output, or their errors."""

import re
from collections import Counter
from collections.abc import Iterable

from support.pawl import Pawl
from support.postgres import Database

EXPRESSIONS_PER_QUERY = 150
PAST_38_DIGITS = "numeric value out of range"

# concat() gives the output function's text, where a cast to text would differ for booleans.
OUTCOME = """
CREATE FUNCTION outcome(expression text, OUT output text, OUT type text, OUT failure text) AS $$
BEGIN
  EXECUTE format('SELECT CASE WHEN v IS NOT NULL THEN concat(v) END, pg_typeof(v)
                  FROM (SELECT %s AS v) AS one', expression) INTO output, type;
EXCEPTION WHEN others THEN
  failure := SQLERRM;
END $$ LANGUAGE plpgsql
"""


def literal(value: object, type_name: str = "") -> str:
    quoted = "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
    return f"{quoted}::{type_name}" if type_name else quoted


def lines(text: str) -> list[str]:
    """Expressions that are written one or more to a line, with ' ; ' between them."""
    return [part.strip() for line in text.split("\n") for part in line.split(" ; ") if part.strip()]


def wording(failure: str) -> str:
    """The start of PostgreSQL's message, which Pawl's shares. Details may differ."""
    start = re.split(r'[:"]', failure)[0].strip()
    return f": {start}" if start else failure.rsplit('"', 1)[-1]


class Scalars:
    def __init__(self, pawl: Pawl, postgres: Database) -> None:
        self._pawl = pawl
        self._postgres = postgres
        postgres.execute(OUTCOME)
        pawl.write("empty.jsonl", "")
        pawl.pipeline(
            "CREATE TABLE empty (id int) WITH (connector = 'file', path = 'empty.jsonl');"
            "CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM empty;"
        )
        pawl.run_once()

    def error(self, expression: str) -> str:
        result = self._pawl.command("query", f"SELECT {expression}", expect=None)
        return result.stderr if result.returncode else f"no error, but {result.stdout}"

    def compare(self, expressions: Iterable[str], failures_per_kind: int | None = None) -> None:
        """Each failure takes a process of its own, so a random test checks only some of them."""
        cases = list(dict.fromkeys(expressions))
        outcomes = self._postgres.connection.execute(
            "SELECT output, type, failure FROM unnest(%s::text[]) AS e, outcome(e)", [cases]
        )
        outputs: list[tuple[str, str | None]] = []
        wrong = []
        seen: Counter[str] = Counter()
        for expression, (output, type_name, failure) in zip(cases, outcomes, strict=True):
            digits = re.sub(r"\D", "", output or "").lstrip("0") if type_name == "numeric" else ""
            if failure is None and len(digits) <= 38:
                outputs.append((expression, output))
                continue
            expected = wording(failure or PAST_38_DIGITS)
            seen[expected] += 1
            if seen[expected] <= (failures_per_kind or len(cases)):
                error = self.error(expression)
                if expected not in error:
                    wrong.append(f"{expression}: expected the error {expected!r}, got {error!r}")
        for start in range(0, len(outputs), EXPRESSIONS_PER_QUERY):
            wrong += self._differences(outputs[start : start + EXPRESSIONS_PER_QUERY])
        assert not wrong, f"{len(wrong)} of {len(cases)} differ:\n" + "\n".join(wrong[:30])

    def _differences(self, cases: list[tuple[str, str | None]]) -> list[str]:
        columns = ", ".join(f"{expression} AS c" for expression, _ in cases)
        result = self._pawl.command("query", f"SELECT {columns}", "--format", "csv", expect=None)
        row = result.stdout.partition("\n")[2].removesuffix("\n")
        expected = ",".join(csv_field(output) for _, output in cases)
        if result.returncode == 0 and row == expected:
            return []
        if len(cases) == 1:
            return [f"{cases[0][0]}: expected {expected!r}, got {result.stderr or row!r}"]
        half = len(cases) // 2
        return self._differences(cases[:half]) + self._differences(cases[half:])


def csv_field(output: str | None) -> str:
    if output is None:
        return ""
    if output and not re.search(r'[,"\r\n]', output):
        return output
    return '"' + output.replace('"', '""') + '"'
