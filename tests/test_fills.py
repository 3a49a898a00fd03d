"""Filling what an edit adds, beside relations that keep their state."""

import gzip
import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from support.calls import ORDERS, add_orders, handler, said
from support.pawl import wait_for

SOURCE = "CREATE TABLE t (id int, k int, n int) WITH (connector = 'file', path = 'in/*');\n"
KEYED = SOURCE.replace("id int", "id int PRIMARY KEY")
SUMS = "SELECT k, count(*) AS c, sum(n) AS n FROM {} GROUP BY k"
# Every step is followed by a checkpoint.
EAGER = ("--set", "checkpoint_interval=1ms", "--set", "workers=2")


def view(name, query, options=""):
    return f"CREATE MATERIALIZED VIEW {name} {options} AS {query};\n"


def sink(name, query):
    return f"""CREATE TABLE {name} () WITH (connector = 'sqlite', path = 'out.db');
        INSERT INTO {name} {query};\n"""


def delivered(pawl, query):
    with closing(sqlite3.connect(pawl.folder / "out.db")) as connection:
        return sorted(connection.execute(query).fetchall())


def numbers(pawl, query):
    return sorted(tuple(map(int, row)) for row in pawl.query(query))


def csv_of(rows):
    return "id,k,n\n" + "".join(f"{i},{k},{n}\n" for i, k, n in rows)


def make_rows(count, first=0):
    return [(i, i % 7, i % 100) for i in range(first, first + count)]


def sums_of(rows):
    counts, sums = Counter(), Counter()
    for _, k, n in rows:
        counts[k] += 1
        sums[k] += n
    return sorted((k, counts[k], sums[k]) for k in counts)


def crash_at(pawl, failpoints, name, *arguments, after=0):
    failpoints.arm(name, "kill", after)
    pawl.run_once(*arguments, expect=-9)
    failpoints.disarm(name)


def crash_partway(pawl, failpoints, *arguments):
    """Kills a run once a checkpoint holds a part of the fill, and one more step is made."""
    failpoints.arm("checkpoint_committed", "stop", after=1)
    failpoints.arm("fill_stepped", "stop", after=1)
    pawl.start(*EAGER, *arguments, wait=False)
    failpoints.wait("fill_stepped", 2)
    failpoints.wait("checkpoint_committed", 2)
    pawl.kill()
    failpoints.disarm("checkpoint_committed")
    failpoints.disarm("fill_stepped")
    fill = pawl.status()["fill"]
    assert fill["phase"] == "reading"
    assert sum(each["rows"] for each in fill["inputs"]) > 0
    return fill


def stop_partway(pawl, failpoints):
    failpoints.arm("fill_stepped", "stop")
    run = pawl.start(*EAGER, wait=False)
    failpoints.wait("fill_stepped")
    run.popen.terminate()
    failpoints.disarm("fill_stepped")
    run.wait()


UPSTREAMS = {
    "a file": (SOURCE, "t"),
    "a keyed source": (KEYED, "t"),
    "appended rows": (SOURCE + view("u", "SELECT k, n FROM t"), "u"),
    "a bag": (KEYED + view("u", "SELECT k, n FROM t"), "u"),
    "groups": (SOURCE + view("u", "SELECT id, min(k) k, min(n) n FROM t GROUP BY id"), "u"),
    "a table": (
        SOURCE + "CREATE TABLE u (id int PRIMARY KEY, k int, n int); INSERT INTO u TABLE t;",
        "u",
    ),
}


