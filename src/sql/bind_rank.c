/* row_number, rank and dense_rank. They are bound as expressions, and then taken out of the outputs
 * to become a plan node for each window. */
#include "sql/bind_rank.h"

enum rank_function rank_function_named(const char *name)
{
    enum rank_function function = 0;
    while (function < RANK_FUNCTIONS && strcmp(rank_name(function), name) != 0)
        function++;
    return function;
}

static bool fail_misplaced(struct planner *planner, int location, const char *clause)
{
    planner_fail(planner, location, "window functions are not allowed in %s", clause);
    return FAIL_HINT(planner->error, "select it in a subquery, and use its column outside that");
}

bool refuse_rank_in(struct planner *planner, const struct expression *expression,
                    const char *clause)
{
    return expression &&
           (!expression->has_rank || fail_misplaced(planner, expression->location, clause));
}

/* Gives the window what it takes from those that it names. Each can name only an earlier one. */
static bool inherit_window(struct planner *planner, const PgQuery__SelectStmt *select,
                           PgQuery__WindowDef *window)
{
    const char *name = window->name[0] ? window->name : window->refname;
    for (size_t i = select->n_window_clause; name[0] && i-- > 0;) {
        const PgQuery__WindowDef *named = select->window_clause[i]->window_def;
        if (strcmp(named->name, name) != 0)
            continue;
        if (window->n_partition_clause || (window->n_order_clause && named->n_order_clause))
            return PLANNER_FAIL(planner, window->location,
                                "cannot override %s BY clause of window \"%s\"",
                                window->n_partition_clause ? "PARTITION" : "ORDER", name);
        window->partition_clause = named->partition_clause;
        window->n_partition_clause = named->n_partition_clause;
        if (named->n_order_clause) {
            window->order_clause = named->order_clause;
            window->n_order_clause = named->n_order_clause;
        }
        name = named->refname;
    }
    if (!name[0])
        return true;
    planner_fail(planner, window->location, "window \"%s\" does not exist", name);
    return FAIL_HINT(planner->error, "define it in the WINDOW clause, before any that names it");
}

static bool check_rank_call(struct planner *planner, const struct scope *scope,
                            const PgQuery__FuncCall *node, const char *name)
{
    if (!node->over)
        planner_fail(planner, node->location, "window function %s requires an OVER clause", name);
    else if (node->n_args || node->agg_distinct || node->agg_filter || node->n_agg_order)
        planner_fail(planner, node->location, "%s takes no arguments and no FILTER", name);
    else
        return (!scope->clause && scope->select) ||
               fail_misplaced(planner, node->location,
                              scope->clause ? scope->clause : "window definitions");
    return FAIL_HINT(planner->error, "write %s() OVER (PARTITION BY ... ORDER BY ...)", name);
}

static bool bind_window_key(struct planner *planner, const struct scope *scope,
                            const PgQuery__Node *node, struct expression_list *keys)
{
    return expression_list_add(planner, keys,
                               coerce_unknown(planner, bind_expression(planner, scope, node)));
}

/* A window's frame is ignored, as it is by these functions in PostgreSQL. */
struct expression *bind_rank_call(struct planner *planner, const struct scope *scope,
                                  const PgQuery__FuncCall *node, enum rank_function function)
{
    if (!check_rank_call(planner, scope, node, rank_name(function)))
        return NULL;
    PgQuery__WindowDef window = *node->over;
    if (!inherit_window(planner, scope->select, &window))
        return NULL;
    struct scope inside = *scope;
    inside.select = NULL;
    struct expression_list keys = {0};
    struct sort_key *order = PLANNER_NEW(planner, struct sort_key, window.n_order_clause);
    bool ok = order != NULL;
    for (size_t i = 0; ok && i < window.n_partition_clause; i++)
        ok = bind_window_key(planner, &inside, window.partition_clause[i], &keys);
    for (size_t i = 0; ok && i < window.n_order_clause; i++) {
        const PgQuery__SortBy *item = window.order_clause[i]->sort_by;
        order[i].column = keys.count;
        ok = bind_direction(planner, item, &order[i]) &&
             bind_window_key(planner, &inside, item->node, &keys);
    }
    struct expression shape = {EXPRESSION_RANK, type_of(TYPE_BIGINT), node->location,
                               .rank = {function, (uint32_t)window.n_order_clause, order}};
    return ok ? expression_make(planner, shape, keys.items, keys.count) : NULL;
}

struct split {
    struct planner *planner;
    struct ranking *ranking;
    struct schema input;
    bool is_grouped;
};

static size_t find_column(const struct ranking *ranking, const struct expression *expression)
{
    return expression_list_find(outputs_list(&ranking->rows), expression);
}

