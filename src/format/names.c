#include "format/names.h"

#include "base/hash.h"
#include "format/bytes.h"
#include "format/encoding.h"

#include <utf8proc.h>

struct name_slot {
    struct slice name; /* without data if the slot is free */
    size_t column;
};

/* Two hash tables with open addressing, each at most half full. */
struct names {
    struct name_slot *exact, *folded;
    size_t mask;
};

static void fold_point(int32_t point, struct folded_name *folded)
{
    bool counts;
    if (point < 0x80) {
        /* A leading underscore sets a name apart: _id is not id. */
        counts =
            ascii_is_letter(point) || ascii_is_digit(point) || (point == '_' && folded->size == 0);
        point = ascii_lower(point);
    } else {
        utf8proc_category_t category = utf8proc_category(point);
        counts = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
    }
    if (counts)
        folded->size += (size_t)utf8proc_encode_char(point, (uint8_t *)folded->text + folded->size);
}

void names_fold(struct slice name, struct folded_name *folded)
{
    folded->size = 0;
    if (encoding_is_ascii(name)) {
        for (size_t at = 0; at < name.size && name.size <= sizeof folded->text; at++)
            fold_point(name.data[at], folded);
        return;
    }
    int32_t points[sizeof folded->text / 4];
    utf8proc_ssize_t count = utf8proc_decompose(
        (const uint8_t *)name.data, (utf8proc_ssize_t)name.size, points, COUNT_OF(points),
        UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    for (utf8proc_ssize_t i = 0; i < count && (size_t)count <= COUNT_OF(points); i++)
        fold_point(points[i], folded);
}

/* The slot that has the name, or the free one where it belongs. */
static struct name_slot *find_slot(struct name_slot *slots, size_t mask, struct slice name)
{
    size_t at = hash_bytes(name) & mask;
    while (slots[at].name.data && !slice_equal(slots[at].name, name))
        at = (at + 1) & mask;
    return &slots[at];
}

static bool add_column(struct names *names, struct slice name, size_t column, struct arena *arena)
{
    *find_slot(names->exact, names->mask, name) = (struct name_slot){name, column};
    struct folded_name folded;
    names_fold(name, &folded);
    if (folded.size == 0)
        return true;
    struct slice key = {arena_copy(arena, (struct slice){folded.text, folded.size}), folded.size};
    if (!key.data)
        return false;
    /* Columns that fold alike answer only to their exact names. */
    struct name_slot *slot = find_slot(names->folded, names->mask, key);
    *slot = (struct name_slot){key, slot->name.data ? NO_COLUMN : column};
    return true;
}

struct names *names_index(const struct record_shape *shape, struct arena *arena)
{
    size_t capacity = 8;
    while (capacity < 2 * shape->schema.count)
        capacity *= 2;
    struct names *names = ARENA_NEW(arena, struct names, 1);
    if (!names || !(names->exact = ARENA_NEW(arena, struct name_slot, capacity)) ||
        !(names->folded = ARENA_NEW(arena, struct name_slot, capacity)))
        return NULL;
    names->mask = capacity - 1;
    for (size_t c = 0; c < shape->schema.count; c++) {
        if (shape->in_file[c] &&
            !add_column(names, slice_of(shape->schema.columns[c].name), c, arena))
            return NULL;
    }
    return names;
}

struct name_match names_find(const struct names *names, struct slice name)
{
    const struct name_slot *slot = find_slot(names->exact, names->mask, name);
    if (slot->name.data)
        return (struct name_match){slot->column, true};
    struct folded_name folded;
    names_fold(name, &folded);
    slot = find_slot(names->folded, names->mask, (struct slice){folded.text, folded.size});
    return (struct name_match){slot->name.data ? slot->column : NO_COLUMN, false};
}
