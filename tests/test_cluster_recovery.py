"""A cluster's members are killed and paused at chosen moments, and others take over."""

import signal

import pytest

from support.calls import LIBRARY, wait_for_calls
from support.cluster import Cluster
from support.pawl import wait_for

SAID = f"""CREATE TABLE said (k text, said text)
      WITH (handler = 'obey', input = 'orders', key = 'k', library = '{LIBRARY}');
    INSERT INTO sayings SELECT k AS _key, k, said FROM said;"""
# Longer than a test waits, so only a takeover can end a transaction that was left open.
ENDLESS = {"kafka.transaction.timeout.ms": 800_000}


@pytest.fixture
def cluster(pawl, kafka):
    cluster = Cluster(pawl, kafka, has_failpoints=True)
    cluster.settings |= ENDLESS
    return cluster


def wait_until_trimmed(cluster, name):
    """Nothing is left but a transaction's marker."""
    assert any(end > 1 for _, end in cluster.extents(name))
    cluster.wait_for(
        lambda: all(end - start <= 1 for start, end in cluster.extents(name)),
        lambda: f"{name}: {cluster.extents(name)}",
    )


def find_slots(cluster):
    """Gives some keys of the handler a count, and sees where in the state topic they go."""
    keys = [f"key{number:02}" for number in range(40)]
    cluster.produce("orders", [(key, {"k": key, "orders": "count;say hello"}) for key in keys])
    cluster.wait_for_rows("sayings", len(keys))
    state = cluster.kafka.consume(cluster.internal_topic("state"))
    return {key: record.partition for key in keys for record in state if key.encode() in record.key}


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (3, 1)])
def test_a_member_holds_only_the_call_records_of_its_own_keys(cluster, service, before, after):
    cluster.settings["cluster_slots"] = max(before, after)
    source = cluster.table("orders", "k text, orders text", 1)
    cluster.pipeline(source + cluster.table("sayings") + service.function() + SAID)
    cluster.start(*range(before))
    slot_of = find_slots(cluster)
    shares = [member.slots() for member in cluster.active]
    keys = [next(key for key, slot in slot_of.items() if slot in share) for share in shares]

    replies = service.hold()
    cluster.produce("orders", [(key, {"k": key, "orders": f"call f {key}"}) for key in keys])
    replies.wait(len(keys))
    for member in cluster.active:
        member.failpoints.arm("checkpoint_captured", "stop")
    replies.release()
    for member in cluster.active:
        wait_for_calls(member, in_flight=0, waiting_inputs=0, retained=1, replayed=0)
    for member in cluster.active:
        member.kill()
    assert len(cluster.rows("sayings")) == len(slot_of)

    for number in range(after):
        cluster[number].failpoints.arm("checkpoint_captured", "stop")
    cluster.start_together(range(after))
    held = []
    for member in cluster.active:
        member.failpoints.wait("checkpoint_captured")
        held.append(sum(slot_of[key] in member.slots() for key in keys))
        calls = member.status()["calls"]
        assert (calls["retained"], calls["replayed"]) == (held[-1], held[-1])
    assert sorted(held) == {2: [1, 1], 3: [0, 1, 1], 1: [3]}[after]

    for member in cluster.active:
        member.failpoints.disarm("checkpoint_captured")
    cluster.wait_until(lambda statuses: not any(now["calls"]["retained"] for now in statuses))
    rows = cluster.wait_for_rows("sayings", len(slot_of) + len(keys))
    answers = sorted((row["k"], row["said"]) for row in rows if row["said"] != "hello")
    assert answers == sorted((key, key.upper()) for key in keys)
    assert service.texts() == sorted(keys)
    wait_until_trimmed(cluster, "journal")
    wait_until_trimmed(cluster, "shuffle")


STAGES = ["transaction_offsets_sent", "transaction_written", "transaction_committed"]
KILLS = {
    "transaction": [*STAGES, "state_restored"],
    "journal": [f"journal_{stage}" for stage in STAGES],
    "store": [f"checkpoint_{stage}" for stage in ("captured", "written", "committed", "applied")],
}
NAMES = [f"n{number}" for number in range(24)]


@pytest.mark.parametrize("family", KILLS)
def test_a_kill_at_each_failpoint_loses_and_repeats_nothing(cluster, service, family):
    cluster.settings["kafka.session.timeout.ms"] = 1500
    cluster.pipeline(
        cluster.table("t", "name text, round int", 4)
        + "".join(cluster.table(sink) for sink in ("shouts", "counts", "sayings"))
        + service.function(reconciled=True)
        + """INSERT INTO shouts SELECT f('row-' || name || '-' || round::text) AS y FROM t;
        CREATE VIEW sums AS SELECT name, count(*) AS n FROM t GROUP BY name;
        INSERT INTO counts SELECT name, n, f('sum-' || name || '-' || n::text) AS y FROM sums;
        CREATE VIEW orders AS
          SELECT name AS k, 'count;call f key-' || name || '-#' AS orders FROM t;
        """
        + SAID
    )
    victim = cluster[0]
    cluster.start(0, 1)
    for count, failpoint in enumerate(KILLS[family], 1):
        print(failpoint)
        cluster.settle()
        victim.failpoints.arm(failpoint, "kill")
        cluster.produce("t", [(name, {"name": name, "round": count}) for name in NAMES])
        if failpoint == "state_restored":
            victim.stop()
            victim.wipe()
            victim.start()
        victim.wait(expect=-signal.SIGKILL)
        victim.failpoints.disarm(failpoint)
        victim.start()
        counts = [{"name": name, "n": count, "y": f"SUM-{name.upper()}-{count}"} for name in NAMES]
        cluster.wait_for_latest("counts", counts)

    numbers = range(1, count + 1)
    texts = {
        kind: [f"{kind}-{name}-{number}" for name in NAMES for number in numbers]
        for kind in ("row", "sum", "key")
    }
    cluster.wait_for_rows("shouts", len(texts["row"]))
    cluster.wait_for_rows("sayings", len(texts["key"]))
    cluster.wait_until(lambda statuses: not any(now["calls"]["retained"] for now in statuses))
    cluster.stop()
    assert sorted(row["y"].lower() for row in cluster.rows("shouts")) == sorted(texts["row"])
    sayings = sorted(cluster.rows("sayings"), key=lambda row: NAMES.index(row["k"]))
    assert [row["said"].lower() for row in sayings] == texts["key"]
    assert service.texts() == sorted(text for each in texts.values() for text in each)


