#include "operator/window/parts.h"

#include "value/calendar.h"
#include "value/key.h"
#include "value/pack.h"

#include <stdlib.h>

/* Taking rows in */

static bool add_row(struct inbox *inbox, struct slice key, const struct window_row *row,
                    struct error *error)
{
    struct item *item = inbox_add(inbox, key, hash_bytes(key), sizeof *row);
    if (!item)
        return FAIL_MEMORY(error);
    *(struct window_row *)item_payload(item) = *row;
    return true;
}

/* All of a row's sliding windows share one copy of its image and record. */
static bool pack_row(const struct window *window, struct lane *lane, const struct batch *batch,
                     size_t index, struct window_row *row, struct error *error)
{
    struct buffer *bytes = &lane->keys;
    buffer_clear(bytes);
    layout_write_image(&window->input, batch->columns, index, bytes);
    size_t image_size = bytes->size;
    for (size_t c = 0; c < window->record.count; c++)
        value_pack(window->record.columns[c].type.id,
                   &batch->columns[window->input.schema.count + c][index], bytes);
    char *copy = arena_copy(&window->stage.inboxes[lane->index].arena, buffer_slice(bytes));
    if (!copy || bytes->failed)
        return FAIL_MEMORY(error);
    row->image = (struct slice){copy, image_size};
    row->record = (struct slice){copy + image_size, bytes->size - image_size};
    return true;
}

static bool add_to_windows(const struct window *window, struct lane *lane,
                           const struct batch *batch, size_t index, struct window_row *row,
                           struct error *error)
{
    const struct window_plan *plan = window->plan;
    struct value start = batch->columns[plan->key][index];
    row->time = window_time_of(window, &start);
    row->is_null = start.is_null;
    for (size_t left = time_is_finite(row->time) ? plan->overlap : 1;;) {
        buffer_clear(&lane->keys);
        for (size_t part = 0; part < window->input.key_count; part++) {
            size_t column = window->input.key[part].column;
            key_append(window->input.key[part].type,
                       column == plan->key ? &start : &batch->columns[column][index], &lane->keys);
        }
        TRY(buffer_check(&lane->keys, error) &&
            add_row(&window->stage.inboxes[lane->index], buffer_slice(&lane->keys), row, error));
        if (!--left)
            return true;
        start.integer = row->time -= plan->slide_us;
    }
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    const struct window *window = (struct window *)stage;
    const struct batch *batch = &delivery->batch;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t index = batch->selected.rows[i];
        struct window_row row = {
            .order = lane_order(lane, delivery->origins ? delivery->origins[index] : index),
            .origin = (uint16_t)(lane->slot + 1),
            .is_retraction = batch_weight(batch, index) < 0,
        };
        TRY(pack_row(window, lane, batch, index, &row, error) &&
            add_to_windows(window, lane, batch, index, &row, error));
    }
    return true;
}

/* Between slots, a row is one byte (1 for a retraction, 2 for NULL), its time and the watermark
 * that it met (signed varints), and its sized image and record. */

static uint64_t order_of(struct item *item)
{
    return ((const struct window_row *)item_payload(item))->order;
}

static bool is_from(struct item *item, size_t slot)
{
    size_t origin = ((const struct window_row *)item_payload(item))->origin;
    return !origin || origin - 1 == slot;
}

static void write_row(const struct stage *stage, struct item *item, struct buffer *out)
{
    const struct window_row *row = item_payload(item);
    buffer_put_byte(out, row->is_retraction + 2 * row->is_null);
    buffer_put_signed(out, row->time);
    buffer_put_signed(out, window_sender_us((const struct window *)stage, row->order));
    buffer_put_sized(out, row->image);
    buffer_put_sized(out, row->record);
}

static bool read_row(struct stage *stage, struct slice key, uint64_t order, struct reader *reader,
                     struct error *error)
{
    uint8_t flags = reader_byte(reader);
    struct window_row row = {.order = order, .is_retraction = flags & 1, .is_null = flags & 2};
    row.time = reader_signed(reader);
    row.sender_us = reader_signed(reader);
    row.image = reader_sized(reader);
    row.record = reader_sized(reader);
    return add_row(stage->inboxes, key, &row, error);
}

/* Running on a chunk */

static bool take_group(struct visit *visit, struct slice key)
{
    struct window_lane *own = visit->own;
    for (size_t i = 0; i < BUFFER_COUNT(&own->rows, struct window_row *); i++) {
        const struct window_row *row = BUFFER_ITEMS(&own->rows, struct window_row *)[i];
        TRY(groups_add(visit, key, row->image, NULL, row->is_retraction ? -1 : 1));
    }
    if (own->rows.size)
        buffer_append(&own->touched, &key, sizeof key);
    return true;
}

static bool take_sessions(struct visit *visit, struct slice partition)
{
    return sessions_insert(visit, partition) &&
           (!visit->own->rows.size || (groups_flush(visit) && sessions_retract(visit, partition)));
}

