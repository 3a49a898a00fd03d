/* The ranges that printing and arithmetic rely on, for values that are read from stored bytes. */
#pragma once

#include "value/calendar.h"
#include "value/numeric.h"

/* A value outside its range fails the reader, and reads as NULL. */
static inline void range_check_read(enum type_id type, struct reader *reader, struct value *value)
{
    bool fits = type == TYPE_NUMERIC ? numeric_fits(value->coefficient)
                                     : type != TYPE_DATE || date_in_range(value->integer) ||
                                           !time_is_finite(value->integer);
    if (UNLIKELY(!fits)) {
        reader_fail(reader);
        *value = VALUE_NULL;
    }
}
