/* The name of a table in the target. */
#pragma once

#include "connector/postgres/sink/session.h"

/* PostgreSQL cuts names off at 63 bytes. */
struct written_name {
    char schema[64]; /* may be "" */
    char name[64];
};

/* Reads a name as SQL would write it, with or without its schema. */
MUST_CHECK bool table_name_parse(const char *text, struct written_name *written);

/* In scratch memory. */
struct table_name {
    const char *schema, *name;
    const char *full; /* with its schema, and quoted where SQL needs that */
    const char *oid;  /* "" if there is no such table */
};

/* A name without a schema is looked for along the search path, and else belongs at its start. */
MUST_CHECK bool table_name_resolve(struct session *session, const char *text,
                                   struct table_name *name, struct error *error);
