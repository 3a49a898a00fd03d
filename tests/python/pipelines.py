"""Runs, feeds, queries and changelogs. tests/test_python.py runs this file."""

import gc
import json
import logging
import pickle
import sys
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import pawl

TOTALS = """
    CREATE TABLE orders (account text, amount numeric(12,2)) WITH (connector = 'app');
    CREATE MATERIALIZED VIEW totals AS
      SELECT account, count(*), sum(amount) FROM orders GROUP BY account;"""
COUNTS = """
    CREATE TABLE t (k int) WITH (connector = 'app');
    CREATE TABLE counts (k int, n int) WITH (handler = 'count', input = 't', key = 'k');"""


@pytest.fixture
def make(tmp_path):
    def make(sql, **options):
        (tmp_path / "pipeline.sql").write_text(sql)
        return pawl.Pipeline(tmp_path / "pipeline.sql", state=tmp_path / "state", **options)

    return make


@pawl.handler
def count(context, row):
    context.state["n"] = n = context.state.get("n", 0) + 1
    if row.k < 0:
        raise ValueError("negative")
    context.emit(row.k, n)


def test_a_file_once_and_again(make, tmp_path, caplog):
    caplog.set_level(logging.INFO, "pawl")
    sql = TOTALS.replace("'app'", "'file', path = 'orders.csv'")
    pipeline = make(sql, settings={"workers": 2})
    assert "totals" in pipeline.check() and not pipeline.state.exists()
    lines = [f"acct-{n},1.25\n" for n in range(9000)]
    (tmp_path / "orders.csv").write_text("account,amount\n" + "".join(lines))
    pipeline.run(once=True)
    assert "created the state directory" in caplog.text
    expected = sorted((f"acct-{n}", 1, Decimal("1.25")) for n in range(9000))
    assert pipeline.query("SELECT * FROM totals ORDER BY 1") == expected
    assert next(pipeline.iter_query("SELECT * FROM totals ORDER BY 1")) == expected[0]
    assert pipeline.status()["sources"][0]["records"] == 9000

    edited = make(sql.replace("sum(", "max(-"))
    with pytest.raises(pawl.InvalidError, match="totals"):
        edited.run(once=True)
    edited.run(once=True, rebuild=["totals"])
    edited.backup(tmp_path / "copy")
    copy = pawl.StateDirectory(tmp_path / "copy")
    assert copy.verify()
    assert copy.query("SELECT sum(max) FROM totals") == [(-11250,)]


def test_rows_have_names_and_go_to_pandas(make, monkeypatch):
    pipeline = make(TOTALS)
    with pipeline.start() as run:
        run.feed("orders").push({"account": "o'b\\", "amount": Decimal("2.5")})
        run.feed("orders").push(["zed"])
    [row] = pipeline.query("SELECT * FROM totals WHERE account = " + pawl.literal("o'b\\"))
    assert (row.account, row.count, row["sum"], row[1]) == ("o'b\\", 1, Decimal("2.50"), 1)
    assert repr(pickle.loads(pickle.dumps(row))) == repr(row)
    assert row._asdict() == {"account": "o'b\\", "count": 1, "sum": Decimal("2.50")}
    with pytest.raises(AttributeError, match="the columns are"):
        _ = row.total
    assert pipeline.query(f"SELECT count -{pawl.literal(-1)} FROM totals") == [(2,), (2,)]

    result = pipeline.query(
        "SELECT sum, sum::bigint + 9007199254740990 AS big, '2026-01-01'::timestamptz AS at "
        "FROM totals ORDER BY account"
    )
    frame = result.to_pandas()
    assert list(frame.columns) == result.columns == ["sum", "big", "at"]
    assert list(frame["sum"]) == [Decimal("2.50"), None]
    assert frame["big"][0] == 9007199254740993 and frame["big"].isna()[1]
    assert frame["at"].dt.year[0] == 2026 and frame["at"][0] == datetime(2026, 1, 1, tzinfo=UTC)
    assert pipeline.query("SELECT * FROM totals LIMIT 0").to_pandas().shape == (0, 3)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_pandas()


