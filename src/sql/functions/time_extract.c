/* extract, which gives a numeric, and date_part, which gives a double. */
#include "sql/functions/time.h"
#include "value/numeric.h"

#include <math.h>

#define SECONDS_PER_YEAR (SECONDS_PER_DAY * 1461 / 4)

static bool gives_numeric(const struct call *call)
{
    return call->function->result == TYPE_NUMERIC;
}

/* The double comes apart from the exact number, since the way it is summed decides its last bit. */
static bool give(const struct call *call, int128 coefficient, int scale, double real,
                 struct value *result)
{
    if (gives_numeric(call))
        *result = (struct value){.coefficient = coefficient, .scale = (int16_t)scale};
    else
        result->real = real;
    return true;
}

static bool give_whole(const struct call *call, int64_t number, struct value *result)
{
    return give(call, number, 0, (double)number, result);
}

/* For units up to an hour. */
static bool give_clock_part(const struct call *call, enum time_unit unit, int64_t micros,
                            struct value *result)
{
    struct clock_time time = clock_time_of(micros);
    int64_t in_minute = micros % MICROS_PER_MINUTE;
    switch (unit) {
    case UNIT_MICROSECOND:
        return give_whole(call, in_minute, result);
    case UNIT_MILLISECOND:
        return give(call, in_minute, 3, time.second * 1e3 + time.micros / 1e3, result);
    case UNIT_SECOND:
        return give(call, in_minute, 6, time.second + time.micros / 1e6, result);
    default:
        return give_whole(call, unit == UNIT_MINUTE ? time.minute : time.hour, result);
    }
}

/* Years, centuries and millennia are numbered from 1 upwards and from -1 downwards. */
static int64_t ordinal(int year, int years_in_each)
{
    return floor_divide(year - 1, years_in_each) + (year > 0);
}

static int64_t calendar_part(enum time_unit unit, int64_t date)
{
    struct civil_date civil = calendar_civil(date);
    switch (unit) {
    case UNIT_DAY:
        return civil.day;
    case UNIT_WEEK:
        return calendar_iso_week(date).week;
    case UNIT_MONTH:
        return civil.month;
    case UNIT_QUARTER:
        return (civil.month + 2) / 3;
    case UNIT_YEAR:
        return ordinal(civil.year, 1);
    case UNIT_DECADE:
        return floor_divide(civil.year, 10);
    case UNIT_CENTURY:
        return ordinal(civil.year, 100);
    case UNIT_MILLENNIUM:
        return ordinal(civil.year, 1000);
    case UNIT_WEEKDAY:
        return calendar_weekday(date);
    case UNIT_ISO_WEEKDAY:
        return calendar_iso_weekday(date);
    case UNIT_DAY_OF_YEAR:
        return date + 1 - calendar_date(civil.year, 1, 1);
    case UNIT_ISO_YEAR:
        return ordinal(calendar_iso_week(date).year, 1);
    case UNIT_JULIAN:
        return date - DATE_FIRST;
    case UNIT_EPOCH:
        return date * SECONDS_PER_DAY - UNIX_TO_TIMESTAMP_SECONDS;
    default:
        return 0; /* the offset of UTC */
    }
}

static bool give_julian(struct call *call, int64_t date, int64_t micros, struct value *result)
{
    int64_t day = date - DATE_FIRST;
    if (!gives_numeric(call)) {
        int64_t seconds = micros / MICROS_PER_SECOND;
        double fraction = (double)(micros % MICROS_PER_SECOND) / 1e6;
        result->real = (double)day + ((double)seconds + fraction) / SECONDS_PER_DAY;
        return true;
    }
    mpz_t dividend;
    mpz_t divisor;
    mpz_init_set_si(dividend, micros);
    mpz_init_set_si(divisor, MICROS_PER_DAY);
    bool divided = numeric_divide_wide(dividend, 0, divisor, 0, result, call->error);
    mpz_clears(dividend, divisor, NULL);
    /* Nine digits of days and at most 28 after the point always fit. */
    if (divided)
        result->coefficient += day * numeric_powers_of_ten[result->scale];
    return divided;
}

