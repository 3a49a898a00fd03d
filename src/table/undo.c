#include "table/undo.h"

/* About how much memory a byte of the changelog can take here. */
#define MEMORY_PER_LOG_BYTE 6

struct history {
    struct slice at_baseline; /* a key's first change shows this */
    struct slice shown;
    char *room; /* for `shown`, and used again, so that a hot key's changes do not pile up */
    size_t room_size;
};

static bool keep_image(struct arena *arena, struct slice image, struct slice *kept)
{
    *kept = (struct slice){image.data ? arena_copy(arena, image) : NULL, image.size};
    return kept->data || !image.data;
}

static bool keep_shown(struct arena *arena, struct history *history, struct slice image)
{
    history->shown = NO_VALUE;
    if (!image.data)
        return true;
    if (!history->room || image.size > history->room_size) {
        history->room_size = MAX(image.size, 2 * history->room_size);
        TRY(history->room = arena_alloc(arena, history->room_size));
    }
    copy_bytes(history->room, image.data, image.size);
    history->shown = (struct slice){history->room, image.size};
    return true;
}

static bool note_change(struct undo *undo, const struct change *change, struct error *error)
{
    if (undo->passes > 1 && (hash_bytes(change->key) >> 32) % undo->passes != undo->pass - 1)
        return true;
    bool is_first;
    struct item *item =
        key_map_ensure(&undo->keys, &undo->arena, change->key, sizeof(struct history), &is_first);
    if (!item)
        return FAIL_MEMORY(error);
    struct history *history = item_payload(item);
    return ((!is_first || keep_image(&undo->arena, change->before, &history->at_baseline)) &&
            keep_shown(&undo->arena, history, change->after)) ||
           FAIL_MEMORY(error);
}

static bool start_pass(struct undo *undo, struct error *error)
{
    undo_close(undo);
    undo->pass++;
    undo->next_slot = 0;
    struct table_progress progress = {0};
    struct changelog_reader reader = {0};
    bool ok = progress_copy(undo->baseline, &progress, error) &&
              changelog_open(&reader, undo->place, &progress, error);
    while (ok && (ok = changelog_next(&reader, error)) && !reader.at_end)
        ok = note_change(undo, &reader.change, error);
    changelog_close(&reader);
    progress_free(&progress);
    return ok;
}

void undo_open(struct undo *undo, struct changelog_place place,
               const struct table_progress *baseline, size_t memory_bytes)
{
    uint64_t log_bytes = place.durable - baseline->log_end;
    place.limit = place.durable;
    *undo = (struct undo){
        .place = place,
        .baseline = baseline,
        .passes = (log_bytes * MEMORY_PER_LOG_BYTE + memory_bytes - 1) / memory_bytes,
    };
}

bool undo_next(struct undo *undo, struct error *error)
{
    for (;;) {
        if (undo->next_slot == undo->keys.capacity) {
            undo->at_end = undo->pass == undo->passes;
            if (undo->at_end)
                return true;
            TRY(start_pass(undo, error));
            continue;
        }
        struct item *item = undo->keys.slots[undo->next_slot++];
        const struct history *history = item ? item_payload(item) : NULL;
        if (history && !same_value(history->shown, history->at_baseline)) {
            undo->change =
                (struct change){item_key(item), history->shown, history->at_baseline, true};
            return true;
        }
    }
}

void undo_close(struct undo *undo)
{
    key_map_free(&undo->keys);
    arena_free(&undo->arena);
}
