#include "format/encoding.h"

#include "format/bytes.h"

#include <utf8proc.h>

#define NO_CHARACTER (-1)
#define REPLACEMENT_CHARACTER 0xfffd

struct character {
    int32_t point; /* or NO_CHARACTER */
    size_t size;
};

static struct character next_windows_1252(uint8_t byte)
{
    /* Bytes 0x80 to 0x9f. The others are their own code points. */
    static const int32_t points[32] = {
        0x20ac, -1,     0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, -1,     0x017d, -1,     -1,     0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, -1,     0x017e, 0x0178,
    };
    return (struct character){byte >= 0x80 && byte < 0xa0 ? points[byte - 0x80] : byte, 1};
}

static struct character next_utf16(enum encoding encoding, struct slice rest)
{
    if (rest.size < 2)
        return (struct character){NO_CHARACTER, 1};
    int32_t high = encoding_unit(encoding, rest.data);
    if (high < 0xd800 || high > 0xdfff)
        return (struct character){high, 2};
    int32_t low = rest.size >= 4 ? encoding_unit(encoding, rest.data + 2) : 0;
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return (struct character){NO_CHARACTER, 2};
    return (struct character){0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), 4};
}

static struct character next_utf8(struct slice rest)
{
    int32_t point;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)rest.data, (utf8proc_ssize_t)MIN(rest.size, 4), &point);
    return size > 0 ? (struct character){point, (size_t)size} : (struct character){NO_CHARACTER, 1};
}

static struct character next_character(enum encoding encoding, struct slice rest)
{
    if (encoding_width(encoding) == 2)
        return next_utf16(encoding, rest);
    if (encoding == ENCODING_WINDOWS_1252)
        return next_windows_1252((uint8_t)rest.data[0]);
    return next_utf8(rest);
}

static size_t write_utf8(int32_t point, char *to)
{
    if (point < 0x80) {
        *to = (char)point;
        return 1;
    }
    return (size_t)utf8proc_encode_char(point, (uint8_t *)to);
}

static struct slice skip_ascii(struct slice bytes)
{
    size_t at = 0;
    while (at + 8 <= bytes.size && !(load_u64(bytes.data + at) & EACH_BYTE(0x80)))
        at += 8;
    while (at < bytes.size && (uint8_t)bytes.data[at] < 0x80)
        at++;
    return text_after(bytes, at);
}

static size_t leading_non_ascii(struct slice bytes)
{
    size_t count = 0;
    while (count < bytes.size && (uint8_t)bytes.data[count] >= 0x80)
        count++;
    return count;
}

bool encoding_is_ascii(struct slice bytes)
{
    return skip_ascii(bytes).size == 0;
}

/* Whether it is UTF-8 without zero bytes. It is quick where most of them are ASCII. */
static bool is_text(struct slice bytes)
{
    if (memchr(bytes.data, 0, bytes.size))
        return false;
    while ((bytes = skip_ascii(bytes)).size) {
        struct slice run = {bytes.data, leading_non_ascii(bytes)};
        if (text_valid_size(run) < run.size)
            return false;
        bytes = text_after(bytes, run.size);
    }
    return true;
}

bool encoding_needs_no_conversion(enum encoding encoding, struct slice bytes)
{
    return encoding_width(encoding) == 1 &&
           (encoding == ENCODING_UTF8 || encoding_is_ascii(bytes)) && is_text(bytes);
}

enum encoding encoding_of_start(struct slice start, size_t *mark_bytes)
{
    static const char *const marks[ENCODING_COUNT] = {
        [ENCODING_UTF8] = "\xef\xbb\xbf",
        [ENCODING_UTF16_LE] = "\xff\xfe",
        [ENCODING_UTF16_BE] = "\xfe\xff",
    };
    for (enum encoding encoding = 0; encoding < ENCODING_COUNT; encoding++) {
        if (marks[encoding] && slice_starts_with(start, slice_of(marks[encoding]))) {
            *mark_bytes = strlen(marks[encoding]);
            return encoding;
        }
    }
    *mark_bytes = 0;

