/* The fast path for JSON Lines. Programs write their keys in a steady order, so the reader learns
 * the bytes that lead from each value to the next, and compares those in place of parsing them. A
 * row may leave out any of those steps, and one in another order looks each of them up. It is
 * well-formed if they bring it to its closing brace. */
#include "format/bytes.h"
#include "format/encoding.h"
#include "format/group.h"
#include "format/json.h"
#include "format/json_skim.h"

#include <stdlib.h>

#define MAX_STEPS ((size_t)1024)
#define MAX_LEAD_BYTES (4 * SIMD_BYTES)
#define INDEX_BITS 8
/* For so many groups, the learnt order is not tried again after most rows had another. */
#define UNORDERED_GROUPS 64

struct step {
    char lead[MAX_LEAD_BYTES]; /* such as `, "amount": `, and then a quote, for strings */
    size_t lead_size;
    enum field_kind kind;        /* of the values that it expects */
    bool is_opening;             /* the lead has the object's brace, not a comma */
    bool is_exact;               /* the key is the column's exact name */
    struct group_column *column; /* NULL if the value is only checked */
    struct step *alike;          /* the next one in its place of the index */
    row_set waiting;             /* those that have looked it up */
};

struct json_reader {
    const struct splitter *splitter;
    struct step *steps;
    size_t step_count, step_capacity;
    struct step *index[1 << INDEX_BITS];
    size_t unordered_groups;
    size_t shortest_line;            /* of those learnt; zero before the first */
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
    for (; at < end; at += SIMD_BYTES) {
        uint32_t ends = simd_bits(simd_line_ends(simd_load(at)));
        if (ends)
            return at + simd_first(ends);
    }
    return at;
}

/* It does not look for the end of a line before the shortest would end. A line that is shorter yet
 * is then joined to the next, but no step gets past its true end, so the twin sorts it out. */
