/* What a copy of a table needs beside its rows: types, defaults, indexes and constraints. The
 * source reads it from its catalog, and it travels to a PostgreSQL sink as the body of a load's
 * events. */
#pragma once

#include "connector/postgres/connection.h"

/* Appends the definition of the table with this oid, in a form with its own version. The connection
 * is in no transaction, and is left so. */
MUST_CHECK bool table_definition_fetch(struct postgres *postgres, const char *oid,
                                       struct buffer *out, struct error *error);
