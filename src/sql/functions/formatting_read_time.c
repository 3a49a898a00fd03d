/* to_timestamp and to_date with a template. The text is first read into fields, and the fields are
 * then put together. A field that is 0 counts as not given. */
#include "sql/functions/formatting.h"
#include "value/datetime.h"
#include "value/numeric.h"
#include "value/time_input.h"

enum calendar_kind {
    CALENDAR_OPEN,
    CALENDAR_GREGORIAN,
    CALENDAR_ISO
};

struct reading {
    struct slice whole;
    struct reader text;
    bool is_exact; /* after FX, spaces count */
    /* Spaces and separators that were skipped beyond what the template asked for. */
    int surplus;
    /* By pattern. Patterns that mean the same share the field of one of them. */
    int fields[TIME_PATTERN_COUNT];
    enum calendar_kind calendar;
    int year_digits, fraction_digits, zone_sign;
    bool on_12_hour_clock;
    struct error *error;
};

static int field_of(int pattern)
{
    static const uint8_t shared[TIME_PATTERN_COUNT] = {
        [TIME_HOUR_12] = TIME_HOUR_24,
        [TIME_FRACTION] = TIME_MICROSECOND,
        [TIME_YEAR_WITH_COMMA] = TIME_YEAR,
        [TIME_ISO_YEAR] = TIME_YEAR,
        [TIME_MONTH_NAME] = TIME_MONTH,
        [TIME_MONTH_SHORT] = TIME_MONTH,
        [TIME_MONTH_ROMAN] = TIME_MONTH,
        [TIME_ISO_WEEK] = TIME_WEEK_OF_YEAR,
        [TIME_ISO_DAY_OF_YEAR] = TIME_DAY_OF_YEAR,
        [TIME_ISO_WEEKDAY] = TIME_WEEKDAY,
        [TIME_WEEKDAY_NAME] = TIME_WEEKDAY,
        [TIME_WEEKDAY_SHORT] = TIME_WEEKDAY,
    };
    return shared[pattern] ? shared[pattern] : pattern;
}

static bool set_field(struct reading *reading, const struct template_item *item, int128 number)
{
    int *field = &reading->fields[field_of(item->pattern)];
    if (number != (int)number)
        return FAIL(reading->error, ERROR_DATA,
                    "value for \"%.*s\" in source string is out of range", SLICE_ARGS(item->text));
    if (*field && *field != number && item->pattern != TIME_QUARTER)
        return FAIL(reading->error, ERROR_DATA,
                    "conflicting values for \"%.*s\" field in formatting string",
                    SLICE_ARGS(item->text));
    *field = (int)number;
    return true;
}

static bool refuse_value(struct reading *reading, const struct template_item *item,
                         struct slice value)
{
    return FAIL(reading->error, ERROR_DATA, "invalid value \"%s\" for \"%.*s\"",
                excerpt_of(value).text, SLICE_ARGS(item->text));
}

static bool scan_signed(struct reader *text, int128 *number)
{
    bool negative = scan_byte(text, '-');
    if (!negative)
        scan_byte(text, '+');
    bool has_digits = ascii_is_digit(scan_peek(text));
    *number = scan_digits(text) * (negative ? -1 : 1);
    return has_digits;
}

/* A number that touches the next one has a fixed width. The items end with a zeroed one. */
static bool has_fixed_width(const struct template_item *item)
{
    const struct template_item *next = item + 1;
    return !item->is_compact && !item->is_ordinal && next->text.size > 0 &&
           (next->digits > 0 || ascii_is_digit(next->text.data[0]));
}

static bool scan_number(struct reading *reading, const struct template_item *item, int128 *number)
{
    size_t width = item->pattern == TIME_ZONE_HOUR ? 2 : (size_t)item->digits;
    scan_while(&reading->text, ascii_is_space);
    struct slice field = {reading->text.next, MIN(width, reader_left(&reading->text))};
    if (!has_fixed_width(item))
        return scan_signed(&reading->text, number) || refuse_value(reading, item, field);
    if (field.size < width)
        return FAIL(reading->error, ERROR_DATA,
                    "source string too short for \"%.*s\" formatting field",
                    SLICE_ARGS(item->text));
    struct reader digits = reader_of(reader_slice(&reading->text, width));
    return (scan_signed(&digits, number) && reader_finished(&digits)) ||
           refuse_value(reading, item, field);
}

/* The year nearest to 2020 that ends in these digits. */
static int128 complete_year(int128 year)
{
    if (year < 100)
        return year + (year < 70 ? 2000 : 1900);
    return year + (year < 520 ? 2000 : 1000);
}

