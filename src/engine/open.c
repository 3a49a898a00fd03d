/* Starting and ending a run: recovery, and the edit that the run may bring. */
#include "base/clock.h"
#include "engine/cluster/rules.h"
#include "engine/edit.h"
#include "engine/fill.h"
#include "engine/internal.h"
#include "engine/restore.h"
#include "operator/graph_joins.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define REOPEN_PAUSE_MS 500

/* The stored record and what becomes of it. */
struct start {
    struct record stored;
    struct edit edit;
};

/* An empty record goes first, so that a directory with state and no record is known to be damaged.
 */
static bool read_stored(struct engine *engine, struct record *stored, struct error *error)
{
    bool created;
    struct buffer *bytes = &engine->lobby.committed;
    TRY(directory_lock_for_writing(engine->directory, &engine->lock, &created, error));
    if (created)
        engine_log(engine, false, "", "created the state directory %s", engine->directory);
    TRY(directory_read_record(engine->directory, bytes, stored, error));
    /* The last run may have ended between the record's rename and its sync. */
    if (bytes->size)
        return folder_sync(engine->directory, error);
    return record_encode(stored, bytes, error) &&
           directory_commit(engine->directory, buffer_slice(bytes), error);
}

static bool recover_store(struct engine *engine, const struct record *stored, struct error *error)
{
    struct store_config config = {engine->directory, stored->run, engine->budget.block_cache,
                                  engine->budget.keys / 5 * 2};
    TRY(engine->store = store_open(&config, error));
    store_set_time(engine->store, clock_steady_ms());
    return store_recover(engine->store, error) && directory_sweep(engine->directory, stored, error);
}

static bool open_table(struct engine *engine, size_t index, bool is_new, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct relation_record *record = &engine->record.relations[index];
    struct layout *layout = ARENA_NEW(&engine->arena, struct layout, 1);
    TRY(layout
            ? layout_of_relation(definition->plan->relations[index], &engine->arena, layout, error)
            : FAIL_MEMORY(error));
    struct path folder = directory_table_folder(engine->directory, record);
    struct table_config config = {
        .folder = engine->cluster ? NULL : folder.text,
        .layout = layout,
        .options = definition->options[index].table,
        .progress = &record->progress,
        .publisher = engine->publisher,
        .lane_count = engine->settings->workers,
        .shown_end = record->shown_end,
        .is_new = is_new,
    };
    uint64_t baseline = record->progress.log_end;
    TRY(table_open(&config, engine->budget.keys, &engine->tables[index],
                   &engine->record.undone_keys, error));
    engine->has_changes |= record->progress.log_end != baseline;
    return true;
}

static bool open_feed(struct engine *engine, size_t index, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct feed *feed = &engine->feeds[engine->feed_count];
    *feed = (struct feed){
        .relation = definition->plan->relations[index],
        .record = &engine->record.relations[index],
        .lane_bytes = FIRST_LANE_BYTES,
        .last_data_us = step_now_us(engine),
        .watermark_then_us = engine->record.relations[index].watermark_us,
    };
    struct source_config config =
        definition_source_config(definition, feed->relation, engine->config.once);
    config.warner = engine_warner(engine);
    if (engine->cluster) {
        config.slots = cluster_slots(engine);
        config.first_partition_count = cluster_first_partition_count(engine, engine->feed_count);
    }
    TRY(feed->source = definition->source_types[index]->open(
            &config, buffer_slice(&feed->record->position), error));
    feed->saved_revision = feed->source->type->revision(feed->source);
    engine->feed_count++;
    return true;
}

