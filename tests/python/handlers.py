"""Handlers and durable calls, through pawl.Tester. tests/test_python.py runs this file."""

import collections
import math
import sys
import threading
import traceback
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import pawl
from pawl import _stored

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def make():
    """A tester whose handler takes `t (k, n, at)`, by `k`, and fills `said (k, what)`."""
    testers = []

    def make(on_row, on_timer=None, *, functions=(), skip=False, before=""):
        handler = pawl.handler(on_row, name="h")
        if on_timer:
            handler.timer(on_timer)
        sql = f"""{before}
            CREATE TABLE t (k text, n int, at timestamptz)
              WITH (connector = 'app', event_time = 'at');
            CREATE TABLE said (k text, what jsonb) WITH (handler = 'h', input = 't', key = 'k');"""
        settings = {"on_bad_record": "skip" if skip else "stop"}
        testers.append(pawl.Tester(sql, handlers=[handler], functions=functions, settings=settings))
        return testers[-1]

    yield make
    for tester in testers:
        tester.close()


def push(tester, *numbers, key="a", at=START):
    tester.push("t", *({"k": key, "n": n, "at": at} for n in numbers))


def said(tester):
    return [change.row["what"] for change in tester.tail("said", from_start=True, once=True)]


def reasons(tester):
    return [row.reason for row in tester.query("SELECT reason FROM pawl_rejects")]


def say(context, what):
    context.emit(context.key, what)


# State

STORABLE = [
    *(None, True, False, 0, 7, -7, 10**18 - 1, 10**18, 2**63 - 1, 2**63, -(2**63), 10**40),
    *(0.1, -0.0, math.inf, math.nan, "", "12", 'a"\0\n🦀\ud800', b"", b"\0\xff"),
    *(Decimal("1.50"), Decimal("NaN"), UUID(int=5), date(1, 1, 1), time(1, 2, 3, 4)),
    *(START, datetime(2026, 1, 2, 3), datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=2)))),
    *(timedelta(-3, 4, 5), [], [1, [2]], (), (1, (2,)), {3}, frozenset({(1, 2)}), {}),
    *({"b": 1, "a": {"c": None}}, {1: 2, (3,): 4}, {"$tuple": [1]}, {"a": 1, "$set": 2}),
]


def test_values_come_back_as_they_were(make):
    found = []

    def on_row(context, row):
        for i, value in enumerate(STORABLE):
            if row.n == 1:
                context.state[str(i)] = context.map("m")[i] = value
                context.list("l").append(value)
            else:
                found.append((context.state[str(i)], context.map("m")[i], context.list("l")[i]))

    push(make(on_row), 1, 2)
    assert repr(found) == repr([(value, value, value) for value in STORABLE])


def test_the_stored_format_stays():
    value = [1, "é", {"a": 2.5}, (None,), {"b", "a"}, {1: b"x"}, Decimal("1.0"), timedelta(0, 1)]
    stored = (
        'v1 [1,"é",{"a":2.5},{"$tuple":[null]},{"$set":["a","b"]},{"$dict":[[1,{"$bytes":"eA=="}]]}'
        ',{"$decimal":"1.0"},{"$timedelta":1000000}]'
    ).encode()
    assert _stored.encode(value) == stored
    assert _stored.decode(stored) == value
    with pytest.raises(pawl.DataError, match="not in a format that this package knows"):
        _stored.decode(b"v2 1")


def test_a_value_that_cannot_be_stored_is_refused(make):
    endless = []
    endless.append(endless)

    def on_row(context, row):
        context.state["x"] = [[{"a": object()}], collections.Counter(), endless, []][row.n]
        context.state["x"].append(len)

    tester = make(on_row, skip=True)
    push(tester, 0, 1, 2, 3)
    for part in ["type object (handlers.py:", "type Counter", "holds itself", "builtin_function"]:
        assert sum(part in reason for reason in reasons(tester)) == 1


