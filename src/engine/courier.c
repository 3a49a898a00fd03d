#include "engine/courier.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/thread.h"
#include "engine/delivery.h"
#include "store/log.h"

#include <inttypes.h>
#include <stdlib.h>

struct courier {
    struct courier_config config;
    struct thread thread;
    atomic_bool stopping;

    /* Only the thread's. */
    struct deliverer deliverer;
    struct batch_id ledger;
    bool overwrites_ledger;

    struct monitor monitor; /* guards the rest; only the thread writes the state */
    struct batch_mark staged;
    struct courier_state state;
};

static bool fail_unreadable(const struct courier *courier, struct error *error)
{
    return deliverer_fail_unreadable(&courier->deliverer, error);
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
            (!is_written || deliverer_write(&courier->deliverer, &record, error)));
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
        courier->config.type->commit(courier->deliverer.target, courier->ledger, to.id, error) &&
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

static bool visit_target(struct courier *courier, struct batch_mark staged, struct error *error)
{
    const struct sink_type *type = courier->config.type;
    struct batch_id ledger;
    courier->deliverer.asked_ms = clock_steady_ms();
    if (!courier->deliverer.target)
        TRY(folder_ensure(courier->config.target.own_folder, error) &&
            (courier->deliverer.target = type->open(&courier->config.target, &ledger, error)) &&
            match_ledger(courier, ledger, staged, error));
    else if (courier->state.delivered.end == staged.end)
        TRY(type->read_ledger(courier->deliverer.target, &ledger, error) &&
            match_ledger(courier, ledger, staged, error));
    return courier->state.delivered.end == staged.end ||
           (failpoint("delivery_begun", error) && deliver(courier, staged, error));
}

static enum courier_verdict judge_failure(const struct courier *courier, const struct error *error)
{
    bool is_lasting = error->kind != ERROR_IO && error->kind != ERROR_BUSY;
    return error->kind == ERROR_DAMAGED || (is_lasting && courier->deliverer.target)
               ? COURIER_REFUSED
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
    int64_t pause_ms = DELIVERY_RETRY_MIN_MS;
    struct batch_mark staged;
    /* A target is left alone until there is something for it. */
    for (int64_t due_ms = courier->state.verdict == COURIER_WELL ? INT64_MAX : 0;
         await_work(courier, due_ms, &staged);) {
        struct error error = {0};
        bool ok = visit_target(courier, staged, &error);
        enum courier_verdict verdict = ok ? COURIER_WELL : judge_failure(courier, &error);
        courier->deliverer.asked_ms = 0;
        if (ok)
            error.kind = ERROR_NONE;
        else
            deliverer_close(&courier->deliverer);
        bool is_final = error.kind == ERROR_DAMAGED || error.kind == ERROR_BUSY;
        due_ms = is_final ? INT64_MAX : clock_steady_ms() + (ok ? LEDGER_CHECK_MS : pause_ms);
        pause_ms = ok ? DELIVERY_RETRY_MIN_MS : MIN(2 * pause_ms, DELIVERY_RETRY_MAX_MS);
        monitor_enter(&courier->monitor);
        courier->state.problem = error;
        courier->state.verdict = verdict;
        courier->state.refused_load =
            error.kind == ERROR_DAMAGED ? courier->deliverer.beginning_load : 0;
        courier->deliverer.beginning_load = 0;
        monitor_leave(&courier->monitor);
        bell_ring(courier->config.bell);
    }
    deliverer_close(&courier->deliverer);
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
    courier->deliverer.origin = config->log_folder;
    courier->deliverer.tables = config->tables;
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
    deliverer_check_silence(&courier->deliverer, &state->problem);
}
