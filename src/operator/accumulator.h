/* The running state of one aggregate call in one group. A zeroed state has seen no rows, and any
 * memory that it points to is in the arena that it was last given. */
#pragma once

#include "sql/plan.h"
#include "value/batch.h"

struct accumulator {
    const struct accumulator_type *type;
    enum aggregate_function function;
    struct type argument, result;
    bool is_distinct;
};

/* A column of a batch, with the state that each selected row goes to. */
struct additions {
    const struct batch *batch;
    const struct value *values;
    char *const *groups;
    size_t state_offset; /* within a group */
};

/* The value is not NULL. A weight of 1 adds it, and -1 takes it back. */
typedef bool accumulator_add(const struct accumulator *accumulator, void *state,
                             const struct value *value, int weight, struct arena *arena);

/* The functions without an error return false when memory runs out. */
struct accumulator_type {
    size_t state_size;
    accumulator_add *add;
    bool (*add_all)(const struct accumulator *accumulator, struct additions additions,
                    struct arena *arena);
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

/* The loop of each add_all, into which `add` is inlined. */
static inline bool accumulator_add_each(accumulator_add *add, const struct accumulator *accumulator,
                                        struct additions additions, struct arena *arena)
{
    const struct batch batch = *additions.batch;
    for (size_t i = 0; i < batch.selected.count; i++) {
        size_t row = batch.selected.rows[i];
        const struct value *value = &additions.values[row];
        TRY(value->is_null || add(accumulator, additions.groups[i] + additions.state_offset, value,
                                  batch_weight(&batch, row), arena));
    }
    return true;
}

/* count, bool_and and bool_or. It also stands in for string_agg, whose state is all members. */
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
