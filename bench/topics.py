"""A broker, the reference job's topics on it, and a reader of its results."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from bench.measure import Answer
from bench.running import CATCH_UP_SECONDS
from bench.workspace import SOURCES, BenchmarkError, Workspace
from support.kafka import Broker, Kafka
from support.pawl import wait_for

PARTITIONS = 4
# The heap and the collector of kafka-server-start.sh.
JAVA = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
# Kafka's defaults, where the tests' broker has others.
DEFAULTS = {
    "offsets.topic.num.partitions": 50,
    "transaction.state.log.num.partitions": 50,
    "group.initial.rebalance.delay.ms": 3000,
    "group.min.session.timeout.ms": 6000,
    "log.cleaner.dedupe.buffer.size": 128 << 20,
    "log.cleaner.backoff.ms": 15_000,
    "log.index.size.max.bytes": 10 << 20,
    "broker.heartbeat.interval.ms": 2000,
    "broker.session.timeout.ms": 9000,
}


def wake_coordinators(kafka: Kafka) -> None:
    """Or the first contestant would wait for the broker to make its own topics."""
    quiet = {"log_level": 3}
    kafka.producer(quiet | {"transactional.id": "bench"}).init_transactions(CATCH_UP_SECONDS)
    partition = TopicPartition(kafka.topic(), 0)
    with closing(Consumer(kafka.settings(quiet | {"group.id": "bench"}))) as consumer:

        def answers() -> bool:
            try:
                return bool(consumer.committed([partition], CATCH_UP_SECONDS))
            except KafkaException:
                return False

        wait_for(answers, lambda: "the group coordinator")


@contextmanager
def broker(workspace: Workspace) -> Iterator[Kafka]:
    subprocess.run([SOURCES.parent / "scripts/need-packages", "kafka"], check=True)
    with workspace.scratch() as scratch:
        kafka = Broker(scratch, DEFAULTS, JAVA)
        try:
            kafka.start()
            wake_coordinators(kafka)
            yield kafka
        finally:
            kafka.stop(signal.SIGKILL)


def fill(workspace: Workspace, kafka: Kafka, topic: str, orders: Path) -> None:
    with orders.open("rb") as lines:
        command = [str(workspace.filler), kafka.brokers, topic, str(PARTITIONS)]
        subprocess.run(command, stdin=lines, check=True)


@dataclass(frozen=True)
class Processor:
    """Its standard error is the file `log` in `folder`."""

    process: subprocess.Popen[bytes]
    folder: Path
    started: float = field(default_factory=time.perf_counter)

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise BenchmarkError(f"a processor ended:\n{(self.folder / 'log').read_text()}")


class Total(NamedTuple):
    orders: int
    revenue: Decimal
    largest: Decimal


class Job:
    """Makes an output topic, and follows its committed records."""

    def __init__(self, kafka: Kafka, orders: str) -> None:
        self.kafka, self.orders = kafka, orders
        self.totals = kafka.topic(PARTITIONS)
        self.latest: dict[str, Total] = {}
        self.counted = self.records = 0
        self._decoder = json.JSONDecoder(parse_float=Decimal)
        settings = {
            "group.id": "bench",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
        }
        self._consumer = Consumer(kafka.settings(settings))
        self._consumer.assign(
            [TopicPartition(self.totals, each, OFFSET_BEGINNING) for each in range(PARTITIONS)]
        )

    def close(self) -> None:
        self._consumer.close()

    def read(self) -> None:
        messages = self._consumer.consume(100_000, 0.05)
        self.records += len(messages)
        # Only each key's last is decoded, or this reader could set the pace.
        for message in {each.key(): each for each in messages}.values():
            if message.error() or not (value := message.value()):
                raise BenchmarkError(f"cannot read a total: {message.error() or 'it is empty'}")
            row = self._decoder.decode(value.decode())
            before = self.latest.get(row["account"])
            self.counted += row["orders"] - (before.orders if before else 0)
            self.latest[row["account"]] = Total(row["orders"], row["revenue"], row["largest"])

    def read_until(self, is_done: Callable[[], bool], processors: Sequence[Processor]) -> None:
        deadline = time.monotonic() + 3 * CATCH_UP_SECONDS
        while not is_done():
            for processor in processors:
                processor.require_running()
            if time.monotonic() > deadline:
                raise BenchmarkError(f"the totals stay at {self.counted:,} orders")
            self.read()

    def require_answer(self, expected: Answer) -> None:
        answer = Answer.of_changes(
            (1, f"{account},{orders},{revenue:.2f},{largest:.2f}".encode())
            for account, (orders, revenue, largest) in self.latest.items()
        )
        if answer != expected:
            raise BenchmarkError(f"the output topic has {answer}, but DuckDB gave {expected}")
