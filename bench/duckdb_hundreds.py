"""What counter.c should emit for a file of orders: how many rows, and the sum of their counts."""

import sys

import duckdb

QUERY = """
SELECT sum(n), sum(50 * n * (n + 1)) FROM (
  SELECT count(*) // 100 AS n FROM read_json(?, columns = {account: 'text'}) GROUP BY account)
"""

duckdb.execute("SET enable_progress_bar = false")
print(*duckdb.execute(QUERY, sys.argv[1:]).fetchall()[0], sep=",")
