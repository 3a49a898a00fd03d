/* Locks between processes, each on one byte of a file. A lock belongs to an open file, and ends
 * when that is closed or its process dies. Nothing here waits. */
#pragma once

#include "base/file.h"

enum lock_mode {
    LOCK_SHARED,
    LOCK_EXCLUSIVE
};

/* Opens a file to take locks on. A child of fork does not keep it open, nor its locks taken. */
MUST_CHECK bool lock_open(struct file *file, const char *path, enum file_mode mode,
                          struct error *error);
MUST_CHECK bool lock_try(const struct file *file, int byte, enum lock_mode mode, bool *taken,
                         struct error *error);
/* Whether someone else holds the lock, in either mode. */
MUST_CHECK bool lock_is_held(const struct file *file, int byte, bool *held, struct error *error);

/* This process's id, by which users are told who holds a lock. */
int64_t lock_own_process(void);

struct host_name {
    char text[65];
};
struct host_name lock_own_host(void);
