/* Errors. A function that can fail returns false or NULL, and fills the error that it takes last.
 * The message says what failed and where; the hint says what to do. Both start in lower case and
 * end without a full stop. */
#pragma once

#include "base/core.h"

enum error_kind {
    ERROR_NONE,
    ERROR_INVALID, /* wrong usage or an invalid pipeline */
    ERROR_DATA,    /* a value or record that cannot be read or computed */
    ERROR_IO,      /* the system refused; trying again may help */
    ERROR_DAMAGED, /* stored state or input is not what was written or read before */
    ERROR_BUSY,    /* another process holds the state directory */
    ERROR_MEMORY,
};

struct error {
    enum error_kind kind;
    int system_code; /* errno, or 0 */
    char message[1024];
    char hint[512];
};

/* Returns from a bool function when a call that fills the error fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        if (UNLIKELY(!(call)))                                                                     \
            return false;                                                                          \
    } while (0)

void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
/* An ERROR_IO whose message ends with the meaning of errno. */
void error_set_system(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* An ERROR_IO from a library that gives errno only as words at the end of its message. */
void error_set_reported(struct error *error, const char *report);
void error_set_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts a place, and a colon, before the message. */
void error_set_place(struct error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_failed(void)
{
    return false;
}

/* The same as expressions that are false, for `return FAIL(...)`. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), error_failed())
#define FAIL_SYSTEM(error, ...) (error_set_system(error, __VA_ARGS__), error_failed())
#define FAIL_HINT(error, ...) (error_set_hint(error, __VA_ARGS__), error_failed())
#define FAIL_AT(error, ...) (error_set_place(error, __VA_ARGS__), error_failed())
#define FAIL_MEMORY(error) FAIL(error, ERROR_MEMORY, "out of memory")
/* For a function that returns a pointer. */
#define FAIL_MEMORY_NULL(error) (error_set(error, ERROR_MEMORY, "out of memory"), NULL)

/* Users' text made fit for a message: cut short, with control characters and bad UTF-8 escaped.
 * Use it as `excerpt_of(text).text` in an argument list. */
struct excerpt {
    char text[208];
};
struct excerpt excerpt_of(struct slice text);
