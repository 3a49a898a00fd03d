#include "invocation.h"

static enum exit_status unpark(const struct invocation *invocation)
{
    bool skips = invocation_option(invocation, "--skip");
    if (skips == (invocation_option(invocation, "--retry") != NULL)) {
        log_error("\"pawl help unpark\" describes both", "unpark takes either --retry or --skip");
        return EXIT_USAGE;
    }
    char *report;
    pawl_error *error = pawl_unpark(invocation->state_directory, invocation->operands[0],
                                    invocation_option(invocation, "--input"),
                                    skips ? PAWL_UNPARK_SKIP : PAWL_UNPARK_RETRY, &report);
    if (!error)
        console_print_report(report);
    return console_outcome(error);
}

const struct command unpark_command = {
    .name = "unpark",
    .operands = {"TABLE"},
    .summary = "Retry or skip an input whose calls differ on replay",
    .description = "A handler's key is parked when its code no longer makes a call that has gone\n"
                   "out. This decides about that input: now if the pipeline is running, and\n"
                   "otherwise on its next run. \"pawl status\" shows both calls.\n\n"
                   "  pawl unpark answers --retry\n",
    .options =
        (const struct option[]){
            {"--input", "ID", "Only this input (default: all that are parked)"},
            {"--retry", NULL, "Make the call that differs, and those after it, anew"},
            {"--skip", NULL, "Put the input in pawl_rejects"},
            {0},
        },
    .run = unpark,
};
