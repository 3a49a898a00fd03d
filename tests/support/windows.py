"""A model of which rows windows admit, and PostgreSQL's account of the windows that they make."""

import datetime
import random
from dataclasses import dataclass, field
from typing import Any

from support.postgres import Database

# The origin of all windows, which is a whole number of each kind's length after 1970.
ORIGIN = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
COLUMNS = "id int, k text, n int, at timestamptz"
GAP = 7

Row = dict[str, Any]


def at(second: float | None) -> str | None:
    return None if second is None else (ORIGIN + datetime.timedelta(seconds=second)).isoformat()


def second_of(row: Row) -> int | None:
    if row["at"] is None:
        return None
    return int((datetime.datetime.fromisoformat(row["at"]) - ORIGIN).total_seconds())


@dataclass(frozen=True)
class Kind:
    key: str  # in GROUP BY
    slide: int = 0  # none for sessions
    size: int = 0


KINDS = {
    "minute": Kind("date_trunc('minute', at)", 60, 60),
    "bin": Kind("date_bin('20s', at, '2026-01-01')", 20, 20),
    "hop": Kind("hop(at, '10s', '30s')", 10, 30),
    "session": Kind(f"session(at, '{GAP}s')"),
}


def random_rows(rng: random.Random, first_id: int, count: int, clock: int) -> list[Row]:
    """Their times drift on from `clock`, a second for each two rows, and often lag."""
    rows = []
    for number in range(count):
        second = clock + number // 2 - rng.choice([0, 0, 0, rng.randrange(12), rng.randrange(90)])
        rows.append(
            {
                "id": first_id + number,
                "k": rng.choice([None, "a", "b", "c", "d", "e", "f", "g"]),
                "n": rng.choice([None, *range(9)]),
                "at": at(None if rng.random() < 0.02 else second),
            }
        )
    return rows


@dataclass
class Model:
    """One view's input, row by row. With `has_key`, a row replaces the last one with its id."""

    kind: Kind
    delay: int
    closes: bool = True
    has_key: bool = False
    watermark: float = float("-inf")
    admitted: list[tuple[int | None, Row]] = field(default_factory=list)  # each with its window
    late_ids: list[int] = field(default_factory=list)
    _last: dict[int, Row] = field(default_factory=dict)

    def _windows(self, row: Row) -> list[int | None]:
        """The starts of those that admit the row; for a session, its own time."""
        second, slide, size = second_of(row), self.kind.slide, self.kind.size
        if second is None:
            starts: list[int | None] = [None]
        elif slide:
            starts = list(range(second // slide * slide, second - size, -slide))
        else:
            starts = [second]
        admitting = [
            start
            for start in starts
            if not self.closes or (start is not None and start + (size or 1) > self.watermark)
        ]
        self.late_ids += [row["id"]] * (len(starts) - len(admitting))
        return admitting

    def take(self, rows: list[Row]) -> None:
        for row in rows:
            old = self._last.get(row["id"]) if self.has_key else None
            if old == row:
                continue
            self._last[row["id"]] = row
            for start in self._windows(old) if old else []:
                self.admitted.remove((start, old))
            self.admitted += [(start, row) for start in self._windows(row)]
            if (second := second_of(row)) is not None:
                self.watermark = max(self.watermark, second - self.delay)

    def expected(
        self, postgres: Database, calls: str, only_closed: bool, retention: int | None
    ) -> list[str]:
        """The lines of `SELECT k, window, calls`, sorted."""
        postgres.execute(f"DROP TABLE IF EXISTS m; CREATE TABLE m ({COLUMNS}, w timestamptz)")
        with postgres.connection.cursor().copy("COPY m FROM STDIN") as copy:
            for start, row in self.admitted:
                copy.write_row([row["id"], row["k"], row["n"], row["at"], at(start)])
        rows, end = "m", f"w + '{self.kind.size}s'"
        if not self.kind.slide:
            end = f"max(at) + '{GAP}s'"
            rows = f"""(SELECT id, k, n, at, max(start) OVER (PARTITION BY k ORDER BY at) AS w FROM
                (SELECT *, CASE WHEN at - lag(at) OVER (PARTITION BY k ORDER BY at) < '{GAP}s'
                    THEN NULL ELSE at END AS start FROM m WHERE at IS NOT NULL) AS marked
                UNION ALL SELECT * FROM m WHERE at IS NULL) AS sessions"""
        having = f"{end} <= '{at(self.watermark)}'" if only_closed else "true"
        if retention is not None:
            having += f" AND {end} > '{at(self.watermark - retention)}'"
        query = f"SELECT k, w, {calls} FROM {rows} GROUP BY k, w HAVING {having}"
        return sorted(postgres.copy_csv(query, header=False).splitlines())
