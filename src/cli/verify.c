#include "invocation.h"

static enum exit_status verify(const struct invocation *invocation)
{
    char *report;
    pawl_error *error = pawl_verify(invocation->state_directory, &report);
    if (!error)
        console_print_and_free(report);
    return console_outcome(error);
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Check the state directory for damage",
    .description = "Checks every checksum and stored invariant in the state directory, whether or\n"
                   "not the pipeline is running. Exits with 1 if something is damaged.\n",
    .run = verify,
};
