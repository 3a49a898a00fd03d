/* SELECT, VALUES and set operations. */
#include "sql/bind_rank.h"

/* One SELECT that is being bound. */
struct select {
    struct planner *planner;
    const PgQuery__SelectStmt *node;
    int location;
    struct query_plan *query; /* gets its ORDER BY, LIMIT and OFFSET */
    bool in_union;            /* the other side may then give a literal its type */
};

static struct plan *bind_any(struct select select);

static bool check_clauses(const struct select *select)
{
    const PgQuery__SelectStmt *node = select->node;
    const struct unsupported clauses[] = {
        {node->into_clause != NULL, "SELECT INTO", NULL},
        {node->n_locking_clause > 0, "FOR UPDATE or FOR SHARE", NULL},
    };
    struct planner *planner = select->planner;
    return planner_refuse_any(planner, select->location, clauses, COUNT_OF(clauses));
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
        const char *name = target->name[0] ? target->name : output_name(target->val, value);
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
    size_t written_count;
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
    TRY(refuse_rank_in(group->planner, *output, "GROUP BY") &&
        (*output = coerce_unknown(group->planner, *output)));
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
        !scope_has_column(&group->scope, output_name(node, NULL)))
        TRY(find_output(planner, group->outputs, group->written_count, node, "GROUP BY", &column));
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
                                struct calls *calls, struct plan *input, struct outputs *outputs,
                                struct ranking *ranking)
{
    const PgQuery__SelectStmt *node = select->node;
    struct group_by group = {
        .planner = select->planner,
        .scope = scope_in_clause(scope, "GROUP BY"),
        .outputs = outputs,
        .written_count = select->query->written_count,
    };
    for (size_t i = 0; i < node->n_group_clause; i++) {
        if (!bind_group_item(&group, node->group_clause[i]))
            return NULL;
    }
    struct expression *having = NULL;
    if (node->having_clause) {
        having = bind_condition(select->planner, scope, node->having_clause, "HAVING");
        if (!refuse_rank_in(select->planner, having, "HAVING"))
            return NULL;
    }
    if (!ranking_split(select->planner, ranking, input->schema, true, outputs))
        return NULL;
    return bind_grouping(select->planner, scope, calls, input, group.keys, *outputs, having);
}

/* Computes the outputs of the rows that WHERE has left. */
static struct plan *bind_rows(const struct select *select, const struct scope *scope,
                              struct calls *calls, struct plan *input, struct outputs outputs)
{
    struct planner *planner = select->planner;
    struct ranking ranking = {0};
    struct plan *plan = NULL;
    if (aggregates(select->node, &outputs))
        plan = bind_groups(select, scope, calls, input, &outputs, &ranking);
    else if (ranking_split(planner, &ranking, input->schema, false, &outputs))
        plan = calls_project(planner, calls, input, outputs);
    return ranking_finish(planner, &ranking, plan);
}

static struct plan *bind_simple(const struct select *select)
{
    struct planner *planner = select->planner;
    const PgQuery__SelectStmt *node = select->node;
    struct scope scope = {0};
    struct outputs outputs = {0};
    struct calls calls = {0};
    struct plan *plan = bind_from(planner, node->from_clause, node->n_from_clause, &scope, &calls);
    scope.select = node;
    if (!plan || !bind_outputs(select, &scope, &outputs))
        return NULL;
    select->query->written_count = outputs.schema.count;
    plan = bind_where(planner, node, &scope, &calls, plan, &outputs);
    struct rank_plan first_rows;
    bool keeps_first_rows = has_distinct_on(node);
    if (!plan || !bind_order(planner, &scope, node, &outputs, select->query) ||
        !refuse_correlated_ranks(planner, node, &outputs) ||
        (keeps_first_rows &&
         !bind_distinct_on(planner, &scope, node, &outputs, select->query, &first_rows)))
        return NULL;
    plan = bind_rows(select, &scope, &calls, plan, outputs);
    if (keeps_first_rows)
        return build_kept_rows(planner, plan, first_rows, outputs.schema.count);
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
    struct plan *plan = calls_project(planner, &(struct calls){0}, build_one_row(planner), rows[0]);
    for (size_t r = 1; plan && r < count; r++) {
        struct plan *row =
            calls_project(planner, &(struct calls){0}, build_one_row(planner), rows[r]);
        plan = build_union(planner, plan, row, "VALUES", select->location);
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
    return bind_set_operation(planner, node, left, right, select->location);
}

/* A set operation or VALUES, which can be sorted only by its outputs. */
static struct plan *bind_compound(const struct select *select)
{
    struct plan *plan = select->node->n_values_lists ? bind_values(select) : bind_union(select);
    struct outputs outputs = {0};
    if (!plan || !outputs_add_columns(select->planner, &outputs, plan->schema))
        return NULL;
    select->query->written_count = outputs.schema.count;
    return bind_order(select->planner, NULL, select->node, &outputs, select->query) ? plan : NULL;
}

static struct plan *bind_body(struct select select)
{
    struct planner *planner = select.planner;
    const PgQuery__SelectStmt *node = select.node;
    struct query_plan own_order = {0};
    bool is_top = select.query != NULL;
    select.query = is_top ? select.query : &own_order;
    select.location = location_of(node->rarg ? node->rarg : node, select.location);
    if (!check_clauses(&select) || !bind_limits(planner, node, select.query))
        return NULL;
    struct plan *plan =
        node->larg || node->n_values_lists ? bind_compound(&select) : bind_simple(&select);
    return bind_cut(planner, node, plan, select.query, is_top, select.location);
}

static struct plan *bind_any(struct select select)
{
    struct planner *planner = select.planner;
    struct common_table *outside = planner->common_tables;
    bool ok = bind_with(planner, select.node->with_clause, select.location);
    struct plan *plan = ok ? bind_body(select) : NULL;
    planner->common_tables = outside;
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
