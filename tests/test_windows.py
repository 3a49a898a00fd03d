"""Tumbling, sliding and session windows: when they close, what is late, and what goes away."""

import csv
import json
import random
from collections import Counter

import pytest

from support.calls import add_rows, handler, said
from support.pawl import wait_for
from support.windows import COLUMNS, KINDS, ORIGIN, Model, at, random_rows

SUMS = "count(*) AS c, sum(n) AS s, min(n) AS lo, max(at) AS last"
MEMBERS = SUMS + ", count(DISTINCT n) AS d, string_agg(n::text, ' ' ORDER BY id, n) AS ns"
ON_CLOSE = "WITH (emit = 'on_close')"
MINUTE = "date_trunc('minute', at)"
MINUTES = f"SELECT {MINUTE} AS w, count(*) AS c FROM t GROUP BY 1"


def source(name="t", options="", columns=COLUMNS):
    return f"""CREATE TABLE {name} ({columns}) WITH (connector = 'file', path = '{name}.jsonl',
        event_time = 'at' {options});\n"""


def add(pawl, *seconds, k="a", name="t"):
    add_rows(pawl, ({"id": int(s), "k": k, "n": 1, "at": at(s)} for s in seconds), f"{name}.jsonl")


def lines(pawl, sql):
    return sorted(pawl.query_csv(sql).splitlines()[1:])


def counts(pawl, view="v"):
    """By the seconds at which the windows start."""
    sql = f"SELECT extract(epoch FROM w - '2026-01-01')::int, c FROM {view}"
    return {int(start): int(count) for start, count in pawl.query(sql)}


def late_ids(pawl, view):
    records = pawl.query(f"SELECT record FROM pawl_rejects WHERE source = '{view}'")
    return sorted(json.loads(record)["id"] for (record,) in records)


MODES = {
    "plain": (False, None),
    "closed": (True, None),
    "brief": (True, 45),
    "live": (False, 45),
}


def random_views(rng, delay, has_key):
    """Each kind in each mode, and a reader of each."""
    sql, views = "", {}
    for name, kind in KINDS.items():
        for mode, (on_close, retention) in MODES.items():
            calls = rng.choice([SUMS, MEMBERS])
            options = f"emit = '{'on_close' if on_close else 'on_update'}'"
            options += f", retention = '{retention}s'" if retention else ""
            keys = rng.choice(["1, 2", "2, 1"])
            sql += f"""CREATE MATERIALIZED VIEW {name}_{mode} WITH ({options}) AS
                    SELECT k, {kind.key} AS w, {calls} FROM t GROUP BY {keys};
                CREATE MATERIALIZED VIEW {name}_{mode}_read AS SELECT * FROM {name}_{mode};"""
            model = Model(kind, delay, on_close or bool(retention), has_key)
            views[f"{name}_{mode}"] = (model, calls, on_close, retention)
    return sql, views