@pytest.mark.parametrize("upstream", UPSTREAMS)
def test_a_fill_resumes_and_the_rest_sees_nothing(pawl, failpoints, upstream):
    base, name = UPSTREAMS[upstream]
    base += view("old", SUMS.format(name))
    rows, later = make_rows(140_000), make_rows(50, 140_000)
    pawl.write("in/1.csv", csv_of(rows))
    pawl.pipeline(base)
    pawl.run_once()
    changes = pawl.tail("old")
    if upstream != "a file":
        (pawl.folder / "in/1.csv").unlink()
    pawl.write("in/2.csv", csv_of(later))

    pawl.pipeline(base + view("new", SUMS.format(name)) + sink("out", "TABLE new"))
    fill = crash_partway(pawl, failpoints)
    assert fill["relations"] == ["new", "out"]
    (given,) = fill["inputs"]
    assert (given["name"], given["from"]) == (name, "source" if upstream == "a file" else "state")
    assert 0 < given["rows"] < len(rows) and 0 < given["percent"] < 100
    assert "is not filled yet" in pawl.command("query", "TABLE new", expect=1).stderr
    assert "is not filled yet" in pawl.command("tail", "new", "--once", expect=1).stderr
    assert "Filling     new, out: reading" in pawl.command("status").stdout
    assert "resume   new from" in pawl.check().stdout
    assert pawl.status()["sinks"][0]["staged_batches"] == 0
    assert pawl.status()["sinks"][0]["delivered_batches"] == 0
    assert (numbers(pawl, "TABLE old"), pawl.tail("old")) == (sums_of(rows), changes)

    if upstream == "a file":
        pawl.verify()

    pawl.run_once()
    expected = sums_of(rows + later)
    assert numbers(pawl, "TABLE new") == numbers(pawl, "TABLE old") == expected
    assert delivered(pawl, "SELECT * FROM out") == expected
    assert len(pawl.tail("old")) == len(changes) + 2 * len(expected)
    status = pawl.status()
    assert (status["fill"], status["sources"][0]["records"]) == (None, len(rows + later))


@pytest.mark.parametrize("place", ["fill_begun", "fill_stepped", "fill_fed", "fill_ended"])
def test_a_kill_at_each_stage_repeats_no_call_and_no_delivery(pawl, failpoints, service, place):
    base = SOURCE + service.function() + view("called", "SELECT id, f('old' || id) AS r FROM t")
    base += """CREATE TABLE log () WITH (connector = 'file', path = 'log', format = 'json');
        INSERT INTO log SELECT id FROM called;"""
    pawl.write("in/1.csv", csv_of(make_rows(5)))
    pawl.pipeline(base)
    pawl.run_once()
    pawl.append("in/1.csv", "5,5,5\n")
    pawl.pipeline(
        base
        + view("again", "SELECT id, f('new' || id) AS r FROM t")
        + view("count", "SELECT count(*) FROM called UNION ALL SELECT -1")
        + sink("out", "SELECT id, r FROM again UNION ALL SELECT id, r FROM called")
    )
    crash_at(pawl, failpoints, place, "--set", "checkpoint_interval=1h")
    pawl.run_once()
    texts = [f"{age}{i}" for age in ("new", "old") for i in range(6)]
    assert sorted(service.texts()) == texts
    assert delivered(pawl, "SELECT r FROM out") == [(text.upper(),) for text in texts]
    assert numbers(pawl, "TABLE count") == [(-1,), (6,)]
    lines = [
        line for file in pawl.folder.glob("log/*.json*") for line in file.read_text().split("\n")
    ]
    assert sorted(json.loads(line)["id"] for line in lines if line) == list(range(6))
    pawl.verify()


def test_calls_that_wait_at_the_edit_reach_the_new_view_once(pawl, service):
    base = SOURCE + service.function() + view("called", "SELECT id, f(id::text) AS r FROM t")
    pawl.write("in/1.csv", csv_of(make_rows(3)))
    pawl.pipeline(base)
    pawl.run_once()
    hold = service.hold("3")
    pawl.append("in/1.csv", "3,3,3\n")
    pawl.start()
    hold.wait()
    pawl.kill()
    hold.release()
    pawl.pipeline(base + view("ids", "SELECT id FROM called UNION ALL SELECT -id FROM t"))
    pawl.run_once()
    assert numbers(pawl, "TABLE ids") == [(i,) for i in sorted([*range(4), *range(0, -4, -1)])]
    assert len(set(service.keys("3"))) == 1


