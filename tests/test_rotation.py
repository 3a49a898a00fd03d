"""Files are known by their content: rotation, moves, copies and edits."""

import gzip
import itertools
import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.failpoints import Failpoints
from support.files import (
    TOTALS,
    csv_lines,
    define,
    json_lines,
    pack,
    run_and_expect,
    splits,
    totals_of,
    wait_for_ids,
)
from support.pawl import Pawl, wait_for

LOG = "logs/app.log"
SCHEMES = [
    "create",
    "copytruncate",
    "create compress",
    "copytruncate compress",
    "create compress delaycompress",
    "copytruncate compress dateext",
]


class Log:
    """An application's log, and the real logrotate."""

    def __init__(self, pawl: Pawl, scheme: str) -> None:
        self.pawl = pawl
        self.directives = scheme.split()
        self.count = self.rotations = 0
        pawl.write(LOG, "")
        define(pawl, f"{LOG}*", ", format = 'json'", "SET checkpoint_interval = '20ms';")

    def write(self, lines: int) -> None:
        self.pawl.append(LOG, json_lines(range(self.count, self.count + lines)))
        self.count += lines

    def rotate(self) -> None:
        self.rotations += 1
        rules = "\n".join([*self.directives, "rotate 100", f"dateformat -%Y-{self.rotations}"])
        config = self.pawl.write("logrotate.conf", f'"{self.pawl.folder / LOG}" {{\n{rules}\n}}\n')
        config.chmod(0o644)
        (self.pawl.folder / "logs").chmod(0o755)
        program = shutil.which("logrotate") or "/usr/sbin/logrotate"
        state = self.pawl.folder / "logrotate.state"
        subprocess.run([program, "--force", "--state", state, config], check=True)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_logrotate_between_runs(pawl, seed, scheme):
    rng = random.Random(seed)
    log = Log(pawl, scheme)
    for rotations in [1, 2, 1, 0]:
        for _ in range(rotations):
            log.write(rng.choice([1, 20, 3000]))
            log.rotate()
        log.write(rng.choice([0, 1, 3000]))
        run_and_expect(pawl, range(log.count))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_logrotate_while_running_and_being_killed(pawl, seed, rounds, scheme):
    rng = random.Random(seed)
    log = Log(pawl, scheme)
    pawl.start()
    for _ in range(8 * rounds):
        log.write(rng.choice([1, 20, 3000, 15_000]))
        if rng.random() < 0.3:
            wait_for_ids(pawl, range(log.count))
        if rng.random() < 0.3:
            pawl.kill()
            pawl.start("--set", f"workers={rng.randint(1, 4)}", wait=False)
        if log.rotations < 90:
            log.rotate()
    log.write(1)
    pawl.wait_until(lambda status: status["state"] == "running")
    wait_for_ids(pawl, range(log.count))
    pawl.kill()
    run_and_expect(pawl, range(log.count))


def copytruncate_before_a_read(pawl, passes, known, later):
    """Returns false if the run ended without that many reads."""
    failpoints = Failpoints(pawl)
    log = Log(pawl, "copytruncate")
    if known:
        log.write(known)
        pawl.run_once()
    log.write(5000)
    failpoints.arm("file_source_read", "stop", passes)
    run = pawl.start("--once", "--set=workers=2", wait=False)
    wait_for(lambda: failpoints.count("file_source_read") > passes or not run.running)
    was_held = run.running
    log.rotate()
    log.write(later)
    failpoints.disarm("file_source_read")
    run.wait()
    run_and_expect(pawl, range(log.count))
    return was_held


@pytest.mark.parametrize("later", [0, 3, 9000])
@pytest.mark.parametrize("known", [0, 300])
def test_copytruncate_before_each_read(pawl, known, later):
    for passes in itertools.count():
        if not copytruncate_before_a_read(pawl.another(str(passes)), passes, known, later):
            break
    assert passes > 5


def test_copytruncate_under_a_writer_that_never_pauses(pawl):
    """logrotate itself may lose lines here, or cut one. All that it keeps must count, once."""
    log = Log(pawl, "copytruncate compress")
    pawl.append(
        "pipeline.sql",
        """SET on_bad_record = 'skip';
           CREATE MATERIALIZED VIEW seen AS SELECT id, count(*) FROM events GROUP BY id;""",
    )
    pawl.start()
    with ThreadPoolExecutor() as pool:
        rotating = pool.submit(lambda: [log.rotate() for _ in range(12)])
        while not rotating.done():
            log.write(1)
        rotating.result()
    pawl.kill()
    pawl.run_once()
    kept = (pawl.folder / LOG).read_bytes()
    kept += b"\n".join(gzip.decompress(path.read_bytes()) for path in pawl.folder.glob("*/*.gz"))
    seen = dict(pawl.query("SELECT * FROM seen"))
    assert set(seen.values()) == {"1"}
    assert set(re.findall(r"(\d+)\"}\n", kept.decode())) <= seen.keys()


