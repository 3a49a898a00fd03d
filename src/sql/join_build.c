/* Makes joins, and moves each condition as far down as the kind of join allows. */
#include "sql/join.h"

struct plan *join_node(struct planner *planner, struct join_plan join, struct plan *left,
                       struct plan *right, int location)
{
    if (!left || !right)
        return NULL;
    size_t width = left->schema.count;
    if (width + right->schema.count > PLAN_MAX_COLUMNS)
        return planner_refuse(planner, location, "a join of more than 1600 columns");
    size_t count = width + (join_shows_right(join.kind) ? right->schema.count : 0);
    struct plan *plan = PLANNER_NEW(planner, struct plan, 1);
    struct plan **inputs = PLANNER_NEW(planner, struct plan *, 2);
    struct column *columns = PLANNER_NEW(planner, struct column, count + 1);
    if (!plan || !inputs || !columns || !planner_spend(planner, count, location))
        return NULL;
    for (size_t c = 0; c < count; c++) {
        columns[c] = c < width ? left->schema.columns[c] : right->schema.columns[c - width];
        columns[c].not_null = false;
    }
    if (join.kind == JOIN_MARK)
        columns[count++] = (struct column){.name = "found", .type = type_of(TYPE_BOOLEAN)};
    inputs[0] = left;
    inputs[1] = right;
    *plan = (struct plan){
        PLAN_JOIN, {columns, count}, .inputs = inputs, .input_count = 2, .join = join};
    return plan_check_depth(planner, plan, location) ? plan : NULL;
}

/* Conditions, by where they go. */
struct placing {
    struct planner *planner;
    struct plan *join;
    size_t left_count;
    struct expression_list sides[2], on;
};

static bool place_on(struct placing *placing, struct expression *condition)
{
    struct planner *planner = placing->planner;
    enum join_kind kind = placing->join->join.kind;
    enum sides sides = expression_sides(condition, placing->left_count);
    const bool may_drop[] = {kind == JOIN_INNER || kind == JOIN_RIGHT || kind == JOIN_SEMI,
                             !join_pads(kind, 1)};
    if (may_drop[0] && !(sides & SIDES_RIGHT))
        return expression_list_add(planner, &placing->sides[0], condition);
    if (may_drop[1] && !(sides & SIDES_LEFT))
        return expression_list_add(planner, &placing->sides[1], condition);
    for (size_t side = 0; side < 2; side++) {
        struct expression *implied = NULL;
        TRY(!may_drop[side] || condition_implied(planner, condition, placing->left_count,
                                                 side ? SIDES_RIGHT : SIDES_LEFT, &implied));
        TRY(!implied || expression_list_add(planner, &placing->sides[side], implied));
    }
    return expression_list_add(planner, &placing->on, condition);
}

static bool place_all_on(struct placing *placing, struct expression *condition)
{
    struct expression_list parts = {0};
    TRY(conditions_add(placing->planner, &parts, condition));
    for (size_t i = 0; i < parts.count; i++)
        TRY(place_on(placing, parts.items[i]));
    return true;
}

static bool apply(const struct placing *placing)
{
    struct planner *planner = placing->planner;
    struct plan *join = placing->join;
    for (size_t side = 0; side < 2; side++) {
        struct expression *filter;
        TRY(conditions_join(planner, placing->sides[side], &filter));
        if (filter)
            TRY(join->inputs[side] =
                    build_filter(planner, join->inputs[side],
                                 expression_shift(planner, filter, side * placing->left_count, 0)));
    }
    return conditions_join(planner, placing->on, &join->join.condition);
}

static bool reads_between(const struct expression *expression, size_t first, size_t end)
{
    bool found = expression->kind == EXPRESSION_COLUMN && expression->column >= first &&
                 expression->column < end;
    for (size_t i = 0; !found && i < expression->argument_count; i++)
        found = reads_between(expression->arguments[i], first, end);
    return found;
}

/* For a semi join on top of another join: the input of that which it can filter instead, if any. */
static enum sides filtered_side(const struct plan *join, const struct expression *condition)
{
    if (join->kind != PLAN_JOIN || (join->join.kind != JOIN_INNER && join->join.kind != JOIN_LEFT))
        return SIDES_NONE;
    unsigned sides = SIDES_NONE;
    sides |= reads_between(condition, 0, join->inputs[0]->schema.count) ? SIDES_LEFT : 0;
    sides |= reads_between(condition, join->inputs[0]->schema.count, join->schema.count)
                 ? SIDES_RIGHT
                 : 0;
    return sides == SIDES_LEFT || (sides == SIDES_RIGHT && join->join.kind == JOIN_INNER)
               ? (enum sides)sides
               : SIDES_NONE;
}

