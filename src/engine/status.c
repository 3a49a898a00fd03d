/* Jansson's constructors take over their arguments and give NULL if any is NULL, so a failure to
 * allocate surfaces once, at the top. */
#include "engine/status.h"

#include "base/clock.h"
#include "connector/postgres/postgres_source.h"
#include "connector/source.h"
#include "value/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <time.h>

#define NAMED_SPLITS_MAX 3

/* File names need not be UTF-8, and JSON must be. */
static json_t *json_text(const char *text)
{
    struct buffer valid = {0};
    for (struct slice rest = slice_of(text); rest.size;) {
        size_t size = text_valid_size(rest);
        buffer_append(&valid, rest.data, size);
        buffer_put_string(&valid, size < rest.size ? "\uFFFD" : "");
        size += size < rest.size;
        rest = (struct slice){rest.data + size, rest.size - size};
    }
    json_t *json = valid.failed ? NULL : json_stringn(buffer_slice(&valid).data, valid.size);
    buffer_free(&valid);
    return json;
}

static json_t *appended(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

/* Names the splits that have been read beyond the checkpoint, or if there is none, the last. */
static void describe_held(const json_t *source, struct buffer *message)
{
    const json_t *splits = json_object_get(source, "splits");
    size_t held = 0;
    for (size_t i = 0; i < json_array_size(splits); i++) {
        const json_t *split = json_array_get(splits, i);
        const json_t *committed = json_object_get(split, "committed");
        bool is_ahead = !json_equal(committed, json_object_get(split, "read"));
        bool stands_in = !held && i + 1 == json_array_size(splits);
        if ((is_ahead || stands_in) && held++ < NAMED_SPLITS_MAX)
            buffer_printf(message, "; %s of \"%s\" is held at %" JSON_INTEGER_FORMAT,
                          json_string_value(json_object_get(split, "id")),
                          json_string_value(json_object_get(source, "name")),
                          json_integer_value(committed));
    }
    if (held > NAMED_SPLITS_MAX)
        buffer_printf(message, ", and %zu more are held", held - NAMED_SPLITS_MAX);
}

/* `held_sources` is NULL if the problem holds no position. */
static json_t *describe_problem(const struct problem *problem, const json_t *held_sources)
{
    struct buffer message = {0};
    buffer_put_string(&message, problem->error.message);
    for (size_t i = 0; i < json_array_size(held_sources); i++)
        describe_held(json_array_get(held_sources, i), &message);
    json_t *text = buffer_string(&message) ? json_text(message.data) : NULL;
    buffer_free(&message);

    char since[32] = "";
    time_t seconds = problem->since_us / 1000000;
    struct tm utc;
    if (gmtime_r(&seconds, &utc))
        strftime(since, sizeof since, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return json_pack("{so so ss}", "message", text, "hint", json_text(problem->error.hint), "since",
                     since);
}

static json_t *describe_problems(const struct observation *seen, const json_t *sources)
{
    json_t *problems = json_array();
    for (size_t i = 0; i < seen->health.problem_count; i++) {
        const json_t *held = i < seen->health.persist_problem_count ? sources : NULL;
        problems = appended(problems, describe_problem(&seen->health.problems[i], held));
    }
    for (size_t i = 0; i < seen->current.relation_count; i++) {
        const struct relation_record *relation = &seen->current.relations[i];
        struct problem problem = {.since_us = relation->held.since_us};
        if (relation->held.count) {
            held_describe(&relation->held, relation->name, &problem.error);
            problems = appended(problems, describe_problem(&problem, NULL));
        }
    }
    return problems;
}

static json_t *describe_splits(struct split_list read, struct split_list committed)
{
    json_t *splits = json_array();
    const struct split_status *saved = committed.splits;
    for (size_t i = 0, left = committed.count; i < read.count; i++) {
        const struct split_status *split = &read.splits[i];
        for (; left && saved->number < split->number; left--)
            saved++;
        uint64_t position = left && saved->number == split->number ? saved->position : 0;
        splits = appended(splits, json_pack("{so sI sI}", "id", json_text(split->id), "read",
                                            (json_int_t)split->position, "committed",
                                            (json_int_t)position));
    }
    return splits;
}

static bool add_source(json_t **sources, const struct relation_record *current,
                       const struct relation_record *committed, struct error *error)
{
    struct arena arena = {0};
    struct split_list read;
    struct split_list saved;
    bool ok = source_list_splits(current->connector, buffer_slice(&current->position), &arena,
                                 &read, error) &&
              source_list_splits(current->connector, buffer_slice(&committed->position), &arena,
                                 &saved, error);
    if (ok)
        *sources = appended(*sources, json_pack("{ss sI sI so sn sn}", "name", current->name,
                                                "records", (json_int_t)current->records, "rejected",
                                                (json_int_t)current->rejected, "splits",
                                                describe_splits(read, saved), "load", "slot"));
    arena_free(&arena);
    return ok;
}

/* A load is complete when a checkpoint has all its rows, and the targets have them too. */
static bool add_captured(json_t **sources, const struct relation_record *current,
                         const struct relation_record *committed, bool is_delivered,
                         struct error *error)
{
    struct capture_status read;
    struct capture_status saved;
    TRY(postgres_position_describe(buffer_slice(&current->position), &read, error) &&
        postgres_position_describe(buffer_slice(&committed->position), &saved, error));
    bool is_complete = read.is_loaded && saved.is_loaded && !current->mirror.is_loading &&
                       !committed->mirror.is_loading && is_delivered;
    json_t *load = json_pack("{sI sI sb}", "rows", (json_int_t)read.rows, "estimated_rows",
                             (json_int_t)read.estimated_rows, "complete", is_complete);
    json_t *slot = *read.slot ? json_pack("{ss sI}", "name", read.slot, "wal_bytes",
                                          (json_int_t)read.wal_bytes)
                              : json_null();
    json_t *splits = *read.slot
                         ? json_pack("[{ss sI sI}]", "id", read.slot, "read", (json_int_t)read.lsn,
                                     "committed", (json_int_t)saved.lsn)
                         : json_array();
    *sources = appended(*sources, json_pack("{ss sI sI so so so}", "name", current->name, "records",
                                            (json_int_t)current->records, "rejected",
                                            (json_int_t)current->rejected, "splits", splits, "load",
                                            load, "slot", slot));
    return true;
}

/* Marks what feeds a sink that has not got all rows of a load yet. */
static json_t *describe_sinks(const struct pipeline_plan *plan, const struct observation *seen,
                              bool *is_undelivered)
{
    json_t *sinks = json_array();
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct relation_record *sink = &seen->current.relations[i];
        const struct outbox_record *outbox = record_outbox(&seen->current, sink->outbox);
        const struct outbox_record *committed = record_outbox(&seen->committed, sink->outbox);
        if (!outbox || !committed)
            continue;
        uint64_t delivered = outbox->delivered.id.number;
        if (delivered < sink->load_batch)
            plan_mark_upstream(plan, plan->relations[i], is_undelivered);
        uint64_t staged = MAX(committed->staged.id.number, delivered) - delivered;
        sinks = appended(sinks,
                         json_pack("{ss sI sI}", "name", sink->name, "staged_batches",
                                   (json_int_t)staged, "delivered_batches", (json_int_t)delivered));
    }
    return sinks;
}

static const char *state_of(const struct health *health, const json_t *sources)
{
    for (size_t i = 0; strcmp(health->state, "running") == 0 && i < json_array_size(sources); i++) {
        const json_t *load = json_object_get(json_array_get(sources, i), "load");
        if (json_is_false(json_object_get(load, "complete")))
            return "loading";
    }
    return health->state;
}

static json_int_t offset_in(const struct table_progress *progress,
                            const struct partition *partition, size_t bucket)
{
    const struct partition *found = progress_find(progress, slice_of(partition->name));
    return found && found->born_at == partition->born_at ? (json_int_t)found->end_offsets[bucket]
                                                         : 0;
}

static json_t *describe_partition(const struct partition *partition,
                                  const struct relation_record *committed)
{
    const struct table_progress *baseline =
        *committed->producer.id ? &committed->producer.baseline : &committed->progress;
    json_t *buckets = json_array();
    for (size_t bucket = 0; bucket < partition->bucket_count; bucket++)
        buckets = appended(
            buckets, json_pack("{sI sI sI sI}", "bucket", (json_int_t)bucket, "end_offset",
                               (json_int_t)partition->end_offsets[bucket], "checkpoint_offset",
                               offset_in(&committed->progress, partition, bucket),
                               "baseline_offset", offset_in(baseline, partition, bucket)));
    return json_pack("{so so}", "name", json_text(partition->name), "buckets", buckets);
}

/* The record that a pipeline writes before its first input is its registration. */
static json_t *describe_producer(const struct observation *seen, const struct relation *table)
{
    const struct producer_record *producer = &seen->committed.relations[table->index].producer;
    if (table->kind != RELATION_TABLE || table->plan)
        return json_pack("{sn sb}", "id", "registered", seen->committed.id == 0);
    return *producer->id ? json_pack("{so sb}", "id", json_text(producer->id), "registered",
                                     producer->is_registered)
                         : json_null();
}

static json_t *describe_table(const struct observation *seen, const struct relation *table)
{
    const struct table_progress *progress = &seen->current.relations[table->index].progress;
    json_t *partitions = json_array();
    for (size_t i = 0; i < progress->partition_count; i++)
        partitions =
            appended(partitions, describe_partition(progress->partitions[i],
                                                    &seen->committed.relations[table->index]));
    return json_pack("{ss so so}", "name", table->name, "producer", describe_producer(seen, table),
                     "partitions", partitions);
}

static json_t *describe_all(const struct observation *seen, json_t *sources, json_t *tables,
                            json_t *sinks)
{
    const struct health *health = &seen->health;
    int64_t age_ms = MAX(clock_wall_us() - seen->committed.time_us, 0) / 1000;
    json_t *checkpoint =
        json_pack("{sI sf sI}", "id", (json_int_t)seen->committed.id, "age_seconds",
                  (double)age_ms / 1000, "failures", (json_int_t)health->checkpoint_failures);
    json_t *keys = json_pack("{sI sI sI}", "loaded", (json_int_t)health->keys.loaded_keys, "dirty",
                             (json_int_t)health->keys.unpersisted_keys, "unloaded",
                             (json_int_t)health->keys.unloaded_keys);
    return json_pack("{ss so s{sI} so s{si si si} so so so so}", "state", state_of(health, sources),
                     "checkpoint", checkpoint, "recovery", "undone_keys",
                     (json_int_t)seen->current.undone_keys, "keys", keys, "calls", "in_flight", 0,
                     "retained", 0, "replayed", 0, "sources", sources, "tables", tables, "sinks",
                     sinks, "problems", describe_problems(seen, sources));
}

static int append_text(const char *text, size_t size, void *json)
{
    buffer_append(json, text, size);
    return 0;
}

bool status_describe(struct observer *observer, struct buffer *json, struct error *error)
{
    struct observation seen;
    json_t *sources = json_array();
    json_t *tables = json_array();
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_PROGRESS}, &seen, error);
    bool *is_undelivered = calloc(observer->plan->relation_count, sizeof(bool));
    ok = ok && (is_undelivered || FAIL_MEMORY(error));
    json_t *sinks = ok ? describe_sinks(observer->plan, &seen, is_undelivered) : NULL;
    for (size_t i = 0; ok && i < seen.current.relation_count; i++) {
        const struct relation *relation = observer->plan->relations[i];
        const struct relation_record *current = &seen.current.relations[i];
        const struct relation_record *committed = &seen.committed.relations[i];
        if (relation->is_captured)
            ok = add_captured(&sources, current, committed, !is_undelivered[i], error);
        else if (relation->kind == RELATION_SOURCE)
            ok = add_source(&sources, current, committed, error);
        /* pawl_rejects is listed once it has had a row. */
        if (relation->kind == RELATION_REJECTS ? current->progress.log_end > 0
                                               : relation_is_stored(relation))
            tables = appended(tables, describe_table(&seen, relation));
    }
    json_t *status =
        ok ? describe_all(&seen, json_incref(sources), json_incref(tables), json_incref(sinks))
           : NULL;
    ok = ok &&
         ((status && json_dump_callback(status, append_text, json, JSON_REAL_PRECISION(12)) == 0) ||
          FAIL_MEMORY(error)) &&
         buffer_check(json, error);
    json_decref(status);
    json_decref(sources);
    json_decref(tables);
    json_decref(sinks);
    free(is_undelivered);
    observation_free(&seen);
    return ok;
}
