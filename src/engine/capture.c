/* The engine's side of PostgreSQL sources. A step takes a few parcels of one database, and hands
 * each event to its table's mirror and plain copies. A mirror's sweep takes steps of its own,
 * during which that database's events wait. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "engine/internal.h"

#include <stdlib.h>

#define STEP_MAX_BYTES (2 * MIB)
#define SWEPT_KEYS_PER_STEP ((size_t)50000)

struct sweep {
    struct followed_table *table;
    struct snapshot snapshot;
    struct scan scan;
};

/* A load is complete only once the batches that hold its rows have been delivered. */
static bool note_load_end(struct engine *engine, const struct relation *source, struct error *error)
{
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
        bool is_fed;
        TRY(plan_feeds(engine->config.definition->plan, source, sink->relation, &is_fed, error));
        if (is_fed)
            sink->record->load_batch = outbox_newest_batch(sink->outbox);
    }
    return true;
}

static void end_sweep(struct capture *capture)
{
    if (!capture->sweep)
        return;
    scan_close(&capture->sweep->scan);
    snapshot_close(&capture->sweep->snapshot);
    free(capture->sweep);
    capture->sweep = NULL;
}

static bool begin_sweep_if_needed(struct engine *engine, struct capture *capture,
                                  struct error *error)
{
    struct followed_table *table = capture->tables;
    const struct followed_table *end = table + capture->table_count;
    while (table < end && !table->record->mirror.needs_sweep)
        table++;
    if (table == end || capture->sweep)
        return true;
    struct sweep *sweep = capture->sweep = calloc(1, sizeof *sweep);
    if (!sweep)
        return FAIL_MEMORY(error);
    sweep->table = table;
    struct key_range rows = {.space = table->record->spaces.first + ROWS_SPACE};
    TRY(store_snapshot(engine->store, engine->pool, &rows, 1, &sweep->snapshot, error));
    scan_open(&sweep->scan, &sweep->snapshot, rows);
    return true;
}

static bool sweep_some(struct engine *engine, struct capture *capture, struct error *error)
{
    struct scan *scan = &capture->sweep->scan;
    struct followed_table *table = capture->sweep->table;
    struct lane *lane = graph_lane(engine->graph, 0);
    size_t bytes = 0;
    for (size_t swept = 0; swept < SWEPT_KEYS_PER_STEP && bytes < STEP_MAX_BYTES; swept++) {
        TRY(scan_next(scan, error));
        if (scan->at_end)
            break;
        bytes += scan->key.size + scan->value.size;
        TRY(mirror_sweep(table->mirror, engine->store, lane, scan->key, scan->value, error));
    }
    TRY(mirror_flush(table->mirror, error) && step_finish(engine, error) &&
        failpoint("mirror_swept", error));
    if (!scan->at_end)
        return true;
    end_sweep(capture);
    return !mirror_end_sweep(&table->record->mirror) ||
           note_load_end(engine, table->relation, error);
}

/* A plain copy has a position of its own if its source was loaded again without it. */
static struct relation_record *position_owner(struct engine *engine, const struct sink *copy)
{
    return copy->record->position.size
               ? copy->record
               : &engine->record.relations[copy->relation->sink.copied->index];
}

/* Several databases can be copied to one target. */
static bool has_all_loaded(struct engine *engine, const struct outbox *outbox, bool *has_all,
                           struct error *error)
{
    struct capture_status status = {.is_loaded = true};
    captures_save(engine);
    for (size_t i = 0; status.is_loaded && i < engine->sink_count; i++) {
        const struct relation *copied = engine->sinks[i].relation->sink.copied;
        if (!copied || engine->sinks[i].outbox != outbox)
            continue;
        const struct relation_record *owner = position_owner(engine, &engine->sinks[i]);
        TRY(postgres_position_describe(buffer_slice(&owner->position), &status, error));
    }
    *has_all = status.is_loaded;
    return true;
}

static bool copy_to_all(struct engine *engine, struct capture *capture, const struct event *event,
                        struct error *error)
{
    for (size_t i = 0; i < capture->destination_count; i++) {
        struct outbox *outbox = capture->destinations[i]->outbox;
        bool is_due = outbox->awaits_commit;
        TRY(event->kind == EVENT_COMMIT || has_all_loaded(engine, outbox, &is_due, error));
        if (is_due)
            TRY(outbox_add(engine, capture->destinations[i], *event, error));
        outbox->awaits_commit = false;
    }
    return true;
}

