/* to_char for timestamps and intervals. */
#include "sql/functions/formatting.h"
#include "value/datetime.h"
#include "value/numeric.h"

#include <stdlib.h>

#define LONGEST_NAME 9  /* September, Wednesday */
#define LONGEST_ROMAN 4 /* VIII */

/* The value in fields. An interval's are counts, and may be zero or negative. */
struct fields {
    enum type_id type;
    struct civil_date civil;
    struct clock_time time;
    int64_t date;
};

static struct fields fields_of(enum type_id type, const struct value *value)
{
    if (type != TYPE_INTERVAL) {
        int64_t date = floor_divide(value->integer, MICROS_PER_DAY);
        return (struct fields){type, calendar_civil(date),
                               clock_time_of(floor_remainder(value->integer, MICROS_PER_DAY)),
                               date};
    }
    struct interval interval = value->interval;
    int64_t months = (int64_t)interval.months - 1;
    return (struct fields){
        type,
        {interval.months / 12, interval.months % 12, interval.days},
        clock_time_of(interval.micros),
        calendar_date(floor_divide(months, 12), (int)floor_remainder(months, 12) + 1,
                      interval.days),
    };
}

static int64_t year_shown(const struct fields *fields, int year)
{
    return fields->type == TYPE_INTERVAL ? year : calendar_year_of_era(year);
}

static int64_t last_digits(int64_t year, int digits)
{
    return digits < 4 ? year % (int64_t)numeric_powers_of_ten[digits] : year;
}

static int64_t day_of_year(const struct fields *fields)
{
    struct civil_date civil = fields->civil;
    if (fields->type == TYPE_INTERVAL)
        return ((int64_t)civil.year * 12 + civil.month) * 30 + civil.day;
    return fields->date + 1 - calendar_date(civil.year, 1, 1);
}

static int64_t century(const struct fields *fields)
{
    int year = fields->civil.year;
    return fields->type == TYPE_INTERVAL ? year / 100 : floor_divide(year - 1, 100) + (year > 0);
}

static int64_t number_for(const struct template_item *item, const struct fields *fields)
{
    struct clock_time time = fields->time;
    switch (item->pattern) {
    case TIME_HOUR_12:
        return time.hour % 12 ? time.hour % 12 : 12;
    case TIME_HOUR_24:
        return time.hour;
    case TIME_MINUTE:
        return time.minute;
    case TIME_SECOND:
        return time.second;
    case TIME_MILLISECOND:
    case TIME_MICROSECOND:
    case TIME_FRACTION:
        return time.micros / (int)numeric_powers_of_ten[6 - item->digits];
    case TIME_SECOND_OF_DAY:
        return (time.hour * 60 + time.minute) * 60 + time.second;
    case TIME_YEAR:
    case TIME_YEAR_WITH_COMMA:
        return last_digits(year_shown(fields, fields->civil.year), item->digits);
    case TIME_MONTH:
        return fields->civil.month;
    case TIME_WEEK_OF_YEAR:
        return (day_of_year(fields) - 1) / 7 + 1;
    case TIME_WEEK_OF_MONTH:
        return ((int64_t)fields->civil.day - 1) / 7 + 1;
    case TIME_DAY_OF_YEAR:
        return day_of_year(fields);
    case TIME_DAY:
        return fields->civil.day;
    case TIME_WEEKDAY:
        return calendar_weekday(fields->date) + 1;
    case TIME_ISO_YEAR:
        return last_digits(year_shown(fields, calendar_iso_week(fields->date).year), item->digits);
    case TIME_ISO_WEEK:
        return calendar_iso_week(fields->date).week;
    case TIME_ISO_DAY_OF_YEAR:
        return fields->date + 1 - calendar_iso_year_start(calendar_iso_week(fields->date).year);
    case TIME_ISO_WEEKDAY:
        return calendar_iso_weekday(fields->date);
    case TIME_CENTURY:
        return century(fields);
    case TIME_QUARTER:
        return (fields->civil.month - 1) / 3 + 1;
    default:
        assert(item->pattern == TIME_JULIAN);
        return fields->date - DATE_FIRST;
    }
}

/* How many digits to write at least. In a few fields, a minus sign takes the place of one. */
static int least_digits(const struct template_item *item, const struct fields *fields,
                        int64_t number)
{
    switch (item->pattern) {
    case TIME_HOUR_12: /* room is kept for a sign even when -12 is written as 12 */
        return item->is_compact ? 1 : item->digits + (fields->time.hour < 0 && number > 0);
    case TIME_MILLISECOND:
    case TIME_MICROSECOND:
    case TIME_FRACTION:
        return item->digits - (number < 0);
    case TIME_SECOND_OF_DAY:
        return 1;
    case TIME_WEEK_OF_YEAR:
    case TIME_DAY_OF_YEAR:
    case TIME_DAY:
        return item->is_compact ? 1 : item->digits - (number < 0);
    default:
        return item->is_compact ? 1 : item->digits;
    }
}

