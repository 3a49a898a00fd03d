/* Which step comes next, and when input has ended. */
#include "base/clock.h"
#include "engine/loop.h"

#define STEP_PATIENCE_MS 100

void loop_begin_ending(struct loop *loop)
{
    if (!loop->is_ending)
        loop->failures_at_ending = loop->engine->checkpointer.failures;
    loop->is_ending = true;
    if (loop->halt.kind != ERROR_NONE || !fill_is_pending(loop->engine))
        fill_end_rebuilds(loop->engine);
    if (!loop->engine->cluster || loop->halt.kind != ERROR_NONE ||
        !cluster_keeps_calls(loop->engine))
        calls_wind_down(loop->engine);
}

void loop_halt(struct loop *loop, const struct error *cause)
{
    if (loop->halt.kind == ERROR_NONE)
        loop->halt = *cause;
    loop_begin_ending(loop);
}

/* A source that was given up on may recover while the run ends, so its trouble is kept now. */
static void end_input(struct loop *loop)
{
    for (size_t i = 0; i < loop->engine->capture_count; i++) {
        const struct error *trouble = capture_blockage(&loop->engine->captures[i]);
        if (trouble)
            loop_halt(loop, trouble);
    }
    if (loop->engine->calls.parked_keys)
        loop_halt(loop, &loop->engine->calls.parked.error);
    loop_begin_ending(loop);
}

static bool take_turn(struct loop *loop, struct feed *feed, struct error *error)
{
    enum step_outcome outcome = step_run(loop->engine, feed, error);
    if (outcome == STEP_HALTED)
        loop_halt(loop, error);
    struct source_wait wait = feed->supply == SOURCE_IDLE ? feed->source->type->wait(feed->source)
                                                          : (struct source_wait){0};
    if (wait.wants_checkpoint)
        (void)checkpoint_request(loop->engine);
    const struct error *problem = wait.problem;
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

/* Whether all input that is left needs the user. */
static bool is_exhausted(struct engine *engine)
{
    bool holds_for_good = engine->calls.parked_keys && !calls_are_busy(engine);
    for (size_t i = 0; i < engine->feed_count; i++) {
        const struct feed *feed = &engine->feeds[i];
        if (feed->supply != SOURCE_EXHAUSTED && !fill_is_pending(engine) &&
            !(holds_for_good && feed_is_held_back(engine, feed)))
            return false;
    }
    for (size_t i = 0; i < engine->capture_count; i++) {
        const struct capture *capture = &engine->captures[i];
        if (!capture->health.is_exhausted && !capture_blockage(capture) &&
            !(holds_for_good && calls_hold_capture(engine, capture)))
            return false;
    }
    return !engine->reloads.is_pending;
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
            struct capture *capture = &engine->captures[next - engine->feed_count];
            TRY(calls_hold_capture(engine, capture) ||
                capture_step(engine, capture, has_worked, error));
            continue;
        }
        struct feed *feed = &engine->feeds[next];
        if (feed_is_held_back(engine, feed))
            continue;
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
    bool has_worked = false;
    bool is_held = calls_hold_capture(engine, capture);
    TRY(is_held || capture_step(engine, capture, &has_worked, error));
    *may_rest = !has_worked;
    bool needs_user = capture_blockage(capture) || (is_held && !calls_are_busy(engine));
    if (!has_worked && engine->config.once && needs_user && !engine->reloads.is_pending)
        end_input(loop);
    return true;
}

/* What other slots have sent cannot be told apart by stage, so any full one holds it all back. */
static bool receive(struct loop *loop, bool *has_received, struct error *error)
{
    struct engine *engine = loop->engine;
    if (!calls_hold_any(engine))
        return cluster_step(engine, has_received, error);
    if (engine->config.once && engine->calls.parked_keys && !calls_are_busy(engine))
        end_input(loop);
    return true;
}

static bool finish_once(struct loop *loop, bool *may_rest, struct error *error)
{
    struct engine *engine = loop->engine;
    if (engine->cluster)
        *may_rest = !engine->calls.parked_keys && !cluster_is_finished(engine);
    else
        TRY(expiry_check(engine, error));
    if (!*may_rest && !engine->expiry)
        end_input(loop);
    return true;
}

/* No other input is taken meanwhile. */
static bool go_on_with_fill(struct loop *loop, bool *may_rest, struct error *error)
{
    struct engine *engine = loop->engine;
    bool has_worked = false;
    enum step_outcome outcome = fill_step(engine, &has_worked, error);
    if (outcome == STEP_HALTED)
        loop_halt(loop, error);
    *may_rest = !has_worked && outcome == STEP_DONE;
    if (*may_rest && engine->config.once && fill_awaits_user(engine))
        end_input(loop);
    return outcome != STEP_BROKEN;
}

bool loop_do_work(struct loop *loop, bool *may_rest, struct error *error)
{
    struct engine *engine = loop->engine;
    struct capture *unfinished = capture_inside_transaction(engine);
    *may_rest = false;
    TRY(fill_poll(engine, error));
    if (fill_is_under_way(engine))
        return go_on_with_fill(loop, may_rest, error);
    if (unfinished)
        return go_on_with_transaction(loop, unfinished, may_rest, error);
    if (!engine->expiry && clock_steady_ms() >= engine->expiry_due_ms)
        TRY(expiry_check(engine, error));
    if (engine->expiry)
        return expiry_step(engine, error);
    bool has_worked;
    bool has_received = false;
    TRY(!engine->cluster || receive(loop, &has_received, error));
    if (engine->cluster && !cluster_may_read_input(engine)) {
        *may_rest = !has_received;
        return true;
    }
    TRY(take_input(loop, &has_worked, error));
    if (has_worked || has_received)
        return true;
    TRY(fill_note_idleness(engine, error));
    if (engine->config.once && !engine->input_ended_us && is_exhausted(engine))
        engine->input_ended_us = step_now_us(engine);
    bool has_fired;
    TRY(step_fire_timers(engine, &has_fired, error));
    if (has_fired || !engine->input_ended_us || calls_are_busy(engine)) {
        *may_rest = !has_fired;
        return true;
    }
    return finish_once(loop, may_rest, error);
}

static enum step_outcome step_on_request(struct engine *engine, void *has_worked,
                                         struct error *error)
{
    bool may_rest;
    if (!loop_do_work(engine->loop, &may_rest, error))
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
