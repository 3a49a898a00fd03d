/* Closes the windows that are due, lets retained ones expire, and clears what closed ones have
 * left. Keys leave memory only between steps, so a step does a bounded part of each, and asks for
 * another. Across steps and shards, an earlier window is emitted before a later one. */
#include "operator/window/parts.h"

#include "value/calendar.h"

#define STEP_MAX_BYTES (4 * MIB)
#define MAX_PACE ((size_t)128)
/* For less, waking the other workers costs more than it saves. */
#define PARALLEL_MIN_SHARDS 64

static const struct list open_list = {.kind = LIST_OPEN};
static const struct list retained_list = {.kind = LIST_RETAINED};
static const struct list litter_list = {.kind = LIST_LITTER};

struct round {
    struct window *window;
    struct store *store;
    struct lane *lanes;
    int64_t close_below, expire_below;
    size_t opened; /* by the average shard */
};

static struct round plan_round(const struct window *window)
{
    int64_t watermark_us = clocks_watermark(&window->config.clocks, NULL);
    int64_t retention_ms = window->plan->retention_ms;
    return (struct round){
        .close_below = window_first_open(window->lanes, watermark_us),
        .expire_below =
            retention_ms == NO_RETENTION
                ? INT64_MIN
                : window_first_open(window->lanes, watermark_us - (int128)retention_ms * 1000),
    };
}

static bool has_work(const struct round *round, const struct window_shard *place)
{
    return !place->is_loaded || place->has_litter || place->first_open < round->close_below ||
           place->first_retained < round->expire_below;
}

/* Under a backlog of input, windows close as fast as they open. */
static size_t quota_of(const struct round *round, const struct window_shard *place)
{
    return round->window->pace + round->opened + place->opened;
}

static bool start(const struct round *round, size_t worker, size_t number, struct visit *visit,
                  struct error *error)
{
    arena_reset(&round->lanes[worker].work);
    return visit_start(visit, round->window, &round->lanes[worker],
                       store_shard(round->store, number), error);
}

/* Lists the keys of the first windows below a time in `touched`, and gives the time of the next.
 * Each key is the end of a copy of its item. */
static bool gather(struct visit *visit, struct list list, int64_t below, size_t most, int64_t *next)
{
    struct listed due = {0};
    buffer_clear(&visit->own->touched);
    for (;; most--) {
        TRY(list_advance(visit, list, &visit->own->arena, &due));
        *next = due.time;
        if (due.time >= below || !most)
            return buffer_check(&visit->own->touched, visit->error);
        buffer_append(&visit->own->touched, &due.rest, sizeof due.rest);
    }
}

static struct listed gathered_at(const struct visit *visit, size_t index)
{
    struct slice key = BUFFER_ITEMS(&visit->own->touched, struct slice)[index];
    struct slice item = {key.data - SERIAL_BYTES - TIME_BYTES,
                         key.size + SERIAL_BYTES + TIME_BYTES};
    return (struct listed){time_read(item.data), key, item};
}

static bool find_reach(void *context, size_t worker, size_t number, struct error *error)
{
    const struct round *round = context;
    struct window_shard *place = &round->window->shards[number];
    struct visit visit;
    place->reach = NEVER;
    if (place->is_loaded && place->first_open >= round->close_below)
        return true;
    return start(round, worker, number, &visit, error) &&
           gather(&visit, open_list, round->close_below, quota_of(round, place), &place->reach);
}

static bool expire(const struct round *round, struct visit *visit, struct emitter *emitter)
{
    struct window_shard *place = visit->place;
    if (place->first_retained >= round->expire_below)
        return true;
    TRY(gather(visit, retained_list, round->expire_below, quota_of(round, place),
               &place->first_retained) &&
        groups_load(visit, &visit->own->touched, visit->window->stage.config.space));
    for (size_t i = 0; i < BUFFER_COUNT(&visit->own->touched, struct slice); i++) {
        struct listed due = gathered_at(visit, i);
        TRY(show_expired(visit, emitter, due.rest) && list_add(visit, retained_list, due.item, -1));
    }
    return true;
}

static bool clear(struct visit *visit, struct listed closed, size_t *budget, bool *has_more)
{
    return groups_clear(visit, closed.rest, budget, has_more) &&
           (*has_more || !visit->window->keeps_rows ||
            sessions_clear(visit, closed.time, closed.rest, budget, has_more));
}

static bool close_one(struct visit *visit, struct emitter *emitter, struct listed due,
                      size_t *budget)
{
    bool has_more;
    TRY(show_closed(visit, emitter, due) && groups_remove(visit, due.rest) &&
        list_add(visit, open_list, due.item, -1) && visit_close_until(visit, due.time) &&
        (visit->window->plan->kind != WINDOW_SESSION ||
         sessions_close(visit, due.time, due.rest)) &&
        clear(visit, due, budget, &has_more));
    visit->place->has_litter |= has_more;
    return !has_more || list_add(visit, litter_list, due.item, 1);
}

