/* An engine as a member of a cluster.
 *
 * A member works in tenures. For each, it fences its slots' earlier owners, brings its store up to
 * date from the state topic, and opens its sources and operators. When its slots change, it commits
 * if it still can, and closes all that again. So nothing else in the engine sees a slot come or go,
 * and a member that was fenced recovers as after a crash. */
#pragma once

#include "connector/kafka/cluster/committer.h"
#include "connector/kafka/cluster/reader.h"
#include "connector/kafka/sink/latest.h"
#include "engine/cluster/courier.h"
#include "engine/cluster/rules.h"
#include "engine/cluster/slot_record.h"
#include "engine/cluster/survey.h"
#include "engine/internal.h"

/* So a slot without a copy is read from its start. */
#define NO_COPY FROM_OLDEST

/* Which slots the local store has, and up to where in the state topic. */
struct state_copy {
    uint64_t charter_id; /* these two as they were read */
    size_t slot_count;
    int64_t offsets[MAX_SLOTS]; /* or NO_COPY */
    int64_t current_us;         /* when they last lacked nothing */
    int64_t saved_ms;           /* on the steady clock */
};

/* A checkpoint's transaction, from its capture until it is committed. */
struct parcel {
    struct arena arena;
    struct buffer offsets; /* of struct group_offset */
    struct buffer sections[MAX_SLOTS];
    struct buffer *events; /* by sink */
    int64_t state_ends[MAX_SLOTS], shuffle_offsets[MAX_SLOTS], journal_offsets[MAX_SLOTS];
    bool is_committed;
};

struct journal_topic {
    struct committer *committer;
    int64_t ends[MAX_SLOTS]; /* the dispatcher's, once that runs */
    struct buffer recovered; /* the notes after the last checkpoint */

    struct monitor monitor; /* guards the marks */
    struct buffer marks;    /* of struct journal_mark, that no checkpoint has passed */
};

/* Lets the dispatcher's thread write the journal only while there is a tenure to write it in. */
struct journal_gate {
    struct monitor monitor; /* guards the rest */
    bool is_paused, is_shut, is_passed;
};

struct database_target {
    struct cluster_courier_config config;
    struct cluster_courier *courier; /* NULL if it is another member's */
    struct cluster_courier_state state;
    struct problem problem;
};

struct tenure {
    struct arena arena;
    struct slots slots;
    uint64_t term;
    struct slot_record records[MAX_SLOTS];
    int64_t *source_watermarks; /* by relation */
    bool is_founding;           /* it is the first to have slot 0 */
    bool is_restoring;
    bool is_open;     /* its operators are */
    bool has_drained; /* what was sent before it began */
    bool is_handing_over;
    int64_t handing_over_ms; /* since when */
    bool was_busy;           /* as its last checkpoint told the others */

    struct committer *committer;
    struct topic_reader
        *reader; /* of the state topic, then the journal, and then the shuffle topic */
    struct exchange exchange;
    struct buffer *events;         /* by sink, since the last capture */
    struct latest_records *latest; /* likewise, for those that need no more */
    size_t event_bytes;
    struct parcel parcel;
    struct journal_topic journal;
    struct database_target *targets;

    uint64_t restored_keys, commits;
};

struct cluster {
    struct site site;
    struct site errand_site; /* the same, but `gives_up` stops it */
    atomic_bool gives_up;
    char label[MEMBER_LABEL_BYTES];
    struct charter charter;
    struct input_topic *inputs;
    size_t input_count;
    size_t *first_partition_counts; /* by input */

    struct membership *membership;
    struct standing standing; /* when it was last polled */
    struct surveyor *_Atomic surveyor;
    uint64_t awaited_survey;
    int64_t survey_due_ms;
    struct problem problem;
    struct error setback; /* why the last tenure that failed did */
    size_t setbacks;
    int64_t setback_ms;

    struct journal_gate gate;
    uint64_t carried_term; /* of the calls that the engine carries; in one term, slots only come */

    struct state_copy copy;
    struct tenure *tenure; /* or NULL */
};

/* member.c */

typedef bool errand_function(struct engine *engine, struct error *error);
/* Runs what may block on another thread, until it no longer fails with an ERROR_IO. */
MUST_CHECK bool member_run_errand(struct engine *engine, errand_function *run, struct error *error);
/* Answers looks, reports the problem (which may be NULL), and sleeps until the bell or the
 * deadline. An ERROR_BUSY if the run is to stop, or the tenure's slots have changed. */
MUST_CHECK bool member_wait(struct engine *engine, const struct error *problem, int64_t deadline_ms,
                            struct error *error);

/* tenure.c */

MUST_CHECK bool tenure_begin(struct engine *engine, struct error *error);
/* Fails if the store is in no state for another. */
MUST_CHECK bool tenure_end(struct engine *engine, bool is_committed, struct error *error);
struct slot_extent tenure_extent(const struct engine *engine);
/* With calls, or with event timers that are due. */
bool tenure_is_busy(struct engine *engine);

/* copy.c */

/* Without a file, it has no slots. */
MUST_CHECK bool copy_read(const char *directory, struct state_copy *copy, struct error *error);
MUST_CHECK bool copy_load(struct engine *engine, struct error *error);
MUST_CHECK bool copy_save(struct engine *engine, struct error *error);
/* Drops the slots that the member does not have. */
MUST_CHECK bool copy_keep_only(struct engine *engine, const struct slots *slots,
                               struct error *error);
/* Of a record of the state topic. An ERROR_DAMAGED unless the key belongs in that partition. */
MUST_CHECK bool copy_read_key(const struct site *site, size_t slot_count,
                              const struct topic_record *record, size_t *shard,
                              struct state_key *key, struct error *error);
/* Reads the tenure's reader to its goal. */
MUST_CHECK bool copy_catch_up(struct engine *engine, struct error *error);

/* shuffle.c */

/* Returns whether the other slots have news to get that no step has brought. */
bool shuffle_follow_sources(struct engine *engine);
void shuffle_send_watermarks(struct engine *engine);
void shuffle_share_watermarks(struct engine *engine);

/* journal_topic.c */

/* Reads the tenure's reader to its goal. */
MUST_CHECK bool journal_topic_recover(struct engine *engine, struct error *error);
/* Waits for a write that is under way. */
void journal_topic_pause(struct cluster *cluster);
/* Gives up the calls that were carried, if there are any. */
void journal_topic_drop_carried(struct engine *engine);
/* Moves the slots' records up to the engine's position in the journal. */
void journal_topic_mark(struct engine *engine);