static void put_number(struct buffer *out, const struct template_item *item,
                       const struct fields *fields)
{
    int64_t number = number_for(item, fields);
    char digits[20];
    size_t first = sizeof digits;
    int64_t rest = llabs(number);
    for (int wanted = MAX(least_digits(item, fields, number), 1); rest > 0 || wanted > 0;
         wanted--) {
        digits[--first] = (char)('0' + rest % 10);
        rest /= 10;
    }
    struct slice text = {digits + first, sizeof digits - first};
    if (item->pattern == TIME_YEAR_WITH_COMMA) {
        buffer_printf(out, "%d,%03d", (int)(number / 1000), (int)(number % 1000));
    } else {
        if (number < 0)
            buffer_put_byte(out, '-');
        buffer_put_slice(out, text);
    }
    if (item->is_ordinal)
        template_put_ordinal(out, text, item->ordinal_case);
}

static void put_padded(struct buffer *out, const struct template_item *item, const char *word,
                       size_t width)
{
    template_put_word(out, slice_of(word), item->letter_case);
    for (size_t size = strlen(word); size < width && !item->is_compact; size++)
        buffer_put_byte(out, ' ');
}

static void put_name(struct buffer *out, const struct template_item *item, const char *name)
{
    if (item->pattern == TIME_MONTH_SHORT || item->pattern == TIME_WEEKDAY_SHORT)
        template_put_word(out, (struct slice){name, 3}, item->letter_case);
    else
        put_padded(out, item, name, item->is_translated ? 0 : LONGEST_NAME);
}

/* Two letters, with dots if the keyword has them. */
static void put_initials(struct buffer *out, const struct template_item *item, const char *letters)
{
    const char dotted[] = {letters[0], '.', letters[1], '.', '\0'};
    put_padded(out, item, item->text.size > 2 ? dotted : letters, 0);
}

static void put_roman_month(struct buffer *out, const struct template_item *item,
                            struct civil_date civil)
{
    /* An interval counts backwards from December if it is negative, and whole years end in it. */
    int month = civil.month < 0 ? 13 + civil.month : civil.month;
    if (civil.month == 0 && civil.year != 0)
        month = civil.year > 0 ? 12 : 1;
    if (month)
        put_padded(out, item, template_roman_months[month - 1], LONGEST_ROMAN);
}

static void put_item(struct buffer *out, const struct template_item *item,
                     const struct fields *fields)
{
    switch (item->pattern) {
    case PATTERN_LITERAL:
        buffer_put_slice(out, item->text);
        break;
    case TIME_EXACT:
        break;
    case TIME_MERIDIEM:
        put_initials(out, item, fields->time.hour % 24 >= 12 ? "PM" : "AM");
        break;
    case TIME_ERA:
        put_initials(out, item, fields->civil.year > 0 ? "AD" : "BC");
        break;
    case TIME_MONTH_NAME:
    case TIME_MONTH_SHORT:
        put_name(out, item, calendar_month_names[fields->civil.month - 1]);
        break;
    case TIME_WEEKDAY_NAME:
    case TIME_WEEKDAY_SHORT:
        put_name(out, item, calendar_weekday_names[calendar_weekday(fields->date)]);
        break;
    case TIME_MONTH_ROMAN:
        put_roman_month(out, item, fields->civil);
        break;
    case TIME_ZONE_NAME:
        put_padded(out, item, fields->type == TYPE_TIMESTAMPTZ ? "UTC" : "", 0);
        break;
    case TIME_ZONE_OFFSET:
    case TIME_ZONE_HOUR:
        buffer_put_string(out,
                          item->pattern == TIME_ZONE_OFFSET && item->is_compact ? "+0" : "+00");
        break;
    case TIME_ZONE_MINUTE:
        buffer_put_string(out, "00");
        break;
    default:
        if (item->pattern != TIME_QUARTER || fields->civil.month != 0)
            put_number(out, item, fields);
    }
}

static bool needs_a_date(int pattern)
{
    return pattern == TIME_ERA || pattern == TIME_MONTH_NAME || pattern == TIME_MONTH_SHORT ||
           pattern == TIME_WEEKDAY || pattern == TIME_ISO_WEEKDAY || pattern >= TIME_WEEKDAY_NAME;
}

bool formatting_write_time(struct call *call, const struct value *arguments, struct value *result)
{
    enum type_id type = call->function->parameters[0];
    if (arguments[1].bytes.size == 0 ||
        (type != TYPE_INTERVAL && !time_is_finite(arguments[0].integer))) {
        *result = VALUE_NULL;
        return true;
    }
    struct format_template *format = template_for_time(call, arguments[1].bytes);
    TRY(format);
    struct fields fields = fields_of(type, &arguments[0]);
    for (size_t i = 0; i < format->count; i++) {
        if (type == TYPE_INTERVAL && needs_a_date(format->items[i].pattern))
            return FAIL(call->error, ERROR_DATA,
                        "invalid format specification for an interval value");
        put_item(&format->out, &format->items[i], &fields);
    }
    return template_finish(call, format, result);
}
