/* POSIX zone rules, such as CET-1CEST,M3.5.0,M10.5.0/3. Their offsets count westwards. */
#include "value/calendar.h"
#include "value/time_scan.h"
#include "value/zone_data.h"

#define MAX_HOURS (7 * 24 - 1)

/* For a rule that names a daylight time and gives no dates. */
static const char default_changes[] = ",M3.2.0,M11.1.0";

static bool scan_number(struct reader *text, int least, int most, int *number)
{
    if (!ascii_is_digit(scan_peek(text)))
        return false;
    int128 wide = scan_digits(text);
    *number = (int)wide;
    return wide >= least && wide <= most;
}

/* [+-]h[:m[:s]] */
static bool scan_seconds(struct reader *text, int *total)
{
    bool negative = scan_byte(text, '-');
    if (!negative)
        scan_byte(text, '+');
    int hours;
    int minutes = 0;
    int seconds = 0;
    TRY(scan_number(text, 0, MAX_HOURS, &hours));
    if (scan_byte(text, ':')) {
        TRY(scan_number(text, 0, 59, &minutes));
        TRY(!scan_byte(text, ':') || scan_number(text, 0, 60, &seconds));
    }
    *total = ((hours * 60 + minutes) * 60 + seconds) * (negative ? -1 : 1);
    return true;
}

static bool scan_offset(struct reader *text, int *seconds_east)
{
    TRY(scan_seconds(text, seconds_east));
    *seconds_east = -*seconds_east;
    return true;
}

static bool is_in_bare_name(int c)
{
    return c && !ascii_is_digit(c) && c != ',' && c != '-' && c != '+';
}

static bool is_in_quoted_name(int c)
{
    return c && c != '>';
}

static bool scan_name(struct reader *text, size_t least_size)
{
    if (scan_byte(text, '<'))
        return scan_while(text, is_in_quoted_name).size >= least_size && scan_byte(text, '>');
    return scan_while(text, is_in_bare_name).size >= least_size;
}

static bool scan_change(struct reader *text, struct zone_change *change)
{
    *change = (struct zone_change){.local_seconds = 2 * 3600};
    TRY(scan_byte(text, ','));
    if (scan_word(text, slice_of("M"))) {
        change->kind = CHANGE_ON_WEEKDAY;
        TRY(scan_number(text, 1, 12, &change->month) && scan_byte(text, '.') &&
            scan_number(text, 1, 5, &change->week) && scan_byte(text, '.') &&
            scan_number(text, 0, 6, &change->day));
    } else if (scan_word(text, slice_of("J"))) {
        change->kind = CHANGE_ON_DAY_SANS_LEAP;
        TRY(scan_number(text, 1, 365, &change->day));
    } else {
        change->kind = CHANGE_ON_DAY;
        TRY(scan_number(text, 0, 365, &change->day));
    }
    return !scan_byte(text, '/') || scan_seconds(text, &change->local_seconds);
}

bool zone_rule_parse(struct slice text, struct zone_rule *rule)
{
    struct reader rest = reader_of(text);
    *rule = (struct zone_rule){0};
    TRY(scan_peek(&rest) != ':' && scan_name(&rest, 0) && scan_offset(&rest, &rule->standard_east));
    if (reader_finished(&rest))
        return true;
    TRY(scan_name(&rest, 1));
    rule->has_daylight = true;
    rule->daylight_east = rule->standard_east + 3600;
    if (!reader_finished(&rest) && scan_peek(&rest) != ',')
        TRY(scan_offset(&rest, &rule->daylight_east));
    if (reader_finished(&rest))
        rest = reader_of(slice_of(default_changes));
    return scan_change(&rest, &rule->start) && scan_change(&rest, &rule->end) &&
           reader_finished(&rest);
}

static int64_t change_date(const struct zone_change *change, int year)
{
    if (change->kind == CHANGE_ON_DAY)
        return calendar_date(year, 1, change->day + 1);
    if (change->kind == CHANGE_ON_DAY_SANS_LEAP)
        return calendar_date(year, 1, change->day + (calendar_is_leap(year) && change->day >= 60));
    int64_t first = calendar_date(year, change->month, 1);
    int days = (change->day - calendar_weekday(first) + 7) % 7 + 7 * (change->week - 1);
    return first + (days < calendar_month_length(year, change->month) ? days : days - 7);
}

/* The first time after `time` that the change happens, on clocks with the given offset. */
static int64_t next_change(const struct zone_change *change, int seconds_east, int64_t time,
                           int year)
{
    for (year--;; year++) {
        int64_t at = change_date(change, year) * SECONDS_PER_DAY - UNIX_TO_TIMESTAMP_SECONDS +
                     change->local_seconds - seconds_east;
        if (at > time)
            return at;
    }
}

struct zone_period zone_rule_period(const struct zone_rule *rule, int64_t time)
{
    if (!rule->has_daylight)
        return (struct zone_period){rule->standard_east, INT64_MAX};
    int year = calendar_civil(floor_divide(time + UNIX_TO_TIMESTAMP_SECONDS, SECONDS_PER_DAY)).year;
    int64_t start = next_change(&rule->start, rule->standard_east, time, year);
    int64_t end = next_change(&rule->end, rule->daylight_east, time, year);
    /* Daylight time that ends just as it starts again lasts all year. */
    return end <= start ? (struct zone_period){rule->daylight_east, end}
                        : (struct zone_period){rule->standard_east, start};
}
