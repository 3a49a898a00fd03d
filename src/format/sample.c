#include "format/sample.h"

#include "format/csv.h"
#include "format/encoding.h"

static bool has_extension(const char *file_name, const char *extension)
{
    /* It need not come last: orders.csv.1.gz is CSV. */
    const char *slash = strrchr(file_name, '/');
    for (const char *at = slash ? slash : file_name; (at = strcasestr(at, extension)); at++) {
        if (!ascii_is_letter(at[strlen(extension)]))
            return true;
    }
    return false;
}

static enum format_kind kind_of_name(const char *file_name)
{
    if (has_extension(file_name, ".jsonl") || has_extension(file_name, ".ndjson") ||
        has_extension(file_name, ".json"))
        return FORMAT_JSON;
    if (has_extension(file_name, ".csv") || has_extension(file_name, ".tsv") ||
        has_extension(file_name, ".tab") || has_extension(file_name, ".psv"))
        return FORMAT_CSV;
    return FORMAT_UNKNOWN;
}

static enum format_kind kind_of_contents(enum encoding encoding, struct slice bytes)
{
    size_t width = encoding_width(encoding);
    for (size_t at = 0; at + width <= bytes.size; at += width) {
        int unit = encoding_unit(encoding, bytes.data + at);
        if (unit > ' ')
            return unit == '{' || unit == '[' ? FORMAT_JSON : FORMAT_CSV;
    }
    return FORMAT_UNKNOWN;
}

static bool refuse_binary(struct slice start, struct error *error)
{
    static const struct {
        struct slice magic;
        const char *name;
    } kinds[] = {
        {{"PK\x03\x04", 4}, "a zip archive or an Excel workbook"},
        {{"\xd0\xcf\x11\xe0", 4}, "an Excel workbook"},
        {{"PAR1\x15", 5}, "Parquet"},
        {{"\xfd"
          "7zXZ",
          5},
         "compressed with xz"},
        {{"\xff\xfe\0\0", 4}, "in UTF-32"},
        {{"\0\0\xfe\xff", 4}, "in UTF-32"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (slice_starts_with(start, kinds[i].magic)) {
            error_set(error, ERROR_DATA, "the file is %s, which cannot be read", kinds[i].name);
            return FAIL_HINT(error, "save it as CSV or JSON Lines in UTF-8");
        }
    }
    return true;
}

static enum encoding first_encoding(const struct format_options *options, struct slice start,
                                    size_t *mark_bytes)
{
    enum encoding shown = encoding_of_start(start, mark_bytes);
    if (*mark_bytes)
        return shown;
    if (options->encoding)
        return options->encoding;
    return options->is_utf16 && !shown ? ENCODING_UTF16_LE : shown;
}

/* Whether the first line ends with a CR that is known to stand alone. */
static bool ends_line_with_cr(enum encoding encoding, struct slice bytes)
{
    size_t end = record_line_end(encoding, bytes, 0);
    return record_line_end_size(encoding, bytes, end, false) == encoding_width(encoding) &&
           encoding_unit(encoding, bytes.data + end) == '\r';
}

/* Excel takes a first line of "sep=;" as naming the delimiter. */
static void read_separator_line(struct sample *sample, struct arena *arena)
{
    struct sample_cursor cursor = sample_walk(sample, ',');
    if (!sample_next(&cursor, arena))
        return;
    struct slice line = cursor.text;
    if (line.data[0] == '"')
        line = text_after(line, 1);
    if (line.size < 5 || strncasecmp(line.data, "sep=", 4) != 0 || (uint8_t)line.data[4] >= 0x80 ||
        line.data[4] == '"')
        return;
    if (!sample->dialect.delimiter)
        sample->dialect.delimiter = line.data[4];
    sample->preamble = cursor.passed;
}

bool sample_open(struct sample *sample, const struct format_options *options, const char *file_name,
                 struct window start, struct arena *arena, struct error *error)
{
    TRY(refuse_binary(start.bytes, error));
    size_t mark_bytes;
    enum encoding encoding = first_encoding(options, start.bytes, &mark_bytes);
    struct slice bytes = text_after(start.bytes, mark_bytes);

    enum format_kind kind = options->kind ? options->kind : kind_of_name(file_name);
    if (!kind)
        kind = kind_of_contents(encoding, bytes);
    /* JSON is UTF-8 by its standard, so there a stray byte is damage and not an accent. */
    if (!encoding && kind == FORMAT_JSON)
        encoding = ENCODING_UTF8;
    if (!encoding)
        encoding = encoding_guess(start.is_last ? bytes : record_whole_lines(bytes));

    bool likes_tabs = has_extension(file_name, ".tsv") || has_extension(file_name, ".tab");
    *sample = (struct sample){
        .window = start,
        .dialect = {.kind = kind,
                    .encoding = encoding,
                    .ends_lines_with_cr = ends_line_with_cr(encoding, bytes),
                    .header = {"", 0}},
        .preamble = {.bytes = mark_bytes},
        .delimiters = likes_tabs ? "\t,;|" : ",;\t|",
    };
    if (kind != FORMAT_CSV)
        return true;
    sample->dialect.delimiter = options->delimiter;
    read_separator_line(sample, arena);
    if (sample->dialect.delimiter &&
        !(sample->delimiters = arena_copy(arena, (struct slice){&sample->dialect.delimiter, 1})))
        return FAIL_MEMORY(error);
    return true;
}

struct sample_cursor sample_walk(const struct sample *sample, char delimiter)
{
    struct sample_cursor cursor = {
        .window = sample->window, .dialect = sample->dialect, .passed = sample->preamble};
    cursor.dialect.delimiter = delimiter;
    return cursor;
}

bool sample_next(struct sample_cursor *cursor, struct arena *arena)
{
    for (;;) {
        struct record record;
        enum reading reading = record_read(&cursor->dialect, cursor->window, cursor->passed.bytes,
                                           arena, &record, &cursor->error);
        if (reading == READ_INCOMPLETE)
            return false;
        cursor->passed.bytes += record.size;
        cursor->passed.lines += record.lines;
        cursor->text = record.text;
        if (reading == READ_OK)
            return true;
        cursor->has_bad_record |= reading != READ_EMPTY;
    }
}

size_t sample_usual_width(struct sample_cursor cursor, struct arena *arena, size_t *records)
{
    size_t widths[SAMPLE_HEAD_RECORDS];
    size_t usual = 0;
    *records = 0;
    for (size_t count = 0; count < COUNT_OF(widths) && sample_next(&cursor, arena); count++) {
        struct csv_count fields;
        bool is_sound =
            csv_count_fields(cursor.text, cursor.dialect.delimiter, &fields, &cursor.error);
        widths[count] = is_sound ? fields.fields : 0;
        size_t alike = 0;
        for (size_t i = 0; is_sound && i <= count; i++)
            alike += widths[i] == widths[count];
        if (alike > *records || (alike == *records && widths[count] > usual)) {
            *records = alike;
            usual = widths[count];
        }
    }
    return usual;
}
