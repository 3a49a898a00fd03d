"""Random rows, expressions and SELECTs that both Pawl and PostgreSQL can run."""

import json
import random
import re
from dataclasses import dataclass

# For each type: everyday values, and extremes.
VALUES: dict[str, tuple[list[str], list[str]]] = {
    "boolean": (["true", "false"], []),
    "smallint": (["0", "1", "-1", "2", "7", "12"], ["32767", "-32768"]),
    "integer": (["0", "1", "-1", "2", "3", "-40", "1000"], ["2147483647", "-2147483648"]),
    "bigint": (
        ["0", "1", "-2", "5", "99", "3000000000"],
        ["9223372036854775807", "-9223372036854775808"],
    ),
    "real": (["0", "1", "-2.5", "0.25", "96"], ["1.1", "3.4e38", "1e-40", "NaN", "-Infinity"]),
    "float8": (
        ["0", "1", "-0.5", "2.75", "1024", "3"],
        ["0.1", "-0", "1.7e308", "5e-324", "NaN", "Infinity"],
    ),
    "numeric": (
        ["0", "1", "1.0", "1.50", "-2.5", "0.05", "12.3456", "100"],
        ["9" * 30, "-0.000000000000000001", "9223372036854775808", "99999999999999.99999"],
    ),
    "text": (
        ["a", "b", "ab", "Ab c", "", "12", "paid"],
        [" é ", "日本語", "a%b_", "q\"u,o'te", "two\nlines", "x" * 40, "-7.5", "true"],
    ),
    "varchar": (["a", "B", "ab", "", "7"], ["éééééééé"]),
    "bytea": (["\\x", "\\x00", "\\x6162", "\\xff00"], []),
    "uuid": (
        ["00000000-0000-0000-0000-000000000001", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
        ["ffffffff-ffff-ffff-ffff-ffffffffffff"],
    ),
    "date": (
        ["2024-01-31", "2024-02-29", "2026-03-01", "1999-12-31"],
        ["0001-01-01", "9999-12-31", "infinity", "-infinity"],
    ),
    "timestamp": (
        ["2024-02-29 00:00:00", "2024-01-31 23:59:59.999999", "2026-03-08 07:30:00.5"],
        ["0001-01-01 00:00:00", "1969-12-31 23:59:59", "infinity"],
    ),
    "timestamptz": (
        ["2024-02-29 00:00:00+00", "2026-03-08 02:30:00-05", "2025-11-02 06:00:00.25+05:30"],
        ["9999-12-31 23:59:59+00", "-infinity"],
    ),
    "interval": (
        ["1 day", "24:00:00", "1 mon", "-3 days 04:05:06.5", "00:00:00", "90 minutes"],
        ["1000 years", "00:00:00.000001", "-1 mon 30 days"],
    ),
    "jsonb": (
        ['{"a": 1, "b": "x"}', '{"a": {"b": [1, 2]}}', '[1, "a", null]', "[]", '[{"a": 2}, [3]]'],
        ["{}", '{"a": null, "é": true}', "12.5", "[1, 1, 1, 2]"],
    ),
}
TYPES = list(VALUES)
INTEGERS = ["smallint", "integer", "bigint"]
NUMBERS = [*INTEGERS, "numeric", "real", "float8"]
MOMENTS = ["date", "timestamp", "timestamptz"]
FAMILIES = {"whole": INTEGERS, "number": NUMBERS, "moment": MOMENTS, "string": ["text", "varchar"]}
ORDERED = [*NUMBERS, *MOMENTS, "text", "interval"]

# {same} is the result's type, and guarded_sql explains «x».
ANY_TYPE = [
    "CASE WHEN {boolean} THEN {same} ELSE {same} END",
    "CASE WHEN {boolean} THEN {same} WHEN {boolean} THEN {narrower} END",
    "CASE {whole} WHEN 1 THEN {same} WHEN {number} THEN NULL ELSE {narrower} END",
    "coalesce({same}, {narrower})",
    "coalesce(NULL, {narrower}, {same}, {literal})",
    "nullif({same}, {same})",
    "greatest({same}, {narrower})",
    "least({narrower}, {same}, {literal})",
    "{same}::text::{type}",
]
ARITHMETIC = [f"«{{same}} {symbol} {{narrower}}»" for symbol in "+-*/"] + [
    "«{narrower} - {same}»",
    "«{same} * {literal}»",
    "- {same}",
    "abs({same})",
    "«{number}::{type}»",
    "CASE WHEN {integer} <> 0 THEN «{same} / {same}» END",
]
FORMS = {
    "boolean": [
        "{left} {comparison} {right}",
        "{left} {comparison} {right}",
        "{left} {comparison} {left_literal}",
        "{left_literal} {comparison} {left}",
        "{left} IS {not} DISTINCT FROM {right}",
        "{left} {not} IN ({left_literal}, {left_literal}, {left_literal})",
        "{left} {not} IN ({right}, {left_literal}, {right}, NULL)",
        "{left} {not} BETWEEN {right} AND {left_literal}",
        "{left} {not} BETWEEN SYMMETRIC {left_literal} AND {right}",
        "{left} IS {not} NULL",
        "{boolean} AND {boolean}",
        "{boolean} OR {boolean} OR {boolean}",
        "NOT {boolean}",
        "{boolean} IS {not} TRUE",
        "{boolean} IS {not} FALSE",
        "{boolean} IS {not} UNKNOWN",
        "{string} {not} LIKE 'a%'",
        "{string} {not} ILIKE '_B%'",
        "{string} ~ '^[a-z]+$'",
        "{jsonb} @> {jsonb}",
        "{integer}::boolean",
    ],
    "smallint": [*ARITHMETIC, "{same} % {same}"],
    "integer": [*ARITHMETIC, "{same} % {narrower}", "length({string})", "{date} - {date}"],
    "bigint": [*ARITHMETIC, "{same} % {narrower}"],
    "real": ["{real} + {real}", "{real} * {real}", "{number}::real"],
    "float8": [*ARITHMETIC, "{real} * {whole}", "floor({same})", "sqrt(abs({same}))"],
    "numeric": [
        *ARITHMETIC,
        "«{same} % {narrower}»",
        "«round({numeric}, 2)»",
        "«trunc({numeric}, -1)»",
        "ceil({numeric})",
        "«{number}::numeric»::numeric(14,3)",
        "«extract(year FROM {moment})»",
        "extract(epoch FROM {interval})",
    ],
    "text": [
        "{string} || {string}",
        "{text} || {whole}",
        "concat({left}, '-', {right})",
        "{left}::text",
        "upper({string})",
        "substring({string} FROM 2 FOR 3)",
        "trim({string})",
        "replace({string}, 'a', {string})",
        "{jsonb} ->> 'a'",
        "{jsonb} #>> '{{a,b,0}}'",
        "{jsonb} #>> ARRAY['a', 'b']",
        "to_char({timestamp}, 'YYYY-MM-DD HH24')",
    ],
    "varchar": ["{left}::varchar(3)"],
    "date": ["{date} + {smallint}", "{moment}::date", "date({timestamp})"],
    "timestamp": [
        "{timestamp} + {interval}",
        "{date} - {interval}",
        "date_trunc('month', {timestamp})",
        "date_bin('6 hours', {timestamp}, '2000-01-01')",
        "{timestamptz} AT TIME ZONE 'America/New_York'",
        "{moment}::timestamp(0)",
    ],
    "timestamptz": [
        "{timestamptz} - {interval}",
        "date_trunc('day', {date})",
        "{timestamp} AT TIME ZONE 'Asia/Kolkata'",
        "to_timestamp({integer})",
    ],
    "interval": [
        "{interval} + {interval}",
        "{interval} * {smallint}",
        "{timestamp} - {moment}",
        "INTERVAL '2' HOUR - {interval}",
    ],
    "jsonb": ["{jsonb} -> 'a'", "{jsonb} -> {smallint}"],
}

# Which of several equal values a group shows is open, so these give them all one spelling.
ONE_SPELLING = {
    "numeric": "«round({}, 4)»",
    "real": "({} + 0::real)",
    "float8": "({} + 0)",
    "interval": "({} > '1 day')::integer * interval '1 day'",
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    sums_exactly: bool = False  # a float whose sum does not depend on the order


@dataclass(frozen=True)
class Select:
    sql: str
    columns: list[Column]


def declared_type(kind: str) -> str:
    return "varchar(8)" if kind == "varchar" else kind


COLUMNS = [Column(f"plain_{kind}", kind, sums_exactly=True) for kind in TYPES] + [
    Column(f"wild_{kind}", kind) for kind in TYPES if VALUES[kind][1]
]
TABLE = [Column("id", "integer"), Column("price", "numeric"), *COLUMNS]
DECLARATIONS = "id integer, price numeric(12,2), " + ", ".join(
    f"{column.name} {declared_type(column.type)}" for column in COLUMNS
)

Row = dict[str, str | None]


def random_row(rng: random.Random, key: int) -> Row:
    row: Row = {"id": str(key), "price": f"{rng.randint(-500, 9999) / 100:.2f}"}
    for column in COLUMNS:
        plain, extremes = VALUES[column.type]
        choices = plain + extremes if column.name.startswith("wild") else plain
        row[column.name] = None if rng.random() < 0.15 else rng.choice(choices)
    return row


def json_line(row: Row) -> str:
    def field(name: str, value: str | None) -> str:
        raw = value is not None and name.endswith("jsonb")
        return f'"{name}": {value if raw else json.dumps(value)}'

    return "{" + ", ".join(field(name, value) for name, value in row.items()) + "}\n"


def quote(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def plain_sql(sql: str) -> str:
    return re.sub("[«⟦]", "(", re.sub("[»⟧]", ")", re.sub("‖.*?‖", "", sql)))


def guarded_sql(sql: str) -> str:
    """For PostgreSQL, with FITS_FUNCTION. Fails wherever Pawl may: if «x» is a numeric that Pawl
    cannot hold, and on errors that PostgreSQL could optimize away, in «x» or in a ⟦subquery⟧.
    What is between two ‖ is only in this version."""
    statements, starts = [sql], []
    for at, character in enumerate(sql):
        if character == "⟦":
            starts.append(at)
        elif character == "⟧":
            statements.append(sql[starts.pop() + 1 : at])
    return plain_sql("; ".join(statements).replace("‖", "").replace("«", "fits("))


FITS_FUNCTION = """
CREATE FUNCTION fits(x anyelement) RETURNS anyelement IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  IF pg_typeof(x) = 'numeric'::regtype AND x::text !~ '^-?([0-9]\\.?){1,38}$' THEN
    RAISE EXCEPTION 'outside the numerics of Pawl';
  END IF;
  RETURN x;
END $$
"""


def family_of(kind: str) -> list[str]:
    return next((f for f in (NUMBERS, MOMENTS, FAMILIES["string"]) if kind in f), [kind])


class Generator:
    """Makes SQL over one relation's columns."""

    def __init__(self, rng: random.Random, columns: list[Column]) -> None:
        self.rng = rng
        self.columns = columns

    def literal(self, kind: str) -> str:
        """Without a type."""
        return quote(self.rng.choice(VALUES[kind][0]))

    def leaf(self, kind: str) -> str:
        names = [column.name for column in self.columns if column.type == kind]
        if names and self.rng.random() < 0.8:
            return self.rng.choice(names)
        if kind == "integer":
            return f"({self.rng.choice(VALUES[kind][0])})"
        return f"{self.literal(kind) if self.rng.random() < 0.9 else 'NULL'}::{kind}"

    def expression(self, kind: str, depth: int) -> str:
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            return self.leaf(kind)
        own = FORMS.get(kind, [])
        form = rng.choice(own if own and rng.random() < 0.75 else ANY_TYPE)
        left = rng.choice(TYPES)
        family = family_of(kind) if kind not in FAMILIES["string"] else [kind]
        types = {
            "same": [kind],
            "narrower": family[: family.index(kind) + 1],
            "left": [left],
            "right": family_of(left),
            **FAMILIES,
        }

        def fill(match: re.Match[str]) -> str:
            words = {
                "type": kind,
                "not": rng.choice(["", "NOT"]),
                "comparison": rng.choice(["=", "<>", "<", "<=", ">", ">="]),
                "literal": self.literal(kind),
                "left_literal": self.literal(left),
            }
            if match[1] in words:
                return words[match[1]]
            return self.expression(rng.choice(types.get(match[1], [match[1]])), depth - 1)

        filled = re.sub(r"\{(\w+)\}", fill, form)
        return "(" + filled.replace("{{a,b,0}}", "{a,b,0}") + ")"

    def any_type(self) -> str:
        """Mostly one that a column has."""
        return self.rng.choice([column.type for column in self.columns] * 3 + TYPES)

    def aggregate(self) -> tuple[str, str]:
        """The SQL and its type."""
        rng = self.rng
        distinct = "DISTINCT " if rng.random() < 0.3 else ""
        only = f" FILTER (WHERE {self.expression('boolean', 1)})" if rng.random() < 0.3 else ""

        def call(name: str, argument: str) -> str:
            return f"«{name}({distinct}{argument}){only}»"

        floats = [c for c in self.columns if c.sums_exactly and c.type in ("real", "float8")]
        spreads = ["variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"]
        match rng.choice(["rows", "count", "extreme", "extreme", "logic", "sum", "sum", "other"]):
            case "count":
                return call("count", self.expression(self.any_type(), 1)), "bigint"
            case "extreme":
                kind = rng.choice(ORDERED)
                extreme = call(rng.choice(["min", "max"]), self.expression(kind, 1))
                return one_spelling(extreme, kind), kind
            case "logic":
                name = rng.choice(["bool_and", "bool_or", "every"])
                return call(name, self.expression("boolean", 1)), "boolean"
            case "sum":
                kind = rng.choice([*INTEGERS, "numeric", "numeric"])
                name = rng.choice(["sum", "sum", "avg", rng.choice(spreads)])
                argument = self.expression(kind, 1)
                total = call(name, one_spelling(argument, kind) if distinct else argument)
                return total, "bigint" if name == "sum" and kind in INTEGERS[:2] else "numeric"
            case "other" if floats and rng.random() < 0.6:
                total = call(rng.choice(["sum", "avg", *spreads]), rng.choice(floats).name)
                return f"round({total}::numeric + 0.0000123, 3)", "numeric"
            case "other" if not distinct:
                return call(rng.choice(["sum", "avg"]), self.leaf("interval")), "interval"
        return f"count(*){only}", "bigint"

    def where(self) -> str:
        return f" WHERE «{self.expression('boolean', 2)}»" if self.rng.random() < 0.4 else ""

    def projection(self, source: str, types: list[str] | None = None) -> Select:
        rng = self.rng
        distinct = rng.random() < 0.25
        types = types or [self.any_type() for _ in range(rng.randint(1, 2 if distinct else 6))]
        outputs = [(self.expression(kind, rng.randint(0, 2)), kind) for kind in types]
        if distinct:
            outputs = [(one_spelling(sql, kind), kind) for sql, kind in outputs]
        return select("DISTINCT " * distinct, outputs, f"{source}{self.where()}")

    def grouping(self, source: str) -> Select:
        rng = self.rng
        keys, outputs = [], []
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            kind = self.any_type()
            key = f"coalesce({self.expression(kind, rng.randint(0, 1))})"
            shown = one_spelling(key, kind)
            if rng.random() < 0.85:
                outputs.append((shown, kind))
                key = rng.choice([key, key, str(len(outputs)), shown])
            keys.append(key)
        outputs += [self.aggregate() for _ in range(rng.randint(1, 4))]
        rest = source + self.where() + (" GROUP BY " + ", ".join(keys) if keys else "")
        if rng.random() < 0.3:
            sql, kind = self.aggregate()
            condition = f"{sql} {rng.choice(['>', '<=', '<>'])} {self.literal(kind)}"
            computed = ", ".join(output for output, _ in outputs)
            rest += f" HAVING «‖num_nulls({computed}) >= 0 AND ‖{condition}»"
        return select("", outputs, rest)


def one_spelling(sql: str, kind: str) -> str:
    return ONE_SPELLING.get(kind, "{}").format(sql)


def select(modifier: str, outputs: list[tuple[str, str]], rest: str) -> Select:
    listed = ", ".join(f"{sql} AS c{i}" for i, (sql, _) in enumerate(outputs))
    columns = [Column(f"c{i}", kind) for i, (_, kind) in enumerate(outputs)]
    return Select(f"SELECT {modifier}{listed} FROM {rest}", columns)


def random_source(
    rng: random.Random, relations: dict[str, list[Column]]
) -> tuple[str, list[Column]]:
    """What follows FROM, and its columns."""
    name = rng.choice(list(relations))
    columns = relations[name]
    documents = [column.name for column in columns if column.type == "jsonb"]
    if rng.random() < 0.1:
        inner = random_select(rng, {name: columns})
        return f"⟦{inner.sql}⟧ AS sub", inner.columns
    if documents and rng.random() < 0.15:
        document = rng.choice(documents)
        suffix, kind = rng.choice([("", "jsonb"), ("_text", "text")])
        array = f"CASE jsonb_typeof({document}) WHEN 'array' THEN {document} END"
        source = f"{name}{rng.choice([',', ' CROSS JOIN LATERAL'])} jsonb_array_elements{suffix}"
        added = [Column("element", kind), Column("place", "bigint")] * 4
        return f"{source}({array}) WITH ORDINALITY e(element, place)", columns + added
    return name, columns


def random_select(rng: random.Random, relations: dict[str, list[Column]]) -> Select:
    source, columns = random_source(rng, relations)
    generator = Generator(rng, columns)
    first = generator.grouping(source) if rng.random() < 0.6 else generator.projection(source)
    if rng.random() > 0.2:
        return first
    source, columns = random_source(rng, relations)
    types = [
        c.type if c.type not in NUMBERS else rng.choice([c.type, "smallint"]) for c in first.columns
    ]
    second = Generator(rng, columns).projection(source, types)
    return Select(f"{first.sql} UNION ALL {second.sql}", first.columns)
