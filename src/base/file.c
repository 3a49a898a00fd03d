#include "base/file.h"

#include "base/clock.h"
#include "base/forks.h"
#include "base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_open(struct file *file, const char *path, enum file_mode mode, struct error *error)
{
    static const int flags[] = {
        [FILE_READ] = O_RDONLY,
        [FILE_WRITE] = O_RDWR,
        [FILE_CREATE] = O_RDWR | O_CREAT | O_TRUNC,
        [FILE_ENSURE] = O_RDWR | O_CREAT,
        [FILE_SHARED] = O_RDWR | O_CREAT,
    };
    *file = (struct file){0};
    mode_t permissions = mode == FILE_SHARED ? 0666 : 0600;
    int descriptor = TEMP_FAILURE_RETRY(open(path, flags[mode] | O_CLOEXEC, permissions));
    if (descriptor < 0)
        return FAIL_SYSTEM(error, "cannot open %s", path);
    *file = (struct file){descriptor, strdup(path)};
    if (file->path)
        return true;
    close(descriptor);
    return FAIL_MEMORY(error);
}

void file_close(struct file *file)
{
    if (file->path)
        forks_close(file->descriptor);
    free(file->path);
    *file = (struct file){0};
}

bool file_read_at(const struct file *file, uint64_t offset, void *to, size_t size, size_t *read,
                  struct error *error)
{
    for (*read = 0; *read < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(file->descriptor, (char *)to + *read, size - *read, (off_t)(offset + *read)));
        if (got < 0)
            return FAIL_SYSTEM(error, "cannot read %s", file->path);
        if (got == 0)
            break;
        *read += (size_t)got;
    }
    return true;
}

static bool write_whole(const struct file *file, uint64_t offset, struct slice bytes,
                        struct error *error)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(file->descriptor, bytes.data + done, bytes.size - done, (off_t)(offset + done)));
        if (written < 0)
            return FAIL_SYSTEM(error, "cannot write %s", file->path);
        done += (size_t)written;
    }
    return true;
}

bool file_write_at(const struct file *file, uint64_t offset, struct slice bytes,
                   struct error *error)
{
    if (!bytes.size)
        return true;
    sigset_t signals = thread_block_signals();
    bool ok = write_whole(file, offset, bytes, error);
    thread_restore_signals(&signals);
    return ok;
}

void file_start_sync(const struct file *file)
{
    /* Only a hint: file_sync reports whatever goes wrong. */
    (void)sync_file_range(file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool file_sync(const struct file *file, struct error *error)
{
    return fdatasync(file->descriptor) == 0 || FAIL_SYSTEM(error, "cannot sync %s", file->path);
}

bool file_truncate(const struct file *file, uint64_t size, struct error *error)
{
    return TEMP_FAILURE_RETRY(ftruncate(file->descriptor, (off_t)size)) == 0 ||
           FAIL_SYSTEM(error, "cannot shorten %s", file->path);
}

static struct file_info info_of(const struct stat *status)
{
    return (struct file_info){
        .kind = S_ISREG(status->st_mode)   ? FILE_REGULAR
                : S_ISDIR(status->st_mode) ? FILE_FOLDER
                                           : FILE_OTHER,
        .size = (uint64_t)status->st_size,
        .device = status->st_dev,
        .inode = status->st_ino,
        .modified_ns = status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec,
        .changed_ns = status->st_ctim.tv_sec * 1000000000 + status->st_ctim.tv_nsec,
    };
}

bool file_describe(const struct file *file, struct file_info *info, struct error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return FAIL_SYSTEM(error, "cannot examine %s", file->path);
    *info = info_of(&status);
    return true;
}

bool path_describe(const char *path, struct file_info *info, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0)
        *info = info_of(&status);
    else if (errno == ENOENT || errno == ENOTDIR)
        *info = (struct file_info){.kind = FILE_MISSING};
    else
        return FAIL_SYSTEM(error, "cannot examine %s", path);
    return true;
}

bool path_rename(const char *from, const char *to, struct error *error)
{
    return rename(from, to) == 0 || FAIL_SYSTEM(error, "cannot rename %s to %s", from, to);
}

bool file_is_in_place(const struct file *file, bool *is_in_place, struct error *error)
{
    struct file_info opened;
    struct file_info named;
    TRY(file_describe(file, &opened, error) && path_describe(file->path, &named, error));
    *is_in_place = file_info_same_file(opened, named);
    return true;
}

static int remove_visited(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

bool path_remove(const char *path, struct error *error)
{
    return nftw(path, remove_visited, 8, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           FAIL_SYSTEM(error, "cannot remove %s", path);
}

char *path_resolve(struct arena *arena, const char *folder, const char *path, struct error *error)
{
    char current[PATH_MAX];
    if (path[0] != '/' && !folder && !(folder = getcwd(current, sizeof current))) {
        error_set_system(error, "cannot find the current folder");
        return NULL;
    }
    while (path[0] == '.' && path[1] == '/' && path[2] != '/')
        path += 2;
    char *resolved = path[0] == '/' ? arena_copy(arena, slice_of(path))
                                    : arena_printf(arena, "%s/%s", folder, path);
    if (!resolved)
        (void)FAIL_MEMORY(error);
    return resolved;
}

struct path path_of(const char *format, ...)
{
    struct path path;
    _Static_assert(sizeof path.text > PATH_MAX, "a path that was cut must be too long to use");
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof path.text, format, arguments) < 0)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

struct path path_parent(const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size > 0 && path[size - 1] != '/')
        size--;
    return size ? path_of("%.*s", (int)MAX(size - 1, 1), path) : path_of(".");
}

bool path_temporary(struct path *path, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    uint64_t number;
    TRY(clock_random(&number, error));
    *path = path_of("%s/pawl-%016" PRIx64, folder && *folder ? folder : "/tmp", number);
    return true;
}

static bool read_to_end(const struct file *file, size_t limit, struct buffer *contents,
                        struct error *error)
{
    for (size_t total = 0; total <= limit;) {
        char *to = buffer_reserve(contents, 64 * KIB);
        if (!to)
            return FAIL_MEMORY(error);
        ssize_t got = TEMP_FAILURE_RETRY(read(file->descriptor, to, 64 * KIB));
        if (got <= 0)
            return got == 0 || FAIL_SYSTEM(error, "cannot read %s", file->path);
        contents->size += (size_t)got;
        total += (size_t)got;
    }
    return FAIL(error, ERROR_INVALID, "%s is longer than %zu bytes", file->path, limit);
}

bool file_read_all(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    struct file file;
    bool ok =
        file_open(&file, path, FILE_READ, error) && read_to_end(&file, limit, contents, error);
    file_close(&file);
    return ok;
}

bool file_replace(const char *path, struct slice contents, struct error *error)
{
    struct path draft = path_of("%s.new", path);
    struct path folder = path_parent(path);
    struct file file;
    bool ok = file_open(&file, draft.text, FILE_CREATE, error) &&
              file_write_at(&file, 0, contents, error) && file_sync(&file, error);
    file_close(&file);
    return ok && path_rename(draft.text, path, error) && folder_sync(folder.text, error);
}

bool file_fail_lasting(struct error *error)
{
    static const int codes[] = {EACCES, EPERM,        EROFS, EEXIST, ENOTDIR,
                                EISDIR, ENAMETOOLONG, ELOOP, EXDEV};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (error->kind == ERROR_IO && error->system_code == codes[i])
            error->kind = ERROR_DATA;
    }
    return false;
}

