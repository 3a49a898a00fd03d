"""A disk that fails neither ends the run nor loses anything."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
from collections import Counter
from errno import EFBIG, EIO, ENOSPC

import pytest

from support.failpoints import Failpoints
from support.faults import FOREVER, Faults
from support.harms import record_starts
from support.pawl import BINARY, Pawl, wait_for

PIPELINE = """
    SET workers = 1;
    SET checkpoint_interval = '5ms';
    SET unload_idle_after = '1ms';
    CREATE TABLE t (k int, n int) WITH (connector = 'file', path = 't.csv');
    CREATE MATERIALIZED VIEW totals AS SELECT k, sum(n) AS n FROM t GROUP BY k;
    CREATE TABLE sums (k int PRIMARY KEY, n bigint OPTIONS (agg 'sum'))
      WITH (merge_engine = 'aggregation');
    INSERT INTO sums SELECT k, n FROM t;
"""
# A sweep over all operations is cut into this many tests, which can run side by side.
PARTS = 3


def split(status):
    splits = status["sources"][0]["splits"]
    return splits[0] if splits else {"read": 0, "committed": 0}


class Case:
    """The pipeline on a disk that can fail, and a model of its results."""

    def __init__(self, pawl: Pawl):
        self.pawl = pawl
        self.faults = Faults(pawl)
        self.failpoints = Failpoints(pawl)
        self.sums: Counter[int] = Counter()
        self.rows = 0
        pawl.pipeline(PIPELINE)
        self.input = pawl.write("t.csv", "k,n\n")

    @property
    def size(self):
        return self.input.stat().st_size

    def add(self, keys=(1,)):
        """Each row has an amount of its own, so that a lost row cannot cancel a repeated one."""
        rows = [(key, self.rows + number) for number, key in enumerate(keys, 1)]
        self.rows += len(rows)
        for key, amount in rows:
            self.sums[key] += amount
        self.pawl.append("t.csv", "".join(f"{key},{amount}\n" for key, amount in rows))

    def start(self, *arguments):
        return self.pawl.start(*arguments, env=self.faults.env)

    def start_with_a_checkpoint(self, *arguments):
        self.add()
        self.start(*arguments)
        self.settle()

    def has_settled(self, status):
        """Persisted, committed and unloaded. At no time may a key be unloaded before the commit."""
        position = split(status)
        if status["keys"]["loaded"] == 0 and status["sources"][0]["records"] == self.rows:
            assert position["committed"] == self.size, status
            return not status["problems"]
        return False

    def settle(self):
        assert self.pawl.wait_until(self.has_settled)["state"] == "running"

    def stall(self):
        """A further try comes long after the idle limit, so waiting for one lets that pass."""
        first = self.pawl.wait_until(lambda now: now["problems"])["checkpoint"]["failures"]
        return self.pawl.wait_until(lambda now: now["checkpoint"]["failures"] > first + 1)

    def assert_exact(self, pawl=None):
        pawl = pawl or self.pawl
        expected = [(str(key), str(total)) for key, total in sorted(self.sums.items())]
        assert pawl.query("SELECT * FROM totals ORDER BY k") == expected
        assert pawl.query("SELECT * FROM sums ORDER BY k") == expected
        pawl.verify()

    def assert_next_run_is_exact(self, pawl=None):
        (pawl or self.pawl).run_once()
        self.assert_exact(pawl)

    def copy_as_if_killed(self):
        """Another instance, with what a kill would leave now. The run itself goes on."""
        copy = self.pawl.another("killed")
        copy.pipeline(PIPELINE)
        shutil.copy(self.input, copy.folder)
        process = self.pawl.running
        process.popen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        shutil.copytree(self.pawl.state, copy.state, ignore=shutil.ignore_patterns("control"))
        process.popen.send_signal(signal.SIGCONT)
        return copy


@pytest.fixture
def case(pawl):
    return Case(pawl)


def assert_held(status, code, position):
    assert status["state"] == "stalled"
    assert status["keys"]["loaded"] >= status["keys"]["dirty"] >= 2
    assert split(status)["committed"] == position
    problem = status["problems"][0]
    assert os.strerror(code) in problem["message"]
    assert f't.csv of "t" is held at {position}' in problem["message"]
    assert problem["hint"]


# An idle key


@pytest.mark.parametrize("ending", ["killed", "left alone"])
@pytest.mark.parametrize("path", ["run", "checkpoint", "tables/", "store/"])
def test_an_idle_key_stays_until_it_is_persisted(case, path, ending):
    pawl = case.pawl
    case.start_with_a_checkpoint()
    before, unloaded = case.size, pawl.status()["keys"]["unloaded"]
    case.faults.arm(ENOSPC, only=f"* {path}*")
    case.add()

    status = case.stall()
    # RocksDB gets a checkpoint only after its commit.
    is_committed = path == "store/"
    assert_held(status, ENOSPC, case.size if is_committed else before)
    assert split(status)["read"] == case.size
    assert status["keys"]["unloaded"] == unloaded
    assert pawl.command("status", expect=3).stdout.count("No space left on device")

    if ending == "killed":
        pawl.kill()
        assert pawl.query("SELECT n FROM totals") == [("3" if is_committed else "1",)]
        case.assert_next_run_is_exact()
        return
    case.faults.clear()
    case.settle()
    assert pawl.status()["keys"]["unloaded"] > unloaded
    case.add()
    case.settle()
    case.assert_exact()
    assert "the state can be written again" in pawl.stop().stderr


# Each operation in turn


def sweep(pawl, part):
    """Yields a new case and how many operations to let pass, until there is none left to fail."""
    for after in itertools.count(part, PARTS):
        with Pawl(pawl.folder / str(after)) as instance:
            case = Case(instance)
            print(f"{after} operations pass")
            yield case, after
            if not case.faults.count:
                assert after >= 4 * PARTS
                return


def add_and_fail(case, is_first, code, after, times):
    """The changelogs' operations come first and then the checkpoint's, so each has one number."""
    pawl = case.pawl
    if is_first:
        pawl.run_once()
        case.start()
    else:
        case.start_with_a_checkpoint()
    before = split(pawl.status())["committed"]
    case.failpoints.arm("checkpoint_captured", "stop")
    case.faults.arm(code, after, times)
    case.add()
    pawl.wait_for_records(case.rows)
    case.failpoints.disarm("checkpoint_captured")
    return before, pawl.wait_until(lambda now: now["problems"] or case.has_settled(now))


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(
    ("is_first", "code", "times"),
    [(True, ENOSPC, FOREVER), (False, EIO, FOREVER), (False, ENOSPC, 1)],
    ids=["first", "later", "once"],
)
def test_a_failure_at_each_operation_of_a_checkpoint(pawl, code, times, is_first, part):
    for case, after in sweep(pawl, part):
        before, status = add_and_fail(case, is_first, code, after, times)
        # RocksDB gets by without some operations, such as removing its old files.
        if status["problems"] and times == FOREVER:
            is_committed = "ok rename checkpoint\nok sync .\n" in case.faults.journal()
            assert os.strerror(code) in status["problems"][0]["message"]
            assert status["keys"]["loaded"] >= 2
            assert split(status)["committed"] == (case.size if is_committed else before)
        killed = case.copy_as_if_killed()
        case.faults.clear()
        case.assert_next_run_is_exact(killed)
        case.add()
        case.settle()
        case.pawl.stop()
        case.assert_exact()


def test_a_commit_in_doubt_keeps_its_run(case):
    """The record is renamed but its folder not synced, and then the disk takes nothing more."""
    case.start_with_a_checkpoint()
    case.failpoints.arm("checkpoint_written", "stop")
    case.add()
    case.failpoints.wait("checkpoint_written")
    case.faults.arm(ENOSPC, after=4)
    case.failpoints.disarm("checkpoint_written")
    case.stall()
    assert case.faults.failed()[0] == "sync ."
    case.pawl.kill()
    case.assert_next_run_is_exact()


@pytest.mark.parametrize("part", range(PARTS))
def test_a_failure_at_each_operation_of_a_recovery(pawl, part):
    """There is a run to apply and changes to undo. Under `stop`, the first failure ends it."""
    crashed = Case(pawl.another("crashed"))
    crashed.start_with_a_checkpoint()
    crashed.failpoints.arm("checkpoint_committed", "stop")
    for _ in range(2):
        crashed.add()
        crashed.pawl.wait_for_records(crashed.rows)
        crashed.failpoints.wait("checkpoint_committed")
    crashed.pawl.kill()

    for case, after in sweep(pawl, part):
        for _ in range(crashed.rows):
            case.add()
        shutil.copytree(
            crashed.pawl.state, case.pawl.state, ignore=shutil.ignore_patterns("control")
        )
        case.faults.arm(EIO, after, times=1)
        result = case.pawl.run_once("--set=on_persist_error=stop", expect=None, env=case.faults.env)
        assert result.returncode == 0 or os.strerror(EIO) in result.stderr, result.stderr
        case.assert_next_run_is_exact()


def test_a_disk_that_is_full_at_the_first_start(case):
    case.add()
    for after in range(8):
        case.faults.arm(ENOSPC, after)
        result = case.pawl.run_once("--set=on_persist_error=stop", expect=1, env=case.faults.env)
        assert "hint: free some space" in result.stderr
    case.assert_next_run_is_exact()


@pytest.mark.parametrize(
    ("code", "only"),
    [(ENOSPC, "*"), (ENOSPC, "* *.log*"), (EIO, "remove control")],
    ids=["creating", "undoing", "listening"],
)
def test_a_start_waits_for_a_failing_disk(case, code, only):
    case.add()
    if only != "*":
        case.pawl.start("--set=checkpoint_interval=1h")
        case.pawl.wait_for_records(case.rows)
        case.pawl.kill()
    case.faults.arm(code, only=only)
    process = case.pawl.start(wait=False, env=case.faults.env)
    wait_for(lambda: "cannot start yet" in process.stderr, lambda: process.stderr)
    case.faults.clear()
    case.pawl.wait_until(lambda now: now["state"] == "running" and case.has_settled(now))
    case.pawl.stop()
    case.assert_next_run_is_exact()


@pytest.mark.parametrize("code", [ENOSPC, EIO], ids=["full", "broken"])
def test_a_failure_in_a_background_compaction(case, code):
    """Only a compaction creates sorted files; those of checkpoints are linked in."""
    case.start_with_a_checkpoint()
    case.faults.arm(code, only="create *.sst")
    # RocksDB may go on taking checkpoints, or refuse them until it is opened again.
    while case.faults.count < 2:
        assert case.rows < 200
        case.add()
        case.pawl.wait_until(lambda now: now["problems"] or case.has_settled(now))
    case.faults.clear()

    def has_compacted():
        case.add()
        case.settle()
        return len(list(case.pawl.state.glob("store/*.sst"))) < 12

    wait_for(has_compacted)
    case.assert_exact()
    case.pawl.stop()
    # RocksDB aborts when it cannot write to its log, so it must have nothing to say.
    assert (case.pawl.state / "store/LOG").stat().st_size == 0


def test_a_compaction_that_met_a_full_disk_at_its_end(case):
    """RocksDB gets over that by itself, with a new manifest, and yet cannot ingest any more."""
    case.start_with_a_checkpoint()
    while len(list(case.pawl.state.glob("store/*.sst"))) < 5:
        case.add()
        case.settle()
    current = case.pawl.state / "store/CURRENT"
    before = current.read_text()
    # The sixth file's ingestion syncs twice, and starts the compaction.
    case.faults.arm(ENOSPC, after=2, times=1, only="sync store/MANIFEST-*")
    case.add()
    wait_for(lambda: current.read_text() != before)
    assert case.faults.count == 1
    for _ in range(2):
        case.add()
        case.settle()
    case.pawl.stop()
    case.assert_exact()


@pytest.mark.parametrize("code", [ENOSPC, EIO], ids=["full", "broken"])
def test_a_manifest_that_cannot_be_synced(case, code):
    """The second sync is the ingestion's own. Then each try to open RocksDB again fails too."""
    case.start_with_a_checkpoint()
    case.faults.arm(code, after=1, only="sync store/MANIFEST-*")
    case.add()
    assert_held(case.stall(), code, case.size)
    case.assert_exact()
    killed = case.copy_as_if_killed()
    case.faults.clear()
    case.assert_exact(killed)
    case.assert_next_run_is_exact(killed)
    case.add()
    case.settle()
    case.pawl.stop()
    case.assert_exact()


