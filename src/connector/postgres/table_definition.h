/* What a copy of a table needs beside its rows: types, defaults, indexes and constraints. The
 * source reads it from its catalog, and it travels to a PostgreSQL sink as the body of a load's
 * events:
 *
 *   definition   version (varint), then parts in an order in which they can be made
 *   part         kind (1 byte), and sized `schema`, `name`, `detail` and `sql` */
#pragma once

#include "connector/postgres/connection.h"

/* The letters are stored. A full name has its schema and is quoted; other names are bare. */
enum part_kind {
    PART_TABLE = 'T',        /* comes first; the detail is its origin, the SQL its PARTITION BY */
    PART_EXTENSION = 'E',    /* the SQL is a statement, as for the next four */
    PART_COLLATION = 'L',    /* a full name, as for the next three */
    PART_TYPE = 'Y',         /* without SQL if a statement cannot make it */
    PART_DOMAIN_RULE = 'R',  /* a default or a check of the type before it */
    PART_SEQUENCE = 'S',     /* the detail is the column that owns it */
    PART_COLUMN = 'C',       /* the SQL is its type, the detail its collation's full name */
    PART_NOT_NULL = 'N',     /* named by its column, as are the next three */
    PART_DEFAULT = 'D',      /* the SQL is an expression */
    PART_GENERATED = 'G',    /* the same; the detail is "STORED" or "VIRTUAL" */
    PART_IDENTITY = 'A',     /* the SQL stops inside its options; the detail names its sequence */
    PART_PARTITION = 'P',    /* a full name, and as the detail its parent's; the SQL is its bound */
    PART_CONSTRAINT = 'K',   /* if it can be a key, the detail has its columns, each between \1s */
    PART_UNIQUE_INDEX = 'U', /* the same detail; the SQL starts at USING */
    PART_INDEX = 'I',        /* the SQL starts at USING */
    PART_FOREIGN_KEY = 'F',  /* the SQL has a %s for the table whose origin is the detail */
};

/* What a part does not have is "". An origin names a table together with its database. */
struct definition_part {
    enum part_kind kind;
    const char *schema, *name, *detail, *sql;
};

struct table_definition {
    struct definition_part *parts;
    size_t count; /* at least 1 */
};

/* Appends the definition of the table with this oid, in a form with its own version. The connection
 * is in no transaction, and is left so. */
MUST_CHECK bool table_definition_fetch(struct postgres *postgres, const char *oid,
                                       struct buffer *out, struct error *error);

/* The definition's memory is the arena's. */
MUST_CHECK bool table_definition_read(struct slice bytes, struct arena *arena,
                                      struct table_definition *definition, struct error *error);

/* NULL if it has no such part. */
const struct definition_part *table_definition_find(const struct table_definition *definition,
                                                    enum part_kind kind, const char *name);
