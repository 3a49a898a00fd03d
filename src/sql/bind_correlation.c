/* A subquery's references to the row outside it. They may stand in its WHERE, where the n-th value
 * from outside is read as the n-th column after the subquery's own. The conditions that have any
 * are taken out, to become those of a join, and what they read becomes further outputs. */
#include "sql/bind_correlation.h"

bool bind_outer_column(struct planner *planner, const struct scope *scope,
                       const PgQuery__ColumnRef *reference, struct expression **column)
{
    struct correlation *correlation = planner->correlation;
    const struct correlation *level = correlation;
    while (level && !scope_resolves(level->outside, reference))
        level = level->before;
    *column = NULL;
    if (!level)
        return true;
    if (level != correlation || !correlation->select || scope != correlation->where) {
        planner_refuse(planner, reference->location,
                       !level->select ? "a LATERAL subquery that refers to the items before it"
                       : level != correlation
                           ? "a reference to a query two levels out"
                           : "a reference to the outer query anywhere but in the subquery's WHERE");
        return FAIL_HINT(planner->error, "write it as a join");
    }
    struct expression *value = scope_bind_column(planner, correlation->outside, reference);
    TRY(value);
    size_t index = expression_list_find(correlation->arguments, value);
    if (index == NO_COLUMN) {
        index = correlation->arguments.count;
        TRY(expression_list_add(planner, &correlation->arguments, value));
    }
    *column =
        expression_column(planner, scope->column_count + index, value->type, reference->location);
    return *column != NULL;
}

struct splitting {
    struct planner *planner;
    struct correlation *correlation;
    struct outputs *outputs;
    size_t width; /* of the subquery's own row */
};

/* Makes an output of something that reads only the subquery's own row. */
static struct expression *expose(const struct splitting *splitting, struct expression *value)
{
    struct planner *planner = splitting->planner;
    struct correlation *correlation = splitting->correlation;
    size_t index = expression_list_find(correlation->exposed, value);
    if (index == NO_COLUMN) {
        index = correlation->exposed.count;
        const char *name = value->kind == EXPRESSION_COLUMN
                               ? scope_column_name(correlation->where, value->column)
                               : "?column?";
        if (!expression_list_add(planner, &correlation->exposed, value) ||
            !outputs_add(planner, splitting->outputs, name, value))
            return NULL;
    }
    return expression_column(planner,
                             correlation->arguments.count + correlation->shown_count + index,
                             value->type, value->location);
}

/* The same expression over the arguments and then the outputs. With `is_key`, the two sides of an
 * equality are moved whole. */
static struct expression *move_out(const struct splitting *splitting, struct expression *expression,
                                   bool is_key)
{
    struct planner *planner = splitting->planner;
    enum sides sides = expression_sides(expression, splitting->width);
    if (!(sides & SIDES_LEFT))
        return expression_shift(planner, expression, splitting->width, 0);
    if (sides == SIDES_LEFT && (is_key || expression->kind == EXPRESSION_COLUMN))
        return expose(splitting, expression);
    struct expression_list arguments = {0};
    for (size_t i = 0; i < expression->argument_count; i++) {
        if (!expression_list_add(planner, &arguments,
                                 move_out(splitting, expression->arguments[i], is_key)))
            return NULL;
    }
    return expression_make(planner, *expression, arguments.items, arguments.count);
}

static bool take_condition(const struct splitting *splitting, struct expression *condition)
{
    struct planner *planner = splitting->planner;
    struct correlation *correlation = splitting->correlation;
    if (condition->has_call) {
        planner_refuse(planner, condition->location,
                       "a subquery or a durable call in a condition on the outer query");
        return FAIL_HINT(planner->error, "make it a column of a subquery in FROM");
    }
    struct expression *const *sides = condition_equates(condition);
    bool is_key = sides && expression_sides(sides[0], splitting->width) != SIDES_BOTH &&
                  expression_sides(sides[1], splitting->width) != SIDES_BOTH;
    if (!is_key && expression_sides(condition, splitting->width) == SIDES_BOTH)
        correlation->inequality = condition;
    return expression_list_add(planner, &correlation->conditions,
                               move_out(splitting, condition, is_key));
}

