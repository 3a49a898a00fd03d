"""Python programs that start other processes, or that exit while calls are due."""

import os
import signal
from contextlib import suppress

import pytest

from support.pawl import wait_for
from support.python import spawn_script


@pytest.fixture(autouse=True)
def pipeline(pawl):
    pawl.pipeline("""
        CREATE TABLE t (k int) WITH (connector = 'app');
        CREATE TABLE said (what text) WITH (handler = 'say', input = 't', key = 'k');""")


def test_a_subprocess_blocks_only_the_signals_that_the_program_does(pawl):
    spawn_script(
        pawl,
        """
        import pathlib, signal, subprocess
        import pawl

        def blocked_in_child():
            with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
                status = pathlib.Path(f"/proc/{child.pid}/status").read_text()
            return str(int(status.split("SigBlk:")[1].split()[0], 16))

        @pawl.handler
        def say(context, row):
            context.emit(blocked_in_child())
            context.emit(context.call(blocked_in_child))

        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])
        pipeline = pawl.Pipeline("pipeline.sql", handlers=[say])
        with pipeline.start() as run:
            run.feed("t").push([1])
            next(pipeline.tail("said", from_start=True))
        """,
    ).wait()
    assert pawl.query("TABLE said") == [(str(1 << signal.SIGUSR1 - 1),)] * 2


FORKER = """
    import os, pathlib, signal, sys
    import pawl

    def busy_threads():
        try:
            stats = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
        except OSError:
            return sys.maxsize
        return sum(not stat.rpartition(") ")[2].startswith("S") for stat in stats)

    def fork():
        # AddressSanitizer's malloc stays locked in the child, if another thread was inside it.
        while busy_threads() > 1:
            os.sched_yield()
        return os.fork()

    @pawl.handler
    def say(context, row):
        context.emit(row.k)

    pipeline = pawl.Pipeline("pipeline.sql", handlers=[say])
"""


def test_a_forked_child_leaves_the_run_to_its_parent(pawl):
    program = """
    tester = pawl.Tester(open("pipeline.sql").read(), handlers=[say])
    with pipeline.start() as run:
        feed = run.feed("t")
        feed.push([1])
        if not fork():
            for use in (lambda: feed.push([9]), feed.flush, run.wait, run.stop):
                try:
                    use()
                except pawl.InvalidError as error:
                    print(error.message)
            sys.exit()
        assert os.wait()[1] == 0
        feed.push([2])
    tester.push("t", {"k": 3})
    assert tester.query("TABLE said") == [("3",)]
    """
    assert spawn_script(pawl, FORKER + program).wait().stdout.count("was forked from") == 4
    assert pawl.query("SELECT * FROM said ORDER BY 1") == [("1",), ("2",)]


def test_a_forked_child_keeps_neither_the_state_nor_the_port(pawl):
    program = """
    run = pipeline.start(listen=0)
    if not fork():
        print(os.getpid(), run.url.split(":")[2].strip("/"))
    signal.pause()
    """
    parent = spawn_script(pawl, FORKER + program)
    wait_for(lambda: parent.stdout.endswith("\n"), lambda: parent.stderr)
    child, port = parent.stdout.split()
    try:
        parent.kill()
        assert pawl.status()["state"] == "stopped"
        spawn_script(pawl, f"{FORKER}    pipeline.run(once=True, listen={port})").wait()
    finally:
        with suppress(ProcessLookupError):
            os.kill(int(child), signal.SIGKILL)


def test_a_call_that_the_programs_exit_breaks_is_made_by_the_next_run(pawl):
    program = """
        import asyncio, atexit, sys, threading
        import pawl

        has_begun, may_go_on = threading.Event(), threading.Event()

        async def ask():
            has_begun.set()
            may_go_on.wait()
            return await asyncio.to_thread(str.upper, "yes")

        @pawl.handler
        def say(context, row):
            try:
                context.emit(context.call(ask))
            except pawl.CallError as error:
                context.emit(error.message)

        pipeline = pawl.Pipeline("pipeline.sql", handlers=[say])
        if sys.argv[1] == "first":
            pipeline.start().feed("t").push([1])
            has_begun.wait()
            atexit.register(may_go_on.set)
        else:
            may_go_on.set()
            pipeline.run(once=True)
        """
    for turn in ("first", "second"):
        spawn_script(pawl, program, turn).wait()
    assert pawl.query("TABLE said") == [("YES",)]