def test_a_manifest_that_was_left_half_written_beside_that(case):
    """A RocksDB that gives up on one manifest and tries the next goes on with freed memory."""
    case.start_with_a_checkpoint("--set=on_persist_error=stop")
    case.faults.arm(EIO, after=1, only="sync store/MANIFEST-*")
    case.add()
    case.pawl.running.wait(expect=1)
    case.faults.clear()
    [manifest] = case.pawl.state.glob("store/MANIFEST-*")
    shutil.copytree(case.pawl.state, case.pawl.folder / "left")
    contents = manifest.read_bytes()
    for size in record_starts(manifest):
        shutil.rmtree(case.pawl.state)
        shutil.copytree(case.pawl.folder / "left", case.pawl.state)
        manifest.with_name("MANIFEST-000999").write_bytes(contents[: size + 9])
        case.pawl.env["MALLOC_PERTURB_"] = "165"
        case.pawl.verify()
        case.assert_next_run_is_exact()


# Stopping


@pytest.mark.parametrize("path", ["run", "checkpoint", "tables/", "store/"])
def test_stop_exits_and_the_next_run_is_exact(case, path):
    case.start_with_a_checkpoint("--set=on_persist_error=stop")
    case.faults.arm(EIO, only=f"* {path}*")
    case.add()
    assert os.strerror(EIO) in case.pawl.running.wait(expect=1).stderr
    assert case.pawl.status()["state"] == "failed"
    case.assert_next_run_is_exact()


