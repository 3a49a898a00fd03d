/* Scalar functions and operators. Each family is a table in src/sql/functions/, and an operator is
 * a function that is named by its symbol. Comparisons and casts are not here: every type has them.
 * Names and argument orders are those of PostgreSQL's catalog, so LIKE is "~~", and AT TIME ZONE is
 * timezone(zone, value). */
#pragma once

#include "value/value.h"

#define FUNCTION_MAX_PARAMETERS 7

/* One place where a function is called, on one thread. */
struct call {
    const struct function *function;
    size_t argument_count;
    const enum type_id *argument_types;
    struct arena *arena; /* for the result's bytes */
    struct error *error; /* an ERROR_DATA, in PostgreSQL's words, fails just that row */
    /* Whatever the function keeps from row to row, such as its last compiled pattern. */
    void *cache;
    void (*free_cache)(void *cache);
};

enum function_flag {
    FUNCTION_TAKES_NULLS = 1, /* otherwise a NULL argument gives NULL without a call */
    FUNCTION_VARIADIC = 2,    /* the last parameter repeats */
    FUNCTION_TAKES_PATH = 4,  /* the last parameter is a text[], passed as its literal: {a,b} */
};

/* In a parameter list: any type, passed as it is. A literal without a type comes as text. */
#define TYPE_ANY TYPE_COUNT

struct function {
    const char *name;
    /* `result` comes zeroed. Its bytes may point into an argument. */
    bool (*run)(struct call *call, const struct value *arguments, struct value *result);
    enum type_id result;
    enum type_id parameters[FUNCTION_MAX_PARAMETERS + 1]; /* up to the first TYPE_UNKNOWN */
    unsigned flags;
};

/* Each table ends with an entry that has no name. */
extern const struct function arithmetic_functions[];
extern const struct function math_functions[];
extern const struct function text_functions[];
extern const struct function quoting_functions[];
extern const struct function encoding_functions[];
extern const struct function pattern_functions[];
extern const struct function jsonb_functions[];
extern const struct function time_functions[];
extern const struct function formatting_functions[];
extern const struct function bitmap_functions[];
