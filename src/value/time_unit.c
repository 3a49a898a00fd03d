#include "value/time_unit.h"

#include "value/calendar.h"
#include "value/time_scan.h"

/* PostgreSQL looks at no more of a name than this. */
#define SIGNIFICANT_LETTERS 10

static const char *const spellings[] = {
    [UNIT_MICROSECOND] = "microsecon us usec usecs usecond useconds",
    [UNIT_MILLISECOND] = "millisecon ms msec msecs msecond mseconds",
    [UNIT_SECOND] = "second seconds s sec secs",
    [UNIT_MINUTE] = "minute minutes m min mins",
    [UNIT_HOUR] = "hour hours h hr hrs",
    [UNIT_DAY] = "day days d",
    [UNIT_WEEK] = "week weeks w",
    [UNIT_MONTH] = "month months mon mons",
    [UNIT_QUARTER] = "quarter qtr",
    [UNIT_YEAR] = "year years y yr yrs",
    [UNIT_DECADE] = "decade decades dec decs",
    [UNIT_CENTURY] = "century centuries c cent",
    [UNIT_MILLENNIUM] = "millennium millennia mil mils",
    [UNIT_ZONE] = "timezone",
    [UNIT_ZONE_HOUR] = "timezone_h",
    [UNIT_ZONE_MINUTE] = "timezone_m",
    [UNIT_WEEKDAY] = "dow",
    [UNIT_ISO_WEEKDAY] = "isodow",
    [UNIT_DAY_OF_YEAR] = "doy",
    [UNIT_ISO_YEAR] = "isoyear",
    [UNIT_JULIAN] = "julian j jd",
    [UNIT_EPOCH] = "epoch",
};

enum time_unit time_unit_find(struct slice name)
{
    name.size = MIN(name.size, SIGNIFICANT_LETTERS);
    for (size_t unit = UNIT_MICROSECOND; unit < COUNT_OF(spellings); unit++) {
        if (word_is_among(name, spellings[unit]))
            return (enum time_unit)unit;
    }
    return UNIT_NONE;
}

int64_t time_unit_micros(enum time_unit unit)
{
    static const int64_t lengths[] = {
        [UNIT_MICROSECOND] = 1,
        [UNIT_MILLISECOND] = 1000,
        [UNIT_SECOND] = MICROS_PER_SECOND,
        [UNIT_MINUTE] = MICROS_PER_MINUTE,
        [UNIT_HOUR] = MICROS_PER_HOUR,
        [UNIT_DAY] = MICROS_PER_DAY,
        [UNIT_WEEK] = 7 * MICROS_PER_DAY,
    };
    assert(unit >= UNIT_MICROSECOND && unit <= UNIT_WEEK);
    return lengths[unit];
}

int time_unit_months(enum time_unit unit)
{
    static const int lengths[] = {
        [UNIT_MONTH] = 1,    [UNIT_QUARTER] = 3,    [UNIT_YEAR] = 12,
        [UNIT_DECADE] = 120, [UNIT_CENTURY] = 1200, [UNIT_MILLENNIUM] = 12000,
    };
    assert(unit >= UNIT_MONTH && unit <= UNIT_MILLENNIUM);
    return lengths[unit];
}
