/* Conversions into the date and time types: from ISO 8601 text, and from one another. */
#include "value/datetime.h"

#include "value/time_input.h"

#include <math.h>

#define ISO_DATE_SIZE (sizeof "2000-01-01" - 1)
#define ISO_SECONDS_SIZE (sizeof "2000-01-01T00:00:00" - 1)

static const int32_t powers_of_ten[] = {1,      10,      100,      1000,      10000,
                                        100000, 1000000, 10000000, 100000000, 1000000000};

bool date_from_civil(int year, int month, int day, int64_t *date)
{
    if (!calendar_has_day(year, month, day))
        return false;
    *date = calendar_date(year, month, day);
    return date_in_range(*date);
}

bool date_to_timestamp(int64_t date, int64_t *timestamp, struct error *error)
{
    if (time_is_finite(date) && date >= TIMESTAMP_END_DATE)
        return FAIL(error, ERROR_DATA, "date out of range for timestamp");
    *timestamp = time_is_finite(date) ? date * MICROS_PER_DAY : date;
    return true;
}

/* Rounds to a number of digits after the second, halves away from zero. */
static int128 round_micros(int64_t micros, struct type type)
{
    if (!type.has_scale || type.scale >= 6)
        return micros;
    int64_t step = powers_of_ten[6 - MAX(type.scale, 0)];
    int64_t rest = micros % step;
    return (int128)(micros - rest) + 2 * rest / step * step;
}

static bool apply_modifiers(struct type type, struct value *value, struct error *error)
{
    if (type.id == TYPE_INTERVAL) {
        value->interval = interval_truncate(value->interval, interval_last_field(type));
        return interval_narrow(value->interval.months, value->interval.days,
                               round_micros(value->interval.micros, type), &value->interval, error);
    }
    if (type.has_scale && type.id != TYPE_DATE && time_is_finite(value->integer))
        value->integer = (int64_t)round_micros(value->integer, type);
    return true;
}

bool datetime_cast(enum type_id from, struct type to, const struct value *value,
                   struct value *result, struct error *error)
{
    *result = *value;
    if (from == TYPE_DATE && to.id != TYPE_DATE)
        return date_to_timestamp(result->integer, &result->integer, error);
    if (from != TYPE_DATE && to.id == TYPE_DATE && time_is_finite(result->integer))
        result->integer = floor_divide(result->integer, MICROS_PER_DAY);
    return apply_modifiers(to, result, error);
}

/* Reads eight bytes of the form "12:34:56" at once, with any one separator. */
static inline bool read_three_pairs(const char *text, char separator, int pairs[3])
{
    const uint64_t separators = UINT64_C(0x0000010000010000);
    const uint64_t digits = UINT64_C(0x0101000101000101);
    uint64_t word = load_u64(text) ^ (digits * '0' + separators * (uint8_t)separator);
    /* Now a digit is a byte below 10, which stays below 16 when 6 is added, and a separator 0. */
    if ((word | (word + digits * 6)) & (digits * 0xf0 + separators * 0xff))
        return false;
    word = word * 10 + (word >> 8);
    pairs[0] = (uint8_t)word;
    pairs[1] = (uint8_t)(word >> 24);
    pairs[2] = (uint8_t)(word >> 48);
    return true;
}

/* Two digits, or a number above 99. */
static inline int read_pair(const char *text)
{
    return ascii_is_digit(text[0]) && ascii_is_digit(text[1]) ? (text[0] - '0') * 10 + text[1] - '0'
                                                              : 100;
}

static inline bool read_iso_date(const char *text, int64_t *date)
{
    int century = read_pair(text);
    int pairs[3];
    if (century > 99 || !read_three_pairs(text + 2, '-', pairs))
        return false;
    int year = century * 100 + pairs[0];
    if (year == 0 || !calendar_has_day(year, pairs[1], pairs[2]))
        return false;
    *date = calendar_date(year, pairs[1], pairs[2]);
    return true;
}

