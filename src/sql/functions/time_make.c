/* Dates and times made from numbers, or from the same time in another zone. */
#include "sql/functions/time.h"
#include "value/time_input.h"

#include <math.h>

/* From a year, month and day. Year -1 is 1 BC. */
static bool date_of(struct call *call, const struct value *fields, int64_t *date)
{
    int written_year = (int)fields[0].integer;
    struct civil_date civil = {written_year + (written_year < 0), (int)fields[1].integer,
                               (int)fields[2].integer};
    bool exists = written_year != 0 && calendar_has_day(civil.year, civil.month, civil.day);
    if (exists && date_from_civil(civil.year, civil.month, civil.day, date))
        return true;
    return FAIL(call->error, ERROR_DATA, "date %sout of range: %d-%02d-%02d",
                exists ? "" : "field value ", written_year, civil.month, civil.day);
}

/* From an hour, a minute and seconds. */
static bool time_of_day(struct call *call, const struct value *fields, int64_t *micros)
{
    int hour = (int)fields[0].integer;
    int minute = (int)fields[1].integer;
    double in_minute = rint(fields[2].real * 1e6);
    if (hour >= 0 && hour <= 24 && minute >= 0 && minute < 60 && in_minute >= 0 &&
        in_minute <= 60e6) {
        *micros = hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + (int64_t)in_minute;
        if (*micros <= MICROS_PER_DAY)
            return true;
    }
    return FAIL(call->error, ERROR_DATA, "time field value out of range: %d:%02d:%02g", hour,
                minute, fields[2].real);
}

bool time_make_date(struct call *call, const struct value *arguments, struct value *result)
{
    return date_of(call, arguments, &result->integer);
}

/* Unlike in AT TIME ZONE, a bare offset counts eastwards here. */
static bool local_to_utc(struct call *call, struct slice zone_name, int64_t local, int128 *utc)
{
    struct reader rest = reader_of(zone_name);
    int sign = scan_byte(&rest, '-') ? -1 : scan_byte(&rest, '+');
    int seconds_east;
    if (!sign && ascii_is_digit(scan_peek(&rest)))
        return FAIL(call->error, ERROR_DATA,
                    "invalid input syntax for type numeric time zone: \"%s\"",
                    excerpt_of(zone_name).text);
    switch (sign ? time_read_offset(scan_rest(&rest), sign, &seconds_east) : TIME_BAD_SYNTAX) {
    case TIME_GOOD:
        *utc = (int128)local - seconds_east * MICROS_PER_SECOND;
        return true;
    case TIME_BAD_OFFSET:
        return FAIL(call->error, ERROR_DATA, "numeric time zone \"%s\" out of range",
                    excerpt_of(zone_name).text);
    default:
        break;
    }
    const struct zone *zone = time_call_zone(call, zone_name);
    TRY(zone);
    *utc = zone_to_utc(zone, local);
    return true;
}

bool time_make_timestamp(struct call *call, const struct value *arguments, struct value *result)
{
    int64_t date;
    int64_t micros;
    TRY(date_of(call, arguments, &date) && time_of_day(call, arguments + 3, &micros) &&
        timestamp_narrow(timestamp_at(date, micros), &result->integer, call->error));
    if (call->argument_count == 6)
        return true;
    int128 utc;
    return local_to_utc(call, arguments[6].bytes, result->integer, &utc) &&
           timestamp_narrow(utc, &result->integer, call->error);
}

bool time_make_interval(struct call *call, const struct value *arguments, struct value *result)
{
    enum {
        YEARS,
        MONTHS,
        WEEKS,
        DAYS,
        HOURS,
        MINUTES,
        SECONDS
    };
    int64_t counts[SECONDS];
    for (size_t i = 0; i < SECONDS; i++)
        counts[i] = arguments[i].integer;
    double micros = rint(arguments[SECONDS].real * 1e6);
    if (!(fabs(micros) < 0x1p64))
        return FAIL(call->error, ERROR_DATA, "interval out of range");
    int128 minutes = counts[HOURS] * 60 + counts[MINUTES];
    return interval_narrow(counts[YEARS] * 12 + counts[MONTHS], counts[WEEKS] * 7 + counts[DAYS],
                           minutes * MICROS_PER_MINUTE + (int128)micros, &result->interval,
                           call->error);
}

bool time_from_epoch(struct call *call, const struct value *arguments, struct value *result)
{
    double seconds = arguments[0].real;
    if (isnan(seconds))
        return FAIL(call->error, ERROR_DATA, "timestamp cannot be NaN");
    if (isinf(seconds)) {
        result->integer = seconds < 0 ? INT64_MIN : INT64_MAX;
        return true;
    }
    double micros = rint((seconds + UNIX_TO_TIMESTAMP_SECONDS) * 1e6);
    if (fabs(micros) >= 0x1p63 || !timestamp_in_range((int64_t)micros))
        return FAIL(call->error, ERROR_DATA, "timestamp out of range: \"%g\"", seconds);
    result->integer = (int64_t)micros;
    return true;
}

static bool gives_local_time(const struct call *call)
{
    return call->function->result == TYPE_TIMESTAMP;
}

bool time_at_zone(struct call *call, const struct value *arguments, struct value *result)
{
    int64_t time = result->integer = arguments[1].integer;
    if (!time_is_finite(time))
        return true;
    const struct zone *zone = time_call_zone(call, arguments[0].bytes);
    TRY(zone);
    return timestamp_narrow(gives_local_time(call) ? zone_to_local(zone, time)
                                                   : zone_to_utc(zone, time),
                            &result->integer, call->error);
}

static bool refuse_offset(struct call *call, const struct value *offset)
{
    struct buffer text = {0};
    datetime_format(TYPE_INTERVAL, offset, &text);
    error_set(call->error, ERROR_DATA, "interval time zone \"%s\" must not include months or days",
              excerpt_of(buffer_slice(&text)).text);
    buffer_free(&text);
    return false;
}

bool time_at_offset(struct call *call, const struct value *arguments, struct value *result)
{
    struct interval offset = arguments[0].interval;
    int64_t time = result->integer = arguments[1].integer;
    if (!time_is_finite(time))
        return true;
    if (offset.months || offset.days)
        return refuse_offset(call, &arguments[0]);
    int128 east = offset.micros - offset.micros % MICROS_PER_SECOND;
    return timestamp_narrow(gives_local_time(call) ? time + east : time - east, &result->integer,
                            call->error);
}
