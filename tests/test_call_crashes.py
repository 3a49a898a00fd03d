"""What kills, stops and a failing disk do to calls and their journal."""

import errno
import random
import re
import shutil
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from support.calls import (
    MIB,
    ORDERS,
    SOURCE,
    VIEW,
    Reply,
    add_orders,
    add_rows,
    add_texts,
    as_text,
    handler,
    problems,
    results,
    said,
    wait_for_calls,
    wait_for_results,
    wait_for_said,
)
from support.faults import Faults
from support.pawl import wait_for

RARELY = "SET checkpoint_interval = '1h';"
CONCURRENCY = 3
SOURCES = ("p", "q", "r")


def name_of(text):
    """Which call of which row a request or a reply belongs to."""
    return re.match(r"\w+\.\w+", text)[0]


def define_mixed(pawl, service):
    """SQL and a handler each call a function without a reconciler, and then one with."""
    sources = "".join(
        f"""CREATE TABLE {name} (k text, orders text, id text)
            WITH (connector = 'file', path = '{name}.jsonl');"""
        for name in SOURCES
    )
    pawl.pipeline(f"""{sources}
        {service.function("bare(x text)", concurrency=CONCURRENCY)}
        {service.function("safe(x text)", concurrency=CONCURRENCY, reconciled=True)}
        CREATE VIEW t AS {" UNION ALL ".join(f"SELECT * FROM {name}" for name in SOURCES)};
        CREATE MATERIALIZED VIEW v AS SELECT safe(id || '.outer<' || bare(id || '.inner')) FROM t;
        {handler()}""")
    for name in SOURCES:
        pawl.write(f"{name}.jsonl", "")


def mixed_row(rng, name):
    """Its first request has the key's count, and so depends on how the sources interleave."""
    orders = f"count;call bare {name}.first@#;start safe {name}.left<^;start bare {name}.right<^"
    return {"id": name, "k": f"k{rng.randrange(6)}", "orders": orders + ";collect"}


def visible_replies(pawl):
    return {reply for (reply,) in pawl.query("SELECT * FROM v UNION ALL SELECT said FROM said")}


def test_a_hundred_kills_repeat_no_recorded_call(pawl, service, seed, rounds):
    rng, delays = random.Random(seed), random.Random(seed)
    # No answer is given twice, so a call that was repeated cannot pass for the first.
    service.answer = lambda request: as_text(
        request,
        f"{name_of(request.text)}={len(service.requests)}",
        delay_seconds=delays.random() / 300,
    )
    define_mixed(pawl, service)
    rows, recorded, last_sent_in, repeats = [], {}, {}, Counter()

    def audit(run, since, visible):
        service.drain()
        for request in service.requests[since:]:
            name = name_of(request.text)
            assert name not in recorded, f"{request} came after its result was used"
            if name in last_sent_in:
                repeats[last_sent_in[name]] += 1
            last_sent_in[name] = run
        used = [request.text.partition("<")[2] for request in service.requests[since:]]
        for reply in filter(None, [*used, *visible]):
            assert recorded.setdefault(name_of(reply), reply) == reply

    kills = 100 * rounds
    for run in range(kills):
        for source in rng.choices(SOURCES, k=rng.randint(2, 5)):
            rows.append(mixed_row(rng, f"{source}{len(rows)}"))
            add_rows(pawl, rows[-1:], f"{source}.jsonl")
        since, visible = len(service.requests), set()
        goal = rng.randint(len(service.effects) + 1, 5 * len(rows))
        settings = (f"workers={rng.randint(1, 4)}", f"checkpoint_interval={rng.choice([2, 900])}ms")
        pawl.start(*(f"--set={setting}" for setting in settings), wait=False)
        # Most kills come amid calls, and some during recovery.
        if run and rng.random() < 0.15:
            time.sleep(rng.random() * 0.05)
        else:
            service.wait_until(lambda goal=goal: len(service.effects) >= goal)
            visible = visible_replies(pawl) if rng.random() < 0.3 else set()
        result = pawl.kill()
        assert result.returncode == -9, result.stderr
        audit(run, since, visible)
    since = len(service.requests)
    pawl.verify()
    pawl.run_once()
    final = visible_replies(pawl)
    audit(kills, since, final)

    by_name = defaultdict(list)
    for request in service.requests:
        by_name[name_of(request.text)].append(request)
    assert len(by_name) == len(service.effects) == len(recorded) == 5 * len(rows)
    for requests in by_name.values():
        assert len({(request.key, request.body) for request in requests}) == 1
        assert len(requests) == 1 or requests[0].path == "/bare"
    assert 0 < max(repeats.values()) <= CONCURRENCY
    assert service.inquiries

    assert len(final) == 4 * len(rows)
    assert pawl.query("SELECT count(*) FROM v") == [(str(len(rows)),)]
    for key, words in said(pawl).items():
        names = [word.partition(".")[0] for word in words[::3]]
        assert sorted(names) == sorted(row["id"] for row in rows if row["k"] == key)
        for count, name in enumerate(names, 1):
            assert by_name[f"{name}.first"][0].text.endswith(f"@{count}")
        for source in SOURCES:
            numbers = [int(name[1:]) for name in names if name[0] == source]
            assert numbers == sorted(numbers)
    assert pawl.status()["calls"]["retained"] == 0
    pawl.verify()