SIMD_FUNCTION static void find_lines(struct json_reader *reader, struct group *group,
                                     struct group_bounds bounds)
{
    size_t rows = 0;
    size_t skipped = reader->shortest_line;
    const char *start = bounds.start;
    for (; group_has_room(bounds, rows, start); rows++) {
        const char *line_end =
            find_line_end(start + MIN(skipped, (size_t)(bounds.end - start)), bounds.end);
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

/* The first vector of a lead, held in registers while a loop compares it. */
struct head {
    simd_bytes bytes;
    uint32_t bits; /* which of them count */
};

SIMD_FUNCTION static inline struct head head_of(const char *lead, size_t size)
{
    return (struct head){simd_load(lead), (uint32_t)(row_bit(MIN(size, SIMD_BYTES)) - 1)};
}

SIMD_FUNCTION static inline bool has_head(struct head head, const char *at)
{
    return !(~simd_bits(simd_load(at) == head.bytes) & head.bits);
}

/* No lead has a line end in it, so no comparison goes far past one. */
SIMD_FUNCTION static row_set rows_with_lead(const char *lead, size_t size, const char **cursors,
                                            row_set rows)
{
    for (size_t done = 0; done < size; done += SIMD_BYTES) {
        struct head head = head_of(lead + done, size - done);
        for (row_set left = rows; left;) {
            size_t row = row_take(&left);
            rows ^= (row_set)!has_head(head, cursors[row] + done) << row;
        }
    }
    return rows;
}

/* Moves rows past the step's lead and a plain string or number, and returns those rows. Without a
 * column, `values` is NULL. It is inlined to give each of those four cases its own loop. */
SIMD_FUNCTION static ALWAYS_INLINE row_set take_plain(const struct step *step, bool is_string,
                                                      const char **cursors, struct value *values,
                                                      row_set rows)
{
    size_t lead_size = step->lead_size + is_string;
    if (lead_size > SIMD_BYTES)
        rows = rows_with_lead(step->lead, lead_size, cursors, rows);
    struct head head = head_of(step->lead, lead_size);
    row_set taken = rows;
    while (rows) {
        struct row_run run = row_take_run(&rows);
        for (size_t row = run.first; row < run.end; row++) {
            const char *start = cursors[row] + lead_size;
            const char *end = NULL;
            if (LIKELY(has_head(head, cursors[row])))
                end = is_string ? skim_string(start) : skim_number(start);
            if (UNLIKELY(!end)) {
                taken &= ~row_bit(row);
                continue;
            }
            cursors[row] = end + is_string;
            if (values)
                values[row] = (struct value){.bytes = text_between(start, end)};
        }
    }
    return taken;
}

SIMD_FUNCTION static NEVER_INLINE row_set take_strings(const struct step *step,
                                                       const char **cursors, struct value *values,
                                                       row_set rows)
{
    return values ? take_plain(step, true, cursors, values, rows)
                  : take_plain(step, true, cursors, NULL, rows);
}

SIMD_FUNCTION static NEVER_INLINE row_set take_numbers(const struct step *step,
                                                       const char **cursors, struct value *values,
                                                       row_set rows)
{
    return values ? take_plain(step, false, cursors, values, rows)
                  : take_plain(step, false, cursors, NULL, rows);
}

/* Objects and arrays that no column wants. */
SIMD_FUNCTION static row_set take_nested(const struct step *step, const char **cursors,
                                         row_set rows)
{
    row_set taken = 0;
    for (rows = rows_with_lead(step->lead, step->lead_size, cursors, rows); rows;) {
        size_t row = row_take(&rows);
        const char *end = skim_nested(cursors[row] + step->lead_size);
        if (end) {
            cursors[row] = end;
            taken |= row_bit(row);
        }
    }
    return taken;
}

/* Values of any kind. A malformed one leaves its row to the twin. The step expects
 * the same kind next time. */
SIMD_FUNCTION static row_set take_others(struct json_reader *reader, struct group *group,
                                         struct step *step, row_set rows)
{
    row_set taken = 0;
    for (rows = rows_with_lead(step->lead, step->lead_size, reader->cursors, rows); rows;) {
        size_t row = row_take(&rows);
        struct field field;
        const char *end = json_scan_member_value(reader->cursors[row] + step->lead_size,
                                                 reader->line_ends[row], &field);
        if (!end || ((field.kind == FIELD_STRING || field.kind == FIELD_NESTED) &&
                     !encoding_needs_no_conversion(group->rules.dialect->encoding, field.text))) {
            group->decoded &= ~row_bit(row);
            continue;
        }
        reader->cursors[row] = end;
        taken |= row_bit(row);
        if (field.kind != FIELD_NULL)
            step->kind = field.kind;
        if (step->column)
            group_convert_field(group, step->column, row, field);
    }
    return taken;
}

SIMD_FUNCTION static row_set take_step(struct json_reader *reader, struct group *group,
                                       struct step *step, row_set rows)
{
    struct group_column *column = step->column;
    struct value *values = column ? column->values : NULL;
    row_set strings =
        step->kind == FIELD_STRING ? take_strings(step, reader->cursors, values, rows) : 0;
    row_set numbers =
        step->kind == FIELD_NUMBER ? take_numbers(step, reader->cursors, values, rows) : 0;
    row_set nested =
        step->kind == FIELD_NESTED && !column ? take_nested(step, reader->cursors, rows) : 0;
    row_set taken = strings | numbers | nested;
    if (taken != rows)
        taken |= take_others(reader, group, step, rows & ~taken);
    /* Where a key comes twice, the last one wins. */
    if (column) {
        column->converted &= ~strings & ~numbers;
        column->quoted = (column->quoted & ~taken) | strings;
        column->bare = (column->bare & ~taken) | numbers;
    }
    return taken;
}

static bool is_closed(const char *at, const char *line_end)
{
    if (LIKELY(at + 1 == line_end))
        return *at == '}';
    return slice_equal(text_trim_blanks(text_between(at, line_end)), slice_of("}"));
}

static row_set rows_not_closed(const struct json_reader *reader, row_set rows)
{
    row_set found = 0;
    while (rows) {
        struct row_run run = row_take_run(&rows);
        for (size_t row = run.first; row < run.end; row++) {
            if (UNLIKELY(!is_closed(reader->cursors[row], reader->line_ends[row])))
                found |= row_bit(row);
        }
    }
    return found;
}

/* Returns the rows that have got past their opening brace. */
SIMD_FUNCTION static row_set take_in_order(struct json_reader *reader, struct group *group)
{
    row_set opened = 0;
    for (size_t s = 0; s < reader->step_count; s++) {
        struct step *step = &reader->steps[s];
        row_set rows = group->decoded & (step->is_opening ? ~opened : opened);
        opened |= take_step(reader, group, step, rows);
    }
    return opened;
}

/* A hash of a lead's last bytes before its first colon, and of where that is. */
SIMD_FUNCTION static inline size_t index_place(const char *lead)
{
    size_t size = MIN(simd_first(simd_bits(simd_load(lead) == ':')), SIMD_BYTES - 1) + 1;
    size_t skipped = MAX(size, 8) - 8;
    uint64_t word = load_u64(lead + skipped) << 8 * (8 + skipped - size);
    return (word + size) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - INDEX_BITS);
}

SIMD_FUNCTION static inline struct step *look_up_step(struct json_reader *reader, const char *at)
{
    struct step *step = reader->index[index_place(at)];
    while (step && step->alike && !rows_with_lead(step->lead, step->lead_size, &at, 1))
        step = step->alike;
    return step;
}

/* In each round, every row looks up its next step, and each step takes all that wait for it. */
SIMD_FUNCTION static row_set take_in_any_order(struct json_reader *reader, struct group *group,
                                               row_set rows, row_set opened)
{
    while (rows) {
        struct step *wanted[GROUP_ROWS];
        size_t count = 0;
        while (rows) {
            size_t row = row_take(&rows);
            struct step *step = look_up_step(reader, reader->cursors[row]);
            if (!step)
                continue;
            wanted[count] = step;
            count += !step->waiting;
            step->waiting |= row_bit(row);
        }
        for (size_t i = 0; i < count; i++) {
            struct step *step = wanted[i];
            row_set waiting = step->waiting & (step->is_opening ? ~opened : opened);
            step->waiting = 0;
            rows |= take_step(reader, group, step, waiting);
        }
        opened |= rows;
    }
    return opened;
}

SIMD_FUNCTION void json_reader_read(struct json_reader *reader, struct group *group,
                                    struct group_bounds bounds)
{
    find_lines(reader, group, bounds);
    bool tries_order = reader->unordered_groups == 0;
    reader->unordered_groups -= !tries_order;
    row_set opened = tries_order ? take_in_order(reader, group) : 0;
    row_set strays = group->decoded & (~opened | rows_not_closed(reader, opened));
    if (!strays)
        return;
    opened = take_in_any_order(reader, group, strays, opened);
    group->decoded &= opened & ~rows_not_closed(reader, strays);

