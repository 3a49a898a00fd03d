/* An ordered set, named by the kind (1 byte). An item is the time, as 8 bytes that sort, and the
 * key. */
#include "operator/handler/timer_order.h"

#include "operator/ordered_set.h"

#define SIGN_BIT (UINT64_C(1) << 63)

static struct ordered_set set_of(struct shard *shard, uint32_t first_space, enum timer_kind kind,
                                 struct arena *arena)
{
    return (struct ordered_set){shard, first_space + TIMER_ORDER_SPACE,
                                slice_of(kind == TIMER_CLOCK ? "c" : "e"), arena};
}

static bool change(struct key_state *state, enum timer_kind kind, int64_t due_us, int count,
                   struct error *error)
{
    if (due_us == NO_TIMER)
        return true;
    arena_reset(&state->scratch);
    struct ordered_set set = set_of(state->shard, state->first_space, kind, &state->scratch);
    buffer_clear(&state->bytes);
    buffer_put_u64(&state->bytes, __builtin_bswap64((uint64_t)due_us ^ SIGN_BIT));
    buffer_put_slice(&state->bytes, state->key);
    return buffer_check(&state->bytes, error) &&
           ordered_set_add(&set, buffer_slice(&state->bytes), count, error);
}

bool timer_order_list(struct key_state *state, enum timer_kind kind, int64_t due_us,
                      struct error *error)
{
    int64_t listed_us = state->listed_us[kind];
    if (listed_us == due_us || (listed_us < due_us && due_us != NO_TIMER))
        return true;
    state->listed_us[kind] = due_us;
    return change(state, kind, listed_us, -1, error) && change(state, kind, due_us, 1, error);
}

bool timer_order_next(struct shard *shard, uint32_t first_space, enum timer_kind kind,
                      struct arena *arena, struct due_key *due, struct error *error)
{
    struct ordered_set set = set_of(shard, first_space, kind, arena);
    struct slice item;
    TRY(ordered_set_next(&set, due->item, &item, error));
    *due = (struct due_key){.due_us = NO_TIMER};
    if (!item.data)
        return true;
    assert(item.size >= sizeof(uint64_t));
    if (!(item.data = arena_copy(arena, item)))
        return FAIL_MEMORY(error);
    *due = (struct due_key){(int64_t)(__builtin_bswap64(load_u64(item.data)) ^ SIGN_BIT),
                            {item.data + sizeof(uint64_t), item.size - sizeof(uint64_t)},
                            item};
    return true;
}