def test_a_view_is_full_only_when_its_calls_are(pawl, service):
    base = SOURCE + service.function() + view("old", SUMS.format("t"))
    pawl.write("in/1.csv", csv_of(make_rows(3)))
    pawl.pipeline(base)
    pawl.run_once()
    pawl.pipeline(base + view("called", "SELECT f(id::text) FROM t"))
    hold = service.hold("1")
    pawl.start()
    hold.wait()
    status = pawl.wait_until(lambda now: now["fill"]["phase"] == "finishing")
    assert status["state"] == "loading"
    assert "is not filled yet" in pawl.command("query", "TABLE called", expect=1).stderr
    assert numbers(pawl, "TABLE old") == sums_of(make_rows(3))
    hold.release()
    pawl.wait_until(lambda now: now["fill"] is None)
    pawl.append("in/1.csv", "3,3,3\n")
    pawl.wait_for_rows("SELECT count(*) FROM called", [("4",)])


def test_what_a_handler_emits_around_an_edit_counts_once(pawl, failpoints):
    pawl.pipeline(ORDERS + handler())
    add_orders(pawl, *((f"k{i}", "say now;at_second say+later 5", 1) for i in range(300)))
    pawl.run_once()
    add_orders(pawl, ("z", "say end", 9))
    crash_at(pawl, failpoints, "checkpoint_committed", *EAGER)
    pawl.pipeline(ORDERS + handler() + view("words", "SELECT said, count(*) FROM said GROUP BY 1"))
    pawl.run_once()
    assert sorted(pawl.query("TABLE words")) == [("end", "1"), ("later", "300"), ("now", "300")]


def test_a_new_handler_meets_the_watermarks_that_the_old_one_did(pawl):
    pawl.pipeline(ORDERS + handler("old"))
    add_orders(pawl, ("a", "at_second say+rang 5", 1), ("a", "say before", 4), ("a", "say pass", 9))
    add_orders(pawl, ("a", "say after", 10), ("a", "at_second say+later 20", 11))
    pawl.run_once()
    pawl.pipeline(ORDERS + handler("old") + handler("new"))
    pawl.run_once()
    assert said(pawl, "new") == said(pawl, "old") == {"a": ["before", "pass", "rang", "after"]}
    add_orders(pawl, ("b", "say b", 30))
    pawl.run_once()
    assert said(pawl, "new") == said(pawl, "old")
    assert said(pawl, "new")["a"][-1] == "later"


def test_files_are_read_again_in_their_order_and_no_further(pawl):
    last = "CREATE TABLE {0} (k int PRIMARY KEY, n int); INSERT INTO {0} SELECT k, n FROM t;"
    base = SOURCE + last.format("old")
    pawl.pipeline(base)
    pawl.write("in/z.csv", "id,k,n\n1,1,1\n2,2,2")
    pawl.run_once()
    pawl.write("in/m.csv.gz", gzip.compress(b"id,k,n\n3,1,3\n"))
    pawl.run_once()
    pawl.append("in/z.csv", "\n4,2,4\n")
    (pawl.folder / "in/z.csv").rename(pawl.folder / "in/y.csv")
    pawl.write("in/a.csv", "id,k,n\n5,3,5\n")
    pawl.pipeline(base + last.format("new") + view("ids", "SELECT id FROM t"))
    pawl.run_once()
    assert numbers(pawl, "TABLE new") == numbers(pawl, "TABLE old") == [(1, 3), (2, 4), (3, 5)]
    assert numbers(pawl, "TABLE ids") == [(i,) for i in range(1, 6)]


def test_bad_records_in_what_is_read_again(pawl):
    skip = ("--set", "on_bad_record=skip")
    base = SOURCE + view("old", "SELECT id, 10 / k AS tenth FROM t")
    pawl.write("in/1.csv", "id,k,n\n1,1,1\n2,0,2\nx,1,3\n4,1,y\n")
    pawl.pipeline(base)
    pawl.run_once(*skip)
    base += view("ids", "SELECT id FROM t")
    pawl.pipeline(base)
    pawl.run_once()
    assert numbers(pawl, "TABLE ids") == [(1,), (4,)]

    pawl.pipeline(base + view("new", "SELECT n FROM t"))
    assert "1.csv:5" in pawl.run_once(expect=1).stderr
    assert "is not filled yet" in pawl.command("query", "TABLE new", expect=1).stderr
    pawl.run_once(*skip)
    assert numbers(pawl, "TABLE new") == [(1,)]
    assert pawl.query("SELECT record FROM pawl_rejects") == [("2,0,2",), ("x,1,3",), ("4,1,y",)]


