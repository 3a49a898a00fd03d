"""Random relations of every kind. Each has a twin of the same name in PostgreSQL."""

import itertools
import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from support.calls import LIBRARY
from support.random_relations import Drawer, Scope, names
from support.random_sql import Column
from support.windows import KINDS, Model, Row
from torture.inputs import Inputs

WINDOW_AGGREGATES = "count(*) AS c, sum(n) AS s, count(DISTINCT n) AS d"
TIMER_SECONDS = 6


def columns(**kinds: str) -> Scope:
    return [Column(name, kind) for name, kind in kinds.items()]


@dataclass
class Relation:
    name: str
    statements: str
    columns: Scope
    only_grows: bool = False
    # Fills the twin from the events, unless that is a view.
    compute: Callable[[list[Row]], None] | None = None

    @property
    def makes_calls(self) -> bool:
        return self.name.startswith("call")

    @property
    def lines_sql(self) -> str:
        """Each row as one text, which all sinks keep as it is."""
        cells = ", ".join(f"coalesce({column.name}::text, 'NULL')" for column in self.columns)
        return f"SELECT concat_ws('|', 'row', {cells}) AS line FROM {self.name}"


class MixingDrawer(Drawer):
    """Often reads the relations that were drawn before."""

    earlier: list[Relation]

    def source(self, depth: int) -> tuple[str, Scope]:
        if not self.earlier or self.chance(0.6):
            return super().source(depth)
        relation, alias = self.rng.choice(self.earlier), f"t{next(self.numbers)}"
        scope = [Column(f"{alias}.{column.name}", column.type) for column in relation.columns]
        return f"{relation.name} {alias}", scope


