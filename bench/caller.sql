CREATE TABLE questions (n bigint, account text) WITH (connector = 'file', path = '${QUESTIONS}');

CREATE FUNCTION answer(n bigint) RETURNS bigint LANGUAGE http AS '${URL}';

CREATE TABLE answers (n bigint, answer bigint)
  WITH (handler = 'ask', input = 'questions', key = 'account', library = '${HANDLER}');
