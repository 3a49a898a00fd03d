/* Creates tables and columns in the target, and what they need. Whatever rows can do without is
 * left out with a warning if the server refuses it. */
#pragma once

#include "connector/postgres/sink/table_name.h"
#include "connector/postgres/table_definition.h"

/* A copied table at one of the events of its load. */
struct table_copy {
    struct session *session;
    const struct row_shape *shape;
    uint64_t sink; /* the event's `table` */
    struct table_definition definition;
    struct table_name name;
    bool replaces_rows; /* a forced load begins, so the values of the old rows do not matter */
};

/* Only a table that is named as in the source takes the names of its indexes and partitions. */
static inline bool table_copy_is_renamed(const struct table_copy *copy)
{
    return strcmp(copy->name.schema, copy->definition.parts[0].schema) != 0 ||
           strcmp(copy->name.name, copy->definition.parts[0].name) != 0;
}

/* Creates a copy without indexes and constraints. */
MUST_CHECK bool schema_create_copy(const struct table_copy *copy, struct error *error);
/* Gives a table the shape's columns that it lacks. A staging table gets only their values. */
MUST_CHECK bool schema_add_columns(const struct table_copy *copy, const char *table,
                                   bool is_staging, struct error *error);
/* Of the shape's columns from the `first` on, gives those that the user has added ahead of the
 * source their `fill`. */
MUST_CHECK bool schema_fill_early_columns(const struct table_copy *copy, size_t first,
                                          struct error *error);

/* Gives the server's refusal to create or extend a table a place and a hint. Returns false. */
bool schema_explain(struct session *session, const struct table_name *name, struct error *error);