static bool open_tables_and_sinks(struct engine *engine, const struct edit *edit,
                                  struct error *error)
{
    const struct pipeline_plan *plan = engine->config.definition->plan;
    size_t count = plan->relation_count;
    engine->tables = ARENA_NEW(&engine->arena, struct table *, count);
    engine->feeds = ARENA_NEW(&engine->arena, struct feed, count);
    engine->checkpointer.retentions = ARENA_NEW(&engine->arena, struct log_retention, count);
    engine->sinks = ARENA_NEW(&engine->arena, struct sink, count);
    engine->outboxes = ARENA_NEW(&engine->arena, struct outbox, engine->record.outbox_count);
    engine->marks = ARENA_NEW(&engine->arena, bool, count);
    engine->whole_ends = ARENA_NEW(&engine->arena, uint64_t, count);
    if (!engine->tables || !engine->feeds || !engine->checkpointer.retentions || !engine->sinks ||
        !engine->outboxes || !engine->marks || !engine->whole_ends)
        return FAIL_MEMORY(error);
    engine->outbox_count = engine->record.outbox_count;
    /* That stands until the sources have started, and can tell. */
    engine->is_inside_source_transaction = engine->record.is_inside_transaction;
    for (size_t i = 0; i < count; i++) {
        bool is_new = !edit_kept(edit, i);
        TRY(!relation_is_stored(plan->relations[i]) || open_table(engine, i, is_new, error));
        TRY(plan->relations[i]->kind != RELATION_SINK ||
            sink_open(engine, plan->relations[i], is_new, error));
        engine->checkpointer.retentions[i].end = engine->record.relations[i].progress.log_end;
    }
    return true;
}

static void furnish(struct engine *engine, const struct edit *edit,
                    struct graph_relation *relations)
{
    const struct definition *definition = engine->config.definition;
    for (size_t i = 0; i < definition->plan->relation_count; i++) {
        struct relation_record *record = &engine->record.relations[i];
        bool is_unbegun = record->fill.is_unfilled && !fill_is_under_way(engine);
        relations[i] = (struct graph_relation){
            .first_space = record->spaces.first,
            .table = engine->tables[i],
            .held = &record->held,
            .is_new =
                edit->verdicts ? !edit_kept(edit, i) || is_unbegun : cluster_is_founding(engine),
            .event_time = definition->options[i].event_time,
            .watermark_us = &record->watermark_us,
            .mirror = &record->mirror,
            .code = engine->config.handlers[i],
            .state_ttl_ms = definition->options[i].state_ttl_ms,
        };
    }
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++)
        relations[sink->relation->index].sink = &sink->output;
}

static bool open_work(struct engine *engine, const struct start *start, struct error *error)
{
    const struct pipeline_plan *plan = engine->config.definition->plan;
    for (size_t i = 0; i < plan->relation_count; i++)
        TRY(!engine->config.definition->source_types[i] || open_feed(engine, i, error));
    TRY(calls_prepare(engine, error));
    struct graph_relation *relations = calloc(plan->relation_count + 1, sizeof *relations);
    if (!relations)
        return FAIL_MEMORY(error);
    furnish(engine, &start->edit, relations);
    engine->graph = graph_create(plan, relations, &engine->calls.board,
                                 engine->cluster ? cluster_exchange(engine) : NULL,
                                 engine->settings->workers, error);
    free(relations);
    return engine->graph &&
           graph_open_joins(engine->graph, engine->store, engine->budget.lane, error) &&
           fill_open(engine, error) && calls_recover(engine, &start->stored, &start->edit, error) &&
           calls_start(engine, error);
}

bool engine_open_work(struct engine *engine, struct error *error)
{
    engine->input_ended_us = engine->expiry_due_ms = 0;
    return (engine->carried.dispatcher || clock_random(&engine->run_id, error)) &&
           open_work(engine, &(struct start){0}, error);
}

void engine_close_work(struct engine *engine)
{
    calls_close(engine);
    expiry_abandon(engine);
    fill_close(engine);
    for (; engine->feed_count; engine->feed_count--) {
        struct feed *feed = &engine->feeds[engine->feed_count - 1];
        feed->source->type->close(feed->source);
        buffer_free(&feed->captured);
    }
    graph_destroy(engine->graph);
    engine->graph = NULL;
    for (size_t i = 0; i < engine->sink_count; i++)
        buffer_free(&engine->sinks[i].output.events);
}

static bool drop_state(struct engine *engine, const struct relation_record *dropped,
                       struct error *error)
{
    const struct relation *heir = relation_named(engine->config.definition->plan, dropped->name);
    if (!heir)
        engine_log(engine, false, "", "removing \"%s\"", dropped->name);
    else if (!engine->record.relations[heir->index].position.size)
        engine_log(engine, false, "", "\"%s\" starts again from the beginning", dropped->name);
    if (relation_record_is_captured(dropped) && !engine->config.definition->database_count)
        engine_log(engine, true,
                   "remove it with pg_drop_replication_slot, and the publication of the same name",
                   "the slot whose name starts with pawl_%016" PRIx64
                   " is no longer used, and keeps WAL",
                   engine->record.pipeline_id);
    return store_drop(engine->store, dropped->spaces, error) &&
           rejects_remove(engine, dropped, error);
}