static size_t find_window(const struct ranking *ranking, const struct expression *rank)
{
    for (size_t i = 0; i < ranking->windows.count; i++) {
        struct expression same_function = *rank;
        same_function.rank.function = ranking->windows.items[i]->rank.function;
        if (expression_equal(&same_function, ranking->windows.items[i]))
            return i;
    }
    return NO_COLUMN;
}

static bool add_column(const struct split *split, struct expression *expression)
{
    bool is_named =
        expression->kind == EXPRESSION_COLUMN && expression->column < split->input.count;
    return find_column(split->ranking, expression) != NO_COLUMN ||
           outputs_add(split->planner, &split->ranking->rows,
                       is_named ? split->input.columns[expression->column].name : "?column?",
                       expression);
}

/* As much as can wait is computed after the ranks, so that a row which is cut raises no error. */
static bool comes_before_ranks(const struct split *split, const struct expression *expression)
{
    return !expression->has_rank && (!expression->argument_count || expression->has_call ||
                                     expression->kind == EXPRESSION_AGGREGATE ||
                                     (split->is_grouped && !expression->has_aggregate));
}

static bool collect(const struct split *split, struct expression *expression)
{
    if (!expression->varies)
        return true;
    if (comes_before_ranks(split, expression))
        return add_column(split, expression);
    bool is_rank = expression->kind == EXPRESSION_RANK;
    for (size_t i = 0; i < expression->argument_count; i++)
        TRY((is_rank ? add_column : collect)(split, expression->arguments[i]));
    return !is_rank || find_window(split->ranking, expression) != NO_COLUMN ||
           expression_list_add(split->planner, &split->ranking->windows, expression);
}

bool ranking_split(struct planner *planner, struct ranking *ranking, struct schema input,
                   bool is_grouped, struct outputs *outputs)
{
    bool has_rank = false;
    for (size_t i = 0; i < outputs->schema.count; i++)
        has_rank |= outputs->expressions[i]->has_rank;
    if (!has_rank)
        return true;
    struct split split = {planner, ranking, input, is_grouped};
    for (size_t i = 0; i < outputs->schema.count; i++)
        TRY(collect(&split, outputs->expressions[i]));
    ranking->outputs = *outputs;
    *outputs = ranking->rows;
    return true;
}

/* The same expression, over the ranked row. */
static struct expression *over_ranks(struct planner *planner, const struct ranking *ranking,
                                     struct expression *expression)
{
    if (!expression->varies)
        return expression;
    size_t column = expression->kind != EXPRESSION_RANK
                        ? find_column(ranking, expression)
                        : ranking->rows.schema.count +
                              find_window(ranking, expression) * RANK_FUNCTIONS +
                              expression->rank.function;
    if (column != NO_COLUMN)
        return expression_column(planner, column, expression->type, expression->location);
    struct expression_list arguments = {0};
    for (size_t i = 0; i < expression->argument_count; i++) {
        if (!expression_list_add(planner, &arguments,
                                 over_ranks(planner, ranking, expression->arguments[i])))
            return NULL;
    }
    return expression_make(planner, *expression, arguments.items, arguments.count);
}

static struct plan *build_window(struct planner *planner, const struct ranking *ranking,
                                 const struct expression *window, struct plan *input)
{
    struct rank_plan rank = rank_of_all_rows(window->location);
    rank.order_count = window->rank.order_count;
    rank.partition_count = window->argument_count - rank.order_count;
    if (!(rank.partition = PLANNER_NEW(planner, size_t, rank.partition_count)) ||
        !(rank.order = PLANNER_NEW(planner, struct sort_key, rank.order_count)))
        return NULL;
    for (size_t k = 0; k < rank.partition_count; k++)
        rank.partition[k] = find_column(ranking, window->arguments[k]);
    for (size_t k = 0; k < rank.order_count; k++) {
        rank.order[k] = window->rank.order[k];
        rank.order[k].column = find_column(ranking, window->arguments[rank.order[k].column]);
    }
    return build_rank(planner, input, rank);
}

struct plan *ranking_finish(struct planner *planner, const struct ranking *ranking,
                            struct plan *rows)
{
    if (!ranking->windows.count)
        return rows;
    for (size_t i = 0; i < ranking->windows.count; i++) {
        rows = build_window(planner, ranking, ranking->windows.items[i], rows);
        if (!plan_check_depth(planner, rows, ranking->windows.items[i]->location))
            return NULL;
    }
    struct outputs outputs = ranking->outputs;
    for (size_t i = 0; i < outputs.schema.count; i++) {
        if (!(outputs.expressions[i] = over_ranks(planner, ranking, outputs.expressions[i])))
            return NULL;
    }
    return calls_project(planner, &(struct calls){0}, rows, outputs);
}