def test_input_that_goes_during_a_fill_leaves_the_view_unfilled(pawl, failpoints):
    base = SOURCE + view("old", SUMS.format("t"))
    rows = make_rows(100_000)
    pawl.write("in/1.csv", csv_of(rows[:-1]))
    second = pawl.write("in/2.csv", csv_of(rows[-1:]))
    pawl.pipeline(base)
    pawl.run_once()
    pawl.pipeline(base + view("new", SUMS.format("t")))
    crash_partway(pawl, failpoints)
    second.unlink()
    assert "2.csv is gone" in pawl.run_once(expect=1).stderr
    assert "is not filled yet" in pawl.command("query", "TABLE new", expect=1).stderr
    pawl.pipeline(base)
    pawl.write("in/3.csv", csv_of([(0, 0, 1)]))
    pawl.run_once("--remove", "new")
    assert numbers(pawl, "TABLE old") == sums_of([*rows, (0, 0, 1)])


def test_the_same_rebuild_resumes_and_another_edit_starts_over(pawl, failpoints):
    base = SOURCE + view("sums", SUMS.format("t")) + sink("out", "TABLE sums")
    rows = make_rows(200_000)
    pawl.write("in/1.csv", csv_of(rows))
    pawl.pipeline(base)
    pawl.run_once()
    base = base.replace("sum(n)", "sum(2 * n)")
    pawl.pipeline(base)
    crash_partway(pawl, failpoints, "--rebuild", "sums")
    assert delivered(pawl, "SELECT * FROM out") == sums_of(rows)
    assert "resume   sums" in pawl.check("--rebuild", "sums").stdout
    fill = pawl.status()["fill"]
    crash_at(pawl, failpoints, "fill_stepped", "--rebuild", "sums")
    assert pawl.status()["fill"] == fill

    pawl.pipeline(base + view("total", "SELECT count(*) FROM t"))
    assert "let the fill end" in pawl.run_once(expect=2).stderr
    pawl.run_once("--rebuild", "out")
    assert delivered(pawl, "SELECT * FROM out") == [(k, c, 2 * n) for k, c, n in sums_of(rows)]
    assert numbers(pawl, "TABLE total") == [(len(rows),)]
    assert "rebuild  sums" in pawl.check("--rebuild", "sums").stdout


def test_a_half_filled_sink_that_is_removed_delivers_nothing(pawl, failpoints):
    base = SOURCE + sink("kept", SUMS.format("t"))
    rows = make_rows(100_000)
    pawl.write("in/1.csv", csv_of(rows))
    pawl.pipeline(base + sink("old", "SELECT id FROM t WHERE id < 3"))
    pawl.run_once()
    pawl.pipeline(base + sink("old", "SELECT -id AS id FROM t") + sink("new", "SELECT id FROM t"))
    crash_partway(pawl, failpoints, "--rebuild", "old")
    pawl.pipeline(base)
    pawl.append("in/1.csv", "0,0,1\n")
    crash_at(pawl, failpoints, "delivery_begun", "--remove", "old", "--remove", "new")
    pawl.run_once()
    assert delivered(pawl, "SELECT count(*), max(id) FROM old") == [(3, 2)]
    assert delivered(pawl, "SELECT name FROM sqlite_master WHERE name = 'new'") == []
    assert delivered(pawl, "SELECT * FROM kept") == sums_of([*rows, (0, 0, 1)])


