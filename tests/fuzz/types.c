#include "types.h"

#include "fuzz.h"
#include "value/text.h"

static struct column columns[] = {
    {.name = "bool", .type = {.id = TYPE_BOOLEAN}},
    {.name = "int2", .type = {.id = TYPE_SMALLINT}},
    {.name = "int4", .type = {.id = TYPE_INTEGER}},
    {.name = "int8", .type = {.id = TYPE_BIGINT}},
    {.name = "float4", .type = {.id = TYPE_REAL}},
    {.name = "float8", .type = {.id = TYPE_DOUBLE}},
    {.name = "numeric", .type = {.id = TYPE_NUMERIC}},
    {.name = "numeric2", .type = {TYPE_NUMERIC, 8, 2, true}},
    {.name = "numeric9", .type = {TYPE_NUMERIC, 38, 9, true}},
    {.name = "text", .type = {.id = TYPE_TEXT}},
    {.name = "text4", .type = {.id = TYPE_VARCHAR, .limit = 4}},
    {.name = "bytea", .type = {.id = TYPE_BYTEA}},
    {.name = "uuid", .type = {.id = TYPE_UUID}},
    {.name = "date", .type = {.id = TYPE_DATE}},
    {.name = "ts", .type = {.id = TYPE_TIMESTAMP}},
    {.name = "ts1", .type = {TYPE_TIMESTAMP, 0, 1, true}},
    {.name = "tz", .type = {.id = TYPE_TIMESTAMPTZ}},
    {.name = "span", .type = {.id = TYPE_INTERVAL}},
    {.name = "jsonb", .type = {.id = TYPE_JSONB}},
};

const struct schema every_type = {columns, COUNT_OF(columns)};

const struct type *type_named(struct slice name)
{
    for (size_t c = 0; c < COUNT_OF(columns); c++) {
        if (slice_equal(slice_of(columns[c].name), name))
            return &columns[c].type;
    }
    return NULL;
}

void check_text_form(struct type type, const struct value *value)
{
    /* PostgreSQL cannot read back the shortest interval either. */
    if (type.id == TYPE_INTERVAL && value->interval.micros == INT64_MIN)
        return;
    struct buffer text = {0}, text_again = {0};
    struct arena arena = {0};
    struct value again;
    struct error error;
    value_format(type.id, value, &text);
    CHECK(text_valid_size(buffer_slice(&text)) == text.size);
    check_done(value_parse(type, buffer_slice(&text), &arena, &again, &error), &error);
    value_format(type.id, &again, &text_again);
    check_same(buffer_slice(&text), buffer_slice(&text_again));
    CHECK(value_compare(type.id, value, &again) == 0);
    buffer_free(&text);
    buffer_free(&text_again);
    arena_free(&arena);
}
