/* Time zones. A name is, in this order and in either case: an abbreviation such as PST, a file of
 * the system's zone database such as Europe/Paris, or a POSIX rule such as UTC+3 or CET-1CEST. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct zone;

/* The zones that one thread has asked for. A zeroed cache is empty and ready. */
struct zone_cache {
    struct arena arena;
    struct cached_zone **buckets, *latest;
    size_t count;
};

void zone_cache_free(struct zone_cache *cache);

/* The zone is valid until the cache is used again. An unknown name is an ERROR_DATA. */
MUST_CHECK const struct zone *zone_find(struct zone_cache *cache, struct slice name,
                                        struct error *error);

/* Whether the name is an abbreviation that always means one offset, which needs no cache. */
bool zone_abbreviation_is_fixed(struct slice name, int *seconds_east);

/* Between finite timestamps in UTC and on the zone's clocks. The result may be out of range. Where
 * clocks skip or repeat a local time, it is read as the later of the two moments it could be. */
int128 zone_to_local(const struct zone *zone, int64_t utc);
int128 zone_to_utc(const struct zone *zone, int64_t local);
