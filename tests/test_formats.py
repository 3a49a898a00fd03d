"""Files as people save them give the clean file's rows, and bad records are never misread."""

import csv
import io
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import pytest

from support.pawl import Pawl

MIB = 1 << 20
SALES = "id bigint, day date, product text, unit_price numeric(12,2)"

Row = dict[str, Any]


def declare(
    pawl: Pawl, columns: str, path: str, options: str = "", *, skip: bool = False, used: str = "*"
) -> None:
    setting = "SET on_bad_record = 'skip';" if skip else ""
    pawl.pipeline(f"""{setting}
        CREATE TABLE source ({columns}) WITH (connector = 'file', path = '{path}'{options});
        CREATE MATERIALIZED VIEW seen AS SELECT {used} FROM source;""")


def read(pawl: Pawl, name: str, data: str | bytes, columns: str, options: str = "") -> list[Any]:
    """The file's rows as tuples, or its values if it has one column."""
    pawl.write(name, data)
    declare(pawl, f"{columns}, _line bigint", name, options)
    pawl.run_once()
    rows = [
        tuple(row.values())[:-1] for row in pawl.query_json("SELECT * FROM seen ORDER BY _line")
    ]
    return [row if len(row) > 1 else row[0] for row in rows]


def refusal(pawl: Pawl, name: str, data: str | bytes, columns: str, options: str = "") -> str:
    pawl.write(name, data)
    declare(pawl, columns, name, options)
    return pawl.run_once(expect=1).stderr


def rejects(pawl: Pawl) -> dict[int, str]:
    """Reasons by line."""
    rows = pawl.query("SELECT position, reason FROM pawl_rejects")
    found = {int(position.rpartition(":")[2]): reason for position, reason in rows}
    assert len(found) == len(rows)
    return found


# Random files, each saved in its own way


@dataclass(frozen=True)
class Style:
    encoding: str = "utf-8"
    has_mark: bool = False
    line_end: str = "\n"
    delimiter: str = ","
    decimal: str = "."
    thousands: str = ""
    date_pattern: str = "%Y-%m-%d"
    spell_name: Callable[[str], str] = str


def random_style(generator: random.Random) -> Style:
    encoding = generator.choice(["utf-8", "utf-8", "cp1252", "utf-16-le", "utf-16-be"])
    decimal = generator.choice(".,")
    return Style(
        encoding=encoding,
        has_mark=encoding != "cp1252" and generator.random() < 0.5,
        line_end=generator.choice(["\n", "\r\n", "\r"]),
        delimiter=generator.choice(",;\t|"),
        decimal=decimal,
        thousands=generator.choice(["", "\u00a0", "'", ".,".replace(decimal, "")]),
        date_pattern=generator.choice(
            ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]
        ),
        spell_name=generator.choice([str, str.upper, lambda name: name.replace("_", " ").title()]),
    )


def random_sales(generator: random.Random, first_id: int) -> list[Row]:
    products = ["tea", "Café €", 'a 5" nail', "a,b;c|d\te", "two\nlines", "Größe", "back\\slash"]
    rows: list[Row] = [
        {
            "id": first_id + n,
            "day": date(2026, 1, 1) + timedelta(generator.randrange(365)),
            "product": generator.choice([*products, None]),
            "unit_price": generator.choice(
                [Decimal(generator.randrange(-(10**9), 10**9)) / 100, None]
            ),
        }
        for n in range(generator.randrange(1, 150))
    ]
    # Only this row is sure to show the order of dates and the decimal mark.
    rows[-1] |= {"day": date(2026, 12, 31), "unit_price": Decimal("0.5")}
    return rows


def spell(value: object, style: Style) -> object:
    if isinstance(value, date):
        return value.strftime(style.date_pattern)
    if isinstance(value, Decimal):
        return f"{value:,.2f}".translate({ord(","): style.thousands, ord("."): style.decimal})
    return value


def save_csv(rows: list[Row], style: Style, generator: random.Random) -> str:
    names = generator.sample([*rows[0], "remarks"], k=len(rows[0]) + 1)
    lines: list[list[object]] = [[style.spell_name(name) for name in names]]
    for row in rows:
        lines.append([spell(row.get(name, "extra"), style) for name in names])
        if generator.random() < 0.03:
            lines.append(generator.choice([[], [None] * len(names)]))
    if generator.random() < 0.3:
        lines[:0] = [["Sales report"], []]
    text = f"sep={style.delimiter}{style.line_end}" if generator.random() < 0.2 else ""
    for line in lines:
        out = io.StringIO()
        csv.writer(out, delimiter=style.delimiter).writerow(line)
        text += out.getvalue().removesuffix("\r\n") + style.line_end
    return text


