"""The members of a cluster, each with a folder and a state directory of its own."""

import json
import shutil
import signal
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from support.failpoints import Failpoints
from support.kafka import Kafka
from support.pawl import Argument, Pawl, Process, Result, Status, wait_for

QUICK = {"checkpoint_interval": "100ms", "workers": 2, "kafka.session.timeout.ms": 2000}


def own_slots(status: Status) -> list[int]:
    return [slot["slot"] for slot in (status["cluster"] or {}).get("slots", []) if slot["own"]]


def are_shared_evenly(statuses: list[Any]) -> bool:
    if not all(status and status["cluster"] and status["cluster"]["slots"] for status in statuses):
        return False
    shares = [own_slots(status) for status in statuses]
    owned = sorted(slot for share in shares for slot in share)
    is_even = max(map(len, shares)) - min(map(len, shares)) <= 1
    return is_even and owned == list(range(len(statuses[0]["cluster"]["slots"])))


class Member(Pawl):
    """It has the cluster's pipeline, and runs it with the cluster's settings."""

    def __init__(self, cluster: "Cluster", number: int) -> None:
        super().__init__(cluster.pawl.folder / f"member-{number}")
        self.cluster = cluster
        self.env |= cluster.pawl.env
        self.is_paused = False
        self.failpoints = Failpoints(self) if cluster.has_failpoints else None
        self.pipeline(cluster.sql)

    @property
    def is_started(self) -> bool:
        return self._pipeline is not None

    def start(self, *arguments: Argument, wait: bool = False, **options: Any) -> Process:
        self.is_paused = False
        run = super().start(*self.cluster.arguments, *arguments, wait=wait, **options)
        # pytest shows this with a failure.
        self._cleanup.callback(lambda: print(f"{self.folder.name}, {run.pid}:\n{run.stderr}"))
        return run

    def run_once(self, *arguments: Argument, expect: int | None = 0, **options: Any) -> Result:
        return super().run_once(*self.cluster.arguments, *arguments, expect=expect, **options)

    def check(self, *arguments: Argument, expect: int | None = 0) -> Result:
        return super().check(*self.cluster.arguments, *arguments, expect=expect)

    def wait(self, expect: int | None = 0) -> Result:
        """For a run that ends by itself."""
        return self._take_pipeline().wait(expect)

    def pause(self) -> None:
        self.running.popen.send_signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self) -> None:
        self.running.popen.send_signal(signal.SIGCONT)
        self.is_paused = False

    def wipe(self) -> None:
        assert not self.is_started
        shutil.rmtree(self.state, ignore_errors=True)

    def look(self) -> Status | None:
        """Its status, unless it has no state directory yet."""
        result = self.command("status", "--json", expect=None)
        return json.loads(result.stdout) if result.returncode in (0, 3) else None

    def slots(self) -> list[int]:
        return own_slots(self.status())


