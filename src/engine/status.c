/* Jansson's constructors take over their arguments and give NULL if any is NULL, so a failure to
 * allocate surfaces once, at the top. */
#include "engine/status.h"

#include "base/clock.h"
#include "connector/postgres/postgres_source.h"
#include "connector/source.h"
#include "engine/cluster/survey.h"
#include "engine/fill_progress.h"
#include "engine/json_parts.h"
#include "engine/status_flow.h"
#include "engine/unpark.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <time.h>

#define NAMED_SPLITS_MAX 3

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
        problems = json_appended(problems, describe_problem(&seen->health.problems[i], held));
    }
    for (size_t i = 0; i < seen->current.relation_count; i++) {
        const struct relation_record *relation = &seen->current.relations[i];
        struct problem problem = {.since_us = relation->held.since_us};
        if (relation->held.count) {
            held_describe(&relation->held, relation->name, &problem.error);
            problems = json_appended(problems, describe_problem(&problem, NULL));
        }
        if (relation->mail.parked_keys) {
            problem.since_us = relation->mail.parked_since_us;
            parked_describe(relation, &problem.error);
            problems = json_appended(problems, describe_problem(&problem, NULL));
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
        json_t *described =
            json_pack("{so sI sI}", "id", json_text(split->id), "read", (json_int_t)split->position,
                      "committed", (json_int_t)position);
        if (split->has_lag &&
            json_object_set_new(described, "lag", json_integer((json_int_t)split->lag))) {
            json_decref(described);
            described = NULL;
        }
        splits = json_appended(splits, described);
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
        *sources =
            json_appended(*sources, json_pack("{ss sI sI so sn sn}", "name", current->name,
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
    *sources = json_appended(*sources, json_pack("{ss sI sI so so so}", "name", current->name,
                                                 "records", (json_int_t)current->records,
                                                 "rejected", (json_int_t)current->rejected,
                                                 "splits", splits, "load", load, "slot", slot));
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
        if (record_has_cluster(&seen->current) && plan->relations[i]->kind == RELATION_SINK)
            sinks =
                json_appended(sinks, json_pack("{ss si sI}", "name", sink->name, "staged_batches",
                                               0, "delivered_batches",
                                               (json_int_t)seen->committed.relations[i].records));
        if (!outbox || !committed)
            continue;
        uint64_t delivered = outbox->delivered.id.number;
        if (delivered < sink->load_batch)
            plan_mark_upstream(plan, plan->relations[i], is_undelivered);
        uint64_t staged = MAX(committed->staged.id.number, delivered) - delivered;
        sinks = json_appended(sinks, json_pack("{ss sI sI}", "name", sink->name, "staged_batches",
                                               (json_int_t)staged, "delivered_batches",
                                               (json_int_t)delivered));
    }
    return sinks;
}

static const char *state_of(const struct observation *seen, const json_t *sources)
{
    const struct health *health = &seen->health;
    if (strcmp(health->state, "running") == 0 && record_has_unfilled(&seen->current))
        return "loading";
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
        buckets = json_appended(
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
            json_appended(partitions, describe_partition(progress->partitions[i],
                                                         &seen->committed.relations[table->index]));
    return json_pack("{ss so so}", "name", table->name, "producer", describe_producer(seen, table),
                     "partitions", partitions);
}

static json_t *describe_calls(const struct observation *seen)
{
    const struct calls_record *calls = &seen->current.calls;
    uint64_t letters = 0;
    for (size_t i = 0; i < seen->current.relation_count; i++)
        letters += seen->current.relations[i].mail.letters;
    return json_pack("{sI sI sI sI}", "in_flight", (json_int_t)seen->health.calls_in_flight,
                     "waiting_inputs", (json_int_t)letters, "retained",
                     (json_int_t)calls->results + (json_int_t)seen->health.results_outside,
                     "replayed", (json_int_t)calls->replayed);
}

static json_t *describe_slots(const struct observation *seen, uint64_t *lag)
{
    const struct member_health *member = &seen->health.member;
    json_t *slots = json_array();
    for (size_t slot = 0; seen->survey && slot < member->slots.total; slot++) {
        const struct slot_news *news = &seen->survey->slots[slot].news;
        bool is_own = slots_have(&member->slots, slot);
        const char *owner = is_own ? member->label : news->owner;
        *lag += seen->survey->slots[slot].lag;
        slots =
            json_appended(slots, json_pack("{sI so sb sI sI}", "slot", (json_int_t)slot, "owner",
                                           *owner ? json_text(owner) : json_null(), "own", is_own,
                                           "lag", (json_int_t)seen->survey->slots[slot].lag,
                                           "shuffled_bytes", (json_int_t)news->received_bytes));
    }
    return slots;
}

static json_t *describe_cluster(const struct observation *seen)
{
    const struct member_health *member = &seen->health.member;
    if (!record_has_cluster(&seen->current))
        return json_null();
    uint64_t lag = 0;
    json_t *slots = describe_slots(seen, &lag);
    bool knows_lag =
        seen->survey && seen->survey->number && seen->survey->problem.kind == ERROR_NONE;
    json_t *restore = json_pack("{sb sI sI}", "running", member->is_restoring, "keys",
                                (json_int_t)member->restored_keys, "offsets_left",
                                (json_int_t)member->offsets_to_restore);
    return json_pack("{so so so so so}", "name", json_text(seen->current.cluster_name), "member",
                     *member->label ? json_text(member->label) : json_null(), "lag",
                     knows_lag ? json_integer((json_int_t)lag) : json_null(), "slots", slots,
                     "restore", restore);
}

static json_t *describe_all(const struct observation *seen, json_t *sources, json_t *tables,
                            json_t *sinks)
{
    const struct health *health = &seen->health;
    int64_t age_ms = MAX(clock_wall_us() - seen->committed.time_us, 0) / 1000;
    json_t *checkpoint = json_pack(
        "{sI sf sI sb sf}", "id", (json_int_t)seen->committed.id, "age_seconds",
        (double)age_ms / 1000, "failures", (json_int_t)health->checkpoint_failures, "pending",
        health->has_uncommitted, "writing_seconds", (double)health->checkpoint_writing_ms / 1000);
    json_t *keys = json_pack("{sI sI sI}", "loaded", (json_int_t)health->keys.loaded_keys, "dirty",
                             (json_int_t)health->keys.unpersisted_keys, "unloaded",
                             (json_int_t)health->keys.unloaded_keys);
    return json_pack(
        "{ss so s{sI} so so so so so so so}", "state", state_of(seen, sources), "checkpoint",
        checkpoint, "recovery", "undone_keys", (json_int_t)seen->current.undone_keys, "keys", keys,
        "calls", describe_calls(seen), "sources", sources, "tables", tables, "sinks", sinks,
        "cluster", describe_cluster(seen), "problems", describe_problems(seen, sources));
}

static json_t *describe(const struct pipeline_plan *plan, const struct observation *seen,
                        struct error *error)
{
    json_t *sources = json_array();
    json_t *tables = json_array();
    bool *is_undelivered = calloc(plan->relation_count + 1, sizeof(bool));
    bool ok = is_undelivered || FAIL_MEMORY(error);
    json_t *sinks = ok ? describe_sinks(plan, seen, is_undelivered) : NULL;
    for (size_t i = 0; ok && i < seen->current.relation_count; i++) {
        const struct relation *relation = plan->relations[i];
        const struct relation_record *current = &seen->current.relations[i];
        const struct relation_record *committed = &seen->committed.relations[i];
        if (relation->is_captured)
            ok = add_captured(&sources, current, committed, !is_undelivered[i], error);
        else if (relation->kind == RELATION_SOURCE)
            ok = add_source(&sources, current, committed, error);
        if (status_lists(relation, current) && relation_is_stored(relation))
            tables = json_appended(tables, describe_table(seen, relation));
    }
    free(is_undelivered);
    json_t *status = describe_all(seen, sources, tables, sinks);
    if (ok && status &&
        json_object_set_new(status, "fill", fill_describe(plan, &seen->current)) == 0 &&
        status_add_flow(status, plan, seen))
        return status;
    json_decref(status);
    return ok ? FAIL_MEMORY_NULL(error) : NULL;
}

json_t *status_take(struct observer *observer, struct error *error)
{
    struct observation seen;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_PROGRESS}, &seen, error);
    json_t *status = ok ? describe(observer->plan, &seen, error) : NULL;
    observation_free(&seen);
    return status;
}

json_t *status_of_checkpoint(struct observer *observer, const char *state,
                             const struct problem *problem, struct error *error)
{
    struct observation seen = {.committed.time_us = clock_wall_us()};
    bool ok =
        !observer || observer->look(observer, (struct look){.kind = LOOK_AT_RECORD}, &seen, error);
    seen.health = (struct health){.state = state};
    health_add_problem(&seen.health, problem);
    const struct pipeline_plan *plan = observer ? observer->plan : &(struct pipeline_plan){0};
    json_t *status = ok ? describe(plan, &seen, error) : NULL;
    observation_free(&seen);
    return status;
}

bool status_describe(struct observer *observer, struct buffer *json, struct error *error)
{
    json_t *status = status_take(observer, error);
    bool ok = status && json_write(status, json, error);
    json_decref(status);
    return ok;
}
