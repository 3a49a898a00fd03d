/* The folder of a file sink: files appear in it whole, once each, and in the order of their names.
 * Whoever reads them may remove them, or everything there, at any time. */
#pragma once

#include "base/file.h"
#include "connector/sink.h"

/* A zeroed outlet is closed. */
struct outlet {
    const struct target_config *config;
    struct path folder;
    struct file mark; /* the hidden file that holds the lock, and a copy of the ledger */
    struct batch_id ledger;
    int64_t named_us;     /* the time in the newest name */
    struct buffer drafts; /* the names of the files that are not yet shown, each with a zero byte */
    struct buffer checksums; /* of those files, once they are complete */
};

MUST_CHECK bool outlet_create_ledger(const struct target_config *config, struct error *error);
/* Checks the ledger, and the drafts that wait beside it. */
MUST_CHECK bool outlet_verify(const struct target_config *config, struct error *error);

/* Takes the lock, and finishes or clears away what a killed run left. Close it even on failure. */
MUST_CHECK bool outlet_open(struct outlet *outlet, const struct target_config *config,
                            const char *folder, struct error *error);
void outlet_close(struct outlet *outlet);

/* Puts the folder and the lock back if they were removed. Not during a delivery. */
MUST_CHECK bool outlet_refresh(struct outlet *outlet, struct error *error);

/* Creates a hidden file for the next commit. The caller fills, syncs and closes it. */
MUST_CHECK bool outlet_add_draft(struct outlet *outlet, struct slice extension, struct file *draft,
                                 struct error *error);
/* Moves the ledger and shows the drafts, both or neither. */
MUST_CHECK bool outlet_commit(struct outlet *outlet, struct batch_id to, struct error *error);

/* Reports the pipeline's hidden files in the folder and, `for_real`, removes them. */
MUST_CHECK bool outlet_drop(const char *folder, struct owner owner, bool for_real,
                            struct buffer *report, struct error *error);
