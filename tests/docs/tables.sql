-- What the manual's SQL reads without creating it. Each statement is one line.
CREATE TABLE orders (id bigint PRIMARY KEY, ts timestamptz, account text, customer_id bigint, status text, amount numeric(12,2)) WITH (connector = 'file', path = 'orders');
CREATE TABLE customers (id bigint PRIMARY KEY, country text, active boolean) WITH (connector = 'file', path = 'customers');
CREATE TABLE refunds (id bigint PRIMARY KEY, order_id bigint) WITH (connector = 'file', path = 'refunds');
CREATE TABLE payments (account text, amount numeric) WITH (connector = 'file', path = 'payments');
CREATE TABLE tickets (id bigint, subject text) WITH (connector = 'file', path = 'tickets');
CREATE TABLE views (id bigint, ad text, ts timestamptz) WITH (connector = 'file', path = 'views', event_time = 'ts');
CREATE TABLE clicks (view_id bigint, ts timestamptz) WITH (connector = 'file', path = 'clicks', event_time = 'ts');
CREATE TABLE logins (account text, ok boolean, at timestamptz) WITH (connector = 'file', path = 'logins', event_time = 'at');
CREATE FUNCTION page_someone(account text, tries bigint) RETURNS text LANGUAGE http AS 'http://127.0.0.1:8000/page';
