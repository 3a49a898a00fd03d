/* The loop of a running pipeline. It never blocks but in `rest`, so it always answers looks. */
#include "base/clock.h"
#include "engine/loop.h"
#include "engine/summary.h"
#include "operator/graph_joins.h"

#include <stdlib.h>

/* New letters bring a checkpoint forward, but leave this long for more to gather. */
#define CALLS_CHECKPOINT_GAP_MS 5
/* How long a run that was told to stop goes on delivering, and working on a backlog. */
#define PARTING_MS 2000

/* Fails when it is time to give up on the disk. */
static bool watch_persistence(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    TRY(checkpoint_poll(engine, error));
    if (publisher_state(engine->publisher, error).is_failing) {
        error_set_place(error, "cannot write a changelog");
        problem_raise(&engine->publishing_problem, error);
    } else {
        engine->publishing_problem.error.kind = ERROR_NONE;
    }

    const struct error *failure = engine_persist_error(engine);
    bool had_last_try =
        *engine->config.stopping && engine->checkpointer.failures > loop->failures_at_ending;
    if (failure && (engine->settings->stops_on_persist_error || failure->kind != ERROR_IO ||
                    (loop->is_ending && had_last_try))) {
        *error = *failure;
        return false;
    }
    if (failure && !engine->is_stalled)
        engine_log(engine, true, failure->hint, "%s; trying again", failure->message);
    else if (!failure && engine->is_stalled)
        engine_log(engine, false, "", "the state can be written again");
    engine->is_stalled = failure != NULL;
    return true;
}

static bool watch_cluster(struct loop *loop, struct error *error)
{
    bool must_end = false;
    TRY(!loop->engine->cluster || cluster_poll(loop->engine, &must_end, error));
    if (must_end)
        loop_begin_ending(loop);
    return true;
}

static bool watch_calls(struct loop *loop, struct error *error)
{
    TRY(calls_poll(loop->engine, error));
    if (loop->engine->calls.board.failure.kind != ERROR_NONE)
        loop_halt(loop, &loop->engine->calls.board.failure);
    return true;
}

static bool watch_outside(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    captures_poll(engine);
    outboxes_poll(engine);
    requests_retire(engine, &engine->reloads);
    TRY(loop->is_ending || !engine->capture_count || fill_is_under_way(engine) ||
        requests_poll(engine, &reload_requests, &engine->reloads, error));
    for (size_t i = 0; i < engine->capture_count; i++) {
        if (capture_cannot_begin(&engine->captures[i]))
            loop_halt(loop, &engine->captures[i].health.troubles[TROUBLE_STREAM]);
    }
    const struct error *blocking = engine_outside_problem(engine, true);
    if (blocking && engine->config.once && !outboxes_have_room(engine) &&
        !engine->reloads.is_pending)
        loop_halt(loop, blocking);
    return true;
}

/* Whether so much waits for a checkpoint that input must wait too. */
static bool is_at_limit(const struct engine *engine, struct store_usage usage)
{
    bool found = usage.dirty_bytes >= engine->budget.dirty_keys ||
                 (engine->cluster && cluster_is_at_limit(engine));
    for (size_t i = 0; !found && i < engine->record.relation_count; i++) {
        const struct table *table = engine->tables[i];
        found = table && table->progress->log_end - engine->checkpointer.retentions[i].end >=
                             table_log_limit(table);
    }
    return found;
}

static int64_t checkpoint_due_ms(const struct engine *engine)
{
    const struct checkpointer *checkpointer = &engine->checkpointer;
    if (checkpointer->stage != CHECKPOINT_NONE)
        return checkpointer->thread.started ? INT64_MAX : checkpointer->retry_at_ms;
    if (checkpointer->is_requested)
        return 0;
    if (calls_need_checkpoint(engine))
        return checkpointer->started_ms + CALLS_CHECKPOINT_GAP_MS;
    /* Such a checkpoint could deliver nothing, so only a lack of room calls for one. */
    if (engine->record.is_inside_transaction)
        return INT64_MAX;
    return engine->has_changes ? checkpointer->started_ms + engine->settings->checkpoint_interval_ms
                               : INT64_MAX;
}

static bool checkpoint_if_due(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    if (engine->checkpointer.stage != CHECKPOINT_NONE || !engine->has_changes)
        return true;
    if (!loop->is_ending && clock_steady_ms() < checkpoint_due_ms(engine) &&
        !is_at_limit(engine, store_usage(engine->store)))
        return true;
    engine->record.id++;
    return checkpoint_begin(engine, error);
}

