"""The routes of `--listen`, and who may use them. test_page.py has the page."""

import base64
import errno
import gzip
import json
import re
import select
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.faults import Faults
from support.pawl import ROOT, wait_for
from support.web import MARKUP, Site

SALES = """
    SET checkpoint_interval = '20ms'; SET on_bad_record = 'skip';
    CREATE TABLE sales (item text, amount int) WITH (connector = 'file', path = 'sales/*.csv*');
    CREATE VIEW large AS SELECT * FROM sales WHERE amount > 1;
    CREATE MATERIALIZED VIEW totals AS SELECT item, sum(amount) FROM large GROUP BY item;
    CREATE TABLE log () WITH (connector = 'file', path = 'log');
    INSERT INTO log SELECT * FROM large;
"""
ROUTES = ["/", "/status", "/metrics", "/healthz", "/page/live", "/page/previews"]
TOKEN = "0123456789:abcdef-secret"
READ = 'pawl_source_records_total{source="sales"}'


@pytest.fixture(autouse=True)
def sales(pawl):
    pawl.write("sales/a.csv", "item,amount\npen,1\nink,2\npad,3\n")
    pawl.pipeline(SALES)


def has_read(count):
    return lambda status: [source["records"] for source in status["sources"]] == [count]


def exchange(site, request):
    """The reply to these bytes, or nothing if the server just hangs up."""
    with site.connect() as connection, connection.makefile("rb") as reply:
        with suppress(ConnectionError):
            connection.sendall(request)
        with suppress(ConnectionError):
            return reply.read()
    return b""


def test_the_status_tells_how_rows_flow(pawl):
    pawl.write("sales/b.csv.gz", gzip.compress(b"item,amount\ncap,4\nbad,x\n"))
    size = sum(file.stat().st_size for file in (pawl.folder / "sales").iterdir())
    site = Site.start(pawl)
    status = site.wait_until(
        lambda now: (
            now["sources"] and now["sources"][0]["rejected"] and not now["checkpoint"]["pending"]
        )
    )
    assert status.keys() == pawl.status().keys()
    assert [tuple(relation.values()) for relation in status["relations"]] == [
        ("pawl_rejects", "rejects", None, [], 1),
        ("sales", "source", "file", [], 4),
        ("totals", "view", None, ["sales"], 3),
        ("log", "sink", "file", ["sales"], 3),
    ]
    assert status["sources"][0]["bytes"] == {"read": size, "total": size}
    assert status["sources"][0]["lag"] == {"amount": 0, "unit": "bytes"}
    assert status["memory"]["resident_bytes"] > 0 and status["memory"]["budget_bytes"] == 2**30
    assert site.get("/status").headers["Content-Type"] == "application/json"
    pawl.stop()
    assert pawl.status()["relations"] == status["relations"]


def test_a_sinks_rows_are_those_that_it_got(pawl):
    pawl.append("pipeline.sql", """
        CREATE TABLE changes () WITH (connector = 'file', path = 'changes');
        INSERT INTO changes SELECT * FROM totals;""")  # fmt: skip
    pawl.run_once()
    pawl.append("sales/a.csv", "ink,5\ncap,7\n")
    pawl.run_once()
    rows = {relation["name"]: relation["rows"] for relation in pawl.status()["relations"]}
    for sink in ("log", "changes"):
        files = (pawl.folder / sink).glob("*.jsonl")
        lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        assert rows[sink] == sum(line.get("_op") != "-U" for line in lines) == 4


def test_the_lag_grows_while_input_is_held_back(pawl, failpoints, kafka):
    topic = kafka.topic(partitions=2)
    pawl.append("pipeline.sql", f"""
        CREATE TABLE clicks (n int)
          WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{topic}');
        CREATE MATERIALIZED VIEW clicked AS SELECT count(*) FROM clicks;""")  # fmt: skip
    files, records = (
        'pawl_source_lag_bytes{source="sales"}',
        'pawl_source_lag_records{source="clicks"}',
    )
    site = Site.start(pawl)
    site.wait_for_metrics({READ: 3, files: 0, records: 0})
    failpoints.arm("publish", "fail")
    pawl.append("sales/a.csv", "cap,4\n")
    site.wait_until(lambda status: status["state"] == "stalled")
    pawl.append("sales/a.csv", "cap,5\n" * 100)
    pawl.write("sales/b.csv", "item,amount\ncap,6\n")
    kafka.produce(topic, [{"n": 1}] * 7)
    site.wait_for_metrics({files: 618, records: 7})
    failpoints.disarm("publish")
    site.wait_for_metrics({READ: 105, files: 0, records: 0})


