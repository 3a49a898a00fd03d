"""A C program as the producer of a stored table."""

import os
import signal
import subprocess

import pytest

from support.changelog import Follower, offsets, table_status
from support.pawl import BINARY, Pawl

DAYS = ("2026-01-01", "2026-01-02")
TABLES = """
SET checkpoint_interval = '1h'; SET workers = {workers};
CREATE TABLE balances (
  day date, account int, total int OPTIONS (agg 'sum'), opened text OPTIONS (agg 'first_value'),
  PRIMARY KEY (day, account)
) PARTITION BY LIST (day) WITH (merge_engine = 'aggregation', buckets = {buckets});
CREATE TABLE names (id int PRIMARY KEY, name text) WITH (changelog_retention = '1kB');
"""
TOTALS = "SELECT total, count(*) FROM balances GROUP BY 1"
LAYOUTS = pytest.mark.parametrize(("buckets", "workers"), [((2, 4), (3, 4)), ((4, 2), (4, 3))])


class Program:
    """tests/native/producer.c, holding the state directory."""

    def __init__(self, pawl: Pawl, buckets=2, workers=2):
        pawl.pipeline(TABLES.format(buckets=buckets, workers=workers))
        reading, writing = os.pipe()
        self.process = pawl.spawn_program(
            BINARY.with_name("producer"), "pipeline.sql", pawl.state,
            stdin=subprocess.PIPE, stdout=writing,
        )  # fmt: skip
        os.close(writing)
        self.answers = pawl.closing(os.fdopen(reading))
        self.orders = pawl.closing(self.process.popen.stdin)
        assert self.answers.readline() == "ok\n"

    def ask(self, verb, *fields, handle=0):
        self.orders.write("\t".join([verb, str(handle), *fields]).encode() + b"\n")
        self.orders.flush()
        return self.answers.readline().rstrip("\n").split("\t")

    def do(self, verb, *fields, handle=0):
        *results, outcome = self.ask(verb, *fields, handle=handle)
        assert outcome == "ok"
        return results

    def add(self, days, accounts, amount, *more):
        for day in days:
            for account in range(accounts):
                self.do("write", f"day={day}", f"account={account}", f"total={amount}", *more)
        self.do("flush")


def is_registered(pawl):
    return table_status(pawl.status(), "balances")["producer"]["registered"]


@LAYOUTS
def test_recovery_with_a_token(pawl, buckets, workers):
    follower = Follower(pawl, "balances")
    token = []
    for day, count in zip(DAYS, buckets, strict=True):
        program = Program(pawl, count, workers[0])
        program.do("open", "balances", "ledger", *token)
        program.add([day], 64, 10)
        token = program.do("token")
        program.process.kill()

    program = Program(pawl, buckets[1], workers[0])
    program.do("open", "balances", "ledger", *token)
    program.add(DAYS, 64, 7, "opened=too soon")
    program.do("delete", f"day={DAYS[0]}", "account=0")
    # A token that is taken but never saved puts these writes in a checkpoint.
    program.do("token")
    program.add(DAYS[1:], 70, 0)
    assert pawl.query("SELECT count(*) FROM balances WHERE total = 17") == [("127",)]
    program.process.kill()
    follower.catch_up()

    program = Program(pawl, buckets[1], workers[1])
    program.do("open", "balances", "ledger", *token)
    assert pawl.query(TOTALS) == [("10", "128")]
    undone = {(e["partition"], e["bucket"]) for e in follower.catch_up() if e["undo"]}
    assert undone == {
        (day, n) for day, count in zip(DAYS, buckets, strict=True) for n in range(count)
    }
    # Undo has also made first_value forget that it had a value.
    program.add(DAYS, 64, 7, "opened=today")
    assert pawl.query("SELECT DISTINCT total, opened FROM balances") == [("17", "today")]
    follower.assert_equals_table()
    pawl.verify()


