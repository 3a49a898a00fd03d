-- A support agent that uses tools. Kill it at any moment, and it resumes in the middle of its loop.
--
--   export OPENAI_BASE_URL=http://127.0.0.1:8000/v1 OPENAI_API_KEY=... MODEL=...
--   export SHOP_URL=http://127.0.0.1:9000 QUESTIONS=$PWD/questions.csv HANDLERS=$PWD/build
--   make examples && build/pawl run examples/agent.sql
CREATE TABLE questions (customer text NOT NULL, question text NOT NULL)
  WITH (connector = 'file', path = '${QUESTIONS}');

CREATE FUNCTION chat(jsonb) RETURNS jsonb LANGUAGE http
  AS '${OPENAI_BASE_URL}/chat/completions'
  SET "header.authorization" = 'Bearer ${OPENAI_API_KEY}' SET timeout = '60s';

CREATE FUNCTION find_order(jsonb) RETURNS jsonb LANGUAGE http AS '${SHOP_URL}/find_order';

-- Looking twice does no harm, but paying twice does. So when the outcome of a refund is unknown,
-- Pawl asks the shop what became of it.
CREATE FUNCTION refund(jsonb) RETURNS jsonb LANGUAGE http AS '${SHOP_URL}/refund'
  SET reconcile_url = '${SHOP_URL}/refund/outcome';

CREATE VIEW tasks AS SELECT customer, question, '${MODEL}' AS model FROM questions;

-- One customer's questions are answered in order, and different customers' side by side.
CREATE TABLE answers (customer text, question text, answer text)
  WITH (handler = 'agent', input = 'tasks', key = 'customer', library = '${HANDLERS}/agent.so');
