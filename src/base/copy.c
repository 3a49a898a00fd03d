#include "base/copy.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK_BYTES MIB

bool file_copy_range(const struct file *from, const struct file *to, uint64_t start, uint64_t limit,
                     struct error *error)
{
    char *block = malloc(BLOCK_BYTES);
    bool ok = block || FAIL_MEMORY(error);
    size_t size = BLOCK_BYTES;
    for (uint64_t offset = start; ok && offset < limit && size == BLOCK_BYTES; offset += size)
        ok = file_read_at(from, offset, block, MIN(BLOCK_BYTES, limit - offset), &size, error) &&
             file_write_at(to, offset, (struct slice){block, size}, error);
    free(block);
    return ok;
}

bool file_copy(const char *from, const char *to, uint64_t limit, bool *was_there,
               struct error *error)
{
    struct file original = {0}, copy = {0};
    *was_there = file_open(&original, from, FILE_READ, error);
    if (!*was_there)
        return error->system_code == ENOENT;
    bool ok = file_open(&copy, to, FILE_CREATE, error) &&
              file_copy_range(&original, &copy, 0, limit, error) && file_sync(&copy, error);
    file_close(&copy);
    file_close(&original);
    return ok;
}

bool path_link(const char *path, const char *link, struct error *error)
{
    return symlink(path, link) == 0 || FAIL_SYSTEM(error, "cannot create the link %s", link);
}
