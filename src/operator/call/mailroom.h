/* A mailroom keeps the letters of one stage that makes calls, and hands their calls to the
 * dispatcher. Workers may use it side by side, each on its own shard. */
#pragma once

#include "base/thread.h"
#include "operator/call/dispatcher.h"
#include "operator/call/letter.h"
#include "operator/stage.h"
#include "store/slots.h"

/* Replies that a rebuild has left unused. Part of the checkpoint. */
struct spares {
    uint64_t count;
    uint64_t epoch; /* in their keys, so that expired ones are never found */
    int64_t expire_us;
    bool must_fit; /* the user has asked for a rebuild, so one that does not is asked for again */
};

/* What all of a pipeline's mailrooms share. */
struct switchboard {
    struct dispatcher *dispatcher;
    struct callee_list callees;
    uint64_t run;
    size_t slot_count;
    const bool *is_held_back; /* by relation: it is or feeds a stage that is full */
    bool is_in_cluster;
    _Atomic uint64_t inputs;          /* that this run has numbered */
    _Atomic uint64_t dropped_results; /* that have left the mailboxes in this run */
    _Atomic uint64_t removed_letters; /* likewise */
    atomic_bool has_new_letters;      /* since the last checkpoint was captured */
    _Atomic size_t request_bytes;     /* about what the dispatcher holds */
    size_t request_budget;
    struct spares *spares;
    uint32_t spare_space;

    struct monitor monitor; /* guards `failure` during a step */
    struct error failure;   /* the first call that failed under on_error = 'stop' */
};

struct mailroom;

/* These run between steps. */
struct mailroom_type {
    /* For each letter that is there at the start, by shard and in key order. */
    bool (*restore)(struct mailroom *mailroom, size_t shard, struct slice box, uint64_t number,
                    struct error *error);
    /* One of the letter's calls has ended. */
    bool (*wake)(struct mailroom *mailroom, size_t shard, struct slice box, uint64_t number,
                 struct error *error);
};

struct mailroom {
    const struct mailroom_type *type;
    struct stage *stage;
    struct switchboard *board;
    const struct relation *relation;
    const struct plan *plan;     /* its PLAN_CALL; NULL for a handler's */
    uint32_t space, reply_space; /* a relation's mailrooms share both */
    uint32_t number;             /* among those */

    _Atomic uint64_t letters, results; /* that it holds */
    _Atomic uint64_t parked_keys;      /* whose replay differs */
    atomic_bool has_used_result;

    /* A stage resumes its letters only in a step of its own, so that the orders of its output are
     * not mixed with any others. */
    bool has_work, is_resuming;
    bool is_held_back; /* it or a stage after it is full, so timers wait */
};

/* The place of one letter. A zeroed one is empty and ready. */
struct mail_slot {
    struct shard *shard;
    struct buffer key, bytes;
};

/* A box is one key's mailbox, and numbers its letters. */
void mail_slot_select(struct mail_slot *slot, const struct mailroom *mailroom, struct shard *shard,
                      struct slice box, uint64_t number);
void mail_slot_free(struct mail_slot *slot);

/* Gives the letter an id, unless it has one. */
void mailroom_identify(struct mailroom *mailroom, struct letter *letter);

/* If there is none, the letter is not `is_stored`. It points into the store until it is changed. */
MUST_CHECK bool mailroom_get(struct mailroom *mailroom, struct mail_slot *slot,
                             struct letter *letter, struct error *error);
/* These two end the life of the letter's slices. */
MUST_CHECK bool mailroom_put(struct mailroom *mailroom, struct mail_slot *slot,
                             struct letter *letter, struct error *error);
MUST_CHECK bool mailroom_remove(struct mailroom *mailroom, struct mail_slot *slot,
                                struct letter *letter, struct error *error);

/* If not, a handler's code must not run, since there is no room for the requests that it may make.
 */
static inline bool mailroom_can_plan(const struct mailroom *mailroom)
{
    const struct switchboard *board = mailroom->board;
    return board->request_bytes < board->request_budget || !mailroom->letters;
}

/* Has the dispatcher make a call of the slot's letter. */
MUST_CHECK bool mailroom_submit(struct mailroom *mailroom, const struct mail_slot *slot,
                                const struct callee *callee, struct call_record *call,
                                struct error *error);

/* Under on_error = 'stop', a failure gets fresh attempts in each run. Returns whether it did so. */
bool mailroom_renew(const struct mailroom *mailroom, const struct callee *callee,
                    struct call_record *call);
/* Ends the run after a last checkpoint. The letter stays. */
void mailroom_halt(struct mailroom *mailroom, const char *reason);

/* The rest is for the engine, between steps. */

bool mailroom_has_address(const struct mailroom *mailroom, struct address address);
MUST_CHECK bool mailroom_restore(struct mailroom *mailroom, struct address address,
                                 const struct letter *letter, struct error *error);
/* Puts a note into its letter, if that still waits for the call, and with it all that follow it in
 * the reader and have its address. The slot and the letter are scratch. */
MUST_CHECK bool mailroom_take_notes(struct mailroom *mailroom, struct store *store,
                                    struct call_note note, struct reader *following,
                                    struct mail_slot *slot, struct letter *letter,
                                    struct error *error);
