#include "invocation.h"

static enum exit_status reload(const struct invocation *invocation)
{
    char *report;
    pawl_error *error = pawl_reload(invocation->state_directory, invocation->operands[0],
                                    invocation_option(invocation, "--force"), &report);
    if (!error)
        console_print_report(report);
    return console_outcome(error);
}

const struct command reload_command = {
    .name = "reload",
    .operands = {"TABLE"},
    .summary = "Load a PostgreSQL table again",
    .description = "Loads a PostgreSQL source table again: now if the pipeline is running, and\n"
                   "otherwise on its next run. A replica names its tables schema.table; a name\n"
                   "that only one schema has needs none.\n\n"
                   "  pawl reload orders --force\n",
    .options =
        (const struct option[]){
            {"--force", NULL, "Agree to resend and replace rows that a target has"},
            {0},
        },
    .run = reload,
};
