/* What has been read of which files. This is the source's saved position. */
#pragma once

#include "connector/file/mark.h"

struct input;

/* Hints that save looking: a file as it was when it last had a split's bytes. */
struct sighting {
    struct file_info info;
    bool is_finished;     /* it had nothing more */
    uint64_t packed_hash; /* its content_packed_hash, if it was finished and compressed */
};

/* Bytes that were read, under whatever name they have now. */
struct split {
    uint64_t number;
    char *name; /* under the path's base, as valid text */
    struct mark mark;
    uint64_t lines;        /* line ends before the offset */
    struct buffer dialect; /* in its saved form */

    uint64_t lost_order; /* 0 while a file has the bytes; else higher for a later loss */
    bool was_truncated;  /* it was lost because its file was emptied in place */
    bool is_short_copy;  /* its file is a copy that was taken before the last bytes were read */
    bool has_open_line;  /* the last record was taken without a line end */

    struct sighting seen;
    struct input *input; /* the matched file that has the bytes now; not saved */
};

/* A zeroed ledger is empty and ready. */
struct ledger {
    struct split **splits; /* by rising number */
    size_t count, capacity;
    uint64_t last_number, last_lost_order;
    uint64_t most_present;    /* the most splits that had a file at one time */
    uint64_t forgotten_count; /* lost splits that were dropped */
    uint64_t revision;        /* whoever changes something that is saved adds one */
};

MUST_CHECK bool ledger_load(struct ledger *ledger, struct slice position, struct error *error);
void ledger_save(const struct ledger *ledger, struct buffer *out);
void ledger_free(struct ledger *ledger);

/* A split with a number and nothing else. NULL when memory runs out. */
MUST_CHECK struct split *ledger_add(struct ledger *ledger);
/* Drops the splits that were lost longest ago. So many are kept that all files can go at once, as
 * they do with an unmounted disk, and be recognised when they are back. */
MUST_CHECK bool ledger_forget_old(struct ledger *ledger, struct error *error);