def test_state_behaves_like_a_dict(make):
    def on_row(context, row):
        state = context.state
        state.setdefault("seen", []).append(row.n)
        state["count"] = state.get("count", 0) + 1
        if row.n == 3:
            say(context, [state.pop("seen"), state.pop("seen", "gone"), "seen" in state])
            with pytest.raises(KeyError):
                state["seen"]
        if row.n == 5:
            say(context, [state["seen"], state["count"]])
            context.delete_key()
        if row.n == 6:
            del state["count"]
            say(context, [state["seen"], state.get("count")])

    tester = make(on_row)
    push(tester, 1, 2)
    push(tester, 9, key="other")
    push(tester, 3, 4, 5, 6)
    assert said(tester) == [[[1, 2, 3], "gone", False], [[4, 5], 5], [[6], None]]


def test_maps_and_lists(make):
    def on_row(context, row):
        counts, recent = context.map("counts"), context.list("recent")
        counts[row.n] = counts.get(row.n, 0) + 1
        recent.append(row)
        if len(recent) > 2:
            del counts[recent.popleft()["n"]]
        say(context, [sorted(counts.items()), [each["n"] for each in recent], recent[-1]["k"]])
        if row.n == 0:
            counts.clear()
            recent.clear()
            assert not counts and not recent
            for attempt in (recent.popleft, lambda: recent[-1], lambda: counts.__delitem__(1)):
                with pytest.raises(LookupError):
                    attempt()

    tester = make(on_row)
    push(tester, 5, 6, 6, 0)
    assert said(tester)[2:] == [[[[6, 2]], [6, 6], "a"], [[[0, 1]], [6, 0], "a"]]


# Rows


def test_a_row_that_is_kept_stays_itself_and_a_context_does_not(make):
    kept = []
    tester = make(lambda context, row: kept.append((context, row)))
    push(tester, 1, None)
    tester.close()
    assert [row for _, row in kept] == [{"k": "a", "n": n, "at": START} for n in (1, None)]
    assert kept[0][1].n == 1
    with pytest.raises(RuntimeError, match="only while its handler runs"):
        kept[0][0].state.get("x")


def test_a_context_refuses_another_thread(make):
    refusals = []

    def meddle(context):
        with pytest.raises(RuntimeError) as refusal:
            context.emit("k", 1)
        refusals.append(refusal)

    def on_row(context, row):
        thread = threading.Thread(target=meddle, args=[context])
        thread.start()
        thread.join()

    push(make(on_row), 1)
    assert len(refusals) == 1


def test_one_handler_serves_two_tables_with_other_columns():
    @pawl.handler
    def echo(context, row):
        context.emit(repr((context.key, dict(row), context.is_retraction)))

    sql = """
        CREATE TABLE t (id int PRIMARY KEY, items text) WITH (connector = 'app');
        CREATE TABLE one (said text) WITH (handler = 'echo', input = 't', key = 'items, id');
        CREATE TABLE two (again text) WITH (handler = 'echo', input = 'one', key = 'said');"""
    with pawl.Tester(sql, handlers=[echo]) as tester:
        tester.push("t", {"id": 1, "items": "x"}, {"id": 1, "items": "y"})
        one = [
            repr(((items, 1), {"id": 1, "items": items}, is_retraction))
            for items, is_retraction in [("x", False), ("x", True), ("y", False)]
        ]
        assert sorted(tester.query("SELECT * FROM one")) == [(each,) for each in one]
        two = [(repr((each, {"said": each}, False)),) for each in one]
        assert sorted(tester.query("SELECT * FROM two")) == two
    assert not tester.state.exists()


# Timers


