/* A key's state is empty, unless the merger counts rows. Then it is that count, and each exact sum.
 */
#include "operator/merged_row.h"

#include "operator/terms.h"
#include "value/batch.h"
#include "value/text.h"

/* A list or a bitmap is opened once, however many rows are added to it. */
struct merged_column {
    struct value next; /* what the value becomes, if the whole row can be merged */
    bool is_open;
    struct buffer list;
    struct bitmap bitmap;
    struct term exact;
};

static const struct function *find_operator(const char *symbol, enum type_id type)
{
    const struct function *function = type == TYPE_INTERVAL ? time_functions : arithmetic_functions;
    while (strcmp(function->name, symbol) != 0 || function->parameters[0] != type ||
           function->parameters[1] != type)
        function++;
    return function;
}

static bool can_be_retracted(const struct relation *table, size_t column)
{
    for (size_t i = 0; table->plan && i < table->plan->input_count; i++) {
        if (table->plan->inputs[i]->changing && table->stored.inserts[i].listed[column])
            return true;
    }
    return false;
}

bool merger_init(struct merger *merger, const struct relation *table, const struct layout *layout,
                 struct arena *arena, struct error *error)
{
    bool aggregates = table->stored.engine == MERGE_AGGREGATION;
    *merger = (struct merger){layout, ARENA_NEW(arena, struct column_merger, table->schema.count),
                              ARENA_NEW(arena, bool, table->schema.count),
                              aggregates && table->plan && table->plan->changing};
    if (!merger->columns || !merger->in_key)
        return FAIL_MEMORY(error);
    for (size_t c = 0, marks = 0; c < table->schema.count; c++) {
        struct column_merger *column = &merger->columns[c];
        merger->in_key[c] = relation_has_in_key(table, c);
        column->aggregate = aggregates ? table->stored.rules[c].aggregate : COLUMN_LAST_VALUE;
        column->delimiter = table->stored.rules[c].delimiter;
        column->type = table->schema.columns[c].type;
        if (column->aggregate == COLUMN_FIRST_VALUE)
            column->mark = marks++;
        if (column->aggregate == COLUMN_SUM || column->aggregate == COLUMN_PRODUCT)
            column->operation =
                find_operator(column->aggregate == COLUMN_SUM ? "+" : "*", column->type.id);
        struct type result =
            type_of(type_is_integer(column->type.id) ? TYPE_BIGINT : column->type.id);
        if (column->aggregate == COLUMN_SUM && can_be_retracted(table, c))
            column->exact = (struct accumulator){&summing_accumulator, AGGREGATE_SUM, column->type,
                                                 result, false};
    }
    return true;
}

static size_t width_of(const struct merged_row *row)
{
    return row->merger->layout->schema.count;
}

bool merged_row_init(struct merged_row *row, const struct merger *merger, struct arena *arena,
                     struct error *error)
{
    *row = (struct merged_row){.merger = merger, .arena = arena};
    row->values = batch_columns(arena, width_of(row), 1);
    row->columns = ARENA_NEW(arena, struct merged_column, width_of(row));
    row->marks = arena_alloc(arena, merger->layout->mark_count);
    return (row->values && row->columns && row->marks) || FAIL_MEMORY(error);
}

void merged_row_close(struct merged_row *row)
{
    for (struct merged_column *column = row->columns; column < row->columns + width_of(row);
         column++) {
        if (column->is_open) {
            buffer_free(&column->list);
            bitmap_free(&column->bitmap);
        }
        column->is_open = false;
        column->exact = (struct term){0};
    }
}

void merged_row_clear(struct merged_row *row)
{
    merged_row_close(row);
    for (size_t c = 0; c < width_of(row); c++)
        *row->values[c] = VALUE_NULL;
    memset(row->marks, 0, row->merger->layout->mark_count);
    row->exists = false;
    row->rows = 0;
}

