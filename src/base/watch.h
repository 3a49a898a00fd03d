/* Notices of changes in folders. They are hints: a file system may give none, and the system may
 * refuse to watch, so whoever uses them also looks now and then. */
#pragma once

#include "base/core.h"

struct watch;

/* NULL when memory runs out. */
MUST_CHECK struct watch *watch_create(void);
void watch_destroy(struct watch *watch);

/* Readable when there are notices. -1 if there will be none. */
int watch_descriptor(const struct watch *watch);

/* Watches a folder, or goes on watching it. Its notices carry a copy of the label. */
void watch_folder(struct watch *watch, const char *path, const char *label);
/* Stops watching the folders that were not named since the last sweep. */
void watch_sweep(struct watch *watch);

enum notice_kind {
    NOTICE_WRITTEN, /* a file was written to or truncated */
    NOTICE_FILE,    /* a file came, went, or had its attributes changed */
    NOTICE_UNKNOWN, /* a folder changed, or notices were lost; there is no label or name */
};

struct notice {
    enum notice_kind kind;
    const char *label, *name; /* valid until the next call */
};

/* Returns false when none is waiting. */
bool watch_next(struct watch *watch, struct notice *notice);