static bool read_number(struct reading *reading, const struct template_item *item)
{
    const char *start = reading->text.next;
    int128 number;
    TRY(scan_number(reading, item, &number));
    ptrdiff_t size = reading->text.next - start;
    int field = field_of(item->pattern);
    if (field == TIME_YEAR) {
        reading->year_digits = item->digits;
        if (item->digits < 4 && size < 4)
            number = complete_year(number);
    } else if (field == TIME_MILLISECOND || field == TIME_MICROSECOND) {
        /* These are digits after a point, so 3 is 300 milliseconds. */
        number *= numeric_powers_of_ten[MAX((field == TIME_MILLISECOND ? 3 : 6) - size, 0)];
    } else if (item->pattern == TIME_ISO_WEEKDAY) {
        number = number >= 7 ? 1 : number + 1;
    }
    return set_field(reading, item, number);
}

static bool read_year_with_comma(struct reading *reading, const struct template_item *item)
{
    struct reader *text = &reading->text;
    int128 thousands;
    scan_while(text, ascii_is_space);
    bool has_comma = scan_signed(text, &thousands) && scan_byte(text, ',');
    struct reader digits = reader_of((struct slice){text->next, MIN(reader_left(text), 3)});
    if (!has_comma || !ascii_is_digit(scan_peek(&digits)))
        return FAIL(reading->error, ERROR_DATA, "invalid input string for \"Y,YYY\"");
    int128 year = thousands * 1000 + scan_digits(&digits);
    text->next = digits.next;
    reading->year_digits = 4;
    return set_field(reading, item, year);
}

static bool is_in_word(int c)
{
    return c && !ascii_is_space(c);
}

/* Sets the field to `first` plus the index of the longest word that is next. Only the first
 * `most` letters of each count. */
static bool read_word(struct reading *reading, const struct template_item *item,
                      const char *const *words, int count, size_t most, int first)
{
    int found = -1;
    struct reader after = reading->text;
    for (int i = 0; i < count; i++) {
        struct reader rest = reading->text;
        if (scan_word(&rest, (struct slice){words[i], strnlen(words[i], most)}) &&
            rest.next > after.next) {
            found = i;
            after = rest;
        }
    }
    if (found < 0)
        return refuse_value(reading, item, scan_while(&after, is_in_word));
    reading->text = after;
    return set_field(reading, item, first + found);
}

static void read_zone_sign(struct reading *reading)
{
    char next = scan_peek(&reading->text);
    if (next == '+' || next == '-' || next == ' ') {
        reading->zone_sign = reader_byte(&reading->text) == '-' ? -1 : 1;
        return;
    }
    /* The sign may have been taken for a separator. */
    reading->zone_sign = reading->surplus > 0 && reading->text.next[-1] == '-' ? -1 : 1;
}

static bool read_field(struct reading *reading, const struct template_item *item)
{
    static const char *const meridiems[][2] = {{"AM", "PM"}, {"A.M.", "P.M."}};
    static const char *const eras[][2] = {{"AD", "BC"}, {"A.D.", "B.C."}};
    const size_t whole = sizeof "Wednesday";
    bool is_dotted = item->text.size > 2;
    switch (item->pattern) {
    case TIME_EXACT:
        reading->is_exact = true;
        return true;
    case TIME_MERIDIEM:
        reading->on_12_hour_clock = true;
        return read_word(reading, item, meridiems[is_dotted], 2, whole, 0);
    case TIME_ERA:
        return read_word(reading, item, eras[is_dotted], 2, whole, 0);
    case TIME_MONTH_NAME:
        return read_word(reading, item, calendar_month_names, 12, whole, 1);
    case TIME_MONTH_SHORT:
        return read_word(reading, item, calendar_month_names, 12, 3, 1);
    case TIME_MONTH_ROMAN:
        return read_word(reading, item, template_roman_months, 12, whole, 1);
    case TIME_WEEKDAY_NAME:
        return read_word(reading, item, calendar_weekday_names, 7, whole, 1);
    case TIME_WEEKDAY_SHORT:
        return read_word(reading, item, calendar_weekday_names, 7, 3, 1);
    case TIME_YEAR_WITH_COMMA:
        return read_year_with_comma(reading, item);
    case TIME_ZONE_NAME:
    case TIME_ZONE_OFFSET:
        return FAIL(reading->error, ERROR_DATA,
                    "formatting field \"%.*s\" is only supported in to_char",
                    SLICE_ARGS(item->text));
    case TIME_ZONE_HOUR:
        read_zone_sign(reading);
        break;
    case TIME_HOUR_12:
        reading->on_12_hour_clock = true;
        break;
    case TIME_FRACTION:
        reading->fraction_digits = item->digits;
        break;
    default:
        break;
    }
    return read_number(reading, item);
}

