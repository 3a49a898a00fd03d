"""Figures beside their targets."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None

    def verdict(self) -> str:
        if self.least is not None:
            met, target = self.value >= self.least, f"at least {self.least:g}"
        elif self.most is not None:
            met, target = self.value <= self.most, f"at most {self.most:g}"
        else:
            return ""
        return f"{'met' if met else 'MISSED':<6}  {target} {self.unit}"


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    load = os.getloadavg()[0]
    return f"{cores} cores of {model[1] if model else platform.machine()}, load average {load:.1f}"


def print_results(results: Sequence[Result], rows: int) -> None:
    print(f"\nResults for {rows:,} rows of input (the targets are set for 10 million)")
    for result in results:
        line = f"  {result.name:<44} {result.value:>8.2f} {result.unit:<5}  {result.verdict()}"
        print(line.rstrip())
