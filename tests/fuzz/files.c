/* The targets for JSON Lines and CSV. An input is a file, after any lines of OPTION=VALUE. Its
 * columns are those that `pawl init` finds, but one that is named as in types.c has that type, and
 * one named "unread" is not decoded. */
#include "base/hash.h"
#include "format/csv.h"
#include "format/infer.h"
#include "format/json.h"
#include "format/message.h"
#include "format/output.h"
#include "fuzz.h"
#include "twins.h"
#include "types.h"
#include "value/jsonb.h"
#include "value/text.h"

#include <jansson.h>
#include <stdlib.h>

#define MAX_OPTIONS 3
#define MAX_FIELDS 16

static const struct format_options *take_options(struct slice *input, struct arena *arena)
{
    struct option_list list = {ARENA_NEW(arena, struct option, MAX_OPTIONS), 0};
    while (list.count < MAX_OPTIONS) {
        struct slice rest = *input;
        struct slice line = slice_take_until(&rest, "\n");
        const char *name = arena_copy(arena, slice_take_until(&line, "="));
        if (!format_has_option(name) || text_valid_size(line) < line.size)
            break;
        list.options[list.count++] = (struct option){name, arena_copy(arena, line), "here"};
        *input = rest;
    }
    struct error error;
    const struct format_options *options = format_options_read(list, arena, &error);
    return options || check_refusal(&error) ? options : NULL;
}

static struct record_shape shape_of(struct schema schema, const struct format_options *options,
                                    struct arena *arena)
{
    bool *in_file = ARENA_NEW(arena, bool, schema.count);
    bool *needed = ARENA_NEW(arena, bool, schema.count);
    for (size_t c = 0; c < schema.count; c++) {
        in_file[c] = true;
        needed[c] = strcmp(schema.columns[c].name, "unread") != 0;
    }
    return (struct record_shape){options, schema, in_file, needed};
}

static struct schema infer_schema(const char *file_name, struct slice file, struct arena *arena)
{
    struct window window = window_alone(file, true, '"');
    struct inferred inferred;
    struct error error;
    bool is_inferred =
        format_infer(file_name, window, arena, &inferred, &error) || check_refusal(&error);
    free((char *)window.bytes.data);
    for (size_t c = 0; is_inferred && c < inferred.schema.count; c++) {
        struct column *column = &inferred.schema.columns[c];
        const struct type *named = type_named(slice_of(column->name));
        column->type = named ? *named : column->type;
        column->not_null = strcmp(column->name, "id") == 0;
    }
    return is_inferred ? inferred.schema : every_type;
}

static bool compare_decoders(const char *file_name, struct slice input, struct arena *arena)
{
    const struct format_options *options = take_options(&input, arena);
    TRY(options);
    struct record_shape shape = shape_of(infer_schema(file_name, input, arena), options, arena);
    return twins_compare(&shape, file_name, input, hash_bytes(input)) > 0;
}

/* JSON */

static bool is_json_record(struct slice line)
{
    struct json_members members;
    struct json_member member;
    struct error error;
    bool ok = json_members_start(&members, line, &error);
    while (ok && !members.is_done)
        ok = json_next_member(&members, &member, &error);
    return ok || check_refusal(&error);
}

/* Jansson judges the syntax, except where a number or the nesting is past one of the limits. */
static void compare_with_jansson(struct slice line, struct arena *arena)
{
    size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL;
    json_error_t fault;
    json_t *expected = json_loadb(line.data, line.size, flags, &fault);
    struct slice jsonb;
    struct error error;
    bool is_jsonb = jsonb_parse(line, arena, &jsonb, &error) || check_refusal(&error);
    bool is_record = is_json_record(line);
    bool is_past_limit = expected ? !is_jsonb && (strstr(error.message, "nested") ||
                                                  strstr(error.message, "overflows"))
                                  : json_error_code(&fault) == json_error_numeric_overflow;
    CHECK(is_past_limit || (is_jsonb == !!expected && is_record == json_is_object(expected)));
    if (expected && is_jsonb) {
        json_t *found = json_loadb(jsonb.data, jsonb.size, flags, &fault);
        CHECK(json_equal(expected, found));
        json_decref(found);
    }
    json_decref(expected);
}

