"""What runs in a cluster, how it shows, and what is refused."""

import datetime
import shutil
import socket
from pathlib import Path

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from support.calls import handler, order, problems
from support.cluster import in_order, own_slots
from support.kafka import PASSWORD, USER
from support.pawl import BINARY

KEYS = [f"k{number}" for number in range(16)]
SUMS = """CREATE MATERIALIZED VIEW v AS SELECT k, sum(n) AS total FROM t GROUP BY k;
    INSERT INTO sums SELECT * FROM v;"""


def sum_up(cluster, partitions=4, options=""):
    source = cluster.table("t", "k text, n int", partitions, options)
    cluster.pipeline(source + cluster.table("sums", options=options) + SUMS)


def add(cluster, n, partition=-1):
    cluster.produce("t", [(key, {"k": key, "n": n}) for key in KEYS], partition)


def sums(total):
    return in_order([{"k": key, "total": total} for key in KEYS])


def test_status_shows_the_shares_and_a_spare_member_takes_over(cluster):
    cluster.has_failpoints = True
    cluster.settings["cluster_slots"] = 2
    sum_up(cluster, partitions=3)
    cluster.start(0, 1, 2)
    for partition in range(3):
        add(cluster, 1, partition)
    cluster.wait_for_latest("sums", sums(3))
    statuses = cluster.wait_until(
        lambda all_: all(
            now["cluster"]["lag"] == 0
            and all(slot["shuffled_bytes"] for slot in now["cluster"]["slots"])
            for now in all_
        )
    )
    labels = [f"{socket.gethostname()}:{member.running.pid}" for member in cluster.active]
    shares = [own_slots(status) for status in statuses]
    assert sorted(shares) == [[], [0], [1]]
    for status, label, share in zip(statuses, labels, shares, strict=True):
        shown = status["cluster"]
        assert (shown["name"], shown["member"], status["problems"]) == (cluster.name, label, [])
        owners = [labels[shares.index([slot])] for slot in range(2)]
        assert [slot["owner"] for slot in shown["slots"]] == owners
        splits = [split["id"] for split in status["sources"][0]["splits"]]
        assert splits == [f"{cluster.topic('t')}/{each}" for each in range(3) if each % 2 in share]
    for_people = cluster[shares.index([0])].command("status").stdout
    assert f"{owners[0]} (this member): slots 0\n" in for_people
    assert f"{owners[1]}: slots 1\n" in for_people

    # The spare member sees the lag of a slot whose owner has stopped working.
    owner, spare = cluster[shares.index([1])], cluster[shares.index([])]
    owner.failpoints.arm("checkpoint_captured", "stop")
    add(cluster, 1, partition=1)
    shown = spare.status()["cluster"]
    assert (shown["lag"], [slot["lag"] for slot in shown["slots"]]) == (16, [0, 16])
    owner.kill()
    cluster.wait_for_latest("sums", sums(4))

    cluster.kafka.grow(cluster.topic("t"), 5)
    for partition in (3, 4):
        add(cluster, 1, partition)
    cluster.wait_for_latest("sums", sums(6))
    add(cluster, 1, partition=4)
    cluster.wait_for_latest("sums", sums(7))
    cluster.wait_until(lambda all_: all(now["cluster"]["lag"] == 0 for now in all_))


def test_a_member_keeps_its_library_when_its_program_is_replaced(cluster):
    sum_up(cluster)
    member = cluster[0]
    (member.folder / "librdkafka.so.1").symlink_to(BINARY.with_name("librdkafka.so.1"))
    member.binary = shutil.copy(BINARY, member.folder)
    member.start()
    cluster.settle()
    Path(member.binary).unlink()
    member.binary = BINARY
    cluster.start(1)
    add(cluster, 1)
    cluster.wait_for_latest("sums", sums(1))


