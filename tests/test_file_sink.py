"""The file sink: its formats, and that each row lands once whatever is killed or removed."""

import csv
import json
import os
import random
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pytest

from support.pawl import Pawl, wait_for

SOURCE = "CREATE TABLE notes (id int, note text) WITH (connector = 'file', path = 'notes.jsonl');"
EVERY_NOTE = "SELECT id, note FROM notes"
NOTES = ["plain", None, "", "a,b;c", 'say "so"', "two\nlines", " padded\t", "NA", "\\.", "é€😀"]
STEPS = ["write", "before_ledger", "before_rename", "after_rename"]
OFTEN = "--set=checkpoint_interval=20ms"


def write_pipeline(pawl: Pawl, query: str = EVERY_NOTE, options: str = "", path: str = "out"):
    sink = f"CREATE TABLE files () WITH (connector = 'file', path = '{path}'{options});"
    pawl.pipeline(f"{SOURCE}\n{sink}\nINSERT INTO files {query};")


def add_notes(pawl: Pawl, notes: Iterable[tuple[int, str | None]]) -> None:
    lines = (json.dumps({"id": number, "note": note}) + "\n" for number, note in notes)
    pawl.append("notes.jsonl", "".join(lines))


def add_ids(pawl: Pawl, start: int, end: int) -> None:
    add_notes(pawl, ((number, "n") for number in range(start, end)))


def start_empty(pawl: Pawl) -> None:
    """A sink's first delivery may have no rows, and a failpoint is not meant for that one."""
    add_notes(pawl, [])
    pawl.run_once()


