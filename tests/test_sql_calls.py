"""Calls from SQL: which are made, what they send, and in which order their results go on."""

import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from support.calls import (
    ORDERS,
    RESULTS,
    SOURCE,
    VIEW,
    Reply,
    add_rows,
    add_texts,
    as_json,
    as_text,
    handler,
    order,
    results,
    said,
    shout,
    wait_for_calls,
    wait_for_results,
)

KEYED_SOURCE = """CREATE TABLE t (id int PRIMARY KEY, x text, n int)
    WITH (connector = 'file', path = 't.jsonl');"""


def number_each_answer(service):
    """No two calls get the same answer, so a result shows which call it came from."""
    service.answer = lambda request: as_text(request, f"{request.text}={len(service.requests)}")


def test_arguments_go_by_name_or_as_the_whole_body(pawl, service):
    service.answer = lambda request: Reply(body=request.body)
    headers = {"header.X-Team": "support", "header.authorization": "Bearer ${TOKEN}"}
    signature = "named(n int, price numeric, ok boolean, day date, doc jsonb, nothing text)"
    pawl.pipeline(f"""{SOURCE}
        {service.function(signature, "jsonb", **headers)}
        {service.function("whole(jsonb)", "jsonb")}
        CREATE MATERIALIZED VIEW v AS
          SELECT named(id, 1.50, true, '2026-03-01', x::jsonb, NULL) AS a, whole(x::jsonb) AS b
          FROM t;""")
    add_texts(pawl, '[1, {"a": "é"}]', first_id=7)
    pawl.run_once(env={"TOKEN": "abc"})

    doc = [1, {"a": "é"}]
    body = {"n": 7, "price": 1.5, "ok": True, "day": "2026-03-01", "doc": doc, "nothing": None}
    named, whole = sorted(service.requests, key=lambda request: request.path)
    assert (named.path, named.json, whole.path, whole.json) == ("/named", body, "/whole", doc)
    assert named.headers["content-type"] == whole.headers["content-type"] == "application/json"
    assert (named.headers["x-team"], named.headers["authorization"]) == ("support", "Bearer abc")
    assert "authorization" not in whole.headers
    assert named.key != whole.key
    assert pawl.query_json("SELECT * FROM v") == [{"a": body, "b": doc}]


def test_replies_are_converted(pawl, service):
    cases = [
        ("text", '"a\\nb"', "a\nb"),
        ("text", "not JSON", "not JSON"),
        ("text", '{"b":1,"a":2}', '{"a": 2, "b": 1}'),
        ("text", "null", None),
        ("text", "", None),
        ("int", " 42\n", 42),
        ("int", '"42"', 42),
        ("int", "", None),
        ("numeric", "12345678901234567890.123", Decimal("12345678901234567890.123")),
        ("boolean", "true", True),
        ("date", '"2026-03-01"', "2026-03-01"),
        ("jsonb", '{"a": [1]}', {"a": [1]}),
        ("jsonb", '"word"', "word"),
        ("jsonb", "", None),
    ]
    service.answer = lambda request: Reply(body=request.text.encode())
    functions = [service.function(f"f{n}(x text)", case[0]) for n, case in enumerate(cases)]
    calls = ", ".join(f"f{n}(x::jsonb ->> {n}) AS y{n}" for n in range(len(cases)))
    pawl.pipeline(
        f"{SOURCE} {''.join(functions)} CREATE MATERIALIZED VIEW v AS SELECT {calls} FROM t;"
    )
    add_texts(pawl, json.dumps([reply for _, reply, _ in cases]))
    pawl.run_once()
    [row] = pawl.query_json("SELECT * FROM v")
    assert list(row.values()) == [value for *_, value in cases]


