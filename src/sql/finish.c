/* The last passes over a plan: what is read, what can change, and which columns are a key. */
#include "sql/join.h"
#include "sql/rank.h"
#include "sql/window.h"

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
    for (size_t c = 0; c < aggregate->window.record_count; c++)
        beneath[plan->inputs[0]->schema.count - 1 - c] = true;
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
    else if (plan->kind == PLAN_JOIN)
        TRY(join_mark_read(planner, plan, input == plan->inputs[1], beneath));
    else
        memcpy(beneath, plan->read, input->schema.count * sizeof *beneath);
    if (plan->kind == PLAN_FILTER)
        expression_mark_columns(plan->predicate, beneath);
    if (plan->kind == PLAN_RANK)
        rank_mark_columns(plan, beneath);
    if (plan->kind == PLAN_UNNEST)
        expression_mark_columns(plan->array, beneath);
    if (plan->kind == PLAN_CALL) {
        beneath[plan->call.request] = true;
        for (size_t k = 0; input->changing && k < input->key_count; k++)
            beneath[input->key[k]] = true;
    }
    return prune(planner, input, beneath);
}

static bool prune(struct planner *planner, struct plan *plan, bool *read)
{
    plan->read = read;
    TRY(plan->kind != PLAN_RANK || rank_settle(planner, plan));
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
        const struct aggregate_call *call = &aggregate->calls[c];
        if (call->function == AGGREGATE_ANY_VALUE && call->argument < plan->key_count)
            plan->key[call->argument] = output_showing(plan, plan->key_count + c);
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
    if (relation->kind == RELATION_MATERIALIZED_VIEW)
        return relation->plan->changing;
    return relation->kind != RELATION_HANDLER &&
           (relation->key || relation->is_changing || relation->is_captured ||
            (relation->plan && relation->plan->changing));
}

static bool emits_on_close(const struct plan *plan)
{
    return plan->kind == PLAN_AGGREGATE && plan->aggregate.window.emits_on_close;
}

static bool derive(struct planner *planner, struct plan *plan)
{
    bool changing = plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_RANK ||
                    (plan->kind == PLAN_SCAN && relation_changes(plan->relation));
    for (size_t i = 0; i < plan->input_count; i++) {
        TRY(derive(planner, plan->inputs[i]));
        changing |= plan->inputs[i]->changing;
        /* Rows that never change are stored by number, so only their own table has their key. */
        if (emits_on_close(plan->inputs[i]))
            TRY(inherit_key(planner, plan->inputs[i], NULL, 0));
    }
    if (plan->kind == PLAN_JOIN) /* a match that comes later takes back the row that had none */
        changing |= plan->join.kind != JOIN_INNER && plan->join.kind != JOIN_SEMI;
    plan->changing = changing && !planner->is_query && !emits_on_close(plan);

    switch (plan->kind) {
    case PLAN_SCAN:
        return inherit_key(planner, plan,
                           changing || planner->is_query ? plan->relation->key : NULL,
                           plan->relation->key_count);
    case PLAN_FILTER:
    case PLAN_PROJECT:
    case PLAN_CALL:
        return inherit_key(planner, plan, plan->inputs[0]->key, plan->inputs[0]->key_count);
    case PLAN_RANK:
        return rank_derive_key(planner, plan);
    case PLAN_JOIN:
        return join_derive_key(planner, plan);
    case PLAN_AGGREGATE:
        return derive_aggregate_key(planner, plan);
    default:
        return true;
    }
}

bool plan_finish(struct planner *planner, struct plan *plan)
{
    bool *all = PLANNER_NEW(planner, bool, plan->schema.count);
    TRY(all && arrange_joins(planner, plan) && plan_check_depth(planner, plan, 0) &&
        window_check_plan(planner, plan));
    memset(all, true, plan->schema.count * sizeof *all);
    /* A call keeps its input's key from being pruned, so that must be known first. */
    TRY(!plan_has_call(plan) || derive(planner, plan));
    return prune(planner, plan, all) && derive(planner, plan);
}
