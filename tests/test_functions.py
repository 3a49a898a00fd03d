"""The math, text and jsonb functions, against PostgreSQL."""

from itertools import product
from random import Random

import pytest

from support import random_values
from support.pawl import Pawl
from support.postgres import Database
from support.random_values import INTEGER_BITS, NUMBER_TYPES, number
from support.scalars import Scalars, lines, literal

MATH = r"""
2147483647 + 1 ; 32767::smallint + 1 ; 32767::smallint + 1::smallint ; -7 / 2 ; -7 % 2 ; 1 / 0
(-2147483648)::int / -1 ; (-9223372036854775808)::bigint % -1 ; abs((-32768)::smallint)
1 << 31 ; 1 << 33 ; 1::smallint << 15 ; -8::bigint >> 1 ; 5 & 3 ; 5 | 3 ; 5 # 3 ; ~5 ; @ -5.0
1.0 / 3 ; 10 / 4.0 ; 1e-20 / 3 ; 1e20 / 3 ; 0.0 / 5 ; 1.0 / 0 ; 5.5 % 2 ; 5 % 0.0 ; div(7.9, 2)
1e37 - 9999999999999999999999999999999999999.9 ; 1e19 * 1e19 ; 1e-10000 * 1e-10000
0.1::real + 1 ; 0.1::real + 0.1::real ; 0.1::real * 1.5 ; 1e308::float8 * 10 ; 1::float8 / 0
1e-308::float8 * 1e-308::float8 ; 'NaN'::float8 / 0 ; 2 ^ 10 ; 2 ^ 0.5 ; |/ 16 ; ||/ 27 ; pi()
round(2.5) ; round(2.5::float8) ; round(5) ; round(1234.567, -2) ; round(1.5, 4) ; round(5, 1)
round(1.5, -2147483648) ; trunc(-1.99, 1) ; ceil(-0.5) ; ceil(-0.5::float8) ; floor(-1e-50)
sqrt(2.0) ; sqrt(0.0) ; sqrt(1e30) ; sqrt(1e-30) ; sqrt(-1.0) ; sqrt(-1) ; exp(1.0) ; exp(0.0)
exp(-100.0) ; exp(-7000.0) ; exp(100.0) ; exp(1000) ; exp(-1000) ; ln(1.0) ; ln(1.0001) ; ln(0)
ln(2.71829) ; ln(-1.0) ; log(100.0) ; log(1000) ; log(2, 64) ; log(1, 2) ; log10(0.001)
power(2.0, 10) ; power(100, 0.5) ; power(0.5, 17) ; power(0.15, 9) ; power(2.0, -3) ; 0.0 ^ 0
0.0 ^ 0.5 ; 0.0 ^ -1 ; (-8.0) ^ 0.5 ; (-2.0) ^ 3.0 ; 1.000000001 ^ 1e10 ; (-1.0) ^ 10000000001
0.1 ^ 5000.5 ; 0.5 ^ 2000000000 ; 10::float8 ^ 400 ; 10::float8 ^ -400 ; 1 ^ 'NaN'::float8
gcd(12, -18) ; gcd(0, 0) ; gcd((-2147483648)::int, 0) ; lcm(4, 6) ; lcm(2147483647, 2) ; lcm(0, 5)
gcd(1.2, 0.18) ; lcm(1.2, 0.18) ; factorial(0) ; factorial(33) ; factorial(34) ; factorial(-1)
scale(1.500) ; min_scale(1.500) ; trim_scale(1.500) ; trim_scale(0.00) ; trim_scale(100.0)
width_bucket(5.35, 0.024, 10.06, 5) ; width_bucket(5, 10, 0, 4) ; width_bucket(10, 0, 10, 4)
width_bucket(-1, 0, 10, 4) ; width_bucket(1, 1, 1, 4) ; width_bucket(1.0, 0, 2, 0)
width_bucket('NaN'::float8, 0, 1, 2) ; width_bucket(0, 0, 'inf'::float8, 2) ; asin(2) ; cot(0)
"""

