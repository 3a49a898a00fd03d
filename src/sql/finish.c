/* The last passes over a plan: what is read, what can change, and which columns are a key. */
#include "sql/build.h"

#include <stdlib.h>

static bool prune(struct planner *planner, struct plan *plan, bool *read);

/* An output that nothing reads becomes NULL, so that the others keep their places. */
static bool prune_outputs(struct planner *planner, struct plan *plan, bool *beneath)
{
    struct expression **outputs = plan_outputs(plan);
    for (size_t c = 0; c < plan->schema.count; c++) {
        if (!plan->read[c])
            TRY(outputs[c] = expression_constant(planner, VALUE_NULL, plan->schema.columns[c].type,
                                                 outputs[c]->location));
        expression_mark_columns(outputs[c], beneath);
    }
    return true;
}

/* Drops the calls that nothing reads, and renumbers the rest. */
static bool prune_aggregate(struct planner *planner, struct plan *plan, bool *beneath)
{
    struct aggregate_plan *aggregate = &plan->aggregate;
    size_t width = aggregate->key_count + aggregate->call_count;
    bool *used = PLANNER_NEW(planner, bool, width);
    struct expression **moved = PLANNER_NEW(planner, struct expression *, width);
    struct aggregate_call *calls = PLANNER_NEW(planner, struct aggregate_call, width);
    TRY(used && moved && calls && prune_outputs(planner, plan, used));
    if (aggregate->having)
        expression_mark_columns(aggregate->having, used);

    for (size_t k = 0; k < aggregate->key_count; k++) {
        beneath[k] = true;
        TRY(moved[k] = expression_column(planner, k, plan->inputs[0]->schema.columns[k].type, 0));
    }
    size_t kept = 0;
    for (size_t c = aggregate->key_count; c < width; c++) {
        struct aggregate_call call = aggregate->calls[c - aggregate->key_count];
        if (!used[c])
            continue;
        if (call.argument != NO_COLUMN)
            beneath[call.argument] = true;
        TRY(moved[c] = expression_column(planner, aggregate->key_count + kept, call.result, 0));
        calls[kept++] = call;
    }
    aggregate->calls = calls;
    aggregate->call_count = kept;
    for (size_t c = 0; c < plan->schema.count; c++)
        TRY(aggregate->outputs[c] = expression_substitute(planner, aggregate->outputs[c], moved));
    return !aggregate->having ||
           (aggregate->having = expression_substitute(planner, aggregate->having, moved));
}

static bool prune_input(struct planner *planner, struct plan *plan, struct plan *input)
{
    bool *beneath = PLANNER_NEW(planner, bool, input->schema.count);
    TRY(beneath);
    if (plan->kind == PLAN_PROJECT)
        TRY(prune_outputs(planner, plan, beneath));
    else if (plan->kind == PLAN_AGGREGATE)
        TRY(prune_aggregate(planner, plan, beneath));
    else
        memcpy(beneath, plan->read, input->schema.count * sizeof *beneath);
    if (plan->kind == PLAN_FILTER)
        expression_mark_columns(plan->predicate, beneath);
    if (plan->kind == PLAN_UNNEST)
        expression_mark_columns(plan->array, beneath);
    return prune(planner, input, beneath);
}

static bool prune(struct planner *planner, struct plan *plan, bool *read)
{
    plan->read = read;
    for (size_t i = 0; i < plan->input_count; i++)
        TRY(prune_input(planner, plan, plan->inputs[i]));
    return true;
}

/* The first output that is simply this column of the row beneath, or NO_COLUMN. */
static size_t output_showing(const struct plan *plan, size_t column)
{
    for (size_t c = 0; c < plan->schema.count; c++) {
        const struct expression *output = plan_outputs(plan)[c];
        if (output->kind == EXPRESSION_COLUMN && output->column == column)
            return c;
    }
    return NO_COLUMN;
}

