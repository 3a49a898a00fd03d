#include "engine/courier.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/hash.h"
#include "base/thread.h"
#include "store/envelope.h"
#include "store/log.h"

#include <inttypes.h>
#include <stdlib.h>

#define RETRY_MIN_MS 50
#define RETRY_MAX_MS 2000
#define LEDGER_CHECK_MS 1000
#define SILENCE_PATIENCE_MS 30000
/* Batches that have piled up share a transaction, up to about this size. */
#define DELIVERY_BYTES (64 * MIB)

struct known_shape {
    struct arena memory;
    uint64_t hash;
    struct row_shape shape;
};

struct courier {
    struct courier_config config;
    struct thread thread;
    atomic_bool stopping;
    /* When the target was last asked something that it should answer soon, or 0. */
    _Atomic int64_t asked_ms;

    /* Only the thread's. */
    struct target *target;
    struct batch_id ledger;
    bool overwrites_ledger;
    uint64_t beginning_load; /* the table of the event that is being written, if it begins one */
    struct buffer shapes;    /* of struct known_shape, by table */

    struct monitor monitor; /* guards the rest; only the thread writes the state */
    struct batch_mark staged;
    struct courier_state state;
};

static bool fail_unreadable(const struct courier *courier, struct error *error)
{
    return FAIL_DAMAGED(error, courier->config.log_folder, "a staged batch cannot be decoded");
}

static struct known_shape *shape_of(struct courier *courier, uint64_t table)
{
    while (BUFFER_COUNT(&courier->shapes, struct known_shape) <= table && !courier->shapes.failed)
        buffer_append(&courier->shapes, &(struct known_shape){0}, sizeof(struct known_shape));
    return courier->shapes.failed ? NULL
                                  : &BUFFER_ITEMS(&courier->shapes, struct known_shape)[table];
}

static bool learn_shape(struct known_shape *known, struct slice encoded, struct error *error)
{
    uint64_t hash = hash_bytes(encoded);
    if (known->hash == hash)
        return true;
    arena_reset(&known->memory);
    known->hash = 0;
    TRY(row_shape_read(encoded, &known->memory, &known->shape, error));
    known->hash = hash;
    return true;
}

static bool write_events(struct courier *courier, struct reader *events, struct error *error)
{
    courier->asked_ms = clock_steady_ms();
    for (struct event event; event_read(events, &event);) {
        struct known_shape *known = shape_of(courier, event.table);
        if (!known)
            return FAIL_MEMORY(error);
        if (event.kind == EVENT_SHAPE) {
            TRY(learn_shape(known, event.body, error));
            continue;
        }
        /* Building an index or emptying a table may take any time. */
        bool may_be_slow = event.kind >= EVENT_LOAD_BEGIN || event.kind == EVENT_TRUNCATE;
        if (may_be_slow)
            courier->asked_ms = 0;
        courier->beginning_load = event.kind == EVENT_LOAD_BEGIN ? event.table : 0;
        bool has_table = event_has_table(event.kind);
        TRY((!has_table || known->hash || fail_unreadable(courier, error)) &&
            courier->config.type->write(courier->target, has_table ? &known->shape : NULL, &event,
                                        error));
        courier->beginning_load = 0;
        if (may_be_slow)
            courier->asked_ms = clock_steady_ms();
    }
    return !events->failed || fail_unreadable(courier, error);
}

/* Reads on to the next seal, and gives its batch. */
static bool read_batch(struct courier *courier, struct log_reader *log, bool is_written,
                       struct batch_mark *batch, struct error *error)
{
    for (;;) {
        TRY(!courier->stopping || FAIL(error, ERROR_IO, "interrupted"));
        TRY(log_reader_next(log, error) && (!log->at_end || fail_unreadable(courier, error)));
        struct reader record = reader_of(log->record);
        uint8_t kind = reader_byte(&record);
        if (kind == OUTBOX_SEAL) {
            batch->id.number = reader_u64(&record);
            batch->id.run = reader_u64(&record);
            batch->end = log->position;
            return reader_finished(&record) || fail_unreadable(courier, error);
        }
        TRY((kind == OUTBOX_EVENTS || fail_unreadable(courier, error)) &&
            (!is_written || write_events(courier, &record, error)));
    }
}

