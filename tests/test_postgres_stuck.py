"""A load never looks healthy while it is stuck, and never guesses what a target holds."""

import errno
import os
import re
import shutil
import signal
from contextlib import contextmanager

import pytest

from support.churn import (
    assert_exact,
    create_tables,
    has_problem,
    is_loaded,
    load_of,
    rows_of,
    wait_for_delivery,
    write_pipeline,
)
from support.faults import Faults
from support.pawl import wait_for
from support.postgres import Server, connect

ROWS = 500
OWN_SLOTS = "FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture
def source(pawl, postgres, target):
    create_tables(postgres, ROWS)
    write_pipeline(pawl, postgres, target)
    return postgres


def versions(target):
    """Differs once any row has been written again."""
    return rows_of(target, "SELECT xmin, id FROM items UNION ALL SELECT xmin, kind FROM report")


def assert_stopped_until_forced(pawl, source, target, words):
    source.execute(
        "UPDATE items SET amount = amount + 1 WHERE id < 100; DELETE FROM items WHERE kind = 3"
    )
    before = versions(target)
    assert words in pawl.run_once(expect=1).stderr
    assert has_problem(pawl.status(), "--force")

    process = pawl.start()
    pawl.wait_until(lambda now: has_problem(now, words) and has_problem(now, "pawl reload"))
    assert "--force" in pawl.command("reload", "items", expect=1).stderr
    wait_for(lambda: process.stderr.count(words) >= 2)
    assert pawl.status()["state"] == "stalled"
    assert versions(target) == before

    pawl.command("reload", "items", "--force")
    pawl.wait_until(lambda now: not now["problems"])
    wait_for_delivery(pawl, source)
    assert_exact(pawl, source, target)


def test_a_load_with_undelivered_batches_is_not_complete(pawl, failpoints, source, target):
    failpoints.arm("delivery_written", "fail")
    failpoints.arm("load_ended", "stop", 1)
    pawl.start()
    failpoints.wait("load_ended", 2)
    failpoints.disarm("load_ended")
    pawl.wait_for_rows("SELECT notes FROM note_totals", [("200",)])
    pawl.stop()

    status = pawl.status()
    assert load_of(status) == {"rows": ROWS, "estimated_rows": ROWS, "complete": False}
    assert all(sink["staged_batches"] and not sink["delivered_batches"] for sink in status["sinks"])
    pawl.start()
    assert not is_loaded(pawl.wait_until(lambda now: has_problem(now, "cannot deliver")))
    failpoints.disarm("delivery_written")
    assert pawl.wait_until(is_loaded)["state"] == "running"
    assert_exact(pawl, source, target)


