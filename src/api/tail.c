#include "engine/tail.h"

#include "api/outcome.h"
#include "base/clock.h"

/* The handle is the engine's own. */
static struct tail *inner(pawl_tail *tail)
{
    return (struct tail *)tail;
}

pawl_error *pawl_tail_open(const char *state_directory, const char *table, const char *after,
                           unsigned flags, pawl_tail **tail)
{
    struct error error;
    struct tail_request request = {state_directory, table, after, flags & PAWL_TAIL_FROM_START,
                                   flags & PAWL_TAIL_ONCE};
    *tail = NULL;
    if (after && request.from_start)
        return api_outcome(
            FAIL(&error, ERROR_INVALID, "a tail starts either at the start or after a cursor"),
            &error);
    *tail = (pawl_tail *)tail_open(&request, &error);
    return api_outcome(*tail, &error);
}

void pawl_tail_close(pawl_tail *tail)
{
    tail_close(inner(tail));
}

bool pawl_tail_misses_start(pawl_tail *tail)
{
    return tail_misses_start(inner(tail));
}

const char *pawl_tail_column_type(pawl_tail *tail, size_t column)
{
    struct schema schema = tail_schema(inner(tail));
    return column < schema.count ? type_name(schema.columns[column].type.id) : NULL;
}

pawl_error *pawl_tail_next(pawl_tail *tail, unsigned wait_ms, const char **line)
{
    struct error error;
    int64_t deadline_ms = wait_ms ? clock_steady_ms() + wait_ms : 0;
    return api_outcome(tail_next(inner(tail), deadline_ms, line, &error), &error);
}

const char *pawl_tail_cursor(pawl_tail *tail)
{
    return tail_cursor(inner(tail));
}
