#include "connector/file/replay.h"

/* The replay's input for the file that has an original split, or NULL. */
static struct input *counterpart(const struct catalog *replay, const struct split *split)
{
    struct input *input = split->input ? catalog_find(replay, split->input->name) : NULL;
    return input && file_info_same_file(input->info, split->input->info) ? input : NULL;
}

bool replay_update(struct catalog *replay, struct catalog *original, struct error *error)
{
    replay->is_stale &= original->ledger.count > 0;
    if (!replay->is_stale)
        return true;
    original->is_stale = true;
    TRY(catalog_update(original, error) && catalog_update(replay, error));
    for (size_t i = 0; i < replay->count; i++)
        replay->inputs[i]->replay_end = 0;
    for (size_t i = 0; i < original->ledger.count; i++) {
        const struct split *split = original->ledger.splits[i];
        struct input *input = counterpart(replay, split);
        /* A file that changed its name between the two listings calls for two more. */
        replay->is_stale |= original->is_stale || (split->input && !input);
        if (!input)
            continue;
        input->replay_end = split->mark.offset;
        if (input->is_queued) {
            TAILQ_REMOVE(&replay->queue, input, in_queue);
            TAILQ_INSERT_TAIL(&replay->queue, input, in_queue);
        }
    }
    for (size_t i = 0; i < replay->count; i++) {
        if (!replay->inputs[i]->replay_end)
            catalog_rest(replay, replay->inputs[i], REST_FINISHED);
    }
    return true;
}

static bool covers_the_same(const struct split *a, const struct split *b)
{
    return a->mark.offset == b->mark.offset && a->mark.opening_hash == b->mark.opening_hash;
}

/* A file may go once it has been replayed. */
static bool was_replayed(const struct catalog *replay, const struct split *split)
{
    const struct input *input = counterpart(replay, split);
    if (input && input->split && input->split->mark.offset == split->mark.offset)
        return true;
    for (size_t i = 0; i < replay->ledger.count; i++) {
        const struct split *own = replay->ledger.splits[i];
        if (!(own->input && own->input->replay_end) && covers_the_same(own, split))
            return true;
    }
    return false;
}

bool replay_check_whole(const struct catalog *replay, const struct catalog *original,
                        struct error *error)
{
    for (size_t i = 0; i < original->ledger.count; i++) {
        const struct split *split = original->ledger.splits[i];
        if (!was_replayed(replay, split))
            return FAIL(error, ERROR_DATA, "%s%s is gone or has changed since it was read",
                        original->glob.base, split->name);
    }
    return true;
}
