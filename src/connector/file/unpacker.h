/* gzip and zstd behind one interface. Members or frames that follow each other are one stream. */
#pragma once

#include "base/buffer.h"

enum packing {
    PACKING_NONE,
    PACKING_GZIP,
    PACKING_ZSTD
};

/* Goes by a file's first bytes. */
enum packing packing_of(struct slice start);

struct unpacker;

/* NULL when memory runs out. */
MUST_CHECK struct unpacker *unpacker_create(enum packing packing);
void unpacker_destroy(struct unpacker *unpacker);

/* Takes bytes off the front of `input`, and appends at most `room` to `out`, which has that room.
 * Returns false if the input is not valid. */
MUST_CHECK bool unpacker_run(struct unpacker *unpacker, struct slice *input, struct buffer *out,
                             size_t room);
/* Whether the input so far ends where a member or frame does. */
bool unpacker_is_whole(const struct unpacker *unpacker);