@pytest.mark.parametrize("has_key", [False, True])
def test_random_windows_equal_postgresql_through_kills(
    pawl, failpoints, postgres, seed, rounds, has_key
):
    rng = random.Random(seed)
    delay = rng.choice([0, 5, 25])
    sql, views = random_views(rng, delay, has_key)
    columns = COLUMNS + ", PRIMARY KEY (id)" * has_key
    pawl.pipeline(source(options=f", max_delay = '{delay}s'", columns=columns) + sql)
    total = 0
    for _ in range(2 * rounds):
        for _ in range(3):
            rows = random_rows(rng, total, rng.choice([3, 60, 400]), total // 2)
            for row in rows if has_key else []:
                row["id"] = rng.choice([row["id"], max(row["id"] - rng.randrange(40), 0)])
            total += len(rows)
            # Long lines spread the rows over several lanes and steps.
            add_rows(pawl, (row | {"padding": "x" * 900} for row in rows))
            for model, *_ in views.values():
                model.take(rows)
            point = rng.choice(["step_released", "checkpoint_written", "checkpoint_committed"])
            failpoints.arm(point, "kill", rng.randrange(1, 4))
            workers = f"--set=workers={rng.randint(1, 4)}"
            pawl.run_once(workers, "--set=checkpoint_interval=5ms", expect=None)
            failpoints.disarm(point)
        pawl.run_once()
        for name, (model, calls, on_close, retention) in views.items():
            expected = model.expected(postgres, calls, on_close, retention)
            assert lines(pawl, f"SELECT * FROM {name}") == expected, name
            if on_close:
                expected = model.expected(postgres, calls, True, None)
            assert lines(pawl, f"SELECT * FROM {name}_read") == expected, name
            assert late_ids(pawl, name) == sorted(model.late_ids), name
    pawl.verify()


@pytest.mark.parametrize("kind", ["hop", "session"])
def test_a_query_can_slide_and_find_sessions(pawl, postgres, seed, kind):
    rows = random_rows(random.Random(seed), 0, 3000, 0)
    pawl.pipeline(source(columns=COLUMNS + ", PRIMARY KEY (id)"))
    add_rows(pawl, rows)
    pawl.run_once()
    model = Model(KINDS[kind], 0, closes=False)
    model.take(rows)
    query = f"SELECT k, {KINDS[kind].key} AS w, {MEMBERS} FROM t GROUP BY 1, 2"
    expected = model.expected(postgres, MEMBERS, False, None)
    assert lines(pawl, query) == expected
    # A condition on the start must see the window's, and not the row's own time.
    later = [line for line in expected if next(csv.reader([line]))[1] >= "2026-01-01 00:10:05"]
    assert lines(pawl, f"SELECT * FROM ({query}) q WHERE w >= '{at(605)}'") == later


def test_a_window_closes_once_and_the_end_of_input_closes_none(pawl):
    pawl.pipeline(
        source(options=", max_delay = '5s'")
        + f"""CREATE MATERIALIZED VIEW v {ON_CLOSE} AS {MINUTES};
        CREATE TABLE out () WITH (connector = 'file', path = 'out', format = 'json');
        INSERT INTO out SELECT * FROM v;"""
    )
    add(pawl, 1, 64, 2)
    pawl.run_once()
    assert counts(pawl) == {}
    add(pawl, 65, 3, 61)
    pawl.run_once()
    assert counts(pawl) == {0: 2}
    assert pawl.query(f"SELECT c FROM v WHERE w = '{at(0)}'") == [("2",)]
    assert pawl.query_json("SELECT * FROM pawl_rejects") == [
        {
            "source": "v",
            "position": "window 2026-01-01 00:00:00+00",
            "reason": "late row: the watermark had passed its window",
            "record": '{"id":3,"k":"a","n":1,"at":"2026-01-01T00:00:03+00:00"}',
        }
    ]
    add(pawl, 500)
    pawl.run_once()
    written = "".join(file.read_text() for file in sorted((pawl.folder / "out").glob("[!.]*")))
    assert [json.loads(line) for line in written.splitlines()] == [
        {"w": at(0), "c": 2},
        {"w": at(60), "c": 3},
    ]


def test_a_row_bridges_two_sessions_and_a_delete_parts_them(pawl):
    pawl.pipeline(
        source(columns=COLUMNS + ", PRIMARY KEY (id)")
        + """CREATE MATERIALIZED VIEW v AS SELECT session(at, '10s') AS w, k, count(*) AS c
            FROM t WHERE n > 0 GROUP BY 1, 2;"""
    )
    add(pawl, 0, 5, 15, 20)
    pawl.run_once()
    assert counts(pawl) == {0: 2, 15: 2}
    assert pawl.query(f"SELECT c FROM v WHERE k = 'a' AND w = '{at(15)}'") == [("2",)]
    add(pawl, 9)
    pawl.run_once()
    assert counts(pawl) == {0: 5}
    add_rows(pawl, [{"id": 9, "n": 0}, {"id": 0, "n": 0}])
    pawl.run_once()
    assert counts(pawl) == {5: 1, 15: 2}


def test_long_sessions_keep_their_members_when_a_row_bridges_them(pawl):
    pawl.pipeline(f"""{source(options=", max_delay = '1h'")}
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS SELECT session(at, '10s') AS w,
            count(DISTINCT k) AS d, string_agg(k, '' ORDER BY id) AS ks FROM t GROUP BY 1;""")
    # The session that moves is more than one part.
    texts = [f"{i % 5000:0600}" for i in range(6000)]
    rows = [{"id": i, "k": k, "at": at(16 if i else 0)} for i, k in enumerate(texts)]
    add_rows(pawl, rows)
    pawl.run_once()
    add_rows(pawl, [{"id": 6000, "k": "end", "at": at(8)}, {"at": at(9000)}])
    pawl.run_once()
    [row] = pawl.query_json("TABLE v")
    assert (row["d"], row["ks"] == "".join(texts) + "end") == (5001, True)
    pawl.verify()


def test_an_idle_source_closes_windows_over_windows(pawl):
    pawl.pipeline(
        source(options=", idle_after = '10ms'")
        + f"""CREATE MATERIALIZED VIEW minutes {ON_CLOSE} AS {MINUTES};
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
            SELECT date_trunc('hour', w) AS w, sum(c) AS c FROM minutes GROUP BY 1;"""
    )
    add(pawl, 10, 70, 3599.8)
    pawl.run_once()
    assert counts(pawl) == {}
    pawl.start()
    wait_for(lambda: counts(pawl) == {0: 3})


@pytest.mark.parametrize(
    ("key", "times", "starts"),
    [
        ("at::date", ["01-01 23:59", "01-02 00:00", "01-01 12:00"], ["2026-01-01"]),
        (
            "date_trunc('month', at)::date",
            ["01-31 23:59", "02-28 23:59", "01-01 00:00", "03-01 00:00"],
            ["2026-01-01", "2026-02-01"],
        ),
        (
            "date_trunc('day', at, 'America/New_York')",
            ["03-08 12:00", "03-09 03:59", "03-09 04:00", "03-09 03:58"],
            ["2026-03-08 05:00:00+00"],
        ),
    ],
)
def test_windows_of_the_calendar(pawl, key, times, starts):
    pawl.pipeline(f"""{source()} CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
        SELECT {key} AS w, count(*) FROM t GROUP BY date_trunc('year', at), 1;""")
    add_rows(pawl, ({"at": f"2026-{time}Z"} for time in times))
    pawl.run_once()
    assert lines(pawl, "SELECT w FROM v") == starts
    assert pawl.query("SELECT count(*) FROM pawl_rejects") == [("1",)]


def test_no_window_is_late_for_one_that_reads_it(pawl, seed):
    """Windows of 7 s straddle minutes, and more of them close at once than one step takes."""
    rng = random.Random(seed)
    pawl.pipeline(f"""{source(options=", max_delay = '1h'")}
        CREATE MATERIALIZED VIEW fine WITH (emit = 'on_close', retention = '0s') AS
            SELECT date_bin('7s', at, '2026-01-01') AS w, k, count(*) AS c FROM t GROUP BY 1, 2;
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
            SELECT date_trunc('minute', w) AS w, sum(c) AS c FROM fine GROUP BY 1;
        CREATE TABLE latest (k text PRIMARY KEY, w timestamptz);
        INSERT INTO latest SELECT k, w FROM fine;""")
    rows = [(f"k{rng.randrange(50)}", rng.randrange(3000)) for _ in range(5000)]
    add_rows(pawl, ({"k": k, "at": at(second)} for k, second in rows))
    pawl.run_once()
    add(pawl, 9000)
    pawl.run_once()
    assert counts(pawl) == Counter(second // 7 * 7 // 60 * 60 for _, second in rows)
    assert pawl.query("SELECT count(*) FROM pawl_rejects UNION SELECT count(*) FROM fine") == [
        ("0",)
    ]
    last = {k: at(second // 7 * 7) for k, second in sorted(rows)}
    assert {row["k"]: row["w"] for row in pawl.query_json("TABLE latest")} == last


@pytest.mark.parametrize("has_key", [False, True])
def test_closed_windows_leave_no_state(pawl, has_key):
    """A run that starts empty and has room keeps every key in memory, so `status` counts them."""
    views = "".join(
        f"""CREATE MATERIALIZED VIEW {name}s WITH (emit = '{emit}', retention = '1min') AS
            SELECT k, {KINDS[name].key}, {MEMBERS} FROM t GROUP BY 1, 2;"""
        for name, emit in [("hop", "on_update"), ("session", "on_close")]
    )
    columns = COLUMNS + ", PRIMARY KEY (id)" * has_key
    pawl.pipeline(source(options=", max_delay = '1h'", columns=columns) + views)
    count = 4000
    add_rows(
        pawl,
        ({"id": i, "k": str(i % 2 * i), "n": i, "at": at(i * 7 % 100)} for i in range(count)),
    )
    pawl.start()
    assert pawl.wait_for_records(count)["keys"]["loaded"] > 4 * count
    add(pawl, 9000)
    # Each shard keeps one mark for each view, and the last row's windows are open.
    most = count * has_key + 2 * 256 + 50
    pawl.wait_until(lambda now: now["keys"]["loaded"] < most)
    assert pawl.query("SELECT count(*) FROM hops UNION ALL SELECT count(*) FROM sessions") == [
        ("3",),
        ("0",),
    ]


def test_the_slowest_source_of_a_union_or_join_holds_windows_open(pawl):
    pawl.pipeline(f"""{source("p")} {source("q")}
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS SELECT {MINUTE} AS w, count(*) AS c
            FROM (TABLE p UNION ALL TABLE q) t GROUP BY 1;
        CREATE MATERIALIZED VIEW pairs {ON_CLOSE} AS
            SELECT date_trunc('minute', p.at) AS w, count(*) AS c
            FROM p JOIN q USING (k) GROUP BY 1;""")
    add(pawl, 1, 200, name="p")
    add(pawl, 2, name="q")
    pawl.run_once()
    add(pawl, 3, name="p")
    pawl.run_once()
    assert (counts(pawl), counts(pawl, "pairs")) == ({}, {})
    add(pawl, 70, name="q")
    pawl.run_once()
    assert (counts(pawl), counts(pawl, "pairs")) == ({0: 3}, {0: 4})


def test_a_window_waits_for_the_calls_before_it_and_timers_wait_for_it(pawl, service):
    timer = int(ORIGIN.timestamp()) + 90
    pawl.pipeline(f"""{source()} {service.function()}
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
            SELECT {MINUTE} AS w, count(*) AS c, min(f(k)) AS k FROM t GROUP BY 1;
        CREATE VIEW orders AS SELECT k, 'say ' || c || ';at_second say+timer {timer}' AS orders
            FROM v WHERE w < '{at(60)}'
            UNION ALL SELECT k, 'say ' || c FROM v WHERE w >= '{at(60)}';
        {handler(source="orders")}""")
    slow = service.hold()
    add(pawl, 1, 2, 61, 4, 130)
    pawl.start()
    slow.wait(5)
    assert counts(pawl) == {}
    slow.release()
    wait_for(lambda: said(pawl) == {"A": ["2", "1", "timer"]}, lambda: str(said(pawl)))
    assert pawl.query("SELECT position FROM pawl_rejects") == [("window 2026-01-01 00:00:00+00",)]


def test_a_closed_window_alerts_once_through_kills(pawl, failpoints, service, seed, rounds):
    rng = random.Random(seed)
    pawl.pipeline(f"""{source(options=", max_delay = '5s'")} {service.function(reconciled=True)}
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
            SELECT f(concat_ws(' ', k, extract(epoch FROM {MINUTE} - '2026-01-01')::int, count(*)))
            FROM t WHERE k IS NOT NULL GROUP BY k, {MINUTE} HAVING count(*) > 12;""")
    model = Model(KINDS["minute"], 5)
    points = "step_released checkpoint_written checkpoint_committed call_answered journal_synced"
    for run in range(10 * rounds):
        rows = random_rows(rng, run * 150, 150, run * 75)
        model.take(rows)
        add_rows(pawl, rows)
        point = points.split()[run % 5]
        failpoints.arm(point, "kill", rng.randrange(2))
        pawl.run_once(f"--set=workers={rng.randint(1, 3)}", expect=None)
        failpoints.disarm(point)
        service.drain()
    pawl.run_once()
    groups = Counter((row["k"], start) for start, row in model.admitted if row["k"])
    alerts = sorted(
        f"{k} {start} {count}"
        for (k, start), count in groups.items()
        if count > 12 and start + 60 <= model.watermark
    )
    assert service.texts() == alerts != []
    assert lines(pawl, "TABLE v") == [alert.upper() for alert in alerts]


def test_the_load_of_a_table_makes_no_row_late(pawl, postgres):
    postgres.execute(f"""CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
        INSERT INTO t SELECT i, '{at(0)}'::timestamptz + i * interval '0.1s'
            FROM generate_series(0, 6000) i""")
    pawl.pipeline(f"""CREATE TABLE t () WITH (connector = 'postgres', url = '{postgres.url}',
            event_time = 'at');
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS {MINUTES};""")
    pawl.run_once()
    postgres.execute("DELETE FROM t WHERE id = 5")
    pawl.run_once()
    assert counts(pawl) == dict.fromkeys(range(0, 600, 60), 600)
    assert pawl.query("SELECT reason FROM pawl_rejects") == [
        ("late deletion: the watermark had passed the row's window",)
    ]


def test_an_error_in_a_closed_window_is_a_bad_row_and_in_an_open_one_is_held(pawl):
    groups = f"SELECT {MINUTE} AS w, 6 / (count(*) - 1) AS c FROM t GROUP BY 1"
    pawl.pipeline(f"""{source()} CREATE MATERIALIZED VIEW v {ON_CLOSE} AS {groups};
        CREATE MATERIALIZED VIEW live WITH (retention = '1min') AS {groups};""")
    add(pawl, 1, 61, 62)
    assert "division by zero, in the group (2026-01-01 00:00" in pawl.run_once(expect=1).stderr
    assert '"live" cannot compute a row' in pawl.run_once("--set=on_bad_record=skip").stderr
    pawl.verify()
    add(pawl, 121, 122)
    pawl.run_once()
    assert (counts(pawl), counts(pawl, "live")) == ({60: 6}, {60: 6, 120: 6})
    assert pawl.query("SELECT source, position FROM pawl_rejects") == [("v", "a closed window")]


def test_an_added_window_is_filled_as_if_it_had_been_there(pawl):
    def views(name):
        return f"""CREATE MATERIALIZED VIEW {name} {ON_CLOSE} AS {MINUTES};
            CREATE MATERIALIZED VIEW {name}_pairs {ON_CLOSE} AS SELECT
                date_bin('2min', w, '2026-01-01') AS w, sum(c) AS c FROM old GROUP BY 1;"""

    pawl.pipeline(source() + views("old"))
    add(pawl, 1, 61, 2, 121, 181, 241, 301)
    pawl.run_once()
    pawl.pipeline(source() + views("old") + views("new"))
    add(pawl, 3, 361)
    pawl.run_once()
    assert counts(pawl, "new") == counts(pawl, "old") == dict.fromkeys(range(0, 360, 60), 1)
    assert counts(pawl, "new_pairs") == counts(pawl, "old_pairs") == {0: 2, 120: 2, 240: 2}
    assert late_ids(pawl, "new") == late_ids(pawl, "old") == [2, 3]
    pawl.verify()


def test_an_edit_may_change_how_long_windows_stay_but_not_when_they_show(pawl):
    def define(options, columns=COLUMNS):
        view = f"CREATE MATERIALIZED VIEW v WITH ({options}) AS {MINUTES};"
        pawl.pipeline(source(columns=columns) + view)

    define("emit = 'on_close', retention = '1h'")
    assert "close by $1, emit on close, expire after 3600s" in pawl.check().stdout
    add(pawl, 1, 61, 121, 181)
    pawl.run_once()
    define("emit = 'on_close', retention = '1min'", COLUMNS + ", unread text")
    pawl.run_once()
    assert counts(pawl) == {120: 1}
    define("retention = '1min'")
    assert "--rebuild" in pawl.run_once(expect=2).stderr


@pytest.mark.parametrize(
    ("options", "query", "message"),
    [
        ("emit = 'later'", MINUTES, "on_close"),
        ("retention = 'long'", MINUTES, "retention"),
        ("emit = 'on_close'", "SELECT k, count(*) FROM t GROUP BY k", "does not group by a window"),
        ("retention = '1h'", "SELECT * FROM t", "does not group by a window"),
        ("emit = 'on_close'", MINUTES.replace("at)", "at + '1s')"), "not over event time"),
        (
            "emit = 'on_close'",
            "SELECT date_trunc('hour', w) FROM updated GROUP BY 1",
            "not over event time",
        ),
        ("emit = 'on_close'", MINUTES.replace("minute", "jiffy"), 'unit "jiffy"'),
        ("emit = 'on_close'", f"SELECT sum(c) FROM ({MINUTES}) m", "can still change"),
        (
            "emit = 'on_close', retention = '1h'",
            f"{MINUTES} UNION ALL {MINUTES}",
            "last step must be the GROUP BY",
        ),
        ("buckets = 1", "SELECT hop(at, '1s', '2s') FROM t", "whole item of GROUP BY"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY session(at, '1s') + '1s'", "whole item"),
        ("buckets = 1", "SELECT min(session(at, '1s')) FROM t GROUP BY session(at, '1s')", "whole"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY hop(at, '1h', '1min')", "multiple of its slide"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY hop(at, '1s', '1h')", "at most 1440 times"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY session(at, '1 month')", "without months"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY session(at, at - at)", "constant interval"),
        ("buckets = 1", "SELECT 1 FROM t GROUP BY session(at, '1s'), session(at, '2s')", "second"),
    ],
)
def test_check_refuses(pawl, options, query, message):
    pawl.pipeline(f"""{source()} CREATE MATERIALIZED VIEW updated AS {MINUTES};
        CREATE MATERIALIZED VIEW v WITH ({options}) AS {query};""")
    error = pawl.check(expect=2).stderr
    assert message in error and "pipeline.sql:4:" in error


def test_windows_close_once_in_a_cluster(cluster, postgres, seed):
    rng = random.Random(seed)
    sql = cluster.table("t", COLUMNS, 2, ", event_time = 'at', max_delay = '100s'")
    for name in ("hop", "session"):
        sql += f"""CREATE MATERIALIZED VIEW {name}s {ON_CLOSE} AS
            SELECT k, {KINDS[name].key} AS w, {MEMBERS} FROM t GROUP BY 1, 2;"""
    cluster.pipeline(f"""{sql} {cluster.table("out")}
        CREATE MATERIALIZED VIEW v {ON_CLOSE} AS
            SELECT date_trunc('minute', w) AS w, sum(c) AS c FROM hops GROUP BY 1;
        INSERT INTO out SELECT * FROM v;""")
    rows = [row for row in random_rows(rng, 0, 900, 0) if row["at"]]

    def send(rows):
        for partition in range(2):
            cluster.produce("t", map(json.dumps, rows[partition::2]), partition)

    send(rows[:500])
    cluster.start(0, 1)
    cluster.wait_for_rows("out", 1)
    send(rows[500:])
    cluster[1].kill()
    send([{"id": -1, "at": at(2000)}] * 2)
    models = {name: Model(KINDS[name], 100) for name in ("hop", "session")}
    for model in models.values():
        model.take([*rows, {"id": -1, "k": None, "n": None, "at": at(2000)}])
    minutes = Counter(start // 60 * 60 for start, row in models["hop"].admitted if row["id"] >= 0)
    sent = cluster.wait_for_rows("out", len(minutes))
    assert sorted((row["w"], row["c"]) for row in sent) == [
        (at(start), count) for start, count in sorted(minutes.items())
    ]
    send([{"id": -2, "at": at(5)}])
    cluster.wait_for(lambda: late_ids(cluster[0], "hops") == [-2] * 3)
    for name, model in models.items():
        assert lines(cluster[0], f"TABLE {name}s") == model.expected(postgres, MEMBERS, True, None)
