/* The fast path for JSON Lines. Programs write their keys in a steady order, so the reader learns
 * the bytes that lead from each value to the next, and compares those in place of parsing them. A
 * row may leave out any of those steps. It is well-formed if they bring it to its closing brace. */
#include "format/encoding.h"
#include "format/group.h"
#include "format/json.h"
#include "format/simd.h"
#include "format/words.h"

#include <stdlib.h>

#define MAX_STEPS ((size_t)1024)
#define MAX_LEAD_BYTES (4 * SIMD_BYTES)

struct step {
    char lead[MAX_LEAD_BYTES]; /* such as `, "amount": ` */
    size_t lead_size;
    bool is_opening;             /* the lead has the object's brace, not a comma */
    bool is_exact;               /* the key is the column's exact name */
    struct group_column *column; /* NULL if the value is only checked */
};

struct json_reader {
    const struct splitter *splitter;
    struct step *steps;
    size_t step_count, step_capacity;
    const char *cursors[GROUP_ROWS]; /* after each row's last value so far */
    const char *line_ends[GROUP_ROWS];
};

struct json_reader *json_reader_create(const struct splitter *splitter)
{
    struct json_reader *reader = calloc(1, sizeof *reader);
    if (reader)
        reader->splitter = splitter;
    return reader;
}

void json_reader_destroy(struct json_reader *reader)
{
    if (reader)
        free(reader->steps);
    free(reader);
}

/* At or past `end` if there is none. */
SIMD_FUNCTION static inline const char *find_line_end(const char *at, const char *end)
{
    for (; at < end; at += 2 * SIMD_BYTES) {
        uint64_t ends = simd_bits_of_pair(simd_line_ends(simd_load(at)),
                                          simd_line_ends(simd_load(at + SIMD_BYTES)));
        if (ends)
            return at + simd_first(ends);
    }
    return at;
}

SIMD_FUNCTION static void find_lines(struct json_reader *reader, struct group *group,
                                     struct group_bounds bounds)
{
    size_t rows = 0;
    const char *start = bounds.start;
    for (; group_has_room(bounds, rows, start); rows++) {
        const char *line_end = find_line_end(start, bounds.end);
        const char *next = group_next_line(bounds, line_end);
        if (!next)
            break;
        group->starts[rows] = reader->cursors[rows] = start;
        reader->line_ends[rows] = line_end;
        start = next;
    }
    group->starts[rows] = start;
    group->row_count = rows;
    group->decoded = rows == GROUP_ROWS ? ~(row_set)0 : row_bit(rows) - 1;
}

