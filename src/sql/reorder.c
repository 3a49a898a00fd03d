/* A view or subquery has made its calls in the order of its columns. A filter on some of the
 * results goes between them, so that the other calls are made only for the rows that pass. */
#include "sql/build.h"

/* Calls with only projections between them. Their expressions read one row: the columns of the
 * plan beneath them all, and then each result. */
struct chain {
    struct planner *planner;
    struct plan *plan;
    size_t width; /* of that plan */
    struct link {
        const struct remote_function *function;
        struct expression *request;
    } * links;
    size_t count;
    struct expression **places; /* by column of that row: where it is in the new plan */
};

/* Gives the plan's columns over the chain's row. */
static bool take_apart(struct chain *chain, struct plan *plan, struct outputs *row)
{
    struct planner *planner = chain->planner;
    if (plan->kind != PLAN_CALL && plan->kind != PLAN_PROJECT) {
        chain->plan = plan;
        chain->width = plan->schema.count;
        return outputs_add_columns(planner, row, plan->schema);
    }
    if (plan->kind == PLAN_PROJECT) {
        struct outputs beneath = {0};
        TRY(take_apart(chain, plan->inputs[0], &beneath));
        for (size_t c = 0; c < plan->schema.count; c++) {
            TRY(outputs_add(
                planner, row, plan->schema.columns[c].name,
                expression_substitute(planner, plan->projections[c], beneath.expressions)));
        }
        return true;
    }
    TRY(take_apart(chain, plan->inputs[0], row) &&
        PLANNER_EXTEND(planner, chain->links, chain->count, struct link));
    assert(row->expressions && plan->call.request < row->schema.count);
    struct expression *request = row->expressions[plan->call.request];
    const struct column *result = &plan->schema.columns[plan->schema.count - 1];
    size_t column = chain->width + chain->count;
    chain->links[chain->count++] = (struct link){plan->call.function, request};
    return outputs_add(planner, row, result->name,
                       expression_column(planner, column, result->type, request->location));
}

/* Marks the columns that a condition needs, and returns whether all results are among them. */
static bool mark_needed(const struct chain *chain, const struct expression *condition, bool *needed)
{
    bool needs_all = true;
    expression_mark_columns(condition, needed);
    for (size_t i = chain->count; i-- > 0;) {
        if (needed[chain->width + i])
            expression_mark_columns(chain->links[i].request, needed);
        else
            needs_all = false;
    }
    return needs_all;
}

static bool add_calls(struct chain *chain, const bool *needed, bool those_needed)
{
    struct planner *planner = chain->planner;
    for (size_t i = 0; i < chain->count; i++) {
        const struct link *link = &chain->links[i];
        if (needed[chain->width + i] != those_needed)
            continue;
        struct expression *request = expression_substitute(planner, link->request, chain->places);
        TRY((chain->plan = build_call(planner, chain->plan, link->function, request)) &&
            (chain->places[chain->width + i] =
                 expression_column(planner, chain->plan->schema.count - 1, link->function->result,
                                   request->location)));
    }
    return true;
}

static bool put_together(struct chain *chain, const bool *needed, struct expression *condition,
                         struct outputs row)
{
    struct planner *planner = chain->planner;
    TRY(chain->places = PLANNER_NEW(planner, struct expression *, chain->width + chain->count));
    for (size_t c = 0; c < chain->width; c++)
        TRY(chain->places[c] =
                expression_column(planner, c, chain->plan->schema.columns[c].type, 0));
    TRY(add_calls(chain, needed, true));
    condition = expression_substitute(planner, condition, chain->places);
    TRY((chain->plan = build_filter(planner, chain->plan, condition)) &&
        add_calls(chain, needed, false));
    for (size_t c = 0; c < row.schema.count; c++)
        TRY(row.expressions[c] = expression_substitute(planner, row.expressions[c], chain->places));
    return (chain->plan = build_project(planner, chain->plan, row)) != NULL;
}

bool filter_between_calls(struct planner *planner, struct plan **plan, struct expression *condition,
                          bool *is_done)
{
    struct chain chain = {.planner = planner};
    struct outputs row = {0};
    TRY(take_apart(&chain, *plan, &row) &&
        (condition = expression_substitute(planner, condition, row.expressions)));
    bool *needed = PLANNER_NEW(planner, bool, chain.width + chain.count);
    TRY(needed);
    *is_done = !mark_needed(&chain, condition, needed);
    if (!*is_done)
        return true;
    row.schema = (*plan)->schema;
    TRY(put_together(&chain, needed, condition, row));
    *plan = chain.plan;
    return true;
}
