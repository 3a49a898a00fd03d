"""Event time follows the rows through every stage of a cluster."""

import json

import pytest

from support.calls import handler, order

COLUMNS = "k text, orders text, at timestamptz"
KEYS = [f"k{n}" for n in range(8)]
WAYS = {
    "a key": (", PRIMARY KEY (k, at)", "CREATE VIEW last AS SELECT k, orders FROM t;"),
    "a call": ("", "CREATE VIEW last AS SELECT k, lower(f(orders)) AS orders FROM t;"),
    "a handler": (
        "",
        f"""CREATE VIEW slowed AS SELECT k || '!' AS k,
                'call f ' || replace(orders, ' ', '~') AS orders FROM t;
            {handler("first", "slowed")}
            CREATE VIEW last AS SELECT left(k, -1) AS k, lower(replace(said, '~', ' ')) AS orders
              FROM first;""",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_timer_waits_for_the_rows_before_its_time(cluster, service, way):
    key, steps = WAYS[way]
    cluster.pipeline(
        cluster.table("t", COLUMNS + key, 2, ", event_time = 'at'")
        + cluster.table("out")
        + service.function()
        + steps
        + handler("said", "last")
        + "INSERT INTO out SELECT * FROM said;"
    )
    slow = service.hold(where=lambda request: "slow" in request.text)
    cluster.start(0, 1)

    def send(orders, second):
        for number, k in enumerate(KEYS):
            cluster.produce("t", [json.dumps(order(k, orders, second))], number % 2)

    send("at_second say+timer 20", 1)
    send("say slow", 10)
    send("say late", 30)
    if way != "a key":
        slow.wait(len(KEYS))
        cluster.wait_until(lambda statuses: statuses[0]["cluster"]["lag"] == 0)
        cluster[1].kill()
    slow.release()
    rows = cluster.wait_for_rows("out", 3 * len(KEYS))
    for k in KEYS:
        said = [row["said"] for row in rows if row["k"] == k]
        assert said[0] == "slow" and sorted(said[1:]) == ["late", "timer"]
