/* The loop of a running pipeline. It never blocks but in `rest`, so it always answers looks. */
#include "base/clock.h"
#include "engine/internal.h"

#define STEP_PATIENCE_MS 100
#define OUTSIDE_POLL_MS 200
/* How long a run that was told to stop goes on delivering. */
#define PARTING_DELIVERY_MS 2000

struct loop {
    struct engine *engine;
    struct pollfd *watched; /* the bell, then each feed */
    size_t next_input;
    int64_t told_to_stop_ms; /* or 0 */

    /* Once input has ended, for whatever reason, all that is left is the last checkpoint. */
    bool is_ending;
    uint64_t failures_at_ending;
    struct error halt; /* why, if it was an error */
};

static void begin_ending(struct loop *loop)
{
    if (!loop->is_ending)
        loop->failures_at_ending = loop->engine->checkpointer.failures;
    loop->is_ending = true;
}

static void halt(struct loop *loop, const struct error *cause)
{
    if (loop->halt.kind == ERROR_NONE)
        loop->halt = *cause;
    begin_ending(loop);
}

/* A source that was given up on may recover while the run ends, so its trouble is kept now. */
static void end_input(struct loop *loop)
{
    for (size_t i = 0; i < loop->engine->capture_count; i++) {
        const struct error *trouble = capture_blockage(&loop->engine->captures[i]);
        if (trouble)
            halt(loop, trouble);
    }
    begin_ending(loop);
}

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

static bool watch_patience(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    const struct error *problem = engine_any_problem(engine);
    if (!problem)
        engine->progressed_ms = clock_steady_ms();
    if (!problem || !engine->config.once ||
        clock_steady_ms() - engine->progressed_ms < ONCE_PATIENCE_MS)
        return true;
    *error = *problem;
    return FAIL_AT(error, "stalled for a minute");
}

static bool watch_outside(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    captures_poll(engine);
    outboxes_poll(engine);
    TRY(loop->is_ending || reloads_poll(engine, error));
    for (size_t i = 0; i < engine->capture_count; i++) {
        if (capture_cannot_begin(&engine->captures[i]))
            halt(loop, &engine->captures[i].health.troubles[TROUBLE_STREAM]);
    }
    const struct error *blocking = engine_outside_problem(engine, true);
    if (blocking && engine->config.once && !outboxes_have_room(engine) &&
        !engine->reloads.is_pending)
        halt(loop, blocking);
    return true;
}