bool merged_row_load(struct merged_row *row, struct slice key, const struct stored_row *stored,
                     struct error *error)
{
    const struct layout *layout = row->merger->layout;
    merged_row_clear(row);
    if (!stored->image.data)
        return true;
    row->exists = true;
    TRY(layout_read_row(layout, key, stored->image, row->arena, row->values, 0, error));
    memcpy(row->marks, stored->image.data + stored->image.size - layout->mark_count,
           layout->mark_count);
    struct reader state = reader_of(stored->state);
    row->rows = row->merger->counts_rows ? reader_signed(&state) : 0;
    for (size_t c = 0; c < width_of(row); c++) {
        if (row->merger->columns[c].exact.type &&
            !terms_load(&row->columns[c].exact, &state, row->arena))
            return FAIL_MEMORY(error);
    }
    return reader_finished(&state) || fail_undecodable(error);
}

static bool fail_in_column(const struct merged_row *row, size_t column, struct error *error)
{
    return error->kind == ERROR_DATA &&
           FAIL_AT(error, "column \"%s\"", row->merger->layout->schema.columns[column].name);
}

static bool close_value(struct merged_row *row, size_t c, struct error *error)
{
    const struct column_merger *merger = &row->merger->columns[c];
    struct merged_column *column = &row->columns[c];
    struct value *value = row->values[c];
    if (merger->exact.type) {
        struct value sum;
        TRY(summing_accumulator.finish(&merger->exact, &column->exact, &sum, error));
        *value = sum;
        return sum.is_null ||
               value_cast(merger->exact.result.id, merger->type, &sum, row->arena, value, error);
    }
    if (column->is_open && merger->aggregate != COLUMN_LISTAGG)
        return bitmap_write(&column->bitmap, row->arena, &value->bytes, error);
    return true;
}

bool merged_row_save(struct merged_row *row, struct buffer *image, struct buffer *state,
                     struct error *error)
{
    if (row->merger->counts_rows)
        buffer_put_signed(state, row->rows);
    for (size_t c = 0; c < width_of(row); c++) {
        TRY(close_value(row, c, error) || fail_in_column(row, c, error));
        if (row->merger->columns[c].exact.type)
            terms_save(&row->columns[c].exact, state);
    }
    layout_write_image(row->merger->layout, row->values, 0, image);
    buffer_append(image, row->marks, row->merger->layout->mark_count);
    return true;
}

static bool compute(const struct column_merger *merger, const struct value *old,
                    const struct value *added, struct arena *arena, struct value *result,
                    struct error *error)
{
    enum type_id types[] = {merger->type.id, merger->type.id};
    struct value arguments[] = {*old, *added};
    struct value exact = {0};
    struct call call = {merger->operation, 2, types, arena, error, NULL, NULL};
    return merger->operation->run(&call, arguments, &exact) &&
           value_cast(merger->type.id, merger->type, &exact, arena, result, error);
}

static bool check_list(const struct column_merger *merger, struct slice list, struct slice added,
                       struct error *error)
{
    size_t size = list.size + merger->delimiter.size + added.size;
    if (size > VALUE_MAX_BYTES)
        return FAIL(error, ERROR_DATA, "the list is longer than %zu bytes", VALUE_MAX_BYTES);
    size_t limit = (size_t)merger->type.limit;
    return !limit || size <= limit ||
           text_length(list) + text_length(merger->delimiter) + text_length(added) <= limit ||
           FAIL(error, ERROR_DATA, "value too long for type character varying(%zu)", limit);
}

static enum bitmap_width width_for(enum column_aggregate aggregate)
{
    return aggregate == COLUMN_RBM64 ? BITMAP_64 : BITMAP_32;
}

static bool takes_added(const struct column_merger *merger, const struct value *old,
                        const struct value *added)
{
    switch (merger->aggregate) {
    case COLUMN_LAST_VALUE_IGNORE_NULLS:
        return true;
    case COLUMN_MIN:
    case COLUMN_BOOL_AND:
        return value_compare(merger->type.id, added, old) <= 0;
    case COLUMN_MAX:
    case COLUMN_BOOL_OR:
        return value_compare(merger->type.id, added, old) >= 0;
    default:
        return false;
    }
}