TEXT = r"""
'a' || 'b' ; 'a' || 1 ; 1.50 || 'a' ; 'a' || true ; 'a' || NULL ; 'a'::varchar || 'b'::varchar
'\x01'::bytea || '\x02' ; 'a'::text || '\x02'::bytea ; 'a'::text || '[1]'::jsonb
upper('éa') ; initcap('hello wORLD-x1y éa') ; length('é€') ; octet_length('é€') ; bit_length('é')
substring('hello' FROM 2 FOR 3) ; substring('hello' FOR 2) ; substr('hello', -1, 4)
substr('hello', 2, -1) ; substr('hello', 2, 2147483647) ; substr('hello', -2147483648)
left('hello', -2147483648) ; right('hello', -2147483647) ; position('l' IN 'héllo')
trim(BOTH 'xy' FROM 'yxaxy') ; trim(LEADING FROM '  a ') ; trim(TRAILING 'é' FROM 'éaé')
overlay('hello' PLACING 'XY' FROM 2) ; overlay('hello' PLACING 'X' FROM 2147483647 FOR 5)
concat(1, NULL, true, 'a', 1.50, '\x01'::bytea) ; concat(NULL) ; concat_ws(',', NULL, 'a', '', 1)
concat_ws(NULL, 'a') ; format('%s %I %L %%', 1, 'a b', 'it''s') ; format('%2$s %1$s %s', 'a', 'b')
format('%5s|%-5s|', 'é', true) ; format('%*s|%-*s|', -3, 'a', 3, 'b') ; format('%1$*2$s', 'a', 4)
format('%s%L', NULL, NULL) ; format('%I', NULL) ; format('%s') ; format('%d', 1) ; format('%')
format('%0$s', 1) ; format(NULL) ; format(NULL, 1) ; format('%*s', NULL, 'a')
quote_ident('abc') ; quote_ident('select') ; quote_ident('name') ; quote_ident('A"b')
quote_ident('') ; quote_literal('a\b''') ; quote_literal(true) ; quote_nullable(NULL)
ascii('') ; ascii('😀') ; chr(233) ; chr(0) ; chr(-1) ; chr(55296) ; chr(1114112)
to_hex(-1) ; to_hex(-1::bigint) ; get_byte('\x01ff', 1) ; get_byte('\x01', 1) ; 'abc' ^@ 'ab'
md5('') ; md5('\x00'::bytea) ; sha256('abc') ; sha384('abc') ; sha512('abc')
encode(repeat('x', 57)::bytea, 'base64') ; encode(repeat('x', 130)::bytea, 'BASE64')
encode('a', 'rot13') ; decode('YQ', 'base64') ; decode('=', 'base64') ; decode('Y!==', 'base64')
convert_to('é', 'UTF8') ; convert_from('\xc3a9', 'utf-8') ; convert_from('\xc3', 'UTF8')
convert_from('\x00', 'UTF8')
"""

JSONB = r"""
'{"a":{"b":[1,"x"]}}'::jsonb #> '{a,b,-1}' ; '{"a":{"b":[1,"x"]}}'::jsonb #>> '{ a , "b" , 1 }'
'"x"'::jsonb #>> '{}' ; '{"a":1}'::jsonb #> '{NULL}' ; '{"NULL":1}'::jsonb #> '{"NULL"}'
'{"a b":1}'::jsonb #> '{a b}' ; '{"a,":1}'::jsonb #> '{a\,}' ; '[1]'::jsonb #> '{"0 "}'
'[1]'::jsonb #> '{" +0"}' ; '[1]'::jsonb #> '{a,}' ; '[1]'::jsonb #> 'a' ; '[1]'::jsonb #> '{"a}'
'{"a":null}'::jsonb -> 'a' ; '{"a":null}'::jsonb ->> 'a' ; '{"a":1}'::jsonb -> 'a' -> 'b'
'[1,[2]]'::jsonb @> '[2]' ; '[1,[2]]'::jsonb @> '[[]]' ; '["a"]'::jsonb @> '"a"'
'{"a":[1]}'::jsonb @> '{"a":1}' ; '{"a":1,"b":2}'::jsonb @> '{"b":2.0}' ; '{"a":1}'::jsonb - 'a'
'{"a":1}'::jsonb ?| '{b,a}' ; '{"a":1}'::jsonb ?& '{b,a}' ; '{}'::jsonb ?& '{NULL}'
to_jsonb(1e30::float8) ; to_jsonb('NaN'::real) ; to_jsonb('\x01'::bytea) ; to_jsonb('a"'::text)
to_jsonb(timestamptz '2026-01-02 03:04:05') ; to_jsonb(NULL::int) ; to_jsonb(1.50)
jsonb_build_array() ; jsonb_build_array(1, NULL, 'a', true, '{"a":1}'::jsonb, '[')
jsonb_build_object() ; jsonb_build_object('b', 1, 'a', NULL, 'b', 2, 1.0, 'x', true, false)
jsonb_build_object('a') ; jsonb_build_object(NULL, 1) ; jsonb_build_object('1'::jsonb, 1)
jsonb_build_object(timestamp '2026-01-02', interval '1 day')
"""

FLOAT_FUNCTIONS = """abs sign round trunc ceil floor sqrt cbrt exp ln log degrees radians sin cos
    tan cot asin acos atan sinh cosh tanh asinh acosh atanh"""
NUMERIC_FUNCTIONS = "abs sign round trunc ceil floor sqrt ln log min_scale trim_scale"

