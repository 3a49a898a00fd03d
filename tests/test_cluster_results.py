"""What comes out of a cluster: queries, deliveries to PostgreSQL, and the commands around them."""

from support.cluster import Cluster, Member
from support.failpoints import Failpoints
from support.postgres import Database

TOTALS = "CREATE MATERIALIZED VIEW totals AS SELECT k, sum(v) AS total FROM input GROUP BY k;\n"
ALL = "SELECT k, total FROM totals ORDER BY k"


def declare(cluster: Cluster, rest: str) -> None:
    cluster.pipeline(cluster.table("input", "k bigint, v bigint", partitions=4) + rest)


def feed(cluster: Cluster, keys: range, value: int = 1) -> None:
    cluster.produce("input", [{"k": key, "v": value} for key in keys])


def totals(keys: range, total: int) -> list[tuple[str, ...]]:
    return [(str(key), str(total)) for key in keys]


def test_any_member_gives_the_whole_table(cluster: Cluster) -> None:
    declare(cluster, TOTALS)
    cluster.start(0, 1)
    for total in (1, 2):
        feed(cluster, range(50))
        cluster[0].wait_for_rows(ALL, totals(range(50), total))
    cluster[1].wait_for_rows(ALL, totals(range(50), 2))
    cluster[1].stop()
    for member in cluster[0], cluster[1]:
        assert member.query("SELECT count(*), sum(total) FROM totals") == [("50", "100")]
        assert member.query("SELECT total FROM totals WHERE k = 7") == [("2",)]
        assert member.query("SELECT total FROM totals WHERE k = 50") == []

    report = cluster[0].command("status").stdout
    assert f"Cluster     {cluster.name}" in report
    assert "(this member): slots" in report
    assert "ok: checkpoint" in cluster[0].verify().stdout
    assert "rows on this member" in cluster[1].verify().stdout
    assert "Kafka sink" in cluster[0].command("tail", "totals", expect=2).stderr

    slots = cluster[1].state / "slots"
    slots.write_bytes(slots.read_bytes()[:-1])
    assert str(slots) in cluster[1].command("verify", expect=1).stderr


def test_a_query_larger_than_its_memory_leaves_no_files(cluster: Cluster) -> None:
    cluster.pipeline(
        cluster.table("input", "k bigint, v text", partitions=2)
        + "CREATE MATERIALIZED VIEW wide AS SELECT k, repeat(v, 4000) AS v FROM input;"
    )
    cluster.produce("input", [{"k": key, "v": "0123456789"} for key in range(1500)])
    member = cluster[0]
    member.run_once("--set=memory=128MB")
    scratch = member.folder / "scratch"
    scratch.mkdir()
    member.env["TMPDIR"] = str(scratch)
    assert member.query("SELECT count(*), sum(k), sum(length(v)) FROM wide") == [
        ("1500", str(sum(range(1500))), "60000000")
    ]
    assert not list(scratch.iterdir())


def test_an_error_that_any_slot_holds_fails_a_query(cluster: Cluster) -> None:
    declare(
        cluster,
        TOTALS + "CREATE MATERIALIZED VIEW shares AS SELECT k, 6 / total AS s FROM totals;",
    )
    feed(cluster, range(20), 0)
    cluster[0].run_once(expect=None)
    failure = cluster[0].command("query", "SELECT count(*) FROM shares", expect=1).stderr
    assert "cannot compute 20 rows" in failure
    assert "division by zero" in failure
    feed(cluster, range(20), 3)
    cluster[1].run_once()
    assert cluster[0].query("SELECT sum(s)::int FROM shares") == [("40",)]


def declare_sinks(cluster: Cluster, target: Database) -> None:
    options = f"() WITH (connector = 'postgres', url = '{target.url}')"
    declare(
        cluster,
        f"""CREATE TABLE totals {options}; CREATE TABLE copied {options};
            CREATE TABLE nothing {options};
            INSERT INTO totals SELECT k, sum(v) AS total FROM input GROUP BY k;
            INSERT INTO copied SELECT k, v FROM input;
            INSERT INTO nothing SELECT k FROM input WHERE k < 0;""",
    )


