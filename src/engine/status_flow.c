#include "engine/status_flow.h"

#include "connector/source.h"
#include "engine/json_parts.h"

#include <stdlib.h>

bool status_lists(const struct relation *relation, const struct relation_record *record)
{
    return relation->kind == RELATION_REJECTS ? record->progress.log_end > 0
                                              : relation->kind != RELATION_VIEW;
}

static json_t *count_of(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static uint64_t count_changes(const struct table_progress *progress)
{
    uint64_t changes = 0;
    for (size_t i = 0; i < progress->partition_count; i++) {
        for (size_t bucket = 0; bucket < progress->partitions[i]->bucket_count; bucket++)
            changes += progress->partitions[i]->end_offsets[bucket];
    }
    return changes;
}

/* A member of a cluster keeps no changelogs, and counts a sink's batches in place of its rows. */
static json_t *describe_rows(const struct relation *relation, const struct record *record)
{
    const struct relation *counted = relation->sink.copied ? relation->sink.copied : relation;
    const struct relation_record *own = &record->relations[counted->index];
    if (counted->kind == RELATION_SOURCE)
        return count_of(own->records);
    if (record_has_cluster(record))
        return json_null();
    return count_of(counted->kind == RELATION_SINK ? own->records : count_changes(&own->progress));
}

static json_t *describe_inputs(const struct pipeline_plan *plan, const struct relation *relation)
{
    bool *is_read = calloc(plan->relation_count, sizeof *is_read);
    if (!is_read)
        return NULL;
    if (relation->sink.copied)
        is_read[relation->sink.copied->index] = true;
    if (relation->plan)
        plan_mark_scanned(relation->plan, is_read);
    json_t *inputs = json_array();
    for (size_t i = 0; i < plan->relation_count; i++) {
        if (is_read[i])
            inputs = json_appended(inputs, json_text(plan->relations[i]->name));
    }
    free(is_read);
    return inputs;
}

static json_t *describe_relations(const struct pipeline_plan *plan, const struct record *record)
{
    static const char *const kinds[] = {
        [RELATION_SOURCE] = "source",   [RELATION_MATERIALIZED_VIEW] = "view",
        [RELATION_REJECTS] = "rejects", [RELATION_TABLE] = "table",
        [RELATION_HANDLER] = "handler", [RELATION_SINK] = "sink",
    };
    json_t *relations = json_array();
    for (size_t i = 0; i < record->relation_count; i++) {
        const struct relation *relation = plan->relations[i];
        const char *connector = record->relations[i].connector;
        if (status_lists(relation, &record->relations[i]))
            relations = json_appended(
                relations, json_pack("{so ss ss? so so}", "name", json_text(relation->name), "kind",
                                     kinds[relation->kind], "connector",
                                     connector && *connector ? connector : NULL, "inputs",
                                     describe_inputs(plan, relation), "rows",
                                     describe_rows(relation, record)));
    }
    return relations;
}

static json_t *lag_of(json_int_t amount, const char *unit)
{
    return json_pack("{sI ss}", "amount", amount, "unit", unit);
}

/* A load that has passed its estimate, or has none yet, cannot tell. */
static json_t *describe_lag(const json_t *source, struct source_extent extent)
{
    if (extent.unit != EXTENT_UNKNOWN)
        return lag_of((json_int_t)extent.unread, extent.unit == EXTENT_BYTES ? "bytes" : "records");
    json_int_t left =
        json_integer_at(source, "load.estimated_rows") - json_integer_at(source, "load.rows");
    bool is_loading = json_is_false(json_at(source, "load.complete"));
    return is_loading && left > 0 ? lag_of(left, "records") : json_null();
}

static json_t *describe_bytes(struct source_extent extent)
{
    if (extent.unit != EXTENT_BYTES)
        return json_null();
    return json_pack("{so so}", "read", count_of(extent.total - extent.unread), "total",
                     count_of(extent.total));
}

static bool add_to_sources(const json_t *sources, const struct pipeline_plan *plan,
                           const struct observation *seen)
{
    bool ok = true;
    for (size_t i = 0, listed = 0; ok && i < seen->current.relation_count; i++) {
        if (plan->relations[i]->kind != RELATION_SOURCE)
            continue;
        json_t *source = json_array_get(sources, listed++);
        struct source_extent extent = seen->extents ? seen->extents[i] : (struct source_extent){0};
        json_t *lag = seen->extents ? describe_lag(source, extent) : json_null();
        ok = json_object_update_new(source, json_pack("{ss? so so}", "connector",
                                                      seen->current.relations[i].connector, "lag",
                                                      lag, "bytes", describe_bytes(extent))) == 0;
    }
    return ok;
}

bool status_add_flow(json_t *status, const struct pipeline_plan *plan,
                     const struct observation *seen)
{
    const struct health *health = &seen->health;
    json_t *memory =
        json_pack("{so so}", "resident_bytes",
                  health->resident_bytes ? count_of(health->resident_bytes) : json_null(),
                  "budget_bytes", count_of(seen->current.memory_bytes));
    json_t *flow = json_pack("{so so sf sf}", "relations", describe_relations(plan, &seen->current),
                             "memory", memory, "uptime_seconds", (double)health->uptime_ms / 1000,
                             "busy_seconds", (double)health->busy_ms / 1000);
    return json_object_update_new(status, flow) == 0 &&
           add_to_sources(json_object_get(status, "sources"), plan, seen);
}
