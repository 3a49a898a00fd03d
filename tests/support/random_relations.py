"""Random joins, subqueries, rankings and set operations over the tables of random_changes.py.

Each has one right answer: where an order leaves a tie, the tied rows look the same. No expression
can fail. PostgreSQL counts the rows of each part as it is drawn, so that few are empty or huge.
"""

import itertools
import random
from collections.abc import Callable

import psycopg

from support.postgres import Database
from support.random_changes import COLUMNS, TABLES, Change, apply
from support.random_sql import Column, Select, select

MOST_ROWS = 600
MOST_INPUT_ROWS = 60
FAMILIES = {"whole": "number", "price": "number", "loose": "number"}
LITERALS = {
    "number": ["0", "1", "1", "2", "3", "1.5"],
    "text": ["'a'", "'b'", "''"],
    "time": ["timestamp '2026-01-01 00:00:05'", "timestamp '2026-01-01 00:00:15'"],
    "boolean": ["true", "false"],
}
# Each keeps the kind. Those that make a value of NULL must not move below an outer join.
FORMS = {
    "whole": ["{} + 1", "{} % 3", "coalesce({}, 1)", "nullif({}, 1)", "({} IS NULL)::int"],
    "price": ["- {}", "coalesce({}, 1.00)"],
    "text": ["upper({})", "coalesce({}, 'a')", "left({}, 1)"],
    "time": ["{} + interval '1 second'"],
}
DIRECTIONS = ["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]

Scope = list[Column]


def family(column: Column) -> str:
    return FAMILIES.get(column.type, column.type)


def names(columns: Scope) -> str:
    return ", ".join(column.name for column in columns)


def selection(outputs: Scope, rest: str, modifier: str = "") -> Select:
    return select(modifier, [(column.name, column.type) for column in outputs], rest)


class Drawer:
    """A `Column` here is any expression, with its kind. Crowded tables get shallower queries."""

    def __init__(self, rng: random.Random, postgres: Database, crowding: int = 1) -> None:
        self.rng, self.postgres, self.crowding = rng, postgres, crowding
        self.relations = dict.fromkeys(TABLES, COLUMNS)
        self.common: list[str] = []  # the WITH queries that are in scope
        self.numbers = itertools.count(1)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, scope: Scope, least: int, most: int) -> Scope:
        return self.rng.sample(scope, min(self.rng.randint(least, most), len(scope)))

    def count(self, query: Select) -> int | None:
        """None for a FULL JOIN that PostgreSQL cannot plan."""
        common = f"WITH {', '.join(self.common)} " if self.common else ""
        try:
            return int(self.postgres.value(f"{common}SELECT count(*) FROM ({query.sql}) AS q"))
        except psycopg.errors.FeatureNotSupported:
            return None

    def sized(self, make: Callable[[], Select], most: int) -> Select:
        while True:
            query = make()
            rows = self.count(query)
            if rows is not None and rows <= most * self.crowding and (rows or self.chance(0.1)):
                return query

    # Expressions

    def value(self, scope: Scope) -> Column:
        column = self.rng.choice(scope)
        if column.type in FORMS and self.chance(0.15):
            form = self.rng.choice(FORMS[column.type])
            return Column(f"({form.format(column.name)})", column.type)
        return column

    def shown(self, column: Column) -> Column:
        """With one spelling for each value, so that it can be grouped."""
        return Column(f"{column.name}::text", "text") if column.type == "loose" else column

    def outputs(self, scope: Scope, most: int = 4) -> Scope:
        return [self.shown(self.value(scope)) for _ in range(self.rng.randint(1, most))]

    def pair(self, left: Scope, right: Scope) -> tuple[str, str]:
        """Two values that can be compared."""
        shared = [a for a in left if any(family(a) == family(b) for b in right)]
        if not shared:
            return f"({self.value(left).name} IS NULL)", f"({self.value(right).name} IS NULL)"
        first = self.value(shared)
        alike = [b for b in right if family(b) == family(first)]
        return first.name, self.value(alike).name

    def comparison(self) -> str:
        return self.rng.choice(["=", "<>", "<", "<=", ">", ">="])

    def test(self, scope: Scope) -> str:
        column = self.value(scope)
        match self.rng.choice(["literal", "literal", "null", "pair", "either"]):
            case "literal":
                literal = self.rng.choice(LITERALS[family(column)])
                return f"{column.name} {self.comparison()} {literal}"
            case "null":
                return f"{column.name} IS {self.rng.choice(['', 'NOT '])}NULL"
            case "pair":
                return f" {self.comparison()} ".join(self.pair(scope, scope))
        return f"({self.test(scope)} OR {self.test(scope)})"

    def residual(self, left: Scope, right: Scope) -> str:
        times = [
            [column.name for column in side if column.type == "time"] for side in (left, right)
        ]
        match self.rng.choice(["across", "across", "left", "right", "either", "time", "time"]):
            case "left":
                return self.test(left)
            case "right":
                return self.test(right)
            case "either":
                return f"({self.test(left)} OR {self.test(right)})"
            case "time" if all(times):
                a, b = self.rng.sample([self.rng.choice(side) for side in times], 2)
                before, after = (f"interval '{self.rng.randrange(5)} seconds'" for _ in range(2))
                return f"{a} BETWEEN {b} - {before} AND {b} + {after}"
        return f" {self.comparison()} ".join(self.pair(left, right))

    def link(self, left: Scope, right: Scope) -> str:
        """Equalities, and maybe more."""
        parts = []
        for _ in range(self.rng.choice([1, 1, 1, 1, 2])):
            equals = " IS NOT DISTINCT FROM " if self.chance(0.1) else " = "
            parts.append(equals.join(self.rng.sample(self.pair(left, right), 2)))
        parts += [self.residual(left, right) for _ in range(self.rng.choice([0, 0, 1, 1, 2]))]
        self.rng.shuffle(parts)
        return " AND ".join(parts)

    # Subqueries in expressions

    def scalar(self, depth: int, outer: Scope | None = None) -> Column:
        source, scope = self.source(depth)
        links = [" = ".join(self.pair(outer, scope))] if outer and self.chance(0.3) else []
        where = self.where(scope, 0, *links)
        if links or self.chance(0.7):
            column = self.aggregate(scope)
            return Column(f"(SELECT {column.name} FROM {source}{where})", column.type)
        column = self.shown(self.value(scope))
        rest = f"{source}{where} ORDER BY 1{self.rng.choice(DIRECTIONS)} LIMIT 1"
        return Column(f"(SELECT {column.name} FROM {rest})", column.type)

    def subquery_test(self, outer: Scope, depth: int) -> str:
        if self.chance(0.2):
            return f" {self.comparison()} ".join(self.pair(outer, [self.scalar(depth, outer)]))
        source, inner = self.source(depth)
        negation = self.rng.choice(["", "NOT "])
        if self.chance(0.5):
            links = [self.link(outer, inner)] if self.chance(0.9) else []
            return f"{negation}EXISTS (SELECT 1 FROM {source}{self.where(inner, depth, *links)})"
        sought, offered = self.pair(outer, inner)
        links = [self.link(outer, inner)] if self.chance(0.2) else []
        links += [f"{offered} IS NOT NULL"] if self.chance(0.3) else []
        rest = source + self.where(inner, depth, *links)
        quantified = f"{self.comparison()} {self.rng.choice(['ANY', 'ALL'])}"
        operator = quantified if self.chance(0.2) else f"{negation}IN"
        return f"{sought} {operator} (SELECT {offered} FROM {rest})"

    def where(self, scope: Scope, depth: int, *required: str, subqueries: float = 0.1) -> str:
        parts = [*required, *([self.test(scope)] if self.chance(0.3) else [])]
        while depth > 0 and self.chance(subqueries):
            form = self.rng.choice(["{}"] * 6 + ["NOT ({})", "({}) IS NOT TRUE", "({} OR {})"])
            parts.append(form.format(self.subquery_test(scope, depth - 1), self.test(scope)))
            subqueries = 0.15
        self.rng.shuffle(parts)
        return " WHERE " + " AND ".join(parts) if parts else ""

    # FROM

    def source(self, depth: int) -> tuple[str, Scope]:
        alias = f"t{next(self.numbers)}"
        if depth > 0 and self.chance(0.35):
            inner = self.sized(lambda: self.query(depth - 1), MOST_INPUT_ROWS)
            name, columns = f"({inner.sql})", inner.columns
        else:
            latest = list(self.relations)[-1]
            often = [latest] * 4 * bool(self.common)
            name = self.rng.choice([*TABLES, *often, self.rng.choice(list(self.relations))])
            columns = self.relations[name]
        return f"{name} {alias}", [Column(f"{alias}.{c.name}", c.type) for c in columns]

    def join_kind(self) -> str:
        return self.rng.choice(
            ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
        )

    def join_tree(self, inputs: int, depth: int) -> tuple[str, Scope]:
        if inputs == 1:
            return self.source(depth)
        on_right = self.rng.choice([1, self.rng.randrange(1, inputs)])
        left_sql, left = self.join_tree(inputs - on_right, depth)
        right_sql, right = self.join_tree(on_right, depth)
        right_sql = f"({right_sql})" if on_right > 1 else right_sql
        return (
            f"{left_sql} {self.join_kind()} {right_sql} ON {self.link(left, right)}",
            left + right,
        )

    def comma_join(self, inputs: int, depth: int) -> tuple[str, Scope]:
        """In an order in which neighbours need not be linked."""
        joined = self.rng.choice([1, self.rng.randrange(1, inputs)])
        parts = [self.join_tree(joined, depth)]
        links = []
        for _ in range(inputs - joined):
            sql, scope = self.source(depth)
            links.append(self.link(self.rng.choice(parts)[1], scope))
            parts.append((sql, scope))
        self.rng.shuffle(parts)
        scope = [column for _, columns in parts for column in columns]
        return ", ".join(sql for sql, _ in parts) + self.where(scope, depth, *links), scope

    def using_join(self) -> tuple[str, Scope]:
        merged = self.some([column for column in COLUMNS if column.type != "loose"], 1, 2)
        aliases = [f"t{next(self.numbers)}" for _ in range(2)]
        left, right = (f"{self.rng.choice(TABLES)} {alias}" for alias in aliases)
        scope = merged * 4 + [Column(f"{a}.{c.name}", c.type) for a in aliases for c in COLUMNS]
        sql = f"{left} {self.join_kind()} {right} USING ({names(merged)})"
        return sql + self.where(scope, 0), scope

    def rows(self, depth: int, joins: float) -> tuple[str, Scope]:
        """FROM and WHERE, without the first word."""
        if not self.chance(joins):
            sql, scope = self.source(depth)
            return sql + self.where(scope, depth, subqueries=joins), scope
        inputs = self.rng.choice([2, 2, 2, 2, 3, 3, 4]) if self.crowding == 1 else 2
        if self.chance(0.1):
            return self.using_join()
        if self.chance(0.2):
            return self.comma_join(inputs, depth)
        sql, scope = self.join_tree(inputs, depth)
        return sql + self.where(scope, depth), scope

    # Queries

    def order(self, columns: Scope) -> str:
        return ", ".join(column.name + self.rng.choice(DIRECTIONS) for column in columns)

    def aggregate(self, scope: Scope) -> Column:
        column, distinct = self.value(scope), self.rng.choice(["", "", "DISTINCT "])
        match self.rng.choice(["count", "sum", "sum", "extreme", "extreme", "string"]):
            case "count":
                return Column(f"count({distinct}{column.name})", "whole")
            case "sum" if column.type == "whole":
                return Column(f"sum({distinct}{column.name} % 1000)::bigint", "whole")
            case "sum" if column.type == "price":
                return Column(f"sum({distinct}{column.name})", "price")
            case "extreme" if column.type not in ("loose", "boolean"):
                return Column(f"{self.rng.choice(['min', 'max'])}({column.name})", column.type)
            case "string":
                text = Column(f"left({column.name}::text, 3)", "text")
                order = self.order(([] if distinct else self.some(scope, 0, 2)) + [text])
                return Column(f"string_agg({distinct}{text.name}, ',' ORDER BY {order})", "text")
        return Column("count(*)", "whole")

    def projection(self, depth: int) -> Select:
        rest, scope = self.rows(depth, joins=0.7)
        outputs = self.outputs(scope)
        if depth > 0 and self.chance(0.2):
            outputs.append(Column(f"({self.subquery_test(scope, depth - 1)})", "boolean"))
        if depth > 0 and self.chance(0.1):
            outputs.append(self.scalar(depth - 1, scope))
        return selection(outputs, rest, "DISTINCT " * self.chance(0.1))

    def grouping(self, depth: int) -> Select:
        rest, scope = self.rows(depth, joins=0.6)
        keys = self.outputs(scope, 2) if self.chance(0.85) else []
        rest += f" GROUP BY {names(keys)}" if keys else ""
        if self.chance(0.25):
            count = Column("count(*)", "whole")
            other = (
                self.scalar(depth - 1) if depth > 0 and self.chance(0.5) else Column("2", "whole")
            )
            rest += " HAVING " + f" {self.comparison()} ".join(self.pair([count], [other]))
        return selection(
            keys + [self.aggregate(scope) for _ in range(self.rng.randint(1, 2))], rest
        )

    def bound(self, place: str) -> str:
        most = self.rng.choice([1, 1, 2, 3, 5])
        forms = [f"<= {most}", f"< {most + 1}", f"= {most}", f"BETWEEN 2 AND {most + 1}"]
        return self.rng.choice([*(f"{place} {form}" for form in forms), f"{most} >= {place}"])

    def sort_keys(self, scope: Scope, most_parts: int) -> tuple[Scope, Scope, Scope]:
        """A partition, an order, and what can be shown of rows that tie in both."""
        partition = list({self.value(scope): 0 for _ in range(self.rng.randint(0, most_parts))})
        order = list({self.value(scope): 0 for _ in range(self.rng.randint(1, 2))})
        order.append(self.shown(self.value(scope)))
        order = [column for column in dict.fromkeys(order) if column not in partition] or order
        return partition, order, [c for c in partition + order if c.type != "loose"]

    def ranking(self, depth: int) -> Select:
        rest, scope = self.rows(depth, joins=0.25)
        partition, order, outputs = self.sort_keys(scope, 2)
        function = self.rng.choice(["row_number", "row_number", "rank", "dense_rank"])
        if function != "row_number" or not outputs:
            function = function if function != "row_number" else "rank"
            order, outputs = order[: self.rng.randint(1, 2)], self.outputs(scope)
        window = f"PARTITION BY {names(partition)} " * bool(partition)
        place = Column(f"{function}() OVER ({window}ORDER BY {self.order(order)})", "whole")
        inner = selection([*outputs, place], rest)
        where = self.bound(inner.columns[-1].name)
        where += f" AND {self.test(inner.columns)}" if self.chance(0.2) else ""
        shown = inner.columns if self.chance(0.5) else inner.columns[:-1]
        return selection(shown, f"({inner.sql}) ranked WHERE {where}")

    def first_rows(self, depth: int) -> Select:
        """DISTINCT ON, or ORDER BY with a LIMIT."""
        rest, scope = self.rows(depth, joins=0.25)
        partition, order, outputs = self.sort_keys(scope, self.rng.choice([0, 2, 2]))
        rest += f" ORDER BY {self.order(partition + order)}"
        outputs = outputs or [Column("1", "whole")]
        if not partition or self.chance(0.1):
            rest += f" OFFSET {self.rng.randint(1, 3)}" if self.chance(0.3) else ""
            form = " FETCH FIRST {} ROWS WITH TIES" if self.chance(0.2) else " LIMIT {}"
            rest += form.format(self.rng.choice([1, 2, 3, 7]))
        return selection(outputs, rest, f"DISTINCT ON ({names(partition)}) " * bool(partition))

    def set_operation(self, depth: int) -> Select:
        rest, scope = self.rows(depth, joins=0.15)
        first = selection(self.outputs(scope, 2), rest)
        sql = first.sql
        for _ in range(self.rng.choice([1, 1, 2])):
            rest, scope = self.rows(depth, joins=0.15)
            outputs = [self.of_kind(scope, column.type) for column in first.columns]
            operator = self.rng.choice(["UNION", "INTERSECT", "EXCEPT"])
            sql += f" {operator}{self.rng.choice(['', ' ALL'])} {selection(outputs, rest).sql}"
        return Select(sql, first.columns)

    def of_kind(self, scope: Scope, kind: str) -> Column:
        alike = [column for column in scope if column.type == kind]
        spelled = {"whole": "1", "price": "1.00", "text": "'a'::text"}
        return self.value(alike) if alike else Column(spelled.get(kind) or LITERALS[kind][0], kind)

    def with_query(self, depth: int) -> Select:
        inner = self.sized(lambda: self.query(max(depth - 1, 0)), MOST_INPUT_ROWS)
        name = f"w{next(self.numbers)}"
        self.relations[name] = inner.columns
        self.common.append(f"{name} AS ({inner.sql})")
        body = self.rng.choice([self.projection, self.grouping, self.set_operation])(depth)
        del self.relations[name]
        return Select(f"WITH {self.common.pop()} {body.sql}", body.columns)

    def query(self, depth: int) -> Select:
        makers = [self.projection] * 5 + [self.grouping, self.ranking, self.set_operation] * 2
        makers += [self.first_rows] * 2 + [self.with_query] * (depth > 0)
        return self.rng.choice(makers)(depth)

    def draw(self) -> Select:
        depths = [0, 1, 1, 1, 2] if self.crowding == 1 else [0, 0, 1]
        return self.sized(lambda: self.query(self.rng.choice(depths)), MOST_ROWS)


def draw_views(
    rng: random.Random, postgres: Database, changes: list[Change], count: int, crowding: int = 1
) -> dict[str, Select]:
    """Creates them in PostgreSQL. They are sized for its empty tables after the changes."""
    apply(postgres, changes)
    drawer, views = Drawer(rng, postgres, crowding), {}
    for name in (f"view_{number}" for number in range(count)):
        views[name] = view = drawer.draw()
        postgres.execute(f"CREATE VIEW {name} AS {view.sql}")
        if (drawer.count(view) or 0) <= MOST_INPUT_ROWS:
            drawer.relations[name] = view.columns
    postgres.execute(f"TRUNCATE {', '.join(TABLES)}")
    return views


def view_statements(views: dict[str, Select]) -> str:
    return "".join(
        f"CREATE MATERIALIZED VIEW {name} AS {view.sql};\n" for name, view in views.items()
    )
