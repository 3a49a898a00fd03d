"""What the benchmarks share: the binary, generated input, scratch folders, and option types."""

import argparse
import hashlib
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

SOURCES = Path(__file__).resolve().parent


class BenchmarkError(Exception):
    """A program failed, or gave a wrong answer."""


def positive(text: str) -> int:
    if int(text) <= 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def names_from(choices: Collection[str]) -> dict[str, Any]:
    """Keywords for an option that takes some of `choices`, with commas, and defaults to all."""

    def parse(text: str) -> list[str]:
        names = [] if text == "none" else text.split(",")
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"takes none, or some of {','.join(choices)}")
        return [name for name in choices if name in names]

    return {"type": parse, "default": ",".join(choices), "metavar": "A,B"}


def warm(path: Path) -> None:
    """Brings a file into the page cache."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


class Workspace:
    def __init__(self, build: Path) -> None:
        self.pawl = build.resolve() / "pawl"
        self.filler = build.resolve() / "filler"
        self._generator = build.resolve() / "orders"
        self.cache = build.resolve() / "bench"
        self.cache.mkdir(exist_ok=True)

    def generated(self, name: str, write: Callable[[BinaryIO], object]) -> Path:
        path = self.cache / name
        if not path.exists():
            print(f"generating {name}", flush=True)
            unfinished = path.with_suffix(".unfinished")
            with unfinished.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())  # or the write-back would slow the first run
            unfinished.rename(path)
        return path

    def orders(self, rows: int, accounts: int, file_format: str) -> Path:
        """The reference input as "json" or "csv", generated on first use."""
        suffix = "jsonl" if file_format == "json" else file_format
        command = [str(self._generator), str(rows), str(accounts), "1", file_format]
        return self.generated(
            f"orders-{rows}-{accounts}.{suffix}",
            lambda file: subprocess.run(command, stdout=file, check=True),
        )

    def customers(self, accounts: int) -> Path:
        """One for each account of the orders, in 200 countries and 5 segments."""
        rng = random.Random(1)
        line = b'{"account":"acct-%d","name":"Customer %d","country":"c%d","segment":"s%d"}\n'
        lines = (line % (n, n, rng.randrange(200), rng.randrange(5)) for n in range(accounts))
        return self.generated(f"customers-{accounts}.jsonl", lambda file: file.writelines(lines))

    def packages(self, peer: str) -> Path:
        """The folder of those in PEER-requirements.txt, installed on first use."""
        requirements = SOURCES / f"{peer}-requirements.txt"
        pins = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()
        folder = self.cache / f"{peer}-{pins[:8]}"
        if not folder.exists():
            print(f"installing {peer} from PyPI", flush=True)
            with self.scratch() as scratch:
                pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
                subprocess.run([*pip, "--target", scratch / "new", "-r", requirements], check=True)
                (scratch / "new").rename(folder)
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder beside the build: /tmp may be in memory, where a sync costs nothing."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.cache) as folder:
            yield Path(folder)