    strays &= group->decoded;
    if (tries_order && (size_t)__builtin_popcountll(strays) > GROUP_ROWS / 2) {
        /* The order may have changed for good. */
        size_t row = row_take(&strays);
        json_reader_learn(reader, group, text_between(group->starts[row], reader->line_ends[row]));
        reader->unordered_groups = UNORDERED_GROUPS;
    }
}

/* Looks from a position on, and then before it. The count of steps if there is none. */
static size_t find_step(const struct json_reader *reader, size_t from, struct slice lead)
{
    for (size_t i = 0; i < reader->step_count; i++) {
        size_t position = (from + i) % reader->step_count;
        const struct step *step = &reader->steps[position];
        if (slice_equal(lead, (struct slice){step->lead, step->lead_size}))
            return position;
    }
    return reader->step_count;
}

static void move_step_later(struct json_reader *reader, size_t from, size_t to)
{
    struct step step = reader->steps[from];
    memmove(&reader->steps[from], &reader->steps[from + 1], (to - from) * sizeof step);
    reader->steps[to] = step;
}

static bool describe_step(const struct json_reader *reader, struct group *group, struct slice lead,
                          struct field key, struct step *step)
{
    struct name_match match;
    struct error ignored;
    TRY(lead.size < MAX_LEAD_BYTES);
    TRY(splitter_match(reader->splitter->names, key, group->rules.arena, &match, &ignored));
    *step = (struct step){.lead_size = lead.size,
                          .is_opening = text_trim_blanks(lead).data[0] == '{',
                          .is_exact = match.is_exact};
    memcpy(step->lead, lead.data, lead.size);
    step->lead[lead.size] = '"';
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

/* Adds the steps that the line needs, and puts them in its order. False if they do not fit, or too
 * many others are in the way. */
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
        if (found < position)
            move_step_later(reader, found, --position);
        else if (found < reader->step_count)
            position = found;
        else
            TRY(describe_step(reader, group, lead, member.key, &step) &&
                insert_step(reader, position, &step));
    }
    return reader->step_count <= 4 * keys + 16;
}

SIMD_FUNCTION static void index_steps(struct json_reader *reader)
{
    memset(reader->index, 0, sizeof reader->index);
    for (size_t s = 0; s < reader->step_count; s++) {
        struct step *step = &reader->steps[s];
        struct step **first = &reader->index[index_place(step->lead)];
        step->alike = *first;
        *first = step;
    }
}

void json_reader_learn(struct json_reader *reader, struct group *group, struct slice line)
{
    if (reader->shortest_line == 0 || line.size < reader->shortest_line)
        reader->shortest_line = line.size;
    /* Any steps are safe to keep, as a row that they do not fit goes to the twin. */
    if (!merge_steps(reader, group, line)) {
        reader->step_count = 0;
        merge_steps(reader, group, line);
    }
    index_steps(reader);
}