def test_a_signal_ends_a_stalled_run_with_the_cause(case):
    case.start_with_a_checkpoint()
    case.faults.arm(ENOSPC)
    case.add()
    case.pawl.wait_until(lambda now: now["problems"])
    case.pawl.running.popen.terminate()
    assert os.strerror(ENOSPC) in case.pawl.running.wait(expect=1).stderr.splitlines()[-2]
    case.assert_next_run_is_exact()


# Memory


def test_input_stops_before_unpersisted_keys_fill_the_memory(case):
    pawl = case.pawl
    keys = 300_000
    case.start_with_a_checkpoint("--set=memory=128MB", "--set=workers=2")
    case.faults.arm(ENOSPC, only="* run")
    case.add(range(keys))
    records = None
    while records != (records := case.stall()["sources"][0]["records"]):
        assert records < keys
    case.faults.clear()
    case.settle()
    for table in ("totals", "sums"):
        assert pawl.query(f"SELECT count(*), sum(n) FROM {table}") == [
            (str(keys), str(case.sums.total()))
        ]


# Writes that the kernel refuses


def limit_file_size(pid, limit):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


@pytest.mark.parametrize("limit", [0, 100, 700, 3000])
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_limit_on_file_size(case, is_first, limit):
    # Its log would be a file, and so under the limit too.
    process = case.pawl.start(stderr=subprocess.PIPE)
    case.pawl.closing(process.popen.stderr)
    if not is_first:
        case.add()
        case.settle()
    limit_file_size(process.pid, limit)
    case.add(range(40))
    status = case.stall()
    assert_held(status, EFBIG, split(status)["committed"])
    assert "ulimit -f" in status["problems"][0]["hint"]
    killed = case.copy_as_if_killed()
    limit_file_size(process.pid, resource.RLIM_INFINITY)
    case.assert_next_run_is_exact(killed)
    case.settle()
    case.assert_exact()
    case.pawl.stop()


@pytest.mark.parametrize(("limit", "place"), [(10, "lock"), (700, "store/")])
def test_a_limit_on_file_size_does_not_kill_an_embedding_program(case, limit, place):
    """The program leaves SIGXFSZ fatal, and recovery writes on the program's own thread."""
    case.pawl.pipeline("SET on_persist_error = 'stop';" + PIPELINE)
    case.pawl.run_once()
    case.add()
    case.failpoints.arm("checkpoint_committed", "kill")
    case.pawl.run_once(expect=-signal.SIGKILL)
    case.failpoints.disarm("checkpoint_committed")
    process = case.pawl.spawn_program(
        BINARY.with_name("run-once"),
        "pipeline.sql",
        case.pawl.state,
        preexec_fn=lambda: limit_file_size(0, limit),
        stdout=subprocess.PIPE,
    )
    message = process.popen.communicate()[0].decode()
    process.wait(expect=1)
    assert os.strerror(EFBIG) in message
    assert f"{case.pawl.state}/{place}" in message
    case.assert_next_run_is_exact()
