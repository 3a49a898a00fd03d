"""Dates, timestamps, intervals and to_char give PostgreSQL's results, and fail in its words.

Every argument is read from a file as text and cast, so each row takes the path that data takes.
"""

import json
import re
from collections.abc import Iterable
from random import Random

import psycopg
import pytest

from support import time_cases as cases
from support.pawl import Pawl
from support.postgres import Database
from support.time_cases import Maker, between, interval, mix, one_of, timestamp

ARGUMENTS = "abcdefg"
ROWS_PER_EXPRESSION = 400

unit = one_of(*cases.UNITS)
zone = one_of(*cases.ZONES)
moment = mix(timestamp, cases.near_clock_change)


class Comparison:
    """Collects expressions over the text columns a to g, and runs them all in one pipeline."""

    def __init__(self, pawl: Pawl, postgres: Database, random: Random, rounds: int) -> None:
        self.pawl = pawl
        self.postgres = postgres
        self.random = random
        self.rows_each = ROWS_PER_EXPRESSION * rounds
        self.expressions: list[str] = []
        self.rows: list[dict[str, object]] = []

    def table(self, expression: str, rows: Iterable[str | tuple[str, ...]]) -> None:
        for row in rows:
            arguments = zip(ARGUMENTS, [row] if isinstance(row, str) else row, strict=False)
            self.rows.append(
                {"id": len(self.rows), "kind": len(self.expressions), **dict(arguments)}
            )
        self.expressions.append(expression)

    def sample(self, *makers: Maker) -> list[tuple[str, ...]]:
        return [tuple(make(self.random) for make in makers) for _ in range(self.rows_each)]

    def randomly(self, expression: str, *makers: Maker) -> None:
        self.table(expression, self.sample(*makers))

    def _outcome(self) -> str:
        arms = [f"WHEN {i} THEN ({sql})::text" for i, sql in enumerate(self.expressions)]
        return f"coalesce(CASE kind {' '.join(arms)} END, 'NULL')"

    def _columns(self) -> str:
        return "id integer, kind integer, " + ", ".join(f"{name} text" for name in ARGUMENTS)

    def from_postgres(self) -> list[str]:
        self.postgres.execute(f"""
            CREATE OR REPLACE FUNCTION outcome({self._columns()}) RETURNS text AS $$
            BEGIN RETURN {self._outcome()};
            EXCEPTION WHEN OTHERS THEN RETURN 'error: ' || SQLERRM;
            END $$ LANGUAGE plpgsql""")
        outcomes = self.postgres.connection.execute(
            f"""SELECT outcome(id, kind, {", ".join(ARGUMENTS)})
                FROM json_to_recordset(%s) AS cases({self._columns()}) ORDER BY id""".encode(),
            [json.dumps(self.rows)],
        )
        return [outcome for (outcome,) in outcomes]

    def from_pawl(self) -> list[str]:
        self.pawl.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in self.rows))
        self.pawl.pipeline(f"""
            SET on_bad_record = 'skip';
            CREATE TABLE cases ({self._columns()}) WITH (connector = 'file', path = 'cases.jsonl');
            CREATE MATERIALIZED VIEW outcomes AS SELECT id, {self._outcome()} AS outcome FROM cases;
        """)
        self.pawl.run_once()
        outcomes = {int(id_): text for id_, text in self.pawl.query("SELECT * FROM outcomes")}
        for record, reason in self.pawl.query("SELECT record, reason FROM pawl_rejects"):
            outcomes[json.loads(record)["id"]] = f"error: {reason}"
        return [outcomes[i] for i in range(len(self.rows))]

    def check(self, unless: str = "(?!)") -> None:
        """`unless` matches the errors, from either side, that docs/time.md lists as differences."""
        expected = self.from_postgres()
        assert not all(outcome.startswith("error") for outcome in expected)
        wrong = [
            f"{self.expressions[row['kind']]} for {row}: {ours!r} is not {theirs!r}"
            for row, theirs, ours in zip(self.rows, expected, self.from_pawl(), strict=True)
            if not agree(theirs, ours) and not re.search(unless, f"{theirs}\n{ours}")
        ]
        if wrong:
            pytest.fail("\n".join(wrong[:20]))


def agree(theirs: str, ours: str) -> bool:
    """An error may say more than PostgreSQL's, and keeps the case of the user's text."""
    if theirs.startswith("error: ") and ours.startswith("error: "):
        return theirs.removeprefix("error: ").lower() in ours.lower()
    return theirs == ours


