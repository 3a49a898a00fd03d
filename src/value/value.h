/* One SQL value. Its type is kept beside it, by the column or expression that it belongs to. */
#pragma once

#include "base/arena.h"
#include "value/type.h"

struct interval {
    int64_t micros;
    int32_t days, months;
};

/* A value never owns memory. A NULL has nothing else set. */
struct value {
    union {
        /* The integer types; boolean as 0 or 1; date as days, and both timestamps as microseconds,
         * since 2000-01-01 UTC. For those three, INT64_MIN and INT64_MAX are the infinities. */
        int64_t integer;
        double real;        /* a real is held widened */
        int128 coefficient; /* a numeric is coefficient / 10^scale, with at most 38 digits */
        /* Text is UTF-8 without zero bytes. jsonb is the text that PostgreSQL prints for it. */
        struct slice bytes;
        struct interval interval;
        uint8_t uuid[16];
    };
    int16_t scale; /* of a numeric; never negative */
    bool is_null;
};

#define VALUE_NULL ((struct value){.is_null = true})

#define FAIL_DIVISION_BY_ZERO(error) FAIL(error, ERROR_DATA, "division by zero")

/* The longest text, bytea or jsonb that a function may build. */
#define VALUE_MAX_BYTES (256 * MIB)

/* Moves a buffer's contents into the arena as a value's bytes. Frees the buffer either way. */
MUST_CHECK bool value_take_buffer(struct buffer *buffer, struct arena *arena, struct value *result,
                                  struct error *error);

/* Fails if the size is past VALUE_MAX_BYTES. */
MUST_CHECK bool value_check_size(size_t size, struct error *error);

/* PostgreSQL's input function, with the type's modifiers applied as on assignment. The result may
 * point into `text`, which must be valid text, or into the arena. */
MUST_CHECK bool value_parse(struct type type, struct slice text, struct arena *arena,
                            struct value *result, struct error *error);

/* PostgreSQL's output function. The value is not NULL. */
void value_format(enum type_id type, const struct value *value, struct buffer *out);

/* The value as PostgreSQL's to_json writes it. It may be NULL. */
void value_format_json(enum type_id type, const struct value *value, struct buffer *out);

/* PostgreSQL's order, under the C collation. Neither value is NULL. */
int value_compare(enum type_id type, const struct value *a, const struct value *b);

enum cast_context {
    CAST_NEVER,
    CAST_EXPLICIT,
    CAST_ASSIGNMENT,
    CAST_IMPLICIT
};

/* The most lenient context in which PostgreSQL converts between two types. */
enum cast_context value_cast_context(enum type_id from, enum type_id to);

/* An explicit cast, modifiers included, of a value that is not NULL. */
MUST_CHECK bool value_cast(enum type_id from, struct type to, const struct value *value,
                           struct arena *arena, struct value *result, struct error *error);
