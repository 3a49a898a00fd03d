"""What goes to standard error: progress, the summary of --once, colours, escapes and JSON."""

import datetime
import fcntl
import json
import os
import re
import signal
import termios
from contextlib import closing

import pytest

from support.pawl import wait_for
from support.terminal import ERASE_LINE, Terminal

SOURCE = "CREATE TABLE t (k int, note text) WITH (connector = 'file', path = '*.csv');"
COUNTS = SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT k, count(*) FROM t GROUP BY k;"
RATE_AND_TIME = r"[1-9][\d,]*/s, (\d+ (h|min|s) )+left"


@pytest.fixture
def terminal():
    with closing(Terminal()) as instance:
        yield instance


def write_rows(pawl, keys, note=""):
    pawl.write("t.csv", "k,note\n" + "".join(f"{key},{note}\n" for key in keys))


def call_slowly(pawl, service, rows, note="x"):
    write_rows(pawl, range(rows), note)
    pawl.pipeline(f"""SET memory = '128MB'; {SOURCE} {service.function(rate_limit="40/s")}
        CREATE MATERIALIZED VIEW v AS SELECT length(f(note)) FROM t""")


def summary_of(result):
    [summary] = re.findall(r"(?m)^pawl: finished in \d+\.\d s: (.*)", result.stderr)
    return summary


# Progress


def test_a_backlog_shows_its_share_its_rate_and_the_time_left(pawl, service, terminal):
    # Large requests soon fill their share of memory, so the file is read as fast as calls end.
    call_slowly(pawl, service, rows=600, note="x" * 50_000)
    run = pawl.start("--once", wait=False, **terminal.streams())
    shown = terminal.wait_for_progress(rf"reading: (\d+)%, (\d+) records, {RATE_AND_TIME}")
    assert int(shown[1]) == pytest.approx(int(shown[2]) / 6, abs=1)
    run.stop(signal.SIGINT)
    assert terminal.lines[-1] == "" and terminal.lines[-2].startswith("pawl: stopped after ")
    assert not any("reading" in line for line in terminal.lines)


def test_a_load_shows_its_share_of_the_estimate(pawl, failpoints, postgres, terminal):
    postgres.execute("""CREATE TABLE t (id int PRIMARY KEY);
        INSERT INTO t SELECT generate_series(1, 4000); ANALYZE t""")
    pawl.pipeline(f"""CREATE TABLE t ()
        WITH (connector = 'postgres', url = '{postgres.url}', batch_rows = 1000)""")
    failpoints.arm("batch_read", "stop", after=1)
    pawl.start(**terminal.streams())
    terminal.wait_for_progress(r"loading: 25%, 1,000 records.*")
    failpoints.disarm("batch_read")
    terminal.wait_for_progress(r"following: 4,000 records, [\d,]+/s")


def test_a_fill_shows_its_share(pawl, service, terminal):
    write_rows(pawl, range(600), "x" * 50_000)
    pawl.pipeline(COUNTS)
    pawl.run_once()
    pawl.pipeline(f"""SET memory = '128MB'; {COUNTS} {service.function(rate_limit="40/s")}
        CREATE MATERIALIZED VIEW added AS SELECT length(f(note)) FROM t""")
    pawl.start(**terminal.streams())
    shown = terminal.wait_for_progress(rf"filling: (\d+)%, (\d+) rows, {RATE_AND_TIME}")
    assert int(shown[1]) == int(shown[2]) // 6


def test_a_problem_is_shown_within_the_width(pawl, terminal):
    write_rows(pawl, [0])
    pawl.pipeline(SOURCE + 'CREATE MATERIALIZED VIEW "日本\x1b[2J" AS SELECT 1 / sum(k) FROM t')
    pawl.start(**terminal.streams())
    terminal.wait_for_progress(r'following: 1 record, 0/s; "日本\\x1b\[2J" cannot compute.*')
    terminal.resize(len('following: 1 record, 0/s; "') + 4)
    terminal.wait_for_progress('following: 1 record, 0/s; "日')
    terminal.resize(8)
    terminal.wait_for_progress("followi")
    assert "\x1b[2J" not in terminal.text


def test_a_long_verify_shows_the_time_so_far(pawl, failpoints, terminal):
    write_rows(pawl, [1])
    pawl.pipeline(COUNTS)
    pawl.run_once()
    failpoints.arm("verify_reading", "stop")
    verify = pawl.spawn("verify", **terminal.streams())
    terminal.wait_for_progress(r"verifying: \d+ s so far")
    failpoints.disarm("verify_reading")
    verify.wait()
    assert terminal.lines == pawl.verify().stdout.split("\n")


