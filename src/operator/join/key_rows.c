/* Under the join key, for each side:
 *
 *   its total count (signed varint), its pages (varint), with a time bound the time at which it is
 *   listed (signed varint), and its sized entries
 *
 * An entry is a sized item and its count (signed varint). A side's name is its number (1 byte) and
 * the key. When a sorted side has too many entries, they move to the ordered set of that name. Any
 * other side only grows, and its entries become the next page, under the name and a varint.
 *
 * A count of matches is a signed varint under the name and the item. */
#include "operator/join/key_rows.h"

#include "operator/ordered_set.h"

/* Each change of a key writes these again. */
#define ENTRIES_MAX_BYTES ((size_t)512)

bool key_rows_load(const struct joiner *joiner, struct state_key key, struct key_rows *rows)
{
    struct slice value;
    TRY(shard_get(joiner->shard, &key, &value, joiner->error));
    struct side_rows none = {.listed_us = INT64_MAX, .entries = slice_of("")};
    *rows = (struct key_rows){key, {none, none}, false};
    if (!value.data)
        return true;
    TRY(joiner_keep(joiner, &value));
    struct reader reader = reader_of(value);
    for (struct side_rows *side = rows->sides; side < rows->sides + SIDE_COUNT; side++) {
        side->total = reader_signed(&reader);
        side->pages = reader_varint(&reader);
        if (joiner->join->is_timed)
            side->listed_us = reader_signed(&reader);
        side->entries = reader_sized(&reader);
    }
    return reader_finished(&reader) || fail_undecodable(joiner->error);
}

bool key_rows_save(const struct joiner *joiner, const struct key_rows *rows)
{
    if (!rows->is_changed)
        return true;
    struct buffer *value = &joiner->own->bytes;
    bool has_rows = false;
    buffer_clear(value);
    for (const struct side_rows *side = rows->sides; side < rows->sides + SIDE_COUNT; side++) {
        has_rows |= side->pages || side->entries.size;
        buffer_put_signed(value, side->total);
        buffer_put_varint(value, side->pages);
        if (joiner->join->is_timed)
            buffer_put_signed(value, side->listed_us);
        buffer_put_sized(value, side->entries);
    }
    return buffer_check(value, joiner->error) &&
           shard_put(joiner->shard, &rows->key, has_rows ? buffer_slice(value) : NO_VALUE,
                     joiner->error);
}

/* The side's name and a suffix. They last until the lane's bytes are used again. */
static bool write_name(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                       struct slice suffix, struct slice *name)
{
    struct buffer *bytes = &joiner->own->bytes;
    buffer_clear(bytes);
    buffer_put_byte(bytes, (int)side);
    buffer_put_slice(bytes, rows->key.bytes);
    buffer_put_slice(bytes, suffix);
    *name = buffer_slice(bytes);
    return buffer_check(bytes, joiner->error);
}

static bool find_page(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                      uint64_t number, struct state_key *key)
{
    char digits[VARINT_MAX_BYTES];
    struct slice suffix = {digits, (size_t)(varint_write(digits, number) - digits)};
    struct slice name;
    TRY(write_name(joiner, rows, side, suffix, &name));
    *key = state_key_of(joiner_space(joiner, JOIN_PAGES_SPACE), name);
    return true;
}

static bool find_set(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                     struct ordered_set *set)
{
    arena_reset(&joiner->lane->brief);
    *set = (struct ordered_set){joiner->shard, joiner_space(joiner, JOIN_PAGES_SPACE),
                                .arena = &joiner->lane->brief};
    return write_name(joiner, rows, side, NO_VALUE, &set->name);
}

/* Changing */

static char *write_entry(char *to, struct slice item, int64_t count)
{
    to = varint_write(to, item.size);
    copy_bytes(to, item.data, item.size);
    return varint_write(to + item.size, zigzag(count));
}

static char *append_entries(char *to, struct slice entries, const struct delta *deltas,
                            size_t count)
{
    to = mempcpy(to, entries.data, entries.size);
    for (size_t i = 0; i < count; i++)
        to = write_entry(to, deltas[i].item, deltas[i].count);
    return to;
}

static char *merge_entries(char *to, struct slice entries, const struct delta *delta, size_t count)
{
    const struct delta *end = delta + count;
    for (struct reader reader = reader_of(entries); reader_left(&reader);) {
        struct slice item = reader_sized(&reader);
        int64_t copies = reader_signed(&reader);
        for (int order; delta < end && (order = slice_compare(delta->item, item)) <= 0; delta++) {
            if (order < 0)
                to = write_entry(to, delta->item, delta->count);
            else
                copies += delta->count;
        }
        if (copies)
            to = write_entry(to, item, copies);
    }
    return append_entries(to, slice_of(""), delta, (size_t)(end - delta));
}

static bool add_to_set(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                       struct slice item, int64_t count)
{
    struct ordered_set set;
    return find_set(joiner, rows, side, &set) && ordered_set_add(&set, item, count, joiner->error);
}

