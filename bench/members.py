"""Pawl on the reference job's topics, alone or as the members of a cluster."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from bench.running import CATCH_UP_SECONDS, Pipeline
from bench.topics import PARTITIONS, Job, Processor
from bench.workspace import SOURCES, BenchmarkError, Workspace


@dataclass(frozen=True)
class Member:
    pipeline: Pipeline
    processor: Processor

    def working_slots(self) -> list[int]:
        self.processor.require_running()
        status = self.pipeline.status()
        if not status.get("cluster") or status["state"] == "loading":
            return []
        return [slot["slot"] for slot in status["cluster"]["slots"] if slot["own"]]

    def store_megabytes(self) -> float:
        total = 0
        for path in (self.pipeline.folder / "state/store").iterdir():
            try:
                total += path.stat().st_size
            except FileNotFoundError:  # compacted meanwhile
                continue
        return total / 1e6


@contextmanager
def running(workspace: Workspace, job: Job, in_cluster: bool = True) -> Iterator[Member]:
    variables = {"BROKERS": job.kafka.brokers, "ORDERS": job.orders, "TOTALS": job.totals}
    options = ["--set", f"cluster={job.kafka.brokers}", "--set", f"cluster_name={job.totals}"]
    with workspace.scratch() as scratch:
        pipeline = Pipeline(workspace, scratch, SOURCES / "topics.sql", variables)
        with pipeline.running(*(options if in_cluster else [])) as process:
            yield Member(pipeline, Processor(process, scratch))


@contextmanager
def cluster(workspace: Workspace, job: Job, size: int) -> Iterator[list[Member]]:
    """Waits until the members have equal shares of the slots."""
    with ExitStack() as stack:
        members = [stack.enter_context(running(workspace, job)) for _ in range(size)]
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while True:
            shares = [member.working_slots() for member in members]
            is_even = all(len(share) == PARTITIONS // size for share in shares)
            if is_even and len({slot for share in shares for slot in share}) == PARTITIONS:
                break
            if time.monotonic() > deadline:
                raise BenchmarkError(f"the members do not share the slots: {shares}")
            time.sleep(0.2)
        yield members
