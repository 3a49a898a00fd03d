#include "invocation.h"
#include "progress.h"

static enum exit_status verify(const struct invocation *invocation)
{
    char *report;
    struct progress progress;
    progress_watch_task(&progress, "verifying");
    pawl_error *error = pawl_verify(invocation->state_directory, &report);
    progress_end(&progress);
    if (!error)
        console_print_report(report);
    return console_outcome(error);
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Check the state directory for damage",
    .description = "Checks every checksum and stored invariant in the state directory, whether or\n"
                   "not the pipeline is running. Exits with 1 if something is damaged.\n",
    .run = verify,
};
