"""The Kafka sink, as a reader of committed records sees it."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from support.kafka import PASSWORD, USER
from support.pawl import wait_for

OFTEN = "--set=checkpoint_interval=20ms"
TOTALS = "SELECT note, count(*) AS times FROM notes GROUP BY note HAVING count(*) < 3"
SYSTEM_LIBRARIES = sorted(Path("/usr/lib").glob("*/librdkafka.so.1"))


def write_pipeline(pawl, brokers, topic, query="SELECT * FROM notes", options=""):
    pawl.append("notes.jsonl", "")
    pawl.pipeline(f"""
        CREATE TABLE notes (id int, note text) WITH (connector = 'file', path = 'notes.jsonl');
        CREATE TABLE out ()
          WITH (connector = 'kafka', brokers = '{brokers}', topic = '{topic}'{options});
        INSERT INTO out {query};""")


def add_notes(pawl, notes):
    lines = (json.dumps({"id": number, "note": note}) + "\n" for number, note in notes)
    pawl.append("notes.jsonl", "".join(lines))


def add_ids(pawl, start, end):
    add_notes(pawl, ((number, "x") for number in range(start, end)))


def ids_in(kafka, topic, count):
    return sorted(record.json["id"] for record in kafka.wait_for_records(topic, count))


def problems_of(status):
    return " ".join(problem["message"] for problem in status["problems"])


def murmur2(data):
    """As org.apache.kafka.common.utils.Utils has it."""
    factor, mask = 0x5BD1E995, 0xFFFFFFFF
    state = 0x9747B28C ^ len(data)
    whole = len(data) - len(data) % 4
    for at in range(0, whole, 4):
        word = int.from_bytes(data[at : at + 4], "little") * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if data[whole:]:
        state = (state ^ int.from_bytes(data[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return state ^ state >> 15


def test_each_format_renders_changes_and_drop_leaves_the_records(pawl, kafka):
    plain, events, raw, total = (kafka.name() for _ in range(4))
    write_pipeline(pawl, kafka.brokers, plain, TOTALS)
    for name, topic, file_format, query in [
        ("events", events, "debezium-json", TOTALS),
        ("raw", raw, "raw", TOTALS.replace("note,", "note AS _key,")),
        ("total", total, "json", "SELECT count(*) FROM notes HAVING count(*) > 0"),
    ]:
        pawl.append(
            "pipeline.sql",
            f"""CREATE TABLE {name} () WITH (connector = 'kafka', brokers = '{kafka.brokers}',
                  topic = '{topic}', format = '{file_format}');
                INSERT INTO {name} {query};""",
        )
    for number in range(3):
        add_notes(pawl, [(number, "é")])
        pawl.run_once()

    def sent(topic, count):
        return [(record.key, record.json) for record in kafka.wait_for_records(topic, count)]

    key, once, twice = '{"note":"é"}'.encode(), {"note": "é", "times": 1}, {"note": "é", "times": 2}
    assert sent(plain, 3) == [(key, once), (key, twice), (key, None)]
    assert sent(events, 4) == [
        (key, {"before": None, "after": once, "op": "c"}),
        (key, {"before": once, "after": twice, "op": "u"}),
        (key, {"before": twice, "after": None, "op": "d"}),
        (key, None),
    ]
    assert sent(raw, 3) == [("é".encode(), value) for value in (1, 2, None)]
    assert sent(total, 3) == [(b"{}", {"count": count}) for count in (1, 2, 3)]
    assert kafka.topic_settings(plain)["cleanup.policy"] == "compact"

    report = pawl.command("drop", "--yes").stdout.split()
    ledgers = [word for word in report if word.startswith("pawl-ledger-")]
    assert len(ledgers) == 4
    wait_for(lambda: not set(ledgers) & set(kafka.topics()))
    assert len(kafka.consume(plain)) == 3


def test_keys_partition_as_in_java(pawl, kafka):
    # From the Java client's own tests.
    assert murmur2(b"foobar") == -790332482 & 0xFFFFFFFF
    topic = kafka.topic(7)
    query = "SELECT note AS _key, id FROM notes"
    write_pipeline(pawl, kafka.brokers, topic, query)
    notes = ["", *(f"{'ü' * (number % 5)}{number}" for number in range(200))]
    add_notes(pawl, enumerate(notes))
    pawl.run_once()
    records = kafka.wait_for_records(topic, len(notes))
    assert {r.key.decode(): r.json for r in records} == {n: {"id": i} for i, n in enumerate(notes)}
    assert [r.partition for r in records] == [(murmur2(r.key) & 0x7FFFFFFF) % 7 for r in records]


def test_each_batch_arrives_once_through_kills_and_failures(pawl, failpoints, kafka):
    topic = kafka.topic(3)
    write_pipeline(pawl, kafka.brokers, topic)
    places = ["delivery_written", "kafka_sink_sent", "delivery_committed"]
    count = 0
    for place in places:
        add_ids(pawl, count, count := count + 100)
        failpoints.arm(place, "kill")
        pawl.run_once(expect=-9)
        failpoints.disarm(place)
    pawl.start(OFTEN)
    for place in places:
        assert ids_in(kafka, topic, count) == list(range(count))
        failpoints.arm(place, "fail")
        add_ids(pawl, count, count := count + 100)
        failpoints.wait(place)
        failpoints.disarm(place)
    pawl.stop()
    pawl.run_once()
    assert ids_in(kafka, topic, count) == list(range(count))
    assert len(kafka.consume(topic, committed=False)) > count


def test_a_stale_copy_of_the_state_directory_is_shut_out_and_a_moved_one_goes_on(pawl, kafka):
    topic = kafka.name()
    write_pipeline(pawl, kafka.brokers, topic)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    assert kafka.topic_settings(topic)["cleanup.policy"] == "delete"
    shutil.copytree(pawl.state, pawl.folder / "copy")
    pawl.start(OFTEN)
    add_ids(pawl, 10, 20)
    kafka.wait_for_records(topic, 20)
    assert "a copy of it has run" in pawl.run_once("--state=copy", expect=1).stderr
    add_ids(pawl, 20, 30)
    kafka.wait_for_records(topic, 30)
    assert "aborted" not in pawl.stop().stderr
    pawl.state = pawl.state.rename(pawl.folder / "moved")
    add_ids(pawl, 30, 40)
    pawl.run_once()
    assert ids_in(kafka, topic, 40) == list(range(40))


def test_a_writer_that_a_copy_has_overtaken_commits_nothing(pawl, failpoints, kafka):
    topic = kafka.name()
    write_pipeline(pawl, kafka.brokers, topic)
    add_ids(pawl, 0, 10)
    pawl.run_once()
    shutil.copytree(pawl.state, pawl.folder / "copy")
    add_ids(pawl, 10, 20)
    failpoints.arm("delivery_written", "stop")
    pawl.start(OFTEN)
    failpoints.wait("delivery_written")
    unarmed = {"PAWL_FAILPOINTS": str(pawl.folder / "nowhere")}
    pawl.run_once("--state=copy", env=unarmed)
    failpoints.disarm("delivery_written")
    pawl.wait_until(lambda status: "a copy of it has run" in problems_of(status))
    assert ids_in(kafka, topic, 20) == list(range(20))


def test_a_record_that_is_too_large_waits_for_the_user(pawl, kafka):
    small, large = kafka.topic(), kafka.topic(settings={"max.message.bytes": "3000000"})
    write_pipeline(pawl, kafka.brokers, small)
    add_notes(pawl, [(0, "x"), (1, "x" * 2_000_000), (2, "x")])
    refusal = pawl.run_once(expect=1).stderr
    assert "a record of 2000018 bytes" in refusal
    assert "max.message.bytes" in refusal
    assert kafka.consume(small) == []
    write_pipeline(pawl, kafka.brokers, large)
    pawl.run_once()
    assert ids_in(kafka, large, 3) == [0, 1, 2]


def test_a_postgresql_table_is_bridged_to_a_topic(pawl, kafka, postgres):
    topic = kafka.name()
    postgres.execute("CREATE TABLE prices (id numeric PRIMARY KEY, note text)")
    postgres.execute("INSERT INTO prices VALUES (1.0, 'a'), (2, 'b'), (3, 'c')")
    pawl.pipeline(f"""
        CREATE TABLE prices () WITH (connector = 'postgres', url = '{postgres.url}',
          table = 'prices');
        CREATE TABLE out () WITH (connector = 'kafka', brokers = '{kafka.brokers}',
          topic = '{topic}');
        INSERT INTO out SELECT * FROM prices;""")
    pawl.run_once()
    postgres.execute("""UPDATE prices SET id = 1.00 WHERE id = 1; DELETE FROM prices WHERE id = 2;
                        UPDATE prices SET note = 'd' WHERE id = 3""")
    pawl.run_once()
    assert {record.key: record.value for record in kafka.wait_for_records(topic, 7)} == {
        b'{"id":1.0}': None,
        b'{"id":1.00}': b'{"id":1.00,"note":"a"}',
        b'{"id":2}': None,
        b'{"id":3}': b'{"id":3,"note":"d"}',
    }
    pawl.command("drop", "--yes")


def test_it_logs_in_over_tls_and_keeps_no_secret(pawl, kafka):
    topic = kafka.name()
    options = f""", "kafka.security.protocol" = 'sasl_ssl',
        "kafka.ssl.ca.location" = '{kafka.certificate}', "kafka.sasl.mechanism" = 'SCRAM-SHA-256',
        "kafka.sasl.username" = {USER}, "kafka.sasl.password" = /* = */ '{PASSWORD}${{TYPO}}'"""
    write_pipeline(pawl, kafka.secure_brokers, topic, options=options)
    add_ids(pawl, 0, 3)
    pawl.start(OFTEN, env={"TYPO": "!"})
    shown = str(pawl.wait_until(lambda status: "SASL authentication" in problems_of(status)))
    shown += pawl.stop().stderr + pawl.run_once(env={"TYPO": ""}).stderr
    assert ids_in(kafka, topic, 3) == [0, 1, 2]
    assert pawl.status()["problems"] == []
    stored = b"".join(file.read_bytes() for file in pawl.state.rglob("*") if file.is_file())
    assert b"kafka.sasl.password" in stored
    for secret in (USER, PASSWORD):
        assert secret not in shown
        assert secret.encode() not in stored


def test_it_waits_for_a_broker_that_dies_in_a_transaction(pawl, failpoints, own_kafka):
    write_pipeline(pawl, own_kafka.brokers, "out")
    add_ids(pawl, 0, 10)
    pawl.start(OFTEN)
    own_kafka.wait_for_records("out", 10)
    failpoints.arm("kafka_sink_sent", "stop")
    add_ids(pawl, 10, 20)
    failpoints.wait("kafka_sink_sent")
    own_kafka.stop(signal.SIGKILL)
    failpoints.disarm("kafka_sink_sent")
    pawl.wait_until(lambda status: "Connection refused" in problems_of(status))
    add_ids(pawl, 20, 30)
    own_kafka.start()
    pawl.wait_until(lambda status: not status["problems"])
    assert ids_in(own_kafka, "out", 30) == list(range(30))


def test_an_old_library_works_with_a_warning_and_a_missing_one_is_explained(pawl, kafka):
    topic = kafka.name()
    write_pipeline(pawl, kafka.brokers, topic)
    refusal = pawl.run_once(expect=2, env={"PAWL_LIBRDKAFKA": str(pawl.folder / "none")}).stderr
    assert "Kafka needs librdkafka" in refusal
    assert "make librdkafka" in refusal
    for count in (1, 2):
        add_ids(pawl, count - 1, count)
        old = pawl.run_once(env={"PAWL_LIBRDKAFKA": str(SYSTEM_LIBRARIES[0])})
        assert old.stderr.count("is older than 2.10") == 1
    assert "older" not in pawl.run_once().stderr
    assert ids_in(kafka, topic, 2) == [0, 1]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"options": ", \"kafka.no.such\" = 'hush'"}, 'has no setting "kafka.no.such"'),
        ({"options": ", \"kafka.linger.ms\" = 'hush'"}, 'this value for "kafka.linger.ms"'),
        ({"options": ", \"kafka.transactional.id\" = 'hush'"}, "Pawl sets it itself"),
        ({"options": ", \"kafka.topic.partitioner\" = 'random'"}, "Pawl sets it itself"),
        ({"options": ", start = 'latest'"}, 'no option "start"'),
        ({"options": ", format = 'csv'"}, 'no format "csv"'),
        ({"options": ", format = 'raw'"}, "one column beside _key"),
        ({"topic": "a b"}, "cannot be the name of a topic"),
        ({"query": "SELECT count(*) FROM notes GROUP BY note"}, "no key to change them by"),
        ({"query": "SELECT id, max(note) AS _key FROM notes GROUP BY id"}, "another key than _key"),
    ],
)
def test_a_wrong_sink_is_refused_with_its_place(pawl, kafka, change, complaint):
    write_pipeline(pawl, **({"brokers": kafka.brokers, "topic": "out"} | change))
    refusal = pawl.check(expect=2).stderr
    assert "pipeline.sql:" in refusal
    assert complaint in refusal
    assert "hush" not in refusal
