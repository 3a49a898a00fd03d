/* Reads a table's changelog as JSON Lines, from its files, whether or not the pipeline runs. */
#pragma once

#include "value/type.h"

struct tail;

struct tail_request {
    const char *directory, *table;
    const char *after; /* a cursor, or NULL */
    bool from_start;   /* with neither, it starts at the end */
    bool once;         /* it ends at what is there now */
};

MUST_CHECK struct tail *tail_open(const struct tail_request *request, struct error *error);
void tail_close(struct tail *tail);

struct schema tail_schema(const struct tail *tail);
/* Whether it starts after entries that retention has removed, though asked for the start. */
bool tail_misses_start(const struct tail *tail);

/* The next entry's line, or NULL if there is none by the deadline. Valid until the next call. */
MUST_CHECK bool tail_next(struct tail *tail, int64_t deadline_ms, const char **line,
                          struct error *error);
/* What resumes after the last entry that was given. */
const char *tail_cursor(struct tail *tail);
