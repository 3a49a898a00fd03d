#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    USUAL_COLUMNS = 80
};

bool terminal_is(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

void terminal_write_colored(FILE *stream, enum color color, const char *text)
{
    const char *no_color = getenv("NO_COLOR");
    if (terminal_is(stream) && !(no_color && *no_color))
        fprintf(stream, "\x1b[%dm%s\x1b[0m", color, text);
    else
        fputs(text, stream);
}

bool terminal_is_ours(FILE *stream)
{
    /* This fails for a terminal other than the controlling one, which has no jobs of ours. */
    pid_t foreground = tcgetpgrp(fileno(stream));
    return foreground < 0 || foreground == getpgrp();
}

size_t terminal_columns(FILE *stream)
{
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                        : USUAL_COLUMNS;
}
