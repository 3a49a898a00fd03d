/* The saved position. Numbers are varints, hashes take 8 bytes, and strings follow their size.
 *
 *   version, last_number, last_lost_order, most_present, forgotten_count, number of splits
 *   for each split:
 *     number, name, flags, lost_order, lines
 *     offset, opening size, opening hash, a hash for each rung within the offset, tail hash
 *     the hints: size, device, inode, modified_ns and changed_ns (8 bytes each), packed hash
 *     the dialect, which is empty if it equals that of the split before
 */
#include "connector/file/ledger.h"

#include "base/versions.h"

#include <stdlib.h>

/* How many splits are kept beyond the most that were ever present together. */
#define SPARE_SPLITS 500

enum split_flag {
    FLAG_TRUNCATED = 1,
    FLAG_SHORT_COPY = 2,
    FLAG_OPEN_LINE = 4,
    FLAG_FINISHED = 8,
};

static void free_split(struct split *split)
{
    free(split->name);
    buffer_free(&split->dialect);
    free(split);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++)
        free_split(ledger->splits[i]);
    free(ledger->splits);
    *ledger = (struct ledger){0};
}

static struct split *append_split(struct ledger *ledger)
{
    if (ledger->count == ledger->capacity) {
        size_t capacity = MAX(ledger->capacity * 2, 16);
        struct split **splits = realloc(ledger->splits, capacity * sizeof(struct split *));
        if (!splits)
            return NULL;
        ledger->splits = splits;
        ledger->capacity = capacity;
    }
    struct split *split = calloc(1, sizeof *split);
    if (split)
        ledger->splits[ledger->count++] = split;
    return split;
}

struct split *ledger_add(struct ledger *ledger)
{
    struct split *split = append_split(ledger);
    if (split)
        split->number = ++ledger->last_number;
    return split;
}

static int compare_orders(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void forget_up_to(struct ledger *ledger, uint64_t lost_order)
{
    size_t kept = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        struct split *split = ledger->splits[i];
        if (split->lost_order && split->lost_order <= lost_order)
            free_split(split);
        else
            ledger->splits[kept++] = split;
    }
    ledger->forgotten_count += ledger->count - kept;
    ledger->count = kept;
    ledger->revision++;
}

bool ledger_forget_old(struct ledger *ledger, struct error *error)
{
    if (ledger->count <= ledger->most_present + SPARE_SPLITS)
        return true;
    uint64_t *orders = calloc(ledger->count, sizeof *orders);
    if (!orders)
        return FAIL_MEMORY(error);
    size_t lost = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        if (ledger->splits[i]->lost_order)
            orders[lost++] = ledger->splits[i]->lost_order;
    }
    qsort(orders, lost, sizeof *orders, compare_orders);
    size_t excess = MIN(ledger->count - ledger->most_present - SPARE_SPLITS, lost);
    if (excess)
        forget_up_to(ledger, orders[excess - 1]);
    free(orders);
    return true;
}

static void save_split(const struct split *split, const struct split *before, struct buffer *out)
{
    buffer_put_varint(out, split->number);
    buffer_put_sized(out, slice_of(split->name));
    buffer_put_byte(out, (split->was_truncated ? FLAG_TRUNCATED : 0) |
                             (split->is_short_copy ? FLAG_SHORT_COPY : 0) |
                             (split->has_open_line ? FLAG_OPEN_LINE : 0) |
                             (split->seen.is_finished ? FLAG_FINISHED : 0));
    buffer_put_varint(out, split->lost_order);
    buffer_put_varint(out, split->lines);
    mark_save(&split->mark, out);

    buffer_put_varint(out, split->seen.info.size);
    buffer_put_varint(out, split->seen.info.device);
    buffer_put_varint(out, split->seen.info.inode);
    buffer_put_u64(out, (uint64_t)split->seen.info.modified_ns);
    buffer_put_u64(out, (uint64_t)split->seen.info.changed_ns);
    buffer_put_u64(out, split->seen.packed_hash);

    struct slice dialect = buffer_slice(&split->dialect);
    bool repeats = before && slice_equal(dialect, buffer_slice(&before->dialect));
    buffer_put_sized(out, repeats ? slice_of("") : dialect);
}

void ledger_save(const struct ledger *ledger, struct buffer *out)
{
    buffer_put_varint(out, VERSION_OF_FILE_POSITION);
    buffer_put_varint(out, ledger->last_number);
    buffer_put_varint(out, ledger->last_lost_order);
    buffer_put_varint(out, ledger->most_present);
    buffer_put_varint(out, ledger->forgotten_count);
    buffer_put_varint(out, ledger->count);
    for (size_t i = 0; i < ledger->count; i++)
        save_split(ledger->splits[i], i ? ledger->splits[i - 1] : NULL, out);
}

/* Returns false when memory runs out. */
static bool load_split(struct reader *reader, const struct split *before, struct split *split)
{
    split->number = reader_varint(reader);
    struct slice name = reader_sized(reader);
    split->name = strndup(name.data, name.size);
    uint8_t flags = reader_byte(reader);
    split->was_truncated = flags & FLAG_TRUNCATED;
    split->is_short_copy = flags & FLAG_SHORT_COPY;
    split->has_open_line = flags & FLAG_OPEN_LINE;
    split->seen.is_finished = flags & FLAG_FINISHED;
    split->lost_order = reader_varint(reader);
    split->lines = reader_varint(reader);
    split->mark = mark_load(reader);

    split->seen.info.kind = FILE_REGULAR;
    split->seen.info.size = reader_varint(reader);
    split->seen.info.device = reader_varint(reader);
    split->seen.info.inode = reader_varint(reader);
    split->seen.info.modified_ns = (int64_t)reader_u64(reader);
    split->seen.info.changed_ns = (int64_t)reader_u64(reader);
    split->seen.packed_hash = reader_u64(reader);

    struct slice dialect = reader_sized(reader);
    if (!dialect.size && before)
        dialect = buffer_slice(&before->dialect);
    buffer_put_slice(&split->dialect, dialect);
    return split->name && !split->dialect.failed;
}

bool ledger_load(struct ledger *ledger, struct slice position, struct error *error)
{
    if (!position.size)
        return true;
    struct reader reader = reader_of(position);
    TRY(version_check(reader_varint(&reader), VERSION_OF_FILE_POSITION, ERROR_DAMAGED, error,
                      "the saved position of a file source"));
    ledger->last_number = reader_varint(&reader);
    ledger->last_lost_order = reader_varint(&reader);
    ledger->most_present = reader_varint(&reader);
    ledger->forgotten_count = reader_varint(&reader);
    const struct split *before = NULL;
    for (size_t left = reader_count(&reader); left && !reader.failed; left--) {
        struct split *split = append_split(ledger);
        if (!split || !load_split(&reader, before, split))
            return FAIL_MEMORY(error);
        before = split;
    }
    if (reader_finished(&reader))
        return true;
    error_set(error, ERROR_DAMAGED, "the saved position of a file source is damaged");
    return FAIL_HINT(error, "restore the state directory from a backup");
}
