CREATE TABLE questions (n bigint, account text) WITH (connector = 'file', path = '${QUESTIONS}');

CREATE FUNCTION answer(n bigint) RETURNS bigint LANGUAGE http AS '${URL}';

CREATE MATERIALIZED VIEW answers AS SELECT n, answer(n) AS answer FROM questions;
