#include "operator/stage.h"

#include <stdlib.h>

/* For fewer items, waking the other workers costs more than it saves. */
#define PARALLEL_MIN_ITEMS ((size_t)2048)

#define SLAB_BYTES (4 * KIB)

struct item *inbox_add(struct inbox *inbox, struct slice key, uint64_t hash, size_t payload_size)
{
    struct tray *tray = &inbox->trays[shard_of(hash)];
    size_t size = item_size(key, payload_size);
    if (size > tray->slab_left) {
        /* Slabs grow with the inbox, so that a few items take little. */
        size_t slab_bytes = MAX(size, MIN(inbox->arena.used_bytes / SHARD_COUNT / 4, SLAB_BYTES));
        if (!(tray->slab = arena_alloc(&inbox->arena, slab_bytes)))
            return NULL;
        tray->slab_left = slab_bytes;
    }
    struct item *item = item_init(tray->slab, key, (uint32_t)hash, payload_size);
    tray->slab += size;
    tray->slab_left -= size;
    __builtin_prefetch(tray->slab + 64, 1);
    __builtin_prefetch(tray->slab + 128, 1);
    buffer_put_pointer(&tray->items, item);
    inbox->count++;
    return item;
}

void *stage_create(const struct stage_type *type, size_t size, const struct stage_config *config,
                   struct error *error)
{
    size_t inbox_bytes = config->lane_count * sizeof(struct inbox);
    struct stage *stage = calloc(1, size);
    struct inbox *inboxes = aligned_alloc(_Alignof(struct inbox), inbox_bytes);
    if (!stage || !inboxes) {
        free(stage);
        free(inboxes);
        return FAIL_MEMORY_NULL(error);
    }
    *stage = (struct stage){type, *config, .inboxes = memset(inboxes, 0, inbox_bytes)};
    return stage;
}

void stage_destroy(struct stage *stage)
{
    if (!stage)
        return;
    if (stage->type->destroy)
        stage->type->destroy(stage);
    for (size_t lane = 0; lane < stage->config.lane_count; lane++) {
        struct inbox *inbox = &stage->inboxes[lane];
        for (size_t shard = 0; shard < SHARD_COUNT; shard++)
            buffer_free(&inbox->trays[shard].items);
        key_map_free(&inbox->map);
        arena_free(&inbox->arena);
    }
    free(stage->inboxes);
    free(stage);
}

size_t stage_inbox_bytes(const struct stage *stage, size_t lane)
{
    const struct inbox *inbox = &stage->inboxes[lane];
    return inbox->other_bytes + inbox->arena.used_bytes +
           (inbox->count + 3 * inbox->map.count) * sizeof(struct item *);
}

void stage_discard(struct stage *stage, size_t lane)
{
    struct inbox *inbox = &stage->inboxes[lane];
    for (size_t shard = 0; inbox->count && shard < SHARD_COUNT; shard++) {
        buffer_clear(&inbox->trays[shard].items);
        inbox->trays[shard].slab_left = 0;
    }
    inbox->count = 0;
    inbox->other_bytes = 0;
    key_map_clear(&inbox->map);
    arena_trim(&inbox->arena);
}

static void reverse_followers(struct item *first)
{
    struct item *reversed = NULL;
    for (struct item *item = first->next, *next; item; item = next) {
        next = item->next;
        item->next = reversed;
        reversed = item;
    }
    first->next = reversed;
}

/* Leaves only each key's first item in the lane's list, with the others linked behind it. */
static bool link_equal_keys(struct lane *lane, struct error *error)
{
    struct item **items = BUFFER_ITEMS(&lane->items, struct item *);
    size_t count = BUFFER_COUNT(&lane->items, struct item *);
    struct key_map *map = &lane->gathered;
    key_map_clear(map);
    if (!key_map_reserve(map, count))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        struct item *item = items[i];
        const char *ahead = (const char *)items[MIN(i + 16, count - 1)];
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + 64);
        __builtin_prefetch(ahead + 128);
        struct item **first = key_map_slot(map, item_key(item), item->hash);
        if (*first) {
            item->next = (*first)->next;
            (*first)->next = item;
        } else {
            *first = items[map->count++] = item;
        }
    }
    for (size_t i = 0; map->count < count && i < map->count; i++)
        reverse_followers(items[i]);
    lane->items.size = map->count * sizeof(struct item *);
    return true;
}

static bool load_keys(const struct stage *stage, struct lane *lane, struct shard *shard,
                      struct error *error)
{
    TRY(link_equal_keys(lane, error));
    size_t count = BUFFER_COUNT(&lane->items, struct item *);
    struct state_key *keys = (void *)buffer_reserve(&lane->state_keys, count * sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const struct item *item = BUFFER_ITEMS(&lane->items, struct item *)[i];
        keys[i] = (struct state_key){stage->config.space, item->hash, item_key(item)};
    }
    return shard_load(shard, keys, count, error);
}

struct stage_loop {
    struct stage *stage;
    struct store *store;
    struct lane *lanes;
};

