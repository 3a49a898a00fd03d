/* $PAWL_FAULTS names a file that holds a `struct orders`, which the test maps too. Each operation
 * adds to $PAWL_FAULTS.journal a `struct entry`, its path, its other path, and its bytes. The bytes
 * of a sync are its call stack, as a line "OFFSET PROGRAM" for each frame.
 *
 * A lock on the journal puts the operations of all threads and processes in one order. An entry is
 * written before its operation, and if a kill comes in between, the next process finishes that. So
 * the journal tells exactly what is in the files. Syncs are journalled, and not made. */
#include "operation.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define STACK_FRAMES 10

/* Orders that are not an errno. */
enum {
    KILL = -1,
    SHORT = -2
};

struct orders {
    _Atomic int64_t code;        /* the errno to fail with; while it is 0, nothing is counted */
    _Atomic int64_t first, last; /* the operations that fail, numbered from 0 */
    _Atomic int64_t counted, failed;
    _Atomic int64_t begun_bytes, done_bytes; /* of the journal; they differ during an operation */
    int64_t keeps_bytes;
    int64_t are_apart; /* the names in the folder behave as separate file systems */
    char pattern[64];  /* a glob; only operations whose "KIND PATH" matches it are counted */
    char entries[256]; /* an extended glob for the names in the folder that are watched */
    char folder[PATH_MAX];
};

struct entry {
    int64_t kind, code, offset, path_size, from_size, size;
};

struct name {
    char text[PATH_MAX];
    bool is_watched; /* and then relative to the folder */
};

static struct orders *orders;
static char journal_path[PATH_MAX];

static void require(bool has_worked)
{
    if (!has_worked) {
        perror("the library of faults cannot go on");
        abort();
    }
}

static ssize_t change_file(struct operation operation)
{
    int file = operation.path ? REAL(open)(operation.path, O_WRONLY) : operation.descriptor;
    ssize_t result = operation.kind == WRITE
                         ? REAL(pwrite)(file, operation.bytes, operation.size, operation.offset)
                         : REAL(ftruncate)(file, operation.offset);
    if (operation.path && file >= 0)
        close(file);
    return result;
}

static ssize_t perform(struct operation operation)
{
    switch (operation.kind) {
    case CREATE: {
        int file = REAL(open)(operation.path, O_WRONLY | O_CREAT | O_EXCL, operation.mode);
        return file < 0 ? -1 : close(file);
    }
    case MKDIR:
        return REAL(mkdir)(operation.path, operation.mode);
    case LINK:
        return REAL(link)(operation.from, operation.path);
    case RENAME:
        return REAL(rename)(operation.from, operation.path);
    case REMOVE:
        return REAL(remove)(operation.path);
    case SYNC:
        return 0;
    default:
        return change_file(operation);
    }
}

/* Names */

/* Follows the links on the way to the last part. */
static void resolve(const char *path, char resolved[PATH_MAX])
{
    char parent[PATH_MAX];
    size_t size = strnlen(path, PATH_MAX - 1);
    while (size > 1 && path[size - 1] == '/')
        size--;
    const char *slash = memrchr(path, '/', size);
    int parent_size = slash ? (int)(slash - path) + 1 : 0;
    snprintf(parent, sizeof parent, "%.*s.", parent_size, path);
    if (!realpath(parent, resolved)) {
        resolved[0] = '\0';
        return;
    }
    size_t used = strlen(resolved);
    snprintf(resolved + used, PATH_MAX - used, "/%.*s", (int)size - parent_size,
             path + parent_size);
}

static struct name name_of(const char *path, int descriptor)
{
    struct name name = {0};
    if (path) {
        resolve(path, name.text);
    } else {
        char link[64];
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        (void)!readlink(link, name.text, PATH_MAX - 1);
    }
    size_t size = strlen(orders->folder);
    if (strcmp(name.text, orders->folder) == 0)
        return (struct name){".", true};
    if (strncmp(name.text, orders->folder, size) != 0 || name.text[size] != '/')
        return name;
    const char *rest = name.text + size + 1;
    char top[NAME_MAX + 1];
    snprintf(top, sizeof top, "%.*s", (int)strcspn(rest, "/"), rest);
    name.is_watched = fnmatch(orders->entries, top, FNM_EXTMATCH) == 0;
    if (name.is_watched)
        memmove(name.text, rest, strlen(rest) + 1);
    return name;
}

bool operation_is_watched(struct operation operation)
{
    int code = errno;
    bool is_watched = orders && (name_of(operation.path, operation.descriptor).is_watched ||
                                 (operation.from && name_of(operation.from, -1).is_watched));
    errno = code;
    return is_watched;
}

/* The journal */

static void put_full_path(const char *name, int64_t size, char path[PATH_MAX])
{
    bool is_absolute = size && name[0] == '/';
    require(snprintf(path, PATH_MAX, "%s/%.*s", is_absolute ? "" : orders->folder, (int)size,
                     name) < PATH_MAX);
}

