/* The target for values. An input's first line names a type as in types.c, and each further line
 * is read as one. */
#include "fuzz.h"
#include "types.h"
#include "value/bitmap.h"
#include "value/jsonb.h"
#include "value/key.h"
#include "value/option.h"
#include "value/pack.h"
#include "value/text.h"
#include "value/zone_data.h"

#include <stdlib.h>

#define MAX_VALUES 6

static struct slice text_of(enum type_id type, const struct value *value, struct arena *arena)
{
    struct buffer out = {0};
    value_format(type, value, &out);
    struct slice text = {arena_copy(arena, buffer_slice(&out)), out.size};
    buffer_free(&out);
    return text;
}

/* As text, packed, as a key and as JSON. */
static void check_round_trips(struct type type, const struct value *value, struct arena *arena)
{
    struct slice text = text_of(type.id, value, arena);
    struct value again;
    struct error error;
    check_text_form(type, value);

    struct buffer bytes = {0};
    value_pack(type.id, value, &bytes);
    key_append(type, value, &bytes);
    struct reader reader = reader_of(buffer_slice(&bytes));
    value_unpack(type.id, &reader, &again);
    check_same(text, text_of(type.id, &again, arena));
    key_read(type, &reader, arena, &again);
    CHECK(reader_finished(&reader));
    if (!type_is_loose(type))
        check_same(text, text_of(type.id, &again, arena));

    buffer_clear(&bytes);
    value_format_json(type.id, value, &bytes);
    check_done(jsonb_parse(buffer_slice(&bytes), arena, &text, &error), &error);
    buffer_free(&bytes);
}

static void check_casts(enum type_id from, const struct value *value, struct arena *arena)
{
    for (size_t c = 0; c < every_type.count; c++) {
        struct type to = every_type.columns[c].type;
        struct value cast;
        struct error error;
        if (value_cast_context(from, to.id) != CAST_NEVER &&
            (value_cast(from, to, value, arena, &cast, &error) || check_refusal(&error)) &&
            !cast.is_null)
            check_round_trips(to, &cast, arena);
    }
}

/* Keys sort as the values do, but those of jsonb only tell what is equal. */
static void check_order(struct type type, const struct value *a, const struct value *b)
{
    struct buffer keys[2] = {0};
    key_append(type, a, &keys[0]);
    key_append(type, b, &keys[1]);
    int by_key = slice_compare(buffer_slice(&keys[0]), buffer_slice(&keys[1]));
    int order = value_compare(type.id, a, b);
    int reverse = value_compare(type.id, b, a);
    CHECK(COMPARE(order, 0) == COMPARE(0, reverse));
    CHECK(type.id == TYPE_JSONB ? !by_key == !order : COMPARE(by_key, 0) == COMPARE(order, 0));
    CHECK(type.id != TYPE_JSONB || jsonb_contains(a->bytes, b->bytes) || order);
    buffer_free(&keys[0]);
    buffer_free(&keys[1]);
}

/* The C library's reading of a float is the reference. */
static void check_float(enum type_id type, const char *text, double found)
{
    double expected = type == TYPE_REAL ? strtof(text, NULL) : strtod(text, NULL);
    CHECK(found == expected || (found != found && expected != expected));
}

static void check_bitmap(enum bitmap_width width, struct slice bytes, struct arena *arena)
{
    uint64_t count, written_count;
    struct error error;
    if (!(bitmap_count(width, bytes, &count, &error) || check_refusal(&error)))
        return;
    struct bitmap bitmap = {.width = width};
    struct slice written;
    check_done(bitmap_add_all(&bitmap, bytes, &error) &&
                   bitmap_write(&bitmap, arena, &written, &error) &&
                   bitmap_count(width, written, &written_count, &error),
               &error);
    CHECK(count == written_count);
    bitmap_free(&bitmap);
}

/* Text is also what options and time zones are read from. */
static void read_as_setting(const char *text)
{
    int64_t amount;
    double rate;
    CHECK(!duration_parse(text, &amount) || amount >= 0);
    CHECK(!size_parse(text, &amount) || amount >= 0);
    CHECK(!rate_parse(text, &rate) || rate >= 0);
    struct zone_rule rule;
    for (int64_t time = -1; time < INT64_C(1) << 42 && zone_rule_parse(slice_of(text), &rule);
         time = 97 * time + 1000)
        CHECK(zone_rule_period(&rule, time).until > time);
}

static bool read_value(struct type type, struct slice text, struct arena *arena,
                       struct value *value)
{
    struct error error;
    TRY(text_valid_size(text) == text.size);
    TRY(value_parse(type, text, arena, value, &error) || check_refusal(&error));
    check_round_trips(type, value, arena);
    check_casts(type.id, value, arena);
    if (type_is_float(type.id))
        check_float(type.id, arena_copy(arena, text), value->real);
    if (type.id == TYPE_TEXT)
        read_as_setting(arena_copy(arena, text));
    if (type.id == TYPE_BYTEA) {
        check_bitmap(BITMAP_32, value->bytes, arena);
        check_bitmap(BITMAP_64, value->bytes, arena);
    }
    return true;
}

static bool run(struct slice input)
{
    const struct type *type = type_named(slice_take_until(&input, "\n"));
    TRY(type);
    struct arena arena = {0};
    struct slice lines[MAX_VALUES];
    struct value values[MAX_VALUES];
    size_t line_count = 0, count = 0;
    while (input.size && line_count < MAX_VALUES) {
        lines[line_count] = slice_alone(slice_take_until(&input, "\n"));
        count += read_value(*type, lines[line_count++], &arena, &values[count]);
    }
    for (size_t i = 1; i < count; i++)
        check_order(*type, &values[i - 1], &values[i]);
    for (size_t i = 0; i < line_count; i++)
        free((char *)lines[i].data);
    arena_free(&arena);
    return count == line_count && !input.size;
}

const struct fuzz_target values_target = {.name = "values", .run = run};
