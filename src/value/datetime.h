/* Dates, timestamps and intervals as text, with PostgreSQL's default styles and the zone UTC. */
#pragma once

#include "value/value.h"

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_DAY (86400 * MICROS_PER_SECOND)
/* From 1970, where clocks start, to 2000, where timestamps do. */
#define UNIX_TO_TIMESTAMP_MICROS (-946684800 * MICROS_PER_SECOND)

/* value_parse, value_format and value_cast, for date, timestamp, timestamptz and interval. */
MUST_CHECK bool datetime_parse(struct type type, struct slice text, struct value *result,
                               struct error *error);
void datetime_format(enum type_id type, const struct value *value, struct buffer *out);
/* What to_json puts between the quotes. */
void datetime_format_json(enum type_id type, const struct value *value, struct buffer *out);
MUST_CHECK bool datetime_cast(enum type_id from, struct type to, const struct value *value,
                              struct value *result, struct error *error);

/* Days since 2000-01-01. False if the calendar has no such day. */
MUST_CHECK bool date_from_civil(int year, int month, int day, int64_t *date);

/* The length by which intervals compare: a month is 30 days, and a day 24 hours. */
static inline int128 interval_span(struct interval interval)
{
    return ((int128)interval.months * 30 + interval.days) * MICROS_PER_DAY + interval.micros;
}

MUST_CHECK bool interval_divide(struct interval interval, double divisor, struct interval *result,
                                struct error *error);
