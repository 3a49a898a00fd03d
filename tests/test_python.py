"""The Python package. Its code runs in other processes, which can preload a sanitizer."""

import signal
from ast import literal_eval

import pytest

from support.pawl import BINARY, ROOT, wait_for
from support.python import spawn_python, spawn_script


@pytest.mark.parametrize("file", sorted(path.name for path in ROOT.glob("tests/python/*.py")))
def test_the_tests_that_import_it(pawl, file):
    options = ["-q", "--noconftest", "--capture=sys", f"--basetemp={pawl.folder / 'tests'}"]
    plugins = ["-p", "no:cacheprovider", "--disable-plugin-autoload"]
    tests = spawn_python(pawl, "-m", "pytest", *options, *plugins, ROOT / "tests/python" / file)
    result = tests.wait(expect=None)
    assert result.returncode == 0, result.stdout + result.stderr


VALUES = {
    "boolean": ["true", "false"],
    "smallint": ["-32768"],
    "bigint": ["9223372036854775807"],
    "real": ["0.1", "-Infinity"],
    "double precision": ["1e-300", "3", "NaN"],
    "numeric": ["1.50", "-12345678901234567890.123456789012345678", "7", "0.00000001"],
    "text": ["", "a\t\"é'\\🦀"],
    "varchar(3)": ["abc"],
    "bytea": ["\\x00ff", ""],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "date": ["2026-02-28", "0001-01-01"],
    "timestamp": ["2026-01-02 03:04:05.06"],
    "timestamptz": ["2026-01-02 03:04:05.000006+02"],
    "interval": ["0", "3 days", "-1 day -02:03:04.5", "-1 day 02:00", "100:00", "-0.000001"],
    "jsonb": ['{"a": [1, 2.5, null, "x"], "b": true}', '"text"', "12"],
}
# Python has no value for these.
TEXTS = {"date": ["infinity", "0044-03-15 BC"], "timestamptz": ["-infinity"], "interval": ["1 mon"]}

ROUND_TRIP = """
    import sys
    from ast import literal_eval
    import pawl

    def show(rows):
        print([[repr(value) for value in row][1:] for row in sorted(rows, key=lambda row: row[0])])

    seen = []

    @pawl.handler
    def copy(context, row):
        seen.append(list(row.values()))
        context.emit(**row)

    pipeline = pawl.Pipeline("pipeline.sql", handlers=[copy])
    with pipeline.start() as run:
        for row in literal_eval(sys.argv[1]):
            run.feed("texts").push(row)
    show(seen)
    show(pipeline.query("SELECT * FROM copied"))
    show(list(each.row.values()) for each in pipeline.tail("copied", from_start=True, once=True))
"""


def test_values_are_those_that_psycopg_gives(pawl, postgres):
    """Through a handler's input and output, a query and a changelog."""
    names = {sql_type: f"c{i}" for i, sql_type in enumerate(VALUES)}
    pawl.pipeline(f"""
        CREATE TABLE texts (id int, {", ".join(f"{name} text" for name in names.values())})
          WITH (connector = 'app');
        CREATE VIEW typed AS
          SELECT id, {", ".join(f"{name}::{kind}" for kind, name in names.items())} FROM texts;
        CREATE TABLE copied (id int, {", ".join(f"{name} {kind}" for kind, name in names.items())})
          WITH (handler = 'copy', input = 'typed', key = 'id');""")
    postgres.execute("SET timezone = 'UTC'")
    rows, expected = [], []
    for kind, name in names.items():
        for text in VALUES[kind] + TEXTS.get(kind, []):
            value = text
            if text in VALUES[kind]:
                [value] = postgres.connection.execute(f"SELECT %s::{kind}", [text]).fetchone()
            rows.append({"id": len(rows), name: text})
            expected.append([repr(value if each == name else None) for each in names.values()])
    printed = spawn_script(pawl, ROUND_TRIP, repr(rows)).wait().stdout.splitlines()
    assert [literal_eval(line) for line in printed] == [expected] * 3


