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

static struct piece first_piece(const char *text)
{
    struct piece piece = {0};
    while (is_plain_ascii(text[piece.size]))
        piece.width = ++piece.size;
    if (piece.size > 0)
        return piece;

    int32_t code;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &code);
    piece.size = size > 0 ? (size_t)size : 1;
    if (size > 0 && !disturbs_terminal(code))
        piece.width = utf8proc_charwidth(code);
    else if (size > 1)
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
