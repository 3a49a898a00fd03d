/* What the files of the handler stage share. */
#pragma once

#include "operator/arrival.h"
#include "operator/handler/handler.h"
#include "operator/handler/mailboxes.h"

struct handler_lane {
    _Alignas(64) struct key_state state;
    struct buffer emitted; /* for each row, its order (8 bytes) and its packed values */
    struct arena arena;
    struct replay replay;
    struct mail_slot slot;
    struct buffer input; /* of a letter that is being posted */
};

struct handler {
    struct stage stage;
    struct handler_config config;
    struct handler_lane *lanes;
    /* No key of the shard is listed before this. INT64_MIN until the order has been read. */
    int64_t due_us[SHARD_COUNT][TIMER_KINDS];
    size_t keys_per_waking; /* for each shard */
    bool is_watched;
    struct time_hold progress;
    int64_t held_us; /* by the keys that wait */
    struct mailboxes mailboxes[SHARD_COUNT];
};

/* Working on the keys of one shard, one key at a time. */
struct shift {
    struct handler *handler;
    struct lane *lane;
    struct handler_lane *own;
    struct shard *shard;
    struct invocation invocation;
    uint64_t last_order;     /* of the key's last turn in this step, or 0 */
    struct mailbox *mailbox; /* the key's, or NULL if it does not wait */
};

/* A row, or just the passing of time. */
struct handler_input {
    struct slice image; /* NO_VALUE without a row */
    bool is_retraction;
    uint64_t order;
    uint64_t most_cleared; /* entries of an expired key */
};

/* shift.c */

MUST_CHECK bool shift_start(struct shift *shift, struct stage *stage, struct lane *lane,
                            struct shard *shard, struct error *error);
MUST_CHECK bool shift_load_key(struct shift *shift, const struct state_key *key,
                               struct error *error);
MUST_CHECK bool shift_save_key(struct shift *shift, const struct state_key *key,
                               struct error *error);
/* Saves and loads the key now and then, which frees the copies that its changes made. */
MUST_CHECK bool shift_tidy_key(struct shift *shift, const struct state_key *key,
                               struct error *error);
/* Runs the code for the timers that are due by the clock and watermark of the replay's letter, and
 * then for the row. It stops at a turn whose verdict is not REPLAY_GOES_ON. */
MUST_CHECK bool shift_handle(struct shift *shift, const struct handler_input *input,
                             struct error *error);
MUST_CHECK bool shift_send_emitted(struct shift *shift, struct error *error);

/* mail.c */

extern const struct mailroom_type handler_mailroom_type;

/* Handles an input of the loaded key now, or else puts it in the key's mailbox. */
MUST_CHECK bool shift_take(struct shift *shift, const struct handler_input *input,
                           int64_t watermark_us, struct error *error);
/* Goes on with some of the shard's keys whose calls have ended. */
MUST_CHECK bool shift_resume(struct shift *shift, struct error *error);
/* The lowest hold of any mailbox. */
int64_t handler_find_hold_us(const struct handler *handler);
