/* What the parts of a join share. */
#pragma once

#include "operator/join/join.h"

enum join_space {
    JOIN_KEYS_SPACE,    /* key_rows.c */
    JOIN_PAGES_SPACE,   /* key_rows.c */
    JOIN_MATCHES_SPACE, /* key_rows.c */
    JOIN_BACKLOG_SPACE, /* backlog.c */
    JOIN_EXPIRY_SPACE,  /* expiry.c */
};
_Static_assert(JOIN_EXPIRY_SPACE + 1 == JOIN_SPACES, "each space is counted");

enum {
    SIDE_LEFT,
    SIDE_RIGHT,
    SIDE_COUNT
};

struct column_list {
    size_t *columns;
    size_t count;
};

/* A row of a side is stored as an item: its time as 8 bytes that sort, if the join has a time
 * bound, and then its image. That has only the columns that are needed and not in the key. */
struct join_side {
    struct layout layout;
    size_t first_column;        /* where its columns start in the output and the condition */
    struct column_list known;   /* the columns that an item and its key give */
    struct column_list shown;   /* those that the output needs */
    struct column_list checked; /* those that the condition reads */
    bool is_sorted;             /* its items are kept in order, and each once */
    bool is_watched;            /* whether a row has a match decides what the output shows of it */
    bool counts_matches; /* that takes a count for each row, not just the other side's total */

    /* With a time bound, a row's matches lie this far from its own time. */
    size_t time_column;
    int64_t earliest_us, latest_us;
    struct clocks clocks;
};

/* How one item's count changes. */
struct delta {
    struct slice item;
    int64_t count;
    uint64_t order;
    int64_t matches; /* the other side's rows that it has matched so far */
};

/* Where a scan of one side's rows goes on: at an item if they are sorted, else in a page. */
struct row_place {
    struct slice item;
    uint64_t page, offset;
};

/* The unit of work: at most BATCH_ROWS deltas of one side and one key. */
struct job {
    size_t side;
    bool cannot_match; /* its rows have a NULL in their key or time, and are never stored */
    struct delta *deltas;
    size_t count;

    struct row_place place; /* the first row of the other side that it has not finished */
    uint64_t sent;          /* the output for that row so far */
};

struct join_lane {
    _Alignas(64) struct evaluator *condition; /* or NULL */
    struct value **delta_columns;             /* by column of the condition; a row for each delta */
    struct value **row_columns;               /* likewise, with one row: the stored one at hand */
    struct value **pair_columns;              /* what the condition is given */
    struct arena checking;                    /* for the condition, and lasts for one stored row */
    struct buffer bytes;

    /* Output that has not been sent on yet. */
    struct value **columns;
    int8_t *weights;
    uint64_t *orders;
    size_t count, item_bytes;

    /* Of this step. */
    size_t spent_bytes;
    uint64_t sequels; /* how many orders it has made up */
};

struct join_shard {
    uint64_t first_job, end_job; /* the numbers in its backlog */
    /* With a time bound, by side: the time of the oldest row, and the side's highest watermark by
     * which rows of the other side have been freed. */
    int64_t oldest_us[SIDE_COUNT], relied_on_us[SIDE_COUNT];
};

struct join {
    struct stage stage;
    const struct plan *plan;
    const struct relation *relation;
    struct join_side sides[SIDE_COUNT];
    bool shows_pairs, is_timed;
    size_t allowance_bytes; /* for each lane in each step */
    bool has_backlog, may_resume;
    int64_t oldest_us[SIDE_COUNT]; /* in any shard */
    struct join_shard shards[SHARD_COUNT];
    struct join_lane *lanes;
};

/* One worker in one shard. All that the parts allocate is in the lane's `work` arena. */
struct joiner {
    struct join *join;
    struct lane *lane;
    struct join_lane *own;
    struct shard *shard;
    struct error *error;
};

static inline struct joiner joiner_of(struct join *join, struct lane *lane, struct shard *shard,
                                      struct error *error)
{
    return (struct joiner){join, lane, &join->lanes[lane->index], shard, error};
}

static inline uint32_t joiner_space(const struct joiner *joiner, enum join_space space)
{
    return joiner->join->stage.config.space + space;
}

static inline bool joiner_is_spent(const struct joiner *joiner)
{
    return joiner->own->spent_bytes >= joiner->join->allowance_bytes;
}

/* Replaces bytes by a copy that lasts until the output has been sent on. */
MUST_CHECK static inline bool joiner_keep(const struct joiner *joiner, struct slice *bytes)
{
    bytes->data = arena_copy(&joiner->lane->work, *bytes);
    return bytes->data || FAIL_MEMORY(joiner->error);
}

/* Times are microseconds since 1970, and the two ends of the range are the infinities. */
#define TIME_BYTES sizeof(uint64_t)

static inline uint64_t sortable_time(int64_t time_us)
{
    return __builtin_bswap64((uint64_t)time_us ^ UINT64_C(1) << 63);
}

static inline int64_t item_time_us(struct slice item)
{
    assert(item.size >= TIME_BYTES);
    return (int64_t)(__builtin_bswap64(load_u64(item.data)) ^ UINT64_C(1) << 63);
}

static inline int64_t time_plus(int64_t time_us, int64_t distance_us)
{
    if (time_us == INT64_MIN || time_us == INT64_MAX)
        return time_us;
    return (int64_t)MAX(MIN((int128)time_us + distance_us, INT64_MAX), INT64_MIN);
}

/* Sets the side's known columns, in one row of a list that has the columns of both sides. */
MUST_CHECK static inline bool joiner_read_item(const struct joiner *joiner, size_t side,
                                               struct slice key, struct slice item,
                                               struct value **columns, size_t row)
{
    const struct join_side *of = &joiner->join->sides[side];
    size_t skipped = joiner->join->is_timed ? TIME_BYTES : 0;
    struct slice image = {item.data + skipped, item.size - skipped};
    return layout_read_row(&of->layout, key, image, &joiner->lane->work, columns + of->first_column,
                           row, joiner->error);
}

/* setup.c */

/* Fills in the sides and the lanes. */
MUST_CHECK bool join_set_up(struct join *join, const struct join_config *config,
                            struct arena *arena, struct error *error);
void join_tear_down(struct join *join);
