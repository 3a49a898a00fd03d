/* Before a row, its key's timers fire that were due by then. After all rows, so do the other keys'.
 * What a key sees is therefore the same however the input is cut into steps. */
#include "operator/handler.h"

#include "format/output.h"
#include "operator/arrival.h"
#include "operator/collections.h"
#include "operator/timer_order.h"
#include "operator/watermark.h"
#include "value/pack.h"

#include <stdlib.h>

/* Timers that keep setting due ones wait for the next step after this many. */
#define MAX_FIRINGS_IN_A_ROW 100000
/* Keys leave memory only between steps, so one step wakes no more of them than about fit here. */
#define WAKING_MAX_BYTES (8 * MIB)
#define DUE_KEYS_PER_SHARD ((size_t)128)
#define EXPIRED_ENTRIES_PER_WAKING ((uint64_t)256)
#define EMITTED_MAX_BYTES (256 * KIB)
/* A key with many rows is saved now and then, which frees the copies that its changes made. */
#define KEY_GARBAGE_MAX_BYTES MIB

struct handler_lane {
    _Alignas(64) struct key_state state;
    struct buffer emitted; /* for each row, its order (8 bytes) and its packed values */
    struct arena arena;
};

struct handler {
    struct stage stage;
    struct handler_config config;
    struct handler_lane *lanes;
    /* No key of the shard is listed before this. INT64_MIN until the order has been read. */
    int64_t due_us[SHARD_COUNT][TIMER_KINDS];
    size_t keys_per_waking; /* for each shard */
    int64_t fired_until_us; /* no event timer up to this is waiting for a later step */
};

/* Working on the keys of one shard. */
struct turn {
    struct handler *handler;
    struct lane *lane;
    struct handler_lane *own;
    struct shard *shard;
    struct invocation invocation;
    uint64_t last_order; /* of the key's last call in this step, or 0 */
};

bool invocation_emit(struct invocation *invocation, struct schema schema,
                     struct value *const *values, struct error *error)
{
    for (size_t c = 0; c < schema.count; c++) {
        if (schema.columns[c].not_null && values[c]->is_null)
            return FAIL(error, ERROR_DATA,
                        "null value in column \"%s\" violates not-null constraint",
                        schema.columns[c].name);
    }
    buffer_put_u64(invocation->emitted, invocation->order);
    for (size_t c = 0; c < schema.count; c++)
        value_pack(schema.columns[c].type.id, values[c], invocation->emitted);
    return buffer_check(invocation->emitted, error);
}

static bool send_emitted(struct turn *turn, struct error *error)
{
    struct schema schema = turn->handler->config.relation->schema;
    struct reader rows = reader_of(buffer_slice(&turn->own->emitted));
    uint64_t orders[BATCH_ROWS];
    bool ok = true;
    while (ok && reader_left(&rows)) {
        arena_reset(&turn->own->arena);
        struct value **columns = batch_columns(&turn->own->arena, schema.count, BATCH_ROWS);
        size_t count = 0;
        for (; columns && count < BATCH_ROWS && reader_left(&rows); count++) {
            orders[count] = reader_u64(&rows);
            for (size_t c = 0; c < schema.count; c++)
                value_unpack(schema.columns[c].type.id, &rows, &columns[c][count]);
        }
        struct batch batch = {.columns = columns, .selected = selection_first(count)};
        ok = columns
                 ? flow_push(turn->handler->stage.config.output, turn->lane, &batch, orders, error)
                 : FAIL_MEMORY(error);
    }
    buffer_clear(&turn->own->emitted);
    return ok;
}

/* Leaves it to the engine whether the run stops. */
static bool refuse(struct turn *turn, struct error *error)
{
    const struct invocation *invocation = &turn->invocation;
    const struct layout *layout = turn->handler->stage.config.layout;
    struct buffer position = {0};
    struct buffer record = {0};
    layout_describe_key(layout, invocation->input, &position);
    if (invocation->timer)
        buffer_printf(&record, "timer \"%s\"", excerpt_of(invocation->timer->name).text);
    else
        output_json_object(layout->schema, invocation->input, 0, &record);
    struct error reason;
    error_set(&reason, ERROR_DATA, "handler \"%s\", %s: %s, at %s",
              turn->handler->config.relation->handler.name,
              excerpt_of(buffer_slice(&position)).text, error->message,
              excerpt_of(buffer_slice(&record)).text);
    lane_add_refusal(turn->lane,
                     &(struct refusal){turn->handler->config.relation, buffer_slice(&position),
                                       slice_of(reason.message), buffer_slice(&record)});
    bool ok = buffer_check(&position, error) && buffer_check(&record, error);
    buffer_free(&position);
    buffer_free(&record);
    return ok;
}

