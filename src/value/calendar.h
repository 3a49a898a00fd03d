/* The Gregorian calendar, run backwards without end. Year 0 is 1 BC, and day 0 is 2000-01-01. */
#pragma once

#include "base/error.h"

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_MINUTE (60 * MICROS_PER_SECOND)
#define MICROS_PER_HOUR (3600 * MICROS_PER_SECOND)
#define MICROS_PER_DAY (86400 * MICROS_PER_SECOND)
#define SECONDS_PER_DAY 86400

/* From 1970, where clocks start, to 2000, where timestamps do. */
#define UNIX_TO_TIMESTAMP_SECONDS INT64_C(-946684800)
#define UNIX_TO_TIMESTAMP_MICROS (UNIX_TO_TIMESTAMP_SECONDS * MICROS_PER_SECOND)

#define DATE_FIRST INT64_C(-2451545)          /* 4714-11-24 BC, which is Julian day 0 */
#define DATE_END INT64_C(2145031949)          /* 5874898-01-01 */
#define TIMESTAMP_END_DATE INT64_C(106751983) /* 294277-01-01 */

/* Both for dates and for timestamps. */
static inline bool time_is_finite(int64_t time)
{
    return time != INT64_MIN && time != INT64_MAX;
}

static inline bool date_in_range(int64_t date)
{
    return date >= DATE_FIRST && date < DATE_END;
}

static inline bool timestamp_in_range(int128 micros)
{
    return micros >= DATE_FIRST * MICROS_PER_DAY && micros < TIMESTAMP_END_DATE * MICROS_PER_DAY;
}

/* Sums are made in 128 bits, where they cannot overflow, and come back through this. */
MUST_CHECK static inline bool timestamp_narrow(int128 micros, int64_t *timestamp,
                                               struct error *error)
{
    *timestamp = (int64_t)micros;
    return LIKELY(timestamp_in_range(micros)) || FAIL(error, ERROR_DATA, "timestamp out of range");
}

static inline int128 timestamp_at(int64_t date, int64_t micros_of_day)
{
    return (int128)date * MICROS_PER_DAY + micros_of_day;
}

/* These two round towards the past. The divisor is positive. */
static inline int64_t floor_divide(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

static inline int64_t floor_remainder(int64_t number, int64_t divisor)
{
    int64_t remainder = number % divisor;
    return remainder < 0 ? remainder + divisor : remainder;
}

struct civil_date {
    int year, month, day;
};

/* A time of day, or the time part of an interval. Every field has the sign of the whole. */
struct clock_time {
    int64_t hour;
    int minute, second, micros;
};

static inline struct clock_time clock_time_of(int64_t micros)
{
    return (struct clock_time){micros / MICROS_PER_HOUR, (int)(micros / MICROS_PER_MINUTE % 60),
                               (int)(micros / MICROS_PER_SECOND % 60),
                               (int)(micros % MICROS_PER_SECOND)};
}

static inline int128 clock_time_micros(struct clock_time time)
{
    return (((int128)time.hour * 60 + time.minute) * 60 + time.second) * MICROS_PER_SECOND +
           time.micros;
}

static inline bool calendar_is_leap(int64_t year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static inline int calendar_month_length(int64_t year, int month)
{
    static const uint8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return lengths[month - 1] + (month == 2 && calendar_is_leap(year));
}

static inline bool calendar_has_day(int64_t year, int month, int day)
{
    return month >= 1 && month <= 12 && day >= 1 && day <= calendar_month_length(year, month);
}

/* Counts in years that start in March, so that a leap day is the last of its year. The month is
 * from 1 to 12; the day may run past the month's end. */
static inline int64_t calendar_date(int64_t year, int month, int64_t day)
{
    const int64_t cycles_back = INT64_C(1) << 24; /* keeps the year positive, to divide it fast */
    uint64_t years = (uint64_t)(year - 2000 + 400 * cycles_back - (month <= 2));
    unsigned months = (unsigned)(month <= 2 ? month + 9 : month - 3);
    uint64_t days = years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5;
    return (int64_t)days - 146097 * cycles_back + 31 + 29 + day - 1;
}

struct civil_date calendar_civil(int64_t date);

/* 0 is Sunday. */
static inline int calendar_weekday(int64_t date)
{
    return (int)floor_remainder(date + 6, 7);
}

/* 1 is Monday and 7 is Sunday. */
static inline int calendar_iso_weekday(int64_t date)
{
    return (int)floor_remainder(date + 5, 7) + 1;
}

struct iso_week {
    int year, week;
};
struct iso_week calendar_iso_week(int64_t date);
/* The Monday of a year's first ISO week. */
int64_t calendar_iso_year_start(int64_t year);

/* The year as it is written: positive, with or without BC. */
static inline int calendar_year_of_era(int year)
{
    return year > 0 ? year : 1 - year;
}

/* In English, with a capital. January and Sunday come first. */
extern const char *const calendar_month_names[12];
extern const char *const calendar_weekday_names[7];