def finished(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def ids_in(files: Iterable[Path]) -> list[int]:
    return [json.loads(line)["id"] for file in files for line in file.read_text().splitlines()]


def consume(folder: Path) -> list[int]:
    """Takes the finished files, as a reader would."""
    files = finished(folder)
    ids = ids_in(files)
    for file in files:
        file.unlink()
    return ids


def test_each_delivery_is_one_file_and_names_keep_their_order(pawl):
    write_pipeline(pawl)
    add_notes(pawl, enumerate(NOTES))
    pawl.run_once(umask=0o022)
    pawl.run_once()
    add_notes(pawl, [(99, "last")])
    pawl.run_once()
    out = pawl.folder / "out"
    first, second = finished(out)
    assert [json.loads(line) for line in first.read_text().split("\n")[:-1]] == [
        {"id": number, "note": note} for number, note in enumerate(NOTES)
    ]
    assert second.read_text() == '{"id":99,"note":"last"}\n'
    assert first.suffix == ".jsonl"
    assert (stat.S_IMODE(out.stat().st_mode), stat.S_IMODE(first.stat().st_mode)) == (0o755, 0o644)


@pytest.mark.parametrize(
    ("options", "copy_options"),
    [
        ("", "HEADER"),
        (", delimiter = ';', null = 'NA', header = false", "DELIMITER ';', NULL 'NA'"),
    ],
)
def test_postgresql_and_pawl_read_its_csv_back(pawl, postgres, options, copy_options):
    write_pipeline(pawl, options=f", format = 'csv'{options}")
    add_notes(pawl, enumerate(NOTES))
    pawl.run_once()
    [file] = finished(pawl.folder / "out")
    postgres.execute("CREATE TABLE notes (id int, note text)")
    statement = f"COPY notes FROM STDIN (FORMAT csv, {copy_options})"
    with postgres.connection.cursor().copy(statement.encode()) as copy:
        copy.write(file.read_bytes())
    assert postgres.execute("TABLE notes ORDER BY id").fetchall() == list(enumerate(NOTES))

    reader = pawl.another("reader")
    reader.pipeline(
        "CREATE TABLE notes (id int PRIMARY KEY, note text)"
        f" WITH (connector = 'file', path = '../out'{options});"
    )
    reader.run_once()
    assert [row["note"] for row in reader.query_json("SELECT * FROM notes ORDER BY id")] == NOTES


@pytest.mark.parametrize("file_format", ["json", "csv"])
def test_a_changing_result_can_be_replayed_from_its_op_column(pawl, file_format):
    query = "SELECT note, count(*) AS times FROM notes GROUP BY note HAVING count(*) < 3"
    write_pipeline(pawl, query, f", format = '{file_format}'")
    for notes in ("ab", "abc", "a"):
        add_notes(pawl, enumerate(notes))
        pawl.run_once()
    ops: Counter[str] = Counter()
    rows: Counter[tuple[str, int]] = Counter()
    for file in finished(pawl.folder / "out"):
        lines = file.read_text().splitlines()
        for row in csv.DictReader(lines) if file_format == "csv" else map(json.loads, lines):
            assert list(row) == ["_op", "note", "times"]
            ops[row["_op"]] += 1
            rows[row["note"], int(row["times"])] += 1 if row["_op"][0] == "+" else -1
    assert rows == Counter([("b", 2), ("c", 1)])
    assert ops == {"+I": 3, "-U": 2, "+U": 2, "-D": 1}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_wiped", [False, True])
def test_a_kill_at_each_step_of_a_delivery(pawl, failpoints, step, is_wiped):
    write_pipeline(pawl)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    add_ids(pawl, 10, 20)
    failpoints.arm(f"file_sink_{step}", "kill")
    pawl.run_once(expect=-9)
    failpoints.disarm(f"file_sink_{step}")
    out = pawl.folder / "out"
    taken = consume(out)
    assert len(taken) == (20 if step == "after_rename" else 10)
    if is_wiped:
        shutil.rmtree(out)
    add_ids(pawl, 20, 30)
    pawl.run_once()
    assert taken + consume(out) == list(range(30))
    assert len(list(out.iterdir())) == 1
    assert list(pawl.state.rglob(".pawl-*")) == []


@pytest.mark.parametrize("step", STEPS)
def test_a_failure_at_each_step_is_tried_again(pawl, failpoints, step):
    write_pipeline(pawl)
    start_empty(pawl)
    add_ids(pawl, 0, 10)
    failpoints.arm(f"file_sink_{step}", "fail")
    run = pawl.start("--once", wait=False)
    failpoints.wait(f"file_sink_{step}")
    failpoints.disarm(f"file_sink_{step}")
    run.wait()
    assert consume(pawl.folder / "out") == list(range(10))


@pytest.fixture
def other_file_system(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert os.stat(folder).st_dev != tmp_path.stat().st_dev, "keep TMPDIR out of /dev/shm"
        yield Path(folder)


def test_on_another_file_system_a_missed_rename_is_finished(pawl, failpoints, other_file_system):
    write_pipeline(pawl, path=str(other_file_system))
    start_empty(pawl)
    add_ids(pawl, 0, 10)
    failpoints.arm("file_sink_before_rename", "kill")
    pawl.run_once(expect=-9)
    failpoints.disarm("file_sink_before_rename")
    assert finished(other_file_system) == []
    pawl.run_once()
    assert consume(other_file_system) == list(range(10))


@pytest.mark.parametrize("step", ["write", "before_rename"])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_the_folder_is_removed_during_a_delivery(pawl, failpoints, request, step, is_elsewhere):
    out = (request.getfixturevalue("other_file_system") if is_elsewhere else pawl.folder) / "out"
    write_pipeline(pawl, path=str(out))
    start_empty(pawl)
    add_ids(pawl, 0, 10)
    failpoints.arm(f"file_sink_{step}", "stop")
    run = pawl.start("--once", wait=False)
    failpoints.wait(f"file_sink_{step}")
    shutil.rmtree(out)
    failpoints.disarm(f"file_sink_{step}")
    run.wait()
    assert consume(out) == list(range(10))


def test_random_kills_under_a_reader_that_removes_everything(pawl, seed, rounds):
    chance = random.Random(seed)
    write_pipeline(pawl)
    out = pawl.folder / "out"
    taken: list[int] = []
    written = 0
    for _ in range(12 * rounds):
        add_ids(pawl, written, written := written + chance.randrange(1, 3000))
        pawl.start(OFTEN, wait=False)
        for _ in range(chance.randrange(3)):
            wait_for(lambda: finished(out))
            taken += consume(out)
            add_ids(pawl, written, written := written + chance.randrange(1, 3000))
        pawl.wait_until(lambda _: chance.random() < 0.5)
        pawl.kill()
        taken += consume(out)
        if chance.random() < 0.5:
            shutil.rmtree(out, ignore_errors=True)
    pawl.run_once()
    assert taken + consume(out) == list(range(written))
    pawl.verify()


def stage_two_formats(pawl, failpoints):
    """Gives a run that cannot deliver its batch of JSON, nor the one of CSV behind it."""
    write_pipeline(pawl)
    start_empty(pawl)
    add_ids(pawl, 0, 2)
    failpoints.arm("file_sink_before_ledger", "kill")
    pawl.run_once(expect=-9)
    write_pipeline(pawl, options=", format = 'csv'")
    add_ids(pawl, 2, 3)
    failpoints.arm("file_sink_before_ledger", "fail")
    run = pawl.start("--once")
    pawl.wait_until(lambda status: status["sinks"][0]["staged_batches"] >= 2)
    return run


def test_rows_that_wait_keep_the_format_that_they_were_made_in(pawl, failpoints):
    run = stage_two_formats(pawl, failpoints)
    failpoints.disarm("file_sink_before_ledger")
    run.wait()
    older, newer = finished(pawl.folder / "out")
    assert (older.suffix, ids_in([older])) == (".jsonl", [0, 1])
    assert (newer.suffix, newer.read_text()) == (".csv", "id,note\n2,n\n")


def test_a_later_file_that_is_removed_during_its_delivery_is_reported(pawl, failpoints):
    stage_two_formats(pawl, failpoints)
    pawl.kill()
    failpoints.disarm("file_sink_before_ledger")
    failpoints.arm("file_sink_before_rename", "stop")
    run = pawl.start("--once", wait=False)
    failpoints.wait("file_sink_before_rename")
    [draft] = pawl.state.glob("outboxes/*/target/.pawl-*.csv")
    draft.unlink()
    failpoints.disarm("file_sink_before_rename")
    assert f"{draft.name} was being moved" in run.wait().stderr
    assert consume(pawl.folder / "out") == [0, 1]


def test_a_restored_state_directory_sends_nothing_again(pawl):
    write_pipeline(pawl)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "backup")
    add_ids(pawl, 10, 20)
    pawl.run_once()
    assert consume(pawl.folder / "out") == list(range(20))
    shutil.rmtree(pawl.state)
    (pawl.folder / "backup").rename(pawl.state)
    assert "restored" in pawl.run_once(expect=1).stderr
    assert finished(pawl.folder / "out") == []
    pawl.run_once("--rebuild=files")
    assert consume(pawl.folder / "out") == list(range(20))


def test_a_forced_reload_after_a_restore_delivers_once(pawl, failpoints, postgres):
    postgres.execute("CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (0)")
    pawl.pipeline(f"""
        CREATE TABLE notes ()
          WITH (connector = 'postgres', url = '{postgres.url}', table = 'notes');
        CREATE TABLE files () WITH (connector = 'file', path = 'out');
        INSERT INTO files SELECT id FROM notes;""")
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "backup")
    for number in range(1, 5):
        postgres.execute(f"INSERT INTO notes VALUES ({number})")
        pawl.run_once()
    out = pawl.folder / "out"
    assert consume(out) == list(range(5))
    shutil.rmtree(pawl.state)
    (pawl.folder / "backup").rename(pawl.state)
    pawl.command("reload", "notes", "--force")
    # The rows must be in the delivery that takes the ledger back.
    failpoints.arm("file_sink_before_ledger", "fail")
    pawl.start(OFTEN)
    pawl.wait_for_rows("SELECT count(*) FROM notes", [("5",)])
    pawl.stop()
    failpoints.disarm("file_sink_before_ledger")
    failpoints.arm("file_sink_after_rename", "kill")
    pawl.run_once(expect=-9)
    failpoints.disarm("file_sink_after_rename")
    pawl.run_once()
    rows = [json.loads(line) for file in finished(out) for line in file.read_text().splitlines()]
    assert sorted(row["id"] for row in rows if row["_op"] == "+I") == list(range(5))