/* A call's state changes, timers and output apply together or not at all. */
static bool call(struct turn *turn, struct error *error)
{
    const struct handler_code *code = &turn->handler->config.code;
    size_t emitted_before = turn->own->emitted.size;
    key_state_begin(&turn->own->state);
    bool ok = code->call(code->context, turn->lane->index, &turn->invocation, error);
    TRY(key_state_end(&turn->own->state, ok, error));
    if (!ok) {
        turn->own->emitted.size = emitted_before;
        return error->kind == ERROR_DATA && refuse(turn, error);
    }
    return turn->own->emitted.size < EMITTED_MAX_BYTES || send_emitted(turn, error);
}

static int64_t expiry_us(const struct turn *turn)
{
    const struct key_state *state = &turn->own->state;
    int64_t ttl_ms = turn->handler->config.ttl_ms;
    if (ttl_ms < 0 || !state->fields.size)
        return NO_TIMER;
    return (int64_t)MIN(state->last_input_us + (int128)ttl_ms * 1000, NO_TIMER);
}

/* An event timer's output follows the row that made it due, so that a handler after this one gets
 * it before its own later timers fire. */
static uint64_t order_of_timer(const struct turn *turn, struct timer timer, uint64_t limit)
{
    const struct handler_config *config = &turn->handler->config;
    uint64_t order = timer.kind == TIMER_EVENT ? turn->last_order : limit;
    for (size_t i = 0; timer.kind == TIMER_EVENT && i < config->watermark_count; i++) {
        uint64_t reached = watermark_reached_by(config->watermarks[i], timer.time_us);
        order = MAX(order, reached);
    }
    return MIN(order, limit);
}

/* Fires those that are due before the row with that order. An expired key need not be cleared at
 * once unless a row is waiting for it. */
static bool fire_timers(struct turn *turn, uint64_t order, uint64_t most_cleared,
                        struct error *error)
{
    struct key_state *state = &turn->own->state;
    struct invocation *invocation = &turn->invocation;
    for (size_t fired = 0; fired < MAX_FIRINGS_IN_A_ROW; fired++) {
        struct timer timer = key_state_first_timer(state, TIMER_EVENT);
        if (timer.time_us > invocation->watermark_us)
            timer = key_state_first_timer(state, TIMER_CLOCK);
        int64_t expires_us = expiry_us(turn);
        if (timer.kind == TIMER_CLOCK && timer.time_us > MIN(invocation->now_us, expires_us))
            return expires_us > invocation->now_us || key_state_clear(state, most_cleared, error);
        /* The timer is used up even if its call fails. */
        TRY(key_state_set(state, FIELD_TIMER, timer.name, NO_VALUE, error) &&
            layout_read_key(turn->handler->stage.config.layout, state->key, &state->arena,
                            invocation->input, 0, error));
        invocation->order = turn->last_order = order_of_timer(turn, timer, order);
        invocation->timer = &timer;
        invocation->is_retraction = false;
        bool ok = call(turn, error);
        invocation->timer = NULL;
        TRY(ok);
    }
    return true;
}

static bool save_key(struct turn *turn, const struct state_key *key, struct error *error)
{
    struct key_state *state = &turn->own->state;
    for (enum timer_kind kind = 0; kind < TIMER_KINDS; kind++) {
        int64_t due_us = key_state_first_timer(state, kind).time_us;
        int64_t *shard_due_us = &turn->handler->due_us[turn->shard->number][kind];
        if (kind == TIMER_CLOCK)
            due_us = MIN(due_us, expiry_us(turn));
        TRY(timer_order_list(state, kind, due_us, error));
        if (due_us < *shard_due_us)
            *shard_due_us = due_us;
    }
    return key_state_save(state, key, error);
}

