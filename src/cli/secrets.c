#include "secrets.h"

#include <stdlib.h>
#include <string.h>

/* Where the value of the first "password=" starts, or NULL. libpq allows space before the "=". */
static char *find_password_value(char *argument)
{
    for (char *rest = argument; (rest = strstr(rest, "password"));) {
        rest += strlen("password");
        rest += strspn(rest, " \t\n\v\f\r");
        if (*rest == '=')
            return rest + 1;
    }
    return NULL;
}

/* Hides too much rather than too little, since a password may have any character. */
static void hide_passwords(char *argument)
{
    char *value = find_password_value(argument);
    char *scheme_end = strstr(argument, "://");
    char *colon = scheme_end ? strchr(scheme_end + 1, ':') : NULL;
    char *at = strrchr(argument, '@');
    if (value)
        memset(value, '*', strlen(value));
    if (colon && at && colon < at)
        memset(colon + 1, '*', (size_t)(at - colon - 1));
}

char **secrets_take_arguments(int argc, char **argv)
{
    size_t size = ((size_t)argc + 1) * sizeof *argv;
    for (int i = 0; i < argc; i++)
        size += strlen(argv[i]) + 1;
    char **copy = malloc(size);
    if (!copy)
        return NULL;
    char *text = (char *)(copy + argc + 1);
    for (int i = 0; i < argc; i++) {
        copy[i] = text;
        text = stpcpy(text, argv[i]) + 1;
        hide_passwords(argv[i]);
    }
    copy[argc] = NULL;
    return copy;
}
