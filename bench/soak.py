"""Whether memory, descriptors and disk stay flat while keys, files and partitions come and go."""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from bench.measure import resident_megabytes
from bench.report import Result
from bench.running import Pipeline
from bench.workspace import SOURCES, BenchmarkError, Workspace, positive

CLICKS_PER_VISITOR = 4
PAGES = 100


class Sample(NamedTuple):
    memory: float
    descriptors: float
    disk: float


UNITS = {"memory": "MB", "descriptors": "", "disk": "MB"}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--soak-minutes", type=positive, default=30, help="how long to run")
    group.add_argument("--soak-rate", type=positive, default=1000, help="rows a second")


def write_clicks(folder: Path, ids: range, at: float) -> None:
    """Each click answers the one of a second before. No visitor ever comes back."""
    stamp = datetime.fromtimestamp(at, UTC).isoformat()
    lines = (f"{n},v{n // CLICKS_PER_VISITOR},{n % PAGES},{n - len(ids)},{stamp}\n" for n in ids)
    (folder / ".new").write_text("id,visitor,page,answers,at\n" + "".join(lines))
    (folder / ".new").rename(folder / f"{ids.start:012}.csv")


def remove_committed_input(pipeline: Pipeline, folder: Path) -> None:
    for source in pipeline.status().get("sources", []):
        for split in source["splits"]:
            path = folder / split["id"]
            if path.exists() and split["committed"] == path.stat().st_size:
                path.unlink()


def take_output(folder: Path) -> int:
    """Removes the sink's files, and returns the sum of their ids."""
    total = 0
    for path in folder.glob("[!.]*.csv"):
        total += sum(map(int, path.read_text().split()))
        path.unlink()
    return total


def take_sample(pid: int, state: Path) -> Sample:
    size = 0
    for folder, _, names in os.walk(state):
        for name in names:
            with suppress(FileNotFoundError):
                size += Path(folder, name).stat().st_size
    return Sample(resident_megabytes(pid), len(list(Path(f"/proc/{pid}/fd").iterdir())), size / 1e6)


def highest(samples: list[Sample]) -> Sample:
    return Sample(*map(max, zip(*samples, strict=True)))


def soak(pipeline: Pipeline, seconds: int, rate: int) -> list[Sample]:
    clicks, pairs = pipeline.folder / "clicks", pipeline.folder / "pairs"
    clicks.mkdir()
    samples: list[Sample] = []
    paired = 0
    with pipeline.running() as process:
        start = time.time()
        for second in range(seconds):
            time.sleep(max(start + second - time.time(), 0))
            write_clicks(clicks, range(second * rate, (second + 1) * rate), start + second)
            pipeline.require_running()
            samples.append(take_sample(process.pid, pipeline.folder / "state"))
            if second % 5 == 4:
                remove_committed_input(pipeline, clicks)
                paired += take_output(pairs)
            if second % 60 == 59:
                pipeline.query("SELECT count(*) FROM visits")
                line = "  minute {:>3} {:8.1f} MB of memory {:4} descriptors {:8.1f} MB of disk"
                print(line.format(second // 60 + 1, *highest(samples[-60:])), flush=True)
    pipeline.run_once()
    paired += take_output(pairs)
    if paired != (expected := sum(range(rate, seconds * rate))):
        raise BenchmarkError(f"the ids of the pairs add up to {paired}, not {expected}")
    return samples


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print(f"\nsoak: {options.soak_minutes} minutes, with the highest readings of each", flush=True)
    with workspace.scratch() as scratch:
        (scratch / "soak.sql").write_text((SOURCES / "soak.sql").read_text())
        pipeline = Pipeline(workspace, scratch, scratch / "soak.sql")
        samples = soak(pipeline, 60 * options.soak_minutes, options.soak_rate)
    # The first third lets caches fill, and compaction find its rhythm.
    third = len(samples) // 3
    middle, last = highest(samples[third:-third]), highest(samples[-third:])
    for name, before, after in zip(Sample._fields, middle, last, strict=True):
        yield Result(f"soak: {name} in the last third", after, UNITS[name])
        yield Result("soak: that against the middle third", after / before, "times", most=1.1)