COUNTER = """
    import sys
    import pawl

    @pawl.handler
    def count(context, row):
        context.state["n"] = context.state.get("n", 0) + check(row)
        context.emit(context.state["n"])

    def check(row):
        return 1 // row.k

    pipeline = pawl.Pipeline("pipeline.sql", handlers=[count])
"""


def write_counter(pawl, source):
    pawl.pipeline(f"""
        SET checkpoint_interval = '1h';
        CREATE TABLE t (k int) WITH ({source});
        CREATE TABLE counts (n int) WITH (handler = 'count', input = 't', key = 'k');""")


@pytest.mark.parametrize(
    ("code", "how", "status"),
    [
        ("pipeline.run()", signal.SIGINT, -signal.SIGINT),
        ("pipeline.run()", signal.SIGTERM, 0),
        ("with pipeline.start(): list(pipeline.tail('counts'))", signal.SIGINT, -signal.SIGINT),
    ],
)
def test_a_signal_checkpoints_and_stops(pawl, code, how, status):
    write_counter(pawl, "connector = 'file', path = 't.csv'")
    pawl.write("t.csv", "k\n1\n1\n")
    # A shell that runs the tests in the background has them ignore SIGINT.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = spawn_script(pawl, f"{COUNTER}\n    {heed}\n    {code}")
    pawl.wait_for_records(2)
    program.popen.send_signal(how)
    program.wait(expect=status)
    assert pawl.status()["state"] == "stopped"
    assert pawl.query("SELECT * FROM counts ORDER BY n") == [("1",), ("2",)]


def test_the_end_of_the_program_stops_a_run_and_keeps_what_was_pushed(pawl):
    write_counter(pawl, "connector = 'app'")
    result = spawn_script(pawl, COUNTER + "    pipeline.start().feed('t').push([1])").wait()
    assert result.stderr == ""
    assert pawl.query("SELECT * FROM counts") == [("1",)]


def test_ctrl_c_reaches_a_push_that_waits_for_room(pawl):
    pawl.pipeline("""
        CREATE TABLE t (k int, filling text) WITH (connector = 'app');
        CREATE TABLE none (n int) WITH (handler = 'block', input = 't', key = 'k');""")
    program = spawn_script(
        pawl,
        """
        import signal, threading
        import pawl

        signal.signal(signal.SIGINT, signal.default_int_handler)
        is_blocked, gate = threading.Event(), threading.Event()

        @pawl.handler
        def block(context, row):
            is_blocked.set()
            gate.wait()

        with pawl.Pipeline("pipeline.sql", handlers=[block]).start() as run:
            run.feed("t").push([1])
            is_blocked.wait()
            run.feed("t").push([2, "x" * 3_000_000])
            try:
                print("full")
                run.feed("t").push([3])
            except KeyboardInterrupt:
                gate.set()
        """,
    )
    wait_for(lambda: program.stdout, lambda: program.stderr)
    program.stop(signal.SIGINT)
    assert pawl.status()["sources"][0]["records"] == 2


def test_an_exception_is_printed_with_its_traceback(pawl):
    write_counter(pawl, "connector = 'file', path = 't.csv'")
    pawl.write("t.csv", "k\n1\n0\n")
    printed = spawn_script(pawl, COUNTER + "    pipeline.run(once=True)").wait(expect=1).stderr
    parts = ["in count", "in check", "1 // row.k", "direct cause", "pawl.DataError", "hint: "]
    places = [printed.index(part) for part in parts]
    assert places == sorted(places) and printed.count("ZeroDivisionError") == 2


def test_a_library_of_handlers_loads_into_python(pawl):
    pawl.write("t.csv", "k,orders\na,say hello\n")
    pawl.pipeline(f"""
        CREATE TABLE t (k text, orders text) WITH (connector = 'file', path = 't.csv');
        CREATE TABLE said (k text, said text) WITH (handler = 'obey', input = 't', key = 'k',
          library = '{BINARY.with_name("test_handlers.so")}');""")
    spawn_script(pawl, "import pawl; pawl.Pipeline('pipeline.sql').run(once=True)").wait()
    assert pawl.query("SELECT * FROM said") == [("a", "hello")]
