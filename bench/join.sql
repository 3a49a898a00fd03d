CREATE TABLE customers (account text PRIMARY KEY, name text, country text, segment text)
  WITH (connector = 'file', path = '${CUSTOMERS}');

CREATE TABLE orders (
  id bigint, ts timestamp, account text, region text, status text,
  amount numeric(12,2), quantity int, coupon text
) WITH (connector = 'file', path = '${ORDERS}');

CREATE MATERIALIZED VIEW markets AS
  SELECT c.country, c.segment, count(*) AS orders, sum(o.amount) AS revenue
  FROM orders o JOIN customers c ON c.account = o.account
  GROUP BY c.country, c.segment;
