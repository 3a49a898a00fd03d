/* A way to look at a pipeline's state that is the same whether it runs or not. Queries, status and
 * verify are written against this. */
#pragma once

#include "engine/directory.h"
#include "engine/settings.h"
#include "store/slots.h"
#include "store/store.h"

#define MAX_PROBLEMS 16

#define MEMBER_LABEL_BYTES 96

/* Of a running member of a cluster. */
struct member_health {
    char label[MEMBER_LABEL_BYTES];
    struct slots slots; /* their total is 0 until it is known */
    bool has_slots_up_to_date, is_restoring;
    uint64_t restored_keys, offsets_to_restore;
};

struct health {
    const char *state;
    uint64_t resident_bytes; /* 0 unless the pipeline runs */
    int64_t uptime_ms;
    int64_t busy_ms; /* if the engine's thread did not come to the look: for how long it has not */
    bool has_uncommitted;
    int64_t checkpoint_writing_ms;
    uint64_t checkpoint_failures;
    struct store_usage keys;
    uint64_t calls_in_flight;
    uint64_t results_outside; /* of calls, that the journal keeps and the record's letters do not */
    struct problem problems[MAX_PROBLEMS];
    size_t problem_count;
    size_t persist_problem_count; /* these come first */
    struct member_health member;
};

static inline void health_add_problem(struct health *health, const struct problem *problem)
{
    if (problem->error.kind != ERROR_NONE && health->problem_count < MAX_PROBLEMS)
        health->problems[health->problem_count++] = *problem;
}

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
    struct source_extent *extents; /* by relation, with a running engine's progress; else NULL */
    struct survey *survey;         /* of the cluster, with a running member's progress; else NULL */
};

void observation_free(struct observation *observation);
/* Counts the results in the journal after the committed record, as the health's. */
MUST_CHECK bool observation_read_journal(struct observation *seen, const char *directory,
                                         struct error *error);

struct site;

struct observer {
    const char *directory;
    const struct pipeline_plan *plan;
    const struct space_range *spaces; /* by relation */
    struct budget budget;
    /* Free the observation even if this fails, and before the observer goes. */
    bool (*look)(struct observer *observer, struct look look, struct observation *observation,
                 struct error *error);
    const struct site *site; /* of a running member of a cluster; else NULL */
};

/* Observes a state directory from its files, for one look at most of a kind that is given now.
 * While a pipeline has the directory, any but LOOK_AT_RECORD is an ERROR_BUSY. */
MUST_CHECK struct observer *stopped_observer_open(const char *directory, enum look_kind kind,
                                                  struct error *error);
void stopped_observer_close(struct observer *observer);