class Cluster:
    """`cluster[n]` is a member, which is made at its first use. All end with `pawl`."""

    def __init__(self, pawl: Pawl, kafka: Kafka, has_failpoints: bool = False) -> None:
        self.pawl, self.kafka, self.has_failpoints = pawl, kafka, has_failpoints
        self.name = kafka.name("cluster")
        self.settings: dict[str, Any] = {
            "cluster": kafka.brokers,
            "cluster_name": self.name,
        } | QUICK
        self.sql = ""
        self.members: dict[int, Member] = {}

    def __getitem__(self, number: int) -> Member:
        if number not in self.members:
            self.members[number] = self.pawl._cleanup.enter_context(Member(self, number))
        return self.members[number]

    @property
    def arguments(self) -> list[str]:
        return [f"--set={name}={value}" for name, value in self.settings.items()]

    # The pipeline

    def pipeline(self, sql: str) -> None:
        self.sql = sql
        for member in self.members.values():
            member.pipeline(sql)

    def topic(self, name: str) -> str:
        """The topic of a source or sink of that name."""
        return f"{self.name}-{name}"

    def internal_topic(self, name: str) -> str:
        return f"pawl.{self.name}.{name}"

    def table(self, name: str, columns: str = "", partitions: int = 0, options: str = "") -> str:
        """The statement for a Kafka source or sink. With `partitions`, its topic is created."""
        if partitions:
            self.kafka.topic(partitions, name=self.topic(name))
        return f"""CREATE TABLE {name} ({columns}) WITH (connector = 'kafka',
            brokers = '{self.settings["cluster"]}', topic = '{self.topic(name)}' {options});\n"""

    # Members

    @property
    def active(self) -> list[Member]:
        return [each for each in self.members.values() if each.is_started and not each.is_paused]

    def start(self, *numbers: int) -> list[Status]:
        for number in numbers:
            self[number].start()
        return self.settle()

    def start_together(self, numbers: Iterable[int], *arguments: Argument) -> None:
        """An open transaction keeps each member restoring until all have their slots."""
        state = self.internal_topic("state")
        transaction = self.kafka.transaction()
        for partition in range(self.kafka.topics()[state]):
            transaction.produce(state, [("never", "committed")], partition)
        for number in numbers:
            self[number].start(*arguments)
        self.wait_for(lambda: are_shared_evenly([member.look() for member in self.active]))
        transaction.abort()

    def stop(self) -> None:
        members = self.active
        for member in members:
            member.running.popen.send_signal(signal.SIGTERM)
        for member in members:
            member.wait()

    def wait_for(self, probe: Callable[[], Any], describe: Callable[[], str] = lambda: "") -> Any:
        """Fails at once if a member ends."""

        def watchful_probe() -> Any:
            for member in self.active:
                assert member.running.running, f"a member ended: {member.running.wait(None)}"
            return probe()

        return wait_for(watchful_probe, describe)

    def wait_until(self, condition: Callable[[list[Status]], object]) -> list[Status]:
        """Returns the active members' statuses, once all are running and meet `condition`."""
        latest: list[Any] = []

        def probe() -> object:
            latest[:] = [member.look() for member in self.active]
            return all(now and now["state"] == "running" for now in latest) and condition(latest)

        self.wait_for(probe, lambda: str(latest))
        return latest

    def settle(self) -> list[Status]:
        """Waits until the active members share all slots evenly, and each has committed its own."""

        def is_settled(statuses: list[Status]) -> bool:
            owners = [[slot["owner"] for slot in now["cluster"]["slots"]] for now in statuses]
            return are_shared_evenly(statuses) and all(each == owners[0] for each in owners)

        return self.wait_until(is_settled)

    # Input and output

    def produce(self, source: str, records: Any, partition: int = -1) -> None:
        self.kafka.produce(self.topic(source), records, partition)

    def rows(self, sink: str) -> list[Any]:
        """The committed values of a sink, by partition and offset."""
        return [record.json for record in self.kafka.consume(self.topic(sink))]

    def latest(self, sink: str) -> list[Any]:
        """The last value for each key that is not deleted, in no order."""
        by_key = {record.key: record.json for record in self.kafka.consume(self.topic(sink))}
        return [row for row in by_key.values() if row is not None]

    def wait_for_rows(self, sink: str, count: int) -> list[Any]:
        rows: list[Any] = []

        def probe() -> bool:
            rows[:] = self.rows(sink)
            return len(rows) >= count

        self.wait_for(probe, lambda: f"{sink} has {len(rows)} of {count} rows: {rows!r:.2000}")
        return rows

    def wait_for_latest(self, sink: str, expected: list[Any]) -> None:
        self.wait_for(
            lambda: in_order(self.latest(sink)) == in_order(expected),
            lambda: f"{sink}: {in_order(self.latest(sink))} != {in_order(expected)}",
        )

    def extents(self, name: str) -> list[tuple[int, int]]:
        """Where each partition of an internal topic begins and ends."""
        topic = self.internal_topic(name)
        parts = [TopicPartition(topic, each) for each in range(self.kafka.topics()[topic])]

        def offsets(spec: OffsetSpec) -> list[int]:
            found = self.kafka.admin.list_offsets(
                dict.fromkeys(parts, spec), isolation_level=IsolationLevel.READ_UNCOMMITTED
            )
            return [found[part].result().offset for part in parts]

        return list(zip(offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest()), strict=True))


def in_order(rows: list[Any]) -> list[Any]:
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))
