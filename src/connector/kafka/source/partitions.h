/* The partitions that a source reads: how far each has got, what has been fetched for it, and
 * whether it is safe to go on. For the engine's thread; nothing here waits for the brokers. */
#pragma once

#include "connector/kafka/source/fetcher.h"
#include "connector/kafka/source/watcher.h"

struct partition {
    bool is_known;    /* it has a bookmark */
    bool is_assigned; /* in this run */
    struct bookmark bookmark;
    int64_t fetched_to;
    int64_t limit; /* where this run ends */
    struct chunk_list chunks;
    rd_kafka_resp_err_t failure; /* of the last fetch */
};

struct partitions {
    const struct topic_options *options;
    struct slots slots;
    bool once;
    bool is_replay; /* it reads each known partition up to its bookmark's `end`, and no other */
    struct bell bell;
    atomic_bool stopping;
    struct kafka_client *surveyor;
    struct fetcher *fetcher;
    struct watcher *watcher;

    struct buffer all;  /* by number */
    size_t first_count; /* as in a bookmark, or 0 if none tells */
    size_t next_turn;
    uint64_t revision;
    bool has_begun;        /* a survey has found where they start and end */
    bool wants_checkpoint; /* a start has just been fixed that a later run would fix elsewhere */

    /* After trouble, nothing is read until a survey has had the chance to explain it. */
    uint64_t awaited_survey; /* or 0 */
    int64_t surveyed_ms;     /* when one last succeeded */
    struct error survey_problem, problem;
};

/* Only reads the position. Free them even if this fails. */
MUST_CHECK bool partitions_load(struct partitions *partitions, const struct topic_options *options,
                                const struct source_config *config, struct slice position,
                                struct error *error);
MUST_CHECK bool partitions_start(struct partitions *partitions, struct warner warner,
                                 struct error *error);
void partitions_free(struct partitions *partitions);

static inline size_t partitions_count(const struct partitions *partitions)
{
    return BUFFER_COUNT(&partitions->all, struct partition);
}

/* Valid until the next update. */
static inline struct partition *partitions_at(const struct partitions *partitions, size_t number)
{
    return &BUFFER_ITEMS(&partitions->all, struct partition)[number];
}

/* Takes in surveys and chunks, and sets `problem`. Fails if reading cannot go on. */
MUST_CHECK bool partitions_update(struct partitions *partitions, struct error *error);
/* The next in turn that has chunks, or NULL. */
struct partition *partitions_next(struct partitions *partitions);
/* Whether all have reached their limits. */
bool partitions_are_finished(const struct partitions *partitions);
/* Succeeds if the topic still has all that the bookmarks cover. Waits for the brokers. */
MUST_CHECK bool partitions_check_history(const struct partitions *partitions, struct error *error);

/* Whether it has never had a row, and has nothing waiting. */
static inline bool partition_is_blank(const struct partition *partition)
{
    return !partition->bookmark.has_had_row &&
           partition->bookmark.offset >= partition->bookmark.end;
}