/* Whether so much waits for a checkpoint that input must wait too. */
static bool is_at_limit(const struct engine *engine, struct store_usage usage)
{
    bool found = usage.dirty_bytes >= engine->budget.dirty_keys;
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
    /* Such a checkpoint could deliver nothing, so only a lack of room calls for one. */
    if (engine->record.is_inside_transaction && !checkpointer->is_requested)
        return INT64_MAX;
    if (checkpointer->is_requested)
        return 0;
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

static bool take_turn(struct loop *loop, struct feed *feed, struct error *error)
{
    enum step_outcome outcome = step_run(loop->engine, feed, error);
    if (outcome == STEP_HALTED)
        halt(loop, error);
    const struct error *problem =
        feed->supply == SOURCE_IDLE ? feed->source->type->wait(feed->source).problem : NULL;
    if (problem && feed->problem.error.kind == ERROR_NONE)
        engine_log(loop->engine, true, problem->hint, "%s", problem->message);
    if (problem)
        problem_raise(&feed->problem, problem);
    else
        feed->problem.error.kind = ERROR_NONE;
    if (feed->supply == SOURCE_READY)
        loop->engine->progressed_ms = clock_steady_ms();
    return outcome != STEP_BROKEN;
}

static bool is_exhausted(const struct engine *engine)
{
    for (size_t i = 0; i < engine->feed_count; i++) {
        if (engine->feeds[i].supply != SOURCE_EXHAUSTED)
            return false;
    }
    for (size_t i = 0; i < engine->capture_count; i++) {
        if (!engine->captures[i].health.is_exhausted && !capture_blockage(&engine->captures[i]))
            return false;
    }
    return !engine->reloads.is_pending;
}

static bool rest(struct loop *loop, bool wants_input, struct error *error)
{
    struct engine *engine = loop->engine;
    int64_t deadline_ms = MIN(checkpoint_due_ms(engine), memory_tidy_due_ms(engine));
    if (engine->capture_count || engine->outbox_count)
        deadline_ms = MIN(deadline_ms, clock_steady_ms() + OUTSIDE_POLL_MS);
    wants_input &= !engine->record.is_inside_transaction;
    if (wants_input) {
        int64_t timers_due_ms = step_timers_due_ms(engine);
        deadline_ms = MIN(MIN(deadline_ms, engine->expiry_due_ms), timers_due_ms);
    }
    size_t count = 1;
    for (size_t i = 0; wants_input && i < engine->feed_count; i++) {
        struct source *source = engine->feeds[i].source;
        if (engine->feeds[i].supply != SOURCE_IDLE)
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
        begin_ending(loop);
    }
    return lobby_serve(engine, !loop->is_ending && !engine->expiry && has_room(engine), error) &&
           watch_persistence(loop, error) && watch_outside(loop, error) &&
           watch_patience(loop, error) && checkpoint_if_due(loop, error) &&
           memory_relieve(engine, error);
}

/* Feeds and databases take turns. */
static bool take_input(struct loop *loop, bool *has_worked, struct error *error)
{
    struct engine *engine = loop->engine;
    size_t count = engine->feed_count + engine->capture_count;
    *has_worked = false;
    for (size_t turn = 0; turn < count && !*has_worked; turn++) {
        size_t next = loop->next_input++ % count;
        if (next >= engine->feed_count) {
            TRY(capture_step(engine, &engine->captures[next - engine->feed_count], has_worked,
                             error));
            continue;
        }
        struct feed *feed = &engine->feeds[next];
        TRY(feed->supply == SOURCE_EXHAUSTED || take_turn(loop, feed, error));
        *has_worked = feed->supply == SOURCE_READY || loop->is_ending;
    }
    return true;
}

/* Nothing else moves meanwhile, so that the tables are whole again when it ends. */
static bool go_on_with_transaction(struct loop *loop, struct capture *capture, bool *may_rest,
                                   struct error *error)
{
    struct engine *engine = loop->engine;
    bool has_worked;
    TRY(capture_step(engine, capture, &has_worked, error));
    *may_rest = !has_worked;
    if (!has_worked && engine->config.once && capture_blockage(capture) &&
        !engine->reloads.is_pending)
        end_input(loop);
    return true;
}

/* Takes one step, if there is work. */
static bool do_work(struct loop *loop, bool *may_rest, struct error *error)
{
    struct engine *engine = loop->engine;
    struct capture *unfinished = capture_inside_transaction(engine);
    *may_rest = false;
    if (unfinished)
        return go_on_with_transaction(loop, unfinished, may_rest, error);
    if (!engine->expiry && clock_steady_ms() >= engine->expiry_due_ms)
        TRY(expiry_check(engine, error));
    if (engine->expiry)
        return expiry_step(engine, error);
    bool has_worked;
    TRY(take_input(loop, &has_worked, error));
    if (has_worked)
        return true;
    if (engine->config.once && is_exhausted(engine))
        engine->input_ended_us = step_now_us(engine);
    bool has_fired;
    TRY(step_fire_timers(engine, &has_fired, error));
    if (has_fired || !engine->input_ended_us) {
        *may_rest = !has_fired;
        return true;
    }
    TRY(expiry_check(engine, error));
    if (!engine->expiry)
        end_input(loop);
    return true;
}

static enum step_outcome step_on_request(struct engine *engine, void *has_worked,
                                         struct error *error)
{
    bool may_rest;
    if (!do_work(engine->loop, &may_rest, error))
        return STEP_BROKEN;
    *(bool *)has_worked = !may_rest;
    *error = engine->loop->halt;
    return error->kind == ERROR_NONE ? STEP_DONE : STEP_HALTED;
}

bool engine_step(struct engine *engine, bool *has_worked, struct error *error)
{
    for (*has_worked = false;;) {
        struct visit visit = {
            .run = step_on_request, .context = has_worked, .needs_room = true, .error = error};
        bool ok = lobby_visit(engine, &visit, clock_steady_ms() + STEP_PATIENCE_MS);
        if (!visit.has_timed_out || engine->is_stalled)
            return ok || visit.has_timed_out;
    }
}

/* Only `--once` waits for a target that has a problem, and only for one that may pass. */
static bool awaits_delivery(const struct loop *loop)
{
    const struct engine *engine = loop->engine;
    bool insists = engine->config.once && !loop->told_to_stop_ms && loop->halt.kind == ERROR_NONE;
    if (loop->told_to_stop_ms && clock_steady_ms() - loop->told_to_stop_ms > PARTING_DELIVERY_MS)
        return false;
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

static bool run_loop(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    for (;;) {
        TRY(do_chores(loop, error));
        if (loop->is_ending && !engine->has_changes &&
            engine->checkpointer.stage == CHECKPOINT_NONE && !awaits_delivery(loop))
            break;
        bool can_work =
            !loop->is_ending && (!engine->config.is_stepped || engine->expiry) && has_room(engine);
        bool may_rest = true;
        TRY(!can_work || do_work(loop, &may_rest, error));
        TRY(!may_rest || rest(loop, can_work, error));
    }
    const struct error *blocking = engine_outside_problem(engine, true);
    if (blocking && !loop->told_to_stop_ms)
        halt(loop, blocking);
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

bool engine_run(struct engine *engine, struct error *error)
{
    struct loop loop = {
        .engine = engine,
        .watched = ARENA_NEW(&engine->arena, struct pollfd, engine->feed_count + 1),
    };
    engine->loop = &loop;
    engine->memory = (struct memory_watch){clock_steady_ms(), .keys_limit = engine->budget.keys};
    engine->progressed_ms = clock_steady_ms();
    bool ok = loop.watched ? run_loop(&loop, error) : FAIL_MEMORY(error);
    engine->loop = NULL;
    lobby_close(&engine->lobby);
    captures_name_slots(engine);
    struct error unreported;
    if (ok)
        warn_of_held_errors(engine);
    else if (!directory_note_failure(engine->directory, error, &unreported))
        engine_log(engine, true, unreported.hint, "%s", unreported.message);
    return ok;
}