static bool choose_calendar(struct reading *reading, int pattern)
{
    if (pattern < TIME_YEAR || pattern > TIME_ISO_WEEKDAY)
        return true;
    enum calendar_kind calendar = pattern >= TIME_ISO_YEAR ? CALENDAR_ISO : CALENDAR_GREGORIAN;
    if (reading->calendar && reading->calendar != calendar)
        return FAIL(reading->error, ERROR_DATA, "invalid combination of date conventions");
    reading->calendar = calendar;
    return true;
}

static void skip_spaces(struct reading *reading)
{
    if (!reading->is_exact)
        reading->surplus += (int)scan_while(&reading->text, ascii_is_space).size;
}

static bool is_separator(int c)
{
    return ascii_is_space(c) || is_punctuation(c);
}

/* A separator matches any other, or none. Other text matches any character. */
static void read_literal(struct reading *reading, const struct template_item *item)
{
    bool matches_nothing = !item->is_quoted && is_separator(item->text.data[0])
                               ? !is_separator(scan_peek(&reading->text))
                               : reading->surplus > 0;
    if (matches_nothing && !reading->is_exact)
        reading->surplus--;
    else
        template_scan_character(&reading->text);
}

static bool read_fields(struct reading *reading, const struct format_template *format)
{
    for (size_t i = 0; i < format->count && !reader_finished(&reading->text); i++) {
        const struct template_item *item = &format->items[i];
        if (item->pattern != TIME_EXACT && (item->pattern != PATTERN_LITERAL || i == 0))
            skip_spaces(reading);
        if (item->pattern == PATTERN_LITERAL) {
            read_literal(reading, item);
            continue;
        }
        TRY(choose_calendar(reading, item->pattern) && read_field(reading, item));
        for (int letter = 0; item->is_ordinal && item->digits && letter < 2; letter++)
            template_scan_character(&reading->text);
        reading->surplus = 0;
        skip_spaces(reading);
    }
    return true;
}

/* Putting the fields together */

static bool refuse_field(const struct reading *reading)
{
    return FAIL(reading->error, ERROR_DATA, "date/time field value out of range: \"%s\"",
                excerpt_of(reading->whole).text);
}

static int64_t year_of(const struct reading *reading)
{
    int64_t sign = reading->fields[TIME_ERA] ? -1 : 1;
    int64_t year = reading->fields[TIME_YEAR];
    int64_t century = sign * reading->fields[TIME_CENTURY];
    if (!century || (year && reading->year_digits > 2))
        return sign * year + (sign * year < 0);
    if (!year)
        return century > 0 ? century * 100 - 99 : century * 100 + 1;
    int64_t in_century = year % 100 ? year % 100 : 100;
    return century > 0 ? (century - 1) * 100 + in_century : (century + 1) * 100 - in_century + 1;
}

/* Gives the month and the day, unless they were given as something other than 1. */
static bool apply_day_of_year(const struct reading *reading, int64_t day, struct civil_date *civil)
{
    if (civil->year == 0 && !reading->fields[TIME_ERA])
        return FAIL(reading->error, ERROR_DATA,
                    "cannot calculate day of year without year information");
    if (reading->calendar == CALENDAR_ISO) {
        *civil = calendar_civil(calendar_iso_year_start(civil->year) + day - 1);
        return true;
    }
    if (day < 1 || day > 365 + calendar_is_leap(civil->year))
        return refuse_field(reading);
    struct civil_date found = calendar_civil(calendar_date(civil->year, 1, day));
    if (civil->month <= 1)
        civil->month = found.month;
    if (civil->day <= 1)
        civil->day = found.day;
    return true;
}

