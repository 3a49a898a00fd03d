/* Compares the fast decoders with their scalar twin, on long files that are nearly well-formed. */
#include "../fuzz/twins.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

#define MAX_COLUMNS 12
#define PICK(fuzz, array) ((array)[below(fuzz, COUNT_OF(array))])

struct fuzz {
    uint64_t state;
    size_t rounds;

    bool is_json, is_spaced, is_shuffled, has_nested;
    char delimiter;
    size_t oddness; /* one choice in this many is an odd one */
    struct column columns[MAX_COLUMNS];
    bool in_file[MAX_COLUMNS], needed[MAX_COLUMNS];
    struct record_shape shape;
    struct buffer file;
    struct arena arena;
};

static size_t below(struct fuzz *fuzz, size_t limit)
{
    fuzz->state = fuzz->state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (fuzz->state >> 33) % limit;
}

static bool is_odd(struct fuzz *fuzz)
{
    return below(fuzz, fuzz->oddness) == 0;
}

static void choose_shape(struct fuzz *fuzz)
{
    static const char *const names[MAX_COLUMNS] = {
        "id", "a", "b", "amount", "größe", "unit_price",
        "c",  "d", "e", "f",      "g",     "a_name_that_is_longer_than_one_vector_of_bytes"};
    static const struct type types[] = {
        {.id = TYPE_TEXT},        {.id = TYPE_TEXT},          {.id = TYPE_VARCHAR, .limit = 40},
        {.id = TYPE_SMALLINT},    {.id = TYPE_INTEGER},       {.id = TYPE_BIGINT},
        {.id = TYPE_NUMERIC},     {TYPE_NUMERIC, 8, 2, true}, {TYPE_NUMERIC, 30, 12, true},
        {.id = TYPE_DOUBLE},      {.id = TYPE_REAL},          {.id = TYPE_BOOLEAN},
        {.id = TYPE_DATE},        {.id = TYPE_TIMESTAMP},     {TYPE_TIMESTAMP, 0, 1, true},
        {.id = TYPE_TIMESTAMPTZ}, {.id = TYPE_JSONB},
    };
    static const struct option options[] = {
        {"null", "NA", NULL},         {"null", "0", NULL},    {"trim", "false", NULL},
        {"decimal", ",", NULL},       {"decimal", ".", NULL}, {"date_order", "mdy", NULL},
        {"encoding", "cp1252", NULL},
    };
    size_t count = 1 + below(fuzz, MAX_COLUMNS);
    for (size_t c = 0; c < count; c++) {
        fuzz->columns[c] = (struct column){names[c], PICK(fuzz, types), below(fuzz, 12) == 0};
        fuzz->in_file[c] = true;
        fuzz->needed[c] = below(fuzz, 3) > 0;
    }
    struct option chosen = PICK(fuzz, options);
    struct option_list list = {&chosen, below(fuzz, 3) == 0};
    struct error error;
    fuzz->shape = (struct record_shape){format_options_read(list, &fuzz->arena, &error),
                                        {fuzz->columns, count},
                                        fuzz->in_file,
                                        fuzz->needed};
    assert_non_null(fuzz->shape.options);
}

static void put_digits(struct fuzz *fuzz, size_t most)
{
    for (size_t left = 1 + below(fuzz, most); left > 0; left--)
        buffer_put_byte(&fuzz->file, '0' + (int)below(fuzz, 10));
}

static void put_number(struct fuzz *fuzz, bool has_point)
{
    buffer_put_string(&fuzz->file, below(fuzz, 4) ? "" : "-");
    if (below(fuzz, 8) == 0) {
        buffer_put_byte(&fuzz->file, '0');
    } else {
        buffer_put_byte(&fuzz->file, '1' + (int)below(fuzz, 9));
        put_digits(fuzz, below(fuzz, 6) ? 4 : 36);
    }
    if (has_point && below(fuzz, 5)) {
        buffer_put_byte(&fuzz->file, '.');
        put_digits(fuzz, below(fuzz, 6) ? 2 : 14);
    }
}

static void put_time(struct fuzz *fuzz)
{
    static const char *const months[] = {"2000-01", "2024-02", "2026-12", "1900-02"};
    buffer_put_string(&fuzz->file, PICK(fuzz, months));
    buffer_printf(&fuzz->file, "-%02zu", 1 + below(fuzz, 30));
    if (below(fuzz, 5) == 0)
        return;
    size_t minutes = below(fuzz, 25 * 61);
    buffer_put_byte(&fuzz->file, below(fuzz, 2) ? ' ' : 'T');
    buffer_printf(&fuzz->file, "%02zu:%02zu:%02zu", minutes / 61, minutes % 61, below(fuzz, 61));
    if (below(fuzz, 2)) {
        buffer_put_byte(&fuzz->file, '.');
        put_digits(fuzz, 7);
    }
    buffer_put_string(&fuzz->file, below(fuzz, 3) ? "" : "Z");
}