def test_a_job_in_the_background_leaves_the_prompt_alone(pawl, service, terminal):
    def take_terminal():
        os.setsid()
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)

    call_slowly(pawl, service, rows=40)
    for job, is_drawn in [("& wait $!", False), ("; exit", True)]:
        script = f'set -m; "$0" run pipeline.sql --once --state {is_drawn} {job}'
        options = terminal.streams() | {"preexec_fn": take_terminal}
        pawl.spawn_program("bash", "-c", script, pawl.binary, **options).wait()
        assert ("calling: " in terminal.text) == is_drawn


@pytest.mark.parametrize("kind", ["file", "dumb", "json"])
def test_any_other_log_gets_whole_lines(pawl, service, terminal, kind):
    call_slowly(pawl, service, rows=5000)
    options = {"file": {}, "dumb": terminal.streams(TERM="dumb"), "json": terminal.streams()}
    run = pawl.start("--log-format", "json" if kind == "json" else "text", **options[kind])
    progress = rf"calling: [\d,]+ waiting inputs, {RATE_AND_TIME}"
    line = f'"message":"{progress}"}}\n' if kind == "json" else f"\npawl: {progress}\n"
    wait_for(lambda: re.search(line, run.stderr + terminal.text))
    assert not re.search("[\r\x1b]", run.stop().stderr + terminal.text)


# The summary


def test_once_counts_only_its_own_run(pawl):
    write_rows(pawl, [*range(1500), "x", "y"])
    pawl.pipeline(f"""SET on_bad_record = 'skip'; {COUNTS}
        CREATE TABLE out () WITH (connector = 'file', path = 'out');
        INSERT INTO out SELECT k FROM t WHERE k < 10""")
    first = pawl.run_once()
    wrote = "wrote 1,500 changes to tables and 10 rows to sinks"
    assert summary_of(first) == f"read 1,500 records, rejected 2, {wrote}"
    assert "pawl_rejects" in first.stderr and first.stdout == ""

    pawl.append("t.csv", "7,\n")
    second = pawl.run_once()
    wrote = "wrote 2 changes to tables and 1 row to sinks"
    assert summary_of(second) == f"read 1 record, rejected 0, {wrote}"
    assert "pawl_rejects" not in second.stderr
    assert summary_of(pawl.run_once("--rebuild", "t")).startswith("read 1,501 records, rejected 2,")


def test_a_dropped_partition_takes_nothing_off_the_summary(pawl):
    today = datetime.datetime.now(datetime.UTC).date()
    pipeline = f"""{SOURCE} CREATE TABLE u (k int, day date, PRIMARY KEY (k, day))
        PARTITION BY LIST (day) WITH (partition_retention = '{{}}');
        INSERT INTO u SELECT k, note::date FROM t"""
    write_rows(pawl, range(5), today - datetime.timedelta(days=20))
    pawl.pipeline(pipeline.format("30d"))
    pawl.run_once()
    pawl.append("t.csv", f"1,{today}\n2,{today}\n")
    pawl.pipeline(pipeline.format("7d"))
    assert summary_of(pawl.run_once()).endswith("wrote 2 changes to tables")
    assert pawl.query("SELECT count(*) FROM u") == [("2",)]


