/* Looks at a running engine. The engine's thread takes each one between two steps, which costs it a
 * copy of the record and of the changed keys that are wanted. The visitor does the rest. */
#include "base/clock.h"
#include "base/pages.h"
#include "engine/cluster/cluster.h"

#include <inttypes.h>
#include <stdlib.h>

/* Status must answer even while a step is stuck. */
#define STATUS_PATIENCE_MS 2000
#define ROWS_PATIENCE_MS 10000

struct viewing {
    struct look look;
    struct observation *observation;
    struct buffer current, committed; /* the records, encoded */
    uint64_t ticket;                  /* the publisher's, for what `current` covers */
};

static bool measure_sources(const struct engine *engine, struct observation *observation,
                            struct error *error)
{
    if (!(observation->extents =
              calloc(engine->record.relation_count, sizeof(struct source_extent))))
        return FAIL_MEMORY(error);
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        if (feed->source->type->measure)
            observation->extents[feed->relation->index] = feed->source->type->measure(feed->source);
    }
    return true;
}

static bool take_look(struct engine *engine, struct viewing *viewing, struct error *error)
{
    /* A cluster shows only what is committed. */
    if (engine->cluster && viewing->look.kind == LOOK_AT_ROWS)
        viewing->look = (struct look){.kind = LOOK_AT_CHECKPOINT};
    struct look look = viewing->look;
    struct snapshot *snapshot = &viewing->observation->snapshot;
    if (look.kind != LOOK_AT_PROGRESS)
        TRY(store_snapshot(engine->store, engine->pool, look.ranges, look.range_count, snapshot,
                           error));
    /* Only now is it certain that an uncommitted run is not in the snapshot's view of the disk. */
    TRY(checkpoint_poll(engine, error));
    buffer_put_slice(&viewing->committed, buffer_slice(&engine->lobby.committed));
    engine_describe_health(engine, &viewing->observation->health);
    if (look.kind == LOOK_AT_CHECKPOINT) {
        if (engine->checkpointer.stage != CHECKPOINT_NONE &&
            !engine->checkpointer.commit_is_noted) {
            run_release(snapshot->runs[1]);
            snapshot->runs[1] = NULL;
        }
        return true;
    }
    if (look.kind == LOOK_AT_PROGRESS) {
        step_save_positions(engine);
        TRY(measure_sources(engine, viewing->observation, error));
    }
    viewing->ticket = publisher_ticket(engine->publisher);
    return record_encode(&engine->record, &viewing->current, error);
}

static enum step_outcome receive(struct engine *engine, void *viewing, struct error *error)
{
    return take_look(engine, viewing, error) ? STEP_DONE : STEP_HALTED;
}

/* What can be said without the engine's thread. */
static void describe_busy(const struct lobby *lobby, struct viewing *viewing)
{
    struct health *health = &viewing->observation->health;
    int64_t busy_ms = clock_steady_ms() - lobby->last_served_ms;
    health->busy_ms = MAX(busy_ms, 1);
    health->has_uncommitted = true;
    health->state = "running";
    if (hang_is_overdue(lobby->last_served_ms)) {
        health->state = "stalled";
        struct problem *problem = &health->problems[health->problem_count++];
        problem->since_us = clock_wall_us() - busy_ms * 1000;
        error_set(&problem->error, ERROR_IO, "one step has taken %" PRId64 " seconds so far",
                  busy_ms / 1000);
        error_set_hint(&problem->error, "see whether the disks of the input and the state respond");
    }
}

static bool pay_visit(struct engine *engine, struct viewing *viewing, struct error *error)
{
    struct visit visit = {.run = receive,
                          .context = viewing,
                          .needs_whole = viewing->look.kind == LOOK_AT_ROWS,
                          .error = error};
    int64_t deadline_ms =
        viewing->look.kind == LOOK_AT_PROGRESS ? clock_steady_ms() + STATUS_PATIENCE_MS : INT64_MAX;
    if (viewing->look.kind != LOOK_AT_RECORD &&
        (lobby_visit(engine, &visit, deadline_ms) || !visit.has_timed_out))
        return visit.ok;
    monitor_enter(&engine->lobby.monitor);
    buffer_put_slice(&viewing->committed, buffer_slice(&engine->lobby.committed));
    if (visit.has_timed_out)
        describe_busy(&engine->lobby, viewing);
    monitor_leave(&engine->lobby.monitor);
    return true;
}

static bool decode_records(const struct engine *engine, const struct viewing *viewing,
                           struct error *error)
{
    const struct buffer *current = viewing->current.size ? &viewing->current : &viewing->committed;
    return buffer_check(&viewing->committed, error) &&
           record_decode(buffer_slice(&viewing->committed), engine->directory,
                         &viewing->observation->committed, error) &&
           record_decode(buffer_slice(current), engine->directory, &viewing->observation->current,
                         error);
}

/* Offsets that are not durable must not be shown, so the checkpoint's stand in for them. */
static bool hide_unpublished(struct observation *observation, struct error *error)
{
    for (size_t i = 0; i < observation->current.relation_count; i++) {
        struct table_progress *progress = &observation->current.relations[i].progress;
        TRY(progress_copy(&observation->committed.relations[i].progress, progress, error));
    }
    return true;
}

static bool look_at_engine(struct observer *observer, struct look look,
                           struct observation *observation, struct error *error)
{
    struct engine *engine = (struct engine *)observer;
    struct viewing viewing = {.look = look, .observation = observation};
    *observation = (struct observation){0};
    bool ok = pay_visit(engine, &viewing, error) && decode_records(engine, &viewing, error);
    buffer_free(&viewing.current);
    buffer_free(&viewing.committed);
    TRY(ok);
    observation->health.uptime_ms = clock_steady_ms() - engine->lobby.opened_ms;
    observation->health.resident_bytes = process_resident_bytes();
    if (engine->cluster)
        return look.kind != LOOK_AT_PROGRESS || cluster_survey(engine, observation, error);

    int64_t patience_ms = look.kind == LOOK_AT_PROGRESS ? STATUS_PATIENCE_MS : ROWS_PATIENCE_MS;
    if (publisher_wait(engine->publisher, viewing.ticket, clock_steady_ms() + patience_ms, error))
        return true;
    if (look.kind == LOOK_AT_PROGRESS)
        return hide_unpublished(observation, error);
    observation_free(observation);
    return look_at_engine(observer, (struct look){.kind = LOOK_AT_CHECKPOINT}, observation, error);
}

bool look_prepare(struct engine *engine, struct error *error)
{
    size_t count = engine->record.relation_count;
    struct space_range *spaces = ARENA_NEW(&engine->arena, struct space_range, count);
    if (!spaces)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        spaces[i] = engine->record.relations[i].spaces;
    engine->observer = (struct observer){engine->directory,
                                         engine->config.definition->plan,
                                         spaces,
                                         engine->budget,
                                         look_at_engine,
                                         engine->cluster ? &engine->cluster->site : NULL};
    engine->lobby.opened_ms = engine->lobby.last_served_ms = clock_steady_ms();
    return true;
}

struct observer *engine_observer(struct engine *engine)
{
    return &engine->observer;
}
