"""Real Apache Kafka brokers in KRaft mode on loopback, and an independent client for them.

PAWL_KAFKA_BROKER names the folder of a broker that is running, for the tests to use. This starts
one and leaves it: cd tests && ../build/venv/bin/python -m support.kafka FOLDER
"""

import fcntl
import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, OffsetSpec

from support.pawl import DEADLINE_SECONDS, ROOT, wait_for
from support.postgres import free_port

USER, PASSWORD = "tester", "open-sesame-4711"
QUICK_JAVA = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "listener.name.secure.scram-sha-256.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
    "ssl.keystore.type": "PEM",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 500,
    "log.index.size.max.bytes": 1 << 20,
    # After a kill, the controller takes the broker back once its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
}

Bytes = bytes | str | None
# A value, or a key and a value. A dict is sent as JSON.
Sent = Bytes | dict[str, Any] | tuple[Bytes | dict[str, Any], Bytes | dict[str, Any]]


@dataclass(frozen=True)
class Record:
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None

    @property
    def json(self) -> Any:
        return None if self.value is None else json.loads(self.value)


def send(producer: Producer, topic: str, records: Iterable[Sent], partition: int = -1) -> None:
    failures: list[KafkaError] = []

    def delivered(failure: KafkaError | None, _: object) -> None:
        if failure:
            failures.append(failure)

    for record in records:
        pair = record if isinstance(record, tuple) else (None, record)
        key, value = (json.dumps(part) if isinstance(part, dict) else part for part in pair)
        while len(producer) >= 50_000:
            producer.poll(0.01)
        producer.produce(topic, value, key, partition, on_delivery=delivered)
    assert producer.flush(DEADLINE_SECONDS) == 0
    assert not failures, failures[0]


class Transaction:
    """Open from the start, until `commit` or `abort`."""

    def __init__(self, producer: Producer) -> None:
        self.producer = producer
        producer.init_transactions(DEADLINE_SECONDS)
        producer.begin_transaction()

    def produce(self, topic: str, records: Iterable[Sent], partition: int = -1) -> Self:
        send(self.producer, topic, records, partition)
        return self

    def commit(self) -> None:
        self.producer.commit_transaction(DEADLINE_SECONDS)

    def abort(self) -> None:
        self.producer.abort_transaction(DEADLINE_SECONDS)