@pytest.mark.parametrize(
    ("query", "calls", "values"),
    [
        ("SELECT f(x) FROM t", "a a b c", "A A B C"),
        ("SELECT f(x) FROM t WHERE id > 1", "b c", "B C"),
        ("SELECT x FROM t WHERE f(x) <> 'B' AND id > 1", "b c", "c"),
        ("SELECT x FROM t WHERE id < 2 OR f(x) = 'B'", "b c", "a a b"),
        ("SELECT f(x) || f(x) FROM t WHERE f(x) <> 'A'", "a a b c", "BB CC"),
        ("SELECT CASE WHEN id = 2 THEN f(x) ELSE x END FROM t", "b", "B a a c"),
        ("SELECT coalesce(nullif(x, 'c'), f(x)) FROM t", "c", "C a a b"),
        ("SELECT f(f(x) || 'x') FROM t WHERE id = 2", "Bx b", "BX"),
        ("SELECT CASE f(x) WHEN 'B' THEN f('z') ELSE '-' END FROM t", "a a b c z", "- - - Z"),
        ("SELECT f('z') FROM t WHERE id < 2", "z z", "Z Z"),
        ("SELECT strictly(nullif(x, 'a')) IS NULL FROM t", "b c", "f f t t"),
        ("SELECT f(x) || count(*) FROM t GROUP BY f(x)", "a a b c", "A2 B1 C1"),
        ("SELECT max(f(x)) FILTER (WHERE id < 3) FROM t", "a a b", "B"),
        ("SELECT f(e) FROM t, jsonb_array_elements_text('[\"p\"]') e WHERE id = 2", "p", "P"),
        ("SELECT y FROM plain WHERE y > 'A' UNION ALL SELECT y FROM plain", "b b c c", "B B C C"),
    ],
)
def test_a_call_is_made_only_where_it_is_needed(pawl, service, query, calls, values):
    pawl.pipeline(f"""{SOURCE} {service.function()}
        {service.function("strictly(x text)", "text STRICT")}
        CREATE VIEW plain AS SELECT f(x) AS y FROM t WHERE id > 1;
        CREATE MATERIALIZED VIEW v (y) AS {query};""")
    add_texts(pawl, "a", "a", "b", "c")
    pawl.run_once()
    assert service.texts() == calls.split()
    assert sorted(value for (value,) in pawl.query("SELECT * FROM v")) == values.split()


def test_equal_rows_make_a_call_each_and_views_share_the_results(pawl, service):
    number_each_answer(service)
    pawl.pipeline(f"""{SOURCE} {service.function()} {VIEW}
        CREATE MATERIALIZED VIEW shared AS SELECT min(y), max(y) FROM v;""")
    add_rows(pawl, [{"id": 1, "x": "a"}] * 2)
    pawl.run_once()
    pawl.run_once()
    assert len(set(service.keys("a"))) == len(service.requests) == 2
    assert sorted(results(pawl)) == ["a=0", "a=1"]
    assert pawl.query("SELECT * FROM shared") == [("a=0", "a=1")]


def test_check_and_query_never_call(pawl, service):
    pawl.pipeline(f"""{SOURCE} {service.function()} {VIEW}
        CREATE MATERIALIZED VIEW constant AS SELECT f('z') FROM t;
        CREATE VIEW again AS SELECT f(y) FROM v;""")
    add_texts(pawl, "a")
    pawl.check()
    assert service.requests == []
    pawl.run_once()
    for state in ("stopped", "running"):
        for query in ("SELECT f('b')", "SELECT f(y) FROM v", "SELECT * FROM again"):
            assert "call" in pawl.command("query", query, expect=2).stderr
        assert results(pawl) == ["A"]
        pawl.check()
        if state == "stopped":
            pawl.start()
    assert service.texts() == ["a", "z"]


def test_a_slow_call_holds_back_no_other_result(pawl, service):
    pawl.pipeline("SET workers = 1;" + SOURCE + service.function() + VIEW)
    slow = service.hold("slow")
    add_texts(pawl, "slow", "a")
    pawl.start()
    wait_for_results(pawl, "A")
    add_texts(pawl, "b", first_id=2)
    wait_for_results(pawl, "A", "B")
    wait_for_calls(pawl, in_flight=1, waiting_inputs=1)
    slow.release()
    wait_for_results(pawl, "SLOW", "A", "B")
    wait_for_calls(pawl, in_flight=0, waiting_inputs=0, retained=0)


def test_a_call_does_not_wait_for_the_next_regular_checkpoint(pawl, service):
    pawl.pipeline("SET checkpoint_interval = '1h';" + SOURCE + service.function() + VIEW)
    add_texts(pawl)
    pawl.start()
    for number, text in enumerate("abc"):
        add_texts(pawl, text, first_id=number)
        wait_for_results(pawl, *"ABC"[: number + 1])
    assert len({request.connection for request in service.requests}) == 1


