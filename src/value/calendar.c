#include "value/calendar.h"

const char *const calendar_month_names[12] = {
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December",
};

const char *const calendar_weekday_names[7] = {
    "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",
};

/* The inverse of calendar_date. Counting in quarter days makes centuries, and the years within
 * one, all equally long. */
struct civil_date calendar_civil(int64_t date)
{
    const int64_t cycles_back = INT64_C(1) << 24;
    uint64_t quarters = 4 * (uint64_t)(date - 31 - 29 + 146097 * cycles_back) + 3;
    int64_t centuries = (int64_t)(quarters / 146097) - 4 * cycles_back;
    unsigned in_century = (unsigned)(quarters % 146097) | 3;
    unsigned since_march = in_century % 1461 / 4;
    unsigned months = (5 * since_march + 2) / 153;
    return (struct civil_date){
        .year = (int)(2000 + 100 * centuries + in_century / 1461 + (months >= 10)),
        .month = (int)(months >= 10 ? months - 9 : months + 3),
        .day = (int)(since_march - (153 * months + 2) / 5 + 1),
    };
}

struct iso_week calendar_iso_week(int64_t date)
{
    /* A week belongs to the year of its Thursday. */
    int64_t thursday = date + 4 - calendar_iso_weekday(date);
    int year = calendar_civil(thursday).year;
    return (struct iso_week){year, (int)((thursday - calendar_date(year, 1, 1)) / 7 + 1)};
}

int64_t calendar_iso_year_start(int64_t year)
{
    int64_t in_first_week = calendar_date(year, 1, 4);
    return in_first_week + 1 - calendar_iso_weekday(in_first_week);
}
