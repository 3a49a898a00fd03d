/* The engine's side of the outboxes. Steps add events, a checkpoint seals them as a batch, and once
 * that is committed a courier delivers it. A batch never ends inside a source transaction. */
#include "base/clock.h"
#include "engine/internal.h"

#include <errno.h>

#define SEGMENT_BYTES (16 * MIB)
/* So that a slow sink, too, keeps little of what it has delivered. */
#define SEGMENT_AGE_MS 60000
#define TRIM_EVERY_BYTES (64 * KIB)
#define RECORD_BYTES MIB

static bool flush_record(struct engine *engine, struct outbox *outbox, struct error *error)
{
    if (!outbox->unwritten.size)
        return buffer_check(&outbox->unwritten, error);
    outbox->record->log_end += outbox->unwritten.size;
    return publisher_add(engine->publisher, &outbox->log, &outbox->unwritten, error);
}

static struct buffer *open_record(struct outbox *outbox, enum outbox_record_kind kind)
{
    static const char header[LOG_HEADER_BYTES];
    if (!outbox->unwritten.size) {
        buffer_append(&outbox->unwritten, header, sizeof header);
        buffer_put_byte(&outbox->unwritten, (int)kind);
    }
    return &outbox->unwritten;
}

static struct buffer *events_of(struct sink *sink)
{
    struct buffer *events = open_record(sink->outbox, OUTBOX_EVENTS);
    uint64_t batch = sink->outbox->record->staged.id.number + 1;
    if (sink->shaped_batch != batch)
        event_write(
            &(struct event){EVENT_SHAPE, sink->output.table, .body = buffer_slice(&sink->shape)},
            events);
    sink->shaped_batch = batch;
    return events;
}

static bool set_shape(struct sink *sink, struct row_shape shape, struct error *error)
{
    const struct relation *relation = sink->relation;
    const struct sink_type *type = sink->type;
    struct buffer name = {0};
    if (type->describe_rendering)
        type->describe_rendering(relation, &name);
    else if (!option_find(relation->options, "table") && strcmp(type->name, "postgres") == 0)
        sql_quote_name(relation->name, &name);
    else
        buffer_put_string(&name, connector_option(relation, "table", relation->name));
    buffer_clear(&sink->shape);
    sink->shaped_batch = 0;
    if ((shape.table = buffer_string(&name)))
        row_shape_write(&shape, &sink->shape);
    bool ok = buffer_check(&name, error) && buffer_check(&sink->shape, error);
    buffer_free(&name);
    return ok;
}

bool outbox_add(struct engine *engine, struct sink *sink, struct event event, struct error *error)
{
    if (event.kind == EVENT_SHAPE) {
        struct arena arena = {0};
        struct row_shape shape;
        bool ok =
            row_shape_read(event.body, &arena, &shape, error) && set_shape(sink, shape, error);
        arena_free(&arena);
        return ok;
    }
    if (event.kind == EVENT_LOAD_BEGIN && sink->record->may_replace)
        event.kind = EVENT_RELOAD_BEGIN;
    struct outbox *outbox = sink->outbox;
    event.table = event_has_table(event.kind) ? sink->output.table : 0;
    event_write(&event, event.table ? events_of(sink) : open_record(outbox, OUTBOX_EVENTS));
    return outbox->unwritten.size < RECORD_BYTES || flush_record(engine, outbox, error);
}

bool outboxes_collect(struct engine *engine, struct error *error)
{
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
        TRY(!sink->output.events.size || !engine->cluster || cluster_collect(engine, sink, error));
        if (sink->output.events.size && sink->outbox)
            buffer_put_slice(events_of(sink), buffer_slice(&sink->output.events));
        buffer_free(&sink->output.events);
        /* In a cluster, a sink's records are its batches. */
        sink->record->records += engine->cluster ? 0 : sink->output.rows;
        sink->output.rows = 0;
    }
    for (size_t i = 0; i < engine->outbox_count; i++)
        TRY(flush_record(engine, &engine->outboxes[i], error));
    return true;
}

uint64_t outbox_newest_batch(const struct outbox *outbox)
{
    const struct outbox_record *record = outbox->record;
    return record->staged.id.number + (record->log_end > record->staged.end);
}

/* A target gets all of a fill in one batch, and so never shows a part of it. A topic cannot wait
 * for that, since its transactions time out. */
static bool awaits_fill(const struct engine *engine, const struct outbox *outbox)
{
    bool found = false;
    for (const struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++)
        found |= sink->outbox == outbox && sink->record->fill.is_unfilled &&
                 strcmp(sink->type->name, "kafka") != 0;
    return found;
}

