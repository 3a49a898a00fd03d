/* How far event time has got for a stage, by what feeds it. */
#pragma once

#include "operator/watermark.h"

/* What a stage has not emitted yet holds back event time for the stages after it. */
struct time_hold {
    int64_t until_us;       /* it has left nothing up to this for a later step */
    int64_t held_before_us; /* by the inputs that waited when this step began */
};

struct clocks {
    struct stage **watermarks; /* of sources, and of the call stages that stand in for them */
    size_t watermark_count;
    const struct time_hold **holds;
    size_t hold_count;
    const int64_t *shared_us; /* in a cluster, this serves in place of all those; else NULL */
};

/* Before the row with that order, or with NULL as of the end of the step. */
static inline int64_t clocks_watermark(const struct clocks *clocks, const uint64_t *order)
{
    if (clocks->shared_us)
        return *clocks->shared_us;
    int64_t lowest_us = clocks->watermark_count ? INT64_MAX - 1 : NO_WATERMARK;
    for (size_t i = 0; i < clocks->watermark_count; i++) {
        const struct stage *source = clocks->watermarks[i];
        int64_t watermark_us = order ? watermark_before(source, *order) : watermark_now(source);
        lowest_us = MIN(lowest_us, watermark_us);
    }
    for (size_t i = 0; i < clocks->hold_count; i++) {
        lowest_us = MIN(lowest_us, clocks->holds[i]->until_us);
        lowest_us = order ? MIN(lowest_us, clocks->holds[i]->held_before_us) : lowest_us;
    }
    return lowest_us;
}