static void put_text(struct fuzz *fuzz, bool is_quoted)
{
    static const char *const json[] = {"\\n", "\\\"", "\\\\", "\\u00e9", "\\ud83d\\ude00",
                                       "é",   "}"};
    static const char *const quoted[] = {"\"\"", ",", ";", "\n", "\r\n", "é", " "};
    static const char *const unquoted[] = {"\"", "é", " ", "\\"};
    for (size_t left = below(fuzz, below(fuzz, 6) ? 12 : 150); left > 0; left--) {
        if (!is_odd(fuzz))
            buffer_put_byte(&fuzz->file, 'a' + (int)below(fuzz, 26));
        else if (fuzz->is_json)
            buffer_put_string(&fuzz->file, PICK(fuzz, json));
        else
            buffer_put_string(&fuzz->file, is_quoted ? PICK(fuzz, quoted) : PICK(fuzz, unquoted));
    }
}

static void put_value(struct fuzz *fuzz, enum type_id type)
{
    static const char *const odd_values[] = {
        "",
        "null",
        "\"\"",
        "NA",
        "\"NA\"",
        "true",
        "1e3",
        "1.5E-2",
        "007",
        "1.",
        ".5",
        "-",
        "\"1,234\"",
        "\"1,5\"",
        " 7 ",
        "12.0",
        "32768",
        "Total",
        "[1, {}]",
        "[1,]",
        "{\"a\":\"é\"}",
        "\"3/4/2026\"",
        "1.2.3",
        "\"13/4/2026\"",
        "\"\\ud800\"",
        "\"\\u0000\"",
        "0000-01-01",
        "999999.995",
        "2147483648",
        " \"x\" ",
    };
    if (is_odd(fuzz)) {
        buffer_put_string(&fuzz->file, PICK(fuzz, odd_values));
        return;
    }
    bool is_text = type == TYPE_TEXT || type == TYPE_VARCHAR;
    bool is_time = type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
    bool is_quoted = (fuzz->is_json && (is_text || is_time)) || below(fuzz, 5) == 0;
    buffer_put_string(&fuzz->file, is_quoted ? "\"" : "");
    if (is_text)
        put_text(fuzz, is_quoted);
    else if (is_time)
        put_time(fuzz);
    else if (type == TYPE_BOOLEAN)
        buffer_put_string(&fuzz->file, below(fuzz, 2) ? "true" : "false");
    else
        put_number(fuzz, type != TYPE_SMALLINT && type != TYPE_INTEGER && type != TYPE_BIGINT);
    buffer_put_string(&fuzz->file, is_quoted ? "\"" : "");
}

static void put_nested(struct fuzz *fuzz, size_t levels)
{
    static const enum type_id types[] = {TYPE_TEXT, TYPE_NUMERIC, TYPE_BOOLEAN};
    const char *space = fuzz->is_spaced ? " " : "";
    bool is_object = below(fuzz, 2);
    buffer_put_byte(&fuzz->file, is_object ? '{' : '[');
    for (size_t left = below(fuzz, 4); left > 0; left--) {
        buffer_printf(&fuzz->file, "%s%s", is_object ? "\"k\":" : "", is_object ? space : "");
        if (levels && below(fuzz, 2))
            put_nested(fuzz, levels - 1);
        else
            put_value(fuzz, PICK(fuzz, types));
        buffer_printf(&fuzz->file, "%s%s", left > 1 ? "," : "", left > 1 ? space : "");
    }
    buffer_put_byte(&fuzz->file, is_object != is_odd(fuzz) ? '}' : ']');
}

static void put_object(struct fuzz *fuzz)
{
    static const char *const other_keys[] = {"ID", "Amount", "unitPrice", "extra", "\\u0061", ""};
    const char *space = fuzz->is_spaced ? " " : "";
    size_t count = fuzz->shape.schema.count;
    size_t written = 0;
    buffer_put_byte(&fuzz->file, '{');
    for (size_t c = 0; c < count; c += !is_odd(fuzz)) {
        if (is_odd(fuzz))
            continue;
        bool is_moved = fuzz->is_shuffled || is_odd(fuzz);
        const struct column *column = &fuzz->columns[is_moved ? below(fuzz, count) : c];
        buffer_printf(&fuzz->file, "%s%s\"%s\":%s", written++ ? "," : "", space,
                      is_odd(fuzz) ? PICK(fuzz, other_keys) : column->name, space);
        put_value(fuzz, column->type.id);
    }
    if (fuzz->has_nested) {
        buffer_printf(&fuzz->file, "%s\"nested\":%s", written ? "," : "", space);
        put_nested(fuzz, 3);
    }
    buffer_printf(&fuzz->file, "%s}", space);
}

