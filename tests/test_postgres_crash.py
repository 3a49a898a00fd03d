"""A load and the changes after it stay exact through kills, restarts and dropped connections."""

import random
import re

import pytest

from support.churn import (
    Churn,
    assert_exact,
    create_tables,
    has_problem,
    is_loaded,
    load_of,
    wait_for_delivery,
    write_pipeline,
)
from support.postgres import Server

ROWS = 1500


@pytest.mark.parametrize(
    ("stage", "passes"),
    [
        ("checkpoint_written", 0),
        ("publication_created", 0),
        ("slot_created", 0),
        ("stream_started", 0),
        ("load_begun", 0),
        ("batch_read", 7),
        ("batch_read", 13),
        ("delivery_begun", 1),
        ("delivery_written", 1),
        ("delivery_committed", 1),
        ("marker_due", 0),
        ("marker_written", 0),
        ("marker_arrived", 0),
        ("spool_replayed", 0),
        ("mirror_swept", 0),
        ("load_ended", 0),
        ("load_ended", 1),
    ],
)
@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_kill_at_each_stage(
    pawl, failpoints, postgres, target, seed, stage, passes, is_checkpointed
):
    """The kill comes at once, or after the stage was held while checkpoints and changes went on."""
    create_tables(postgres, ROWS)
    write_pipeline(pawl, postgres, target)
    with Churn(postgres, seed, ROWS) as churn:
        failpoints.arm(stage, "stop" if is_checkpointed else "kill", passes)
        if stage == "spool_replayed":
            failpoints.arm("batch_read", "stop")
        pawl.start(wait=False)
        if stage == "spool_replayed":
            failpoints.wait("batch_read")
            churn.wait_for_commits(20)
            failpoints.disarm("batch_read")
        failpoints.wait(stage, passes + 1)
        churn.wait_for_commits(20)
        pawl.kill()
        failpoints.disarm(stage)
        pawl.start()
        pawl.wait_until(is_loaded)
    wait_for_delivery(pawl, postgres)
    assert_exact(pawl, postgres, target)
    assert postgres.value("SELECT count(*) FROM pg_publication") == 1
    pawl.verify()


def test_a_hundred_kills(pawl, failpoints, postgres, target, seed, rounds):
    """Most come during a load, since a table is loaded again whenever both are complete."""
    draw = random.Random(seed)
    create_tables(postgres, ROWS)
    write_pipeline(pawl, postgres, target, batch_rows=20)
    places = {
        "batch_read": 25,
        "step_released": 25,
        "checkpoint_written": 4,
        "checkpoint_committed": 4,
        "delivery_written": 3,
        "delivery_committed": 3,
        "reconciler_pass": 40,
    }
    status = None
    with Churn(postgres, seed, ROWS):
        for _ in range(100 * rounds):
            is_copying = status is None or 0 < load_of(status)["rows"] < ROWS / 2
            place = draw.choice(list(places)[0 if is_copying else 1 :])
            passes = draw.randrange(places[place])
            if status and is_loaded(status) and draw.random() < 0.3:
                pawl.command("reload", draw.choice(["items", "notes"]), "--force")
            failpoints.arm(place, "kill", passes)
            failpoints.arm("load_ended", "kill", draw.randrange(3))
            pawl.start(wait=False).wait(expect=-9)
            failpoints.disarm(place)
            failpoints.disarm("load_ended")
            # There is no status until the very first checkpoint is committed.
            if status or (place, passes) != ("checkpoint_written", 0):
                status = pawl.status()
    pawl.run_once()
    assert_exact(pawl, postgres, target)
    pawl.verify()


