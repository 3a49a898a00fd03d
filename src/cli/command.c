#include "command.h"

#include "invocation.h"
#include "nearest.h"

#include <string.h>

const struct command *const all_commands[] = {
    &run_command,
    &check_command,
    &query_command,
    &tail_command,
    &status_command,
    &verify_command,
    &replicate_command,
    &reload_command,
    &drop_command,
    &init_command,
    &demo_command,
    &help_command,
    NULL,
};

const struct option common_options[] = {
    {"--state", "DIR", "State directory (default: $PAWL_STATE, else ./pawl-state)"},
    {"--help", NULL, "Show this help"},
    {"--version", NULL, "Show Pawl's version"},
    {0},
};

const struct command *command_find(const char *name)
{
    struct nearest nearest = {.typed = name};
    for (const struct command *const *command = all_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        nearest_consider(&nearest, (*command)->name);
    }
    if (invocation_is_url(name))
        console_message("a command must come before a URL");
    else
        console_message("unknown command \"%s\"", name);
    if (nearest.name)
        console_hint("did you mean \"%s\"?", nearest.name);
    else
        console_hint("\"pawl help\" lists the commands");
    return NULL;
}
