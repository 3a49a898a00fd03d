#include "operator/merge.h"

#include "format/output.h"
#include "operator/merged_row.h"

#include <stdlib.h>

/* A source's rows are merged in the order of the input, and one row's INSERTs in the order of the
 * file. Then come the net changes of upstream stages, which have no order: first what they retract,
 * so that an update is never taken for a delete. */
#define ORDER_OF_RETRACTIONS (UINT64_MAX - 1)
#define ORDER_OF_INSERTIONS UINT64_MAX

/* What an item holds after its key. */
struct arrival {
    uint64_t order;
    const bool *listed;
    uint32_t port;
    uint32_t image_size;
    uint8_t kind;
    bool has_image;
    char image[];
};

struct merge {
    struct stage stage;
    const struct relation *table;
    struct arena arena;
    struct merger merger;
};

static struct slice image_of(const struct arrival *arrival)
{
    return arrival->has_image ? (struct slice){arrival->image, arrival->image_size} : NO_VALUE;
}

static bool add_arrival(struct inbox *inbox, const struct merge_request *request, uint64_t order,
                        size_t port, struct error *error)
{
    struct item *item = inbox_add(inbox, request->key, hash_bytes(request->key),
                                  sizeof(struct arrival) + request->image.size);
    if (!item || request->image.size > UINT32_MAX)
        return FAIL_MEMORY(error);
    struct arrival *arrival = item_payload(item);
    *arrival = (struct arrival){order,          request->listed,
                                (uint32_t)port, (uint32_t)request->image.size,
                                request->kind,  request->image.data != NULL};
    copy_bytes(arrival->image, request->image.data, request->image.size);
    return true;
}

bool merge_submit(struct stage *stage, const struct merge_request *request, struct error *error)
{
    return add_arrival(stage->inboxes, request, stage->inboxes->count, 0, error);
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    const struct merge *merge = (struct merge *)stage;
    const struct batch *batch = &delivery->batch;
    struct buffer *bytes = &lane->keys;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        buffer_clear(bytes);
        layout_write_key(stage->config.layout, batch->columns, row, bytes);
        size_t key_size = bytes->size;
        layout_write_image(stage->config.layout, batch->columns, row, bytes);
        TRY(buffer_check(bytes, error));
        struct merge_request request = {
            .kind = batch_weight(batch, row) > 0 ? REQUEST_INSERT : REQUEST_RETRACT,
            .key = {bytes->data, key_size},
            .image = {bytes->data + key_size, bytes->size - key_size},
            .listed = merge->table->stored.inserts[delivery->port].listed,
        };
        uint64_t order =
            request.kind == REQUEST_INSERT ? ORDER_OF_INSERTIONS : ORDER_OF_RETRACTIONS;
        if (lane->is_reading)
            order = lane->input_order + (delivery->origins ? delivery->origins[row] : row);
        TRY(add_arrival(&stage->inboxes[lane->index], &request, order, delivery->port, error));
    }
    return true;
}

/* Merging one key. */
struct turn {
    const struct merge *merge;
    struct lane *lane;
    struct slice key;
    const struct arrival **arrivals;
    size_t count;
    struct merged_row row;
    struct value **arrived; /* the values of the arrival in hand */
    bool keeps_old_row;
};

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = *(const struct arrival *const *)left;
    const struct arrival *b = *(const struct arrival *const *)right;
    if (a->order != b->order || a->port != b->port)
        return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->port, b->port);
    return a->order >= ORDER_OF_RETRACTIONS ? slice_compare(image_of(a), image_of(b)) : 0;
}

/* Ties keep the order in which they came. */
static int compare_placed(const void *left, const void *right)
{
    int order = compare_arrivals(*(const void *const *)left, *(const void *const *)right);
    return order ? order : COMPARE(*(const char *const *)left, *(const char *const *)right);
}

static bool order_arrivals(struct turn *turn, struct item *first, struct error *error)
{
    struct arena *arena = &turn->lane->brief;
    arena_reset(arena);
    turn->count = 0;
    for (const struct item *item = first; item; item = item->next)
        turn->count++;
    const struct arrival **came = arena_alloc(arena, turn->count * sizeof(void *));
    if (!(turn->arrivals = came))
        return FAIL_MEMORY(error);
    bool is_sorted = true;
    for (size_t i = 0; first; first = first->next, i++) {
        came[i] = item_payload(first);
        is_sorted &= i == 0 || compare_arrivals(&came[i - 1], &came[i]) <= 0;
    }
    if (is_sorted)
        return true;
    const struct arrival ***places = arena_alloc(arena, turn->count * sizeof(void *));
    if (!places || !(turn->arrivals = arena_alloc(arena, turn->count * sizeof(void *))))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < turn->count; i++)
        places[i] = &came[i];
    qsort(places, turn->count, sizeof(void *), compare_placed);
    for (size_t i = 0; i < turn->count; i++)
        turn->arrivals[i] = *places[i];
    return true;
}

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