struct plan *build_join(struct planner *planner, enum join_kind kind, struct plan *left,
                        struct plan *right, struct expression *condition)
{
    if (!left || !right || !(condition = expression_fold(planner, condition)))
        return NULL;
    enum sides filtered = kind == JOIN_SEMI ? filtered_side(left, condition) : SIDES_NONE;
    if (filtered) {
        size_t width = left->inputs[0]->schema.count;
        struct plan **input = &left->inputs[filtered == SIDES_RIGHT];
        condition = filtered == SIDES_RIGHT
                        ? expression_shift(planner, condition, width, 0)
                        : expression_shift(planner, condition, left->schema.count, width);
        return (*input = build_join(planner, kind, *input, right, condition)) ? left : NULL;
    }
    struct plan *join =
        join_node(planner, (struct join_plan){.kind = kind}, left, right, condition->location);
    if (!condition->varies && !condition->constant.is_null && condition->constant.integer)
        return join;
    struct placing placing = {planner, join, .left_count = left->schema.count};
    return join && place_all_on(&placing, condition) && apply(&placing) ? join : NULL;
}

/* Moves the last columns of a join's left input to the end of the row. */
static struct plan *put_last(struct planner *planner, struct plan *join, size_t count)
{
    struct outputs row = {0};
    size_t first = join->inputs[0]->schema.count - count;
    size_t width = join->schema.count;
    for (size_t c = 0; c < width; c++) {
        size_t from = c < first ? c : c < width - count ? c + count : first + c - (width - count);
        const struct column *column = &join->schema.columns[from];
        if (!outputs_add(planner, &row, column->name,
                         expression_column(planner, from, column->type, 0)))
            return NULL;
    }
    return build_project(planner, join, row);
}

struct plan *build_joined_unnest(struct planner *planner, struct plan *input,
                                 struct expression *array, struct schema added)
{
    if (!input || !array)
        return NULL;
    bool is_product =
        input->kind == PLAN_JOIN && input->join.kind == JOIN_INNER && !input->join.condition;
    size_t width = is_product ? input->inputs[0]->schema.count : 0;
    enum sides sides = is_product ? expression_sides(array, width) : SIDES_NONE;
    if (sides != SIDES_LEFT && sides != SIDES_RIGHT)
        return build_unnest(planner, input, array, added);
    size_t side = sides == SIDES_RIGHT;
    struct plan *inputs[] = {input->inputs[0], input->inputs[1]};
    inputs[side] = build_joined_unnest(planner, inputs[side],
                                       expression_shift(planner, array, side * width, 0), added);
    struct plan *join = join_node(planner, input->join, inputs[0], inputs[1], array->location);
    return !join || side ? join : put_last(planner, join, added.count);
}

/* An outer join need not make the rows that a filter would drop for their NULLs. */
static enum join_kind narrowed_kind(const struct plan *join, const struct expression *predicate)
{
    enum join_kind kind = join->join.kind;
    size_t width = join->inputs[0]->schema.count;
    bool left = join_pads(kind, 0) && !condition_rejects_nulls(predicate, width, SIDES_RIGHT);
    bool right = join_pads(kind, 1) && !condition_rejects_nulls(predicate, width, SIDES_LEFT);
    if (!join_shows_right(kind))
        return kind;
    return left && right ? JOIN_FULL : left ? JOIN_LEFT : right ? JOIN_RIGHT : JOIN_INNER;
}

bool join_take_filter(struct planner *planner, struct plan *join, struct expression **predicate)
{
    struct placing placing = {planner, join, .left_count = join->inputs[0]->schema.count};
    struct expression_list parts = {0};
    struct expression_list kept = {0};
    struct expression *on = join->join.condition;
    enum join_kind kind = narrowed_kind(join, *predicate);
    bool is_narrowed = kind != join->join.kind;
    join->join.kind = kind;
    TRY(!on ||
        (is_narrowed ? place_all_on(&placing, on) : expression_list_add(planner, &placing.on, on)));
    TRY(conditions_add(planner, &parts, *predicate));
    for (size_t i = 0; i < parts.count; i++) {
        enum sides sides = expression_sides(parts.items[i], placing.left_count);
        struct expression_list *list = &kept;
        if (!(sides & SIDES_RIGHT) && !join_pads(kind, 1))
            list = &placing.sides[0];
        else if (!(sides & SIDES_LEFT) && kind == JOIN_RIGHT)
            list = &placing.sides[1];
        TRY(kind == JOIN_INNER ? place_on(&placing, parts.items[i])
                               : expression_list_add(planner, list, parts.items[i]));
    }
    return apply(&placing) && conditions_join(planner, kept, predicate);
}
