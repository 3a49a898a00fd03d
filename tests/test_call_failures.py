"""Calls that fail, the limits that they keep, and what they must not give away."""

import time
from itertools import pairwise

import pytest

from support.calls import (
    MIB,
    ORDERS,
    SOURCE,
    VIEW,
    Reply,
    Service,
    add_orders,
    add_rows,
    add_texts,
    as_json,
    handler,
    in_turn,
    make_certificate,
    problems,
    results,
    shout,
    wait_for_calls,
    wait_for_results,
)

LOST = Reply(body=b'"lost"', is_lost=True)


def define(pawl, service, *texts, **settings):
    pawl.pipeline(SOURCE + service.function(**settings) + VIEW)
    add_texts(pawl, *texts)


def rejects(pawl):
    return pawl.query_json("SELECT * FROM pawl_rejects")


def pauses(requests):
    return [second.at_seconds - first.at_seconds for first, second in pairwise(requests)]


def test_passing_failures_are_tried_again_with_the_same_key(pawl, service):
    statuses = ["408", "429", "500", "502", "503", "599"]
    service.answer = lambda request: (
        shout(request) if service.keys(request.text) else Reply(int(request.text))
    )
    define(pawl, service, *statuses)
    pawl.run_once()
    assert results(pawl) == statuses
    assert service.texts() == sorted(statuses * 2)
    assert all(len(set(service.keys(status))) == 1 for status in statuses)


def test_pauses_are_random_and_grow(pawl, service):
    service.answer = in_turn(*[Reply(503)] * 3)
    define(pawl, service, *map(str, range(30)))
    pawl.run_once()
    by_call = [pauses([r for r in service.requests if r.text == str(n)]) for n in range(30)]
    first, second, third = zip(*by_call, strict=True)
    assert min(first) > 0.04 and min(second) > 0.08 and min(third) > 0.16
    assert max(third) - min(third) > 0.05


def test_retry_after_is_honoured_and_the_call_keeps_its_slot(pawl, service):
    service.answer = lambda request: (
        shout(request) if service.requests else Reply(429, headers={"Retry-After": "1"})
    )
    define(pawl, service, "a", "b", concurrency=1)
    pawl.run_once()
    first, again, other = service.requests
    assert first.key == again.key != other.key
    assert again.at_seconds - first.at_seconds >= 0.99


def test_a_service_that_is_down_is_a_problem_until_it_is_back(pawl, service):
    late = Service()
    define(pawl, late, "a", max_attempts=100)
    pawl.start()
    try:
        assert '"f"' in problems(pawl.wait_until(problems))
    finally:
        with late:
            wait_for_results(pawl, "A")
    pawl.wait_until(lambda now: not now["problems"])
    assert late.texts() == ["a"]


def test_a_time_out_is_tried_again(pawl, service):
    service.hold(where=lambda _: len(service.requests) == 1)
    define(pawl, service, "a", timeout="300ms", max_attempts=20)
    pawl.run_once()
    assert results(pawl) == ["A"]
    assert len(service.requests) >= 2 and len(set(service.keys("a"))) == 1


def test_concurrency_is_reached_and_kept(pawl, service):
    service.answer = lambda request: shout(request, delay_seconds=0.002)
    slow = service.hold()
    define(pawl, service, *(f"x{n}" for n in range(100)), concurrency=5)
    pawl.start("--set=workers=4")
    slow.wait(5)
    wait_for_calls(pawl, in_flight=5, waiting_inputs=100)
    slow.release()
    wait_for_results(pawl, *(f"X{n}" for n in range(100)))
    assert service.most_at_once == 5
    assert len({request.connection for request in service.requests}) == 5


