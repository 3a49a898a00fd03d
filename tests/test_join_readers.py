"""What comes after a join: keyed tables, calls, handlers, and errors in its condition."""

import random

from support.calls import add_rows, handler, said

SOURCES = """
CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int)
  WITH (connector = 'file', path = 'orders.jsonl');
CREATE TABLE customers (id int PRIMARY KEY, name text, share int)
  WITH (connector = 'file', path = 'customers.jsonl');
"""
NAMED = "FROM orders o JOIN customers c ON c.id = o.customer"


def test_a_row_that_moves_to_another_join_key_stays(pawl, service, seed):
    chance = random.Random(seed)
    pawl.pipeline(
        SOURCES
        + service.function()
        + f"""CREATE MATERIALIZED VIEW named AS SELECT o.id, name {NAMED};
        CREATE MATERIALIZED VIEW called AS SELECT o.id, lower(f(name)) {NAMED};
        CREATE TABLE direct (id int PRIMARY KEY, name text);
        INSERT INTO direct SELECT o.id, name {NAMED};
        CREATE MATERIALIZED VIEW unkeyed AS SELECT o.id + 0 AS id, name {NAMED};
        CREATE TABLE indirect (id int PRIMARY KEY, name text);
        INSERT INTO indirect SELECT * FROM unkeyed;"""
    )
    add_rows(pawl, ({"id": n, "name": f"c{n % 3}"} for n in range(40)), "customers.jsonl")
    for _ in range(3):
        customers = [chance.randrange(40) for _ in range(60)]
        add_rows(pawl, ({"id": n, "customer": c} for n, c in enumerate(customers)), "orders.jsonl")
        pawl.run_once()
        expected = [(str(n), f"c{c % 3}") for n, c in enumerate(customers)]
        for table in ["named", "called", "direct", "indirect"]:
            assert pawl.query(f"SELECT * FROM {table} ORDER BY id") == expected, table
    pawl.verify()


def test_a_handler_gets_enriched_rows_in_their_order(pawl):
    pawl.pipeline(
        SOURCES.replace("id int PRIMARY KEY, customer", "id int, customer")
        + f"CREATE VIEW t AS SELECT name AS k, 'say ' || o.id AS orders {NAMED};"
        + handler()
    )
    add_rows(pawl, ({"id": n, "name": f"c{n % 2}"} for n in range(50)), "customers.jsonl")
    pawl.write("orders.jsonl", "")
    pawl.run_once()
    add_rows(pawl, ({"id": n, "customer": n % 50} for n in range(5000)), "orders.jsonl")
    pawl.run_once()
    assert said(pawl) == {f"c{k}": [str(n) for n in range(k, 5000, 2)] for k in range(2)}


def test_an_error_in_the_condition_is_held_with_its_pair(pawl):
    pawl.pipeline(
        f"{SOURCES} CREATE MATERIALIZED VIEW v AS SELECT o.id {NAMED} AND amount / share > 1;"
    )
    add_rows(pawl, [{"id": n, "customer": 1, "amount": n} for n in range(3)], "orders.jsonl")
    add_rows(pawl, [{"id": 1, "share": 0}], "customers.jsonl")
    pawl.run_once()
    refusal = pawl.command("query", "TABLE v", expect=1).stderr
    assert "3 rows" in refusal and "division by zero" in refusal
    add_rows(pawl, [{"id": 1, "share": 1}], "customers.jsonl")
    pawl.run_once()
    assert pawl.query("TABLE v") == [("2",)]


def test_an_error_between_rows_that_never_change_is_a_bad_record(pawl):
    pawl.pipeline(
        SOURCES.replace(" PRIMARY KEY", "")
        + f"CREATE MATERIALIZED VIEW v AS SELECT o.id {NAMED} AND amount / share > 1;"
    )
    add_rows(pawl, [{"id": 5, "customer": 1, "amount": 2}], "orders.jsonl")
    add_rows(pawl, [{"id": 1, "share": 0}, {"id": 1, "share": 1}], "customers.jsonl")
    assert "division by zero" in pawl.run_once(expect=1).stderr
    pawl.run_once("--set", "on_bad_record=skip")
    assert pawl.query("TABLE v") == [("5",)]
    assert pawl.query("SELECT source FROM pawl_rejects") == [("v",)]
