#include "invocation.h"

enum {
    SUMMARY_COLUMN = 22
};

/* Returns how many characters it printed. */
static int print_synopsis(FILE *stream, const struct command *command)
{
    int width = fprintf(stream, "%s", command->name);
    for (size_t i = 0; i < MAX_OPERANDS && command->operands[i]; i++)
        width += fprintf(stream, " %s", command->operands[i]);
    return width;
}

static void print_summary(FILE *stream, int column, const char *summary)
{
    if (column >= SUMMARY_COLUMN) {
        fputc('\n', stream);
        column = 0;
    }
    fprintf(stream, "%*s%s\n", SUMMARY_COLUMN - column, "", summary);
}

static void print_options(FILE *stream, const struct option *options)
{
    for (const struct option *option = options; option && option->name; option++) {
        int column = fprintf(stream, "  %s %s", option->name, option->value ? option->value : "");
        print_summary(stream, column, option->summary);
    }
}

static void print_overview(FILE *stream)
{
    fputs("Pawl keeps the results of SQL up to date, and exact through any crash.\n\n"
          "Usage: pawl COMMAND [OPTION]...\n\n"
          "Commands:\n",
          stream);
    for (const struct command *const *command = all_commands; *command; command++) {
        int column = fprintf(stream, "  ");
        column += print_synopsis(stream, *command);
        print_summary(stream, column, (*command)->summary);
    }
    fputs("\nOptions:\n", stream);
    print_options(stream, common_options);
    fputs("\nNew to Pawl? Try \"pawl demo\", then \"pawl init\" on a file of your own.\n", stream);
}

void help_print(FILE *stream, const struct command *command)
{
    if (!command) {
        print_overview(stream);
        return;
    }
    fputs("Usage: pawl ", stream);
    print_synopsis(stream, command);
    fprintf(stream, " [OPTION]...\n\n%s\nOptions:\n", command->description);
    print_options(stream, command->options);
    print_options(stream, common_options);
}

static enum exit_status help(const struct invocation *invocation)
{
    const struct command *command = NULL;
    if (invocation->operands[0] && !(command = command_find(invocation->operands[0])))
        return EXIT_USAGE;
    help_print(stdout, command);
    return EXIT_OK;
}

const struct command help_command = {
    .name = "help",
    .operands = {"[COMMAND]"},
    .summary = "Show how to use a command",
    .description = "Lists the commands, or shows how to use one.\n",
    .run = help,
};