# {s} and {t} are strings, {u} is a short one, and {i} and {j} are small integers.
STRING_FORMS = """
{s} || {t} ; length({s}) ; position({u} IN {s}) ; substr({s}, {i}) ; substr({s}, {i}, {j})
overlay({s} PLACING {u} FROM {i}) ; overlay({s} PLACING {u} FROM {i} FOR {j})
ltrim({s}, {t}) ; rtrim({s}, {t}) ; btrim({s}, {t})
"""
TEXT_FORMS = """
upper({s}) ; lower({s}) ; initcap({s}) ; reverse({s}) ; btrim({s}) ; left({s}, {i})
right({s}, {i}) ; lpad({s}, {i}, {u}) ; rpad({s}, {i}, {t}) ; lpad({u}, {i}) ; repeat({u}, {i})
replace({s}, {u}, {t}) ; translate({s}, {t}, {u}) ; split_part({s}, {u}, {i} / 2)
starts_with({s}, {u}) ; quote_literal({s}) ; quote_ident({u}) ; ascii({s}) ; md5({s})
"""
BYTEA_FORMS = """
encode({s}, 'hex') ; encode({s}, 'base64') ; encode({s}, 'escape')
decode(encode({s}, 'base64'), 'base64') ; decode(encode({s}, 'escape'), 'escape')
"""
# {a} and {b} are jsonb, {k} and {m} are keys, and {i} is an index.
JSONB_FORMS = """
{a} -> {k} ; {a} ->> {k} ; {a} -> {i} ; {a} ->> {i} ; {a} @> {b} ; {a} <@ ({a} || {b}) ; {a} ? {k}
{a} || {b} ; {a} - {k} ; {a} - {i} ; jsonb_typeof({a}) ; jsonb_array_length({a})
jsonb_strip_nulls({a}) ; jsonb_extract_path({a}, {k}, {m}) ; jsonb_extract_path_text({a}, {k})
jsonb_build_object({k}, {a}, {m}, {b}) ; {a} @> jsonb_strip_nulls({a})
"""


@pytest.fixture
def scalars(pawl: Pawl, postgres: Database) -> Scalars:
    return Scalars(pawl, postgres)


@pytest.mark.parametrize("cases", [MATH, TEXT, JSONB], ids=["math", "text", "jsonb"])
def test_edge_cases(scalars: Scalars, cases: str) -> None:
    scalars.compare(lines(cases))


@pytest.mark.usefixtures("scalars")
def test_right_drops_everything_for_the_lowest_integer(pawl) -> None:
    """PostgreSQL is no reference here: 15.20 gives the empty text, but 15.18 gives all of it."""
    query = "SELECT right('hello', -2147483648) AS rest"
    assert pawl.command("query", query, "--format", "csv").stdout == 'rest\n""\n'


def test_random_operators(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = [
        f"{number(random, left)} {operator} {number(random, right)}"
        for left, right, operator in product(NUMBER_TYPES, NUMBER_TYPES, "+-*/")
        for _ in range(6 * rounds)
    ]
    for name, _ in product(INTEGER_BITS, range(15 * rounds)):
        a, b = number(random, name), number(random, name)
        cases += [f"{a} {operator} {b}" for operator in "%&|#"]
        cases += [f"{a} {operator} {random.randint(-2, 70)}" for operator in ("<<", ">>")]
        cases += [f"-{a}", f"abs({a})"]
        if name != "smallint":
            cases += [f"gcd({a}, {b})", f"lcm({a}, {b})"]
    scalars.compare(cases, failures_per_kind=2)


def test_random_numerics(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(100 * rounds):
        a, b = number(random, "numeric"), number(random, "numeric")
        cases += [f"{a} {operator} {b}" for operator in "+-*/%"]
        cases += [f"{name}({a}, {b})" for name in ("div", "gcd", "lcm", "log")]
        cases += [f"{name}({a})" for name in NUMERIC_FUNCTIONS.split()]
        cases += [f"{name}({a}, {random.randint(-5, 25)})" for name in ("round", "trunc")]
        base = literal(random_values.numeric(random, most_digits=8), "numeric")
        power = f"({random.uniform(-9, 9):.{random.randint(0, 4)}f})::numeric"
        cases += [f"{base} ^ {power}", f"exp({power} * 5)", f"width_bucket({power}, -5, 7.5, 9)"]
    scalars.compare(cases, failures_per_kind=3)


def test_random_floats(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(40 * rounds):
        a, b = number(random, "float8"), number(random, "float8")
        cases += [f"{name}({a})" for name in FLOAT_FUNCTIONS.split()]
        cases += [f"{a} ^ {b}", f"atan2({a}, {b})", f"width_bucket({a}, 100, -3, 7)"]
    scalars.compare(cases, failures_per_kind=2)


def test_random_strings(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(40 * rounds):
        texts = {
            name: random_values.text(random, longest=2 if name == "u" else 8) for name in "stu"
        }
        integers = {name: f"({random.randint(-4, 12)})" for name in "ij"}
        as_text = {name: literal(text, "text") for name, text in texts.items()}
        as_bytes = {name: literal(f"\\x{t.encode().hex()}", "bytea") for name, t in texts.items()}
        cases += [form.format(**as_text, **integers) for form in lines(STRING_FORMS + TEXT_FORMS)]
        cases += [form.format(**as_bytes, **integers) for form in lines(STRING_FORMS + BYTEA_FORMS)]
    scalars.compare(cases, failures_per_kind=3)


def test_random_jsonb(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(80 * rounds):
        arguments = {name: literal(random_values.json_text(random), "jsonb") for name in "ab"}
        arguments |= {name: literal(random_values.json_key(random)) for name in "km"}
        cases += [form.format(**arguments, i=random.randint(-3, 3)) for form in lines(JSONB_FORMS)]
    scalars.compare(cases, failures_per_kind=2)