static bool close_due(const struct round *round, struct visit *visit, struct emitter *emitter,
                      size_t *budget)
{
    struct window_shard *place = visit->place;
    const struct window *window = visit->window;
    if (place->first_open >= round->close_below)
        return true;
    TRY(gather(visit, open_list, round->close_below, quota_of(round, place), &place->first_open));
    if (window->plan->emits_on_close)
        TRY(groups_load(visit, &visit->own->touched, window->groups->config.space));
    for (size_t i = 0; i < BUFFER_COUNT(&visit->own->touched, struct slice); i++)
        TRY(close_one(visit, emitter, gathered_at(visit, i), budget));
    return true;
}

static bool clear_litter(struct visit *visit, size_t *budget)
{
    for (bool has_more = false; visit->place->has_litter && !has_more && *budget;) {
        struct listed closed = {0};
        TRY(list_advance(visit, litter_list, &visit->own->arena, &closed));
        if (!(visit->place->has_litter = closed.item.data))
            break;
        TRY(clear(visit, closed, budget, &has_more) &&
            (has_more || list_add(visit, litter_list, closed.item, -1)));
    }
    return true;
}

/* A window expires in a later step than it closes in, so that its row changes once in each. */
static bool work_on_shard(void *context, size_t worker, size_t number, struct error *error)
{
    const struct round *round = context;
    struct visit visit;
    if (!has_work(round, &round->window->shards[number]))
        return true;
    TRY(start(round, worker, number, &visit, error));
    struct emitter emitter = {.stage = &round->window->stage, .lane = visit.lane};
    size_t budget = 2 * (round->window->pace + visit.place->littered);
    return expire(round, &visit, &emitter) && close_due(round, &visit, &emitter, &budget) &&
           clear_litter(&visit, &budget) && emitter_flush(&emitter, error);
}

static bool run_round(struct round *round, struct pool *pool, struct error *error)
{
    struct window *window = round->window;
    size_t bytes = store_usage(round->store).bytes;
    for (size_t lane = 0; lane < window->stage.config.lane_count; lane++)
        window->lanes[lane].emitted_bytes = 0;
    if (window->plan->emits_on_close) {
        TRY(pool_run(pool, SHARD_COUNT, find_reach, round, error));
        for (const struct window_shard *place = window->shards;
             place < window->shards + SHARD_COUNT; place++)
            round->close_below =
                place->reach < round->close_below ? place->reach + 1 : round->close_below;
    }
    TRY(pool_run(pool, SHARD_COUNT, work_on_shard, round, error));
    bytes = MAX(store_usage(round->store).bytes, bytes) - bytes;
    for (size_t lane = 0; lane < window->stage.config.lane_count; lane++)
        bytes += window->lanes[lane].emitted_bytes;
    if (bytes > STEP_MAX_BYTES)
        window->pace = MAX(window->pace / 2, 1);
    else if (bytes < STEP_MAX_BYTES / 2 && window_due_us(&window->stage) == INT64_MIN)
        window->pace = MIN(window->pace * 2, MAX_PACE);
    return true;
}

static bool is_held_back(const struct window *window)
{
    return window->config.is_held_back && *window->config.is_held_back;
}

bool window_finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    struct window *window = (struct window *)stage;
    struct window_shard *end = window->shards + SHARD_COUNT;
    if (!window->plan->closes)
        return true;
    struct round round = plan_round(window);
    size_t busy_shards = 0;
    round.window = window;
    round.store = store;
    round.lanes = lanes;
    for (const struct window_shard *place = window->shards; place < end; place++) {
        busy_shards += has_work(&round, place);
        round.opened += place->opened;
    }
    round.opened /= SHARD_COUNT;
    TRY(!busy_shards || is_held_back(window) ||
        run_round(&round, busy_shards < PARALLEL_MIN_SHARDS ? NULL : pool, error));

    window->first_open = window->first_retained = NEVER;
    window->has_chores = false;
    for (struct window_shard *place = window->shards; place < end; place++) {
        window->first_open =
            MIN(window->first_open, place->is_loaded ? place->first_open : INT64_MIN);
        window->first_retained = MIN(window->first_retained, place->first_retained);
        window->has_chores |= place->has_litter || !place->is_loaded;
        place->closed_below = place->stored_below;
        place->opened = place->littered = 0;
    }
    return true;
}

int64_t window_due_us(const struct stage *stage)
{
    const struct window *window = (const struct window *)stage;
    if (!window->plan->closes || is_held_back(window))
        return INT64_MAX;
    struct round round = plan_round(window);
    bool is_due = window->has_chores || window->first_open < round.close_below ||
                  window->first_retained < round.expire_below;
    return is_due ? INT64_MIN : INT64_MAX;
}

/* No window that is still to be emitted starts before this, or if it is a session, ends. */
int64_t window_hold_us(const struct stage *stage)
{
    const struct window *window = (const struct window *)stage;
    if (!window->plan->emits_on_close)
        return INT64_MAX;
    int64_t start = plan_round(window).close_below;
    start = MIN(start, window->first_open);
    return start == INT64_MIN
               ? NO_WATERMARK
               : (int64_t)MIN((int128)start - UNIX_TO_TIMESTAMP_MICROS, INT64_MAX - 1);
}
