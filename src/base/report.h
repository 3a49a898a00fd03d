/* Reports are lines for people. A line break in a name must not pass for the end of one, so it is
 * written as \n. Other control characters are for whoever shows the report to escape. */
#pragma once

#include "base/buffer.h"

/* Appends one line, and its end. */
#define REPORT_LINE(report, ...)                                                                   \
    do {                                                                                           \
        size_t line_start = (report)->size;                                                        \
        buffer_printf(report, __VA_ARGS__);                                                        \
        report_escape_breaks(report, line_start);                                                  \
        buffer_put_byte(report, '\n');                                                             \
    } while (0)

/* For all that was appended since the buffer had the size `start`. */
void report_escape_breaks(struct buffer *report, size_t start);
