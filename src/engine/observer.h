/* A way to look at a pipeline's state that is the same whether it runs or not. Queries, status and
 * verify are written against this. */
#pragma once

#include "engine/directory.h"
#include "engine/settings.h"
#include "store/store.h"

#define MAX_PROBLEMS 16

struct health {
    const char *state;
    uint64_t checkpoint_failures;
    struct store_usage keys;
    struct problem problems[MAX_PROBLEMS];
    size_t problem_count;
    size_t persist_problem_count; /* these come first */
};

enum look_kind {
    LOOK_AT_RECORD,     /* only the committed record, as both; needs no lock */
    LOOK_AT_PROGRESS,   /* both records and the health; no snapshot */
    LOOK_AT_ROWS,       /* the current record, and a snapshot that is current for the ranges */
    LOOK_AT_CHECKPOINT, /* the committed record and its snapshot, also as the current record */
};

struct look {
    enum look_kind kind;
    const struct key_range *ranges;
    size_t range_count;
};

struct observation {
    struct record current; /* all that it covers is durable, in the changelogs at least */
    struct record committed;
    struct health health;
    struct snapshot snapshot;
};

void observation_free(struct observation *observation);

struct observer {
    const char *directory;
    const struct pipeline_plan *plan;
    const struct space_range *spaces; /* by relation */
    struct budget budget;
    /* Free the observation even if this fails, and before the observer goes. */
    bool (*look)(struct observer *observer, struct look look, struct observation *observation,
                 struct error *error);
};

/* Observes a state directory from its files, for one look at most of a kind that is given now.
 * While a pipeline has the directory, any but LOOK_AT_RECORD is an ERROR_BUSY. */
MUST_CHECK struct observer *stopped_observer_open(const char *directory, enum look_kind kind,
                                                  struct error *error);
void stopped_observer_close(struct observer *observer);
