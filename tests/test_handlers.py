"""Handlers, through the one in tests/native/handlers.c, which does what its rows say."""

import datetime
import random
import time
from collections import Counter, defaultdict

import pytest

from support.pawl import BINARY

LIBRARY = BINARY.with_name("test_handlers.so")
HEADER = "k,orders,at\n"


def pipeline(source_options="", handler_options="", more=""):
    return f"""
        CREATE TABLE t (k text, orders text, at timestamp)
          WITH (connector = 'file', path = 't.csv' {source_options});
        CREATE TABLE said (k text, said text)
          WITH (handler = 'obey', input = 't', key = 'k', library = '{LIBRARY}' {handler_options});
        {more}
    """


EVENT_TIME = ", event_time = 'at', max_delay = '5s'"


def line(key, orders, second=None):
    at = "" if second is None else datetime.datetime.fromtimestamp(second, datetime.UTC).isoformat()
    return f"{key},{orders},{at}\n"


def said_by_key(pawl, table="said"):
    found = defaultdict(list)
    for key, said in pawl.query(f"SELECT * FROM {table}"):
        found[key].append(said)
    return found


class Model:
    """What the handler should say, one row after another."""

    def __init__(self):
        self.keys = {}
        self.said = defaultdict(list)
        self.watermark = float("-inf")
        self.failures = 0

    def fire(self, key):
        timers = self.keys.get(key, {}).get("timers", {})
        for second, name in sorted((second, name) for name, second in timers.items()):
            if second <= self.watermark:
                del timers[name]
                self.said[key].append(name)

    def take(self, key, orders, second):
        self.fire(key)
        self.watermark = max(self.watermark, second - 5)
        if orders.endswith("fail"):
            self.failures += 1
            return
        for order in orders.split(";"):
            state = self.keys.setdefault(key, {"values": {}, "map": {}, "list": [], "timers": {}})
            self.obey(key, state, *order.split(" "))

    def obey(self, key, state, verb, name="", first="", second=""):
        values, entries, items, timers = state.values()
        said = self.said[key]
        {
            "set": lambda: values.update({name: first}),
            "unset": lambda: values.pop(name, None),
            "get": lambda: said.append(values.get(name, "")),
            "put": lambda: entries.update({first: second}),
            "remove": lambda: entries.pop(first, None),
            "map": lambda: said.extend(
                [
                    f"size {len(entries)}",
                    *(word for entry in sorted(entries.items()) for word in entry),
                ]
            ),
            "clear_map": entries.clear,
            "append": lambda: items.append(first),
            "shift": lambda: items and items.pop(0),
            "list": lambda: said.extend(items),
            "clear_list": items.clear,
            "at_second": lambda: timers.update({name: int(first)}),
            "cancel": lambda: timers.pop(name, None),
            "delete": lambda: self.keys.pop(key),
        }[verb]()

    def finish(self):
        for key in self.keys:
            self.fire(key)
        return {key: said for key, said in self.said.items() if said}


def random_order(rng, second):
    word, name = f"w{rng.randrange(500)}" + "x" * rng.choice([0, 0, 90]), rng.choice("abc")
    common = [f"set {name} {word}", f"get {name}", f"put m {word} {second}", f"append l {word}"]
    common += [f"at_second {name} {second + rng.randint(-8, 30)}", f"remove m {word}", "shift l"]
    rare = [
        f"unset {name}",
        f"cancel {name}",
        "map m",
        "list l",
        "clear_map m",
        "clear_list l",
        "delete",
    ]
    return rng.choice(common if rng.random() < 0.97 else rare)


def test_state_and_event_timers_equal_a_model(pawl, seed, rounds):
    rng = random.Random(seed)
    pawl.pipeline("SET on_bad_record = 'skip';" + pipeline(EVENT_TIME))
    pawl.write("t.csv", HEADER)
    model = Model()
    clock = 1000.0
    # The long run is split over the workers, and that must not change when a timer fires.
    for count in [1, 30, 500, 30_000, *[200] * rounds]:
        lines = []
        for _ in range(count):
            clock += rng.random() / 5
            key, second = f"k{int(rng.random() ** 3 * 300)}", int(clock) - rng.randrange(9)
            orders = [random_order(rng, second) for _ in range(rng.randint(1, 4))]
            orders = ";".join(orders + ["fail"] * (rng.random() < 0.05))
            model.take(key, orders, second)
            lines.append(line(key, orders, second))
        pawl.append("t.csv", "".join(lines))
        pawl.run_once(f"--set=workers={rng.randint(1, 4)}")
        assert said_by_key(pawl) == model.finish()
    assert pawl.query("SELECT source, count(*) FROM pawl_rejects GROUP BY 1") == [
        ("said", str(model.failures))
    ]
    pawl.verify()


