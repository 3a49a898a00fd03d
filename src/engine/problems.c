/* What holds a running engine up, and what it tells the user. */
#include "base/clock.h"
#include "engine/internal.h"

#include <stdarg.h>
#include <stdio.h>

/* A problem that lasts is logged again after pauses that double. */
#define REMINDER_MIN_MS 2000
#define REMINDER_MAX_MS 300000

void engine_log(const struct engine *engine, bool is_warning, const char *hint, const char *format,
                ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (size < 0 || !engine->config.log)
        return;
    /* Couriers warn from their own threads. */
    struct monitor *logging = (struct monitor *)&engine->logging;
    monitor_enter(logging);
    engine->config.log(engine->config.context, is_warning, message, hint);
    monitor_leave(logging);
}

static void log_warning(void *engine, const struct error *warning)
{
    engine_log(engine, true, warning->hint, "%s", warning->message);
}

struct warner engine_warner(struct engine *engine)
{
    return (struct warner){log_warning, engine};
}

void problem_raise(struct problem *problem, const struct error *error)
{
    if (problem->error.kind == ERROR_NONE)
        problem->since_us = clock_wall_us();
    problem->error = *error;
}

void engine_report(const struct engine *engine, struct problem *problem, const struct error *now)
{
    int64_t now_ms = clock_steady_ms();
    bool was_there = problem->error.kind != ERROR_NONE;
    if (now->kind == ERROR_NONE) {
        if (was_there)
            engine_log(engine, false, "", "this has passed: %s", problem->error.message);
        problem->error.kind = ERROR_NONE;
        return;
    }
    bool is_new = !was_there || strcmp(problem->error.message, now->message) != 0;
    problem_raise(problem, now);
    if (!is_new && now_ms < problem->remind_at_ms)
        return;
    int64_t lasted_ms = (clock_wall_us() - problem->since_us) / 1000;
    problem->remind_at_ms = now_ms + MIN(MAX(lasted_ms, REMINDER_MIN_MS), REMINDER_MAX_MS);
    engine_log(engine, true, now->hint, "%s", now->message);
}

const struct error *engine_persist_error(const struct engine *engine)
{
    const struct problem *problems[] = {&engine->publishing_problem, &engine->calls.journal_problem,
                                        &engine->checkpointer.problem, &engine->reloads.problem,
                                        &engine->calls.unparks.problem};
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        if (problems[i]->error.kind != ERROR_NONE)
            return &problems[i]->error;
    }
    return NULL;
}

static bool needs_user(const struct error *problem)
{
    return problem->kind != ERROR_NONE && problem->kind != ERROR_IO;
}

const struct error *capture_blockage(const struct capture *capture)
{
    const struct error *troubles = capture->health.troubles;
    if (needs_user(&troubles[TROUBLE_STREAM]))
        return &troubles[TROUBLE_STREAM];
    return needs_user(&troubles[TROUBLE_LOAD]) ? &troubles[TROUBLE_LOAD] : NULL;
}

bool capture_cannot_begin(const struct capture *capture)
{
    return !capture->health.has_begun && needs_user(&capture->health.troubles[TROUBLE_STREAM]);
}

const struct error *engine_outside_problem(const struct engine *engine, bool must_need_user)
{
    for (size_t i = 0; i < engine->capture_count * TROUBLE_NOTICE; i++) {
        const struct error *trouble =
            &engine->captures[i / TROUBLE_NOTICE].health.troubles[i % TROUBLE_NOTICE];
        if (must_need_user ? needs_user(trouble) : trouble->kind != ERROR_NONE)
            return trouble;
    }
    for (size_t i = 0; i < engine->outbox_count; i++) {
        const struct error *problem = &engine->outboxes[i].problem.error;
        if (must_need_user ? needs_user(problem) : problem->kind != ERROR_NONE)
            return problem;
    }
    if (engine->cluster && cluster_problem(engine, must_need_user))
        return cluster_problem(engine, must_need_user);
    const struct error *trouble = &engine->calls.trouble.error;
    return !must_need_user && trouble->kind != ERROR_NONE ? trouble : NULL;
}

static const struct error *any_problem(const struct engine *engine)
{
    const struct error *problem = engine_persist_error(engine);
    for (size_t i = 0; !problem && i < engine->feed_count; i++) {
        if (engine->feeds[i].problem.error.kind != ERROR_NONE)
            problem = &engine->feeds[i].problem.error;
    }
    return problem ? problem : engine_outside_problem(engine, false);
}

bool engine_watch_patience(struct engine *engine, struct error *error)
{
    const struct error *problem = any_problem(engine);
    if (!problem)
        engine->progressed_ms = clock_steady_ms();
    if (!problem || !engine->config.once ||
        clock_steady_ms() - engine->progressed_ms < ONCE_PATIENCE_MS)
        return true;
    *error = *problem;
    return FAIL_AT(error, "stalled for a minute");
}

bool engine_is_ending_transaction(const struct engine *engine)
{
    const struct capture *capture = capture_inside_transaction(engine);
    return capture && capture->health.troubles[TROUBLE_STREAM].kind == ERROR_NONE &&
           !engine_persist_error(engine) && !calls_hold_capture(engine, capture) &&
           (outboxes_have_room(engine) || !engine_outside_problem(engine, false));
}

void engine_describe_health(const struct engine *engine, struct health *health)
{
    health_add_problem(health, &engine->publishing_problem);
    health_add_problem(health, &engine->checkpointer.problem);
    health_add_problem(health, &engine->calls.journal_problem);
    health_add_problem(health, &engine->reloads.problem);
    health_add_problem(health, &engine->calls.unparks.problem);
    health_add_problem(health, &engine->hang);
    health->persist_problem_count = health->problem_count;
    bool is_stalled = health->problem_count || engine_outside_problem(engine, false);
    for (size_t i = 0; engine->calls.parked_keys && i < engine->record.relation_count; i++)
        is_stalled |= engine->calls.is_held_back[i] && engine->record.relations[i].mail.parked_keys;
    health->state = is_stalled ? "stalled" : "running";
    health_add_problem(health, &engine->calls.trouble);
    for (size_t i = 0; i < engine->capture_count * TROUBLE_COUNT; i++)
        health_add_problem(health,
                           &engine->captures[i / TROUBLE_COUNT].problems[i % TROUBLE_COUNT]);
    for (size_t i = 0; i < engine->outbox_count; i++)
        health_add_problem(health, &engine->outboxes[i].problem);
    for (size_t i = 0; i < engine->feed_count; i++)
        health_add_problem(health, &engine->feeds[i].problem);
    bool is_writing = engine->checkpointer.stage != CHECKPOINT_NONE;
    health->has_uncommitted = engine->has_changes || is_writing;
    health->checkpoint_writing_ms =
        is_writing ? clock_steady_ms() - engine->checkpointer.started_ms : 0;
    health->checkpoint_failures = engine->checkpointer.failures;
    calls_describe(engine, health);
    if (engine->cluster)
        cluster_describe(engine, health);
    health->keys = store_usage(engine->store);
}
