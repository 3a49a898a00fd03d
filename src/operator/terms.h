/* An exact sum, as a short list of wide integers. Each term adds up the numbers of one place, whose
 * meaning (a decimal scale, a binary exponent) is the user's. A zeroed term is an empty list. */
#pragma once

#include "base/buffer.h"

#include <gmp.h>

struct term {
    /* 192 bits in two's complement: room for 2^63 numbers of 128 bits. */
    uint128 low;
    int64_t high;
    int64_t count; /* of the numbers in it */
    struct term *next;
    int32_t place;
};

static inline bool term_is_empty(const struct term *term)
{
    return !term->count && !term->low && !term->high;
}

/* Finds a place's term, or makes it. NULL when memory runs out. */
struct term *terms_extend(struct term *terms, int32_t place, struct arena *arena);

/* Adds a number once if the weight is 1, or takes it back if it is -1. */
MUST_CHECK static inline bool terms_add(struct term *terms, int32_t place, uint128 magnitude,
                                        bool is_negative, int weight, struct arena *arena)
{
    struct term *term = LIKELY(terms->place == place) ? terms : terms_extend(terms, place, arena);
    if (!term)
        return false;
    term->count += weight;
    if (is_negative == (weight < 0))
        term->high += __builtin_add_overflow(term->low, magnitude, &term->low);
    else
        term->high -= __builtin_sub_overflow(term->low, magnitude, &term->low);
    return true;
}

MUST_CHECK bool terms_merge(struct term *terms, const struct term *others, struct arena *arena);
void terms_save(const struct term *terms, struct buffer *out);
MUST_CHECK bool terms_load(struct term *terms, struct reader *reader, struct arena *arena);

static inline bool term_fits_128_bits(const struct term *term)
{
    return term->high == ((int128)term->low < 0 ? -1 : 0);
}

void term_widen(mpz_t wide, const struct term *term);