@pytest.mark.parametrize("workers", [4, 1, 3])
@pytest.mark.parametrize("caller", ["handler", "sql"])
def test_each_record_is_held_once_after_a_restart(pawl, service, caller, workers):
    # With so many keys, each of the four workers has some.
    keys = [f"k{n}" for n in range(40)]
    if caller == "handler":
        pawl.pipeline(RARELY + ORDERS + service.function() + handler())
        add_orders(pawl, *((key, f"call f {key}") for key in keys))
    else:
        pawl.pipeline(RARELY + SOURCE + service.function() + VIEW)
        add_texts(pawl, *keys)
    query = f"SELECT {'said FROM said' if caller == 'handler' else 'y FROM v'} ORDER BY 1"
    expected = sorted((key.upper(),) for key in keys)
    everything = service.hold()
    pawl.start("--set=workers=4")
    everything.wait(len(keys))
    everything.release()
    pawl.wait_for_rows(query, expected)
    wait_for_calls(pawl, in_flight=0, retained=len(keys), replayed=0)

    for _ in range(2):
        pawl.kill()
        assert pawl.query(query) == []
        pawl.start(f"--set=workers={workers}")
        pawl.wait_for_rows(query, expected)
        calls = wait_for_calls(pawl, waiting_inputs=0)["calls"]
        assert (calls["retained"], calls["replayed"]) == (len(keys), len(keys))
    pawl.stop()
    assert pawl.status()["calls"]["retained"] == 0
    assert pawl.query(query) == expected
    pawl.start()
    wait_for_calls(pawl, retained=0, replayed=0)
    assert service.texts() == sorted(keys)


def test_a_checkpoint_keeps_the_results_of_an_input_that_has_not_ended(pawl, service):
    pawl.pipeline("SET checkpoint_interval = '10ms';" + ORDERS + service.function() + handler())
    add_orders(pawl, ("a", "call f one;call f two;call f slow"))
    slow = service.hold("slow")
    pawl.start("--set=workers=2")
    slow.wait()
    add_orders(pawl, ("b", "call f other"))
    wait_for_said(pawl, {"b": ["OTHER"]})
    wait_for_calls(pawl, retained=2)
    pawl.kill()
    pawl.start("--set=workers=3")
    slow.wait(2)
    wait_for_calls(pawl, in_flight=1, waiting_inputs=1, retained=2, replayed=2)
    slow.release()
    wait_for_said(pawl, {"a": ["ONE", "TWO", "SLOW"], "b": ["OTHER"]})
    wait_for_calls(pawl, retained=0)
    assert service.texts() == ["one", "other", "slow", "slow", "two"]