def test_a_running_copy_of_the_state_directory_is_shut_out(pawl):
    write_pipeline(pawl)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "copy")
    out = pawl.folder / "out"
    pawl.start(OFTEN)
    add_ids(pawl, 10, 20)
    wait_for(lambda: len(ids_in(finished(out))) == 20)
    assert "a copy of this state directory" in pawl.run_once("--state=copy", expect=1).stderr
    pawl.stop()
    assert consume(out) == list(range(20))


def test_drop_leaves_the_finished_files(pawl):
    write_pipeline(pawl)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    out = pawl.folder / "out"
    [mark] = out.glob(".*")
    assert str(mark) in pawl.command("drop", "--yes").stdout
    assert ids_in(out.iterdir()) == list(range(10))
    assert not pawl.state.exists()


def test_a_path_that_is_a_file_needs_the_user(pawl):
    write_pipeline(pawl)
    add_ids(pawl, 0, 1)
    pawl.write("out", "mine")
    assert "names a folder" in pawl.run_once(expect=1).stderr
    (pawl.folder / "out").unlink()
    pawl.run_once()
    assert consume(pawl.folder / "out") == [0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": ", format = 'xml'"}, '"xml" is not a valid value for option "format"'),
        ({"options": ", delimiter = ';'"}, 'JSON has no option "delimiter"'),
        ({"options": ", format = 'csv', null = 'a,b'"}, 'not a valid value for option "null"'),
        ({"options": ", encoding = 'utf-16'"}, 'no option "encoding"'),
        ({"path": "out/*.jsonl"}, "cannot have wildcards"),
        ({"path": ""}, "needs the option path"),
        ({"query": "SELECT note AS _op, count(*) FROM notes GROUP BY note"}, "a column _op"),
    ],
)
def test_what_check_refuses(pawl, change, message):
    write_pipeline(pawl, **change)
    error, hint = pawl.check(expect=2).stderr.splitlines()
    assert error.startswith("pawl: pipeline.sql:2:") and message in error
    assert hint.startswith("hint: ")
