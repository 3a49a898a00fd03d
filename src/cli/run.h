/* What the commands that run a pipeline share. */
#pragma once

#include "invocation.h"

/* Applies --set, --rebuild and --remove. */
enum exit_status run_apply_options(pawl_pipeline *pipeline, const struct invocation *invocation);

/* Runs to the end of --once, or until SIGINT or SIGTERM, and then says which it was. */
enum exit_status run_until_done(pawl_pipeline *pipeline, const struct invocation *invocation,
                                bool *was_stopped);
/* After a run, those signals are held back. This lets them end the process again. */
void run_release_signals(void);
