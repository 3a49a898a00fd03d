/* Reading jsonb: its kinds, its containers and its strings. */
#include "value/jsonb.h"

#include "value/text.h"

/* The escapes that are one letter long, and what each stands for. */
static const char escape_letters[] = "\"\\bfnrt";
static const char escaped_bytes[] = "\"\\\b\f\n\r\t";

enum jsonb_kind jsonb_kind_of(struct slice jsonb)
{
    switch (jsonb.data[0]) {
    case 'n':
        return JSONB_NULL;
    case '"':
        return JSONB_STRING;
    case 't':
    case 'f':
        return JSONB_BOOLEAN;
    case '[':
        return JSONB_ARRAY;
    case '{':
        return JSONB_OBJECT;
    default:
        return JSONB_NUMBER;
    }
}

const char *jsonb_kind_name(enum jsonb_kind kind)
{
    static const char *const names[] = {"null", "string", "number", "boolean", "array", "object"};
    return names[kind];
}

/* From an opening quote to just after the closing one. */
static size_t skip_string(struct slice text, size_t at)
{
    for (at++; at < text.size && text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return MIN(at + 1, text.size);
}

/* Splits off what comes before the next separator, and drops that with its space. */
static struct slice take_part(struct slice *rest, char *separator)
{
    size_t at = 0;
    size_t depth = 0;
    *separator = '\0';
    while (at < rest->size) {
        char byte = rest->data[at];
        if (depth == 0 && (byte == ',' || byte == ':')) {
            *separator = byte;
            break;
        }
        depth += byte == '[' || byte == '{';
        depth -= byte == ']' || byte == '}';
        at = byte == '"' ? skip_string(*rest, at) : at + 1;
    }
    struct slice part = {rest->data, at};
    *rest = text_after(*rest, MIN(at + strlen(", "), rest->size));
    return part;
}

struct jsonb_elements jsonb_items_of(struct slice container)
{
    return (struct jsonb_elements){{container.data + 1, container.size - 2}};
}

bool jsonb_items_next(struct jsonb_elements *elements, struct jsonb_item *item)
{
    if (elements->rest.size == 0)
        return false;
    char separator;
    *item = (struct jsonb_item){{"", 0}, take_part(&elements->rest, &separator)};
    if (separator == ':') {
        item->key = item->value;
        item->value = take_part(&elements->rest, &separator);
    }
    return true;
}

size_t jsonb_item_count(struct slice container)
{
    struct jsonb_elements items = jsonb_items_of(container);
    size_t count = 0;
    for (struct jsonb_item item; jsonb_items_next(&items, &item);)
        count++;
    return count;
}

bool jsonb_elements_start(struct jsonb_elements *elements, struct slice jsonb, struct error *error)
{
    enum jsonb_kind kind = jsonb_kind_of(jsonb);
    if (kind != JSONB_ARRAY)
        return FAIL(error, ERROR_DATA, "cannot extract elements from %s",
                    kind == JSONB_OBJECT ? "an object" : "a scalar");
    *elements = jsonb_items_of(jsonb);
    return true;
}

bool jsonb_elements_next(struct jsonb_elements *elements, struct slice *element)
{
    struct jsonb_item item;
    if (!jsonb_items_next(elements, &item))
        return false;
    *element = item.value;
    return true;
}

int jsonb_string_next(const char **next)
{
    const char *at = (*next)++;
    if (at[0] != '\\')
        return at[0] == '"' ? -1 : (uint8_t)at[0];
    if (at[1] == 'u') { /* only control characters are written this way */
        *next = at + strlen("\\u001f");
        return ascii_hex_value(at[4]) * 16 + ascii_hex_value(at[5]);
    }
    *next = at + 2;
    return escaped_bytes[strchrnul(escape_letters, at[1]) - escape_letters];
}

bool jsonb_string_equals(struct slice string, struct slice text)
{
    const char *next = string.data + 1;
    for (size_t i = 0; i < text.size; i++) {
        if (jsonb_string_next(&next) != (uint8_t)text.data[i])
            return false;
    }
    return *next == '"';
}

bool jsonb_to_text(struct slice jsonb, struct arena *arena, struct value *text, struct error *error)
{
    enum jsonb_kind kind = jsonb_kind_of(jsonb);
    if (kind != JSONB_STRING) {
        *text = kind == JSONB_NULL ? VALUE_NULL : (struct value){.bytes = jsonb};
        return true;
    }
    struct slice contents = {jsonb.data + 1, jsonb.size - 2};
    if (memchr(contents.data, '\\', contents.size)) {
        char *start = arena_alloc(arena, contents.size);
        if (!start)
            return FAIL_MEMORY(error);
        char *end = start;
        for (int byte; (byte = jsonb_string_next(&contents.data)) >= 0;)
            *end++ = (char)byte;
        contents = text_between(start, end);
    }
    *text = (struct value){.bytes = contents};
    return true;
}

void jsonb_append_identity(struct slice jsonb, struct buffer *out)
{
    /* Equal values differ only in the zeros that end a fraction. */
    size_t copied = 0;
    for (size_t at = 0; at < jsonb.size;) {
        if (jsonb.data[at] != '.') {
            at = jsonb.data[at] == '"' ? skip_string(jsonb, at) : at + 1;
            continue;
        }
        size_t kept = at;
        for (at++; at < jsonb.size && ascii_is_digit(jsonb.data[at]); at++) {
            if (jsonb.data[at] != '0')
                kept = at + 1;
        }
        buffer_append(out, jsonb.data + copied, kept - copied);
        copied = at;
    }
    buffer_put_slice(out, text_after(jsonb, copied));
}

void json_escape(struct slice text, struct buffer *out)
{
    size_t copied = 0;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        if (LIKELY(byte >= ' ' && byte != '"' && byte != '\\'))
            continue;
        buffer_append(out, text.data + copied, at - copied);
        copied = at + 1;
        char letter = escape_letters[strchrnul(escaped_bytes, byte) - escaped_bytes];
        if (letter)
            buffer_append(out, (char[]){'\\', letter}, 2);
        else
            buffer_printf(out, "\\u%04x", byte);
    }
    if (copied < text.size)
        buffer_put_slice(out, text_after(text, copied));
}

void json_quote(struct slice text, struct buffer *out)
{
    buffer_put_byte(out, '"');
    json_escape(text, out);
    buffer_put_byte(out, '"');
}
