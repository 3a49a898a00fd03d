#include "connector/file/openings.h"

#include "base/hash.h"

bool openings_reset(struct openings *openings, size_t expected, struct error *error)
{
    arena_reset(&openings->arena);
    memset(openings->sizes, 0, sizeof openings->sizes);
    openings->count = 0;
    openings->bucket_count = expected + 1;
    openings->buckets = ARENA_NEW(&openings->arena, const struct opening_link *, expected + 1);
    return openings->buckets || FAIL_MEMORY(error);
}

void openings_free(struct openings *openings)
{
    arena_free(&openings->arena);
}

static bool push_link(const struct opening_link **list, struct split *split, struct arena *arena,
                      struct error *error)
{
    struct opening_link *link = ARENA_NEW(arena, struct opening_link, 1);
    if (!link)
        return FAIL_MEMORY(error);
    *link = (struct opening_link){split, *list};
    *list = link;
    return true;
}

bool openings_add(struct openings *openings, struct split *split, struct error *error)
{
    size_t bit = split->mark.opening_size - 1;
    openings->sizes[bit / 64] |= (uint64_t)1 << bit % 64;
    openings->count++;
    size_t bucket = split->mark.opening_hash % openings->bucket_count;
    return push_link(&openings->buckets[bucket], split, &openings->arena, error);
}

/* The next size that some opening has, or SIZE_MAX. */
static size_t size_after(const struct openings *openings, size_t size)
{
    for (size_t bit = size; bit < MARK_HASHED_BYTES; bit = (bit / 64 + 1) * 64) {
        uint64_t word = openings->sizes[bit / 64] >> bit % 64;
        if (word)
            return bit + (size_t)__builtin_ctzll(word) + 1;
    }
    return SIZE_MAX;
}

bool openings_find(const struct openings *openings, struct slice head, size_t limit,
                   struct arena *arena, const struct opening_link **found, struct error *error)
{
    *found = NULL;
    /* One pass over the head gives its hash at every size. */
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    size_t size = 0;
    for (size_t next; (next = size_after(openings, size)) <= head.size; size = next) {
        XXH3_64bits_update(&state, head.data + size, next - size);
        uint64_t hash = XXH3_64bits_digest(&state);
        const struct opening_link *link = openings->buckets[hash % openings->bucket_count];
        for (; link && limit; link = link->next) {
            if (link->split->mark.opening_hash == hash) {
                TRY(push_link(found, link->split, arena, error));
                limit--;
            }
        }
    }
    return true;
}
