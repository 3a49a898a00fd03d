"""`pawl backup`, and what a restored copy does."""

import errno
import random
import re
import shutil

import pytest

from support import files, orders
from support.calls import SOURCE, VIEW, add_texts, results
from support.changelog import Follower
from support.faults import Faults
from support.pawl import Pawl
from support.targets import rows_of

NUMBERS = "CREATE TABLE t (n int) WITH (connector = 'file', path = 't.jsonl');"


def back_up(pawl: Pawl, name: str = "backup") -> None:
    assert "has a copy of checkpoint" in pawl.command("backup", name).stdout
    pawl.command("verify", "--state", name)


def restore(pawl: Pawl, name: str = "backup") -> None:
    shutil.rmtree(pawl.state)
    shutil.copytree(pawl.folder / name, pawl.state)


def count_events(pawl: Pawl, ids: range, file: str = "in/a.jsonl") -> None:
    files.define(pawl, "in")
    pawl.append(file, files.json_lines(ids))
    pawl.run_once()


def test_copies_of_a_busy_pipeline_resume_exactly(pawl, seed, rounds):
    rng, given = random.Random(seed), []
    pawl.pipeline("SET checkpoint_interval = '5ms';" + orders.PIPELINE)
    pawl.write("orders.jsonl", "")
    pawl.start()
    names = [f"backup-{number}" for number in range(4 * rounds)]
    for name in names:
        backup = pawl.spawn("backup", name)
        while backup.running:
            more = orders.random_orders(rng, len(given), 2, 300)
            given += more
            pawl.append("orders.jsonl", orders.as_lines(more))
            pawl.status()
        backup.wait()
        if rng.random() < 0.3:
            pawl.kill()
            pawl.start(wait=False)
    pawl.kill()
    back_up(pawl, "crashed")
    for name in [*names, "crashed"]:
        restore(pawl, name)
        pawl.run_once()
        assert orders.read_tables(pawl) == orders.expected_tables(given)
        Follower(pawl, "totals").assert_equals_table()
        pawl.verify()


@pytest.mark.parametrize(
    ("stage", "count"),
    [("checkpoint_written", 10), ("checkpoint_committed", 20), ("checkpoint_applied", 20)],
)
def test_a_copy_in_the_middle_of_a_checkpoint_has_the_last_commit(pawl, failpoints, stage, count):
    count_events(pawl, range(10))
    pawl.append("in/a.jsonl", files.json_lines(range(10, 20)))
    failpoints.arm(stage, "stop")
    pawl.start("--set=checkpoint_interval=50ms")
    failpoints.wait(stage)
    back_up(pawl, "running")
    pawl.kill()
    failpoints.disarm(stage)
    back_up(pawl, "crashed")
    for name in ("running", "crashed"):
        restore(pawl, name)
        assert pawl.query(files.TOTALS) == files.totals_of(range(count))
        files.run_and_expect(pawl, range(20))


def test_retention_waits_for_a_backup(pawl, failpoints):
    pawl.pipeline(f"""SET checkpoint_interval = '10ms'; {NUMBERS}
        CREATE MATERIALIZED VIEW v WITH (changelog_retention = '1kB') AS SELECT n FROM t;""")
    pawl.write("t.jsonl", '{"n": 1}\n')
    pawl.run_once()
    first_segment = pawl.largest_segment()
    failpoints.arm("backup_stored", "stop")
    backup = pawl.spawn("backup", "backup")
    failpoints.wait("backup_stored")
    for _ in range(3):
        pawl.append("t.jsonl", '{"n": 1}\n' * 20000)
        pawl.run_once()
    failpoints.disarm("backup_stored")
    backup.wait()
    pawl.append("t.jsonl", '{"n": 1}\n')
    pawl.run_once()
    assert not first_segment.exists()
    restore(pawl)
    assert pawl.query("SELECT count(*) FROM v") == [("1",)]
    pawl.run_once()
    assert pawl.query("SELECT count(*) FROM v") == [("60002",)]


