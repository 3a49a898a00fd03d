"""Plays rounds until enough faults have struck, and prints how many of each kind."""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from multiprocessing.util import Finalize
from pathlib import Path

from support.pawl import Pawl
from support.postgres import Server
from torture.round import Round
from torture.runner import IN_RECOVERY
from torture.schedule import CODES, faults_in

servers: list[Server] = []


def start_server() -> None:
    """Each job has its own, since a replication slot reads all of its server's WAL."""
    server = Server(autovacuum="off", shared_buffers="32MB").__enter__()
    Finalize(server, server.__exit__, exitpriority=0)
    servers.append(server)


def play(seed: int) -> tuple[Counter[str], str]:
    """Gives the counts of a round that passes, or the report of one that fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"pawl-torture-{seed}-"))
    game = Round(seed, Pawl(folder), servers[0])
    try:
        game.play()
    except Exception:
        return Counter(failures=1), traceback.format_exc()
    shutil.rmtree(folder)
    return game.counts, ""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="torture", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="how many must strike")
    parser.add_argument("--seed", type=int, help="of the first round; the next have the next")
    parser.add_argument("--rounds", type=int, help="at most")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="to start rounds for")
    parser.add_argument("--jobs", type=int, default=2 * len(os.sched_getaffinity(0)))
    parser.add_argument("--failures", type=int, default=1, help="how many rounds may fail")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    first = random.randrange(2**32) if options.seed is None else options.seed
    seeds = itertools.islice(itertools.count(first), options.rounds)
    deadline = time.monotonic() + 60 * options.minutes
    jobs = min(options.jobs, options.rounds or options.jobs)
    counts: Counter[str] = Counter()
    print(f"the first seed is {first}", flush=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), start_server) as pool:
        playing = {pool.submit(play, seed) for seed in itertools.islice(seeds, jobs)}
        while playing:
            ended, playing = wait(playing, return_when=FIRST_COMPLETED)
            for more, report in (future.result() for future in ended):
                counts += more
                progress = f"{faults_in(counts):,} faults in {counts['rounds']:,} rounds"
                print(report or progress, flush=True)
            goes_on = faults_in(counts) < options.faults and counts["failures"] < options.failures
            if goes_on and time.monotonic() < deadline:
                playing |= {pool.submit(play, seed) for seed in itertools.islice(seeds, len(ended))}
    print(f"\n{faults_in(counts):>9,} faults survived")
    for name in (*CODES, IN_RECOVERY, "runs", "rounds", "calls", "rows compared", "failures"):
        print(f"{counts[name]:>9,} {name}")
    return int(counts["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
