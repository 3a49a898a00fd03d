"""Makes calls as DBOS steps. Prints the seconds that they took, and then each `number,answer`.

Usage: dbos_steps.py DATABASE_URL PORT CALLS PROCESSES THREADS
"""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.client import HTTPConnection

from dbos import DBOS  # type: ignore[import-not-found]

# A workflow costs about as much as a step, so it should have many.
STEPS_PER_WORKFLOW = 100
LAUNCH_SECONDS = 120

database_url = sys.argv[1]
port, calls, processes, threads = map(int, sys.argv[2:])
forking = multiprocessing.get_context("fork")
launching, launched = forking.Lock(), forking.Barrier(processes)
this_thread = threading.local()


@DBOS.step()  # type: ignore[untyped-decorator]
def ask(number: int) -> int:
    if not hasattr(this_thread, "connection"):
        this_thread.connection = HTTPConnection("127.0.0.1", port)
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": f"{DBOS.workflow_id}-{DBOS.step_id}",
    }
    this_thread.connection.request("POST", "/answer", b'{"n":%d}' % number, headers)
    return int(this_thread.connection.getresponse().read())


@DBOS.workflow()  # type: ignore[untyped-decorator]
def ask_all(numbers: range) -> list[str]:
    return [f"{number},{ask(number)}" for number in numbers]


def work(process: int) -> tuple[float, float, list[str]]:
    """When this process's share began and ended, and its lines."""
    config = {
        "name": "bench",
        "system_database_url": database_url,
        "executor_id": str(process),
        "log_level": "ERROR",
        "db_engine_kwargs": {"pool_pre_ping": False},  # saves round trips in every step
    }
    with launching:  # the first one creates the tables
        DBOS(config=config)
        DBOS.launch()
    share = range(process, calls, processes)
    parts = [share[at : at + STEPS_PER_WORKFLOW] for at in range(0, len(share), STEPS_PER_WORKFLOW)]
    launched.wait(LAUNCH_SECONDS)
    start = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        lines = [line for part in pool.map(ask_all, parts) for line in part]
    end = time.monotonic()
    DBOS.destroy()
    return start, end, lines


with ProcessPoolExecutor(processes, forking) as workers:
    starts, ends, shares = zip(*workers.map(work, range(processes)), strict=True)
print(max(ends) - min(starts), *(line for share in shares for line in share), sep="\n")
