/* A checkpoint is captured between two steps, and written by a thread of its own:
 *
 * 1. The run is synced, and so are the changelogs and outboxes up to the record's offsets.
 * 2. The record is renamed into place. This is the commit. Sources are told, and the staged
 *    batches and waiting calls go out.
 * 3. The run is applied to the store, and old segments of the logs go unless a backup needs them.
 *
 * After a failure the same capture is written again, from the stage that failed. Its keys stay in
 * memory until then, and no later checkpoint starts. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "engine/internal.h"

/* The pause doubles, since each try may write all of a big run again. */
#define RETRY_MIN_MS 20
#define RETRY_MAX_MS 1000

static bool write_state(const struct engine *engine, struct error *error)
{
    publisher_hurry(engine->publisher);
    return failpoint("checkpoint_captured", error) &&
           (!engine->cluster || cluster_commit(engine, error)) &&
           store_write_run(engine->store, error) &&
           publisher_wait(engine->publisher, engine->checkpointer.ticket, INT64_MAX, error);
}

/* A commit that failed may have taken effect, so from here on the run's file must stay as it is. */
static bool commit(const struct engine *engine, struct error *error)
{
    return failpoint("checkpoint_written", error) &&
           directory_commit(engine->directory, buffer_slice(&engine->checkpointer.record), error);
}

static bool apply(const struct engine *engine, struct error *error)
{
    TRY(failpoint("checkpoint_committed", error) && store_apply_run(engine->store, error) &&
        failpoint("checkpoint_applied", error));
    if (directory_logs_are_held(&engine->lock))
        return true;
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        const struct table *table = engine->tables[i];
        struct log_retention retention = engine->checkpointer.retentions[i];
        bool may_be_due = retention.end > retention.bytes || retention.since_us > 0;
        TRY(!table || !table->log.folder || !may_be_due ||
            log_trim(table->log.folder, retention, error));
    }
    return outboxes_trim(engine, error) && calls_prune(engine, error);
}

static void *write_checkpoint(void *argument)
{
    struct engine *engine = argument;
    struct checkpointer *checkpointer = &engine->checkpointer;
    if (checkpointer->stage == CHECKPOINT_CAPTURED && write_state(engine, &checkpointer->error))
        checkpointer->stage = CHECKPOINT_WRITTEN;
    if (checkpointer->stage == CHECKPOINT_WRITTEN && commit(engine, &checkpointer->error)) {
        checkpointer->stage = CHECKPOINT_COMMITTED;
        bell_ring(engine->config.bell);
    }
    if (checkpointer->stage == CHECKPOINT_COMMITTED && apply(engine, &checkpointer->error))
        checkpointer->stage = CHECKPOINT_APPLIED;
    checkpointer->thread_is_done = true;
    bell_ring(engine->config.bell);
    return NULL;
}

static bool start_writing(struct engine *engine, struct error *error)
{
    engine->checkpointer.thread_is_done = false;
    engine->checkpointer.tried_ms = clock_steady_ms();
    return thread_start(&engine->checkpointer.thread, THREAD_STACK_BYTES, write_checkpoint, engine,
                        error);
}

static struct log_retention retention_of(const struct table *table,
                                         const struct producer_record *producer, int64_t now_us)
{
    int64_t kept_ms = table->options.retention_ms;
    return (struct log_retention){
        .keep_from = *producer->id ? producer->baseline.log_end : table->progress->log_end,
        .end = table->progress->log_end,
        .bytes = table->options.retention_bytes,
        .since_us = kept_ms >= 0 && kept_ms < now_us / 1000 ? now_us - kept_ms * 1000 : 0,
    };
}

bool checkpoint_begin(struct engine *engine, struct error *error)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    struct record *record = &engine->record;
    assert(checkpointer->stage == CHECKPOINT_NONE);
    checkpointer->started_ms = clock_steady_ms();
    checkpointer->dirty_bytes = store_usage(engine->store).dirty_bytes;
    TRY(outboxes_seal(engine, error));
    checkpointer->ticket = publisher_ticket(engine->publisher);
    record->time_us = clock_wall_us();
    step_save_positions(engine);
    TRY((!engine->cluster || cluster_mark(engine, error)) &&
        store_capture(engine->store, engine->pool, &record->run, error) &&
        record_encode(record, &checkpointer->record, error));
    for (size_t i = 0; i < record->relation_count; i++) {
        if (engine->tables[i])
            checkpointer->retentions[i] =
                retention_of(engine->tables[i], &record->relations[i].producer, record->time_us);
    }
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        buffer_clear(&feed->captured);
        if (feed->source->type->acknowledge)
            buffer_put_slice(&feed->captured, buffer_slice(&feed->record->position));
        TRY(buffer_check(&feed->captured, error));
    }
    for (size_t i = 0; i < engine->capture_count; i++)
        postgres_source_mark(engine->captures[i].source);
    calls_mark(engine);
    engine->has_changes = false;
    checkpointer->retry_pause_ms = RETRY_MIN_MS;
    checkpointer->captures++;
    checkpointer->is_requested = false;
    checkpointer->commit_is_noted = false;
    checkpointer->stage = CHECKPOINT_CAPTURED;
    return start_writing(engine, error);
}

