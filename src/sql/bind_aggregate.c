/* Aggregate calls, as expressions. bind_grouping.c makes a plan node of them. */
#include "sql/bind_rank.h"

/* clang-format off */
#define FORM(name, parameter, result) {name, NULL, TYPE_##result, {TYPE_##parameter}, 0}
#define MEAN_FORMS(name)                                                                           \
    FORM(name, SMALLINT, NUMERIC), FORM(name, INTEGER, NUMERIC), FORM(name, BIGINT, NUMERIC),      \
    FORM(name, NUMERIC, NUMERIC), FORM(name, REAL, DOUBLE), FORM(name, DOUBLE, DOUBLE)
#define EXTREME_FORMS(name)                                                                        \
    FORM(name, SMALLINT, SMALLINT), FORM(name, INTEGER, INTEGER), FORM(name, BIGINT, BIGINT),      \
    FORM(name, NUMERIC, NUMERIC), FORM(name, REAL, REAL), FORM(name, DOUBLE, DOUBLE),              \
    FORM(name, TEXT, TEXT), FORM(name, DATE, DATE), FORM(name, TIMESTAMP, TIMESTAMP),              \
    FORM(name, TIMESTAMPTZ, TIMESTAMPTZ), FORM(name, INTERVAL, INTERVAL)

static const struct function aggregate_forms[] = {
    FORM("count", ANY, BIGINT),
    FORM("sum", SMALLINT, BIGINT), FORM("sum", INTEGER, BIGINT), FORM("sum", BIGINT, NUMERIC),
    FORM("sum", NUMERIC, NUMERIC), FORM("sum", REAL, REAL), FORM("sum", DOUBLE, DOUBLE),
    FORM("sum", INTERVAL, INTERVAL),
    MEAN_FORMS("avg"), FORM("avg", INTERVAL, INTERVAL),
    EXTREME_FORMS("min"), EXTREME_FORMS("max"),
    FORM("bool_and", BOOLEAN, BOOLEAN), FORM("every", BOOLEAN, BOOLEAN),
    FORM("bool_or", BOOLEAN, BOOLEAN),
    MEAN_FORMS("variance"), MEAN_FORMS("var_samp"), MEAN_FORMS("var_pop"),
    MEAN_FORMS("stddev"), MEAN_FORMS("stddev_samp"), MEAN_FORMS("stddev_pop"),
    {"string_agg", NULL, TYPE_TEXT, {TYPE_TEXT, TYPE_TEXT}, 0},
    {0},
};
/* clang-format on */

const struct function *const aggregate_function_tables[] = {aggregate_forms, NULL};

static enum aggregate_function function_named(const char *name)
{
    if (strcmp(name, "every") == 0)
        return AGGREGATE_BOOL_AND;
    if (strcmp(name, "variance") == 0)
        return AGGREGATE_VAR_SAMP;
    if (strcmp(name, "stddev") == 0)
        return AGGREGATE_STDDEV_SAMP;
    enum aggregate_function function = AGGREGATE_COUNT;
    while (strcmp(aggregate_name(function), name) != 0)
        function++;
    return function;
}

/* `argument` is NULL for count(*), and `filter` if there is none. */
static struct expression *make_aggregate(struct planner *planner, struct expression shape,
                                         struct expression *argument, struct expression *filter)
{
    if (filter) {
        if (!argument) {
            shape.aggregate.function = AGGREGATE_COUNT;
            argument = expression_boolean(planner, true, shape.location);
        }
        if (!(argument = expression_when(planner, filter, argument)))
            return NULL;
    }
    return expression_make(planner, shape, &argument, argument != NULL);
}

static void settle_aggregate(struct expression *shape, const struct expression *argument)
{
    enum aggregate_function function = shape->aggregate.function;
    bool picks_one = function == AGGREGATE_MIN || function == AGGREGATE_MAX ||
                     function == AGGREGATE_BOOL_AND || function == AGGREGATE_BOOL_OR;
    if (picks_one)
        shape->aggregate.distinct = false;
    if (shape->type.id == TYPE_NUMERIC && (picks_one || function == AGGREGATE_SUM)) {
        shape->type.has_scale = argument->type.has_scale || type_is_integer(argument->type.id);
        shape->type.scale = argument->type.scale;
    }
}

struct expression *bind_aggregate(struct planner *planner, const struct scope *scope,
                                  const PgQuery__FuncCall *node, const char *name)
{
    if (scope->clause) {
        planner_fail(planner, node->location, "aggregate functions are not allowed in %s",
                     scope->clause);
        return planner_hint(planner, "test an aggregate in HAVING, or compute it in another view");
    }
    struct scope inside = scope_in_clause(scope, "another aggregate function");
    struct expression_list arguments = {0};
    struct expression *filter = NULL;
    if (!bind_expressions(planner, &inside, node->args, node->n_args, &arguments))
        return NULL;
    struct scope in_filter = scope_in_clause(scope, "FILTER");
    if (node->agg_filter &&
        !(filter = bind_condition(planner, &in_filter, node->agg_filter, "FILTER")))
        return NULL;

    struct expression shape = {EXPRESSION_AGGREGATE, type_of(TYPE_BIGINT), node->location,
                               .aggregate = {AGGREGATE_COUNT_ROWS, node->agg_distinct}};
    if (node->agg_star && strcmp(name, "count") == 0)
        return make_aggregate(planner, shape, NULL, filter);
    struct call_site site = {name, false, arguments.items, arguments.count, node->location};
    const struct function *form = resolve_call(planner, aggregate_function_tables, &site);
    if (!form)
        return planner_hint(planner, "docs/sql.md lists the aggregates and their types");
    assert(arguments.count > 0);
    shape.type = type_of(form->result);
    shape.aggregate.function = function_named(name);
    struct expression *argument = shape.aggregate.function == AGGREGATE_STRING_AGG
                                      ? bind_string_piece(planner, &inside, node, arguments)
                                      : arguments.items[0];
    if (!argument)
        return NULL;
    settle_aggregate(&shape, argument);
    return make_aggregate(planner, shape, argument, filter);
}