def count_names(cluster):
    cluster.pipeline(
        cluster.table("t", "id int, name text", 4)
        + cluster.table("copies")
        + cluster.table("counts")
        + """INSERT INTO copies SELECT id FROM t;
        INSERT INTO counts SELECT name, count(*) AS n FROM t GROUP BY name;"""
    )


def add_names(cluster, names, first_id=0):
    cluster.produce("t", [(n, {"id": i, "name": n}) for i, n in enumerate(names, first_id)])


def wait_for_counts(cluster, count):
    cluster.wait_for_latest("counts", [{"name": name, "n": count} for name in NAMES])


@pytest.mark.parametrize("failpoint", ["checkpoint_captured", "transaction_written"])
def test_a_paused_member_blocks_nobody_and_commits_nothing_when_it_wakes(cluster, failpoint):
    count_names(cluster)
    sleeper, size = cluster[0], len(NAMES)
    cluster.start(0, 1)
    add_names(cluster, NAMES)
    wait_for_counts(cluster, 1)

    # The next checkpoint is held until there is input for the one after it, which is paused.
    sleeper.failpoints.arm("checkpoint_applied", "stop")
    add_names(cluster, NAMES, size)
    sleeper.failpoints.wait("checkpoint_applied")
    add_names(cluster, NAMES, 2 * size)
    cluster.wait_until(lambda all_: sum(now["sources"][0]["records"] for now in all_) == 3 * size)
    sleeper.failpoints.arm(failpoint, "stop")
    sleeper.failpoints.disarm("checkpoint_applied")
    sleeper.failpoints.wait(failpoint)
    sleeper.pause()
    sleeper.failpoints.disarm(failpoint)
    wait_for_counts(cluster, 3)
    assert cluster[1].slots() == [0, 1, 2, 3]

    sleeper.resume()
    cluster.settle()
    assert "going back to the last checkpoint" in sleeper.running.stderr
    add_names(cluster, NAMES, 3 * size)
    wait_for_counts(cluster, 4)
    cluster.stop()
    assert sorted(row["id"] for row in cluster.rows("copies")) == list(range(4 * size))
    if failpoint == "transaction_written":
        assert len(cluster.kafka.consume(cluster.topic("copies"), committed=False)) > 4 * size


def test_a_producer_that_keeps_failing_is_replaced(cluster):
    count_names(cluster)
    cluster.start(0)
    member = cluster[0]
    member.failpoints.arm("transaction_offsets_sent", "stop", after=1_000_000)
    member.failpoints.arm("transaction_written", "fail")
    add_names(cluster, NAMES)
    member.failpoints.wait("transaction_written")
    # Only a new producer begins again, since the old one has written all its records.
    member.failpoints.wait("transaction_offsets_sent", times=2)
    member.failpoints.disarm("transaction_written")
    wait_for_counts(cluster, 1)
    assert sorted(row["id"] for row in cluster.rows("copies")) == list(range(len(NAMES)))


def test_a_member_restores_only_what_it_lacks_and_frees_what_has_left(cluster):
    def restored(member):
        return member.status()["cluster"]["restore"]["keys"]

    count_names(cluster)
    many = [f"m{number}" for number in range(2000)]
    add_names(cluster, many + NAMES)
    first, second = cluster[0], cluster[1]
    first.run_once()
    add_names(cluster, NAMES)
    cluster.start(1)
    assert restored(second) > len(many)
    cluster.wait_for_rows("counts", len(many) + 2 * len(NAMES))
    second.stop()
    cluster.start(0)
    assert len(NAMES) <= restored(first) < 100

    # It has to read the two slots again that it gave away, and no others.
    cluster.start(1)
    assert restored(second) < 100
    second.stop()
    cluster.settle()
    assert 800 < restored(first) < 1300

    first.stop()
    first.wipe()
    cluster.start(0)
    assert restored(first) > len(many)
    add_names(cluster, many + NAMES)
    counts = [{"name": name, "n": 2} for name in many] + [{"name": name, "n": 3} for name in NAMES]
    cluster.wait_for_latest("counts", counts)


def test_a_restore_waits_for_the_state_behind_an_open_transaction(cluster):
    count_names(cluster)
    add_names(cluster, NAMES)
    cluster.start(0)
    wait_for_counts(cluster, 1)
    transaction = cluster.kafka.transaction()
    transaction.produce(cluster.internal_topic("state"), [("never", "committed")], partition=2)
    add_names(cluster, NAMES)
    wait_for_counts(cluster, 2)
    cluster.stop()

    add_names(cluster, NAMES)
    late = cluster[1]
    late.start()
    wait_for(lambda: "restoring the state" in late.running.stderr, lambda: late.running.stderr)
    status = late.status()
    assert status["state"] == "loading"
    restore = status["cluster"]["restore"]
    assert restore["running"]
    assert restore["keys"] > 0 < restore["offsets_left"]
    transaction.abort()
    wait_for_counts(cluster, 3)