@pytest.fixture
def compare(pawl: Pawl, postgres: Database, seed: int, rounds: int) -> Comparison:
    return Comparison(pawl, postgres, Random(seed), rounds)


def test_dates_and_timestamps_are_read_and_written(compare: Comparison) -> None:
    for type_ in ("date", "timestamp", "timestamptz"):
        compare.table(f"a::{type_}", cases.MOMENT_SPELLINGS)
        compare.randomly(f"a::{type_}", cases.iso_text)
        compare.randomly(f"a::{type_}", cases.spelled_moment)
        compare.randomly(f"to_jsonb(a::{type_})", timestamp)
    for cast in ("timestamp(0)", "timestamptz(3)", "timestamp::timestamp(1)", "timestamp::date"):
        compare.randomly(f"a::{cast}", timestamp)
    compare.table("a::date::timestamptz", cases.MOMENT_SPELLINGS)
    compare.check()


def test_intervals_are_read_and_written(compare: Comparison) -> None:
    compare.table("a::interval", cases.INTERVAL_SPELLINGS)
    compare.randomly("a::interval", cases.spelled_interval)
    for fields in ("(2)", "year", "month", "day", "day to hour", "hour to minute", "second(0)"):
        compare.randomly(f"a::interval::interval {fields}", cases.modest_interval)
    for literal in (
        "'1.9' year",
        "'14' year to month",
        "'1 2' day to hour",
        "'90.5' minute",
        "'1:30' minute to second",
        "'1.256' second(2)",
    ):
        compare.table(f"interval {literal}", [()])
    compare.check()


def test_arithmetic(compare: Comparison) -> None:
    days = mix(between(-999, 999), between(-(2**31), 2**31 - 1))
    for type_ in ("date", "timestamp", "timestamptz"):
        for expression in ("a::{} + b::interval", "b::interval + a::{}", "a::{} - b::interval"):
            compare.randomly(expression.format(type_), timestamp, interval)
        compare.randomly(f"a::{type_} - b::{type_}", timestamp, timestamp)
        compare.randomly(f"isfinite(a::{type_})", timestamp)
    for expression in ("a::date + b::int", "b::int + a::date", "a::date - b::int"):
        compare.randomly(expression, timestamp, days)
    for expression in ("a::interval + b::interval", "a::interval - b::interval", "-a::interval"):
        compare.randomly(expression, interval, interval)
    for expression in (
        "a::interval * b::float8",
        "b::float8 * a::interval",
        "a::interval / b::float8",
    ):
        compare.randomly(expression, interval, cases.real)
    for what in ("hours", "days", "interval"):
        compare.randomly(f"justify_{what}(a::interval)", interval)
    compare.randomly("age(a::timestamp, b::timestamp)", *[cases.finite_timestamp] * 2)
    compare.check()


def test_truncating_and_extracting(compare: Comparison) -> None:
    for type_ in ("date", "timestamp", "timestamptz", "interval"):
        value = interval if type_ == "interval" else timestamp
        for function in ("date_trunc", "date_part", "pg_catalog.extract"):
            compare.randomly(f"{function}(a, b::{type_})", unit, value)
    compare.randomly("extract(epoch FROM a::timestamptz)", cases.finite_timestamp)
    for type_ in ("timestamp", "timestamptz"):
        compare.randomly(f"date_bin(a::interval, b::{type_}, c::{type_})", interval, moment, moment)
    compare.check(unless="infinite numeric")


def test_zones(compare: Comparison) -> None:
    def listed(query: str) -> list[str]:
        return [name for (name,) in compare.postgres.execute(query)]

    names = listed("SELECT name FROM pg_timezone_names WHERE name NOT LIKE '%localtime' ORDER BY 1")
    abbreviations = listed("SELECT abbrev FROM pg_timezone_abbrevs ORDER BY 1")
    for type_ in ("timestamp", "timestamptz"):
        at_zone = f"b::{type_} AT TIME ZONE a"
        compare.randomly(at_zone, zone, moment)
        compare.table(at_zone, [(name, moment(compare.random)) for name in names + abbreviations])
        compare.randomly(f"{at_zone}::interval", mix(cases.clock, cases.modest_interval), moment)
    compare.randomly("date_trunc(a, b::timestamptz, c)", unit, moment, zone)
    compare.check()