@pytest.mark.parametrize("limit", ["50/s", "3000/min", "180000/h"])
def test_the_rate_limit_counts_every_attempt(pawl, service, limit):
    service.answer = in_turn(Reply(503))
    define(pawl, service, *map(str, range(10)), rate_limit=limit)
    began = time.monotonic()
    pawl.run_once("--set=workers=4")
    assert len(service.requests) == 20
    # An attempt can reach the service late, but never early.
    assert all(r.at_seconds - began >= n / 50 for n, r in enumerate(service.requests))


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (503, 2)])
def test_a_final_failure_stops_and_the_next_run_tries_afresh(pawl, service, status, attempts):
    service.answer = lambda request: (
        Reply(status, b"out of credit") if request.text == "bad" else shout(request)
    )
    define(pawl, service, "a", max_attempts=2)
    pawl.run_once()
    add_texts(pawl, "bad", "b", first_id=1)
    for run in (1, 2):
        error = pawl.run_once(expect=1).stderr
        assert all(
            part in error for part in ("f(", "bad", str(status), "out of credit", "on_error")
        )
        assert len(service.keys("bad")) == run * attempts
    service.answer = shout
    pawl.run_once()
    assert results(pawl) == ["A", "BAD", "B"]
    assert len(set(service.keys("bad"))) == len(service.keys("a")) == len(service.keys("b")) == 1


def test_skip_keeps_the_rows_of_final_failures_and_follows_no_redirect(pawl, service):
    final = ["301", "302", "303", "307", "308", "400", "401", "404", "409", "422"]
    service.answer = lambda request: as_json(
        "reply", status=int(request.text), headers={"Location": f"{service.url}/elsewhere"}
    )
    define(pawl, service, "200", "201", "202", *final, on_error="skip")
    pawl.run_once()
    pawl.run_once()
    assert results(pawl) == ["reply"] * 3
    found = sorted(rejects(pawl), key=lambda reject: reject["reason"])
    for status, reject in zip(final, found, strict=True):
        assert reject["source"] == "v"
        assert status in reject["reason"] and status in reject["record"]
    assert [request.path for request in service.requests] == ["/f"] * 13
    assert service.inquiries == []


def test_a_skipped_row_that_changes_is_not_retracted(pawl, service):
    service.answer = lambda request: Reply(400) if request.text == "bad" else shout(request)
    pawl.pipeline(f"""{SOURCE.replace("id int", "id int PRIMARY KEY")}
        {service.function(on_error="skip")} {VIEW}
        CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM v;""")
    for text, expected in [("bad", []), ("a", ["A"]), ("bad", []), ("b", ["B"])]:
        add_texts(pawl, text)
        pawl.run_once()
        assert results(pawl) == expected
        assert pawl.query("SELECT * FROM total") == [(str(len(expected)),)]
    assert len(rejects(pawl)) == 2


def test_a_reply_that_does_not_fit_is_shown_and_kept_for_the_corrected_file(pawl, service):
    define(pawl, service, "seven", returns="int")
    for _ in range(2):
        error = pawl.run_once(expect=1).stderr
        assert "SEVEN" in error and "f(" in error
    define(pawl, service, returns="text")
    pawl.run_once()
    assert results(pawl) == ["SEVEN"]
    assert service.texts() == ["seven"]


def test_a_rebuild_keeps_the_replies_that_were_waiting(pawl, service):
    define(pawl, service, "1", returns="int")
    pawl.run_once()
    add_texts(pawl, "two", first_id=1)
    assert "TWO" in pawl.run_once(expect=1).stderr
    define(pawl, service, returns="text")
    assert "--rebuild v" in pawl.run_once(expect=2).stderr
    pawl.run_once("--rebuild", "v")
    assert results(pawl) == ["1", "TWO"]
    assert service.texts() == ["1", "1", "two"]
    assert len(set(service.keys("1"))) == 2
    assert pawl.status()["calls"]["retained"] == 0


def test_a_rebuild_asks_again_for_a_reply_that_still_does_not_fit(pawl, service):
    define(pawl, service, "seven", returns="int")
    assert "--rebuild v" in pawl.run_once(expect=1).stderr
    service.answer = lambda _: as_json(7)
    pawl.run_once("--rebuild", "v")
    assert results(pawl) == ["7"]


