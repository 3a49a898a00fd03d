#include "value/zone.h"

#include "base/hash.h"
#include "value/calendar.h"
#include "value/time_scan.h"
#include "value/zone_data.h"

#define MAX_NAME_BYTES 255
#define CACHE_BUCKETS 256
/* More than the database has. A cache that gets this full starts again. */
#define CACHE_MAX_ZONES 1024

struct cached_zone {
    struct cached_zone *next;
    struct slice name;
    bool exists; /* unknown names are kept too, or each bad row would search the folders */
    struct zone zone;
};

void zone_cache_free(struct zone_cache *cache)
{
    arena_free(&cache->arena);
    *cache = (struct zone_cache){0};
}

static bool load(struct cached_zone *entry, struct arena *arena, struct error *error)
{
    struct zone *zone = &entry->zone;
    const struct zone_abbreviation *known = zone_abbreviation_find(entry->name);
    if (known && known->zone) {
        zone->abbreviation = known->name;
        return zone_file_load(slice_of(known->zone), arena, zone, &entry->exists, error);
    }
    if (known) {
        zone->rule.standard_east = known->minutes_east * 60;
        entry->exists = true;
        return true;
    }
    TRY(zone_file_load(entry->name, arena, zone, &entry->exists, error));
    entry->exists = entry->exists || zone_rule_parse(entry->name, &zone->rule);
    return true;
}

static bool look_up(struct zone_cache *cache, struct slice name, struct error *error)
{
    if (cache->count == CACHE_MAX_ZONES)
        zone_cache_free(cache);
    if (!cache->buckets &&
        !(cache->buckets = ARENA_NEW(&cache->arena, struct cached_zone *, CACHE_BUCKETS)))
        return FAIL_MEMORY(error);
    struct cached_zone **bucket = &cache->buckets[hash_bytes(name) % CACHE_BUCKETS];
    struct cached_zone *entry = *bucket;
    while (entry && !slice_equal(entry->name, name))
        entry = entry->next;
    if (!entry) {
        cache->count++;
        entry = ARENA_NEW(&cache->arena, struct cached_zone, 1);
        const char *copy = arena_copy(&cache->arena, name);
        if (!entry || !copy)
            return FAIL_MEMORY(error);
        *entry = (struct cached_zone){.next = *bucket, .name = {copy, name.size}};
        TRY(load(entry, &cache->arena, error));
        *bucket = entry;
    }
    cache->latest = entry;
    return true;
}

const struct zone *zone_find(struct zone_cache *cache, struct slice name, struct error *error)
{
    if (name.size <= MAX_NAME_BYTES) {
        bool is_latest = cache->latest && slice_equal(cache->latest->name, name);
        if (!is_latest && !look_up(cache, name, error))
            return NULL;
        if (cache->latest->exists)
            return &cache->latest->zone;
    }
    error_set(error, ERROR_DATA, "time zone \"%s\" not recognized", excerpt_of(name).text);
    error_set_hint(error, "use a name such as Europe/Paris; names come from the tzdata package");
    return NULL;
}

/* The last transition at or before a time. The zone has some. */
static size_t transition_before(const struct zone *zone, int64_t time)
{
    size_t low = 0;
    for (size_t count = zone->transition_count; count > 1; count -= count / 2) {
        if (zone->transitions[low + count / 2].time <= time)
            low += count / 2;
    }
    return low;
}

static struct zone_period period_at(const struct zone *zone, int64_t time)
{
    size_t count = zone->transition_count;
    if (count == 0 || time >= zone->transitions[count - 1].time)
        return zone_rule_period(&zone->rule, time);
    const struct zone_transition *latest = &zone->transitions[transition_before(zone, time)];
    return (struct zone_period){latest->seconds_east, latest[1].time};
}

/* What the zone's abbreviation meant when it was last used, or else when it was first used. */
static int abbreviation_offset(const struct zone *zone, int64_t time, int otherwise)
{
    const struct zone_transition *found = NULL;
    for (size_t i = 1; i < zone->transition_count; i++) {
        const struct zone_transition *transition = &zone->transitions[i];
        if (found && transition->time > time)
            break;
        if (word_is_among(slice_of(transition->abbreviation), zone->abbreviation))
            found = transition;
    }
    return found ? found->seconds_east : otherwise;
}

static int64_t unix_seconds(int64_t timestamp)
{
    return floor_divide(timestamp, MICROS_PER_SECOND) - UNIX_TO_TIMESTAMP_SECONDS;
}

/* The offset at a time on the zone's clocks. One that is repeated counts as its second turn. */
static int local_offset(const struct zone *zone, int64_t time)
{
    /* Offsets are under a day and changes are days apart, so only one change can matter. */
    struct zone_period before = period_at(zone, time - SECONDS_PER_DAY);
    if (before.until > time + SECONDS_PER_DAY)
        return before.seconds_east;
    int after = period_at(zone, before.until).seconds_east;
    return time - after >= before.until ? after : before.seconds_east;
}

int128 zone_to_local(const struct zone *zone, int64_t utc)
{
    int64_t time = unix_seconds(utc);
    int east = period_at(zone, time).seconds_east;
    /* For an abbreviation that its zone never uses, PostgreSQL goes by the clocks. */
    if (zone->abbreviation)
        east = abbreviation_offset(zone, time, local_offset(zone, time + east));
    return (int128)utc + east * MICROS_PER_SECOND;
}

int128 zone_to_utc(const struct zone *zone, int64_t local)
{
    int64_t time = unix_seconds(local);
    int east = local_offset(zone, time);
    if (zone->abbreviation)
        east = abbreviation_offset(zone, time - east, east);
    return (int128)local - east * MICROS_PER_SECOND;
}
