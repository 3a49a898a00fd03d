/* A library for LD_PRELOAD that journals, and can fail, the operations which change files under one
 * folder, whoever in the process makes them. tests/support/faults.py drives it. */
#pragma once

#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum kind {
    CREATE,
    MKDIR,
    LINK,
    RENAME,
    REMOVE,
    WRITE,
    TRUNCATE,
    SYNC
};

struct operation {
    enum kind kind;
    const char *path; /* or NULL, with a descriptor */
    const char *from; /* of a link or a rename */
    int descriptor;
    mode_t mode;
    off_t offset; /* of a write, or the size after a truncation */
    const void *bytes;
    size_t size;
};

/* Whether it touches the files under test. Leaves errno alone. */
bool operation_is_watched(struct operation operation);
/* Does it, or fails it as ordered. Returns as the system call would. */
ssize_t operation_run(struct operation operation);
