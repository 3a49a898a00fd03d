/* NULL is one byte, below or above the byte that starts any other value. Then comes the value's
 * key, with every bit flipped if it descends. jsonb has no key that sorts, so it is written here:
 *
 *   its kind plus one, or 0 for an empty array at the top; then
 *   string      its text, then 0
 *   number      whether it is positive, the count of its whole digits as a key, its digits without
 *               zeros at the end, then 0; all but the first byte flipped if it is negative
 *   boolean     its first letter
 *   container   its count of items as a key, then each item's key, if it has one, and value
 */
#include "value/ordering.h"

#include "value/jsonb.h"
#include "value/key.h"
#include "value/text.h"

enum presence {
    NULL_FIRST,
    PRESENT,
    NULL_LAST
};

static void flip_from(size_t start, struct buffer *out)
{
    for (size_t i = start; i < out->size; i++)
        out->data[i] = (char)~out->data[i];
}

static void append_count(size_t count, struct buffer *out)
{
    key_append(type_of(TYPE_BIGINT), &(struct value){.integer = (int64_t)count}, out);
}

static void append_json_string(struct slice string, struct buffer *out)
{
    const char *next = string.data + 1;
    for (int byte; (byte = jsonb_string_next(&next)) >= 0;)
        buffer_put_byte(out, byte);
    buffer_put_byte(out, 0);
}

static void append_json_number(struct slice number, struct buffer *out)
{
    bool is_negative = text_take_sign(&number);
    buffer_put_byte(out, !is_negative);
    size_t start = out->size;
    struct slice whole = text_take_digits(&number);
    while (number.size && strchr("0.", number.data[number.size - 1]))
        number.size--;
    append_count(whole.size, out);
    buffer_put_slice(out, whole);
    buffer_put_slice(out, number);
    buffer_put_byte(out, 0);
    if (is_negative)
        flip_from(start, out);
}

/* Recursion stops at JSON_MAX_DEPTH, as values do. */
static void append_json(struct slice json, struct buffer *out)
{
    enum jsonb_kind kind = jsonb_kind_of(json);
    buffer_put_byte(out, (int)kind + 1);
    if (kind == JSONB_STRING) {
        append_json_string(json, out);
    } else if (kind == JSONB_NUMBER) {
        append_json_number(json, out);
    } else if (kind == JSONB_BOOLEAN) {
        buffer_put_byte(out, json.data[0]);
    } else if (kind != JSONB_NULL) {
        append_count(jsonb_item_count(json), out);
        struct jsonb_elements items = jsonb_items_of(json);
        for (struct jsonb_item item; jsonb_items_next(&items, &item);) {
            if (item.key.size)
                append_json_string(item.key, out);
            append_json(item.value, out);
        }
    }
}

void ordering_append(struct type type, const struct value *value, bool descending, bool nulls_first,
                     struct buffer *out)
{
    buffer_put_byte(out, !value->is_null ? PRESENT : nulls_first ? NULL_FIRST : NULL_LAST);
    if (value->is_null)
        return;
    size_t start = out->size;
    if (type.id != TYPE_JSONB)
        key_append(type, value, out);
    else if (slice_equal(value->bytes, slice_of("[]")))
        buffer_put_byte(out, 0);
    else
        append_json(value->bytes, out);
    if (descending)
        flip_from(start, out);
}