def test_names_stay_inside_their_labels(pawl):
    name = 'a"} 1\npawl_forged{b="\\ <b>é'
    quoted = name.replace('"', '""')
    pawl.append("pipeline.sql", f'CREATE MATERIALIZED VIEW "{quoted}" AS SELECT * FROM sales;')
    site = Site.start(pawl)
    label = json.dumps(name, ensure_ascii=False)
    site.wait_for_metrics({
        f'pawl_relation_rows_total{{relation={label},kind="view"}}': 3,
        'pawl_relation_rows_total{relation="log",kind="sink"}': 2,
        'pawl_state{state="running"}': 1,
        'pawl_state{state="stalled"}': 0,
        READ: 3,
    })  # fmt: skip
    assert not any(metric.startswith("pawl_forged") for metric in site.metrics())


def test_counters_start_with_the_run_and_on_the_same_port(pawl):
    first = Site.start(pawl)
    first.wait_for_metrics({READ: 3, "pawl_checkpoint_pending": 0})
    pawl.kill()
    pawl.append("sales/a.csv", "cap,4\nbad,x\n")
    second = Site.start(pawl, on=f"localhost:{first.address[1]}")
    second.wait_for_metrics({
        READ: 1,
        'pawl_source_rejected_total{source="sales"}': 1,
        'pawl_relation_rows_total{relation="pawl_rejects",kind="rejects"}': 1,
        'pawl_relation_rows_total{relation="totals",kind="view"}': 1,
    })  # fmt: skip