static bool show_touched(struct visit *visit)
{
    struct stage *stage = &visit->window->stage;
    const struct buffer *touched = &visit->own->touched;
    struct emitter emitter = {.stage = stage, .lane = visit->lane};
    arena_reset(&visit->lane->work);
    TRY(groups_load(visit, touched, stage->config.space));
    for (size_t i = 0; i < BUFFER_COUNT(touched, struct slice); i++)
        TRY(show_update(visit, &emitter, BUFFER_ITEMS(touched, struct slice)[i]));
    return emitter_flush(&emitter, visit->error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct window *window = (struct window *)stage;
    struct visit visit;
    TRY(visit_start(&visit, window, lane, chunk->shard, error));
    for (size_t i = 0; i < chunk->count; i++) {
        struct slice key = item_key(chunk->items[i]);
        TRY(window_admit(&visit, chunk->items[i]) &&
            (window->plan->kind == WINDOW_SESSION ? take_sessions(&visit, key)
                                                  : take_group(&visit, key)));
    }
    return groups_flush(&visit) && (window->plan->emits_on_close || show_touched(&visit));
}

/* Setting up */

static void destroy(struct stage *stage)
{
    struct window *window = (struct window *)stage;
    for (size_t lane = 0; window->lanes && lane < stage->config.lane_count; lane++) {
        struct window_lane *own = &window->lanes[lane];
        struct buffer *buffers[] = {&own->item,    &own->census,   &own->rows,
                                    &own->touched, &own->partials, &own->keys};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_free(buffers[i]);
        arena_free(&own->arena);
        arena_free(&own->scratch);
        arena_free(&own->batch);
        window_ruler_free(&own->ruler);
    }
    free(window->lanes);
    stage_destroy(window->groups);
    arena_free(&window->arena);
}

static bool lay_out_input(struct window *window, const struct plan *plan, struct error *error)
{
    struct schema all = plan->inputs[0]->schema;
    size_t width = all.count - window->plan->record_count;
    struct relation rows = {.schema = {all.columns, width},
                            .key = ARENA_NEW(&window->arena, size_t, plan->aggregate.key_count)};
    if (!rows.key)
        return FAIL_MEMORY(error);
    for (size_t k = 0; k < plan->aggregate.key_count; k++) {
        if (window->plan->kind != WINDOW_SESSION || k != window->plan->key)
            rows.key[rows.key_count++] = k;
    }
    window->record = (struct schema){all.columns + width, window->plan->record_count};
    window->time_type = all.columns[window->plan->key].type;
    return layout_of_rows(&rows, &window->arena, &window->input, error);
}

static bool create_lanes(struct window *window, const struct plan *plan, struct error *error)
{
    size_t count = window->stage.config.lane_count;
    if (!(window->lanes =
              aligned_alloc(_Alignof(struct window_lane), count * sizeof *window->lanes)))
        return FAIL_MEMORY(error);
    memset(window->lanes, 0, count * sizeof *window->lanes);
    for (struct window_lane *own = window->lanes; own < window->lanes + count; own++) {
        window_ruler_init(&own->ruler, plan->inputs[0], window->plan);
        if (!(own->columns = batch_columns(&window->arena, window->input.schema.count, BATCH_ROWS)))
            return FAIL_MEMORY(error);
    }
    return true;
}

static bool create_groups(struct window *window, const struct plan *plan, struct error *error)
{
    struct stage_config config = {.layout = window->stage.config.layout,
                                  .space = window->lists_space + 1,
                                  .lane_count = window->stage.config.lane_count};
    window->grouping = *plan;
    window->grouping.aggregate.window = (struct window_plan){.kind = WINDOW_NONE};
    TRY(window->groups = aggregate_create(&window->grouping, &config, config.space + 1, error));
    window->has_belongings = aggregate_keeps_members(window->groups);
    window->keeps_rows =
        window->plan->kind == WINDOW_SESSION && (window->can_retract || window->has_belongings);
    return true;
}

struct stage *window_create(const struct plan *plan, const struct stage_config *config,
                            const struct window_config *window_config, struct error *error)
{
    static const struct item_codec codec = {order_of, is_from, write_row, read_row};
    static const struct stage_type type = {.accept = accept,
                                           .run = run,
                                           .finish = window_finish,
                                           .due_us = window_due_us,
                                           .hold_us = window_hold_us,
                                           .destroy = destroy,
                                           .codec = &codec,
                                           .reads_no_state = true,
                                           .groups_by_key = true};
    struct window *window = stage_create(&type, sizeof *window, config, error);
    if (!window)
        return NULL;
    window->config = *window_config;
    window->plan = &plan->aggregate.window;
    window->can_retract = plan->inputs[0]->changing;
    window->lists_space = window_config->first_extra_space;
    window->first_open = INT64_MIN;
    window->has_chores = true;
    window->pace = 1;
    window->stage.needs_order = window->stage.leads_to_timers = window->plan->closes;
    if (window_config->is_in_cluster)
        window->config.clocks.shared_us = &window->stage.time.received_us;
    if (lay_out_input(window, plan, error) && create_lanes(window, plan, error) &&
        create_groups(window, plan, error))
        return &window->stage;
    stage_destroy(&window->stage);
    return NULL;
}
