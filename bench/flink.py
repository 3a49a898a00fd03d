"""Installs Flink, and runs a job from this folder on it."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench.measure import Answer, Usage, measure
from bench.workspace import SOURCES, Workspace

VERSION = "2.1.0"
PARALLELISM = 2
# What the "print" connector writes, such as `2> -U[acct-7, 1, 9.50, 9.50]`.
PRINTED_CHANGE = re.compile(rb"(?:\d+> )?([+-])[IUD]\[(.*)\]$")


def install(workspace: Workspace) -> Path:
    """Returns the folder of the jars."""
    subprocess.run([SOURCES.parent / "scripts/need-packages", "flink"], check=True)
    folder = workspace.cache / f"flink-{VERSION}"
    if not folder.exists():
        print(f"installing Flink {VERSION} from PyPI (310 MB)", flush=True)
        with workspace.scratch() as scratch:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--use-pep517"]
            package = f"apache-flink-libraries=={VERSION}"
            subprocess.run([*pip, "--target", scratch, package], check=True)
            (scratch / "pyflink/lib").rename(folder)
    return folder


def split_lines(source: Path, folder: Path) -> None:
    """Flink reads a local file on one thread, so it gets one part for each."""
    folder.mkdir(parents=True)
    subprocess.run(["split", f"--number=l/{PARALLELISM}", source, folder / "part-"], check=True)
    os.sync()


def printed_changes(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as lines:
        for line in lines:
            if change := PRINTED_CHANGE.match(line):
                yield (1 if change[1] == b"+" else -1), change[2].replace(b", ", b",")


def run_job(
    workspace: Workspace,
    job: str,
    sources: Mapping[str, Path],
    backend: str,
    java_options: Sequence[str] = (),
) -> tuple[Usage, Answer]:
    """Runs twice: timed with a sink that discards, and untimed with one that prints."""
    jars = f"{install(workspace)}/*"
    with workspace.scratch() as scratch:
        compile_job = ["javac", "-proc:none", "-cp", jars, "-d", str(scratch)]
        subprocess.run(
            [*compile_job, SOURCES / "FlinkJob.java", SOURCES / f"{job}.java"], check=True
        )
        for name, source in sources.items():
            split_lines(source, scratch / "input" / name)

        java = ["java", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={scratch}", *java_options]
        command = [*java, "-cp", f"{jars}:{scratch}", job, f"{scratch}/input", f"{scratch}/state"]
        output = scratch / "output"
        process = measure([*command, "blackhole", backend], output)
        job_seconds = float(output.read_text().split()[-1])
        measure([*command, "print", backend], output)
        answer = Answer.of_changes(printed_changes(output))
    return Usage(job_seconds, process.peak_megabytes), answer
