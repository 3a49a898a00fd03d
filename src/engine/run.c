/* The loop of a running pipeline. It never blocks but in `rest`, so it always answers looks. */
#include "base/clock.h"
#include "engine/internal.h"

/* Keys' ages wrap around at twice this. */
#define IDLE_MAX_MS INT64_C(0x7fffffff)
#define TIDY_MAX_PAUSE_MS 10000
#define MEASURE_INTERVAL_MS 50
#define STEP_PATIENCE_MS 100

struct loop {
    struct engine *engine;
    struct pollfd *watched; /* the bell, then each feed */
    size_t next_feed;
    int64_t tidied_ms, measured_ms, healthy_ms;
    size_t keys_limit; /* the budget for keys, less what other things were found to overspend */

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

static const struct error *persist_error(const struct engine *engine)
{
    if (engine->publishing_problem.error.kind != ERROR_NONE)
        return &engine->publishing_problem.error;
    return engine->checkpointer.problem.error.kind != ERROR_NONE
               ? &engine->checkpointer.problem.error
               : NULL;
}

static const struct error *any_problem(const struct engine *engine)
{
    const struct error *problem = persist_error(engine);
    for (size_t i = 0; !problem && i < engine->feed_count; i++) {
        if (engine->feeds[i].problem.error.kind != ERROR_NONE)
            problem = &engine->feeds[i].problem.error;
    }
    return problem;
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

    const struct error *failure = persist_error(engine);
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
    const struct error *problem = any_problem(loop->engine);
    if (!problem)
        loop->healthy_ms = clock_steady_ms();
    if (!problem || !loop->engine->config.once ||
        clock_steady_ms() - loop->healthy_ms < ONCE_PATIENCE_MS)
        return true;
    *error = *problem;
    return FAIL_AT(error, "stalled for a minute");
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

static int64_t tidy_due_ms(const struct loop *loop)
{
    int64_t pause_ms = MIN(loop->engine->settings->unload_idle_after_ms / 4, TIDY_MAX_PAUSE_MS);
    return loop->tidied_ms + MAX(pause_ms, 10);
}

/* The budget's shares are estimates, which long keys or a fragmented heap can upset. Returns
 * whether the process is close to its limit, and then makes the keys give way. */
static bool is_memory_tight(struct loop *loop, int64_t now_ms)
{
    const struct engine *engine = loop->engine;
    size_t least = engine->budget.keys / 4;
    size_t comfortable = engine->settings->memory_bytes / 16 * 13;
    if (now_ms - loop->measured_ms < MEASURE_INTERVAL_MS ||
        store_usage(engine->store).bytes < least)
        return false;
    loop->measured_ms = now_ms;
    size_t resident = process_resident_bytes();
    if (resident <= comfortable) {
        loop->keys_limit =
            MIN(loop->keys_limit + (comfortable - resident) / 16, engine->budget.keys);
        return false;
    }
    loop->keys_limit -= MIN(resident - comfortable, loop->keys_limit - least);
    return true;
}

static bool relieve_memory(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    int64_t now_ms = clock_steady_ms();
    store_set_time(engine->store, now_ms);
    if (now_ms >= tidy_due_ms(loop)) {
        loop->tidied_ms = now_ms;
        int64_t idle_ms = MIN(engine->settings->unload_idle_after_ms, IDLE_MAX_MS);
        TRY(store_tidy(engine->store, engine->pool, (uint32_t)idle_ms, error));
    }
    bool is_tight = is_memory_tight(loop, now_ms);
    TRY(store_usage(engine->store).bytes <= loop->keys_limit ||
        store_shrink(engine->store, engine->pool, loop->keys_limit / 16 * 15, error));
    if (is_tight) {
        store_release_memory(engine->store);
        process_release_memory();
    }
    return true;
}

static bool has_room(const struct engine *engine)
{
    struct error unused;
    struct publisher_state publisher = publisher_state(engine->publisher, &unused);
    if (publisher.waiting_bytes >= engine->budget.unpublished / 2)
        publisher_hurry(engine->publisher);
    return !publisher.is_failing && publisher.waiting_bytes < engine->budget.unpublished &&
           !is_at_limit(engine, store_usage(engine->store));
}

static bool take_turn(struct loop *loop, struct feed *feed, struct error *error)
{
    enum step_outcome outcome = step_run(loop->engine, feed, error);
    if (outcome == STEP_HALTED) {
        loop->halt = *error;
        begin_ending(loop);
    }
    const struct error *problem =
        feed->supply == SOURCE_IDLE ? feed->source->type->wait(feed->source).problem : NULL;
    if (problem && feed->problem.error.kind == ERROR_NONE)
        engine_log(loop->engine, true, problem->hint, "%s", problem->message);
    if (problem)
        problem_raise(&feed->problem, problem);
    else
        feed->problem.error.kind = ERROR_NONE;
    if (feed->supply == SOURCE_READY)
        loop->healthy_ms = clock_steady_ms();
    return outcome != STEP_BROKEN;
}

static bool is_exhausted(const struct engine *engine)
{
    for (size_t i = 0; i < engine->feed_count; i++) {
        if (engine->feeds[i].supply != SOURCE_EXHAUSTED)
            return false;
    }
    return true;
}

static bool rest(struct loop *loop, bool wants_input, struct error *error)
{
    struct engine *engine = loop->engine;
    int64_t deadline_ms = MIN(checkpoint_due_ms(engine), tidy_due_ms(loop));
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
    if (*engine->config.stopping)
        begin_ending(loop);
    return lobby_serve(engine, !loop->is_ending && !engine->expiry && has_room(engine), error) &&
           watch_persistence(loop, error) && watch_patience(loop, error) &&
           checkpoint_if_due(loop, error) && relieve_memory(loop, error);
}

/* Takes one step, if there is work. The feeds take turns. */
static bool do_work(struct loop *loop, bool *may_rest, struct error *error)
{
    struct engine *engine = loop->engine;
    *may_rest = false;
    if (!engine->expiry && clock_steady_ms() >= engine->expiry_due_ms)
        TRY(expiry_check(engine, error));
    if (engine->expiry)
        return expiry_step(engine, error);
    for (size_t turn = 0; turn < engine->feed_count; turn++) {
        struct feed *feed = &engine->feeds[loop->next_feed++ % engine->feed_count];
        TRY(feed->supply == SOURCE_EXHAUSTED || take_turn(loop, feed, error));
        if (feed->supply == SOURCE_READY || loop->is_ending)
            return true;
    }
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
        begin_ending(loop);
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

static bool run_loop(struct loop *loop, struct error *error)
{
    struct engine *engine = loop->engine;
    for (;;) {
        TRY(do_chores(loop, error));
        if (loop->is_ending && !engine->has_changes &&
            engine->checkpointer.stage == CHECKPOINT_NONE)
            break;
        bool can_work =
            !loop->is_ending && (!engine->config.is_stepped || engine->expiry) && has_room(engine);
        bool may_rest = true;
        TRY(!can_work || do_work(loop, &may_rest, error));
        TRY(!may_rest || rest(loop, can_work, error));
    }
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
        .tidied_ms = clock_steady_ms(),
        .keys_limit = engine->budget.keys,
    };
    engine->loop = &loop;
    bool ok = loop.watched ? run_loop(&loop, error) : FAIL_MEMORY(error);
    engine->loop = NULL;
    lobby_close(&engine->lobby);
    struct error unreported;
    if (ok)
        warn_of_held_errors(engine);
    else if (!directory_note_failure(engine->directory, error, &unreported))
        engine_log(engine, true, unreported.hint, "%s", unreported.message);
    return ok;
}
