/* The command line, taken apart. Its strings belong to argv and the environment. */
#pragma once

#include "command.h"

struct given_option {
    const char *name;
    const char *value; /* empty for an option that takes none */
};

struct invocation {
    const struct command *command;      /* NULL if none was named */
    const char *operands[MAX_OPERANDS]; /* NULL for one that was left out */
    const char *state_directory;
    struct given_option *options; /* in the order given, with repeats */
    size_t option_count;
};

/* Reports wrong usage. With --help or --version, operands may be missing. Free it either way. */
enum exit_status invocation_parse(struct invocation *invocation, int argc, char **argv);
void invocation_free(struct invocation *invocation);

/* The last value given for an option, or NULL. */
const char *invocation_option(const struct invocation *invocation, const char *name);

/* A URL or connection string may hold a password, so no message repeats one. */
bool invocation_is_url(const char *word);
