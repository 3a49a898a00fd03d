/* The running state of one aggregate call in one group. A zeroed state has seen no rows, and any
 * memory that it points to is in the arena that it was last given. */
#pragma once

#include "sql/plan.h"

struct accumulator {
    const struct accumulator_type *type;
    enum aggregate_function function;
    struct type argument, result;
};

/* The functions without an error return false when memory runs out. */
struct accumulator_type {
    size_t state_size;
    /* The value is not NULL. A weight of 1 adds it, and -1 takes it back. */
    bool (*add)(const struct accumulator *accumulator, void *state, const struct value *value,
                int weight, struct arena *arena);
    /* Adds the rows of a later state, and may point into it afterwards. */
    bool (*merge)(const struct accumulator *accumulator, void *state, const void *later,
                  struct arena *arena);
    void (*save)(const struct accumulator *accumulator, const void *state, struct buffer *out);
    /* May point into the reader's bytes afterwards. */
    bool (*load)(const struct accumulator *accumulator, void *state, struct reader *reader,
                 struct arena *arena);
    /* An ERROR_DATA, such as an overflow, fails just this group. */
    bool (*finish)(const struct accumulator *accumulator, const void *state, struct value *result,
                   struct error *error);
};

/* count, bool_and and bool_or. */
extern const struct accumulator_type counting_accumulator;
/* sum, avg, variance and stddev, exact and so the same in any order. */
extern const struct accumulator_type summing_accumulator;
/* min, max and any_value. It cannot take a value back. */
extern const struct accumulator_type choosing_accumulator;

struct choice {
    struct value value;
    bool is_made;
};

struct accumulator accumulator_of(const struct aggregate_call *call, struct type argument);