def test_once_ends_when_the_whole_cluster_has_finished(cluster):
    cluster.pipeline(
        cluster.table("t", "k text, n int", 4)
        + "".join(cluster.table(sink) for sink in ("sums", "overall", "constant"))
        + SUMS
        + """INSERT INTO overall SELECT count(*) AS n, max(total) AS high FROM v;
        INSERT INTO constant SELECT 42 AS answer;"""
    )

    def check(total):
        # No member is left to commit more, but a commit's markers may still be on their way.
        cluster.wait_for_latest("sums", sums(total) if total else [])
        cluster.wait_for_latest("overall", [{"n": 16 if total else 0, "high": total or None}])
        assert cluster.wait_for_rows("constant", 1) == [{"answer": 42}]

    cluster[0].run_once()
    check(0)
    add(cluster, 1)
    cluster[1].run_once()
    check(1)

    add(cluster, 2)
    cluster.start_together((0, 1), "--once")
    for number in (0, 1):
        assert "2 of the cluster's 4 slots" in cluster[number].wait().stderr
    check(3)

    # A transaction's marker ends the input, and another member does part of the work.
    cluster.start(0)
    rows = [(key, {"k": key, "n": 4}) for key in KEYS]
    cluster.kafka.transaction().produce(cluster.topic("t"), rows).commit()
    cluster.kafka.wait_for_records(cluster.topic("t"), 3 * len(KEYS))
    cluster[1].run_once()
    cluster[0].kill()
    check(7)


def test_timers_fire_once_wherever_their_keys_have_gone(cluster):
    cluster.pipeline(
        cluster.table("t", "k text, orders text, at timestamptz", 2, ", event_time = 'at'")
        + cluster.table("u", "k text, orders text", 2)
        + cluster.table("sayings")
        + handler()
        + handler("brief", "u", ", state_ttl = '300ms'")
        + "INSERT INTO sayings SELECT * FROM said UNION ALL SELECT * FROM brief;"
    )
    expected = []

    def expect(*words):
        expected.extend({"k": key, "said": word} for key in KEYS for word in words)
        assert in_order(cluster.wait_for_rows("sayings", len(expected))) == in_order(expected)

    cluster.start(0, 1)
    orders = "at_second say+ten 10;at_second say+twenty 20;in_ms say+soon 200;say set"
    cluster.produce("t", [order(key, orders, 1) for key in KEYS[:8]], partition=0)
    cluster.produce("t", [order(key, orders, 1) for key in KEYS[8:]], partition=1)
    expect("set", "soon")

    # The partition that is further behind holds the watermark back.
    cluster.produce("t", [order("other", "count", 25)], partition=0)
    cluster.produce("t", [order("other", "count", 15)], partition=1)
    expect("ten")
    cluster.produce("t", [order(key, "in_ms say+later 1500;watermark", 2) for key in KEYS], 0)
    expect("watermark 15")
    for member in cluster.active:
        member.kill()
    cluster.start(2)
    expect("later")
    cluster.produce("t", [order("other", "count", 21)], partition=1)
    expect("twenty")

    # A key that has expired counts from the start. The other handler's timer tells the time.
    cluster.start(0)
    for _ in range(2):
        cluster.produce("u", [{"k": key, "orders": "count;say count-#"} for key in KEYS])
        expect("count-1")
        cluster.produce("t", [order(key, "in_ms say+waited 400", 2) for key in KEYS], 0)
        expect("waited")


