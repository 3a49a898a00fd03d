/* The names of output columns, and the clauses that refer to them or cut the result. */
#include "sql/bind_rank.h"
#include "sql/subquery.h"

/* A scalar subquery is named as its column is, which only binding tells if it selects a star. */
static const char *subquery_name(const PgQuery__SubLink *node, const struct expression *bound)
{
    if (node->sub_link_type != PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK)
        return node->sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXISTS_SUBLINK ? "exists" : NULL;
    while (bound->kind != EXPRESSION_SUBQUERY) /* through casts, and to the ELSE of a CASE */
        bound = bound->arguments[bound->argument_count - 1];
    return bound->subquery->plan->schema.columns[0].name;
}

/* The name that an expression insists on, or NULL. */
static const char *own_name(const PgQuery__Node *node, const struct expression *bound)
{
    switch (node->node_case) {
    case PG_QUERY__NODE__NODE_COLUMN_REF:
        return node_string(node->column_ref->fields[node->column_ref->n_fields - 1]);
    case PG_QUERY__NODE__NODE_FUNC_CALL:
        return node_string(node->func_call->funcname[node->func_call->n_funcname - 1]);
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION:
        return value_function_name(node->sqlvalue_function);
    case PG_QUERY__NODE__NODE_A_EXPR:
        return node->a_expr->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF ? "nullif" : NULL;
    case PG_QUERY__NODE__NODE_SUB_LINK:
        return subquery_name(node->sub_link, bound);
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
        return "coalesce";
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR:
        return node->min_max_expr->op == PG_QUERY__MIN_MAX_OP__IS_GREATEST ? "greatest" : "least";
    case PG_QUERY__NODE__NODE_TYPE_CAST:
        return own_name(node->type_cast->arg, bound);
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
        return own_name(node->collate_clause->arg, bound);
    case PG_QUERY__NODE__NODE_CASE_EXPR:
        return node->case_expr->defresult ? own_name(node->case_expr->defresult, bound) : NULL;
    default:
        return NULL;
    }
}

const char *output_name(const PgQuery__Node *node, const struct expression *bound)
{
    const char *name = own_name(node, bound);
    if (name)
        return name;
    while (node->node_case == PG_QUERY__NODE__NODE_COLLATE_CLAUSE)
        node = node->collate_clause->arg;
    if (node->node_case == PG_QUERY__NODE__NODE_TYPE_CAST) {
        const PgQuery__TypeName *type = node->type_cast->type_name;
        return node_string(type->names[type->n_names - 1]);
    }
    return node->node_case == PG_QUERY__NODE__NODE_CASE_EXPR ? "case" : "?column?";
}

static bool find_by_number(struct planner *planner, size_t count, const PgQuery__AConst *constant,
                           const char *clause, size_t *found)
{
    if (constant->val_case != PG_QUERY__A__CONST__VAL_IVAL) {
        planner_fail(planner, constant->location, "non-integer constant in %s", clause);
        return FAIL_HINT(planner->error, "a column's name goes in \"double quotes\", or in none");
    }
    int32_t number = constant->ival->ival;
    if (number < 1 || (size_t)number > count) {
        planner_fail(planner, constant->location, "%s position %d is not in select list", clause,
                     number);
        return FAIL_HINT(planner->error, "the outputs are numbered from 1 to %zu", count);
    }
    *found = (size_t)number - 1;
    return true;
}

bool find_output(struct planner *planner, const struct outputs *outputs, size_t count,
                 const PgQuery__Node *node, const char *clause, size_t *found)
{
    *found = NO_COLUMN;
    if (node->node_case == PG_QUERY__NODE__NODE_A_CONST)
        return find_by_number(planner, count, node->a_const, clause, found);
    bool bare =
        node->node_case == PG_QUERY__NODE__NODE_COLUMN_REF && node->column_ref->n_fields == 1;
    const char *name = bare ? own_name(node, NULL) : NULL;
    for (size_t c = 0; name && c < count; c++) {
        if (strcmp(outputs->schema.columns[c].name, name) != 0)
            continue;
        if (*found == NO_COLUMN) {
            *found = c;
        } else if (!expression_equal(outputs->expressions[*found], outputs->expressions[c])) {
            planner_fail(planner, node_location(node), "%s \"%s\" is ambiguous", clause, name);
            return FAIL_HINT(planner->error, "use the output's number");
        }
    }
    return true;
}

