/* The table of date and time functions, and the cache that their calls keep. The session's zone is
 * always UTC, so timestamp and timestamptz mostly share their code. */
#include "sql/functions/time.h"

#include "value/time_scan.h"

#include <stdlib.h>

static void free_cache(void *cache)
{
    zone_cache_free(&((struct time_cache *)cache)->zones);
    free(cache);
}

static struct time_cache *cache_of(struct call *call)
{
    if (!call->cache && (call->cache = calloc(1, sizeof(struct time_cache))))
        call->free_cache = free_cache;
    if (!call->cache)
        error_set(call->error, ERROR_MEMORY, "out of memory");
    return call->cache;
}

bool time_call_refuse_unit(struct call *call, struct slice name, const char *what)
{
    struct excerpt shown = excerpt_of(name);
    for (char *letter = shown.text; *letter; letter++)
        *letter = ascii_lower(*letter);
    enum type_id type = call->function->parameters[1];
    if (type == TYPE_DATE && call->function->result == TYPE_DOUBLE)
        type = TYPE_TIMESTAMP; /* date_part has made it one */
    return FAIL(call->error, ERROR_DATA, "unit \"%s\" not %s for type %s", shown.text, what,
                type_name(type));
}

bool time_call_find_unit(struct call *call, struct slice name, enum time_unit *unit)
{
    struct time_cache *cache = cache_of(call);
    TRY(cache);
    if (!(*unit = time_unit_find(name)))
        return time_call_refuse_unit(call, name, "recognized");
    if (name.size <= sizeof cache->unit_name) {
        cache->unit = *unit;
        cache->unit_name_size = name.size;
        memcpy(cache->unit_name, name.data, name.size);
    }
    return true;
}

const struct zone *time_call_zone(struct call *call, struct slice name)
{
    struct time_cache *cache = cache_of(call);
    return cache ? zone_find(&cache->zones, name, call->error) : NULL;
}

static bool is_finite(struct call *call, const struct value *arguments, struct value *result)
{
    result->integer =
        call->function->parameters[0] == TYPE_INTERVAL || time_is_finite(arguments[0].integer);
    return true;
}

#define FIVE_INTEGERS TYPE_INTEGER, TYPE_INTEGER, TYPE_INTEGER, TYPE_INTEGER, TYPE_INTEGER

