/* What every stage of planning shares. A function that takes a planner and fails returns NULL or
 * false, and has filled the planner's error. Those that build from expressions or plans take NULL
 * for any of them and then return NULL, so that calls can nest.
 *
 *   parse -> bind (names, types) -> calls (make nodes of them)
 *         -> build (fold, merge, push filters down) -> finish (prune, keys)
 */
#pragma once

#include "sql/parse.h"
#include "sql/plan.h"
#include "sql/suggest.h"

struct planner {
    struct arena *arena; /* of the plan that is being made */
    struct sql_text text;
    const struct pipeline_plan *pipeline; /* with the relations so far */

    bool is_query;
    int64_t now; /* in a query: the timestamp that now() gives */

    const struct pipeline_text *given; /* NULL in a query */
    struct arena *syntax;              /* for parse trees */
    struct option_list read_variables;
    int *secrets; /* the locations of values that must not be stored, in rising order */
    size_t secret_count;

    struct common_table *common_tables; /* the WITH queries that can be seen, innermost first */
    struct correlation *correlation;    /* of the innermost subquery that is being bound */

    size_t nodes; /* made so far, with a shared one counted at each use */
    struct error *error;
};

/* Each sets an ERROR_INVALID at a location, and returns NULL. */
void *planner_fail(struct planner *planner, int location, const char *format, ...) PRINTF_LIKE(3);
void *planner_refuse(struct planner *planner, int location, const char *what);
/* For the error that a value or function has just left in the planner. */
void *planner_fail_here(struct planner *planner, int location);
/* Gives that error a hint, and returns NULL. */
void *planner_hint(struct planner *planner, const char *hint);

/* The same as expressions that are false, for bool functions. */
#define PLANNER_FAIL(...) (planner_fail(__VA_ARGS__), error_failed())
#define PLANNER_REFUSE(...) (planner_refuse(__VA_ARGS__), error_failed())

/* A clause that the grammar allows and Pawl does not. */
struct unsupported {
    bool present;
    const char *what;
    const PgQuery__Node *node; /* where it is; may be NULL */
};

/* Refuses the first clause that is present, at `location` if it has no place of its own. */
MUST_CHECK bool planner_refuse_any(struct planner *planner, int location,
                                   const struct unsupported *clauses, size_t count);

/* Returns what an allocation gave, and fails if that is NULL. */
MUST_CHECK void *planner_allocated(struct planner *planner, void *memory);
#define PLANNER_NEW(planner, type, count)                                                          \
    ((type *)planner_allocated(planner, ARENA_NEW((planner)->arena, type, count)))
#define PLANNER_EXTEND(planner, items, count, type)                                                \
    ((items) = (type *)planner_allocated(                                                          \
         planner, arena_extend((planner)->arena, items, count, sizeof(type))))
MUST_CHECK char *planner_copy(struct planner *planner, const char *string);
/* "name:line:column" */
MUST_CHECK char *planner_place(struct planner *planner, int location);

/* Counts nodes against a limit, since views and shared operands can double a plan at each level. */
MUST_CHECK bool planner_spend(struct planner *planner, size_t nodes, int location);

/* A copy of a string with each ${NAME} replaced, unless it is in a query. The variables of a string
 * that may be `secret` are not recorded. */
MUST_CHECK char *planner_expand(struct planner *planner, const char *string, int location,
                                bool secret);

MUST_CHECK bool planner_record_variable(struct planner *planner, const char *name,
                                        const char *value, int location);

/* Gives the error a hint with the nearest name, or else the fallback. Returns NULL. */
void *planner_suggest(struct planner *planner, const struct suggestion *suggestion,
                      const char *fallback);

/* NULL, without an error, if there is none. */
const struct relation *planner_find_relation(const struct planner *planner, const char *name);
/* The name, if it is plain: without a schema, and not temporary. */
MUST_CHECK const char *planner_relation_name(struct planner *planner,
                                             const PgQuery__RangeVar *name);

/* NO_COLUMN if there is none. */
size_t schema_find_column(struct schema schema, const char *name);
