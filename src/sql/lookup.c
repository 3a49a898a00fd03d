/* Finds the one key that a query needs of a table, so that it does not scan the rest. */
#include "sql/build.h"

static bool is_column(const struct expression *expression, size_t column)
{
    /* A real is left out, because the double that it is compared with may be no real. */
    while (expression_is_relabel(expression) && expression->type.id != TYPE_DOUBLE)
        expression = expression->arguments[0];
    return expression->kind == EXPRESSION_COLUMN && expression->column == column;
}

static bool fits(enum type_id type, const struct value *value)
{
    return (type != TYPE_SMALLINT || value->integer == (int16_t)value->integer) &&
           (type != TYPE_INTEGER || value->integer == (int32_t)value->integer);
}

/* Whether a filter lets through only one value of a column. */
static bool pins(const struct plan *filter, size_t column, struct value *value)
{
    size_t count;
    struct expression *const *parts = expression_conjuncts(&filter->predicate, &count);
    for (size_t i = 0; i < count; i++) {
        const struct expression *part = parts[i];
        if (part->kind == EXPRESSION_IS_NULL && is_column(part->arguments[0], column)) {
            *value = VALUE_NULL;
            return true;
        }
        if (part->kind == EXPRESSION_COMPARE && part->comparison == COMPARISON_EQUAL &&
            is_column(part->arguments[0], column) &&
            part->arguments[1]->kind == EXPRESSION_CONSTANT) {
            *value = part->arguments[1]->constant;
            return fits(filter->schema.columns[column].type.id, value);
        }
    }
    return false;
}

bool plan_find_lookup(struct planner *planner, struct query_plan *query)
{
    /* Filters have moved down, and those that reach the scan have merged into one. */
    const struct plan *filter = query->plan;
    while (filter->input_count == 1 && filter->inputs[0]->kind != PLAN_SCAN)
        filter = filter->inputs[0];
    if (filter->kind != PLAN_FILTER || filter->key_count == 0)
        return true;
    /* All of a key's sessions are in one shard, which their own keys do not lead to. */
    const struct plan *stored =
        filter->inputs[0]->kind == PLAN_SCAN ? filter->inputs[0]->relation->plan : NULL;
    if (stored && stored->kind == PLAN_AGGREGATE && stored->aggregate.window.kind == WINDOW_SESSION)
        return true;
    struct value *values = PLANNER_NEW(planner, struct value, filter->key_count);
    TRY(values);
    for (size_t k = 0; k < filter->key_count; k++) {
        if (!pins(filter, filter->key[k], &values[k]))
            return true;
    }
    query->lookup = values;
    return true;
}