const struct function time_functions[] = {
    {"+", time_date_plus_days, TYPE_DATE, {TYPE_DATE, TYPE_INTEGER}, 0},
    {"+", time_days_plus_date, TYPE_DATE, {TYPE_INTEGER, TYPE_DATE}, 0},
    {"-", time_date_minus_days, TYPE_DATE, {TYPE_DATE, TYPE_INTEGER}, 0},
    {"-", time_date_minus_date, TYPE_INTEGER, {TYPE_DATE, TYPE_DATE}, 0},
    {"+", time_moment_plus_interval, TYPE_TIMESTAMP, {TYPE_DATE, TYPE_INTERVAL}, 0},
    {"+", time_moment_plus_interval, TYPE_TIMESTAMP, {TYPE_TIMESTAMP, TYPE_INTERVAL}, 0},
    {"+", time_moment_plus_interval, TYPE_TIMESTAMPTZ, {TYPE_TIMESTAMPTZ, TYPE_INTERVAL}, 0},
    {"+", time_interval_plus_moment, TYPE_TIMESTAMP, {TYPE_INTERVAL, TYPE_DATE}, 0},
    {"+", time_interval_plus_moment, TYPE_TIMESTAMP, {TYPE_INTERVAL, TYPE_TIMESTAMP}, 0},
    {"+", time_interval_plus_moment, TYPE_TIMESTAMPTZ, {TYPE_INTERVAL, TYPE_TIMESTAMPTZ}, 0},
    {"-", time_moment_minus_interval, TYPE_TIMESTAMP, {TYPE_DATE, TYPE_INTERVAL}, 0},
    {"-", time_moment_minus_interval, TYPE_TIMESTAMP, {TYPE_TIMESTAMP, TYPE_INTERVAL}, 0},
    {"-", time_moment_minus_interval, TYPE_TIMESTAMPTZ, {TYPE_TIMESTAMPTZ, TYPE_INTERVAL}, 0},
    {"-", time_timestamp_minus_timestamp, TYPE_INTERVAL, {TYPE_TIMESTAMP, TYPE_TIMESTAMP}, 0},
    {"-", time_timestamp_minus_timestamp, TYPE_INTERVAL, {TYPE_TIMESTAMPTZ, TYPE_TIMESTAMPTZ}, 0},
    {"age", time_age, TYPE_INTERVAL, {TYPE_TIMESTAMP, TYPE_TIMESTAMP}, 0},
    {"age", time_age, TYPE_INTERVAL, {TYPE_TIMESTAMPTZ, TYPE_TIMESTAMPTZ}, 0},

    {"+", time_interval_plus_interval, TYPE_INTERVAL, {TYPE_INTERVAL, TYPE_INTERVAL}, 0},
    {"-", time_interval_minus_interval, TYPE_INTERVAL, {TYPE_INTERVAL, TYPE_INTERVAL}, 0},
    {"-", time_minus_interval, TYPE_INTERVAL, {TYPE_INTERVAL}, 0},
    {"*", time_interval_times_factor, TYPE_INTERVAL, {TYPE_INTERVAL, TYPE_DOUBLE}, 0},
    {"*", time_factor_times_interval, TYPE_INTERVAL, {TYPE_DOUBLE, TYPE_INTERVAL}, 0},
    {"/", time_interval_over_divisor, TYPE_INTERVAL, {TYPE_INTERVAL, TYPE_DOUBLE}, 0},
    {"justify_hours", time_justify_hours, TYPE_INTERVAL, {TYPE_INTERVAL}, 0},
    {"justify_days", time_justify_days, TYPE_INTERVAL, {TYPE_INTERVAL}, 0},
    {"justify_interval", time_justify_interval, TYPE_INTERVAL, {TYPE_INTERVAL}, 0},

    {"date_trunc", time_truncate, TYPE_TIMESTAMP, {TYPE_TEXT, TYPE_TIMESTAMP}, 0},
    {"date_trunc", time_truncate, TYPE_TIMESTAMPTZ, {TYPE_TEXT, TYPE_TIMESTAMPTZ}, 0},
    {"date_trunc",
     time_truncate_in_zone,
     TYPE_TIMESTAMPTZ,
     {TYPE_TEXT, TYPE_TIMESTAMPTZ, TYPE_TEXT},
     0},
    {"date_trunc", time_truncate_interval, TYPE_INTERVAL, {TYPE_TEXT, TYPE_INTERVAL}, 0},
    {"date_bin", time_bin, TYPE_TIMESTAMP, {TYPE_INTERVAL, TYPE_TIMESTAMP, TYPE_TIMESTAMP}, 0},
    {"date_bin",
     time_bin,
     TYPE_TIMESTAMPTZ,
     {TYPE_INTERVAL, TYPE_TIMESTAMPTZ, TYPE_TIMESTAMPTZ},
     0},
    {"hop", time_hop, TYPE_TIMESTAMP, {TYPE_TIMESTAMP, TYPE_INTERVAL, TYPE_INTERVAL}, 0},
    {"hop", time_hop, TYPE_TIMESTAMPTZ, {TYPE_TIMESTAMPTZ, TYPE_INTERVAL, TYPE_INTERVAL}, 0},
    {"session", time_session, TYPE_TIMESTAMP, {TYPE_TIMESTAMP, TYPE_INTERVAL}, 0},
    {"session", time_session, TYPE_TIMESTAMPTZ, {TYPE_TIMESTAMPTZ, TYPE_INTERVAL}, 0},

    {"extract", time_extract, TYPE_NUMERIC, {TYPE_TEXT, TYPE_DATE}, 0},
    {"extract", time_extract, TYPE_NUMERIC, {TYPE_TEXT, TYPE_TIMESTAMP}, 0},
    {"extract", time_extract, TYPE_NUMERIC, {TYPE_TEXT, TYPE_TIMESTAMPTZ}, 0},
    {"extract", time_extract_from_interval, TYPE_NUMERIC, {TYPE_TEXT, TYPE_INTERVAL}, 0},
    {"date_part", time_extract, TYPE_DOUBLE, {TYPE_TEXT, TYPE_DATE}, 0},
    {"date_part", time_extract, TYPE_DOUBLE, {TYPE_TEXT, TYPE_TIMESTAMP}, 0},
    {"date_part", time_extract, TYPE_DOUBLE, {TYPE_TEXT, TYPE_TIMESTAMPTZ}, 0},
    {"date_part", time_extract_from_interval, TYPE_DOUBLE, {TYPE_TEXT, TYPE_INTERVAL}, 0},
    {"isfinite", is_finite, TYPE_BOOLEAN, {TYPE_DATE}, 0},
    {"isfinite", is_finite, TYPE_BOOLEAN, {TYPE_TIMESTAMP}, 0},
    {"isfinite", is_finite, TYPE_BOOLEAN, {TYPE_TIMESTAMPTZ}, 0},
    {"isfinite", is_finite, TYPE_BOOLEAN, {TYPE_INTERVAL}, 0},

    {"timezone", time_at_zone, TYPE_TIMESTAMP, {TYPE_TEXT, TYPE_TIMESTAMPTZ}, 0},
    {"timezone", time_at_zone, TYPE_TIMESTAMPTZ, {TYPE_TEXT, TYPE_TIMESTAMP}, 0},
    {"timezone", time_at_offset, TYPE_TIMESTAMP, {TYPE_INTERVAL, TYPE_TIMESTAMPTZ}, 0},
    {"timezone", time_at_offset, TYPE_TIMESTAMPTZ, {TYPE_INTERVAL, TYPE_TIMESTAMP}, 0},
    {"to_timestamp", time_from_epoch, TYPE_TIMESTAMPTZ, {TYPE_DOUBLE}, 0},
    {"make_date", time_make_date, TYPE_DATE, {TYPE_INTEGER, TYPE_INTEGER, TYPE_INTEGER}, 0},
    {"make_timestamp", time_make_timestamp, TYPE_TIMESTAMP, {FIVE_INTEGERS, TYPE_DOUBLE}, 0},
    {"make_timestamptz", time_make_timestamp, TYPE_TIMESTAMPTZ, {FIVE_INTEGERS, TYPE_DOUBLE}, 0},
    {"make_timestamptz",
     time_make_timestamp,
     TYPE_TIMESTAMPTZ,
     {FIVE_INTEGERS, TYPE_DOUBLE, TYPE_TEXT},
     0},

    /* The binder fills in the parts that a call leaves out. */
    {"make_interval",
     time_make_interval,
     TYPE_INTERVAL,
     {FIVE_INTEGERS, TYPE_INTEGER, TYPE_DOUBLE},
     0},
    {0},
};