def test_a_tail_waits_for_a_fill_and_a_topic_gets_each_row_once(pawl, failpoints, kafka):
    base = SOURCE + view("old", SUMS.format("t"))
    pawl.write("in/1.csv", csv_of(make_rows(100_000)))
    pawl.pipeline(base)
    pawl.run_once()
    topic = kafka.name()
    pawl.pipeline(f"""{base} {view("new", "SELECT id FROM t WHERE id % 1000 = 0")}
        CREATE TABLE out () WITH (connector = 'kafka', brokers = '{kafka.brokers}',
            topic = '{topic}');
        INSERT INTO out TABLE new;""")
    crash_partway(pawl, failpoints)
    tail = pawl.spawn("tail", "new", "--from-start")
    pawl.append("in/1.csv", "100000,0,0\n")
    failpoints.arm("fill_fed", "stop")
    pawl.start(*EAGER, wait=False)
    failpoints.wait("fill_fed")
    kafka.wait_for_records(topic, 1)
    assert tail.running and tail.stdout == ""
    pawl.kill()
    failpoints.disarm("fill_fed")
    pawl.run_once()

    ids = list(range(0, 100_001, 1000))
    assert sorted(record.json["id"] for record in kafka.wait_for_records(topic, len(ids))) == ids
    wait_for(lambda: tail.stdout.endswith('{"id":100000}}\n'), lambda: tail.stderr)
    shown = set()
    for entry in map(json.loads, tail.stdout.splitlines()):
        assert (entry["row"]["id"] in shown) == entry["undo"]
        shown ^= {entry["row"]["id"]}
    assert sorted(shown) == ids


def test_a_stop_and_a_backup_during_a_fill(pawl, failpoints):
    base = SOURCE + view("old", SUMS.format("t"))
    rows = make_rows(100_000)
    pawl.write("in/1.csv", csv_of(rows))
    pawl.pipeline(base)
    pawl.run_once()
    pawl.pipeline(base + view("new", SUMS.format("t")) + sink("out", "TABLE new"))
    stop_partway(pawl, failpoints)
    assert pawl.status()["fill"]["phase"] == "reading"

    pawl.command("backup", "saved")
    shutil.rmtree(pawl.state)
    (pawl.folder / "saved").rename(pawl.state)
    pawl.run_once()
    assert numbers(pawl, "TABLE new") == delivered(pawl, "SELECT * FROM out") == sums_of(rows)
    assert {entry["row"]["k"] for entry in pawl.tail("new")} == set(range(7))


def test_a_topic_is_read_again_up_to_the_others(pawl, failpoints, kafka):
    topic = kafka.topic(3)
    kafka.produce(topic, [{"id": 0, "k": 0, "n": 1000}], 0)
    base = f"""CREATE TABLE t (id int, k int, n int) WITH (connector = 'kafka',
        brokers = '{kafka.brokers}', topic = '{topic}', start = 'latest');"""
    base += view("old", SUMS.format("t"))
    pawl.pipeline(base)
    pawl.run_once()
    rows = make_rows(40)

    def produce(some, partition):
        kafka.produce(topic, [{"id": i, "k": k, "n": n} for i, k, n in some], partition)

    produce(rows[:10], 0)
    produce(rows[10:20], 1)
    pawl.run_once()
    produce(rows[20:30], 1)
    produce(rows[30:], 2)
    pawl.pipeline(base + view("new", SUMS.format("t")))
    stop_partway(pawl, failpoints)
    assert pawl.status()["fill"]["inputs"][0]["rows"] in (10, 20)
    pawl.run_once()
    assert numbers(pawl, "TABLE new") == numbers(pawl, "TABLE old") == sums_of(rows)


