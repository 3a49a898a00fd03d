/* The stream's thread: the replication protocol, and connecting again after a failure. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "connector/postgres/source/remote.h"
#include "connector/postgres/source/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define RETRY_MIN_MS 50
#define RETRY_MAX_MS 2000
#define IDLE_MS 20
#define REPLY_INTERVAL_MS 5000
#define MEASURE_INTERVAL_MS 500
#define DEAD_AFTER_MS 45000
#define PARTING_MS 1000
#define PROBATION_MS 1000
/* Transaction ids wrap around, so an old snapshot says nothing. */
#define SNAPSHOT_USE_MS 10000

static struct number_text lsn_text_of(uint64_t lsn)
{
    struct number_text text;
    (void)snprintf(text.text, sizeof text.text, "%" PRIX64 "/%" PRIX64, lsn >> 32,
                   lsn & UINT32_MAX);
    return text;
}

bool stream_fail_lost(const struct postgres_source *source, const char *cause, struct error *error)
{
    error_set(error, ERROR_DAMAGED, "%s: changes cannot be followed any further: %s",
              source->control.name, cause);
    return FAIL_HINT(error,
                     "bring back the server and the state directory that belong together, or load "
                     "every table of this database again with `pawl reload %s --force`",
                     source->tables->relation->name);
}

bool stream_fail_garbled(const struct postgres_source *source, struct error *error)
{
    error_set(error, ERROR_IO, "%s: a message of the replication stream makes no sense",
              source->control.name);
    return FAIL_HINT(error, "see whether something between Pawl and the server alters it");
}

/* The slot must not pass what this connection has yet to show of the server's history. */
static uint64_t confirmable_lsn(const struct postgres_source *source)
{
    uint64_t durable = source->acknowledged_lsn;
    return MIN(durable, source->verified_lsn);
}

static bool reply(struct postgres_source *source, bool wants_answer, struct error *error)
{
    uint64_t durable = confirmable_lsn(source);
    /* Written, flushed, applied, the time, and whether to answer. */
    char message[1 + 4 * sizeof(uint64_t) + 1] = {'r'};
    wire_put_u64(&message[1], source->position.lsn);
    wire_put_u64(&message[9], durable);
    wire_put_u64(&message[17], durable);
    wire_put_u64(&message[25], (uint64_t)(clock_wall_us() + WIRE_EPOCH_US));
    message[33] = (char)wants_answer;
    source->replied_lsn = durable;
    source->replied_ms = clock_steady_ms();
    return (PQputCopyData(source->replication.raw, message, sizeof message) == 1 ||
            postgres_fail(&source->replication, error)) &&
           postgres_flush(&source->replication, error);
}

