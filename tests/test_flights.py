"""Real input, from `pawl init` to an answer that DuckDB agrees with."""

import duckdb

from support.flights import extract_flights

DELAYS = """
    SELECT carrier, month, count(*) AS flights, count(arr_delay) AS arrived,
           sum(dep_delay) AS departure, sum(arr_delay) AS arrival,
           min(arr_delay) AS earliest, max(arr_delay) AS latest
    FROM flights GROUP BY carrier, month
"""
ORDER = " ORDER BY carrier, month"


def test_delays_by_carrier_and_month_equal_duckdb(pawl):
    path = extract_flights(pawl.folder)
    starter = pawl.command("init", path.name).stdout
    pawl.pipeline(starter)
    pawl.run_once()
    assert pawl.query("SELECT sum(records) FROM flights_summary") == [("336776",)]

    other = pawl.another("delays")
    (other.folder / path.name).symlink_to(path)
    other.pipeline(f"{starter}\nCREATE MATERIALIZED VIEW delays AS {DELAYS};")
    other.run_once()
    with duckdb.connect() as database:
        database.read_csv(str(path), na_values="NA").create_view("flights")
        expected = database.execute(DELAYS + ORDER).fetchall()
    assert len(expected) > 100
    assert other.query("SELECT * FROM delays" + ORDER) == [tuple(map(str, row)) for row in expected]
