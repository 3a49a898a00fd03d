"""The reference job as one DuckDB query: duckdb_totals.py ORDERS.jsonl TOTALS.csv

Prints the query's seconds and the peak megabytes, both taken before the answer is written.
"""

import resource
import sys
import time

import duckdb

QUERY = """
CREATE TABLE totals AS
SELECT account, count(*) AS orders, sum(amount) AS revenue, max(amount) AS largest
FROM read_json(?, format = 'newline_delimited', columns = {
  id: 'bigint', ts: 'timestamp', account: 'text', region: 'text', status: 'text',
  amount: 'decimal(12,2)', quantity: 'int', coupon: 'text'
})
WHERE status = 'paid' GROUP BY account
"""

if __name__ == "__main__":
    orders, totals = sys.argv[1:]
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        database.execute(QUERY, [orders])
        seconds = time.perf_counter() - start
        print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
        database.table("totals").write_csv(totals, header=True)