/* What a step has seen so far. */
struct routing {
    struct stage *mirror;                /* the one that was used last */
    const struct followed_table *loaded; /* the table whose load has ended, if one has */
};

static bool route(struct engine *engine, struct capture *capture, const struct event *event,
                  struct routing *routing, struct error *error)
{
    if (!event_has_table(event->kind))
        return copy_to_all(engine, capture, event, error);
    const struct followed_table *table = &capture->tables[event->table];
    if (event->kind == EVENT_LOAD_END)
        routing->loaded = table;
    for (struct sink *copy = table->copies; copy; copy = copy->next_copy) {
        TRY(outbox_add(engine, copy, *event, error));
        copy->outbox->awaits_commit = true;
    }
    if (!table->mirror)
        return true;
    TRY(!routing->mirror || routing->mirror == table->mirror ||
        mirror_flush(routing->mirror, error));
    routing->mirror = table->mirror;
    TRY(mirror_apply(table->mirror, engine->store, graph_lane(engine->graph, 0), event, error));
    capture->may_need_sweep |= table->record->mirror.needs_sweep;
    return true;
}

static bool take_parcels(struct engine *engine, struct capture *capture, bool *has_worked,
                         struct error *error)
{
    struct routing routing = {0};
    bool was_inside = postgres_source_is_inside_transaction(capture->source);
    bool is_inside = was_inside;
    struct slice events;
    for (size_t bytes = 0;
         bytes < STEP_MAX_BYTES && is_inside == was_inside && !routing.loaded &&
         !capture->may_need_sweep && postgres_source_take(capture->source, &events);
         bytes += events.size + KIB) {
        *has_worked = true;
        if (events.size)
            engine->progressed_ms = clock_steady_ms();
        is_inside = postgres_source_is_inside_transaction(capture->source);
        struct reader reader = reader_of(events);
        for (struct event event; event_read(&reader, &event);)
            TRY(route(engine, capture, &event, &routing, error));
        assert(reader_finished(&reader));
    }
    if (*has_worked)
        engine->is_inside_source_transaction = is_inside;
    return !*has_worked ||
           ((!routing.mirror || mirror_flush(routing.mirror, error)) &&
            step_finish(engine, error) &&
            (!routing.loaded || note_load_end(engine, routing.loaded->relation, error)));
}

bool capture_step(struct engine *engine, struct capture *capture, bool *has_worked,
                  struct error *error)
{
    graph_lane(engine->graph, 0)->input_order = 0;
    store_set_time(engine->store, clock_steady_ms());
    TRY(!capture->may_need_sweep || begin_sweep_if_needed(engine, capture, error));
    *has_worked = capture->may_need_sweep = capture->sweep != NULL;
    TRY(capture->sweep ? sweep_some(engine, capture, error)
                       : take_parcels(engine, capture, has_worked, error));
    engine->has_changes |= *has_worked;
    return true;
}

struct capture *capture_inside_transaction(const struct engine *engine)
{
    for (size_t i = 0; engine->is_inside_source_transaction && i < engine->capture_count; i++) {
        if (postgres_source_is_inside_transaction(engine->captures[i].source))
            return &engine->captures[i];
    }
    return NULL;
}

void captures_poll(struct engine *engine)
{
    for (size_t i = 0; i < engine->capture_count; i++) {
        struct capture *capture = &engine->captures[i];
        postgres_source_health(capture->source, &capture->health);
        /* What keeps a pipeline from ever starting ends the run, and is reported then. */
        for (size_t t = 0; t < TROUBLE_COUNT && !capture_cannot_begin(capture); t++)
            engine_report(engine, &capture->problems[t], &capture->health.troubles[t]);
    }
}

void captures_save(struct engine *engine)
{
    for (size_t i = 0; i < engine->capture_count; i++) {
        const struct capture *capture = &engine->captures[i];
        for (size_t t = 0; capture->source && t < capture->table_count; t++) {
            struct relation_record *record = capture->tables[t].record;
            buffer_clear(&record->position);
            record->records = postgres_source_save(capture->source, t, &record->position);
            for (struct sink *copy = capture->tables[t].copies; copy; copy = copy->next_copy) {
                if (copy->record == record || !copy->record->position.size)
                    continue;
                buffer_clear(&copy->record->position);
                postgres_source_save(capture->source, t, &copy->record->position);
            }
        }
    }
}

