"""The page of `--listen`, in a real browser. PAWL_SCREENSHOTS names a folder for pictures of it."""

import json
import os
from pathlib import Path

import pytest

from support.browser import chromium
from support.pawl import ROOT, wait_for
from support.web import MARKUP, Site

VIEW = "<i>totals</i>"
SALES = f"""
    SET checkpoint_interval = '20ms'; SET on_bad_record = 'skip';
    CREATE TABLE sales (item text, amount int) WITH (connector = 'file', path = 'sales/*.jsonl');
    CREATE MATERIALIZED VIEW "{VIEW}" AS
      SELECT item AS "<u>item</u>", sum(amount) FROM sales GROUP BY item;
    CREATE TABLE report () WITH (connector = 'sqlite', path = 'report.db');
    INSERT INTO report SELECT * FROM "{VIEW}";
"""
FILE = "sales/<img src=x>.jsonl"


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    shared_browser.open("about:blank")


def sell(pawl, item, amount):
    pawl.append(FILE, json.dumps({"item": item, "amount": amount}) + "\n")


def assert_sound(browser, site, name):
    """No data has become an element, and nothing has failed or gone elsewhere."""
    if folder := os.environ.get("PAWL_SCREENSHOTS"):
        browser.screenshot(Path(folder) / f"{name}.png")
    assert browser.evaluate("document.querySelectorAll('img, b, i, u').length") == 0
    assert browser.evaluate("document.scripts.length") == 1
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth") is True
    assert not [
        word for word in ("NaN", "undefined", "Infinity") if word in browser.texts("body")[0]
    ]
    assert browser.complaints() == []
    requests = {url for url in browser.requests() if not url.startswith("data:")}
    assert requests == {site.url + path for path in ("", "page/live", "page/previews")}


def test_running(pawl, browser):
    pawl.pipeline(SALES)
    sell(pawl, MARKUP, 2)
    sell(pawl, "two\nlines\x1b[31m\u202e", None)
    sell(pawl, "bad", MARKUP)
    site = Site.start(pawl)
    browser.open(site.url)
    browser.wait_for_text("#tables td", MARKUP)
    browser.wait_for_text("#word", "Up to date")
    assert browser.texts("#tables h2") == ["pawl_rejects", VIEW]
    assert browser.texts("#tables .card:last-child :is(th, td)") == [
        *("<u>item</u>", "sum"),
        *(MARKUP, "2"),
        *(r"two\nlines\u001b[31m\u202e", "null"),
    ]
    assert browser.texts(".node .name") == ["sales", VIEW, "pawl_rejects", "report"]
    assert browser.texts(".tile h2") == ["Reading", "Lag", "Last checkpoint", "Memory"]
    assert browser.texts(".tile small")[0] == "2 records, 1 rejected"
    assert browser.texts("#problems li") == browser.texts("#loads") == []

    def sell_until_it_shows():
        sell(pawl, "pen", 1)
        return (
            browser.evaluate("document.title") == "Working · pipeline.sql"
            and browser.evaluate("document.querySelectorAll('.edge.flowing').length") == 2
            and browser.texts(".node .rate")[0] != "0/s"
        )

    wait_for(sell_until_it_shows, lambda: browser.texts("body")[0])
    assert browser.texts(".plot h2") == ["Throughput", "Lag in bytes", "Memory"]
    assert browser.evaluate("document.querySelector('.curve').getBBox().height") > 0
    assert_sound(browser, site, "running")
    assert "TrustedHTML" in browser.evaluate("document.body.innerHTML = '<b>bold</b>'")

    pawl.stop()
    browser.wait_for_text("#word", "No answer")


def test_loading(pawl, failpoints, postgres, browser):
    postgres.execute(f"""
        CREATE TABLE items (id int PRIMARY KEY, note text);
        INSERT INTO items SELECT i, $${MARKUP}$$ FROM generate_series(1, 1000) i;
        ANALYZE items""")
    pawl.pipeline(f"""
        SET checkpoint_interval = '20ms';
        CREATE TABLE items ()
          WITH (connector = 'postgres', url = '{postgres.url}', batch_rows = 100);
        CREATE MATERIALIZED VIEW notes AS SELECT note, count(*) FROM items GROUP BY note;""")
    failpoints.arm("batch_read", "stop", after=4)
    site = Site.start(pawl)
    browser.open(site.url, scheme="dark")
    failpoints.wait("batch_read", 5)
    browser.wait_for_text(".load", "400 of about 1,000 rows")
    assert browser.texts("#word") in (["Loading"], ["Slow"])
    share = "(bar => bar.firstChild.offsetWidth / bar.offsetWidth)(document.querySelector('.bar'))"
    assert browser.evaluate(share) == pytest.approx(0.4, abs=0.01)
    browser.wait_for_text("#tables .card", "its rows show once it is loaded")
    assert_sound(browser, site, "loading")
    site.wait_for_metrics({
        'pawl_state{state="loading"}': 1,
        'pawl_source_load_rows{source="items"}': 400,
        'pawl_source_lag_records{source="items"}': 600,
    })  # fmt: skip
    assert site.get("/healthz").code == 200

    browser.wait_for_text("#verdict", "none has been read for")
    assert browser.texts("#word") == ["Slow"]
    failpoints.disarm("batch_read")
    browser.wait_for_text("#tables tr", f"{MARKUP}\t1000")
    browser.wait_for_text("#word", "Up to date")
    assert browser.texts("#loads") == []
    assert_sound(browser, site, "loaded")


