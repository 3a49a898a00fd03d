/* The tables that the stream has described, and how their changes map to the source's tables.
 * Partitions are published under their own names, since through their root the server would hide a
 * TRUNCATE of one. */
#pragma once

#include "connector/postgres/source/internal.h"

/* How one of the server's tables feeds one source table. */
struct binding {
    struct source_table *table;
    uint64_t version; /* of the table, when `places` was worked out */
    size_t *places;   /* by the table's column: its cell in a message, or NO_COLUMN */
    struct leaf *leaf;
};

/* A table as the server last described it. */
struct remote_table {
    struct arena memory;
    uint32_t oid;
    struct row_shape shape; /* just the names */
    struct column_identity *identities;
    struct cell *old_cells, *cells;
    struct binding *bindings; /* NULL until its first change */
    size_t binding_count;
};

/* Takes a Relation message. */
MUST_CHECK bool remote_describe(struct postgres_source *source, struct reader *message,
                                struct error *error);
/* The table, with its bindings. It is valid until the next is described. */
MUST_CHECK struct remote_table *remote_find(struct postgres_source *source, uint32_t oid,
                                            struct error *error);
/* Makes a binding ready for a change. That is not wanted if a load has seen it, or will. */
MUST_CHECK bool remote_prepare(struct postgres_source *source, struct remote_table *remote,
                               struct binding *binding, bool *is_wanted, struct error *error);
/* The server describes its tables anew on each connection. */
void remote_forget_all(struct postgres_source *source);