def test_a_replica_has_a_summary(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    result = pawl.command("replicate", postgres.url, "sqlite:copy.db", "--once")
    assert summary_of(result) == "read 3 records, rejected 0, wrote 3 rows to sinks"


def test_a_member_of_a_cluster_has_a_summary(cluster):
    source = cluster.table("t", "k int", 1)
    cluster.pipeline(source + "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t")
    cluster.produce("t", [(None, {"k": 1})] * 3)
    assert summary_of(cluster[0].run_once()).endswith("slots have read 3 records, rejected 0")


# Colours and escapes


@pytest.mark.parametrize(
    ("env", "has_color"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colors(pawl, terminal, env, has_color):
    write_rows(pawl, ["x"])
    pawl.pipeline(COUNTS)
    pawl.run_once(expect=1, **terminal.streams(**env))
    pawl.command("status", expect=3, **terminal.streams(**env))
    colored = re.findall(r"\x1b\[3\dm(\w+)", terminal.text)
    assert colored == (["pawl", "hint", "failed", "Problem"] if has_color else [])
    assert "State       failed" in terminal.lines


def test_names_and_values_cannot_disturb_a_terminal_or_forge_a_line(pawl, terminal):
    odd = "\x1b]0;\x07\x9b\u202e\r"
    pawl.state = pawl.folder / f"state{odd}"
    pawl.write(f"{odd}\nhint: forged.csv", f'k,note\n"{odd}\nhint: forged",\n')
    pawl.pipeline(COUNTS.replace("VIEW v", f'VIEW "v{odd}"'))
    for *arguments, status in [
        ("run", "pipeline.sql", "--once", 1),
        ("run", f"{odd}\nhint: forged.sql", 2),
        ("status", 3),
        ("run", "pipeline.sql", "--once", "--set", "on_bad_record=skip", 0),
        ("status", 0),
        ("check", "pipeline.sql", 0),
        ("verify", 0),
        ("query", "TABLE pawl_rejects", 0),
        ("tail", f"w{odd}", 2),
        ("init", f"{odd}*.csv", 0),
        ("backup", odd, 0),
        ("drop", 2),
    ]:
        pawl.command(*arguments, expect=status, **terminal.streams(NO_COLOR="1"))
    text = terminal.text.replace(ERASE_LINE, "")
    assert not set(text) & set(odd) - set("]0;") and "\nhint: forged" not in text
    assert r"\x1b]0;\x07\u009b\u202e\r\nhint: forged" in text


def test_a_line_break_in_a_name_stays_within_its_line_of_a_report(pawl):
    odd = "a\nforged"
    pawl.state = pawl.folder / odd
    pawl.write("t.csv", "k\n1\n")
    sql = f"""
        CREATE TABLE "t{odd}" (k text) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW "v{odd}" AS
          SELECT k AS "{odd}", count(*) FROM "t{odd}" WHERE k <> '{odd}' GROUP BY k;
        CREATE TABLE copy () WITH (connector = 'sqlite', path = 'db{odd}', table = '"{odd}"');
        INSERT INTO copy SELECT * FROM "v{odd}";"""
    pawl.pipeline(sql)
    pawl.run_once()
    reports = [pawl.check(), pawl.verify(), pawl.command("backup", f"b{odd}")]
    pawl.pipeline(sql.replace("<>", "="))
    reports += [pawl.check(expect=2), pawl.command("drop", "--yes")]
    for report in reports:
        assert odd not in report.stdout + report.stderr and "forged" in report.stdout


# JSON


def entries_of(result):
    assert result.stderr.replace("\n", "").isprintable()
    return [json.loads(line) for line in result.stderr.splitlines()]


def test_json_has_what_the_text_has(pawl):
    name = 'é"\\\n\x1b\x9b'
    pawl.state = pawl.folder / f"{name}\udcff"
    write_rows(pawl, ["x"])
    pawl.pipeline(COUNTS)
    before = datetime.datetime.now(datetime.UTC) - datetime.timedelta(milliseconds=1)
    created, error = entries_of(pawl.run_once("--log-format=json", expect=1, env={"TZ": "EST5"}))
    logged_at = datetime.datetime.fromisoformat(created.pop("time"))
    assert before <= logged_at <= datetime.datetime.now(datetime.UTC)
    assert created == {
        "level": "info",
        "message": f"created the state directory {pawl.folder}/{name}\ufffd",
    }
    assert error["level"] == "error" and error["message"].startswith("t.csv:2: ")
    assert pawl.run_once(expect=1).stderr.endswith(f"\nhint: {error['hint']}\n")


def test_a_warning_in_json(pawl):
    write_rows(pawl, [0])
    pawl.pipeline(SOURCE + "CREATE MATERIALIZED VIEW v AS SELECT 1 / sum(k) FROM t")
    entries = entries_of(pawl.run_once("--log-format", "json"))
    [warning] = [entry for entry in entries if entry["level"] == "warning"]
    assert warning["message"].startswith('"v" cannot compute a row')


def test_wrong_usage_is_json_too(pawl):
    [entry] = entries_of(pawl.command("run", "--onec", "--log-format", "json", expect=2))
    assert (entry["level"], entry["hint"]) == ("error", 'did you mean "--once"?')
    assert "text or json" in pawl.command("status", "--log-format", "xml", expect=2).stderr
