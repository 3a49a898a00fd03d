/* Looks at a running engine. The engine's thread takes each one between two steps, which costs it a
 * copy of the record and of the changed keys that are wanted. The visitor does the rest. */
#include "base/clock.h"
#include "engine/internal.h"

#include <inttypes.h>

/* Status must answer even while a step is stuck. */
#define STATUS_PATIENCE_MS 2000
#define ROWS_PATIENCE_MS 10000
#define STUCK_AFTER_MS 30000

enum visit_state {
    VISIT_WAITING,
    VISIT_ADMITTED,
    VISIT_DONE,
};

struct visit {
    struct visit *next;
    struct look look;
    enum visit_state state;

    struct observation *observation;
    struct buffer current, committed; /* the records, encoded */
    uint64_t ticket;                  /* the publisher's, for what `current` covers */
    struct error *error;
    bool ok;
};

static void add_problem(struct health *health, const struct problem *problem)
{
    if (problem->error.kind != ERROR_NONE && health->problem_count < MAX_PROBLEMS)
        health->problems[health->problem_count++] = *problem;
}

static void describe_health(const struct engine *engine, struct health *health)
{
    add_problem(health, &engine->publishing_problem);
    add_problem(health, &engine->checkpointer.problem);
    health->state = health->problem_count ? "stalled" : "running";
    for (size_t i = 0; i < engine->feed_count; i++)
        add_problem(health, &engine->feeds[i].problem);
    health->checkpoint_failures = engine->checkpointer.failures;
    health->keys = store_usage(engine->store);
}

static bool admit(struct engine *engine, struct visit *visit)
{
    struct look look = visit->look;
    struct snapshot *snapshot = &visit->observation->snapshot;
    if (look.kind != LOOK_AT_PROGRESS)
        TRY(store_snapshot(engine->store, engine->pool, look.ranges, look.range_count, snapshot,
                           visit->error));
    /* Only now is it certain that an uncommitted run is not in the snapshot's view of the disk. */
    TRY(checkpoint_poll(engine, visit->error));
    buffer_put_slice(&visit->committed, buffer_slice(&engine->lobby.committed));
    if (look.kind == LOOK_AT_CHECKPOINT) {
        if (engine->checkpointer.stage != CHECKPOINT_NONE &&
            !engine->checkpointer.commit_is_noted) {
            run_release(snapshot->runs[1]);
            snapshot->runs[1] = NULL;
        }
        return true;
    }
    if (look.kind == LOOK_AT_PROGRESS)
        step_save_positions(engine);
    describe_health(engine, &visit->observation->health);
    visit->ticket = publisher_ticket(engine->publisher);
    return record_encode(&engine->record, &visit->current, visit->error);
}

void lobby_serve(struct engine *engine)
{
    struct lobby *lobby = &engine->lobby;
    monitor_enter(&lobby->monitor);
    struct visit *admitted = lobby->waiting;
    lobby->waiting = NULL;
    lobby->last_served_ms = clock_steady_ms();
    for (struct visit *visit = admitted; visit; visit = visit->next)
        visit->state = VISIT_ADMITTED;
    monitor_leave(&lobby->monitor);

    while (admitted) {
        struct visit *visit = admitted;
        admitted = visit->next;
        visit->ok = admit(engine, visit);
        monitor_enter(&lobby->monitor);
        visit->state = VISIT_DONE;
        monitor_notify(&lobby->monitor);
        monitor_leave(&lobby->monitor);
    }
}

/* What can be said without the engine's thread. */
static void describe_busy(struct lobby *lobby, struct visit *visit)
{
    struct health *health = &visit->observation->health;
    int64_t busy_ms = clock_steady_ms() - lobby->last_served_ms;
    buffer_put_slice(&visit->committed, buffer_slice(&lobby->committed));
    health->state = busy_ms < STUCK_AFTER_MS ? "running" : "stalled";
    if (busy_ms >= STUCK_AFTER_MS) {
        struct problem *problem = &health->problems[health->problem_count++];
        problem->since_us = clock_wall_us() - busy_ms * 1000;
        error_set(&problem->error, ERROR_IO, "one step has taken %" PRId64 " seconds so far",
                  busy_ms / 1000);
        error_set_hint(&problem->error, "see whether the disks of the input and the state respond");
    }
    visit->ok = true;
}

