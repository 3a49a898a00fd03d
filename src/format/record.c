#include "format/record.h"

#include "format/bytes.h"
#include "format/csv.h"
#include "format/encoding.h"

#define END_OF_BYTES (-1)

static inline int unit_at(enum encoding encoding, struct slice bytes, size_t at)
{
    return at + encoding_width(encoding) <= bytes.size ? encoding_unit(encoding, bytes.data + at)
                                                       : END_OF_BYTES;
}

size_t record_line_end(enum encoding encoding, struct slice bytes, size_t from)
{
    size_t width = encoding_width(encoding);
    while (width == 1 && from + 8 <= bytes.size &&
           !any_byte_below(load_u64(bytes.data + from), '\r' + 1))
        from += 8;
    for (size_t at = from; at + width <= bytes.size; at += width) {
        if (ascii_is_line_end(encoding_unit(encoding, bytes.data + at)))
            return at;
    }
    return bytes.size;
}

size_t record_line_end_size(enum encoding encoding, struct slice bytes, size_t at,
                            bool takes_last_cr)
{
    size_t width = encoding_width(encoding);
    int first = unit_at(encoding, bytes, at);
    if (first != '\r')
        return first == '\n' ? width : 0;
    int second = unit_at(encoding, bytes, at + width);
    if (second == END_OF_BYTES && !takes_last_cr)
        return 0;
    return second == '\n' ? 2 * width : width;
}

struct slice record_whole_lines(struct slice bytes)
{
    while (bytes.size && !ascii_is_line_end(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

static size_t skip_blanks(const struct dialect *dialect, struct slice bytes, size_t at)
{
    while (csv_is_padding(unit_at(dialect->encoding, bytes, at), dialect->delimiter))
        at += encoding_width(dialect->encoding);
    return at;
}

/* Just past the quote that closes the one at `opening`, or SIZE_MAX. */
static size_t skip_quoted(enum encoding encoding, struct slice bytes, size_t opening)
{
    size_t width = encoding_width(encoding);
    for (size_t at = opening + width; at + width <= bytes.size; at += width) {
        if (encoding_unit(encoding, bytes.data + at) != '"')
            continue;
        at += width;
        if (unit_at(encoding, bytes, at) != '"')
            return at;
    }
    return SIZE_MAX;
}

/* Where a CSV record's line end starts, or the size. A quote that is not closed properly gives up
 * at the end of its line, so that it does not take the following records with it. */
static size_t csv_record_end(const struct dialect *dialect, struct slice bytes, bool is_all)
{
    enum encoding encoding = dialect->encoding;
    size_t width = encoding_width(encoding);
    for (size_t at = 0;; at += width) {
        at = skip_blanks(dialect, bytes, at);
        size_t opening = unit_at(encoding, bytes, at) == '"' ? at : SIZE_MAX;
        if (opening != SIZE_MAX) {
            at = skip_quoted(encoding, bytes, opening);
            if (at == SIZE_MAX)
                return is_all ? record_line_end(encoding, bytes, opening) : bytes.size;
            at = skip_blanks(dialect, bytes, at);
        }
        int unit;
        for (; (unit = unit_at(encoding, bytes, at)) != dialect->delimiter; at += width) {
            if (unit == END_OF_BYTES)
                return bytes.size;
            if (ascii_is_line_end(unit))
                return at;
            if (opening != SIZE_MAX)
                return record_line_end(encoding, bytes, opening);
        }
    }
}

static uint64_t count_line_ends(enum encoding encoding, struct slice bytes)
{
    uint64_t count = 0;
    for (size_t at = 0; (at = record_line_end(encoding, bytes, at)) < bytes.size; count++)
        at += record_line_end_size(encoding, bytes, at, true);
    return count;
}

static bool is_empty(const struct dialect *dialect, struct slice text)
{
    return dialect->kind == FORMAT_CSV ? csv_is_empty_row(text, dialect->delimiter)
                                       : text_trim_blanks(text).size == 0;
}

static enum reading to_text(const struct dialect *dialect, struct slice bytes, struct arena *arena,
                            struct slice *text, struct error *reason)
{
    if (dialect->encoding == ENCODING_OPEN && !encoding_is_ascii(bytes)) {
        error_set(reason, ERROR_DATA, "the encoding of \"%s\" is not known",
                  excerpt_of(bytes).text);
        error_set_hint(
            reason,
            "in the table's WITH list, add encoding = 'utf-8' or encoding = 'windows-1252'");
        return READ_UNSETTLED;
    }
    if (!encoding_to_text(dialect->encoding, bytes, arena, text, reason))
        return READ_BAD;
    /* Joining JSON files leaves their byte-order marks inside. */
    if (dialect->kind == FORMAT_JSON)
        text_take_prefix(text, "\xef\xbb\xbf");
    return is_empty(dialect, *text) ? READ_EMPTY : READ_OK;
}

enum reading record_read(const struct dialect *dialect, struct window window, size_t offset,
                         struct arena *arena, struct record *record, struct error *reason)
{
    enum encoding encoding = dialect->encoding;
    struct slice bytes = text_after(window.bytes, offset);
    bytes.size = MIN(bytes.size, WINDOW_MAX_BYTES);
    bool is_all = window.is_last || bytes.size == WINDOW_MAX_BYTES;

    bool is_csv = dialect->kind == FORMAT_CSV;
    size_t end =
        is_csv ? csv_record_end(dialect, bytes, is_all) : record_line_end(encoding, bytes, 0);
    size_t line_end_size =
        record_line_end_size(encoding, bytes, end, is_all || dialect->ends_lines_with_cr);
    if (bytes.size == 0 || (line_end_size == 0 && !is_all))
        return READ_INCOMPLETE;

    bool is_cut = end > RECORD_MAX_BYTES;
    struct slice contents = {bytes.data, MIN(end, RECORD_MAX_BYTES)};
    *record = (struct record){
        .size = is_cut ? contents.size : end + line_end_size,
        .lines = (is_csv ? count_line_ends(encoding, contents) : 0) + (line_end_size && !is_cut),
        .is_cut = is_cut,
    };
    /* A CR that did not wait has counted the line end that this LF may complete. */
    if (dialect->ends_lines_with_cr && unit_at(encoding, bytes, 0) == '\n')
        record->lines = 0;
    if (is_cut) {
        error_set(reason, ERROR_DATA, "the record is longer than the limit of %zu MiB",
                  RECORD_MAX_BYTES / MIB);
        return READ_BAD;
    }
    return to_text(dialect, contents, arena, &record->text, reason);
}
