/* The 32-bit format is CRoaring's to read and write, but that trusts what it reads, so the bytes
 * are checked here first:
 *
 *   COOKIE_WITH_RUNS (2 bytes), containers - 1 (2), and a bit for each that holds runs;
 *     or COOKIE_WITHOUT_RUNS (4), containers (4)
 *   for each container, the high 16 bits of its members (2), and their count - 1 (2)
 *   each container's offset (4), unless there are runs and fewer than 4 containers
 *   each container: a count (2) and that many starts and lengths - 1; or a sorted array; or 8 KiB
 *
 * The 64-bit format is a count (8), then for each part its high half (4) and a 32-bit bitmap. */
#include "value/bitmap.h"

#include <roaring/roaring.h>

#define COOKIE_WITHOUT_RUNS 12346
#define COOKIE_WITH_RUNS 12347
#define MAX_CONTAINERS 65536
#define ARRAY_MAX_MEMBERS 4096
#define BITSET_WORDS 1024

struct part {
    uint32_t high;
    roaring_bitmap_t *lows;
};

static uint32_t read_u16(struct reader *reader)
{
    uint32_t low = reader_byte(reader);
    return low | (uint32_t)reader_byte(reader) << 8;
}

static uint32_t read_u32(struct reader *reader)
{
    uint32_t low = read_u16(reader);
    return low | read_u16(reader) << 16;
}

static void check_container(struct reader *reader, bool has_runs, uint32_t members)
{
    uint64_t found = 0;
    if (!has_runs && members > ARRAY_MAX_MEMBERS) {
        for (size_t i = 0; i < BITSET_WORDS; i++)
            found += (uint64_t)__builtin_popcountll(reader_u64(reader));
    } else {
        uint32_t least = 0;
        for (uint32_t left = has_runs ? read_u16(reader) : members; left && !reader->failed;
             left--) {
            uint32_t start = read_u16(reader);
            uint32_t length = has_runs ? read_u16(reader) + 1 : 1;
            if (start < least || start + length > UINT16_MAX + 1)
                reader_fail(reader);
            least = start + length;
            found += length;
        }
    }
    if (found != members)
        reader_fail(reader);
}

static uint64_t check_part(struct reader *reader)
{
    uint32_t cookie = read_u32(reader);
    bool has_runs = (cookie & 0xffff) == COOKIE_WITH_RUNS;
    size_t containers = has_runs ? (cookie >> 16) + 1 : read_u32(reader);
    if ((!has_runs && cookie != COOKIE_WITHOUT_RUNS) || containers > MAX_CONTAINERS)
        reader_fail(reader);
    struct slice run_flags = reader_slice(reader, has_runs ? (containers + 7) / 8 : 0);
    struct reader heads = reader_of(reader_slice(reader, containers * 4));
    reader_slice(reader, has_runs && containers < 4 ? 0 : containers * 4);

    uint64_t count = 0;
    for (size_t i = 0, least = 0; i < containers && !reader->failed; i++) {
        uint32_t high = read_u16(&heads);
        uint32_t members = read_u16(&heads) + 1;
        check_container(reader, has_runs && run_flags.data[i / 8] >> i % 8 & 1, members);
        if (high < least)
            reader_fail(reader);
        least = high + 1;
        count += members;
    }
    return count;
}

bool bitmap_count(enum bitmap_width width, struct slice bytes, uint64_t *count, struct error *error)
{
    struct reader reader = reader_of(bytes);
    uint64_t parts = width == BITMAP_64 ? reader_u64(&reader) : 1;
    *count = 0;
    for (uint64_t i = 0, least = 0; i < parts && !reader.failed; i++) {
        uint64_t high = width == BITMAP_64 ? read_u32(&reader) : 0;
        *count += check_part(&reader);
        if (high < least)
            reader_fail(&reader);
        least = high + 1;
    }
    return reader_finished(&reader) ||
           FAIL(error, ERROR_DATA,
                "the value is not a %d-bit Roaring bitmap in the portable format", (int)width);
}

static size_t part_count(const struct bitmap *bitmap)
{
    return BUFFER_COUNT(&bitmap->parts, struct part);
}

