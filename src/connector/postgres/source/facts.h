/* A source table as the server has it now, and as Pawl has been following it. */
#pragma once

#include "connector/postgres/connection.h"
#include "format/event.h"

/* What tells a column from a later one with its name. */
struct column_identity {
    int32_t number;
    uint32_t type;
    int32_t modifier;
    /* The transaction that last altered it. It is 0 while the column has a `fill`, which any
     * rewrite of the table clears. */
    uint32_t altered_by;
};

/* A table that holds rows: the table itself, or one of its partitions. */
struct leaf {
    uint32_t oid;
    uint32_t file;       /* changes when its rows are rewritten */
    uint64_t attachment; /* changes when it is attached again */
    bool has_rows;       /* it was there at the load, or has had a change since */
};

/* A zeroed table is empty. */
struct server_table {
    struct arena memory;
    uint32_t oid;
    uint64_t listing; /* changes when it leaves the publication, even for a moment */
    struct row_shape shape;
    struct column_identity *identities; /* by column */
    size_t loaded_columns;              /* those after these were added later */
    struct leaf *leaves;
    size_t leaf_count;
};

void server_table_write(const struct server_table *table, struct buffer *out);
/* Replaces what the table held. */
MUST_CHECK bool server_table_read(struct reader *reader, struct server_table *table,
                                  struct error *error);
/* NULL if it has none with that oid. */
struct leaf *server_table_leaf(const struct server_table *table, uint32_t oid);

struct table_facts {
    struct server_table
        table; /* with all columns that are not generated; its oid is 0 if it is gone */
    uint64_t estimated_rows;
    const char
        *unlisted; /* what the publication lacks of it, as ADD TABLE lists that; may be empty */
    /* Why this role cannot follow it without harm, and the statement that fixes
     * that. Both are NULL if nothing is wrong. */
    const char *defect, *fix;
};

/* Takes no lock on the table. Free the facts even if this fails. */
MUST_CHECK bool facts_fetch(struct postgres *postgres, uint32_t oid, const char *publication,
                            struct table_facts *facts, struct error *error);
void facts_free(struct table_facts *facts);

struct number_text {
    char text[24];
};
struct number_text number_text_of(uint64_t number);
