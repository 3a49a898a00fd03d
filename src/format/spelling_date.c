#include "format/bytes.h"
#include "format/spelling.h"
#include "value/datetime.h"

#include <stdio.h>

/* One of a date's three parts. */
struct date_part {
    int number;
    size_t digits; /* zero for the name of a month */
};

struct written_date {
    struct date_part parts[3];
    char separator;    /* after the first part */
    struct slice time; /* all that follows */
};

static size_t leading_letters(struct slice text)
{
    size_t count = 0;
    while (count < text.size && ascii_is_letter(text.data[count]))
        count++;
    return count;
}

static bool take_month_name(struct slice *rest, struct date_part *part)
{
    size_t size = leading_letters(*rest);
    for (size_t i = 0; size >= 3 && i < COUNT_OF(calendar_month_names); i++) {
        if (strncasecmp(rest->data, calendar_month_names[i], size) == 0) {
            *part = (struct date_part){.number = (int)i + 1};
            *rest = text_after(*rest, size);
            return true;
        }
    }
    return false;
}

static bool take_part(struct slice *rest, struct date_part *part)
{
    *part = (struct date_part){.digits = text_leading_digits(*rest)};
    if (part->digits == 0)
        return take_month_name(rest, part);
    if (part->digits == 3 || part->digits > 4)
        return false;
    for (size_t i = 0; i < part->digits; i++)
        part->number = part->number * 10 + (rest->data[i] - '0');
    *rest = text_after(*rest, part->digits);

    struct slice suffix = {rest->data, leading_letters(*rest)};
    if (text_is_word(suffix, "st") || text_is_word(suffix, "nd") || text_is_word(suffix, "rd") ||
        text_is_word(suffix, "th"))
        *rest = text_after(*rest, suffix.size);
    return true;
}

static bool split_date(struct slice text, struct written_date *date)
{
    if (text.size > SPELLING_MAX_BYTES)
        return false;
    for (size_t i = 0; i < 3; i++) {
        while (i > 0 && text.size && strchr("/-., ", text.data[0]))
            text = text_after(text, 1);
        TRY(take_part(&text, &date->parts[i]));
        if (i == 0)
            date->separator = text.size ? text.data[0] : '\0';
    }
    date->time = text.size && text.data[0] == ',' ? text_after(text, 1) : text;
    return date->time.size == 0 || strchr(" TtZz+-", date->time.data[0]);
}

static bool is_short(struct date_part part)
{
    return part.digits == 1 || part.digits == 2;
}

/* The order that the parts allow whatever the file's habit is, or DATE_ORDER_OPEN. */
static enum date_order evident_order(const struct written_date *date)
{
    if (date->parts[0].digits == 4)
        return DATE_ORDER_YMD;
    if (date->parts[0].digits == 0)
        return DATE_ORDER_MDY;
    return date->parts[1].digits == 0 ? DATE_ORDER_DMY : DATE_ORDER_OPEN;
}

static bool arrange(const struct written_date *date, enum date_order order,
                    struct civil_date *civil)
{
    struct date_part year = date->parts[order == DATE_ORDER_YMD ? 0 : 2];
    struct date_part month = date->parts[order == DATE_ORDER_MDY ? 0 : 1];
    struct date_part day = date->parts[order == DATE_ORDER_YMD ? 2 : order == DATE_ORDER_MDY];
    *civil = (struct civil_date){year.number, month.number, day.number};
    /* A short year is the one nearest to 2020, as in PostgreSQL. */
    if (year.digits == 2)
        civil->year += year.number < 70 ? 2000 : 1900;
    int64_t days;
    return year.digits >= 2 && is_short(day) &&
           date_from_civil(civil->year, civil->month, civil->day, &days);
}

struct clue spelling_date_clue(struct slice text)
{
    struct written_date date;
    if (!split_date(text, &date) || evident_order(&date))
        return (struct clue){0};
    struct civil_date civil;
    bool by_day = arrange(&date, DATE_ORDER_DMY, &civil);
    bool by_month = arrange(&date, DATE_ORDER_MDY, &civil);
    /* 26-03-04 is as likely to start with the year as to end with it. */
    if (date.separator == '-' && is_short(date.parts[2]) && arrange(&date, DATE_ORDER_YMD, &civil))
        return (struct clue){.question = QUESTION_DATE_ORDER};
    if (by_day != by_month)
        return (struct clue){QUESTION_DATE_ORDER, by_day ? DATE_ORDER_DMY : DATE_ORDER_MDY, false};
    if (!by_day || date.parts[0].number == date.parts[1].number)
        return (struct clue){0};
    /* Those who write dates with points put the day first. */
    return (struct clue){QUESTION_DATE_ORDER, date.separator == '.' ? DATE_ORDER_DMY : 0, true};
}

bool spelling_looks_like_date(struct slice text, struct slice *time)
{
    struct written_date date;
    TRY(split_date(text, &date));
    *time = date.time;
    return evident_order(&date) || date.separator == '/' ||
           (date.parts[2].digits == 4 && date.separator != ' ');
}

static bool starts_like_iso(struct slice text)
{
    return text_leading_digits(text) == 4 && text.size >= 10 && text.data[4] == '-' &&
           text.data[7] == '-';
}

/* PostgreSQL would read the Unix time 1767221101 as the first of November 176722. */
static bool is_count(struct slice text)
{
    size_t digits = text_take_digits(&text).size;
    return digits > 4 && digits != sizeof "yyyymmdd" - 1 && (text.size == 0 || text.data[0] == '.');
}

bool spelling_parse_date(struct type type, struct slice text, enum date_order order,
                         struct zone_cache *zones, struct value *value, struct error *error)
{
    if (type.id == TYPE_TIMESTAMP)
        type.id = TYPE_TIMESTAMPTZ;
    if (is_count(text))
        return FAIL(error, ERROR_DATA, "a count of days or seconds belongs in a numeric column");
    struct written_date date;
    if (starts_like_iso(text) || !split_date(text, &date))
        return datetime_parse_cached(type, text, zones, value, error);

    struct civil_date civil;
    enum date_order evident = evident_order(&date);
    if (!arrange(&date, evident ? evident : order ? order : DATE_ORDER_DMY, &civil)) {
        static const char *const names[] = {"", "dmy", "mdy", "ymd"};
        if (evident || !order)
            return FAIL(error, ERROR_DATA, "the calendar has no such day");
        return FAIL(error, ERROR_DATA, "this file is read with date_order = '%s'", names[order]);
    }
    char iso[sizeof "yyyy-mm-dd" + SPELLING_MAX_BYTES];
    int size = snprintf(iso, sizeof iso, "%04d-%02d-%02d%.*s", civil.year, civil.month, civil.day,
                        SLICE_ARGS(date.time));
    return datetime_parse_cached(type, (struct slice){iso, (size_t)size}, zones, value, error);
}