@pytest.mark.parametrize("columns", ["", "k text PRIMARY KEY, orders text"])
def test_a_mirror_is_loaded_again_for_a_new_column(pawl, failpoints, postgres, service, columns):
    def pipeline(listed):
        return f"""CREATE TABLE t ({listed}) WITH (connector = 'postgres', url = '{postgres.url}');
            {handler()} {service.function()} {view("called", "SELECT k, f(k) FROM t")}"""

    postgres.execute("""CREATE TABLE t (k text PRIMARY KEY, orders text);
        INSERT INTO t VALUES ('a', 'say 1'), ('b', 'say 2')""")
    pawl.pipeline(pipeline(columns))
    pawl.run_once()
    postgres.execute("ALTER TABLE t ADD n int DEFAULT 7; INSERT INTO t VALUES ('c', 'say 3', 30)")
    added = view("new", "SELECT n FROM t") + sink("out", "SELECT k, n FROM t")
    pawl.pipeline(pipeline(columns and columns + ", n int") + added)
    assert "keep     t, and load its table again" in pawl.check().stdout
    crash_at(pawl, failpoints, "mirror_swept", *EAGER)
    assert "its new columns" in pawl.command("query", "TABLE t", expect=1).stderr
    pawl.run_once()
    assert [(entry["op"], entry["row"]["n"] in (7, 30)) for entry in pawl.tail("new")] == [
        ("+I", True)
    ] * 3
    assert delivered(pawl, "SELECT * FROM out") == [("a", 7), ("b", 7), ("c", 30)]
    assert said(pawl) == {"a": ["1"], "b": ["2"], "c": ["3"]}
    assert sorted(service.texts()) == ["a", "b", "c"]
    postgres.execute("UPDATE t SET n = 8 WHERE k = 'a'")
    pawl.run_once()
    assert numbers(pawl, "TABLE new") == [(7,), (8,), (30,)]
    pawl.verify()


