#include "sql/event_time.h"

#include "sql/window.h"

#include <strings.h>

static bool is_moment(enum type_id type)
{
    return type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

size_t source_event_time(const struct relation *source)
{
    const struct option *option = option_find(source->options, "event_time");
    for (size_t c = 0; option && source->kind == RELATION_SOURCE && c < source->schema.count; c++) {
        const struct column *column = &source->schema.columns[c];
        if (strcasecmp(column->name, option->value) == 0 && is_moment(column->type.id))
            return c;
    }
    return NO_COLUMN;
}

/* A cast to a date, or to fewer digits, changes the moment. */
static bool keeps_moment(const struct expression *cast)
{
    return (cast->type.id == TYPE_TIMESTAMP || cast->type.id == TYPE_TIMESTAMPTZ) &&
           !cast->type.has_scale && is_moment(cast->arguments[0]->type.id);
}

bool expression_traces_event_time(const struct expression *expression, const struct plan *input,
                                  bool *sources)
{
    while (expression->kind == EXPRESSION_CAST && keeps_moment(expression))
        expression = expression->arguments[0];
    return expression->kind == EXPRESSION_COLUMN &&
           plan_traces_event_time(input, expression->column, sources);
}

static bool trace_relation(const struct relation *relation, size_t column, bool *sources)
{
    if (relation->kind == RELATION_MATERIALIZED_VIEW)
        return plan_traces_event_time(relation->plan, column, sources);
    if (column != source_event_time(relation))
        return false;
    if (sources)
        sources[relation->index] = true;
    return true;
}

static bool trace_join(const struct plan *join, size_t column, bool *sources)
{
    size_t left_count = join->inputs[0]->schema.count;
    if (column < left_count)
        return plan_traces_event_time(join->inputs[0], column, sources);
    return join->join.kind != JOIN_MARK &&
           plan_traces_event_time(join->inputs[1], column - left_count, sources);
}

bool plan_traces_event_time(const struct plan *plan, size_t column, bool *sources)
{
    switch (plan->kind) {
    case PLAN_SCAN:
        return trace_relation(plan->relation, column, sources);
    case PLAN_PROJECT:
        return expression_traces_event_time(plan->projections[column], plan->inputs[0], sources);
    case PLAN_FILTER:
    case PLAN_UNNEST:
    case PLAN_CALL:
        return column < plan->inputs[0]->schema.count &&
               plan_traces_event_time(plan->inputs[0], column, sources);
    case PLAN_UNION:
        for (size_t i = 0; i < plan->input_count; i++)
            TRY(plan_traces_event_time(plan->inputs[i], column, sources));
        return true;
    case PLAN_JOIN:
        return trace_join(plan, column, sources);
    case PLAN_AGGREGATE:
        return window_traces_event_time(plan, column, sources);
    default:
        return false;
    }
}