uint64_t checkpoint_request(struct engine *engine)
{
    engine->has_changes = true;
    engine->checkpointer.is_requested = true;
    return engine->checkpointer.captures + 1;
}

static enum step_outcome request(struct engine *engine, void *capture, struct error *error)
{
    (void)error;
    *(uint64_t *)capture = checkpoint_request(engine);
    return STEP_DONE;
}

bool engine_checkpoint(struct engine *engine, struct error *error)
{
    uint64_t capture = 0;
    struct visit visit = {.run = request, .context = &capture, .error = error};
    return lobby_visit(engine, &visit, INT64_MAX) &&
           lobby_await_commit(&engine->lobby, capture, error);
}

static void show_record(struct engine *engine)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    monitor_enter(&engine->lobby.monitor);
    struct buffer before = engine->lobby.committed;
    engine->lobby.committed = checkpointer->record;
    checkpointer->record = before;
    engine->lobby.committed_capture = checkpointer->captures;
    monitor_notify(&engine->lobby.monitor);
    monitor_leave(&engine->lobby.monitor);
}

static void note_commit(struct engine *engine)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    if (checkpointer->commit_is_noted || checkpointer->stage < CHECKPOINT_COMMITTED)
        return;
    checkpointer->commit_is_noted = true;
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        if (feed->source->type->acknowledge)
            feed->source->type->acknowledge(feed->source, buffer_slice(&feed->captured));
    }
    for (size_t i = 0; i < engine->capture_count; i++)
        postgres_source_acknowledge(engine->captures[i].source,
                                    directory_logs_are_held(&engine->lock));
    outboxes_release(engine);
    calls_release(engine);
    show_record(engine);
}

/* Returns whether the try succeeded. */
static bool end_try(struct engine *engine)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    thread_join(&checkpointer->thread);
    note_commit(engine);
    if (checkpointer->stage != CHECKPOINT_APPLIED) {
        error_set_place(&checkpointer->error, "cannot write a checkpoint");
        problem_raise(&checkpointer->problem, &checkpointer->error);
        checkpointer->failures++;
        checkpointer->retry_at_ms = clock_steady_ms() + checkpointer->retry_pause_ms;
        checkpointer->retry_pause_ms = MIN(2 * checkpointer->retry_pause_ms, RETRY_MAX_MS);
        return false;
    }
    store_persisted(engine->store);
    engine->memory.persisted_letters = engine->calls.captured_removals;
    checkpointer->problem.error.kind = ERROR_NONE;
    checkpointer->stage = CHECKPOINT_NONE;
    return true;
}

bool checkpoint_poll(struct engine *engine, struct error *error)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    note_commit(engine);
    if (checkpointer->thread.started) {
        return !checkpointer->thread_is_done || !end_try(engine) || !engine->cluster ||
               cluster_persisted(engine, error);
    }
    return checkpointer->stage == CHECKPOINT_NONE ||
           clock_steady_ms() < checkpointer->retry_at_ms || start_writing(engine, error);
}

bool checkpoint_await(struct engine *engine, struct error *error)
{
    if (end_try(engine))
        return true;
    *error = engine->checkpointer.error;
    return false;
}

bool checkpoint_locally(struct engine *engine, struct error *error)
{
    struct buffer *bytes = &engine->checkpointer.record;
    TRY(store_capture(engine->store, engine->pool, &engine->record.run, error) &&
        record_encode(&engine->record, bytes, error) && store_write_run(engine->store, error) &&
        directory_commit(engine->directory, buffer_slice(bytes), error) &&
        store_apply_run(engine->store, error));
    store_persisted(engine->store);
    show_record(engine);
    return true;
}

bool checkpoint_abandon(struct engine *engine, struct error *error)
{
    struct checkpointer *checkpointer = &engine->checkpointer;
    TRY(!checkpointer->thread.started || !end_try(engine) || cluster_persisted(engine, error));
    /* The record may name a run that the store has not got. Only recovery can put that right. */
    if (checkpointer->stage > CHECKPOINT_CAPTURED) {
        *error = checkpointer->error;
        return false;
    }
    store_forget(engine->store);
    checkpointer->stage = CHECKPOINT_NONE;
    checkpointer->problem.error.kind = ERROR_NONE;
    checkpointer->is_requested = engine->has_changes = false;
    return true;
}
