/* SELECT, VALUES and UNION. */
#include "sql/bind.h"

/* One SELECT that is being bound. */
struct select {
    struct planner *planner;
    const PgQuery__SelectStmt *node;
    int location;
    struct query_plan *query; /* NULL unless it is the top of a query */
    bool in_union;            /* the other side may then give a literal its type */
};

static struct plan *bind_any(struct select select);

static const PgQuery__Node *first_of(PgQuery__Node *const *nodes, size_t count)
{
    return count ? nodes[0] : NULL;
}

static bool check_clauses(const struct select *select)
{
    const PgQuery__SelectStmt *node = select->node;
    const PgQuery__Node *distinct_on = first_of(node->distinct_clause, node->n_distinct_clause);
    const PgQuery__Node *sort = first_of(node->sort_clause, node->n_sort_clause);
    const struct unsupported clauses[] = {
        {node->into_clause != NULL, "SELECT INTO", NULL},
        {distinct_on && distinct_on->node_case != PG_QUERY__NODE__NODE__NOT_SET, "DISTINCT ON",
         distinct_on},
        {node->n_window_clause > 0, "WINDOW", first_of(node->window_clause, node->n_window_clause)},
        {node->n_locking_clause > 0, "FOR UPDATE or FOR SHARE", NULL},
        {node->limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES, "WITH TIES",
         node->limit_count},
        {node->op == PG_QUERY__SET_OPERATION__SETOP_INTERSECT, "INTERSECT", NULL},
        {node->op == PG_QUERY__SET_OPERATION__SETOP_EXCEPT, "EXCEPT", NULL},
    };
    const struct unsupported only_on_top[] = {
        {sort != NULL, "ORDER BY in a view or subquery", sort ? sort->sort_by->node : NULL},
        {node->limit_count != NULL, "LIMIT in a view or subquery", node->limit_count},
        {node->limit_offset != NULL, "OFFSET in a view or subquery", node->limit_offset},
    };
    struct planner *planner = select->planner;
    if (node->with_clause) {
        int location = node->with_clause->location;
        planner_refuse(planner, location >= 0 ? location : select->location,
                       node->with_clause->recursive ? "WITH RECURSIVE" : "WITH");
        return FAIL_HINT(planner->error, "use a view, or a subquery in FROM");
    }
    TRY(planner_refuse_any(planner, select->location, clauses, COUNT_OF(clauses)));
    return select->query ||
           planner_refuse_any(planner, select->location, only_on_top, COUNT_OF(only_on_top)) ||
           FAIL_HINT(planner->error, "sort and cut the rows when you read them, in `pawl query`");
}

static bool bind_outputs(const struct select *select, const struct scope *scope,
                         struct outputs *outputs)
{
    struct planner *planner = select->planner;
    const PgQuery__SelectStmt *node = select->node;
    bool keeps_literals = select->in_union && !node->n_distinct_clause;
    for (size_t i = 0; i < node->n_target_list; i++) {
        const PgQuery__ResTarget *target = node->target_list[i]->res_target;
        if (is_star(target->val)) {
            TRY(scope_expand_star(planner, scope, target->val->column_ref, outputs));
            continue;
        }
        struct expression *value = bind_expression(planner, scope, target->val);
        TRY(value = keeps_literals ? value : coerce_unknown(planner, value));
        const char *name = target->name[0] ? target->name : output_name(target->val);
        TRY(outputs_add(planner, outputs, planner_copy(planner, name), value));
    }
    if (outputs->schema.count == 0)
        return PLANNER_REFUSE(planner, select->location, "a SELECT without columns");
    return true;
}

struct group_by {
    struct planner *planner;
    struct scope scope;
    struct outputs *outputs;
    size_t shown_count;
    struct expression_list keys;
};

