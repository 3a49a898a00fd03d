#include "engine/rank_cursor.h"

#include "engine/sorter.h"
#include "operator/rank/ranked_row.h"
#include "value/pack.h"

#include <stdlib.h>

/* A batch ends early once its rows have this many bytes. */
#define BATCH_MAX_BYTES MIB

/* The columns that are sorted, both bytea. */
enum {
    PARTITION,
    ENTRY,
    SORTED_COLUMNS
};

struct rank_cursor {
    const struct cursor_context *context;
    struct rank_format format;
    struct arena arena, batch_arena;
    struct value **columns;

    struct column sorted_columns[SORTED_COLUMNS];
    struct sort_key sort_keys[SORTED_COLUMNS];
    struct plan sorted_plan;
    struct query_plan sorting;
    struct sorter *sorter;

    struct rank_counter counter;
    struct buffer partition, order; /* of the last row */
};

static bool open_sorter(struct rank_cursor *cursor, struct error *error)
{
    const struct cursor_context *context = cursor->context;
    const struct rank_plan *rank = &cursor->format.plan->rank;
    for (size_t c = 0; c < SORTED_COLUMNS; c++) {
        cursor->sorted_columns[c].type = type_of(TYPE_BYTEA);
        cursor->sort_keys[c].column = c;
    }
    cursor->sorted_plan.schema = (struct schema){cursor->sorted_columns, SORTED_COLUMNS};
    cursor->sorting = (struct query_plan){.plan = &cursor->sorted_plan,
                                          .shown_count = SORTED_COLUMNS,
                                          .order = cursor->sort_keys,
                                          .order_count = SORTED_COLUMNS};
    uint64_t wanted = rank->partition_count ? UINT64_MAX : MAX(rank->last[RANK_ROW_NUMBER], 1);
    cursor->sorter = sorter_create(&cursor->sorting, wanted, context->observer->budget.query,
                                   context->scratch, error);
    return cursor->sorter != NULL;
}

static bool sort_batch(struct rank_cursor *cursor, const struct batch *batch, struct buffer *bytes,
                       struct error *error)
{
    arena_reset(&cursor->batch_arena);
    struct value **columns = batch_columns(&cursor->batch_arena, SORTED_COLUMNS, BATCH_ROWS);
    if (!columns)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        buffer_clear(bytes);
        rank_write_partition(&cursor->format, batch, row, bytes);
        size_t start = bytes->size;
        rank_write_order(&cursor->format, batch, row, bytes);
        rank_write_rest(&cursor->format, batch, row, start, bytes);
        const char *copy = arena_copy(&cursor->batch_arena, buffer_slice(bytes));
        if (!copy || bytes->failed)
            return FAIL_MEMORY(error);
        columns[PARTITION][row] = (struct value){.bytes = {copy, start}};
        columns[ENTRY][row] = (struct value){.bytes = {copy + start, bytes->size - start}};
    }
    return sorter_add(cursor->sorter, &(struct batch){columns, NULL, batch->selected}, error);
}

static bool sort_input(struct rank_cursor *cursor, struct cursor_context *context,
                       struct error *error)
{
    struct cursor *input = cursor_open(cursor->format.plan->inputs[0], context, error);
    struct buffer bytes = {0};
    struct batch batch;
    bool ok = input != NULL;
    while (ok && (ok = cursor_next(input, &batch, error)) && batch.selected.count)
        ok = sort_batch(cursor, &batch, &bytes, error);
    buffer_free(&bytes);
    cursor_close(input);
    return ok && sorter_finish(cursor->sorter, error);
}

struct rank_cursor *rank_cursor_open(const struct plan *plan, struct cursor_context *context,
                                     struct error *error)
{
    struct rank_cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return FAIL_MEMORY_NULL(error);
    cursor->context = context;
    if (rank_format_init(&cursor->format, plan, &cursor->arena, error) &&
        (cursor->columns = rank_columns(&cursor->format, &cursor->arena, error)) &&
        open_sorter(cursor, error) && sort_input(cursor, context, error))
        return cursor;
    rank_cursor_close(cursor);
    return NULL;
}

void rank_cursor_close(struct rank_cursor *cursor)
{
    if (!cursor)
        return;
    sorter_destroy(cursor->sorter);
    buffer_free(&cursor->partition);
    buffer_free(&cursor->order);
    arena_free(&cursor->batch_arena);
    arena_free(&cursor->arena);
    free(cursor);
}

/* Remembers the bytes, and returns whether they were the last ones too. */
static bool repeats(struct buffer *last, struct slice bytes)
{
    if (slice_equal(buffer_slice(last), bytes))
        return true;
    last->size = 0;
    buffer_put_slice(last, bytes);
    return false;
}

/* Adds the row to the batch if it is within the bounds. */
static bool take_row(struct rank_cursor *cursor, struct slice sorted, size_t *count,
                     struct error *error)
{
    struct reader reader = reader_of(sorted);
    struct value partition;
    struct value entry;
    value_unpack(TYPE_BYTEA, &reader, &partition);
    value_unpack(TYPE_BYTEA, &reader, &entry);
    if (!repeats(&cursor->partition, partition.bytes))
        cursor->counter = (struct rank_counter){0};
    cursor->counter.is_tied &= repeats(&cursor->order, rank_entry_order(entry.bytes));
    TRY(buffer_check(&cursor->partition, error) && buffer_check(&cursor->order, error));
    struct rank_span span = rank_count_off(&cursor->format.plan->rank, &cursor->counter, 1);
    if (!span.count)
        return true;
    struct ranked_row row = {
        partition.bytes, entry.bytes, {span.first, span.rank, span.dense_rank}};
    if (!(row.partition.data = arena_copy(&cursor->batch_arena, row.partition)) ||
        !(row.entry.data = arena_copy(&cursor->batch_arena, row.entry)))
        return FAIL_MEMORY(error);
    return rank_read_row(&cursor->format, &row, &cursor->batch_arena, cursor->columns, (*count)++,
                         error);
}

bool rank_cursor_next(struct rank_cursor *cursor, struct batch *batch, struct error *error)
{
    size_t count = 0;
    arena_reset(&cursor->batch_arena);
    for (size_t seen = 0;
         count < BATCH_ROWS && (!count || cursor->batch_arena.used_bytes < BATCH_MAX_BYTES);
         seen++) {
        struct slice sorted;
        TRY((seen % BATCH_ROWS || cursor_check_cancelled(cursor->context, error)) &&
            sorter_next(cursor->sorter, &sorted, error));
        if (!sorted.data)
            break;
        TRY(take_row(cursor, sorted, &count, error));
    }
    *batch = (struct batch){cursor->columns, NULL, selection_first(count)};
    return true;
}
