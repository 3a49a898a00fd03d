/* Binding: from a parse tree to expressions and plans, with names and types resolved. */
#pragma once

#include "sql/calls.h"
#include "sql/typing.h"

/* One thing in FROM. Its columns are a stretch of the row that expressions read. */
struct scope_item {
    const char *name;
    struct schema schema;
    size_t first_column;
    const struct relation *source; /* if it is one */
    bool is_scalar;                /* a function, whose name also stands for its one column */

    /* A join with USING or an alias is an item too. It may have no name, and has no columns of its
     * own: these expressions stand for them. */
    struct expression **values;
    bool needs_name; /* its columns can be reached only as name.column */
    bool is_hidden;  /* not even so */
};

/* The names that an expression can see. */
struct scope {
    struct scope_item *items;
    size_t item_count, column_count;
    /* The clause that is being bound, such as "WHERE", if it allows no aggregate. Else NULL. */
    const char *clause;
    const PgQuery__SelectStmt *select; /* for its WINDOW clause; NULL where no rank is allowed */
};

static inline struct scope scope_in_clause(const struct scope *scope, const char *clause)
{
    return (struct scope){scope->items, scope->item_count, scope->column_count, clause, NULL};
}

/* Puts the item's columns after those that are there. */
MUST_CHECK bool scope_add(struct planner *planner, struct scope *scope, struct scope_item item,
                          int location);
bool scope_has_column(const struct scope *scope, const char *name);
const struct scope_item *scope_item_of(const struct scope *scope, size_t column);
const char *scope_column_name(const struct scope *scope, size_t column);
/* Whether this is the scope to look a column up in, rather than one further out. */
bool scope_resolves(const struct scope *scope, const PgQuery__ColumnRef *reference);
MUST_CHECK struct expression *scope_bind_column(struct planner *planner, const struct scope *scope,
                                                const PgQuery__ColumnRef *reference);
bool is_star(const PgQuery__Node *node);
/* Adds the columns that can be named without a table. */
MUST_CHECK bool scope_list_columns(struct planner *planner, const struct scope *scope, int location,
                                   struct outputs *outputs);
/* Adds the columns that * or name.* stands for. */
MUST_CHECK bool scope_expand_star(struct planner *planner, const struct scope *scope,
                                  const PgQuery__ColumnRef *star, struct outputs *outputs);

/* The result may be a literal of TYPE_UNKNOWN. */
MUST_CHECK struct expression *bind_expression(struct planner *planner, const struct scope *scope,
                                              const PgQuery__Node *node);
MUST_CHECK bool bind_expressions(struct planner *planner, const struct scope *scope,
                                 PgQuery__Node *const *nodes, size_t count,
                                 struct expression_list *list);
/* A boolean, for a construct such as "WHERE". */
MUST_CHECK struct expression *bind_condition(struct planner *planner, const struct scope *scope,
                                             const PgQuery__Node *node, const char *construct);
/* Like bind_expression, but a constant text[] is allowed too. */
MUST_CHECK struct expression *bind_argument(struct planner *planner, const struct scope *scope,
                                            const PgQuery__Node *node);

MUST_CHECK struct expression *bind_operator(struct planner *planner, const struct scope *scope,
                                            const PgQuery__AExpr *node);
MUST_CHECK struct expression *bind_comparison(struct planner *planner, const char *symbol,
                                              struct expression *left, struct expression *right,
                                              int location);

MUST_CHECK struct expression *bind_call(struct planner *planner, const struct scope *scope,
                                        const PgQuery__FuncCall *node);
/* Checks what any call may have wrong, and gives its name. */
MUST_CHECK const char *bind_call_name(struct planner *planner, const PgQuery__FuncCall *node,
                                      bool is_aggregate);
MUST_CHECK struct expression *bind_scalar_call(struct planner *planner,
                                               const struct call_site *site);
