/* What the items of FROM and the joins between them share. */
#pragma once

#include "sql/bind.h"

struct from {
    struct planner *planner;
    struct scope *scope;
    struct calls *calls;
    struct plan *plan;          /* NULL before the first item */
    const struct scope *beside; /* the items before, if it is bound apart from them */
};

/* Adds an item to those that are there, as a comma does. */
MUST_CHECK bool bind_from_item(struct from *from, const PgQuery__Node *node);
/* Binds an item by itself, and adds its names to the scope, after the columns that are there. */
MUST_CHECK struct plan *bind_from_apart(struct from *from, const PgQuery__Node *node);
/* Its left side goes through bind_from_item. */
MUST_CHECK bool bind_join(struct from *from, const PgQuery__JoinExpr *node);