@pytest.mark.parametrize("copied", [3, 5000])
def test_copy_that_lacks_the_last_lines_read_is_not_read_again(pawl, copied):
    """With copytruncate, a line can be written and read between the copy and the truncation."""
    define(pawl, f"{LOG}*", ", format = 'json'")
    pawl.write(LOG, json_lines(range(copied + 2)))
    run_and_expect(pawl, range(copied + 2))
    copy = pawl.write(f"{LOG}.1", json_lines(range(copied)))
    pawl.write(LOG, json_lines([-1]))
    run_and_expect(pawl, range(-1, copied + 2))
    subprocess.run(["gzip", copy], check=True)
    run_and_expect(pawl, range(-1, copied + 2))


def test_open_file_is_read_to_its_end_when_it_leaves_the_glob(pawl):
    define(pawl, LOG)
    pawl.write(LOG, json_lines([0]))
    process = pawl.start()
    for number in range(3):
        wait_for_ids(pawl, range(2 * number + 1))
        pawl.append(LOG, json_lines([2 * number + 1])).rename(pawl.folder / f"{LOG}.{number}")
        pawl.write(LOG, json_lines([2 * number + 2]))
    wait_for_ids(pawl, range(7))
    assert process.running


def test_file_that_goes_before_its_end_was_read_is_reported(pawl):
    define(pawl, "logs/*.jsonl")
    whole = pawl.write("logs/a.jsonl", json_lines([0]))
    partly = pawl.write("logs/b.jsonl", json_lines([1]) + b"oops\n" + json_lines([2]))
    pawl.run_once(expect=1)
    partly = partly.rename(pawl.folder / "logs/c.jsonl")
    assert "warning" not in pawl.run_once(expect=1).stderr

    whole.unlink()
    partly.rename(pawl.folder / "away")
    [warning] = re.findall("warning: (.*)", pawl.run_once().stderr)
    assert warning.startswith("logs/c.jsonl is gone")
    assert f"first {len(json_lines([1]))} bytes" in warning
    assert "warning" not in pawl.run_once().stderr


def test_copy_waits_for_its_original_to_go(pawl):
    define(pawl, "logs", ", format = 'json'")
    original = pawl.write(LOG, json_lines(range(100)))
    pawl.start()
    wait_for_ids(pawl, range(100))
    pawl.write(f"{LOG}.1", json_lines(range(101)))
    pawl.write("logs/later.log", json_lines([-1]))
    wait_for_ids(pawl, range(-1, 100))
    original.unlink()
    wait_for_ids(pawl, range(-1, 101))


def test_equal_files_side_by_side_both_count(pawl):
    define(pawl, "in")
    pawl.write("in/a.jsonl", json_lines([1, 2]))
    pawl.write("in/b.jsonl", json_lines([1, 2]))
    run_and_expect(pawl, [1, 2] * 2)
    pawl.start()
    pawl.write("in/c.jsonl", json_lines([1, 2]))
    wait_for_ids(pawl, [1, 2] * 3)


def test_half_compressed_copy_is_never_read(pawl):
    define(pawl, "logs", ", format = 'json'")
    contents = json_lines(range(60_000))
    original = pawl.write(LOG, contents)
    pawl.write(f"{LOG}.gz", pack(contents, ".gz")[:-100])
    assert "truncated" in pawl.run_once("--set", "workers=1", expect=1).stderr
    pawl.write(f"{LOG}.gz", pack(contents, ".gz"))
    original.unlink()
    run_and_expect(pawl, range(60_000))


def test_rest_of_a_rotated_file_comes_before_its_successor(pawl):
    pawl.pipeline("""CREATE TABLE latest (key int PRIMARY KEY, version int)
                     WITH (connector = 'file', path = 'logs', format = 'csv');""")
    pawl.write(LOG, "key,version\n1,1\n")
    pawl.run_once()
    pawl.append(LOG, "1,2\n").rename(pawl.folder / f"{LOG}.1")
    pawl.write(LOG, "key,version\n1,3\n")
    pawl.run_once()
    assert pawl.query("SELECT version FROM latest") == [("3",)]


