/* Where a state directory comes from, if `pawl backup` wrote it.
 *
 * A restored copy goes on from the backup in its own way, so that a place in a changelog no longer
 * means what it meant in the original. Cursors therefore carry a table's *stamp*, which
 * changes at the copy's first run. One with an earlier stamp is good up to where the two forked. */
#pragma once

#include "engine/record.h"

/* A zeroed origin is that of a directory that was never restored. */
struct origin {
    bool is_backup; /* no pipeline has run on it since it was written */
    uint64_t salt;
    struct buffer forks;
};

/* Free the origin even if this fails. */
MUST_CHECK bool origin_read(const char *directory, const struct record *record,
                            struct origin *origin, struct error *error);
MUST_CHECK bool origin_write(const char *directory, const struct origin *origin,
                             struct error *error);
void origin_free(struct origin *origin);

/* Makes a backup a state directory with a future of its own. */
MUST_CHECK bool origin_fork(struct origin *origin, const struct record *record,
                            struct error *error);

static inline uint64_t origin_stamp(const struct origin *origin, uint64_t identity)
{
    return identity ^ origin->salt;
}

/* Whether the table has ever had the stamp. If so, gives how far its changelog is still the same.
 */
bool origin_knows(const struct origin *origin, uint64_t identity, uint64_t stamp,
                  uint64_t *shared_end);