def test_the_reply_of_a_removed_view_serves_no_other(pawl, service):
    define(pawl, service, "seven", returns="int")
    pawl.run_once(expect=1)
    pawl.pipeline(SOURCE + service.function() + VIEW.replace("VIEW v", "VIEW w"))
    pawl.run_once("--remove", "v")
    assert len(set(service.keys("seven"))) == 2


@pytest.mark.parametrize("edit", ["another type", "another parameter"])
def test_no_edit_quietly_repeats_a_call_whose_outcome_is_unknown(pawl, service, edit):
    service.answer = in_turn(LOST)
    define(pawl, service, "a", max_attempts=1)
    pawl.run_once(expect=1)
    edited = {
        "another type": service.function(returns="jsonb") + VIEW,
        "another parameter": service.function("f(z text)", returns="jsonb") + VIEW,
    }
    pawl.pipeline(SOURCE + edited[edit])
    assert "--rebuild v" in pawl.run_once(expect=2).stderr
    define(pawl, service)
    pawl.run_once()
    assert results(pawl) == ["A"]
    assert len(set(service.keys("a"))) == 1


def test_the_reconciler_is_asked_after_a_gateway_has_given_up(pawl, service):
    service.answer = in_turn(Reply(504))
    service.reconcile = lambda _: as_json("done after all")
    define(pawl, service, "a", reconciled=True)
    pawl.run_once()
    assert results(pawl) == ["done after all"]
    assert service.texts() == ["a"]


@pytest.mark.parametrize(
    ("inserts", "is_refused"),
    [
        (["SELECT id, f(x), x FROM t WHERE id > 0 UNION ALL SELECT id, x, x FROM t"], True),
        (["SELECT id, y, y FROM v", "SELECT id, x, x FROM t"], True),
        (["SELECT id, y, y FROM v WHERE id > 0", "SELECT id, y, '' FROM v WHERE id <= 0"], False),
        (["(id, a) SELECT id, f(x) FROM t", "(id, b) SELECT id, x FROM t"], False),
    ],
)
def test_a_call_may_not_delay_one_of_two_ways_to_a_key(pawl, service, inserts, is_refused):
    table = "CREATE TABLE kept (id int PRIMARY KEY, a text, b text);"
    statements = "".join(f"INSERT INTO kept {insert};" for insert in inserts)
    pawl.pipeline(SOURCE + service.function() + VIEW + table + statements)
    checked = pawl.command("check", "pipeline.sql", expect=2 if is_refused else 0)
    assert ("two ways" in checked.stderr) == is_refused


def test_a_reply_that_does_not_fit_can_be_skipped_afterwards(pawl, service):
    replies = {"a": b"1", "b": b"<html>", "c": b"\xff\x00", "d": b"99999999999"}
    service.answer = lambda request: Reply(body=replies[request.text])
    define(pawl, service, *replies, returns="int")
    pawl.run_once(expect=1)
    define(pawl, service, returns="int", on_error="skip")
    pawl.run_once()
    assert results(pawl) == ["1"]
    reasons = [reject["reason"] for reject in rejects(pawl)]
    assert len(reasons) == 3 and "<html>" in "".join(reasons) and "99999999999" in "".join(reasons)
    assert service.texts() == list(replies)


def test_a_reply_or_a_request_may_have_16_mib(pawl, service):
    replies = {
        "fits": Reply(body=b"x" * (16 * MIB)),
        "announced": Reply(body=b"x" * (16 * MIB + 1)),
        "unannounced": Reply(body=b"x" * (16 * MIB + 1), has_length=False),
    }
    service.answer = lambda request: replies[request.text]
    pawl.pipeline(f"""SET on_bad_record = 'skip'; {SOURCE} {service.function(on_error="skip")}
        CREATE MATERIALIZED VIEW v AS
          SELECT id, length(f(coalesce(x, repeat('x', id + {16 * MIB})))) AS y FROM t;""")
    add_texts(pawl, *replies, None)
    pawl.run_once()
    assert results(pawl) == [str(16 * MIB)]
    assert ["16 MiB" in reject["reason"] for reject in rejects(pawl)] == [True] * 3
    assert service.texts() == sorted(replies)