bool outboxes_seal(struct engine *engine, struct error *error)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        struct outbox *outbox = &engine->outboxes[i];
        struct outbox_record *record = outbox->record;
        assert(!outbox->unwritten.size);
        if (record->log_end > record->staged.end && !engine->record.is_inside_transaction &&
            !awaits_fill(engine, outbox)) {
            struct batch_id id = {record->staged.id.number + 1, engine->run_id};
            buffer_put_u64(open_record(outbox, OUTBOX_SEAL), id.number);
            buffer_put_u64(&outbox->unwritten, id.run);
            TRY(flush_record(engine, outbox, error));
            record->staged = (struct batch_mark){id, record->log_end};
        }
        outbox->captured = *record;
    }
    publisher_release(engine->publisher);
    return true;
}

void outboxes_release(struct engine *engine)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        if (engine->outboxes[i].courier)
            courier_offer(engine->outboxes[i].courier, engine->outboxes[i].captured.staged);
    }
}

bool outboxes_trim(const struct engine *engine, struct error *error)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        struct outbox *outbox = &engine->outboxes[i];
        uint64_t done = outbox->captured.delivered.end;
        if (done - outbox->trimmed_at < TRIM_EVERY_BYTES)
            continue;
        TRY(log_trim(outbox->log.folder, (struct log_retention){done, done, 0, 0}, error));
        outbox->trimmed_at = done;
    }
    return true;
}

static void explain_problem(struct engine *engine, const struct outbox *outbox,
                            struct courier_state *state)
{
    struct error *problem = &state->problem;
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
        if (sink->output.table != state->refused_load)
            continue;
        error_set_place(problem, "cannot deliver to \"%s\"", sink->relation->name);
        error_set_hint(problem,
                       "empty that table and run again, or replace its rows with "
                       "`pawl reload %s --force`",
                       sink->relation->sink.copied->name);
        return;
    }
    /* Rows in the way of a staged load are in a table that only the sink can name. */
    if (problem->kind == ERROR_DAMAGED && problem->system_code != ENOTEMPTY)
        reload_explain(engine, outbox, problem);
    error_set_place(problem, "cannot deliver to \"%s\"%s", outbox->config.target.relation->name,
                    outbox->sink_count > 1 ? " and the other tables there" : "");
}

void outboxes_poll(struct engine *engine)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        struct outbox *outbox = &engine->outboxes[i];
        struct courier_state state;
        if (!outbox->courier)
            continue;
        courier_look(outbox->courier, &state);
        outbox->verdict = state.verdict;
        outbox->is_untouched = state.refused_load && !state.delivered.id.number;
        if (state.delivered.end != outbox->record->delivered.end) {
            outbox->record->delivered = state.delivered;
            outbox->record->overwrites_ledger = false;
            engine->has_changes = true;
            engine->progressed_ms = clock_steady_ms();
        }
        if (state.problem.kind != ERROR_NONE)
            explain_problem(engine, outbox, &state);
        engine_report(engine, &outbox->problem, &state.problem);
    }
}

bool outboxes_have_room(const struct engine *engine)
{
    bool has_room = true;
    for (size_t i = 0; has_room && i < engine->outbox_count; i++) {
        const struct outbox_record *record = engine->outboxes[i].record;
        has_room = record->staged.end - record->delivered.end < engine->settings->memory_bytes;
    }
    return has_room;
}

/* Starting and stopping */

/* A query's table is made at once, even if the result stays empty. */
static bool introduce(struct engine *engine, struct sink *sink, bool is_emptied,
                      struct error *error)
{
    return sink->relation->sink.copied ||
           (outbox_add(engine, sink, (struct event){.kind = EVENT_CREATE}, error) &&
            (!is_emptied ||
             outbox_add(engine, sink, (struct event){.kind = EVENT_TRUNCATE}, error)));
}

/* For a target that is to get all its rows, so that whatever was there may go. */
static bool ensure_own_files(const struct outbox *outbox, struct error *error)
{
    const struct sink_type *type = outbox->config.type;
    const struct target_config *target = &outbox->config.target;
    return !type->create_own_files || type->verify_own_files(target, error) ||
           (error->kind == ERROR_DAMAGED && type->create_own_files(target, error));
}

