#pragma once

#include "base/file.h"

/* Copies at most `limit` bytes of a file, and syncs the copy but not its folder. A file that is not
 * there is no error. */
MUST_CHECK bool file_copy(const char *from, const char *to, uint64_t limit, bool *was_there,
                          struct error *error);
/* Copies what a file has from `start` up to `limit`, to the same place in `to`. */
MUST_CHECK bool file_copy_range(const struct file *from, const struct file *to, uint64_t start,
                                uint64_t limit, struct error *error);
/* Makes `link` a symbolic link to an absolute path. */
MUST_CHECK bool path_link(const char *path, const char *link, struct error *error);