static void put_row(struct fuzz *fuzz, bool is_header, bool has_spare)
{
    bool is_empty = !is_header && is_odd(fuzz);
    for (size_t c = 0; c < fuzz->shape.schema.count; c++) {
        if (c > 0)
            buffer_put_byte(&fuzz->file, fuzz->delimiter);
        if (is_header)
            buffer_put_string(&fuzz->file, fuzz->columns[c].name);
        else if (!is_empty)
            put_value(fuzz, fuzz->columns[c].type.id);
    }
    if (has_spare)
        buffer_put_byte(&fuzz->file, fuzz->delimiter);
}

/* Changes, drops or adds a byte of the line that starts at `start`. */
static void damage(struct fuzz *fuzz, size_t start)
{
    static const char bytes[] = "\"\",,;{}[]:\\ \t\r\n0.e-\xff\xc3\x1a";
    assert_non_null(buffer_reserve(&fuzz->file, 1));
    size_t at = start + below(fuzz, fuzz->file.size - start + 1);
    char *data = fuzz->file.data;
    size_t after = fuzz->file.size - at;
    size_t how = below(fuzz, 3);
    if (how == 0 && after > 0) {
        memmove(data + at, data + at + 1, after - 1);
        fuzz->file.size--;
        return;
    }
    if (how == 1) {
        memmove(data + at + 1, data + at, after);
        fuzz->file.size++;
    }
    data[at] = PICK(fuzz, bytes);
}

static void write_file(struct fuzz *fuzz)
{
    static const char *const line_ends[] = {"\n", "\n", "\r\n", "\r"};
    static const size_t oddnesses[] = {6, 30, 30, 300, 3000};
    fuzz->oddness = PICK(fuzz, oddnesses);
    fuzz->is_spaced = below(fuzz, 3) == 0;
    fuzz->is_shuffled = below(fuzz, 3) == 0;
    fuzz->has_nested = below(fuzz, 3) == 0;
    fuzz->delimiter = ",,;\t|"[below(fuzz, 5)];
    const char *line_end = PICK(fuzz, line_ends);
    bool has_spare = below(fuzz, 8) == 0;
    buffer_clear(&fuzz->file);
    if (fuzz->is_json)
        buffer_put_string(&fuzz->file, "{\"id\":null}");
    else
        put_row(fuzz, true, has_spare && below(fuzz, 2));
    for (size_t left = below(fuzz, below(fuzz, 20) ? 200 : 2500); left > 0; left--) {
        buffer_put_string(&fuzz->file, line_end);
        size_t start = fuzz->file.size;
        if (fuzz->is_json)
            put_object(fuzz);
        else
            put_row(fuzz, false, has_spare);
        if (below(fuzz, fuzz->oddness / 3) == 0)
            damage(fuzz, start);
    }
    buffer_put_string(&fuzz->file, below(fuzz, 2) ? line_end : "");
}

static void compare_on_random_files(struct fuzz *fuzz)
{
    size_t rows = 0;
    for (size_t round = 0; round < fuzz->rounds; round++) {
        choose_shape(fuzz);
        write_file(fuzz);
        rows += twins_compare(&fuzz->shape, fuzz->is_json ? "fuzz.jsonl" : "fuzz.csv",
                              buffer_slice(&fuzz->file), fuzz->state);
    }
    buffer_free(&fuzz->file);
    arena_free(&fuzz->arena);
    assert_true(rows > 20 * fuzz->rounds);
}

static void json_agrees_with_twin(void **state)
{
    struct fuzz fuzz = *(struct fuzz *)*state;
    fuzz.is_json = true;
    compare_on_random_files(&fuzz);
}

static void csv_agrees_with_twin(void **state)
{
    struct fuzz fuzz = *(struct fuzz *)*state;
    compare_on_random_files(&fuzz);
}

static uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : otherwise;
}

int main(void)
{
    struct fuzz fuzz = {.state = number_from_environment("PAWL_SEED", (uint64_t)time(NULL)),
                        .rounds = 400 * number_from_environment("PAWL_ROUNDS", 1)};
    print_message("replay with PAWL_SEED=%llu\n", (unsigned long long)fuzz.state);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(json_agrees_with_twin, &fuzz),
        cmocka_unit_test_prestate(csv_agrees_with_twin, &fuzz),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
