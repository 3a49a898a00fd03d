"""Calls from the handler in tests/native/call_handlers.c, which does what its rows say."""

import errno
import random
import re
import time
import uuid
from collections import Counter, defaultdict

import pytest

from support.calls import (
    MIB,
    ORDERS,
    Reply,
    add_orders,
    add_rows,
    handler,
    problems,
    said,
    shout,
    wait_for_calls,
    wait_for_checkpoint,
    wait_for_said,
)
from support.faults import Faults
from support.pawl import wait_for


def define(pawl, service, *orders, more="", **settings):
    function = service.function(**settings)
    pawl.pipeline(f"SET checkpoint_interval = '50ms'; {ORDERS} {function} {handler()} {more}")
    add_orders(pawl, *orders)


def test_calls_in_sequence_change_state_and_emit_once(pawl, service):
    define(pawl, service, *[("a", "count;say start;call f x#;count;call f ^y#;say #")] * 2)
    pawl.run_once()
    assert said(pawl) == {"a": ["start", "X1", "X1Y2", "2", "start", "X3", "X3Y4", "4"]}
    assert [request.text for request in service.requests] == ["x1", "X1y2", "x3", "X3y4"]
    assert len(service.effects) == 4


def test_equal_rows_and_equal_calls_are_each_made(pawl, service):
    define(pawl, service, *[("a", "call f x;start f x;start f x;collect")] * 2)
    pawl.run_once()
    assert said(pawl) == {"a": ["X"] * 6}
    assert len(set(service.keys("x"))) == len(service.requests) == 6


def test_started_calls_run_side_by_side_and_all_must_end(pawl, service):
    define(pawl, service, ("a", "start f p;start f q;collect;start f unread;say end"))
    both, unread = service.hold("p", "q"), service.hold("unread")
    pawl.start()
    both.wait(2)
    both.release()
    unread.wait()
    add_orders(pawl, ("b", "say free"))
    wait_for_said(pawl, {"b": ["free"]})
    unread.release()
    wait_for_said(pawl, {"a": ["P", "Q", "end"], "b": ["free"]})


def test_a_slow_key_holds_up_only_itself(pawl, service):
    others = [(f"k{n}", f"call f x{n}") for n in range(300)]
    define(pawl, service, ("a", "say early;call f slow"), ("a", "call f next"), *others)
    slow = service.hold("slow")
    pawl.start("--set=workers=1")
    expected = {f"k{n}": [f"X{n}"] for n in range(300)}
    wait_for_said(pawl, expected)
    wait_for_calls(pawl, in_flight=1, waiting_inputs=2)
    assert service.keys("next") == []
    slow.release()
    wait_for_said(pawl, expected | {"a": ["early", "SLOW", "NEXT"]})


def test_requests_and_replies_are_bytes(pawl, service):
    service.answer = lambda request: Reply(body=request.body + b"\xff" * (request.body == b"\0"))
    sizes = [0, 1, 16 * MIB]
    define(pawl, service, *(("a", f"zeros f {size}") for size in sizes))
    pawl.run_once()
    assert said(pawl) == {"a": ["bytes 0", "bytes 2", f"bytes {16 * MIB}"]}
    assert [
        request.body == bytes(size) for request, size in zip(service.requests, sizes, strict=True)
    ] == [True] * 3


def test_a_misuse_is_a_bad_record_and_calls_nothing(pawl, service):
    misuses = {
        "start f x;call nothing x": '"nothing"',
        f"zeros f {16 * MIB + 1}": "16 MiB",
        "start_many f 1001": "1000 calls",
        "start f x;oops": "told to fail",
    }
    define(pawl, service, *(("a", orders) for orders in misuses), ("a", "say fine"))
    pawl.run_once("--set=on_bad_record=skip")
    reasons = pawl.query("SELECT replace(reason, ',', '') FROM pawl_rejects")
    assert len(reasons) == len(misuses)
    assert all(words in str(reasons) for words in misuses.values())
    assert said(pawl) == {"a": ["fine"]}
    assert service.requests == []


def test_a_handler_that_fails_after_a_call_does_not_repeat_it(pawl, service):
    define(pawl, service, ("a", "call f x;$VERB mended"))
    assert "told to fail" in pawl.run_once(expect=1).stderr
    pawl.run_once(env={"VERB": "say"})
    assert said(pawl) == {"a": ["X", "mended"]}
    assert service.texts() == ["x"]


