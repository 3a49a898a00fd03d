"""Takes docs/monitoring.png, for `make screenshot`."""

import math
import random
import tempfile
import time
from pathlib import Path

from support.browser import chromium
from support.pawl import ROOT, Pawl
from support.web import Site

SECONDS = 45
WRITES_PER_SECOND = 10
PRICES = {"kettle": 39.90, "lamp": 24.50, "rug": 129.00, "stool": 45.00, "vase": 18.25}
STORES = {"Lisbon": "south", "Oslo": "north", "Riga": "north", "Turin": "south", "Lyon": "west"}
PIPELINE = """
    CREATE TABLE orders (store text, product text, amount numeric(12,2))
      WITH (connector = 'file', path = 'orders.csv');
    CREATE TABLE stores (store text, region text) WITH (connector = 'file', path = 'stores.csv');
    CREATE MATERIALIZED VIEW by_product AS
      SELECT product, count(*) AS orders, sum(amount) AS revenue FROM orders GROUP BY product;
    CREATE MATERIALIZED VIEW by_store AS
      SELECT store, count(*) AS orders, sum(amount) AS revenue FROM orders GROUP BY store;
    CREATE MATERIALIZED VIEW by_region AS
      SELECT region, count(*) AS stores, sum(revenue) AS revenue
      FROM by_store JOIN stores USING (store) GROUP BY region;
    CREATE TABLE report () WITH (connector = 'sqlite', path = 'report.db');
    INSERT INTO report SELECT * FROM by_region;
"""


def take_orders(pawl: Pawl) -> None:
    chance = random.Random(1)
    lines = [f"{store},{name},{price}\n" for store in STORES for name, price in PRICES.items()]
    for write in range(SECONDS * WRITES_PER_SECOND):
        count = 1500 + 500 * math.sin(write / 45) + chance.randrange(400)
        pawl.append("orders.csv", "".join(chance.choices(lines, k=int(count))))
        time.sleep(1 / WRITES_PER_SECOND)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Pawl(Path(folder)) as pawl, chromium() as browser:
        pawl.write("orders.csv", "store,product,amount\n")
        pawl.write(
            "stores.csv", "store,region\n" + "".join(f"{s},{r}\n" for s, r in STORES.items())
        )
        pawl.write("shop.sql", PIPELINE)
        browser.open(Site.of(pawl.spawn("run", "shop.sql", "--listen", "0")).url)
        take_orders(pawl)
        browser.screenshot(ROOT / "docs/monitoring.png")


if __name__ == "__main__":
    main()
