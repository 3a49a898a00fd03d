/* A join as a stage: in each step it takes its new rows, and then does what is left over. */
#include "operator/join/backlog.h"
#include "operator/join/expiry.h"
#include "operator/join/intake.h"
#include "operator/join/output.h"

static bool run(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error)
{
    struct joiner joiner = joiner_of((struct join *)stage, lane, chunk->shard, error);
    for (size_t i = 0; i < chunk->count; i++)
        TRY(intake_run_key(&joiner, chunk->keys[i], chunk->items[i]));
    return output_flush(&joiner);
}

static void survey_shards(struct join *join)
{
    join->has_backlog = false;
    join->oldest_us[SIDE_LEFT] = join->oldest_us[SIDE_RIGHT] = INT64_MAX;
    for (const struct join_shard *shard = join->shards; shard < join->shards + SHARD_COUNT;
         shard++) {
        join->has_backlog |= !backlog_is_empty(shard);
        for (size_t side = 0; side < SIDE_COUNT; side++)
            join->oldest_us[side] = MIN(join->oldest_us[side], shard->oldest_us[side]);
    }
}

/* Jobs in a backlog may still need the rows, so none expires meanwhile. */
static bool has_expired_rows(const struct join *join)
{
    return join->is_timed && !join->has_backlog &&
           (join->oldest_us[SIDE_LEFT] < expiry_horizon_us(join, SIDE_LEFT) ||
            join->oldest_us[SIDE_RIGHT] < expiry_horizon_us(join, SIDE_RIGHT));
}

struct round {
    struct join *join;
    struct store *store;
    struct lane *lanes;
    bool (*work)(const struct joiner *joiner);
};

static bool work_on_shard(void *context, size_t worker, size_t number, struct error *error)
{
    const struct round *round = context;
    struct lane *lane = &round->lanes[worker];
    struct joiner joiner = joiner_of(round->join, lane, store_shard(round->store, number), error);
    lane_enter_slot_of(lane, number);
    arena_reset(&lane->work);
    return round->work(&joiner);
}

static bool run_round(struct round round, struct pool *pool, struct error *error)
{
    TRY(pool_run(pool, SHARD_COUNT, work_on_shard, &round, error));
    survey_shards(round.join);
    return true;
}

static void renew_allowances(struct join *join)
{
    for (size_t lane = 0; lane < join->stage.config.lane_count; lane++)
        join->lanes[lane].spent_bytes = 0;
}

static bool finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error)
{
    struct join *join = (struct join *)stage;
    survey_shards(join);
    TRY(!join->may_resume ||
        run_round((struct round){join, store, lanes, backlog_work}, pool, error));
    join->may_resume = false;
    renew_allowances(join);
    TRY(!has_expired_rows(join) ||
        run_round((struct round){join, store, lanes, expiry_work}, pool, error));
    renew_allowances(join);
    for (size_t lane = 0; lane < stage->config.lane_count; lane++)
        join->lanes[lane].sequels = 0;
    return true;
}

static int64_t due_us(const struct stage *stage)
{
    return has_expired_rows((const struct join *)stage) ? INT64_MIN : INT64_MAX;
}

/* A row that is not late can still bring out an older one of the other side. */
static int64_t hold_us(const struct stage *stage)
{
    const struct join *join = (const struct join *)stage;
    int64_t held_us = join->has_backlog ? INT64_MIN : INT64_MAX;
    for (size_t index = 0; join->is_timed && index < SIDE_COUNT; index++) {
        const struct join_side *side = &join->sides[index];
        int64_t reach_us = time_plus(clocks_watermark(&side->clocks, NULL), side->earliest_us);
        held_us = MIN(held_us, reach_us);
    }
    return held_us;
}

static void destroy(struct stage *stage)
{
    join_tear_down((struct join *)stage);
}

static const struct stage_type join_type = {.accept = intake_accept,
                                            .run = run,
                                            .finish = finish,
                                            .due_us = due_us,
                                            .hold_us = hold_us,
                                            .destroy = destroy,
                                            .codec = &arrival_codec,
                                            .passes_order_on = true};

struct stage *join_create(const struct join_config *join_config, const struct stage_config *config,
                          struct arena *arena, struct error *error)
{
    struct join *join = stage_create(&join_type, sizeof *join, config, error);
    if (!join)
        return NULL;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        join->shards[shard] = (struct join_shard){.oldest_us = {INT64_MAX, INT64_MAX}};
    survey_shards(join);
    if (join_set_up(join, join_config, arena, error))
        return &join->stage;
    stage_destroy(&join->stage);
    return NULL;
}

bool stage_is_join(const struct stage *stage)
{
    return stage->type == &join_type;
}

bool join_open(struct stage *stage, struct store *store, const struct slots *slots,
               struct lane *lane, size_t allowance_bytes, struct error *error)
{
    struct join *join = (struct join *)stage;
    join->allowance_bytes = allowance_bytes;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        struct joiner joiner = joiner_of(join, lane, store_shard(store, shard), error);
        TRY(!slots_cover(slots, shard) ||
            (backlog_open(&joiner) && (!join->is_timed || expiry_open(&joiner))));
    }
    survey_shards(join);
    return true;
}

bool join_has_backlog(const struct stage *stage)
{
    return ((const struct join *)stage)->has_backlog;
}

void join_resume(struct stage *stage)
{
    ((struct join *)stage)->may_resume = true;
}
