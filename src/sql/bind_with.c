/* WITH. Each query is planned once, and its plan is copied to each use, as a plain view's is. */
#include "sql/bind.h"

struct common_table {
    struct common_table *before;
    const char *name;
    const struct plan *plan;
    bool is_used;
};

static bool add_common_table(struct planner *planner, const PgQuery__CommonTableExpr *node,
                             const struct common_table *outside)
{
    for (struct common_table *other = planner->common_tables; other != outside;
         other = other->before) {
        if (strcmp(other->name, node->ctename) != 0)
            continue;
        planner_fail(planner, node->location, "WITH query name \"%s\" specified more than once",
                     node->ctename);
        return FAIL_HINT(planner->error, "give one of them another name");
    }
    const struct unsupported clauses[] = {
        {node->ctequery->node_case != PG_QUERY__NODE__NODE_SELECT_STMT,
         "INSERT, UPDATE or DELETE in WITH", NULL},
        {node->search_clause || node->cycle_clause, "SEARCH or CYCLE", NULL},
    };
    TRY(planner_refuse_any(planner, node->location, clauses, COUNT_OF(clauses)));
    struct plan *plan = bind_select(planner, node->ctequery, node->location, NULL);
    struct common_table *table = plan ? PLANNER_NEW(planner, struct common_table, 1) : NULL;
    TRY(table && rename_columns(planner, &plan->schema, node->aliascolnames, node->n_aliascolnames,
                                node->location));
    *table = (struct common_table){planner->common_tables, node->ctename, plan, false};
    planner->common_tables = table;
    return true;
}

bool bind_with(struct planner *planner, const PgQuery__WithClause *node, int location)
{
    if (!node)
        return true;
    if (node->recursive)
        return PLANNER_REFUSE(planner, node->location >= 0 ? node->location : location,
                              "WITH RECURSIVE");
    const struct common_table *outside = planner->common_tables;
    for (size_t i = 0; i < node->n_ctes; i++)
        TRY(add_common_table(planner, node->ctes[i]->common_table_expr, outside));
    return true;
}

bool bind_common_table(struct planner *planner, const char *name, int location, struct plan **plan)
{
    struct common_table *table = planner->common_tables;
    while (table && strcmp(table->name, name) != 0)
        table = table->before;
    *plan = NULL;
    if (!table)
        return true;
    if (table->is_used && plan_has_call(table->plan)) {
        planner_refuse(planner, location, "a second use of a WITH query that makes a durable call");
        return FAIL_HINT(planner->error,
                         "make \"%s\" a materialized view, which calls once for each row", name);
    }
    table->is_used = true;
    return (*plan = build_copy(planner, table->plan, location)) != NULL;
}
