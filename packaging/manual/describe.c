/* describe 1|bash|zsh|fish < TEMPLATE
 *
 * Prints the template, with the commands in place of the line "%COMMANDS%". */
#include "describe.h"

#include <stdlib.h>
#include <string.h>

static bool fill_template(void (*describe)(void))
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        if (strcmp(line, "%COMMANDS%\n") == 0)
            describe();
        else
            fputs(line, stdout);
    }
    free(line);
    return !ferror(stdin) && fflush(stdout) == 0 && !ferror(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: describe 1|bash|zsh|fish < TEMPLATE\n", stderr);
        return EXIT_USAGE;
    }
    if (!fill_template(strcmp(argv[1], "1") == 0 ? describe_for_man : describe_for_shells)) {
        perror("describe");
        return EXIT_FAILED;
    }
    return EXIT_OK;
}
