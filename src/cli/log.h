/* Everything that goes to standard error: lines for people, or one JSON object a line. Any thread
 * may log. Whatever a message holds, it stays one line and cannot disturb a terminal. */
#pragma once

#include <pawl.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Call before there are threads. */
void log_use_json(void);

void log_info(const char *format, ...) PRINTF_LIKE(1);
/* The hint says what to do, and may be empty. */
void log_error(const char *hint, const char *format, ...) PRINTF_LIKE(2);
/* A pawl_log_function, which needs no context. */
void log_from_library(void *context, pawl_log_level level, const char *message, const char *hint);

/* Whether the log is for people at a terminal, which has a line for progress below the others. */
bool log_has_progress_line(void);
/* Replaces that line, cut to the terminal's width. An empty text removes it. */
void log_set_progress_line(const char *text);
