/* A source's watermark: the latest event time so far, less the delay that its rows may have. It is
 * known as of each row, so that what a row meets does not depend on how steps are cut. */
#pragma once

#include "operator/split_watermarks.h"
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

/* For a step that has read one split of many, once its lanes are final and before the stage runs:
 * its rows move that split's watermark, which this returns, and the source's is the lowest. */
int64_t watermark_follow_split(struct stage *stage, struct split_watermarks splits);

/* A relay is told the watermark by a stage that holds rows back, and emits them with the orders 0,
 * 1, 2 and so on. That stage owns it, and it is never run. */
MUST_CHECK struct stage *watermark_create_relay(int64_t *watermark_us, struct error *error);
/* What it was before the next order. */
MUST_CHECK bool watermark_relay_row(struct stage *relay, int64_t before_us, struct error *error);
/* Ends a step. */
void watermark_relay_until(struct stage *relay, int64_t until_us);

/* Between steps, takes a source's or a relay's back to before any row. */
void watermark_rewind(struct stage *stage);

/* These are for the stages after it. What it was before the row with that order; for a row that is
 * not from the source's input, before this step. */
int64_t watermark_before(const struct stage *stage, uint64_t order);
/* The order of the row that took it to that time, or 0 if that was before this step. */
uint64_t watermark_reached_by(const struct stage *stage, int64_t time_us);
int64_t watermark_now(const struct stage *stage);
