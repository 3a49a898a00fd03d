/* PostgreSQL's rules for types: which casts happen by themselves, which type several values meet
 * at, and which of a function's forms a call means. */
#pragma once

#include "sql/expression.h"
#include "sql/planner.h"

enum type_category {
    CATEGORY_NONE, /* an unknown literal, or a parameter of any type */
    CATEGORY_BOOLEAN,
    CATEGORY_NUMBER,
    CATEGORY_STRING,
    CATEGORY_MOMENT,
    CATEGORY_INTERVAL,
    CATEGORY_ARRAY,
    CATEGORY_OTHER,
};

enum type_category type_category_of(enum type_id id);
/* Whether ties in its category are settled in its favour. */
bool type_is_preferred(enum type_id id);
bool type_converts_implicitly(enum type_id from, enum type_id to);
/* type_name, for TYPE_PATH too. */
const char *type_shown(enum type_id id);

/* Converts to a type and its modifiers, if that is allowed in the context. */
MUST_CHECK struct expression *coerce(struct planner *planner, struct expression *expression,
                                     struct type to, enum cast_context context);
MUST_CHECK struct expression *coerce_implicitly(struct planner *planner,
                                                struct expression *expression, enum type_id to);
/* A literal that nothing has given a type is text. */
MUST_CHECK struct expression *coerce_unknown(struct planner *planner,
                                             struct expression *expression);
/* For the argument of a construct such as "WHERE" or "AND". */
MUST_CHECK struct expression *coerce_argument(struct planner *planner,
                                              struct expression *expression, enum type_id to,
                                              const char *construct);

/* The type that some expressions meet at, or TYPE_UNKNOWN with the one that does not fit. */
enum type_id common_type(struct expression *const *expressions, size_t count,
                         const struct expression **misfit);
/* Converts each to their common type, and gives that with the modifiers that they all share. */
MUST_CHECK bool coerce_to_common(struct planner *planner, struct expression **expressions,
                                 size_t count, const char *construct, struct type *common);

/* The comparison that an operator stands for, or 0. */
unsigned comparison_of_operator(const char *symbol);
/* The type at which two types compare, or TYPE_UNKNOWN if they do not. */
enum type_id comparison_type(enum type_id left, enum type_id right);
/* Converts both sides to that. */
MUST_CHECK bool coerce_to_compare(struct planner *planner, const char *symbol,
                                  struct expression *sides[2], int location);

/* The type of a call's result, with its scale if that is certain. */
struct type call_result_type(const struct function *function, struct expression *const *arguments,
                             size_t count);

struct call_site {
    const char *name;
    bool is_operator;
    struct expression **arguments;
    size_t argument_count;
    int location;
};

/* Each ends with NULL. */
extern const struct function *const scalar_function_tables[];

bool function_name_exists(const struct function *const *tables, const char *name);

/* Picks the form that a call means, and converts the site's arguments to its parameters. */
MUST_CHECK const struct function *resolve_call(struct planner *planner,
                                               const struct function *const *tables,
                                               const struct call_site *site);

/* The type that a name such as "int4" stands for, or TYPE_UNKNOWN. */
enum type_id type_by_catalog_name(const char *name);
MUST_CHECK bool bind_type(struct planner *planner, const PgQuery__TypeName *name,
                          struct type *type);
