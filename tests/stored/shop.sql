-- Has each kind of keyed state, and each source and sink that needs no server.
SET workers = 2;
SET on_bad_record = 'skip';
SET checkpoint_interval = '1h';

CREATE FUNCTION f(x text) RETURNS text LANGUAGE http AS '${SERVICE}/f';

CREATE TABLE orders (id int, account text, amount numeric(8,2), note jsonb, at timestamptz)
  WITH (connector = 'file', path = 'orders/*.jsonl', event_time = 'at');
CREATE TABLE accounts (account text PRIMARY KEY, region text)
  WITH (connector = 'file', path = 'accounts.csv');
CREATE TABLE pushed (id int PRIMARY KEY) WITH (connector = 'app');

CREATE MATERIALIZED VIEW totals AS
  SELECT account, count(*), sum(amount), avg(id), min(at), max(note->>'tag') AS tag,
    sum(id::float8) AS floats, count(DISTINCT amount) AS prices, bool_or(id % 7 = 0),
    string_agg(id::text, ' ' ORDER BY id)
  FROM orders GROUP BY account;
CREATE MATERIALIZED VIEW regions AS
  SELECT region, count(id), max(amount) FROM orders FULL JOIN accounts USING (account) GROUP BY 1;
CREATE MATERIALIZED VIEW repeats AS
  SELECT a.id, b.id AS next FROM orders a JOIN orders b
    ON a.account = b.account AND b.at BETWEEN a.at + '1s' AND a.at + '40s';
CREATE MATERIALIZED VIEW best AS SELECT account, sum FROM totals ORDER BY sum DESC, account LIMIT 2;
CREATE MATERIALIZED VIEW strangers AS SELECT account FROM orders EXCEPT SELECT account FROM accounts;
CREATE MATERIALIZED VIEW minutes WITH (emit = 'on_close', retention = '3min') AS
  SELECT date_trunc('minute', at), sum(amount) FROM orders GROUP BY 1;
CREATE MATERIALIZED VIEW visits AS SELECT account, session(at, '30s'), count(*) FROM orders GROUP BY 1, 2;
CREATE MATERIALIZED VIEW loud AS SELECT id, f('order ' || id) FROM orders WHERE id % 10 = 0;

CREATE TABLE balances (
  odd boolean, account text, total numeric OPTIONS (agg 'sum'), note jsonb, PRIMARY KEY (odd, account)
) PARTITION BY LIST (odd) WITH (merge_engine = 'aggregation', buckets = 2);
INSERT INTO balances SELECT id % 2 = 1, account, amount, note FROM orders;

CREATE VIEW asks AS SELECT account AS k,
  'count;say #;at_second say+after' || id || ' ' || extract(epoch FROM at + '45s')::bigint AS orders, at
  FROM orders;
CREATE TABLE said (k text, said text)
  WITH (handler = 'obey', input = 'asks', key = 'k', library = '${HANDLERS}');

CREATE TABLE files () WITH (connector = 'file', path = 'out');
INSERT INTO files SELECT id FROM orders;
CREATE TABLE report () WITH (connector = 'sqlite', path = 'report.db');
INSERT INTO report SELECT id FROM orders;
