"""The queries of TPC-H, as views over PostgreSQL tables and in `pawl query`."""

import pytest

from support import tpch

SCALE = 0.01  # below that, the generator repeats keys of partsupp

# So little data has no rows for some queries, until a few are made to fit.
FITTING = """
    UPDATE supplier SET s_nationkey = (ARRAY[2, 3, 6, 7, 20])[1 + s_suppkey / 3 % 5]
        WHERE s_suppkey % 3 = 0;
    UPDATE supplier SET s_comment = 'Customer has Complaints' WHERE s_suppkey % 11 = 0;
    UPDATE part SET p_brand = 'Brand#23', p_container = 'MED BOX', p_size = 5
        WHERE p_partkey % 20 = 0;
    UPDATE part SET p_size = 15 WHERE p_type LIKE '%BRASS' AND p_partkey % 20 = 1;
    UPDATE part SET p_type = 'ECONOMY ANODIZED STEEL' WHERE p_partkey % 20 = 2;
    UPDATE lineitem SET l_quantity = 50 WHERE l_orderkey % 100 = 7"""

# New and deleted orders, as in the specification's refresh functions, and updates to every table.
CHANGES = """
    INSERT INTO orders SELECT o_orderkey + 1000000, o_custkey + 1, o_orderstatus, o_totalprice + 1,
        o_orderdate + 20, o_orderpriority, o_clerk, o_shippriority, o_comment
        FROM orders WHERE o_orderkey % 31 = 1;
    INSERT INTO lineitem SELECT l_orderkey + 1000000, l_partkey, l_suppkey, l_linenumber,
        l_quantity, l_extendedprice + 1, l_discount, l_tax, l_returnflag, l_linestatus,
        l_shipdate + 20, l_commitdate + 20, l_receiptdate + 20, l_shipinstruct, l_shipmode
        FROM lineitem WHERE l_orderkey % 31 = 1;
    DELETE FROM lineitem WHERE l_orderkey % 13 = 2;
    DELETE FROM orders WHERE o_orderkey % 13 = 2;
    UPDATE lineitem SET l_discount = 0.06, l_quantity = 12 WHERE l_partkey % 40 = 0
        AND l_linenumber > 1;
    UPDATE orders SET o_orderpriority = '2-HIGH', o_custkey = o_custkey + 3
        WHERE o_orderkey % 17 = 3;
    UPDATE customer SET c_mktsegment = 'BUILDING', c_nationkey = 7, c_acctbal = c_acctbal + 900
        WHERE c_custkey % 9 = 0;
    DELETE FROM customer WHERE c_custkey % 23 = 0;
    UPDATE supplier SET s_nationkey = 3, s_comment = '' WHERE s_suppkey IN (2, 11, 21);
    UPDATE supplier SET s_name = lower(s_name) WHERE s_suppkey % 2 = 1;
    UPDATE part SET p_type = 'PROMO PLATED BRASS', p_size = 15 WHERE p_partkey % 29 = 0;
    UPDATE partsupp SET ps_supplycost = ps_supplycost / 2 WHERE ps_partkey % 7 = ps_suppkey % 7;
    UPDATE nation SET n_regionkey = 2 WHERE n_name = 'BRAZIL';
    UPDATE region SET r_comment = NULL"""


@pytest.fixture
def sources(postgres, tmp_path):
    tpch.load(postgres, tmp_path / "tpch", SCALE)
    postgres.execute(FITTING)
    return "".join(
        f"CREATE TABLE {name} () WITH (connector = 'postgres', url = '{postgres.url}');"
        for name in tpch.TABLES
    )


def compare(pawl, postgres):
    """Gives PostgreSQL's answers."""
    answers = {number: postgres.copy_csv(query) for number, query in tpch.QUERIES.items()}
    for number, answer in answers.items():
        shown = pawl.query_csv(f"SELECT * FROM q{number}")
        assert sorted(shown.splitlines()) == sorted(answer.splitlines()), f"query {number}"
        assert answer.split("\n", 1)[1].strip(), f"query {number} tests nothing"
    return answers


def test_views_equal_postgres_after_the_load_and_after_changes(pawl, postgres, sources):
    views = [f"CREATE MATERIALIZED VIEW q{n} AS {query};" for n, query in tpch.QUERIES.items()]
    pawl.pipeline(sources + "".join(views))
    products = [
        plan.split()[2] for plan in pawl.check().stdout.split("\n\n") if "without a key" in plan
    ]
    assert products == ["q11", "q22"]  # each with the one row of a scalar subquery

    pawl.run_once()
    loaded = compare(pawl, postgres)
    postgres.execute(CHANGES)
    pawl.run_once()
    changed = compare(pawl, postgres)
    assert [number for number in loaded if loaded[number] == changed[number]] == []

    for number, query in tpch.QUERIES.items():
        assert pawl.query_csv(query) == changed[number], f"query {number}"
    pawl.verify()
