/* The units that intervals are written in, and that date_trunc and extract take. */
#pragma once

#include "base/core.h"

enum time_unit {
    UNIT_NONE,
    /* Lengths of time, shortest first. */
    UNIT_MICROSECOND,
    UNIT_MILLISECOND,
    UNIT_SECOND,
    UNIT_MINUTE,
    UNIT_HOUR,
    UNIT_DAY,
    UNIT_WEEK,
    UNIT_MONTH,
    UNIT_QUARTER,
    UNIT_YEAR,
    UNIT_DECADE,
    UNIT_CENTURY,
    UNIT_MILLENNIUM,
    /* The rest can only be extracted. */
    UNIT_ZONE,
    UNIT_ZONE_HOUR,
    UNIT_ZONE_MINUTE,
    UNIT_WEEKDAY,
    UNIT_ISO_WEEKDAY,
    UNIT_DAY_OF_YEAR,
    UNIT_ISO_YEAR,
    UNIT_JULIAN,
    UNIT_EPOCH,
};

/* Takes every spelling that PostgreSQL does, in either case. UNIT_NONE if it is no unit. */
enum time_unit time_unit_find(struct slice name);

/* The length of a unit up to UNIT_WEEK. */
int64_t time_unit_micros(enum time_unit unit);
/* The length of a unit from UNIT_MONTH to UNIT_MILLENNIUM. */
int time_unit_months(enum time_unit unit);