def save_json(rows: list[Row], style: Style, generator: random.Random) -> str:
    separators = generator.choice([(",", ":"), (", ", ": ")])
    ensure_ascii = generator.random() < 0.5
    text = ""
    for row in rows:
        members = [
            (style.spell_name(name), spell(value, style))
            for name, value in (row | {"remarks": {"id": [1, "}"]}}).items()
            if value is not None or generator.random() < 0.5
        ]
        if generator.random() < 0.1:
            generator.shuffle(members)
        text += json.dumps(dict(members), separators=separators, ensure_ascii=ensure_ascii)
        text += style.line_end * generator.choice([1] * 20 + [2])
    return text


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_any_way_of_saving_gives_the_same_rows(
    pawl: Pawl, seed: int, rounds: int, extension: str
) -> None:
    generator = random.Random(seed)
    expected: list[Row] = []
    for number in range(120 * rounds):
        rows = random_sales(generator, len(expected))
        style = random_style(generator)
        if extension == "jsonl" and style.encoding == "cp1252":
            style = replace(style, encoding="utf-8")
        text = (save_csv if extension == "csv" else save_json)(rows, style, generator)
        if generator.random() < 0.3:
            text = text.removesuffix(style.line_end)
        mark = "\ufeff" if style.has_mark else ""
        pawl.write(f"in/{number}.{extension}", (mark + text).encode(style.encoding))
        expected += [row | {"day": row["day"].isoformat()} for row in rows]
    declare(pawl, SALES, "in")
    pawl.run_once()
    assert pawl.query_json("SELECT * FROM seen ORDER BY id") == expected


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r"), ("cp1252", "\n"), ("utf-16", "\r\n")]
)
def test_workers_may_cut_a_file_inside_quotes(pawl: Pawl, encoding: str, line_end: str) -> None:
    # The note's lines look like records, so a worker that starts there sees nothing wrong.
    note = "é" + f"{line_end}0,{'x' * 100}" * 9
    count = 5000
    lines = ["id,note", *(f'{n},"{note}"' for n in range(count))]
    pawl.write("a.csv", line_end.join(lines).encode(encoding))
    totals = "count(*), sum(id), sum(length(note)) AS letters, max(_line)"
    declare(pawl, "id int, note text, _line bigint", "a.csv", used=totals)
    pawl.run_once("--set", "workers=4")
    expected = (count, sum(range(count)), count * len(note), 2 + 10 * (count - 1))
    assert pawl.query("SELECT * FROM seen") == [tuple(map(str, expected))]


# Values


def test_csv_nulls_quotes_and_spaces(pawl: Pawl) -> None:
    data = 'n,t\n1,\n"",""\n 2 , a b \n "3" , " c " \n4,5" nail\n5,"say ""hi"""\n'
    assert read(pawl, "a.csv", data, "n int, t text") == [
        (1, None),
        (None, ""),
        (2, "a b"),
        (3, " c "),
        (4, '5" nail'),
        (5, 'say "hi"'),
    ]


def test_options_for_nulls_spaces_and_header(pawl: Pawl) -> None:
    options = ", null = 'NA', trim = 'false', header = 'false', delimiter = ':'"
    rows = read(pawl, "a.txt", 'NA:NA\n 1 : a \n:"NA"\n2:\n', "n int, t text", options)
    assert rows == [(None, None), (1, " a "), (None, "NA"), (2, "")]


def test_json_values(pawl: Pawl) -> None:
    data = r"""{"n": 1, "n": 2, "t": "\u00e9\ud83d\ude00\n", "j": {"b": 1, "a": [true]}}
        {"n": "3", "t": 1.50, "j": "text"}
        {"n": 4.0, "N": 5, "t": {"b":1,"a":2}, "j": null}
        {"n": "", "_t": "other"}"""
    assert read(pawl, "a.jsonl", data, "n int, t text, j jsonb") == [
        (2, "é😀\n", {"a": [True], "b": 1}),
        (3, "1.50", "text"),
        (4, '{"a": 2, "b": 1}', None),
        (None, None, None),
    ]


def test_timestamp_spellings(pawl: Pawl) -> None:
    spellings = [
        "2026-03-14 15:04:00",
        "2026-03-14T15:04:00.000Z",
        "2026-03-14T20:34:00+05:30",
        "2026/03/14 15:04",
        "3/14/2026 3:04 PM",
        '"March 14th, 2026, 15:04"',
        "14 Mar 2026 15:04:00",
    ]
    data = "\n".join(["at", *spellings])
    assert read(pawl, "a.csv", data, "at timestamp") == ["2026-03-14T15:04:00"] * len(spellings)


