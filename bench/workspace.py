"""What the benchmarks share: the binary, generated input, scratch folders, and option types."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
        self._generator = build.resolve() / "orders"
        self.cache = build.resolve() / "bench"
        self.cache.mkdir(exist_ok=True)

    def orders(self, rows: int, accounts: int, file_format: str) -> Path:
        """The reference input as "json" or "csv", generated on first use."""
        suffix = "jsonl" if file_format == "json" else file_format
        path = self.cache / f"orders-{rows}-{accounts}.{suffix}"
        if not path.exists():
            print(f"generating {path.name}", flush=True)
            unfinished = path.with_suffix(".unfinished")
            with unfinished.open("wb") as file:
                command = [str(self._generator), str(rows), str(accounts), "1", file_format]
                subprocess.run(command, stdout=file, check=True)
                os.fsync(file.fileno())  # or the write-back would slow the first run
            unfinished.rename(path)
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder beside the build: /tmp may be in memory, where a sync costs nothing."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.cache) as folder:
            yield Path(folder)
