/* Memory that is freed all at once. A zeroed arena is empty and ready. One thread at a time.
 * Every function that allocates returns NULL when memory runs out. */
#pragma once

#include "base/core.h"

struct arena {
    char *next, *end;
    struct arena_block *used;  /* newest first */
    struct arena_block *spare; /* kept by a reset */
    size_t used_bytes;
};

void *arena_grow(struct arena *arena, size_t size);

/* Aligned to 8 bytes, and not zeroed. */
MUST_CHECK static inline void *arena_alloc(struct arena *arena, size_t size)
{
    if (UNLIKELY(size >= (size_t)(arena->end - arena->next)))
        return arena_grow(arena, size);
    void *memory = arena->next;
    arena->next += round_up(size, 8);
    return memory;
}

MUST_CHECK void *arena_zeroed(struct arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))

/* A copy that ends in a zero byte. */
MUST_CHECK char *arena_copy(struct arena *arena, struct slice bytes);
MUST_CHECK char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Makes room for one more item in an array that only this function has grown, starting from NULL.
 * Returns the array, which may have moved. */
MUST_CHECK void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size);

/* Frees every allocation, and keeps the memory for the next ones. */
void arena_reset(struct arena *arena);
/* The same, but keeps only as much as was in use. */
void arena_trim(struct arena *arena);
void arena_free(struct arena *arena);
