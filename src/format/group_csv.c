/* The fast path for CSV. Bit masks of each 64 bytes give a line's delimiters, and only the fields
 * of decoded columns are looked at after that. */
#include "format/csv.h"
#include "format/encoding.h"
#include "format/group.h"
#include "format/simd.h"

#define BLOCK_BYTES (2 * SIMD_BYTES)

struct csv_reader {
    const struct splitter *splitter;
    /* Field f of a row starts at marks[row * stride + f], and ends a byte before the next mark. */
    const char **marks;
    size_t marks_wanted; /* for the last decoded column */
    size_t stride;
    row_set has_escapes;
};

/* What a scan knows about a line that has more than plain ASCII. It carries over between blocks. */
struct oddities {
    bool is_inside;        /* quotes */
    bool is_after_closing; /* the last byte closed quotes, unless the next is a quote too */
    bool is_misquoted;     /* or quoted in a way that is left to the twin */
    bool has_escapes;
    bool needs_text_check;
};

struct csv_reader *csv_reader_create(const struct splitter *splitter, const struct group *group,
                                     struct arena *arena)
{
    struct csv_reader *reader = ARENA_NEW(arena, struct csv_reader, 1);
    if (!reader)
        return NULL;
    reader->splitter = splitter;
    for (size_t c = 0; c < group->column_count; c++)
        reader->marks_wanted =
            MAX(reader->marks_wanted, splitter->position_of[group->columns[c].index] + 2);
    reader->stride = splitter->max_fields + 1;
    /* A block's marks may run over into the next row's, which are written later. */
    reader->marks = ARENA_NEW(arena, const char *, GROUP_ROWS * reader->stride + 2 * BLOCK_BYTES);
    return reader->marks ? reader : NULL;
}

/* Each bit becomes the parity of itself and the bits below it. */
static inline uint64_t running_parity(uint64_t bits)
{
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
}

/* Returns the delimiters that are outside quotes. Quotes must open at the start of a field, and
 * close at its end. */
static inline uint64_t follow_quotes(struct oddities *line, uint64_t quotes, uint64_t delimiters,
                                     uint64_t line_end, bool starts_field)
{
    uint64_t inside = running_parity(quotes) ^ (line->is_inside ? UINT64_MAX : 0);
    uint64_t openings = quotes & inside;
    uint64_t closings = quotes & ~inside;
    delimiters &= ~inside;

    uint64_t after_closing = closings << 1 | line->is_after_closing;
    uint64_t after_delimiter = delimiters << 1 | starts_field;
    line->is_misquoted |= (openings & ~(after_delimiter | after_closing)) ||
                          (after_closing & ~(delimiters | openings | line_end));
    line->has_escapes |= (openings & after_closing) != 0;
    line->is_inside = inside >> 63;
    line->is_after_closing = closings >> 63;
    return delimiters;
}

/* Writes four at a time, whether they are there or not, which spares the CPU a wrong guess. */
SIMD_FUNCTION static inline void note_marks(const char **to, uint64_t delimiters, const char *block)
{
    do {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            *to++ = block + simd_first(delimiters) + 1;
            delimiters &= delimiters - 1;
        }
    } while (delimiters);
}

/* Notes where a line's fields start, and counts them. Returns its end, at or past `end` if none. */
SIMD_FUNCTION static inline const char *scan_line(const struct csv_reader *reader,
                                                  const char *start, const char *end,
                                                  const char **marks, size_t *field_count,
                                                  struct oddities *line)
{
    int8_t delimiter = (int8_t)reader->splitter->dialect.delimiter;
    size_t count = 1;
    const char *at = start;
    for (; at < end; at += BLOCK_BYTES) {
        simd_bytes first = simd_load(at);
        simd_bytes second = simd_load(at + SIMD_BYTES);
        uint64_t ends = simd_bits_of_pair(simd_line_ends(first), simd_line_ends(second));
        uint64_t in_line = ~ends & (ends - 1);
        uint64_t delimiters = in_line & simd_bits_of_pair(first == delimiter, second == delimiter);
        uint64_t odd = in_line & simd_bits_of_pair((first == '"') | (first <= 0),
                                                   (second == '"') | (second <= 0));
        if (UNLIKELY(odd || line->is_inside || line->is_after_closing)) {
            uint64_t quotes = in_line & simd_bits_of_pair(first == '"', second == '"');
            line->needs_text_check |= odd != quotes;
            delimiters = follow_quotes(line, quotes, delimiters, in_line + 1,
                                       at == start || at[-1] == delimiter);
        }
        if (count < reader->marks_wanted)
            note_marks(marks + count, delimiters, at);
        count += (size_t)__builtin_popcountll(delimiters);
        if (ends) {
            at += simd_first(ends);
            break;
        }
    }
    *field_count = count;
    return at;
}

