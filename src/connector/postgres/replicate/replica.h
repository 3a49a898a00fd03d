/* A replica: the copy of a PostgreSQL database's tables that `pawl replicate` keeps. It is run as
 * an ordinary pipeline; this folder writes that, and does what comes before and after it. */
#pragma once

#include "base/file.h"
#include "connector/postgres/catalog.h"

struct replica_table {
    const char *source, *sink; /* the names of its two relations */
    const char *sql_name;      /* on the source */
    const char *target_name;   /* as the sink's `table` option */
    const char *oid;           /* on the source; NULL if that could not be asked */
};

struct replica_tables {
    struct replica_table *tables;
    size_t count;
};

struct replica {
    struct arena arena;
    const char *source_url;
    const char *target; /* a URL, or the full path of a SQLite file */
    bool is_sqlite;
    struct name_list wanted; /* as the user spelled them; none means all */
    struct replica_tables chosen;
    void (*log)(void *context, bool is_warning, const char *message, const char *hint);
    void *log_context;
};

/* replica.c */

/* Judges the addresses, and touches nothing. Free the replica even if this fails. */
MUST_CHECK bool replica_init(struct replica *replica, const char *source_url,
                             const char *target_url, struct error *error);
void replica_free(struct replica *replica);
/* Takes names with commas between them. */
MUST_CHECK bool replica_want(struct replica *replica, const char *names, struct error *error);

MUST_CHECK bool replica_connect(const char *url, struct postgres *postgres, struct error *error);
/* Fails as ERROR_INVALID if the target is the source's database, or as connecting did. */
MUST_CHECK bool replica_check_target(const struct replica *replica, struct postgres *source,
                                     struct error *error);

void replica_note(const struct replica *replica, bool is_warning, const char *hint,
                  const char *format, ...) PRINTF_LIKE(4);
/* The chosen tables' oids as the text of an array. NULL if memory runs out. */
MUST_CHECK const char *replica_oids(struct replica *replica);

/* choice.c */

/* The tables of the pipeline in a state directory. Fails unless that is a replica like this one. */
MUST_CHECK bool replica_recall(struct replica *replica, const struct pipeline_plan *stored,
                               struct replica_tables *known, struct error *error);
/* Chooses from the source's catalog. A table that is known keeps its names. */
MUST_CHECK bool replica_choose(struct replica *replica, struct postgres *source,
                               struct replica_tables known, struct error *error);
/* For when the source is down: chooses the known tables, unless others are wanted. */
bool replica_choose_known(struct replica *replica, struct replica_tables known);
/* NULL if no table has a source of that name. */
const struct replica_table *replica_find(struct replica_tables list, const char *source);

/* text.c */

/* "schema.table", or its start and a hash if it is too long or ambiguous. May be NULL. */
MUST_CHECK const char *replica_relation_name(const char *prefix, const struct listed_table *table,
                                             struct arena *arena);
#define REPLICA_SINK_PREFIX "copy of "

/* Append a pipeline that is to be planned without variables. The second has just the addresses. */
void replica_put_pipeline(const struct replica *replica, struct buffer *sql);
void replica_put_addresses(const struct replica *replica, struct buffer *sql);
/* Appends the pipeline as a file would hold it, without passwords. */
MUST_CHECK bool replica_put_public_pipeline(struct replica *replica, struct buffer *sql,
                                            struct error *error);
/* A copy of a valid URL without its secrets. NULL if memory runs out. */
MUST_CHECK const char *replica_public_url(const char *url, struct arena *arena);
#define REPLICA_PASSWORD_COMMENT                                                                   \
    "-- No password is written here: PGPASSWORD or ~/.pgpass supplies it.\n"

/* omissions.c */

/* Logs what the source has that is not copied. */
MUST_CHECK bool replica_report_omissions(struct replica *replica, struct postgres *source,
                                         struct error *error);

/* sequences.c and counts.c, for a cut-over */

MUST_CHECK bool replica_set_sequences(struct replica *replica, struct error *error);
/* Appends a table of both sides' row counts. */
MUST_CHECK bool replica_count_rows(struct replica *replica, struct buffer *report,
                                   struct error *error);
