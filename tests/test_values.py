"""Input, output, order and casts of each type, against PostgreSQL."""

from itertools import product
from random import Random

import pytest

from support import random_values
from support.pawl import Pawl
from support.postgres import Database
from support.random_values import NUMBER_TYPES, number
from support.scalars import Scalars, lines, literal

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# fmt: off
SPELLINGS = {
    "boolean": ["t", " TRUE ", "ye", "on", "of", "1", "0", "n", "fal", "o", "", "truer", "10"],
    "smallint": ["32767", "-32768", "32768", " +7 ", "1.0", "-", ""],
    "integer": ["-2147483648", "2147483648", "0" * 30 + "12", "1 2", "1e3", "0x10"],
    "bigint": ["9223372036854775807", "-9223372036854775808", "9223372036854775808", "9" * 20],
    "real": ["0.1", "16777217", "999999", "1e6", "1234567", "3.4028235e38", "1e39", "1e-45",
             "1e-46", "-0", "1.000000059604644776", "nan", "-inf"],
    "float8": ["0.1", "1e15", "123456789012345", "0.0001", "0.00001", "1e23", "5e-324", "1e-400",
               "1.7976931348623157e308", "1e309", "9007199254740993", " 1.5 ", ".5", "5.", ".",
               "1e", "1,5", "+Infinity", "0x10", ""],
    "numeric": ["0", "-0.00", "1.50", ".5", "5.", "1e3", "1.5e-3", " +1E+2 ", "0e50", "1e-100",
                "9" * 38, "9" * 39, "0." + "9" * 38, "1e37", "1e38", "0" * 50 + "1", "1e-16384",
                "1e-99999999999", "1.2.3", "e1", ".", "", "1_000"],
    "numeric(5,2)": ["1", "1.005", "-1.005", "999.994", "999.995", "1000", "1e-50", "1e50",
                     "0." + "6" * 60, "-0.001"],
    "numeric(38,38)": ["0.5", "1", "0." + "9" * 39],
    "varchar(3)": ["abc", "é€😀x", "ab   ", ""],
    "bytea": ["", "abc", "\\x", "\\x00fF", "\\x 01 02", "\\x0", "\\x0g", "a\\\\b\\001", "\\400",
              "\\", "é"],
    "uuid": [UUID, UUID.upper(), "{" + UUID + "}", UUID.replace("-", ""), UUID[:-1], UUID + "-",
             "a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11", "{" + UUID, " " + UUID],
    "jsonb": [' { "b":1,"aa":[ ],"a":{},"b":2 } ', "1e2", "1.50e1", "-0.0", "0e5", "1e-3", "1e60",
              '"\\u00e9\\ud83d\\ude00\\/\\u000a\\u001f\\u0022"', '"\\ud83d"', '"\\ude00"',
              '"\\u0000"', '"\\x"', '"a\nb"', '"a', "01", "1.", ".5", "+1", "-", "1e", "True",
              "[1,]", '{"a"}', '{"a":1,}', "{a:1}", "1 2", "", "1e200000", "[" * 256 + "]" * 256],
}
# fmt: on

CASTS = r"""
0.5::int ; 1.5::int ; (-2.5)::int ; 0.5::float8::int ; 1.5::float8::int ; 2.5::real::int
32767.5::smallint ; 'NaN'::float8::int ; 9223372036854775807::float8::bigint
(-9223372036854775808)::float8::bigint ; 1e39::float8::real ; 1e-50::float8::real
0.1::real::float8 ; 0.1::real::numeric ; 1234567::real::numeric ; 1e20::float8::numeric
(1::float8 / 3)::numeric ; 1e-300::float8::numeric ; 2.675::float8::numeric(5,2)
1e300::float8::numeric ; 1e30::float8::numeric(5,2) ; 100::numeric(4,2) ; 99::numeric(4,2)
(-0.0)::float8 ; (-1e300)::float8 ; 1e39::real
true::int ; 5::boolean ; 0::boolean ; true::text ; false::varchar(2) ; 12345::varchar(3)
'\x01'::bytea::text ; 'abc'::text::bytea ; ' 12 '::text::int ; 'x'::varchar::int
'1.5'::jsonb::int ; '1.50'::jsonb::numeric ; '1.555'::jsonb::numeric(4,2) ; '0.1'::jsonb::real
'1e60'::jsonb::float8 ; '1e60'::jsonb::bigint ; 'true'::jsonb::boolean ; '1'::jsonb::boolean
'"1"'::jsonb::int ; 'null'::jsonb::numeric ; '[1]'::jsonb::float8 ; '{"a":1}'::jsonb::text
'NaN'::float8 > 'Infinity'::float8 ; 'NaN'::float8 = 'NaN'::float8 ; '-0'::float8 = 0::float8
1e37 > 1e-37 ; -1e37 < 1e-100 ; 0 < 1e-100 ; 1.0 = 1.000 ; 'é' > 'z' ; 'B' < 'a'
'[]'::jsonb < 'null'::jsonb ; '[[]]'::jsonb < '[null]'::jsonb ; '1e60'::jsonb > '9e59'::jsonb
"""


