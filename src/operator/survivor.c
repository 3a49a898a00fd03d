/* A key's value is its rows' images, each sized, in the order in which they came. */
#include "operator/survivor.h"

#include "operator/arrival.h"

bool survivor_finds_join(const struct plan *plan)
{
    bool found = plan && plan->changing && plan->kind == PLAN_JOIN;
    for (size_t i = 0; plan && !found && i < plan->input_count; i++)
        found = survivor_finds_join(plan->inputs[i]);
    return found;
}

/* An aggregate makes its key anew, and a scanned relation has kept its rows by theirs. */
bool survivor_is_needed(const struct plan *plan)
{
    TRY(plan->key && plan->changing && plan->kind != PLAN_AGGREGATE);
    return plan->kind == PLAN_JOIN || (plan->input_count && survivor_is_needed(plan->inputs[0]));
}

/* Otherwise, rows with one key of the INSERT's own all come from one shard, and so in order. */
bool survivor_is_needed_by(const struct relation *keeper, const struct plan *insert,
                           bool is_scattered)
{
    bool is_ordered = insert->key != NULL && !survivor_is_needed(insert);
    for (size_t part = 0; is_ordered && part < insert->key_count; part++)
        is_ordered =
            insert->key[part] != NO_COLUMN && relation_has_in_key(keeper, insert->key[part]);
    bool counts_rows = keeper->kind == RELATION_TABLE && keeper->stored.engine == MERGE_AGGREGATION;
    return is_scattered && keeper->key && insert->changing && !is_ordered && !counts_rows;
}

static struct slice last_image(struct slice images)
{
    struct slice last = NO_VALUE;
    for (struct reader reader = reader_of(images); reader_left(&reader);)
        last = reader_sized(&reader);
    return last;
}

static bool remove_image(struct buffer *images, struct slice image, struct error *error)
{
    for (struct reader reader = reader_of(buffer_slice(images)); reader_left(&reader);) {
        size_t start = images->size - reader_left(&reader);
        if (!slice_equal(reader_sized(&reader), image))
            continue;
        memmove(images->data + start, reader.next, reader_left(&reader));
        images->size = start + reader_left(&reader);
        return true;
    }
    return fail_undecodable(error);
}

static bool follow_key(struct emitter *emitter, const struct chunk *chunk, size_t i,
                       struct error *error)
{
    struct lane *lane = emitter->lane;
    struct buffer *images = &lane->value;
    struct arrivals arrivals;
    struct slice before;
    arena_reset(&lane->brief);
    TRY(shard_get(chunk->shard, &chunk->keys[i], &before, error) &&
        arrivals_list(chunk->items[i], &lane->brief, &arrivals, error));
    buffer_clear(images);
    buffer_put_slice(images, before);
    /* A row may come and go within one order, in which the retractions are listed first. */
    for (size_t a = 0; a < arrivals.count; a++) {
        if (!arrivals.all[a]->is_retraction)
            buffer_put_sized(images, arrival_image(arrivals.all[a]));
    }
    for (size_t a = 0; a < arrivals.count; a++)
        TRY(!arrivals.all[a]->is_retraction ||
            (buffer_check(images, error) &&
             remove_image(images, arrival_image(arrivals.all[a]), error)));
    struct slice after = images->size ? buffer_slice(images) : NO_VALUE;
    struct change change = {chunk->keys[i].bytes, last_image(before), last_image(after), false};
    return buffer_check(images, error) &&
           emitter_send(emitter, &change, ORDER_OF_NET_CHANGES, error) &&
           shard_put(chunk->shard, &chunk->keys[i], after, error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct emitter emitter = {.stage = stage, .lane = lane};
    for (size_t i = 0; i < chunk->count; i++)
        TRY(follow_key(&emitter, chunk, i, error));
    return emitter_flush(&emitter, error);
}

struct stage *survivor_create(const struct stage_config *config, struct error *error)
{
    static const struct stage_type type = {
        .accept = arrival_accept, .run = run, .codec = &arrival_codec};
    return stage_create(&type, sizeof(struct stage), config, error);
}
