/* A source's watermark: the latest event time so far, less the delay that its rows may have. It is
 * known as of each row, so that what a row meets does not depend on how steps are cut. */
#pragma once

#include "operator/stage.h"

/* Times are microseconds since 1970. */
#define NO_WATERMARK INT64_MIN

struct event_time {
    size_t column; /* or NO_COLUMN, if the source has no watermark */
    int64_t max_delay_ms;
    int64_t idle_after_ms; /* -1 for never */
};

/* A stage that takes the source's rows, and moves *watermark_us. */
MUST_CHECK struct stage *watermark_create(const struct relation *source, struct event_time time,
                                          int64_t *watermark_us, size_t lane_count,
                                          struct error *error);

/* These are for the stages after it. What it was before the row with that order; for a row that is
 * not from the source's input, before this step. */
int64_t watermark_before(const struct stage *stage, uint64_t order);
/* The order of the row that took it to that time, or 0 if that was before this step. */
uint64_t watermark_reached_by(const struct stage *stage, int64_t time_us);
int64_t watermark_now(const struct stage *stage);
