/* Dates and timestamps in PostgreSQL's ISO style, and intervals in its `postgres` style. */
#include "value/datetime.h"

#include <inttypes.h>
#include <stdlib.h>

/* With zeros in front, up to `width` digits. */
static void put_number(struct buffer *out, uint64_t number, int width)
{
    char digits[20];
    size_t first = sizeof digits;
    for (; number > 0 || width > 0; number /= 10, width--)
        digits[--first] = (char)('0' + number % 10);
    buffer_append(out, digits + first, sizeof digits - first);
}

/* Without its sign. */
static void put_clock(struct buffer *out, int64_t micros)
{
    struct clock_time time = clock_time_of(micros);
    put_number(out, (uint64_t)llabs(time.hour), 2);
    buffer_put_byte(out, ':');
    put_number(out, (uint64_t)abs(time.minute), 2);
    buffer_put_byte(out, ':');
    put_number(out, (uint64_t)abs(time.second), 2);
    if (time.micros == 0)
        return;
    int width = 6;
    for (; time.micros % 10 == 0; time.micros /= 10)
        width--;
    buffer_put_byte(out, '.');
    put_number(out, (uint64_t)abs(time.micros), width);
}

static void put_moment(struct buffer *out, enum type_id type, int64_t moment, char before_clock,
                       const char *utc)
{
    if (!time_is_finite(moment)) {
        buffer_put_string(out, moment < 0 ? "-infinity" : "infinity");
        return;
    }
    struct civil_date civil =
        calendar_civil(type == TYPE_DATE ? moment : floor_divide(moment, MICROS_PER_DAY));
    put_number(out, (uint64_t)calendar_year_of_era(civil.year), 4);
    buffer_put_byte(out, '-');
    put_number(out, (uint64_t)civil.month, 2);
    buffer_put_byte(out, '-');
    put_number(out, (uint64_t)civil.day, 2);
    if (type != TYPE_DATE) {
        buffer_put_byte(out, before_clock);
        put_clock(out, floor_remainder(moment, MICROS_PER_DAY));
    }
    if (type == TYPE_TIMESTAMPTZ)
        buffer_put_string(out, utc);
    if (civil.year <= 0)
        buffer_put_string(out, " BC");
}

/* What goes between two parts of an interval. A positive part after a negative one shows its sign.
 */
static const char *joint(int64_t previous, int64_t next)
{
    if (previous == 0)
        return "";
    return previous < 0 && next > 0 ? " +" : " ";
}

static void put_interval(struct buffer *out, struct interval interval)
{
    static const char *const units[] = {"year", "mon", "day"};
    const int32_t parts[] = {interval.months / 12, interval.months % 12, interval.days};
    int32_t previous = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i] == 0)
            continue;
        buffer_printf(out, "%s%" PRId32 " %s%s", joint(previous, parts[i]), parts[i], units[i],
                      parts[i] == 1 ? "" : "s");
        previous = parts[i];
    }
    if (previous != 0 && interval.micros == 0)
        return;
    buffer_put_string(out, joint(previous, interval.micros));
    if (interval.micros < 0)
        buffer_put_byte(out, '-');
    put_clock(out, interval.micros);
}

void datetime_format(enum type_id type, const struct value *value, struct buffer *out)
{
    if (type == TYPE_INTERVAL)
        put_interval(out, value->interval);
    else
        put_moment(out, type, value->integer, ' ', "+00");
}

void datetime_format_json(enum type_id type, const struct value *value, struct buffer *out)
{
    if (type == TYPE_INTERVAL)
        put_interval(out, value->interval);
    else
        put_moment(out, type, value->integer, 'T', "+00:00");
}