/* Before the row with that order, or with NULL as of the end of the step. */
static int64_t watermark_of(const struct handler *handler, const uint64_t *order)
{
    int64_t lowest_us = handler->config.watermark_count ? INT64_MAX - 1 : NO_WATERMARK;
    for (size_t i = 0; i < handler->config.watermark_count; i++) {
        const struct stage *source = handler->config.watermarks[i];
        int64_t watermark_us = order ? watermark_before(source, *order) : watermark_now(source);
        lowest_us = MIN(lowest_us, watermark_us);
    }
    for (size_t i = 0; i < handler->config.handler_count; i++)
        lowest_us = MIN(lowest_us, ((struct handler *)handler->config.handlers[i])->fired_until_us);
    return lowest_us;
}

static bool take_row(struct turn *turn, const struct arrival *arrival, struct error *error)
{
    struct key_state *state = &turn->own->state;
    struct invocation *invocation = &turn->invocation;
    int64_t watermark_us = watermark_of(turn->handler, &arrival->order);
    invocation->watermark_us = MAX(invocation->watermark_us, watermark_us);
    uint64_t order = MIN(arrival->order, ORDER_OF_TIMERS);
    TRY(fire_timers(turn, order, UINT64_MAX, error) &&
        layout_read_row(turn->handler->stage.config.layout, state->key, arrival_image(arrival),
                        &state->arena, invocation->input, 0, error));
    invocation->is_retraction = arrival->is_retraction;
    invocation->order = turn->last_order = order;
    state->last_input_us = invocation->now_us;
    return call(turn, error);
}

static bool take_rows(struct turn *turn, const struct state_key *key, struct item *first,
                      struct error *error)
{
    struct key_state *state = &turn->own->state;
    struct arrivals arrivals;
    arena_reset(&turn->lane->brief);
    turn->invocation.watermark_us = NO_WATERMARK;
    turn->last_order = 0;
    TRY(arrivals_list(first, &turn->lane->brief, &arrivals, error) &&
        key_state_load(state, turn->shard, key, error));
    for (size_t i = 0; i < arrivals.count; i++) {
        TRY(take_row(turn, arrivals.all[i], error));
        if (state->arena.used_bytes > KEY_GARBAGE_MAX_BYTES)
            TRY(save_key(turn, key, error) && key_state_load(state, turn->shard, key, error));
    }
    /* What is due by the end of the step follows the key's last row. */
    turn->invocation.watermark_us = watermark_of(turn->handler, NULL);
    return fire_timers(turn, ORDER_OF_TIMERS, UINT64_MAX, error) && save_key(turn, key, error);
}

static bool start_turn(struct turn *turn, struct stage *stage, struct lane *lane,
                       struct shard *shard, struct error *error)
{
    struct handler *handler = (struct handler *)stage;
    *turn = (struct turn){handler, lane, &handler->lanes[lane->index], shard, {0}, 0};
    turn->invocation = (struct invocation){
        .state = &turn->own->state,
        .input = batch_columns(&lane->work, stage->config.layout->schema.count, 1),
        .now_us = lane->now_us,
        .has_event_time = handler->config.watermark_count > 0,
        .emitted = &turn->own->emitted,
    };
    return turn->invocation.input || FAIL_MEMORY(error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct turn turn;
    TRY(start_turn(&turn, stage, lane, chunk->shard, error));
    for (size_t i = 0; i < chunk->count; i++)
        TRY(take_rows(&turn, &chunk->keys[i], chunk->items[i], error));
    return send_emitted(&turn, error);
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    return arrival_add_rows(stage, lane, delivery, (struct arrival){0}, error);
}

/* The timers of keys that had no row */

static bool wake_keys(struct turn *turn, enum timer_kind kind, int64_t until_us,
                      struct error *error)
{
    struct key_state *state = &turn->own->state;
    int64_t *shard_due_us = &turn->handler->due_us[turn->shard->number][kind];
    struct state_key keys[DUE_KEYS_PER_SHARD];
    struct due_key due = {0};
    size_t count = 0;
    if (*shard_due_us > until_us)
        return true;
    for (;; count++) {
        TRY(timer_order_next(turn->shard, state->first_space, kind, &turn->lane->work, &due,
                             error));
        if (due.due_us > until_us || count == turn->handler->keys_per_waking)
            break;
        keys[count] = state_key_of(state->first_space + KEYS_SPACE, due.key);
    }
    *shard_due_us = due.due_us;
    TRY(shard_load(turn->shard, keys, count, error));
    for (size_t i = 0; i < count; i++) {
        turn->last_order = 0;
        TRY(key_state_load(state, turn->shard, &keys[i], error) &&
            timer_order_list(state, kind, NO_TIMER, error) &&
            fire_timers(turn, ORDER_OF_TIMERS, EXPIRED_ENTRIES_PER_WAKING, error) &&
            save_key(turn, &keys[i], error));
    }
    return true;
}

struct waking {
    struct stage *stage;
    struct store *store;
    struct lane *lanes;
};

static bool wake_shard(void *context, size_t worker, size_t number, struct error *error)
{
    const struct waking *waking = context;
    struct turn turn;
    arena_reset(&waking->lanes[worker].work);
    TRY(start_turn(&turn, waking->stage, &waking->lanes[worker], store_shard(waking->store, number),
                   error));
    turn.invocation.watermark_us = watermark_of(turn.handler, NULL);
    return wake_keys(&turn, TIMER_EVENT, turn.invocation.watermark_us, error) &&
           wake_keys(&turn, TIMER_CLOCK, turn.invocation.now_us, error) &&
           send_emitted(&turn, error);
}

static int64_t due_us(const struct stage *stage)
{
    const struct handler *handler = (const struct handler *)stage;
    int64_t watermark_us = watermark_of(handler, NULL);
    int64_t earliest_us = NO_TIMER;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        if (handler->due_us[shard][TIMER_EVENT] <= watermark_us)
            return INT64_MIN;
        earliest_us = MIN(earliest_us, handler->due_us[shard][TIMER_CLOCK]);
    }
    return earliest_us;
}