def test_a_feed_drops_repeats_and_refuses_bad_rows(make):
    pipeline = make(TOTALS)
    for last in (3, 5):
        with pipeline.start() as run:
            feed = run.feed("orders")
            assert feed.durable == (0 if last == 3 else 3)
            for number in range(1, last + 1):
                feed.push(("ann", number), sequence=number)
    with pipeline.start() as run:
        feed = run.feed("orders")
        with pytest.raises(pawl.DataError, match='column "amount"'):
            feed.push(("ann", "much"))
        with pytest.raises(TypeError, match="a row is a dict or a tuple"):
            feed.push("ann")
        with pytest.raises(pawl.InvalidError, match="start at 1"):
            feed.push(("ann", 1), sequence=-1)
        with pytest.raises(pawl.InvalidError, match="no app source"):
            run.feed("totals")
        feed.push(("ann", 100))
        feed.flush()
        assert feed.durable == 6
        assert pipeline.query("SELECT * FROM totals") == [("ann", 6, 115)]
        with pytest.raises(pawl.BusyError):
            pipeline.start()
        assert not run.wait(timeout=0)
    assert run.wait(timeout=0)
    for late in (lambda: feed.push(("ann", 1)), feed.flush, lambda: run.feed("orders")):
        with pytest.raises(pawl.BusyError, match="the run has ended"):
            late()


def test_threads_push_and_query_beside_a_handler(make):
    pipeline = make(COUNTS, handlers=[count], settings={"workers": 3})

    def work(first):
        for n in range(first, first + 2000):
            run.feed("t").push((n % 500,))
            if n % 1000 == 0:
                pipeline.query("SELECT count(*) FROM counts")

    with pipeline.start() as run, ThreadPoolExecutor() as pool:
        list(pool.map(work, [0, 2000, 4000]))
    expected = Counter((k, n) for k in range(500) for n in range(1, 13))
    assert Counter(pipeline.query("SELECT * FROM counts")) == expected


def test_nothing_leaks_for_each_row(make):
    @pawl.handler(name="count")
    def busy(context, row):
        context.state["n"] = context.state.get("n", 1000) + 1
        context.state.setdefault("list", [row]).reverse()
        context.map("m")[context.key] = context.call(str, row.k)
        context.set_timer("t", timedelta(1))
        context.emit(row["k"], n=context.state["n"])

    def references_after(rows):
        with pipeline.start() as run:
            for k in range(rows):
                run.feed("t").push({"k": 1000 + k})
        pipeline.run(once=True)
        changes = list(pipeline.tail("counts", from_start=True, once=True))
        assert len(changes) == len(pipeline.query("SELECT * FROM counts")) >= rows
        del changes
        gc.collect()
        return sys.getallocatedblocks() + len(gc.get_objects()) + sys.getrefcount(None)

    pipeline = make(COUNTS, handlers=[busy])
    before = references_after(100)
    assert abs(references_after(2000) - before) < 1000


def test_a_failure_in_the_background_reaches_whoever_asks_next(make):
    run = make(COUNTS, handlers=[count]).start()
    feed = run.feed("t")
    feed.push((-1,))
    for ask in (feed.flush, run.wait, lambda: feed.push((1,)), run.stop):
        with pytest.raises(pawl.DataError) as caught:
            ask()
        assert isinstance(caught.value.__cause__, ValueError)


def test_a_handler_may_ask_for_the_stop_but_not_wait_for_its_pipeline(make):
    def look():
        return len(pipeline.query("SELECT * FROM counts"))

    @pawl.handler(name="count")
    def stopper(context, row):
        on_feed = [feed.flush, lambda: feed.push([1]), lambda: feed.durable, lambda: run.feed("t")]
        for wait in (look, pipeline.status, run.stop, run.wait, *on_feed):
            with pytest.raises(pawl.InvalidError, match="a handler cannot"):
                wait()
        context.emit(row.k, context.call(look))
        run.request_stop()

    pipeline = make(COUNTS, handlers=[stopper])
    run = pipeline.start()
    feed = run.feed("t")
    feed.push((1,))
    assert run.wait()
    assert pipeline.query("SELECT * FROM counts") == [(1, 0)]


def test_a_function_cannot_wait_for_the_end_of_its_own_run(make):
    def try_to_wait():
        for wait in (run.stop, run.wait):
            with pytest.raises(pawl.InvalidError, match="its own run"):
                wait()
        run.request_stop()
        return 7

    @pawl.handler(name="count")
    def caller(context, row):
        context.emit(row.k, context.call(try_to_wait))

    pipeline = make(COUNTS, handlers=[caller])
    run = pipeline.start()
    run.feed("t").push((1,))
    assert run.wait()
    assert pipeline.query("SELECT * FROM counts") == [(1, 7)]


