#include "base/lock.h"

#include "base/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool lock_open(struct file *file, const char *path, enum file_mode mode, struct error *error)
{
    forks_suspend();
    bool ok = file_open(file, path, mode, error) && forks_withhold(file->descriptor, error);
    if (!ok)
        file_close(file);
    forks_resume();
    return ok;
}

bool lock_try(const struct file *file, int byte, enum lock_mode mode, bool *taken,
              struct error *error)
{
    struct flock lock = {
        .l_type = mode == LOCK_SHARED ? F_RDLCK : F_WRLCK, .l_start = byte, .l_len = 1};
    *taken = fcntl(file->descriptor, F_OFD_SETLK, &lock) == 0;
    return *taken || errno == EAGAIN || FAIL_SYSTEM(error, "cannot lock %s", file->path);
}

bool lock_is_held(const struct file *file, int byte, bool *held, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    if (fcntl(file->descriptor, F_OFD_GETLK, &lock) != 0)
        return FAIL_SYSTEM(error, "cannot test the lock on %s", file->path);
    *held = lock.l_type != F_UNLCK;
    return true;
}

int64_t lock_own_process(void)
{
    return getpid();
}

struct host_name lock_own_host(void)
{
    struct host_name name = {0};
    return gethostname(name.text, sizeof name.text - 1) == 0 ? name : (struct host_name){"unknown"};
}