def test_new_content_under_an_old_name_is_a_new_file(pawl):
    define(pawl, "a.csv")
    for end in (10, 20, 25, 90):
        pawl.write("a.csv", csv_lines(range(end - 5, end)))
        pawl.run_once()
    ids = [i for end in (10, 20, 25, 90) for i in range(end - 5, end)]
    assert pawl.query(TOTALS) == totals_of(ids)


def test_longer_version_saved_over_a_file_continues_it(pawl):
    define(pawl, "a.csv")
    pawl.write("a.csv", csv_lines(range(5000)))
    pawl.start()
    wait_for_ids(pawl, range(5000))
    pawl.write("a.csv", csv_lines(range(10)))
    pawl.wait_until(lambda status: not status["sources"][0]["splits"])
    pawl.append("a.csv", csv_lines(range(10, 6000), header=False))
    wait_for_ids(pawl, range(6000))


@pytest.mark.parametrize(
    ("count", "old", "new"),
    [
        (5, b"number 2\n", b"number 7\n"),
        (5, b"4,event number 4\n", b""),
        (50, b"0,event number 0\n", b"100,the first record\n"),
        (50, b"id,note", b"ID,Note"),
        (20_000, b"number 19999", b"number 99999"),
        (20_000, b"number 10000", b"number ten thousand"),
    ],
)
def test_edit_of_what_was_read_stops_the_run(pawl, count, old, new):
    define(pawl, "a.csv")
    contents = csv_lines(range(count))
    pawl.write("a.csv", contents)
    run_and_expect(pawl, range(count))
    pawl.write("a.csv", contents.replace(old, new, 1))
    assert "a.csv was edited" in pawl.run_once(expect=1).stderr
    assert "a.csv was edited" in pawl.run_once(expect=1).stderr
    pawl.write("a.csv", contents + csv_lines([count], header=False))
    run_and_expect(pawl, range(count + 1))


def test_edit_while_running_stops_the_run_and_a_rebuild_takes_it(pawl):
    define(pawl, "a.csv")
    pawl.write("a.csv", csv_lines([1, 2, 3]))
    process = pawl.start()
    wait_for_ids(pawl, [1, 2, 3])
    pawl.write("draft", csv_lines([1, 20, 3])).rename(pawl.folder / "a.csv")
    assert "--rebuild events" in process.wait(expect=1).stderr
    run_and_expect(pawl, [1, 20, 3], "--rebuild", "events")


def test_folder_may_move_between_runs(pawl):
    pawl.write("old/a.jsonl", json_lines([1]))
    pawl.write("old/b.jsonl.zst", pack(json_lines([2]), ".zst"))
    define(pawl, "old")
    run_and_expect(pawl, [1, 2])
    shutil.copytree(pawl.folder / "old", pawl.folder / "new")
    shutil.rmtree(pawl.folder / "old")
    pawl.append("new/a.jsonl", json_lines([3]))
    define(pawl, "new/*")
    run_and_expect(pawl, [1, 2, 3])


def test_rebuild_of_a_view_needs_every_file_that_was_read(pawl):
    first = pawl.write("in/a.jsonl", json_lines([1]))
    pawl.write("in/b.jsonl", json_lines([2]))
    define(pawl, "in")
    run_and_expect(pawl, [1, 2])
    first.unlink()
    result = pawl.run_once("--rebuild", "totals", expect=None)
    assert result.returncode != 0
    assert "in/a.jsonl is gone" in result.stderr
    pawl.write("in/renamed.jsonl.gz", pack(json_lines([1]), ".gz"))
    run_and_expect(pawl, [1, 2], "--rebuild", "totals")


def test_files_that_went_long_ago_are_forgotten_and_recent_ones_are_not(pawl):
    define(pawl, "in")
    size, turns = 300, 5
    for turn in range(turns):
        shutil.rmtree(pawl.folder / "in", ignore_errors=True)
        for number in range(turn * size, (turn + 1) * size):
            pawl.write(f"in/{number}.jsonl", json_lines([number]))
        pawl.run_once()
    assert len(splits(pawl)) == size
    pawl.write("in/recent.jsonl", json_lines([(turns - 2) * size]))
    pawl.write("in/ancient.jsonl", json_lines([1]))
    run_and_expect(pawl, [*range(turns * size), 1])
