/* A partition's key is the keys of its columns. An entry is:
 *
 *   the ordering of each sort key, the packed columns, and the size of the first part
 *
 * That size is one byte, or else four and then LONG_ORDER. The packed columns break ties. */
#include "operator/rank/ranked_row.h"

#include "table/layout.h"
#include "value/key.h"
#include "value/ordering.h"
#include "value/pack.h"

#define LONG_ORDER 0xff

static struct type type_at(const struct rank_format *format, size_t column)
{
    return format->plan->schema.columns[column].type;
}

bool rank_format_init(struct rank_format *format, const struct plan *plan, struct arena *arena,
                      struct error *error)
{
    size_t width = plan->inputs[0]->schema.count;
    *format = (struct rank_format){plan, ARENA_NEW(arena, size_t, width), 0};
    if (!format->packed)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < width; c++) {
        bool is_in_key = false;
        for (size_t k = 0; k < plan->rank.partition_count; k++)
            is_in_key |= plan->rank.partition[k] == c && !type_is_loose(type_at(format, c));
        if (plan->read[c] && !is_in_key)
            format->packed[format->packed_count++] = c;
    }
    return true;
}

void rank_write_partition(const struct rank_format *format, const struct batch *batch, size_t row,
                          struct buffer *out)
{
    const struct rank_plan *plan = &format->plan->rank;
    for (size_t k = 0; k < plan->partition_count; k++)
        key_append(type_at(format, plan->partition[k]), &batch->columns[plan->partition[k]][row],
                   out);
}

void rank_write_order(const struct rank_format *format, const struct batch *batch, size_t row,
                      struct buffer *out)
{
    const struct rank_plan *plan = &format->plan->rank;
    for (const struct sort_key *key = plan->order; key < plan->order + plan->order_count; key++)
        ordering_append(type_at(format, key->column), &batch->columns[key->column][row],
                        key->descending, key->nulls_first, out);
}

void rank_write_rest(const struct rank_format *format, const struct batch *batch, size_t row,
                     size_t start, struct buffer *out)
{
    size_t order_size = out->size - start;
    for (size_t i = 0; i < format->packed_count; i++) {
        size_t column = format->packed[i];
        value_pack(type_at(format, column).id, &batch->columns[column][row], out);
    }
    if (order_size >= LONG_ORDER)
        buffer_append(out, &(uint32_t){(uint32_t)order_size}, sizeof(uint32_t));
    buffer_put_byte(out, (int)MIN(order_size, LONG_ORDER));
    out->failed |= out->size > UINT32_MAX;
}

struct slice rank_entry_order(struct slice entry)
{
    size_t size = entry.size ? (uint8_t)entry.data[entry.size - 1] : 0;
    if (size == LONG_ORDER && entry.size > sizeof(uint32_t))
        size = load_u32(entry.data + entry.size - 1 - sizeof(uint32_t));
    return (struct slice){entry.data, MIN(size, entry.size)};
}

struct value **rank_columns(const struct rank_format *format, struct arena *arena,
                            struct error *error)
{
    const struct plan *plan = format->plan;
    struct value **columns = ARENA_NEW(arena, struct value *, plan->schema.count);
    bool ok = columns != NULL;
    for (size_t c = 0; ok && c < plan->schema.count; c++)
        ok = !plan->read[c] || (columns[c] = arena_alloc(arena, BATCH_ROWS * sizeof(struct value)));
    return ok ? columns : FAIL_MEMORY_NULL(error);
}

bool rank_read_row(const struct rank_format *format, const struct ranked_row *ranked,
                   struct arena *arena, struct value *const *columns, size_t row,
                   struct error *error)
{
    const struct plan *plan = format->plan;
    struct reader key = reader_of(ranked->partition);
    for (size_t k = 0; k < plan->rank.partition_count; k++) {
        size_t column = plan->rank.partition[k];
        struct value unread;
        key_read(type_at(format, column), &key, arena,
                 columns[column] ? &columns[column][row] : &unread);
    }
    struct reader packed = reader_of(ranked->entry);
    reader_slice(&packed, rank_entry_order(ranked->entry).size);
    for (size_t i = 0; i < format->packed_count; i++)
        value_unpack(type_at(format, format->packed[i]).id, &packed,
                     &columns[format->packed[i]][row]);
    struct value *const *numbers = columns + plan->inputs[0]->schema.count;
    for (size_t function = 0; function < RANK_FUNCTIONS; function++) {
        if (numbers[function])
            numbers[function][row] = (struct value){.integer = (int64_t)ranked->numbers[function]};
    }
    return (!key.failed && !packed.failed) || fail_undecodable(error);
}

struct rank_span rank_count_off(const struct rank_plan *plan, struct rank_counter *counter,
                                uint64_t copies)
{
    if (!copies || counter->is_spent)
        return (struct rank_span){0};
    uint64_t first = counter->rows + 1;
    if (!counter->is_tied) {
        counter->rank = first;
        counter->dense_rank++;
        counter->is_tied = true;
    }
    counter->rows += copies;
    counter->is_spent =
        counter->rank > plan->last[RANK_RANK] || counter->dense_rank > plan->last[RANK_DENSE_RANK];
    if (counter->is_spent)
        return (struct rank_span){0};
    uint64_t last = MIN(counter->rows, plan->last[RANK_ROW_NUMBER]);
    counter->is_spent = last == plan->last[RANK_ROW_NUMBER];
    struct rank_span span = {
        .rank = counter->rank, .dense_rank = counter->dense_rank, .kept = last + 1 - first};

    uint64_t last_matched = 2 * (counter->rank - 1);
    if (plan->matching == RANK_MATCHED)
        last = MIN(last, last_matched);
    else if (plan->matching == RANK_UNMATCHED)
        first = MAX(first, last_matched + 1);
    span.first = MAX(first, plan->first[RANK_ROW_NUMBER]);
    if (span.first <= last && span.rank >= plan->first[RANK_RANK] &&
        span.dense_rank >= plan->first[RANK_DENSE_RANK])
        span.count = last + 1 - span.first;
    return span;
}