static bool has_room(const struct engine *engine)
{
    struct error unused;
    struct publisher_state publisher = publisher_state(engine->publisher, &unused);
    if (publisher.waiting_bytes >= engine->budget.unpublished / 2)
        publisher_hurry(engine->publisher);
    return !publisher.is_failing && publisher.waiting_bytes < engine->budget.unpublished &&
           !is_at_limit(engine, store_usage(engine->store)) && outboxes_have_room(engine);
}

static bool rest(struct loop *loop, bool wants_input, struct error *error)
{
    struct engine *engine = loop->engine;
    int64_t deadline_ms = MIN(checkpoint_due_ms(engine), memory_tidy_due_ms(engine));
    int64_t watch_due_ms = hangs_due_ms(engine);
    deadline_ms = MIN(deadline_ms, watch_due_ms);
    if (engine->capture_count || engine->outbox_count || engine->calls.parked_keys ||
        engine->calls.unparks.taken_capture || engine->cluster)
        deadline_ms = MIN(deadline_ms, clock_steady_ms() + OUTSIDE_POLL_MS);
    wants_input &= !engine->record.is_inside_transaction;
    size_t count = 1;
    if (wants_input && fill_is_under_way(engine)) {
        struct source_wait wait = fill_wait(engine);
        deadline_ms = MIN(deadline_ms, wait.deadline_ms);
        if (wait.descriptor >= 0)
            loop->watched[count++] = (struct pollfd){.fd = wait.descriptor, .events = POLLIN};
        wants_input = false;
    }
    if (wants_input && engine->cluster && !calls_hold_any(engine))
        loop->watched[count++] =
            (struct pollfd){.fd = cluster_descriptor(engine), .events = POLLIN};
    wants_input &= !engine->cluster || cluster_may_read_input(engine);
    if (wants_input) {
        int64_t timers_due_ms = step_timers_due_ms(engine);
        deadline_ms = MIN(MIN(deadline_ms, engine->expiry_due_ms), timers_due_ms);
    }
    for (size_t i = 0; wants_input && i < engine->feed_count; i++) {
        struct source *source = engine->feeds[i].source;
        if (engine->feeds[i].supply != SOURCE_IDLE || feed_is_held_back(engine, &engine->feeds[i]))
            continue;
        struct source_wait wait = source->type->wait(source);
        deadline_ms = MIN(deadline_ms, wait.deadline_ms);
        loop->watched[count++] = (struct pollfd){.fd = wait.descriptor, .events = POLLIN};
    }
    return bell_wait(engine->config.bell, loop->watched, count, deadline_ms, error);
}

static bool do_chores(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    if (*engine->config.stopping && !engine_is_ending_transaction(engine)) {
        loop->told_to_stop_ms = loop->told_to_stop_ms ? loop->told_to_stop_ms : clock_steady_ms();
        loop_begin_ending(loop);
    }
    bool takes_input = !loop->is_ending && !engine->expiry && !graph_has_backlog(engine->graph);
    TRY(lobby_serve(engine, takes_input && has_room(engine), error) &&
        watch_persistence(loop, error) && watch_outside(loop, error) && watch_calls(loop, error) &&
        watch_cluster(loop, error));
    hangs_watch(engine);
    return engine_watch_patience(engine, error) && checkpoint_if_due(loop, error) &&
           memory_relieve(engine, error);
}

static bool must_leave(const struct loop *loop)
{
    return loop->told_to_stop_ms && clock_steady_ms() - loop->told_to_stop_ms > PARTING_MS;
}

/* Only `--once` waits for a target that has a problem, and only for one that may pass. */
static bool awaits_delivery(const struct loop *loop)
{
    const struct engine *engine = loop->engine;
    bool insists = engine->config.once && !loop->told_to_stop_ms && loop->halt.kind == ERROR_NONE;
    if (must_leave(loop))
        return false;
    if (engine->cluster)
        return loop->told_to_stop_ms && cluster_awaits_delivery(loop->engine);
    for (size_t i = 0; i < engine->outbox_count; i++) {
        const struct outbox *outbox = &engine->outboxes[i];
        enum error_kind problem = outbox->problem.error.kind;
        bool is_behind = outbox->record->delivered.end < outbox->record->staged.end ||
                         (insists && outbox->verdict == COURIER_UNSURE);
        if (is_behind && (problem == ERROR_NONE || (insists && problem == ERROR_IO)))
            return true;
    }
    return false;
}

