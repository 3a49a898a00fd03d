/* A library for LD_PRELOAD that fails the operations which change files under one folder, whoever
 * in the process makes them. tests/support/faults.py drives it.
 *
 * $PAWL_FAULTS names a file that holds a `struct orders`, which the test maps too. Each operation
 * adds a line to $PAWL_FAULTS.journal: "ok" or "failed", its kind, and its path in the folder.
 *
 * Every wrapper describes its call as a `struct operation` and asks `permit`, which is thus the one
 * place that sees all changes in order. */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

struct orders {
    _Atomic int64_t code;        /* the errno to fail with; while it is 0, nothing is counted */
    _Atomic int64_t first, last; /* the operations that fail, numbered from 0 */
    _Atomic int64_t counted, failed;
    char pattern[64]; /* a glob; only operations whose "KIND PATH" matches it are counted */
    char folder[PATH_MAX];
};

struct operation {
    const char *kind;
    const char *path; /* or NULL, with a descriptor */
    int descriptor;
    bool frees_space; /* so it works on a full disk */
};

static struct orders *orders;
static int journal;

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("PAWL_FAULTS");
    if (!path)
        return;
    char journal_path[PATH_MAX];
    snprintf(journal_path, sizeof journal_path, "%s.journal", path);
    journal = open(journal_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int file = open(path, O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (journal < 0 || mapped == MAP_FAILED)
        abort();
    close(file);
    orders = mapped;
}

/* The rest of the path after the folder, or NULL if it is elsewhere. */
static const char *locate(struct operation operation, char resolved[PATH_MAX])
{
    const char *path = operation.path;
    if (!path) {
        char link[64];
        snprintf(link, sizeof link, "/proc/self/fd/%d", operation.descriptor);
        ssize_t size = readlink(link, resolved, PATH_MAX - 1);
        resolved[size > 0 ? size : 0] = '\0';
        path = resolved;
    }
    size_t size = strlen(orders->folder);
    if (strncmp(path, orders->folder, size) != 0 || (path[size] && path[size] != '/'))
        return NULL;
    return path[size] ? path + size + 1 : ".";
}

static bool is_due(struct operation operation, const char *name, int64_t code)
{
    if (!code || (code == ENOSPC && operation.frees_space) ||
        fnmatch(orders->pattern, name, 0) != 0)
        return false;
    int64_t number = orders->counted++;
    return number >= orders->first && number <= orders->last;
}

/* Sets errno if the operation is to fail. */
static bool permit(struct operation operation)
{
    char resolved[PATH_MAX];
    const char *path = orders ? locate(operation, resolved) : NULL;
    if (!path)
        return true;
    int64_t code = orders->code;
    char name[PATH_MAX + 16];
    char line[PATH_MAX + 32];
    snprintf(name, sizeof name, "%s %s", operation.kind, path);
    bool fails = is_due(operation, name, code);
    int size = snprintf(line, sizeof line, "%s %s\n", fails ? "failed" : "ok", name);
    if (REAL(write)(journal, line, (size_t)size) != size)
        abort();
    if (fails) {
        orders->failed++;
        errno = (int)code;
    }
    return !fails;
}

static bool permit_path(const char *kind, const char *path)
{
    return permit((struct operation){.kind = kind, .path = path});
}

static bool permit_file(const char *kind, int descriptor)
{
    return permit((struct operation){.kind = kind, .descriptor = descriptor});
}

static bool permit_removal(const char *path)
{
    return access(path, F_OK) != 0 ||
           permit((struct operation){.kind = "remove", .path = path, .frees_space = true});
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    bool creates = flags & O_CREAT && access(path, F_OK) != 0;
    return !creates || permit_path("create", path) ? REAL(open)(path, flags, mode) : -1;
}

/* A write that fails leaves its first half behind, as a real one may. */
ssize_t write(int descriptor, const void *bytes, size_t size)
{
    if (permit_file("write", descriptor))
        return REAL(write)(descriptor, bytes, size);
    int code = errno;
    REAL(write)(descriptor, bytes, size / 2);
    errno = code;
    return -1;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    if (permit_file("write", descriptor))
        return REAL(pwrite)(descriptor, bytes, size, offset);
    int code = errno;
    REAL(pwrite)(descriptor, bytes, size / 2, offset);
    errno = code;
    return -1;
}

int fsync(int descriptor)
{
    return permit_file("sync", descriptor) ? REAL(fsync)(descriptor) : -1;
}

int fdatasync(int descriptor)
{
    return permit_file("sync", descriptor) ? REAL(fdatasync)(descriptor) : -1;
}

int ftruncate(int descriptor, off_t size)
{
    return permit_file("truncate", descriptor) ? REAL(ftruncate)(descriptor, size) : -1;
}

int rename(const char *from, const char *to)
{
    return permit_path("rename", to) ? REAL(rename)(from, to) : -1;
}

int link(const char *from, const char *to)
{
    return permit_path("link", to) ? REAL(link)(from, to) : -1;
}

int mkdir(const char *path, mode_t mode)
{
    return access(path, F_OK) == 0 || permit_path("mkdir", path) ? REAL(mkdir)(path, mode) : -1;
}

int unlink(const char *path)
{
    return permit_removal(path) ? REAL(unlink)(path) : -1;
}

int remove(const char *path)
{
    return permit_removal(path) ? REAL(remove)(path) : -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
