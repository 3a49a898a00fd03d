/* An entry is its size (4 bytes), the packed sort keys (sized), and the packed row. When memory is
 * full, the entries go to a file as one sorted stretch; the stretches are merged at the end. */
#include "engine/sorter.h"

#include "value/pack.h"

#include <stdlib.h>

#define SIZE_BYTES sizeof(uint32_t)
#define TRANSFER_BYTES (32 * KIB)

struct stretch {
    uint64_t offset, end; /* of what is not yet read from the file */
    struct buffer bytes;
    size_t at; /* its current entry */
};

struct sorter {
    const struct query_plan *query;
    uint64_t wanted;
    size_t memory_bytes;
    const char *folder;

    struct arena arena;
    struct buffer entries; /* pointers */
    const char *cutoff;    /* an entry after which no other is wanted, or NULL */
    struct buffer keys, entry;
    size_t taken;

    struct file file;
    uint64_t file_size;
    struct buffer stretches; /* while merging, a heap with the lowest entry first */
};

static struct slice entry_bytes(const char *entry)
{
    return (struct slice){entry, SIZE_BYTES + load_u32(entry)};
}

static struct reader entry_body(const char *entry)
{
    return reader_of((struct slice){entry + SIZE_BYTES, load_u32(entry)});
}

static int compare_keys(const struct query_plan *query, struct slice left, struct slice right)
{
    struct reader a = reader_of(left);
    struct reader b = reader_of(right);
    for (const struct sort_key *key = query->order; key < query->order + query->order_count;
         key++) {
        enum type_id type = query->plan->schema.columns[key->column].type.id;
        struct value x;
        struct value y;
        value_unpack(type, &a, &x);
        value_unpack(type, &b, &y);
        int order = x.is_null || y.is_null ? x.is_null - y.is_null : value_compare(type, &x, &y);
        if (order)
            return (x.is_null || y.is_null ? key->nulls_first : key->descending) ? COMPARE(0, order)
                                                                                 : order;
    }
    return 0;
}

static struct slice keys_of(const char *entry)
{
    struct reader body = entry_body(entry);
    return reader_sized(&body);
}

static int compare_entries(const void *a, const void *b, void *context)
{
    const struct sorter *sorter = context;
    return compare_keys(sorter->query, keys_of(*(const char *const *)a),
                        keys_of(*(const char *const *)b));
}

struct sorter *sorter_create(const struct query_plan *query, uint64_t wanted, size_t memory_bytes,
                             const char *folder, struct error *error)
{
    struct sorter *sorter = malloc(sizeof *sorter);
    if (!sorter)
        return FAIL_MEMORY_NULL(error);
    *sorter = (struct sorter){
        .query = query, .wanted = wanted, .memory_bytes = memory_bytes, .folder = folder};
    return sorter;
}

void sorter_destroy(struct sorter *sorter)
{
    if (!sorter)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&sorter->stretches, struct stretch); i++)
        buffer_free(&BUFFER_ITEMS(&sorter->stretches, struct stretch)[i].bytes);
    buffer_free(&sorter->stretches);
    buffer_free(&sorter->entries);
    buffer_free(&sorter->keys);
    buffer_free(&sorter->entry);
    arena_free(&sorter->arena);
    file_close(&sorter->file);
    free(sorter);
}

/* Sorts the entries in memory, and drops those that are not wanted. Returns how many are left. */
static size_t sort_entries(struct sorter *sorter)
{
    size_t count = BUFFER_COUNT(&sorter->entries, char *);
    if (count)
        qsort_r(sorter->entries.data, count, sizeof(char *), compare_entries, sorter);
    count = MIN(count, sorter->wanted);
    sorter->entries.size = count * sizeof(char *);
    return count;
}

