-- Labels support tickets through an OpenAI-compatible chat endpoint. Each ticket is asked about
-- once: after a crash, the answers that were recorded are used again.
--
--   export OPENAI_BASE_URL=http://127.0.0.1:8000/v1 OPENAI_API_KEY=... MODEL=...
--   TICKETS=$PWD/tickets.csv build/pawl run examples/tickets.sql
CREATE TABLE tickets (id bigint PRIMARY KEY, subject text NOT NULL, status text NOT NULL)
  WITH (connector = 'file', path = '${TICKETS}');

-- A single unnamed jsonb argument is the whole body.
CREATE FUNCTION chat(jsonb) RETURNS jsonb LANGUAGE http
  AS '${OPENAI_BASE_URL}/chat/completions'
  SET "header.authorization" = 'Bearer ${OPENAI_API_KEY}'
  SET timeout = '60s' SET concurrency = 8 SET rate_limit = '3000/min';

-- A ticket whose status changes keeps its answer. One whose subject changes is asked about again.
CREATE MATERIALIZED VIEW answers AS
  SELECT id, status, chat(jsonb_build_object(
    'model', '${MODEL}',
    'messages', jsonb_build_array(
      jsonb_build_object('role', 'system', 'content',
        'Label the support ticket. Answer with one word: billing, bug, feature or other.'),
      jsonb_build_object('role', 'user', 'content', subject))
  )) #>> '{choices,0,message,content}' AS answer
  FROM tickets;

-- A model does not always keep to the form that it was asked for.
CREATE VIEW labelled AS
  SELECT id, status, coalesce(substring(lower(answer) FROM 'billing|bug|feature'), 'other') AS label
  FROM answers;

CREATE MATERIALIZED VIEW backlog AS
  SELECT label, count(*) AS tickets FROM labelled WHERE status = 'open' GROUP BY label;
