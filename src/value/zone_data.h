/* What a zone is made of, and its three sources. Times are seconds since 1970 in UTC. */
#pragma once

#include "value/zone.h"

/* A stretch of time with one offset. */
struct zone_period {
    int seconds_east;
    int64_t until; /* the first second after it, or INT64_MAX */
};

/* When clocks change each year. */
struct zone_change {
    enum {
        CHANGE_ON_WEEKDAY,       /* Mm.w.d: week 5 is the month's last */
        CHANGE_ON_DAY,           /* n: counted from 0 */
        CHANGE_ON_DAY_SANS_LEAP, /* Jn: counted from 1, skipping February 29 */
    } kind;
    int month, week, day;
    int local_seconds;
};

/* POSIX's TZ string. */
struct zone_rule {
    int standard_east, daylight_east;
    bool has_daylight;
    struct zone_change start, end;
};

MUST_CHECK bool zone_rule_parse(struct slice text, struct zone_rule *rule);
struct zone_period zone_rule_period(const struct zone_rule *rule, int64_t time);

struct zone_transition {
    int64_t time;
    int seconds_east;
    char abbreviation[12];
};

struct zone {
    /* In rising order, the first at INT64_MIN. The rule takes over from the last, if any. */
    struct zone_transition *transitions;
    size_t transition_count;
    struct zone_rule rule;
    /* Set when the zone stands for an abbreviation whose meaning has changed over the years. */
    const char *abbreviation;
};

/* Leaves the zone as it is, and `found` false, if the database has no such name. */
MUST_CHECK bool zone_file_load(struct slice name, struct arena *arena, struct zone *zone,
                               bool *found, struct error *error);

struct zone_abbreviation {
    const char *name;
    int minutes_east;
    const char *zone; /* if set, the offset is what the name meant there at the time */
};

/* NULL if there is none. */
const struct zone_abbreviation *zone_abbreviation_find(struct slice name);
