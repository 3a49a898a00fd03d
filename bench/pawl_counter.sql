CREATE TABLE orders (
  id bigint, ts timestamp, account text, region text, status text,
  amount numeric(12,2), quantity int, coupon text
) WITH (connector = 'file', path = '${ORDERS}');

CREATE VIEW accounts AS SELECT account FROM orders;

CREATE TABLE hundreds (account text, orders bigint)
  WITH (handler = 'count', input = 'accounts', key = 'account');