static inline bool is_ordinary(const struct splitter *splitter, struct slice text, size_t fields,
                               struct oddities line)
{
    char delimiter = splitter->dialect.delimiter;
    if (fields < splitter->min_fields || fields > splitter->max_fields || line.is_misquoted ||
        line.is_inside)
        return false;
    if (UNLIKELY(fields > splitter->named_fields) &&
        (fields > splitter->named_fields + 1 || text.data[text.size - 1] != delimiter))
        return false;
    /* The first bytes show that most rows are neither empty nor totals. */
    if (UNLIKELY(text.data[0] == delimiter || (uint8_t)text.data[0] <= ' ') &&
        csv_is_empty_row(text, delimiter))
        return false;
    if (UNLIKELY((load_u32(text.data) | load_u32("    ")) == load_u32("tota")) &&
        csv_is_totals_row(text, delimiter))
        return false;
    return !line.needs_text_check || encoding_needs_no_conversion(splitter->dialect.encoding, text);
}

SIMD_FUNCTION static void find_lines(struct csv_reader *reader, struct group *group,
                                     struct group_bounds bounds)
{
    size_t rows = 0;
    row_set decoded = 0;
    row_set has_escapes = 0;
    const char *start = bounds.start;
    for (; group_has_room(bounds, rows, start); rows++) {
        const char **marks = reader->marks + rows * reader->stride;
        size_t fields;
        struct oddities line = {0};
        const char *line_end = scan_line(reader, start, bounds.end, marks, &fields, &line);
        const char *next = group_next_line(bounds, line_end);
        if (!next)
            break;
        if (LIKELY(is_ordinary(reader->splitter, text_between(start, line_end), fields, line))) {
            marks[0] = start;
            marks[fields] = line_end + 1;
            decoded |= row_bit(rows);
            has_escapes |= (row_set)line.has_escapes << rows;
        }
        group->starts[rows] = start;
        start = next;
    }
    group->starts[rows] = start;
    group->row_count = rows;
    group->decoded = decoded;
    reader->has_escapes = has_escapes;
}

/* A field that is empty, padded or quoted. */
static inline void take_unusual_field(const struct csv_reader *reader, struct group *group,
                                      struct group_column *column, size_t row)
{
    struct slice *text = &column->values[row].bytes;
    if (text->size == 0 && group->rules.options->null_text.size == 0)
        return;
    if (text->size == 0 || text->data[0] != '"') {
        if (group->rules.options->trims)
            *text = text_trim_blanks(*text);
        if (text->size == 0)
            group_convert_field(group, column, row, (struct field){*text, FIELD_UNQUOTED, false});
        else
            column->bare |= row_bit(row);
        return;
    }
    *text = (struct slice){text->data + 1, text->size - 2};
    if (reader->has_escapes & row_bit(row))
        group_convert_field(group, column, row, (struct field){*text, FIELD_QUOTED, true});
    else
        column->quoted |= row_bit(row);
}

SIMD_FUNCTION static void take_column(const struct csv_reader *reader, struct group *group,
                                      struct group_column *column)
{
    const char **first_row = reader->marks + reader->splitter->position_of[column->index];
    size_t stride = reader->stride;
    struct value *values = column->values;
    row_set unusual = 0;
    for (row_set rows = group->decoded; rows;) {
        struct row_run run = row_take_run(&rows);
        for (size_t row = run.first; row < run.end; row++) {
            const char **marks = first_row + row * stride;
            struct slice text = text_between(marks[0], marks[1] - 1);
            values[row] = (struct value){.bytes = text};
            /* One comparison rules out quotes and blanks for nearly all fields. */
            if (UNLIKELY(text.size == 0 || (uint8_t)text.data[0] <= '"' ||
                         (uint8_t)text.data[text.size - 1] <= ' '))
                unusual |= row_bit(row);
        }
    }
    column->bare = group->decoded & ~unusual;
    while (unusual)
        take_unusual_field(reader, group, column, row_take(&unusual));
}

void csv_reader_read(struct csv_reader *reader, struct group *group, struct group_bounds bounds)
{
    find_lines(reader, group, bounds);
    for (size_t c = 0; c < group->column_count; c++)
        take_column(reader, group, &group->columns[c]);
}