def decline_bad(request):
    return Reply(402, b"declined") if request.text == "bad" else shout(request)


def test_a_caught_failure_is_recorded_like_a_result(pawl, service):
    service.answer = decline_bad
    define(pawl, service, ("a", "try f good;try f bad;call f slow"))
    slow = service.hold("slow")
    pawl.start(wait=False)
    slow.wait()
    pawl.kill()
    slow.release()
    service.answer = shout
    pawl.run_once()
    good, status, reason, last = said(pawl)["a"]
    assert (good, status, last) == ("GOOD", "failed 402", "SLOW") and "declined" in reason
    assert service.texts() == ["bad", "good", "slow", "slow"]


@pytest.mark.parametrize("on_error", ["stop", "skip"])
def test_a_failure_that_is_not_caught_follows_on_error(pawl, service, on_error):
    service.answer = decline_bad
    orders = [("a", "count;call f good;call f bad"), ("a", "say #")]
    define(pawl, service, *orders, on_error=on_error)
    if on_error == "stop":
        assert "declined" in pawl.run_once(expect=1).stderr
        service.answer = shout
    pawl.run_once()
    rejects = pawl.query("SELECT source, reason LIKE '%declined%' FROM pawl_rejects")
    if on_error == "stop":
        assert (said(pawl), rejects) == ({"a": ["GOOD", "BAD", "1"]}, [])
        assert service.keys("bad") == [service.requests[1].key] * 2
    else:
        assert (said(pawl), rejects) == ({"a": ["0"]}, [("said", "t")])
    assert len(service.keys("good")) == 1


def test_the_clock_and_uuids_are_the_same_on_replay(pawl, service):
    define(pawl, service, ("a", "stamp f;call f slow;stamp f"), ("a", "stamp f"), ("b", "stamp f"))
    slow = service.hold("slow")
    began_us = time.time_ns() // 1000
    pawl.start()
    slow.wait()
    wait_for_calls(pawl, in_flight=1, waiting_inputs=2)
    pawl.kill()
    killed_us = time.time_ns() // 1000
    slow.release()
    pawl.run_once()

    stamps = [words for by_key in said(pawl).values() for words in by_key if words != "SLOW"]
    assert sorted([*stamps, "slow", "slow"]) == service.texts()
    assert all(began_us <= int(stamp.split()[0]) <= killed_us for stamp in stamps)
    ids = [uuid.UUID(text) for stamp in stamps for text in stamp.split()[1:]]
    assert len({*ids, *map(uuid.UUID, service.effects)}) == 8 + 5


def test_a_retraction_is_still_one_after_waiting(pawl, service):
    pawl.pipeline(f"""{service.function()}
        CREATE TABLE t (k text PRIMARY KEY, orders text)
          WITH (connector = 'file', path = 't.jsonl');
        {handler()}""")
    add_rows(pawl, ({"k": "a", "orders": f"call f {x};weight {x}"} for x in "pq"))
    pawl.run_once()
    assert said(pawl) == {"a": ["P", "p 1", "P", "p -1", "Q", "q 1"]}


# Timers


@pytest.mark.parametrize("crashes", [False, True])
def test_timers_keep_their_order_while_their_key_waits(pawl, service, crashes):
    define(
        pawl,
        service,
        ("a", "at_second call+f+timer 20;at_second say+cancelled 21", 1),
        ("a", "call f slow;at_second say+set_meanwhile 22;in_ms say+clock 400", 2),
        ("a", "watermark;cancel say+cancelled", 10),
        ("b", "in_ms say+tick 400", 30),
    )
    slow = service.hold("slow")
    pawl.start()
    slow.wait()
    wait_for_said(pawl, {"b": ["tick"]})
    add_orders(pawl, ("a", "watermark", 31))
    wait_for_checkpoint(pawl)
    if crashes:
        pawl.kill()
        pawl.start("--set=workers=3")
        slow.wait(2)
    timer = service.hold("timer")
    slow.release()
    timer.wait()
    if crashes:
        pawl.kill()
        pawl.start("--set=workers=1")
    timer.release()
    pawl.wait_for_rows("SELECT count(*) FROM said", [("7",)])
    words = said(pawl)["a"]
    # Clock time and event time have no order between them.
    assert words[:2] == ["SLOW", "watermark 2"] and words[-1] == "watermark 30"
    assert [word for word in words[2:-1] if word != "clock"] == ["TIMER", "set_meanwhile"]
    assert len(set(service.keys("slow"))) == len(set(service.keys("timer"))) == 1