@pytest.mark.parametrize(
    ("name", "is_trusted", "works"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:a.test", True, False)],
)
def test_certificates_are_verified(pawl, service, name, is_trusted, works):
    certificate = make_certificate(pawl.folder, name)
    settings = {"ca_file": certificate.name} if is_trusted else {}
    with Service(certificate) as secure:
        define(pawl, secure, "a", "b", max_attempts=1, concurrency=1, **settings)
        error = pawl.run_once(expect=0 if works else 1).stderr
    if works:
        assert results(pawl) == ["A", "B"]
        assert [request.connection for request in secure.requests] == [1, 1]
    else:
        assert "certificate" in error
        assert secure.requests == []


@pytest.mark.parametrize("reconciled", [False, True])
def test_a_reused_connection_that_dies_leaves_the_outcome_unknown(pawl, service, reconciled):
    """libcurl would send the request again by itself, uncounted and without asking."""
    service.answer = lambda request: LOST if len(service.requests) == 1 else shout(request)
    define(pawl, service, "a", concurrency=1, reconciled=reconciled, max_attempts=1 + reconciled)
    pawl.start()
    wait_for_results(pawl, "A")
    add_texts(pawl, "b", first_id=1)
    if reconciled:
        wait_for_results(pawl, "A", "lost")
    else:
        pawl.running.wait(expect=1)
    assert [(r.text, r.connection) for r in service.requests] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize(
    ("verdicts", "sent", "result"),
    [
        ([200], 1, "found"),
        ([404], 2, "A"),
        ([410], 1, None),
        ([422], 1, None),
        ([202, 500, 200], 1, "found"),
    ],
)
def test_the_reconciler_decides(pawl, service, verdicts, sent, result):
    service.answer = in_turn(LOST)
    service.reconcile = in_turn(*(as_json("found", status=status) for status in verdicts))
    define(pawl, service, "a", reconciled=True, on_error="skip", **{"header.x-team": "support"})
    pawl.run_once()
    assert (results(pawl), len(rejects(pawl))) == (([result], 0) if result else ([], 1))
    key = service.requests[0].key
    assert service.keys("a") == [key] * sent
    assert [(r.method, r.path, r.key, r.headers["x-team"]) for r in service.inquiries] == [
        ("GET", "/f/outcome", key, "support")
    ] * len(verdicts)


def test_an_outcome_that_stays_unknown_is_asked_about_in_the_next_run(pawl, service):
    service.answer = in_turn(LOST)
    service.reconcile = lambda _: Reply(503)
    define(pawl, service, "a", reconciled=True, max_attempts=2)
    pawl.run_once(expect=1)
    service.reconcile = service.look_up
    pawl.run_once()
    assert results(pawl) == ["lost"]
    assert service.texts() == ["a"]


def test_row_values_reach_only_the_body(pawl, service):
    texts = [
        "plain",
        "a\r\nX-Injected: 1\r\n\r\nGET /elsewhere HTTP/1.1\r\n\r\n",
        "/../elsewhere?a=b#c",
        f"@{service.url}/elsewhere",
        '", "y": "',
        "\\\x01\x7f é😀",
        "${TOKEN} %s%n {x}",
        "",
    ]
    service.answer = lambda request: as_json(request.text)
    define(pawl, service, *texts, **{"header.authorization": "${TOKEN}"})
    pawl.run_once(env={"TOKEN": "abc"})
    assert [row["y"] for row in pawl.query_json("SELECT y FROM v ORDER BY id")] == texts
    assert service.texts() == sorted(texts)
    varying = {"idempotency-key": "", "content-length": ""}
    [plain] = [request for request in service.requests if request.text == "plain"]
    for request in service.requests:
        assert (request.path, list(request.json)) == ("/f", ["x"])
        assert request.headers | varying == plain.headers | varying


def test_no_secret_is_stored_or_shown(pawl, service):
    url = service.url.replace("//", "//user:hush1@")
    pawl.env["TOKEN"] = "hush2"
    pawl.pipeline(f"""{SOURCE}
        CREATE FUNCTION f(x text) RETURNS text LANGUAGE http AS '{url}/hush3?key=${{TOKEN}}'
          SET "header.x-key" = '${{TOKEN}}' SET "header.x-other" = 'hush4'
          SET reconcile_url = '{url}/hush5' SET max_attempts = 2;
        {VIEW}""")
    shown, stored = [pawl.check()], []

    def look():
        shown.extend(pawl.command("status", *form, expect=None) for form in ([], ["--json"]))
        stored.extend(path.read_bytes() for path in pawl.state.rglob("*") if path.is_file())

    slow = service.hold()
    add_texts(pawl, "a visible request")
    pawl.start()
    slow.wait()
    shown.append(pawl.command("status", "--json"))
    shown.append(pawl.kill())
    look()
    slow.release()
    service.reconcile = lambda _: Reply(is_lost=True)
    shown.append(pawl.run_once(expect=1))
    look()
    service.reconcile, service.answer = lambda _: Reply(404), lambda _: Reply(401)
    pawl.pipeline(
        (pawl.folder / "pipeline.sql").read_text().replace("= 2", "= 2 SET on_error = 'skip'")
    )
    shown += [pawl.run_once(), pawl.check(), pawl.verify(), rejects(pawl)]
    look()

    assert service.requests[0].path == "/hush3?key=hush2"
    assert service.requests[0].headers["x-other"] == "hush4"
    assert any(b"a visible request" in contents for contents in stored)
    assert not any(b"hush" in contents for contents in stored)
    assert "hush" not in str(shown)


def wait_until_held_back(pawl, total):
    """The source `t` stands still short of its end, while `other` goes on."""
    seen = []
    while len(seen) < 3 or len(set(seen[-3:])) > 1:
        add_rows(pawl, [{"x": "free"}], "other.jsonl")
        pawl.wait_for_rows("SELECT count(*) FROM others", [(str(len(seen) + 1),)])
        seen.append(pawl.status()["sources"][0]["records"])
    assert seen[-1] < total


def other_source(service):
    return f"""{service.function("g(x text)")}
        CREATE TABLE other (x text) WITH (connector = 'file', path = 'other.jsonl');
        CREATE MATERIALIZED VIEW others AS SELECT g(x) FROM other;"""


def test_a_full_mailbox_holds_back_only_its_own_source(pawl, service):
    total = 150_000
    pawl.pipeline(ORDERS + service.function() + handler() + other_source(service))
    slow = service.hold("slow")
    add_orders(pawl, ("a", "call f slow"))
    pawl.append("t.jsonl", '{"k": "a", "orders": "count"}\n' * 60_000)
    pawl.write("other.jsonl", "")
    pawl.start("--set=workers=2")
    pawl.wait_until(lambda now: now["calls"]["waiting_inputs"] >= 50_000)
    pawl.append("t.jsonl", '{"k": "a", "orders": "count"}\n' * (total - 60_000))
    add_orders(pawl, ("a", "say #"))
    wait_until_held_back(pawl, total)
    slow.release()
    pawl.wait_for_rows("SELECT said FROM said", [("SLOW",), (str(total),)])


def test_large_requests_hold_back_their_source_sooner(pawl, service):
    service.answer = lambda request: as_json(len(request.text))
    pawl.pipeline(f"""SET memory = '128MB'; {SOURCE} {service.function(concurrency=2)}
        CREATE MATERIALIZED VIEW v AS SELECT id, f(repeat(x, 100000)) AS y FROM t;
        {other_source(service)}""")
    slow = service.hold(where=lambda request: request.path == "/f")
    add_texts(pawl, *"x" * 80)
    pawl.write("other.jsonl", "")
    pawl.start()
    slow.wait(2)
    add_texts(pawl, *"x" * 20)
    wait_until_held_back(pawl, 100)
    slow.release()
    wait_for_results(pawl, *["100000"] * 100)
