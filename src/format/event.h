/* Events: what happens to the tables of a database, with every value as the text that PostgreSQL
 * prints for it. A PostgreSQL source gives events and a sink takes them, so a plain copy needs to
 * understand no type. Outboxes and spools store them:
 *
 *   event   kind (1 byte), table (varint), sized `before`, sized `body`
 *   row     for each column a varint: 0 is NULL, 1 is unchanged, else 2 + size, and the text
 *   lines   rows as COPY's text format has them, each with its line feed */
#pragma once

#include "value/value.h"

/* The numbers are stored. */
enum event_kind {
    /* The body is the table's encoded shape, from here on. Sinks get it decoded, with each event.
     */
    EVENT_SHAPE = 1,
    /* The table of a query's result must exist. */
    EVENT_CREATE,
    /* The body is lines, or what a sink rendered itself. No key in them is in the table yet. */
    EVENT_LINES,
    /* The body is a whole row. It replaces the row with its key, or without a key is one more. */
    EVENT_INSERT,
    /* The body replaces the row that `before` names or, if that is empty, the row with its own key.
     * Only here can a field be unchanged, and only outside the key of a table that has one. While a
     * table loads, the old row may be missing: then a whole row is inserted, and any other skipped.
     */
    EVENT_UPDATE,
    /* `before` names the row: by its key, with NULL elsewhere, or without a key by all its fields.
     */
    EVENT_DELETE,
    EVENT_TRUNCATE,
    /* A source transaction ends here. It belongs to no table. */
    EVENT_COMMIT,

    /* The rest come only with a copy. A load is BEGIN, lines, COPIED, the changes that were made
     * meanwhile, and END. Only from its end on do the table's rows hold together. The bodies of
     * these five are the table's definition, which only a PostgreSQL sink reads. */

    /* Starts a load, or starts an unfinished one over. The target's table must be missing or empty.
     */
    EVENT_LOAD_BEGIN,
    /* The same, but the user has agreed that the load replaces whatever the table holds. */
    EVENT_RELOAD_BEGIN,
    EVENT_LOAD_COPIED,
    EVENT_LOAD_END,
    /* The shape has more columns at its end than before. Rows that are there get their `fill`. */
    EVENT_COLUMNS_ADDED,
    /* No table of the source is loading any more, so they agree with each other. It belongs to no
     * table. */
    EVENT_ALL_LOADED,
};

struct event {
    enum event_kind kind;
    uint64_t table;
    struct slice before, body;
};

static inline bool event_has_table(enum event_kind kind)
{
    return kind != EVENT_COMMIT && kind != EVENT_ALL_LOADED;
}

void event_write(const struct event *event, struct buffer *out);
/* False at the end, and if the reader fails. The event points into the reader's bytes. */
bool event_read(struct reader *reader, struct event *event);

enum cell_kind {
    CELL_NULL,
    CELL_UNCHANGED,
    CELL_TEXT
};

/* One field of a row. */
struct cell {
    enum cell_kind kind;
    struct slice text;
};

static inline void cell_write(struct cell cell, struct buffer *row)
{
    buffer_put_varint(row, cell.kind == CELL_TEXT ? CELL_TEXT + cell.text.size : cell.kind);
    if (cell.kind == CELL_TEXT)
        buffer_put_slice(row, cell.text);
}

static inline struct cell cell_read(struct reader *row)
{
    uint64_t head = reader_varint(row);
    return head < CELL_TEXT ? (struct cell){(enum cell_kind)head, {"", 0}}
                            : (struct cell){CELL_TEXT, reader_slice(row, head - CELL_TEXT)};
}

/* Fails, as damage, unless the row has exactly that many. */
MUST_CHECK bool cells_of_row(struct slice row, struct cell *cells, size_t count,
                             struct error *error);
/* Takes the next line off the reader. Text with escapes is copied into the arena. */
MUST_CHECK bool cells_of_line(struct reader *lines, struct cell *cells, size_t count,
                              struct arena *arena, struct error *error);
/* None may be unchanged. */
void cells_write_line(const struct cell *cells, size_t count, struct buffer *lines);

struct shape_column {
    const char *name;
    const char *type; /* as PostgreSQL spells it, such as "numeric(12,2)" or "public.mood[]" */
    bool not_null;
    struct cell fill; /* its value in the rows that are older than the column */
};

/* What the rows of a table's events look like. A copy leaves generated columns out. */
struct row_shape {
    const char *table; /* in the target, as the sink's options name it */
    bool is_copy;      /* of a PostgreSQL table, and not a query's result */
    struct shape_column *columns;
    size_t column_count;
    size_t *key;
    size_t key_count; /* 0 if it has no key */
};

/* The column with this name, or SIZE_MAX. */
size_t row_shape_find(const struct row_shape *shape, const char *name);
bool row_shape_has_in_key(const struct row_shape *shape, size_t column);

void row_shape_write(const struct row_shape *shape, struct buffer *out);
/* The shape's memory is the arena's. */
MUST_CHECK bool row_shape_read(struct slice bytes, struct arena *arena, struct row_shape *shape,
                               struct error *error);
