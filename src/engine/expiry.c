/* Drops the partitions that partition_retention has passed, in ordinary steps that delete their
 * rows. Input waits meanwhile, so that a snapshot from the start lists them all. */
#include "base/clock.h"
#include "engine/internal.h"
#include "operator/merge.h"

#include <stdlib.h>

#define CHECK_INTERVAL_MS 1000
#define CLUSTER_PAUSE_MS 10000
#define KEYS_PER_STEP ((size_t)100000)
/* Each expiry reads the whole table, and a trickle of late rows can cause many. */
#define PAUSE_PER_WORK 10

struct expiry {
    const struct relation *relation;
    struct table *table;
    int64_t before_us;
    int64_t started_ms;
    struct snapshot snapshot;
    struct scan scan;
    struct router router;
    bool is_expired; /* the router's last partition */
};

static bool has_expired(const struct table *table, const char *partition, int64_t before_us)
{
    return partition_end_us(table->layout, partition) <= before_us;
}

void expiry_abandon(struct engine *engine)
{
    struct expiry *expiry = engine->expiry;
    if (!expiry)
        return;
    scan_close(&expiry->scan);
    snapshot_close(&expiry->snapshot);
    router_free(&expiry->router);
    free(expiry);
    engine->expiry = NULL;
}

static bool begin_if_needed(struct engine *engine, size_t index, struct error *error)
{
    struct table *table = engine->tables[index];
    int64_t now_us = clock_wall_us();
    if (!table || table->options.partition_retention_ms < 0 ||
        table->options.partition_retention_ms > INT64_MAX / 2000)
        return true;
    int64_t before_us = now_us - table->options.partition_retention_ms * 1000;
    /* A member of a cluster keeps no list of partitions, and must look at the rows. */
    bool found = engine->cluster != NULL;
    for (size_t i = 0; !found && i < table->progress->partition_count; i++)
        found = has_expired(table, table->progress->partitions[i]->name, before_us);
    if (!found)
        return true;

    struct expiry *expiry = engine->expiry = malloc(sizeof *expiry);
    if (!expiry)
        return FAIL_MEMORY(error);
    *expiry = (struct expiry){engine->config.definition->plan->relations[index], table, before_us,
                              clock_steady_ms(), .router.layout = table->layout};
    struct key_range rows = {.space = engine->record.relations[index].spaces.first + ROWS_SPACE};
    TRY(store_snapshot(engine->store, engine->pool, &rows, 1, &expiry->snapshot, error));
    scan_open(&expiry->scan, &expiry->snapshot, rows);
    return true;
}

bool expiry_check(struct engine *engine, struct error *error)
{
    engine->expiry_due_ms = INT64_MAX;
    for (size_t i = 0; i < engine->record.relation_count && !engine->expiry; i++) {
        if (engine->tables[i] && engine->tables[i]->options.partition_retention_ms >= 0)
            engine->expiry_due_ms = clock_steady_ms() + CHECK_INTERVAL_MS;
        TRY(begin_if_needed(engine, (engine->next_expiring++) % engine->record.relation_count,
                            error));
    }
    return true;
}

static void forget_partitions(struct engine *engine)
{
    const struct expiry *expiry = engine->expiry;
    struct table_progress *progress = expiry->table->progress;
    for (size_t i = progress->partition_count; i-- > 0;) {
        if (has_expired(expiry->table, progress->partitions[i]->name, expiry->before_us))
            progress_remove(progress, slice_of(progress->partitions[i]->name));
    }
    int64_t now_ms = clock_steady_ms();
    int64_t least_ms = engine->cluster ? CLUSTER_PAUSE_MS : 0;
    engine->expiry_due_ms = now_ms + MAX((now_ms - expiry->started_ms) * PAUSE_PER_WORK, least_ms);
}

static bool delete_if_expired(struct expiry *expiry, struct stage *stage, struct error *error)
{
    struct slice name;
    bool is_same;
    TRY(router_name(&expiry->router, expiry->scan.key, NO_VALUE, &name, &is_same, error));
    if (!is_same) {
        const char *partition = buffer_string(&expiry->router.name);
        TRY(partition || FAIL_MEMORY(error));
        expiry->is_expired = has_expired(expiry->table, partition, expiry->before_us);
    }
    struct merge_request request = {.kind = REQUEST_SET, .key = expiry->scan.key};
    return !expiry->is_expired || merge_submit(stage, &request, error);
}

bool expiry_step(struct engine *engine, struct error *error)
{
    struct expiry *expiry = engine->expiry;
    struct stage *stage = graph_table_stage(engine->graph, expiry->relation);
    for (size_t scanned = 0;
         scanned < KEYS_PER_STEP && stage_inbox_bytes(stage, 0) < engine->budget.lane; scanned++) {
        TRY(scan_next(&expiry->scan, error));
        if (expiry->scan.at_end)
            break;
        TRY(delete_if_expired(expiry, stage, error));
    }
    engine->has_changes |= !engine->cluster || stage->inboxes->count;
    TRY(step_finish(engine, error));
    if (expiry->scan.at_end) {
        forget_partitions(engine);
        expiry_abandon(engine);
    }
    return true;
}
