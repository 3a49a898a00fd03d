/* A session is the group whose key has its start. When the start changes, as it does for the later
 * of two sessions that a row bridges, the group moves: by adding its state to the other's or, where
 * calls keep their values or rows can be retracted, row by row. */
#include "operator/window/parts.h"

#include "value/calendar.h"
#include "value/key.h"

#include <stdlib.h>

struct session {
    int64_t start, last; /* the times of its first and last rows; NEVER if there is none */
};

/* The last time at which a row would join one at this time. */
static int64_t reach_of(const struct visit *visit, int64_t time)
{
    return (int64_t)MIN((int128)time + visit->window->plan->gap_us - 1, NEVER - 2);
}

static bool key_of(struct visit *visit, struct slice partition, struct value start,
                   struct slice *key)
{
    struct buffer *bytes = &visit->own->item;
    size_t offset = window_time_offset(visit, partition);
    buffer_clear(bytes);
    buffer_append(bytes, partition.data, offset);
    key_append(visit->window->time_type, &start, bytes);
    buffer_append(bytes, partition.data + offset, partition.size - offset);
    *key = (struct slice){arena_copy(&visit->own->arena, buffer_slice(bytes)), bytes->size};
    return (key->data && !bytes->failed) || FAIL_MEMORY(visit->error);
}

static bool split_key(struct visit *visit, struct slice key, struct slice *partition,
                      int64_t *start)
{
    struct value time;
    struct reader parts = reader_of(key);
    struct slice before = reader_slice(&parts, window_time_offset(visit, key));
    key_read(visit->window->time_type, &parts, &visit->own->arena, &time);
    char *bytes = arena_alloc(&visit->own->arena, key.size);
    if (!bytes)
        return FAIL_MEMORY(visit->error);
    copy_bytes(bytes, before.data, before.size);
    copy_bytes(bytes + before.size, parts.next, reader_left(&parts));
    *partition = (struct slice){bytes, before.size + reader_left(&parts)};
    *start = time.integer;
    return !parts.failed || fail_undecodable(visit->error);
}

static bool touch(struct visit *visit, struct slice partition, struct value start,
                  struct slice *key)
{
    TRY(key_of(visit, partition, start, key));
    buffer_append(&visit->own->touched, key, sizeof *key);
    return true;
}

static bool list_session(struct visit *visit, struct slice partition, struct session session,
                         int count)
{
    char start[TIME_BYTES];
    time_write(session.start, start);
    return list_add_timed(visit, (struct list){LIST_SESSIONS, partition}, session.last,
                          (struct slice){start, sizeof start}, count);
}

/* Notes that a session has come, or with -1 gone, and gives its key. */
static bool note(struct visit *visit, struct slice partition, struct session session, int count,
                 struct slice *key)
{
    return touch(visit, partition, (struct value){.integer = session.start}, key) &&
           list_session(visit, partition, session, count) &&
           list_open(visit, reach_of(visit, session.last), *key, count);
}

/* The first session that has a row at or after the time. */
static bool find(struct visit *visit, struct slice partition, int64_t time, struct session *session)
{
    struct listed found;
    TRY(list_seek(visit, (struct list){LIST_SESSIONS, partition}, time, &visit->own->arena,
                  &found) &&
        (!found.item.data || found.rest.size == TIME_BYTES || fail_undecodable(visit->error)));
    *session = (struct session){found.item.data ? time_read(found.rest.data) : NEVER, found.time};
    return true;
}

static bool drop_group(struct visit *visit, struct slice key)
{
    bool has_more;
    return groups_remove(visit, key) && groups_clear(visit, key, &(size_t){SIZE_MAX}, &has_more);
}

/* Adds a stored row to a session, and finds the next. Both are in the batch's arena, which a full
 * batch empties, so the row goes by way of the lane's `state`. */