def test_a_delimiter_may_end_every_row(pawl: Pawl) -> None:
    assert read(pawl, "a.csv", "a,b\n1,2,\n3,4,\n", "a int, b int") == [(1, 2), (3, 4)]


# Ambiguity


@pytest.mark.parametrize(
    ("value", "type_name", "option", "meaning"),
    [
        ("03/04/2026", "date", "date_order = 'dmy'", "2026-04-03"),
        ("03/04/2026", "date", "date_order = 'mdy'", "2026-03-04"),
        ("26-03-04", "date", "date_order = 'ymd'", "2026-03-04"),
        ("1,234", "numeric", "decimal = '.'", 1234),
        ("1,234", "numeric", "decimal = ','", Decimal("1.234")),
        ("1.234", "numeric", "decimal = ','", 1234),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(
    pawl: Pawl, value: str, type_name: str, option: str, meaning: object
) -> None:
    data = f"x;other\n{value};1\n"
    message = refusal(pawl, "a.csv", data, f"x {type_name}")
    assert f'a.csv:2: "{value}" in column "x" is ambiguous' in message
    assert option.split()[0] in message
    declare(pawl, f"x {type_name}", "a.csv", f", {option}")
    pawl.run_once()
    assert pawl.query_json("SELECT x FROM seen") == [{"x": meaning}]


def test_evidence_may_come_long_after_the_sample(pawl: Pawl) -> None:
    filler = b"2026-01-01;1;" + b"x" * 200 + b"\n"
    data = b"d;n;t\n03/04/2026;1,234;a\n" + filler * 8000 + b"13/04/2026;0,5;caf\xe9\n"
    pawl.write("a.csv", data)
    declare(pawl, "d date, n numeric, t text", "a.csv")
    pawl.run_once()
    assert pawl.query("SELECT * FROM seen WHERE n <> 1 ORDER BY d") == [
        ("2026-04-03", "1.234", "a"),
        ("2026-04-13", "0.5", "café"),
    ]


def test_what_was_detected_holds_after_a_restart(pawl: Pawl) -> None:
    pawl.write("a.csv", b"d;n;t\n13/04/2026;0,5;\xe9\n")
    declare(pawl, "d date, n numeric, t text", "a.csv")
    pawl.run_once()
    pawl.append("a.csv", b"05/06/2026;1.234;\xc3\xa9\n")
    pawl.run_once()
    assert pawl.query("SELECT * FROM seen ORDER BY d")[1] == ("2026-06-05", "1234", "Ã©")


# Bad input


def assert_only_bad_lines_are_rejected(
    pawl: Pawl, name: str, head: bytes, good: bytes, cases: list[tuple[bytes, str]]
) -> None:
    """Puts each bad line among enough good ones for the fast path to meet it."""
    run = 70
    pawl.write(name, head + b"".join(good * run + line + b"\n" for line, _ in cases) + good)
    declare(pawl, "id int NOT NULL, n smallint, t text", name, skip=True, used="n")
    pawl.run_once()
    found = rejects(pawl)
    for index, (line, words) in enumerate(cases, 1):
        assert words in found.pop(head.count(b"\n") + index * (run + 1), ""), line
    assert not found
    assert pawl.query("SELECT count(*), sum(n) FROM seen") == [(str(run * len(cases) + 1),) * 2]


def test_bad_json(pawl: Pawl) -> None:
    unused_values = [
        (b"01", "leading zero"),
        (b"1.", "digit"),
        (b"NaN", "expected a value"),
        (b"[1,]", "expected a value"),
        (b'"a\tb"', "control character"),
        (b'"\\x"', "escape"),
        (b'"\\u0000"', "NUL"),
        (b'"a\0"', "NUL"),
        (b'"\\ud800"', "surrogate"),
        (b'"\xff"', "UTF-8"),
        (b'"\xed\xa0\x80"', "UTF-8"),
        (b'"a",', "expected a key"),
        (b'"a"}{"id":1', "one object"),
        (b"[" * 256 + b"]" * 256, "256"),
        (b"[" * 1_000_000, "256"),
    ]
    cases = [(b'{"id":1,"n":1,"t":%s}' % value, words) for value, words in unused_values] + [
        (b'{"id":1,"n":1,"t":"a"', "line ends"),
        (b'[{"id":1}]', "array"),
        (b'{"n":1,"t":"a"}', 'column "id" has no value'),
        (b'{"id":1,"n":1.5,"t":"a"}', '"1.5" is not a valid smallint for column "n"'),
        (b'{"id":1,"n":32768,"t":"a"}', "out of range"),
        (b'{"id":1,"n":[1],"t":"a"}', 'column "n"'),
    ]
    deepest = b'{"id":1,"n":1,"t":' + b"[" * 255 + b"]" * 255 + b"}\n"
    assert_only_bad_lines_are_rejected(pawl, "a.jsonl", b"", b'{"id":1,"n":1,"t":"a"}\n', cases)
    assert len(read(pawl.another("deep"), "a.jsonl", deepest, "t jsonb")) == 1


def test_bad_csv(pawl: Pawl) -> None:
    cases = [
        (b"1,1", "2 fields"),
        (b"1,1,a,b", "4 fields"),
        (b"1,1,234,", "4 fields"),
        (b'1,1,"a"b', "closing quote"),
        (b"1,1,a\0", "NUL"),
        (b"1,1,\xff", "UTF-8"),
        (b",1,a", 'column "id" has no value'),
        (b"1,1O,a", '"1O" is not a valid smallint for column "n"'),
        (b"Total,70,", "totals"),
        (b'1,1,"a', "not closed"),
    ]
    assert_only_bad_lines_are_rejected(pawl, "a.csv", b"id,n,t\n", "1,1,é\n".encode(), cases)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [("a.jsonl", b'{"n":1}\n{"n":2,"t":"', b'"}\n{"n":3}\n'), ("a.csv", b"n,t\n1,\n2,", b"\n3,\n")],
)
def test_a_huge_record_is_skipped(pawl: Pawl, name: str, before: bytes, after: bytes) -> None:
    path = pawl.write(name, before + b"x" * (64 * MIB) + after)
    declare(pawl, "n int", name, skip=True)
    pawl.run_once()
    path.unlink()
    assert pawl.query("SELECT n FROM seen ORDER BY n") == [("1",), ("3",)]
    assert "64 MiB" in rejects(pawl)[before.count(b"\n") + 1]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", b"1,2\n3,4\n", "header = 'false'"),
        ("a.csv", b"id,other\n1,2\n", 'no column "unit_price"'),
        ("a.csv", b"id,Unit Price,unitprice\n1,2,3\n", "more than once"),
        ("a.csv", b"id,unit_price\n1,NA\n", "null = 'NA'"),
        ("a.csv", "id,unit_price,t\n1,2,Привет\n".encode("cp1251"), "encoding"),
        ("a.csv", b"PK\x03\x04\x14\0\0\0", "Excel"),
        ("a.jsonl", b'{"other": 1}\n', "no JSON key"),
        ("a.json", b'[\n{"id": 1},\n{"id": 2}\n]\n', "JSON array"),
        ("a.json", b'{\n  "id": 1\n}\n', "indented"),
    ],
)
def test_an_unreadable_file_says_why(pawl: Pawl, name: str, data: bytes, words: str) -> None:
    message = refusal(pawl, name, data, "id int, unit_price numeric")
    assert name in message
    assert words in message


