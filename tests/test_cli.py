"""The command line itself: arguments, help, exit statuses, signals, and what it prints."""

import json
import os
import re
import signal
import unicodedata

import pytest

from support.pawl import ROOT, Pawl, wait_for

COMMANDS = ["run", "check", "query", "tail", "status", "verify", "backup"]
COMMANDS += ["replicate", "reload", "unpark", "drop", "init", "demo", "help"]
PIPELINE = """
CREATE TABLE notes (id bigint, note text) WITH (connector = 'file', path = 'notes.jsonl');
CREATE MATERIALIZED VIEW seen AS SELECT id, note, count(*) AS times FROM notes GROUP BY id, note;
"""
NOTES = "SELECT id, note FROM seen ORDER BY id"


def write_notes(pawl: Pawl, notes: list[str | None]) -> None:
    pawl.pipeline(PIPELINE)
    lines = [json.dumps({"id": number, "note": note}) for number, note in enumerate(notes, 1)]
    pawl.write("notes.jsonl", "".join(f"{line}\n" for line in lines))


def store_notes(pawl: Pawl, notes: list[str | None]) -> None:
    write_notes(pawl, notes)
    pawl.run_once()


def display_width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)


# Help and wrong usage


def test_help_lists_every_command(pawl):
    overview = pawl.command("--help")
    assert re.findall(r"^  ([a-z]+) ", overview.stdout, re.MULTILINE) == COMMANDS
    assert pawl.command("help") == pawl.command("-h") == overview
    bare = pawl.command(expect=2)
    assert (bare.stdout, bare.stderr) == ("", overview.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_on_a_command_fits_a_terminal_and_agrees_with_the_manual(pawl, command):
    result = pawl.command(command, "--help")
    assert result.stdout.startswith(f"Usage: pawl {command} ")
    assert result == pawl.command("help", command)
    assert max(map(len, result.stdout.splitlines())) <= 80
    manual = (ROOT / "docs/commands.md").read_text()
    assert f"`{command}" in manual
    assert [name for name in re.findall(r"--\w+", result.stdout) if name not in manual] == []
    assert list(pawl.folder.iterdir()) == []


def test_version(pawl):
    assert re.fullmatch(r"pawl \d+\.\d+\.\d+\n", pawl.command("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message", "hint"),
    [
        ("stauts", 'unknown command "stauts"', 'did you mean "status"?'),
        ("help rnu", 'unknown command "rnu"', 'did you mean "run"?'),
        ("frobnicate", 'unknown command "frobnicate"', '"pawl help" lists'),
        ("\x1b[2J", r'unknown command "\x1b[2J"', '"pawl help" lists'),
        ("run x --onec", 'unknown option "--onec"', 'did you mean "--once"?'),
        ("run x -once", 'unknown option "-once"', 'did you mean "--once"?'),
        ("query x --form=csv", 'unknown option "--form"', 'did you mean "--format"?'),
        ("--verison", 'unknown option "--verison"', 'did you mean "--version"?'),
        ("verify --json", 'unknown option "--json"', "pawl verify --help"),
        ("run", "run needs the argument FILE", "pawl run --help"),
        ("query SELECT 1", 'unexpected argument "1"', "pawl query --help"),
        ("status --state", "--state needs a value", "pawl status --help"),
        ("status --state=", "--state needs a value", "pawl status --help"),
        ("status --state --json", "--state needs a value", "pawl status --help"),
        ("run x --once=yes", "--once takes no value", "pawl run --help"),
        ("run notes.jsonl", "notes.jsonl", "pawl init FILE"),
        ("query x --format xml", 'unknown format "xml"', "table, csv or json"),
        ("run pipeline.sql --set workers", "--set needs NAME=VALUE", "workers=2"),
    ],
)
def test_wrong_usage(pawl, arguments, message, hint):
    write_notes(pawl, ["a"])
    result = pawl.command(*arguments.split(), expect=2)
    first, second = result.stderr.splitlines()
    assert first.startswith(f"pawl: {message}")
    assert second.startswith("hint: ") and hint in second
    assert result.stdout == ""
    assert not pawl.state.exists()


def test_options_stand_anywhere_in_either_form(pawl):
    store_notes(pawl, ["a"])
    pawl.state.rename(pawl.folder / "moved")
    for arguments in (
        ["query", NOTES, "--format", "csv", "--state", "moved"],
        ["query", "--format=csv", "--state=moved", NOTES],
        ["--state", "moved", "--format", "csv", "query", NOTES],
        ["query", "--format=json", "--state=moved", "--format=csv", "--", NOTES],
        ["query", f"-- a comment, x=1\n{NOTES}", "--format=csv", "--state=moved"],
    ):
        assert pawl.command(*arguments).stdout == "id,note\n1,a\n"


# State directories and exit statuses


@pytest.mark.parametrize(
    ("variable", "options", "chosen"),
    [("", [], "pawl-state"), ("one", [], "one"), ("one", ["--state", "two"], "two")],
)
def test_a_new_state_directory_is_announced_once(pawl, variable, options, chosen):
    write_notes(pawl, ["a"])
    pawl.env["PAWL_STATE"] = variable
    first, second = pawl.run_once(*options), pawl.run_once(*options)
    assert [path.name for path in pawl.folder.iterdir() if path.is_dir()] == [chosen]
    assert str(pawl.folder / chosen) in first.stderr
    assert "creat" not in second.stderr
    assert first.stdout == second.stdout == ""


@pytest.mark.parametrize("arguments", [["status"], ["verify"], ["query", NOTES]])
def test_readers_create_no_state_directory(pawl, arguments):
    result = pawl.command(*arguments, expect=None)
    assert result.returncode in (1, 2)
    assert result.stderr.startswith("pawl: ") and str(pawl.state) in result.stderr
    assert not pawl.state.exists()


def test_check_prints_the_plan_and_changes_nothing(pawl):
    write_notes(pawl, ["a"])
    plan = pawl.check().stdout
    assert "notes" in plan and "seen" in plan
    assert not pawl.state.exists()


def test_what_is_invalid_exits_with_2(pawl):
    store_notes(pawl, ["a"])
    assert "absent" in pawl.command("query", "SELECT * FROM absent", expect=2).stderr
    assert "absent.sql" in pawl.command("run", "absent.sql", expect=2).stderr
    assert "wrokers" in pawl.run_once("--set", "wrokers=2", expect=2).stderr
    pawl.pipeline("CREATE TABEL notes;")
    assert pawl.check(expect=2).stderr.startswith("pawl: pipeline.sql:1:")


def test_a_bad_record_exits_with_1_and_becomes_a_problem(pawl):
    write_notes(pawl, ["a"])
    pawl.append("notes.jsonl", '{"id": "x"}\n')
    message, hint = pawl.run_once(expect=1).stderr.splitlines()[-2:]
    assert message.startswith("pawl: ") and "notes.jsonl:2" in message
    assert hint.startswith("hint: ")

    (problem,) = json.loads(pawl.command("status", "--json", expect=3).stdout)["problems"]
    for_people = pawl.command("status", expect=3).stdout
    assert all(problem[field] in for_people for field in ("message", "hint", "since"))

    pawl.run_once("--set", "workers=1", "--set=on_bad_record=skip")
    assert "1 rejected" in pawl.command("status").stdout


def test_rebuild_and_remove_reach_the_pipeline(pawl):
    store_notes(pawl, ["a"])
    pawl.pipeline(PIPELINE.replace("count(*)", "sum(id + 6)"))
    pawl.check(expect=2)
    pawl.check("--rebuild", "seen")
    pawl.run_once("--rebuild", "seen")
    assert pawl.query("SELECT times FROM seen") == [("7",)]
    pawl.pipeline(PIPELINE.replace("seen", "renamed"))
    pawl.run_once(expect=2)
    pawl.run_once("--remove", "seen")
    pawl.command("query", NOTES, expect=2)


def test_status_for_people(pawl):
    store_notes(pawl, [""] * 1234)
    size = (pawl.folder / "notes.jsonl").stat().st_size
    text = pawl.command("status").stdout
    assert re.match(r"State +stopped\nCheckpoint +number \d+, [\d.]+ seconds ago\n", text)
    assert "notes: 1,234 records, 0 rejected\n" in text
    assert f"notes.jsonl: read to {size:,}, checkpointed to {size:,}\n" in text
    assert "seen: 1,234 changes, 1,234 checkpointed\n" in text


def test_init_prints_a_pipeline_that_runs(pawl):
    pawl.write("prices.csv", "item,price\ntea,2.50\n")
    pawl.pipeline(pawl.command("init", "prices.csv").stdout)
    pawl.run_once()
    assert pawl.status()["sources"][0]["records"] == 1
    assert pawl.verify().stdout.endswith("\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_exits_with_0(pawl, how):
    write_notes(pawl, ["a"])
    run = pawl.start("--set", "checkpoint_interval=1h")
    pawl.wait_for_rows(NOTES, [("1", "a")])
    run.stop(how)
    assert pawl.status()["state"] == "stopped"
    assert pawl.query(NOTES) == [("1", "a")]


# Output


def test_the_three_formats(pawl):
    store_notes(pawl, ["tea, hot", None, ""])
    sql = "SELECT id * 500 AS n, note, id > 1 AS late FROM seen ORDER BY id"
    assert pawl.command("query", sql).stdout.splitlines() == [
        "    n | note     | late",
        "------+----------+------",
        "  500 | tea, hot | f",
        " 1000 |          | t",
        " 1500 |          | t",
        "(3 rows)",
    ]
    assert pawl.query_csv(sql) == 'n,note,late\n500,"tea, hot",f\n1000,,t\n1500,"",t\n'
    assert pawl.query_json(sql) == [
        {"n": 500, "note": "tea, hot", "late": False},
        {"n": 1000, "note": None, "late": True},
        {"n": 1500, "note": "", "late": True},
    ]


def test_an_empty_result_keeps_its_header(pawl):
    store_notes(pawl, [])
    assert pawl.command("query", NOTES).stdout == " id | note\n----+------\n(0 rows)\n"
    assert pawl.query_csv(NOTES) == "id,note\n"
    assert pawl.query_json(NOTES) == []


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_a_query_that_fails_on_its_first_row_prints_nothing(pawl, output_format):
    store_notes(pawl, ["a"])
    sql = "SELECT 1 / (id - 1) FROM seen"
    result = pawl.command("query", sql, "--format", output_format, expect=1)
    assert result.stdout == "" and "division by zero" in result.stderr


def test_a_table_escapes_controls_and_aligns_by_display_width(pawl):
    shown = {
        "日本語のメモ": "日本語のメモ",
        "cafe\u0301": "cafe\u0301",
        "🙂": "🙂",
        "a\r\n\tb": r"a\r\n\tb",
        "\x1b[2J\x7f": r"\x1b[2J\x7f",
        "\x9b\u202e": r"\u009b\u202e",
    }
    store_notes(pawl, list(shown))
    output = pawl.command("query", "SELECT note, id FROM seen ORDER BY id").stdout
    heading, _, *rows, _ = output.splitlines()
    assert [row.split("|")[0].strip() for row in rows] == list(shown.values())
    assert {display_width(row) for row in rows} == {display_width(heading)}


def test_one_huge_value_does_not_pad_the_other_rows(pawl):
    store_notes(pawl, ["x" * 100_000, "y"])
    lines = pawl.command("query", "SELECT note, id FROM seen ORDER BY id").stdout.splitlines()
    assert [len(line) > 200 for line in lines] == [False, False, True, False, False]
    assert "x" * 100_000 in lines[2]


def test_a_table_of_several_pages_has_every_row_once(pawl):
    store_notes(pawl, ["x"] * 1000)
    output = pawl.command("query", "SELECT id, repeat(note, 10000) FROM seen ORDER BY id").stdout
    _, _, *rows, footer = output.splitlines()
    assert [int(row.split("|")[0]) for row in rows] == list(range(1, 1001))
    assert footer == "(1000 rows)"


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_output_that_cannot_be_written(pawl, output_format):
    store_notes(pawl, ["x" * 100] * 1000)
    query = ["query", NOTES, "--format", output_format]

    with open("/dev/full", "wb") as full:
        result = pawl.command(*query, stdout=full, expect=1)
    assert result.stderr == "pawl: cannot write to standard output: No space left on device\n"

    result = pawl.command(*query, preexec_fn=lambda: os.close(1), expect=1)
    assert "cannot write to standard output" in result.stderr

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as abandoned:
        assert pawl.command(*query, stdout=abandoned).stderr == ""


def test_a_run_without_standard_streams_keeps_its_state_whole(pawl):
    write_notes(pawl, ["a"])
    pawl.run_once(preexec_fn=lambda: os.closerange(0, 3))
    pawl.verify()
    assert pawl.query(NOTES) == [("1", "a")]


# The demo and the library


def test_demo_shows_exact_totals_and_cleans_up(pawl):
    story = pawl.command("demo", env={"TMPDIR": str(pawl.folder)}).stdout
    starts = re.findall(r"starts at order +([\d,]+),", story)
    resumed_at = [int(start.replace(",", "")) for start in starts]
    assert story.count("is killed") == len(resumed_at) - 1 >= 3
    assert resumed_at == sorted(set(resumed_at))
    rows = re.findall(r"^ +[a-z]+ +(\d+) +([\d.]+) +(\d+) +([\d.]+) +equal$", story, re.MULTILINE)
    assert len(rows) == 5 and all(row[:2] == row[2:] for row in rows)
    assert list(pawl.folder.iterdir()) == []


def test_an_interrupted_demo_cleans_up(pawl):
    demo = pawl.spawn("demo", env={"TMPDIR": str(pawl.folder)})
    wait_for(lambda: list(pawl.folder.glob("*/state")))
    demo.popen.send_signal(signal.SIGINT)
    assert "interrupted" in demo.wait(expect=1).stderr
    assert list(pawl.folder.iterdir()) == []