static void read_as_message(struct slice line, bool is_debezium, struct arena *arena)
{
    struct error error;
    const struct format_options *options =
        format_options_read((struct option_list){0}, arena, &error);
    struct record_shape shape = shape_of(every_type, options, arena);
    bool *in_key = ARENA_NEW(arena, bool, every_type.count);
    in_key[line.size % every_type.count] = true;
    struct message_reader *reader = message_reader_create(&shape, in_key, is_debezium, &error);
    check_done(reader, &error);

    struct value **row = batch_columns(arena, every_type.count, 1);
    struct row_place place = {row, 0};
    struct debezium_change change = {.after = line};
    struct buffer shown = {0};
    bool ok =
        !is_debezium ||
        (message_read_change(reader, line, &change, &error) &&
         (!change.before.size || (message_read_key_of_row(reader, change.before, place, &error) &&
                                  message_check_before(reader, &change, &error))));
    if (ok && change.after.size && (ok = message_read_row(reader, change.after, place, &error)))
        output_json_object(every_type, row, 0, &shown);
    CHECK(text_valid_size(buffer_slice(&shown)) == shown.size);
    if (!ok || !message_read_key(reader, line, place, &error))
        check_refusal(&error);
    buffer_free(&shown);
    message_reader_destroy(reader);
}

static bool run_json(struct slice input)
{
    struct arena arena = {0};
    bool has_rows = compare_decoders("fuzz.jsonl", input, &arena);
    /* The decoders have seen every line, and each of them can be the last. */
    const char *end = input.size > 1 ? memrchr(input.data, '\n', input.size - 1) : NULL;
    struct slice line =
        slice_alone(end ? text_after(input, (size_t)(end + 1 - input.data)) : input);
    message_flatten((char *)line.data, line.size);
    if (text_valid_size(line) == line.size)
        compare_with_jansson(line, &arena);
    read_as_message(line, text_find(line, slice_of("\"op\"")), &arena);
    free((char *)line.data);
    arena_free(&arena);
    return has_rows;
}

/* CSV */

/* Any texts, written as one row, read back as they were. */
static void write_and_read(struct slice text, struct arena *arena)
{
    struct column columns[MAX_FIELDS];
    struct value row[MAX_FIELDS];
    struct schema schema = {columns, 0};
    for (text.size = text_valid_size(text); text.size && schema.count < MAX_FIELDS;
         schema.count++) {
        columns[schema.count] = (struct column){.name = "", .type = type_of(TYPE_TEXT)};
        row[schema.count] = (struct value){.bytes = slice_take_until(&text, "0")};
    }
    struct output_style style = {true, false, ';', slice_of(""), .quotes_blanks = true};
    struct buffer line = {0};
    output_styled_row(&style, NULL, schema, row, &line);
    struct csv_fields fields = csv_fields_of((struct slice){line.data, line.size - 1}, ';');
    for (size_t c = 0; c < schema.count; c++) {
        struct field field;
        struct slice read;
        struct error error;
        check_done(csv_next_field(&fields, &field, &error) &&
                       field_text(field, arena, &read, &error),
                   &error);
        check_same(read, row[c].bytes);
        CHECK(fields.is_done == (c + 1 == schema.count));
    }
    buffer_free(&line);
}

static bool run_csv(struct slice input)
{
    struct arena arena = {0};
    bool has_rows = compare_decoders("fuzz.csv", input, &arena);
    write_and_read(input, &arena);
    arena_free(&arena);
    return has_rows;
}

const struct fuzz_target json_target = {.name = "json", .run = run_json};
const struct fuzz_target csv_target = {.name = "csv", .run = run_csv};
