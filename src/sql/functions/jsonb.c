/* Looking into jsonb, and building it. */
#include "sql/functions/result.h"

#include "sql/functions/text_array.h"
#include "value/integer.h"
#include "value/jsonb.h"
#include "value/text.h"

static bool find_member(struct slice jsonb, struct slice key, struct slice *found)
{
    if (jsonb_kind_of(jsonb) != JSONB_OBJECT)
        return false;
    struct jsonb_elements members = jsonb_items_of(jsonb);
    for (struct jsonb_item member; jsonb_items_next(&members, &member);) {
        if (jsonb_string_equals(member.key, key)) {
            *found = member.value;
            return true;
        }
    }
    return false;
}

/* The elements of an array. A scalar counts as an array of itself, as it does in PostgreSQL. */
static struct jsonb_elements elements_of(struct slice jsonb)
{
    return jsonb_kind_of(jsonb) == JSONB_ARRAY ? jsonb_items_of(jsonb)
                                               : (struct jsonb_elements){jsonb};
}

/* A negative index counts from the end. */
static bool find_element(struct jsonb_elements elements, int64_t index, struct slice *found)
{
    if (index < 0) {
        for (struct jsonb_elements counted = elements; jsonb_elements_next(&counted, found);)
            index++;
    }
    while (index >= 0 && jsonb_elements_next(&elements, found)) {
        if (index-- == 0)
            return true;
    }
    return false;
}

/* Returns a part of a value as the function's type: jsonb or text. */
static bool give_part(struct call *call, bool found, struct slice part, struct value *result)
{
    if (found && call->function->result == TYPE_TEXT)
        return jsonb_to_text(part, call->arena, result, call->error);
    *result = found ? (struct value){.bytes = part} : VALUE_NULL;
    return true;
}

static bool get_member(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice part = {0};
    bool found = find_member(arguments[0].bytes, arguments[1].bytes, &part);
    return give_part(call, found, part, result);
}

static bool get_element(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice jsonb = arguments[0].bytes;
    struct slice part = {0};
    bool found = jsonb_kind_of(jsonb) != JSONB_OBJECT &&
                 find_element(elements_of(jsonb), arguments[1].integer, &part);
    return give_part(call, found, part, result);
}

/* One step of a path: a key in an object, and an index in an array. */
static bool step_into(struct slice *jsonb, struct slice step)
{
    if (jsonb_kind_of(*jsonb) != JSONB_ARRAY)
        return find_member(*jsonb, step, jsonb);
    struct value index;
    struct error ignored;
    return integer_parse(TYPE_INTEGER, step, &index, &ignored) &&
           ascii_is_digit(step.data[step.size - 1]) &&
           find_element(jsonb_items_of(*jsonb), index.integer, jsonb);
}

static bool follow(struct call *call, struct slice jsonb, const struct value *steps, size_t count,
                   struct value *result)
{
    bool found = true;
    for (size_t i = 0; found && i < count; i++)
        found = !steps[i].is_null && step_into(&jsonb, steps[i].bytes);
    return give_part(call, found, jsonb, result);
}

static bool get_path(struct call *call, const struct value *arguments, struct value *result)
{
    struct text_array path;
    TRY(text_array_parse(arguments[1].bytes, call->arena, &path, call->error));
    return follow(call, arguments[0].bytes, path.elements, path.count, result);
}

static bool extract_path(struct call *call, const struct value *arguments, struct value *result)
{
    return follow(call, arguments[0].bytes, arguments + 1, call->argument_count - 1, result);
}

static bool contains(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = jsonb_contains(arguments[0].bytes, arguments[1].bytes);
    return true;
}

static bool is_contained(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = jsonb_contains(arguments[1].bytes, arguments[0].bytes);
    return true;
}

/* Whether the text is a member's key, or an element that is a string. */
static bool is_named(struct jsonb_item item, struct slice name)
{
    struct slice string = item.key.size ? item.key : item.value;
    return jsonb_kind_of(string) == JSONB_STRING && jsonb_string_equals(string, name);
}

static bool has_name(struct slice jsonb, struct slice name)
{
    struct jsonb_elements items =
        jsonb_kind_of(jsonb) == JSONB_OBJECT ? jsonb_items_of(jsonb) : elements_of(jsonb);
    for (struct jsonb_item item; jsonb_items_next(&items, &item);) {
        if (is_named(item, name))
            return true;
    }
    return false;
}

static bool exists(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = has_name(arguments[0].bytes, arguments[1].bytes);
    return true;
}

/* Gives `decisive` as soon as one name's presence equals it, and otherwise its opposite. */
static bool test_names(struct call *call, const struct value *arguments, bool decisive,
                       struct value *result)
{
    struct text_array names;
    TRY(text_array_parse(arguments[1].bytes, call->arena, &names, call->error));
    result->integer = !decisive;
    for (size_t i = 0; i < names.count && result->integer != decisive; i++) {
        if (!names.elements[i].is_null)
            result->integer = has_name(arguments[0].bytes, names.elements[i].bytes);
    }
    return true;
}