@pytest.mark.parametrize("reconciled", [False, True])
@pytest.mark.parametrize(
    ("place", "after", "sent_before", "is_recorded"),
    [
        ("checkpoint_written", 0, 0, False),
        ("checkpoint_committed", 0, 0, False),
        ("journal_write", 0, 0, False),
        ("journal_synced", 0, 0, False),
        ("call_answered", 0, 1, False),
        ("journal_write", 1, 1, False),
        ("journal_synced", 1, 1, True),
    ],
)
def test_a_kill_at_each_stage_of_a_call(
    pawl, service, failpoints, place, after, sent_before, is_recorded, reconciled
):
    pawl.pipeline(RARELY + SOURCE + service.function(reconciled=reconciled) + VIEW)
    add_texts(pawl)
    pawl.start()
    failpoints.arm(place, "kill", after)
    add_texts(pawl, "a")
    pawl.running.wait(expect=-9)
    service.drain()
    assert len(service.requests) == sent_before
    failpoints.disarm(place)
    pawl.run_once()
    assert results(pawl) == ["A"]
    repeats = sent_before and not is_recorded and not reconciled
    assert service.keys("a") == [service.requests[0].key] * (1 + repeats)
    assert not (is_recorded and service.inquiries)


def test_a_result_is_not_used_and_keeps_its_slot_until_it_is_on_disk(pawl, service, failpoints):
    pawl.pipeline(f"""{SOURCE} {service.function(concurrency=1)} {VIEW}
        CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t;""")
    add_texts(pawl, "a", "b")
    first = service.hold()
    pawl.start()
    first.wait()
    failpoints.arm("journal_write", "stop")
    first.release()
    failpoints.wait("journal_write")
    add_texts(pawl, "c", first_id=2)
    pawl.wait_for_rows("SELECT * FROM total", [("3",)])
    assert (results(pawl), len(service.requests)) == ([], 1)
    failpoints.disarm("journal_write")
    wait_for_results(pawl, "A", "B", "C")


def test_a_clean_stop_waits_for_the_calls_under_way_and_starts_no_more(pawl, service):
    pawl.pipeline(SOURCE + service.function(concurrency=2, reconciled=True) + VIEW)
    add_texts(pawl, *"abcde")
    slow = service.hold()
    process = pawl.start()
    slow.wait(2)
    process.popen.send_signal(signal.SIGTERM)
    wait_for(lambda: "waiting for the calls" in process.stderr)
    slow.release()
    process.wait()
    assert len(service.requests) == 2
    pawl.run_once()
    assert results(pawl) == list("ABCDE")
    assert (service.texts(), service.inquiries) == (list("abcde"), [])


def test_a_clean_stop_gives_up_after_ten_seconds(pawl, service):
    pawl.pipeline(SOURCE + service.function(timeout="1h", reconciled=True) + VIEW)
    add_texts(pawl, "a")
    never = service.hold()
    pawl.start()
    never.wait()
    began = time.monotonic()
    pawl.stop()
    assert time.monotonic() - began > 9.9
    pawl.run_once()
    assert (results(pawl), service.texts()) == (["A"], ["a"])


