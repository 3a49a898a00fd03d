/* Text that is put together from values of any type: concat, format and the quote functions. */
#include "sql/functions/result.h"

#include "sql/plan.h"
#include "value/integer.h"
#include "value/text.h"

/* Appends the arguments that are not NULL, from `first` on. */
static bool join(struct call *call, const struct value *arguments, size_t first,
                 struct slice separator, struct buffer *out)
{
    struct slice before = slice_of("");
    for (size_t i = first; i < call->argument_count; i++) {
        if (arguments[i].is_null)
            continue;
        buffer_put_slice(out, before);
        before = separator;
        value_format(call->argument_types[i], &arguments[i], out);
        TRY(value_check_size(out->size, call->error));
    }
    return true;
}

static bool concat(struct call *call, const struct value *arguments, struct value *result)
{
    struct buffer out = {0};
    return result_take(call, join(call, arguments, 0, slice_of(""), &out), &out, result);
}

static bool concat_ws(struct call *call, const struct value *arguments, struct value *result)
{
    if ((result->is_null = arguments[0].is_null))
        return true;
    struct buffer out = {0};
    return result_take(call, join(call, arguments, 1, arguments[0].bytes, &out), &out, result);
}

static bool quote_as_literal(struct call *call, struct slice text, struct value *result)
{
    struct buffer out = {0};
    buffer_put_string(&out, text_find(text, slice_of("\\")) ? "E'" : "'");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\'' || text.data[i] == '\\')
            buffer_put_byte(&out, text.data[i]);
        buffer_put_byte(&out, text.data[i]);
    }
    buffer_put_byte(&out, '\'');
    return result_take(call, true, &out, result);
}

static bool quote_literal(struct call *call, const struct value *arguments, struct value *result)
{
    if (arguments[0].is_null) {
        result->bytes = slice_of("NULL");
        return true;
    }
    struct slice text;
    return result_text_of(call, arguments, 0, &text) && quote_as_literal(call, text, result);
}

static bool quote_ident(struct call *call, const struct value *arguments, struct value *result)
{
    const char *name = arena_copy(call->arena, arguments[0].bytes);
    if (!name)
        return FAIL_MEMORY(call->error);
    struct buffer out = {0};
    sql_quote_name(name, &out);
    return result_take(call, true, &out, result);
}

/* format() reads specifiers of the form %[position$][-][width | * | *position$]type. */
struct formatter {
    struct call *call;
    const struct value *arguments;
    struct slice rest;
    size_t next_argument;
    struct buffer out;
};

struct specifier {
    size_t position; /* 0 for the next argument */
    int64_t width;   /* negative pads on the right */
    char type;
};

/* Leaves the number alone if there are no digits. */
static bool scan_number(struct formatter *formatter, int64_t *number)
{
    struct slice digits = text_take_digits(&formatter->rest);
    if (digits.size == 0)
        return true;
    struct value value;
    if (!integer_parse(TYPE_INTEGER, digits, &value, formatter->call->error))
        return FAIL(formatter->call->error, ERROR_DATA, "number is out of range");
    *number = value.integer;
    return true;
}

/* Reads nothing unless a number and a dollar sign follow. */
static bool scan_position(struct formatter *formatter, size_t *position)
{
    struct slice before = formatter->rest;
    int64_t number = -1;
    TRY(scan_number(formatter, &number));
    if (number < 0 || !text_take_prefix(&formatter->rest, "$")) {
        formatter->rest = before;
        return true;
    }
    *position = (size_t)number;
    return number > 0 || FAIL(formatter->call->error, ERROR_DATA,
                              "format specifies argument 0, but arguments are numbered from 1");
}

/* Gives the output text of an argument, or NULL. */
static bool take_argument(struct formatter *formatter, size_t position, struct value *text)
{
    struct call *call = formatter->call;
    size_t index = position ? position : formatter->next_argument;
    if (index >= call->argument_count)
        return FAIL(call->error, ERROR_DATA, "too few arguments for format()");
    formatter->next_argument = index + 1;
    *text = formatter->arguments[index];
    if (text->is_null || type_is_text(call->argument_types[index]))
        return true;
    struct buffer out = {0};
    value_format(call->argument_types[index], text, &out);
    return result_take(call, true, &out, text);
}