def test_a_restart_reads_on_from_the_last_checkpoint(pawl, failpoints, target):
    with Server(log_statement="all") as server, server.database() as source:
        create_tables(source, ROWS)
        write_pipeline(pawl, source, target)
        failpoints.arm("batch_read", "stop", 9)
        pawl.start()
        checkpoint = pawl.wait_until(lambda now: load_of(now)["rows"] == 900)["checkpoint"]["id"]
        source.execute("INSERT INTO notes VALUES (1, 'to have one more checkpoint')")
        pawl.wait_until(lambda now: now["checkpoint"]["id"] > checkpoint)
        source.execute("INSERT INTO notes VALUES (2, 'and another')")
        pawl.wait_until(lambda now: now["checkpoint"]["id"] > checkpoint + 1)
        pawl.kill()
        failpoints.disarm("batch_read")
        seen = len(server.log.read_text())

        pawl.run_once()
        batches = re.findall(
            r"COPY \(SELECT .* FROM ONLY public.items (.*)", server.log.read_text()[seen:]
        )
        cursors = [int(re.findall(r"> \('(\d+)'", batch)[0]) for batch in batches]
        assert cursors == list(range(9000, 10 * ROWS + 1, 1000))
        assert load_of(pawl.status()) == {"rows": ROWS, "estimated_rows": ROWS, "complete": True}
        assert_exact(pawl, source, target)


@pytest.mark.parametrize("newest", [False, True])
def test_servers_restart_and_drop_connections(pawl, failpoints, seed, newest):
    with (
        Server(newest) as source_server,
        Server(newest) as target_server,
        source_server.database() as source,
        target_server.database() as target,
    ):
        create_tables(source, ROWS)
        write_pipeline(pawl, source, target)

        def upset(server, database, how):
            if how == "drop":
                database.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE application_name LIKE 'pawl %'"
                )
                return
            server.stop(crash=how == "crash")
            port = re.findall(r":\d+/", database.url)[0]
            pawl.wait_until(lambda now: now["state"] == "stalled" and has_problem(now, port))
            server.start()
            database.reconnect()

        def upset_both(is_loading):
            for how in ("drop", "restart", "crash"):
                for server, database in ((source_server, source), (target_server, target)):
                    churn.wait_for_commits(5)
                    upset(server, database, how)
                    if is_loading:
                        failpoints.arm("batch_read", "fail", 1)
                        failpoints.wait("batch_read", 2)

        with Churn(source, seed, ROWS) as churn:
            failpoints.arm("batch_read", "fail", 1)
            pawl.start()
            failpoints.wait("batch_read", 2)
            upset_both(is_loading=True)
            assert not is_loaded(pawl.status())
            failpoints.disarm("batch_read")
            pawl.wait_until(is_loaded)
            upset_both(is_loading=False)
        wait_for_delivery(pawl, source)
        pawl.wait_until(lambda now: now["state"] == "running" and not now["problems"])
        assert_exact(pawl, source, target)

        said = pawl.stop().stderr + str(pawl.status())
        stored = b"".join(path.read_bytes() for path in pawl.state.rglob("*") if path.is_file())
        for password in (source_server.password, target_server.password):
            assert password not in said
            assert password.encode() not in stored


def test_a_row_that_moves_past_the_cursor_keeps_its_large_value(pawl, failpoints, postgres, target):
    create_tables(postgres, ROWS)
    write_pipeline(pawl, postgres, target)
    failpoints.arm("batch_read", "stop", 2)
    failpoints.arm("marker_written", "stop")
    pawl.start()
    failpoints.wait("batch_read", 3)
    postgres.execute("UPDATE items SET id = 1 WHERE id = 9000")
    postgres.execute(
        "UPDATE items SET id = 2 WHERE id = 9030; UPDATE items SET id = 3 WHERE id = 2"
    )
    failpoints.disarm("batch_read")
    failpoints.wait("marker_written")
    postgres.execute("UPDATE items SET id = 4 WHERE id = 3")
    failpoints.disarm("marker_written")
    wait_for_delivery(pawl, postgres)
    assert target.value("SELECT count(body) FROM items WHERE id < 10") == 2
    assert_exact(pawl, postgres, target)


def test_changes_behind_the_marker_outlast_a_lost_connection(pawl, failpoints, postgres, target):
    create_tables(postgres, 10)
    write_pipeline(pawl, postgres, target)
    failpoints.arm("marker_arrived", "stop")
    pawl.start()
    failpoints.wait("marker_arrived")
    postgres.execute("UPDATE items SET amount = 0; INSERT INTO items VALUES (1, 1, 1)")
    postgres.execute(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
        " WHERE application_name LIKE 'pawl %' AND datname = current_database()"
    )
    failpoints.disarm("marker_arrived")
    wait_for_delivery(pawl, postgres)
    assert_exact(pawl, postgres, target)
