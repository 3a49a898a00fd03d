/* Saved as varints: for each term that is not empty, 1 + its place, its count, its low 128 bits
 * read as signed, and what the high bits add to that; then 0. */
#include "operator/terms.h"

#include "value/pack.h"

struct term *terms_extend(struct term *terms, int32_t place, struct arena *arena)
{
    struct term *term = terms;
    while (term->place != place && term->next)
        term = term->next;
    if (term->place == place)
        return term;
    term = terms;
    if (!term_is_empty(terms)) {
        if (!(term = ARENA_NEW(arena, struct term, 1)))
            return NULL;
        term->next = terms->next;
        terms->next = term;
    }
    term->place = place;
    return term;
}

bool terms_merge(struct term *terms, const struct term *others, struct arena *arena)
{
    for (const struct term *other = others; other; other = other->next) {
        if (term_is_empty(other))
            continue;
        struct term *term = terms_extend(terms, other->place, arena);
        if (!term)
            return false;
        term->count += other->count;
        term->high += other->high + __builtin_add_overflow(term->low, other->low, &term->low);
    }
    return true;
}

void terms_save(const struct term *terms, struct buffer *out)
{
    for (const struct term *term = terms; term; term = term->next) {
        if (term_is_empty(term))
            continue;
        char *to = buffer_reserve(out, 3 * VARINT_MAX_BYTES + WIDE_MAX_BYTES);
        if (!to)
            return;
        to = varint_write(varint_write(to, (uint64_t)term->place + 1), zigzag(term->count));
        to = wide_write(to, (int128)term->low);
        to = varint_write(to, zigzag(term->high + ((int128)term->low < 0)));
        out->size = (size_t)(to - out->data);
    }
    buffer_put_byte(out, 0);
}

bool terms_load(struct term *terms, struct reader *reader, struct arena *arena)
{
    for (uint64_t place; (place = reader_varint(reader)) > 0;) {
        struct term *term = terms_extend(terms, (int32_t)((place - 1) & INT32_MAX), arena);
        if (!term)
            return false;
        term->count = reader_signed(reader);
        term->low = (uint128)unpack_wide(reader);
        term->high = reader_signed(reader) - ((int128)term->low < 0);
    }
    return true;
}

void term_widen(mpz_t wide, const struct term *term)
{
    mpz_set_si(wide, term->high);
    mpz_mul_2exp(wide, wide, 64);
    mpz_add_ui(wide, wide, (uint64_t)(term->low >> 64));
    mpz_mul_2exp(wide, wide, 64);
    mpz_add_ui(wide, wide, (uint64_t)term->low);
}