    /* In UTF-16, each ASCII character has one zero byte, always on the same side. */
    size_t units = MIN(start.size, KIB) / 2;
    size_t little = 0;
    size_t big = 0;
    for (size_t i = 0; i < units; i++) {
        little += start.data[2 * i] && !start.data[2 * i + 1];
        big += !start.data[2 * i] && start.data[2 * i + 1];
    }
    if (MAX(little, big) < MAX(2, units / 4) || MIN(little, big) > MAX(little, big) / 4)
        return ENCODING_OPEN;
    return little > big ? ENCODING_UTF16_LE : ENCODING_UTF16_BE;
}

enum encoding encoding_guess(struct slice bytes)
{
    /* Western accents stand alone or in pairs. Longer runs that are not UTF-8 are another script
     * or damage, which UTF-8 refuses where Windows-1252 would turn it into nonsense. */
    size_t utf8_runs = 0;
    size_t western_runs = 0;
    size_t foreign_runs = 0;
    for (struct slice rest = skip_ascii(bytes); rest.size; rest = skip_ascii(rest)) {
        struct slice run = {rest.data, leading_non_ascii(rest)};
        rest = text_after(rest, run.size);
        if (is_text(run))
            utf8_runs++;
        else if (run.size > 2)
            foreign_runs++;
        else
            western_runs++;
    }
    if (utf8_runs + western_runs + foreign_runs == 0)
        return ENCODING_OPEN;
    /* Valid UTF-8 hardly ever comes about by chance, so it weighs much more. */
    return western_runs > 8 * utf8_runs + foreign_runs ? ENCODING_WINDOWS_1252 : ENCODING_UTF8;
}

static bool refuse_character(enum encoding encoding, struct slice rest, struct error *error)
{
    if (next_character(encoding, rest).point == 0)
        return FAIL(error, ERROR_DATA, "the record has a zero byte (NUL), which text cannot hold");
    if (encoding_width(encoding) == 2)
        return FAIL(error, ERROR_DATA,
                    "the record has half a character, which is not valid UTF-16");
    error_set(error, ERROR_DATA, "byte 0x%02x is not valid %s, at \"%s\"", (uint8_t)rest.data[0],
              encoding == ENCODING_WINDOWS_1252 ? "Windows-1252" : "UTF-8",
              excerpt_of((struct slice){rest.data, MIN(rest.size, 24)}).text);
    return FAIL_HINT(error, "fix the line, save the file as UTF-8, or set the option encoding "
                            "(such as encoding = 'windows-1252')");
}

bool encoding_to_text(enum encoding encoding, struct slice bytes, struct arena *arena,
                      struct slice *text, struct error *error)
{
    *text = bytes;
    if (encoding_needs_no_conversion(encoding, bytes))
        return true;

    /* No code unit takes more than three bytes of UTF-8. */
    char *converted = arena_alloc(arena, bytes.size / encoding_width(encoding) * 3);
    if (!converted)
        return FAIL_MEMORY(error);
    size_t size = 0;
    while (bytes.size) {
        struct character next = next_character(encoding, bytes);
        if (next.point <= 0)
            return refuse_character(encoding, bytes, error);
        size += write_utf8(next.point, converted + size);
        bytes = text_after(bytes, next.size);
    }
    *text = (struct slice){converted, size};
    return true;
}

void encoding_append_repaired(enum encoding encoding, struct slice bytes, struct buffer *out)
{
    while (bytes.size) {
        struct character next = next_character(encoding, bytes);
        char *to = buffer_reserve(out, 4);
        if (!to)
            return;
        out->size += write_utf8(next.point > 0 ? next.point : REPLACEMENT_CHARACTER, to);
        bytes = text_after(bytes, next.size);
    }
}
