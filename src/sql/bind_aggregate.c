/* Aggregate calls, and the grouping that computes them. */
#include "sql/bind.h"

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
    inside.clause = "FILTER";
    if (node->agg_filter &&
        !(filter = bind_condition(planner, &inside, node->agg_filter, "FILTER")))
        return NULL;

    struct expression shape = {EXPRESSION_AGGREGATE, type_of(TYPE_BIGINT), node->location,
                               .aggregate = {AGGREGATE_COUNT_ROWS, node->agg_distinct}};
    if (node->agg_star && strcmp(name, "count") == 0)
        return make_aggregate(planner, shape, NULL, filter);
    struct call_site site = {name, false, arguments.items, arguments.count, node->location};
    const struct function *form = resolve_call(planner, aggregate_function_tables, &site);
    if (!form)
        return planner_hint(planner, "docs/sql.md lists the aggregates and their types");
    assert(arguments.count == 1);
    shape.type = type_of(form->result);
    shape.aggregate.function = function_named(name);
    settle_aggregate(&shape, arguments.items[0]);
    return make_aggregate(planner, shape, arguments.items[0], filter);
}

struct grouping {
    struct planner *planner;
    const struct scope *scope;
    struct outputs input; /* the keys, then the calls' arguments */
    struct aggregate_plan plan;
};

static size_t find_key(const struct grouping *grouping, const struct expression *expression)
{
    struct expression_list keys = {grouping->input.expressions, grouping->plan.key_count};
    return expression_list_find(keys, expression);
}

static bool add_input(struct grouping *grouping, struct expression *expression)
{
    const char *name = "?column?";
    if (expression->kind == EXPRESSION_COLUMN) {
        const struct scope_item *item = scope_item_of(grouping->scope, expression->column);
        name = item->schema.columns[expression->column - item->first_column].name;
    }
    return outputs_add(grouping->planner, &grouping->input, name, expression);
}

static bool add_key(struct grouping *grouping, struct expression *key)
{
    TRY(add_input(grouping, key));
    grouping->plan.key_count++;
    return true;
}

static bool groups_by_primary_key(const struct grouping *grouping, const struct scope_item *item)
{
    const struct relation *source = item->source;
    if (!source || !source->key)
        return false;
    for (size_t part = 0; part < source->key_count; part++) {
        bool grouped = false;
        for (size_t k = 0; k < grouping->plan.key_count; k++) {
            const struct expression *key = grouping->input.expressions[k];
            grouped |= key->kind == EXPRESSION_COLUMN &&
                       key->column == item->first_column + source->key[part];
        }
        if (!grouped)
            return false;
    }
    return true;
}

/* Outside aggregates, a column must be in a key or depend on one. Then it becomes a key itself. */
static bool check_grouped(struct grouping *grouping, struct expression *expression)
{
    if (!expression->varies || expression->kind == EXPRESSION_AGGREGATE ||
        find_key(grouping, expression) != NO_COLUMN)
        return true;
    for (size_t i = 0; i < expression->argument_count; i++)
        TRY(check_grouped(grouping, expression->arguments[i]));
    if (expression->kind != EXPRESSION_COLUMN)
        return true;

    const struct scope_item *item = scope_item_of(grouping->scope, expression->column);
    if (groups_by_primary_key(grouping, item))
        return add_key(grouping, expression);
    planner_fail(grouping->planner, expression->location,
                 "column \"%s.%s\" must appear in the GROUP BY clause or be used in an aggregate "
                 "function",
                 item->name, item->schema.columns[expression->column - item->first_column].name);
    return FAIL_HINT(grouping->planner->error, "group by it, or pick a value with min() or max()");
}