/* CURRENT_DATE and its kin. */
MUST_CHECK struct expression *bind_value_function(struct planner *planner,
                                                  const PgQuery__SQLValueFunction *node);
/* Their names, which are also those of their output columns. */
const char *value_function_name(const PgQuery__SQLValueFunction *node);

/* Whether the name means something in a call without any CREATE FUNCTION. */
bool function_is_builtin(const char *name);

MUST_CHECK bool bind_create_function(struct planner *planner,
                                     const PgQuery__CreateFunctionStmt *node, int location,
                                     struct pipeline_plan *pipeline);
/* NULL, without an error, if there is none. */
const struct remote_function *find_remote_function(const struct planner *planner, const char *name);
MUST_CHECK struct expression *bind_remote_call(struct planner *planner, const struct scope *scope,
                                               const struct remote_function *function,
                                               const PgQuery__FuncCall *node);
/* Returns false. */
bool refuse_call_in_query(struct planner *planner, const struct remote_function *function,
                          int location);

extern const struct function *const aggregate_function_tables[];
MUST_CHECK struct expression *bind_aggregate(struct planner *planner, const struct scope *scope,
                                             const PgQuery__FuncCall *node, const char *name);

/* Fills an empty scope. */
MUST_CHECK struct plan *bind_from(struct planner *planner, PgQuery__Node *const *items,
                                  size_t count, struct scope *scope, struct calls *calls);
/* Adds to the planner's `common_tables`, which the caller puts back later. `node` may be NULL. */
MUST_CHECK bool bind_with(struct planner *planner, const PgQuery__WithClause *node, int location);
/* Gives NULL if no WITH query has that name. */
MUST_CHECK bool bind_common_table(struct planner *planner, const char *name, int location,
                                  struct plan **plan);

MUST_CHECK struct expression *bind_subquery(struct planner *planner, const struct scope *scope,
                                            const PgQuery__SubLink *node);
/* A LATERAL subquery, which is refused if it does refer to the items before it. */
MUST_CHECK struct plan *bind_lateral(struct planner *planner, const struct scope *before,
                                     const PgQuery__Node *node, int location);
/* For a name that the scope lacks. Gives NULL if no query outside has it either. */
MUST_CHECK bool bind_outer_column(struct planner *planner, const struct scope *scope,
                                  const PgQuery__ColumnRef *reference, struct expression **column);
/* Filters the input. A correlated subquery gets further outputs, for its join to read. */
MUST_CHECK struct plan *bind_where(struct planner *planner, const PgQuery__SelectStmt *node,
                                   const struct scope *scope, struct calls *calls,
                                   struct plan *input, struct outputs *outputs);
/* Call this once ORDER BY has added its outputs. A rank in a correlated subquery would be computed
 * before the join, over rows that belong to other rows outside. */
MUST_CHECK bool refuse_correlated_ranks(struct planner *planner, const PgQuery__SelectStmt *node,
                                        const struct outputs *outputs);
/* If the SELECT is a correlated subquery, its LIMIT counts apart for each value of the outputs that
 * bind_where added. */
MUST_CHECK bool partition_by_correlation(struct planner *planner, const PgQuery__SelectStmt *node,
                                         struct rank_plan *rank);
/* If the scope is a correlated subquery's, its groups are divided by those outputs too. */
MUST_CHECK bool add_correlated_keys(struct planner *planner, const struct scope *scope,
                                    struct expression_list *keys);

/* Renames the first columns. The schema gets a new array. */
MUST_CHECK bool rename_columns(struct planner *planner, struct schema *schema,
                               PgQuery__Node *const *names, size_t count, int location);

/* Groups the input by keys. The outputs and HAVING, which may be NULL, are over the input's row and
 * may hold aggregates. */
MUST_CHECK struct plan *bind_grouping(struct planner *planner, const struct scope *scope,
                                      struct calls *calls, struct plan *input,
                                      struct expression_list keys, struct outputs outputs,
                                      struct expression *having);
