/* The interface of every source but PostgreSQL, which has its own in postgres/postgres_source.h.
 *
 * A step's input is cut into lanes, each a stretch that follows the one before. One thread calls
 * `begin_step`; each lane is then read by one thread, side by side with the others; one thread
 * calls `end_step`. Until then nothing counts, so a lane may guess where its stretch starts and the
 * engine may stop reading one early: `end_step` keeps the lanes that join up, and the engine throws
 * away what it made of the rest. */
#pragma once

#include "connector/connector.h"
#include "operator/split_watermarks.h"
#include "store/slots.h"
#include "value/batch.h"

struct source_config {
    const struct relation *relation;
    const char *folder;       /* where relative paths start */
    const char *state_folder; /* which is never input; may be NULL */
    size_t lane_count;
    bool once;             /* read what is there at the start, and no more */
    bool skip_bad_records; /* else stop at the first */
    struct warner warner;
    const struct slots *slots;    /* in a cluster, whose partitions to read; else NULL */
    size_t first_partition_count; /* in a cluster, what the topic had when that began; else 0 */
    /* If not empty, a saved position of the same source. This one then gives exactly the records
     * that it covers, or fails, and tells no other system how far it is. It needs `once`. */
    struct slice replayed;
};

/* How much of a record pawl_rejects keeps. */
#define REJECT_TEXT_BYTES (64 * KIB)
/* A lane ends early once its rejects take this much. */
#define MOST_REJECT_BYTES (2 * MIB)

/* A record that was skipped. */
struct reject {
    const char *position; /* such as "orders/march.csv:1841" */
    const char *reason;
    struct slice record; /* valid text, cut short if it is huge */
};

enum source_supply {
    SOURCE_READY,     /* a step has begun */
    SOURCE_IDLE,      /* nothing now */
    SOURCE_EXHAUSTED, /* under `once`: nothing ever again */
};

struct source_outcome {
    size_t lanes_kept;            /* the first this many */
    uint64_t records;             /* in those lanes, without the rejected */
    uint64_t bytes;               /* of input that they cover */
    const struct reject *rejects; /* valid until the next step */
    size_t reject_count;
    /* If not NULL, the position is now just before a record that stops the run, for this reason. */
    const struct error *stopped_by;
};

/* When an idle source wants to be asked again. */
struct source_wait {
    int descriptor;      /* when this is readable; -1 for none */
    int64_t deadline_ms; /* or at this time on the steady clock */
    /* What the user should know about the wait, such as that no file matches; else NULL. */
    const struct error *problem;
    bool wants_checkpoint; /* at once, since a later run could not find this position again */
};

struct split_status {
    uint64_t number; /* stays the same through renames */
    const char *id;
    uint64_t position;
    bool has_lag;
    uint64_t lag; /* how far its end was past the position, when last seen */
};

struct split_list {
    struct split_status *splits; /* by rising number */
    size_t count;
};

/* How much input there is now, and how much of that is still to be read. */
struct source_extent {
    enum {
        EXTENT_UNKNOWN,
        EXTENT_BYTES,
        EXTENT_RECORDS
    } unit;
    uint64_t unread;
    uint64_t total; /* only for bytes */
};

struct source {
    const struct source_type *type;
};

struct source_type {
    const char *name;

    /* Judges the options and columns, and touches nothing. Errors are ERROR_INVALID. */
    bool (*check)(const struct relation *relation, struct error *error);

    /* Starts from a saved position, or from the beginning if that is empty. */
    struct source *(*open)(const struct source_config *config, struct slice position,
                           struct error *error);
    void (*close)(struct source *source);

    /* Lays out about `lane_bytes` of input for each of the first *lanes lanes. A trickle takes one.
     */
    bool (*begin_step)(struct source *source, size_t lane_bytes, enum source_supply *supply,
                       size_t *lanes, struct error *error);
    /* The lane's next rows, valid until the next call. No rows means that the lane is finished. The
     * batch has a slot for each declared column; the needed ones are filled. */
    bool (*read)(struct source *source, size_t lane, struct batch *batch, struct error *error);
    /* Makes a row of the lane's last batch a bad record; rows come in rising order. Unless bad
     * records are skipped, the lane ends just before it. */
    bool (*reject)(struct source *source, size_t lane, size_t row, const char *reason,
                   struct error *error);
    bool (*end_step)(struct source *source, struct source_outcome *outcome, struct error *error);

    struct source_wait (*wait)(struct source *source);
    /* Also counts what has come while the source was held back. May be NULL. */
    struct source_extent (*measure)(struct source *source);

    /* Appends the position after the last step, in a form with its own version. */
    void (*save)(const struct source *source, struct buffer *position);
    /* A number that moves whenever `save` would write something else. */
    uint64_t (*revision)(const struct source *source);
    /* Told each saved position once a checkpoint has made it durable. May be NULL. */
    void (*acknowledge)(struct source *source, struct slice position);
    /* For a source whose splits have no order between them, and whose steps read one each; else
     * NULL. The first is asked after `end_step`. The second is then told the split's new watermark.
     */
    struct split_watermarks (*step_watermarks)(const struct source *source);
    void (*note_watermark)(struct source *source, int64_t own_us);
    /* Lists the splits in a saved position, without touching the input. */
    bool (*list_splits)(struct slice position, struct arena *arena, struct split_list *list,
                        struct error *error);
    /* Succeeds if all that the position covers can be replayed. */
    bool (*check_history)(const struct source_config *config, struct slice position,
                          struct error *error);
};

/* Whether every source takes the option, so that a connector must let it pass. */
bool source_is_common_option(const char *name);

/* The type that a source's `connector` option names, once it has checked the relation. */
MUST_CHECK const struct source_type *source_type_of(const struct relation *relation,
                                                    struct error *error);

/* `list_splits`, for a stored position and the name of its type. The position may be empty. */
MUST_CHECK bool source_list_splits(const char *connector, struct slice position,
                                   struct arena *arena, struct split_list *list,
                                   struct error *error);

/* Appends a starter pipeline for the data at a location. */
MUST_CHECK bool source_starter_pipeline(const char *location, struct buffer *sql,
                                        struct error *error);
