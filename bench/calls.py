"""Durable HTTP calls: their rate beside DBOS's, their delay, and what a million leave behind."""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench import dbos_peer
from bench.answerer import Answerer, answering
from bench.measure import resident_megabytes
from bench.postgres_server import wait_for
from bench.report import Result
from bench.running import Pipeline
from bench.totals import FEW_ACCOUNTS
from bench.workspace import SOURCES, Workspace, names_from, positive

PIPELINES = {"view": SOURCES / "calls.sql", "handler": SOURCES / "caller.sql"}
DELAYED_ROWS = 100
# Of uneven length, so that rows do not fall in step with any timer.
GAP_SECONDS = (0.1, 0.4)
# Pruning follows the commit that the status shows.
SETTLING_SECONDS = 0.5


class Caller:
    """A pipeline with a file of questions and a server of its own."""

    def __init__(self, workspace: Workspace, folder: Path, kind: str, answerer: Answerer) -> None:
        self.answerer, self._kind, self._asked = answerer, kind, 0
        self._questions = folder / "questions.csv"
        self._questions.write_text("n,account\n")
        variables = {
            "QUESTIONS": str(self._questions),
            "URL": answerer.url,
            "HANDLER": str(workspace.pawl.with_name("caller.so")),
        }
        self.pipeline = Pipeline(workspace, folder, PIPELINES[kind], variables)

    def ask(self, count: int) -> None:
        numbers = range(self._asked, self._asked + count)
        with self._questions.open("a") as file:
            file.writelines(f"{n},acct-{n % FEW_ACCOUNTS}\n" for n in numbers)
        self._asked += count

    def has_called(self) -> bool:
        self.pipeline.require_running()
        return self.answerer.progress()[0] >= self._asked

    def is_idle(self) -> bool:
        if not self.has_called():
            return False
        status = self.pipeline.status()
        records = sum(source["records"] for source in status.get("sources", []))
        return records == self._asked and not any(
            status["calls"][count] for count in ("in_flight", "waiting_inputs", "retained")
        )

    def check(self) -> None:
        lines = self.pipeline.query("SELECT n, answer FROM answers").splitlines()[1:]
        self.answerer.expect(f"Pawl's {self._kind}", self._asked, lines)


@contextmanager
def checked_caller(workspace: Workspace, kind: str) -> Iterator[Caller]:
    with workspace.scratch() as scratch, answering(workspace) as answerer:
        caller = Caller(workspace, scratch, kind, answerer)
        yield caller
        caller.check()


def rate_of(workspace: Workspace, kind: str, calls: int) -> float:
    with checked_caller(workspace, kind) as caller:
        caller.ask(calls)
        rate = calls / caller.pipeline.run_once().seconds
    print(f"  {f'pawl, {kind}':<24}{rate:8.0f} a second", flush=True)
    return rate


def rates(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    ours = {}
    for kind in PIPELINES:
        runs = [rate_of(workspace, kind, options.calls) for _ in range(options.repeat)]
        ours[kind] = statistics.median(runs)
        yield Result(f"calls: thousands a second, {kind}", ours[kind] / 1000, "", least=10)
    if "dbos" in options.peers:
        theirs = dbos_peer.best_rate(workspace, options.steps, options.repeat)
        yield Result("calls: thousands a second, DBOS", theirs / 1000, "")
        for kind, rate in ours.items():
            yield Result(f"calls: {kind}'s speed against DBOS", rate / theirs, "times", least=10)


def delay(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    gaps = random.Random(1)
    delays_ms = []
    with checked_caller(workspace, "view") as caller, caller.pipeline.running():
        # One row goes ahead, to show that the pipeline is up.
        caller.ask(1)
        wait_for(caller.is_idle, "the first call")
        for _ in range(DELAYED_ROWS):
            start_ns = time.monotonic_ns()
            caller.ask(1)
            time.sleep(gaps.uniform(*GAP_SECONDS))
            wait_for(caller.has_called, "a call")
            delays_ms.append((caller.answerer.progress()[1] - start_ns) / 1e6)
        wait_for(caller.is_idle, "the last call")
    tail = statistics.quantiles(delays_ms, n=100, method="inclusive")[98]
    yield Result("calls: row to call, median", statistics.median(delays_ms), "ms")
    yield Result("calls: row to call, 99th percentile", tail, "ms", most=50)
    yield Result("calls: row to call, worst", max(delays_ms), "ms")


@dataclass(frozen=True)
class Footprint:
    memory_megabytes: float
    journal_megabytes: float


def journal_megabytes(pipeline: Pipeline) -> float:
    size = 0
    for segment in (pipeline.folder / "state/journal").iterdir():
        with suppress(FileNotFoundError):  # pruned since it was listed
            size += segment.stat().st_size
    return size / 1e6


def stretch(caller: Caller, pid: int, calls: int) -> tuple[Footprint, Footprint]:
    """Asks for more calls. Gives the footprint when they are over, and the peaks on the way."""
    memory, journal = [], []

    def sample_until_idle() -> bool:
        is_idle = caller.is_idle()
        memory.append(resident_megabytes(pid))
        journal.append(journal_megabytes(caller.pipeline))
        return is_idle

    caller.ask(calls)
    wait_for(sample_until_idle, "the calls to end")
    time.sleep(SETTLING_SECONDS)
    sample_until_idle()
    return Footprint(memory[-1], journal[-1]), Footprint(max(memory), max(journal))


def flatness(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    few, many = options.flat_calls, 10 * options.flat_calls
    with checked_caller(workspace, "view") as caller, caller.pipeline.running() as process:
        caller.ask(1)
        wait_for(caller.is_idle, "the first call")
        early, early_peak = stretch(caller, process.pid, few - 1)
        late, late_peak = stretch(caller, process.pid, many - few)
    for name, footprint in [
        (f"after {few:,}", early),
        (f"after {many:,}", late),
        (f"peak up to {few:,}", early_peak),
        ("peak from there on", late_peak),
    ]:
        yield Result(f"calls: memory, {name}", footprint.memory_megabytes, "MB")
        yield Result(f"calls: journal, {name}", footprint.journal_megabytes, "MB")
    memory_ratio = late.memory_megabytes / early.memory_megabytes
    journal_growth = late.journal_megabytes - early.journal_megabytes
    yield Result("calls: memory after ten times the calls", memory_ratio, "times", most=1.1)
    yield Result("calls: journal's growth in that time", journal_growth, "MB", most=0.1)


FIGURES: dict[str, Callable[[Workspace, argparse.Namespace], Iterator[Result]]] = {
    "rate": rates,
    "delay": delay,
    "flatness": flatness,
}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--figures", **names_from(FIGURES), help="what to measure")
    group.add_argument("--calls", type=positive, default=200_000, help="in a run of Pawl")
    group.add_argument("--steps", type=positive, default=16_000, help="in a run of DBOS")
    group.add_argument("--flat-calls", type=positive, default=100_000, help="then ten times that")


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    for name in options.figures:
        print(f"\ncalls: {name}", flush=True)
        yield from FIGURES[name](workspace, options)
