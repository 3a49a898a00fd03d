SET checkpoint_interval = '100ms';

CREATE TABLE readings (sensor int, degrees int) WITH (connector = 'app');

CREATE TABLE records (sensor int, degrees int)
  WITH (handler = 'records', input = 'readings', key = 'sensor');

CREATE MATERIALIZED VIEW summary AS SELECT count(*) AS readings, sum(degrees) FROM readings;