def test_joins_and_rankings_take_sources_and_stored_rows_at_once(pawl, failpoints, postgres):
    postgres.execute("""CREATE TABLE names (k int PRIMARY KEY, name text);
        INSERT INTO names SELECT i, 'name ' || i FROM generate_series(2, 9) i;
        CREATE TABLE t (id int, k int, n int); CREATE TABLE u (id int, k int, n int);""")
    base = f"""{SOURCE} {SOURCE.replace("TABLE t", "TABLE u").replace("in/*", "u.csv")}
        CREATE TABLE names () WITH (connector = 'postgres', url = '{postgres.url}');
        {view("sums", SUMS.format("t"))} {view("others", "SELECT count(*) FROM u, names")}"""
    postgres.execute(f"CREATE VIEW sums AS {SUMS.format('t')}")
    queries = {
        "pairs": "SELECT name, count(*), sum(t.n + u.n) FROM t JOIN u USING (k)"
        " FULL JOIN names USING (k) GROUP BY name",
        "shares": "SELECT id, c FROM u LEFT JOIN sums USING (k) WHERE u.n < (SELECT max(k) FROM t)",
        "nameless": "SELECT k FROM sums WHERE k NOT IN (SELECT k FROM names)",
        "leaders": "SELECT DISTINCT ON (k) k, id FROM t ORDER BY k, n DESC, id",
        "best": "SELECT k, n FROM sums ORDER BY n DESC, k LIMIT 3",
    }

    def add(first, count):
        for name, file, rows in (("t", "in/1.csv", count), ("u", "u.csv", count // 20)):
            text = csv_of(make_rows(rows, first))
            pawl.append(file, text.partition("\n")[2] if first else text)
            postgres.execute(f"""INSERT INTO {name}
                SELECT i, i % 7, i % 100 FROM generate_series({first}, {first + rows - 1}) i""")

    add(0, 6000)
    pawl.pipeline(base)
    pawl.run_once()
    add(6000, 100)
    postgres.execute("DELETE FROM names WHERE k = 3")
    pawl.pipeline(base + "".join(view(name, query) for name, query in queries.items()))
    small = ("--set", "memory=128MB")
    crash_at(pawl, failpoints, "backlog_step", *EAGER, *small, after=1)
    assert "pairs" in pawl.status()["fill"]["relations"]
    assert numbers(pawl, "TABLE sums") == sums_of(make_rows(6000))
    pawl.run_once(*small)
    for name, query in queries.items():
        expected = postgres.copy_csv(query).splitlines()[1:]
        assert sorted(pawl.query_csv(f"TABLE {name}").splitlines()[1:]) == sorted(expected), name


EVENTS = """CREATE TABLE e (id int, s int,
    at timestamptz GENERATED ALWAYS AS (to_timestamp(s)) STORED)
    WITH (connector = 'file', path = 'e.csv', event_time = 'at', max_delay = '5s');\n"""
MINUTES = "SELECT date_trunc('minute', at) AS m, count(*) AS n FROM e GROUP BY 1"
ON_CLOSE = "WITH (emit = 'on_close')"


def add_events(pawl, seconds, first=0):
    lines = "".join(f"{i},{second}\n" for i, second in enumerate(seconds, first))
    pawl.append("e.csv", lines if first else "id,s\n" + lines)


def minutes(pawl, name):
    return numbers(pawl, f"SELECT (extract(epoch FROM m) / 60)::int, n FROM {name}")


def test_a_new_window_drops_the_same_late_rows_and_alerts_once(pawl, failpoints, service, seed):
    chance = random.Random(seed)
    seconds = [max(i // 100 - chance.randrange(15), 0) for i in range(70_000)]
    counts, late, watermark = Counter(), 0, -1
    for second in seconds:
        is_late = second // 60 * 60 + 60 <= watermark
        late += is_late
        counts[second // 60] += not is_late
        watermark = max(watermark, second - 5)
    closed = sorted(each for each in counts.items() if each[0] * 60 + 60 <= watermark)

    base = EVENTS + service.function() + view("old", MINUTES, ON_CLOSE)
    add_events(pawl, seconds[:60_000])
    pawl.pipeline(base)
    pawl.run_once()
    add_events(pawl, seconds[60_000:], 60_000)
    pawl.pipeline(base + view("new", MINUTES, ON_CLOSE))
    crash_partway(pawl, failpoints)
    pawl.run_once()
    assert minutes(pawl, "new") == minutes(pawl, "old") == closed
    rejects = "SELECT count(*) FROM pawl_rejects GROUP BY source"
    assert numbers(pawl, rejects) == [(late,), (late,)]

    fives = "SELECT date_bin('5 minutes', m, 'epoch') AS m, sum(n) AS n FROM old GROUP BY 1"
    pawl.pipeline(
        base + view("fives", fives, ON_CLOSE) + view("alerts", "SELECT f(m::text) FROM old")
    )
    crash_at(pawl, failpoints, "fill_ended", "--remove", "new")
    pawl.run_once("--remove", "new")
    assert minutes(pawl, "fives") == [(m, sum(counts[m + i] for i in range(5))) for m in (0, 5)]
    assert len(service.requests) == len(closed)
    assert numbers(pawl, rejects) == [(late,)]


def test_many_rejects_go_in_parts_through_a_kill(pawl, failpoints):
    def rejects():
        return pawl.query("SELECT source, count(*) FROM pawl_rejects GROUP BY 1 ORDER BY 1")

    skip = ("--set", "on_bad_record=skip")
    add_events(pawl, [7200, *[0] * 50_000, *["bad"] * 5000])
    views = [view(name, MINUTES, ON_CLOSE) for name in ("gone", "mended")]
    pawl.pipeline(EVENTS + "".join(views))
    pawl.run_once(*skip)
    assert rejects() == [("e", "5000"), ("gone", "50000"), ("mended", "50000")]

    pawl.pipeline(EVENTS + views[1].replace("FROM e", "FROM e WHERE s > 0 OR id < 4"))
    edit = ("--remove", "gone", "--rebuild", "mended")
    crash_at(pawl, failpoints, "checkpoint_committed", *edit, *skip, after=1)
    assert 0 < int(dict(rejects())["gone"]) < 45_000
    pawl.run_once(*skip)
    assert rejects() == [("e", "5000"), ("mended", "3")]
    pawl.verify()


def test_stored_rows_are_never_late_and_dropped_windows_are_gone(pawl):
    base = EVENTS.replace("id int", "id int PRIMARY KEY")
    base += view("recent", MINUTES, "WITH (emit = 'on_close', retention = '2min')")
    add_events(pawl, range(630))
    pawl.pipeline(base)
    pawl.run_once()
    pawl.pipeline(base + view("new", MINUTES, ON_CLOSE))
    pawl.run_once()
    assert minutes(pawl, "new") == [(minute, 60) for minute in range(10)]
    assert pawl.query("TABLE pawl_rejects") == []

    pawl.pipeline(base + view("new", MINUTES, ON_CLOSE) + sink("out", "TABLE recent"))
    assert "its retention drops old windows" in pawl.run_once(expect=2).stderr
    pawl.run_once("--rebuild", "recent")
    assert delivered(pawl, "SELECT n FROM out") == [(60,)] * 10


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_join_with_a_time_bound_is_filled_and_goes_on(pawl, failpoints, key):
    other = EVENTS.replace("TABLE e", "TABLE f").replace("e.csv", "f.csv")
    base = EVENTS + other.replace("id int", f"id int {key}")
    join = "FROM e FULL JOIN f ON e.id = f.id AND f.at BETWEEN e.at AND e.at + interval '2s'"
    totals = f"SELECT count(*) AS rows, count(e.id + f.id) AS pairs {join}"
    by_minute = f"{MINUTES.split('FROM')[0]} {join} GROUP BY 1".replace(", at)", ", e.at)")
    by_minute = by_minute.replace("FULL", "")

    def add(name, ids, delay):
        lines = "".join(f"{i},{i // 100 + delay * i % 4}\n" for i in ids)
        pawl.append(f"{name}.csv", lines if ids.start else "id,s\n" + lines)

    add("e", range(30_000), 0)
    add("f", range(29_000), 1)
    base += view("old", totals)
    pawl.pipeline(base)
    pawl.run_once()
    pawl.pipeline(base + view("new", totals) + view("closed", by_minute, ON_CLOSE))
    crash_partway(pawl, failpoints)
    add("e", range(30_000, 32_000), 0)
    add("f", range(29_000, 32_000), 1)
    pawl.run_once()
    assert numbers(pawl, "TABLE new") == numbers(pawl, "TABLE old") == [(40_000, 24_000)]
    assert minutes(pawl, "closed") == [(minute, 4500) for minute in range(5)]
    assert pawl.query("TABLE pawl_rejects") == []


def test_random_edits_and_kills(pawl, failpoints, seed, rounds):
    chance = random.Random(seed)
    places = ["fill_begun", "fill_stepped", "fill_fed", "fill_ended", "checkpoint_captured"]
    places += ["checkpoint_written", "checkpoint_committed", "checkpoint_applied", "step_released"]
    statements = {"t": SOURCE, "keyed": KEYED.replace("TABLE t", "TABLE keyed")}
    inputs, rows = {}, []
    pawl.write("in/1.csv", csv_of([]))
    for number in range(5 * rounds):
        more = make_rows(chance.randrange(1, 6000), len(rows))
        rows += more
        pawl.append("in/1.csv", csv_of(more).partition("\n")[2])
        leaves = sorted(inputs.keys() - set(inputs.values()))
        arguments = []
        if leaves and chance.random() < 0.3:
            gone = chance.choice(leaves)
            del statements[gone], inputs[gone]
            arguments += ["--remove", gone]
        if chance.random() < 0.4:
            arguments += ["--rebuild", chance.choice(sorted(statements))]
        name = f"v{number}"
        inputs[name] = chance.choice(sorted(statements))
        grouping = chance.choice(["", "GROUP BY id, k, n"])
        statements[name] = view(name, f"SELECT id, k, n FROM {inputs[name]} {grouping}")
        pawl.pipeline("".join(statements.values()))
        for place in chance.sample(places, 2):
            failpoints.arm(place, "kill", chance.randrange(3))
            assert pawl.run_once(*EAGER, *arguments, expect=None).returncode in (0, -9)
            failpoints.disarm(place)
        pawl.run_once(*arguments)
        for each in inputs:
            assert numbers(pawl, SUMS.format(each)) == sums_of(rows), each
    pawl.verify()