/* Does all that can be refused, and changes nothing but the column's `next`. */
static bool prepare(struct merged_row *row, size_t c, const struct value *added,
                    struct error *error)
{
    const struct column_merger *merger = &row->merger->columns[c];
    const struct value *old = row->values[c];
    struct value *next = &row->columns[c].next;
    uint64_t members;
    if (row->merger->in_key[c] || merger->aggregate == COLUMN_LAST_VALUE)
        *next = *added;
    else if (merger->aggregate == COLUMN_FIRST_VALUE)
        *next = row->marks[merger->mark] ? *old : *added;
    else
        *next =
            old->is_null || (!added->is_null && takes_added(merger, old, added)) ? *added : *old;

    if (added->is_null || merger->exact.type)
        return true;
    if (merger->aggregate == COLUMN_RBM32 || merger->aggregate == COLUMN_RBM64)
        return bitmap_count(width_for(merger->aggregate), added->bytes, &members, error);
    if (merger->aggregate == COLUMN_LISTAGG && !old->is_null)
        return check_list(merger, old->bytes, added->bytes, error);
    return !merger->operation || old->is_null ||
           compute(merger, old, added, row->arena, next, error);
}

static bool extend_list(struct merged_column *column, struct slice delimiter, struct value *value,
                        struct slice added, struct error *error)
{
    if (!column->is_open)
        buffer_put_slice(&column->list, value->bytes);
    column->is_open = true;
    buffer_put_slice(&column->list, delimiter);
    buffer_put_slice(&column->list, added);
    value->bytes = buffer_slice(&column->list);
    return buffer_check(&column->list, error);
}

static bool commit(struct merged_row *row, size_t c, const struct value *added, struct error *error)
{
    const struct column_merger *merger = &row->merger->columns[c];
    struct merged_column *column = &row->columns[c];
    struct value *value = row->values[c];
    bool had_value = !value->is_null;
    *value = column->next;
    if (merger->aggregate == COLUMN_FIRST_VALUE)
        row->marks[merger->mark] = 1;
    if (added->is_null)
        return true;
    if (merger->exact.type)
        return summing_accumulator.add(&merger->exact, &column->exact, added, 1, row->arena) ||
               FAIL_MEMORY(error);
    if (merger->aggregate == COLUMN_LISTAGG && had_value)
        return extend_list(column, merger->delimiter, value, added->bytes, error);
    if (merger->aggregate != COLUMN_RBM32 && merger->aggregate != COLUMN_RBM64)
        return true;
    bool needs_old = had_value && !column->is_open;
    column->is_open = true;
    column->bitmap.width = width_for(merger->aggregate);
    return (!needs_old || bitmap_add_all(&column->bitmap, value->bytes, error)) &&
           bitmap_add_all(&column->bitmap, added->bytes, error);
}

bool merged_row_add(struct merged_row *row, struct value *const *values, const bool *listed,
                    struct error *error)
{
    for (size_t c = 0; c < width_of(row); c++)
        TRY(!listed[c] || prepare(row, c, values[c], error) || fail_in_column(row, c, error));
    for (size_t c = 0; c < width_of(row); c++)
        TRY(!listed[c] || commit(row, c, values[c], error));
    row->exists = true;
    row->rows++;
    return true;
}

bool merged_row_retract(struct merged_row *row, struct value *const *values, const bool *listed,
                        struct error *error)
{
    for (size_t c = 0; c < width_of(row); c++) {
        const struct accumulator *exact = &row->merger->columns[c].exact;
        if (listed[c] && exact->type && !values[c]->is_null &&
            !exact->type->add(exact, &row->columns[c].exact, values[c], -1, row->arena))
            return FAIL_MEMORY(error);
    }
    row->rows--;
    return true;
}
