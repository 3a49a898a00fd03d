/* How far a PostgreSQL source has got. Each table's saved position also holds that of the stream,
 * which all tables of the database share. An LSN is a place in the server's WAL. */
#pragma once

#include "connector/postgres/source/facts.h"

#define SLOT_NAME_BYTES 64

struct stream_position {
    char slot[SLOT_NAME_BYTES]; /* also names the publication; empty until it is set up */
    uint64_t system_id;
    uint64_t lsn; /* every transaction that committed before this is covered */
    /* The last of those. A server that does not send it again, when asked, has another history. */
    uint64_t anchor_lsn, anchor_time;
    uint64_t open_messages; /* how many of the next transaction's are covered too */

    uint64_t load_number; /* of the latest load; names its spool */
    bool is_spooling;
    uint64_t spool_end;
    bool owes_all_loaded;
};

/* The numbers are stored. Only one table at a time is between the first and the last. */
enum load_phase {
    PHASE_WAITING,   /* its changes are dropped, since its load will see them */
    PHASE_COPYING,   /* batches are read, and its changes spooled */
    PHASE_COPIED,    /* the last batch is in; the marker is on its way */
    PHASE_REPLAYING, /* the marker has come; the spool is read */
    PHASE_LIVE,
};

/* A zeroed position is that of a table that waits for its first load. */
struct table_position {
    enum load_phase phase;
    uint64_t start_lsn; /* the batches see all that committed before this */
    uint64_t rows, estimated_rows;
    /* The key of the last row that was read, as cells. Without a key, the snapshot of the copy. */
    struct buffer cursor;
    uint64_t replayed; /* a place in the spool */
    struct server_table table;
};

void table_position_write(const struct table_position *position, struct buffer *out);
void table_position_free(struct table_position *position);

struct saved_position {
    struct stream_position stream;
    uint64_t wal_bytes; /* that the slot held when that was last measured */
    uint64_t records;
    struct slice table; /* an encoded table position */
};

void saved_position_write(const struct saved_position *saved, struct buffer *out);
/* The bytes may be empty. Free the table's position even if this fails. */
MUST_CHECK bool saved_position_read(struct slice bytes, struct saved_position *saved,
                                    struct table_position *table, struct error *error);