def test_event_timers_downstream_wait_for_the_oldest_input(pawl, service):
    more = f"""CREATE VIEW relayed AS SELECT 'all' AS k,
            CASE k WHEN 'setter' THEN 'at_second say+timer 20' ELSE 'say ' || said END AS orders
          FROM said; {handler("after", "relayed")}"""
    orders = [("setter", "say x", 1), ("a", "call f slow", 10), ("b", "", 30), ("b", "say on", 31)]
    define(pawl, service, *orders, more=more)
    slow = service.hold()
    pawl.start()
    wait_for_said(pawl, {"all": ["on"]}, "after")
    wait_for_checkpoint(pawl)
    pawl.kill()
    pawl.start()
    slow.wait(2)
    slow.release()
    wait_for_said(pawl, {"all": ["on", "SLOW", "timer"]}, "after")


def test_an_event_timer_does_not_overtake_the_row_that_waited(pawl, service):
    more = """CREATE TABLE latest (k text PRIMARY KEY, said text);
        INSERT INTO latest SELECT k, said FROM said;"""
    orders = [("a", "call f open;at_second say+closed 5", 1), ("b", "", 30), ("b", "", 31)]
    define(pawl, service, *orders, more=more)
    pawl.run_once()
    assert pawl.query("SELECT * FROM latest") == [("a", "closed")]


def test_requests_beyond_their_share_of_memory_wait_their_turn(pawl, service):
    service.answer = lambda _: Reply(body=b"ok")
    define(pawl, service, *((f"k{n}", f"zeros f {MIB}") for n in range(40)))
    pawl.run_once("--set=memory=128MB")
    assert said(pawl) == {f"k{n}": ["bytes 2"] for n in range(40)}
    assert len(service.requests) == 40
    assert service.most_at_once < 10


def test_a_key_does_not_expire_ahead_of_its_waiting_rows(pawl, service):
    pawl.pipeline(ORDERS + service.function() + handler(options=", state_ttl = '300ms'"))
    add_orders(pawl, ("a", "count"), ("a", "call f slow;say #"), ("a", "say #"))
    slow = service.hold()
    pawl.start()
    slow.wait()
    add_orders(pawl, ("b", "count"))
    pawl.wait_for_records(4)
    expired_at = time.time() + 0.3
    wait_for(lambda: time.time() > expired_at)
    add_orders(pawl, ("a", "say #"), ("b", "say #"))
    wait_for_said(pawl, {"b": ["0"]})
    slow.release()
    wait_for_said(pawl, {"a": ["SLOW", "1", "1", "0"], "b": ["0"]})


class Model:
    """What the handler says if calls take no time."""

    def __init__(self):
        self.said, self.timers, self.counts = defaultdict(list), defaultdict(dict), Counter()
        self.calls = 0
        self.watermark = 0

    def obey(self, key, order):
        verb, *words = order.replace("#", str(self.counts[key])).split(" ")
        if verb == "count":
            self.counts[key] += 1
        elif verb == "at_second":
            self.timers[key][words[0]] = int(words[1])
        elif verb == "cancel":
            self.timers[key].pop(words[0], None)
        elif verb == "delete":
            self.timers[key], self.counts[key] = {}, 0
        elif verb == "watermark":
            self.said[key].append(f"watermark {self.watermark}")
        else:
            self.calls += verb == "call"
            self.said[key].append(words[1].upper() if verb == "call" else words[0])

    def fire(self, key):
        for second, name in sorted((second, name) for name, second in self.timers[key].items()):
            if second <= self.watermark:
                del self.timers[key][name]
                self.obey(key, name.replace("+", " "))

    def take(self, key, orders, second):
        self.fire(key)
        for order in orders.split(";"):
            self.obey(key, order)
        self.watermark = max(self.watermark, second)


