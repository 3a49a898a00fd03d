/* The source of all tables that a pipeline follows in one PostgreSQL database. It loads each table,
 * and follows their changes through one replication slot, so a transaction stays whole.
 *
 * Its own threads do the work, and reconnect by themselves. They hand over parcels of events, and
 * the tables' positions move only as those are taken. All calls are for one thread. */
#pragma once

#include "base/bell.h"
#include "connector/connector.h"
#include "format/event.h"

/* Judges the options, and touches nothing. Errors are ERROR_INVALID. */
MUST_CHECK bool postgres_source_check(const struct relation *relation, struct error *error);
/* Asks the server for the columns and key of the source's table, as CREATE TABLE lists them. */
MUST_CHECK bool postgres_source_describe(const struct relation *relation, struct buffer *columns,
                                         struct error *error);

struct captured_table {
    const struct relation *relation;
    struct slice position; /* empty at first */
};

struct postgres_source_config {
    const struct captured_table
        *tables; /* all with the same url; an event's table is an index here */
    size_t table_count;
    const char *spool_folder; /* the source's own */
    struct owner owner;
    bool once;               /* load, read the changes up to then, and no more */
    const struct bell *bell; /* rings when there is a parcel, or the health has changed */
};

struct postgres_source;

/* The relations, the folder and the bell must outlive the source. */
MUST_CHECK struct postgres_source *postgres_source_open(const struct postgres_source_config *config,
                                                        struct error *error);
void postgres_source_close(struct postgres_source *source);

/* Gives the next parcel's events, which may be none, or false if there is no parcel. They are valid
 * until the next call. A mirror's sweep is never followed by an event of its table in one parcel.
 */
bool postgres_source_take(struct postgres_source *source, struct slice *events);
/* Whether the parcels so far end in the middle of a source transaction. */
bool postgres_source_is_inside_transaction(const struct postgres_source *source);

/* Appends a table's position after the parcels so far, and gives the rows and changes up to there.
 */
uint64_t postgres_source_save(struct postgres_source *source, size_t table,
                              struct buffer *position);
/* A checkpoint has captured the positions; and that checkpoint is now durable. */
void postgres_source_mark(struct postgres_source *source);
void postgres_source_acknowledge(struct postgres_source *source, bool keeps_spools);

/* What can hold a source up. ERROR_IO may pass by itself, and any other kind needs the user. */
enum source_trouble {
    TROUBLE_STREAM, /* no changes flow */
    TROUBLE_LOAD,   /* the load that is under way does not move */
    TROUBLE_TABLE,  /* a table has changed in a way that no event tells */
    TROUBLE_NOTICE, /* nothing is held up, but the user should know */
    TROUBLE_COUNT,
};

struct postgres_health {
    struct error troubles[TROUBLE_COUNT]; /* ERROR_NONE where there is none */
    bool has_begun;    /* this run or an earlier one has got through the set-up */
    bool is_checked;   /* this run has compared the positions with the server */
    bool is_lost;      /* changes are missing, so every table must be loaded again */
    bool is_exhausted; /* under `once`: no parcel will come */
};

void postgres_source_health(struct postgres_source *source, struct postgres_health *health);

/* What a saved position says. */
struct capture_status {
    char slot[64];      /* empty until there is one */
    uint64_t system_id; /* of its server */
    uint64_t lsn, wal_bytes;
    uint64_t rows, estimated_rows;
    bool is_loaded;
};

MUST_CHECK bool postgres_position_describe(struct slice position, struct capture_status *status,
                                           struct error *error);
/* Also reads what the position needs of its spool. */
MUST_CHECK bool postgres_position_verify(struct slice position, const char *spool_folder,
                                         struct error *error);
/* Changes a position, which may be empty, so that its table is loaded again. */
MUST_CHECK bool postgres_position_reload(struct buffer *position, struct error *error);

/* Fails with what would keep the tables from being followed. Changes nothing. */
MUST_CHECK bool postgres_source_preflight(const struct postgres_source_config *config,
                                          struct error *error);
/* Sets the server's id, and the name that the slot has or would have there. */
MUST_CHECK bool postgres_source_identify(const struct relation *relation, struct owner owner,
                                         struct capture_status *status, struct error *error);
/* Removes the slot and the publication from the source's database. Appends a line for each, and
 * without `for_real` does only that. */
MUST_CHECK bool postgres_source_drop(const struct relation *relation, struct owner owner,
                                     bool for_real, struct buffer *report, struct error *error);
