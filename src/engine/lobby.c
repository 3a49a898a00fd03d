/* How other threads reach a running engine: their calls wait here until it is between two steps,
 * and then run on its thread. */
#include "base/clock.h"
#include "engine/internal.h"

#define MAX_TURNS 16

void lobby_init(struct lobby *lobby)
{
    monitor_init(&lobby->monitor);
}

/* The longest waiting call that can run now. */
static struct visit *admit_next(struct engine *engine, bool has_room)
{
    struct lobby *lobby = &engine->lobby;
    bool is_whole = !boundary_is_near(engine);
    monitor_enter(&lobby->monitor);
    struct visit **link = &lobby->waiting;
    while (*link && (((*link)->needs_room && !has_room) || ((*link)->needs_whole && !is_whole) ||
                     ((*link)->needs_quiet && calls_are_busy(engine))))
        link = &(*link)->next;
    struct visit *visit = *link;
    if (visit) {
        *link = visit->next;
        visit->state = VISIT_ADMITTED;
    }
    lobby->last_served_ms = clock_steady_ms();
    monitor_leave(&lobby->monitor);
    return visit;
}

bool lobby_serve(struct engine *engine, bool has_room, struct error *error)
{
    struct lobby *lobby = &engine->lobby;
    bool is_broken = false;
    size_t served = 0;
    /* A crowd of callers must not keep input waiting, and only one may add to what is unpersisted.
     */
    for (struct visit *visit;
         !is_broken && served++ < MAX_TURNS && (visit = admit_next(engine, has_room));) {
        has_room &= !visit->needs_room;
        enum step_outcome outcome = visit->run(engine, visit->context, visit->error);
        is_broken = outcome == STEP_BROKEN;
        if (is_broken)
            *error = *visit->error;
        monitor_enter(&lobby->monitor);
        visit->ok = outcome == STEP_DONE;
        visit->state = VISIT_DONE;
        monitor_notify(&lobby->monitor);
        monitor_leave(&lobby->monitor);
    }
    /* Others may be waiting, or the call may have left work, so the engine must not rest yet. */
    if (served > 1)
        bell_ring(engine->config.bell);
    return !is_broken;
}

static bool fail_closed(struct error *error)
{
    return FAIL(error, ERROR_BUSY, "the pipeline has stopped");
}

bool lobby_visit(struct engine *engine, struct visit *visit, int64_t deadline_ms)
{
    struct lobby *lobby = &engine->lobby;
    monitor_enter(&lobby->monitor);
    struct visit **link = &lobby->waiting;
    while (*link)
        link = &(*link)->next;
    *link = visit;
    bell_ring(engine->config.bell);
    while (visit->state == VISIT_WAITING && !lobby->is_closed &&
           monitor_wait_until(&lobby->monitor, deadline_ms)) {
    }
    while (visit->state == VISIT_ADMITTED)
        monitor_wait(&lobby->monitor);
    if (visit->state == VISIT_WAITING) {
        for (link = &lobby->waiting; *link != visit;)
            link = &(*link)->next;
        *link = visit->next;
        visit->has_timed_out = !lobby->is_closed;
        fail_closed(visit->error);
    }
    monitor_leave(&lobby->monitor);
    return visit->ok;
}

bool lobby_await_commit(struct lobby *lobby, uint64_t capture, struct error *error)
{
    monitor_enter(&lobby->monitor);
    while (lobby->committed_capture < capture && !lobby->is_closed)
        monitor_wait(&lobby->monitor);
    bool ok = lobby->committed_capture >= capture || fail_closed(error);
    monitor_leave(&lobby->monitor);
    return ok;
}

void lobby_close(struct lobby *lobby)
{
    monitor_enter(&lobby->monitor);
    lobby->is_closed = true;
    monitor_notify(&lobby->monitor);
    monitor_leave(&lobby->monitor);
}

void engine_turn_away(struct engine *engine)
{
    if (engine)
        lobby_close(&engine->lobby);
}

void lobby_destroy(struct lobby *lobby)
{
    assert(!lobby->waiting);
    buffer_free(&lobby->committed);
    monitor_destroy(&lobby->monitor);
}
