CREATE TABLE orders (
  id bigint, ts timestamp, account text, region text, status text,
  amount numeric(12,2), quantity int, coupon text
) WITH (connector = 'kafka', brokers = '${BROKERS}', topic = '${ORDERS}');

CREATE TABLE totals () WITH (connector = 'kafka', brokers = '${BROKERS}', topic = '${TOTALS}');

INSERT INTO totals
  SELECT account, count(*) AS orders, sum(amount) AS revenue, max(amount) AS largest
  FROM orders WHERE status = 'paid' GROUP BY account;
