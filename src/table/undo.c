#include "table/undo.h"

#include "store/key_map.h"

/* About how much memory a byte of the changelog can take here. */
#define MEMORY_PER_LOG_BYTE 6
#define RECORD_BYTES MIB

struct history {
    struct slice at_baseline; /* a key's first change shows this */
    struct slice shown;
};

/* The keys of one pass, which are those whose hash leaves `pass` when divided by `passes`. */
struct undo {
    struct table *table;
    uint64_t pass, passes;
    struct key_map keys;
    struct arena arena;
};

static bool keep_image(struct arena *arena, struct slice image, struct slice *kept)
{
    *kept = (struct slice){image.data ? arena_copy(arena, image) : NULL, image.size};
    return kept->data || !image.data;
}

static bool note_change(struct undo *undo, const struct change *change, struct error *error)
{
    if (undo->passes > 1 && (hash_bytes(change->key) >> 32) % undo->passes != undo->pass)
        return true;
    bool is_first;
    struct item *item =
        key_map_ensure(&undo->keys, &undo->arena, change->key, sizeof(struct history), &is_first);
    if (!item)
        return FAIL_MEMORY(error);
    struct history *history = item_payload(item);
    return ((!is_first || keep_image(&undo->arena, change->before, &history->at_baseline)) &&
            keep_image(&undo->arena, change->after, &history->shown)) ||
           FAIL_MEMORY(error);
}

static bool read_histories(struct undo *undo, const struct table_progress *baseline,
                           struct error *error)
{
    struct table *table = undo->table;
    struct table_progress progress = {0};
    struct changelog_reader reader = {0};
    bool ok = progress_copy(baseline, &progress, error) &&
              changelog_open(&reader, table->log.folder, table->layout, &progress, false,
                             table->progress->log_end, error);
    while (ok && (ok = changelog_next(&reader, error)) && !reader.at_end)
        ok = note_change(undo, &reader.change, error);
    changelog_close(&reader);
    progress_free(&progress);
    return ok;
}

static bool write_back(struct undo *undo, uint64_t *undone_keys, struct error *error)
{
    struct table *table = undo->table;
    for (size_t i = 0; i < undo->keys.capacity; i++) {
        struct item *item = undo->keys.slots[i];
        if (!item)
            continue;
        const struct history *history = item_payload(item);
        if (same_value(history->shown, history->at_baseline))
            continue;
        table_log(table, 0,
                  &(struct change){item_key(item), history->shown, history->at_baseline, true});
        ++*undone_keys;
        if (table->lanes[0].record.size >= RECORD_BYTES)
            TRY(table_flush(table, error));
    }
    TRY(table_flush(table, error));
    publisher_release(table->publisher);
    return publisher_wait(table->publisher, publisher_ticket(table->publisher), INT64_MAX, error);
}

bool undo_to_baseline(struct table *table, const struct table_progress *baseline,
                      size_t memory_bytes, uint64_t *undone_keys, struct error *error)
{
    uint64_t log_bytes = table->progress->log_end - baseline->log_end;
    struct undo undo = {
        .table = table,
        .passes = (log_bytes * MEMORY_PER_LOG_BYTE + memory_bytes - 1) / memory_bytes,
    };
    bool ok = true;
    for (; ok && undo.pass < undo.passes; undo.pass++) {
        ok = read_histories(&undo, baseline, error) && write_back(&undo, undone_keys, error);
        key_map_free(&undo.keys);
        arena_free(&undo.arena);
    }
    return ok;
}
