/* Shared libraries that are loaded while the program runs. */
#pragma once

#include "base/error.h"

struct library;
typedef void library_function(void);

/* Loads a library, and finds one function in it. Errors are ERROR_INVALID. */
MUST_CHECK struct library *library_open(const char *path, const char *function_name,
                                        library_function **function, struct error *error);
void library_close(struct library *library);
