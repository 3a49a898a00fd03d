#include "value/text.h"

#include <utf8proc.h>

int32_t text_code_point(struct slice text)
{
    utf8proc_int32_t point;
    utf8proc_ssize_t size = (utf8proc_ssize_t)text.size;
    return utf8proc_iterate((const uint8_t *)text.data, size, &point) > 0 ? point : 0;
}

size_t text_length(struct slice text)
{
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += !text_is_continuation(text.data[i]);
    return length;
}

struct slice text_prefix(struct slice text, size_t count)
{
    if (count >= text.size)
        return text;
    size_t size = 0;
    for (; count > 0 && size < text.size; count--)
        size += text_character_size(text.data[size]);
    return (struct slice){text.data, MIN(size, text.size)};
}

size_t text_valid_size(struct slice bytes)
{
    size_t at = 0;
    while (at < bytes.size && bytes.data[at]) {
        const uint8_t *next = (const uint8_t *)bytes.data + at;
        utf8proc_int32_t point;
        utf8proc_ssize_t left = (utf8proc_ssize_t)(bytes.size - at);
        utf8proc_ssize_t size = *next < 0x80 ? 1 : utf8proc_iterate(next, left, &point);
        if (size < 0)
            break;
        at += (size_t)size;
    }
    return at;
}

bool text_equal_ignoring_case(struct slice a, struct slice b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++) {
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}