def test_targets_that_are_refused(pawl):
    assert "no pipeline has run" in pawl.command("backup", "early", expect=1).stderr
    assert list(pawl.folder.iterdir()) == []
    count_events(pawl, range(3))
    kept = pawl.write("used/notes.txt", "mine")
    for target in ("used", kept):
        assert "is not an empty folder" in pawl.command("backup", target, expect=2).stderr
    assert list(kept.parent.iterdir()) == [kept]
    for target in (pawl.state, pawl.state / "new/deeper"):
        assert "inside the state directory" in pawl.command("backup", target, expect=2).stderr
    (pawl.folder / "empty").mkdir()
    back_up(pawl, "empty")
    assert "is not an empty folder" in pawl.command("backup", "empty", expect=2).stderr


@pytest.mark.parametrize("stage", ["backup_begun", "backup_stored", "backup_moved"])
def test_an_interrupted_backup_never_looks_whole(pawl, failpoints, stage):
    count_events(pawl, range(3))
    failpoints.arm(stage, "fail")
    pawl.command("backup", "failed", expect=1)
    assert not (pawl.folder / "failed").exists()
    failpoints.arm(stage, "kill")
    pawl.command("backup", "killed", expect=-9)
    for command in (["verify"], ["query", files.TOTALS], ["run", "pipeline.sql", "--once"]):
        refusal = pawl.command(*command, "--state", "killed", expect=1)
        assert "a backup that was not finished" in refusal.stderr


def test_everything_is_synced_before_the_record_appears(pawl):
    count_events(pawl, range(3))
    copy = pawl.another("copy")
    faults = Faults(copy)
    faults.arm(errno.ENOSPC, only="nothing")
    pawl.command("backup", copy.state, env=faults.env)
    journal = faults.journal()
    before, after = re.split(r"(?m)^ok rename (?:\S+/)?checkpoint$", journal)[-2:]
    assert "ok sync" in after, journal
    for path in copy.state.glob("tables/*/*.log"):
        assert f"ok sync unfinished-backup/{path.relative_to(copy.state)}" in journal
    assert before.splitlines()[-1].startswith("ok sync"), journal

    shutil.rmtree(copy.state)
    faults.arm(errno.ENOSPC, only="sync *.log")
    failure = pawl.command("backup", copy.state, env=faults.env, expect=1)
    assert "No space left" in failure.stderr
    assert not copy.state.exists()


def test_damage_is_not_copied(pawl):
    count_events(pawl, range(3))
    segment = pawl.largest_segment()
    segment.write_bytes(segment.read_bytes()[:-1] + b"?")
    assert "does not pass `pawl verify`" in pawl.command("backup", "backup", expect=1).stderr
    assert not (pawl.folder / "backup").exists()


def test_cursors_hold_only_up_to_the_backup(pawl):
    count_events(pawl, range(3))
    follower = Follower(pawl, "totals")
    follower.catch_up()
    back_up(pawl)
    count_events(pawl, range(3, 6))
    too_late = pawl.tail("totals")[-1]["cursor"]
    restore(pawl)
    for start in (6, 9):
        count_events(pawl, range(start, start + 3))
    follower.assert_equals_table()
    refusal = pawl.command("tail", "totals", "--once", "--after", too_late, expect=1)
    assert "from after the backup" in refusal.stderr


# What has moved on since


def test_lost_files(pawl):
    count_events(pawl, range(3))
    count_events(pawl, range(3, 6), "in/b.jsonl")
    back_up(pawl)
    (pawl.folder / "in/a.jsonl").rename(pawl.folder / "in/renamed.jsonl")
    (pawl.folder / "in/b.jsonl").unlink()
    restore(pawl)
    for refusal in (pawl.check(expect=1), pawl.run_once(expect=1)):
        assert "b.jsonl is gone" in refusal.stderr
    files.run_and_expect(pawl, range(6), "--skip-lost-files")
    back_up(pawl, "later")
    restore(pawl, "later")
    files.run_and_expect(pawl, range(6))


