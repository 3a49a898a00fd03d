#include "operator/window/sliding.h"

#include "value/calendar.h"

bool sliding_start(struct sliding *sliding, const struct window_plan *window,
                   const struct batch *batch, size_t width, struct arena *arena,
                   struct error *error)
{
    struct value **columns = ARENA_NEW(arena, struct value *, width);
    struct value *starts = arena_alloc(arena, BATCH_ROWS * sizeof *starts);
    uint16_t *rows = arena_alloc(arena, BATCH_ROWS * sizeof *rows);
    if (!columns || !starts || !rows)
        return FAIL_MEMORY(error);
    memcpy(columns, batch->columns, width * sizeof(struct value *));
    size_t count = 0;
    for (size_t i = 0; i < batch->selected.count; i++) {
        uint16_t row = batch->selected.rows[i];
        starts[row] = columns[window->key][row];
        if (!starts[row].is_null && time_is_finite(starts[row].integer))
            rows[count++] = row;
    }
    columns[window->key] = starts;
    *sliding = (struct sliding){{columns, batch->weights, {rows, count}}, window, window->overlap};
    return true;
}

bool sliding_next(struct sliding *sliding)
{
    const struct batch *batch = &sliding->batch;
    if (!--sliding->left || !batch->selected.count)
        return false;
    for (size_t i = 0; i < batch->selected.count; i++)
        batch->columns[sliding->window->key][batch->selected.rows[i]].integer -=
            sliding->window->slide_us;
    return true;
}
