/* Foreign keys between copies. They wait in pawl.foreign_keys until both their tables are live. */
#pragma once

#include "connector/postgres/sink/session.h"
#include "connector/postgres/table_definition.h"

/* Remembers those that the source has for a table. */
MUST_CHECK bool foreign_keys_plan(struct session *session, const char *table,
                                  const struct table_definition *definition, struct error *error);
/* Drops and remembers those between this table and any live copy, as far as the role may. Sets the
 * flag if there were any. */
MUST_CHECK bool foreign_keys_set_aside(struct session *session, const char *table,
                                       bool *has_set_aside, struct error *error);
/* Adds all that can stop waiting. One that the server refuses is left out with a warning. If
 * `is_strict`, it comes back as NOT VALID with a warning, or else is an error. */
MUST_CHECK bool foreign_keys_add(struct session *session, bool is_strict, struct error *error);
/* Forgets all of the pipeline's. Those that were set aside come back as NOT VALID. */
MUST_CHECK bool foreign_keys_abandon(struct session *session, struct error *error);