static bool wake_all(struct waking *waking, struct pool *pool, struct error *error)
{
    size_t *keys = &((struct handler *)waking->stage)->keys_per_waking;
    size_t bytes_before = store_usage(waking->store).bytes;
    TRY(pool_run(pool, SHARD_COUNT, wake_shard, waking, error));
    if (store_usage(waking->store).bytes > bytes_before + WAKING_MAX_BYTES)
        *keys = MAX(*keys / 2, 1);
    else if (due_us(waking->stage) <= waking->lanes->now_us)
        *keys = MIN(*keys * 2, DUE_KEYS_PER_SHARD);
    return true;
}

static bool finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    struct handler *handler = (struct handler *)stage;
    TRY(due_us(stage) > lanes->now_us ||
        wake_all(&(struct waking){stage, store, lanes}, pool, error));
    int64_t earliest_us = NO_TIMER;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        earliest_us = MIN(earliest_us, handler->due_us[shard][TIMER_EVENT]);
    handler->fired_until_us = earliest_us - (earliest_us > INT64_MIN);
    return true;
}

static void destroy(struct stage *stage)
{
    struct handler *handler = (struct handler *)stage;
    for (size_t lane = 0; handler->lanes && lane < stage->config.lane_count; lane++) {
        key_state_free(&handler->lanes[lane].state);
        buffer_free(&handler->lanes[lane].emitted);
        arena_free(&handler->lanes[lane].arena);
    }
    free(handler->lanes);
}

struct stage *handler_create(const struct handler_config *handler_config,
                             const struct stage_config *config, struct error *error)
{
    static const struct stage_type type = {
        .accept = accept, .run = run, .finish = finish, .due_us = due_us, .destroy = destroy};
    struct handler *handler = stage_create(&type, sizeof *handler, config, error);
    if (!handler)
        return NULL;
    handler->config = *handler_config;
    handler->stage.needs_order = true;
    handler->keys_per_waking = 1;
    handler->lanes =
        aligned_alloc(_Alignof(struct handler_lane), config->lane_count * sizeof *handler->lanes);
    if (!handler->lanes) {
        stage_destroy(&handler->stage);
        return FAIL_MEMORY_NULL(error);
    }
    for (size_t lane = 0; lane < config->lane_count; lane++)
        handler->lanes[lane] = (struct handler_lane){.state.first_space = config->space};
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        handler->due_us[shard][TIMER_CLOCK] = handler->due_us[shard][TIMER_EVENT] = INT64_MIN;
    return &handler->stage;
}