/* Leaves the conditions on the subquery's own row. */
static struct expression *split(const struct splitting *splitting, struct expression *condition)
{
    struct planner *planner = splitting->planner;
    struct expression_list parts = {0};
    if (!conditions_add(planner, &parts, expression_fold(planner, condition)))
        return NULL;
    for (size_t i = 0; i < parts.count; i++) {
        struct expression **part = &parts.items[i];
        if (expression_sides(*part, splitting->width) & SIDES_RIGHT &&
            !(take_condition(splitting, *part) &&
              (*part = expression_boolean(planner, true, (*part)->location))))
            return NULL;
    }
    return expression_junction(planner, EXPRESSION_AND, parts.items, parts.count);
}

struct plan *bind_where(struct planner *planner, const PgQuery__SelectStmt *node,
                        const struct scope *scope, struct calls *calls, struct plan *input,
                        struct outputs *outputs)
{
    struct correlation *correlation = planner->correlation;
    struct scope rows = scope_in_clause(scope, "WHERE");
    if (!node->where_clause)
        return input;
    if (!correlation || correlation->select != node)
        return calls_filter(planner, calls, input,
                            bind_condition(planner, &rows, node->where_clause, "WHERE"));
    correlation->where = &rows;
    correlation->items = scope->items;
    correlation->shown_count = outputs->schema.count;
    struct splitting splitting = {planner, correlation, outputs, scope->column_count};
    struct expression *condition = bind_condition(planner, &rows, node->where_clause, "WHERE");
    if (correlation->arguments.count)
        condition = split(&splitting, condition);
    correlation->where = NULL;
    return calls_filter(planner, calls, input, condition);
}

bool refuse_correlated_ranks(struct planner *planner, const PgQuery__SelectStmt *node,
                             const struct outputs *outputs)
{
    const struct correlation *correlation = planner->correlation;
    if (!correlation || correlation->select != node || !correlation->conditions.count)
        return true;
    for (size_t c = 0; c < outputs->schema.count; c++) {
        const struct expression *output = outputs->expressions[c];
        if (output->has_rank)
            return PLANNER_REFUSE(planner, output->location,
                                  "a window function in a correlated subquery");
    }
    return true;
}

bool add_correlated_keys(struct planner *planner, const struct scope *scope,
                         struct expression_list *keys)
{
    struct correlation *correlation = planner->correlation;
    if (!correlation || correlation->items != scope->items || !correlation->conditions.count)
        return true;
    correlation->is_grouped = true;
    correlation->groups_all = keys->count == 0;
    for (size_t i = 0; i < correlation->exposed.count; i++)
        TRY(expression_list_add(planner, keys, correlation->exposed.items[i]));
    return true;
}

bool partition_by_correlation(struct planner *planner, const PgQuery__SelectStmt *node,
                              struct rank_plan *rank)
{
    const struct correlation *correlation = planner->correlation;
    if (!correlation || correlation->select != node || !correlation->exposed.count)
        return true;
    rank->partition_count = correlation->exposed.count;
    TRY(rank->partition = PLANNER_NEW(planner, size_t, rank->partition_count));
    for (size_t k = 0; k < rank->partition_count; k++)
        rank->partition[k] = correlation->shown_count + k;
    return true;
}

struct plan *bind_lateral(struct planner *planner, const struct scope *before,
                          const PgQuery__Node *node, int location)
{
    struct correlation correlation = {.before = planner->correlation, .outside = before};
    planner->correlation = &correlation;
    struct plan *plan = bind_select(planner, node, location, NULL);
    planner->correlation = correlation.before;
    return plan;
}
