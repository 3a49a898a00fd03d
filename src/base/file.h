/* Files and folders. Every error names the path, and keeps errno in `system_code`. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

/* A zeroed file is closed. */
struct file {
    int descriptor;
    char *path; /* owned; NULL when closed */
};

enum file_mode {
    FILE_READ,
    FILE_WRITE,  /* an existing file */
    FILE_CREATE, /* a new or emptied file, which only the owner can read */
    FILE_ENSURE, /* read and write a file that is created if it is missing */
    FILE_SHARED, /* the same, but for other users too, as far as the umask lets them */
};

enum file_kind {
    FILE_MISSING,
    FILE_REGULAR,
    FILE_FOLDER,
    FILE_OTHER
};

struct file_info {
    enum file_kind kind;
    uint64_t size, device, inode;
    int64_t modified_ns, changed_ns;
};

/* An order in which the names of one file are equal. */
static inline int file_info_compare(struct file_info a, struct file_info b)
{
    return a.device != b.device ? COMPARE(a.device, b.device) : COMPARE(a.inode, b.inode);
}

static inline bool file_info_same_file(struct file_info a, struct file_info b)
{
    return a.kind == b.kind && file_info_compare(a, b) == 0;
}

static inline bool file_info_unchanged(struct file_info a, struct file_info b)
{
    return file_info_same_file(a, b) && a.size == b.size && a.modified_ns == b.modified_ns &&
           a.changed_ns == b.changed_ns;
}

MUST_CHECK bool file_open(struct file *file, const char *path, enum file_mode mode,
                          struct error *error);
/* Reports nothing: whoever cares about what was written has synced it. */
void file_close(struct file *file);

static inline bool file_is_open(const struct file *file)
{
    return file->path != NULL;
}

/* Reads `size` bytes, or fewer at the end of the file. Threads may share the file. */
MUST_CHECK bool file_read_at(const struct file *file, uint64_t offset, void *to, size_t size,
                             size_t *read, struct error *error);
MUST_CHECK bool file_write_at(const struct file *file, uint64_t offset, struct slice bytes,
                              struct error *error);
/* Starts writing to the disk without waiting, which shortens the sync that follows. */
void file_start_sync(const struct file *file);
MUST_CHECK bool file_sync(const struct file *file, struct error *error);
MUST_CHECK bool file_truncate(const struct file *file, uint64_t size, struct error *error);
MUST_CHECK bool file_describe(const struct file *file, struct file_info *info, struct error *error);

/* Follows links. A path that leads nowhere is FILE_MISSING, not an error. */
MUST_CHECK bool path_describe(const char *path, struct file_info *info, struct error *error);
MUST_CHECK bool path_rename(const char *from, const char *to, struct error *error);
/* Whether the path still leads to a file that is open. */
MUST_CHECK bool file_is_in_place(const struct file *file, bool *is_in_place, struct error *error);
/* Removes a file, or a folder with all that is in it. A missing path is no error. */
MUST_CHECK bool path_remove(const char *path, struct error *error);
/* `path` itself if it is absolute, else under `folder`; a NULL folder is the current one. */
MUST_CHECK char *path_resolve(struct arena *arena, const char *folder, const char *path,
                              struct error *error);

/* A path built on the stack. One that is too long comes out as a path that the system refuses. */
struct path {
    char text[4104];
};
struct path path_of(const char *format, ...) PRINTF_LIKE(1);
/* The folder that holds a path. */
struct path path_parent(const char *path);

/* A path in the system's folder for temporary files that nobody can guess. Creates nothing. */
MUST_CHECK bool path_temporary(struct path *path, struct error *error);

/* Appends a whole file, which may be a pipe, and refuses one that is longer than `limit`. */
MUST_CHECK bool file_read_all(const char *path, size_t limit, struct buffer *contents,
                              struct error *error);
/* Gives a file new contents, durably and all at once. */
MUST_CHECK bool file_replace(const char *path, struct slice contents, struct error *error);

/* Makes an ERROR_IO that only the user can end, such as a missing permission, an ERROR_DATA.
 * Returns false. */
bool file_fail_lasting(struct error *error);

/* Creates a folder and its missing parents, durably. Only the owner can enter the last one. */
MUST_CHECK bool folder_ensure(const char *path, struct error *error);
/* The same for a folder that is the user's, and so gets ordinary permissions. */
MUST_CHECK bool folder_ensure_shared(const char *path, struct error *error);
MUST_CHECK bool folder_sync(const char *path, struct error *error);

struct name_list {
    char **names;
    size_t count;
};
/* The names in a folder, in byte order, without "." and "..". */
MUST_CHECK bool folder_list(const char *path, struct arena *arena, struct name_list *list,
                            struct error *error);