static int compare_with_insertion(const void *port, const void *other)
{
    const struct arrival *arrival = *(const struct arrival *const *)other;
    return arrival->order == ORDER_OF_INSERTIONS ? COMPARE(*(const uint32_t *)port, arrival->port)
                                                 : 1;
}

/* Whether the same INSERT brings a new row for the key in this step. */
static bool is_replaced(const struct turn *turn, const struct arrival *retraction)
{
    return bsearch(&retraction->port, turn->arrivals, turn->count, sizeof(void *),
                   compare_with_insertion);
}

static bool retract(struct turn *turn, const struct arrival *arrival, struct error *error)
{
    if (!turn->merge->merger.counts_rows)
        return !turn->row.exists || is_replaced(turn, arrival) || !passes_version(turn) ||
               delete_columns(turn, arrival->listed, error);
    /* The row may have gone with its partition. */
    TRY(turn->row.rows <= 0 ||
        merged_row_retract(&turn->row, turn->arrived, arrival->listed, error));
    if (turn->row.rows > 0 || !turn->row.exists)
        return true;
    bool is_last = turn->arrivals[turn->count - 1]->kind == REQUEST_RETRACT;
    bool allowed = true;
    merged_row_clear(&turn->row);
    bool ok = !is_last || allows_delete(turn, &allowed, error);
    turn->keeps_old_row = !allowed;
    return ok;
}

static bool apply(struct turn *turn, const struct arrival *arrival, struct error *error)
{
    const struct layout *layout = turn->merge->stage.config.layout;
    if (arrival->kind == REQUEST_DELETE)
        return !turn->row.exists || delete_columns(turn, NULL, error);
    TRY(layout_read_row(layout, turn->key, image_of(arrival), turn->row.arena, turn->arrived, 0,
                        error));
    if (arrival->kind == REQUEST_RETRACT)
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
    buffer_put_string(position, "key (");
    for (size_t part = 0; is_read && part < layout->key_count; part++) {
        const struct value *value = turn->arrived[layout->key[part].column];
        buffer_put_string(position, part ? ", " : "");
        if (value->is_null)
            buffer_put_string(position, "...");
        else
            value_format(layout->key[part].type.id, value, position);
    }
    buffer_put_string(position, ")");
    error_set_place(error, "table \"%s\", %s", turn->merge->table->name,
                    excerpt_of(buffer_slice(position)).text);
}

/* Leaves it to the engine whether the run stops at a row that cannot be merged. */
static bool refuse(const struct turn *turn, const struct arrival *arrival, struct error *error)
{
    struct buffer record = {0};
    struct buffer position = {0};
    const struct schema schema = turn->merge->table->schema;
    struct value *row = arena_alloc(turn->row.arena, schema.count * sizeof *row);
    for (size_t c = 0; row && arrival->has_image && c < schema.count; c++)
        row[c] = *turn->arrived[c];
    if (row && arrival->has_image)
        output_json_row(schema, row, &record);
    record.size -= record.size > 0;
    place_error(turn, &position, error);
    struct refusal refusal = {turn->merge->table, buffer_slice(&position), slice_of(error->message),
                              buffer_slice(&record)};
    lane_add_refusal(turn->lane, &refusal);
    bool ok = buffer_check(&record, error) && buffer_check(&position, error);
    buffer_free(&record);
    buffer_free(&position);
    return ok && (row || FAIL_MEMORY(error));
}

/* The new image and state are in the lane's buffers. */
static bool merge_arrivals(struct turn *turn, const struct stored_row *before,
                           struct stored_row *after, struct error *error)
{
    struct lane *lane = turn->lane;
    turn->keeps_old_row = false;
    TRY(merged_row_load(&turn->row, turn->key, before, error));
    for (size_t i = 0; i < turn->count; i++) {
        if (apply(turn, turn->arrivals[i], error))
            continue;
        /* A row that will be retracted must not be left out now. */
        bool can_skip = !turn->merge->merger.counts_rows || turn->keeps_old_row ||
                        turn->arrivals[i]->order < ORDER_OF_RETRACTIONS;
        TRY(error->kind == ERROR_DATA && can_skip && refuse(turn, turn->arrivals[i], error));
    }
    *after = turn->keeps_old_row ? *before : (struct stored_row){0};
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
    turn->key = chunk->keys[i].bytes;
    TRY(shard_get(chunk->shard, &chunk->keys[i], &value, error) &&
        stored_row_read(value, &before, error) && order_arrivals(turn, chunk->items[i], error));
    const struct arrival *first = turn->arrivals[0];
    struct stored_row after = {.image = image_of(first)};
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
    static const struct stage_type type = {.accept = accept, .run = run, .destroy = destroy};
    struct merge *merge = stage_create(&type, sizeof *merge, config, error);
    if (!merge)
        return NULL;
    merge->table = table;
    if (merger_init(&merge->merger, table, config->layout, &merge->arena, error))
        return &merge->stage;
    stage_destroy(&merge->stage);
    return NULL;
}
