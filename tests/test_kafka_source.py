"""The Kafka source, against a real broker."""

import json
import random
import signal
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions

from support.kafka import PASSWORD, USER, Broker, Kafka, Sent
from support.pawl import BINARY, Pawl, Status, wait_for

OLD_LIBRARY = next(Path("/usr/lib").glob("*/librdkafka.so.1"))
QUICK = "SET checkpoint_interval = '50ms';"
SKIP = "SET on_bad_record = 'skip';"
COPY = "CREATE MATERIALIZED VIEW seen AS SELECT * FROM events;"
TOTALS = """CREATE MATERIALIZED VIEW totals AS
  SELECT account, count(*) AS n, sum(amount) AS total FROM events GROUP BY account;"""

libraries = pytest.mark.parametrize("library", ["current", "old"])


def source(kafka: Kafka, topic: str, columns: str = "n int", **options: str) -> str:
    given = {"connector": "kafka", "brokers": kafka.brokers, "topic": topic} | options
    listed = ", ".join(f"\"{name}\" = '{value}'" for name, value in given.items())
    return f"CREATE TABLE events ({columns}) WITH ({listed});"


def use(pawl: Pawl, library: str) -> None:
    if library == "old":
        pawl.env["PAWL_LIBRDKAFKA"] = str(OLD_LIBRARY)


def numbers(*values: int) -> list[Sent]:
    return [{"n": n} for n in values]


def seen(pawl: Pawl) -> list[int]:
    return sorted(int(n) for (n,) in pawl.query("SELECT n FROM seen"))


def splits(status: Status, field: str = "read") -> list[int]:
    return [split[field] for split in status["sources"][0]["splits"]]


def mirrored(kafka: Kafka, group: str) -> dict[int, int]:
    asked = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return {each.partition: each.offset for each in asked[group].result().topic_partitions}