def is_exact(target: Database, rounds: int) -> bool:
    """Each round gives 40 keys its own number."""
    if not target.value("SELECT to_regclass('totals') IS NOT NULL AND to_regclass('copied') > 0"):
        return False
    copied = target.execute("SELECT k, v FROM copied ORDER BY k, v").fetchall()
    assert len(copied) == len(set(copied))
    return copied == [(k, v) for k in range(40) for v in range(1, rounds + 1)] and (
        target.execute(ALL).fetchall() == [(k, sum(range(rounds + 1))) for k in range(40)]
    )


def deliverer(cluster: Cluster) -> tuple[Member, Failpoints]:
    member = next(member for member in cluster.active if 0 in member.slots())
    assert member.failpoints
    return member, member.failpoints


def test_a_database_is_exact_after_a_kill(cluster: Cluster, target: Database) -> None:
    cluster.has_failpoints = True
    declare_sinks(cluster, target)
    cluster.start(0, 1)
    feed(cluster, range(40), 1)
    cluster.wait_for(lambda: is_exact(target, 1))
    member, failpoints = deliverer(cluster)
    failpoints.arm("delivery_committed", "stop")
    feed(cluster, range(40), 2)
    failpoints.wait("delivery_committed")
    member.kill()
    feed(cluster, range(40), 3)
    cluster.wait_for(lambda: is_exact(target, 3))
    assert target.value("SELECT count(*) FROM nothing") == 0


def test_a_member_paused_inside_a_delivery_is_replaced(cluster: Cluster, target: Database) -> None:
    cluster.has_failpoints = True
    declare_sinks(cluster, target)
    cluster.start(0, 1)
    member, failpoints = deliverer(cluster)
    failpoints.arm("delivery_written", "stop")
    feed(cluster, range(40), 1)
    failpoints.wait("delivery_written")
    member.pause()
    feed(cluster, range(40), 2)
    cluster.wait_for(lambda: is_exact(target, 2))

    failpoints.disarm("delivery_written")
    member.resume()
    feed(cluster, range(40), 3)
    cluster.settle()
    cluster.wait_for(lambda: is_exact(target, 3))
    cluster.wait_until(lambda statuses: not any(status["problems"] for status in statuses))


def test_a_ledger_that_does_not_fit_is_refused(cluster: Cluster, target: Database) -> None:
    declare_sinks(cluster, target)
    feed(cluster, range(40), 1)
    cluster.start(0)
    cluster.wait_for(lambda: is_exact(target, 1) and cluster.extents("results")[0][0] > 1)
    cluster.stop()
    ((batch, run),) = target.execute("SELECT batch, run FROM pawl.ledger").fetchall()
    feed(cluster, range(40), 2)
    for ledger, words in (f"1, '{run}'", "at offset 1,"), (f"{batch}, '1'", "not that of"):
        target.execute(f"UPDATE pawl.ledger SET (batch, run) = ({ledger})")
        failure = cluster[0].run_once(expect=1).stderr
        assert words in failure
        assert "restored from a backup" in failure
        assert is_exact(target, 1)
    target.execute(f"UPDATE pawl.ledger SET run = '{run}'")
    cluster[0].run_once()
    assert is_exact(target, 2)


def test_drop_removes_the_cluster_once(cluster: Cluster, target: Database) -> None:
    def own_topics() -> list[str]:
        return [name for name in cluster.kafka.topics() if name.startswith(f"pawl.{cluster.name}.")]

    declare_sinks(cluster, target)
    feed(cluster, range(40), 1)
    for number in range(3):
        cluster[number].run_once()
    assert cluster.internal_topic("state") in cluster[0].command("drop", "--yes").stdout
    cluster.wait_for(lambda: not own_topics())
    assert target.value("SELECT to_regclass('pawl.ledger')") is None
    assert is_exact(target, 1)
    assert "topic" not in cluster[1].command("drop", "--yes").stdout
    assert not cluster[0].state.exists()
    assert not cluster[1].state.exists()

    cluster[0].pipeline(cluster.table("input", "k bigint, v bigint") + TOTALS)
    cluster[0].run_once()
    assert "topic" not in cluster[2].command("drop", "--yes").stdout
    assert cluster[0].query(ALL) == totals(range(40), 1)