static bool measure_wal(struct postgres_source *source, struct error *error)
{
    source->measured_ms = clock_steady_ms();
    PGresult *result = postgres_query(&source->control,
                                      "SELECT greatest(pg_current_wal_lsn() - restart_lsn, 0)"
                                      " FROM pg_replication_slots WHERE slot_name = $1",
                                      PARAMETERS(source->position.slot), error);
    TRY(result);
    source->wal_bytes = PQntuples(result) ? strtoull(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    return true;
}

static bool keep_in_touch(struct postgres_source *source, int64_t now_ms, struct error *error)
{
    if (source->stopping)
        return FAIL(error, ERROR_IO, "interrupted");
    bool is_due = now_ms - source->replied_ms >= REPLY_INTERVAL_MS;
    TRY(!source->replication.raw || (!is_due && confirmable_lsn(source) == source->replied_lsn) ||
        reply(source, is_due, error));
    return now_ms - source->measured_ms < MEASURE_INTERVAL_MS || measure_wal(source, error);
}

bool stream_tend(struct postgres_source *source, struct error *error)
{
    source->heard_ms = clock_steady_ms();
    return keep_in_touch(source, source->heard_ms, error);
}

static bool take_snapshot(struct postgres_source *source, struct error *error)
{
    PGresult *result =
        postgres_query(&source->control, "SELECT pg_current_snapshot()", NULL, error);
    TRY(result);
    buffer_clear(&source->snapshot);
    buffer_put_string(&source->snapshot, PQgetvalue(result, 0, 0));
    PQclear(result);
    source->snapshot_ms = buffer_string(&source->snapshot) ? clock_steady_ms() : 0;
    return buffer_check(&source->snapshot, error);
}

/* Under synchronous replication, a commit is decoded before it takes effect. */
bool stream_await_visible(struct postgres_source *source, struct error *error)
{
    uint32_t xid = source->transaction.xid;
    int64_t started_ms = clock_steady_ms();
    if (source->snapshot_ms && started_ms - source->snapshot_ms < SNAPSHOT_USE_MS &&
        snapshot_sees(source->snapshot.data, xid))
        return true;
    while (clock_steady_ms() - started_ms < WAIT_PATIENCE_MS) {
        TRY(take_snapshot(source, error));
        if (snapshot_sees(source->snapshot.data, xid))
            return true;
        clock_sleep_ms(GATHER_MS);
        TRY(stream_tend(source, error));
    }
    error_set(error, ERROR_IO, "%s: the commit of transaction %" PRIu32 " has not taken effect",
              source->control.name, xid);
    return FAIL_HINT(error, "see whether it waits for a synchronous standby");
}

static bool take_keepalive(struct postgres_source *source, struct reader *message,
                           struct error *error)
{
    uint64_t sent_lsn = wire_u64(message);
    wire_u64(message);
    bool wants_reply = reader_byte(message);
    if (source->transaction.is_open || message->failed)
        return !wants_reply || reply(source, false, error);
    if (source->expects_anchor && sent_lsn > source->position.anchor_lsn)
        return stream_fail_lost(source, "the server was restored from a backup", error);
    source->position.lsn = MAX(source->position.lsn, sent_lsn);
    source->verified_lsn = MAX(source->verified_lsn, sent_lsn);
    /* A server that is shutting down asks again as soon as it has an answer. */
    if (wants_reply && clock_steady_ms() - source->replied_ms < IDLE_MS)
        clock_sleep_ms(IDLE_MS);
    return !wants_reply || reply(source, false, error);
}

static bool take_message(struct postgres_source *source, struct slice bytes, struct error *error)
{
    struct reader message = reader_of(bytes);
    uint8_t kind = reader_byte(&message);
    if (kind == 'k')
        return take_keepalive(source, &message, error);
    reader_slice(&message, 3 * sizeof(uint64_t));
    return kind != 'w' ||
           pgoutput_decode(source, reader_slice(&message, reader_left(&message)), error);
}

static bool fail_ended(struct postgres_source *source, struct error *error)
{
    PGresult *result = postgres_finish(&source->replication, error);
    TRY(result);
    PQclear(result);
    error_set(error, ERROR_IO, "%s: the server has ended the stream", source->replication.name);
    return FAIL_HINT(error, "see that it is up");
}

/* Takes the messages that libpq holds, but stops where the reconciler has work. */
static bool take_messages(struct postgres_source *source, bool *had_any, struct error *error)
{
    for (*had_any = false; !source->marker.has_arrived;) {
        char *message;
        int size = PQgetCopyData(source->replication.raw, &message, true);
        if (size <= 0)
            return size == 0 || (size == -1 ? fail_ended(source, error)
                                            : postgres_fail(&source->replication, error));
        bool was_open = source->transaction.is_open;
        bool ok = take_message(source, (struct slice){message, (size_t)size}, error);
        PQfreemem(message);
        TRY(ok);
        *had_any = true;
        if (was_open && !source->transaction.is_open &&
            clock_steady_ms() - source->sent_ms >= GATHER_MS && source->events.size)
            break;
    }
    return true;
}

/* A failure that each new connection meets again must not seem to pass in between. */
static void note_flowing(struct postgres_source *source, int64_t now_ms)
{
    if (source->is_flowing || source->expects_anchor || now_ms < source->trusted_at_ms)
        return;
    source->is_flowing = true;
    monitor_enter(&source->monitor);
    source->health.troubles[TROUBLE_STREAM].kind = ERROR_NONE;
    source->health.is_checked = true;
    monitor_leave(&source->monitor);
    bell_ring(source->config.bell);
}

/* Nothing tells of the loader's end, and most tables are small. */
static int64_t patience_ms(const struct postgres_source *source)
{
    bool may_end_soon = source->loading && clock_steady_ms() - source->loader.started_ms < IDLE_MS;
    return may_end_soon ? 1 : IDLE_MS;
}

static bool pump(struct postgres_source *source, struct error *error)
{
    bool had_any = true;
    for (bool was_busy = true; !source->is_finished; was_busy = had_any) {
        int64_t now_ms = clock_steady_ms();
        if (had_any)
            source->heard_ms = now_ms;
        if (now_ms - source->heard_ms > DEAD_AFTER_MS)
            return FAIL(error, ERROR_IO, "%s: the server does not answer", source->control.name);
        TRY(keep_in_touch(source, now_ms, error));
        note_flowing(source, now_ms);
        if (!source->transaction.is_open && !source->position.open_messages &&
            !source->expects_anchor)
            TRY(stream_flush_if_due(source, now_ms, error) && reconcile(source, error));
        if (source->is_finished)
            break;
        TRY(take_messages(source, &had_any, error));
        if (had_any)
            continue;
        TRY(postgres_receive(&source->replication, 0, error) &&
            take_messages(source, &had_any, error));
        if (!had_any && was_busy)
            clock_sleep_ms(GATHER_MS);
        else if (!had_any)
            TRY(postgres_receive(&source->replication, patience_ms(source), error));
    }
    return true;
}

static bool start_streaming(struct postgres_source *source, struct error *error)
{
    const char *slot = source->position.slot;
    uint64_t lsn;
    source->heard_ms = clock_steady_ms();
    TRY(source_connect(source, &source->control, &source->stopping, false, error) &&
        setup_run(source, &lsn, error) &&
        source_connect(source, &source->replication, &source->stopping, true, error));
    char command[4 * SLOT_NAME_BYTES + 128];
    (void)snprintf(command, sizeof command,
                   "START_REPLICATION SLOT %s LOGICAL %s"
                   " (proto_version '1', publication_names '%s', messages 'true')",
                   slot, lsn_text_of(lsn).text, slot);
    TRY(postgres_run(&source->replication, command, NULL, error) &&
        failpoint("stream_started", error) && stream_flush(source, error));
    source->has_streamed = true;
    source->replied_ms = 0;
    source->trusted_at_ms = clock_steady_ms() + (source->is_on_probation ? PROBATION_MS : 0);
    monitor_enter(&source->monitor);
    source->health.has_begun = true;
    monitor_leave(&source->monitor);
    return true;
}

/* Tells the slot of the last checkpoint, and waits a moment for the server to take that in. */
static void part(struct postgres_source *source)
{
    struct postgres *replication = &source->replication;
    struct error ignored;
    replication->stopping = NULL;
    bool ok = replication->raw && reply(source, false, &ignored) &&
              PQputCopyEnd(replication->raw, NULL) == 1 && postgres_flush(replication, &ignored);
    for (int64_t deadline_ms = clock_steady_ms() + PARTING_MS;
         ok && clock_steady_ms() < deadline_ms;) {
        char *message = NULL;
        int size = PQgetCopyData(replication->raw, &message, true);
        PQfreemem(message);
        ok = size > 0 || (size == 0 && postgres_receive(replication, IDLE_MS, &ignored));
    }
}

static void disconnect(struct postgres_source *source)
{
    postgres_close(&source->replication);
    postgres_close(&source->control);
    remote_forget_all(source);
    source->transaction = (struct transaction){0};
    source->marker.id = 0;
    source->marker.has_arrived = source->marker.trusts_filters = false;
    source->heard_ms = 0;
    source->verified_lsn = 0;
    source->snapshot_ms = 0;
    source->is_flowing = false;
    source->events.size = source->settled_events;
    source->spooled.size = source->settled_spooled;
    for (size_t i = 0; i < source->config.table_count; i++)
        source->tables[i].has_sent_shape = false;
}

/* Returns false once the source is to stop. */
static bool pause_until(struct postgres_source *source, int64_t deadline_ms)
{
    monitor_enter(&source->monitor);
    while (!source->stopping && monitor_wait_until(&source->monitor, deadline_ms)) {
    }
    monitor_leave(&source->monitor);
    return !source->stopping;
}

static void report_failure(struct postgres_source *source, const struct error *error)
{
    monitor_enter(&source->monitor);
    source->health.troubles[TROUBLE_STREAM] = *error;
    source->health.troubles[TROUBLE_LOAD].kind = ERROR_NONE;
    source->health.is_lost = error->kind == ERROR_DAMAGED;
    source->health.is_checked |= error->kind == ERROR_DAMAGED || error->kind == ERROR_DATA;
    monitor_leave(&source->monitor);
    bell_ring(source->config.bell);
}

/* Under `once`, only acknowledgements are left. */
static void linger(struct postgres_source *source)
{
    struct error ignored;
    source->heard_ms = 0;
    monitor_enter(&source->monitor);
    source->health.troubles[TROUBLE_STREAM].kind = ERROR_NONE;
    source->health.is_exhausted = source->health.is_checked = true;
    monitor_leave(&source->monitor);
    bell_ring(source->config.bell);
    while (pause_until(source, clock_steady_ms() + MEASURE_INTERVAL_MS)) {
        if (source->replication.raw && !reply(source, false, &ignored))
            postgres_close(&source->replication);
    }
}

void *stream_run(void *argument)
{
    struct postgres_source *source = argument;
    for (int64_t pause_ms = RETRY_MIN_MS;; pause_ms = MIN(2 * pause_ms, RETRY_MAX_MS)) {
        struct error error;
        struct error unsent;
        uint64_t lsn_before = source->position.lsn;
        if (start_streaming(source, &error) && pump(source, &error))
            linger(source);
        if (source->stopping)
            part(source);
        disconnect(source);
        if (source->stopping)
            break;
        if ((source->events.size || source->has_moved_tables) && !stream_send(source, &unsent))
            error = unsent;
        report_failure(source, &error);
        source->is_on_probation = error.kind != ERROR_IO || source->position.lsn == lsn_before;
        bool is_final = error.kind == ERROR_DAMAGED || error.kind == ERROR_MEMORY ||
                        (error.kind == ERROR_BUSY && !source->has_streamed);
        if (is_final)
            loader_stop(source);
        pause_ms = source->position.lsn != lsn_before ? RETRY_MIN_MS : pause_ms;
        if (!pause_until(source, is_final ? INT64_MAX : clock_steady_ms() + pause_ms))
            break;
    }
    loader_stop(source);
    postgres_close(&source->loader.postgres);
    return NULL;
}