MUST_CHECK struct plan *bind_distinct(struct planner *planner, struct plan *input);

/* Only the top of a query has a `query`, which gets its ORDER BY, LIMIT and OFFSET. The location is
 * for errors that have no better one. */
MUST_CHECK struct plan *bind_select(struct planner *planner, const PgQuery__Node *node,
                                    int location, struct query_plan *query);

/* The name that PostgreSQL gives an output column without AS. `bound` is what the node was bound
 * to, and may be NULL for a column. */
const char *output_name(const PgQuery__Node *node, const struct expression *bound);

/* For an item of GROUP BY or ORDER BY that is the name or the number of one of the first `count`
 * outputs, sets *found to that. Otherwise sets it to NO_COLUMN. */
MUST_CHECK bool find_output(struct planner *planner, const struct outputs *outputs, size_t count,
                            const PgQuery__Node *node, const char *clause, size_t *found);
/* Finds an expression among the outputs, or adds it. That is an error with a NULL scope, and if the
 * outputs are `distinct`. */
MUST_CHECK bool add_sort_output(struct planner *planner, const struct scope *scope, bool distinct,
                                const PgQuery__Node *node, struct outputs *outputs, size_t *column);
/* A sort key that is no output yet becomes one. */
MUST_CHECK bool bind_order(struct planner *planner, const struct scope *scope,
                           const PgQuery__SelectStmt *select, struct outputs *outputs,
                           struct query_plan *query);
MUST_CHECK bool bind_limits(struct planner *planner, const PgQuery__SelectStmt *select,
                            struct query_plan *query);

/* Fills in a table's schema, key and generated columns. */
MUST_CHECK bool bind_table(struct planner *planner, const PgQuery__CreateStmt *statement,
                           struct relation *relation);
/* Then, once it has its options, what only a stored table has. */
MUST_CHECK bool bind_stored_table(struct planner *planner, const PgQuery__CreateStmt *statement,
                                  struct relation *table);
MUST_CHECK bool bind_handler(struct planner *planner, struct relation *table, int location);
MUST_CHECK bool bind_insert(struct planner *planner, const PgQuery__InsertStmt *node, int location);

/* In place of bind_table, for a PostgreSQL source that has its options. */
MUST_CHECK bool bind_captured(struct planner *planner, const PgQuery__CreateStmt *node,
                              struct relation *source);
/* Call this before a relation is read. A PostgreSQL source may only now get its columns. */
MUST_CHECK bool bind_use(struct planner *planner, const struct relation *relation, int location);

/* Makes the sink a plain copy if the INSERT allows that, and returns whether it did. */
bool bind_copy(const struct planner *planner, const PgQuery__InsertStmt *node,
               struct relation *sink);
MUST_CHECK bool bind_sink_columns(struct planner *planner, const struct plan *query,
                                  struct relation *sink, int location);
/* Finds the key of a sink whose plan is finished. */
MUST_CHECK bool settle_sink(struct planner *planner, struct relation *sink);

/* Has redact_pipeline blank the value that starts there, which is after any earlier one. */
MUST_CHECK bool redact_later(struct planner *planner, int location);
/* The same for the value of the option that starts there. */
MUST_CHECK bool redact_option_later(struct planner *planner, int location);
MUST_CHECK const char *redact_pipeline(struct planner *planner);

/* The variables in options that may be secret are not recorded. */
MUST_CHECK bool bind_options(struct planner *planner, PgQuery__Node *const *nodes, size_t count,
                             bool may_be_secret, struct option_list *list);
MUST_CHECK bool bind_set(struct planner *planner, const PgQuery__VariableSetStmt *node,
                         int location, struct option_list *settings);

/* Puts each relation after those that it reads, and finishes their plans. */
MUST_CHECK bool settle_pipeline(struct planner *planner, struct pipeline_plan *pipeline);
