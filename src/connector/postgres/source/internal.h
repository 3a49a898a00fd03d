/* What the parts of a PostgreSQL source share. There are three threads:
 *
 * - The stream's sets up the slot, decodes its changes, and reconciles: between transactions it
 *   looks at the one load that is under way, and does what its position calls for next.
 * - The loader's reads one table's batches. While it runs, it owns that table's position, and the
 *   stream only reads the position's `table`.
 * - The engine's takes their parcels from a queue, and keeps the positions as of those. */
#pragma once

#include "base/thread.h"
#include "connector/postgres/postgres_source.h"
#include "connector/postgres/source/position.h"
#include "store/log.h"

#define PARCEL_BYTES MIB
/* Messages come one by one, and passing each on at once would cost more than decoding it. */
#define GATHER_MS 2
/* A wait for other sessions becomes a problem after this long. */
#define WAIT_PATIENCE_MS 2000
#define KEY_FILTER_BITS ((size_t)1 << 18)

struct parcel {
    struct parcel *next;
    struct buffer events;
    struct buffer positions; /* for each table that has moved: its index, and its sized position */
    bool is_loaders;         /* else it also has the stream's position */
    struct stream_position stream;
    uint64_t line_count;
};

struct source_table {
    const struct relation *relation;
    struct table_position position;

    /* The stream's. */
    uint32_t found_oid;    /* of the table that has its name, at the last set-up */
    uint64_t version;      /* rises when its columns or leaves change */
    bool has_sent_shape;   /* since then */
    bool has_moved;        /* since the last parcel */
    struct error *trouble; /* or NULL */

    /* The engine's. */
    struct buffer taken;
    uint64_t records;
};

struct loader {
    struct thread thread;
    struct source_table *table;
    struct postgres postgres; /* kept from one table to the next */
    atomic_bool stopping, is_done;
    _Atomic int64_t asked_ms; /* since when it has been waiting for rows, or 0 */
    struct error error;       /* why it is done; ERROR_NONE after the last batch */
    int64_t started_ms, retry_at_ms, retry_pause_ms;
};

/* The transaction that is being decoded. */
struct transaction {
    bool is_open;
    bool is_repeated; /* it is the anchor */
    bool has_events, has_marker;
    uint32_t xid;
    uint64_t lsn, time;
    uint64_t messages;
};

/* What tells the end of a load, or of a run under `once`. */
struct marker {
    uint64_t id; /* 0 if none is on its way */
    bool has_arrived;
    /* Values of a loading table were read again after it was written, so a later one is needed. */
    bool is_outdated;
    /* The keys that were read again since this marker, and since the one before. Until a first one
     * has arrived, any row may lack a value. */
    bool trusts_filters;
    uint64_t filters[2][KEY_FILTER_BITS / 64];
};

struct postgres_source {
    struct postgres_source_config config;
    const char *url;
    struct source_table *tables;
    struct thread thread;
    atomic_bool stopping;
    struct loader loader;

    /* The stream's. */
    struct postgres control, replication;
    struct stream_position position; /* after the last whole transaction or parcel */
    struct transaction transaction;
    struct buffer snapshot; /* a recent one, as text */
    int64_t snapshot_ms;
    struct buffer remotes;                  /* of struct remote_table, by oid */
    struct buffer before, row;              /* the change that is being decoded */
    struct buffer events, spooled;          /* for the next parcel */
    size_t settled_events, settled_spooled; /* how much of those `position` covers */
    uint64_t sent_lsn;                      /* in the last parcel */
    int64_t sent_ms, replied_ms, measured_ms, watched_ms, listed_ms;
    uint64_t replied_lsn;
    uint64_t verified_lsn; /* how far this connection has agreed with the position */
    struct log_writer spool;
    struct source_table *loading;
    bool expects_anchor, has_moved_tables;
    bool has_streamed, is_finished;
    bool is_flowing, is_on_probation;
    enum load_phase loading_phase; /* the stream's own copy, which lags the loader's */
    size_t next_waiting, next_watched;
    struct marker marker;
    struct buffer definition; /* the last that was read */
    int64_t defined_ms;       /* when, if that was at the start of the current load; else 0 */
    int64_t trusted_at_ms;    /* when this connection counts as flowing */

    /* For any thread. */
    _Atomic uint64_t acknowledged_lsn, wal_bytes;
    _Atomic int64_t heard_ms; /* when the server last answered, or 0 if nothing is asked of it */

    struct monitor monitor; /* guards these */
    struct parcel *first, *last;
    size_t queued_bytes[2]; /* by is_loaders */
    struct postgres_health health;

    /* The engine's. */
    struct parcel *taken;
    struct stream_position taken_stream, marked;
    uint64_t swept_load;
};

static inline size_t source_index(const struct postgres_source *source,
                                  const struct source_table *table)
{
    return (size_t)(table - source->tables);
}

/* Until the loader has been joined, only the stream's copy of its table's phase may be read. */
static inline enum load_phase source_phase(const struct postgres_source *source,
                                           const struct source_table *table)
{
    return table == source->loading ? source->loading_phase : table->position.phase;
}

/* source.c */

