/* What the files of the window stage share. It keeps these in each shard:
 *
 *   the stage's own space   the rows that are shown, without state, by their group's key
 *   the groups' space       the aggregate's open groups; its calls' spaces follow
 *   the lists' space        "m": the time below which rows are late for good (8 bytes),
 *                           and the ordered sets below
 *
 * A time in an item is 8 bytes that sort. A window is due once the watermark's own window starts
 * after its time, which is its start or, for a session, its last microsecond.
 *
 * A serial (4 bytes) makes new items lie together, so that a step changes few pages. It need not be
 * unique, and is 0 in an item that may have to be found again by its key. */
#pragma once

#include "operator/exchange.h"
#include "operator/ordered_set.h"
#include "operator/window/window.h"
#include "sql/window.h"

/* The first byte of a set's name. */
enum window_list {
    LIST_OPEN = 'o',       /* each open window's time, a serial and its key */
    LIST_RETAINED = 'e',   /* the same for the closed ones that will expire */
    LIST_LITTER = 'l',     /* the same for the closed ones that have left belongings or rows */
    LIST_BELONGINGS = 'b', /* of each key in a call's space: see groups.c */
    /* These two have a session's key without its start in their names. */
    LIST_SESSIONS = 's', /* the time of each one's last row, and its start */
    LIST_ROWS = 'r',     /* each row's time and image, if groups cannot simply be added up */
};

#define TIME_BYTES sizeof(int64_t)
#define SERIAL_BYTES sizeof(uint32_t)
#define NEVER INT64_MAX

/* What an item holds after its key. Times are timestamps, even if the key is a date. */
struct window_row {
    uint64_t order;
    int64_t time;        /* its window's start or, in a session, its own; INT64_MIN for NULL */
    int64_t sender_us;   /* the watermark that it met on another member */
    struct slice image;  /* the aggregate's input */
    struct slice record; /* packed, for pawl_rejects */
    uint16_t origin;     /* its slot plus one; 0 if it has come through the brokers */
    bool is_retraction, is_null;
};

struct window_shard {
    bool is_loaded;
    int64_t closed_below; /* as of the last step */
    int64_t stored_below; /* as of now */
    /* No later than the first time in each list. */
    int64_t first_open, first_retained;
    bool has_litter;
    size_t opened;   /* windows, in this step */
    size_t littered; /* keys and rows, likewise */
    int64_t reach;   /* the last time that this step can close here */
    uint32_t serial;
};

struct window_lane {
    _Alignas(64) struct arena arena; /* lasts for a chunk */
    struct arena scratch;            /* for one use of a list */
    struct buffer item, census;
    struct buffer rows, touched; /* of pointers to rows; of groups' keys, as slices */
    struct buffer partials, keys;
    struct window_ruler ruler;
    size_t emitted_bytes;

    /* The batch on its way into the groups. */
    struct arena batch;
    struct value **columns;
    int8_t weights[BATCH_ROWS];
    size_t count;
};

struct window {
    struct stage stage;
    struct window_config config;
    const struct window_plan *plan;
    struct arena arena;
    struct layout input; /* a session's key is without its start */
    struct schema record;
    struct type time_type;
    bool can_retract, has_belongings, keeps_rows;

    struct plan grouping;
    struct stage *groups;
    uint32_t lists_space;

    struct window_lane *lanes;
    struct window_shard shards[SHARD_COUNT];
    int64_t first_open, first_retained; /* of all shards */
    bool has_chores;                    /* one has litter, or has not been read */
    size_t pace; /* the windows that a shard closes in a step, beside those that it opened */
};

/* Work on one shard. */
struct visit {
    struct window *window;
    struct lane *lane;
    struct window_lane *own;
    struct shard *shard;
    struct window_shard *place;
    struct error *error;
};

/* lists.c */

MUST_CHECK bool visit_start(struct visit *visit, struct window *window, struct lane *lane,
                            struct shard *shard, struct error *error);
/* From the next step on, rows up to this time are late in the shard, whatever the clocks say. */
MUST_CHECK bool visit_close_until(struct visit *visit, int64_t time);

struct list {
    enum window_list kind;
    struct slice partition;
};

