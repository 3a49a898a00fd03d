"""How long results stand still when one of two members ends."""

import signal
import time
from contextlib import closing
from decimal import Decimal

from bench import members
from bench.topics import PARTITIONS, Job, Total
from bench.workspace import BenchmarkError, Workspace
from support.kafka import Kafka

# Enough that each slot has some from each partition.
ACCOUNTS = [f"acct-{number}" for number in range(200)]
ROUND_SECONDS = 0.1
WARM_ROUNDS = 30


class Trickle:
    """A round has one order for each account, whose amount is the round's number."""

    def __init__(self, job: Job) -> None:
        self.rounds = 0
        self._job, self._producer, self._due = job, job.kafka.producer(), 0.0

    def send_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + ROUND_SECONDS
        self.rounds += 1
        for number, account in enumerate(ACCOUNTS):
            order = f'{{"account":"{account}","status":"paid","amount":{self.rounds}}}'
            self._producer.produce(self._job.orders, order.encode(), partition=number % PARTITIONS)
        self._producer.poll(0)

    def wait_past(self, rounds: int, member: members.Member) -> None:
        """Goes on until every account's result has an order of a later round."""

        def has_passed() -> bool:
            self.send_if_due()
            moved = [total for total in self._job.latest.values() if total.largest > rounds]
            return len(moved) == len(ACCOUNTS)

        self._job.read_until(has_passed, [member.processor])

    def require_exact_totals(self, member: members.Member) -> None:
        job, rounds = self._job, self.rounds
        job.read_until(lambda: job.counted >= rounds * len(ACCOUNTS), [member.processor])
        expected = Total(rounds, Decimal(rounds * (rounds + 1) // 2), Decimal(rounds))
        if job.latest != dict.fromkeys(ACCOUNTS, expected):
            raise BenchmarkError(f"the totals are {set(job.latest.values())}, not {expected}")


def seconds_to_resume(workspace: Workspace, kafka: Kafka, how: signal.Signals) -> float:
    with (
        closing(Job(kafka, kafka.topic(PARTITIONS))) as job,
        members.cluster(workspace, job, 2) as (leaver, survivor),
    ):
        trickle = Trickle(job)
        trickle.wait_past(WARM_ROUNDS, survivor)
        leaver.processor.require_running()
        start = time.perf_counter()
        leaver.processor.process.send_signal(how)
        # Only the survivor can have handled an order that was sent after this.
        leaver.processor.process.wait()
        trickle.wait_past(trickle.rounds, survivor)
        seconds = time.perf_counter() - start
        trickle.require_exact_totals(survivor)
    return seconds
