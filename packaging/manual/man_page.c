#include "describe.h"

#include <string.h>

/* Up to the end of the line. Hyphens and quotes stay those that a shell understands. */
static void print_text(const char *text)
{
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text && *text != '\n'; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else if (*text == '"')
            fputs("\\(dq", stdout);
        else
            putchar(*text);
    }
}

/* Paragraphs have an empty line between them, and one that is indented is an example. */
static void print_description(const char *line)
{
    bool is_example = false;
    while (*line) {
        size_t size = strcspn(line, "\n");
        if (is_example != (*line == ' ')) {
            is_example = !is_example;
            puts(is_example ? ".nf" : ".fi");
        }
        print_text(line);
        puts(size ? "" : ".PP");
        line += size + (line[size] == '\n');
    }
    if (is_example)
        puts(".fi");
}

static void print_options(const struct option *options)
{
    for (const struct option *option = options; option && option->name; option++) {
        fputs(".TP\n\\fB", stdout);
        print_text(option->name);
        if (option->value) {
            fputs(" \\fI", stdout);
            print_text(option->value);
        }
        puts("\\fR");
        print_text(option->summary);
        putchar('\n');
    }
}

void describe_for_man(void)
{
    puts(".SH OPTIONS\nEvery command takes these.");
    print_options(common_options);
    puts(".SH COMMANDS");
    for (const struct command *const *command = all_commands; *command; command++) {
        printf(".SS pawl %s", (*command)->name);
        for (size_t i = 0; i < MAX_OPERANDS && (*command)->operands[i]; i++)
            printf(" %s", (*command)->operands[i]);
        putchar('\n');
        print_description((*command)->description);
        print_options((*command)->options);
    }
}
