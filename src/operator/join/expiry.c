/* A side's list is an ordered set, named by the side's number (1 byte). An item is a time, as 8
 * bytes that sort, and a key. Under the empty key are the two watermarks that were relied on
 * (signed varints). */
#include "operator/join/expiry.h"

#include "operator/ordered_set.h"

#define ROWS_PER_TURN ((size_t)256)
/* About the memory that changing a key's rows and its place in the list takes. */
#define TURN_COST_BYTES ((size_t)256)

static struct ordered_set list_of(const struct joiner *joiner, size_t side)
{
    arena_reset(&joiner->lane->brief);
    return (struct ordered_set){joiner->shard,
                                joiner_space(joiner, JOIN_EXPIRY_SPACE),
                                {side == SIDE_LEFT ? "\0" : "\1", 1},
                                &joiner->lane->brief};
}

static struct state_key watermarks_key(const struct joiner *joiner)
{
    return state_key_of(joiner_space(joiner, JOIN_EXPIRY_SPACE), slice_of(""));
}

static struct join_shard *shard_of_joiner(const struct joiner *joiner)
{
    return &joiner->join->shards[joiner->shard->number];
}

static bool find_oldest(const struct joiner *joiner, size_t side, struct slice *item)
{
    struct ordered_set list = list_of(joiner, side);
    TRY(ordered_set_end(&list, SET_FIRST, item, joiner->error));
    shard_of_joiner(joiner)->oldest_us[side] = item->data ? item_time_us(*item) : INT64_MAX;
    return true;
}

bool expiry_open(const struct joiner *joiner)
{
    struct state_key key = watermarks_key(joiner);
    struct slice value;
    TRY(shard_get(joiner->shard, &key, &value, joiner->error));
    struct reader reader = reader_of(value);
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        struct slice item;
        shard_of_joiner(joiner)->relied_on_us[side] =
            value.data ? reader_signed(&reader) : NO_WATERMARK;
        TRY(find_oldest(joiner, side, &item));
    }
    return reader_finished(&reader) || fail_undecodable(joiner->error);
}

static bool save_watermarks(const struct joiner *joiner)
{
    const int64_t *relied_on_us = shard_of_joiner(joiner)->relied_on_us;
    struct state_key key = watermarks_key(joiner);
    char bytes[SIDE_COUNT * VARINT_MAX_BYTES];
    char *end = varint_write(varint_write(bytes, zigzag(relied_on_us[SIDE_LEFT])),
                             zigzag(relied_on_us[SIDE_RIGHT]));
    return shard_put(joiner->shard, &key, (struct slice){bytes, (size_t)(end - bytes)},
                     joiner->error);
}

static bool change_list(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                        int count)
{
    if (rows->sides[side].listed_us == INT64_MAX)
        return true;
    struct ordered_set list = list_of(joiner, side);
    struct buffer *item = &joiner->own->bytes;
    buffer_clear(item);
    buffer_put_u64(item, sortable_time(rows->sides[side].listed_us));
    buffer_put_slice(item, rows->key.bytes);
    return buffer_check(item, joiner->error) &&
           ordered_set_add(&list, buffer_slice(item), count, joiner->error);
}

static bool move_in_list(const struct joiner *joiner, struct key_rows *rows, size_t side,
                         int64_t time_us)
{
    TRY(change_list(joiner, rows, side, -1));
    rows->sides[side].listed_us = time_us;
    rows->is_changed = true;
    return change_list(joiner, rows, side, 1);
}

bool expiry_list(const struct joiner *joiner, struct key_rows *rows, size_t side, int64_t time_us)
{
    int64_t *oldest_us = &shard_of_joiner(joiner)->oldest_us[side];
    *oldest_us = MIN(*oldest_us, time_us);
    return time_us >= rows->sides[side].listed_us || move_in_list(joiner, rows, side, time_us);
}

int64_t expiry_horizon_us(const struct join *join, size_t side)
{
    return time_plus(clocks_watermark(&join->sides[!side].clocks, NULL),
                     -join->sides[side].latest_us);
}

static bool forget_matches(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                           struct slice item)
{
    int64_t matches;
    TRY(key_rows_count_matches(joiner, rows, side, (struct delta){.item = item}, &matches));
    return key_rows_count_matches(joiner, rows, side,
                                  (struct delta){.item = item, .count = -matches}, &matches);
}

