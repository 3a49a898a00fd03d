/* What must exist before a table can: schemas, extensions, collations, types and sequences. */
#pragma once

#include "connector/postgres/sink/session.h"
#include "connector/postgres/table_definition.h"

MUST_CHECK bool prerequisites_create_schema(struct session *session, const char *schema,
                                            struct error *error);
/* Creates those that are missing. One that the server refuses is a warning here, and an error only
 * for a column that needs it. */
MUST_CHECK bool prerequisites_create(struct session *session,
                                     const struct table_definition *definition,
                                     struct error *error);