def test_records_and_what_is_known_of_them(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic(2)
    producer = kafka.producer({"enable.idempotence": False, "compression.type": "zstd"})
    producer.produce(topic, '{"n": 1, "note": "a"}\r\n\n', "first", 0, timestamp=1_700_000_000_123)
    producer.produce(topic, None, "first", 0)
    producer.produce(topic, ' {\n  "note": "b\\n",\r\n  "n": 2\n}', None, 0, timestamp=1000)
    producer.produce(topic, "{}", "", 1, timestamp=2000)
    assert producer.flush() == 0
    columns = "n int, note text, _key text, _partition int, _offset bigint, _timestamp timestamp"
    group = kafka.name("group")
    pawl.pipeline(source(kafka, topic, columns, group_id=group) + COPY)
    assert "librdkafka" not in pawl.run_once().stderr
    assert [list(row.values()) for row in pawl.query_json("SELECT * FROM seen ORDER BY 4, 5")] == [
        [1, "a", "first", 0, 0, "2023-11-14T22:13:20.123"],
        [2, "b\n", None, 0, 2, "1970-01-01T00:00:01"],
        [None, None, "", 1, 0, "1970-01-01T00:00:02"],
    ]
    assert pawl.status()["sources"][0]["splits"] == [
        {"id": f"{topic}/0", "read": 3, "committed": 3, "lag": 0},
        {"id": f"{topic}/1", "read": 1, "committed": 1, "lag": 0},
    ]
    assert mirrored(kafka, group) == {0: 3, 1: 1}
    pawl.verify()


def test_raw_values(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic()
    kafka.produce(topic, [(b"\xff", b"\x00\n"), (b"a", b""), (b"b", b"x"), (b"b", None)])
    pawl.pipeline(source(kafka, topic, "_key bytea PRIMARY KEY, body bytea", format="raw"))
    pawl.run_once()
    assert pawl.query("SELECT * FROM events ORDER BY 1") == [("\\x61", "\\x"), ("\\xff", "\\x000a")]
    text = pawl.another("text")
    text.pipeline(source(kafka, topic, "body text", format="raw") + COPY)
    assert f"{topic}/0@0: " in text.run_once(expect=1).stderr


@pytest.mark.parametrize(
    ("columns", "options", "complaint"),
    [
        ("n int", {"format": "avro"}, "'json', 'raw' or 'debezium-json'"),
        ("n int", {"start": "soon"}, "latest"),
        ("n int", {"path": "x"}, 'no option "path"'),
        ("n int", {"kafka.isolation.level": "read_uncommitted"}, "cannot be set"),
        ("_offset text", {}, "declare it as _offset bigint"),
        ("a text, b text", {"format": "raw"}, "fills one column"),
        ("n int, _offset bigint", {"format": "debezium-json"}, "PRIMARY KEY"),
    ],
)
def test_invalid_tables(
    pawl: Pawl, kafka: Kafka, columns: str, options: dict[str, str], complaint: str
) -> None:
    pawl.pipeline(source(kafka, "unused", columns, **options))
    assert complaint in pawl.check(expect=2).stderr


def test_bad_records_stop_the_run_or_are_kept(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic()
    bad = ['{"n": "x"}', '{"n": 0}', '{"n": 1}\n{"n": 1}', '{"s": "a\nb"}', b'{"s": "\xff"}']
    odd = ["", " \n", "[1]", "null"]
    kafka.produce(topic, [*numbers(1), *bad, *numbers(2)])
    view = "CREATE MATERIALIZED VIEW seen AS SELECT n, 10 / n AS part FROM events;"
    pawl.pipeline(source(kafka, topic) + view)
    for _ in range(2):
        assert f'{topic}/0@1: "x" is not a valid integer' in pawl.run_once(expect=1).stderr
        assert (seen(pawl), splits(pawl.status(), "committed")) == ([1], [1])
    assert splits(pawl.status(), "lag") == [6]

    pawl.pipeline(SKIP + source(kafka, topic) + view)
    pawl.run_once()
    kafka.produce(topic, [*odd, *numbers(3, 0, 4)])
    pawl.run_once()
    assert seen(pawl) == [1, 2, 3, 4]
    rejects = dict(pawl.query("SELECT position, record FROM pawl_rejects"))  # type: ignore[arg-type]
    assert set(rejects) == {f"{topic}/0@{at}" for at in (1, 2, 3, 4, 5, 7, 8, 9, 10, 12)}
    assert rejects[f"{topic}/0@2"] == '{"n": 0}'
    assert pawl.status()["sources"][0]["records"] == 4


@libraries
def test_only_committed_records_count(pawl: Pawl, kafka: Kafka, library: str) -> None:
    use(pawl, library)
    topic = kafka.topic(3)
    transaction = kafka.transaction()
    transaction.produce(topic, numbers(1, 2), 0).commit()
    transaction.producer.begin_transaction()
    transaction.produce(topic, numbers(90), 0).produce(topic, numbers(91), 1).abort()
    transaction.producer.begin_transaction()
    kafka.produce(topic, numbers(3), 2)
    transaction.produce(topic, numbers(4), 2)
    kafka.produce(topic, numbers(5), 2)
    pawl.pipeline(QUICK + source(kafka, topic) + COPY)

    def has_passed_markers() -> bool:
        assert ("2.10" in pawl.run_once().stderr) == (library == "old")
        return splits(pawl.status()) == [5, 2, 1]

    wait_for(has_passed_markers)
    assert seen(pawl) == [1, 2, 3]
    pawl.start()
    transaction.commit()
    status = pawl.wait_until(lambda now: splits(now) == [5, 2, 4])
    assert (seen(pawl), splits(status, "lag")) == ([1, 2, 3, 4, 5], [0, 0, 0])


def test_latest_is_fixed_once_and_spares_no_added_partition(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic(2)
    kafka.produce(topic, numbers(90, 91), 0)
    pawl.pipeline("SET checkpoint_interval = '1h';" + source(kafka, topic, start="latest") + COPY)
    pawl.start()
    pawl.wait_until(lambda now: splits(now, "committed") == [2, 0])
    pawl.kill()
    kafka.grow(topic, 3)
    for partition in range(3):
        kafka.produce(topic, numbers(partition), partition)
    pawl.start()
    pawl.wait_for_records(3)
    kafka.grow(topic, 4)
    kafka.produce(topic, numbers(3), 3)
    pawl.wait_for_records(4)
    assert seen(pawl) == [0, 1, 2, 3]


def test_lost_offsets_stop_the_run_and_refuse_an_edit(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic()
    kafka.produce(topic, numbers(0, 1, 2))
    kafka.trim(topic, 0, 1)
    count = "CREATE MATERIALIZED VIEW {} AS SELECT count(*) FROM events;"
    pipeline = source(kafka, topic) + COPY
    pawl.pipeline(pipeline)
    pawl.run_once()
    pipeline += count.format("first")
    pawl.pipeline(pipeline)
    pawl.run_once()
    assert (seen(pawl), pawl.query("TABLE first")) == ([1, 2], [("2",)])

    kafka.trim(topic, 0, 2)
    pawl.pipeline(pipeline + count.format("second"))
    assert "no longer has the records from offset 1" in pawl.run_once(expect=2).stderr
    pawl.pipeline(pipeline)
    kafka.produce(topic, numbers(3, 4, 5))
    kafka.trim(topic, 0, 5)
    complaint = pawl.run_once(expect=1).stderr
    assert "offsets 3 to 4 were lost to retention" in complaint
    assert "--rebuild events" in complaint
    pawl.run_once("--rebuild", "events")
    assert seen(pawl) == [5]

    pawl.pipeline(source(kafka, "another") + COPY + count.format("first"))
    assert f'has read the topic "{topic}"' in pawl.run_once(expect=2).stderr


def test_offsets_lost_while_running(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic()
    kafka.produce(topic, numbers(0))
    pawl.pipeline(source(kafka, topic) + COPY)
    pawl.start()
    pawl.wait_for_records(1)
    # Behind an open transaction, no fetch can get the records before they go.
    transaction = kafka.transaction().produce(topic, numbers(1, 2, 3))
    kafka.trim(topic, 0, 3)
    assert "offsets 1 to 2 were lost to retention" in pawl.running.wait(expect=1).stderr
    transaction.abort()


@libraries
def test_a_recreated_topic_stops_the_run(pawl: Pawl, kafka: Kafka, library: str) -> None:
    use(pawl, library)
    topic = kafka.name()
    pawl.pipeline(source(kafka, topic) + COPY)
    pawl.start()
    status = pawl.wait_until(lambda now: now["problems"])
    assert f'the topic "{topic}" does not exist' in status["problems"][0]["message"]
    kafka.topic(name=topic)
    kafka.produce(topic, numbers(1, 2))
    pawl.wait_until(lambda now: splits(now) == [2] and not now["problems"])
    kafka.delete(topic)
    kafka.topic(name=topic)
    kafka.produce(topic, numbers(7) if library == "old" else numbers(7, 8, 9))
    assert "recreated" in pawl.running.wait(expect=1).stderr
    assert "recreated" in pawl.run_once(expect=1).stderr
    assert seen(pawl) == [1, 2]


def test_an_outage_is_reported_and_waited_out(pawl: Pawl, own_kafka: Broker) -> None:
    topic = own_kafka.topic()
    own_kafka.produce(topic, numbers(1))
    pawl.pipeline(QUICK + source(own_kafka, topic, group_id="watchers") + COPY)
    pawl.start()
    pawl.wait_for_records(1)
    own_kafka.stop(signal.SIGKILL)
    status = pawl.wait_until(lambda now: now["problems"])
    assert own_kafka.brokers in status["problems"][0]["message"]
    assert seen(pawl) == [1]
    own_kafka.start()
    own_kafka.produce(topic, numbers(2))
    pawl.wait_until(lambda now: splits(now) == [2] and not now["problems"])
    pawl.stop()
    assert (seen(pawl), mirrored(own_kafka, "watchers")) == ([1, 2], {0: 2})


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ("n int NOT NULL, _key text PRIMARY KEY", "a b"),
        (
            "n int NOT NULL, id text PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * n) STORED",
            "a b",
        ),
        ("n int, id text PRIMARY KEY", '"a\\u0020b"'),
        ("n int, number bigint PRIMARY KEY", "7"),
        ("n int, id text, number int, PRIMARY KEY (id, number)", '{"number": 7,\n"id": "a b"}'),
        ("n int, id text, big text GENERATED ALWAYS AS (upper(id)) STORED PRIMARY KEY", "A b"),
    ],
)
def test_a_tombstone_deletes_by_key(pawl: Pawl, kafka: Kafka, columns: str, key: str) -> None:
    topic = kafka.topic(settings={"cleanup.policy": "compact"})
    doomed, kept = {"id": "a b", "number": 7}, {"id": "c", "number": 8}
    rows = [(key, doomed | {"n": 1}), ("c", kept | {"n": 2}), ("c", kept | {"n": 3})]
    kafka.produce(topic, [(key, None), *rows, (key, None)])
    pawl.pipeline(source(kafka, topic, columns) + COPY)
    pawl.run_once()
    assert seen(pawl) == [3]


def test_a_topic_that_has_been_compacted(pawl: Pawl, kafka: Kafka) -> None:
    eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    topic = kafka.topic(settings={"cleanup.policy": "compact"} | eager)
    kafka.produce(topic, [(str(n % 3), {"n": n}) for n in range(100)])
    kafka.produce(topic, [("0", None)])
    kafka.produce(topic, [("3", {"n": 3})])
    wait_for(lambda: len(kafka.consume(topic)) < 10)
    pawl.pipeline(source(kafka, topic, "_key int PRIMARY KEY, n int") + COPY)
    pawl.run_once()
    assert (seen(pawl), splits(pawl.status())) == ([3, 97, 98], [102])


def test_a_large_record_over_tls(pawl: Pawl, kafka: Kafka) -> None:
    topic = kafka.topic(settings={"max.message.bytes": "9000000"})
    producer = kafka.producer({"enable.idempotence": False, "message.max.bytes": 9_000_000})
    for n in range(3):
        producer.produce(topic, json.dumps({"padding": "x" * 5_000_000, "n": n}))
    assert producer.flush() == 0
    options = {
        "brokers": kafka.secure_brokers,
        "kafka.security.protocol": "sasl_ssl",
        "kafka.ssl.ca.location": str(kafka.certificate),
        "kafka.sasl.mechanism": "SCRAM-SHA-256",
        "kafka.sasl.username": USER,
        "kafka.sasl.password": PASSWORD,
    }
    pawl.pipeline(source(kafka, topic, "n int", **options) + COPY)
    pawl.run_once()
    assert seen(pawl) == [0, 1, 2]


def test_a_group_that_refuses_offsets_only_gets_a_warning(pawl: Pawl, kafka: Kafka) -> None:
    topic, group = kafka.topic(), kafka.name("group")
    kafka.produce(topic, numbers(1))
    member = Consumer(kafka.settings({"group.id": group, "enable.auto.commit": False}))
    try:
        member.subscribe([topic])
        wait_for(lambda: member.poll(0.05) or member.assignment())
        pawl.pipeline(source(kafka, topic, group_id=group) + COPY)
        assert f'cannot mirror offsets to the group "{group}"' in pawl.run_once().stderr
    finally:
        member.close()
    assert seen(pawl) == [1]


def change(op: str, before: Any = None, after: Any = None) -> dict[str, Any]:
    return {"before": before, "after": after, "source": {"table": "t"}, "op": op, "ts_ms": 1}


def test_debezium_encodings(pawl: Pawl, kafka: Kafka) -> None:
    connect, debezium = "org.apache.kafka.connect.data.", "io.debezium."
    cases: list[tuple[str, str, Any, str]] = [
        ("date", debezium + "time.Date", 19675, "2023-11-14"),
        ("timestamp", debezium + "time.Timestamp", 1700000000123, "2023-11-14 22:13:20.123"),
        (
            "timestamp",
            debezium + "time.MicroTimestamp",
            1700000000000001,
            "2023-11-14 22:13:20.000001",
        ),
        (
            "timestamp",
            debezium + "time.NanoTimestamp",
            1700000000000002999,
            "2023-11-14 22:13:20.000002",
        ),
        (
            "timestamptz",
            debezium + "time.ZonedTimestamp",
            "2023-11-14T23:13:20+01:00",
            "2023-11-14 22:13:20+00",
        ),
        ("interval", debezium + "time.MicroDuration", 90_000_000, "00:01:30"),
        (
            "numeric",
            debezium + "data.VariableScaleDecimal",
            {"scale": 3, "value": "MDk="},
            "12.345",
        ),
        ("jsonb", debezium + "data.Json", '{"a":[1]}', '{"a": [1]}'),
        ("bytea", "bytes", "AP8=", "\\x00ff"),
        # Only a schema explains these.
        ("numeric(9,2)", connect + "Decimal", "z8c=", "-123.45"),
        ("timestamp", debezium + "time.MicroTimestamp", -1, "1969-12-31 23:59:59.999999"),
    ]
    fields = [
        {"field": f"c{i}", "type": "bytes" if name == "bytes" else "other", "name": name}
        | {"parameters": {"scale": "2"}}
        for i, (_, name, _, _) in enumerate(cases)
    ]
    schema = {"type": "struct", "fields": [{"type": "struct", "fields": fields, "field": "after"}]}
    row = {f"c{i}": case[2] for i, case in enumerate(cases)}
    wrapped = {"schema": schema, "payload": change("r", after=row | {"id": 1})}
    bare = change("c", after=row | {"id": 2, "c9": "-123.45", "c10": None})
    key = {"schema": {"fields": [{"field": "id", "type": "int32"}]}, "payload": {"id": 3}}
    topic = kafka.topic()
    kafka.produce(
        topic,
        [
            json.dumps(wrapped, indent=2),
            bare,
            change("c", after={"id": 3}),
            (key, None),
            (None, None),
        ],
    )
    columns = "".join(f"c{i} {case[0]}, " for i, case in enumerate(cases)) + "id int PRIMARY KEY"
    pawl.pipeline(source(kafka, topic, columns, format="debezium-json"))
    pawl.run_once()
    expected = [case[3] for case in cases]
    assert pawl.query("SELECT * FROM events ORDER BY id") == [
        (*expected, "1"),
        (*expected[:-1], "", "2"),
    ]


def test_debezium_changes_that_cannot_be_followed(pawl: Pawl, kafka: Kafka) -> None:
    row = {"n": 1, "note": "a"}
    bad = [
        (change("u", None, row), "does not say what the row was before"),
        (change("t"), "truncated"),
        (change("d", {"n": 1}), 'lacks the column "note"'),
        (change("u", row, row | {"n": "x"}), "not a valid integer"),
        (change("u", row, row | {"n": 0}), "division by zero"),
        (change("u", row, row | {"note": "__debezium_unavailable_value"}), "leaves out"),
        (change("c"), 'no row in "after"'),
        (row, 'it has no "op"'),
    ]
    topic = kafka.topic()
    kafka.produce(topic, [change("c", after=row), *(record for record, _ in bad)])
    columns = "n int, note text, part int GENERATED ALWAYS AS (10 / n) STORED"
    pipeline = source(kafka, topic, columns, format="debezium-json") + COPY
    pawl.pipeline(pipeline)
    assert "REPLICA IDENTITY FULL" in pawl.run_once(expect=1).stderr
    pawl.pipeline(SKIP + pipeline)
    pawl.run_once()
    reasons = pawl.query("SELECT reason FROM pawl_rejects ORDER BY position")
    for (reason,), (_, complaint) in zip(reasons, bad, strict=True):
        assert complaint in reason
    assert seen(pawl) == [1]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_an_update_is_not_taken_for_a_delete(pawl: Pawl, kafka: Kafka, key: str) -> None:
    topic = kafka.topic()
    old, new = {"id": 1, "account": "a", "n": 1}, {"id": 2, "account": "a", "n": 2}
    pawl.pipeline(
        source(kafka, topic, f"id int {key}, account text, n int", format="debezium-json")
        + "CREATE TABLE seen (account text PRIMARY KEY, n int) WITH (on_delete = 'error');"
        + "INSERT INTO seen SELECT account, n FROM events;"
    )
    kafka.produce(topic, [change("c", after=old), change("u", old, new)])
    pawl.run_once()
    assert seen(pawl) == [2]
    assert pawl.query("SELECT id FROM events") == [("2",)]
    kafka.produce(topic, [change("d", new)])
    assert "on_delete" in pawl.run_once(expect=1).stderr


class Model:
    """Makes up records of one shape, and knows the rows that they leave."""

    def __init__(self, shape: str, chance: random.Random) -> None:
        self.shape, self.chance = shape, chance
        self.rows: list[dict[str, Any]] = []
        self.by_id: dict[int, dict[str, Any]] = {}

    def row(self, partition: int) -> dict[str, Any]:
        pick = self.chance.randrange
        return {"id": pick(20) * 3 + partition, "account": f"a{pick(3)}", "amount": pick(3)}

    def record(self, partition: int) -> Sent:
        old, new, luck = self.row(partition), self.row(partition), self.chance.random()
        if self.shape == "append":
            self.rows.append(new)
            return new | {"padding": "x" * 100}
        if self.shape == "keyed":
            old = new
        if luck < 0.6:
            self.by_id.pop(old["id"], None)
            if old in self.rows:
                self.rows.remove(old)
        if luck < 0.3:
            return (str(old["id"]), None) if self.shape == "keyed" else change("d", old)
        self.by_id[new["id"]] = new
        if self.shape == "bag":
            self.rows.append(new)
        if self.shape == "keyed":
            return new
        return change("u", old, new) if luck < 0.6 else change("c", after=new)

    def totals(self) -> list[tuple[str, ...]]:
        rows = self.rows if self.shape in ("append", "bag") else list(self.by_id.values())
        counts, sums = Counter[str](), Counter[str]()
        for row in rows:
            counts[row["account"]] += 1
            sums[row["account"]] += row["amount"]
        return [(name, str(counts[name]), str(sums[name])) for name in sorted(counts)]


@pytest.mark.parametrize("shape", ["append", "keyed", "debezium", "bag"])
def test_totals_are_exact_through_kills(
    pawl: Pawl, kafka: Kafka, seed: int, rounds: int, shape: str
) -> None:
    chance = random.Random(seed)
    model = Model(shape, chance)
    topic = kafka.topic(3)
    key = "PRIMARY KEY" if shape in ("keyed", "debezium") else ""
    kind = "debezium-json" if shape in ("debezium", "bag") else "json"
    table = source(kafka, topic, f"id int {key}, account text, amount int", format=kind)
    sent = 0
    for _ in range(4 * rounds):
        pawl.pipeline(f"{QUICK} SET workers = {chance.randint(1, 4)}; {table} {TOTALS}")
        for partition in range(3):
            count = chance.randint(1, 4000 if shape == "append" else 1000)
            kafka.produce(topic, [model.record(partition) for _ in range(count)], partition)
            sent += count
        goal = chance.randint(sent * 3 // 4, sent)
        pawl.start(wait=False)
        pawl.wait_until(lambda now, goal=goal: now["sources"] and sum(splits(now)) >= goal)  # type: ignore[misc]
        pawl.kill()
    pawl.run_once()
    assert pawl.query("SELECT * FROM totals ORDER BY 1") == model.totals()
    assert pawl.status()["sources"][0]["records"] == sent
    pawl.verify()


def test_the_slowest_partition_holds_the_watermark(pawl: Pawl, kafka: Kafka) -> None:
    def at(second: int, orders: str = "set a b") -> Sent:
        return {"k": "key", "orders": orders, "at": f"1970-01-01 00:00:{second:02}"}

    topic = kafka.topic(4)
    library = BINARY.with_name("test_handlers.so")
    handler = f"""CREATE TABLE said (k text, said text)
      WITH (handler = 'obey', input = 'events', key = 'k', library = '{library}');"""
    columns = "k text, orders text, at timestamp"
    pawl.pipeline(source(kafka, topic, columns, event_time="at") + handler)

    def said() -> str:
        pawl.run_once()
        return " ".join(text for (text,) in pawl.query("SELECT said FROM said"))

    # Of the last two partitions, one stays empty, and the other has only a tombstone.
    timers = ";".join(f"at_second t{second} {second}" for second in (2, 5, 15, 25, 35))
    kafka.produce(topic, [at(1, timers), at(20)], 0)
    kafka.produce(topic, [at(3)], 1)
    kafka.produce(topic, [("key", None)], 2)
    assert said() == "t2"
    kafka.produce(topic, [at(30)], 0)
    assert said() == "t2"
    kafka.produce(topic, [at(6, "say a"), at(7, "say b"), at(40, "say c"), at(41, "say d")], 1)
    assert said() == "t2 a t5 b c t15 t25 d"

    pawl.pipeline(source(kafka, topic, columns, event_time="at", idle_after="10ms") + handler)
    kafka.produce(topic, [at(34, "at_second idle 35;cancel t35")], 0)
    assert said().endswith(" d")
    pawl.start()
    pawl.wait_for_rows("SELECT count(*) FROM said WHERE said = 'idle'", [("1",)])