static bool run_on_shard(void *context, size_t worker, size_t number, struct error *error)
{
    const struct stage_loop *loop = context;
    struct stage *stage = loop->stage;
    struct lane *lane = &loop->lanes[worker];
    lane_enter_slot_of(lane, number);
    buffer_clear(&lane->items);
    for (size_t from = 0; from < stage->config.lane_count; from++) {
        const struct buffer *items = &stage->inboxes[from].trays[number].items;
        TRY(buffer_check(items, error));
        buffer_put_slice(&lane->items, buffer_slice(items));
    }
    TRY(buffer_check(&lane->items, error));
    if (!lane->items.size)
        return true;

    struct chunk chunk = {.shard = store_shard(loop->store, number)};
    TRY(stage->type->reads_no_state ? !stage->type->groups_by_key || link_equal_keys(lane, error)
                                    : load_keys(stage, lane, chunk.shard, error));
    size_t count = BUFFER_COUNT(&lane->items, struct item *);
    for (size_t done = 0; done < count; done += chunk.count) {
        chunk.items = BUFFER_ITEMS(&lane->items, struct item *) + done;
        chunk.count = MIN(count - done, STAGE_CHUNK_KEYS);
        if (!stage->type->reads_no_state) {
            chunk.keys = BUFFER_ITEMS(&lane->state_keys, struct state_key) + done;
            cache_prefetch(&chunk.shard->cache, chunk.keys, chunk.count);
        }
        arena_reset(&lane->work);
        TRY(stage->type->run(stage, lane, &chunk, error));
    }
    return true;
}

static bool run_on_all_shards(struct stage *stage, struct store *store, struct pool *pool,
                              struct lane *lanes, struct error *error)
{
    size_t count = 0;
    size_t bytes = 0;
    for (size_t lane = 0; lane < stage->config.lane_count; lane++) {
        count += stage->inboxes[lane].count;
        bytes += stage_inbox_bytes(stage, lane);
    }
    struct stage_loop loop = {stage, store, lanes};
    bool is_small = count < PARALLEL_MIN_ITEMS && bytes < MIB;
    TRY(!count || pool_run(is_small ? NULL : pool, SHARD_COUNT, run_on_shard, &loop, error));
    for (size_t lane = 0; lane < stage->config.lane_count; lane++)
        stage_discard(stage, lane);
    return !stage->type->finish || stage->type->finish(stage, store, pool, lanes, error);
}

bool stage_run(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
               struct error *error)
{
    bool ok = run_on_all_shards(stage, store, stage->is_serial ? NULL : pool, lanes, error);
    if (stage->type->rest)
        stage->type->rest(stage);
    return ok && (!stage->config.table || table_flush(stage->config.table, error));
}

void stage_replace_fault(const struct stage *stage, struct lane *lane, struct slice before,
                         struct slice after)
{
    const struct stage_config *config = &stage->config;
    if (config->held && before.data)
        held_note(lane, config->held, before, -1, config->table);
    if (config->held && after.data)
        held_note(lane, config->held, after, 1, config->table);
}

bool emitter_flush(struct emitter *emitter, struct error *error)
{
    struct batch batch = {emitter->columns, emitter->weights, selection_first(emitter->count)};
    emitter->count = 0;
    return !batch.selected.count ||
           flow_push(emitter->stage->config.output, emitter->lane, &batch, emitter->orders, error);
}

static bool emit_rows(struct emitter *emitter, struct slice key, struct slice image,
                      uint64_t copies, int8_t weight, uint64_t order, struct error *error)
{
    const struct layout *layout = emitter->stage->config.layout;
    struct arena *arena = &emitter->lane->work;
    if (!copies)
        return true;
    if (!emitter->columns) {
        emitter->columns = batch_columns(arena, layout->schema.count, BATCH_ROWS);
        emitter->weights = arena_alloc(arena, BATCH_ROWS);
        emitter->orders = arena_alloc(arena, BATCH_ROWS * sizeof order);
    }
    image.data = arena_copy(arena, image);
    if (!emitter->columns || !emitter->weights || !emitter->orders || !image.data)
        return FAIL_MEMORY(error);
    for (; copies > 0; copies--) {
        if (emitter->count == BATCH_ROWS)
            TRY(emitter_flush(emitter, error));
        TRY(layout_read_row(layout, key, image, arena, emitter->columns, emitter->count, error));
        emitter->orders[emitter->count] = order;
        emitter->weights[emitter->count++] = weight;
    }
    return true;
}

bool emitter_send(struct emitter *emitter, const struct change *change, uint64_t order,
                  struct error *error)
{
    const struct stage_config *config = &emitter->stage->config;
    if (!config->output || !config->output->first || same_value(change->before, change->after))
        return true;
    uint64_t before = layout_copies(config->layout, change->before);
    uint64_t after = layout_copies(config->layout, change->after);
    uint64_t kept = config->layout->shape == TABLE_BAG ? MIN(before, after) : 0;
    return emit_rows(emitter, change->key, change->before, before - kept, -1, order, error) &&
           emit_rows(emitter, change->key, change->after, after - kept, 1, order, error);
}

bool emitter_add(struct emitter *emitter, const struct change *change, struct error *error)
{
    struct table *table = emitter->stage->config.table;
    if (table && !same_value(change->before, change->after))
        table_log(table, emitter->lane->index, change);
    return emitter_send(emitter, change, ORDER_OF_NET_CHANGES, error);
}
