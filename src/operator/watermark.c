#include "operator/watermark.h"

#include "value/datetime.h"

#include <stdlib.h>

struct watermark_lane {
    _Alignas(64) struct buffer before_row; /* by the row's number: the lane's own watermark */
    int64_t latest_us;
    int64_t start_us; /* after the lanes before it */
};

struct watermark {
    struct stage stage;
    struct event_time time;
    enum type_id type;
    int64_t *now_us;
    int64_t before_step_us;
    struct watermark_lane *lanes;
};

/* An infinite time says nothing about how far the input has got. */
static int64_t watermark_after(const struct watermark *watermark, const struct value *time)
{
    if (time->is_null || time->integer == INT64_MAX)
        return NO_WATERMARK;
    int128 time_us = (int128)time->integer * (watermark->type == TYPE_DATE ? MICROS_PER_DAY : 1);
    time_us -= UNIX_TO_TIMESTAMP_MICROS + (int128)watermark->time.max_delay_ms * 1000;
    return time->integer == INT64_MIN || time_us != (int64_t)time_us ? NO_WATERMARK
                                                                     : (int64_t)time_us;
}

static bool accept(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error)
{
    const struct watermark *watermark = (struct watermark *)stage;
    struct watermark_lane *own = &watermark->lanes[lane->index];
    const struct batch *batch = &delivery->batch;
    for (size_t i = 0; i < batch->selected.count; i++) {
        size_t row = batch->selected.rows[i];
        while (BUFFER_COUNT(&own->before_row, int64_t) <= order_in_lane(lane_order(lane, row)) &&
               !own->before_row.failed)
            buffer_append(&own->before_row, &own->latest_us, sizeof own->latest_us);
        int64_t after_us = watermark_after(watermark, &batch->columns[watermark->time.column][row]);
        own->latest_us = MAX(own->latest_us, after_us);
    }
    stage->inboxes[lane->index].other_bytes = own->before_row.size;
    return buffer_check(&own->before_row, error);
}

int64_t watermark_follow_split(struct stage *stage, struct split_watermarks splits)
{
    struct watermark *watermark = (struct watermark *)stage;
    *watermark->now_us = MAX(*watermark->now_us, MIN(splits.own_us, splits.others_us));
    for (size_t index = 0; index < stage->config.lane_count; index++) {
        struct watermark_lane *lane = &watermark->lanes[index];
        int64_t *before_us = BUFFER_ITEMS(&lane->before_row, int64_t);
        for (size_t row = 0; row < BUFFER_COUNT(&lane->before_row, int64_t); row++)
            before_us[row] = MIN(before_us[row], splits.others_us);
        splits.own_us = MAX(splits.own_us, lane->latest_us);
        lane->latest_us = MIN(lane->latest_us, splits.others_us);
    }
    return splits.own_us;
}

static void advance(struct watermark *watermark)
{
    watermark->before_step_us = *watermark->now_us;
    for (size_t lane = 0; lane < watermark->stage.config.lane_count; lane++) {
        watermark->lanes[lane].start_us = *watermark->now_us;
        *watermark->now_us = MAX(*watermark->now_us, watermark->lanes[lane].latest_us);
    }
}

static bool finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    (void)store, (void)pool, (void)lanes, (void)error;
    advance((struct watermark *)stage);
    return true;
}

bool watermark_relay_row(struct stage *relay, int64_t before_us, struct error *error)
{
    struct watermark_lane *lane = ((struct watermark *)relay)->lanes;
    lane->latest_us = MAX(lane->latest_us, before_us);
    buffer_append(&lane->before_row, &lane->latest_us, sizeof lane->latest_us);
    return buffer_check(&lane->before_row, error);
}

void watermark_relay_until(struct stage *relay, int64_t until_us)
{
    struct watermark *watermark = (struct watermark *)relay;
    watermark->lanes->latest_us = MAX(watermark->lanes->latest_us, until_us);
    advance(watermark);
}

void watermark_rewind(struct stage *stage)
{
    struct watermark *watermark = (struct watermark *)stage;
    watermark->before_step_us = *watermark->now_us = NO_WATERMARK;
}

static void forget(struct stage *stage, size_t lane)
{
    struct watermark_lane *own = &((struct watermark *)stage)->lanes[lane];
    buffer_clear(&own->before_row);
    own->latest_us = NO_WATERMARK;
}

int64_t watermark_before(const struct stage *stage, uint64_t order)
{
    const struct watermark *watermark = (const struct watermark *)stage;
    if (lane_of_order(order) >= stage->config.lane_count)
        return watermark->before_step_us;
    const struct watermark_lane *lane = &watermark->lanes[lane_of_order(order)];
    if (order_in_lane(order) >= BUFFER_COUNT(&lane->before_row, int64_t))
        return watermark->before_step_us;
    return MAX(lane->start_us, BUFFER_ITEMS(&lane->before_row, int64_t)[order_in_lane(order)]);
}

uint64_t watermark_reached_by(const struct stage *stage, int64_t time_us)
{
    const struct watermark *watermark = (const struct watermark *)stage;
    for (size_t index = 0; watermark->before_step_us < time_us && index < stage->config.lane_count;
         index++) {
        const struct watermark_lane *lane = &watermark->lanes[index];
        if (lane->latest_us < time_us)
            continue;
        size_t below = 0;
        for (size_t end = BUFFER_COUNT(&lane->before_row, int64_t); end - below > 1;) {
            size_t middle = (below + end) / 2;
            *(BUFFER_ITEMS(&lane->before_row, int64_t)[middle] < time_us ? &below : &end) = middle;
        }
        return (uint64_t)index << LANE_ORDER_BITS | below;
    }
    return 0;
}

int64_t watermark_now(const struct stage *stage)
{
    return *((const struct watermark *)stage)->now_us;
}

static void destroy(struct stage *stage)
{
    struct watermark *watermark = (struct watermark *)stage;
    for (size_t lane = 0; watermark->lanes && lane < stage->config.lane_count; lane++)
        buffer_free(&watermark->lanes[lane].before_row);
    free(watermark->lanes);
}

static struct watermark *create(int64_t *watermark_us, size_t lane_count, struct error *error)
{
    static const struct stage_type type = {
        .accept = accept, .finish = finish, .forget = forget, .destroy = destroy};
    struct stage_config config = {.lane_count = lane_count};
    struct watermark *watermark = stage_create(&type, sizeof *watermark, &config, error);
    if (!watermark)
        return NULL;
    watermark->now_us = watermark_us;
    watermark->lanes =
        aligned_alloc(_Alignof(struct watermark_lane), lane_count * sizeof *watermark->lanes);
    if (!watermark->lanes) {
        stage_destroy(&watermark->stage);
        return FAIL_MEMORY_NULL(error);
    }
    for (size_t lane = 0; lane < lane_count; lane++)
        watermark->lanes[lane] = (struct watermark_lane){.latest_us = NO_WATERMARK};
    return watermark;
}

struct stage *watermark_create(const struct relation *source, struct event_time time,
                               int64_t *watermark_us, size_t lane_count, struct error *error)
{
    struct watermark *watermark = create(watermark_us, lane_count, error);
    if (!watermark)
        return NULL;
    watermark->time = time;
    watermark->type = source->schema.columns[time.column].type.id;
    return &watermark->stage;
}

struct stage *watermark_create_relay(int64_t *watermark_us, struct error *error)
{
    return (struct stage *)create(watermark_us, 1, error);
}