def test_a_load_that_no_checkpoint_holds_is_not_complete(pawl, failpoints, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pawl.pipeline(f"CREATE TABLE t () WITH (connector = 'postgres', url = '{postgres.url}')")
    failpoints.arm("checkpoint_written", "stop", 1)
    pawl.start()
    pawl.wait_for_rows("TABLE t", [("1",)])
    status = pawl.status()
    assert (status["state"], load_of(status, "t")["complete"]) == ("loading", False)
    failpoints.disarm("checkpoint_written")
    pawl.wait_until(is_loaded)


@pytest.mark.parametrize("passes", [2, ROWS // 100])
def test_a_batch_that_is_lost_never_completes_the_load(pawl, failpoints, source, target, passes):
    """The last one is empty."""
    failpoints.arm("batch_read", "fail", passes)
    pawl.start()
    failpoints.wait("batch_read", passes + 4)
    status = pawl.wait_until(lambda now: has_problem(now, 'cannot load "items"'))
    assert (load_of(status)["rows"], load_of(status)["complete"]) == (100 * passes, False)
    failpoints.disarm("batch_read")
    assert load_of(pawl.wait_until(is_loaded))["rows"] == ROWS
    assert_exact(pawl, source, target)


def test_a_slow_batch_is_left_alone_and_read_once(pawl, failpoints, source, target):
    failpoints.arm("batch_read", "stop", 2)
    pawl.start()
    failpoints.wait("batch_read", 3)
    failpoints.arm("reconciler_pass", "stop", 1000000)
    failpoints.wait("reconciler_pass", 50)
    failpoints.arm("stream_started", "stop", 1000000)
    source.execute(f"SELECT pg_terminate_backend(active_pid, 10000) {OWN_SLOTS}")
    failpoints.wait("stream_started")
    failpoints.arm("reconciler_pass", "stop", 1000000)
    failpoints.wait("reconciler_pass", 10)
    status = pawl.wait_until(lambda now: not now["problems"])
    assert (status["state"], load_of(status)["rows"]) == ("loading", 200)
    assert load_of(status)["estimated_rows"] > 200
    assert (failpoints.folder / "batch_read.reached").stat().st_size == 3

    failpoints.disarm("batch_read")
    assert pawl.wait_until(is_loaded)["sources"][0]["records"] == ROWS
    assert_exact(pawl, source, target)
    pawl.stop()
    inserted = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relid = 'items'::regclass"
    assert wait_for(lambda: (count := target.value(inserted)) >= ROWS and count) == ROWS


def test_the_state_of_a_load_does_not_grow_with_its_batches(pawl, failpoints, postgres):
    """A pass of the reconciler has nothing to look at but that state."""
    postgres.execute(
        "CREATE TABLE t AS SELECT generate_series(1, 3001) id; ALTER TABLE t ADD PRIMARY KEY (id)"
    )
    pawl.pipeline(f"""SET checkpoint_interval = '20ms';
        CREATE TABLE t () WITH (connector = 'postgres', url = '{postgres.url}', batch_rows = 1)""")
    sizes = []
    for done, batches in ((0, 100), (100, 3000)):
        failpoints.arm("batch_read", "fail", batches - done)
        pawl.start()
        pawl.wait_until(lambda now, batches=batches: load_of(now, "t")["rows"] == batches)
        pawl.stop()
        sizes.append((pawl.state / "checkpoint").stat().st_size)
    assert sizes[1] < sizes[0] + 16


def test_a_reload_starts_its_counters_at_zero_while_other_tables_stay_live(
    pawl, failpoints, source, target
):
    pawl.start()
    pawl.wait_until(is_loaded)
    failpoints.arm("batch_read", "stop")
    pawl.command("reload", "items", "--force")
    failpoints.wait("batch_read")
    status = pawl.wait_until(lambda now: load_of(now)["rows"] == 0)
    assert (status["state"], load_of(status)["complete"]) == ("loading", False)
    source.execute("INSERT INTO notes VALUES (99, 'live'); DELETE FROM items WHERE id > 4000")
    wait_for(lambda: target.value("SELECT count(*) FROM notes WHERE number = 99"))
    assert target.value("SELECT count(*) FROM items") == ROWS
    failpoints.disarm("batch_read")
    wait_for_delivery(pawl, source)
    assert_exact(pawl, source, target)


@pytest.mark.parametrize("operation", ["remove reloads/*", "sync reloads"])
def test_a_reload_that_cannot_be_struck_off_stalls_and_is_done_once(
    pawl, source, target, operation
):
    faults = Faults(pawl)
    pawl.start(env=faults.env)
    pawl.wait_until(is_loaded)
    faults.arm(errno.EIO, only=operation)
    pawl.command("reload", "items", "--force")
    assert pawl.wait_until(lambda now: has_problem(now, "/reloads"))["state"] == "stalled"
    faults.clear()
    pawl.wait_until(lambda now: not now["problems"])
    wait_for_delivery(pawl, source)
    assert pawl.stop().stderr.count('loading "items" again') == 1
    assert not list((pawl.state / "reloads").iterdir())
    assert_exact(pawl, source, target)


def test_once_fails_for_a_load_that_it_gave_up_on(pawl, failpoints, source):
    """Even if the cause has passed by the time that the run has ended."""
    source.execute("CREATE ROLE loader LOGIN REPLICATION PASSWORD 'x' IN ROLE postgres")
    name = source.value("SELECT current_database()")
    url = re.sub(r"//.*@", "//loader:x@", source.url)
    pawl.pipeline(f"CREATE TABLE items () WITH (connector = 'postgres', url = '{url}')")
    failpoints.arm("load_begun", "stop")
    once = pawl.spawn("run", "pipeline.sql", "--once", "--set", "checkpoint_interval=1h")
    failpoints.wait("load_begun")
    failpoints.arm("checkpoint_written", "stop")
    source.execute("ALTER ROLE loader PASSWORD 'y'")
    failpoints.disarm("load_begun")
    failpoints.wait("checkpoint_written")
    source.execute("ALTER ROLE loader PASSWORD 'x'")
    wait_for(lambda: "this has passed" in once.stderr)
    failpoints.disarm("checkpoint_written")
    assert name in once.wait(expect=1).stderr.splitlines()[-2]


def test_a_lost_slot(pawl, source, target):
    pawl.run_once()
    wait_for(lambda: not source.value(f"SELECT active {OWN_SLOTS}"))
    source.execute(f"SELECT pg_drop_replication_slot(slot_name) {OWN_SLOTS}")
    source.execute("DELETE FROM notes WHERE number < 10")
    assert_stopped_until_forced(pawl, source, target, "slot is gone")


def test_a_restored_state_directory(pawl, source, target):
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "backup")
    source.execute("DELETE FROM items WHERE id > 2000")
    pawl.run_once()
    shutil.rmtree(pawl.state)
    (pawl.folder / "backup").rename(pawl.state)
    assert_stopped_until_forced(pawl, source, target, "restored from a backup")


def test_a_restored_target(pawl, postgres_server, source, target):
    name = target.value("SELECT current_database()")

    def replace(old, new):
        target.connection.close()
        with connect(postgres_server.url("postgres")) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {new} WITH (FORCE)")
            admin.execute(f"CREATE DATABASE {new} TEMPLATE {old}")
        target.reconnect()

    pawl.run_once()
    replace(name, f"{name}_backup")
    source.execute("DELETE FROM items WHERE kind = 1")
    pawl.run_once()
    replace(f"{name}_backup", name)
    assert_stopped_until_forced(pawl, source, target, "target was restored")


@pytest.mark.parametrize("later_wal", [0, 100000])
def test_a_source_that_was_restored_with_its_slot(pawl, target, later_wal):
    """Its new history may be shorter or longer than the one that Pawl has followed."""
    with Server() as server, server.database() as source:
        create_tables(source, ROWS)
        write_pipeline(pawl, source, target)
        pawl.run_once()
        server.stop()
        (server.folder / "data").rename(server.folder / "backup")
        server.copy_data("backup")
        server.start()
        source.reconnect()
        source.execute("INSERT INTO notes SELECT i, 'lost' FROM generate_series(1, 20000) i")
        source.execute("DELETE FROM notes WHERE number > 60")
        pawl.run_once()
        server.stop()
        server.copy_data("backup")
        server.start()
        source.reconnect()
        source.execute(f"CREATE TABLE other AS SELECT generate_series(1, {later_wal})")
        assert_stopped_until_forced(pawl, source, target, "restored from a backup")


def test_a_copy_of_the_state_directory_cannot_take_over(pawl, failpoints, source, target):
    failpoints.arm("batch_read", "stop", 2)
    original = pawl.start()
    pawl.wait_until(
        lambda now: load_of(now)["rows"] == 200 and now["sinks"][0]["delivered_batches"]
    )
    copy = pawl.another("copy")
    original.popen.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, original.pid, os.WSTOPPED)
    shutil.copytree(pawl.state, copy.state, ignore=shutil.ignore_patterns("control"))
    write_pipeline(copy, source, target)
    assert "a copy of this state directory is running" in copy.run_once(expect=1).stderr
    copy.start()
    status = copy.wait_until(lambda now: len(now["problems"]) == 2)
    assert has_problem(status, "has the slot")
    assert has_problem(status, "cannot deliver")

    original.popen.send_signal(signal.SIGCONT)
    failpoints.disarm("batch_read")
    wait_for_delivery(pawl, source)
    assert_exact(pawl, source, target)
    assert load_of(copy.status())["rows"] <= 200


@contextmanager
def paused(processes):
    for process in processes:
        os.kill(process, signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            os.kill(process, signal.SIGCONT)


def test_sessions_that_a_dead_run_left_are_waited_for(pawl, source, target):
    pawl.start()
    pawl.wait_until(is_loaded)
    sessions = source.execute(
        "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'pawl %'"
    ).fetchall()
    # Stopped, the test server's own processes cannot notice that their client has gone.
    with paused([pid for (pid,) in sessions]):
        pawl.kill()
        once = pawl.spawn("run", "pipeline.sql", "--once")
        wait_for(lambda: "earlier session" in once.stderr and "cannot deliver" in once.stderr)
    once.wait()
    source.execute("DELETE FROM items WHERE kind = 2")
    pawl.run_once()
    assert_exact(pawl, source, target)
