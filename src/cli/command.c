#include "command.h"

#include "invocation.h"
#include "nearest.h"

#include <string.h>

const struct command *const all_commands[] = {
    &run_command,    &check_command,  &query_command,     &tail_command,   &status_command,
    &verify_command, &backup_command, &replicate_command, &reload_command, &unpark_command,
    &drop_command,   &init_command,   &demo_command,      &help_command,   NULL,
};

const struct option common_options[] = {
    {"--state", "DIR", "State directory (default: $PAWL_STATE, else ./pawl-state)"},
    {"--log-format", "text|json", "The form of what goes to standard error (default: text)"},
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
    const char *hint = nearest_hint(&nearest, "\"pawl help\" lists the commands");
    if (invocation_is_url(name))
        log_error(hint, "a command must come before a URL");
    else
        log_error(hint, "unknown command \"%s\"", name);
    return NULL;
}