def test_rows_and_timers_equal_a_model_through_kills(pawl, service, seed, rounds):
    rng, delays = random.Random(seed), random.Random(seed)
    service.answer = lambda request: shout(request, delay_seconds=delays.random() / 200)
    define(pawl, service, ("first", "count"))
    model, clock = Model(), 10
    for _ in range(8 * rounds):
        for _ in range(100):
            clock += rng.randrange(3)
            timer = rng.choice(["say+p", "say+q", "call+f+r", "call+f+s"])
            choices = ["count", "say #", "watermark", "call f x#", f"cancel {timer}"]
            choices += [f"at_second {timer} {clock + rng.randint(-5, 25)}"] * 2
            orders = rng.choices([*choices * 5, "delete"], k=rng.randint(1, 3))
            row = (f"k{rng.randrange(8)}", ";".join(orders), clock - rng.randrange(4))
            model.take(*row)
            add_orders(pawl, row)
        goal = rng.randint(len(service.effects), max(model.calls, len(service.effects)))
        pawl.start(f"--set=workers={rng.randint(1, 4)}", wait=False)
        service.wait_until(lambda goal=goal: len(service.effects) >= goal)
        pawl.kill()
    pawl.run_once()
    for key in list(model.timers):
        model.fire(key)
    assert said(pawl) == model.said
    assert len(service.effects) == model.calls
    pawl.verify()


# Replays that differ

OLD_CODE = {"VERB": "call", "FUNCTION": "f", "WORD": "old"}
NEW_CODE = OLD_CODE | {"WORD": "new"}


def crash_amid_old_code(pawl, service, keys="a"):
    """Leaves each key with two calls that have ended, one that has not, and a row behind it."""
    rows = ["count;call f same;$VERB $FUNCTION $WORD;$VERB f last", "say #"]
    more = service.function("g(x text)")
    define(pawl, service, *((key, orders) for key in keys for orders in rows), more=more)
    last = service.hold("last")
    pawl.start(env=OLD_CODE, wait=False)
    last.wait(len(keys))
    pawl.kill()
    last.release()
    service.drain()
    service.requests.clear()


def parked_count(status):
    found = re.search(r"has parked (a|\d+) key", problems(status))
    return int(found[1].replace("a", "1")) if found else 0


def parked_inputs(text):
    return re.findall(r"pawl unpark said --input (\S+) --retry", text)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"WORD": "new"}, "new"),
        ({"FUNCTION": "g"}, "g("),
        ({"VERB": "say"}, "no longer made"),
        ({"VERB": "fail"}, "told to fail"),
    ],
    ids=["argument", "function", "no call", "failure"],
)
def test_a_replay_that_differs_parks_its_key_until_the_old_code_is_back(
    pawl, service, change, shown
):
    crash_amid_old_code(pawl, service)
    add_orders(pawl, ("b", "call f other"))
    assert parked_inputs(pawl.run_once(expect=1, env=OLD_CODE | change).stderr)
    assert said(pawl) == {"b": ["OTHER"]}
    pawl.start(env=OLD_CODE | change)
    problem = problems(pawl.wait_until(problems))
    assert "old" in problem and shown in problem and parked_inputs(problem)
    pawl.stop()

    pawl.run_once(env=OLD_CODE)
    assert said(pawl) == {"a": ["SAME", "OLD", "LAST", "1"], "b": ["OTHER"]}
    assert set(service.texts()) == {"last", "other"}
    assert pawl.status()["problems"] == []


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize("how", ["--retry", "--skip"])
def test_unpark(pawl, service, how, is_running):
    crash_amid_old_code(pawl, service, "abc")
    pawl.start(env=NEW_CODE)
    inputs = parked_inputs(problems(pawl.wait_until(lambda now: parked_count(now) == 3)))
    wait_for_calls(pawl, in_flight=0)
    old_keys = set(service.effects)
    words = ["SAME", "NEW", "LAST", "1"] if how == "--retry" else ["0"]
    if not is_running:
        pawl.stop()
    for which, count in ((["--input", inputs[0]], 1), ([], 3)):
        pawl.command("unpark", "said", *which, how)
        if is_running:
            pawl.wait_for_rows("SELECT count(*) FROM said", [(str(count * len(words)),)])
            pawl.wait_until(lambda now, left=3 - count: parked_count(now) == left)
        else:
            pawl.run_once(env=NEW_CODE, expect=0 if count == 3 else 1)
        assert list(said(pawl).values()) == [words] * count

    anew = sorted(request.text for request in service.requests if request.key not in old_keys)
    assert anew == (["last"] * 3 + ["new"] * 3 if how == "--retry" else [])
    assert not {"same", "old"} & set(service.texts())
    assert pawl.query("SELECT source FROM pawl_rejects") == [("said",)] * 3 * (how == "--skip")
    wait_for_calls(pawl, waiting_inputs=0, retained=0)