static bool date_of(const struct reading *reading, int64_t *date)
{
    const int *fields = reading->fields;
    int64_t year = year_of(reading);
    int64_t week = fields[TIME_WEEK_OF_YEAR];
    int64_t day_of_year = fields[TIME_DAY_OF_YEAR];
    int64_t day =
        fields[TIME_WEEK_OF_MONTH] ? (int64_t)fields[TIME_WEEK_OF_MONTH] * 7 - 6 : fields[TIME_DAY];
    if (year != (int)year || day != (int)day)
        return refuse_field(reading);

    struct civil_date civil = {(int)year, 1, 1};
    if (fields[TIME_JULIAN])
        civil = calendar_civil(DATE_FIRST + fields[TIME_JULIAN]);
    if (week && reading->calendar == CALENDAR_ISO) {
        int64_t weekday = fields[TIME_WEEKDAY];
        int64_t since_monday = weekday > 1 ? weekday - 2 : (weekday ? 6 : 0);
        civil = calendar_civil(calendar_iso_year_start(civil.year) + (week - 1) * 7 + since_monday);
    } else if (week) {
        day_of_year = week * 7 - 6;
    }
    if (day)
        civil.day = (int)day;
    if (fields[TIME_MONTH])
        civil.month = fields[TIME_MONTH];
    if (day_of_year && (civil.month <= 1 || civil.day <= 1))
        TRY(apply_day_of_year(reading, day_of_year, &civil));

    /* Without a year, PostgreSQL lets a day run over into the next month. */
    bool has_year = fields[TIME_YEAR] || fields[TIME_CENTURY] || fields[TIME_JULIAN];
    if (!calendar_has_day(civil.year, civil.month, has_year ? civil.day : 1) || civil.day < 1 ||
        civil.day > 31)
        return refuse_field(reading);
    *date = calendar_date(civil.year, civil.month, civil.day);
    return true;
}

static bool time_of(const struct reading *reading, int64_t *micros)
{
    const int *fields = reading->fields;
    struct clock_time time = clock_time_of(fields[TIME_SECOND_OF_DAY] * MICROS_PER_SECOND);
    if (fields[TIME_HOUR_24])
        time.hour = fields[TIME_HOUR_24];
    if (fields[TIME_MINUTE])
        time.minute = fields[TIME_MINUTE];
    if (fields[TIME_SECOND])
        time.second = fields[TIME_SECOND];
    if (reading->on_12_hour_clock) {
        if (time.hour < 1 || time.hour > 12)
            return FAIL(reading->error, ERROR_DATA, "hour \"%d\" is invalid for the 12-hour clock",
                        (int)time.hour);
        time.hour = time.hour % 12 + 12 * fields[TIME_MERIDIEM];
    }
    int64_t fraction = (int64_t)fields[TIME_MILLISECOND] * 1000 + fields[TIME_MICROSECOND];
    if (time.hour < 0 || time.hour > 23 || time.minute < 0 || time.minute > 59 || time.second < 0 ||
        time.second > 59 || fraction < 0 || fraction >= MICROS_PER_SECOND)
        return refuse_field(reading);
    *micros = (int64_t)clock_time_micros(time) + fraction;
    return true;
}

static bool offset_of(const struct reading *reading, int64_t *micros_east)
{
    int hours = reading->fields[TIME_ZONE_HOUR];
    int minutes = reading->fields[TIME_ZONE_MINUTE];
    if (hours < 0 || hours > OFFSET_MAX_HOURS || minutes < 0 || minutes > 59)
        return FAIL(reading->error, ERROR_DATA, "time zone displacement out of range: \"%s\"",
                    excerpt_of(reading->whole).text);
    *micros_east = reading->zone_sign * (hours * MICROS_PER_HOUR + minutes * MICROS_PER_MINUTE);
    return true;
}

bool formatting_read_time(struct call *call, const struct value *arguments, struct value *result)
{
    const struct format_template *format = template_for_time(call, arguments[1].bytes);
    struct reading reading = {.whole = arguments[0].bytes,
                              .text = reader_of(arguments[0].bytes),
                              .zone_sign = 1,
                              .error = call->error};
    int64_t date = 0;
    int64_t micros = 0;
    int64_t micros_east;
    TRY(format && read_fields(&reading, format) && time_of(&reading, &micros) &&
        date_of(&reading, &date) && offset_of(&reading, &micros_east));
    if (call->function->result == TYPE_DATE) {
        result->integer = date;
        return date_in_range(date) || FAIL(call->error, ERROR_DATA, "date out of range: \"%s\"",
                                           excerpt_of(reading.whole).text);
    }
    struct type type = {TYPE_TIMESTAMPTZ, .scale = (int16_t)reading.fraction_digits,
                        .has_scale = reading.fraction_digits > 0};
    return timestamp_narrow(timestamp_at(date, micros - micros_east), &result->integer,
                            call->error) &&
           datetime_cast(TYPE_TIMESTAMPTZ, type, result, result, call->error);
}