def test_the_manual_lists_every_metric():
    defined = re.findall(
        r'^    \{"(\w+)", "', (ROOT / "src/server/web/metrics.c").read_text(), re.M
    )
    listed = re.findall(r"`pawl_(\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert set(listed) - {"rejects", "pipeline_listen"} == {*defined, "state", "build_info"}


def test_a_cluster_member_counts_its_own_work(cluster, kafka):
    topic = kafka.topic()
    kafka.produce(topic, [{"item": "pen"}] * 5)
    cluster.pipeline(f"""
        CREATE TABLE sales (item text)
          WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{topic}');
        CREATE MATERIALIZED VIEW totals AS SELECT item, count(*) FROM sales GROUP BY item;""")
    site = Site.start(cluster[0])
    wait_for(lambda: site.previews().get("totals", {}).get("rows") == [["pen", "5"]])
    site.wait_for_metrics({"pawl_cluster_lag_records": 0})
    before = site.metrics()[READ]
    kafka.produce(topic, [{"item": "ink"}] * 2)
    site.wait_for_metrics({READ: before + 2, 'pawl_source_lag_records{source="sales"}': 0})
    cluster[0].stop()


def test_a_replica_shows_its_tables_and_no_password(pawl, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    password = urlsplit(postgres.url).password
    site = Site.of(pawl.spawn("replicate", postgres.url, "sqlite:copy.db", "--listen", "0"))
    site.wait_for_metrics({'pawl_source_load_complete{source="public.t"}': 1})
    source, sink = site.status()["relations"]
    assert (source["rows"], sink["rows"], sink["inputs"]) == (2, 2, ["public.t"])
    assert password and not any(password in site.get(route).text for route in ROUTES)


@pytest.mark.parametrize(
    "form", ["{user}:{password}@{host}{path}", "{user}@{host}{path}?password={password}"]
)
def test_the_list_of_processes_and_the_json_log_show_no_password(pawl, postgres, form):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    parts = urlsplit(postgres.url)
    host = f"{parts.hostname}:{parts.port}"
    url = form.format(user=parts.username, password=parts.password, host=host, path=parts.path)
    run = pawl.spawn("replicate", f"postgres://{url}", "sqlite:copy.db", "--log-format=json")
    pawl.wait_until(lambda status: status["state"] == "running")
    listed = Path(f"/proc/{run.pid}/cmdline").read_text()
    assert host in listed and f"{parts.password}" not in listed + run.stop().stderr


@pytest.mark.parametrize("equals", ["=", " = "])
def test_the_list_of_processes_shows_no_password_among_keywords(pawl, postgres, equals):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    parts = urlsplit(postgres.url)
    public = f"host={parts.hostname} port={parts.port} dbname={parts.path[1:]}"
    source = f"{public} user={parts.username} password{equals}{parts.password}"
    run = pawl.spawn("replicate", source, "sqlite:copy.db")
    pawl.wait_until(lambda status: status["state"] == "running")
    listed = Path(f"/proc/{run.pid}/cmdline").read_text()
    assert public in listed and f"{parts.password}" not in listed + run.stop().stderr


def test_health_fails_for_as_long_as_the_pipeline_is_stalled(pawl, failpoints):
    site = Site.start(pawl)
    wait_for(lambda: site.get("/healthz").text == "running\n")
    failpoints.arm("checkpoint_written", "fail")
    pawl.append("sales/a.csv", "cap,4\n")
    site.wait_for_metrics({'pawl_state{state="stalled"}': 1, "pawl_problems": 1})
    reply = site.get("/healthz")
    assert reply.code == 503 and re.match("stalled\n.*checkpoint_written", reply.text)
    failpoints.disarm("checkpoint_written")
    wait_for(lambda: site.get("/healthz").code == 200)


def test_it_answers_during_recovery(pawl, failpoints):
    pawl.start("--set", "checkpoint_interval=1h")
    pawl.wait_for_records(3)
    pawl.kill()
    failpoints.arm("undo_published", "stop")
    site = Site.start(pawl)
    failpoints.wait("undo_published")
    assert [site.get(route).code for route in ROUTES] == [200] * len(ROUTES)
    site.wait_for_metrics({'pawl_state{state="loading"}': 1})
    fields = site.status().keys()
    failpoints.disarm("undo_published")
    assert site.wait_until(has_read(3)).keys() == fields


def test_a_start_that_waits_for_the_disk_is_stalled(pawl):
    faults = Faults(pawl)
    faults.arm(errno.ENOSPC)
    site = Site.start(pawl, env=faults.env)
    wait_for(lambda: site.get("/healthz").code == 503)
    assert "No space left" in site.status()["problems"][0]["message"]
    faults.clear()
    assert not site.wait_until(has_read(3))["problems"]
    assert site.get("/healthz").code == 200


def test_it_answers_while_a_step_hangs(pawl, failpoints):
    site = Site.start(pawl, "--set", "checkpoint_interval=1h")
    site.wait_for_metrics({READ: 3})
    failpoints.arm("step_released", "stop")
    pawl.append("sales/a.csv", "cap,4\n")
    site.wait_until(lambda status: status["busy_seconds"])
    assert [site.get(route).code for route in ROUTES] == [200] * len(ROUTES)
    failpoints.arm("patience_left", "fail")
    status = site.wait_until(lambda status: status["state"] == "stalled")
    assert "one step has taken" in status["problems"][0]["message"]
    assert site.get("/healthz").code == 503
    assert status["sources"][0]["records"] == 0 and site.metrics()[READ] == 3
    failpoints.disarm("step_released")
    site.wait_for_metrics({READ: 4, 'pawl_state{state="running"}': 1})
    pawl.stop()


def test_previews_are_small_and_sorted(pawl):
    items = [f"item {number:04}" for number in range(2000)]
    pawl.write("sales/a.csv", "item,amount\n" + "".join(f"{item},2\n" for item in items))
    columns = ", ".join(f"count(*) AS c{number}" for number in range(30))
    pawl.append("pipeline.sql", f"""
        CREATE MATERIALIZED VIEW few AS
          SELECT item, count(*) FROM sales WHERE item < 'item 0020' GROUP BY item;
        CREATE MATERIALIZED VIEW wide AS
          SELECT repeat('é', count(*)::int) AS long, NULL::int AS nothing, {columns} FROM sales;
        CREATE MATERIALIZED VIEW broken AS SELECT 1 / (count(*) - 2000) FROM sales;""")  # fmt: skip
    pawl.run_once()
    site = Site.start(pawl)
    previews = wait_for(site.previews)
    assert previews["few"]["rows"] == [[item, "1"] for item in items[:8]]
    assert (previews["few"]["row_count"], previews["few"]["has_more"]) == (20, False)
    assert len(previews["totals"]["rows"]) == 8 and previews["totals"]["has_more"]
    assert previews["wide"]["rows"] == [["é" * 200 + "…", None] + ["2000"] * 22]
    assert "division by zero" in previews["broken"]


def test_it_is_read_only_and_repeats_nothing_of_a_request(pawl):
    site = Site.start(pawl)
    assert site.address[0] == "127.0.0.1"
    for method in ("POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE"):
        reply = site.get("/status", method)
        assert (reply.code, reply.headers["Allow"]) == (405, "GET, HEAD")
    for path in ("/<b>", "/status/", "/../pipeline.sql", "/%2e%2e/state/checkpoint", "/page/"):
        reply = site.get(path)
        assert reply.code == 404 and reply.text == site.get("/other").text
    head = site.get("/?any=thing", "HEAD")
    assert (head.code, head.text) == (200, "")
    assert int(head.headers["Content-Length"]) == len(site.get("/").text.encode())
    for route in ROUTES:
        headers = site.get(route, Origin="http://example.invalid").headers
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "Access-Control-Allow-Origin" not in headers


def test_a_foreign_host_is_refused(pawl):
    site = Site.start(pawl)
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:80", "127.8.9.10", "[::1]", "[::1]:80"):
        assert site.get("/status", Host=host).code == 200, host
    foreign = ["example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80"]
    foreign += ["localhost:80@example.invalid", "192.0.2.1", "[::2]", "::1", "", "1" * 500, MARKUP]
    for host in foreign:
        assert {site.get(route, Host=host).code for route in ROUTES} == {403}, host
    assert exchange(site, b"GET /status HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_a_token_guards_every_route_and_is_never_shown(pawl):
    def basic(pair):
        return "Basic " + base64.b64encode(pair.encode()).decode()

    site = Site.start(pawl, env={"PAWL_LISTEN_TOKEN": TOKEN})
    pawl.wait_for_records(3)
    right = [f"Bearer {TOKEN}", f"bearer  {TOKEN}", basic(f"any:{TOKEN}"), basic(f":{TOKEN}")]
    wrong = ["", "Bearer", "Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", TOKEN]
    wrong += [f"Bearer {TOKEN.upper()}", basic(TOKEN), basic(f"{TOKEN}:"), basic(""), "Basic !"]
    shown = ""
    for route in ROUTES:
        assert site.get(route).headers["WWW-Authenticate"].startswith("Basic")
        assert site.get(f"{route}?token={TOKEN}").code == 401
        assert site.get(route, Authorization=right[0], Host="example.invalid").code == 403
        for authorization in right + wrong:
            reply = site.get(route, Authorization=authorization)
            assert reply.code == (200 if authorization in right else 401), authorization
            shown += reply.text + str(reply.headers)
    shown += pawl.stop().stderr
    assert TOKEN not in shown
    stored = (file.read_bytes() for file in pawl.state.rglob("*") if file.is_file())
    assert not any(TOKEN.encode() in contents for contents in stored)


@pytest.mark.parametrize(
    ("address", "token", "words"),
    [
        ("0.0.0.0:0", "", "listening on 0.0.0.0 needs a token"),
        ("[::]:0", "", "listening on [::] needs a token"),
        ("0", "too-short", "must be 16 to 512"),
        ("0", "has spaces in the middle", "without spaces"),
        *(
            (address, "", "is not an address to listen on")
            for address in ("localhost", "65536", "-1", "80x", "::1:80", "localhost:", "4294967376")
        ),
        ("[nonsense]:0", "", "cannot listen on"),
    ],
)
def test_a_wrong_address_or_token_is_refused_before_anything_runs(pawl, address, token, words):
    said = pawl.run_once(f"--listen={address}", env={"PAWL_LISTEN_TOKEN": token}, expect=2).stderr
    assert words in said and "hint:" in said and not (token and token in said)
    assert not pawl.state.exists()


def test_a_port_that_is_taken(pawl):
    port = Site.start(pawl).address[1]
    said = pawl.run_once("--listen", str(port), "--state", "other", expect=1).stderr
    assert f"cannot listen on 127.0.0.1:{port}" in said and "choose another port" in said
    assert "already" in pawl.run_once("--listen", "0", "--listen", "0", expect=2).stderr


def test_oversized_and_garbled_requests_are_turned_away(pawl):
    site = Site.start(pawl)
    filler = b"x" * 2**20
    host = b" HTTP/1.1\r\nHost: localhost\r\n"
    for request in (
        b"GET /" + filler + host + b"\r\n",
        b"GET /" + host + b"Cookie: " + filler + b"\r\n\r\n",
        b"GET /" + host + b"A: b\r\n" * 10000 + b"\r\n",
        b"POST /" + host + b"Content-Length: 99999999999\r\n\r\n" + filler,
        b"GET /" + host + b"Content-Length: -1\r\n\r\n",
        bytes(range(256)) + b"\r\n\r\n",
    ):
        assert not exchange(site, request).startswith(b"HTTP/1.1 2"), request[:60]
    site.wait_until(has_read(3))
    pawl.stop()


def test_slow_clients_keep_nobody_out_and_are_cut_off(pawl):
    site = Site.start(pawl)
    with ExitStack() as connections:
        slow = [connections.enter_context(site.connect()) for _ in range(300)]
        for connection in slow:
            with suppress(ConnectionError):
                connection.sendall(b"GET /status HTTP/1.1\r\nHost: localhost\r\nDrip: ")
        pawl.append("sales/a.csv", "cap,4\n")
        site.wait_until(has_read(4))

        last = connections.enter_context(site.connect())
        last.sendall(b"GET /")
        poller = select.poll()
        poller.register(last, select.POLLIN)

        def drip_until_cut():
            with suppress(ConnectionError):
                last.sendall(b"x")
            return poller.poll(0)

        wait_for(drip_until_cut)
        connections.enter_context(site.connect()).sendall(b"GET /")
        pawl.stop()