def test_unpark_waits_out_a_failing_disk(pawl, service):
    crash_amid_old_code(pawl, service)
    faults = Faults(pawl)
    pawl.start(env=NEW_CODE | faults.env)
    pawl.wait_until(parked_count)
    faults.arm(errno.EIO, times=2, only="remove unparks/*")
    pawl.command("unpark", "said", "--retry")
    wait_for_said(pawl, {"a": ["SAME", "NEW", "LAST", "1"]})
    assert faults.count == 2
    assert "the state can be written again" in pawl.stop().stderr


def test_unpark_refuses_what_makes_no_sense(pawl, service):
    crash_amid_old_code(pawl, service)
    pawl.run_once(env=NEW_CODE, expect=1)
    for arguments in (
        ["said"],
        ["said", "--retry", "--skip"],
        ["nothing", "--skip"],
        ["said", "--input", "nonsense", "--skip"],
    ):
        assert "hint: " in pawl.command("unpark", *arguments, expect=2).stderr
    pawl.run_once(env=OLD_CODE)
    assert said(pawl) == {"a": ["SAME", "OLD", "LAST", "1"]}


# C functions. Their requests have a letter for the outcome of each attempt.


def attempts(pawl):
    """For each idempotency key, an r for each run and an i for each inquiry."""
    return sorted(path.read_text() for path in pawl.folder.glob("*.attempts"))


def test_each_outcome_of_a_c_function(pawl):
    cases = [
        ("plain D", "r", ["run of plain"]),
        ("plain F", "r", ["failed 0", "run of plain"]),
        ("plain NUD", "rrr", ["run of plain"]),
        ("plain NNND", "rrr", ["failed 0", "run of plain"]),
        ("reconciled ND", "rr", ["run of reconciled"]),
        ("reconciled UD", "ri", ["inquiry of reconciled"]),
        ("reconciled UF", "ri", ["failed 0", "inquiry of reconciled"]),
        ("reconciled UND", "rir", ["run of reconciled"]),
        ("reconciled UUD", "rii", ["inquiry of reconciled"]),
    ]
    pawl.pipeline(ORDERS + handler())
    add_orders(pawl, *((call, f"try {call}") for call, _, _ in cases))
    pawl.run_once(env={"SETTING": "max_attempts", "VALUE": "3"})
    found = said(pawl)
    for call, _, expected in cases:
        assert all(part in words for part, words in zip(expected, found[call], strict=True)), call
    assert attempts(pawl) == sorted(letters for _, letters, _ in cases)


@pytest.mark.parametrize(
    ("call", "letters", "reply"),
    [
        ("plain KD", "rr", "run of plain"),
        ("reconciled KD", "ri", "inquiry of reconciled"),
        ("reconciled KND", "rir", "run of reconciled"),
    ],
)
def test_a_crash_inside_a_c_function(pawl, call, letters, reply):
    pawl.pipeline(ORDERS + handler())
    add_orders(pawl, ("a", f"call plain D;call {call}"))
    pawl.run_once(expect=-9)
    pawl.run_once()
    assert said(pawl) == {"a": ["run of plain", reply]}
    assert attempts(pawl) == ["r", letters]


def test_c_functions_block_no_worker_and_a_late_one_is_a_problem(pawl):
    pawl.pipeline("SET workers = 1;" + ORDERS + handler())
    add_orders(pawl, *((key, "call plain W") for key in "abc"))
    pawl.start(env={"SETTING": "timeout", "VALUE": "50ms"})
    wait_for(lambda: attempts(pawl) == ["r"] * 3)
    add_orders(pawl, ("d", "call plain D"))
    wait_for_said(pawl, {"d": ["run of plain"]})
    assert '"plain"' in problems(pawl.wait_until(problems))
    pawl.write("go", "")
    wait_for_said(pawl, {key: ["run of plain"] for key in "abcd"})
    pawl.wait_until(lambda now: not now["problems"])
    assert attempts(pawl) == ["r"] * 4