static bool free_rows(const struct joiner *joiner, struct slice key, size_t side,
                      int64_t horizon_us)
{
    struct key_rows rows;
    TRY(key_rows_load(joiner, state_key_of(joiner_space(joiner, JOIN_KEYS_SPACE), key), &rows));
    TRY(rows.sides[side].listed_us < horizon_us || fail_undecodable(joiner->error));
    struct row_scan scan = {.rows = &rows, .side = side};
    struct delta gone[ROWS_PER_TURN];
    size_t count = 0;
    for (;;) {
        TRY(row_scan_next(joiner, &scan));
        if (!scan.item.data || item_time_us(scan.item) >= horizon_us || count == ROWS_PER_TURN ||
            (count && joiner_is_spent(joiner)))
            break;
        gone[count++] = (struct delta){.item = scan.item, .count = -scan.copies};
        TRY(!joiner->join->sides[side].counts_matches ||
            forget_matches(joiner, &rows, side, scan.item));
    }
    joiner->own->spent_bytes += TURN_COST_BYTES;
    return key_rows_add(joiner, &rows, side, gone, count) &&
           move_in_list(joiner, &rows, side,
                        scan.item.data ? item_time_us(scan.item) : INT64_MAX) &&
           key_rows_save(joiner, &rows);
}

static bool expire_side(const struct joiner *joiner, size_t side)
{
    struct join_shard *shard = shard_of_joiner(joiner);
    int64_t horizon_us = expiry_horizon_us(joiner->join, side);
    if (shard->oldest_us[side] >= horizon_us)
        return true;
    int64_t watermark_us = clocks_watermark(&joiner->join->sides[!side].clocks, NULL);
    shard->relied_on_us[!side] = MAX(shard->relied_on_us[!side], watermark_us);
    for (;;) {
        struct slice item;
        TRY(find_oldest(joiner, side, &item));
        if (shard->oldest_us[side] >= horizon_us || joiner_is_spent(joiner))
            return save_watermarks(joiner);
        arena_reset(&joiner->lane->work);
        struct slice key = {item.data + TIME_BYTES, item.size - TIME_BYTES};
        TRY(joiner_keep(joiner, &key) && free_rows(joiner, key, side, horizon_us));
    }
}

bool expiry_work(const struct joiner *joiner)
{
    return joiner_is_spent(joiner) ||
           (expire_side(joiner, SIDE_LEFT) && expire_side(joiner, SIDE_RIGHT));
}

/* The columns that the join has of it, as a JSON object. */
static void describe_row(const struct joiner *joiner, size_t index, struct buffer *out)
{
    const struct join_side *side = &joiner->join->sides[index];
    buffer_put_byte(out, '{');
    for (size_t i = 0; i < side->known.count; i++) {
        size_t c = side->known.columns[i];
        const struct column *column = &side->layout.schema.columns[c];
        buffer_put_string(out, i ? ", " : "");
        value_format_json(TYPE_TEXT, &(struct value){.bytes = slice_of(column->name)}, out);
        buffer_put_string(out, ": ");
        value_format_json(column->type.id, joiner->own->row_columns[side->first_column + c], out);
    }
    buffer_put_byte(out, '}');
}

bool expiry_reject_if_late(const struct joiner *joiner, struct slice key,
                           const struct arrival *arrival, bool *is_late)
{
    const struct join *join = joiner->join;
    size_t side = arrival->port;
    struct slice item = arrival_image(arrival);
    int64_t watermark_us = clocks_watermark(&join->sides[side].clocks, &arrival->order);
    *is_late = item_time_us(item) < MAX(watermark_us, shard_of_joiner(joiner)->relied_on_us[side]);
    if (!*is_late)
        return true;
    struct buffer *record = &joiner->own->bytes;
    struct error reason;
    TRY(joiner_read_item(joiner, side, key, item, joiner->own->row_columns, 0));
    buffer_clear(record);
    describe_row(joiner, side, record);
    error_set(&reason, ERROR_DATA, "late for the join in \"%s\": the watermark has passed \"%s\"",
              join->relation->name,
              join->sides[side].layout.schema.columns[join->sides[side].time_column].name);
    lane_add_refusal(joiner->lane,
                     &(struct refusal){join->relation, slice_of("a late row"),
                                       slice_of(reason.message), buffer_slice(record), true});
    return buffer_check(record, joiner->error);
}
