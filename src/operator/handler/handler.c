/* Decides which keys a step works on: those with rows, those whose calls have ended, and then those
 * whose timers are due. */
#include "operator/handler/shift.h"
#include "operator/handler/timer_order.h"

#include <stdlib.h>

/* Keys leave memory only between steps, so one step wakes no more of them than about fit here. */
#define WAKING_MAX_BYTES (8 * MIB)
#define DUE_KEYS_PER_SHARD ((size_t)128)
/* An expired key need not be cleared at once unless a row is waiting for it. */
#define EXPIRED_ENTRIES_PER_WAKING ((uint64_t)256)
/* For fewer shards, waking the other workers costs more than it saves. */
#define PARALLEL_MIN_RESUMING_SHARDS 128

static bool take_rows(struct shift *shift, const struct state_key *key, struct item *first,
                      struct error *error)
{
    const struct clocks *clocks = &shift->handler->config.clocks;
    struct arrivals arrivals;
    int64_t watermark_us = NO_WATERMARK;
    arena_reset(&shift->lane->brief);
    TRY(arrivals_list(first, &shift->lane->brief, &arrivals, error) &&
        shift_load_key(shift, key, error));
    for (size_t i = 0; i < arrivals.count; i++) {
        const struct arrival *arrival = arrivals.all[i];
        struct handler_input row = {arrival_image(arrival), arrival->is_retraction,
                                    MIN(arrival->order, ORDER_OF_TIMERS), UINT64_MAX};
        int64_t before_row_us = clocks_watermark(clocks, &arrival->order);
        watermark_us = MAX(watermark_us, before_row_us);
        TRY(shift_take(shift, &row, watermark_us, error) && shift_tidy_key(shift, key, error));
    }
    /* What is due by the end of the step follows the key's last row. */
    struct handler_input time = {.order = ORDER_OF_TIMERS, .most_cleared = UINT64_MAX};
    return shift_take(shift, &time, clocks_watermark(clocks, NULL), error) &&
           shift_save_key(shift, key, error);
}

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct shift shift;
    TRY(shift_start(&shift, stage, lane, chunk->shard, error));
    for (size_t i = 0; i < chunk->count; i++)
        TRY(take_rows(&shift, &chunk->keys[i], chunk->items[i], error));
    return shift_send_emitted(&shift, error);
}

/* The keys that had no row */

static bool wake_keys(struct shift *shift, enum timer_kind kind, int64_t watermark_us,
                      struct error *error)
{
    struct key_state *state = &shift->own->state;
    int64_t *shard_due_us = &shift->handler->due_us[shift->shard->number][kind];
    int64_t until_us = kind == TIMER_EVENT ? watermark_us : shift->lane->now_us;
    struct state_key keys[DUE_KEYS_PER_SHARD];
    struct due_key due = {0};
    size_t count = 0;
    if (*shard_due_us > until_us)
        return true;
    for (;; count++) {
        TRY(timer_order_next(shift->shard, state->first_space, kind, &shift->lane->work, &due,
                             error));
        if (due.due_us > until_us || count == shift->handler->keys_per_waking)
            break;
        keys[count] = state_key_of(state->first_space + KEYS_SPACE, due.key);
    }
    *shard_due_us = due.due_us;
    struct handler_input time = {.order = ORDER_OF_TIMERS,
                                 .most_cleared = EXPIRED_ENTRIES_PER_WAKING};
    TRY(shard_load(shift->shard, keys, count, error));
    for (size_t i = 0; i < count; i++)
        TRY(shift_load_key(shift, &keys[i], error) &&
            timer_order_list(state, kind, NO_TIMER, error) &&
            shift_take(shift, &time, watermark_us, error) &&
            shift_save_key(shift, &keys[i], error));
    return true;
}

struct waking {
    struct stage *stage;
    struct store *store;
    struct lane *lanes;
};

static bool start_shift(const struct waking *waking, size_t worker, size_t shard,
                        struct shift *shift, struct error *error)
{
    arena_reset(&waking->lanes[worker].work);
    return shift_start(shift, waking->stage, &waking->lanes[worker],
                       store_shard(waking->store, shard), error);
}

static bool wake_shard(void *context, size_t worker, size_t number, struct error *error)
{
    struct shift shift;
    TRY(start_shift(context, worker, number, &shift, error));
    int64_t watermark_us = clocks_watermark(&shift.handler->config.clocks, NULL);
    return wake_keys(&shift, TIMER_EVENT, watermark_us, error) &&
           wake_keys(&shift, TIMER_CLOCK, watermark_us, error) && shift_send_emitted(&shift, error);
}

