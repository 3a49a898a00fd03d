/* What the files of the date and time functions share. Their table is in time.c. */
#pragma once

#include "sql/function.h"
#include "value/datetime.h"

/* What a call keeps from row to row. */
struct time_cache {
    enum time_unit unit; /* the last one that was named */
    size_t unit_name_size;
    char unit_name[16];
    struct zone_cache zones;
};

MUST_CHECK bool time_call_find_unit(struct call *call, struct slice name, enum time_unit *unit);

/* The unit that a function's first argument names. Its second argument is what that is a unit of.
 */
MUST_CHECK static inline bool time_call_unit(struct call *call, struct slice name,
                                             enum time_unit *unit)
{
    const struct time_cache *cache = call->cache;
    if (UNLIKELY(!cache || !cache->unit || cache->unit_name_size != name.size ||
                 !same_bytes(cache->unit_name, name.data, name.size)))
        return time_call_find_unit(call, name, unit);
    *unit = cache->unit;
    return true;
}

/* Fails with: unit "name" not `what` for the second argument's type. */
MUST_CHECK bool time_call_refuse_unit(struct call *call, struct slice name, const char *what);

MUST_CHECK const struct zone *time_call_zone(struct call *call, struct slice name);

typedef bool time_function(struct call *call, const struct value *arguments, struct value *result);

/* time_arithmetic.c. A name gives the operands in order; `moment` is a date or a timestamp. */
time_function time_date_plus_days, time_days_plus_date, time_date_minus_days, time_date_minus_date;
time_function time_moment_plus_interval, time_interval_plus_moment, time_moment_minus_interval;
time_function time_timestamp_minus_timestamp, time_age;
time_function time_interval_plus_interval, time_interval_minus_interval, time_minus_interval;
time_function time_interval_times_factor, time_factor_times_interval, time_interval_over_divisor;
time_function time_justify_hours, time_justify_days, time_justify_interval;

/* time_truncate.c */
time_function time_truncate, time_truncate_in_zone, time_truncate_interval, time_bin;
/* What an aggregate starts from: see window_kind. */
time_function time_hop, time_session;

/* time_extract.c. These give a numeric or a double, whichever the table says. */
time_function time_extract, time_extract_from_interval;

/* time_make.c */
time_function time_make_date, time_make_timestamp, time_make_interval, time_from_epoch;
time_function time_at_zone, time_at_offset;
