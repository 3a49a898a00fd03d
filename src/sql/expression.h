/* Typed expressions. They never change once they are made, so they may share parts. */
#pragma once

#include "sql/function.h"
#include "sql/plan.h"

/* No expression is deeper than this, so walking one may recurse. */
#define EXPRESSION_MAX_DEPTH 1100
#define CALL_MAX_ARGUMENTS 100

/* While a call is being resolved: a constant text[], which a function takes as its literal. */
#define TYPE_PATH ((enum type_id)(TYPE_ANY + 1))

struct planner;
struct subquery;

enum expression_kind {
    EXPRESSION_COLUMN,
    EXPRESSION_CONSTANT,
    EXPRESSION_CALL,
    EXPRESSION_CAST,
    EXPRESSION_COMPARE,  /* two arguments of one type */
    EXPRESSION_DISTINCT, /* likewise */
    EXPRESSION_IN,       /* a value, then a list without columns; see expression_fold */
    EXPRESSION_IS_NULL,
    EXPRESSION_IS_NOT_NULL,
    EXPRESSION_NOT,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_CASE, /* pairs of a condition and a result, then the ELSE */
    EXPRESSION_COALESCE,
    EXPRESSION_GREATEST,
    EXPRESSION_LEAST,
    EXPRESSION_AGGREGATE, /* only until its query is grouped */
    EXPRESSION_RANK,      /* the partition, then the order; only until it becomes a plan node */
    EXPRESSION_REMOTE,    /* a durable call; only until it becomes a plan node */
    EXPRESSION_SUBQUERY,  /* only until it becomes a join: see subquery.h */
};

/* The outcomes for which a comparison is true: <= is COMPARISON_LESS | COMPARISON_EQUAL. */
enum comparison {
    COMPARISON_LESS = 1,
    COMPARISON_EQUAL = 2,
    COMPARISON_GREATER = 4,
};

enum cast_purpose {
    CAST_TO_CONVERT,
    CAST_TO_STORE,   /* text that is too long is an error, not cut */
    CAST_TO_COMPARE, /* a date past the last timestamp is no error */
};

struct expression {
    enum expression_kind kind;
    struct type type;
    int location;
    struct expression **arguments;
    size_t argument_count;
    union {
        size_t column;
        struct value constant;
        const struct function *function;
        const struct remote_function *remote;
        struct subquery *subquery;
        enum cast_purpose purpose;
        unsigned comparison;
        struct {
            enum aggregate_function function;
            bool distinct;
        } aggregate;
        struct {
            enum rank_function function;
            uint32_t order_count;
            const struct sort_key *order; /* their columns are its arguments */
        } rank;
    };

    /* expression_make works these out. */
    uint32_t size, depth;
    bool varies; /* has a column, an aggregate, a rank or a durable call in it */
    bool has_aggregate, has_rank, has_subquery;
    bool has_call; /* or a subquery, which calls.h takes out too */
};

/* A node like `shape`, with a copy of this list for its arguments. */
MUST_CHECK struct expression *expression_make(struct planner *planner, struct expression shape,
                                              struct expression *const *arguments, size_t count);
MUST_CHECK struct expression *expression_column(struct planner *planner, size_t column,
                                                struct type type, int location);
MUST_CHECK struct expression *expression_constant(struct planner *planner, struct value value,
                                                  struct type type, int location);
MUST_CHECK struct expression *expression_boolean(struct planner *planner, bool value, int location);
/* NOT, IS NULL or IS NOT NULL. */
MUST_CHECK struct expression *expression_test(struct planner *planner, enum expression_kind kind,
                                              struct expression *argument);
/* The AND or OR of one or more conditions, with those of the same kind flattened into it. */
MUST_CHECK struct expression *expression_junction(struct planner *planner,
                                                  enum expression_kind kind,
                                                  struct expression *const *conditions,
                                                  size_t count);
/* CASE WHEN condition THEN result END */
MUST_CHECK struct expression *expression_when(struct planner *planner, struct expression *condition,
                                              struct expression *result);
/* The same expression, counted against the planner's limit for one more use. */
MUST_CHECK struct expression *expression_reuse(struct planner *planner,
                                               struct expression *expression);

/* Replaces each column c by replacements[c]. */
MUST_CHECK struct expression *expression_substitute(struct planner *planner,
                                                    struct expression *expression,
                                                    struct expression *const *replacements);

/* Computes what is constant, as PostgreSQL's planner does: an error there is an error now, unless a
 * constant condition rules that part out. Afterwards the list of an IN is constants in rising
 * order, each once, with a NULL last. Only a folded expression can be evaluated. */
MUST_CHECK struct expression *expression_fold(struct planner *planner,
                                              struct expression *expression);

bool expression_equal(const struct expression *a, const struct expression *b);

/* Sets read[c] for each column that it reads. */
void expression_mark_columns(const struct expression *expression, bool *read);
/* One more than the highest column that it reads. */
size_t expression_column_extent(const struct expression *expression);

/* The conditions that an AND joins, or else just the one. */
static inline struct expression *const *expression_conjuncts(struct expression *const *condition,
                                                             size_t *count)
{
    bool is_and = (*condition)->kind == EXPRESSION_AND;
    *count = is_and ? (*condition)->argument_count : 1;
    return is_and ? (*condition)->arguments : condition;
}

static inline bool expression_is_null(const struct expression *expression)
{
    return expression->kind == EXPRESSION_CONSTANT && expression->constant.is_null;
}

static inline bool type_is_string(enum type_id id)
{
    return id == TYPE_TEXT || id == TYPE_VARCHAR;
}

/* Whether it is a cast that leaves every value as it is. */
bool expression_is_relabel(const struct expression *expression);

/* A growing list. Zeroed, it is empty. */
struct expression_list {
    struct expression **items;
    size_t count;
};
MUST_CHECK bool expression_list_add(struct planner *planner, struct expression_list *list,
                                    struct expression *expression);
/* The index of the first equal one, or NO_COLUMN. */
size_t expression_list_find(struct expression_list list, const struct expression *expression);