static bool move_to_pages(const struct joiner *joiner, struct key_rows *rows, size_t side)
{
    struct side_rows *own = &rows->sides[side];
    struct slice entries = own->entries;
    own->entries.size = 0;
    own->pages++;
    struct state_key key;
    if (!joiner->join->sides[side].is_sorted)
        return find_page(joiner, rows, side, own->pages - 1, &key) &&
               shard_put(joiner->shard, &key, entries, joiner->error);
    for (struct reader reader = reader_of(entries); reader_left(&reader);) {
        struct slice item = reader_sized(&reader);
        TRY(add_to_set(joiner, rows, side, item, reader_signed(&reader)));
    }
    return true;
}

static bool change_set(const struct joiner *joiner, struct key_rows *rows, size_t side,
                       const struct delta *deltas, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(add_to_set(joiner, rows, side, deltas[i].item, deltas[i].count));
    if (rows->sides[side].total)
        return true;
    struct ordered_set set;
    struct slice first;
    TRY(find_set(joiner, rows, side, &set) &&
        ordered_set_end(&set, SET_FIRST, &first, joiner->error));
    rows->sides[side].pages = first.data != NULL;
    return true;
}

bool key_rows_add(const struct joiner *joiner, struct key_rows *rows, size_t side,
                  const struct delta *deltas, size_t count)
{
    struct side_rows *own = &rows->sides[side];
    bool is_sorted = joiner->join->sides[side].is_sorted;
    size_t most_bytes = own->entries.size;
    for (size_t i = 0; i < count; i++) {
        own->total += deltas[i].count;
        most_bytes += deltas[i].item.size + 2 * VARINT_MAX_BYTES;
    }
    rows->is_changed = true;
    if (is_sorted && own->pages)
        return change_set(joiner, rows, side, deltas, count);
    char *bytes = arena_alloc(&joiner->lane->work, most_bytes);
    if (!bytes)
        return FAIL_MEMORY(joiner->error);
    char *end = (is_sorted ? merge_entries : append_entries)(bytes, own->entries, deltas, count);
    own->entries = (struct slice){bytes, (size_t)(end - bytes)};
    return own->entries.size <= ENTRIES_MAX_BYTES || move_to_pages(joiner, rows, side);
}

bool key_rows_count_matches(const struct joiner *joiner, const struct key_rows *rows, size_t side,
                            struct delta change, int64_t *before)
{
    struct slice name;
    struct slice value;
    TRY(write_name(joiner, rows, side, change.item, &name));
    struct state_key key = state_key_of(joiner_space(joiner, JOIN_MATCHES_SPACE), name);
    TRY(shard_get(joiner->shard, &key, &value, joiner->error));
    joiner->own->spent_bytes += sizeof(struct entry) + name.size;
    struct reader reader = reader_of(value);
    *before = value.data ? reader_signed(&reader) : 0;
    int64_t after = *before + change.count;
    char digits[VARINT_MAX_BYTES];
    value = (struct slice){digits, (size_t)(varint_write(digits, zigzag(after)) - digits)};
    return !change.count || shard_put(joiner->shard, &key, after ? value : NO_VALUE, joiner->error);
}

/* Scanning */

static bool open_page(const struct joiner *joiner, struct row_scan *scan, struct slice entries,
                      bool is_stored)
{
    TRY(!is_stored || joiner_keep(joiner, &entries));
    joiner->own->spent_bytes += is_stored ? 2 * entries.size : 0;
    scan->page = reader_of(entries);
    scan->page_start = entries.data;
    return true;
}

static bool turn_numbered_page(const struct joiner *joiner, struct row_scan *scan)
{
    const struct side_rows *own = &scan->rows->sides[scan->side];
    if (scan->page_start)
        scan->place = (struct row_place){.page = scan->place.page + 1};
    struct slice entries = scan->place.page == own->pages ? own->entries : slice_of("");
    bool is_stored = scan->place.page < own->pages;
    struct state_key key;
    TRY(!is_stored || (find_page(joiner, scan->rows, scan->side, scan->place.page, &key) &&
                       shard_get(joiner->shard, &key, &entries, joiner->error)));
    TRY((entries.data || fail_undecodable(joiner->error)) &&
        open_page(joiner, scan, entries, is_stored));
    reader_slice(&scan->page, scan->place.offset);
    return true;
}

static bool turn_sorted_page(const struct joiner *joiner, struct row_scan *scan)
{
    const struct side_rows *own = &scan->rows->sides[scan->side];
    if (!own->pages)
        return scan->page_start ||
               open_page(joiner, scan, ordered_entries_from(own->entries, scan->place.item), false);
    struct ordered_set set;
    struct slice entries;
    return find_set(joiner, scan->rows, scan->side, &set) &&
           (scan->page_start ? ordered_set_page_after
                             : ordered_set_page)(&set, scan->place.item, &entries, joiner->error) &&
           open_page(joiner, scan, entries, true);
}

bool row_scan_next(const struct joiner *joiner, struct row_scan *scan)
{
    bool is_sorted = joiner->join->sides[scan->side].is_sorted;
    if (!reader_left(&scan->page))
        TRY(is_sorted ? turn_sorted_page(joiner, scan) : turn_numbered_page(joiner, scan));
    scan->item = NO_VALUE;
    if (reader_left(&scan->page)) {
        scan->place.offset = (uint64_t)(scan->page.next - scan->page_start);
        scan->place.item = scan->item = reader_sized(&scan->page);
        scan->copies = reader_signed(&scan->page);
    }
    return !scan->page.failed || fail_undecodable(joiner->error);
}
