/* A saved dialect:
 *
 *   byte    version
 *   byte    enum format_kind
 *   byte    enum encoding
 *   byte    enum decimal_mark
 *   byte    enum date_order
 *   byte    1 if lines end with a lone CR, else 0
 *   byte    delimiter
 *   varint  width
 *   varint  size of the header, then its bytes
 */
#include "base/versions.h"
#include "format/encoding.h"
#include "format/record.h"

#include <stdlib.h>

struct dialect dialect_under_options(const struct dialect *dialect,
                                     const struct format_options *options)
{
    struct dialect result = *dialect;
    if (options->decimal)
        result.decimal = options->decimal;
    if (options->date_order)
        result.date_order = options->date_order;
    if (options->delimiter)
        result.delimiter = options->delimiter;
    /* A change to or from UTF-16 would move the records that offsets already point to. */
    if (options->encoding && encoding_width(options->encoding) == 1 &&
        encoding_width(dialect->encoding) == 1)
        result.encoding = options->encoding;
    return result;
}

struct dialect *dialect_copy(const struct dialect *dialect, struct error *error)
{
    struct dialect *copy = malloc(sizeof *copy + dialect->header.size);
    if (!copy)
        return FAIL_MEMORY_NULL(error);
    *copy = *dialect;
    char *header = (char *)(copy + 1);
    copy_bytes(header, dialect->header.data, dialect->header.size);
    copy->header.data = header;
    return copy;
}

void dialect_destroy(struct dialect *dialect)
{
    free(dialect);
}

void dialect_save(const struct dialect *dialect, struct buffer *out)
{
    buffer_put_byte(out, VERSION_OF_FILE_DIALECT);
    buffer_put_byte(out, (int)dialect->kind);
    buffer_put_byte(out, (int)dialect->encoding);
    buffer_put_byte(out, (int)dialect->decimal);
    buffer_put_byte(out, (int)dialect->date_order);
    buffer_put_byte(out, dialect->ends_lines_with_cr);
    buffer_put_byte(out, dialect->delimiter);
    buffer_put_varint(out, dialect->width);
    buffer_put_sized(out, dialect->header);
}

struct dialect *dialect_load(struct slice saved, struct error *error)
{
    struct reader reader = reader_of(saved);
    if (!version_check(reader_byte(&reader), VERSION_OF_FILE_DIALECT, ERROR_DAMAGED, error,
                       "the saved dialect of a file"))
        return NULL;
    struct dialect dialect;
    dialect.kind = reader_byte(&reader);
    dialect.encoding = reader_byte(&reader);
    dialect.decimal = reader_byte(&reader);
    dialect.date_order = reader_byte(&reader);
    dialect.ends_lines_with_cr = reader_byte(&reader);
    dialect.delimiter = (char)reader_byte(&reader);
    dialect.width = reader_varint(&reader);
    dialect.header = reader_sized(&reader);
    if (!reader_finished(&reader) || (dialect.kind != FORMAT_JSON && dialect.kind != FORMAT_CSV) ||
        dialect.encoding >= ENCODING_COUNT || dialect.decimal >= DECIMAL_COUNT ||
        dialect.date_order >= DATE_ORDER_COUNT || dialect.width > DIALECT_SAMPLE_BYTES) {
        error_set(error, ERROR_DAMAGED, "what was saved about a file's format is damaged");
        return NULL;
    }
    return dialect_copy(&dialect, error);
}

size_t dialect_find_line(const struct dialect *dialect, struct slice bytes, uint64_t file_offset)
{
    size_t misalignment = MIN(file_offset % encoding_width(dialect->encoding), bytes.size);
    size_t end = record_line_end(dialect->encoding, bytes, misalignment);
    size_t line_end_size = record_line_end_size(dialect->encoding, bytes, end, false);
    return line_end_size ? end + line_end_size : SIZE_MAX;
}
