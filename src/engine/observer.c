#include "engine/observer.h"

#include "operator/call/journal.h"

#include <inttypes.h>
#include <stdlib.h>

struct stopped_observer {
    struct observer observer;
    struct arena arena;
    struct pipeline_plan *plan;
    struct store *store;
    struct observation seen; /* taken under the reader's lock */
};

void observation_free(struct observation *observation)
{
    record_free(&observation->current);
    record_free(&observation->committed);
    snapshot_close(&observation->snapshot);
    free(observation->survey);
    observation->survey = NULL;
    free(observation->extents);
    observation->extents = NULL;
}

static bool hand_over(struct observer *observer, struct look look, struct observation *observation,
                      struct error *error)
{
    (void)look, (void)error;
    struct stopped_observer *stopped = (struct stopped_observer *)observer;
    assert(stopped->seen.current.relation_count);
    *observation = stopped->seen;
    stopped->seen = (struct observation){0};
    return true;
}

/* After a crash, the changelogs go beyond the checkpoint. */
static bool follow_changelogs(struct stopped_observer *stopped, struct error *error)
{
    for (size_t i = 0; i < stopped->plan->relation_count; i++) {
        struct relation_record *relation = &stopped->seen.current.relations[i];
        struct path folder = directory_table_folder(stopped->observer.directory, relation);
        struct layout layout;
        struct changelog_place place = {folder.text, &layout, relation->progress.log_end,
                                        relation->progress.log_end};
        if (!relation_is_stored(stopped->plan->relations[i]))
            continue;
        TRY(layout_of_relation(stopped->plan->relations[i], &stopped->arena, &layout, error) &&
            log_find_synced(folder.text, &place.limit, error));
        place.durable = place.limit;
        TRY(changelog_catch_up(place, &relation->progress, error));
    }
    return true;
}

static bool count_result(void *count, const struct call_note *note, struct error *error)
{
    (void)error;
    *(uint64_t *)count += call_has_ended(note->call.state);
    return true;
}

bool observation_read_journal(struct observation *seen, const char *directory, struct error *error)
{
    uint64_t end;
    TRY(directory_check_journal(directory, &seen->committed, error));
    return journal_read(directory_journal_folder(directory).text,
                        seen->committed.calls.journal_position, count_result,
                        &seen->health.results_outside, &end, error);
}

static bool see_progress(struct stopped_observer *stopped, struct error *error)
{
    struct health *health = &stopped->seen.health;
    TRY(directory_read_failure(stopped->observer.directory, health->problems, error));
    health->problem_count = health->problems->error.kind != ERROR_NONE;
    health->state = health->problem_count ? "failed" : "stopped";
    if (record_has_cluster(&stopped->seen.committed))
        return true;
    if (!follow_changelogs(stopped, error) ||
        !observation_read_journal(&stopped->seen, stopped->observer.directory, error))
        problem_raise(&health->problems[health->problem_count++], error);
    return true;
}

static bool see_rows(struct stopped_observer *stopped, struct error *error)
{
    struct store_config config = {stopped->observer.directory, stopped->seen.committed.run,
                                  stopped->observer.budget.block_cache, 0};
    return (stopped->store = store_open(&config, error)) &&
           store_snapshot(stopped->store, NULL, NULL, 0, &stopped->seen.snapshot, error);
}

static bool fail_unused(const char *directory, struct error *error)
{
    error_set(error, ERROR_IO, "no pipeline has run with the state directory %s", directory);
    return FAIL_HINT(error, "start one with `pawl run FILE`, or name its directory with --state");
}

static bool read_records(struct stopped_observer *stopped, struct error *error)
{
    const char *directory = stopped->observer.directory;
    struct observation *seen = &stopped->seen;
    struct buffer bytes = {0};
    bool ok = directory_read_record(directory, &bytes, &seen->committed, error) &&
              (seen->committed.relation_count || fail_unused(directory, error)) &&
              record_decode(buffer_slice(&bytes), directory, &seen->current, error);
    buffer_free(&bytes);
    TRY(ok && (stopped->plan = record_plan(&seen->committed, error)));

    size_t count = seen->committed.relation_count;
    struct space_range *spaces = ARENA_NEW(&stopped->arena, struct space_range, count);
    if (!spaces)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        spaces[i] = seen->committed.relations[i].spaces;
    stopped->observer.plan = stopped->plan;
    stopped->observer.spaces = spaces;
    stopped->observer.budget = budget_of(seen->committed.memory_bytes, 1);
    return true;
}

static bool fail_busy(const char *directory, int64_t writer, struct error *error)
{
    error_set(error, ERROR_BUSY, "process %" PRId64 " has %s, and does not answer", writer,
              directory);
    return FAIL_HINT(error, "it may be recovering or suspended; try again, or look at its log");
}

static bool see(struct stopped_observer *stopped, enum look_kind kind, struct file *lock,
                struct error *error)
{
    const char *directory = stopped->observer.directory;
    int64_t writer = 0;
    TRY(directory_lock_for_reading(directory, lock, &writer, error));
    if (writer && kind != LOOK_AT_RECORD)
        return fail_busy(directory, writer, error);
    if (!read_records(stopped, error))
        return writer && error->kind == ERROR_IO && fail_busy(directory, writer, error);
    stopped->seen.health.state = "loading";
    return kind == LOOK_AT_RECORD ||
           (kind == LOOK_AT_PROGRESS ? see_progress : see_rows)(stopped, error);
}

struct observer *stopped_observer_open(const char *directory, enum look_kind kind,
                                       struct error *error)
{
    struct stopped_observer *stopped = calloc(1, sizeof *stopped);
    if (!stopped)
        return FAIL_MEMORY_NULL(error);
    stopped->observer.look = hand_over;
    struct file lock = {0};
    bool ok =
        (stopped->observer.directory = path_resolve(&stopped->arena, NULL, directory, error)) &&
        see(stopped, kind, &lock, error);
    file_close(&lock);
    if (ok)
        return &stopped->observer;
    stopped_observer_close(&stopped->observer);
    return NULL;
}

void stopped_observer_close(struct observer *observer)
{
    struct stopped_observer *stopped = (struct stopped_observer *)observer;
    if (!stopped)
        return;
    observation_free(&stopped->seen);
    store_close(stopped->store);
    pipeline_plan_destroy(stopped->plan);
    arena_free(&stopped->arena);
    free(stopped);
}
