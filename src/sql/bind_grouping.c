/* GROUP BY and DISTINCT: the node that computes aggregates, and the expressions over its groups. */
#include "sql/bind.h"

struct grouping {
    struct planner *planner;
    const struct scope *scope;
    const struct calls *calls; /* made for the rows */
    struct outputs input;      /* the keys, then the calls' arguments */
    struct aggregate_plan plan;
};

static size_t find_key(const struct grouping *grouping, const struct expression *expression)
{
    struct expression_list keys = {grouping->input.expressions, grouping->plan.key_count};
    return expression_list_find(keys, expression);
}

static bool add_input(struct grouping *grouping, struct expression *expression)
{
    const char *name = expression->kind == EXPRESSION_COLUMN
                           ? scope_column_name(grouping->scope, expression->column)
                           : "?column?";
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

/* A group takes the result that one of its rows has got, rather than calling again. */
static struct expression *read_row_result(struct grouping *grouping, struct expression *call)
{
    struct expression any = {EXPRESSION_AGGREGATE,
                             call->type,
                             call->location,
                             &call,
                             1,
                             .aggregate.function = AGGREGATE_ANY_VALUE};
    return read_aggregate(grouping, &any);
}

/* The same expression, over the row of keys and results. */
static struct expression *over_group(struct grouping *grouping, struct expression *expression)
{
    size_t key = find_key(grouping, expression);
    if (key != NO_COLUMN)
        return read_key(grouping, key, expression->location);
    if (expression->kind == EXPRESSION_AGGREGATE)
        return read_aggregate(grouping, expression);
    if (expression->kind == EXPRESSION_REMOTE && !expression->has_aggregate &&
        grouping->calls->count) {
        struct expression *call = expression_fold(grouping->planner, expression);
        if (!call)
            return NULL;
        if (calls_include(grouping->calls, call))
            return read_row_result(grouping, call);
    }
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

static bool calls_for_groups(const struct aggregate_plan *plan, size_t output_count)
{
    bool found = plan->having && plan->having->has_call;
    for (size_t i = 0; i < output_count; i++)
        found |= plan->outputs[i]->has_call;
    return found;
}

/* The row of keys and results as outputs. All of the key is in it, for calls to be kept by. */
static bool output_group_row(struct grouping *grouping, struct outputs *row)
{
    struct planner *planner = grouping->planner;
    const struct aggregate_plan *plan = &grouping->plan;
    const struct column *inputs = grouping->input.schema.columns;
    for (size_t k = 0; k < plan->key_count; k++) {
        struct expression *key = read_key(grouping, k, 0);
        if (key && type_is_loose(key->type)) /* it is among the results instead */
            key = expression_constant(planner, VALUE_NULL, key->type, 0);
        TRY(outputs_add(planner, row, inputs[k].name, key));
    }
    for (size_t c = 0; c < plan->call_count; c++) {
        TRY(outputs_add(planner, row, "?column?",
                        expression_column(planner, plan->key_count + c, plan->calls[c].result, 0)));
    }
    return true;
}

/* Calls cannot be made inside an aggregate, so HAVING and the outputs go on top of it. */
static struct plan *build_calling_groups(struct grouping *grouping, struct plan *input,
                                         struct schema schema)
{
    struct planner *planner = grouping->planner;
    struct outputs row = {0};
    if (!input || !output_group_row(grouping, &row))
        return NULL;
    struct aggregate_plan bare = grouping->plan;
    bare.having = NULL;
    bare.outputs = row.expressions;
    struct plan *plan = build_aggregate(planner, input, bare, row.schema);
    struct calls calls = {0};
    if (grouping->plan.having)
        plan = calls_filter(planner, &calls, plan, grouping->plan.having);
    return calls_project(planner, &calls, plan, (struct outputs){schema, grouping->plan.outputs});
}

struct plan *bind_grouping(struct planner *planner, const struct scope *scope, struct calls *calls,
                           struct plan *input, struct expression_list keys, struct outputs outputs,
                           struct expression *having)
{
    struct grouping grouping = {.planner = planner, .scope = scope, .calls = calls};
    bool ok = input && add_correlated_keys(planner, scope, &keys);
    for (size_t k = 0; ok && k < keys.count; k++)
        ok = find_key(&grouping, keys.items[k]) != NO_COLUMN || add_key(&grouping, keys.items[k]);
    for (size_t i = 0; ok && i < outputs.schema.count; i++)
        ok = check_grouped(&grouping, outputs.expressions[i]);
    if (!ok || (having && !check_grouped(&grouping, having)) ||
        !regroup(&grouping, outputs, having))
        return NULL;
    input = calls_project(planner, calls, input, grouping.input);
    if (calls_for_groups(&grouping.plan, outputs.schema.count))
        return build_calling_groups(&grouping, input, outputs.schema);
    return build_aggregate(planner, input, grouping.plan, outputs.schema);
}

struct plan *bind_distinct(struct planner *planner, struct plan *input)
{
    struct outputs row = {0};
    if (!input || !outputs_add_columns(planner, &row, input->schema))
        return NULL;
    struct scope_item item = {.name = "", .schema = input->schema};
    struct scope scope = {.items = &item, .item_count = 1, .column_count = item.schema.count};
    return bind_grouping(planner, &scope, &(struct calls){0}, input, outputs_list(&row), row, NULL);
}