bool outbox_reset(struct engine *engine, struct outbox *outbox, struct error *error)
{
    struct outbox_record *record = outbox->record;
    courier_stop(outbox->courier);
    record->staged = (struct batch_mark){{outbox_newest_batch(outbox) + 1, 0}, record->log_end};
    record->delivered = record->staged;
    record->overwrites_ledger = true;
    outbox->problem.error.kind = ERROR_NONE;
    outbox->verdict = COURIER_UNSURE;
    outbox->courier = NULL;
    TRY(ensure_own_files(outbox, error) &&
        (outbox->courier = courier_start(&outbox->config, record, error)));
    for (struct sink *sink = engine->sinks; sink < engine->sinks + engine->sink_count; sink++) {
        if (sink->outbox != outbox)
            continue;
        sink->record->load_batch = 0;
        TRY(introduce(engine, sink, !outbox->is_untouched, error));
    }
    return true;
}

static bool shape_result(struct engine *engine, struct sink *sink, struct error *error)
{
    const struct relation *relation = sink->relation;
    struct row_shape shape = {
        .columns = ARENA_NEW(&engine->arena, struct shape_column, relation->schema.count),
        .column_count = relation->schema.count,
        .key = relation->key,
        .key_count = relation->key_count,
    };
    struct buffer type = {0};
    bool ok = shape.columns != NULL;
    for (size_t c = 0; ok && c < shape.column_count; c++) {
        const struct column *column = &relation->schema.columns[c];
        buffer_clear(&type);
        type_format(column->type, &type);
        shape.columns[c] = (struct shape_column){
            column->name, arena_copy(&engine->arena, buffer_slice(&type)), column->not_null, {0}};
        ok = shape.columns[c].type && !type.failed;
    }
    buffer_free(&type);
    return ok ? set_shape(sink, shape, error) : FAIL_MEMORY(error);
}

static bool open_outbox(struct engine *engine, struct outbox *outbox, const struct relation *first,
                        struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct path folder = directory_outbox_folder(engine->directory, outbox->record->id);
    struct path own_folder = directory_target_folder(engine->directory, outbox->record->id);
    outbox->config = (struct courier_config){
        .type = definition->sink_types[first->index],
        .target = {first, definition->folder, arena_copy(&engine->arena, slice_of(own_folder.text)),
                   engine->owner, outbox->record->id, .warner = engine_warner(engine)},
        .log_folder = arena_copy(&engine->arena, slice_of(folder.text)),
        .tables = ARENA_NEW(&engine->arena, uint64_t, engine->record.relation_count + 1),
        .bell = engine->config.bell,
    };
    if (!outbox->config.target.own_folder || !outbox->config.log_folder || !outbox->config.tables)
        return FAIL_MEMORY(error);
    return log_writer_open(&outbox->log, folder.text, outbox->record->log_end,
                           (struct segment_limits){SEGMENT_BYTES, SEGMENT_AGE_MS}, error);
}

bool sink_open(struct engine *engine, const struct relation *relation, bool is_new,
               struct error *error)
{
    struct sink *sink = &engine->sinks[engine->sink_count++];
    sink->relation = relation;
    sink->record = &engine->record.relations[relation->index];
    sink->output.table = sink->record->spaces.first;
    const struct outbox_record *record = record_outbox(&engine->record, sink->record->outbox);
    if (!(sink->type = engine->config.definition->sink_types[relation->index]))
        return true;
    sink->output.render = sink->type->render;
    if (engine->cluster)
        return shape_result(engine, sink, error);
    struct outbox *outbox = sink->outbox = &engine->outboxes[record - engine->record.outboxes];
    outbox->record = &engine->record.outboxes[record - engine->record.outboxes];
    TRY(outbox->sink_count || open_outbox(engine, outbox, relation, error));
    outbox->config.tables[outbox->sink_count++] = sink->output.table;
    return (relation->sink.copied || shape_result(engine, sink, error)) &&
           (!is_new || (ensure_own_files(outbox, error) &&
                        introduce(engine, sink, sink->record->may_replace, error)));
}

bool outboxes_start(struct engine *engine, struct error *error)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        struct outbox *outbox = &engine->outboxes[i];
        TRY(outbox->courier = courier_start(&outbox->config, outbox->record, error));
    }
    return true;
}

void outboxes_close(struct engine *engine)
{
    for (size_t i = 0; i < engine->outbox_count; i++) {
        courier_stop(engine->outboxes[i].courier);
        log_writer_close(&engine->outboxes[i].log);
        buffer_free(&engine->outboxes[i].unwritten);
    }
    for (size_t i = 0; i < engine->sink_count; i++) {
        buffer_free(&engine->sinks[i].shape);
        buffer_free(&engine->sinks[i].output.events);
    }
}
