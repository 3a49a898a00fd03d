/* Orders inner joins, and turns equalities into keys. Both move columns, so each step gives the
 * plan that replaces a node, and where that node's columns now are.
 *
 * There are no statistics, and a pipeline's state must not depend on them. Inputs are joined as
 * they were written, but one that no equality connects yet waits for its turn. */
#include "sql/join.h"

struct arranged {
    struct plan *plan;
    struct expression_list places; /* by column of the plan that it replaces */
};

static bool arrange(struct planner *planner, struct plan *plan, struct arranged *result);

/* Adds the expressions to a list, with their columns moved to these places and then by `offset`. */
static bool add_moved(struct planner *planner, struct expression_list *list,
                      struct expression_list expressions, struct expression *const *places,
                      size_t offset)
{
    for (size_t i = 0; i < expressions.count; i++) {
        struct expression *moved = expressions.items[i];
        moved = places ? expression_substitute(planner, moved, places) : moved;
        TRY(expression_list_add(planner, list, expression_shift(planner, moved, 0, offset)));
    }
    return true;
}

static bool add_conditions(struct planner *planner, struct expression_list *list,
                           const struct plan *join, struct expression_list places)
{
    struct expression *condition = join->join.condition;
    return !condition ||
           conditions_add(planner, list, expression_substitute(planner, condition, places.items));
}

/* A join's inputs, as they get a column for each computed key. */
struct keying {
    struct planner *planner;
    struct plan *inputs[2];
    struct outputs rows[2]; /* empty until an input needs one more column */
    struct join_plan join;
};

static bool find_key_column(struct keying *keying, size_t side, struct expression *value,
                            bool drops_scale, size_t *column)
{
    struct planner *planner = keying->planner;
    struct outputs *row = &keying->rows[side];
    struct schema schema = keying->inputs[side]->schema;
    TRY(value);
    if (value->kind == EXPRESSION_COLUMN &&
        (drops_scale ? !schema.columns[value->column].type.has_scale
                     : value->type.id != TYPE_NUMERIC ||
                           type_equal(value->type, schema.columns[value->column].type))) {
        *column = value->column;
        return true;
    }
    TRY((row->schema.count || outputs_add_columns(planner, row, schema)) &&
        outputs_add(planner, row, "?column?", value));
    *column = row->schema.count - 1;
    if (drops_scale)
        row->schema.columns[*column].type = type_of(TYPE_NUMERIC);
    return true;
}

/* The values are over the left's row and over the right's. */
static bool add_key(struct keying *keying, struct expression *values[2], bool matches_null)
{
    TRY(values[0] && values[1]);
    /* Numerics of one fixed scale have shorter keys than others. */
    struct type a = values[0]->type;
    struct type b = values[1]->type;
    bool drops_scale = a.id == TYPE_NUMERIC && !(a.has_scale && b.has_scale && a.scale == b.scale);
    struct join_key key = {.matches_null = matches_null};
    for (size_t side = 0; side < 2; side++) {
        while (expression_is_relabel(values[side]))
            values[side] = values[side]->arguments[0];
        TRY(find_key_column(keying, side, values[side], drops_scale, &key.columns[side]));
    }
    struct join_plan *join = &keying->join;
    TRY(PLANNER_EXTEND(keying->planner, join->keys, join->key_count, struct join_key));
    join->keys[join->key_count++] = key;
    return true;
}

static bool take_keys(struct keying *keying, struct expression_list conditions)
{
    struct planner *planner = keying->planner;
    size_t width = keying->inputs[0]->schema.count;
    struct expression_list rest = {0};
    for (size_t i = 0; i < conditions.count; i++) {
        struct expression *condition = conditions.items[i];
        struct expression *const *sides = condition_equates(condition);
        size_t left = sides && expression_sides(sides[1], width) == SIDES_LEFT;
        if (!sides || expression_sides(sides[left], width) != SIDES_LEFT ||
            expression_sides(sides[!left], width) != SIDES_RIGHT) {
            TRY(expression_list_add(planner, &rest, condition));
            continue;
        }
        struct expression *values[] = {sides[left],
                                       expression_shift(planner, sides[!left], width, 0)};
        TRY(add_key(keying, values, condition->kind == EXPRESSION_NOT));
    }
    return conditions_join(planner, rest, &keying->join.condition);
}