/* Up to nine digits. Those past the sixth are rounded in floating point, as PostgreSQL does. */
static inline int64_t read_iso_fraction(const char **next, const char *end)
{
    int64_t number = 0;
    int digits = 0;
    for (; *next < end && digits < 9 && ascii_is_digit(**next); ++*next, digits++)
        number = number * 10 + (**next - '0');
    if (digits <= 6)
        return number * powers_of_ten[6 - digits];
    return (int64_t)rint((double)number / powers_of_ten[digits] * 1e6);
}

/* Nothing, "Z", " UTC", "+01", "+0100" or "+01:00". */
static inline bool read_iso_offset(const char *text, size_t size, int *seconds_east)
{
    *seconds_east = 0;
    if (size <= 1)
        return size == 0 || text[0] == 'Z';
    if (size == 4)
        return same_bytes(text, " UTC", size);
    bool has_minutes = size == 5 || (size == 6 && text[3] == ':');
    if ((text[0] != '+' && text[0] != '-') || (size != 3 && !has_minutes))
        return false;
    int hours = read_pair(text + 1);
    int minutes = has_minutes ? read_pair(text + size - 2) : 0;
    *seconds_east = (hours * 60 + minutes) * (text[0] == '-' ? -60 : 60);
    return hours <= OFFSET_MAX_HOURS && minutes < 60;
}

/* The hot path. Whatever it declines, valid or not, goes to the general reader. */
static inline bool read_iso(enum type_id type, struct slice text, int64_t *result)
{
    int64_t date;
    if (text.size < ISO_DATE_SIZE || !read_iso_date(text.data, &date))
        return false;
    if (text.size == ISO_DATE_SIZE) {
        *result = type == TYPE_DATE ? date : date * MICROS_PER_DAY;
        return true;
    }
    int clock[3];
    char separator = text.data[ISO_DATE_SIZE];
    if (text.size < ISO_SECONDS_SIZE || (separator != 'T' && separator != ' ') ||
        !read_three_pairs(text.data + ISO_DATE_SIZE + 1, ':', clock) || clock[0] > 23 ||
        clock[1] > 59 || clock[2] > 59)
        return false;

    const char *next = text.data + ISO_SECONDS_SIZE;
    const char *end = text.data + text.size;
    int64_t micros = 0;
    if (next < end && *next == '.') {
        next++;
        micros = read_iso_fraction(&next, end);
    }
    int seconds_east;
    if (!read_iso_offset(next, (size_t)(end - next), &seconds_east))
        return false;
    int seconds = (clock[0] * 60 + clock[1]) * 60 + clock[2];
    if (type == TYPE_TIMESTAMPTZ)
        seconds -= seconds_east;
    *result =
        type == TYPE_DATE ? date : date * MICROS_PER_DAY + seconds * MICROS_PER_SECOND + micros;
    return true;
}

static bool read_general(struct type type, struct slice text, struct zone_cache *zones,
                         struct value *result, struct error *error)
{
    if (type.id == TYPE_INTERVAL)
        return interval_read(text, type, &result->interval, error);
    struct zone_cache for_this_text = {0};
    bool done = moment_read(text, type.id, zones ? zones : &for_this_text, &result->integer, error);
    zone_cache_free(&for_this_text);
    return done;
}

bool datetime_parse_cached(struct type type, struct slice text, struct zone_cache *zones,
                           struct value *result, struct error *error)
{
    *result = (struct value){0};
    if (LIKELY(type.id != TYPE_INTERVAL && read_iso(type.id, text, &result->integer)))
        return !type.has_scale || apply_modifiers(type, result, error);
    return read_general(type, text, zones, result, error) && apply_modifiers(type, result, error);
}

bool datetime_parse(struct type type, struct slice text, struct value *result, struct error *error)
{
    return datetime_parse_cached(type, text, NULL, result, error);
}