static bool adds_or_drops_state(const struct engine *engine, const struct record *stored)
{
    bool found = engine->record.spaces_used != stored->spaces_used;
    for (size_t i = 0; i < stored->relation_count; i++)
        found |= stored->relations[i].spaces.count > 0;
    return found;
}

/* An edit is committed before any input is read, so that readers never see a pipeline that the
 * record does not have. One that leaves the state alone goes in before undo, with the old
 * baselines. */
static bool commit_rewording(struct engine *engine, const struct record *stored,
                             struct error *error)
{
    struct buffer *committed = &engine->lobby.committed;
    if (adds_or_drops_state(engine, stored))
        return true;
    uint64_t before = hash_bytes(buffer_slice(committed));
    engine->record.undone_keys = stored->undone_keys;
    TRY(record_encode(&engine->record, committed, error));
    engine->record.undone_keys = 0;
    return hash_bytes(buffer_slice(committed)) == before ||
           directory_commit(engine->directory, buffer_slice(committed), error);
}

/* Any other takes a checkpoint. That covers no new input, and keeps the last one's id. */
static bool commit_new_state(struct engine *engine, const struct record *stored,
                             struct error *error)
{
    if (!adds_or_drops_state(engine, stored))
        return true;
    for (size_t i = 0; i < stored->relation_count; i++)
        TRY(!stored->relations[i].spaces.count || drop_state(engine, &stored->relations[i], error));
    return fill_forget_rejects(engine, error) && step_finish(engine, error) &&
           checkpoint_begin(engine, error) && checkpoint_await(engine, error) &&
           directory_sweep(engine->directory, &engine->record, error);
}

static bool recover(struct engine *engine, struct start *start, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    TRY(recover_store(engine, &start->stored, error) &&
        edit_apply(&start->edit, definition, &start->stored, &engine->record, error));
    TRY(directory_owner(engine->directory, &engine->record, &engine->owner, error) &&
        clock_random(&engine->run_id, error));
    TRY((engine->pool = pool_create(engine->settings->workers, error)) &&
        (engine->publisher =
             publisher_start(engine->settings->publish_interval_ms, engine->config.bell, error)));
    if (definition_has_cluster(definition))
        return cluster_open(engine, error) && open_tables_and_sinks(engine, &start->edit, error) &&
               record_encode(&engine->record, &engine->lobby.committed, error) &&
               look_prepare(engine, error) &&
               directory_note_failure(engine->directory, NULL, error);
    TRY(commit_rewording(engine, &start->stored, error) &&
        open_tables_and_sinks(engine, &start->edit, error) && open_work(engine, start, error));
    engine->has_changes |= engine->record.undone_keys != start->stored.undone_keys;
    engine->checkpointer.started_ms = clock_steady_ms();
    TRY(commit_new_state(engine, &start->stored, error) &&
        rejects_sweep(engine, start->stored.removed, error));
    if (engine->record.id)
        engine_log(engine, false, "", "resuming from checkpoint %" PRIu64, engine->record.id);
    return outboxes_start(engine, error) && captures_start(engine, error) &&
           look_prepare(engine, error) && directory_note_failure(engine->directory, NULL, error);
}

/* A member's store is only a copy. Its pipeline is held to the cluster's charter, and is laid out
 * as every other member's is: as new. */
static bool judge(struct start *start, const struct definition *definition, struct error *error)
{
    TRY(cluster_check(definition, &start->stored, error));
    if (definition_has_cluster(definition)) {
        struct record kept = {
            .id = start->stored.id, .time_us = start->stored.time_us, .run = start->stored.run};
        record_free(&start->stored);
        start->stored = kept;
    }
    return edit_judge(&start->edit, definition, &start->stored, error);
}

static bool is_disk_fault(const struct error *error)
{
    int code = error->system_code;
    return error->kind == ERROR_IO &&
           (code == ENOSPC || code == EDQUOT || code == EFBIG || code == EIO);
}

