"""LIKE, SIMILAR TO and regular expressions, against PostgreSQL."""

import json
from random import Random

import pytest

from support import random_values
from support.pawl import Pawl
from support.postgres import Database
from support.scalars import Scalars, lines, literal

LIKE = r"""
'é' LIKE '_' ; 'É' ILIKE 'é' ; 'Ab' ILIKE 'a_' ; 'a%' LIKE 'a\%' ; 'a' LIKE 'a\' ; 'ab' LIKE 'a\'
'a%' LIKE 'a#%' ESCAPE '#' ; 'a\' LIKE 'a\' ESCAPE '' ; 'a' LIKE 'a' ESCAPE 'xy' ; '' NOT LIKE '%'
'é'::bytea LIKE '__' ; 'abc' SIMILAR TO '%(b|d)%' ; 'abc' SIMILAR TO 'a.c' ; 'a%' SIMILAR TO '_[%]'
'a]' SIMILAR TO '[]a]+' ; 'a_' SIMILAR TO '[[:alpha:]_]%' ; 'a+' SIMILAR TO 'a#+' ESCAPE '#'
substring('foobar' SIMILAR '%#"o_b#"%' ESCAPE '#') ; substring('foobar' FROM '#"o_b#"%' FOR '#')
substring('foobar' SIMILAR '%#"o*#"%' ESCAPE '#') ; substring('a' SIMILAR '#"#"#"' ESCAPE '#')
"""

DIALECT = r"""
E'a\nb' ~ 'a.b' ; E'a\n' ~ 'a$' ; E'a\nb' ~ '(?n)^b' ; E'a\nb' ~ '(?n)a[^x]b' ; E'a\nb' ~ '(?w)a$.'
E'a\nb' ~ '(?p)a.b' ; 'a b' ~ '\mb\M' ; 'ab' ~ 'a\yb' ; 'ab' ~ 'a\Yb' ; 'a b' ~ 'a\b' ; 'a\' ~ '\B'
'a b' ~ '[[:<:]]b[[:>:]]' ; 'É' ~* 'é' ; 'A' ~* '[a-c]' ; 'A' ~* '[^a]' ; 'a' ~* '[[:upper:]]'
'é' ~ '\w' ; 'é' ~ '^[[:alpha:]]' ; 'é' ~ '^\u00e9$' ; 'A' ~ '\x41' ; 'A' ~ '\101' ; '5' ~ '[^\D]'
'-' ~ '[a-]' ; ']' ~ '[]]' ; 'a{x' ~ 'a{x' ; 'ab' ~ '(?x) a b # c' ; 'a.' ~ '***=a.'
'ab' ~ '(?q).' ; 'ba' ~ '(?=a).?a' ; 'a' ~ '***:a'
'aA' ~* '(a)\1' ; 'ab' ~ 'a(?#note)b' ; 'ab' ~ 'a(?=b)' ; 'ab' ~ '(?<!a)b' ; '' ~ '' ; 'a' !~* 'A'
'a' ~ '(' ; 'a' ~ ')' ; 'a' ~ '[a' ; 'a' ~ '*' ; 'a' ~ 'a**' ; 'a' ~ 'a++' ; 'a' ~ '^*' ; 'a' ~ '\'
'a' ~ 'a{256}' ; 'a' ~ 'a{2,1}' ; 'a' ~ 'a{1' ; 'a' ~ '[z-a]' ; 'a' ~ '[\d-a]' ; 'a' ~ '[[:x:]]'
'a' ~ '\p{L}' ; 'a' ~ '\1' ; 'a' ~ '(a\1)' ; 'a' ~ '(?<name>a)' ; 'a' ~ '(?z)a' ; 'a' ~ 'a(?i)'
repeat('a', 60) || '!b' ~ '^(a+)+b' ; repeat('ab', 20000) ~ '^(a|b)*$'
"""

EXTRACTION = r"""
substring('abcd' FROM 'a|ab|abc') ; substring('Mrs X' FROM '(Mr|Mrs).*') ; substring('a' FROM 'b')
substring('XY1234Z' FROM 'Y*?([0-9]{1,3})') ; substring('b' FROM '(a)?b')
substring('aa' FROM '(a*)*') ; substring('aa' FROM '(a*)+') ; substring('b' FROM '(a*)*')
regexp_replace('abc01234xyz', '(.*?)(\d+)(.*)', '\1|\2|\3') ; regexp_replace('abc', '', '-', 'g')
regexp_replace('abc01234xyz', '(?:(.*?)(\d+)(.*)){1,1}', '\1|\2|\3')
regexp_replace('abcd', '(a|ab)(c|bcd)(d*)', '\1|\2|\3') ; regexp_replace('ab', '((a)|b)*', '\1|\2')
regexp_replace('ab cd', '(\w+\s*)+', '\1') ; regexp_replace('aabccc', '(.)\1+', '\1', 'g')
regexp_replace('éa', 'x*', '[\&\\\q\5]\', 'g') ; regexp_replace('aAa', 'a', 'x', 1, 2, 'i')
regexp_replace('aaa', 'a', 'x', 2, 0) ; regexp_replace('aaa', '^a', 'x', 2)
regexp_replace('a', 'a', 'x', 0) ; regexp_replace('a', 'a', 'x', 1, -1)
regexp_replace('a', 'a', 'x', 'z') ; regexp_like('A', 'a', 'i') ; regexp_like('a', 'a', 'g')
regexp_count('ababab', 'ab', 2) ; regexp_count('ab', '', 3) ; regexp_count('ab', '', 4)
regexp_substr('a1 b22', '(\w)(\d+)', 1, 2, '', 2) ; regexp_substr('ab', 'b', 1, 1, '', 1)
regexp_substr('ab', '(b)', 1, 1, '', 2) ; regexp_substr('a', 'a', 1, 0) ; regexp_instr('a', 'b')
regexp_instr('é1 é22', '(\d+)', 1, 2, 1, 'i', 1) ; regexp_instr('a', 'a', 1, 1, 2)
"""