/* The conditions are over both inputs' columns. The left input may gain columns at its end. */
static struct plan *make_keyed(struct planner *planner, enum join_kind kind, struct plan *left,
                               struct plan *right, struct expression_list conditions)
{
    struct keying keying = {planner, {left, right}, .join.kind = kind};
    size_t width = left->schema.count;
    if (!take_keys(&keying, conditions))
        return NULL;
    for (size_t side = 0; side < 2; side++) {
        if (keying.rows[side].schema.count &&
            !(keying.inputs[side] = build_project(planner, keying.inputs[side], keying.rows[side])))
            return NULL;
    }
    struct expression **rest = &keying.join.condition;
    if (*rest && !(*rest = expression_shift(planner, *rest, width, keying.inputs[0]->schema.count)))
        return NULL;
    return join_node(planner, keying.join, keying.inputs[0], keying.inputs[1],
                     conditions.count ? conditions.items[0]->location : 0);
}

/* Any join but an inner one keeps its inputs where they are. */
static bool arrange_pair(struct planner *planner, struct plan *join, struct arranged *result)
{
    struct arranged left;
    struct arranged right;
    struct expression_list both = {0};
    struct expression_list conditions = {0};
    enum join_kind kind = join->join.kind;
    TRY(arrange(planner, join->inputs[0], &left) && arrange(planner, join->inputs[1], &right) &&
        add_moved(planner, &both, left.places, NULL, 0) &&
        add_moved(planner, &both, right.places, NULL, left.plan->schema.count) &&
        add_conditions(planner, &conditions, join, both) &&
        (result->plan = make_keyed(planner, kind, left.plan, right.plan, conditions)) &&
        add_moved(planner, &result->places, left.places, NULL, 0));
    size_t width = result->plan->inputs[0]->schema.count;
    if (kind == JOIN_MARK)
        return expression_list_add(planner, &result->places,
                                   expression_column(planner, width, type_of(TYPE_BOOLEAN), 0));
    return !join_shows_right(kind) ||
           add_moved(planner, &result->places, right.places, NULL, width);
}

/* A tree of inner joins, as a list of inputs. Its conditions read their columns as one row. */
struct web {
    struct planner *planner;
    struct member {
        struct plan *plan;
        struct schema schema;
        size_t first_column;
        bool is_joined;
    } * members;
    size_t member_count, width;
    struct expression_list conditions; /* NULL once it is in a join */
    struct expression **places;        /* by column of that row; NULL until it is joined */
};

static bool is_inner_join(const struct plan *plan)
{
    return plan->kind == PLAN_JOIN && plan->join.kind == JOIN_INNER;
}

/* A subquery that only picks columns of a join does not fix the order of that join. */
static bool is_transparent(const struct plan *plan)
{
    TRY(plan->kind == PLAN_PROJECT && is_inner_join(plan->inputs[0]));
    for (size_t c = 0; c < plan->schema.count; c++)
        TRY(plan->projections[c]->kind == EXPRESSION_COLUMN);
    return true;
}

/* Adds the plan's columns, over the web's row, to a list. */
static bool gather(struct web *web, struct plan *plan, struct expression_list *columns)
{
    struct planner *planner = web->planner;
    struct expression_list own = {0};
    if (is_transparent(plan)) {
        struct expression_list picked = {plan->projections, plan->schema.count};
        return gather(web, plan->inputs[0], &own) &&
               add_moved(planner, columns, picked, own.items, 0);
    }
    if (is_inner_join(plan))
        return gather(web, plan->inputs[0], &own) && gather(web, plan->inputs[1], &own) &&
               add_conditions(planner, &web->conditions, plan, own) &&
               add_moved(planner, columns, own, NULL, 0);
    struct arranged input;
    TRY(arrange(planner, plan, &input) &&
        add_moved(planner, columns, input.places, NULL, web->width) &&
        PLANNER_EXTEND(planner, web->members, web->member_count, struct member));
    web->members[web->member_count++] =
        (struct member){input.plan, input.plan->schema, web->width, false};
    web->width += input.plan->schema.count;
    return true;
}

enum reach {
    REACH_JOINED = 1,
    REACH_NEXT = 2,
    REACH_BEYOND = 4
};

/* Which members an expression reads, if this one were joined next. */
static unsigned reach_of(const struct web *web, const struct member *next,
                         const struct expression *expression)
{
    if (expression->kind == EXPRESSION_COLUMN) {
        bool is_next = expression->column - next->first_column < next->schema.count;
        return is_next ? REACH_NEXT : web->places[expression->column] ? REACH_JOINED : REACH_BEYOND;
    }
    unsigned reach = 0;
    for (size_t i = 0; i < expression->argument_count; i++)
        reach |= reach_of(web, next, expression->arguments[i]);
    return reach;
}

enum tie {
    TIE_NONE,
    TIE_CONDITION,
    TIE_KEY
};