/* Starting and stopping */

static void add_destination(struct capture *capture, struct sink *sink)
{
    for (size_t i = 0; i < capture->destination_count; i++) {
        if (capture->destinations[i]->outbox == sink->outbox)
            return;
    }
    capture->destinations[capture->destination_count++] = sink;
}

/* The source's own is at `first`. Copies that were set apart together stay together. */
static struct followed_table *table_for_copy(struct engine *engine, struct capture *capture,
                                             size_t first, const struct sink *copy)
{
    struct relation_record *owner = position_owner(engine, copy);
    if (owner != copy->record)
        return &capture->tables[first];
    for (size_t t = first + 1; t < capture->table_count; t++) {
        if (slice_equal(buffer_slice(&capture->tables[t].record->position),
                        buffer_slice(&owner->position)))
            return &capture->tables[t];
    }
    capture->tables[capture->table_count] =
        (struct followed_table){.relation = copy->relation->sink.copied, .record = owner};
    return &capture->tables[capture->table_count++];
}

static bool lay_out(struct engine *engine, struct capture *capture, struct relation_list sources,
                    struct error *error)
{
    capture->tables =
        ARENA_NEW(&engine->arena, struct followed_table, sources.count + engine->sink_count);
    capture->destinations = ARENA_NEW(&engine->arena, struct sink *, engine->outbox_count);
    if (!capture->tables || !capture->destinations)
        return FAIL_MEMORY(error);
    for (size_t t = 0; t < sources.count; t++) {
        const struct relation *relation = sources.relations[t];
        size_t first = capture->table_count++;
        capture->tables[first] =
            (struct followed_table){relation, &engine->record.relations[relation->index],
                                    graph_table_stage(engine->graph, relation), NULL};
        for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
            if (sink->relation->sink.copied != relation)
                continue;
            struct followed_table *table = table_for_copy(engine, capture, first, sink);
            sink->next_copy = table->copies;
            table->copies = sink;
            add_destination(capture, sink);
        }
    }
    return true;
}

bool capture_start(struct engine *engine, struct capture *capture, struct error *error)
{
    struct captured_table *tables = calloc(capture->table_count + 1, sizeof *tables);
    if (!tables)
        return FAIL_MEMORY(error);
    for (size_t t = 0; t < capture->table_count; t++)
        tables[t] = (struct captured_table){capture->tables[t].relation,
                                            buffer_slice(&capture->tables[t].record->position)};
    struct postgres_source_config config = {
        tables,        capture->table_count, engine->spool_folder,
        engine->owner, engine->config.once,  engine->config.bell};
    capture->source = postgres_source_open(&config, error);
    capture->may_need_sweep = true;
    capture->health = (struct postgres_health){0};
    free(tables);
    return capture->source != NULL;
}

void capture_stop(struct capture *capture)
{
    end_sweep(capture);
    postgres_source_close(capture->source);
    capture->source = NULL;
}

bool captures_start(struct engine *engine, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    engine->captures = ARENA_NEW(&engine->arena, struct capture, definition->database_count);
    engine->spool_folder =
        arena_copy(&engine->arena, slice_of(directory_spool_folder(engine->directory).text));
    if (!engine->captures || !engine->spool_folder)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < definition->database_count; i++) {
        struct capture *capture = &engine->captures[engine->capture_count++];
        TRY(lay_out(engine, capture, definition->databases[i], error) &&
            capture_start(engine, capture, error));
    }
    return captures_find_boundary(engine, error);
}

bool captures_find_boundary(struct engine *engine, struct error *error)
{
    engine->is_inside_source_transaction = capture_inside_transaction(engine) != NULL;
    boundary_remember(engine);
    return boundary_note(engine, error);
}

void captures_name_slots(const struct engine *engine)
{
    for (size_t i = 0; i < engine->capture_count; i++) {
        struct capture_status status;
        struct error unreadable;
        if (!postgres_position_describe(buffer_slice(&engine->captures[i].tables->record->position),
                                        &status, &unreadable) ||
            !*status.slot)
            continue;
        engine_log(engine, false,
                   "if this pipeline will not run again, remove the slot with `pawl drop`",
                   "the replication slot %s stays, and the server keeps its WAL for the next run",
                   status.slot);
    }
}