def test_through_random_kills_each_timer_fires_once(pawl, seed, rounds):
    rng = random.Random(seed)
    counts = (
        "CREATE MATERIALIZED VIEW counts AS SELECT said, count(*) AS n FROM said GROUP BY said;"
    )
    pawl.pipeline(
        "SET checkpoint_interval = '10ms'; SET unload_idle_after = '10ms';"
        + pipeline(EVENT_TIME, more=counts)
    )
    pawl.write("t.csv", HEADER)
    rows = 0
    for _ in range(25 * rounds):
        pawl.start(f"--set=workers={rng.randint(1, 4)}")
        for _ in range(3):
            for row in range(rows, rows := rows + rng.randint(1, 40)):
                orders = (
                    f"in_ms c{row} {rng.randrange(300)};at_second e{row} {row + rng.randrange(99)}"
                )
                pawl.append("t.csv", line(f"k{rng.randrange(200)}", orders, row))
            time.sleep(rng.random() * 0.02)
        pawl.kill()
    pawl.append("t.csv", line("last", "delete", rows + 200))
    pawl.start()
    pawl.wait_for_rows("SELECT count(*), max(n) FROM counts", [(str(2 * rows), "1")])
    pawl.stop()
    fired = Counter(said for _, said in pawl.query("SELECT * FROM said"))
    assert fired == Counter(f"{kind}{row}" for kind in "ce" for row in range(rows))
    pawl.verify()


def test_a_timer_fires_for_a_key_that_has_left_memory(pawl):
    pawl.pipeline(
        "SET checkpoint_interval = '10ms'; SET unload_idle_after = '10ms';" + pipeline(EVENT_TIME)
    )
    pawl.write("t.csv", HEADER + line("a", "at_second due 50", 0))
    pawl.start()
    pawl.wait_until(lambda now: now["keys"]["unloaded"] > 0 and now["keys"]["loaded"] == 0)
    pawl.append("t.csv", line("b", "delete", 54))
    pawl.wait_for_records(2)
    assert pawl.query("SELECT * FROM said") == []
    pawl.append("t.csv", line("b", "delete", 55))
    pawl.wait_for_rows("SELECT * FROM said", [("a", "due")])


def test_only_idle_after_moves_a_watermark_without_data(pawl):
    pawl.write("t.csv", HEADER + line("a", "at_second due 96", 100))
    pawl.pipeline(pipeline(EVENT_TIME + ", idle_after = '100ms'"))
    pawl.run_once()
    assert pawl.query("SELECT * FROM said") == []
    pawl.start()
    pawl.wait_for_rows("SELECT * FROM said", [("a", "due")])


def test_a_failure_stops_the_run_and_loses_nothing(pawl):
    pawl.pipeline(pipeline())
    pawl.write("t.csv", HEADER + line("a", "say one") + line("a", "say two;oops"))
    assert 'handler "obey", key (a): told to fail' in pawl.run_once(expect=1).stderr
    pawl.write("t.csv", HEADER + line("a", "say one") + line("a", "say two"))
    pawl.run_once()
    assert said_by_key(pawl) == {"a": ["one", "two"]}


@pytest.mark.parametrize(
    ("orders", "reason"),
    [
        ("say x;column nothing", 'no column "nothing"'),
        ("say x;column orders", "invalid input syntax"),
        ("say x;at_second due 1", "needs a source with event_time"),
        ("in_ms bad 0", "the timer failed"),
        (";".join(f"set v{n} x" for n in range(1025)), "a key can have 1024"),
    ],
    ids=["column", "type", "event time", "timer", "limit"],
)
def test_a_misuse_is_a_bad_record(pawl, orders, reason):
    pawl.pipeline("SET on_bad_record = 'skip';" + pipeline())
    pawl.write("t.csv", HEADER + line("a", orders) + line("a", "say fine"))
    pawl.run_once()
    [(found,)] = pawl.query("SELECT reason FROM pawl_rejects")
    assert reason in found
    assert said_by_key(pawl) == {"a": ["fine"]}