def test_rejects_held_errors_and_retention_move_with_their_slots(cluster):
    cluster.settings["on_bad_record"] = "skip"
    cluster.pipeline(
        cluster.table("t", "k text, n int, day date", 4)
        + "".join(cluster.table(sink) for sink in ("parts", "days"))
        + """CREATE MATERIALIZED VIEW v AS SELECT k, 12 / sum(n) AS part FROM t GROUP BY k;
        INSERT INTO parts SELECT * FROM v;
        CREATE TABLE u (k text, day date, PRIMARY KEY (k, day)) PARTITION BY LIST (day)
          WITH (partition_retention = '30 days');
        INSERT INTO u SELECT k, day FROM t;
        INSERT INTO days SELECT day, count(*) AS n FROM u GROUP BY day;"""
    )
    today = datetime.datetime.now(datetime.UTC).date()
    old, recent = (str(today - datetime.timedelta(days=age)) for age in (40, 1))

    def feed(n, *days):
        rows = [(key, {"k": key, "n": n, "day": day}) for key in KEYS for day in days]
        cluster.produce("t", rows + [(key, f"bad {n} {key}") for key in KEYS])

    def rejected(statuses):
        return sum(now["sources"][0]["rejected"] for now in statuses)

    cluster.start(0, 1)
    feed(0, old, recent)
    cluster.wait_until(lambda all_: all("division by zero" in problems(now) for now in all_))
    cluster.wait_until(lambda all_: rejected(all_) == 16 and not all_[0]["cluster"]["lag"])
    cluster.stop()

    (status,) = cluster.start(2)
    assert "division by zero" in problems(status)
    assert rejected([status]) == 16
    assert cluster.rows("parts") == []
    cluster.wait_for_latest("days", [{"day": recent, "n": 16}])
    cluster.start(0)
    assert "division by zero" in cluster[0].command("query", "SELECT * FROM v", expect=1).stderr
    feed(4, recent)
    cluster.wait_for_latest("parts", [{"k": key, "part": 3} for key in KEYS])
    cluster.wait_until(lambda all_: rejected(all_) == 32 and not any(map(problems, all_)))
    bad = sorted((f"bad {n} {key}",) for n in (0, 4) for key in KEYS)
    cluster.wait_for(lambda: sorted(cluster[0].query("SELECT record FROM pawl_rejects")) == bad)
    cluster[2].wait_for_rows("SELECT day, count(*) FROM u GROUP BY day", [(recent, "16")])


def test_tls_and_sasl_come_from_the_source_and_leave_no_secret(cluster, kafka):
    cluster.settings["cluster"] = kafka.secure_brokers
    sum_up(
        cluster,
        options=f""", "kafka.security.protocol" = 'sasl_ssl',
        "kafka.ssl.ca.location" = '{kafka.certificate}', "kafka.sasl.mechanism" = 'SCRAM-SHA-256',
        "kafka.sasl.username" = '{USER}', "kafka.sasl.password" = '${{SECRET}}'""",
    )
    add(cluster, 1)
    member = cluster[0]
    member.start(env={"SECRET": PASSWORD + "!"})
    shown = str(member.wait_until(lambda status: "SASL authentication" in problems(status)))
    shown += member.stop().stderr + member.run_once(env={"SECRET": PASSWORD}).stderr
    cluster.wait_for_latest("sums", sums(1))

    # The cluster's own settings, in the file.
    member.pipeline(
        f"""SET "kafka.security.protocol" = 'sasl_ssl'; SET "kafka.sasl.username" = '{USER}';
        SET "kafka.ssl.ca.location" = '{kafka.certificate}';
        SET "kafka.sasl.mechanism" = 'SCRAM-SHA-256'; SET "kafka.sasl.password" = '{PASSWORD}';
        {cluster.sql}"""
    )
    cluster[1].pipeline((member.folder / "pipeline.sql").read_text())
    cluster.settings["cluster_name"] = other = kafka.name("cluster")
    shown += cluster[1].run_once(env={"SECRET": PASSWORD}).stderr
    kafka.wait_for_records(cluster.topic("sums"), 2 * len(KEYS))

    files = [file for each in (0, 1) for file in cluster[each].state.rglob("*") if file.is_file()]
    stored = b"".join(file.read_bytes() for file in files)
    for name in (cluster.name, other):
        charter = b"".join(record.value for record in kafka.consume(f"pawl.{name}.charter"))
        assert b"kafka.sasl.password" in charter
        stored += charter
    for secret in (USER, PASSWORD):
        assert secret not in shown
        assert secret.encode() not in stored


