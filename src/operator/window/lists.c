/* A shard's ordered lists, and what is kept in memory about them. */
#include "operator/window/parts.h"

#define SIGN_BIT (UINT64_C(1) << 63)

void time_write(int64_t time, char *to)
{
    uint64_t sortable = __builtin_bswap64((uint64_t)time ^ SIGN_BIT);
    memcpy(to, &sortable, sizeof sortable);
}

int64_t time_read(const char *from)
{
    return (int64_t)(__builtin_bswap64(load_u64(from)) ^ SIGN_BIT);
}

void serial_write(struct visit *visit, bool is_zero, struct buffer *out)
{
    uint32_t sortable = is_zero ? 0 : __builtin_bswap32(visit->place->serial++);
    buffer_append(out, &sortable, sizeof sortable);
}

static bool open_set(struct visit *visit, struct list list, struct ordered_set *set)
{
    struct arena *scratch = &visit->own->scratch;
    arena_reset(scratch);
    char *name = arena_alloc(scratch, 1 + list.partition.size);
    if (!name)
        return FAIL_MEMORY(visit->error);
    name[0] = (char)list.kind;
    copy_bytes(name + 1, list.partition.data, list.partition.size);
    *set = (struct ordered_set){
        visit->shard, visit->window->lists_space, {name, 1 + list.partition.size}, scratch};
    return true;
}

bool list_add(struct visit *visit, struct list list, struct slice item, int64_t count)
{
    struct ordered_set set;
    return open_set(visit, list, &set) && ordered_set_add(&set, item, count, visit->error);
}

static struct buffer *start_item(struct visit *visit, int64_t time)
{
    struct buffer *item = &visit->own->item;
    char bytes[TIME_BYTES];
    time_write(time, bytes);
    buffer_clear(item);
    buffer_append(item, bytes, sizeof bytes);
    return item;
}

bool list_add_timed(struct visit *visit, struct list list, int64_t time, struct slice rest,
                    int64_t count)
{
    struct buffer *item = start_item(visit, time);
    buffer_put_slice(item, rest);
    return buffer_check(item, visit->error) && list_add(visit, list, buffer_slice(item), count);
}

bool list_next(struct visit *visit, struct list list, struct slice after, struct arena *arena,
               struct slice *item)
{
    struct ordered_set set;
    TRY(open_set(visit, list, &set) && ordered_set_next(&set, after, item, visit->error));
    return !item->data || (item->data = arena_copy(arena, *item)) || FAIL_MEMORY(visit->error);
}

bool list_advance(struct visit *visit, struct list list, struct arena *arena, struct listed *found)
{
    struct slice item;
    TRY(list_next(visit, list, found->item, arena, &item));
    *found = (struct listed){.time = NEVER};
    if (!item.data)
        return true;
    size_t head =
        TIME_BYTES + (list.kind == LIST_SESSIONS || list.kind == LIST_ROWS ? 0 : SERIAL_BYTES);
    if (item.size < head)
        return fail_undecodable(visit->error);
    *found = (struct listed){time_read(item.data), {item.data + head, item.size - head}, item};
    return true;
}

/* An item has more than its time, so it is above the time alone. */
bool list_seek(struct visit *visit, struct list list, int64_t time, struct arena *arena,
               struct listed *found)
{
    char bytes[TIME_BYTES];
    time_write(time, bytes);
    struct listed before = {.item = {bytes, sizeof bytes}};
    TRY(list_advance(visit, list, arena, &before));
    *found = before;
    return true;
}

bool list_count(struct visit *visit, struct list list, struct slice item, int64_t *count)
{
    struct ordered_set set;
    struct slice page;
    TRY(open_set(visit, list, &set) && ordered_set_page(&set, item, &page, visit->error));
    struct reader entries = reader_of(page);
    bool is_there = slice_equal(reader_sized(&entries), item);
    *count = reader_signed(&entries);
    return is_there || fail_undecodable(visit->error);
}

bool list_open(struct visit *visit, int64_t time, struct slice key, int count)
{
    if (!visit->window->plan->closes)
        return true;
    if (count > 0) {
        visit->place->first_open = MIN(visit->place->first_open, time);
        visit->place->opened++;
    }
    struct buffer *item = start_item(visit, time);
    serial_write(visit, visit->window->can_retract || visit->window->plan->kind == WINDOW_SESSION,
                 item);
    buffer_put_slice(item, key);
    return buffer_check(item, visit->error) &&
           list_add(visit, (struct list){.kind = LIST_OPEN}, buffer_slice(item), count);
}

static struct state_key key_of_mark(const struct visit *visit)
{
    return state_key_of(visit->window->lists_space, slice_of("m"));
}

bool visit_close_until(struct visit *visit, int64_t time)
{
    if (time < visit->place->stored_below)
        return true;
    char bytes[TIME_BYTES];
    struct state_key key = key_of_mark(visit);
    time_write(visit->place->stored_below = time + 1, bytes);
    return shard_put(visit->shard, &key, (struct slice){bytes, sizeof bytes}, visit->error);
}

static bool load_place(struct visit *visit)
{
    struct arena *arena = &visit->own->arena;
    struct state_key key = key_of_mark(visit);
    struct slice mark;
    struct listed open = {0};
    struct listed retained = {0};
    struct listed litter = {0};
    TRY(shard_get(visit->shard, &key, &mark, visit->error) &&
        (!mark.data || mark.size == TIME_BYTES || fail_undecodable(visit->error)));
    int64_t closed_below = mark.data ? time_read(mark.data) : INT64_MIN;
    TRY(list_advance(visit, (struct list){.kind = LIST_OPEN}, arena, &open) &&
        list_advance(visit, (struct list){.kind = LIST_RETAINED}, arena, &retained) &&
        list_advance(visit, (struct list){.kind = LIST_LITTER}, arena, &litter));
    *visit->place = (struct window_shard){true,      closed_below,  closed_below,
                                          open.time, retained.time, .has_litter = litter.item.data};
    return true;
}

bool visit_start(struct visit *visit, struct window *window, struct lane *lane, struct shard *shard,
                 struct error *error)
{
    *visit = (struct visit){
        window, lane, &window->lanes[lane->index], shard, &window->shards[shard->number], error};
    lane_enter_slot_of(lane, shard->number);
    arena_reset(&visit->own->arena);
    buffer_clear(&visit->own->touched);
    return visit->place->is_loaded || !window->plan->closes || load_place(visit);
}