static bool exists_any(struct call *call, const struct value *arguments, struct value *result)
{
    return test_names(call, arguments, true, result);
}

static bool exists_all(struct call *call, const struct value *arguments, struct value *result)
{
    return test_names(call, arguments, false, result);
}

static bool kind_name(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->bytes = slice_of(jsonb_kind_name(jsonb_kind_of(arguments[0].bytes)));
    return true;
}

static bool array_length(struct call *call, const struct value *arguments, struct value *result)
{
    enum jsonb_kind kind = jsonb_kind_of(arguments[0].bytes);
    if (kind != JSONB_ARRAY)
        return FAIL(call->error, ERROR_DATA, "cannot get array length of a %s",
                    kind == JSONB_OBJECT ? "non-array" : "scalar");
    result->integer = (int64_t)jsonb_item_count(arguments[0].bytes);
    return true;
}

/* Like result_take, for JSON that may have unsorted keys, exponents or too many levels. */
static bool take_json(struct call *call, bool filled, struct buffer *json, struct value *result)
{
    bool parsed = filled && buffer_check(json, call->error) &&
                  jsonb_parse(buffer_slice(json), call->arena, &result->bytes, call->error);
    buffer_free(json);
    return parsed;
}

/* Starts an item of the container that is being written. */
static void separate(struct buffer *out)
{
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        buffer_put_string(out, ", ");
}

static void put_key(struct slice key, struct buffer *out)
{
    separate(out);
    if (key.size) {
        buffer_put_slice(out, key);
        buffer_put_string(out, ": ");
    }
}

static bool concatenate(struct call *call, const struct value *arguments, struct value *result)
{
    bool merges = jsonb_kind_of(arguments[0].bytes) == JSONB_OBJECT &&
                  jsonb_kind_of(arguments[1].bytes) == JSONB_OBJECT;
    struct buffer out = {0};
    buffer_put_byte(&out, merges ? '{' : '[');
    for (size_t i = 0; i < 2; i++) {
        struct slice jsonb = arguments[i].bytes;
        struct slice items = (merges ? jsonb_items_of(jsonb) : elements_of(jsonb)).rest;
        if (items.size)
            separate(&out);
        buffer_put_slice(&out, items);
    }
    buffer_put_byte(&out, merges ? '}' : ']');
    return take_json(call, true, &out, result);
}

static bool delete_item(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice jsonb = arguments[0].bytes;
    enum jsonb_kind kind = jsonb_kind_of(jsonb);
    bool by_index = call->function->parameters[1] == TYPE_INTEGER;
    if (kind < JSONB_ARRAY)
        return FAIL(call->error, ERROR_DATA, "cannot delete from scalar");
    if (by_index && kind == JSONB_OBJECT)
        return FAIL(call->error, ERROR_DATA, "cannot delete from object using integer index");
    struct jsonb_elements items = jsonb_items_of(jsonb);
    struct slice element;
    const char *indexed =
        by_index && find_element(items, arguments[1].integer, &element) ? element.data : NULL;

    struct buffer out = {0};
    buffer_put_byte(&out, jsonb.data[0]);
    for (struct jsonb_item item; jsonb_items_next(&items, &item);) {
        if (by_index ? item.value.data == indexed : is_named(item, arguments[1].bytes))
            continue;
        put_key(item.key, &out);
        buffer_put_slice(&out, item.value);
    }
    buffer_put_byte(&out, jsonb.data[jsonb.size - 1]);
    return result_take(call, true, &out, result);
}

static void put_without_nulls(struct slice jsonb, struct buffer *out)
{
    if (jsonb_kind_of(jsonb) < JSONB_ARRAY) {
        buffer_put_slice(out, jsonb);
        return;
    }
    struct jsonb_elements items = jsonb_items_of(jsonb);
    buffer_put_byte(out, jsonb.data[0]);
    for (struct jsonb_item item; jsonb_items_next(&items, &item);) {
        if (item.key.size && jsonb_kind_of(item.value) == JSONB_NULL)
            continue;
        put_key(item.key, out);
        put_without_nulls(item.value, out);
    }
    buffer_put_byte(out, jsonb.data[jsonb.size - 1]);
}

static bool strip_nulls(struct call *call, const struct value *arguments, struct value *result)
{
    struct buffer out = {0};
    put_without_nulls(arguments[0].bytes, &out);
    return result_take(call, true, &out, result);
}

static bool put_argument(struct call *call, const struct value *arguments, size_t index,
                         struct buffer *out)
{
    value_format_json(call->argument_types[index], &arguments[index], out);
    return value_check_size(out->size, call->error);
}

static bool to_jsonb(struct call *call, const struct value *arguments, struct value *result)
{
    struct buffer out = {0};
    return take_json(call, put_argument(call, arguments, 0, &out), &out, result);
}