def test_keyed_tables_and_sinks_get_results_in_order(pawl, service, seed):
    rng = random.Random(seed)
    service.answer = lambda request: shout(request, delay_seconds=rng.random() / 200)
    pawl.pipeline(f"""SET workers = 3; {SOURCE} {service.function()}
        CREATE TABLE lasts (k int PRIMARY KEY, y text);
        INSERT INTO lasts SELECT id % 5, f('last' || x) FROM t;
        CREATE TABLE files () WITH (connector = 'file', path = 'out');
        INSERT INTO files SELECT f('file' || x) AS y FROM t;""")
    slow = service.hold("last10", "file10")
    add_texts(pawl, *map(str, range(200)))
    pawl.start()
    service.wait_for_requests(400)
    lasts = "SELECT y FROM lasts ORDER BY k"
    pawl.wait_for_rows(lasts, [(f"LAST{n}",) for n in range(5, 10)])
    pawl.kill()
    slow.release()
    pawl.run_once("--set=workers=2")
    assert pawl.query(lasts) == [(f"LAST{n}",) for n in range(195, 200)]
    lines = "".join(file.read_text() for file in sorted(pawl.folder.glob("out/[!.]*")))
    assert [json.loads(line)["y"] for line in lines.splitlines()] == [
        f"FILE{n}" for n in range(200)
    ]


def test_a_handler_behind_a_call_does_what_it_does_without_one(pawl, service, seed, rounds):
    rng = random.Random(seed)
    service.answer = lambda request: as_json(request.text, delay_seconds=rng.random() / 100)
    direct = pawl.another("direct")
    for instance, orders in ((pawl, "f(orders)"), (direct, "orders")):
        instance.pipeline(f"""{ORDERS} {service.function()}
            CREATE VIEW relayed AS SELECT k, {orders} AS orders FROM t;
            {handler(source="relayed")}""")
    rows = [order("k0", "say first")]
    for second in range(1, 400 * rounds):
        orders = f"watermark;at_second say+t{rng.randrange(4)} {second + rng.randint(-3, 20)}"
        rows.append(order(f"k{rng.randrange(8)}", orders, second))
    for instance in (pawl, direct):
        add_rows(instance, rows)
    pawl.start("--set=workers=3", wait=False)
    service.wait_for_requests(rng.randrange(1, len(rows)))
    pawl.kill()
    pawl.run_once("--set=workers=2")
    direct.run_once()
    assert said(pawl) == said(direct)
    assert sum(map(len, said(pawl).values())) > len(rows) + 100


def test_a_changing_row_keeps_its_result(pawl, service):
    number_each_answer(service)
    pawl.pipeline(f"""{KEYED_SOURCE} {service.function()}
        CREATE MATERIALIZED VIEW v AS SELECT id, n, f(x) AS y FROM t WHERE n >= 0;
        CREATE MATERIALIZED VIEW sums AS SELECT y, sum(n) FROM v GROUP BY y;""")
    for x, n, expected in [
        ("a", 1, [("a=0", "1")]),
        ("a", 2, [("a=0", "2")]),
        ("b", 3, [("b=1", "3")]),
        ("c", -1, []),
        ("b", 4, [("b=2", "4")]),
    ]:
        add_rows(pawl, [{"id": 1, "x": x, "n": n}])
        pawl.run_once()
        assert pawl.query("SELECT * FROM sums") == expected
    assert service.texts() == ["a", "b", "b"]
    assert pawl.status()["calls"]["retained"] == 0


def test_an_update_shows_once_its_result_has_come(pawl, service):
    pawl.pipeline(KEYED_SOURCE + service.function() + VIEW)
    add_texts(pawl, "old")
    pawl.start()
    wait_for_results(pawl, "OLD")
    slow = service.hold("slow")
    add_texts(pawl, "slow")
    add_texts(pawl, "new")
    service.wait_for_requests(3)
    wait_for_calls(pawl, in_flight=1)
    assert results(pawl) == ["OLD"]
    slow.release()
    wait_for_results(pawl, "NEW")
    assert {entry["op"] for entry in pawl.tail("v")} == {"+I", "-U", "+U"}


@pytest.mark.parametrize("has_key", [True, False])
def test_churn_equals_a_model(pawl, service, seed, rounds, has_key):
    rng = random.Random(seed)
    number_each_answer(service)
    pawl.pipeline(f"""{KEYED_SOURCE} {service.function()}
        CREATE MATERIALIZED VIEW v AS
          SELECT {"id, n," * has_key} x, f(x) AS y FROM t WHERE n > 0;
        CREATE MATERIALIZED VIEW counts AS SELECT y, count(*) FROM v GROUP BY y;""")
    live, needed, before = {}, Counter(), {}
    for _ in range(5 * rounds):
        asked = set()
        for _ in range(rng.randint(1, 150)):
            row = {"id": rng.randrange(40), "x": rng.choice("aaabc"), "n": rng.randrange(4)}
            add_rows(pawl, [row])
            old = live.pop(row["id"], None)
            if row["n"] > 0:
                live[row["id"]] = row
                if not old or old["x"] != row["x"]:
                    needed[row["x"]] += 1
                    asked.add(row["id"])
        pawl.run_once(f"--set=workers={rng.randint(1, 4)}")

        rows = pawl.query_json("SELECT * FROM v")
        assert Counter(service.texts()) == needed
        assert Counter(row["x"] for row in rows) == Counter(row["x"] for row in live.values())
        assert all(row["y"].startswith(row["x"]) for row in rows)
        # A retraction with any other result than its row's would leave a count behind.
        assert sorted(pawl.query("SELECT * FROM counts")) == sorted((row["y"], "1") for row in rows)
        if has_key:
            after = {row["id"]: row.pop("y") for row in rows}
            assert {row["id"]: row for row in rows} == live
            assert all(after[kept] == before[kept] for kept in live.keys() - asked)
            before = after
    pawl.verify()