static void note_delivered(struct courier *courier, struct batch_mark delivered)
{
    courier->ledger = delivered.id;
    courier->overwrites_ledger = false;
    monitor_enter(&courier->monitor);
    courier->state.delivered = delivered;
    monitor_leave(&courier->monitor);
}

static bool deliver(struct courier *courier, struct batch_mark staged, struct error *error)
{
    struct batch_mark from = courier->state.delivered;
    struct batch_mark to = from;
    struct log_reader log;
    bool ok = log_reader_open(&log, courier->config.log_folder, from.end, staged.end, error);
    while (ok && to.end < staged.end && to.end - from.end < DELIVERY_BYTES) {
        uint64_t expected = to.id.number + 1;
        ok = read_batch(courier, &log, true, &to, error) &&
             (to.id.number == expected || fail_unreadable(courier, error));
    }
    log_reader_close(&log);
    TRY(ok && failpoint("delivery_written", error) &&
        courier->config.type->commit(courier->target, courier->ledger, to.id, error) &&
        failpoint("delivery_committed", error));
    note_delivered(courier, to);
    return true;
}

static bool fail_mismatch(const struct courier *courier, struct batch_id ledger,
                          struct error *error)
{
    uint64_t delivered = courier->state.delivered.id.number;
    if (ledger.number < delivered)
        return FAIL(error, ERROR_DAMAGED,
                    "the target's ledger is at batch %" PRIu64 ", but %" PRIu64
                    " were delivered: the target was restored from a backup, or is another one",
                    ledger.number, delivered);
    return FAIL(error, ERROR_DAMAGED,
                "the target's ledger is at a batch %" PRIu64
                " that this state directory did not stage: the directory was restored from a "
                "backup, or a copy of it has run",
                ledger.number);
}

/* A delivery that seemed to fail, or that no checkpoint noted, may have been committed. */
static bool match_ledger(struct courier *courier, struct batch_id ledger, struct batch_mark staged,
                         struct error *error)
{
    struct batch_mark batch = courier->state.delivered;
    courier->ledger = ledger;
    if (batch_id_equal(ledger, batch.id))
        return true;
    if (ledger.number > batch.id.number && ledger.number <= staged.id.number) {
        struct log_reader log;
        bool ok = log_reader_open(&log, courier->config.log_folder, batch.end, staged.end, error);
        while (ok && batch.id.number < ledger.number)
            ok = read_batch(courier, &log, false, &batch, error);
        log_reader_close(&log);
        TRY(ok);
    }
    if (batch_id_equal(ledger, batch.id))
        note_delivered(courier, batch);
    else if (!courier->overwrites_ledger)
        return fail_mismatch(courier, ledger, error);
    return true;
}

static void close_target(struct courier *courier)
{
    if (courier->target)
        courier->config.type->close(courier->target);
    courier->target = NULL;
}

static bool visit_target(struct courier *courier, struct batch_mark staged, struct error *error)
{
    const struct sink_type *type = courier->config.type;
    struct batch_id ledger;
    courier->asked_ms = clock_steady_ms();
    if (!courier->target)
        TRY(folder_ensure(courier->config.target.own_folder, error) &&
            (courier->target = type->open(&courier->config.target, &ledger, error)) &&
            match_ledger(courier, ledger, staged, error));
    else if (courier->state.delivered.end == staged.end)
        TRY(type->read_ledger(courier->target, &ledger, error) &&
            match_ledger(courier, ledger, staged, error));
    return courier->state.delivered.end == staged.end ||
           (failpoint("delivery_begun", error) && deliver(courier, staged, error));
}

static enum courier_verdict judge_failure(const struct courier *courier, const struct error *error)
{
    bool is_lasting = error->kind != ERROR_IO && error->kind != ERROR_BUSY;
    return error->kind == ERROR_DAMAGED || (is_lasting && courier->target) ? COURIER_REFUSED
                                                                           : COURIER_UNSURE;
}