/* The first quote, backslash, control character or byte outside ASCII. A line end is one. */
SIMD_FUNCTION static inline const char *find_string_stop(const char *at)
{
    for (;; at += SIMD_BYTES) {
        simd_bytes bytes = simd_load(at);
        uint32_t stops = simd_bits((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        if (LIKELY(stops))
            return at + simd_first(stops);
    }
}

/* The end of a short number without an exponent, or NULL for anything else. */
SIMD_FUNCTION static inline const char *find_number_end(const char *at)
{
    at += *at == '-';
    simd_bytes bytes = simd_load(at);
    uint64_t others = ~(uint64_t)simd_bits((bytes >= '0') & (bytes <= '9'));
    size_t size = simd_first(others);
    if (UNLIKELY((size == 0) | ((*at == '0') & (size > 1))))
        return NULL;
    if (at[size] == '.') {
        size_t fraction = simd_first(others >> (size + 1));
        if (UNLIKELY(fraction == 0))
            return NULL;
        size += 1 + fraction;
    }
    return LIKELY(size < SIMD_BYTES && (at[size] | 0x20) != 'e') ? at + size : NULL;
}

/* Moves rows past values of any other kind, which their cursors are at. */
static void take_unusual_values(struct json_reader *reader, struct group *group,
                                struct group_column *column, row_set rows)
{
    enum encoding encoding = group->rules.dialect->encoding;
    while (rows) {
        size_t row = row_take(&rows);
        struct field field;
        const char *end =
            json_scan_member_value(reader->cursors[row], reader->line_ends[row], &field);
        if (!end ||
            (field.kind != FIELD_NULL && !encoding_needs_no_conversion(encoding, field.text))) {
            group->decoded &= ~row_bit(row);
            continue;
        }
        reader->cursors[row] = end;
        if (column && field.kind != FIELD_NULL)
            group_convert_field(group, column, row, field);
    }
}

/* `head` is the lead's first vector. No lead has a line end, so none matches past one. */
SIMD_FUNCTION static inline bool has_lead(const struct step *step, const char *at, simd_bytes head,
                                          uint32_t head_bits)
{
    if (~simd_bits(simd_load(at) == head) & head_bits)
        return false;
    for (size_t done = SIMD_BYTES; UNLIKELY(done < step->lead_size); done += SIMD_BYTES) {
        uint32_t differing = ~simd_bits(simd_load(at + done) == simd_load(step->lead + done));
        if (differing && done + simd_first(differing) < step->lead_size)
            return false;
    }
    return true;
}

/* Moves the rows that have the step's lead past it and its value, and returns them. It is inlined
 * so that a value that is only checked gets a loop of its own. */
SIMD_FUNCTION __attribute__((always_inline)) static inline row_set
take_step(struct json_reader *reader, struct group *group, const struct step *step,
          struct group_column *column, row_set rows)
{
    size_t lead_size = step->lead_size;
    simd_bytes head = simd_load(step->lead);
    uint32_t head_bits = (uint32_t)(row_bit(MIN(lead_size, SIMD_BYTES)) - 1);
    struct value *values = column ? column->values : NULL;
    row_set taken = rows;
    row_set bare = 0;
    row_set unusual = 0;
    while (rows) {
        size_t row = row_take(&rows);
        if (UNLIKELY(!has_lead(step, reader->cursors[row], head, head_bits))) {
            taken &= ~row_bit(row);
            continue;
        }
        const char *start = reader->cursors[row] + lead_size;
        const char *end;
        if (*start == '"' && LIKELY(*(end = find_string_stop(start + 1)) == '"')) {
            if (column)
                group_set_text(&values[row], start + 1, (size_t)(end - start - 1));
            end++;
        } else if (LIKELY(end = find_number_end(start))) {
            if (column)
                group_set_text(&values[row], start, (size_t)(end - start));
            bare |= row_bit(row);
        } else {
            end = start;
            unusual |= row_bit(row);
        }
        reader->cursors[row] = end;
    }

    /* Where a key comes twice, the last one wins. */
    if (column) {
        column->converted &= ~taken;
        column->bare = (column->bare & ~taken) | bare;
        column->quoted = (column->quoted & ~taken) | (taken & ~bare & ~unusual);
    }
    take_unusual_values(reader, group, column, unusual);
    return taken;
}

static bool is_closed(const char *at, const char *line_end)
{
    if (LIKELY(at + 1 == line_end))
        return *at == '}';
    return slice_equal(text_trim_blanks(text_between(at, line_end)), slice_of("}"));
}

SIMD_FUNCTION void json_reader_read(struct json_reader *reader, struct group *group,
                                    struct group_bounds bounds)
{
    find_lines(reader, group, bounds);
    row_set opened = 0;
    for (size_t s = 0; s < reader->step_count; s++) {
        const struct step *step = &reader->steps[s];
        row_set rows = group->decoded & (step->is_opening ? ~opened : opened);
        opened |= step->column ? take_step(reader, group, step, step->column, rows)
                               : take_step(reader, group, step, NULL, rows);
    }
    row_set decoded = group->decoded & opened;
    for (row_set rows = decoded; rows;) {
        size_t row = row_take(&rows);
        if (UNLIKELY(!is_closed(reader->cursors[row], reader->line_ends[row])))
            decoded &= ~row_bit(row);
    }
    group->decoded = decoded;
}

static size_t find_step(const struct json_reader *reader, size_t from, struct slice lead)
{
    while (
        from < reader->step_count &&
        !slice_equal(lead, (struct slice){reader->steps[from].lead, reader->steps[from].lead_size}))
        from++;
    return from;
}

static bool describe_step(const struct json_reader *reader, struct group *group, struct slice lead,
                          struct field key, struct step *step)
{
    struct name_match match;
    struct error ignored;
    TRY(lead.size <= MAX_LEAD_BYTES);
    TRY(splitter_match(reader->splitter->names, key, group->rules.arena, &match, &ignored));
    *step = (struct step){.lead_size = lead.size,
                          .is_opening = text_trim_blanks(lead).data[0] == '{',
                          .is_exact = match.is_exact};
    memcpy(step->lead, lead.data, lead.size);
    for (size_t c = 0; c < group->column_count; c++) {
        if (group->columns[c].index == match.column)
            step->column = &group->columns[c];
    }
    /* Steps cannot tell which of an exact key and a like one should win. */
    for (size_t s = 0; step->column && s < reader->step_count; s++)
        TRY(reader->steps[s].column != step->column || reader->steps[s].is_exact == step->is_exact);
    return true;
}

static bool insert_step(struct json_reader *reader, size_t position, const struct step *step)
{
    if (reader->step_count == reader->step_capacity) {
        size_t capacity = MAX(16, 2 * reader->step_capacity);
        struct step *steps =
            capacity <= MAX_STEPS ? realloc(reader->steps, capacity * sizeof *steps) : NULL;
        if (!steps)
            return false;
        reader->steps = steps;
        reader->step_capacity = capacity;
    }
    memmove(&reader->steps[position + 1], &reader->steps[position],
            (reader->step_count++ - position) * sizeof *step);
    reader->steps[position] = *step;
    return true;
}

/* Adds the steps that the line needs. False if they do not fit, or too many others are in the way.
 */
static bool merge_steps(struct json_reader *reader, struct group *group, struct slice line)
{
    struct json_members members;
    struct error ignored;
    TRY(json_members_start(&members, line, &ignored));
    size_t keys = 0;
    size_t position = 0;
    for (const char *cursor = line.data; !members.is_done; keys++, position++) {
        struct json_member member;
        TRY(json_next_member(&members, &member, &ignored));
        struct slice value = json_written(member.value);
        struct slice lead = text_between(cursor, value.data);
        cursor = value.data + value.size;

        size_t found = find_step(reader, position, lead);
        struct step step;
        if (found < reader->step_count)
            position = found;
        else
            TRY(describe_step(reader, group, lead, member.key, &step) &&
                insert_step(reader, position, &step));
    }
    return reader->step_count <= 4 * keys + 16;
}

void json_reader_learn(struct json_reader *reader, struct group *group, struct slice line)
{
    /* Any steps are safe to keep, as a row that they do not fit goes to the twin. */
    if (!merge_steps(reader, group, line)) {
        reader->step_count = 0;
        merge_steps(reader, group, line);
    }
}
