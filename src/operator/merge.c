#include "operator/merge.h"

#include "format/output.h"
#include "operator/arrival.h"
#include "operator/merged_row.h"

struct merge {
    struct stage stage;
    const struct relation *table;
    struct arena arena;
    struct merger merger;
};

bool merge_submit(struct stage *stage, const struct merge_request *request, struct error *error)
{
    struct arrival head = {
        .order = stage->inboxes->count, .listed = request->listed, .kind = request->kind};
    return arrival_add(stage->inboxes, request->key, &head, request->image, error);
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    const struct insert *insert = &((struct merge *)stage)->table->stored.inserts[delivery->port];
    struct arrival head = {.listed = insert->listed, .kind = REQUEST_INSERT};
    return arrival_add_rows(stage, lane, delivery, &head, error);
}

static bool take_in(struct stage *stage, struct slice key, uint64_t order, struct reader *reader,
                    struct error *error)
{
    const struct relation *table = ((struct merge *)stage)->table;
    struct arrival head = {.order = order, .kind = REQUEST_INSERT};
    struct slice image = arrival_read(reader, &head);
    TRY((table->plan && head.port < table->plan->input_count) || fail_undecodable(error));
    head.listed = table->stored.inserts[head.port].listed;
    return arrival_add(stage->inboxes, key, &head, image, error);
}

/* Merging one key. */
struct turn {
    const struct merge *merge;
    struct lane *lane;
    struct slice key;
    struct arrivals arrivals;
    struct merged_row row;
    struct value **arrived; /* the values of the arrival in hand */
};

/* Whether the arrived row may act on the stored one. */
static bool passes_version(const struct turn *turn)
{
    size_t column = turn->merge->table->stored.version_column;
    if (column == NO_COLUMN)
        return true;
    const struct value *stored = turn->row.values[column];
    enum type_id type = turn->merge->table->schema.columns[column].type.id;
    return !turn->arrived[column]->is_null &&
           (stored->is_null || value_compare(type, turn->arrived[column], stored) >= 0);
}

static bool allows_delete(const struct turn *turn, bool *allowed, struct error *error)
{
    enum delete_rule rule = turn->merge->table->stored.on_delete;
    *allowed = rule == DELETE_ALLOW;
    return rule != DELETE_ERROR ||
           FAIL(error, ERROR_DATA, "a row was deleted, and the table has on_delete = 'error'");
}

/* An INSERT that lists some columns deletes just those, and the row goes with the last of them. */
static bool delete_columns(struct turn *turn, const bool *listed, struct error *error)
{
    const struct relation *table = turn->merge->table;
    bool allowed;
    TRY(allows_delete(turn, &allowed, error));
    bool has_values = false;
    for (size_t c = 0; allowed && listed && c < table->schema.count; c++) {
        if (table->schema.columns[c].not_null || c == table->stored.version_column)
            continue;
        if (listed[c])
            *turn->row.values[c] = VALUE_NULL;
        has_values |= !turn->row.values[c]->is_null;
    }
    if (allowed && !has_values)
        merged_row_clear(&turn->row);
    return true;
}

static bool retract(struct turn *turn, const struct arrival *arrival, struct error *error)
{
    /* The row may have gone with its partition. */
    if (!turn->row.exists)
        return true;
    if (!turn->merge->merger.counts_rows) {
        const struct arrival *next =
            arrivals_find_insertion(turn->arrivals, arrival, arrival->port);
        return (next && next->port == arrival->port) || !passes_version(turn) ||
               delete_columns(turn, arrival->listed, error);
    }
    if (turn->row.rows > 1)
        return merged_row_retract(&turn->row, turn->arrived, arrival->listed, error);
    if (!arrivals_find_insertion(turn->arrivals, arrival, 0))
        return delete_columns(turn, NULL, error);
    merged_row_clear(&turn->row);
    return true;
}

static bool apply(struct turn *turn, const struct arrival *arrival, struct error *error)
{
    const struct layout *layout = turn->merge->stage.config.layout;
    if (arrival->kind == REQUEST_DELETE)
        return !turn->row.exists || delete_columns(turn, NULL, error);
    TRY(layout_read_row(layout, turn->key, arrival_image(arrival), turn->row.arena, turn->arrived,
                        0, error));
    if (arrival->is_retraction)
        return retract(turn, arrival, error);
    if ((turn->merge->table->stored.engine == MERGE_FIRST_ROW && turn->row.exists) ||
        !passes_version(turn))
        return true;
    return merged_row_add(&turn->row, turn->arrived, arrival->listed, error);
}