/* An item that starts with a time. */
struct listed {
    int64_t time; /* NEVER past the last */
    struct slice rest;
    struct slice item;
};

MUST_CHECK bool list_add(struct visit *visit, struct list list, struct slice item, int64_t count);
MUST_CHECK bool list_add_timed(struct visit *visit, struct list list, int64_t time,
                               struct slice rest, int64_t count);
/* The first item above another, copied to the arena; or NO_VALUE. */
MUST_CHECK bool list_next(struct visit *visit, struct list list, struct slice after,
                          struct arena *arena, struct slice *item);
MUST_CHECK bool list_seek(struct visit *visit, struct list list, int64_t time, struct arena *arena,
                          struct listed *found);
MUST_CHECK bool list_advance(struct visit *visit, struct list list, struct arena *arena,
                             struct listed *found);
/* Of an item that is there. */
MUST_CHECK bool list_count(struct visit *visit, struct list list, struct slice item,
                           int64_t *count);
/* Puts a window on the open list, or with -1 takes it off. */
MUST_CHECK bool list_open(struct visit *visit, int64_t time, struct slice key, int count);

/* Appends the shard's next serial, or 0. */
void serial_write(struct visit *visit, bool is_zero, struct buffer *out);
void time_write(int64_t time, char *to);
int64_t time_read(const char *from);

/* groups.c */

/* A date counts as its midnight, and NULL as INT64_MIN. */
int64_t window_time_of(const struct window *window, const struct value *value);
/* Where the time is in a group's key, or where it would be in a session's key without it. */
size_t window_time_offset(struct visit *visit, struct slice key);

/* With a `start`, the row goes to that session. Its bytes must stay until the lane's `batch` arena
 * is emptied, as it is when the batch is full and by groups_flush. */
MUST_CHECK bool groups_add(struct visit *visit, struct slice key, struct slice image,
                           const int64_t *start, int weight);
/* Stores all that was added. */
MUST_CHECK bool groups_flush(struct visit *visit);
/* Removes a group, but not its belongings. */
MUST_CHECK bool groups_remove(struct visit *visit, struct slice key);
/* Removes belongings of a group while *budget lasts, and says whether it has more. */
MUST_CHECK bool groups_clear(struct visit *visit, struct slice key, size_t *budget, bool *has_more);
/* Loads these keys, which are slices, from a space. */
MUST_CHECK bool groups_load(struct visit *visit, const struct buffer *keys, uint32_t space);

/* showing.c */

/* The key must stay until the emitter is flushed. */
MUST_CHECK bool show_update(struct visit *visit, struct emitter *emitter, struct slice key);
MUST_CHECK bool show_closed(struct visit *visit, struct emitter *emitter, struct listed window);
MUST_CHECK bool show_expired(struct visit *visit, struct emitter *emitter, struct slice key);

/* late.c */

/* The start of the first window that a watermark has not passed. */
int64_t window_first_open(struct window_lane *own, int128 watermark_us);
/* What a row from this member's sources has met, in a cluster. */
int64_t window_sender_us(const struct window *window, uint64_t order);
/* Lists a key's rows in the lane's `rows`, and refuses those that are late. */
MUST_CHECK bool window_admit(struct visit *visit, struct item *first);

/* sessions.c */

/* Both work on the lane's `rows`, and note the groups in `touched`. The second takes the rows that
 * the first has left, after groups_flush. */
MUST_CHECK bool sessions_insert(struct visit *visit, struct slice partition);
MUST_CHECK bool sessions_retract(struct visit *visit, struct slice partition);
/* Takes a session that is due off its key's list. */
MUST_CHECK bool sessions_close(struct visit *visit, int64_t time, struct slice key);
/* As groups_clear, for the rows of a closed session. */
MUST_CHECK bool sessions_clear(struct visit *visit, int64_t time, struct slice key, size_t *budget,
                               bool *has_more);

/* closing.c: parts of the stage's type */

bool window_finish(struct stage *stage, struct store *store, struct pool *pool, struct lane *lanes,
                   struct error *error);
int64_t window_due_us(const struct stage *stage);
int64_t window_hold_us(const struct stage *stage);