static int64_t due_us(const struct stage *stage)
{
    const struct handler *handler = (const struct handler *)stage;
    int64_t watermark_us = clocks_watermark(&handler->config.clocks, NULL);
    int64_t earliest_us = NO_TIMER;
    for (size_t shard = 0; !handler->config.mailroom->is_held_back && shard < SHARD_COUNT;
         shard++) {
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

static bool resume_shard(void *context, size_t worker, size_t number, struct error *error)
{
    const struct waking *waking = context;
    struct shift shift;
    return !((struct handler *)waking->stage)->mailboxes[number].woken ||
           (start_shift(waking, worker, number, &shift, error) && shift_resume(&shift, error) &&
            shift_send_emitted(&shift, error));
}

static size_t count_woken_shards(const struct handler *handler)
{
    size_t count = 0;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        count += handler->mailboxes[shard].woken != NULL;
    return count;
}

static bool resume_all(struct waking *waking, struct pool *pool, struct error *error)
{
    struct handler *handler = (struct handler *)waking->stage;
    bool is_small = count_woken_shards(handler) < PARALLEL_MIN_RESUMING_SHARDS;
    return pool_run(is_small ? NULL : pool, SHARD_COUNT, resume_shard, waking, error);
}

static void note_progress(struct handler *handler)
{
    int64_t earliest_us = NO_TIMER;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        earliest_us = MIN(earliest_us, handler->due_us[shard][TIMER_EVENT]);
    handler->progress.held_before_us = handler->held_us;
    handler->held_us = handler_find_hold_us(handler);
    handler->progress.until_us = MIN(earliest_us - (earliest_us > INT64_MIN), handler->held_us);
}

static bool finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    struct handler *handler = (struct handler *)stage;
    struct waking waking = {stage, store, lanes};
    struct mailroom *mailroom = handler->config.mailroom;
    /* Timers wait for the next step, or their output would be ordered before that of the letters.
     */
    TRY(mailroom->is_resuming ? resume_all(&waking, pool, error)
                              : due_us(stage) > lanes->now_us || wake_all(&waking, pool, error));
    mailroom->has_work = mailroom->letters && count_woken_shards(handler);
    if (handler->is_watched)
        note_progress(handler);
    return true;
}

static void rest(struct stage *stage)
{
    const struct handler_code *code = &((struct handler *)stage)->config.code;
    if (code->end_batch)
        code->end_batch(code->context);
}

static int64_t hold_us(const struct stage *stage)
{
    const struct handler *handler = (const struct handler *)stage;
    return handler->is_watched ? handler->progress.until_us : INT64_MAX;
}

const struct time_hold *handler_watch(struct stage *stage)
{
    struct handler *handler = (struct handler *)stage;
    handler->is_watched = true;
    return &handler->progress;
}

static void destroy(struct stage *stage)
{
    struct handler *handler = (struct handler *)stage;
    for (size_t lane = 0; handler->lanes && lane < stage->config.lane_count; lane++) {
        key_state_free(&handler->lanes[lane].state);
        buffer_free(&handler->lanes[lane].emitted);
        arena_free(&handler->lanes[lane].arena);
        replay_free(&handler->lanes[lane].replay);
        mail_slot_free(&handler->lanes[lane].slot);
        buffer_free(&handler->lanes[lane].input);
    }
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        mailboxes_free(&handler->mailboxes[shard]);
    free(handler->lanes);
}

struct stage *handler_create(const struct handler_config *handler_config,
                             const struct stage_config *config, struct error *error)
{
    static const struct stage_type type = {.accept = arrival_accept,
                                           .run = run,
                                           .finish = finish,
                                           .rest = rest,
                                           .due_us = due_us,
                                           .hold_us = hold_us,
                                           .destroy = destroy,
                                           .codec = &arrival_codec};
    struct handler *handler = stage_create(&type, sizeof *handler, config, error);
    if (!handler)
        return NULL;
    struct mailroom *mailroom = handler_config->mailroom;
    mailroom->type = &handler_mailroom_type;
    mailroom->stage = &handler->stage;
    handler->config = *handler_config;
    handler->stage.needs_order = true;
    handler->stage.leads_to_timers = true;
    handler->stage.is_serial = handler_config->code.end_batch != NULL;
    if (mailroom->board->is_in_cluster)
        handler->config.clocks.shared_us = &handler->stage.time.received_us;
    handler->keys_per_waking = 1;
    handler->held_us = INT64_MAX;
    handler->progress.until_us = INT64_MIN;
    handler->lanes =
        aligned_alloc(_Alignof(struct handler_lane), config->lane_count * sizeof *handler->lanes);
    if (!handler->lanes) {
        stage_destroy(&handler->stage);
        return FAIL_MEMORY_NULL(error);
    }
    for (size_t lane = 0; lane < config->lane_count; lane++)
        handler->lanes[lane] =
            (struct handler_lane){.state.first_space = config->space, .replay.mailroom = mailroom};
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        handler->due_us[shard][TIMER_CLOCK] = handler->due_us[shard][TIMER_EVENT] = INT64_MIN;
    return &handler->stage;
}
