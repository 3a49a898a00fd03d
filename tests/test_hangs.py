"""Work that neither ends nor fails. Failpoints stand in for the time that it takes to notice."""

import pytest

from support.calls import RESULTS, SOURCE, VIEW, add_texts, results
from support.pawl import wait_for
from support.web import Site


@pytest.fixture(autouse=True)
def pipeline(pawl, service):
    pawl.pipeline("SET checkpoint_interval = '20ms';" + SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")


@pytest.mark.parametrize(
    ("place", "what"),
    [
        ("checkpoint_captured", "a checkpoint"),
        ("checkpoint_written", "a checkpoint"),
        ("checkpoint_committed", "a checkpoint"),
        ("publish", "a changelog"),
        ("journal_write", "the journal of calls"),
    ],
)
def test_a_write_that_hangs_is_a_problem_until_it_ends(pawl, failpoints, place, what):
    message = f"writing {what} has taken over half a minute"
    site = Site.start(pawl)
    pawl.wait_until(lambda status: status["state"] == "running")
    pawl.wait_for_rows(RESULTS, [("A",)])
    failpoints.arm(place, "stop")
    add_texts(pawl, "b", first_id=1)
    failpoints.wait(place)
    assert pawl.status()["problems"] == []
    failpoints.arm("patience_left", "fail")
    wait_for(lambda: site.get("/healthz").text.startswith(f"stalled\n{message}"))
    assert site.get("/healthz").code == 503
    assert message in pawl.command("status", expect=3).stdout
    failpoints.disarm(place)
    pawl.wait_until(lambda status: status["state"] == "running" and not status["problems"])
    wait_for(lambda: site.get("/healthz").code == 200 and results(pawl) == ["A", "B"])
    assert "this has passed: writing" in pawl.stop().stderr


def test_it_is_logged_though_nobody_looks(pawl, failpoints):
    pawl.pipeline(SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t;")
    pawl.run_once()
    add_texts(pawl, "b")
    failpoints.arm("checkpoint_written", "stop")
    run = pawl.spawn("run", "pipeline.sql", "--once")
    failpoints.wait("checkpoint_written")
    failpoints.arm("patience_left", "fail")
    wait_for(lambda: "warning: writing a checkpoint has taken" in run.stderr)
    failpoints.disarm("checkpoint_written")
    run.wait()
    assert pawl.query("TABLE v") == [("2",)]


def test_health_fails_when_recovery_or_the_status_takes_too_long(pawl, failpoints):
    pawl.pipeline(SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t;")
    pawl.start("--set", "checkpoint_interval=1h")
    pawl.wait_for_records(1)
    pawl.kill()
    failpoints.arm("undo_published", "stop")
    site = Site.start(pawl)
    failpoints.wait("undo_published")
    assert site.get("/healthz").code == 200
    failpoints.arm("health_is_fresh", "fail")
    reply = site.get("/healthz")
    assert (reply.code, reply.text) == (503, "stalled\nrecovery has taken over ten minutes\n")
    failpoints.disarm("undo_published")
    site.wait_until(lambda status: status["state"] == "running")
    reply = site.get("/healthz")
    assert reply.code == 503 and "has stopped giving its status" in reply.text
    failpoints.disarm("health_is_fresh")
    assert site.get("/healthz").code == 200