QUANTIFIERS = ["", "", "", "*", "+", "?", "{2}", "{1,2}", "*?", "+?", "??"]


def random_regex(random: Random, group_quantifiers: list[str], depth: int = 2) -> str:
    def piece() -> str:
        kind = random.random()
        if kind < 0.1:
            return random.choice(["^", "$", r"\y", r"\m", r"\M", "(?=a)", "(?<!b)"])
        if kind < 0.4 and depth:
            inside = random_regex(random, group_quantifiers, depth - 1)
            return f"({inside}){random.choice(group_quantifiers)}"
        return random.choice([*"aabbé.", "[ab]", "[^a]", r"\w", r"\s"]) + random.choice(QUANTIFIERS)

    branches = range(random.choice([1, 1, 2]))
    return "|".join("".join(piece() for _ in range(random.randint(1, 3))) for _ in branches)


@pytest.fixture
def scalars(pawl: Pawl, postgres: Database) -> Scalars:
    return Scalars(pawl, postgres)


@pytest.mark.parametrize(
    "cases", [LIKE, DIALECT, EXTRACTION], ids=["like", "dialect", "extraction"]
)
def test_edge_cases(scalars: Scalars, cases: str) -> None:
    scalars.compare(lines(cases))


def test_what_cannot_be_matched_faithfully_is_refused(scalars: Scalars) -> None:
    assert "not supported" in scalars.error("'aab' ~ '(?<=a+)b'")
    assert "not supported" in scalars.error("'a' ~ '[[=a=]]'")
    assert "too complex" in scalars.error(r"repeat('a', 60) || '!b' ~ '^(a+)+\1b'")


def test_random_like(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(300 * rounds):
        text = literal(random_values.text(random, "aaAbé%", longest=5))
        pieces = random.choices(["a", "b", "é", "%", "%", "_", "\\%"], k=random.randint(0, 5))
        pattern = literal("".join(pieces))
        cases += [f"{text} {operator} {pattern}" for operator in ("LIKE", "ILIKE", "SIMILAR TO")]
    scalars.compare(cases)


def test_random_matches(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(400 * rounds):
        text = literal(random_values.text(random, "aaabbAé \n"))
        pattern = literal(random_regex(random, QUANTIFIERS))
        flags = random.choice(["", "", "i", "n"])
        cases.append(f"regexp_like({text}, {pattern}, '{flags}')")
        cases.append(rf"regexp_replace({text}, {pattern}, '<\&>', 'g{flags}')")
    scalars.compare(cases)


def test_random_groups(scalars: Scalars, seed: int, rounds: int) -> None:
    random = Random(seed)
    cases = []
    for _ in range(600 * rounds):
        text = literal(random_values.text(random, "aaabbé "))
        pattern = literal(random_regex(random, ["", "", "?"]))
        cases.append(rf"regexp_replace({text}, {pattern}, '<\1|\2|\3>')")
    scalars.compare(cases)


def test_each_row_may_have_its_own_pattern(pawl: Pawl, postgres: Database, seed: int) -> None:
    random = Random(seed)
    patterns = [random_regex(random, [""]) for _ in range(5)]
    rows = [(i, random_values.text(random, "abé "), random.choice(patterns)) for i in range(300)]
    records = (dict(zip(("id", "s", "p"), row, strict=True)) for row in rows)
    pawl.write("rows.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    table = "CREATE TABLE t (id int, s text, p text)"
    view = r"VIEW v AS SELECT id, s ~ p AS found, regexp_replace(s, p, '<\1>', 'g') AS r FROM t"
    pawl.pipeline(
        f"{table} WITH (connector = 'file', path = 'rows.jsonl'); CREATE MATERIALIZED {view}"
    )
    pawl.run_once()
    values = ", ".join(f"({i}, {literal(text)}, {literal(pattern)})" for i, text, pattern in rows)
    postgres.execute(f"{table}; INSERT INTO t VALUES {values}; CREATE {view}")
    query = "SELECT * FROM v ORDER BY id"
    assert pawl.query_csv(query) == postgres.copy_csv(query)
