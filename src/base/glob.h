/* The files that a path means: one file, those in a folder, or those that match a pattern with `*`,
 * `?`, `[...]` and `**`. A name that exists as it is written is never taken for a pattern.
 * Wildcards pass over hidden names, and over editors' backups, which end in "~". */
#pragma once

#include "base/file.h"
#include "base/watch.h"

struct glob_request {
    const char *path;
    const char *folder;   /* where a relative path starts; NULL for the current one */
    const char *excluded; /* a folder that wildcards pass over, or NULL */
    struct watch *watch;  /* or NULL; gets each folder before it is read, labelled as "" or "a/" */
};

struct glob_match {
    const char *name; /* under the base */
    struct file_info info;
};

struct glob {
    const char *base;    /* the path's leading folders as written: empty, or ending in "/" */
    const char *root;    /* the same, resolved, ending in "/" */
    const char *pattern; /* the rest */
    bool is_literal;     /* the pattern is just a name */
    bool is_missing;     /* the base, or that name, does not exist */

    /* Regular files, by name in byte order. One with several names is here under the first. */
    struct glob_match *matches;
    size_t count;
    size_t visited; /* how many names it took to find them */
};

/* The result is in the arena. */
MUST_CHECK bool glob_expand(const struct glob_request *request, struct arena *arena,
                            struct glob *glob, struct error *error);

/* Whether a file of this name, without its folders, could be a match. */
bool glob_could_match(const struct glob *glob, const char *file_name);