static bool keep_best(struct sorter *sorter, struct error *error)
{
    size_t count = sort_entries(sorter);
    char **entries = BUFFER_ITEMS(&sorter->entries, char *);
    struct arena before = sorter->arena;
    sorter->arena = (struct arena){0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = (sorter->cutoff = entries[i] = arena_copy(&sorter->arena, entry_bytes(entries[i]))) ||
             FAIL_MEMORY(error);
    arena_free(&before);
    return ok;
}

static bool spill(struct sorter *sorter, struct error *error)
{
    if (!file_is_open(&sorter->file)) {
        struct path path = path_of("%s/sort", sorter->folder);
        /* It gives up its name at once, since a query may have several sorters. */
        TRY(folder_ensure(sorter->folder, error) &&
            file_open(&sorter->file, path.text, FILE_CREATE, error) &&
            path_remove(path.text, error));
    }
    struct stretch stretch = {.offset = sorter->file_size};
    struct buffer *pending = &sorter->entry;
    size_t count = sort_entries(sorter);
    buffer_clear(pending);
    for (size_t i = 0; i < count; i++) {
        buffer_put_slice(pending, entry_bytes(BUFFER_ITEMS(&sorter->entries, char *)[i]));
        if (pending->size < TRANSFER_BYTES && i + 1 < count)
            continue;
        TRY(buffer_check(pending, error) &&
            file_write_at(&sorter->file, sorter->file_size, buffer_slice(pending), error));
        sorter->file_size += pending->size;
        pending->size = 0;
    }
    stretch.end = sorter->file_size;
    if (count)
        buffer_append(&sorter->stretches, &stretch, sizeof stretch);
    sorter->entries.size = 0;
    sorter->cutoff = NULL;
    arena_reset(&sorter->arena);
    return buffer_check(&sorter->stretches, error);
}

void query_pack_row(const struct query_plan *query, const struct batch *batch, size_t row,
                    struct buffer *out)
{
    for (size_t column = 0; column < query->shown_count; column++)
        value_pack(query->plan->schema.columns[column].type.id, &batch->columns[column][row], out);
}

static bool add_row(struct sorter *sorter, const struct batch *batch, size_t row,
                    struct error *error)
{
    const struct query_plan *query = sorter->query;
    buffer_clear(&sorter->keys);
    for (const struct sort_key *key = query->order; key < query->order + query->order_count; key++)
        value_pack(query->plan->schema.columns[key->column].type.id,
                   &batch->columns[key->column][row], &sorter->keys);
    TRY(buffer_check(&sorter->keys, error));
    if (sorter->cutoff &&
        compare_keys(query, buffer_slice(&sorter->keys), keys_of(sorter->cutoff)) >= 0)
        return true;

    buffer_clear(&sorter->entry);
    buffer_append(&sorter->entry, "size", SIZE_BYTES);
    buffer_put_sized(&sorter->entry, buffer_slice(&sorter->keys));
    query_pack_row(query, batch, row, &sorter->entry);
    char *entry = arena_copy(&sorter->arena, buffer_slice(&sorter->entry));
    if (!entry || sorter->entry.failed || sorter->entry.size > UINT32_MAX)
        return FAIL_MEMORY(error);
    memcpy(entry, &(uint32_t){(uint32_t)(sorter->entry.size - SIZE_BYTES)}, SIZE_BYTES);
    buffer_put_pointer(&sorter->entries, entry);
    return buffer_check(&sorter->entries, error);
}

bool sorter_add(struct sorter *sorter, const struct batch *batch, struct error *error)
{
    for (size_t i = 0; i < batch->selected.count; i++)
        TRY(add_row(sorter, batch, batch->selected.rows[i], error));
    if (BUFFER_COUNT(&sorter->entries, char *) / 2 > sorter->wanted)
        TRY(keep_best(sorter, error));
    /* Sorting takes a second copy of the pointers. */
    return sorter->arena.used_bytes + 2 * sorter->entries.size < sorter->memory_bytes ||
           spill(sorter, error);
}

static bool has_entry(const struct stretch *stretch)
{
    size_t left = stretch->bytes.size - stretch->at;
    return left >= SIZE_BYTES && left >= entry_bytes(stretch->bytes.data + stretch->at).size;
}

/* Reads on until the stretch has a whole entry, or is used up. */
static bool fill(const struct sorter *sorter, struct stretch *stretch, struct error *error)
{
    while (!has_entry(stretch) && stretch->offset < stretch->end) {
        struct buffer *bytes = &stretch->bytes;
        size_t size = MIN(TRANSFER_BYTES, stretch->end - stretch->offset);
        if (!buffer_reserve(bytes, size))
            return FAIL_MEMORY(error);
        bytes->size -= stretch->at;
        if (stretch->at)
            memmove(bytes->data, bytes->data + stretch->at, bytes->size);
        stretch->at = 0;
        TRY(file_read_at(&sorter->file, stretch->offset, bytes->data + bytes->size, size, &size,
                         error));
        if (size == 0)
            return FAIL(error, ERROR_IO, "%s has been cut short", sorter->file.path);
        bytes->size += size;
        stretch->offset += size;
    }
    return true;
}

/* A stretch that is used up comes after all others. */
static bool comes_before(const struct sorter *sorter, const struct stretch *a,
                         const struct stretch *b)
{
    return has_entry(a) &&
           (!has_entry(b) || compare_keys(sorter->query, keys_of(a->bytes.data + a->at),
                                          keys_of(b->bytes.data + b->at)) < 0);
}

static void sift_down(struct sorter *sorter, size_t at)
{
    struct stretch *heap = BUFFER_ITEMS(&sorter->stretches, struct stretch);
    size_t count = BUFFER_COUNT(&sorter->stretches, struct stretch);
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_before(sorter, &heap[child + 1], &heap[child]);
        if (!comes_before(sorter, &heap[child], &heap[at]))
            break;
        struct stretch moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

bool sorter_finish(struct sorter *sorter, struct error *error)
{
    if (!sorter->stretches.size) {
        sort_entries(sorter);
        return true;
    }
    TRY(spill(sorter, error));
    arena_free(&sorter->arena);
    for (size_t i = BUFFER_COUNT(&sorter->stretches, struct stretch); i-- > 0;) {
        TRY(fill(sorter, &BUFFER_ITEMS(&sorter->stretches, struct stretch)[i], error));
        sift_down(sorter, i);
    }
    return true;
}

bool sorter_next(struct sorter *sorter, struct slice *row, struct error *error)
{
    const char *entry = NULL;
    struct stretch *lowest = BUFFER_ITEMS(&sorter->stretches, struct stretch);
    if (!sorter->stretches.size) {
        if (sorter->taken < BUFFER_COUNT(&sorter->entries, char *))
            entry = BUFFER_ITEMS(&sorter->entries, char *)[sorter->taken];
    } else {
        if (sorter->taken && has_entry(lowest)) {
            lowest->at += entry_bytes(lowest->bytes.data + lowest->at).size;
            TRY(fill(sorter, lowest, error));
            sift_down(sorter, 0);
        }
        entry = has_entry(lowest) ? lowest->bytes.data + lowest->at : NULL;
    }
    sorter->taken++;
    *row = (struct slice){0};
    if (entry) {
        struct reader body = entry_body(entry);
        reader_sized(&body);
        *row = (struct slice){body.next, reader_left(&body)};
    }
    return true;
}