/* Doing an operation twice is harmless: the second try changes nothing, or fails. */
static void finish_interrupted(int journal)
{
    size_t size = (size_t)(orders->begun_bytes - orders->done_bytes);
    struct entry *entry = malloc(size);
    require(entry && pread(journal, entry, size, orders->done_bytes) == (ssize_t)size);
    const char *rest = (const char *)(entry + 1);
    char path[PATH_MAX];
    char from[PATH_MAX];
    put_full_path(rest, entry->path_size, path);
    put_full_path(rest + entry->path_size, entry->from_size, from);
    if (!entry->code || entry->kind == WRITE)
        perform((struct operation){entry->kind, path, from, -1, entry->kind == MKDIR ? 0700 : 0600,
                                   entry->offset, rest + entry->path_size, (size_t)entry->size});
    free(entry);
    orders->done_bytes = orders->begun_bytes;
}

static int lock_journal(void)
{
    int journal = REAL(open)(journal_path, O_RDWR | O_CLOEXEC);
    require(journal >= 0 && TEMP_FAILURE_RETRY(flock(journal, LOCK_EX)) == 0);
    if (orders->begun_bytes > orders->done_bytes && orders->keeps_bytes)
        finish_interrupted(journal);
    return journal;
}

static size_t describe_stack(char *text, size_t capacity)
{
    void *frames[STACK_FRAMES];
    int count = backtrace(frames, STACK_FRAMES);
    size_t size = 0;
    Dl_info place;
    for (int i = 0; i < count && dladdr(frames[i], &place); i++) {
        int added = snprintf(text + size, capacity - size, "%td %s\n",
                             (char *)frames[i] - (char *)place.dli_fbase, place.dli_fname);
        if ((size_t)added >= capacity - size)
            break;
        size += (size_t)added;
    }
    return size;
}

static void begin_entry(int journal, struct operation operation, struct name *name, int64_t code)
{
    struct name from = operation.from ? name_of(operation.from, -1) : (struct name){0};
    char stack[PATH_MAX];
    struct iovec bytes = {(void *)operation.bytes, orders->keeps_bytes ? operation.size : 0};
    if (operation.kind == SYNC && orders->keeps_bytes)
        bytes = (struct iovec){stack, describe_stack(stack, sizeof stack)};
    struct entry entry = {operation.kind,
                          code,
                          operation.offset,
                          (int64_t)strlen(name->text),
                          (int64_t)strlen(from.text),
                          (int64_t)bytes.iov_len};
    struct iovec parts[] = {{&entry, sizeof entry},
                            {name->text, (size_t)entry.path_size},
                            {from.text, (size_t)entry.from_size},
                            bytes};
    int64_t size = (int64_t)sizeof entry + entry.path_size + entry.from_size + entry.size;
    require(pwritev(journal, parts, 4, orders->done_bytes) == size);
    orders->begun_bytes = orders->done_bytes + size;
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("PAWL_FAULTS");
    if (!path)
        return;
    snprintf(journal_path, sizeof journal_path, "%s.journal", path);
    int file = REAL(open)(path, O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(mapped != MAP_FAILED);
    close(file);
    orders = mapped;
    close(lock_journal());
}

/* Faults */

static bool crosses_file_systems(struct operation operation, const struct name *name)
{
    if (!orders->are_apart || !operation.from)
        return false;
    struct name from = name_of(operation.from, -1);
    return strncmp(from.text, name->text, strcspn(name->text, "/") + 1) != 0;
}

static int64_t due_fault(struct operation operation, const struct name *name)
{
    static const char *const kinds[] = {"create", "mkdir", "link",     "rename",
                                        "remove", "write", "truncate", "sync"};
    int64_t code = orders->code;
    char subject[PATH_MAX + 16];
    snprintf(subject, sizeof subject, "%s %s", kinds[operation.kind], name->text);
    if (!code || (code == ENOSPC && operation.kind == REMOVE) ||
        (code == SHORT && operation.size < 2) || fnmatch(orders->pattern, subject, 0) != 0)
        return 0;
    int64_t number = orders->counted++;
    if (number < orders->first || number > orders->last)
        return 0;
    orders->failed++;
    return code;
}

ssize_t operation_run(struct operation operation)
{
    int journal = lock_journal();
    struct name name = name_of(operation.path, operation.descriptor);
    int64_t code = crosses_file_systems(operation, &name) ? EXDEV : due_fault(operation, &name);
    if (code == KILL)
        raise(SIGKILL);
    /* A write that fails leaves its first half behind, as a real one may. */
    if (code)
        operation.size /= 2;
    begin_entry(journal, operation, &name, code);
    ssize_t result = !code || operation.kind == WRITE ? perform(operation) : 0;
    int failure = code > 0 ? (int)code : errno;
    require(result < 0 || (size_t)result == operation.size);
    if (result < 0)
        orders->begun_bytes = orders->done_bytes;
    orders->done_bytes = orders->begun_bytes;
    close(journal);
    errno = failure;
    return code > 0 ? -1 : result;
}