def test_an_abbreviation_in_the_hours_around_a_change_of_its_zone(compare: Comparison) -> None:
    days = {"EAST": ["2026-04-05", "2026-09-06"], "CLT": ["2426-04-05"], "MSK": ["2010-10-30"]}
    days |= {"LHDT": ["2026-04-04", "2026-10-03"]}
    rows = [
        (name, f"{day} {hour}:{minute}")
        for name in days
        for day in days[name]
        for hour in range(24)
        for minute in (0, 45)
    ]
    for type_ in ("timestamp", "timestamptz"):
        compare.table(f"b::{type_} AT TIME ZONE a", rows)
    compare.check()


def test_making_from_numbers(compare: Comparison) -> None:
    year = mix(between(1, 3000), between(5874890, 5874900), one_of(0, 2024))
    make_date = "make_date(a::int, b::int, c::int)"
    compare.randomly(make_date, year, between(0, 13), between(0, 32))
    compare.randomly(make_date, between(-4713, -1), between(1, 12), between(1, 28))
    fields = [mix(between(-4000, 3000), between(2000, 2040)), between(1, 12), between(1, 31)]
    fields += [between(0, 24), between(0, 60), mix(between(-1, 61), one_of(0.5, 59.9999996, "NaN"))]
    civil = "a::int, b::int, c::int, d::int, e::int"
    compare.randomly(f"make_timestamp({civil}, f::float8)", *fields)
    compare.randomly(f"make_timestamptz({civil}, f::float8)", *fields)
    compare.randomly(f"make_timestamptz({civil}, f::float8, g)", *fields, zone)
    counts = [between(-999, 999)] * 6
    compare.randomly(f"make_interval({civil}, f::int, g::float8)", *counts, cases.decimal)
    compare.randomly("make_interval(a::int, b::int)", *counts)
    compare.randomly("make_interval(days => a::int, secs => b::float8)", *counts)
    compare.randomly("to_timestamp(a::float8)", cases.real)
    compare.check()


def test_to_char(compare: Comparison) -> None:
    for type_ in ("date", "timestamp", "timestamptz"):
        compare.randomly(f"to_char(a::{type_}, b)", timestamp, cases.timestamp_template)
    compare.randomly("to_char(a::interval, b)", cases.modest_interval, cases.interval_template)
    whole = mix(between(-20, 4100), between(-(10**7), 10**7))
    numbers = {"numeric": cases.decimal, "float8": cases.real, "real": cases.real}
    for type_, number in (numbers | {"integer": whole, "bigint": whole}).items():
        compare.randomly(f"to_char(a::{type_}, b)", number, cases.number_template)
    compare.check(unless="is not a number")


def test_reading_with_a_template(compare: Comparison) -> None:
    def written(type_: str, value: Maker, template: Maker) -> Iterable[tuple[str, str]]:
        for row in compare.sample(value, template):
            try:
                query = f"SELECT to_char(%s::{type_}, %s::text)".encode()
                [(text,)] = compare.postgres.connection.execute(query, row)
            except psycopg.errors.SyntaxError:
                text = row[0]
            except psycopg.errors.InvalidTextRepresentation:
                continue
            yield text or "", row[1]

    for function in ("to_timestamp", "to_date"):
        compare.table(f"{function}(a, b)", cases.READ_TIME_CASES)
        compare.table(
            f"{function}(a, b)", written("timestamptz", timestamp, cases.reading_template)
        )
    compare.table("to_number(a, b)", cases.READ_NUMBER_CASES)
    compare.table("to_number(a, b)", written("numeric", cases.decimal, cases.number_template))
    compare.check()


def test_what_cannot_be_repeated_or_held_is_refused(compare: Comparison) -> None:
    refusals = {
        "a::timestamptz": ("now", "depends on the clock"),
        "a::date": ("Tomorrow", "depends on the clock"),
        "a::timestamp": ("yesterday 10:00", "depends on the clock"),
        "extract(epoch FROM a::timestamp)": ("infinity", "use date_part"),
        "age(a::timestamp, '2026-01-01')": ("infinity", "timestamp out of range"),
        "make_interval(a::int)": ("2147483647", "interval out of range"),
        "timestamp '2026-01-01' AT TIME ZONE a": ("localtime", "not recognized"),
        "timestamptz '2026-01-01' AT TIME ZONE a": ("/usr/share/zoneinfo/Japan", "not recognized"),
        "to_char(1, a)": ("9" * 20000, "at most 16384 bytes"),
    }
    for expression, (argument, _) in refusals.items():
        compare.table(expression, [argument])
    for outcome, (_, reason) in zip(compare.from_pawl(), refusals.values(), strict=True):
        assert outcome.startswith("error: ")
        assert reason in outcome
