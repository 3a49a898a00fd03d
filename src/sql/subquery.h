/* Subqueries in expressions. One is bound to an EXPRESSION_SUBQUERY, whose arguments are all that
 * it takes from the row outside. Once that row has a plan, it becomes a join with that plan. */
#pragma once

#include "sql/join.h"

/* Its expressions read one row: the arguments, and then the plan's columns. */
struct subquery {
    const PgQuery__SubLink *written; /* GROUP BY or ORDER BY may say it again */
    const struct plan *plan;
    struct expression *correlation; /* which of the plan's rows belong to a row outside */

    /* If not NULL, one row at most belongs to it, and this is the result. It reads NULLs if none
     * does. With `is_certain`, one always does. */
    struct expression *value;
    bool is_certain;

    /* Else the result is whether any row does, and passes the test if there is one. The test is an
     * AND of comparisons between an argument and a column, and makes the result NULL as ANY does.
     */
    struct expression *test;

    bool is_used;
};

/* Joins the input to the subqueries in the expressions, and rewrites those to read the results,
 * which come after the input's columns. */
MUST_CHECK struct plan *subqueries_join(struct planner *planner, struct plan *input,
                                        struct expression_list expressions);
/* The same for one condition of a filter. It becomes NULL if the join does the filtering. */
MUST_CHECK struct plan *subqueries_filter(struct planner *planner, struct plan *input,
                                          struct expression **condition);