def test_calls_are_repeated_only_by_agreement(pawl, service):
    pawl.pipeline(SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")
    pawl.run_once()
    back_up(pawl)
    add_texts(pawl, "b", first_id=1)
    pawl.run_once()
    expected = results(pawl)
    restore(pawl)
    assert '"v" would make them again' in pawl.run_once(expect=1).stderr
    assert service.texts() == ["a", "b"]
    pawl.run_once("--repeat-calls")
    pawl.run_once()
    assert (service.texts(), results(pawl)) == (["a", "b", "b"], expected)


def test_a_call_under_way_keeps_its_idempotency_key(pawl, service):
    pawl.pipeline(SOURCE + service.function() + VIEW)
    add_texts(pawl, "a")
    hold = service.hold("a")
    pawl.start()
    hold.wait()
    back_up(pawl)
    pawl.kill()
    hold.release()
    restore(pawl)
    pawl.run_once("--repeat-calls")
    first, second = service.keys("a")
    assert (first, len(results(pawl))) == (second, 1)


def test_a_sink_goes_on_unless_its_ledger_is_ahead(pawl, postgres):
    pawl.pipeline(f"""{NUMBERS}
        CREATE TABLE copy () WITH (connector = 'postgres', url = '{postgres.url}', table = 'copy');
        CREATE TABLE out () WITH (connector = 'file', path = 'out');
        INSERT INTO copy SELECT n FROM t; INSERT INTO out SELECT n FROM t;""")
    pawl.write("t.jsonl", '{"n": 1}\n')
    pawl.run_once()
    back_up(pawl)
    restore(pawl)
    pawl.append("t.jsonl", '{"n": 2}\n')
    pawl.run_once()
    restore(pawl)
    assert "restored" in pawl.run_once(expect=1).stderr
    assert rows_of(postgres, "copy") == ["(1)", "(2)"]
    written = sorted((pawl.folder / "out").glob("[!.]*"))
    assert [path.read_text() for path in written] == ['{"n":1}\n', '{"n":2}\n']


def test_a_slot_that_has_moved_on(pawl, postgres):
    postgres.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    pawl.pipeline(f"""
        CREATE TABLE t () WITH (connector = 'postgres', url = '{postgres.url}', table = 't');
        CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t;""")
    pawl.run_once()
    back_up(pawl)
    restore(pawl)
    postgres.execute("UPDATE t SET n = 10 WHERE n = 1")
    pawl.run_once()
    assert pawl.query("SELECT * FROM total") == [("12",)]
    restore(pawl)
    assert "restored from a backup" in pawl.run_once(expect=1).stderr
    pawl.command("reload", "t", "--force")
    pawl.run_once()
    assert pawl.query("SELECT * FROM total") == [("12",)]


def test_offsets_that_are_gone(pawl, kafka):
    topic = kafka.topic(1)
    pawl.pipeline(f"""
        CREATE TABLE t (n int)
          WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{topic}');
        CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t;""")
    kafka.produce(topic, [{"n": 1}])
    pawl.run_once()
    back_up(pawl)
    kafka.produce(topic, [{"n": 2}, {"n": 4}])
    pawl.run_once()
    restore(pawl)
    pawl.run_once()
    assert pawl.query("SELECT * FROM total") == [("7",)]
    kafka.trim(topic, 0, 2)
    restore(pawl)
    assert "retention" in pawl.run_once(expect=1).stderr


def test_a_member_of_a_cluster_is_refused(cluster):
    cluster.pipeline(cluster.table("t", "n int", 1) + "CREATE MATERIALIZED VIEW v AS TABLE t;")
    cluster[0].run_once()
    assert "its state is in Kafka" in cluster[0].command("backup", "backup", expect=2).stderr
    assert not (cluster[0].folder / "backup").exists()