def test_a_function_that_finds_a_run_ended_has_not_failed_for_good(make):
    feeds = []

    def pass_on():
        feeds.pop().push(("ann", 1))
        return 7

    @pawl.handler(name="count")
    def caller(context, row):
        context.emit(row.k, context.call(pass_on))

    pipeline = make(COUNTS + TOTALS, handlers=[caller])
    with pipeline.start() as run:
        ended = run.feed("orders")
    with pipeline.start() as run:
        feeds += [run.feed("orders"), ended]
        run.feed("t").push((1,))
        assert next(pipeline.tail("counts", from_start=True, timeout=30)).row["n"] == 7


@pytest.mark.parametrize("is_in_environment", [False, True])
def test_a_token_guards_the_page(make, monkeypatch, is_in_environment):
    token = "0123456789abcdef"
    monkeypatch.setenv("PAWL_LISTEN_TOKEN", token if is_in_environment else "another " * 3)
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    options = {} if is_in_environment else {"token": token}
    with make(TOTALS).start(listen="localhost:0", **options) as run:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            fetch(run.url)
        request = urllib.request.Request(run.url, headers={"Authorization": f"Bearer {token}"})
        with fetch(request) as reply:
            assert reply.status == 200
    with pytest.raises(pawl.InvalidError, match="16 to 512"):
        make(TOTALS).start(listen=0, token="short")


def test_a_view_is_removed_only_when_that_is_asked_for(make):
    make(TOTALS).run(once=True)
    edited = make(TOTALS.replace("totals", "sums"))
    with pytest.raises(pawl.InvalidError, match="totals"):
        edited.run(once=True)
    edited.run(once=True, remove="totals")
    assert [table["name"] for table in edited.status()["tables"]] == ["sums"]


@pytest.mark.parametrize("option", ["repeat_calls", "skip_lost_files"])
def test_a_backup_runs_by_agreement(make, tmp_path, option):
    @pawl.handler(name="count")
    def caller(context, row):
        context.emit(row.k, context.call(abs, -row.k))

    sql = COUNTS.replace("'app'", "'file', path = '*.csv'")
    (tmp_path / "a.csv").write_text("k\n1\n")
    original = make(sql, handlers=[caller])
    original.run(once=True)
    original.backup(tmp_path / "copy")
    (tmp_path / "a.csv").unlink()
    (tmp_path / "b.csv").write_text("k\n2\n")
    restored = pawl.Pipeline(original.file, state=tmp_path / "copy", handlers=[caller])
    agreements = {"repeat_calls": True, "skip_lost_files": True}
    with pytest.raises(pawl.Error) as caught:
        restored.run(once=True, **agreements | {option: False})
    assert option.replace("_", "-") in caught.value.hint
    restored.run(once=True, **agreements)
    assert restored.query("SELECT * FROM counts ORDER BY k") == [(1, 1), (2, 2)]


def test_a_run_listens_until_it_ends(make):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with make(TOTALS).start(listen=0) as run:
        run.feed("orders").push(("ann", 1))
        with fetch(urllib.parse.urljoin(run.url, "status")) as reply:
            assert json.load(reply)["sources"][0]["name"] == "orders"
    with pytest.raises(OSError, match="refused"):
        fetch(run.url)


def test_a_changelog_is_followed_and_resumed(make):
    pipeline = make(TOTALS)
    with pipeline.start() as run:
        feed = run.feed("orders")
        feed.push(("ann", 1))
        feed.flush()
        changes = pipeline.tail("totals")
        threading.Thread(target=feed.push, args=[("ann", 2)]).start()
        before, after = next(changes), next(changes)
    assert (before.op, before.row) == ("-U", {"account": "ann", "count": 1, "sum": 1})
    assert (after.op, repr(after.row["sum"]), after.undo) == ("+U", "Decimal('3.00')", False)
    assert list(pipeline.tail("totals", after=before.cursor, timeout=0.01)) == [after]
    assert len(list(pipeline.tail("totals", from_start=True, once=True))) == 3


def test_mistakes_have_their_messages_and_hints(make):
    with pytest.raises(pawl.InvalidError, match=r"pipeline\.sql:1"):
        make("CREATE TABEL t").run()
    with pytest.raises(pawl.InvalidError, match="wokers"):
        make(TOTALS, settings={"wokers": 1}).start()
    with pytest.raises(TypeError, match="onse"):
        make(TOTALS).run(onse=True)
    with pytest.raises(pawl.InvalidError, match='"count"') as caught:
        make(COUNTS).start()
    assert "register it" in caught.value.hint
    with pytest.raises(pawl.Error, match="state"):
        make(TOTALS).query("SELECT 1")
