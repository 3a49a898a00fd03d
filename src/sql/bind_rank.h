/* Binding what orders rows or compares them: ranks, DISTINCT ON, LIMIT, set operations and
 * string_agg. */
#pragma once

#include "sql/bind.h"
#include "sql/rank.h"

/* Sets all of the key but its column. */
MUST_CHECK bool bind_direction(struct planner *planner, const PgQuery__SortBy *item,
                               struct sort_key *key);

/* RANK_FUNCTIONS if it is none. */
enum rank_function rank_function_named(const char *name);
MUST_CHECK struct expression *bind_rank_call(struct planner *planner, const struct scope *scope,
                                             const PgQuery__FuncCall *node,
                                             enum rank_function function);
/* Fails if the expression holds a rank, or is NULL. */
MUST_CHECK bool refuse_rank_in(struct planner *planner, const struct expression *expression,
                               const char *clause);

/* The ranks in one SELECT's outputs. Zeroed, there are none. */
struct ranking {
    struct outputs outputs;
    struct outputs rows;            /* what is computed before the ranks */
    struct expression_list windows; /* a rank for each different one */
};

/* If the outputs hold ranks, replaces them by the row that is to be ranked. */
MUST_CHECK bool ranking_split(struct planner *planner, struct ranking *ranking, struct schema input,
                              bool is_grouped, struct outputs *outputs);
/* Makes the original outputs of a plan that gives that row. */
MUST_CHECK struct plan *ranking_finish(struct planner *planner, const struct ranking *ranking,
                                       struct plan *rows);

bool has_distinct_on(const PgQuery__SelectStmt *select);
/* After bind_order. An expression that is no output yet becomes one. */
MUST_CHECK bool bind_distinct_on(struct planner *planner, const struct scope *scope,
                                 const PgQuery__SelectStmt *select, struct outputs *outputs,
                                 const struct query_plan *order, struct rank_plan *first_rows);
/* The rows that the node gives, without their numbers, and with only their first columns. */
MUST_CHECK struct plan *build_kept_rows(struct planner *planner, struct plan *input,
                                        struct rank_plan rank, size_t column_count);
/* Applies ORDER BY, LIMIT and OFFSET. At the top of a query, leaves to it what it can do. */
MUST_CHECK struct plan *bind_cut(struct planner *planner, const PgQuery__SelectStmt *select,
                                 struct plan *input, struct query_plan *order, bool is_top,
                                 int location);

MUST_CHECK struct plan *bind_set_operation(struct planner *planner, const PgQuery__SelectStmt *node,
                                           struct plan *left, struct plan *right, int location);

/* The arguments are the text and the delimiter. */
MUST_CHECK struct expression *bind_string_piece(struct planner *planner, const struct scope *scope,
                                                const PgQuery__FuncCall *node,
                                                struct expression_list arguments);