class Kafka:
    """The broker that runs in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port, self.secure_port, _ = json.loads((folder / "ports").read_text())
        self.brokers = f"127.0.0.1:{self.port}"
        self.secure_brokers = f"127.0.0.1:{self.secure_port}"  # SCRAM-SHA-256 over TLS
        self.certificate = folder / "certificate.pem"
        self._admin: AdminClient | None = None

    def settings(self, more: dict[str, Any] | None = None) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.brokers,
            "logger": logging.getLogger("kafka"),
            "reconnect.backoff.max.ms": 200,
            "retry.backoff.ms": 20,
        } | (more or {})

    @property
    def admin(self) -> AdminClient:
        if self._admin is None:
            self._admin = AdminClient(self.settings())
        return self._admin

    # Topics

    def name(self, stem: str = "topic") -> str:
        """One that no other test has."""
        return f"{stem}-{secrets.token_hex(5)}"

    def topics(self) -> dict[str, int]:
        """The count of partitions by name."""
        found = self.admin.list_topics(timeout=DEADLINE_SECONDS).topics
        return {name: len(topic.partitions) for name, topic in found.items()}

    def topic(
        self, partitions: int = 1, settings: dict[str, str] | None = None, name: str | None = None
    ) -> str:
        """Creates one, and returns its name."""
        name = name or self.name()
        self.admin.create_topics([NewTopic(name, partitions, config=settings or {})])[name].result()
        self._wait_until_served(name, partitions)
        return name

    def grow(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._wait_until_served(topic, partitions)

    def _wait_until_served(self, topic: str, partitions: int) -> None:
        """A partition is listed before it takes records. A batch that it refuses until then is
        sent again behind the next one, which changes their order."""
        ends = {TopicPartition(topic, each): OffsetSpec.latest() for each in range(partitions)}
        wait_for(lambda: self.topics().get(topic) == partitions)
        wait_for(lambda: not any(end.exception() for end in self.admin.list_offsets(ends).values()))

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in self.topics())

    def trim(self, topic: str, partition: int, before: int) -> None:
        for done in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            done.result()

    def topic_settings(self, topic: str) -> dict[str, str]:
        (found,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in found.result().items()}

    # Records

    def producer(self, more: dict[str, Any] | None = None) -> Producer:
        own = {"partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer(self.settings(own | (more or {})))

    def produce(self, topic: str, records: Iterable[Sent], partition: int = -1) -> None:
        # An idempotent producer waits half a second for its id.
        plain = {"enable.idempotence": False, "max.in.flight": 1}
        send(self.producer(plain), topic, records, partition)

    def transaction(self) -> Transaction:
        """As in `kafka.transaction().produce(topic, records).abort()`."""
        return Transaction(self.producer({"transactional.id": self.name("transaction")}))

    def consume(self, topic: str, committed: bool = True) -> list[Record]:
        """What is there now, by partition and offset. The markers of a transaction follow its
        commit by a moment, so wait for what you expect."""
        own = {
            "group.id": "tests",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "isolation.level": "read_committed" if committed else "read_uncommitted",
        }
        unfinished = set(range(self.topics().get(topic, 0)))
        records = []
        consumer = Consumer(self.settings(own))
        try:
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unfinished])
            while unfinished:
                message = consumer.poll(DEADLINE_SECONDS)
                assert message is not None, f"{topic} does not end"
                if not (failure := message.error()):
                    place = message.partition(), message.offset()
                    records.append(Record(*place, message.key(), message.value()))
                elif failure.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(failure)
        finally:
            consumer.close()
        return sorted(records, key=lambda record: (record.partition, record.offset))

    def wait_for_records(self, topic: str, count: int) -> list[Record]:
        """All committed records, once there are at least that many."""
        records: list[Record] = []

        def probe() -> bool:
            records[:] = self.consume(topic)
            return len(records) >= count

        wait_for(probe, lambda: f"{topic} has {len(records)} of {count} records")
        return records


class Broker(Kafka):
    """Sets one up in an empty folder. It can be stopped and started again, on the same ports."""

    def __init__(
        self, folder: Path, settings: dict[str, Any] | None = None, java: Iterable[str] = QUICK_JAVA
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        ports: set[int] = set()
        while len(ports) < 3:
            ports.add(free_port())
        plain, secure, controller = ports
        (folder / "ports").write_text(json.dumps([plain, secure, controller]))
        super().__init__(folder)
        self.pid: int | None = None
        jars = subprocess.check_output([ROOT / "scripts/need-kafka"], text=True).strip()
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        self._java = ["java", *java, quiet, "-cp", f"{jars}/*"]
        self._properties = folder / "server.properties"
        listeners = f"PLAINTEXT://{self.brokers},SECURE://{self.secure_brokers}"
        own = {
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": folder / "data",
            "ssl.keystore.location": self._make_keystore(),
        }
        lines = (f"{name}={value}\n" for name, value in (SETTINGS | own | (settings or {})).items())
        self._properties.write_text("".join(lines))
        self._run(
            *(*self._java, "kafka.tools.StorageTool", "format", "--config", self._properties),
            *("--cluster-id", "A" + secrets.token_hex(10) + "A"),
            *("--add-scram", f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"),
        )

    def _run(self, *command: str | Path) -> None:
        done = subprocess.run(
            command, capture_output=True, text=True, check=False, timeout=DEADLINE_SECONDS
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def _make_keystore(self) -> Path:
        key, keystore = self.folder / "key.pem", self.folder / "keystore.pem"
        self._run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.certificate),
        )
        keystore.write_text(key.read_text() + self.certificate.read_text())
        return keystore

    def start(self) -> None:
        """It is no subprocess.Popen, since it may outlive this process."""
        log = self.folder / "log"
        output = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        command = [*self._java, "kafka.Kafka", str(self._properties)]
        self.pid = pid = os.posix_spawnp("java", command, os.environ, file_actions=output)
        (self.folder / "pid").write_text(str(pid))

        def is_up() -> bool:
            if os.waitpid(pid, os.WNOHANG)[0]:
                self.pid = None
                (self.folder / "pid").unlink()
                raise AssertionError(f"the broker ended:\n{log.read_text()}")
            with socket.socket() as probe, suppress(KafkaException):
                is_open = probe.connect_ex(("127.0.0.1", self.port)) == 0
                return is_open and bool(self.admin.list_topics(timeout=1).brokers)
            return False

        wait_for(is_up, log.read_text)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._admin = None
        if self.pid:
            os.kill(self.pid, how)
            os.waitpid(self.pid, 0)
            (self.folder / "pid").unlink()
            self.pid = None

    def restart(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.stop(how)
        self.start()


@contextmanager
def private_broker(
    settings: dict[str, Any] | None = None, java: Iterable[str] = QUICK_JAVA
) -> Iterator[Broker]:
    with tempfile.TemporaryDirectory(prefix="pawl-kafka-") as folder:
        broker = Broker(Path(folder), settings, java)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop(signal.SIGKILL)


@contextmanager
def room_for_shared_broker() -> Iterator[None]:
    """For the whole run, in the process that starts the workers."""
    folder = Path(tempfile.mkdtemp(prefix="pawl-kafka-"))
    os.environ["PAWL_KAFKA_BROKER"] = str(folder)
    try:
        yield
    finally:
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)


def shared_broker(folder: Path) -> Kafka:
    """The first worker that needs it starts it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "pid").exists():
            shutil.rmtree(folder / "data", ignore_errors=True)
            Broker(folder).start()
    return Kafka(folder)


if __name__ == "__main__":
    print(shared_broker(Path(sys.argv[1]).resolve()).brokers)
