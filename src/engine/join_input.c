#include "engine/join_input.h"

#include "base/hash.h"
#include "value/key.h"
#include "value/pack.h"

/* Another hash than that of the table in memory, so that a part's keys still spread there. */
#define PART_SEED 1

static const struct plan *plan_of(const struct join_input *input)
{
    return input->join->inputs[input->side];
}

bool join_input_open(struct join_input *input, struct error *error)
{
    input->cursor = cursor_open(plan_of(input), input->context, error);
    return input->cursor != NULL;
}

void join_input_close(struct join_input *input)
{
    cursor_close(input->cursor);
    row_file_close(&input->file);
    buffer_free(&input->key);
    buffer_free(&input->row);
    buffer_free(&input->bytes);
    arena_free(&input->arena);
}

bool join_input_columns(const struct join_input *input, struct arena *arena, struct value **columns,
                        struct error *error)
{
    const struct plan *plan = plan_of(input);
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (plan->read[c] && !(columns[c] = arena_alloc(arena, BATCH_ROWS * sizeof **columns)))
            return FAIL_MEMORY(error);
    }
    return true;
}

void join_input_unpack(const struct join_input *input, struct reader *reader,
                       struct value **columns, size_t row)
{
    const struct plan *plan = plan_of(input);
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (plan->read[c] && reader)
            value_unpack(plan->schema.columns[c].type.id, reader, &columns[c][row]);
        else if (plan->read[c])
            columns[c][row] = VALUE_NULL;
    }
}

bool join_input_next(struct join_input *input, struct batch *batch, struct error *error)
{
    const struct plan *plan = plan_of(input);
    if (!input->is_spilled)
        return cursor_next(input->cursor, batch, error);
    size_t count;
    arena_reset(&input->arena);
    struct value **columns = ARENA_NEW(&input->arena, struct value *, plan->schema.count);
    TRY((columns || FAIL_MEMORY(error)) &&
        join_input_columns(input, &input->arena, columns, error) &&
        row_file_read(&input->file, input->part, input->block++, &input->bytes, &count, error));
    struct reader reader = reader_of(buffer_slice(&input->bytes));
    for (size_t row = 0; row < count; row++)
        join_input_unpack(input, &reader, columns, row);
    *batch = (struct batch){columns, NULL, selection_first(count)};
    return reader_finished(&reader) ||
           FAIL(error, ERROR_IO, "%s has been changed", input->file.file.path);
}

static struct slice contents(const struct buffer *buffer)
{
    return (struct slice){buffer->size ? buffer->data : "", buffer->size};
}

bool join_input_key(struct join_input *input, const struct batch *batch, size_t row,
                    struct slice *key, struct error *error)
{
    const struct join_plan *join = &input->join->join;
    *key = (struct slice){0};
    buffer_clear(&input->key);
    for (size_t k = 0; k < join->key_count; k++) {
        size_t column = join->keys[k].columns[input->side];
        const struct value *value = &batch->columns[column][row];
        if (value->is_null && !join->keys[k].matches_null)
            return true;
        key_append(plan_of(input)->schema.columns[column].type, value, &input->key);
    }
    *key = contents(&input->key);
    return buffer_check(&input->key, error);
}

bool join_input_pack(struct join_input *input, const struct batch *batch, size_t row,
                     struct slice *packed, struct error *error)
{
    const struct plan *plan = plan_of(input);
    buffer_clear(&input->row);
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (plan->read[c])
            value_pack(plan->schema.columns[c].type.id, &batch->columns[c][row], &input->row);
    }
    *packed = contents(&input->row);
    return buffer_check(&input->row, error);
}

size_t join_input_row_bytes(const struct join_input *input, const struct batch *batch, size_t row)
{
    const struct plan *plan = plan_of(input);
    size_t bytes = 0;
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (plan->read[c] && type_has_bytes(plan->schema.columns[c].type.id) &&
            !batch->columns[c][row].is_null)
            bytes += batch->columns[c][row].bytes.size;
    }
    return bytes;
}

bool join_input_spill_row(struct join_input *input, struct slice key, struct slice packed,
                          struct error *error)
{
    struct cursor_context *context = input->context;
    TRY(file_is_open(&input->file.file) ||
        row_file_open(&input->file, context->scratch, context->scratch_stores++, error));
    size_t part = hash_seeded(key.data ? key : packed, PART_SEED) % ROW_FILE_PARTS;
    return row_file_add(&input->file, part, packed, error);
}

bool join_input_spill(struct join_input *input, struct error *error)
{
    for (struct batch batch;;) {
        TRY(join_input_next(input, &batch, error));
        if (!batch.selected.count)
            break;
        for (size_t i = 0; i < batch.selected.count; i++) {
            struct slice key;
            struct slice packed;
            TRY(join_input_key(input, &batch, batch.selected.rows[i], &key, error) &&
                join_input_pack(input, &batch, batch.selected.rows[i], &packed, error) &&
                join_input_spill_row(input, key, packed, error));
        }
    }
    cursor_close(input->cursor);
    input->cursor = NULL;
    input->is_spilled = true;
    return row_file_finish(&input->file, error);
}
