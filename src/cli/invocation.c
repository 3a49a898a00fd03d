#include "invocation.h"

#include "nearest.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

struct help_hint {
    char text[64];
};

static struct help_hint help_hint(const struct command *command)
{
    struct help_hint hint = {"\"pawl help\" lists the commands"};
    if (command)
        snprintf(hint.text, sizeof hint.text, "\"pawl %s --help\" shows how to use it",
                 command->name);
    return hint;
}

#define REFUSE(command, ...) (log_error(help_hint(command).text, __VA_ARGS__), EXIT_USAGE)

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

    log_error(nearest_hint(&nearest, help_hint(command).text), "unknown option \"%s\"", name);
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
    if (equals && !option->value)
        return REFUSE(invocation->command, "%s takes no value", option->name);
    const char *next = (*word)[1];
    if (option->value && !equals && next && !find_option(invocation->command, next))
        value = *++*word;
    if (option->value && (!*value || invocation_is_url(value)))
        return REFUSE(invocation->command, "%s needs a value: %s %s", option->name, option->name,
                      option->value);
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
        if (!strstr(name, "URL") && strcmp(name, "SQL") != 0 && invocation_is_url(word))
            return REFUSE(command, "%s needs the argument %s, not a URL", command->name, name);
        invocation->operands[i] = word;
        return EXIT_OK;
    }
    if (may_be_secret(word))
        return REFUSE(command, "there is one argument too many");
    return REFUSE(command, "unexpected argument \"%s\"", word);
}

static enum exit_status require_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (!command || invocation_option(invocation, "--help") ||
        invocation_option(invocation, "--version"))
        return EXIT_OK;
    for (size_t i = 0; i < MAX_OPERANDS && command->operands[i]; i++) {
        if (!invocation->operands[i] && !strpbrk(command->operands[i], "[]"))
            return REFUSE(command, "%s needs the argument %s", command->name, command->operands[i]);
    }
    return EXIT_OK;
}

/* This comes before all else, so that wrong usage is reported in the chosen format too. */
static enum exit_status choose_log_format(char **words)
{
    const char *format = "text";
    for (; *words && strcmp(*words, "--") != 0; words++) {
        const struct option *option = find_among(common_options, *words);
        const char *equals = strchr(*words, '=');
        if (option && strcmp(option->name, "--log-format") == 0 && (equals || words[1]))
            format = equals ? equals + 1 : words[1];
    }
    if (strcasecmp(format, "json") == 0) {
        log_use_json();
    } else if (strcasecmp(format, "text") != 0) {
        log_error("write --log-format json, or leave it out", "--log-format takes text or json");
        return EXIT_USAGE;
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
    if (choose_log_format(argv + 1) != EXIT_OK)
        return EXIT_USAGE;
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
