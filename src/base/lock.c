#include "base/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

bool lock_try(const struct file *file, enum lock_mode mode, bool *taken, struct error *error)
{
    int operation = (mode == LOCK_SHARED ? LOCK_SH : LOCK_EX) | LOCK_NB;
    *taken = TEMP_FAILURE_RETRY(flock(file->descriptor, operation)) == 0;
    return *taken || errno == EWOULDBLOCK || FAIL_SYSTEM(error, "cannot lock %s", file->path);
}

int64_t lock_own_process(void)
{
    return getpid();
}