static bool put_array(struct call *call, const struct value *arguments, struct buffer *out)
{
    buffer_put_byte(out, '[');
    for (size_t i = 0; i < call->argument_count; i++) {
        separate(out);
        TRY(put_argument(call, arguments, i, out));
    }
    buffer_put_byte(out, ']');
    return true;
}

static bool build_array(struct call *call, const struct value *arguments, struct value *result)
{
    struct buffer out = {0};
    return take_json(call, put_array(call, arguments, &out), &out, result);
}

static bool put_argument_as_key(struct call *call, const struct value *arguments, size_t index,
                                struct buffer *out)
{
    enum type_id type = call->argument_types[index];
    if (arguments[index].is_null)
        return FAIL(call->error, ERROR_DATA, "argument %zu: key must not be null", index + 1);
    if (type == TYPE_JSONB)
        return FAIL(call->error, ERROR_DATA,
                    "key value must be scalar, not array, composite, or json");
    if (type_is_datetime(type))
        return put_argument(call, arguments, index, out);
    struct slice text;
    TRY(result_text_of(call, arguments, index, &text));
    json_quote(text, out);
    return true;
}

static bool put_object(struct call *call, const struct value *arguments, struct buffer *out)
{
    if (call->argument_count % 2)
        return FAIL(call->error, ERROR_DATA, "argument list must have even number of elements");
    buffer_put_byte(out, '{');
    for (size_t i = 0; i < call->argument_count; i += 2) {
        separate(out);
        TRY(put_argument_as_key(call, arguments, i, out));
        buffer_put_byte(out, ':');
        TRY(put_argument(call, arguments, i + 1, out));
    }
    buffer_put_byte(out, '}');
    return true;
}

static bool build_object(struct call *call, const struct value *arguments, struct value *result)
{
    struct buffer out = {0};
    return take_json(call, put_object(call, arguments, &out), &out, result);
}

#define ANY_VALUES (FUNCTION_VARIADIC | FUNCTION_TAKES_NULLS)

const struct function jsonb_functions[] = {
    {"->", get_member, TYPE_JSONB, {TYPE_JSONB, TYPE_TEXT}, 0},
    {"->>", get_member, TYPE_TEXT, {TYPE_JSONB, TYPE_TEXT}, 0},
    {"->", get_element, TYPE_JSONB, {TYPE_JSONB, TYPE_INTEGER}, 0},
    {"->>", get_element, TYPE_TEXT, {TYPE_JSONB, TYPE_INTEGER}, 0},
    {"#>", get_path, TYPE_JSONB, {TYPE_JSONB, TYPE_TEXT}, FUNCTION_TAKES_PATH},
    {"#>>", get_path, TYPE_TEXT, {TYPE_JSONB, TYPE_TEXT}, FUNCTION_TAKES_PATH},
    {"jsonb_extract_path", extract_path, TYPE_JSONB, {TYPE_JSONB, TYPE_TEXT}, FUNCTION_VARIADIC},
    {"jsonb_extract_path_text",
     extract_path,
     TYPE_TEXT,
     {TYPE_JSONB, TYPE_TEXT},
     FUNCTION_VARIADIC},

    {"@>", contains, TYPE_BOOLEAN, {TYPE_JSONB, TYPE_JSONB}, 0},
    {"<@", is_contained, TYPE_BOOLEAN, {TYPE_JSONB, TYPE_JSONB}, 0},
    {"?", exists, TYPE_BOOLEAN, {TYPE_JSONB, TYPE_TEXT}, 0},
    {"?|", exists_any, TYPE_BOOLEAN, {TYPE_JSONB, TYPE_TEXT}, FUNCTION_TAKES_PATH},
    {"?&", exists_all, TYPE_BOOLEAN, {TYPE_JSONB, TYPE_TEXT}, FUNCTION_TAKES_PATH},
    {"jsonb_typeof", kind_name, TYPE_TEXT, {TYPE_JSONB}, 0},
    {"jsonb_array_length", array_length, TYPE_INTEGER, {TYPE_JSONB}, 0},

    {"||", concatenate, TYPE_JSONB, {TYPE_JSONB, TYPE_JSONB}, 0},
    {"-", delete_item, TYPE_JSONB, {TYPE_JSONB, TYPE_TEXT}, 0},
    {"-", delete_item, TYPE_JSONB, {TYPE_JSONB, TYPE_INTEGER}, 0},
    {"jsonb_strip_nulls", strip_nulls, TYPE_JSONB, {TYPE_JSONB}, 0},
    {"to_jsonb", to_jsonb, TYPE_JSONB, {TYPE_ANY}, 0},
    {"jsonb_build_array", build_array, TYPE_JSONB, {0}, 0},
    {"jsonb_build_array", build_array, TYPE_JSONB, {TYPE_ANY}, ANY_VALUES},
    {"jsonb_build_object", build_object, TYPE_JSONB, {0}, 0},
    {"jsonb_build_object", build_object, TYPE_JSONB, {TYPE_ANY}, ANY_VALUES},
    {0},
};
