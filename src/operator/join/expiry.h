/* A join with a time bound frees a row once the other side's watermark has passed all that could
 * match it. For that, each shard lists its keys by the time of their oldest row, side by side. */
#pragma once

#include "operator/arrival.h"
#include "operator/join/key_rows.h"

MUST_CHECK bool expiry_open(const struct joiner *joiner);
/* Lists the key for a row's time, unless it is listed earlier. */
MUST_CHECK bool expiry_list(const struct joiner *joiner, struct key_rows *rows, size_t side,
                            int64_t time_us);

/* A side's rows before this time can go. */
int64_t expiry_horizon_us(const struct join *join, size_t side);
/* Frees rows until none is due, or the lane's allowance has run out. The join has no backlog. */
MUST_CHECK bool expiry_work(const struct joiner *joiner);

/* A late row may have lost its matches, so it goes to pawl_rejects instead of being joined. */
MUST_CHECK bool expiry_reject_if_late(const struct joiner *joiner, struct slice key,
                                      const struct arrival *arrival, bool *is_late);
