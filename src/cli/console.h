/* Standard output, which is for results, and the exit status. */
#pragma once

#include "log.h"

#include <pawl.h>
#include <stdio.h>

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2, /* also an invalid pipeline or query */
    EXIT_PROBLEMS = 3,
};

/* Call first. Afterwards a write to a closed stream or pipe is a plain error. */
bool console_open(void);
/* Call last. Turns success into failure if output was lost, unless its reader just left. */
enum exit_status console_close(enum exit_status status);
/* Whether writing has failed, so that making more output is pointless. */
bool console_output_lost(void);

enum exit_status console_out_of_memory(void);

/* The exit status for a library call's outcome. Reports and frees the error, if there is one. */
enum exit_status console_outcome(pawl_error *error);

/* These print lines from the library, and free them. A report is for people, and has its control
 * characters escaped. A document, such as SQL, is changed like that only for a terminal. */
void console_print_report(char *text);
void console_print_document(char *text);

/* A count with thousands separators. Use it as `grouped(count).text` in an argument list. */
struct grouped {
    char text[32];
};
struct grouped grouped(long long count);
