/* A radix sort on eight bytes at a time, which passes over bytes that all keys share. */
#include "store/key_sort.h"

#include <stdlib.h>

/* Fewer keys than this are sorted by insertion. */
#define RADIX_MIN_KEYS ((size_t)48)
/* Keys that agree in more words than this are compared whole. */
#define RADIX_MAX_DEPTH ((size_t)8)

struct digit {
    uint64_t word;
    const struct sorted_key *key;
};

/* Word 0 is the space, and the key's bytes follow, padded with zeros. */
static uint64_t word_at(const struct sorted_key *key, size_t depth)
{
    if (depth == 0)
        return key->space;
    size_t offset = (depth - 1) * 8;
    char bytes[8] = {0};
    if (offset < key->bytes.size)
        copy_bytes(bytes, key->bytes.data + offset, MIN(key->bytes.size - offset, 8));
    return __builtin_bswap64(load_u64(bytes));
}

static int compare_digits(const void *left, const void *right)
{
    const struct sorted_key *a = ((const struct digit *)left)->key;
    const struct sorted_key *b = ((const struct digit *)right)->key;
    return a->space != b->space ? COMPARE(a->space, b->space) : slice_compare(a->bytes, b->bytes);
}

static void distribute(const struct digit *from, struct digit *to, size_t count, unsigned shift)
{
    uint32_t starts[256] = {0};
    for (size_t i = 0; i < count; i++)
        starts[from[i].word >> shift & 0xff]++;
    for (uint32_t byte = 0, total = 0; byte < 256; byte++) {
        total += starts[byte];
        starts[byte] = total - starts[byte];
    }
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].word >> shift & 0xff]++] = from[i];
}

static void insert_each(struct digit *digits, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct digit digit = digits[i];
        size_t at = i;
        for (; at > 0 && digits[at - 1].word > digit.word; at--)
            digits[at] = digits[at - 1];
        digits[at] = digit;
    }
}

static void sort_by_word(struct digit *digits, struct digit *spare, size_t count, size_t depth)
{
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        digits[i].word = word_at(digits[i].key, depth);
        varying |= digits[i].word ^ digits[0].word;
    }
    if (count < RADIX_MIN_KEYS) {
        insert_each(digits, count);
        return;
    }
    struct digit *from = digits;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (varying >> shift & 0xff) {
            struct digit *to = from == digits ? spare : digits;
            distribute(from, to, count, shift);
            from = to;
        }
    }
    if (from != digits)
        memcpy(digits, from, count * sizeof *digits);
}

static void sort_from(struct digit *digits, struct digit *spare, size_t count, size_t depth)
{
    if (depth > RADIX_MAX_DEPTH) {
        qsort(digits, count, sizeof *digits, compare_digits);
        return;
    }
    sort_by_word(digits, spare, count, depth);
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && digits[end].word == digits[start].word)
            end++;
        if (end - start > 1)
            sort_from(digits + start, spare, end - start, depth + 1);
    }
}

bool key_sort(struct sorted_key *keys, size_t count, struct error *error)
{
    if (count == 0)
        return true;
    struct sorted_key *unsorted = malloc(count * (sizeof *keys + 2 * sizeof(struct digit)));
    if (!unsorted)
        return FAIL_MEMORY(error);
    struct digit *digits = (void *)(unsorted + count);
    for (size_t i = 0; i < count; i++) {
        unsorted[i] = (struct sorted_key){keys[i].bytes, keys[i].space, (uint32_t)i};
        digits[i].key = &unsorted[i];
    }
    sort_from(digits, digits + count, count, 0);
    for (size_t i = 0; i < count; i++)
        keys[i] = *digits[i].key;
    free(unsorted);
    return true;
}