bool add_sort_output(struct planner *planner, const struct scope *scope, bool distinct,
                     const PgQuery__Node *node, struct outputs *outputs, size_t *column)
{
    if (!scope) {
        planner_fail(planner, node_location(node),
                     "invalid UNION, INTERSECT, EXCEPT or VALUES ORDER BY clause");
        return FAIL_HINT(planner->error, "only the names and numbers of the outputs can be used");
    }
    struct expression *key = coerce_unknown(planner, bind_expression(planner, scope, node));
    TRY(key);
    if ((*column = expression_list_find(outputs_list(outputs), key)) != NO_COLUMN)
        return true;
    if (distinct) {
        planner_fail(planner, key->location,
                     "for SELECT DISTINCT, ORDER BY expressions must appear in select list");
        return FAIL_HINT(planner->error, "select it too, or use GROUP BY");
    }
    *column = outputs->schema.count;
    return outputs_add(planner, outputs, "?column?", key);
}

bool bind_direction(struct planner *planner, const PgQuery__SortBy *item, struct sort_key *key)
{
    if (item->sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_USING)
        return PLANNER_REFUSE(planner, item->location, "ORDER BY with USING");
    key->descending = item->sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_DESC;
    key->nulls_first = item->sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_DEFAULT
                           ? key->descending
                           : item->sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_FIRST;
    return true;
}

bool bind_order(struct planner *planner, const struct scope *scope,
                const PgQuery__SelectStmt *select, struct outputs *outputs,
                struct query_plan *query)
{
    query->shown_count = outputs->schema.count;
    query->order_count = select->n_sort_clause;
    TRY(query->order = PLANNER_NEW(planner, struct sort_key, query->order_count));
    for (size_t i = 0; i < query->order_count; i++) {
        const PgQuery__SortBy *item = select->sort_clause[i]->sort_by;
        struct sort_key *key = &query->order[i];
        TRY(bind_direction(planner, item, key));
        TRY(find_output(planner, outputs, query->written_count, item->node, "ORDER BY",
                        &key->column));
        if (key->column == NO_COLUMN)
            TRY(add_sort_output(planner, scope,
                                select->n_distinct_clause && !has_distinct_on(select), item->node,
                                outputs, &key->column));
    }
    return true;
}

/* Leaves *count alone if the clause is missing or NULL. */
static bool bind_count(struct planner *planner, const PgQuery__Node *node, const char *clause,
                       uint64_t *count)
{
    if (!node)
        return true;
    struct scope nothing = {.clause = clause};
    const struct expression *number =
        expression_fold(planner, coerce_argument(planner, bind_expression(planner, &nothing, node),
                                                 TYPE_BIGINT, clause));
    TRY(number);
    if (number->has_call)
        return PLANNER_FAIL(planner, number->location, "a durable call in %s is not supported",
                            clause);
    if (number->constant.is_null)
        return true;
    if (number->constant.integer < 0)
        return PLANNER_FAIL(planner, number->location, "%s must not be negative", clause);
    *count = (uint64_t)number->constant.integer;
    return true;
}

bool bind_limits(struct planner *planner, const PgQuery__SelectStmt *select,
                 struct query_plan *query)
{
    query->offset = 0;
    query->limit = UINT64_MAX;
    return bind_count(planner, select->limit_offset, "OFFSET", &query->offset) &&
           bind_count(planner, select->limit_count, "LIMIT", &query->limit);
}