static enum tie tie_of(const struct web *web, const struct member *next)
{
    enum tie tie = TIE_NONE;
    for (size_t i = 0; i < web->conditions.count; i++) {
        const struct expression *condition = web->conditions.items[i];
        if (!condition || reach_of(web, next, condition) != (REACH_JOINED | REACH_NEXT))
            continue;
        struct expression *const *sides = condition_equates(condition);
        if (sides && reach_of(web, next, sides[0]) != (REACH_JOINED | REACH_NEXT) &&
            reach_of(web, next, sides[1]) != (REACH_JOINED | REACH_NEXT))
            return TIE_KEY;
        tie = TIE_CONDITION;
    }
    return tie;
}

static bool place_member(struct web *web, const struct member *member, size_t first)
{
    for (size_t c = 0; c < member->schema.count; c++)
        TRY(web->places[member->first_column + c] =
                expression_column(web->planner, first + c, member->schema.columns[c].type, 0));
    return true;
}

static struct member *choose_next(const struct web *web)
{
    struct member *best = NULL;
    enum tie best_tie = TIE_NONE;
    for (size_t m = 0; m < web->member_count && best_tie != TIE_KEY; m++) {
        struct member *member = &web->members[m];
        enum tie tie = member->is_joined ? TIE_NONE : tie_of(web, member);
        if (!member->is_joined && (!best || tie > best_tie)) {
            best = member;
            best_tie = tie;
        }
    }
    return best;
}

static bool join_member(struct web *web, struct member *next, struct plan **plan)
{
    struct planner *planner = web->planner;
    struct expression_list conditions = {0};
    next->is_joined = true;
    TRY(place_member(web, next, (*plan)->schema.count));
    for (size_t i = 0; i < web->conditions.count; i++) {
        struct expression **condition = &web->conditions.items[i];
        if (!*condition || reach_of(web, next, *condition) & REACH_BEYOND)
            continue;
        TRY(expression_list_add(planner, &conditions,
                                expression_substitute(planner, *condition, web->places)));
        *condition = NULL;
    }
    return (*plan = make_keyed(planner, JOIN_INNER, *plan, next->plan, conditions)) &&
           place_member(web, next, (*plan)->inputs[0]->schema.count);
}

static bool arrange_web(struct planner *planner, struct plan *join, struct arranged *result)
{
    struct web web = {.planner = planner};
    struct expression_list columns = {0};
    TRY(gather(&web, join, &columns) &&
        (web.places = PLANNER_NEW(planner, struct expression *, web.width)));
    assert(web.members);
    web.members[0].is_joined = true;
    result->plan = web.members[0].plan;
    TRY(place_member(&web, &web.members[0], 0));
    for (struct member *next; (next = choose_next(&web));)
        TRY(join_member(&web, next, &result->plan));
    return add_moved(planner, &result->places, columns, web.places, 0);
}

static bool is_joined_rows(const struct plan *plan)
{
    while (plan->kind == PLAN_FILTER)
        plan = plan->inputs[0];
    return plan->kind == PLAN_JOIN;
}

static bool arrange(struct planner *planner, struct plan *plan, struct arranged *result)
{
    *result = (struct arranged){.plan = plan};
    if (plan->kind == PLAN_JOIN)
        return (is_inner_join(plan) ? arrange_web : arrange_pair)(planner, plan, result);
    if (!is_joined_rows(plan)) {
        struct outputs row = {0};
        TRY(arrange_joins(planner, plan) && outputs_add_columns(planner, &row, plan->schema));
        result->places = outputs_list(&row);
        return true;
    }
    TRY(arrange(planner, plan->inputs[0], result) &&
        (plan->predicate = expression_substitute(planner, plan->predicate, result->places.items)));
    plan->inputs[0] = result->plan;
    plan->schema = result->plan->schema;
    result->plan = plan;
    return true;
}

static bool arrange_input(struct planner *planner, struct plan *plan, struct plan **input)
{
    if (!is_joined_rows(*input))
        return arrange_joins(planner, *input);
    struct schema schema = (*input)->schema;
    struct arranged arranged;
    TRY(arrange(planner, *input, &arranged));
    *input = arranged.plan;
    if (plan->kind != PLAN_PROJECT)
        return (*input = build_project(planner, *input,
                                       (struct outputs){schema, arranged.places.items})) != NULL;
    for (size_t c = 0; c < plan->schema.count; c++)
        TRY(plan->projections[c] =
                expression_substitute(planner, plan->projections[c], arranged.places.items));
    return true;
}

bool arrange_joins(struct planner *planner, struct plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(arrange_input(planner, plan, &plan->inputs[i]));
    return check_called_keys(planner, plan);
}
