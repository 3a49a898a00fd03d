/* The evaluator's tight loops, for the operations that most rows go through. */
#pragma once

#include "sql/expression.h"
#include "value/batch.h"

/* A column, or a constant that stands for one: then the mask is 0. */
struct vector {
    const struct value *values;
    size_t mask;
};

static inline struct vector vector_of_column(const struct value *values)
{
    return (struct vector){values, SIZE_MAX};
}

static inline const struct value *vector_at(struct vector vector, size_t row)
{
    return &vector.values[row & vector.mask];
}

/* Each of these writes the rows for which its test is true to `passed`, which may be the array that
 * `rows` is in, and returns their number. */
size_t kernel_select_compared(enum type_id type, unsigned comparison, struct vector left,
                              struct vector right, struct selection rows, uint16_t *passed);
size_t kernel_select_listed(const struct expression *in, struct vector values,
                            struct selection rows, uint16_t *passed);
size_t kernel_select_null(bool is_null, struct vector values, struct selection rows,
                          uint16_t *passed);
size_t kernel_select_true(struct vector values, struct selection rows, uint16_t *passed);

/* Computes a call or a cast for the rows that are easy, and stops at the first that is not, such as
 * one that overflows. Returns how many it did. `results` may be the first argument's column. */
typedef size_t kernel_function(const struct vector *arguments, struct selection rows,
                               struct value *results);

/* NULL if there is none. */
kernel_function *kernel_for(const struct expression *expression);