def test_filling(pawl, failpoints, browser):
    pawl.pipeline(SALES)
    sell(pawl, MARKUP, 2)
    pawl.run_once()
    pawl.append("pipeline.sql", f'CREATE MATERIALIZED VIEW added AS SELECT * FROM "{VIEW}";')
    failpoints.arm("fill_begun", "stop")
    site = Site.start(pawl)
    browser.open(site.url)
    browser.wait_for_text(".node", "being filled")
    browser.wait_for_text(".load", "given to added")
    failpoints.disarm("fill_begun")
    browser.wait_for_text("#tables .card:last-child td", MARKUP)
    assert_sound(browser, site, "filled")


def test_stalled(pawl, failpoints, browser):
    pawl.pipeline(SALES)
    sell(pawl, MARKUP, 2)
    site = Site.start(pawl)
    browser.open(site.url)
    browser.wait_for_text("#tables td", MARKUP)
    failpoints.arm("checkpoint_written", "fail")
    sell(pawl, "pen", 1)
    browser.wait_for_text("#word", "Stuck")
    problem = site.status()["problems"][0]
    assert "<img src=x>.jsonl" in problem["message"]
    assert browser.texts("#problems .message") == [problem["message"]]
    top = "document.querySelector('{}').getBoundingClientRect().top".format
    assert browser.evaluate(top("#problems li")) < browser.evaluate(top(".tile"))
    assert_sound(browser, site, "stalled")

    browser.open(site.url, width=400)
    browser.wait_for_text("#word", "Stuck")
    assert_sound(browser, site, "narrow")
    failpoints.disarm("checkpoint_written")
    browser.wait_for_text("#tables td", "pen")
    wait_for(lambda: not browser.texts("#problems li"))

    failpoints.arm("step_released", "stop")
    sell(pawl, "ink", 1)
    browser.wait_for_text("#verdict", "One step has taken")
    assert browser.texts("#word") == ["Slow"]


def test_starting_behind_a_token(pawl, failpoints, browser):
    pawl.pipeline(SALES)
    sell(pawl, "pen", 1)
    pawl.start("--set", "checkpoint_interval=1h")
    pawl.wait_for_records(1)
    pawl.kill()
    failpoints.arm("undo_published", "stop")
    site = Site.start(pawl, env={"PAWL_LISTEN_TOKEN": "a-token-of-some-length"})
    browser.open(site.url.replace("//", "//reader:a-token-of-some-length@"))
    browser.wait_for_text("#word", "Starting")
    failpoints.disarm("undo_published")
    browser.wait_for_text("#tables td", "pen")
    assert browser.complaints() == []


@pytest.mark.parametrize(
    ("lag", "changes", "verdict"),
    [
        ("9000 - 100 * t", {}, "Catching up: Reading 100 records a second, about 70 s left."),
        ("9000 + 100 * t", {}, "Slow: Input comes faster than it is read: 11,000 records behind."),
        ("50 + t", {}, "Working: Reading 100 records a second, and keeping up."),
        ("0", {"sinks": [{"name": "s", "staged_batches": 12}]}, "Slow: 12 batches wait for s."),
        ("0", {"checkpoint": {"writing_seconds": 15}}, "Slow: A checkpoint has been under way"),
        ("0", {"problems": [{}]}, "Needs attention"),
        ("9000", {"state": "failed"}, "Failed"),
    ],
)
def test_verdicts_on_made_up_histories(browser, lag, changes, verdict):
    """Twenty seconds at 100 records a second, which no real run repeats exactly."""
    folder = ROOT / "src/server/web/page"
    scripts = "".join(
        (folder / f"{name}.js").read_text() for name in ("text", "figures", "verdict")
    )
    said = browser.evaluate(f"""{{ {scripts}
        const history = [...Array(21).keys()].map((t) => (
            {{seconds: t, read: 100 * t, lag_records: {lag}, rows: {{a: 100 * t}}}}));
        const lag = {{amount: history.at(-1).lag_records, unit: "records"}};
        const status = {{
            state: "running", relations: [{{name: "a"}}],
            sources: [{{name: "a", records: 2000, lag}}],
            checkpoint: {{}}, calls: {{}}, sinks: [], problems: [], ...{json.dumps(changes)}}};
        const {{word, reason}} = judge(status, figuresOf({{status, history}}));
        `${{word}}: ${{reason}}` }}""")
    assert said.startswith(verdict)
