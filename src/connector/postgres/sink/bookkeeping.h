/* What the sink remembers in the target, in the schema "pawl". All of it changes only inside a
 * delivery's transaction. The ledger's `format` is the version of all three tables.
 *
 *   ledger         the last batch that each outbox of a pipeline has delivered
 *   copies         the tables that a pipeline copies, and how far their loads are
 *   foreign_keys   those that wait to be added, because they are new or have been set aside
 *
 * An advisory lock on the ledger's key shuts other writers out. */
#pragma once

#include "connector/postgres/sink/session.h"

/* Takes the lock for as long as the session lasts, and creates what is missing. */
MUST_CHECK bool bookkeeping_open(struct session *session, struct error *error);
MUST_CHECK bool bookkeeping_read_ledger(struct session *session, struct batch_id *ledger,
                                        struct error *error);
MUST_CHECK bool bookkeeping_move_ledger(struct session *session, struct batch_id from,
                                        struct batch_id to, struct error *error);
/* As a sink's `drop`. */
MUST_CHECK bool bookkeeping_drop(struct session *session, bool for_real, struct buffer *report,
                                 struct error *error);
