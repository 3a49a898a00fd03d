/* A stage is an operator with state. In each step it first takes rows into an inbox for each lane,
 * sorted by shard. Then it runs on each shard, changes that shard's keys, and emits what changed.
 */
#pragma once

#include "operator/flow.h"
#include "store/store.h"
#include "table/table.h"

/* A stage runs on this many keys at a time. Each can emit two rows. */
#define STAGE_CHUNK_KEYS (BATCH_ROWS / 4)

/* A shard's items lie together in slabs, because they are read together. */
struct tray {
    struct buffer items; /* pointers, in order of arrival */
    char *slab;
    size_t slab_left;
};

struct inbox {
    _Alignas(64) struct arena arena;
    struct key_map map; /* for a stage that combines rows as they come */
    size_t count;
    size_t other_bytes; /* that the stage keeps for this lane and step elsewhere */
    struct tray trays[SHARD_COUNT];
};

/* Adds an item for the shard that the hash leads to. NULL when memory runs out. */
MUST_CHECK struct item *inbox_add(struct inbox *inbox, struct slice key, uint64_t hash,
                                  size_t payload_size);

/* Some of a shard's keys, all different and all loaded. The items of each key are linked by `next`,
 * in order of arrival. */
struct chunk {
    struct shard *shard;
    struct item **items;
    const struct state_key *keys;
    size_t count;
};

struct stage_type {
    /* NULL if no outlet feeds the stage. */
    bool (*accept)(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                   struct error *error);
    /* The lane's `work` arena is empty at each call. NULL if the stage's inboxes get no items. */
    bool (*run)(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                struct error *error);

    /* The rest may be NULL. */
    /* Called in every step, after the stage has run on all shards. */
    bool (*finish)(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error);
    /* Called after that, and also if the stage has failed, on the thread that ran it. */
    void (*rest)(struct stage *stage);
    /* Drops what it keeps about a lane outside its inbox: when the step ends, or the lane is lost.
     */
    void (*forget)(struct stage *stage, size_t lane);
    /* When `finish` will have work even without input, in microseconds since 1970. */
    int64_t (*due_us)(const struct stage *stage);
    /* Event time up to which it has emitted all that it will for the rows that it has taken in. */
    int64_t (*hold_us)(const struct stage *stage);
    void (*destroy)(struct stage *stage);

    const struct item_codec *codec; /* NULL if its items may stay on any member of a cluster */

    bool passes_order_on; /* if it needs order, it emits each change, and not just the net one */
    bool reads_no_state;  /* then a chunk is just items, in order of arrival, without keys */
    bool groups_by_key;   /* even so, the items of each key are linked */
};

struct stage_config {
    const struct layout *layout; /* of the rows that it keeps */
    uint32_t space;              /* where it keeps them */
    size_t lane_count;
    struct table *table;      /* or NULL, if they are no table's */
    struct outlet *output;    /* or NULL */
    struct held_errors *held; /* or NULL */
    bool is_source;           /* its rows come from outside, in order */
};

/* In a cluster, how far event time has got for a stage that `leads_to_timers`. */
struct shared_time {
    int64_t local_us;    /* for the rows that this member has yet to send it */
    int64_t sent_us;     /* the same, as the other slots were last told */
    int64_t received_us; /* for the rows that any member has yet to send it here */
    int64_t others_us;   /* the same without this member's own; it can fall */
};

struct stage {
    const struct stage_type *type;
    struct stage_config config;
    struct inbox *inboxes; /* by lane */
    /* Whether its result, or that of a stage after it, depends on the order of its rows; and
     * whether a sink shows that order. */
    bool needs_order, shows_order;
    bool is_serial;       /* it runs on one thread */
    bool follows_stage;   /* not only sources feed it */
    bool is_timed;        /* a source with event time feeds it */
    bool leads_to_timers; /* it or a stage after it acts on event time */
    struct shared_time time;
    const struct relation *owner;
    bool is_paused; /* it is not run, and nothing of it is due; see graph_fill.h */
};

/* Gives `size` zeroed bytes that start with a stage. */
MUST_CHECK void *stage_create(const struct stage_type *type, size_t size,
                              const struct stage_config *config, struct error *error);
void stage_destroy(struct stage *stage);

/* The memory that a lane's inbox has filled. */
size_t stage_inbox_bytes(const struct stage *stage, size_t lane);
void stage_discard(struct stage *stage, size_t lane);

/* Runs the stage on all that it has taken in. The pool's workers use the lanes. */
MUST_CHECK bool stage_run(struct stage *stage, struct store *store, struct pool *pool,
                          struct lane *lanes, struct error *error);

/* Notes that a key's held error has changed. NO_VALUE stands for none. */
void stage_replace_fault(const struct stage *stage, struct lane *lane, struct slice before,
                         struct slice after);

/* Collects a chunk's changes for the stage's table and output. Zero all but the first two. */
struct emitter {
    struct stage *stage;
    struct lane *lane;
    struct value **columns;
    int8_t *weights;
    uint64_t *orders;
    size_t count;
};

/* Does nothing if the images are the same. They are copied; the key must outlive the chunk. */
MUST_CHECK bool emitter_add(struct emitter *emitter, const struct change *change,
                            struct error *error);
/* The same, but only for the output, and with an order. */
MUST_CHECK bool emitter_send(struct emitter *emitter, const struct change *change, uint64_t order,
                             struct error *error);
MUST_CHECK bool emitter_flush(struct emitter *emitter, struct error *error);
