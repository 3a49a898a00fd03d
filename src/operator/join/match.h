/* Carries a job out: matches its deltas with the other side's rows, emits what that changes, and
 * then stores them. */
#pragma once

#include "operator/join/key_rows.h"

/* If the lane's allowance runs out first, the job is left as it must go on later. */
MUST_CHECK bool job_run(const struct joiner *joiner, struct key_rows *rows, struct job *job,
                        bool *is_done);