/* Returns false once the courier is to stop. */
static bool await_work(struct courier *courier, int64_t due_ms, struct batch_mark *staged)
{
    monitor_enter(&courier->monitor);
    const struct courier_state *state = &courier->state;
    while (!courier->stopping &&
           (state->problem.kind != ERROR_NONE || state->delivered.end == courier->staged.end) &&
           monitor_wait_until(&courier->monitor, due_ms)) {
    }
    *staged = courier->staged;
    monitor_leave(&courier->monitor);
    return !courier->stopping;
}

static void *run_courier(void *argument)
{
    struct courier *courier = argument;
    int64_t pause_ms = RETRY_MIN_MS;
    struct batch_mark staged;
    /* A target is left alone until there is something for it. */
    for (int64_t due_ms = courier->state.verdict == COURIER_WELL ? INT64_MAX : 0;
         await_work(courier, due_ms, &staged);) {
        struct error error = {0};
        bool ok = visit_target(courier, staged, &error);
        enum courier_verdict verdict = ok ? COURIER_WELL : judge_failure(courier, &error);
        courier->asked_ms = 0;
        if (ok)
            error.kind = ERROR_NONE;
        else
            close_target(courier);
        bool is_final = error.kind == ERROR_DAMAGED || error.kind == ERROR_BUSY;
        due_ms = is_final ? INT64_MAX : clock_steady_ms() + (ok ? LEDGER_CHECK_MS : pause_ms);
        pause_ms = ok ? RETRY_MIN_MS : MIN(2 * pause_ms, RETRY_MAX_MS);
        monitor_enter(&courier->monitor);
        courier->state.problem = error;
        courier->state.verdict = verdict;
        courier->state.refused_load = error.kind == ERROR_DAMAGED ? courier->beginning_load : 0;
        courier->beginning_load = 0;
        monitor_leave(&courier->monitor);
        bell_ring(courier->config.bell);
    }
    close_target(courier);
    return NULL;
}

struct courier *courier_start(const struct courier_config *config,
                              const struct outbox_record *record, struct error *error)
{
    struct courier *courier = calloc(1, sizeof *courier);
    if (!courier)
        return FAIL_MEMORY_NULL(error);
    courier->config = *config;
    courier->config.target.stopping = &courier->stopping;
    courier->overwrites_ledger = record->overwrites_ledger;
    courier->staged = record->staged;
    courier->state.delivered = record->delivered;
    courier->state.verdict = record->staged.id.number ? COURIER_UNSURE : COURIER_WELL;
    monitor_init(&courier->monitor);
    if (thread_start(&courier->thread, THREAD_STACK_BYTES, run_courier, courier, error))
        return courier;
    courier_stop(courier);
    return NULL;
}

void courier_stop(struct courier *courier)
{
    if (!courier)
        return;
    monitor_enter(&courier->monitor);
    courier->stopping = true;
    monitor_notify(&courier->monitor);
    monitor_leave(&courier->monitor);
    thread_join(&courier->thread);
    for (size_t i = 0; i < BUFFER_COUNT(&courier->shapes, struct known_shape); i++)
        arena_free(&BUFFER_ITEMS(&courier->shapes, struct known_shape)[i].memory);
    buffer_free(&courier->shapes);
    monitor_destroy(&courier->monitor);
    free(courier);
}

void courier_offer(struct courier *courier, struct batch_mark staged)
{
    monitor_enter(&courier->monitor);
    if (staged.end > courier->staged.end) {
        courier->staged = staged;
        monitor_notify(&courier->monitor);
    }
    monitor_leave(&courier->monitor);
}

void courier_look(struct courier *courier, struct courier_state *state)
{
    monitor_enter(&courier->monitor);
    *state = courier->state;
    monitor_leave(&courier->monitor);
    int64_t asked_ms = courier->asked_ms;
    if (state->problem.kind == ERROR_NONE && asked_ms &&
        clock_steady_ms() - asked_ms > SILENCE_PATIENCE_MS) {
        error_set(&state->problem, ERROR_IO, "the target has not answered for half a minute");
        error_set_hint(&state->problem, "see whether it is overloaded or suspended");
    }
}