static bool pay_visit(struct engine *engine, struct visit *visit)
{
    struct lobby *lobby = &engine->lobby;
    int64_t deadline_ms =
        visit->look.kind == LOOK_AT_PROGRESS ? clock_steady_ms() + STATUS_PATIENCE_MS : INT64_MAX;
    monitor_enter(&lobby->monitor);
    visit->next = lobby->waiting;
    lobby->waiting = visit;
    bell_ring(engine->config.bell);
    while (visit->state == VISIT_WAITING && !lobby->is_closed &&
           monitor_wait_until(&lobby->monitor, deadline_ms)) {
    }
    while (visit->state == VISIT_ADMITTED)
        monitor_wait(&lobby->monitor);
    if (visit->state == VISIT_WAITING) {
        struct visit **link = &lobby->waiting;
        while (*link != visit)
            link = &(*link)->next;
        *link = visit->next;
        if (lobby->is_closed)
            error_set(visit->error, ERROR_BUSY, "the pipeline is stopping");
        else
            describe_busy(lobby, visit);
    }
    monitor_leave(&lobby->monitor);
    return visit->ok;
}

static bool decode_records(const struct engine *engine, const struct visit *visit)
{
    const struct buffer *current = visit->current.size ? &visit->current : &visit->committed;
    return buffer_check(&visit->committed, visit->error) &&
           record_decode(buffer_slice(&visit->committed), engine->directory,
                         &visit->observation->committed, visit->error) &&
           record_decode(buffer_slice(current), engine->directory, &visit->observation->current,
                         visit->error);
}

/* Offsets that are not durable must not be shown, so the checkpoint's stand in for them. */
static bool hide_unpublished(struct observation *observation, struct error *error)
{
    for (size_t i = 0; i < observation->current.relation_count; i++) {
        struct table_progress *progress = &observation->current.relations[i].progress;
        progress_free(progress);
        TRY(progress_copy(&observation->committed.relations[i].progress, progress, error));
    }
    return true;
}

static bool look_at_engine(struct observer *observer, struct look look,
                           struct observation *observation, struct error *error)
{
    struct engine *engine = (struct engine *)observer;
    struct visit visit = {.look = look, .observation = observation, .error = error};
    *observation = (struct observation){0};
    bool ok = pay_visit(engine, &visit) && decode_records(engine, &visit);
    buffer_free(&visit.current);
    buffer_free(&visit.committed);
    TRY(ok);

    int64_t patience_ms = look.kind == LOOK_AT_PROGRESS ? STATUS_PATIENCE_MS : ROWS_PATIENCE_MS;
    if (publisher_wait(engine->publisher, visit.ticket, clock_steady_ms() + patience_ms, error))
        return true;
    if (look.kind == LOOK_AT_PROGRESS)
        return hide_unpublished(observation, error);
    observation_free(observation);
    return look_at_engine(observer, (struct look){.kind = LOOK_AT_CHECKPOINT}, observation, error);
}

void lobby_init(struct lobby *lobby)
{
    monitor_init(&lobby->monitor);
}

bool lobby_open(struct engine *engine, struct error *error)
{
    size_t count = engine->record.relation_count;
    struct space_range *spaces = ARENA_NEW(&engine->arena, struct space_range, count);
    if (!spaces)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        spaces[i] = engine->record.relations[i].spaces;
    engine->lobby.observer = (struct observer){engine->directory, engine->config.definition->plan,
                                               spaces, engine->budget, look_at_engine};
    engine->lobby.last_served_ms = clock_steady_ms();
    return true;
}

struct observer *engine_observer(struct engine *engine)
{
    return &engine->lobby.observer;
}

void lobby_close(struct lobby *lobby)
{
    monitor_enter(&lobby->monitor);
    lobby->is_closed = true;
    monitor_notify(&lobby->monitor);
    monitor_leave(&lobby->monitor);
}

void lobby_destroy(struct lobby *lobby)
{
    assert(!lobby->waiting);
    buffer_free(&lobby->committed);
    monitor_destroy(&lobby->monitor);
}
