/* A stack's keys are its name and a height (8 bytes), in the name's shard. The value at height 0 is
 * the stack's size (varint) and its lowest reply. The others are just replies. */
#include "operator/call/replies.h"

#include "base/clock.h"

#define SPARES_LIFE_US (INT64_C(24) * 3600 * 1000000)

static struct shard *shard_with(struct reply_stack stack)
{
    size_t pick = shard_of(hash_bytes(stack.name));
    return store_shard(stack.store, shard_in_slot(stack.slot, stack.slot_count, pick));
}

static bool join(struct arena *arena, struct slice head, struct slice tail, struct slice *joined,
                 struct error *error)
{
    char *bytes = arena_alloc(arena, head.size + tail.size + 1);
    if (!bytes)
        return FAIL_MEMORY(error);
    copy_bytes(bytes, head.data, head.size);
    copy_bytes(bytes + head.size, tail.data, tail.size);
    *joined = (struct slice){bytes, head.size + tail.size};
    return true;
}

static bool key_at(struct reply_stack stack, uint64_t height, struct state_key *key,
                   struct error *error)
{
    struct slice bytes;
    TRY(join(stack.arena, stack.name, (struct slice){(char *)&height, sizeof height}, &bytes,
             error));
    *key = state_key_of(stack.space, bytes);
    return true;
}

struct base {
    struct state_key key;
    uint64_t size;
    struct slice reply;
};

static bool get_base(struct reply_stack stack, struct base *base, struct error *error)
{
    struct slice value;
    TRY(key_at(stack, 0, &base->key, error) &&
        shard_get(shard_with(stack), &base->key, &value, error));
    struct reader reader = reader_of(value);
    base->size = value.data ? reader_varint(&reader) : 0;
    base->reply = reader_slice(&reader, reader_left(&reader));
    return true;
}

static bool put_base(struct reply_stack stack, const struct base *base, struct error *error)
{
    char size[VARINT_MAX_BYTES];
    struct slice head = {size, (size_t)(varint_write(size, base->size) - size)};
    struct slice value = NO_VALUE;
    return (!base->size || join(stack.arena, head, base->reply, &value, error)) &&
           shard_put(shard_with(stack), &base->key, value, error);
}

bool reply_stack_push(struct reply_stack stack, struct slice reply, struct error *error)
{
    struct base base;
    struct state_key top;
    TRY(get_base(stack, &base, error));
    if (base.size)
        TRY(key_at(stack, base.size, &top, error) &&
            shard_put(shard_with(stack), &top, reply, error));
    else
        base.reply = reply;
    base.size++;
    return put_base(stack, &base, error);
}

bool reply_stack_pop(struct reply_stack stack, struct slice *reply, struct error *error)
{
    struct base base;
    struct state_key top;
    TRY(get_base(stack, &base, error));
    *reply = base.size ? base.reply : NO_VALUE;
    if (!base.size)
        return true;
    if (--base.size)
        TRY(key_at(stack, base.size, &top, error) &&
            shard_get(shard_with(stack), &top, reply, error) &&
            (reply->data || fail_undecodable(error)));
    if (!(reply->data = arena_copy(stack.arena, *reply)))
        return FAIL_MEMORY(error);
    return (!base.size || shard_put(shard_with(stack), &top, NO_VALUE, error)) &&
           put_base(stack, &base, error);
}

struct spare_name {
    uint64_t epoch, relation_hash;
    struct fingerprint fingerprint;
};

static struct reply_stack spare_stack(const struct switchboard *board, struct store *store,
                                      const struct spare_name *name, struct arena *arena)
{
    return (struct reply_stack){store, board->spare_space, {(char *)name, sizeof *name}, arena, 0,
                                1};
}

static void expire(struct spares *spares)
{
    if (spares->count && clock_wall_us() > spares->expire_us)
        *spares = (struct spares){.epoch = spares->epoch + 1};
}

bool spares_add(struct switchboard *board, struct store *store, const char *relation,
                struct fingerprint fingerprint, struct slice reply, struct error *error)
{
    expire(board->spares);
    board->spares->count++;
    board->spares->expire_us = clock_wall_us() + SPARES_LIFE_US;
    struct spare_name name = {board->spares->epoch, hash_bytes(slice_of(relation)), fingerprint};
    struct arena arena = {0};
    bool ok = reply_stack_push(spare_stack(board, store, &name, &arena), reply, error);
    arena_free(&arena);
    return ok;
}

bool spares_take(struct switchboard *board, struct store *store, const char *relation,
                 const struct call_record *call, struct arena *arena, struct slice *reply,
                 struct error *error)
{
    *reply = NO_VALUE;
    expire(board->spares);
    if (!board->spares->count)
        return true;
    struct spare_name name = {board->spares->epoch, hash_bytes(slice_of(relation)),
                              call_fingerprint(call)};
    TRY(reply_stack_pop(spare_stack(board, store, &name, arena), reply, error));
    board->spares->count -= reply->data != NULL;
    return true;
}
