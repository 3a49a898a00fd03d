#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef ARENA_BLOCK_BYTES
#define ARENA_BLOCK_BYTES (120 * KIB)
#endif

struct arena_block {
    struct arena_block *next;
    size_t size;
    char bytes[];
};

static struct arena_block *take_block(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->spare;
    if (block && size == ARENA_BLOCK_BYTES)
        arena->spare = block->next;
    else if (!(block = malloc(sizeof *block + size)))
        return NULL;
    block->size = size;
    block->next = arena->used;
    arena->used = block;
    arena->used_bytes += size;
    return block;
}

void *arena_grow(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size, 8);
    struct arena_block *block = take_block(arena, MAX(size, ARENA_BLOCK_BYTES));
    if (!block)
        return NULL;
    if (size < ARENA_BLOCK_BYTES) {
        arena->next = block->bytes + size;
        arena->end = block->bytes + ARENA_BLOCK_BYTES;
    }
    return block->bytes;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    void *memory = arena_alloc(arena, total);
    return memory ? memset(memory, 0, total) : NULL;
}

char *arena_copy(struct arena *arena, struct slice bytes)
{
    char *copy = arena_alloc(arena, bytes.size + 1);
    if (!copy)
        return NULL;
    copy_bytes(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return NULL;
    char *copy = arena_copy(arena, (struct slice){text, (size_t)size});
    free(text);
    return copy;
}

void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size)
{
    /* The capacity is the count, rounded up to a power of two. */
    if (count & (count - 1))
        return items;
    void *grown = arena_zeroed(arena, count ? count * 2 : 1, item_size);
    if (grown && count)
        memcpy(grown, items, count * item_size);
    return grown;
}

void arena_reset(struct arena *arena)
{
    while (arena->used) {
        struct arena_block *block = arena->used;
        arena->used = block->next;
        if (block->size == ARENA_BLOCK_BYTES) {
            block->next = arena->spare;
            arena->spare = block;
        } else {
            free(block);
        }
    }
    *arena = (struct arena){.spare = arena->spare};
}

static void free_spare(struct arena *arena)
{
    while (arena->spare) {
        struct arena_block *block = arena->spare;
        arena->spare = block->next;
        free(block);
    }
}

void arena_trim(struct arena *arena)
{
    free_spare(arena);
    arena_reset(arena);
}

void arena_free(struct arena *arena)
{
    arena_reset(arena);
    free_spare(arena);
}
