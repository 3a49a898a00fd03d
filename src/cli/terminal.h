/* What a stream can show besides plain lines. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* The numbers are the terminal's own. */
enum color {
    COLOR_RED = 31,
    COLOR_GREEN = 32,
    COLOR_YELLOW = 33,
    COLOR_CYAN = 36,
};

/* The text is coloured only on a terminal, and only without NO_COLOR. */
void terminal_write_colored(FILE *stream, enum color color, const char *text);

/* Whether it is a terminal that can redraw a line. */
bool terminal_is(FILE *stream);
/* False for a job in the background: the terminal's last line is then the shell's. */
bool terminal_is_ours(FILE *stream);
size_t terminal_columns(FILE *stream);
