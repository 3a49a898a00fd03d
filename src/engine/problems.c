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
    engine->config.log(engine->config.log_context, is_warning, message, hint);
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
    if (engine->publishing_problem.error.kind != ERROR_NONE)
        return &engine->publishing_problem.error;
    return engine->checkpointer.problem.error.kind != ERROR_NONE
               ? &engine->checkpointer.problem.error
               : NULL;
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
    return NULL;
}

const struct error *engine_any_problem(const struct engine *engine)
{
    const struct error *problem = engine_persist_error(engine);
    for (size_t i = 0; !problem && i < engine->feed_count; i++) {
        if (engine->feeds[i].problem.error.kind != ERROR_NONE)
            problem = &engine->feeds[i].problem.error;
    }
    return problem ? problem : engine_outside_problem(engine, false);
}

bool engine_is_ending_transaction(const struct engine *engine)
{
    const struct capture *capture = capture_inside_transaction(engine);
    return capture && capture->health.troubles[TROUBLE_STREAM].kind == ERROR_NONE &&
           !engine_persist_error(engine) &&
           (outboxes_have_room(engine) || !engine_outside_problem(engine, false));
}

static void add_problem(struct health *health, const struct problem *problem)
{
    if (problem->error.kind != ERROR_NONE && health->problem_count < MAX_PROBLEMS)
        health->problems[health->problem_count++] = *problem;
}

void engine_describe_health(const struct engine *engine, struct health *health)
{
    add_problem(health, &engine->publishing_problem);
    add_problem(health, &engine->checkpointer.problem);
    health->persist_problem_count = health->problem_count;
    health->state =
        health->problem_count || engine_outside_problem(engine, false) ? "stalled" : "running";
    for (size_t i = 0; i < engine->capture_count * TROUBLE_COUNT; i++)
        add_problem(health, &engine->captures[i / TROUBLE_COUNT].problems[i % TROUBLE_COUNT]);
    for (size_t i = 0; i < engine->outbox_count; i++)
        add_problem(health, &engine->outboxes[i].problem);
    for (size_t i = 0; i < engine->feed_count; i++)
        add_problem(health, &engine->feeds[i].problem);
    health->checkpoint_failures = engine->checkpointer.failures;
    health->keys = store_usage(engine->store);
}
