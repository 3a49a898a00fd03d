/* A table in the target that takes rows, as the target's catalog describes it. */
#pragma once

#include "connector/postgres/sink/table_name.h"

/* The most that an index can have. */
#define KEY_COLUMNS_MAX 32
/* The comment on a PRIMARY KEY that the sink has made for columns that may be NULL. */
#define PROVISIONAL_KEY_MARK "Pawl makes this a UNIQUE constraint if a key has a NULL"

struct destination_column {
    const char *name;      /* quoted */
    const char *type;      /* under any domain and without a length, so that no cast cuts a value */
    const char *full_type; /* with its length or scale */
    const char *declared_type; /* which may be a domain */
    const char *operand; /* the name cast to that type: a domain over an enum has no operators */
    const char *equals;  /* the operator */
    bool is_comparable;  /* by the type's own btree equality, which json and point do not have */
    bool is_enum;
    bool is_fixed; /* an identity that UPDATE may not set */
};

struct destination {
    const char *written;                /* as the shape names it */
    const char *full;                   /* as the user knows it */
    const char *into;                   /* that, or its staging table */
    const char *scope;                  /* `into` without tables that inherit from it */
    const char *column_list;            /* in parentheses */
    struct destination_column *columns; /* those of the shape */
    size_t column_count;
    const char **other_columns; /* the quoted names of those that only the target has */
    size_t other_column_count;
    size_t key[KEY_COLUMNS_MAX];
    size_t key_count;

    const char *provisional_key; /* the quoted name of that constraint of a result, or "" */

    bool is_copy;
    bool is_loading;
    bool has_key_index;
    bool has_other_unique; /* or an exclusion constraint */

    bool has_foreign_keys; /* to it or from it */

    /* These count only what fires for the sink's writes. */
    bool is_linked;     /* by a foreign key */
    bool is_referenced; /* by a foreign key */
    bool has_triggers;
    /* Lists of oids, each after a comma: the table's partitions or itself, and the same of the live
     * copies that foreign keys change when it changes. */
    const char *leaves, *followers;
};

/* Describes where the shape's rows go: its staging table if it has one. Memory is the arena's. */
MUST_CHECK bool destination_find(struct session *session, const struct row_shape *shape,
                                 struct arena *arena, struct destination *destination,
                                 struct error *error);
/* The same for the table itself, in scratch memory. */
MUST_CHECK bool destination_describe(struct session *session, const struct row_shape *shape,
                                     struct destination *destination, struct error *error);
/* Reads again what is not about its columns. */
MUST_CHECK bool destination_refresh(struct session *session, struct destination *destination,
                                    struct arena *arena, struct error *error);

MUST_CHECK bool destination_has_rows(struct session *session, const struct destination *destination,
                                     bool *has_rows, struct error *error);
/* For a load that would replace rows without the user's consent. Returns false. */
bool destination_refuse_rows(const struct session *session, const struct destination *destination,
                             struct error *error);

/* Gives the server's refusal of the table's rows a place and a hint. Returns false. */
bool destination_explain(const struct session *session, const struct destination *destination,
                         struct error *error);

/* The columns of the shape's key, quoted and in parentheses. */
const char *destination_key_list(struct session *session, const struct row_shape *shape);
