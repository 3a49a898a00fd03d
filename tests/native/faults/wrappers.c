/* The functions of the C library through which Pawl, RocksDB and SQLite change files. */
#include "operation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_OR(real_call, ...)                                                                     \
    (operation_is_watched((struct operation){__VA_ARGS__})                                         \
         ? operation_run((struct operation){__VA_ARGS__})                                          \
         : (real_call))

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    struct operation operation = {CREATE, .path = path, .mode = mode};
    if (!(flags & (O_CREAT | O_TRUNC)) || !operation_is_watched(operation))
        return REAL(open)(path, flags, mode);
    struct stat status = {0};
    if (stat(path, &status) != 0 && flags & O_CREAT) {
        if (operation_run(operation) == 0)
            flags &= ~O_EXCL;
        else if (errno != EEXIST)
            return -1;
    }
    operation.kind = TRUNCATE;
    if (flags & O_TRUNC && status.st_size && operation_run(operation) != 0)
        return -1;
    return REAL(open)(path, flags, mode);
}

ssize_t write(int descriptor, const void *bytes, size_t size)
{
    struct operation operation = {WRITE, .descriptor = descriptor, .bytes = bytes, .size = size};
    if (!operation_is_watched(operation))
        return REAL(write)(descriptor, bytes, size);
    bool appends = fcntl(descriptor, F_GETFL) & O_APPEND;
    operation.offset = lseek(descriptor, 0, appends ? SEEK_END : SEEK_CUR);
    ssize_t written = operation_run(operation);
    int code = errno;
    lseek(descriptor, written < 0 ? (off_t)size / 2 : written, SEEK_CUR);
    errno = code;
    return written;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    return RUN_OR(REAL(pwrite)(descriptor, bytes, size, offset), WRITE, .descriptor = descriptor,
                  .offset = offset, .bytes = bytes, .size = size);
}

int ftruncate(int descriptor, off_t size)
{
    return (int)RUN_OR(REAL(ftruncate)(descriptor, size), TRUNCATE, .descriptor = descriptor,
                       .offset = size);
}

int fsync(int descriptor)
{
    return (int)RUN_OR(REAL(fsync)(descriptor), SYNC, .descriptor = descriptor);
}

int fdatasync(int descriptor)
{
    return (int)RUN_OR(REAL(fdatasync)(descriptor), SYNC, .descriptor = descriptor);
}

int rename(const char *from, const char *to)
{
    return (int)RUN_OR(REAL(rename)(from, to), RENAME, .path = to, .from = from);
}

int link(const char *from, const char *to)
{
    return (int)RUN_OR(REAL(link)(from, to), LINK, .path = to, .from = from);
}

/* A call that would change nothing is not an operation. */

int mkdir(const char *path, mode_t mode)
{
    return exists(path) ? REAL(mkdir)(path, mode)
                        : (int)RUN_OR(REAL(mkdir)(path, mode), MKDIR, .path = path, .mode = mode);
}

int unlink(const char *path)
{
    return exists(path) ? (int)RUN_OR(REAL(unlink)(path), REMOVE, .path = path)
                        : REAL(unlink)(path);
}

int rmdir(const char *path)
{
    return exists(path) ? (int)RUN_OR(REAL(rmdir)(path), REMOVE, .path = path) : REAL(rmdir)(path);
}

int remove(const char *path)
{
    return exists(path) ? (int)RUN_OR(REAL(remove)(path), REMOVE, .path = path)
                        : REAL(remove)(path);
}

/* The names that SQLite uses. */
__typeof__(open) open64 __attribute__((alias("open")));
__typeof__(pwrite) pwrite64 __attribute__((alias("pwrite")));
__typeof__(ftruncate) ftruncate64 __attribute__((alias("ftruncate")));

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