/* Parts that only grow with time are infinite too. Those that go round have no value. */
static bool give_from_infinity(struct call *call, enum time_unit unit, int64_t infinity,
                               struct value *result)
{
    bool grows = (unit >= UNIT_YEAR && unit <= UNIT_MILLENNIUM) || unit >= UNIT_ISO_YEAR;
    if (!grows)
        *result = VALUE_NULL;
    else if (!gives_numeric(call))
        result->real = infinity < 0 ? -INFINITY : INFINITY;
    else
        return FAIL(call->error, ERROR_DATA,
                    "extract gives an infinite numeric here, which is not supported: "
                    "use date_part, or test with isfinite");
    return true;
}

static bool is_zone_unit(enum time_unit unit)
{
    return unit >= UNIT_ZONE && unit <= UNIT_ZONE_MINUTE;
}

bool time_extract(struct call *call, const struct value *arguments, struct value *result)
{
    enum type_id type = call->function->parameters[1];
    int64_t moment = arguments[1].integer;
    /* date_part takes a date for its midnight; extract does not. */
    bool is_date = type == TYPE_DATE && gives_numeric(call);
    if (type == TYPE_DATE && !is_date)
        TRY(date_to_timestamp(moment, &moment, call->error));
    enum time_unit unit;
    TRY(time_call_unit(call, arguments[0].bytes, &unit));
    if (is_date && (unit < UNIT_DAY || is_zone_unit(unit)))
        return time_call_refuse_unit(call, arguments[0].bytes, "supported");
    if (!time_is_finite(moment))
        return give_from_infinity(call, unit, moment, result);
    if (is_zone_unit(unit) && type != TYPE_TIMESTAMPTZ)
        return time_call_refuse_unit(call, arguments[0].bytes, "supported");
    if (is_date)
        return give_whole(call, calendar_part(unit, moment), result);

    int64_t date = floor_divide(moment, MICROS_PER_DAY);
    int64_t micros = floor_remainder(moment, MICROS_PER_DAY);
    if (unit < UNIT_DAY)
        return give_clock_part(call, unit, micros, result);
    if (unit == UNIT_JULIAN)
        return give_julian(call, date, micros, result);
    if (unit != UNIT_EPOCH)
        return give_whole(call, calendar_part(unit, date), result);
    int128 since_1970 = (int128)moment - UNIX_TO_TIMESTAMP_MICROS;
    return give(call, since_1970, 6, (double)since_1970 / 1e6, result);
}

/* A year counts as 365.25 days, and a month that is left over as 30. */
static bool give_interval_epoch(const struct call *call, struct interval interval,
                                struct value *result)
{
    int64_t of_years = (int64_t)(interval.months / 12) * SECONDS_PER_YEAR;
    int64_t of_months = (int64_t)(interval.months % 12) * 30 * SECONDS_PER_DAY;
    int64_t of_days = (int64_t)interval.days * SECONDS_PER_DAY;
    return give(
        call, (int128)(of_years + of_months + of_days) * MICROS_PER_SECOND + interval.micros, 6,
        (double)interval.micros / 1e6 + (double)of_years + (double)of_months + (double)of_days,
        result);
}

bool time_extract_from_interval(struct call *call, const struct value *arguments,
                                struct value *result)
{
    struct interval interval = arguments[1].interval;
    enum time_unit unit;
    TRY(time_call_unit(call, arguments[0].bytes, &unit));
    if (unit < UNIT_DAY)
        return give_clock_part(call, unit, interval.micros, result);
    if (unit >= UNIT_YEAR && unit <= UNIT_MILLENNIUM)
        return give_whole(call, interval.months / time_unit_months(unit), result);
    switch (unit) {
    case UNIT_DAY:
        return give_whole(call, interval.days, result);
    case UNIT_MONTH:
        return give_whole(call, interval.months % 12, result);
    case UNIT_QUARTER:
        return give_whole(call, interval.months % 12 / 3 + 1, result);
    case UNIT_EPOCH:
        return give_interval_epoch(call, interval, result);
    default:
        return time_call_refuse_unit(call, arguments[0].bytes, "supported");
    }
}
