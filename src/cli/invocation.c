#include "invocation.h"

#include "nearest.h"

#include <stdlib.h>
#include <string.h>

/* Has the form of an option. SQL that opens with a "-- comment" does not. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && strcspn(word, "=") <= strcspn(word, " \t\n");
}

bool invocation_is_url(const char *word)
{
    const char *after = word + strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789+");
    return strncmp(after, "://", strlen("://")) == 0 || strstr(word, "password=");
}

/* Whether it is, or is a piece of, something that may hold a password. */
static bool may_be_secret(const char *word)
{
    return invocation_is_url(word) || strstr(word, "://") || strchr(word, '@');
}

static const struct option *find_among(const struct option *options, const char *word)
{
    size_t size = strcspn(word, "=");
    for (const struct option *option = options; option && option->name; option++) {
        if (strncmp(option->name, word, size) == 0 && option->name[size] == '\0')
            return option;
    }
    return NULL;
}

/* Without a command, looks at the options of them all. */
static const struct option *find_option(const struct command *command, const char *word)
{
    const struct option *found = find_among(common_options, strcmp(word, "-h") ? word : "--help");
    for (const struct command *const *each = all_commands; *each && !found; each++) {
        if (!command || command == *each)
            found = find_among((*each)->options, word);
    }
    return found;
}

/* Options may stand before the command's name, and their values must not be taken for it. */
static char **find_command_word(char **words)
{
    for (; *words && is_option(*words); words++) {
        const struct option *option = find_option(NULL, *words);
        if (option && option->value && !strchr(*words, '=') && words[1])
            words++;
    }
    return words;
}

static enum exit_status point_to_help(const struct command *command)
{
    if (command)
        console_hint("\"pawl %s --help\" shows how to use it", command->name);
    else
        console_hint("\"pawl help\" lists the commands");
    return EXIT_USAGE;
}

static void consider_options(struct nearest *nearest, const struct option *options)
{
    for (const struct option *option = options; option && option->name; option++)
        nearest_consider(nearest, option->name);
}

static enum exit_status refuse_option(const struct command *command, const char *word)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "=:"), word);
    struct nearest nearest = {.typed = name};
    consider_options(&nearest, command ? command->options : NULL);
    consider_options(&nearest, common_options);

    console_message("unknown option \"%s\"", name);
    if (!nearest.name)
        return point_to_help(command);
    console_hint("did you mean \"%s\"?", nearest.name);
    return EXIT_USAGE;
}

/* Moves *word on if the value is a word of its own. */
static enum exit_status take_option(struct invocation *invocation, char ***word)
{
    const struct option *option = find_option(invocation->command, **word);
    if (!option)
        return refuse_option(invocation->command, **word);

    const char *equals = strchr(**word, '=');
    const char *value = equals ? equals + 1 : "";
    if (equals && !option->value) {
        console_message("%s takes no value", option->name);
        return point_to_help(invocation->command);
    }
    const char *next = (*word)[1];
    if (option->value && !equals && next && !find_option(invocation->command, next))
        value = *++*word;
    if (option->value && (!*value || invocation_is_url(value))) {
        console_message("%s needs a value: %s %s", option->name, option->name, option->value);
        return point_to_help(invocation->command);
    }
    invocation->options[invocation->option_count++] = (struct given_option){option->name, value};
    return EXIT_OK;
}

static enum exit_status take_operand(struct invocation *invocation, const char *word)
{
    const struct command *command = invocation->command;
    for (size_t i = 0; command && i < MAX_OPERANDS && command->operands[i]; i++) {
        if (invocation->operands[i])
            continue;
        const char *name = command->operands[i];
        if (!strstr(name, "URL") && strcmp(name, "SQL") != 0 && invocation_is_url(word)) {
            console_message("%s needs the argument %s, not a URL", command->name, name);
            return point_to_help(command);
        }
        invocation->operands[i] = word;
        return EXIT_OK;
    }
    if (may_be_secret(word))
        console_message("there is one argument too many");
    else
        console_message("unexpected argument \"%s\"", word);
    return point_to_help(command);
}

static enum exit_status require_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (!command || invocation_option(invocation, "--help") ||
        invocation_option(invocation, "--version"))
        return EXIT_OK;
    for (size_t i = 0; i < MAX_OPERANDS && command->operands[i]; i++) {
        if (!invocation->operands[i] && !strpbrk(command->operands[i], "[]")) {
            console_message("%s needs the argument %s", command->name, command->operands[i]);
            return point_to_help(command);
        }
    }
    return EXIT_OK;
}

static const char *choose_state_directory(const struct invocation *invocation)
{
    const char *directory = invocation_option(invocation, "--state");
    if (!directory)
        directory = getenv("PAWL_STATE");
    return directory && *directory ? directory : "pawl-state";
}

enum exit_status invocation_parse(struct invocation *invocation, int argc, char **argv)
{
    *invocation = (struct invocation){.options = calloc(argc, sizeof *invocation->options)};
    if (!invocation->options)
        return console_out_of_memory();
    char **command_word = find_command_word(argv + 1);
    if (*command_word && !(invocation->command = command_find(*command_word)))
        return EXIT_USAGE;

    bool options_ended = false;
    for (char **word = argv + 1; *word; word++) {
        enum exit_status status = EXIT_OK;
        if (!options_ended && strcmp(*word, "--") == 0)
            options_ended = true;
        else if (!options_ended && is_option(*word))
            status = take_option(invocation, &word);
        else if (word != command_word)
            status = take_operand(invocation, *word);
        if (status != EXIT_OK)
            return status;
    }
    invocation->state_directory = choose_state_directory(invocation);
    return require_operands(invocation);
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->options);
}

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    for (size_t i = invocation->option_count; i-- > 0;) {
        if (strcmp(invocation->options[i].name, name) == 0)
            return invocation->options[i].value;
    }
    return NULL;
}