static struct engine *try_open(const struct engine_config *config, struct error *error)
{
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return FAIL_MEMORY_NULL(error);
    lobby_init(&engine->lobby);
    monitor_init(&engine->logging);
    engine->config = *config;
    engine->settings = &config->definition->settings;
    engine->directory = config->definition->directory;
    engine->budget = budget_of(engine->settings->memory_bytes, engine->settings->workers);

    struct start start = {0};
    bool ok = read_stored(engine, &start.stored, error) &&
              judge(&start, config->definition, error) &&
              restore_check(config->definition, &start.stored, config->callees.count > 0, error) &&
              restore_begin(engine->directory, &start.stored, error);
    if (ok && !(ok = recover(engine, &start, error))) {
        struct error unreported;
        if (!directory_note_failure(engine->directory, error, &unreported) && !is_disk_fault(error))
            engine_log(engine, true, unreported.hint, "%s", unreported.message);
    }
    ok = ok && (!config->serve || config->serve(config->context, engine, error));
    edit_free(&start.edit);
    record_free(&start.stored);
    if (!ok)
        engine_close(engine);
    return ok ? engine : NULL;
}

/* Recovery writes too, so a failing disk is waited out here as it is during the run. */
struct engine *engine_open(const struct engine_config *config, struct error *error)
{
    int64_t give_up_ms = config->once ? clock_steady_ms() + ONCE_PATIENCE_MS : INT64_MAX;
    for (bool has_warned = false;; has_warned = true) {
        struct engine *engine = try_open(config, error);
        if (engine || !is_disk_fault(error) ||
            config->definition->settings.stops_on_persist_error || *config->stopping ||
            clock_steady_ms() > give_up_ms)
            return engine;
        error_set_place(error, "cannot start yet");
        if (!has_warned && config->log)
            config->log(config->context, true, error->message, error->hint);
        if (config->note_obstacle)
            config->note_obstacle(config->context, error);
        clock_sleep_ms(REOPEN_PAUSE_MS);
    }
}

void engine_close(struct engine *engine)
{
    if (!engine)
        return;
    thread_join(&engine->checkpointer.thread);
    if (engine->cluster)
        cluster_close(engine);
    for (size_t i = 0; i < engine->capture_count; i++)
        capture_stop(&engine->captures[i]);
    publisher_stop(engine->publisher);
    outboxes_close(engine);
    engine_close_work(engine);
    for (size_t i = 0; engine->tables && i < engine->record.relation_count; i++)
        table_close(engine->tables[i]);
    store_close(engine->store);
    pool_destroy(engine->pool);
    buffer_free(&engine->checkpointer.record);
    record_free(&engine->record);
    lobby_destroy(&engine->lobby);
    monitor_destroy(&engine->logging);
    arena_free(&engine->arena);
    file_close(&engine->lock);
    free(engine);
}

struct source *engine_source(struct engine *engine, const struct relation *relation)
{
    struct feed *feed = engine->feeds;
    while (feed->relation != relation)
        feed++;
    return feed->source;
}

static bool check_database(struct relation_list sources, struct error *error)
{
    struct captured_table *tables = calloc(sources.count + 1, sizeof *tables);
    for (size_t t = 0; tables && t < sources.count; t++)
        tables[t].relation = sources.relations[t];
    struct postgres_source_config config = {tables, .table_count = sources.count};
    bool ok = tables ? postgres_source_preflight(&config, error) : FAIL_MEMORY(error);
    free(tables);
    /* A pipeline can be valid while its server is out of reach. */
    return ok || error->kind == ERROR_IO;
}

bool engine_check(const struct definition *definition, struct buffer *edit, struct error *error)
{
    struct buffer bytes = {0};
    struct start start = {0};
    bool ok = directory_read_record(definition->directory, &bytes, &start.stored, error) &&
              judge(&start, definition, error) &&
              restore_check(definition, &start.stored, definition->callees.count > 0, error);
    if (start.stored.relation_count && (ok || start.edit.refusals.size))
        edit_describe(&start.edit, definition, &start.stored, edit);
    for (size_t i = 0; ok && i < definition->database_count; i++)
        ok = check_database(definition->databases[i], error);
    edit_free(&start.edit);
    record_free(&start.stored);
    buffer_free(&bytes);
    return ok;
}