@pytest.fixture
def scalars(pawl: Pawl, postgres: Database) -> Scalars:
    return Scalars(pawl, postgres)


def test_spellings(scalars: Scalars) -> None:
    scalars.compare(
        f"{literal(text, 'text')}::{name}" for name, texts in SPELLINGS.items() for text in texts
    )


def test_casts_and_comparisons(scalars: Scalars) -> None:
    scalars.compare(lines(CASTS))


def test_what_pawl_cannot_hold_is_refused(scalars: Scalars) -> None:
    assert "not supported" in scalars.error("'NaN'::numeric")
    assert "not supported" in scalars.error("'-Infinity'::float8::numeric")
    assert "deeper than 256" in scalars.error(literal("[" * 257 + "]" * 257, "jsonb"))
    assert "256 MiB" in scalars.error("repeat('ab', 200000000)")


def test_floats_print_their_shortest_form(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = [number(random, name) for name in ("real", "float8") for _ in range(1000 * rounds)]
    # At a power of two, the neighbour below is nearer than the one above.
    cases += [literal(2.0**power, "float8") for power in range(-1074, 1024, 3)]
    cases += [literal(2.0**power, "real") for power in range(-149, 128)]
    scalars.compare(cases)


def test_random_casts_between_numbers(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    targets = [*NUMBER_TYPES, "numeric(12,2)", "numeric(38,10)", "numeric(6)"]
    cases = [
        f"{value}::{target}"
        for source, target in product(NUMBER_TYPES, targets)
        for value in (number(random, source) for _ in range(30 * rounds))
        if not (target.startswith("numeric") and "n" in value.split("::")[0].lower())  # inf, NaN
    ]
    scalars.compare(cases, failures_per_kind=3)


def test_random_order(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(300 * rounds):
        a, b = (literal(random_values.json_text(random), "jsonb") for _ in range(2))
        cases += [a, f"{a} < {b}", f"{a} = {b}"]
        cases.append(f"{number(random, 'numeric')} < {number(random, 'numeric')}")
    scalars.compare(cases)


def test_equal_jsonb_falls_into_one_group(pawl: Pawl, postgres: Database, seed: int) -> None:
    random = Random(seed)
    documents = [random_values.json_text(random, depth=1) for _ in range(500)]
    pawl.write("rows.jsonl", "".join(f'{{"doc": [{document}]}}\n' for document in documents))
    counts = "SELECT doc, count(*) AS n FROM docs GROUP BY doc"
    pawl.pipeline(
        "CREATE TABLE docs (doc jsonb) WITH (connector = 'file', path = 'rows.jsonl');"
        f"CREATE MATERIALIZED VIEW counts AS {counts};"
    )
    pawl.run_once()
    rows = ", ".join(f"({literal(f'[{document}]')})" for document in documents)
    postgres.execute(f"CREATE TABLE docs (doc jsonb); INSERT INTO docs VALUES {rows}")
    postgres.execute(f"CREATE VIEW counts AS {counts}")
    query = "SELECT n FROM counts ORDER BY doc"
    assert pawl.query_csv(query) == postgres.copy_csv(query)
