"""Installs Kafka Streams, and runs the reference job on it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.topics import Job, Processor
from bench.workspace import SOURCES, Workspace

VERSION = "4.1.0"  # the broker's, in scripts/need-kafka
# Megabytes of heap and of record cache. A larger heap than it needs would count against it.
MEMORY = {"few": (512, 64), "many": (2048, 512)}


def install(workspace: Workspace) -> Path:
    """Returns the folder of the jars."""
    folder = workspace.cache / f"kafka-streams-{VERSION}"
    if not folder.exists():
        print(f"installing Kafka Streams {VERSION} from Maven Central", flush=True)
        with workspace.scratch() as scratch:
            maven = ["mvn", "--batch-mode", "--quiet", "--file", f"{SOURCES}/streams-pom.xml"]
            maven += [f"-Dkafka.version={VERSION}", f"-DoutputDirectory={scratch}/jars"]
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
            subprocess.run([*maven, goal], check=True)
            (scratch / "jars").rename(folder)
    return folder


@contextmanager
def running(workspace: Workspace, job: Job, case: str) -> Iterator[Processor]:
    jars = f"{install(workspace)}/*"
    heap, cache = MEMORY[case]
    with workspace.scratch() as scratch:
        compile_job = ["javac", "-proc:none", "-cp", jars, "-d", str(scratch)]
        subprocess.run([*compile_job, SOURCES / "StreamsTotals.java"], check=True)
        command = ["java", f"-Xmx{heap}m", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={scratch}"]
        command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars}:{scratch}"]
        command += ["StreamsTotals", job.kafka.brokers, job.orders, job.totals]
        command += [f"{scratch}/state", str(cache)]
        with (
            (scratch / "log").open("wb") as log,
            subprocess.Popen(command, stderr=log) as process,
        ):
            try:
                yield Processor(process, scratch)
            finally:
                process.terminate()