def test_unix_time_is_not_taken_for_a_date(pawl: Pawl) -> None:
    assert "numeric column" in refusal(pawl, "a.jsonl", '{"at": 1767221101}', "at timestamp")


@pytest.mark.parametrize(
    "option", ["format", "delimiter", "header", "encoding", "date_order", "decimal", "trim"]
)
def test_a_wrong_option_is_refused(pawl: Pawl, option: str) -> None:
    declare(pawl, "id int", "a.csv", f", {option} = 'wrong'")
    assert f'"wrong" is not a valid value for option "{option}"' in pawl.check(expect=2).stderr


# pawl init


@pytest.mark.parametrize(
    ("name", "data", "parts"),
    [
        (
            "a.csv",
            "Report\n\nOrder ID;Zip;Unit Price;Paid;Day;At;Land\n"
            "1;01234;1.234,5;TRUE;31.01.2026;2026-01-31T10:00:00Z;NA\n"
            "NA;54321;2;false;01.02.2026;2026-02-01T10:00:00Z;DE\n",
            [
                "order_id bigint",
                "zip text",
                "unit_price numeric",
                "paid boolean",
                "day date",
                "at timestamp",
                "land text",
                "'NA'",
            ],
        ),
        ("a.tsv", "1\tx\n2\ty\n", ["column1 bigint", "column2 text", "header = 'false'"]),
        (
            "a.jsonl",
            '{"userId": 1, "tags": [], "ratio": 1e-9}\n{"userId": 2.5, "note": null}\n',
            ["user_id numeric", "tags jsonb", "ratio double precision", "note text"],
        ),
    ],
)
def test_init_gives_a_pipeline_that_runs(
    pawl: Pawl, name: str, data: str, parts: list[str]
) -> None:
    pawl.write(name, data)
    sql = pawl.command("init", name).stdout
    plain = " ".join(sql.replace('"', "").split())
    assert [part for part in parts if part not in plain] == []
    pawl.pipeline(sql)
    pawl.run_once()
    assert pawl.status()["sources"][0]["records"] == 2
