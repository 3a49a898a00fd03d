/* Sums and differences of dates, timestamps and intervals. */
#include "sql/functions/time.h"

static bool add_days(struct call *call, int64_t date, int64_t days, struct value *result)
{
    result->integer = time_is_finite(date) ? date + days : date;
    return !time_is_finite(date) || date_in_range(result->integer) ||
           FAIL(call->error, ERROR_DATA, "date out of range");
}

bool time_date_plus_days(struct call *call, const struct value *arguments, struct value *result)
{
    return add_days(call, arguments[0].integer, arguments[1].integer, result);
}

bool time_days_plus_date(struct call *call, const struct value *arguments, struct value *result)
{
    return add_days(call, arguments[1].integer, arguments[0].integer, result);
}

bool time_date_minus_days(struct call *call, const struct value *arguments, struct value *result)
{
    return add_days(call, arguments[0].integer, -arguments[1].integer, result);
}

bool time_date_minus_date(struct call *call, const struct value *arguments, struct value *result)
{
    if (!time_is_finite(arguments[0].integer) || !time_is_finite(arguments[1].integer))
        return FAIL(call->error, ERROR_DATA, "cannot subtract infinite dates");
    result->integer = arguments[0].integer - arguments[1].integer;
    return true;
}

/* A day that the new month lacks becomes its last. */
static int128 add_months(int64_t timestamp, int64_t count)
{
    struct civil_date civil = calendar_civil(floor_divide(timestamp, MICROS_PER_DAY));
    int64_t months = (int64_t)civil.year * 12 + civil.month - 1 + count;
    int64_t year = floor_divide(months, 12);
    int month = (int)floor_remainder(months, 12) + 1;
    int day = MIN(civil.day, calendar_month_length(year, month));
    return timestamp_at(calendar_date(year, month, day),
                        floor_remainder(timestamp, MICROS_PER_DAY));
}

/* Months first, then days, then time. Each step must land in range. */
static bool shift(struct call *call, const struct value *arguments, size_t moment_at, int64_t sign,
                  int64_t *result)
{
    struct interval by = arguments[1 - moment_at].interval;
    *result = arguments[moment_at].integer;
    if (call->function->parameters[moment_at] == TYPE_DATE)
        TRY(date_to_timestamp(*result, result, call->error));
    if (!time_is_finite(*result))
        return true;
    if (by.months)
        TRY(timestamp_narrow(add_months(*result, sign * by.months), result, call->error));
    if (by.days)
        TRY(timestamp_narrow(timestamp_at(sign * by.days, *result), result, call->error));
    return timestamp_narrow(*result + (int128)sign * by.micros, result, call->error);
}

bool time_moment_plus_interval(struct call *call, const struct value *arguments,
                               struct value *result)
{
    return shift(call, arguments, 0, 1, &result->integer);
}

bool time_interval_plus_moment(struct call *call, const struct value *arguments,
                               struct value *result)
{
    return shift(call, arguments, 1, 1, &result->integer);
}

bool time_moment_minus_interval(struct call *call, const struct value *arguments,
                                struct value *result)
{
    return shift(call, arguments, 0, -1, &result->integer);
}

bool time_timestamp_minus_timestamp(struct call *call, const struct value *arguments,
                                    struct value *result)
{
    int64_t micros;
    if (!time_is_finite(arguments[0].integer) || !time_is_finite(arguments[1].integer))
        return FAIL(call->error, ERROR_DATA, "cannot subtract infinite timestamps");
    if (__builtin_sub_overflow(arguments[0].integer, arguments[1].integer, &micros))
        return FAIL(call->error, ERROR_DATA, "interval out of range");
    result->interval =
        (struct interval){micros % MICROS_PER_DAY, (int32_t)(micros / MICROS_PER_DAY), 0};
    return true;
}

/* Subtracts field by field. A borrowed month is as long as the earlier timestamp's. */
bool time_age(struct call *call, const struct value *arguments, struct value *result)
{
    int64_t earlier = MIN(arguments[0].integer, arguments[1].integer);
    int64_t later = MAX(arguments[0].integer, arguments[1].integer);
    if (!time_is_finite(earlier) || !time_is_finite(later))
        return FAIL(call->error, ERROR_DATA, "timestamp out of range");
    struct civil_date from = calendar_civil(floor_divide(earlier, MICROS_PER_DAY));
    struct civil_date to = calendar_civil(floor_divide(later, MICROS_PER_DAY));
    struct interval age = {
        .micros = floor_remainder(later, MICROS_PER_DAY) - floor_remainder(earlier, MICROS_PER_DAY),
        .days = to.day - from.day,
        .months = (to.year - from.year) * 12 + to.month - from.month,
    };
    if (age.micros < 0) {
        age.micros += MICROS_PER_DAY;
        age.days--;
    }
    if (age.days < 0) {
        age.days += calendar_month_length(from.year, from.month);
        age.months--;
    }
    int sign = arguments[0].integer == later ? 1 : -1;
    return interval_add((struct interval){0}, sign, age, &result->interval, call->error);
}

bool time_interval_plus_interval(struct call *call, const struct value *arguments,
                                 struct value *result)
{
    return interval_add(arguments[0].interval, 1, arguments[1].interval, &result->interval,
                        call->error);
}

bool time_interval_minus_interval(struct call *call, const struct value *arguments,
                                  struct value *result)
{
    return interval_add(arguments[0].interval, -1, arguments[1].interval, &result->interval,
                        call->error);
}

bool time_minus_interval(struct call *call, const struct value *arguments, struct value *result)
{
    return interval_add((struct interval){0}, -1, arguments[0].interval, &result->interval,
                        call->error);
}

bool time_interval_times_factor(struct call *call, const struct value *arguments,
                                struct value *result)
{
    return interval_multiply(arguments[0].interval, arguments[1].real, &result->interval,
                             call->error);
}

bool time_factor_times_interval(struct call *call, const struct value *arguments,
                                struct value *result)
{
    return interval_multiply(arguments[1].interval, arguments[0].real, &result->interval,
                             call->error);
}

bool time_interval_over_divisor(struct call *call, const struct value *arguments,
                                struct value *result)
{
    return interval_divide(arguments[0].interval, arguments[1].real, &result->interval,
                           call->error);
}

/* These three add fields up and divide them again, which also gives them one sign. */

bool time_justify_hours(struct call *call, const struct value *arguments, struct value *result)
{
    struct interval interval = arguments[0].interval;
    int128 micros = (int128)interval.days * MICROS_PER_DAY + interval.micros;
    return interval_narrow(interval.months, (int64_t)(micros / MICROS_PER_DAY),
                           micros % MICROS_PER_DAY, &result->interval, call->error);
}

bool time_justify_days(struct call *call, const struct value *arguments, struct value *result)
{
    struct interval interval = arguments[0].interval;
    int64_t days = (int64_t)interval.months * 30 + interval.days;
    return interval_narrow(days / 30, days % 30, interval.micros, &result->interval, call->error);
}

bool time_justify_interval(struct call *call, const struct value *arguments, struct value *result)
{
    int128 micros = interval_span(arguments[0].interval);
    int64_t days = (int64_t)(micros / MICROS_PER_DAY);
    return interval_narrow(days / 30, days % 30, micros % MICROS_PER_DAY, &result->interval,
                           call->error);
}
