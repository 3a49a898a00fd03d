#include "table/layout.h"

#include "store/envelope.h"
#include "value/key.h"
#include "value/pack.h"

enum stored_kind {
    STORED_NOTHING,
    STORED_ROW,
    STORED_FAULT,
    STORED_KINDS = 4
};

bool relation_is_stored(const struct relation *relation)
{
    return relation->kind == RELATION_SOURCE
               ? relation->is_changing || relation->is_mirrored
               : relation->kind != RELATION_VIEW && relation->kind != RELATION_SINK;
}

static bool allocate(struct layout *layout, struct arena *arena, struct error *error)
{
    layout->key = ARENA_NEW(arena, struct key_part, layout->key_count);
    layout->read_from_key = ARENA_NEW(arena, bool, layout->schema.count);
    return (layout->key && layout->read_from_key) || FAIL_MEMORY(error);
}

static void set_part(struct layout *layout, size_t part, struct type type, size_t column)
{
    layout->key[part] = (struct key_part){type, column};
    if (column != NO_COLUMN && !type_is_loose(type))
        layout->read_from_key[column] = true;
}

static bool key_by_columns(struct layout *layout, const size_t *columns, size_t count,
                           struct arena *arena, struct error *error)
{
    layout->key_count = count;
    TRY(allocate(layout, arena, error));
    for (size_t part = 0; part < count; part++)
        set_part(layout, part, layout->schema.columns[columns[part]].type, columns[part]);
    return true;
}

bool layout_of_plan(const struct plan *plan, struct arena *arena, struct layout *layout,
                    struct error *error)
{
    *layout = (struct layout){.shape = TABLE_KEYED, .schema = plan->schema};
    if (plan->kind == PLAN_AGGREGATE) {
        layout->key_count = plan->aggregate.key_count;
        TRY(allocate(layout, arena, error));
        for (size_t part = 0; part < layout->key_count; part++)
            set_part(layout, part, plan->inputs[0]->schema.columns[part].type,
                     plan->key ? plan->key[part] : NO_COLUMN);
        return true;
    }
    if (plan->changing && plan->key)
        return key_by_columns(layout, plan->key, plan->key_count, arena, error);
    layout->shape = plan->changing ? TABLE_BAG : TABLE_APPEND;
    return allocate(layout, arena, error);
}

static bool layout_of_table(const struct relation *table, struct arena *arena,
                            struct layout *layout, struct error *error)
{
    layout->partition_columns = table->stored.partition_columns;
    layout->partition_count = table->stored.partition_count;
    for (size_t column = 0; column < table->schema.count; column++)
        layout->mark_count += table->stored.rules[column].aggregate == COLUMN_FIRST_VALUE;
    if (table->key)
        return key_by_columns(layout, table->key, table->key_count, arena, error);
    layout->shape = table->plan && table->plan->changing ? TABLE_BAG : TABLE_APPEND;
    return allocate(layout, arena, error);
}

bool layout_of_rows(const struct relation *relation, struct arena *arena, struct layout *layout,
                    struct error *error)
{
    *layout = (struct layout){.shape = relation->key ? TABLE_KEYED : TABLE_BAG,
                              .schema = relation->schema,
                              .may_gain_columns = relation->is_mirrored && relation->key};
    return key_by_columns(layout, relation->key, relation->key_count, arena, error);
}

bool layout_of_relation(const struct relation *relation, struct arena *arena, struct layout *layout,
                        struct error *error)
{
    assert(relation_is_stored(relation));
    if (relation->kind == RELATION_MATERIALIZED_VIEW)
        return layout_of_plan(relation->plan, arena, layout, error);
    *layout = (struct layout){.shape = TABLE_KEYED, .schema = relation->schema};
    if (relation->kind == RELATION_TABLE)
        return layout_of_table(relation, arena, layout, error);
    if (relation->kind == RELATION_HANDLER) {
        layout->shape = TABLE_APPEND;
        return allocate(layout, arena, error);
    }
    if (relation->kind == RELATION_SOURCE)
        return layout_of_rows(relation, arena, layout, error);

