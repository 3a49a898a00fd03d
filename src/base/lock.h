/* Locks between processes. A lock belongs to an open file, and ends when that is closed or its
 * process dies. */
#pragma once

#include "base/file.h"

enum lock_mode {
    LOCK_SHARED,
    LOCK_EXCLUSIVE
};

/* Never waits. */
MUST_CHECK bool lock_try(const struct file *file, enum lock_mode mode, bool *taken,
                         struct error *error);

/* This process's id, by which users are told who holds a lock. */
int64_t lock_own_process(void);