@LAYOUTS
def test_recovery_without_a_token_and_killed_again_while_undoing(
    pawl, failpoints, buckets, workers
):
    follower = Follower(pawl, "balances")
    long_text = "opened=" + "x" * 10_000
    # Rows from before the registration, which must stay. Their length splits undo into steps.
    for day, count in zip(DAYS, buckets, strict=True):
        program = Program(pawl, count, workers[0])
        program.do("open", "balances", "earlier")
        program.add([day], 64, 3, long_text)
        program.do("confirm", *program.do("token"))
        program.process.kill()

    program = Program(pawl, buckets[1], workers[0])
    program.do("open", "balances", "ledger")
    baseline = offsets(pawl.status(), "balances", "baseline_offset")
    program.add(DAYS, 80, 10)
    program.do("token")
    program.process.kill()
    follower.catch_up()

    failpoints.arm("producer_undo_published", "kill")
    program = Program(pawl, buckets[1], workers[1])
    assert program.ask("open", "balances", "ledger") == [""]
    program.process.wait(expect=-signal.SIGKILL)
    failpoints.disarm("producer_undo_published")
    assert 0 < sum(entry["op"] != "+U" for entry in follower.catch_up()) < 160

    program = Program(pawl, buckets[1], workers[0])
    program.do("open", "balances", "ledger")
    assert offsets(pawl.status(), "balances", "baseline_offset") == baseline
    assert pawl.query(TOTALS) == [("3", "128")]
    program.add(DAYS, 80, 10)
    assert sorted(pawl.query(TOTALS)) == [("10", "32"), ("13", "128")]
    token = program.do("token")
    assert is_registered(pawl)
    program.do("confirm", *token)
    assert not is_registered(pawl)
    program.do("open", "balances", "ledger", handle=1)
    assert not is_registered(pawl)
    follower.assert_equals_table()
    pawl.verify()


def test_reading_by_key_sees_each_write(pawl):
    program = Program(pawl)
    program.do("open", "names", "p")
    assert program.do("get", "id=1") == []
    program.do("write", "id=1", "name=one")
    assert program.do("get", "id=1") == ["1", "one"]
    program.do("delete", "id=1")
    assert program.do("get", "id=1") == []


def test_a_new_handle_fences_the_older(pawl):
    program = Program(pawl)
    program.do("open", "names", "p")
    program.do("write", "id=1", "name=stale")
    [token] = program.do("token")
    program.do("write", "id=2", "name=stale")
    program.do("open", "names", "p", handle=1)
    for order in (["flush"], ["get", "id=1"], ["token"], ["confirm", token]):
        assert "fenced" in program.ask(*order)[-1]
    assert pawl.query("SELECT * FROM names") == []


def test_a_token_that_does_not_fit_is_refused(pawl):
    program = Program(pawl)
    program.do("open", "balances", "p")
    [empty] = program.do("token")
    program.process.kill()
    earlier = pawl.another("earlier")
    subprocess.run(["cp", "-a", pawl.state, earlier.state], check=True)

    program = Program(pawl)
    program.do("open", "balances", "p")
    program.add(DAYS, 8, 1)
    [token] = program.do("token")
    program.do("confirm", token)
    for order, reason in [
        (("names", "p", token), "another table"),
        (("balances", "q", token), "current producer"),
        (("balances", "p", token[:-2] + "zz"), "damaged"),
        (("balances", "p", empty), "older"),
    ]:
        assert reason in program.ask("open", *order, handle=1)[-1]
    program.add(DAYS, 8, 1)
    assert "do not exist" in Program(earlier).ask("open", "balances", "p", token)[-1]


def test_a_bad_write_is_an_error_and_the_others_are_in(pawl):
    program = Program(pawl)
    program.do("open", "balances", "p")
    key = (f"day={DAYS[0]}", "account=1")
    assert 'column "total"' in program.ask("write", *key, "total=many")[-1]
    assert 'no column "totl"' in program.ask("write", *key, "totl=1")[-1]
    assert '"account" has no value' in program.ask("write", key[0])[-1]
    for amount in (2_000_000_000, 2_000_000_000, 5):
        program.do("write", *key, f"total={amount}")
    assert "out of range" in program.ask("flush")[-1]
    assert pawl.query("SELECT total FROM balances") == [("2000000005",)]


def test_retention_waits_for_the_producer(pawl):
    program = Program(pawl)
    program.do("open", "names", "p")
    for number in range(3):
        program.do("write", f"id={number}", "name=" + "x" * 400_000)
        program.do("token")
    program.do("write", "id=3")
    assert "unconfirmed" in program.ask("flush")[-1]
    assert len(pawl.tail("names")) == 3

    program.do("confirm", *program.do("token"))
    program.do("token")
    assert len(pawl.tail("names")) < 4
    assert pawl.query("SELECT count(*) FROM names") == [("4",)]
