#include "connector/file/lines.h"

#define CHUNK_BYTES (256 * KIB)
/* A line end takes at most this, as CR LF in UTF-16. */
#define LINE_END_BYTES 4
#define GLANCE_BYTES ((size_t)256)

/* The size of the line at `at` in a chunk that starts at `offset`, or 0 if it has no end there. */
static size_t line_at(const struct input *input, struct slice chunk, size_t at, uint64_t offset)
{
    struct slice rest = {chunk.data + at, chunk.size - at};
    size_t size = dialect_find_line(input->dialect, rest, offset + at);
    return size == SIZE_MAX ? 0 : size;
}

bool lines_count(const struct input *input, uint64_t from, uint64_t to, struct buffer *scratch,
                 uint64_t *count, struct error *error)
{
    *count = 0;
    while (from < to) {
        struct slice chunk;
        TRY(content_view(input->content, from, CHUNK_BYTES, scratch, &chunk, error));
        size_t at = 0;
        for (size_t size; from + at < to && (size = line_at(input, chunk, at, from)); at += size)
            ++*count;
        from += at ? at : CHUNK_BYTES - LINE_END_BYTES;
    }
    return true;
}

bool lines_find_end(const struct input *input, uint64_t from, uint64_t *end, bool *has_line_end,
                    struct error *error)
{
    for (;; from += CHUNK_BYTES - LINE_END_BYTES) {
        struct slice chunk;
        TRY(content_fetch(input->content, from, CHUNK_BYTES, &chunk, error));
        size_t size = line_at(input, chunk, 0, from);
        *has_line_end = size > 0;
        *end = from + (size ? size : chunk.size);
        if (size || chunk.size < CHUNK_BYTES)
            return true;
    }
}

/* A zero byte is the other half of a UTF-16 space or line end. */
static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\0';
}

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

bool lines_is_open(struct content *content, uint64_t offset, bool *is_open, struct error *error)
{
    struct slice bytes;
    size_t size = MIN(offset, GLANCE_BYTES);
    TRY(content_fetch(content, offset - size, size, &bytes, error));
    while (bytes.size && is_space(bytes.data[bytes.size - 1]))
        bytes.size--;
    *is_open = !bytes.size || !is_line_end(bytes.data[bytes.size - 1]);
    return true;
}

bool lines_find_sequel(struct content *content, uint64_t offset, enum line_sequel *sequel,
                       struct error *error)
{
    struct slice bytes;
    TRY(content_fetch(content, offset, GLANCE_BYTES, &bytes, error));
    size_t at = 0;
    while (at < bytes.size && is_space(bytes.data[at]))
        at++;
    if (at == bytes.size)
        *sequel = at < GLANCE_BYTES ? SEQUEL_NONE : SEQUEL_TEXT;
    else
        *sequel = is_line_end(bytes.data[at]) ? SEQUEL_LINE_END : SEQUEL_TEXT;
    return true;
}
