/* From the rows that reach a join to its jobs. */
#pragma once

#include "operator/join/key_rows.h"

/* Makes each row an arrival under its join key, with its item as the image. */
MUST_CHECK bool intake_accept(struct stage *stage, struct lane *lane,
                              const struct delivery *delivery, struct error *error);

/* Runs the jobs for one key's arrivals, or adds them to the backlog. */
MUST_CHECK bool intake_run_key(const struct joiner *joiner, struct state_key key,
                               struct item *first);