static bool derive_aggregate_key(struct planner *planner, struct plan *plan)
{
    const struct aggregate_plan *aggregate = &plan->aggregate;
    plan->key_count = aggregate->key_count;
    TRY(plan->key = PLANNER_NEW(planner, size_t, plan->key_count));
    for (size_t k = 0; k < plan->key_count; k++)
        plan->key[k] = output_showing(plan, k);
    for (size_t c = 0; c < aggregate->call_count; c++) {
        if (aggregate->calls[c].function == AGGREGATE_ANY_VALUE)
            plan->key[aggregate->calls[c].argument] = output_showing(plan, plan->key_count + c);
    }
    return true;
}

/* A key passes on only if all its parts do. */
static bool inherit_key(struct planner *planner, struct plan *plan, const size_t *key, size_t count)
{
    size_t *parts = PLANNER_NEW(planner, size_t, count);
    TRY(parts);
    bool whole = key != NULL;
    for (size_t k = 0; whole && k < count; k++) {
        parts[k] = plan->kind == PLAN_PROJECT ? output_showing(plan, key[k]) : key[k];
        whole = parts[k] != NO_COLUMN;
    }
    plan->key = whole ? parts : NULL;
    plan->key_count = whole ? count : 0;
    return true;
}

static bool relation_changes(const struct relation *relation)
{
    return relation->kind != RELATION_HANDLER &&
           (relation->key || relation->is_captured || (relation->plan && relation->plan->changing));
}

static bool derive(struct planner *planner, struct plan *plan)
{
    bool changing = plan->kind == PLAN_AGGREGATE ||
                    (plan->kind == PLAN_SCAN && relation_changes(plan->relation));
    for (size_t i = 0; i < plan->input_count; i++) {
        TRY(derive(planner, plan->inputs[i]));
        changing |= plan->inputs[i]->changing;
    }
    plan->changing = changing && !planner->is_query;

    switch (plan->kind) {
    case PLAN_SCAN:
        return inherit_key(planner, plan, plan->relation->key, plan->relation->key_count);
    case PLAN_FILTER:
    case PLAN_PROJECT:
        return inherit_key(planner, plan, plan->inputs[0]->key, plan->inputs[0]->key_count);
    case PLAN_AGGREGATE:
        return derive_aggregate_key(planner, plan);
    default:
        return true;
    }
}

void plan_mark_scanned(const struct plan *plan, bool *marked)
{
    if (plan->kind == PLAN_SCAN)
        marked[plan->relation->index] = true;
    for (size_t i = 0; i < plan->input_count; i++)
        plan_mark_scanned(plan->inputs[i], marked);
}

void plan_mark_upstream(const struct pipeline_plan *pipeline, const struct relation *relation,
                        bool *marked)
{
    marked[relation->index] = true;
    if (relation->sink.copied)
        marked[relation->sink.copied->index] = true;
    for (size_t i = relation->index + 1; relation->plan && i-- > 0;) {
        if (marked[i] && pipeline->relations[i]->plan)
            plan_mark_scanned(pipeline->relations[i]->plan, marked);
    }
}

bool plan_feeds(const struct pipeline_plan *pipeline, const struct relation *source,
                const struct relation *reader, bool *is_fed, struct error *error)
{
    *is_fed = reader->sink.copied == source;
    if (!reader->plan)
        return true;
    bool *marked = calloc(pipeline->relation_count, sizeof *marked);
    if (!marked)
        return FAIL_MEMORY(error);
    plan_mark_upstream(pipeline, reader, marked);
    *is_fed = marked[source->index];
    free(marked);
    return true;
}

bool plan_finish(struct planner *planner, struct plan *plan)
{
    bool *all = PLANNER_NEW(planner, bool, plan->schema.count);
    TRY(all);
    memset(all, true, plan->schema.count * sizeof *all);
    return prune(planner, plan, all) && derive(planner, plan);
}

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
    struct value *values = PLANNER_NEW(planner, struct value, filter->key_count);
    TRY(values);
    for (size_t k = 0; k < filter->key_count; k++) {
        if (!pins(filter, filter->key[k], &values[k]))
            return true;
    }
    query->lookup = values;
    return true;
}
