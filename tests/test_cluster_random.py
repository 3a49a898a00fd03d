"""Members come, go, pause and lose their disks, and the broker restarts, while input flows."""

import random
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from support.calls import LIBRARY
from support.cluster import Cluster, in_order
from support.kafka import send

QUERIES = f"""
    INSERT INTO copies SELECT id FROM payments WHERE amount <> 0;
    INSERT INTO shouts SELECT f('p' || id::text) AS y FROM payments WHERE id % 20 = 0;

    CREATE MATERIALIZED VIEW sums AS
      SELECT account, sum(amount) AS total, count(*) AS n FROM payments GROUP BY account;
    INSERT INTO totals SELECT * FROM sums;
    INSERT INTO bands SELECT n % 5 AS band, count(*) AS n, min(total) AS low, max(total) AS high,
      count(DISTINCT total / 100) AS kinds FROM sums GROUP BY n % 5;

    INSERT INTO regions SELECT region AS band, count(*) AS n, min(score) AS low, max(score) AS high,
      count(DISTINCT score / 100) AS kinds FROM scores GROUP BY region;

    CREATE TABLE last_payments (account text PRIMARY KEY, id bigint);
    INSERT INTO last_payments SELECT account, id FROM payments;
    INSERT INTO lasts SELECT * FROM last_payments;

    CREATE VIEW orders AS SELECT account AS k, 'count;say #:' || id::text AS orders FROM payments;
    CREATE TABLE said (k text, said text)
      WITH (handler = 'obey', input = 'orders', key = 'k', library = '{LIBRARY}');
    INSERT INTO sayings SELECT k AS _key, k, said FROM said;
"""
SINKS = ("copies", "shouts", "totals", "bands", "regions", "lasts", "sayings")


class Feed:
    """Keeps input flowing, and is the model of what it has sent."""

    def __init__(self, cluster, seed):
        self.cluster, self.dice = cluster, random.Random(seed)
        self.payments, self.scores = [], {}
        self.ends = threading.Event()

    def run(self):
        producer = self.cluster.kafka.producer()
        while not self.ends.wait(0.02):
            for source, make in (("payments", self.payment), ("scores", self.score)):
                send(producer, self.cluster.topic(source), [make() for _ in range(10)])

    def payment(self):
        account = f"a{self.dice.randrange(200)}"
        row = {"id": len(self.payments), "account": account, "amount": self.dice.randint(-99, 99)}
        self.payments.append(row)
        return account, row

    def score(self):
        player = self.dice.randrange(300)
        row = {"id": player, "region": self.dice.randrange(7), "score": self.dice.randrange(9000)}
        self.scores[player] = None if self.dice.random() < 0.2 else row
        return str(player), self.scores[player]

    def flow(self, batches):
        goal = len(self.payments) + 10 * batches
        self.cluster.wait_for(lambda: len(self.payments) >= goal)


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def summaries(pairs):
    return [
        {"band": band, "n": len(values), "low": min(values), "high": max(values)}
        | {"kinds": len({int(value / 100) for value in values})}
        for band, values in grouped(pairs).items()
    ]


def check_results(cluster, feed):
    accounts = grouped((row["account"], row) for row in feed.payments)
    totals = [
        {"account": account, "total": sum(row["amount"] for row in rows), "n": len(rows)}
        for account, rows in accounts.items()
    ]
    scores = [(row["region"], row["score"]) for row in feed.scores.values() if row]
    tables = {
        "totals": totals,
        "bands": summaries((row["n"] % 5, row["total"]) for row in totals),
        "regions": summaries(scores),
        "lasts": [{"account": name, "id": rows[-1]["id"]} for name, rows in accounts.items()],
    }
    for sink, rows in tables.items():
        cluster.wait_for_latest(sink, rows)

    ids = [row["id"] for row in feed.payments if row["amount"]]
    assert sorted(row["id"] for row in cluster.wait_for_rows("copies", len(ids))) == ids
    shouts = sorted(f"P{row['id']}" for row in feed.payments[::20])
    assert sorted(row["y"] for row in cluster.wait_for_rows("shouts", len(shouts))) == shouts
    sayings = cluster.wait_for_rows("sayings", len(feed.payments))
    assert grouped((row["k"], row["said"]) for row in sayings) == {
        account: [f"{count}:{row['id']}" for count, row in enumerate(rows, 1)]
        for account, rows in accounts.items()
    }

    # Each total that a consumer ever saw was that of more of the account's payments than before.
    for account, history in grouped((r["account"], r) for r in cluster.rows("totals")).items():
        counts = [row["n"] for row in history]
        assert counts == sorted(set(counts))
        for row in history:
            assert row["total"] == sum(each["amount"] for each in accounts[account][: row["n"]])
    return totals


def stop(member):
    """One that has yet to get over the broker's restart may fail its last checkpoint."""
    member.running.popen.terminate()
    result = member.wait(expect=None)
    if result.returncode:
        assert result.returncode == 1, result
        assert "Connection refused" in result.stderr
        assert "pawl: cannot write a checkpoint" in result.stderr


def disturb(cluster, feed, dice, what):
    member = dice.choice(cluster.active)
    print(f"{what}: {member.folder.name}, at {len(feed.payments)}")
    if what == "restart the broker":
        cluster.kafka.restart(dice.choice([signal.SIGTERM, signal.SIGKILL]))
    elif what == "pause":
        member.pause()
        cluster.settle()
        member.resume()
    elif what == "join":
        cluster[len(cluster.members)].start()
        cluster.settle()
        stop(member)
    else:
        stop(member) if what == "stop" else member.kill()
        if what == "wipe":
            member.wipe()
        feed.flow(dice.randrange(20))
        member.start(wait=True)
    # The next often comes in the middle of the recovery.
    if dice.random() < 0.4:
        cluster.settle()
    feed.flow(dice.randrange(30))


def test_results_stay_exact_whatever_befalls_the_members(pawl, own_kafka, service, seed, rounds):
    dice = random.Random(seed)
    cluster = Cluster(pawl, own_kafka)
    cluster.pipeline(
        cluster.table("payments", "id bigint, account text, amount int", 6)
        + cluster.table("scores", "id int PRIMARY KEY, region int, score int", 4)
        + "".join(cluster.table(sink, partitions=2) for sink in SINKS)
        + service.function()
        + QUERIES
    )
    script = ["kill", "kill", "pause", "wipe", "join", "stop", "restart the broker"] * rounds
    dice.shuffle(script)
    feed = Feed(cluster, seed)
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed.run)
        try:
            cluster.start(0, 1, 2)
            for what in script:
                disturb(cluster, feed, dice, what)
        finally:
            feed.ends.set()
        feeding.result()
    check_results(cluster, feed)

    # Nothing was left to come twice.
    cluster.settle()
    cluster.stop()
    cluster[0].run_once()
    totals = check_results(cluster, feed)
    assert in_order(cluster[0].query_json("SELECT * FROM sums")) == in_order(totals)
    # A call whose outcome was lost is sent again, but with the same key.
    keys = grouped((request.text, request.key) for request in service.requests)
    assert all(len(set(each)) == 1 for each in keys.values())