def test_a_clean_stop_does_not_wait_out_a_pause(pawl, service):
    pawl.pipeline(SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")
    answer, service.answer = service.answer, lambda _: Reply(429, headers={"Retry-After": "600"})
    pawl.start()
    service.wait_for_requests(1)
    pawl.stop()
    service.answer = answer
    pawl.run_once()
    assert results(pawl) == ["A"]
    assert service.keys("a") == [service.requests[0].key] * 2


def journal_bytes(pawl):
    sizes = 0
    for path in (pawl.state / "journal").iterdir():
        with suppress(FileNotFoundError):
            sizes += path.stat().st_size
    return sizes


def test_the_journal_is_pruned(pawl, service):
    service.answer = lambda _: Reply(body=b"x" * (MIB // 4))
    # The newest segment stays, and can hold all the replies that were on their way at once.
    pawl.pipeline(f"""SET checkpoint_interval = '20ms'; {SOURCE} {service.function(concurrency=4)}
        CREATE MATERIALIZED VIEW v AS SELECT sum(length(f(x))) / {MIB} FROM t;""")
    add_texts(pawl)
    pawl.start()
    for mebibytes in range(8, 41, 8):
        add_texts(pawl, *"x" * 32)
        pawl.wait_for_rows("SELECT * FROM v", [(str(mebibytes),)])
        wait_for_calls(pawl, retained=0)
        wait_for(lambda: journal_bytes(pawl) < 4 * MIB, lambda: str(journal_bytes(pawl)))


@pytest.mark.parametrize("operation", ["write", "sync"])
def test_a_journal_that_cannot_be_written_stalls_and_loses_nothing(pawl, service, operation):
    faults = Faults(pawl)
    pawl.pipeline(SOURCE + service.function(concurrency=2) + VIEW)
    add_texts(pawl, *"abcde")
    first = service.hold()
    pawl.start(env=faults.env)
    first.wait(2)
    faults.arm(errno.ENOSPC, only=f"{operation} journal/*")
    first.release()
    status = pawl.wait_until(problems)
    assert "No space left" in problems(status) and status["state"] == "stalled"
    assert (results(pawl), len(service.requests)) == ([], 2)
    faults.clear()
    wait_for_results(pawl, *"ABCDE")
    pawl.wait_until(lambda now: not now["problems"])
    pawl.kill()
    pawl.verify()
    pawl.run_once()
    assert (results(pawl), service.texts()) == (list("ABCDE"), list("abcde"))


def test_a_journal_that_cannot_be_written_can_stop_the_run(pawl, service, failpoints):
    pawl.pipeline(SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")
    failpoints.arm("journal_write", "fail")
    assert "journal_write" in pawl.run_once("--set=on_persist_error=stop", expect=1).stderr
    assert service.requests == []
    failpoints.disarm("journal_write")
    pawl.run_once()
    assert (results(pawl), service.texts()) == (["A"], ["a"])


def crash_with_recorded_results(pawl, service):
    """Gives the journal's segment, which alone has the results."""
    pawl.pipeline(RARELY + SOURCE + service.function(concurrency=1) + VIEW)
    add_texts(pawl, "first", "second", "third")
    pawl.start()
    wait_for_results(pawl, "FIRST", "SECOND", "THIRD")
    pawl.kill()
    [segment] = (pawl.state / "journal").glob("*.log")
    return segment


@pytest.mark.parametrize("harm", ["flip", "cut", "remove segment", "remove folder"])
def test_a_damaged_journal_is_reported_and_repeats_no_call(pawl, service, harm):
    segment = crash_with_recorded_results(pawl, service)
    pawl.verify()
    contents = segment.read_bytes()
    {
        "flip": lambda: segment.write_bytes(contents.replace(b"SECOND", b"SECANT")),
        "cut": lambda: segment.write_bytes(contents[: contents.index(b"SECOND")]),
        "remove segment": segment.unlink,
        "remove folder": lambda: shutil.rmtree(segment.parent),
    }[harm]()
    assert "journal" in pawl.command("verify", expect=1).stderr
    assert "journal" in pawl.run_once(expect=1).stderr
    assert len(service.requests) == 3


def test_a_torn_end_of_the_journal_is_no_damage(pawl, service):
    segment = crash_with_recorded_results(pawl, service)
    segment.write_bytes(segment.read_bytes() + segment.read_bytes()[:40])
    pawl.verify()
    add_texts(pawl, "fourth", first_id=3)
    pawl.run_once()
    assert results(pawl) == ["FIRST", "SECOND", "THIRD", "FOURTH"]
    assert len(service.requests) == 4
    pawl.verify()
