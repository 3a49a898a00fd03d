/* Takes durable calls out of expressions, and makes a plan node of each. A call adds columns after
 * those of its input, so expressions over that input stay valid. Subqueries are taken out first,
 * and become joins that do the same. */
#pragma once

#include "sql/build.h"

/* The calls that one SELECT has made for its rows so far. Zeroed, there are none. */
struct calls {
    struct made_call *made;
    size_t count;
};

/* Puts the calls that the expressions need on top of the input, and rewrites the expressions to
 * read the results. */
MUST_CHECK struct plan *calls_make(struct planner *planner, struct calls *calls, struct plan *input,
                                   struct expression_list expressions);

/* build_filter and build_project, for expressions that may hold calls. Those stay as they are. */
MUST_CHECK struct plan *calls_filter(struct planner *planner, struct calls *calls,
                                     struct plan *input, struct expression *predicate);
MUST_CHECK struct plan *calls_project(struct planner *planner, struct calls *calls,
                                      struct plan *input, struct outputs outputs);

/* Whether this folded call has been made for every row. */
bool calls_include(const struct calls *calls, const struct expression *call);

/* The jsonb that a call sends, which is NULL if STRICT rules the call out. */
MUST_CHECK struct expression *call_request(struct planner *planner, const struct expression *call);
