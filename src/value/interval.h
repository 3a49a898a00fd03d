/* Arithmetic on intervals. Months, days and microseconds are kept apart, because none of them is a
 * fixed number of the next. A result that does not fit is an ERROR_DATA. */
#pragma once

#include "value/calendar.h"
#include "value/time_unit.h"
#include "value/value.h"

/* The `limit` of a type such as INTERVAL DAY TO HOUR holds its fields, as the bits that
 * PostgreSQL's grammar gives. 0 stands for all of them. */
enum interval_field {
    INTERVAL_FIELD_MONTH = 1 << 1,
    INTERVAL_FIELD_YEAR = 1 << 2,
    INTERVAL_FIELD_DAY = 1 << 3,
    INTERVAL_FIELD_HOUR = 1 << 10,
    INTERVAL_FIELD_MINUTE = 1 << 11,
    INTERVAL_FIELD_SECOND = 1 << 12,
};

/* Such as "day to hour". NULL unless SQL has such a range. */
const char *interval_fields_name(int fields);

/* The smallest unit that values of an interval type keep. */
enum time_unit interval_last_field(struct type type);

/* The length by which intervals compare: a month is 30 days, and a day 24 hours. */
static inline int128 interval_span(struct interval interval)
{
    return ((int128)interval.months * 30 + interval.days) * MICROS_PER_DAY + interval.micros;
}

/* Sums are made in wider types, and come back through this. */
MUST_CHECK bool interval_narrow(int64_t months, int64_t days, int128 micros,
                                struct interval *result, struct error *error);

/* a + b or a - b, for a sign of 1 or -1. */
MUST_CHECK bool interval_add(struct interval a, int sign, struct interval b,
                             struct interval *result, struct error *error);
MUST_CHECK bool interval_multiply(struct interval interval, double factor, struct interval *result,
                                  struct error *error);
MUST_CHECK bool interval_divide(struct interval interval, double divisor, struct interval *result,
                                struct error *error);

/* Drops what is smaller than the unit, which is a length of time other than a week. */
struct interval interval_truncate(struct interval interval, enum time_unit unit);