def test_timers(make):
    def on_row(context, row):
        context.set_timer("clock", timedelta(minutes=row.n))
        context.set_timer("event", row.at + timedelta(hours=1), event_time=True)
        context.set_timer("cancelled", context.now)
        context.cancel_timer("cancelled")
        say(context, context.watermark)

    tester = make(on_row, lambda context, name, time: say(context, [context.key, name, time]))
    push(tester, 5, 10)
    tester.advance(timedelta(minutes=9))
    assert said(tester) == [None, "2026-01-01T00:00:00+00:00"]
    tester.advance(timedelta(minutes=1))
    assert said(tester)[2:] == [["a", "clock", "2026-01-01T00:10:00+00:00"]]
    push(tester, 1, key="b", at=START + timedelta(hours=1))
    assert ["a", "event", "2026-01-01T01:00:00+00:00"] in said(tester)


# Failures


def divide(n):
    return 1 // n


def test_an_exception_ends_the_run_with_its_traceback(make):
    tester = make(lambda context, row: say(context, divide(row.n)))
    with pytest.raises(pawl.DataError, match=r'handler "h".*ZeroDivisionError') as caught:
        push(tester, 1, 0)
    frames = traceback.extract_tb(caught.value.__cause__.__traceback__)
    assert [frame.name for frame in frames] == ["<lambda>", "divide"]
    assert f"(handlers.py:{frames[-1].lineno})" in caught.value.message


def test_a_long_or_unprintable_message_still_finds_its_exception(make):
    def on_row(context, row):
        raise ValueError("\x1b\n\ud800\0" + "é" * 500)

    with pytest.raises(pawl.DataError) as caught:
        push(make(on_row), 1)
    assert isinstance(caught.value.__cause__, ValueError)


def generator(context, row):
    yield row


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda context, row: sys.exit(), "SystemExit"),
        (lambda context, row: row.m, "no attribute 'm'"),
        (lambda context, row: context.emit(wat=1), "no column 'wat'; the columns are ['k', 'what"),
        (lambda context, row: context.emit(1, 2, 3), "too many values"),
        (lambda context, row: context.emit("a", k="b"), "two values for 'k'"),
        (lambda context, row: context.emit(k=[]), "no column takes a value of the type list"),
        (lambda context, row: context.emit(k="\0"), 'column "k"'),
        (lambda context, row: context.state.get(1), "a name must be a str"),
        (lambda context, row: context.state.setdefault("x" * 2000, 1), "names of 1024 bytes"),
        (lambda context, row: context.set_timer("t", 5), "needs a datetime or a timedelta"),
        (lambda context, row: context.call("nothing"), 'there is no function "nothing"'),
        (lambda context, row: context.call(lambda: 1), "does not tell which function"),
        (lambda context, row: context.call(pawl.function(len), ""), 'has no function "len"'),
        (lambda context, row: pawl.idempotency_key(), "only a durable call"),
        (lambda context, row: {"k": 1}, "a handler returns None"),
        (generator, "a handler returns None"),
    ],
)
def test_a_mistake_takes_its_row_back(make, mistake, reason):
    def on_row(context, row):
        context.state.setdefault("seen", []).append(row.n)
        context.list("l").append(row.n)
        say(context, [context.state["seen"], list(context.list("l"))])
        return mistake(context, row) if row.n == 2 else None

    tester = make(on_row, skip=True)
    push(tester, 1, 2, 3)
    assert said(tester) == [[[1], [1]], [[1, 3], [1, 3]]]
    [found] = reasons(tester)
    assert reason in found


# Durable calls


def test_any_function_is_called_once_however_often_the_handler_runs(make):
    calls, ids = [], set()
    both = threading.Barrier(2, timeout=60)

    def meet(name, *, amount):
        calls.append(name)
        both.wait()
        return name, amount * 2

    async def later(n):
        calls.append(pawl.idempotency_key())
        return n + 1

    def on_row(context, row):
        ids.add(context.uuid())
        context.state["rows"] = context.state.get("rows", 0) + 1
        started = [context.start_call(meet, name, amount=Decimal("1.25")) for name in "xy"]
        with suppress(Exception):  # which must not catch the waiting
            assert [call.result() for call in started] == [(x, Decimal("2.50")) for x in "xy"]
            say(context, context.call(math.factorial, context.call(later, row.n)))
        say(context, context.state["rows"])

    tester = make(on_row)
    push(tester, 3)
    assert said(tester) == [24, 1]
    assert sorted(calls[:2]) == ["x", "y"] and len(calls) == 3 and UUID(calls[2])
    assert len(ids) == 1


