/* What a subquery takes from the query around it. */
#pragma once

#include "sql/bind.h"
#include "sql/join.h"

/* One for each subquery that is being bound. */
struct correlation {
    struct correlation *before;
    const struct scope *outside;
    const PgQuery__SelectStmt *select; /* NULL if it may take nothing */

    const struct scope *where;        /* while that is being bound */
    const struct scope_item *items;   /* of the subquery's FROM */
    struct expression_list arguments; /* over the row outside */

    /* The outputs are `shown_count` as written, and then these. */
    struct expression_list exposed;
    size_t shown_count;
    struct expression_list conditions;   /* over the arguments and then the outputs */
    const struct expression *inequality; /* one of them that is no equality, if there is one */

    bool is_grouped; /* then by what is exposed too */
    bool groups_all; /* it has aggregates and no GROUP BY, so it has a row even without input */
};
