"""The runs of a round, with their settings and faults. The seed alone decides them."""

import errno
import random
from collections import Counter
from dataclasses import dataclass

from support.faults import KILL, SHORT

CODES = {
    "kill": KILL,
    "power cut": KILL,
    "ENOSPC": errno.ENOSPC,
    "EIO": errno.EIO,
    "failed sync": errno.EIO,
    "short write": SHORT,
}
CRASHES = ("kill", "power cut")
ERRORS = ("ENOSPC", "EIO", "failed sync")


def faults_in(counts: Counter[str]) -> int:
    return sum(counts[kind] for kind in CODES)


@dataclass(frozen=True)
class Fault:
    """Of the file operations that match `only`, lets `after` pass and strikes `times`."""

    kind: str
    only: str
    after: int
    times: int
    waits_for_recovery: bool  # or else it counts from the start of the process

    def __str__(self) -> str:
        since = ", once recovered" * self.waits_for_recovery
        return f"{self.kind} x{self.times} after {self.after} of '{self.only}'{since}"


@dataclass(frozen=True)
class Run:
    settings: dict[str, str]
    once: bool
    pieces: int  # of input: before the start under --once, and else one by one while it runs
    faults: list[Fault]  # each is armed when the one before has struck
    verifies: bool = False
    cut_seed: int = 0

    @property
    def arguments(self) -> list[str]:
        return ["--once"] * self.once + [f"--set={k}={v}" for k, v in self.settings.items()]

    def __str__(self) -> str:
        faults = "".join(f"\n    {fault}" for fault in self.faults)
        return f"run {' '.join(self.arguments)}, with {self.pieces} pieces of input{faults}"


def draw_settings(rng: random.Random) -> dict[str, str]:
    return {
        "workers": rng.choice(["1", "1", "2", "3", "8"]),
        "memory": rng.choice(["128MB", "128MB", "1GB"]),
        "checkpoint_interval": rng.choice(["1ms", "5ms", "40ms", "1h"]),
        "publish_interval": rng.choice(["1ms", "10ms"]),
        "unload_idle_after": rng.choice(["1ms", "1ms", "10min"]),
        "on_persist_error": rng.choice(["retry"] * 7 + ["stop"]),
    }


def draw_fault(rng: random.Random, kind: str, places: list[str], is_first: bool) -> Fault:
    """Most operations are RocksDB's and the changelogs', so some faults aim at other places."""
    verb = {"failed sync": "sync", "short write": "write"}.get(kind, "*")
    place = rng.choice(places) if rng.random() < 0.3 else "*"
    waits = is_first and rng.random() < 0.5
    reach = (60 if is_first else 12) // (1 if place == "*" else 4) // (1 if verb == "*" else 3)
    times = 1 if kind in CRASHES else rng.choice([1, 1, 1, 2, 3])
    return Fault(kind, f"{verb} {place}", rng.randint(0, reach), times, waits)


def draw_run(rng: random.Random, places: list[str]) -> Run:
    """Starting a process costs far more than an error, so a run that stays can get many."""
    once, settings = rng.random() < 0.4, draw_settings(rng)
    stays = not once and settings["on_persist_error"] == "retry"
    count = rng.choice([0, 0, 1, 5, 15, 30] if stays else [0, 0, 1, 2, 4])
    kinds = rng.choices([*ERRORS, "short write"], [3, 3, 3, 1], k=count)
    kinds += rng.choices(CRASHES, weights=[2, 3], k=int(not kinds or rng.random() < 0.85))
    faults = [draw_fault(rng, kind, places, not number) for number, kind in enumerate(kinds)]
    pieces = rng.randint(1, 2) if once else 1 + len(faults) // 2 + rng.randrange(3)
    return Run(settings, once, pieces, faults, rng.random() < 0.1, rng.getrandbits(32))


def draw_stage(rng: random.Random, places: list[str]) -> list[Run]:
    """Runs with faults, and then one without, which must finish all the work."""
    runs = [draw_run(rng, places) for _ in range(rng.randint(4, 12))]
    return [*runs, Run(draw_settings(rng), True, 1, [], True, rng.getrandbits(32))]