static bool add_stored_row(struct visit *visit, struct list rows, int64_t start, struct listed *row)
{
    struct window_lane *own = visit->own;
    struct buffer *held = &visit->lane->state;
    int64_t copies;
    buffer_clear(held);
    buffer_put_slice(held, row->item);
    TRY(buffer_check(held, visit->error) && list_count(visit, rows, row->item, &copies));
    row->item = buffer_slice(held);
    for (; copies > 0; copies--) {
        struct slice image = {held->data + TIME_BYTES, held->size - TIME_BYTES};
        TRY(((image.data = arena_copy(&own->batch, image)) || FAIL_MEMORY(visit->error)) &&
            groups_add(visit, rows.partition, image, &start, 1));
    }
    return list_advance(visit, rows, &own->batch, row);
}

static bool move_rows(struct visit *visit, struct slice partition, struct session from,
                      int64_t start)
{
    struct list rows = {LIST_ROWS, partition};
    struct listed row;
    TRY(list_seek(visit, rows, from.start, &visit->own->batch, &row));
    while (row.time <= from.last)
        TRY(add_stored_row(visit, rows, start, &row));
    return true;
}

static bool move_state(struct visit *visit, struct slice partition, struct slice from,
                       int64_t start)
{
    struct stage *groups = visit->window->groups;
    struct state_key stored = state_key_of(groups->config.space, from);
    struct slice value;
    struct stored_row group;
    struct slice to;
    return key_of(visit, partition, (struct value){.integer = start}, &to) &&
           shard_get(visit->shard, &stored, &value, visit->error) &&
           stored_row_read(value, &group, visit->error) &&
           aggregate_add_state(groups, visit->lane, to, group.state, visit->error);
}

/* The rows are in order, and each is within the gap of the one before. Runs come in order too, so a
 * session that moves has had no row of this step. */
static bool add_run(struct visit *visit, struct slice partition, struct window_row *const *rows,
                    size_t count)
{
    const struct window *window = visit->window;
    struct session merged = {rows[0]->time, rows[count - 1]->time};
    struct slice key;
    for (struct session met;;) {
        TRY(find(visit, partition, rows[0]->time - window->plan->gap_us + 1, &met));
        if (met.start > reach_of(visit, merged.last))
            break;
        merged = (struct session){MIN(merged.start, met.start), MAX(merged.last, met.last)};
        TRY(note(visit, partition, met, -1, &key));
        if (met.start != merged.start)
            TRY((window->keeps_rows ? move_rows(visit, partition, met, merged.start)
                                    : move_state(visit, partition, key, merged.start)) &&
                drop_group(visit, key));
    }
    visit->place->littered += window->keeps_rows ? count : 0;
    for (size_t i = 0; i < count; i++) {
        TRY(groups_add(visit, partition, rows[i]->image, &merged.start, 1));
        TRY(!window->keeps_rows || list_add_timed(visit, (struct list){LIST_ROWS, partition},
                                                  rows[i]->time, rows[i]->image, 1));
    }
    return note(visit, partition, merged, 1, &key);
}

/* As with date_bin, NULL and each infinity make a group of their own. */
static bool add_timeless(struct visit *visit, struct slice partition, const struct window_row *row)
{
    struct slice key;
    return touch(visit, partition, row->is_null ? VALUE_NULL : (struct value){.integer = row->time},
                 &key) &&
           groups_add(visit, partition, row->image, NULL, row->is_retraction ? -1 : 1);
}

/* Insertions first, and then by time. */
static int compare_rows(const void *left, const void *right)
{
    const struct window_row *a = *(struct window_row *const *)left;
    const struct window_row *b = *(struct window_row *const *)right;
    return a->is_retraction != b->is_retraction ? a->is_retraction - b->is_retraction
                                                : COMPARE(a->time, b->time);
}