def test_views_tables_and_handlers_take_what_it_emits(pawl):
    more = f"""
        CREATE TABLE last_said (k text PRIMARY KEY, said text);
        INSERT INTO last_said SELECT * FROM said;
        CREATE VIEW echoes AS SELECT 'all' AS k, 'say ' || said AS orders FROM said;
        CREATE TABLE echoed (k text, said text)
          WITH (handler = 'obey', input = 'echoes', key = 'k', library = '{LIBRARY}');
        CREATE VIEW sizes AS SELECT 'all' AS k, 'weight ' || count(*) AS orders FROM said;
        CREATE TABLE changes (k text, said text)
          WITH (handler = 'obey', input = 'sizes', key = 'k', library = '{LIBRARY}');
        CREATE MATERIALIZED VIEW parts AS SELECT 100000 / said::int FROM said;
    """
    pawl.pipeline("SET workers = 3;" + pipeline(more=more))
    pawl.write("t.csv", HEADER + "".join(line(f"k{n % 500}", f"say {n}") for n in range(1, 5001)))
    pawl.run_once()
    assert said_by_key(pawl, "echoed") == {"all": [str(n) for n in range(1, 5001)]}
    assert pawl.query("SELECT min(said::int), count(*) FROM last_said") == [("4501", "500")]
    assert said_by_key(pawl, "changes")["all"][-1] == "5000 1"
    assert said_by_key(pawl, "changes")["all"][:2] == ["0 1", "0 -1"]

    pawl.append("t.csv", line("a", "say 0"))
    assert 'division by zero, in "parts"' in pawl.run_once(expect=1).stderr


def test_a_source_with_a_key_gives_every_change_in_order(pawl):
    pawl.pipeline(f"""
        SET workers = 3;
        CREATE TABLE t (id int PRIMARY KEY, k text, orders text)
          WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW kept AS SELECT k, orders, id FROM t;
        CREATE TABLE said (k text, said text)
          WITH (handler = 'obey', input = 'kept', key = 'k', library = '{LIBRARY}');
        CREATE TABLE firsts (id int PRIMARY KEY, orders text) WITH (merge_engine = 'first_row');
        INSERT INTO firsts SELECT id, orders FROM t;
    """)
    rows = range(20_000)
    pawl.write("t.csv", "id,k,orders\n" + "".join(f"{n % 7},a,weight {n}\n" for n in rows))
    pawl.run_once()
    changes = [[f"{n - 7} -1"] * (n >= 7) + [f"{n} 1"] for n in rows]
    assert said_by_key(pawl) == {"a": [said for change in changes for said in change]}
    assert sorted(pawl.query("SELECT * FROM firsts")) == [(str(n), f"weight {n}") for n in range(7)]


def test_a_handler_gets_what_earlier_timers_emit_before_its_own_fire(pawl):
    more = f"""
        CREATE VIEW relayed AS
          SELECT 'all' AS k,
            CASE k WHEN 'b' THEN 'at_second second 20' ELSE 'say ' || said END AS orders
          FROM said;
        CREATE TABLE after (k text, said text)
          WITH (handler = 'obey', input = 'relayed', key = 'k', library = '{LIBRARY}');
    """
    pawl.pipeline(pipeline(EVENT_TIME, more=more))
    # So many timers are due at once that some wait for a later step.
    timers = "".join(line(f"a{n}", "at_second first 10", 0) for n in range(2000))
    ending = line("c", "delete", 30) + line("a0", "delete", 30)
    pawl.write("t.csv", HEADER + line("b", "say x", 0) + timers + ending)
    pawl.run_once()
    assert said_by_key(pawl, "after") == {"all": ["first"] * 2000 + ["second"]}


def test_a_big_key_expires_over_several_steps(pawl):
    pawl.pipeline(pipeline(handler_options=", state_ttl = '1ms'"))
    filling = ";".join(f"append l {n};put m {n} x" for n in range(2000))
    pawl.write("t.csv", HEADER + line("a", filling))
    pawl.start()
    pawl.wait_for_records(1)
    pawl.wait_until(lambda now: now["keys"]["loaded"] == 0)
    pawl.append("t.csv", line("a", "map m;list l"))
    pawl.wait_for_rows("SELECT said FROM said", [("size 0",)])


def test_a_change_to_a_big_map_or_list_writes_little(pawl):
    pawl.pipeline("SET checkpoint_interval = '1h';" + pipeline())
    pawl.write(
        "t.csv", HEADER + "".join(line("a", f"put m {n} x;append l {n}") for n in range(20_000))
    )
    pawl.run_once()
    pawl.append("t.csv", line("a", "put m new x;append l new;shift l"))
    pawl.start()
    assert pawl.wait_for_records(20_001)["keys"]["loaded"] < 20


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("'obey'", "'other'"), 'no handler "other"'),
        ((".so", ".missing"), "cannot load"),
        (("key = 'k'", "key = 'k, nothing'"), '"nothing" cannot be part'),
        (("input = 't'", "input = 'said'"), "cannot be a handler's input"),
        (("key = 'k',", ""), "has no key"),
        (("key = 'k'", "key = 'k', state_tl = '1h'"), 'did you mean "state_ttl"?'),
        (("'t.csv'", "'t.csv', event_time = 'k'"), "timestamp or date"),
        (("'t.csv'", "'t.csv', max_delay = '1s'"), "needs event_time"),
    ],
)
def test_check_refuses(pawl, edit, reason):
    pawl.pipeline(pipeline().replace(*edit))
    assert reason in pawl.check(expect=2).stderr
