-- make examples && PAYMENTS=$PWD/payments.csv HANDLERS=$PWD/build build/pawl run examples/fraud.sql
CREATE TABLE payments (account text NOT NULL, amount numeric(12,2) NOT NULL)
  WITH (connector = 'file', path = '${PAYMENTS}');

CREATE TABLE alerts (account text, amount numeric(12,2))
  WITH (handler = 'fraud', input = 'payments', key = 'account', library = '${HANDLERS}/fraud.so');
