"""Ranks, DISTINCT ON, LIMIT, set operations and string_agg give what PostgreSQL 15 gives."""

import json
import random
import re
from collections import Counter

import pytest

from support.calls import Service
from support.cluster import Cluster
from support.pawl import Pawl
from support.postgres import Database
from support.random_sql import COLUMNS as TYPED_COLUMNS
from support.random_sql import DECLARATIONS, json_line, quote, random_row

COLUMNS = "id integer, shop text, score integer, price numeric, name text"
BY_SCORE = "PARTITION BY shop ORDER BY score DESC"


def ranked(outputs: str, window: str, where: str, function: str = "row_number") -> str:
    inner = f"SELECT *, {function}() OVER ({window}) AS n FROM @"
    return f"SELECT {outputs} FROM ({inner}) AS ranked WHERE {where}"


# @ is the table. Where rows can tie, only what is the same for all of them is selected.
VIEWS = [
    ranked("*", f"{BY_SCORE}, id", "n <= 3"),
    ranked("id, name", f"{BY_SCORE} NULLS LAST, id", "n < 4"),
    ranked("shop, score, n", BY_SCORE, "5 >= n"),
    ranked("shop, score", BY_SCORE, "n BETWEEN 2 AND 6"),
    ranked("*", "PARTITION BY shop, name ORDER BY id DESC", "n = 1"),
    ranked("shop, id", "PARTITION BY shop ORDER BY price, id", "n = 2 AND shop <> 'a'"),
    ranked("id, n", "PARTITION BY price ORDER BY id", "n IN (1, 3) AND score > 1"),
    ranked("id, n", "ORDER BY name NULLS FIRST, id", "n = 2 OR n = 7"),
    ranked("id", "PARTITION BY length(name) ORDER BY -id", "n <= 0"),
    ranked("*", BY_SCORE, "n <= 4", "rank"),
    ranked("shop, n", BY_SCORE, "n > 1 AND n < 9", "rank"),
    ranked("id, price", "ORDER BY price DESC", "n = 1", "rank"),
    ranked("id, n", BY_SCORE, "n <= 2", "dense_rank"),
    ranked("name", "ORDER BY score, shop", "n = 3", "dense_rank"),
    """SELECT * FROM (
         SELECT shop, score, row_number() OVER w AS a, rank() OVER w AS b,
                dense_rank() OVER (p ORDER BY score) AS c
         FROM @ WINDOW p AS (PARTITION BY shop), w AS (p ORDER BY score)
       ) AS r WHERE a <= 7 AND c <= 3 AND b > 1""",
    """SELECT * FROM (
         SELECT shop, name, sum(score) AS total,
                rank() OVER (PARTITION BY shop ORDER BY sum(score) DESC, count(*)) AS n
         FROM @ GROUP BY 1, 2 HAVING count(*) > 0
       ) AS r WHERE n <= 2""",
    f"SELECT shop, count(*), sum(n) FROM ({ranked('*', BY_SCORE, 'n <= 5')}) AS r GROUP BY 1",
    "SELECT id, rank() OVER (ORDER BY score DESC) AS n FROM @ ORDER BY score DESC, id LIMIT 6",
    "SELECT id, row_number() OVER (PARTITION BY shop ORDER BY id) n FROM @ ORDER BY n, id LIMIT 6",
    "SELECT id FROM (SELECT id, rank() OVER (ORDER BY score) FROM @) AS r",
    "SELECT DISTINCT ON (shop) * FROM @ ORDER BY shop, score DESC, id",
    "SELECT DISTINCT ON (score % 2, 1) name, id FROM @ ORDER BY name DESC, score % 2, id DESC",
    "SELECT DISTINCT ON (shop) shop FROM @",
    "SELECT DISTINCT ON (shop) id FROM @ ORDER BY shop DESC, id LIMIT 2",
    "SELECT * FROM @ ORDER BY score DESC, id LIMIT 5",
    "SELECT name FROM @ ORDER BY price NULLS FIRST, id LIMIT 4 OFFSET 3",
    "SELECT score FROM @ ORDER BY score LIMIT 20 OFFSET 2",
    "SELECT id, score FROM @ ORDER BY score FETCH FIRST 3 ROWS WITH TIES",
    "SELECT score FROM @ ORDER BY score OFFSET 4 FETCH FIRST 9 ROWS WITH TIES",
    "SELECT shop, sum(score) AS total FROM @ GROUP BY shop ORDER BY total DESC, shop LIMIT 2",
    "SELECT DISTINCT score FROM @ ORDER BY 1 DESC LIMIT 3",
    "SELECT count(*) FROM (SELECT * FROM @ LIMIT 30) AS s",
    "SELECT * FROM (SELECT id, score FROM @ ORDER BY id DESC LIMIT 9) AS s WHERE score > 2",
    "SELECT shop, max(id) FROM @ GROUP BY shop ORDER BY count(*)",
    "(SELECT id, NULL AS x FROM @ ORDER BY id LIMIT 2) UNION ALL SELECT score, 1 FROM @",
    "SELECT shop FROM @ UNION SELECT name FROM @ ORDER BY 1 DESC LIMIT 4",
    *(
        f"SELECT {left} FROM @ WHERE id % 3 > 0 {operation} SELECT {right} FROM @ WHERE id % 2 = 0"
        for operation in ("UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
        for left, right in (
            ("shop, score", "shop, score::bigint"),
            ("name, NULL::text", "shop, NULL"),
        )
    ),
    """SELECT round(p, 2) FROM (
         (SELECT price AS p FROM @ UNION ALL SELECT 1) EXCEPT ALL
         SELECT score FROM @ INTERSECT ALL SELECT id % 4 FROM @
       ) AS s WHERE p < 3""",
    f"""WITH best AS (SELECT *, row_number() OVER ({BY_SCORE}, id) AS n FROM @)
        SELECT t.id, best.id AS best FROM @ AS t
        LEFT JOIN best ON best.shop = t.shop AND best.n <= 2""",
    "SELECT a.id, b.name FROM @ AS a JOIN @ AS b ON b.id = a.score ORDER BY b.id DESC, 1 LIMIT 7",
    "SELECT id FROM @ WHERE score IN (SELECT score FROM @ ORDER BY id DESC LIMIT 2)",
    "SELECT id, (SELECT name FROM @ ORDER BY score, id LIMIT 1) FROM @ ORDER BY id LIMIT 3",
    """SELECT * FROM (
         SELECT (SELECT name FROM @ AS u WHERE u.id = t.score), id IN (SELECT score FROM @),
                row_number() OVER (PARTITION BY (SELECT shop FROM @ AS u WHERE u.id = t.score)
                                   ORDER BY (SELECT count(*) FROM @ AS u WHERE u.name = t.name), id)
         FROM @ AS t
       ) AS r (name, is_score, n) WHERE n <= 2""",
    "SELECT shop, string_agg(name, ', ' ORDER BY score DESC, id) FROM @ GROUP BY shop",
    "SELECT string_agg(name, shop ORDER BY price NULLS FIRST, id DESC) FROM @",
    """SELECT score, string_agg(DISTINCT name, '/' ORDER BY name DESC) AS a,
              string_agg(DISTINCT shop, NULL) AS b,
              string_agg(id::text, '' ORDER BY id) FILTER (WHERE shop = 'a') AS c,
              string_agg(name, '-' ORDER BY name) AS d
       FROM @ GROUP BY score""",
]
QUERIES = [
    ranked("*", f"{BY_SCORE}, id", "n > 2"),
    """SELECT id, rank() OVER (ORDER BY price) + dense_rank() OVER (PARTITION BY name ORDER BY shop)
       FROM @ ORDER BY row_number() OVER (ORDER BY score, id)""",
    "SELECT row_number() OVER () FROM @ ORDER BY 1",
    "SELECT DISTINCT rank() OVER (ORDER BY score ROWS UNBOUNDED PRECEDING) FROM @ ORDER BY 1",
    "SELECT * FROM (SELECT id FROM @ ORDER BY score, id OFFSET 5) AS s LIMIT 4",
    "SELECT * FROM (SELECT id FROM @ ORDER BY name DESC, id) AS s LIMIT 4",
]


def lines(text: str) -> list[str]:
    return text.splitlines()[1:]


def random_values(rng: random.Random, key: int) -> dict[str, object]:
    return {
        "id": key,
        "shop": rng.choice(["a", "a", "b", "c", "", None]),
        "score": rng.choice([None, *range(-1, 6)]),
        "price": rng.choice([None, "1", "1.0", "2.50", "-3", "0.001"]),
        "name": rng.choice([None, "", "a", "ab", "é", "x" * 300]),
    }


def as_json(rows: list[dict[str, object]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def insert(database: Database, table: str, rows: list[dict[str, object]]) -> None:
    records = f"json_populate_recordset(NULL::{table}, {quote(json.dumps(rows))})"
    database.execute(f"INSERT INTO {table} SELECT * FROM {records}")


class Shops:
    """`live` is a PostgreSQL table that changes. `grown` is a file, with a twin there."""

    def __init__(self, pawl: Pawl, postgres: Database, seed: int) -> None:
        self.pawl, self.postgres, self.rng = pawl, postgres, random.Random(seed)
        self.next_id = 0
        postgres.execute(f"CREATE TABLE live ({COLUMNS}, PRIMARY KEY (id))")
        postgres.execute(f"CREATE TABLE grown ({COLUMNS})")
        pawl.write("grown.jsonl", "")

    def pipeline(self, statements: str) -> None:
        self.pawl.pipeline(f"""
            CREATE TABLE live () WITH (connector = 'postgres', url = '{self.postgres.url}');
            CREATE TABLE grown ({COLUMNS}) WITH (connector = 'file', path = 'grown.jsonl');
            {statements}""")

    def add(self, count: int) -> None:
        rows = [random_values(self.rng, self.next_id + i) for i in range(count)]
        self.next_id += count
        insert(self.postgres, "live", rows)
        insert(self.postgres, "grown", rows)
        self.pawl.append("grown.jsonl", as_json(rows))

    def change(self) -> None:
        """Also takes away rows that lead."""
        rng = self.rng
        order = rng.choice(["score DESC", "score", "id", "id DESC", "price"])
        leaders = f"id IN (SELECT id FROM live ORDER BY {order} LIMIT {rng.randint(1, 8)})"
        self.postgres.execute(f"""
            DELETE FROM live WHERE {leaders};
            UPDATE live SET score = {rng.choice(["NULL", "score + 2", "-score"])} WHERE {leaders};
            UPDATE live SET shop = name, price = price * 1.0 WHERE id % 9 = {rng.randrange(9)}""")
        self.add(rng.randint(0, 25))

    def compare(self, ours: str, theirs: str) -> None:
        actual = Counter(lines(self.pawl.query_csv(ours)))
        assert actual == Counter(lines(self.postgres.copy_csv(theirs))), theirs


@pytest.fixture
def shops(pawl: Pawl, postgres: Database, seed: int) -> Shops:
    return Shops(pawl, postgres, seed)


def materialized(views: dict[str, str]) -> str:
    return "".join(f"CREATE MATERIALIZED VIEW {name} AS {sql};\n" for name, sql in views.items())


def over(table: str) -> dict[str, str]:
    return {f"{table}_{i}": sql.replace("@", table) for i, sql in enumerate(VIEWS)}


def compare_views(pawl: Pawl, postgres: Database, views: dict[str, str]) -> None:
    """In one query, since starting one costs more than its rows do."""

    def as_text(name: str, sql: str, source: str) -> str:
        width = len(postgres.execute(sql).description or [])
        names = [f"c{i}" for i in range(width)]
        row = " || ' ' || ".join(f"quote_nullable({column}::text)" for column in names)
        return f"SELECT '{name} ' || {row} FROM {source} AS v ({', '.join(names)})"

    ours = " UNION ALL ".join(as_text(name, sql, name) for name, sql in views.items())
    theirs = " UNION ALL ".join(as_text(name, sql, f"({sql})") for name, sql in views.items())
    actual, expected = Counter(pawl.query(ours)), Counter(postgres.execute(theirs).fetchall())
    wrong = [row for (row,) in (actual - expected) + (expected - actual)]
    assert not wrong, views[wrong[0].split()[0]]


def test_views_follow_changes_through_kills(shops: Shops, rounds: int) -> None:
    pawl, rng = shops.pawl, shops.rng
    views = over("live") | over("grown")
    shops.pipeline(materialized(views))
    for turn in range(6 * rounds):
        workers = f"--set=workers={rng.randint(1, 4)}"
        if turn % 3 == 2:
            pawl.start(workers, f"--set=checkpoint_interval={rng.choice(['5ms', '1h'])}")
            for _ in range(3):
                shops.change()
            pawl.wait_until(lambda now: now["sources"][1]["records"] == shops.next_id)
            pawl.kill()
        if turn == 1:
            shops.add(150)
        if turn == 4:
            shops.postgres.execute("DELETE FROM live WHERE id % 20 > 0")
        if turn:
            shops.change()
        pawl.run_once(workers)
        compare_views(pawl, shops.postgres, views)
    pawl.verify()


def test_queries(shops: Shops) -> None:
    shops.pipeline("")
    shops.add(120)
    shops.pawl.run_once()
    for sql in over("live").values():
        shops.compare(sql, sql)
    for sql in (sql.replace("@", "live") for sql in QUERIES[1:]):
        assert shops.pawl.query_csv(sql) == shops.postgres.copy_csv(sql), sql
    shops.compare(*[QUERIES[0].replace("@", "live")] * 2)


def test_every_type_sorts_as_in_postgresql(pawl: Pawl, postgres: Database, seed: int) -> None:
    rng = random.Random(seed)
    documents = ["0", "-0.5", "-0.50", "-10", "-9.9", "1.05", "1.5", "100", '"a"', '"a\\n"', '""']
    documents += ["true", "false", "[[]]", "[0]", '{"aa": 1}', '{"b": 1}', '{"b": 1.0}']
    rows = [random_row(rng, key) for key in range(90)]
    for row, document in zip(rows, documents, strict=False):
        row["wild_jsonb"] = document
    postgres.execute(f"CREATE TABLE t ({DECLARATIONS})")
    for row in rows:
        postgres.execute(f"INSERT INTO t VALUES ({', '.join(map(quote, row.values()))})")
    pawl.write("t.jsonl", "".join(map(json_line, rows)))
    pawl.pipeline(f"""CREATE TABLE t ({DECLARATIONS}, PRIMARY KEY (id))
                      WITH (connector = 'file', path = 't.jsonl')""")
    pawl.run_once()
    names = ["price", *(column.name for column in TYPED_COLUMNS)]
    for way in ("", "DESC", "NULLS FIRST", "DESC NULLS LAST"):
        ranks = ", ".join(f"rank() OVER (ORDER BY {name} {way}) AS {name}" for name in names)
        lists = ", ".join(f"string_agg(id::text, ' ' ORDER BY {n} {way}, id) AS {n}" for n in names)
        for sql in (f"SELECT id, {ranks} FROM t ORDER BY id", f"SELECT {lists} FROM t"):
            assert pawl.query_csv(sql) == postgres.copy_csv(sql)


def test_ties_break_the_same_way_whatever_the_steps(pawl: Pawl, seed: int) -> None:
    rng = random.Random(seed)
    rows = [random_values(rng, key) for key in range(20_000)]
    top = ranked("*", BY_SCORE, "n <= 10")
    results = []
    for workers, parts, key in ((1, 1, ""), (4, 1, ""), (3, 4, ""), (2, 3, ", PRIMARY KEY (id)")):
        run = pawl.another(f"{workers}")
        run.pipeline(
            f"CREATE TABLE t ({COLUMNS} {key}) WITH (connector = 'file', path = 't.jsonl');"
            + materialized({"top": top.replace("@", "t")})
        )
        rng.shuffle(rows)
        for part in range(parts):
            run.append("t.jsonl", as_json(rows[part::parts]))
            run.run_once(f"--set=workers={workers}")
        results.append(sorted(run.query("SELECT * FROM top")))
    results.append(sorted(run.query(top.replace("@", "t"))))
    assert len(results[0]) == 50
    assert all(result == results[0] for result in results)


KEYED = {
    ranked("shop, n, id", f"{BY_SCORE}, id", "n <= 3"): "shop, n",
    ranked("shop, id", f"{BY_SCORE}, id", "n = 2"): "shop",
    "SELECT DISTINCT ON (score % 3) score % 3 AS m, id FROM @ ORDER BY 1, id DESC": "m",
    "SELECT id, score FROM @ ORDER BY score, id LIMIT 5": "id",
    "SELECT name, count(*) FROM @ GROUP BY name ORDER BY 2 DESC, 1 LIMIT 3": "name",
    "SELECT shop, score FROM @ WHERE id < 20 EXCEPT SELECT name, score FROM @": "shop, score",
}


def test_results_go_to_a_database_by_their_keys(shops: Shops, target: Database) -> None:
    queries = [sql.replace("@", "live") for sql in KEYED]
    shops.pipeline(
        "".join(
            f"CREATE TABLE out_{i} () WITH (connector = 'postgres', url = '{target.url}');"
            f"INSERT INTO out_{i} {sql};"
            for i, sql in enumerate(queries)
        )
    )
    assert re.findall(r"(?m)^  key (.*)", shops.pawl.check().stdout)[1:] == list(KEYED.values())
    shops.add(40)
    for _ in range(3):
        shops.change()
        shops.pawl.run_once()
        for i, sql in enumerate(queries):
            delivered = Counter(lines(target.copy_csv(f"SELECT * FROM out_{i}")))
            assert delivered == Counter(lines(shops.postgres.copy_csv(sql))), sql


SCORES = """CREATE TABLE t (id integer PRIMARY KEY, score integer, name text)
              WITH (connector = 'file', path = 't.csv', header = 'false');"""


def test_a_row_that_only_moves_makes_no_call(pawl: Pawl, service: Service) -> None:
    top = "(SELECT *, row_number() OVER (ORDER BY score DESC) AS n FROM t) AS r WHERE n <= 3"
    pawl.pipeline(
        SCORES + service.function() + materialized({"top": f"SELECT id, n, f(name) FROM {top}"})
    )
    for rows in ("1,10,a\n2,20,b\n3,30,c\n4,0,never\n", "5,40,d\n"):
        pawl.append("t.csv", rows)
        pawl.run_once()
    assert pawl.query("SELECT id FROM top ORDER BY n") == [("5",), ("3",), ("2",)]
    assert sorted(service.texts()) == ["a", "b", "c", "d"]


def test_a_call_beside_a_rank_is_made_once_for_each_row(pawl: Pawl, service: Service) -> None:
    inner = "SELECT f(name), id, row_number() OVER (ORDER BY f(name) DESC) AS n FROM t"
    top = f"SELECT * FROM ({inner}) AS r WHERE n <= 2"
    pawl.pipeline(SCORES + service.function() + materialized({"top": top}))
    pawl.write("t.csv", "1,0,b\n2,0,c\n3,0,a\n")
    pawl.run_once()
    assert pawl.query("SELECT * FROM top ORDER BY n") == [("C", "2", "1"), ("B", "1", "2")]
    assert sorted(service.texts()) == ["a", "b", "c"]


def test_without_its_rank_only_rows_that_enter_or_leave_are_emitted(pawl: Pawl) -> None:
    """A file sink gets each change as the rank emits it, since no table lies between them."""
    top = ranked("score", "ORDER BY score DESC", "n <= 3").replace("@", "t")
    pawl.pipeline(f"""{SCORES}
        CREATE TABLE changes () WITH (connector = 'file', path = 'changes', format = 'csv');
        INSERT INTO changes {top}""")
    for rows in ("1,10,a\n2,20,b\n3,30,c\n4,0,d\n", "5,40,e\n", "5,-1,e\n"):
        pawl.append("t.csv", rows)
        pawl.run_once()
    files = sorted((pawl.folder / "changes").glob("*.csv"))
    assert [sorted(file.read_text().split()[1:]) for file in files] == [
        ["+I,10", "+I,20", "+I,30"],
        ["+I,40", "-D,10"],
        ["+I,10", "-D,40"],
    ]


def test_input_that_only_grows_keeps_only_the_top(pawl: Pawl) -> None:
    pawl.pipeline(
        SCORES.replace("PRIMARY KEY", "")
        + materialized({"top": "SELECT id, md5(name) FROM t ORDER BY id DESC LIMIT 2"})
    )
    for start in (0, 100_000):
        pawl.append("t.csv", "".join(f"{i},0,{i}\n" for i in range(start, start + 100_000)))
        pawl.run_once()
    assert pawl.query("SELECT id FROM top ORDER BY id") == [("199998",), ("199999",)]
    assert sum(file.stat().st_size for file in (pawl.state / "store").glob("*.sst")) < 50_000


def test_a_partition_larger_than_memory(pawl: Pawl) -> None:
    count = 30_000
    pawl.pipeline(
        f"SET memory = '128MB'; {SCORES}"
        + materialized({"top": "SELECT * FROM t ORDER BY score LIMIT 3"})
    )
    scores = {i: i * 7919 % count for i in range(count)}
    by_score = sorted(scores, key=lambda i: scores[i])
    pawl.write("t.csv", "".join(f"{i},{score},{i:01000}\n" for i, score in scores.items()))
    pawl.start()
    assert pawl.wait_for_records(count)["keys"]["unloaded"] > 0
    pawl.append("t.csv", "".join(f"{i},{count + i},x\n" for i in by_score[:500]))
    pawl.wait_for_rows("SELECT id FROM top ORDER BY score", [(str(i),) for i in by_score[500:503]])

    # Two sorts that go to files at once.
    numbered = """SELECT name, score, rank() OVER (ORDER BY score) AS n
                  FROM (SELECT DISTINCT ON (id) * FROM t) AS d"""
    sql = f"SELECT count(name) FROM ({numbered}) AS r WHERE n = score - 499 AND score < {count}"
    assert pawl.query(sql) == [(str(count - 500),)]


def test_a_string_that_is_too_long_is_held_until_it_shrinks(pawl: Pawl) -> None:
    joined = "SELECT length(string_agg(repeat(name, score), ',' ORDER BY id)) FROM t"
    pawl.pipeline(SCORES + materialized({"joined": joined}))
    pawl.write("t.csv", "".join(f"{i},100000,x\n" for i in range(42)))
    pawl.run_once(expect=None)
    failure = pawl.command("query", "SELECT * FROM joined", expect=1).stderr
    assert "string_agg is longer than 4 MiB" in failure
    pawl.append("t.csv", "0,1,\n")
    pawl.run_once()
    assert pawl.query("SELECT * FROM joined") == [(str(41 * 100_001 - 1),)]
    pawl.verify()


def test_an_edit_of_the_order_or_the_bound_is_refused(pawl: Pawl) -> None:
    view = SCORES + materialized({"top": ranked("id", "PARTITION BY name ORDER BY score", "n < 3")})
    view = view.replace("@", "t")
    pawl.write("t.csv", "1,1,a\n")
    pawl.pipeline(view)
    assert (
        "rank for each name by score\n    where row_number is from 1 to 2\n" in pawl.check().stdout
    )
    pawl.run_once()
    for old, new in (
        ("n < 3", "n < 4"),
        ("BY score", "BY score DESC"),
        ("BY score", "BY score NULLS FIRST"),
        ("BY name", "BY id"),
        ("row_number", "rank"),
    ):
        pawl.pipeline(view.replace(old, new))
        assert '"top"' in pawl.run_once(expect=2).stderr
    pawl.pipeline(view.replace("n < 3", "2 >= n"))
    pawl.run_once()


def test_what_is_refused(pawl: Pawl) -> None:
    two = "SELECT rank() OVER (ORDER BY id) AS a, rank() OVER (ORDER BY score) AS b FROM t"
    for sql, message in (
        (ranked("id", "ORDER BY id", "n > 3"), "row_number without a bound"),
        (ranked("id", "ORDER BY id", "n < 3 OR id = 1"), "row_number without a bound"),
        (f"SELECT * FROM ({two}) AS r WHERE a = 1 AND b = 1", "give each window a subquery"),
        ("SELECT rank() FROM t", "requires an OVER clause"),
        ("SELECT rank(id) OVER () FROM t", "takes no arguments"),
        ("SELECT sum(id) OVER () FROM t", "sum as a window function"),
        ("SELECT id FROM t WHERE rank() OVER () = 1", "not allowed in WHERE"),
        ("SELECT rank() OVER () FROM t GROUP BY 1", "not allowed in GROUP BY"),
        ("SELECT 1 FROM t HAVING rank() OVER () = 1", "not allowed in HAVING"),
        ("SELECT max(rank() OVER ()) FROM t", "window functions are not allowed"),
        ("SELECT rank() OVER w FROM t WINDOW w AS (ORDER BY rank() OVER w)", "window definitions"),
        ("SELECT rank() OVER w FROM t WINDOW w AS (w)", 'window "w" does not exist'),
        ("SELECT rank() OVER (w ORDER BY id) FROM t WINDOW w AS (ORDER BY 1)", "cannot override"),
        ("SELECT rank() OVER (ORDER BY id) FROM t GROUP BY name", "must appear in the GROUP BY"),
        ("SELECT DISTINCT ON (name) id FROM t ORDER BY id", "must match initial ORDER BY"),
        ("SELECT id FROM t LIMIT -1", "LIMIT must not be negative"),
        ("SELECT id FROM t INTERSECT SELECT 1, 2", "each INTERSECT query must have the same"),
        ("SELECT id FROM t EXCEPT SELECT name FROM t", "EXCEPT types integer and text"),
        ("SELECT string_agg(name, ',') FROM t", "string_agg without ORDER BY"),
        ("SELECT string_agg(id, ',' ORDER BY id) FROM t", "does not exist"),
        ("SELECT string_agg(DISTINCT name, ',' ORDER BY id) FROM t", "must appear in argument"),
    ):
        pawl.pipeline(SCORES + materialized({"v": sql.replace("@", "t")}))
        assert message in pawl.check(expect=2).stderr, sql


def test_a_cluster_that_loses_a_member(cluster: Cluster, postgres: Database, seed: int) -> None:
    rng = random.Random(seed)
    views = over("live") | over("grown")
    cluster.pipeline(
        cluster.table("live", f"{COLUMNS}, PRIMARY KEY (id)", partitions=4)
        + cluster.table("grown", COLUMNS, partitions=4)
        + materialized(views)
    )
    postgres.execute(f"CREATE TABLE live ({COLUMNS}); CREATE TABLE grown ({COLUMNS})")

    def feed(turn: int) -> None:
        keys = rng.sample(range(60), 40)
        rows = [random_values(rng, key) for key in keys[:30]]
        postgres.execute(f"DELETE FROM live WHERE id IN {tuple(keys)}")
        insert(postgres, "live", rows)
        records = zip(keys, [*rows, *[None] * 10], strict=True)
        cluster.produce("live", [(json.dumps({"id": key}), row) for key, row in records])
        rows = [random_values(rng, 30 * turn + i) for i in range(30)]
        insert(postgres, "grown", rows)
        cluster.produce("grown", rows)

    def is_exact() -> bool:
        try:
            compare_views(cluster[0], postgres, views)
        except AssertionError as difference:
            differences.append(str(difference))
            return False
        return True

    differences: list[str] = []
    cluster.start(0, 1)
    feed(0)
    cluster.wait_for(is_exact, lambda: differences[-1])
    feed(1)
    cluster[1].kill()
    feed(2)
    cluster.wait_for(is_exact, lambda: differences[-1])
    cluster.stop()
    cluster[0].verify()