static bool is_empty_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    int count = 0; /* of which two are "." and ".." */
    while (count < 3 && readdir(folder))
        count++;
    closedir(folder);
    return count < 3;
}

/* Nothing is put into a folder until it is durable. So one that is empty may be from a try that
 * failed or was killed before the sync; but not if its parent cannot even be read. */
static bool make_folder(const char *path, mode_t mode, struct error *error)
{
    struct file_info info;
    TRY(path_describe(path, &info, error));
    bool was_there = info.kind == FILE_FOLDER;
    if (was_there && !is_empty_folder(path))
        return true;
    if (!was_there && mkdir(path, mode) != 0 && (errno != EEXIST || info.kind != FILE_MISSING))
        return FAIL_SYSTEM(error, "cannot create the folder %s", path);
    return folder_sync(path_parent(path).text, error) ||
           (was_there && error->system_code == EACCES);
}

static bool make_folders(const char *path, mode_t mode, struct error *error)
{
    for (const char *at = path; *at; at++) {
        if (*at == '/' && at > path && at[strspn(at, "/")]) {
            struct path parent = path_of("%.*s", (int)(at - path), path);
            TRY(make_folder(parent.text, 0777, error));
        }
    }
    return make_folder(path, mode, error);
}

bool folder_ensure(const char *path, struct error *error)
{
    return make_folders(path, 0700, error);
}

bool folder_ensure_shared(const char *path, struct error *error)
{
    return make_folders(path, 0777, error);
}

bool folder_sync(const char *path, struct error *error)
{
    struct file folder;
    TRY(file_open(&folder, path, FILE_READ, error));
    bool ok = fsync(folder.descriptor) == 0 || FAIL_SYSTEM(error, "cannot sync %s", path);
    file_close(&folder);
    return ok;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool read_names(DIR *folder, const char *path, struct arena *arena, struct name_list *list,
                       struct error *error)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno == 0 || FAIL_SYSTEM(error, "cannot list %s", path);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *name = arena_copy(arena, slice_of(entry->d_name));
        list->names = arena_extend(arena, list->names, list->count, sizeof name);
        if (!name || !list->names)
            return FAIL_MEMORY(error);
        list->names[list->count++] = name;
    }
}

bool folder_list(const char *path, struct arena *arena, struct name_list *list, struct error *error)
{
    *list = (struct name_list){0};
    DIR *folder = opendir(path);
    if (!folder)
        return FAIL_SYSTEM(error, "cannot list %s", path);
    bool ok = read_names(folder, path, arena, list, error);
    closedir(folder);
    if (ok && list->count)
        qsort(list->names, list->count, sizeof *list->names, compare_names);
    return ok;
}
