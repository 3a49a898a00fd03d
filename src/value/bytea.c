#include "value/bytea.h"

#include "value/text.h"

#define BASE64_LINE_BYTES 57

static const char base64_digits[64] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r';
}

void bytea_encode_hex(struct slice bytes, struct buffer *out)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        buffer_put_byte(out, digits[byte >> 4]);
        buffer_put_byte(out, digits[byte & 15]);
    }
}

bool bytea_decode_hex(struct slice text, struct buffer *out, struct error *error)
{
    int high = -1;
    for (size_t i = 0; i < text.size; i++) {
        if (high < 0 && is_blank(text.data[i]))
            continue;
        int digit = ascii_hex_value(text.data[i]);
        if (digit < 0)
            return FAIL(error, ERROR_DATA, "invalid hexadecimal digit: \"%s\"",
                        excerpt_of(text_prefix(text_after(text, i), 1)).text);
        if (high >= 0)
            buffer_put_byte(out, high << 4 | digit);
        high = high < 0 ? digit : -1;
    }
    return high < 0 || FAIL(error, ERROR_DATA, "invalid hexadecimal data: odd number of digits");
}

void bytea_encode_escape(struct slice bytes, struct buffer *out)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        if (byte == 0 || byte >= 0x80)
            buffer_printf(out, "\\%03o", byte);
        else if (byte == '\\')
            buffer_put_string(out, "\\\\");
        else
            buffer_put_byte(out, byte);
    }
}

/* The byte that three octal digits stand for, or -1. */
static int octal_byte(struct slice text)
{
    int byte = 0;
    for (size_t i = 0; i < 3; i++) {
        if (i == text.size || text.data[i] < '0' || text.data[i] > '7')
            return -1;
        byte = byte * 8 + (text.data[i] - '0');
    }
    return byte <= UINT8_MAX ? byte : -1;
}

bool bytea_decode_escape(struct slice text, struct buffer *out, struct error *error)
{
    for (size_t i = 0; i < text.size; i++) {
        int byte = (uint8_t)text.data[i];
        if (byte == '\\') {
            struct slice rest = text_after(text, i + 1);
            if (slice_starts_with(rest, slice_of("\\")))
                i++;
            else if ((byte = octal_byte(rest)) >= 0)
                i += 3;
            else
                return FAIL_SYNTAX(TYPE_BYTEA, text, error);
        }
        buffer_put_byte(out, byte);
    }
    return true;
}

void bytea_encode_base64(struct slice bytes, struct buffer *out)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = MIN(bytes.size - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < count ? (uint8_t)bytes.data[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            buffer_put_byte(out, i <= count ? base64_digits[group >> (18 - 6 * i) & 63] : '=');
        if ((at + count) % BASE64_LINE_BYTES == 0)
            buffer_put_byte(out, '\n');
    }
}

bool bytea_decode_base64(struct slice text, struct buffer *out, struct error *error)
{
    uint32_t group = 0;
    int held = 0;
    int group_bytes = 3; /* fewer once padding has been seen */
    for (size_t i = 0; i < text.size; i++) {
        if (is_blank(text.data[i]))
            continue;
        const char *digit = memchr(base64_digits, text.data[i], sizeof base64_digits);
        if (!digit && text.data[i] != '=')
            return FAIL(error, ERROR_DATA,
                        "invalid symbol \"%s\" found while decoding base64 sequence",
                        excerpt_of(text_prefix(text_after(text, i), 1)).text);
        if (!digit && group_bytes == 3) {
            if (held < 2)
                return FAIL(error, ERROR_DATA, "unexpected \"=\" while decoding base64 sequence");
            group_bytes = held - 1;
        }
        group = group << 6 | (digit ? (uint32_t)(digit - base64_digits) : 0);
        held = (held + 1) % 4;
        for (int b = 0; held == 0 && b < group_bytes; b++)
            buffer_put_byte(out, (uint8_t)(group >> (16 - 8 * b)));
    }
    return held == 0 || FAIL(error, ERROR_DATA, "invalid base64 end sequence");
}

bool bytea_parse(struct slice text, struct arena *arena, struct value *result, struct error *error)
{
    struct buffer bytes = {0};
    bool decoded = slice_starts_with(text, slice_of("\\x"))
                       ? bytea_decode_hex(text_after(text, 2), &bytes, error)
                       : bytea_decode_escape(text, &bytes, error);
    if (decoded)
        return value_take_buffer(&bytes, arena, result, error);
    buffer_free(&bytes);
    return false;
}

/* Braces may stand around it, and a hyphen after any group of four digits. */
bool bytea_parse_uuid(struct slice text, struct value *result, struct error *error)
{
    struct slice rest = text;
    if (rest.size >= 2 && rest.data[0] == '{' && rest.data[rest.size - 1] == '}')
        rest = (struct slice){rest.data + 1, rest.size - 2};
    *result = (struct value){0};
    for (size_t i = 0; i < sizeof result->uuid; i++) {
        if (i > 0 && i % 2 == 0 && rest.size && rest.data[0] == '-')
            rest = text_after(rest, 1);
        int high = rest.size >= 2 ? ascii_hex_value(rest.data[0]) : -1;
        int low = rest.size >= 2 ? ascii_hex_value(rest.data[1]) : -1;
        if (high < 0 || low < 0)
            return FAIL_SYNTAX(TYPE_UUID, text, error);
        result->uuid[i] = (uint8_t)(high << 4 | low);
        rest = text_after(rest, 2);
    }
    return rest.size == 0 || FAIL_SYNTAX(TYPE_UUID, text, error);
}

void bytea_format_uuid(const struct value *value, struct buffer *out)
{
    static const size_t group_sizes[] = {4, 2, 2, 2, 6};
    const char *next = (const char *)value->uuid;
    for (size_t g = 0; g < COUNT_OF(group_sizes); next += group_sizes[g++]) {
        if (g > 0)
            buffer_put_byte(out, '-');
        bytea_encode_hex((struct slice){next, group_sizes[g]}, out);
    }
}
