/* Which rows are late. Each meets the watermark of the rows before it, and a mark in its shard that
 * keeps a closed window closed even if the clocks start lower, as they can after a restart. */
#include "operator/window/parts.h"

#include "format/output.h"
#include "value/calendar.h"
#include "value/pack.h"

#include <stdlib.h>

int64_t window_first_open(struct window_lane *own, int128 watermark_us)
{
    int128 timestamp = watermark_us + UNIX_TO_TIMESTAMP_MICROS;
    int64_t start;
    struct error out_of_range;
    timestamp = MIN(timestamp, TIMESTAMP_END_DATE * MICROS_PER_DAY - 1);
    return timestamp_in_range(timestamp) &&
                   window_ruler_start(&own->ruler, (int64_t)timestamp, &start, &out_of_range)
               ? start
               : INT64_MIN;
}

/* A cluster's watermark moves only at checkpoints. A row that comes straight from a source also
 * meets that of its own member, as far as the other members have got. */
int64_t window_sender_us(const struct window *window, uint64_t order)
{
    struct clocks own = window->config.clocks;
    own.shared_us = NULL;
    if (window->stage.follows_stage)
        return NO_WATERMARK;
    int64_t watermark_us = clocks_watermark(&own, &order);
    return MIN(watermark_us, window->stage.time.others_us);
}

static int64_t watermark_met(const struct window *window, const struct window_row *row)
{
    int64_t watermark_us = clocks_watermark(&window->config.clocks, &row->order);
    if (!window->config.is_in_cluster)
        return watermark_us;
    int64_t sender_us = row->origin ? window_sender_us(window, row->order) : row->sender_us;
    return MAX(watermark_us, sender_us);
}

static void describe_position(const struct window *window, const struct window_row *row,
                              struct buffer *out)
{
    bool is_date = window->time_type.id == TYPE_DATE && time_is_finite(row->time);
    struct value time = {.integer = is_date ? row->time / MICROS_PER_DAY : row->time};
    buffer_put_string(out, window->plan->kind == WINDOW_SESSION ? "time " : "window ");
    if (row->is_null)
        buffer_put_string(out, "NULL");
    else
        value_format(window->time_type.id, &time, out);
}

static const char *reason_of(const struct window *window, const struct window_row *row)
{
    if (!time_is_finite(row->time))
        return row->is_retraction ? "the deleted row has no finite event time, so it had no window"
                                  : "the row has no finite event time, so it has no window";
    if (window->plan->kind == WINDOW_SESSION)
        return row->is_retraction ? "late deletion: the watermark had passed the row's time"
                                  : "late row: the watermark had passed its time";
    return row->is_retraction ? "late deletion: the watermark had passed the row's window"
                              : "late row: the watermark had passed its window";
}

static bool refuse(struct visit *visit, const struct window_row *row)
{
    const struct window *window = visit->window;
    struct lane *lane = visit->lane;
    arena_reset(&lane->brief);
    struct value **columns = batch_columns(&lane->brief, window->record.count, 1);
    if (!columns)
        return FAIL_MEMORY(visit->error);
    struct reader packed = reader_of(row->record);
    for (size_t c = 0; c < window->record.count; c++)
        value_unpack(window->record.columns[c].type.id, &packed, columns[c]);
    buffer_clear(&lane->image);
    buffer_clear(&lane->value);
    describe_position(window, row, &lane->image);
    /* Another member's source may declare other columns. */
    if (reader_finished(&packed))
        output_json_object(window->record, columns, 0, &lane->value);
    lane_add_refusal(lane, &(struct refusal){window->config.relation, buffer_slice(&lane->image),
                                             slice_of(reason_of(window, row)),
                                             buffer_slice(&lane->value), true});
    return buffer_check(&lane->image, visit->error) && buffer_check(&lane->value, visit->error);
}

static int compare_orders(const void *left, const void *right)
{
    return COMPARE((*(struct window_row *const *)left)->order,
                   (*(struct window_row *const *)right)->order);
}

bool window_admit(struct visit *visit, struct item *first)
{
    const struct window *window = visit->window;
    struct buffer *list = &visit->own->rows;
    buffer_clear(list);
    for (struct item *item = first; item; item = item->next)
        buffer_put_pointer(list, item_payload(item));
    TRY(buffer_check(list, visit->error));
    if (!window->plan->closes)
        return true;

    struct window_row **rows = BUFFER_ITEMS(list, struct window_row *);
    size_t count = BUFFER_COUNT(list, struct window_row *);
    size_t kept = 0;
    int64_t late_below = visit->place->closed_below;
    if (window->can_retract)
        qsort(rows, count, sizeof(struct window_row *), compare_orders);
    for (size_t i = 0; i < count; i++) {
        const struct window_row *row = rows[i];
        bool is_finite = time_is_finite(row->time);
        int64_t watermark_us = watermark_met(window, row);
        /* Most rows are in a window that starts after the watermark, which needs no ruler. */
        if (is_finite && row->time >= late_below &&
            ((int128)row->time - UNIX_TO_TIMESTAMP_MICROS >= watermark_us ||
             row->time >= window_first_open(visit->own, watermark_us))) {
            rows[kept++] = rows[i];
            continue;
        }
        TRY(refuse(visit, row));
        /* The retraction of a row that was refused must be refused too. */
        if (is_finite && window->can_retract) {
            late_below = MAX(late_below, row->time + 1);
            TRY(visit_close_until(visit, row->time));
        }
    }
    list->size = kept * sizeof(struct window_row *);
    return true;
}