bool sessions_insert(struct visit *visit, struct slice partition)
{
    struct buffer *list = &visit->own->rows;
    struct window_row **rows = BUFFER_ITEMS(list, struct window_row *);
    size_t count = BUFFER_COUNT(list, struct window_row *);
    size_t first = 0;
    qsort(rows, count, sizeof(struct window_row *), compare_rows);
    for (size_t end = 1; first < count && !rows[first]->is_retraction; first = end++) {
        if (!time_is_finite(rows[first]->time)) {
            TRY(add_timeless(visit, partition, rows[first]));
            continue;
        }
        while (end < count && !rows[end]->is_retraction &&
               rows[end]->time <= reach_of(visit, rows[end - 1]->time))
            end++;
        TRY(add_run(visit, partition, rows + first, end - first));
    }
    list->size = (count - first) * sizeof(struct window_row *);
    memmove(rows, rows + first, list->size);
    return true;
}

/* Makes sessions anew from the rows that are left of one. */
static bool split(struct visit *visit, struct slice partition, struct session whole)
{
    struct list rows = {LIST_ROWS, partition};
    struct listed row;
    struct slice key;
    TRY(note(visit, partition, whole, -1, &key) && drop_group(visit, key) &&
        list_seek(visit, rows, whole.start, &visit->own->batch, &row));
    while (row.time <= whole.last) {
        struct session piece = {row.time, row.time};
        while (row.time <= MIN(whole.last, reach_of(visit, piece.last))) {
            piece.last = row.time;
            TRY(add_stored_row(visit, rows, piece.start, &row));
        }
        TRY(note(visit, partition, piece, 1, &key));
    }
    return true;
}

/* A session keeps its shape if each of the times still has a row, as it has after most updates. */
static bool retract_from(struct visit *visit, struct slice partition, struct session session,
                         struct window_row *const *rows, size_t count)
{
    struct list stored = {LIST_ROWS, partition};
    bool keeps_shape = true;
    for (size_t i = 0; i < count; i++) {
        struct listed next;
        TRY(list_add_timed(visit, stored, rows[i]->time, rows[i]->image, -1) &&
            list_seek(visit, stored, rows[i]->time, &visit->own->arena, &next));
        keeps_shape &= next.time == rows[i]->time;
    }
    if (!keeps_shape)
        return split(visit, partition, session);
    for (size_t i = 0; i < count; i++)
        TRY(groups_add(visit, partition, rows[i]->image, &session.start, -1));
    return touch(visit, partition, (struct value){.integer = session.start}, &(struct slice){0});
}

bool sessions_retract(struct visit *visit, struct slice partition)
{
    struct window_row **rows = BUFFER_ITEMS(&visit->own->rows, struct window_row *);
    size_t count = BUFFER_COUNT(&visit->own->rows, struct window_row *);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        struct session session;
        if (!time_is_finite(rows[first]->time)) {
            TRY(add_timeless(visit, partition, rows[first]));
            continue;
        }
        TRY(find(visit, partition, rows[first]->time, &session) &&
            (session.start <= rows[first]->time || fail_undecodable(visit->error)));
        while (end < count && rows[end]->time <= session.last)
            end++;
        TRY(retract_from(visit, partition, session, rows + first, end - first));
    }
    return true;
}

bool sessions_close(struct visit *visit, int64_t time, struct slice key)
{
    struct slice partition;
    struct session session = {.last = time - visit->window->plan->gap_us + 1};
    return split_key(visit, key, &partition, &session.start) &&
           list_session(visit, partition, session, -1);
}

bool sessions_clear(struct visit *visit, int64_t time, struct slice key, size_t *budget,
                    bool *has_more)
{
    struct list rows = {.kind = LIST_ROWS};
    int64_t start;
    TRY(split_key(visit, key, &rows.partition, &start));
    for (struct arena *arena = &visit->lane->brief;; --*budget) {
        struct listed row;
        int64_t copies;
        arena_reset(arena);
        TRY(list_seek(visit, rows, start, arena, &row));
        *has_more = row.time <= time;
        if (!*has_more || !*budget)
            return true;
        TRY(list_count(visit, rows, row.item, &copies) && list_add(visit, rows, row.item, -copies));
    }
}
