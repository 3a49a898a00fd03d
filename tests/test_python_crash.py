"""A Python handler with state, timers and durable calls is exact through kills."""

import random
import signal
from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal

from support.python import spawn_script

PIPELINE = """
    SET checkpoint_interval = '20ms';
    CREATE TABLE orders (id int, account text, amount numeric(8,2), at timestamp)
      WITH (connector = 'file', path = 'orders.csv', event_time = 'at');
    CREATE TABLE statements (account text, id int, receipt text, balance numeric, recent text)
      WITH (handler = 'bill', input = 'orders', key = 'account');"""

# The file `ledger` is the outside world. It takes every charge, repeated or not, and its receipts
# are random, so only a recorded or reconciled result can match it.
PROGRAM = """
    import itertools, os, secrets, signal, sys
    from datetime import timedelta
    from decimal import Decimal
    import pawl

    fatal_place, fatal_visit = sys.argv[1], int(sys.argv[2])
    visits = itertools.count(1)

    def visit(place):
        if place == fatal_place and next(visits) == fatal_visit:
            os.kill(os.getpid(), signal.SIGKILL)

    def append(name, *words):
        with open(name, "a") as file:
            file.write(" ".join(map(str, words)) + "\\n")

    def fee_for(id, amount):
        append("quotes", pawl.idempotency_key(), id)
        visit("quoted")
        return round(amount / 10, 2)

    @pawl.function(concurrency=8)
    def charge(id, amount):
        visit("charging")
        receipt = secrets.token_hex(4)
        append("ledger", pawl.idempotency_key(), id, amount, receipt)
        visit("charged")
        return receipt

    @charge.reconciler
    def find_charge(id, amount):
        visit("reconciling")
        with open("ledger") as ledger:
            for key, _, _, receipt in map(str.split, ledger):
                if key == pawl.idempotency_key():
                    return receipt
        raise pawl.NotRun

    @pawl.handler
    def bill(context, order):
        recent = context.list("recent")
        recent.append(order.id)
        if len(recent) > 3:
            recent.popleft()
        context.set_timer("quiet", order.at + timedelta(seconds=30), event_time=True)
        visit("handling")
        amount = order.amount + context.call(fee_for, order.id, order.amount)
        context.state["balance"] = balance = context.state.get("balance", Decimal(0)) + amount
        receipt = context.call(charge, order.id, amount)
        context.emit(context.key, order.id, receipt, balance, str(list(recent)))
        visit("emitted")

    @bill.timer
    def close(context, name, time):
        context.emit(context.key, None, name, context.state["balance"])
        context.delete_key()
        visit("closed")

    pawl.Pipeline("pipeline.sql", handlers=[bill], functions=[charge]).run(once=True)
"""
PLACES = ["handling", "quoted", "charging", "charged", "reconciling", "emitted", "closed"]
START = datetime(2026, 1, 1)


def with_fee(amount):
    return amount + round(amount / 10, 2)


def model(orders, receipts):
    """An order's number is also its second."""
    statements, sessions = [], {}
    for number, (account, amount) in enumerate(orders):
        balance, recent = sessions.get(account, (0, []))
        balance, recent = sessions[account] = balance + with_fee(amount), [*recent, number][-3:]
        statements.append((account, str(number), receipts[number], str(balance), str(recent)))
        for name, (balance, recent) in list(sessions.items()):
            if recent[-1] + 30 <= number:
                statements.append((name, "", "quiet", str(balance), ""))
                del sessions[name]
    return statements


def test_a_handler_with_calls_is_exact_through_kills(pawl, seed, rounds):
    rng = random.Random(seed)
    pawl.pipeline(PIPELINE)
    pawl.write("orders.csv", "id,account,amount,at\n")
    pawl.write("ledger", "")
    orders = []
    for place in PLACES * 2 * rounds:
        for _ in range(80):
            account, amount = f"a{rng.randrange(25)}", Decimal(rng.randrange(10000)).scaleb(-2)
            at = START + timedelta(seconds=len(orders))
            pawl.append("orders.csv", f"{len(orders)},{account},{amount},{at}\n")
            orders.append((account, amount))
        # Only the charge at which the run before was killed is sure to be in doubt.
        visit = {"reconciling": 1, "closed": rng.randint(1, 3)}.get(place, rng.randint(1, 60))
        spawn_script(pawl, PROGRAM, place, str(visit)).wait(expect=-signal.SIGKILL)
    spawn_script(pawl, PROGRAM, "nowhere", "0").wait()

    ledger = [line.split() for line in (pawl.folder / "ledger").read_text().splitlines()]
    charges = sorted((int(number), Decimal(amount)) for _, number, amount, _ in ledger)
    assert charges == [(number, with_fee(amount)) for number, (_, amount) in enumerate(orders)]
    receipts = {int(number): receipt for _, number, _, receipt in ledger}
    assert sorted(pawl.query("SELECT * FROM statements")) == sorted(model(orders, receipts))

    # Without a reconciler, a call in doubt is sent again, with the same key.
    keys = defaultdict(list)
    for key, number in map(str.split, (pawl.folder / "quotes").read_text().splitlines()):
        keys[number].append(key)
    assert all(len(set(each)) == 1 for each in keys.values())
    assert any(len(each) > 1 for each in keys.values())
    pawl.verify()