static struct part *part_at(const struct bitmap *bitmap, size_t index)
{
    return &BUFFER_ITEMS(&bitmap->parts, struct part)[index];
}

void bitmap_free(struct bitmap *bitmap)
{
    for (size_t i = 0; i < part_count(bitmap); i++)
        roaring_bitmap_free(part_at(bitmap, i)->lows);
    buffer_free(&bitmap->parts);
}

/* Whether there is such a part. Gives its index, or the one that it would have. */
static bool find_part(const struct bitmap *bitmap, uint32_t high, size_t *index)
{
    *index = 0;
    for (size_t end = part_count(bitmap); *index < end;) {
        size_t middle = (*index + end) / 2;
        if (part_at(bitmap, middle)->high < high)
            *index = middle + 1;
        else
            end = middle;
    }
    return *index < part_count(bitmap) && part_at(bitmap, *index)->high == high;
}

static roaring_bitmap_t *ensure_part(struct bitmap *bitmap, uint32_t high, struct error *error)
{
    size_t index;
    if (find_part(bitmap, high, &index))
        return part_at(bitmap, index)->lows;
    struct part part = {high, NULL};
    if (!buffer_reserve(&bitmap->parts, sizeof part) || !(part.lows = roaring_bitmap_create()))
        return FAIL_MEMORY_NULL(error);
    memmove(part_at(bitmap, index + 1), part_at(bitmap, index),
            (part_count(bitmap) - index) * sizeof part);
    bitmap->parts.size += sizeof part;
    *part_at(bitmap, index) = part;
    return part.lows;
}

bool bitmap_add(struct bitmap *bitmap, uint64_t member, struct error *error)
{
    roaring_bitmap_t *lows = ensure_part(bitmap, (uint32_t)(member >> 32), error);
    TRY(lows);
    roaring_bitmap_add(lows, (uint32_t)member);
    return true;
}

bool bitmap_add_all(struct bitmap *bitmap, struct slice bytes, struct error *error)
{
    struct reader reader = reader_of(bytes);
    for (uint64_t left = bitmap->width == BITMAP_64 ? reader_u64(&reader) : 1; left; left--) {
        uint32_t high = bitmap->width == BITMAP_64 ? read_u32(&reader) : 0;
        const char *start = reader.next;
        if (check_part(&reader) == 0)
            continue;
        roaring_bitmap_t *lows = ensure_part(bitmap, high, error);
        TRY(lows);
        roaring_bitmap_t *added =
            roaring_bitmap_portable_deserialize_safe(start, (size_t)(reader.next - start));
        if (!added)
            return FAIL_MEMORY(error);
        roaring_bitmap_or_inplace(lows, added);
        roaring_bitmap_free(added);
    }
    return true;
}

bool bitmap_contains(const struct bitmap *bitmap, uint64_t member)
{
    size_t index;
    return find_part(bitmap, (uint32_t)(member >> 32), &index) &&
           roaring_bitmap_contains(part_at(bitmap, index)->lows, (uint32_t)member);
}

bool bitmap_write(struct bitmap *bitmap, struct arena *arena, struct slice *bytes,
                  struct error *error)
{
    bool is_wide = bitmap->width == BITMAP_64;
    TRY(is_wide || ensure_part(bitmap, 0, error));
    uint64_t count = part_count(bitmap);
    size_t size = is_wide ? sizeof count + count * sizeof(uint32_t) : 0;
    for (size_t i = 0; i < count; i++) {
        roaring_bitmap_remove_run_compression(part_at(bitmap, i)->lows);
        roaring_bitmap_run_optimize(part_at(bitmap, i)->lows);
        size += roaring_bitmap_portable_size_in_bytes(part_at(bitmap, i)->lows);
    }
    char *to = arena_alloc(arena, size);
    if (!to)
        return FAIL_MEMORY(error);
    *bytes = (struct slice){to, size};
    to = is_wide ? mempcpy(to, &count, sizeof count) : to;
    for (size_t i = 0; i < count; i++) {
        to = is_wide ? mempcpy(to, &part_at(bitmap, i)->high, sizeof(uint32_t)) : to;
        to += roaring_bitmap_portable_serialize(part_at(bitmap, i)->lows, to);
    }
    return true;
}