def test_a_running_cluster_refuses_what_would_change_it(cluster, kafka):
    sum_up(cluster)
    add(cluster, 1)
    member, stranger = cluster[0], cluster[1]
    member.run_once()

    stranger.pipeline(cluster.sql.replace("sum(n)", "sum(n + 1)").replace("-sums", "-others"))
    assert "different pipeline" in stranger.run_once(expect=2).stderr
    assert cluster.topic("others") not in kafka.topics()
    member.pipeline(cluster.sql.replace("sum(n)", "sum(n + 1)"))
    assert "another cluster_name" in member.run_once(expect=2).stderr
    member.pipeline("-- Only the layout differs.\n" + cluster.sql.replace(" FROM", "\n  from"))
    for edit in ("--rebuild", "--remove"):
        assert "not supported in a cluster" in member.run_once(edit, "sums", expect=2).stderr
    belongs = f'belongs to the cluster "{cluster.name}"'
    assert belongs in member.run_once("--set=cluster_name=other", expect=2).stderr
    assert belongs in member.command("run", "pipeline.sql", "--once", expect=2).stderr
    assert "cluster" in member.command("tail", "v", "--once", expect=2).stderr
    assert "keeps the 4 slots" in member.run_once("--set=cluster_slots=8").stderr

    state = cluster.internal_topic("state")
    assert kafka.topic_settings(state)["cleanup.policy"] == "compact"
    shuffle = cluster.internal_topic("shuffle")
    for topic, name, wrong, right in (
        (state, "cleanup.policy", "delete", "compact"),
        (shuffle, "retention.ms", "3600000", "-1"),
    ):
        set_topic(cluster, topic, name, wrong)
        refusal = member.run_once(expect=2).stderr
        assert f'"{topic}" has {name}={wrong}' in refusal
        assert f"set {name}={right}" in refusal
        set_topic(cluster, topic, name, right)

    kafka.delete(state)
    assert f'"{state}" has been deleted, so' in member.run_once(expect=1).stderr
    kafka.topic(4, {"cleanup.policy": "compact"}, name=state)
    assert "deleted and created again" in member.run_once(expect=1).stderr
    assert in_order(cluster.rows("sums")) == sums(1)


def set_topic(cluster, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    cluster.kafka.admin.incremental_alter_configs([resource])[resource].result()
    cluster.wait_for(lambda: cluster.kafka.topic_settings(topic)[name] == value)


REFUSED = {
    "CREATE TABLE f (k text) WITH (connector = 'file', path = 'f.csv')": "put its rows in a topic",
    "CREATE TABLE f (k text) WITH (connector = 'app')": "put its rows in a topic",
    """CREATE TABLE f () WITH (connector = 'file', path = 'f.jsonl');
        INSERT INTO f SELECT k FROM t""": "is a sink on one machine",
    """CREATE TABLE f () WITH (connector = 'sqlite', path = 'f.db', table = 'f');
        INSERT INTO f SELECT k FROM t""": "is a sink on one machine",
    "CREATE TABLE p (k text PRIMARY KEY)": "is filled by a producer",
    """CREATE TABLE u (k text PRIMARY KEY, orders text);
        INSERT INTO u SELECT k, orders FROM t;
        INSERT INTO u SELECT k, max(orders) FROM t GROUP BY k""": "two ways of different length",
}


def test_what_cannot_run_in_a_cluster_is_refused_before_anything_is_made(cluster, kafka, postgres):
    source = cluster.table("t", "k text, orders text")
    member = cluster[0]
    postgres.execute("CREATE TABLE p (id int PRIMARY KEY)")
    captured = (
        f"CREATE TABLE p () WITH (connector = 'postgres', url = '{postgres.url}', table = 'p')"
    )
    for sql, complaint in (REFUSED | {captured: "bridge it through a topic"}).items():
        member.pipeline(source + sql)
        for refusal in (member.check(expect=2), member.run_once(expect=2)):
            assert "not supported in a cluster" in refusal.stderr, sql
            assert complaint in refusal.stderr, sql

    member.pipeline(source + "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t")
    member.check()
    for setting, complaint in {
        "cluster_name=a b": "cannot be the name of a cluster",
        "cluster_slots=257": "256",
        "kafka.group.id=mine": "Pawl sets it itself",
    }.items():
        assert complaint in member.run_once(f"--set={setting}", expect=2).stderr
    alone = member.command("check", "pipeline.sql", f"--set=cluster={kafka.brokers}", expect=2)
    assert "cluster needs cluster_name too" in alone.stderr
    old = str(sorted(Path("/usr/lib").glob("*/librdkafka.so.1"))[0])
    refusal = member.run_once(expect=2, env={"PAWL_LIBRDKAFKA": old}).stderr
    assert "2.10" in refusal
    assert "make librdkafka" in refusal
    assert not [topic for topic in kafka.topics() if cluster.name in topic]
    assert "does not exist" in member.run_once(expect=2).stderr
