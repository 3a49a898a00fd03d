"""What must not go wrong when rows cross between slots, and slots between members."""

import json

from support.calls import handler, order, wait_for_calls
from support.cluster import Cluster, in_order


def test_a_late_retraction_does_not_delete_the_row_that_replaced_it(cluster):
    cluster.pipeline(
        cluster.table("users", "id int PRIMARY KEY, email text", 2)
        + cluster.table("by_email", "email text PRIMARY KEY, id int")
        + cluster.table("from_table")
        + """INSERT INTO by_email SELECT email, id FROM users;
        CREATE MATERIALIZED VIEW keyless AS SELECT upper(email) AS email, id + 0 AS id FROM users;
        CREATE TABLE kept (email text PRIMARY KEY, id int);
        INSERT INTO kept SELECT * FROM keyless;
        INSERT INTO from_table SELECT * FROM kept;"""
    )
    users = range(100)
    cluster.produce("users", [json.dumps({"id": n, "email": f"u{n}"}) for n in users], 0)
    cluster[0].run_once()
    for n in users:
        moved = [{"id": n, "email": f"old{n}"}, {"id": n + 1000, "email": f"u{n}"}]
        cluster.produce("users", map(json.dumps, moved), 0)
    cluster[0].run_once()
    expected = [{"email": f"old{n}", "id": n} for n in users]
    expected += [{"email": f"u{n}", "id": n + 1000} for n in users]
    assert in_order(cluster.latest("by_email")) == in_order(expected)
    shouted = [row | {"email": row["email"].upper()} for row in expected]
    assert in_order(cluster.latest("from_table")) == in_order(shouted)


def test_partitions_added_later_are_read_from_their_start(cluster, kafka):
    cluster.pipeline(
        cluster.table("t", "n int", 1, ", start = 'latest'")
        + cluster.table("out")
        + "INSERT INTO out SELECT * FROM t;"
    )
    cluster.start(0, 1, 2)
    cluster.stop()
    kafka.grow(cluster.topic("t"), 4)
    for partition in range(4):
        cluster.produce("t", [json.dumps({"n": partition})], partition)
    cluster.start(0, 1, 2)
    assert sorted(row["n"] for row in cluster.wait_for_rows("out", 4)) == [0, 1, 2, 3]


def test_a_member_whose_disk_fails_leaves_its_slots_to_the_others(pawl, kafka):
    cluster = Cluster(pawl, kafka, has_failpoints=True)
    cluster.pipeline(
        cluster.table("t", "n int", 2) + cluster.table("out") + "INSERT INTO out SELECT * FROM t;"
    )
    cluster.start(0, 1)
    cluster[0].failpoints.arm("checkpoint_written", "fail")
    for partition in range(2):
        cluster.produce("t", [json.dumps({"n": partition})], partition)
    assert "other members" in cluster[0].wait(expect=1).stderr
    for partition in range(2):
        cluster.produce("t", [json.dumps({"n": 2 + partition})], partition)
    assert sorted(row["n"] for row in cluster.wait_for_rows("out", 4)) == [0, 1, 2, 3]


def test_a_member_that_gains_slots_keeps_its_calls_under_way(cluster, service):
    cluster.pipeline(
        cluster.table("t", "k text, orders text, at timestamptz", 2)
        + cluster.table("out")
        + service.function()
        + handler()
        + "INSERT INTO out SELECT * FROM said;"
    )
    cluster.start(0, 1)
    slow = service.hold("slow")
    cluster.produce("t", [json.dumps(order("a", "call f first;call f slow;call f last"))])
    slow.wait()
    statuses = cluster.wait_until(lambda each: any(now["calls"]["in_flight"] for now in each))
    caller = 0 if statuses[0]["calls"]["in_flight"] else 1
    cluster[1 - caller].stop()
    cluster.settle()
    keys = [f"k{n}" for n in range(10)]
    cluster.produce("t", [json.dumps(order(k, f"call f {k}")) for k in keys])
    cluster.wait_for_rows("out", len(keys))
    slow.release()
    rows = cluster.wait_for_rows("out", len(keys) + 3)
    assert [row["said"] for row in rows if row["k"] == "a"] == ["FIRST", "SLOW", "LAST"]
    assert service.texts() == sorted([*keys, "first", "slow", "last"])
    wait_for_calls(cluster[caller], retained=0, waiting_inputs=0)


def test_a_busy_key_gets_one_record_in_a_transaction_and_ends_at_its_last(cluster):
    cluster.pipeline(
        cluster.table("t", "k int PRIMARY KEY, n int", 1)
        + cluster.table("last", "k int PRIMARY KEY, n text")
        + "INSERT INTO last SELECT k, repeat('x', n % 50) || n FROM t;"
    )
    cluster.produce("t", [json.dumps({"k": n % 3, "n": n}) for n in range(3000)], 0)
    cluster[0].run_once()
    expected = [{"k": n % 3, "n": "x" * (n % 50) + str(n)} for n in range(2997, 3000)]
    assert in_order(cluster.latest("last")) == in_order(expected)
    assert len(cluster.rows("last")) < 100
