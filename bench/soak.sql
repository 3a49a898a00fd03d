-- Every kind of state here has an end: a retention, or a bound on the join's times.
CREATE TABLE clicks (id bigint, visitor text, page int, answers bigint, at timestamptz)
  WITH (connector = 'file', path = 'clicks/*.csv', event_time = 'at', max_delay = '2s');

CREATE MATERIALIZED VIEW visits WITH (retention = '10s', changelog_retention = '1MB') AS
  SELECT visitor, session(at, '5 seconds') AS began, count(*) AS clicks, max(page) AS deepest
  FROM clicks GROUP BY 1, 2;

CREATE MATERIALIZED VIEW pages
  WITH (emit = 'on_close', retention = '10s', changelog_retention = '1MB') AS
  SELECT page, date_bin('5 seconds', at, '2000-01-01') AS began, count(DISTINCT visitor) AS visitors
  FROM clicks GROUP BY 1, 2;

CREATE TABLE recent (
  began timestamptz, visitor text, clicks bigint OPTIONS (agg 'sum'), PRIMARY KEY (began, visitor)
) PARTITION BY LIST (began) WITH (
  merge_engine = 'aggregation', buckets = 4, partition_retention = '20s', changelog_retention = '1MB'
);
INSERT INTO recent SELECT date_bin('2 seconds', at, '2000-01-01'), visitor, 1 FROM clicks;

CREATE TABLE pairs () WITH (connector = 'file', path = 'pairs', format = 'csv', header = 'false');
INSERT INTO pairs SELECT b.id FROM clicks a JOIN clicks b
  ON b.answers = a.id AND b.at BETWEEN a.at AND a.at + interval '5 seconds';
