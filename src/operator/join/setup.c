/* Works out from a join's plan what each side must keep, and gives each lane its columns. */
#include "operator/join/parts.h"
#include "sql/expression.h"
#include "sql/join_time.h"

#include <stdlib.h>

static bool list_columns(const bool *marked, size_t count, struct arena *arena,
                         struct column_list *list)
{
    TRY(list->columns = ARENA_NEW(arena, size_t, count));
    for (size_t column = 0; column < count; column++) {
        if (marked[column])
            list->columns[list->count++] = column;
    }
    return true;
}

static bool lay_out_side(struct join *join, size_t index, const bool *checked, struct arena *arena)
{
    const struct join_plan *plan = &join->plan->join;
    struct join_side *side = &join->sides[index];
    struct layout *layout = &side->layout;
    struct schema schema = join->plan->inputs[index]->schema;
    *layout = (struct layout){.shape = TABLE_KEYED, .schema = schema, .key_count = plan->key_count};
    bool *shown = ARENA_NEW(arena, bool, schema.count);
    bool *known = ARENA_NEW(arena, bool, schema.count);
    TRY(shown && known && (layout->key = ARENA_NEW(arena, struct key_part, plan->key_count)) &&
        (layout->read_from_key = ARENA_NEW(arena, bool, schema.count)));
    checked += side->first_column;
    for (size_t c = 0; c < schema.count; c++) {
        shown[c] =
            (index == SIDE_LEFT || join->shows_pairs) && join->plan->read[side->first_column + c];
        known[c] = shown[c] || checked[c];
        layout->read_from_key[c] = !known[c]; /* which keeps it out of the image */
    }
    for (size_t part = 0; part < plan->key_count; part++) {
        size_t c = plan->keys[part].columns[index];
        layout->key[part] = (struct key_part){schema.columns[c].type, c};
        layout->read_from_key[c] |= !type_is_loose(schema.columns[c].type);
        known[c] = true;
    }
    return list_columns(known, schema.count, arena, &side->known) &&
           list_columns(shown, schema.count, arena, &side->shown) &&
           list_columns(checked, schema.count, arena, &side->checked);
}

static void choose_storage(struct join *join, size_t index)
{
    enum join_kind kind = join->plan->join.kind;
    struct join_side *side = &join->sides[index];
    side->is_watched = index == SIDE_LEFT ? kind != JOIN_INNER && kind != JOIN_RIGHT
                                          : kind == JOIN_RIGHT || kind == JOIN_FULL;
    side->counts_matches = side->is_watched && (join->plan->join.condition || join->is_timed);
    bool has_image = false;
    for (size_t c = 0; c < side->layout.schema.count; c++)
        has_image |= !side->layout.read_from_key[c];
    side->is_sorted =
        join->plan->inputs[index]->changing || side->counts_matches || join->is_timed || !has_image;
}

static void set_bound(struct join *join, const struct join_config *config)
{
    struct join_bound bound;
    join->is_timed = join_find_bound(join->plan, &bound);
    for (size_t index = 0; join->is_timed && index < SIDE_COUNT; index++) {
        struct join_side *side = &join->sides[index];
        side->time_column = bound.columns[index];
        side->earliest_us = index == SIDE_LEFT ? bound.least_us : -bound.most_us;
        side->latest_us = index == SIDE_LEFT ? bound.most_us : -bound.least_us;
        side->clocks = config->clocks[index];
    }
}

static bool add_columns(struct value **columns, struct column_list list, size_t rows,
                        struct arena *arena)
{
    for (size_t i = 0; i < list.count; i++)
        TRY(columns[list.columns[i]] = arena_alloc(arena, rows * sizeof(struct value)));
    return true;
}

static bool furnish_lane(const struct join *join, struct join_lane *own, size_t width,
                         struct arena *arena)
{
    TRY((own->delta_columns = ARENA_NEW(arena, struct value *, width)) &&
        (own->row_columns = ARENA_NEW(arena, struct value *, width)) &&
        (own->pair_columns = ARENA_NEW(arena, struct value *, width)) &&
        (own->columns = ARENA_NEW(arena, struct value *, width + 1)) &&
        (own->weights = ARENA_NEW(arena, int8_t, BATCH_ROWS)) &&
        (own->orders = ARENA_NEW(arena, uint64_t, BATCH_ROWS)));
    for (const struct join_side *side = join->sides; side < join->sides + SIDE_COUNT; side++)
        TRY(add_columns(own->delta_columns + side->first_column, side->known, BATCH_ROWS, arena) &&
            add_columns(own->row_columns + side->first_column, side->known, 1, arena) &&
            add_columns(own->columns + side->first_column, side->shown, BATCH_ROWS, arena));
    size_t mark = join->sides[SIDE_RIGHT].first_column;
    return join->plan->join.kind != JOIN_MARK ||
           add_columns(own->columns, (struct column_list){&mark, 1}, BATCH_ROWS, arena);
}

bool join_set_up(struct join *join, const struct join_config *config, struct arena *arena,
                 struct error *error)
{
    const struct plan *plan = join->plan = config->plan;
    join->relation = config->relation;
    join->shows_pairs = plan->join.kind <= JOIN_FULL;
    join->sides[SIDE_RIGHT].first_column = plan->inputs[SIDE_LEFT]->schema.count;
    set_bound(join, config);

    size_t width = plan->inputs[SIDE_LEFT]->schema.count + plan->inputs[SIDE_RIGHT]->schema.count;
    size_t lane_bytes = join->stage.config.lane_count * sizeof *join->lanes;
    bool *checked = ARENA_NEW(arena, bool, width);
    if (!checked || !(join->lanes = aligned_alloc(_Alignof(struct join_lane), lane_bytes)))
        return FAIL_MEMORY(error);
    memset(join->lanes, 0, lane_bytes);
    if (plan->join.condition)
        expression_mark_columns(plan->join.condition, checked);
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        TRY(lay_out_side(join, side, checked, arena) || FAIL_MEMORY(error));
        choose_storage(join, side);
    }
    for (size_t lane = 0; lane < join->stage.config.lane_count; lane++) {
        struct join_lane *own = &join->lanes[lane];
        TRY(furnish_lane(join, own, width, arena) || FAIL_MEMORY(error));
        TRY(!plan->join.condition ||
            (own->condition = evaluator_create(&plan->join.condition, 1, error)));
    }
    return true;
}

void join_tear_down(struct join *join)
{
    for (size_t lane = 0; join->lanes && lane < join->stage.config.lane_count; lane++) {
        evaluator_destroy(join->lanes[lane].condition);
        arena_free(&join->lanes[lane].checking);
        buffer_free(&join->lanes[lane].bytes);
    }
    free(join->lanes);
}