    /* A reject is known by its source, and its number among that source's. */
    layout->key_count = 2;
    TRY(allocate(layout, arena, error));
    set_part(layout, 0, type_of(TYPE_TEXT), 0);
    set_part(layout, 1, type_of(TYPE_BIGINT), NO_COLUMN);
    return true;
}

bool layout_of_handler_input(const struct relation *table, struct arena *arena,
                             struct layout *layout, struct error *error)
{
    *layout = (struct layout){.shape = TABLE_KEYED, .schema = table->plan->schema};
    return key_by_columns(layout, table->handler.key, table->handler.key_count, arena, error);
}

void layout_describe_key(const struct layout *layout, struct value *const *row, struct buffer *out)
{
    buffer_put_string(out, "key (");
    for (size_t part = 0; part < layout->key_count; part++) {
        const struct value *value = row[layout->key[part].column];
        buffer_put_string(out, part ? ", " : "");
        if (value->is_null)
            buffer_put_string(out, type_is_loose(layout->key[part].type) ? "..." : "NULL");
        else
            value_format(layout->key[part].type.id, value, out);
    }
    buffer_put_string(out, ")");
}

void layout_write_key(const struct layout *layout, struct value *const *columns, size_t row,
                      struct buffer *out)
{
    for (const struct key_part *part = layout->key; part < layout->key + layout->key_count; part++)
        key_append(part->type, &columns[part->column][row], out);
}

void layout_write_image(const struct layout *layout, struct value *const *columns, size_t row,
                        struct buffer *out)
{
    for (size_t column = 0; column < layout->schema.count; column++) {
        if (!layout->read_from_key[column])
            value_pack(layout->schema.columns[column].type.id, &columns[column][row], out);
    }
}

void layout_write_number(uint64_t number, struct buffer *out)
{
    key_append(type_of(TYPE_BIGINT), &(struct value){.integer = (int64_t)number}, out);
}

bool layout_read_key(const struct layout *layout, struct slice key, struct arena *arena,
                     struct value *const *columns, size_t row, struct error *error)
{
    struct reader parts = reader_of(key);
    for (const struct key_part *part = layout->key; part < layout->key + layout->key_count;
         part++) {
        struct value unused;
        key_read(part->type, &parts, arena,
                 part->column == NO_COLUMN ? &unused : &columns[part->column][row]);
    }
    return !parts.failed || fail_undecodable(error);
}

bool layout_read_row(const struct layout *layout, struct slice key, struct slice image,
                     struct arena *arena, struct value *const *columns, size_t row,
                     struct error *error)
{
    TRY(layout_read_key(layout, key, arena, columns, row, error));
    struct reader packed = reader_of(layout->shape == TABLE_BAG ? key : image);
    for (size_t column = 0; column < layout->schema.count; column++) {
        if (layout->read_from_key[column])
            continue;
        if (layout->may_gain_columns && !reader_left(&packed))
            columns[column][row] = VALUE_NULL;
        else
            value_unpack(layout->schema.columns[column].type.id, &packed, &columns[column][row]);
    }
    return (!packed.failed && reader_left(&packed) <= layout->mark_count) ||
           fail_undecodable(error);
}

bool stored_row_read(struct slice value, struct stored_row *row, struct error *error)
{
    *row = (struct stored_row){0};
    if (!value.data)
        return true;
    struct reader reader = reader_of(value);
    uint64_t head = reader_varint(&reader);
    struct slice bytes = reader_slice(&reader, head / STORED_KINDS);
    if (head % STORED_KINDS == STORED_ROW)
        row->image = bytes;
    else if (head % STORED_KINDS == STORED_FAULT)
        row->fault = bytes;
    row->state = reader_slice(&reader, reader_left(&reader));
    return !reader.failed || fail_undecodable(error);
}

void stored_row_begin(const struct stored_row *row, struct buffer *out)
{
    enum stored_kind kind = row->image.data   ? STORED_ROW
                            : row->fault.data ? STORED_FAULT
                                              : STORED_NOTHING;
    struct slice bytes = row->image.data ? row->image : row->fault;
    buffer_put_varint(out, bytes.size * STORED_KINDS + kind);
    buffer_put_slice(out, bytes);
}

bool fail_undecodable(struct error *error)
{
    return FAIL_DAMAGED(error, "the state directory", "a stored value cannot be decoded");
}