def test_a_group_is_asked_about_again_only_when_its_argument_changes(pawl, service):
    number_each_answer(service)
    pawl.pipeline(f"""{SOURCE} {service.function()}
        CREATE MATERIALIZED VIEW v AS
          SELECT id, count(*) AS n, f(max(x)) AS y FROM t GROUP BY id;""")
    for count, (text, result) in enumerate([("b", "b=0"), ("a", "b=0"), ("c", "c=1")], 1):
        add_texts(pawl, text)
        pawl.run_once()
        assert pawl.query("SELECT n, y FROM v") == [(str(count), result)]
    assert service.texts() == ["b", "c"]


def test_rows_from_postgres_keep_their_results(pawl, service, postgres):
    number_each_answer(service)
    postgres.execute("""CREATE TABLE t (id int PRIMARY KEY, x text, n int);
        INSERT INTO t SELECT i, 'x' || i, 0 FROM generate_series(0, 3) i""")
    pawl.pipeline(f"""{service.function()}
        CREATE TABLE t () WITH (connector = 'postgres', url = '{postgres.url}');
        CREATE MATERIALIZED VIEW v AS SELECT id, n, f(x) AS y FROM t;""")
    pawl.run_once()
    first = results(pawl)
    postgres.execute("""DELETE FROM t WHERE id = 0; UPDATE t SET n = 1;
        UPDATE t SET x = 'new' WHERE id = 3""")
    pawl.run_once()
    assert pawl.query("SELECT n, y FROM v ORDER BY id") == [
        ("1", result) for result in (first[1], first[2], "new=4")
    ]
    postgres.execute("TRUNCATE t")
    pawl.run_once()
    assert results(pawl) == []
    assert service.texts() == ["new", "x0", "x1", "x2", "x3"]


def test_an_edit_that_would_repeat_calls_is_refused(pawl, service):
    start = SOURCE + service.function()
    pawl.pipeline(start + VIEW)
    add_texts(pawl, "a")
    pawl.run_once()
    pawl.pipeline(start + VIEW.replace("f(x)", "f(x || '')"))
    assert "--rebuild v" in pawl.check(expect=2).stderr
    assert "--rebuild v" in pawl.run_once(expect=2).stderr
    pawl.pipeline(start + VIEW + "CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t;")
    pawl.run_once()
    assert service.texts() == ["a"]

    pawl.run_once("--rebuild", "v")
    assert len(set(service.keys("a"))) == len(service.requests) == 2
    assert results(pawl) == ["A"]
    assert pawl.query("SELECT * FROM total") == [("1",)]


def test_the_url_and_the_settings_may_change(pawl, service):
    pawl.pipeline(SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")
    pawl.run_once()
    settings = {"timeout": "1min", "max_attempts": 2, "concurrency": 1, "rate_limit": "6000/min"}
    function = service.function(reconciled=True, on_error="skip", **settings, **{"header.a": "b"})
    pawl.pipeline(SOURCE + function.replace("/f'", "/moved?v=2'") + VIEW)
    add_texts(pawl, "b", first_id=1)
    pawl.run_once()
    assert [request.path for request in service.requests] == ["/f", "/moved?v=2"]
    assert pawl.query(RESULTS) == [("A",), ("B",)]


def test_removing_a_view_drops_the_calls_that_it_waits_for(pawl, service):
    total = "CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t;"
    pawl.pipeline(SOURCE + service.function() + VIEW + total)
    slow = service.hold()
    add_texts(pawl, "a")
    pawl.start(wait=False)
    slow.wait()
    pawl.kill()
    pawl.pipeline(SOURCE + total)
    pawl.run_once("--remove", "v")
    assert not any(pawl.status()["calls"][count] for count in ("waiting_inputs", "retained"))
    assert service.texts() == ["a"]
    pawl.verify()
