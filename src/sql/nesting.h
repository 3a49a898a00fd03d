/* Bounds the depth of a parse tree from its tokens, before there is a tree to recurse over.
 * Counting parentheses is not enough: 1+1+1+... is as deep as it is long, while a list is flat. */
#pragma once

#include "sql/parse.h"

/* What is between two brackets, or between CASE and END. */
struct nesting_level {
    bool is_case;
    unsigned open_betweens; /* whose AND is still to come */
    unsigned chained;       /* joins and set operations, which nest across commas */
    unsigned operators;     /* in the current list item */
    unsigned inner;         /* the deepest bracket in the current list item */
    unsigned deepest;       /* of the list items so far */
};

/* Zeroed, it is at the start of the text. */
struct nesting {
    struct nesting_level levels[SQL_MAX_NESTING + 1];
    unsigned top;
    bool after_dot;
};

/* False once the tree may be deeper than SQL_MAX_NESTING. */
MUST_CHECK bool nesting_add_token(struct nesting *nesting, PgQuery__Token token);
