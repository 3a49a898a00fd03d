/* What a source server's catalog says about its tables. All memory is the arena's. */
#pragma once

#include "connector/postgres/connection.h"

struct listed_table {
    const char *oid;
    const char *schema, *name;
    const char *sql_name; /* with its schema, and quoted where SQL needs that */
    bool is_unlogged;     /* so its changes cannot be followed */
};

struct table_list {
    struct listed_table *tables;
    size_t count;
};

/* The tables of all schemas but the system's and "pawl", by schema and name. Partitions, and tables
 * that belong to an extension, are left out. */
MUST_CHECK bool catalog_list_tables(struct postgres *postgres, struct arena *arena,
                                    struct table_list *list, struct error *error);

/* Finds a table by its name as SQL would write it, or else by its exact name. */
MUST_CHECK bool catalog_find_table(struct postgres *postgres, const char *name, struct arena *arena,
                                   struct listed_table *table, struct error *error);

/* Appends the table's columns and key as they stand in a pipeline's CREATE TABLE, with the
 * separator between them. A type that Pawl does not compute on is text. Generated columns are left
 * out. */
MUST_CHECK bool catalog_put_columns(struct postgres *postgres, const char *oid,
                                    const char *separator, struct buffer *sql, struct error *error);