static struct expression *read_call(struct grouping *grouping, struct aggregate_call call,
                                    int location)
{
    struct planner *planner = grouping->planner;
    struct aggregate_plan *plan = &grouping->plan;
    size_t c = 0;
    while (c < plan->call_count &&
           (plan->calls[c].function != call.function || plan->calls[c].argument != call.argument ||
            plan->calls[c].distinct != call.distinct))
        c++;
    if (c == PLAN_MAX_COLUMNS)
        return planner_refuse(planner, location, "a SELECT with more than 1600 aggregates");
    if (c == plan->call_count) {
        if (!PLANNER_EXTEND(planner, plan->calls, plan->call_count, struct aggregate_call))
            return NULL;
        plan->calls[plan->call_count++] = call;
    }
    return expression_column(planner, plan->key_count + c, call.result, location);
}

static struct expression *read_key(struct grouping *grouping, size_t key, int location)
{
    struct type type = grouping->input.schema.columns[key].type;
    if (!type_is_loose(type))
        return expression_column(grouping->planner, key, type, location);
    struct aggregate_call spelling = {AGGREGATE_ANY_VALUE, false, key, type};
    return read_call(grouping, spelling, location);
}

static struct expression *read_aggregate(struct grouping *grouping,
                                         const struct expression *aggregate)
{
    struct aggregate_call call = {aggregate->aggregate.function, aggregate->aggregate.distinct,
                                  NO_COLUMN, aggregate->type};
    if (aggregate->argument_count) {
        struct expression_list inputs = outputs_list(&grouping->input);
        if ((call.argument = expression_list_find(inputs, aggregate->arguments[0])) == NO_COLUMN) {
            call.argument = inputs.count;
            if (!add_input(grouping, aggregate->arguments[0]))
                return NULL;
        }
    }
    return read_call(grouping, call, aggregate->location);
}

/* The same expression, over the row of keys and results. */
static struct expression *over_group(struct grouping *grouping, struct expression *expression)
{
    size_t key = find_key(grouping, expression);
    if (key != NO_COLUMN)
        return read_key(grouping, key, expression->location);
    if (expression->kind == EXPRESSION_AGGREGATE)
        return read_aggregate(grouping, expression);
    struct expression_list arguments = {0};
    for (size_t i = 0; i < expression->argument_count; i++) {
        struct expression *argument = expression->arguments[i];
        if (!expression_list_add(grouping->planner, &arguments,
                                 argument->varies ? over_group(grouping, argument) : argument))
            return NULL;
    }
    return expression_make(grouping->planner, *expression, arguments.items, arguments.count);
}

static bool regroup(struct grouping *grouping, struct outputs outputs, struct expression *having)
{
    struct planner *planner = grouping->planner;
    struct aggregate_plan *plan = &grouping->plan;
    TRY(plan->outputs = PLANNER_NEW(planner, struct expression *, outputs.schema.count));
    for (size_t i = 0; i < outputs.schema.count; i++) {
        TRY(plan->outputs[i] =
                expression_fold(planner, over_group(grouping, outputs.expressions[i])));
    }
    return !having || (plan->having = expression_fold(planner, over_group(grouping, having)));
}

struct plan *bind_grouping(struct planner *planner, const struct scope *scope, struct plan *input,
                           struct expression_list keys, struct outputs outputs,
                           struct expression *having)
{
    struct grouping grouping = {.planner = planner, .scope = scope};
    bool ok = input != NULL;
    for (size_t k = 0; ok && k < keys.count; k++)
        ok = find_key(&grouping, keys.items[k]) != NO_COLUMN || add_key(&grouping, keys.items[k]);
    for (size_t i = 0; ok && i < outputs.schema.count; i++)
        ok = check_grouped(&grouping, outputs.expressions[i]);
    if (!ok || (having && !check_grouped(&grouping, having)) ||
        !regroup(&grouping, outputs, having))
        return NULL;
    return build_aggregate(planner, build_project(planner, input, grouping.input), grouping.plan,
                           outputs.schema);
}

struct plan *bind_distinct(struct planner *planner, struct plan *input)
{
    struct outputs row = {0};
    if (!input || !outputs_add_columns(planner, &row, input->schema))
        return NULL;
    struct scope_item item = {.name = "", .schema = input->schema};
    struct scope scope = {&item, 1, item.schema.count, NULL};
    return bind_grouping(planner, &scope, input, outputs_list(&row), row, NULL);
}