def test_two_functions_with_one_name_are_not_mixed_up(make):
    first, second = [], []
    tester = make(lambda context, row: context.call([first, second][row.n].append, 1), skip=True)
    push(tester, 0, 1)
    assert (first, second) == ([1], [])
    assert "does not tell which function" in reasons(tester)[0]


def test_a_failed_call_can_be_caught_or_left_to_on_error(make):
    skipping = pawl.function(divide, on_error="skip")

    def on_row(context, row):
        try:
            context.call(divide if row.n == 3 else skipping, 0)
        except pawl.CallError as error:
            if row.n > 1:
                raise
            say(context, type(error.__cause__).__name__)

    tester = make(on_row, functions=[skipping])
    push(tester, 1, 2)
    assert said(tester) == ["ZeroDivisionError"]
    assert "ZeroDivisionError" in reasons(tester)[0]
    with pytest.raises(pawl.DataError, match="divide") as caught:
        push(tester, 3)
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "divide"


def test_retries_and_the_reconciler(make):
    events = []
    script = {1: [pawl.NotRun(), "sent"], 2: [TimeoutError()], 3: [ConnectionError(), "resent"]}

    @pawl.function(max_attempts=3)
    def send(n):
        events.append(("send", n, pawl.idempotency_key()))
        if isinstance(outcome := script[n].pop(0), Exception):
            raise outcome
        return outcome

    @send.reconciler
    def was_sent(n):
        events.append(("ask", n, pawl.idempotency_key()))
        if n == 3:
            raise pawl.NotRun
        return "found"

    tester = make(lambda context, row: say(context, context.call(send, row.n)), functions=[send])
    push(tester, 1, 2, 3)
    assert said(tester) == ["sent", "found", "resent"]
    assert " ".join(what for what, _, _ in events) == "send send send ask send ask send"
    assert len({(n, key) for _, n, key in events}) == len({key for _, _, key in events}) == 3


def test_a_function_stands_in_for_one_of_the_pipeline(make):
    @pawl.function
    def price(amount, unit):
        return {"total": amount * 3, "unit": unit}

    @pawl.function
    def whole(body, /):
        return body

    before = """
        CREATE FUNCTION price(amount numeric, unit text) RETURNS jsonb LANGUAGE http
          AS 'http://127.0.0.1:1/';
        CREATE TABLE u (amount numeric) WITH (connector = 'app');
        CREATE MATERIALIZED VIEW v AS SELECT price(amount, 'kg') ->> 'total' FROM u;"""

    def on_row(context, row):
        say(context, [context.call("price", amount=row.n, unit="m"), context.call("whole", [1])])

    tester = make(on_row, functions=[price, whole], before=before)
    tester.push("u", {"amount": Decimal("0.10")})
    push(tester, 2)
    assert tester.query("SELECT * FROM v") == [("0.30",)]
    assert said(tester) == [[{"total": 6, "unit": "m"}, [1]]]


def test_wrong_registrations_are_refused(make):
    with pytest.raises(pawl.InvalidError, match=r"@pawl\.handler"):
        pawl.Tester("CREATE TABLE t (n int) WITH (connector = 'app')", handlers=[say])
    with pytest.raises(pawl.InvalidError, match=r"@pawl\.function"):
        make(say, functions=[divide])
    with pytest.raises(pawl.InvalidError, match="concurency"):
        make(say, functions=[pawl.function(divide, concurency=1)])
