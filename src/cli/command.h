/* The commands. Each is described by one struct, which both parsing and help read. To add one,
 * define it in a file of its own, declare it here, and list it in command.c. */
#pragma once

#include "console.h"

enum {
    MAX_OPERANDS = 2
};

struct option {
    const char *name;  /* with its dashes */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *summary;
};

struct invocation;

struct command {
    const char *name;
    /* What help calls them. One with a bracket may be left out, and one with "URL" may be a URL. */
    const char *operands[MAX_OPERANDS];
    const char *summary;
    const char *description;
    const struct option *options; /* NULL, or ended by one without a name */
    enum exit_status (*run)(const struct invocation *invocation);
};

extern const struct command run_command, check_command, query_command, tail_command, status_command,
    verify_command, backup_command, replicate_command, reload_command, unpark_command, drop_command,
    init_command, demo_command, help_command;

/* In the order that help shows them, and ended by NULL. */
extern const struct command *const all_commands[];
/* What every command takes. */
extern const struct option common_options[];

/* Reports an unknown name, and returns NULL for it. */
const struct command *command_find(const char *name);

/* Describes one command, or the whole program if that is NULL. */
void help_print(FILE *stream, const struct command *command);