/* Inside a source transaction, results are used only to make room for the rest of it. */
static bool can_use_results(const struct engine *engine)
{
    const struct capture *unfinished = capture_inside_transaction(engine);
    return calls_have_work(engine) && !engine->expiry &&
           (!unfinished || calls_hold_capture(engine, unfinished)) && has_room(engine);
}

/* A run that ends should leave whole results. In a cluster, the next owner takes the backlog. */
static bool wants_to_end_backlog(const struct loop *loop)
{
    const struct engine *engine = loop->engine;
    return graph_has_backlog(engine->graph) && !must_leave(loop) &&
           !(loop->is_ending && (engine->cluster || !boundary_is_near(engine)));
}

static bool can_work_on_backlog(const struct loop *loop)
{
    struct engine *engine = loop->engine;
    return wants_to_end_backlog(loop) && !(calls_hold_any(engine) && calls_are_busy(engine)) &&
           has_room(engine);
}

static bool has_ended(const struct loop *loop)
{
    const struct engine *engine = loop->engine;
    return loop->is_ending && !engine->has_changes &&
           engine->checkpointer.stage == CHECKPOINT_NONE && !awaits_delivery(loop) &&
           (!engine->calls.is_winding_down || engine->calls.health.has_wound_down) &&
           !can_use_results(engine) && !wants_to_end_backlog(loop);
}

/* Results and input take turns. */
static bool run_loop(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    for (;;) {
        TRY(do_chores(loop, error));
        if (has_ended(loop))
            break;
        bool uses_results = can_use_results(engine);
        TRY(!uses_results || (calls_step(engine, error) && watch_calls(loop, error)));
        if (can_work_on_backlog(loop)) {
            TRY(boundary_work_on_backlog(engine, error));
            continue;
        }
        bool can_work = !graph_has_backlog(engine->graph) && !loop->is_ending &&
                        (!engine->config.is_stepped || engine->expiry) && has_room(engine);
        bool may_rest = true;
        TRY(!can_work || loop_do_work(loop, &may_rest, error));
        TRY(!may_rest || uses_results || rest(loop, can_work, error));
    }
    if (engine->calls.health.journal.kind != ERROR_NONE)
        loop_halt(loop, &engine->calls.health.journal);
    const struct error *blocking = engine_outside_problem(engine, true);
    if (blocking && !loop->told_to_stop_ms)
        loop_halt(loop, blocking);
    *error = loop->halt;
    return loop->halt.kind == ERROR_NONE;
}

static void warn_of_held_errors(const struct engine *engine)
{
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        const struct relation_record *relation = &engine->record.relations[i];
        struct error held;
        if (relation->held.count) {
            held_describe(&relation->held, relation->name, &held);
            engine_log(engine, true, held.hint, "%s", held.message);
        }
    }
}

bool engine_loop(struct engine *engine, struct error *error)
{
    struct loop loop = {engine, .watched = calloc(engine->feed_count + 2, sizeof(struct pollfd))};
    engine->loop = &loop;
    memory_begin_watch(engine);
    engine->progressed_ms = clock_steady_ms();
    bool ok = loop.watched ? run_loop(&loop, error) : FAIL_MEMORY(error);
    engine->loop = NULL;
    /* A member that is fenced could record no more results. */
    if (!ok && error->kind != ERROR_BUSY)
        calls_wind_down(engine);
    free(loop.watched);
    return ok;
}

bool engine_run(struct engine *engine, struct error *error)
{
    struct summary summary = {0};
    bool ok = (!engine->config.once || summary_begin(&summary, engine, error)) &&
              (engine->cluster ? cluster_run(engine, &summary, error) : engine_loop(engine, error));
    lobby_close(&engine->lobby);
    captures_name_slots(engine);
    struct error unreported;
    if (ok)
        warn_of_held_errors(engine);
    else if (!directory_note_failure(engine->directory, error, &unreported))
        engine_log(engine, true, unreported.hint, "%s", unreported.message);
    if (ok && engine->config.once)
        summary_log(&summary, engine);
    summary_free(&summary);
    return ok;
}
