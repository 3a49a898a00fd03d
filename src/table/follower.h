/* Follows a changelog from outside the process that writes it, as far as it is synced. */
#pragma once

#include "table/changelog.h"

/* A place between two entries. */
struct log_cursor {
    uint64_t position; /* of a record */
    uint64_t entries;  /* of that record, that are before it */
};

/* One row that a change retracts or inserts. Valid until the next. */
struct log_entry {
    const char *operation; /* "+I", "-U", "+U" or "-D" */
    const char *partition;
    size_t bucket;
    uint64_t offset;
    bool is_undo;
    struct slice key, image;
    struct log_cursor after;
};

/* Set the place, with the synced end as its limit, and the cursor. Zero the rest. */
struct follower {
    struct changelog_place place;
    struct log_cursor cursor;

    struct table_progress progress;
    struct changelog_reader reader;
    bool is_reading;
    uint64_t entries_read;               /* in the reader's record */
    uint64_t change_length, change_done; /* in entries */
};

/* Gives an entry without an operation once it has reached the limit, which may then be raised. */
MUST_CHECK bool follower_next(struct follower *follower, struct log_entry *entry,
                              struct error *error);
void follower_close(struct follower *follower);
