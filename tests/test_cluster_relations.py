"""The random views of test_relations_random.py, in a cluster whose members come and go."""

import json
import random
import zlib
from collections import defaultdict

from support.cluster import Cluster
from support.kafka import Sent, send
from support.random_changes import (
    COLUMNS,
    EVENT_TIME,
    GROWING,
    KEYED,
    TABLES,
    Change,
    History,
    apply,
    create_tables,
    declarations,
    differences,
)
from support.random_relations import draw_views, view_statements

PARTITIONS = 4
OPTIONS = dict.fromkeys(GROWING, EVENT_TIME) | {"bag": ", format = 'debezium-json'"}


def records_of(change: Change) -> list[tuple[str, Sent]]:
    """Each with what picks its partition, so that one row's changes stay in order."""
    old, new = change.old, change.new
    if change.table in KEYED:
        gone = [(str(old["id"]), None)] if old and (not new or new["id"] != old["id"]) else []
        return [(key, (key, row)) for key, row in gone + ([(str(new["id"]), new)] if new else [])]
    if change.table in GROWING:
        return [(json.dumps(new), new)]
    events = [(old, {"op": "d", "before": old}), (new, {"op": "c", "after": new})]
    return [(json.dumps(row), event) for row, event in events if row]


def produce(cluster: Cluster, changes: list[Change]) -> None:
    records = defaultdict(list)
    for change in changes:
        for identity, record in records_of(change):
            records[change.table, zlib.crc32(identity.encode()) % PARTITIONS].append(record)
    producer = cluster.kafka.producer()
    for (table, partition), listed in records.items():
        send(producer, cluster.topic(table), listed, partition)


def open_partitions(cluster: Cluster, postgres) -> None:
    """A partition holds the watermark back only once it has had a row. Its first could be late."""
    row = {column.name: None for column in COLUMNS} | {"t": "2025-12-31 00:00:00"}
    for table in GROWING:
        apply(postgres, [Change(table, None, row)] * PARTITIONS)
        for partition in range(PARTITIONS):
            cluster.produce(table, [row], partition)
    cluster.start(0, 1)
    cluster.wait_until(
        lambda statuses: (
            sum(source["records"] for now in statuses for source in now["sources"])
            == len(GROWING) * PARTITIONS
        )
    )


def disturb(cluster: Cluster, rng: random.Random, what: str) -> None:
    member = rng.choice(cluster.active)
    if what == "join":
        cluster[len(cluster.members)].start()
    elif what != "nothing":
        member.kill()
        if what == "wipe":
            member.wipe()
        member.start(wait=True)


def check_views(cluster: Cluster, postgres, rng: random.Random) -> None:
    create_tables(postgres)
    history = History(rng)
    batches = [history.changes(count) for count in (70, 50)]
    views = draw_views(rng, postgres, [change for batch in batches for change in batch], 20)
    batches.append(history.purge() + history.changes(20))
    sources = [cluster.table(t, declarations(t), PARTITIONS, OPTIONS.get(t, "")) for t in TABLES]
    cluster.pipeline("".join(sources) + view_statements(views))
    open_partitions(cluster, postgres)

    script = rng.sample(["nothing", "join", rng.choice(["kill", "wipe"])], 3)
    for batch, what in zip(batches, script, strict=True):
        apply(postgres, batch)
        produce(cluster, batch[: len(batch) // 2])
        disturb(cluster, rng, what)
        produce(cluster, batch[len(batch) // 2 :])
        cluster.settle()
        member = rng.choice(cluster.active)
        cluster.wait_for(
            lambda member=member: not differences(member, postgres, views),
            lambda member=member: differences(member, postgres, views),
        )

    # Nothing was still on its way.
    cluster.stop()
    cluster[0].run_once()
    assert not (found := differences(cluster[0], postgres, views)), found


def test_views_stay_exact_through_kills(pawl, kafka, postgres_server, seed, rounds):
    rng = random.Random(seed)
    for attempt in range(rounds):
        with postgres_server.database() as postgres, pawl.another(f"attempt_{attempt}") as own:
            check_views(Cluster(own, kafka), postgres, rng)
