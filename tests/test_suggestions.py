"""A mistyped name gets the nearest one as its hint. test_cli.py has commands and options."""

import pytest

ORDERS = """
CREATE TABLE orders (id bigint, account text, placed timestamp, amount numeric(12,2))
  WITH (connector = 'file', path = 'orders.csv');
CREATE MATERIALIZED VIEW totals AS SELECT account, sum(amount) FROM orders GROUP BY account;
CREATE TABLE latest (id bigint PRIMARY KEY, account text);
"""
TABLE = "CREATE TABLE t (id bigint PRIMARY KEY, placed timestamp)"
FILE = "connector = 'file', path = 'a.csv'"


def hint_of(result):
    return result.stderr.splitlines()[-1].removeprefix("hint: ")


@pytest.mark.parametrize(
    ("statement", "meant"),
    [
        ("CREATE VIEW v AS SELECT * FROM odrers", "orders"),
        ("CREATE VIEW v AS SELECT amuont FROM orders", "amount"),
        ("CREATE VIEW v AS SELECT o.acount FROM orders o", "account"),
        ('CREATE VIEW v AS SELECT "Amount" FROM orders', "amount"),
        ("CREATE VIEW v AS SELECT colaesce(id, 1) FROM orders", "coalesce"),
        ("CREATE VIEW v AS SELECT cuont(*) FROM orders", "count"),
        ("CREATE VIEW v AS SELECT id FROM orders JOIN totals USING (acount)", "account"),
        ("INSERT INTO lates SELECT id, account FROM orders", "latest"),
        ("INSERT INTO latest (id, acount) SELECT id, account FROM orders", "account"),
        ("CREATE TABLE t (code text, PRIMARY KEY (cdoe))", "code"),
        (f"{TABLE} PARTITION BY LIST (plcaed)", "placed"),
        (f"{TABLE} WITH (merge_engine = 'frist_row')", "first_row"),
        (f"{TABLE} WITH (merge_engine = 'versioned', version_column = 'place')", "placed"),
        (f"{TABLE} WITH (conector = 'file')", "connector"),
        (f"{TABLE} WITH (connector = 'fiel')", "file"),
        (f"{TABLE} WITH (connector = 'app', max_dealy = '1s')", "max_delay"),
        (f"{TABLE} WITH (connector = 'kafka', brokres = 'b')", "brokers"),
        (f"{TABLE} WITH ({FILE}, event_time = 'placde')", "placed"),
        ("CREATE TABLE t (a text) WITH (handler = 'h', input = 'order', key = 'id')", "orders"),
        ("CREATE TABLE t (a text) WITH (handler = 'h', input = 'orders', key = 'di')", "id"),
        (
            "CREATE TABLE t () WITH (connector = 'sqllite'); INSERT INTO t TABLE totals",
            "sqlite",
        ),
    ],
)
def test_in_a_pipeline(pawl, statement, meant):
    pawl.pipeline(ORDERS + statement)
    assert hint_of(pawl.check(expect=2)) == f'did you mean "{meant}"?'


def test_on_the_command_line(pawl):
    pawl.write("orders.csv", "id,account,placed,amount\n")
    pawl.pipeline(ORDERS)
    pawl.run_once()
    for arguments, meant in [
        (["query", "TABLE total"], "totals"),
        (["query", "SELECT acount FROM totals"], "account"),
        (["query", "TABLE totals", "--format", "jsno"], "json"),
        (["tail", "totlas"], "totals"),
        (["unpark", "totlas", "--skip"], "totals"),
        (["check", "pipeline.sql", "--rebuild", "totlas"], "totals"),
        (["check", "pipeline.sql", "--remove", "totlas"], "totals"),
        (["check", "pipeline.sql", "--set", "memroy=1GB"], "memory"),
    ]:
        assert hint_of(pawl.command(*arguments, expect=2)) == f'did you mean "{meant}"?'
    assert "did you mean" not in pawl.command("tail", "invoices", expect=2).stderr
    assert "did you mean" not in pawl.command("tail", "orders", expect=2).stderr


def test_names_on_a_server(pawl, postgres):
    postgres.execute("CREATE TABLE orders (id int PRIMARY KEY, account text)")
    source = f"WITH (connector = 'postgres', url = '{postgres.url}'"
    pawl.pipeline(f"CREATE TABLE t () {source}, table = 'ordres')")
    assert hint_of(pawl.check(expect=1)) == 'did you mean "public.orders"?'
    pawl.pipeline(f"CREATE TABLE orders (id int, acount text) {source})")
    assert hint_of(pawl.check(expect=1)) == 'did you mean "account"?'
    pawl.pipeline(f"CREATE TABLE orders () {source})")
    pawl.run_once()
    assert hint_of(pawl.command("reload", "order", expect=2)) == 'did you mean "orders"?'
