#include "value/batch.h"

#define ROWS_4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define ROWS_16(n) ROWS_4(n), ROWS_4((n) + 4), ROWS_4((n) + 8), ROWS_4((n) + 12)
#define ROWS_64(n) ROWS_16(n), ROWS_16((n) + 16), ROWS_16((n) + 32), ROWS_16((n) + 48)
#define ROWS_256(n) ROWS_64(n), ROWS_64((n) + 64), ROWS_64((n) + 128), ROWS_64((n) + 192)

struct selection selection_first(size_t count)
{
    static const uint16_t all[] = {ROWS_256(0), ROWS_256(256), ROWS_256(512), ROWS_256(768)};
    _Static_assert(COUNT_OF(all) == BATCH_ROWS, "one index for each row");
    assert(count <= BATCH_ROWS);
    return (struct selection){all, count};
}

struct value **batch_columns(struct arena *arena, size_t count, size_t rows)
{
    struct value **columns = ARENA_NEW(arena, struct value *, count);
    for (size_t c = 0; columns && c < count; c++) {
        if (!(columns[c] = arena_alloc(arena, rows * sizeof(struct value))))
            return NULL;
    }
    return columns;
}
