#include "printable.h"

#include <stdbool.h>
#include <string.h>
#include <utf8proc.h>

/* A piece of text that is shown either as it is, or as one escape. */
struct piece {
    size_t size;
    size_t width;
    char escape[12]; /* empty if none is needed */
};

static bool is_plain_ascii(char byte)
{
    return byte >= ' ' && byte <= '~';
}

static bool disturbs_terminal(int32_t code)
{
    bool breaks_or_reorders =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return breaks_or_reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

/* Negative for a byte that is not UTF-8. */
static int32_t first_code(const char *text, size_t *size)
{
    int32_t code;
    utf8proc_ssize_t taken =
        utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &code);
    *size = taken > 0 ? (size_t)taken : 1;
    return taken > 0 ? code : -1;
}

static struct piece first_piece(const char *text)
{
    struct piece piece = {0};
    while (is_plain_ascii(text[piece.size]))
        piece.width = ++piece.size;
    if (piece.size > 0)
        return piece;

    int32_t code = first_code(text, &piece.size);
    if (code >= 0 && !disturbs_terminal(code))
        piece.width = utf8proc_charwidth(code);
    else if (piece.size > 1)
        piece.width = snprintf(piece.escape, sizeof piece.escape, "\\u%04x", (unsigned)code);
    else if (*text == '\t' || *text == '\n' || *text == '\r')
        piece.width = snprintf(piece.escape, sizeof piece.escape, "\\%c", "tnvfr"[*text - '\t']);
    else
        piece.width = snprintf(piece.escape, sizeof piece.escape, "\\x%02x", (uint8_t)*text);
    return piece;
}

size_t printable_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        struct piece piece = first_piece(text);
        width += piece.width;
        text += piece.size;
    }
    return width;
}

/* Returns what follows the piece. */
static const char *write_first_piece(FILE *stream, const char *text)
{
    struct piece piece = first_piece(text);
    if (*piece.escape)
        fputs(piece.escape, stream);
    else
        fwrite(text, 1, piece.size, stream);
    return text + piece.size;
}

void printable_write(FILE *stream, const char *text)
{
    while (*text)
        text = write_first_piece(stream, text);
}

void printable_write_lines(FILE *stream, const char *text)
{
    do {
        while (*text && *text != '\n')
            text = write_first_piece(stream, text);
        fputc('\n', stream);
    } while (*text && *++text);
}

void printable_write_within(FILE *stream, const char *text, size_t columns)
{
    while (*text) {
        size_t width = first_piece(text).width;
        if (width > columns)
            break;
        columns -= width;
        text = write_first_piece(stream, text);
    }
    /* Only a stretch of plain letters can be cut. */
    for (; columns > 0 && is_plain_ascii(*text); columns--)
        fputc(*text++, stream);
}

void printable_write_json(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (size_t size; *text; text += size) {
        int32_t code = first_code(text, &size);
        if (code < 0 || disturbs_terminal(code))
            fprintf(stream, "\\u%04x", code < 0 ? 0xfffdU : (unsigned)code);
        else
            fprintf(stream, "%s%.*s", code == '"' || code == '\\' ? "\\" : "", (int)size, text);
    }
    fputc('"', stream);
}