/* Whether no table has a row that depends on the slot. */
bool source_is_fresh(const struct postgres_source *source);
/* Waits a moment at most for room in the queue. */
bool source_await_room(struct postgres_source *source, bool is_loaders);
/* Takes over the parcel's buffers, unless it fails. */
MUST_CHECK bool source_send(struct postgres_source *source, struct parcel *parcel,
                            struct error *error);
void parcel_add_position(struct parcel *parcel, size_t index,
                         const struct table_position *position);
/* NULL clears it. */
void source_report(struct postgres_source *source, enum source_trouble trouble,
                   const struct error *cause);
MUST_CHECK bool source_connect(const struct postgres_source *source, struct postgres *postgres,
                               const atomic_bool *stopping, bool is_replication,
                               struct error *error);
/* By its `table` option, or else by its own name. */
MUST_CHECK bool source_find_table(struct postgres *postgres, const struct relation *relation,
                                  uint32_t *oid, struct error *error);

/* parcel.c */

/* Adds an event to the next parcel, after its table's shape if that is due. */
void stream_add(struct postgres_source *source, struct source_table *table, struct event event);
void stream_note_moved(struct postgres_source *source, struct source_table *table);
/* The position covers all that was decoded so far. */
void stream_settle(struct postgres_source *source);
/* Settles, and sends a parcel. */
MUST_CHECK bool stream_flush(struct postgres_source *source, struct error *error);
MUST_CHECK bool stream_flush_if_due(struct postgres_source *source, int64_t now_ms,
                                    struct error *error);
/* Sends what is settled, without waiting for room. */
MUST_CHECK bool stream_send(struct postgres_source *source, struct error *error);

/* stream.c */

void *stream_run(void *argument);
/* Keeps the server informed. Call it often during any wait. */
MUST_CHECK bool stream_tend(struct postgres_source *source, struct error *error);
/* Returns once other sessions see the transaction that is being decoded. */
MUST_CHECK bool stream_await_visible(struct postgres_source *source, struct error *error);
/* An ERROR_DAMAGED, for changes that can no longer be had. */
bool stream_fail_lost(const struct postgres_source *source, const char *cause, struct error *error);
bool stream_fail_garbled(const struct postgres_source *source, struct error *error);

/* pgoutput.c */

MUST_CHECK bool pgoutput_decode(struct postgres_source *source, struct slice message,
                                struct error *error);

/* setup.c */

/* Checks the server, makes what is missing there, and gives the LSN from which to stream. */
MUST_CHECK bool setup_run(struct postgres_source *source, uint64_t *start_lsn, struct error *error);

/* columns.c */

/* Narrows the facts to the columns that the pipeline needs, and checks them against it. */
MUST_CHECK bool columns_choose(const struct relation *relation, struct table_facts *facts,
                               struct error *error);
/* Makes that the table of a position. */
MUST_CHECK bool columns_keep(const struct server_table *table, struct table_position *position,
                             struct error *error);

/* schema.c */

/* Compares a table with the server's catalog. Follows what can be followed, and sets or clears the
 * table's trouble. */
MUST_CHECK bool schema_check(struct postgres_source *source, struct source_table *table,
                             struct error *error);
/* An ERROR_DATA for a change to a table that cannot be followed, with the remedy. */
bool schema_fail(const struct source_table *table, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);
/* Checks one table, if that is due, and now and then looks for new ones. */
MUST_CHECK bool schema_watch(struct postgres_source *source, struct error *error);

/* reconcile.c */

/* One pass, which costs the same however large the load is. No transaction may be open. */
MUST_CHECK bool reconcile(struct postgres_source *source, struct error *error);
/* Reads the table's definition, if it has a copy that needs one. */
MUST_CHECK bool reconcile_define(struct postgres_source *source, const struct source_table *table,
                                 struct error *error);
/* Adds an event whose body is that. */
void reconcile_add_defined(struct postgres_source *source, struct source_table *table,
                           enum event_kind kind);

/* loader.c */

MUST_CHECK bool loader_start(struct postgres_source *source, struct source_table *table,
                             struct error *error);
/* Does nothing if it is not running. */
void loader_stop(struct postgres_source *source);
/* Appends "SELECT columns FROM table". */
void loader_put_select(const struct server_table *table, struct buffer *sql);
/* Appends a comparison of the key with its cells, which the server makes in the key's order. */
void loader_put_key_test(const struct row_shape *shape, const char *comparison,
                         const struct cell *key, struct buffer *sql);

/* spool.c */

/* Adds a change of the loading table. */
MUST_CHECK bool spool_add(struct postgres_source *source, struct event event, struct error *error);
/* Makes what was added durable. */
MUST_CHECK bool spool_write(struct postgres_source *source, struct error *error);
MUST_CHECK bool spool_replay(struct postgres_source *source, struct error *error);
/* For the engine's thread: removes the spools that a durable position no longer needs. */
void spool_sweep(struct postgres_source *source, const struct stream_position *durable);

/* A snapshot is "xmin:xmax:running,running,...", with ids that do not wrap around. */
bool snapshot_sees(const char *snapshot, uint32_t xid);
