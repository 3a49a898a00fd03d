/* date_trunc, date_bin, hop and session, which make the keys of time windows. */
#include "sql/functions/time.h"

static inline int64_t round_down(int64_t number, int64_t step)
{
    return number - floor_remainder(number, step);
}

/* For a week and longer. Decades start with a year that ends in 0, centuries one year later. */
static int64_t first_date_of(enum time_unit unit, int64_t date)
{
    if (unit == UNIT_WEEK)
        return date + 1 - calendar_iso_weekday(date);
    struct civil_date civil = calendar_civil(date);
    switch (unit) {
    case UNIT_MONTH:
        return date + 1 - civil.day;
    case UNIT_QUARTER:
        return calendar_date(civil.year, (civil.month - 1) / 3 * 3 + 1, 1);
    case UNIT_YEAR:
        return calendar_date(civil.year, 1, 1);
    case UNIT_DECADE:
        return calendar_date(round_down(civil.year, 10), 1, 1);
    default:
        return calendar_date(round_down(civil.year - 1, time_unit_months(unit) / 12) + 1, 1, 1);
    }
}

/* Each case divides by a constant, which compiles to a multiplication. */
static inline int64_t start_of(enum time_unit unit, int64_t timestamp)
{
    switch (unit) {
    case UNIT_MICROSECOND:
        return timestamp;
    case UNIT_MILLISECOND:
        return round_down(timestamp, 1000);
    case UNIT_SECOND:
        return round_down(timestamp, MICROS_PER_SECOND);
    case UNIT_MINUTE:
        return round_down(timestamp, MICROS_PER_MINUTE);
    case UNIT_HOUR:
        return round_down(timestamp, MICROS_PER_HOUR);
    case UNIT_DAY:
        return round_down(timestamp, MICROS_PER_DAY);
    default:
        return first_date_of(unit, floor_divide(timestamp, MICROS_PER_DAY)) * MICROS_PER_DAY;
    }
}

static inline bool find_length(struct call *call, struct slice name, enum time_unit *unit)
{
    TRY(time_call_unit(call, name, unit));
    return *unit <= UNIT_MILLENNIUM ||
           time_call_refuse_unit(call, name,
                                 *unit <= UNIT_ZONE_MINUTE ? "supported" : "recognized");
}

bool time_truncate(struct call *call, const struct value *arguments, struct value *result)
{
    enum time_unit unit;
    result->integer = arguments[1].integer;
    if (!time_is_finite(result->integer))
        return true;
    TRY(find_length(call, arguments[0].bytes, &unit));
    return timestamp_narrow(start_of(unit, result->integer), &result->integer, call->error);
}

bool time_truncate_in_zone(struct call *call, const struct value *arguments, struct value *result)
{
    int64_t utc = result->integer = arguments[1].integer;
    if (!time_is_finite(utc))
        return true;
    enum time_unit unit;
    const struct zone *zone = time_call_zone(call, arguments[2].bytes);
    TRY(zone && find_length(call, arguments[0].bytes, &unit));
    /* A timestamp leaves room in 64 bits for any zone's offset. */
    int64_t local = (int64_t)zone_to_local(zone, utc);
    int64_t start = start_of(unit, local);
    /* Within a day the offset is kept, so an hour that the clocks repeat stays two hours. */
    return timestamp_narrow(unit >= UNIT_DAY ? zone_to_utc(zone, start) : utc - (local - start),
                            &result->integer, call->error);
}

bool time_truncate_interval(struct call *call, const struct value *arguments, struct value *result)
{
    enum time_unit unit;
    TRY(find_length(call, arguments[0].bytes, &unit));
    if (unit == UNIT_WEEK)
        return time_call_refuse_unit(call, arguments[0].bytes, "supported");
    result->interval = interval_truncate(arguments[1].interval, unit);
    return true;
}

bool time_bin(struct call *call, const struct value *arguments, struct value *result)
{
    struct interval stride = arguments[0].interval;
    int64_t timestamp = result->integer = arguments[1].integer;
    int64_t origin = arguments[2].integer;
    if (!time_is_finite(timestamp))
        return true;
    if (!time_is_finite(origin))
        return FAIL(call->error, ERROR_DATA, "origin out of range");
    if (stride.months)
        return FAIL(call->error, ERROR_DATA,
                    "timestamps cannot be binned into intervals containing months or years");
    int64_t step;
    int64_t distance;
    if (__builtin_mul_overflow(stride.days, MICROS_PER_DAY, &step) ||
        __builtin_add_overflow(step, stride.micros, &step))
        return FAIL(call->error, ERROR_DATA, "interval out of range");
    if (step <= 0)
        return FAIL(call->error, ERROR_DATA, "stride must be greater than zero");
    if (__builtin_sub_overflow(timestamp, origin, &distance))
        return FAIL(call->error, ERROR_DATA, "interval out of range");
    return timestamp_narrow((int128)timestamp - floor_remainder(distance, step), &result->integer,
                            call->error);
}

bool time_hop(struct call *call, const struct value *arguments, struct value *result)
{
    struct value bin[] = {arguments[1], arguments[0], {.integer = UNIX_TO_TIMESTAMP_MICROS}};
    struct interval size = arguments[2].interval;
    int64_t earliest;
    return time_bin(call, bin, result) &&
           (!time_is_finite(result->integer) ||
            timestamp_narrow(result->integer - timestamp_at(size.days, size.micros), &earliest,
                             call->error));
}

bool time_session(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    *result = arguments[0];
    return true;
}