static bool group_by_output(struct group_by *group, size_t column, const PgQuery__Node *node)
{
    struct expression **output = &group->outputs->expressions[column];
    if ((*output)->has_aggregate) {
        planner_fail(group->planner, node_location(node),
                     "aggregate functions are not allowed in GROUP BY");
        return FAIL_HINT(group->planner->error, "group by it in a view over this one");
    }
    TRY(*output = coerce_unknown(group->planner, *output));
    group->outputs->schema.columns[column].type = (*output)->type;
    return expression_list_add(group->planner, &group->keys, *output);
}

static bool bind_group_item(struct group_by *group, const PgQuery__Node *node)
{
    struct planner *planner = group->planner;
    if (node->node_case == PG_QUERY__NODE__NODE_GROUPING_SET) {
        return node->grouping_set->kind == PG_QUERY__GROUPING_SET_KIND__GROUPING_SET_EMPTY ||
               PLANNER_REFUSE(planner, node_location(node), "ROLLUP, CUBE or GROUPING SETS");
    }
    if (node->node_case == PG_QUERY__NODE__NODE_ROW_EXPR &&
        node->row_expr->row_format == PG_QUERY__COERCION_FORM__COERCE_IMPLICIT_CAST) {
        for (size_t i = 0; i < node->row_expr->n_args; i++) /* GROUP BY (a, b) */
            TRY(bind_group_item(group, node->row_expr->args[i]));
        return true;
    }
    /* Here, unlike in ORDER BY, an input column hides an output of the same name. */
    size_t column = NO_COLUMN;
    if (node->node_case != PG_QUERY__NODE__NODE_COLUMN_REF ||
        !scope_has_column(&group->scope, output_name(node)))
        TRY(find_output(planner, group->outputs, group->shown_count, node, "GROUP BY", &column));
    if (column != NO_COLUMN)
        return group_by_output(group, column, node);
    return expression_list_add(
        planner, &group->keys,
        coerce_unknown(planner, bind_expression(planner, &group->scope, node)));
}

static bool aggregates(const PgQuery__SelectStmt *node, const struct outputs *outputs)
{
    bool found = node->n_group_clause > 0 || node->having_clause;
    for (size_t i = 0; i < outputs->schema.count; i++)
        found |= outputs->expressions[i]->has_aggregate;
    return found;
}

static struct plan *bind_groups(const struct select *select, const struct scope *scope,
                                struct plan *input, struct outputs *outputs)
{
    const PgQuery__SelectStmt *node = select->node;
    struct group_by group = {
        .planner = select->planner,
        .scope = scope_in_clause(scope, "GROUP BY"),
        .outputs = outputs,
        .shown_count = select->query ? select->query->shown_count : outputs->schema.count,
    };
    for (size_t i = 0; i < node->n_group_clause; i++) {
        if (!bind_group_item(&group, node->group_clause[i]))
            return NULL;
    }
    struct expression *having = NULL;
    if (node->having_clause &&
        !(having = bind_condition(select->planner, scope, node->having_clause, "HAVING")))
        return NULL;
    return bind_grouping(select->planner, scope, input, group.keys, *outputs, having);
}

static struct plan *bind_simple(const struct select *select)
{
    struct planner *planner = select->planner;
    const PgQuery__SelectStmt *node = select->node;
    struct scope scope = {0};
    struct outputs outputs = {0};
    struct plan *plan = bind_from(planner, node->from_clause, node->n_from_clause, &scope);
    if (!plan || !bind_outputs(select, &scope, &outputs))
        return NULL;
    if (node->where_clause) {
        struct scope rows = scope_in_clause(&scope, "WHERE");
        plan = build_filter(planner, plan,
                            bind_condition(planner, &rows, node->where_clause, "WHERE"));
    }
    if (!plan || (select->query && !bind_order(planner, &scope, node, &outputs, select->query)))
        return NULL;
    plan = aggregates(node, &outputs) ? bind_groups(select, &scope, plan, &outputs)
                                      : build_project(planner, plan, outputs);
    return node->n_distinct_clause ? bind_distinct(planner, plan) : plan;
}

