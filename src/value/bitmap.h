/* Sets of integers as Roaring bitmaps, held in a bytea in the portable format. */
#pragma once

#include "value/value.h"

enum bitmap_width {
    BITMAP_32 = 32,
    BITMAP_64 = 64
};

/* Checks bytes from anywhere, and counts their members. Every other function takes only bytes that
 * have passed. */
MUST_CHECK bool bitmap_count(enum bitmap_width width, struct slice bytes, uint64_t *count,
                             struct error *error);

/* A zeroed bitmap, with its width set, is empty. */
struct bitmap {
    enum bitmap_width width;
    struct buffer parts; /* a 32-bit bitmap for each value of the high half, in order */
};

void bitmap_free(struct bitmap *bitmap);
MUST_CHECK bool bitmap_add(struct bitmap *bitmap, uint64_t member, struct error *error);
MUST_CHECK bool bitmap_add_all(struct bitmap *bitmap, struct slice bytes, struct error *error);
bool bitmap_contains(const struct bitmap *bitmap, uint64_t member);
/* The same set always gives the same bytes. */
MUST_CHECK bool bitmap_write(struct bitmap *bitmap, struct arena *arena, struct slice *bytes,
                             struct error *error);
