/* The fast path. It takes a group of lines at once and works through them a field at a time, so
 * that each loop does one thing to rows that do not wait for each other.
 *
 * It decodes ordinary rows only, and never refuses one. Whatever it is unsure of, it leaves to its
 * scalar twin (record_read, splitter_split and field_convert), which alone defines what a record
 * means. */
#pragma once

#include "format/splitter.h"

#define GROUP_ROWS ((size_t)64)

/* A bit for each row of a group. */
typedef uint64_t row_set;

static inline row_set row_bit(size_t row)
{
    return (row_set)1 << row;
}

/* Removes the lowest row from a set that is not empty, and returns it. */
static inline size_t row_take(row_set *rows)
{
    size_t row = (size_t)__builtin_ctzll(*rows);
    *rows &= *rows - 1;
    return row;
}

/* Neighbouring rows. A loop over them is cheaper than taking each from a set. */
struct row_run {
    size_t first, end;
};

/* Removes the lowest run from a set that is not empty. */
static inline struct row_run row_take_run(row_set *rows)
{
    size_t first = (size_t)__builtin_ctzll(*rows);
    row_set carried = *rows + row_bit(first);
    *rows &= carried;
    return (struct row_run){first, carried ? (size_t)__builtin_ctzll(carried) : GROUP_ROWS};
}

/* A column that is decoded. A row that is in none of its sets is NULL. */
struct group_column {
    size_t index; /* in the schema */
    const struct column *column;
    struct value *values; /* from the group's first row on */
    row_set converted;    /* the value is final */
    row_set bare, quoted; /* its `bytes` are the field's text, without escapes, and trimmed */
};

struct group {
    struct field_rules rules;
    struct group_column *columns;
    size_t column_count;

    size_t row_count;
    row_set decoded;                    /* the rows that have not been left to the twin */
    const char *starts[GROUP_ROWS + 1]; /* with the start of the line after the last */
};

/* The lines that a group may take. */
struct group_bounds {
    const char *start;
    const char *start_limit; /* each starts before this */
    const char *end;         /* each ends before this, and a window's padding follows it */
    size_t max_rows;
};

static inline bool group_has_room(struct group_bounds bounds, size_t rows, const char *start)
{
    return rows < bounds.max_rows && start < bounds.start_limit;
}

/* The start of the next line, or NULL if the line end is not wholly within bounds. */
static inline const char *group_next_line(struct group_bounds bounds, const char *line_end)
{
    if (LIKELY(line_end < bounds.end && *line_end == '\n'))
        return line_end + 1;
    if (line_end + 1 >= bounds.end)
        return NULL;
    return line_end + 1 + (line_end[1] == '\n');
}

/* 1 for a minus sign, else 0. A comparison would compile to a write of part of a register, which
 * makes each row wait for the one before. */
static inline size_t group_sign_size(const char *number)
{
    return ((uint64_t)((uint8_t)*number ^ '-') - 1) >> 63;
}

/* Converts one field the general way. If that fails, it leaves the row to the twin. */
void group_convert_field(struct group *group, struct group_column *column, size_t row,
                         struct field field);

/* Makes every value of the decoded rows final. */
void group_convert(struct group *group);

/* Each reader fills the group's rows and sets from lines of UTF-8 or Windows-1252. */

struct json_reader;
/* NULL when memory runs out. */
MUST_CHECK struct json_reader *json_reader_create(const struct splitter *splitter);
void json_reader_destroy(struct json_reader *reader);
void json_reader_read(struct json_reader *reader, struct group *group, struct group_bounds bounds);
/* Shows it a well-formed line that it left, so that it may take the next ones like it. */
void json_reader_learn(struct json_reader *reader, struct group *group, struct slice line);

struct csv_reader;
/* Wider files are left to the twin. */
#define CSV_READER_MAX_FIELDS ((size_t)4096)
/* The result is in the arena; NULL when memory runs out. */
MUST_CHECK struct csv_reader *csv_reader_create(const struct splitter *splitter,
                                                const struct group *group, struct arena *arena);
void csv_reader_read(struct csv_reader *reader, struct group *group, struct group_bounds bounds);