/* Binds one column of VALUES into each of its rows. */
static bool bind_values_column(const struct select *select, size_t column, struct outputs *rows)
{
    struct planner *planner = select->planner;
    const struct scope nothing = {.clause = "VALUES"};
    struct expression_list values = {0};
    for (size_t r = 0; r < select->node->n_values_lists; r++) {
        TRY(bind_expressions(planner, &nothing, &select->node->values_lists[r]->list->items[column],
                             1, &values));
    }
    struct type type;
    TRY(coerce_to_common(planner, values.items, values.count, "VALUES", &type));
    char *name = planner_allocated(planner, arena_printf(planner->arena, "column%zu", column + 1));
    for (size_t r = 0; r < values.count; r++) {
        TRY(outputs_add(planner, &rows[r], name, values.items[r]));
        rows[r].schema.columns[column].type = type;
    }
    return true;
}

static struct plan *bind_values(const struct select *select)
{
    struct planner *planner = select->planner;
    PgQuery__Node *const *lists = select->node->values_lists;
    size_t count = select->node->n_values_lists;
    for (size_t r = 1; r < count; r++) {
        if (lists[r]->list->n_items != lists[0]->list->n_items)
            return planner_fail(planner, node_location(lists[r]),
                                "VALUES lists must all be the same length");
    }
    struct outputs *rows = PLANNER_NEW(planner, struct outputs, count);
    if (!rows)
        return NULL;
    for (size_t c = 0; c < lists[0]->list->n_items; c++) {
        if (!bind_values_column(select, c, rows))
            return NULL;
    }
    struct plan *plan = build_project(planner, build_one_row(planner), rows[0]);
    for (size_t r = 1; plan && r < count; r++) {
        struct plan *row = build_project(planner, build_one_row(planner), rows[r]);
        plan = build_union(planner, plan, row, select->location);
    }
    return plan;
}

/* Where the first column of a SELECT is, else the fallback. */
static int location_of(const PgQuery__SelectStmt *node, int fallback)
{
    while (node->larg)
        node = node->larg;
    int location = node->n_target_list ? node_location(node->target_list[0]) : -1;
    return location >= 0 ? location : fallback;
}

static struct plan *bind_union(const struct select *select)
{
    struct planner *planner = select->planner;
    const PgQuery__SelectStmt *node = select->node;
    struct plan *left =
        bind_any((struct select){planner, node->larg, select->location, NULL, true});
    if (!left)
        return NULL;
    struct plan *right =
        bind_any((struct select){planner, node->rarg, select->location, NULL, true});
    struct plan *plan = build_union(planner, left, right, select->location);
    return node->all ? plan : bind_distinct(planner, plan);
}

static struct plan *bind_any(struct select select)
{
    struct planner *planner = select.planner;
    const PgQuery__SelectStmt *node = select.node;
    select.location = location_of(node->rarg ? node->rarg : node, select.location);
    if (!check_clauses(&select) || (select.query && !bind_limits(planner, node, select.query)))
        return NULL;
    bool is_union = node->larg && node->rarg;
    if (!is_union && !node->n_values_lists)
        return bind_simple(&select);

    struct plan *plan = is_union ? bind_union(&select) : bind_values(&select);
    struct outputs outputs = {0};
    if (plan && select.query &&
        !(outputs_add_columns(planner, &outputs, plan->schema) &&
          bind_order(planner, NULL, node, &outputs, select.query)))
        return NULL;
    return plan;
}

struct plan *bind_select(struct planner *planner, const PgQuery__Node *node, int location,
                         struct query_plan *query)
{
    assert(node->node_case == PG_QUERY__NODE__NODE_SELECT_STMT);
    struct plan *plan =
        bind_any((struct select){planner, node->select_stmt, location, query, false});
    return plan_check_depth(planner, plan, location) ? plan : NULL;
}
