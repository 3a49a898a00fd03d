/* The clauses that keep the first rows in some order: DISTINCT ON, LIMIT and OFFSET. */
#include "sql/bind_rank.h"

bool has_distinct_on(const PgQuery__SelectStmt *select)
{
    return select->n_distinct_clause &&
           select->distinct_clause[0]->node_case != PG_QUERY__NODE__NODE__NOT_SET;
}

/* The sort keys must start with the partition's columns, or be some of them. */
static bool order_starts_with_partition(const struct rank_plan *rank, bool *is_unsorted)
{
    size_t unsorted = 0;
    for (size_t k = 0; k < rank->partition_count; k++) {
        unsorted += !is_unsorted[rank->partition[k]];
        is_unsorted[rank->partition[k]] = true;
    }
    for (size_t k = 0; unsorted && k < rank->order_count; k++) {
        size_t column = rank->order[k].column;
        bool is_repeated = false;
        for (size_t earlier = 0; earlier < k; earlier++)
            is_repeated |= rank->order[earlier].column == column;
        TRY(is_repeated || is_unsorted[column]);
        unsorted -= !is_repeated;
    }
    return true;
}

bool bind_distinct_on(struct planner *planner, const struct scope *scope,
                      const PgQuery__SelectStmt *select, struct outputs *outputs,
                      const struct query_plan *order, struct rank_plan *first_rows)
{
    struct rank_plan rank = rank_of_all_rows(node_location(select->distinct_clause[0]));
    rank.last[RANK_ROW_NUMBER] = 1;
    rank.order = order->order;
    rank.order_count = order->order_count;
    rank.partition_count = select->n_distinct_clause;
    TRY(rank.partition = PLANNER_NEW(planner, size_t, rank.partition_count));
    for (size_t k = 0; k < rank.partition_count; k++) {
        const PgQuery__Node *node = select->distinct_clause[k];
        size_t *column = &rank.partition[k];
        TRY(find_output(planner, outputs, order->written_count, node, "DISTINCT ON", column) &&
            (*column != NO_COLUMN ||
             add_sort_output(planner, scope, false, node, outputs, column)));
    }
    *first_rows = rank;
    bool *scratch = PLANNER_NEW(planner, bool, outputs->schema.count);
    TRY(scratch);
    if (order_starts_with_partition(&rank, scratch))
        return true;
    planner_fail(planner, rank.location,
                 "SELECT DISTINCT ON expressions must match initial ORDER BY expressions");
    return FAIL_HINT(planner->error, "start ORDER BY with the expressions of DISTINCT ON");
}

/* `selected` is the SELECT's own plan, whose literals a set operation may yet give a type. */
static struct plan *keep_columns(struct planner *planner, struct plan *input,
                                 const struct plan *selected, size_t count)
{
    struct outputs row = {0};
    if (!input ||
        !outputs_add_columns(planner, &row, (struct schema){input->schema.columns, count}))
        return NULL;
    for (size_t c = 0; c < count; c++) {
        if (row.schema.columns[c].type.id == TYPE_UNKNOWN)
            row.expressions[c] = plan_outputs(selected)[c];
    }
    return build_project(planner, input, row);
}

struct plan *build_kept_rows(struct planner *planner, struct plan *input, struct rank_plan rank,
                             size_t column_count)
{
    return keep_columns(planner, build_rank(planner, input, rank), input, column_count);
}

static size_t column_beneath(const struct plan *projection, const struct sort_key *key)
{
    const struct expression *output = projection->projections[key->column];
    return output->kind == EXPRESSION_COLUMN ? output->column : NO_COLUMN;
}

/* The function of a window by which the rows are sorted, or RANK_FUNCTIONS. */
static enum rank_function function_sorted_by(const struct plan *projection,
                                             const struct query_plan *order)
{
    const struct rank_plan *window = &projection->inputs[0]->rank;
    size_t width = projection->inputs[0]->inputs[0]->schema.count;
    size_t first = column_beneath(projection, order->order);
    if (first != NO_COLUMN && first >= width && !order->order->descending)
        return (enum rank_function)(first - width);
    bool is_same = window->order_count && window->order_count <= order->order_count;
    for (size_t k = 0; is_same && k < window->order_count; k++) {
        const struct sort_key *key = &order->order[k];
        is_same = column_beneath(projection, key) == window->order[k].column &&
                  key->descending == window->order[k].descending &&
                  key->nulls_first == window->order[k].nulls_first;
    }
    return is_same ? RANK_RANK : RANK_FUNCTIONS;
}

/* A LIMIT in the order of a window bounds that window, if it gives its rows from the first on. */
static void bound_window_beneath(struct plan *input, const struct query_plan *order, uint64_t last)
{
    if (!order->order_count || input->kind != PLAN_PROJECT || input->inputs[0]->kind != PLAN_RANK)
        return;
    struct rank_plan *window = &input->inputs[0]->rank;
    enum rank_function sorted_by = function_sorted_by(input, order);
    bool is_sound = sorted_by != RANK_FUNCTIONS && window->matching == RANK_ALL_ROWS;
    for (enum rank_function function = 0; function < RANK_FUNCTIONS; function++)
        is_sound &= window->first[function] == 1;
    if (is_sound)
        window->last[sorted_by] = MIN(window->last[sorted_by], last);
}

struct plan *bind_cut(struct planner *planner, const PgQuery__SelectStmt *select,
                      struct plan *input, struct query_plan *order, bool is_top, int location)
{
    bool has_ties = select->limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES;
    bool has_limit = order->limit != UINT64_MAX;
    if (!input || (is_top && !has_ties))
        return input;
    if (!has_limit && order->offset && !planner->is_query) {
        planner_refuse(planner, node_location(select->limit_offset),
                       "OFFSET without LIMIT in a view");
        return planner_hint(planner, "add a LIMIT, or skip the rows in `pawl query`");
    }
    size_t count = is_top ? input->schema.count : order->shown_count;
    /* A view's rows have no order. */
    if (!has_limit && !order->offset && !(order->order_count && planner->is_query))
        return count == input->schema.count ? input : keep_columns(planner, input, input, count);

    struct rank_plan rank = rank_of_all_rows(location);
    rank.order = order->order;
    rank.order_count = order->order_count;
    rank.first[RANK_ROW_NUMBER] = order->offset + 1;
    if (!partition_by_correlation(planner, select, &rank))
        return NULL;
    if (has_limit) {
        uint64_t last = order->limit ? order->offset + order->limit : 0;
        rank.last[has_ties ? RANK_RANK : RANK_ROW_NUMBER] = last;
        if (!rank.partition_count)
            bound_window_beneath(input, order, last);
    }
    order->offset = 0;
    order->limit = UINT64_MAX;
    return build_kept_rows(planner, input, rank, count);
}