static bool take_width(struct formatter *formatter, int64_t *width)
{
    struct error *error = formatter->call->error;
    size_t position = 0;
    TRY(scan_position(formatter, &position));
    if (!position && formatter->rest.size && ascii_is_digit(formatter->rest.data[0]))
        return FAIL(error, ERROR_DATA, "width argument position must be ended by \"$\"");
    struct value value;
    TRY(take_argument(formatter, position, &value));
    if (!value.is_null) {
        TRY(integer_parse(TYPE_INTEGER, value.bytes, &value, error));
        *width = value.integer;
    }
    return true;
}

static bool scan_specifier(struct formatter *formatter, struct specifier *specifier)
{
    struct error *error = formatter->call->error;
    TRY(scan_position(formatter, &specifier->position));
    bool pads_right = false;
    while (text_take_prefix(&formatter->rest, "-"))
        pads_right = true;
    if (text_take_prefix(&formatter->rest, "*"))
        TRY(take_width(formatter, &specifier->width));
    else
        TRY(scan_number(formatter, &specifier->width));
    if (pads_right && specifier->width > 0)
        specifier->width = -specifier->width;

    if (formatter->rest.size == 0)
        return FAIL(error, ERROR_DATA, "unterminated format() type specifier");
    struct slice type = text_take_character(&formatter->rest);
    specifier->type = type.data[0];
    return strchr("sIL", specifier->type) ||
           FAIL(error, ERROR_DATA, "unrecognized format() type specifier \"%s\"",
                excerpt_of(type).text);
}

static bool convert(struct call *call, char type, struct value text, struct value *converted)
{
    if (text.is_null) {
        converted->bytes = slice_of(type == 'L' ? "NULL" : "");
        return type != 'I' || FAIL(call->error, ERROR_DATA,
                                   "null values cannot be formatted as an SQL identifier");
    }
    if (type == 'I')
        return quote_ident(call, &text, converted);
    *converted = text;
    return type == 's' || quote_as_literal(call, text.bytes, converted);
}

static bool format_one(struct formatter *formatter)
{
    struct specifier specifier = {0};
    struct value text;
    TRY(scan_specifier(formatter, &specifier));
    TRY(take_argument(formatter, specifier.position, &text));
    TRY(convert(formatter->call, specifier.type, text, &text));

    size_t width = (size_t)(specifier.width < 0 ? -specifier.width : specifier.width);
    size_t padding = width - MIN(width, text_length(text.bytes));
    TRY(value_check_size(formatter->out.size + text.bytes.size + padding, formatter->call->error));
    if (specifier.width < 0)
        buffer_put_slice(&formatter->out, text.bytes);
    for (size_t i = 0; i < padding; i++)
        buffer_put_byte(&formatter->out, ' ');
    if (specifier.width >= 0)
        buffer_put_slice(&formatter->out, text.bytes);
    return true;
}

static bool format_all(struct formatter *formatter)
{
    while (formatter->rest.size) {
        if (text_take_prefix(&formatter->rest, "%%"))
            buffer_put_byte(&formatter->out, '%');
        else if (text_take_prefix(&formatter->rest, "%"))
            TRY(format_one(formatter));
        else
            buffer_put_slice(&formatter->out, text_take_character(&formatter->rest));
    }
    return true;
}

static bool format(struct call *call, const struct value *arguments, struct value *result)
{
    if ((result->is_null = arguments[0].is_null))
        return true;
    struct formatter formatter = {
        .call = call, .arguments = arguments, .rest = arguments[0].bytes, .next_argument = 1};
    return result_take(call, format_all(&formatter), &formatter.out, result);
}

#define ANY_VALUES (FUNCTION_VARIADIC | FUNCTION_TAKES_NULLS)

const struct function quoting_functions[] = {
    {"concat", concat, TYPE_TEXT, {TYPE_ANY}, ANY_VALUES},
    {"concat_ws", concat_ws, TYPE_TEXT, {TYPE_TEXT, TYPE_ANY}, ANY_VALUES},
    {"format", format, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"format", format, TYPE_TEXT, {TYPE_TEXT, TYPE_ANY}, ANY_VALUES},
    {"quote_ident", quote_ident, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"quote_literal", quote_literal, TYPE_TEXT, {TYPE_ANY}, 0},
    {"quote_nullable", quote_literal, TYPE_TEXT, {TYPE_ANY}, FUNCTION_TAKES_NULLS},
    {0},
};
