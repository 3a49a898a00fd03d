-- make examples && CLICKS=$PWD/clicks.csv HANDLERS=$PWD/build build/pawl run examples/sessions.sql
CREATE TABLE clicks (visitor text NOT NULL, at timestamptz NOT NULL)
  WITH (connector = 'file', path = '${CLICKS}', event_time = 'at', max_delay = '1min');

CREATE TABLE sessions (visitor text, first_click timestamptz, last_click timestamptz, clicks int)
  WITH (handler = 'sessions', input = 'clicks', key = 'visitor', library = '${HANDLERS}/sessions.so');

CREATE MATERIALIZED VIEW daily AS
  SELECT first_click::date AS day, count(*) AS sessions, avg(last_click - first_click) AS length
  FROM sessions GROUP BY 1;