class Relations:
    """Draws them while PostgreSQL has a preview of the input."""

    def __init__(self, rng: random.Random, inputs: Inputs) -> None:
        self.rng, self.inputs, self.postgres = rng, inputs, inputs.postgres
        self.drawn: list[Relation] = []
        self._drawer = MixingDrawer(rng, self.postgres)
        self._drawer.earlier = []

    def draw(self) -> Relation:
        makers = [self.query] * 5 + [self.window, self.merge, self.merge, self.handler]
        makers += [self.calling_handler, self.calling_view, self.calls_on_changes]
        make = self.ballast if self.rng.random() < 0.005 else self.rng.choice(makers)
        relation = make(f"{make.__name__}_{len(self.drawn)}")
        self.drawn.append(relation)
        if relation.compute:
            relation.compute(self.inputs.all_events())
        if self.postgres.value(f"SELECT count(*) FROM {relation.name}") <= 200:
            self._drawer.earlier.append(relation)
        return relation

    def read_by_others(self) -> set[str]:
        return {
            relation.name
            for relation, other in itertools.combinations(self.drawn, 2)
            if re.search(rf"\b{relation.name}\b", other.statements)
        }

    def _view(self, name: str, sql: str, scope: Scope, only_grows: bool = False) -> Relation:
        self.postgres.execute(f"CREATE VIEW {name} AS {sql}")
        options = self.rng.choice(["", "", "WITH (buckets = 3) "])
        statement = f"CREATE MATERIALIZED VIEW {name} {options}AS {sql};\n"
        return Relation(name, statement, scope, only_grows)

    def query(self, name: str) -> Relation:
        """Aggregates, joins, subqueries, rankings and set operations."""
        query = self._drawer.draw()
        return self._view(name, query.sql, query.columns)

    def ballast(self, name: str) -> Relation:
        """Its keys outgrow the least `memory`."""
        wide = "SELECT id, repeat(md5(id::text), 4000) AS wide FROM events GROUP BY 1, 2"
        sql = f"SELECT id, md5(wide) AS digest FROM ({wide}) AS groups"
        return self._view(name, sql, columns(id="whole", digest="text"))

    def window(self, name: str) -> Relation:
        kind = KINDS[self.rng.choice(list(KINDS))]
        on_close, retention = self.rng.choice([(False, None), (True, None), (False, 45)])
        options = f"emit = '{'on_close' if on_close else 'on_update'}'"
        options += f", retention = '{retention}s'" if retention else ""
        statement = f"""CREATE MATERIALIZED VIEW {name} WITH ({options}) AS
            SELECT k, {kind.key} AS w, {WINDOW_AGGREGATES} FROM events GROUP BY 1, 2;\n"""
        self.postgres.execute(f"CREATE TABLE {name} (k text, w timestamptz, c int, s int, d int)")

        def compute(events: list[Row]) -> None:
            model = Model(kind, self.inputs.delay_seconds, closes=on_close or bool(retention))
            model.take(events)
            self.postgres.execute(f"TRUNCATE {name}")
            if model.watermark > float("-inf") or not model.closes:
                lines = model.expected(self.postgres, WINDOW_AGGREGATES, on_close, retention)
                self.postgres.load_csv(name, "".join(f"{line}\n" for line in lines), header=False)

        scope = columns(k="text", c="whole", s="whole", d="whole")
        return Relation(name, statement, scope, on_close, compute)

    def merge(self, name: str) -> Relation:
        rows = f"SELECT id % {self.rng.choice([3, 20])} AS slot, id, n, k FROM events"
        one = f"SELECT DISTINCT ON (slot) * FROM ({rows}) AS given"
        declared = "slot int PRIMARY KEY, id int, n int, k text"
        engine = self.rng.choice(["last_row", "first_row", "versioned", "aggregation", "retracted"])
        options = f"merge_engine = '{engine}'"
        if engine == "versioned":
            options += ", version_column = 'n'"
            twin = f"{one} WHERE n IS NOT NULL ORDER BY slot, n DESC, id DESC"
        elif engine == "aggregation":
            declared = """slot int PRIMARY KEY, id int OPTIONS (agg 'first_value'),
                n int OPTIONS (agg 'sum'), k text OPTIONS (agg 'listagg')"""
            twin = f"""SELECT slot, min(id) AS id, sum(n) AS n, string_agg(k, ',' ORDER BY id) AS k
                FROM ({rows}) AS given GROUP BY 1"""
        elif engine == "retracted":
            declared = "slot int PRIMARY KEY, id int OPTIONS (agg 'sum'), n int OPTIONS (agg 'sum')"
            options = "merge_engine = 'aggregation'"
            rows = "SELECT coalesce(k, -1) AS slot, id, 1 AS n FROM items"
            twin = f"SELECT slot, sum(id) AS id, sum(n) AS n FROM ({rows}) AS given GROUP BY 1"
        else:
            twin = f"{one} ORDER BY slot, id{' DESC' * (engine == 'last_row')}"
        self.postgres.execute(f"CREATE VIEW {name} AS {twin}")
        partitions = self.rng.choice(["", "PARTITION BY LIST (slot) "])
        statements = f"""CREATE TABLE {name} ({declared}) {partitions}
                WITH ({options}, buckets = {self.rng.choice([1, 4])});
            INSERT INTO {name} {rows};\n"""
        scope = columns(slot="whole", id="whole", n="whole", k="text")
        return Relation(name, statements, scope[:3] if engine == "retracted" else scope)

    def _handler(self, name: str, orders: str, twin: str) -> Relation:
        """For the handler of tests/native/call_handlers.c. Its twin reads `counted`."""
        rows = "SELECT coalesce(k, '-') AS k, id, at FROM events WHERE at IS NOT NULL"
        self.postgres.execute(f"""CREATE VIEW {name} AS WITH counted AS (
            SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) AS count
            FROM ({rows}) AS given) {twin}""")
        statements = f"""CREATE VIEW {name}_orders AS
                SELECT k, {orders} AS orders, at FROM ({rows}) AS given;
            CREATE TABLE {name} (k text, said text) WITH (handler = 'obey',
                input = '{name}_orders', key = 'k', library = '{LIBRARY}');\n"""
        return Relation(name, statements, columns(k="text", said="text"), only_grows=True)

    def handler(self, name: str) -> Relation:
        """Each row says its key's count, and sets a timer that says it again."""
        due = f"extract(epoch FROM at)::bigint + {TIMER_SECONDS}"
        orders = f"'count;say ' || id || '@#;at_second say+timer' || id || '@# ' || ({due})"
        watermark = (
            f"(SELECT extract(epoch FROM max(at)) - {self.inputs.delay_seconds} FROM events)"
        )
        twin = f"""SELECT k, id || '@' || count AS said FROM counted UNION ALL
            SELECT k, 'timer' || id || '@' || count FROM counted WHERE {due} <= {watermark}"""
        return self._handler(name, orders, twin)

    def calling_handler(self, name: str) -> Relation:
        """Each row makes a call, and then two side by side that carry its reply."""
        script = (
            "count;call bare NAME.first@#;start safe NAME.left<^;start bare NAME.right<^;collect"
        )
        orders = f"replace('{script}', 'NAME', '{name}_' || id)"
        twin = f"""SELECT k, reply_to('{name}_' || id || call) AS said FROM counted,
            LATERAL (VALUES ('.first@' || count), ('.left'), ('.right')) AS calls (call)"""
        return self._handler(name, orders, twin)

    def calling_view(self, name: str) -> Relation:
        row = f"'{name}_' || id"
        self.postgres.execute(
            f"CREATE VIEW {name} AS SELECT id, reply_to({row} || '.outer') AS reply FROM events"
        )
        statement = f"""CREATE MATERIALIZED VIEW {name} AS SELECT id,
            safe({row} || '.outer<' || bare({row} || '.inner')) AS reply FROM events;\n"""
        return Relation(name, statement, columns(id="whole", reply="text"), only_grows=True)

    def calls_on_changes(self, name: str) -> Relation:
        """Which calls it makes depends on timing, so its function's reply does not."""
        table = self.rng.choice(["latest", "items", "bag"])
        scope = columns(id="whole", k="whole")
        sql = f"SELECT {names(scope)}, shout(concat('b', b)) AS loud FROM {table}"
        return self._view(name, sql, [*scope, Column("loud", "text")])
