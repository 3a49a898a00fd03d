"""The reference job from topic to topic: beside Kafka Streams, on many members, and losing one."""

import argparse
import signal
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import failover, members, streams, topics
from bench.measure import Answer, cpu_seconds, measure, peak_megabytes
from bench.report import Result
from bench.topics import PARTITIONS, Job, Processor
from bench.totals import CASES
from bench.workspace import SOURCES, Workspace, names_from
from support.kafka import Kafka

MOST_SECONDS_TO_RESUME = {signal.SIGKILL: 20, signal.SIGTERM: 3}


@dataclass(frozen=True)
class Input:
    case: str
    path: Path
    rows: int
    paid_orders: int
    answer: Answer


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def add_options(group: argparse._ArgumentGroup) -> None:
    trials = names_from(["cost", "spread", "failover"])
    group.add_argument("--trials", **trials, help="which parts to run")
    group.add_argument("--topic-keys", choices=list(CASES), default="few", help="how many keys")


def prepare(workspace: Workspace, case: str, rows: int) -> Input:
    orders = workspace.orders(rows, CASES[case].accounts_for_rows(rows), "json")
    with workspace.scratch() as scratch:
        totals = scratch / "totals.csv"
        measure([sys.executable, SOURCES / "duckdb_totals.py", orders, totals], scratch / "figures")
        with totals.open() as lines:
            next(lines)  # the header
            paid_orders = sum(int(line.split(",")[1]) for line in lines)
        return Input(case, orders, rows, paid_orders, Answer.of_csv(totals))


@contextmanager
def contestant(workspace: Workspace, job: Job, name: str, case: str) -> Iterator[Processor]:
    if name == "streams":
        with streams.running(workspace, job, case) as processor:
            yield processor
    else:
        with members.running(workspace, job, in_cluster=name == "pawl member") as member:
            yield member.processor


def cost_of(workspace: Workspace, kafka: Kafka, topic: str, orders: Input, name: str) -> Cost:
    with (
        closing(Job(kafka, topic)) as job,
        contestant(workspace, job, name, orders.case) as processor,
    ):
        job.read_until(lambda: job.counted >= orders.paid_orders, [processor])
        seconds, pid = time.perf_counter() - processor.started, processor.process.pid
        cost = Cost(seconds, cpu_seconds(pid), peak_megabytes(pid))
        job.require_answer(orders.answer)
    figures = f"{seconds:7.2f} s {cost.cpu_seconds:7.2f} s of CPU {cost.peak_megabytes:6.0f} MB"
    print(f"  {name:<12} {figures}   {job.records:,} records written, all right", flush=True)
    return cost


def race(
    workspace: Workspace, options: argparse.Namespace, kafka: Kafka, orders: Input
) -> dict[str, Cost]:
    topic = kafka.topic(PARTITIONS)
    topics.fill(workspace, kafka, topic, orders.path)
    runs = defaultdict(list)
    for turn in range(options.repeat):
        # One run of Kafka Streams takes a minute or more.
        peers = ["streams"] if "streams" in options.peers and turn == 0 else []
        for name in ["pawl member", "pawl alone", *peers]:
            runs[name].append(cost_of(workspace, kafka, topic, orders, name))
    kafka.delete(topic)
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu_seconds for cost in costs),
            max(cost.peak_megabytes for cost in costs),
        )
        for name, costs in runs.items()
    }


def judge(costs: dict[str, Cost], rows: int) -> Iterator[Result]:
    for name, cost in costs.items():
        yield Result(f"{name}: records per CPU second", rows / cost.cpu_seconds / 1e6, "M")
        yield Result(f"{name}: peak memory", cost.peak_megabytes, "MB")
        yield Result(f"{name}: wall time", cost.seconds, "s")
        if name != "streams" and (peer := costs.get("streams")):
            thrift = peer.cpu_seconds / cost.cpu_seconds
            share = cost.peak_megabytes / peer.peak_megabytes
            yield Result(f"{name}: per CPU second against streams", thrift, "times", least=5)
            yield Result(f"{name}: memory against streams", share, "times", most=0.2)
            yield Result(f"{name}: speed against streams", peer.seconds / cost.seconds, "times")


def spread(workspace: Workspace, kafka: Kafka, orders: Input, size: int) -> Iterator[Result]:
    with (
        closing(Job(kafka, kafka.topic(PARTITIONS))) as job,
        members.cluster(workspace, job, size) as cluster,
    ):
        topics.fill(workspace, kafka, job.orders, orders.path)
        processors = [member.processor for member in cluster]
        job.read_until(lambda: job.counted >= orders.paid_orders, processors)
        job.require_answer(orders.answer)
        statuses = [member.pipeline.status() for member in cluster]
        stores = [member.store_megabytes() for member in cluster]
    kafka.delete(job.orders)
    # A slot's owner has the latest count.
    slots = [slot for status in statuses for slot in status["cluster"]["slots"] if slot["own"]]
    shuffled = sum(slot["shuffled_bytes"] for slot in slots)
    keys = [status["keys"]["loaded"] for status in statuses]
    shares = ", ".join(f"{n:,} keys in {mb:.2f} MB" for n, mb in zip(keys, stores, strict=True))
    print(f"  cluster of {size}: {shuffled:,} bytes shuffled; {shares}; all right", flush=True)
    yield Result(f"cluster of {size}: shuffled", shuffled / 1e6, "MB")
    yield Result(f"cluster of {size}: shuffled for each record", shuffled / orders.rows, "bytes")
    yield Result(f"cluster of {size}: most keys in memory", max(keys) / 1e3, "k")
    yield Result(f"cluster of {size}: largest store", max(stores), "MB")


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print(f"\nkafka: {options.rows:,} orders with {options.topic_keys} keys", flush=True)
    orders = prepare(workspace, options.topic_keys, options.rows)
    with topics.broker(workspace) as kafka:
        if "cost" in options.trials:
            yield from judge(race(workspace, options, kafka, orders), orders.rows)
        if "spread" in options.trials:
            for size in (1, 2, 4):
                yield from spread(workspace, kafka, orders, size)
        if "failover" in options.trials:
            for how, most in MOST_SECONDS_TO_RESUME.items():
                seconds = failover.seconds_to_resume(workspace, kafka, how)
                print(f"  results move {seconds:.2f} s after {how.name}, all right", flush=True)
                yield Result(f"results move again after {how.name}", seconds, "s", most=most)
