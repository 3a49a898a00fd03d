/* Turns a table's net changes into parts of a statement. */
#pragma once

#include "connector/postgres/sink/net.h"
#include "connector/postgres/sink/statement.h"

/* With `is_replacing`, every old row goes before any new one comes, so unique values may swap. */
MUST_CHECK bool net_sql_put_keyed(struct session *session, const struct net *net, bool is_replacing,
                                  struct statement *statement, struct error *error);
MUST_CHECK bool net_sql_put_keyless(struct session *session, const struct net *net,
                                    struct statement *statement, struct error *error);
