#include "value/interval.h"

#include <math.h>

static bool out_of_range(struct error *error)
{
    return FAIL(error, ERROR_DATA, "interval out of range");
}

const char *interval_fields_name(int fields)
{
    enum {
        YEAR = INTERVAL_FIELD_YEAR,
        MONTH = INTERVAL_FIELD_MONTH,
        DAY = INTERVAL_FIELD_DAY,
        HOUR = INTERVAL_FIELD_HOUR,
        MINUTE = INTERVAL_FIELD_MINUTE,
        SECOND = INTERVAL_FIELD_SECOND
    };
    static const struct {
        int fields;
        const char *name;
    } ranges[] = {
        {YEAR, "year"},
        {MONTH, "month"},
        {DAY, "day"},
        {HOUR, "hour"},
        {MINUTE, "minute"},
        {SECOND, "second"},
        {YEAR | MONTH, "year to month"},
        {DAY | HOUR, "day to hour"},
        {DAY | HOUR | MINUTE, "day to minute"},
        {DAY | HOUR | MINUTE | SECOND, "day to second"},
        {HOUR | MINUTE, "hour to minute"},
        {HOUR | MINUTE | SECOND, "hour to second"},
        {MINUTE | SECOND, "minute to second"},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (ranges[i].fields == fields)
            return ranges[i].name;
    }
    return NULL;
}

enum time_unit interval_last_field(struct type type)
{
    if (type.limit == 0 || type.limit & INTERVAL_FIELD_SECOND)
        return UNIT_MICROSECOND;
    if (type.limit & INTERVAL_FIELD_MINUTE)
        return UNIT_MINUTE;
    if (type.limit & INTERVAL_FIELD_HOUR)
        return UNIT_HOUR;
    if (type.limit & INTERVAL_FIELD_DAY)
        return UNIT_DAY;
    return type.limit & INTERVAL_FIELD_MONTH ? UNIT_MONTH : UNIT_YEAR;
}

bool interval_narrow(int64_t months, int64_t days, int128 micros, struct interval *result,
                     struct error *error)
{
    *result = (struct interval){(int64_t)micros, (int32_t)days, (int32_t)months};
    return (result->months == months && result->days == days && result->micros == micros) ||
           out_of_range(error);
}

bool interval_add(struct interval a, int sign, struct interval b, struct interval *result,
                  struct error *error)
{
    return interval_narrow(a.months + (int64_t)sign * b.months, a.days + (int64_t)sign * b.days,
                           a.micros + (int128)sign * b.micros, result, error);
}

static double round_to_millionths(double number)
{
    return rint(number * 1e6) / 1e6;
}

/* A fraction of a month becomes days, and a fraction of a day becomes time. The roundings, and the
 * order of the sums, decide the last microsecond. */
static bool spill_fractions(double months, double days, double micros, struct interval *result,
                            struct error *error)
{
    if (!(months >= INT32_MIN && months <= INT32_MAX && days >= INT32_MIN && days <= INT32_MAX))
        return out_of_range(error);
    double spilled_days = round_to_millionths((months - trunc(months)) * 30);
    double seconds = round_to_millionths((days - trunc(days) + spilled_days - trunc(spilled_days)) *
                                         SECONDS_PER_DAY);
    double carried_days = trunc(seconds / SECONDS_PER_DAY);
    micros = rint(micros + (seconds - carried_days * SECONDS_PER_DAY) * 1e6);
    if (!(micros >= -0x1p63 && micros < 0x1p63))
        return out_of_range(error);
    return interval_narrow((int64_t)months,
                           (int64_t)days + (int64_t)spilled_days + (int64_t)carried_days,
                           (int64_t)micros, result, error);
}

bool interval_multiply(struct interval interval, double factor, struct interval *result,
                       struct error *error)
{
    return spill_fractions(interval.months * factor, interval.days * factor,
                           (double)interval.micros * factor, result, error);
}

bool interval_divide(struct interval interval, double divisor, struct interval *result,
                     struct error *error)
{
    if (divisor == 0)
        return FAIL_DIVISION_BY_ZERO(error);
    return spill_fractions(interval.months / divisor, interval.days / divisor,
                           (double)interval.micros / divisor, result, error);
}

struct interval interval_truncate(struct interval interval, enum time_unit unit)
{
    if (unit >= UNIT_MONTH)
        return (struct interval){.months =
                                     interval.months - interval.months % time_unit_months(unit)};
    interval.micros -=
        unit == UNIT_DAY ? interval.micros : interval.micros % time_unit_micros(unit);
    return interval;
}