/* Puts the table and the key before the error's message. */
static void place_error(const struct turn *turn, struct buffer *position, struct error *error)
{
    const struct layout *layout = turn->merge->stage.config.layout;
    struct error unreadable;
    bool is_read =
        layout_read_key(layout, turn->key, turn->row.arena, turn->arrived, 0, &unreadable);
    if (is_read)
        layout_describe_key(layout, turn->arrived, position);
    error_set_place(error, "table \"%s\", %s", turn->merge->table->name,
                    excerpt_of(buffer_slice(position)).text);
}

/* Leaves it to the engine whether the run stops at a row that cannot be merged. */
static bool refuse(const struct turn *turn, const struct arrival *arrival, struct error *error)
{
    struct buffer record = {0};
    struct buffer position = {0};
    if (arrival->has_image)
        output_json_object(turn->merge->table->schema, turn->arrived, 0, &record);
    place_error(turn, &position, error);
    struct refusal refusal = {turn->merge->table, buffer_slice(&position), slice_of(error->message),
                              buffer_slice(&record), false};
    lane_add_refusal(turn->lane, &refusal);
    bool ok = buffer_check(&record, error) && buffer_check(&position, error);
    buffer_free(&record);
    buffer_free(&position);
    return ok;
}

/* The new image and state are in the lane's buffers. */
static bool merge_arrivals(struct turn *turn, const struct stored_row *before,
                           struct stored_row *after, struct error *error)
{
    struct lane *lane = turn->lane;
    TRY(merged_row_load(&turn->row, turn->key, before, error));
    for (size_t i = 0; i < turn->arrivals.count; i++) {
        const struct arrival *arrival = turn->arrivals.all[i];
        TRY(apply(turn, arrival, error) ||
            (error->kind == ERROR_DATA && refuse(turn, arrival, error)));
    }
    *after = (struct stored_row){0};
    if (!turn->row.exists)
        return true;
    buffer_clear(&lane->image);
    buffer_clear(&lane->state);
    TRY(merged_row_save(&turn->row, &lane->image, &lane->state, error));
    *after = (struct stored_row){.image = buffer_slice(&lane->image),
                                 .state = buffer_slice(&lane->state)};
    return buffer_check(&lane->image, error) && buffer_check(&lane->state, error);
}

static bool merge_key(struct turn *turn, const struct chunk *chunk, size_t i,
                      struct emitter *emitter, struct error *error)
{
    struct slice value;
    struct stored_row before;
    arena_reset(&turn->lane->brief);
    turn->key = chunk->keys[i].bytes;
    TRY(shard_get(chunk->shard, &chunk->keys[i], &value, error) &&
        stored_row_read(value, &before, error) &&
        arrivals_list(chunk->items[i], &turn->lane->brief, &turn->arrivals, error));
    const struct arrival *first = turn->arrivals.all[0];
    struct stored_row after = {.image = arrival_image(first)};
    bool ok = first->kind >= REQUEST_SET || merge_arrivals(turn, &before, &after, error);
    merged_row_close(&turn->row);
    struct buffer *stored = &turn->lane->value;
    buffer_clear(stored);
    if (!ok && error->kind == ERROR_DATA) {
        place_error(turn, stored, error);
        error_set_hint(error, "widen the column's type and --rebuild the table");
    }
    if (!ok || (same_value(before.image, after.image) && slice_equal(before.state, after.state)))
        return ok;
    stored_row_begin(&after, stored);
    buffer_put_slice(stored, after.state);
    struct change change = {turn->key, before.image, after.image, first->kind == REQUEST_RESTORE};
    return buffer_check(stored, error) && emitter_add(emitter, &change, error) &&
           shard_put(chunk->shard, &chunk->keys[i],
                     after.image.data ? buffer_slice(stored) : NO_VALUE, error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    const struct merge *merge = (struct merge *)stage;
    struct turn turn = {.merge = merge, .lane = lane};
    struct emitter emitter = {.stage = stage, .lane = lane};
    TRY(merged_row_init(&turn.row, &merge->merger, &lane->work, error));
    if (!(turn.arrived = batch_columns(&lane->work, merge->table->schema.count, 1)))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < chunk->count; i++)
        TRY(merge_key(&turn, chunk, i, &emitter, error));
    return emitter_flush(&emitter, error);
}

static void destroy(struct stage *stage)
{
    arena_free(&((struct merge *)stage)->arena);
}

struct stage *merge_create(const struct relation *table, const struct stage_config *config,
                           struct error *error)
{
    static const struct item_codec codec = {arrival_order, arrival_is_from, arrival_write, take_in};
    static const struct stage_type type = {
        .accept = accept, .run = run, .destroy = destroy, .codec = &codec};
    struct merge *merge = stage_create(&type, sizeof *merge, config, error);
    if (!merge)
        return NULL;
    merge->table = table;
    merge->stage.needs_order = true;
    if (merger_init(&merge->merger, table, config->layout, &merge->arena, error))
        return &merge->stage;
    stage_destroy(&merge->stage);
    return NULL;
}
