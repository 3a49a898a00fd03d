/* The same table for each shell, as calls of two functions that the shell's template defines:
 *
 *   _pawl_command NAME OPERAND SUMMARY
 *   _pawl_option COMMAND NAME VALUE SUMMARY      COMMAND is empty for an option of them all
 *
 * OPERAND and VALUE say what may be typed there: "files", "folders", "text", or choices with
 * bars between them. They are empty if nothing may. */
#include "describe.h"

#include <string.h>

/* Outside quotes, a backslash means the same to all three shells. */
static void print_word(const char *word)
{
    fputs(" '", stdout);
    for (; *word; word++) {
        if (*word == '\'' || *word == '\\')
            printf("'\\%c'", *word);
        else
            putchar(*word);
    }
    putchar('\'');
}

/* Goes by what help calls the operand or value. */
static void print_kind(const char *name)
{
    if (!name) {
        print_word("");
    } else if (strstr(name, "FILE")) {
        print_word("files");
    } else if (strstr(name, "DIR")) {
        print_word("folders");
    } else if (strstr(name, "COMMAND")) {
        fputs(" '", stdout);
        for (const struct command *const *command = all_commands; *command; command++)
            printf("%s%s", command == all_commands ? "" : "|", (*command)->name);
        putchar('\'');
    } else {
        print_word(strchr(name, '|') && !strchr(name, ' ') ? name : "text");
    }
}

static void print_options(const char *command, const struct option *options)
{
    for (const struct option *option = options; option && option->name; option++) {
        fputs("    _pawl_option", stdout);
        print_word(command);
        print_word(option->name);
        print_kind(option->value);
        print_word(option->summary);
        putchar('\n');
    }
}

void describe_for_shells(void)
{
    print_options("", common_options);
    for (const struct command *const *command = all_commands; *command; command++) {
        fputs("    _pawl_command", stdout);
        print_word((*command)->name);
        print_kind((*command)->operands[0]);
        print_word((*command)->summary);
        putchar('\n');
        print_options((*command)->name, (*command)->options);
    }
}
