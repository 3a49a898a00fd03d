/* The engine's part in durable calls. It takes the dispatcher's notes into the mailboxes, lets the
 * stages resume, brings checkpoints forward for new letters, and holds back what feeds a full
 * stage.
 */
#pragma once

#include "engine/edit.h"
#include "engine/observer.h"
#include "engine/requests.h"

struct capture;

/* A member that only gains slots keeps its dispatcher, and its run's id, for its next tenure. So
 * the calls that are under way need not end first. */
struct carried_calls {
    struct dispatcher *dispatcher; /* or NULL */
    uint64_t inputs, journal_position;
};

struct calls {
    struct switchboard board;
    struct path folder;              /* the journal's */
    struct dispatcher_health health; /* when it was last polled */
    bool is_winding_down;
    bool *is_held_back; /* by relation: it feeds a stage that is full */
    struct requests unparks;
    uint64_t parked_keys;
    struct problem journal_problem, trouble, parked;

    /* As of the last checkpoint that was captured, and of the last that was committed. */
    uint64_t captured_inputs, captured_removals, captured_drops, checkpointed_position;
    uint64_t committed_drops;

    struct mail_slot slot; /* these two are scratch */
    struct letter letter;
};

/* In this order, with the graph built before the second. */
MUST_CHECK bool calls_prepare(struct engine *engine, struct error *error);
MUST_CHECK bool calls_recover(struct engine *engine, const struct record *stored,
                              const struct edit *edit, struct error *error);
MUST_CHECK bool calls_start(struct engine *engine, struct error *error);
/* Starts no more calls, and gives those that are under way some time to end. */
void calls_wind_down(struct engine *engine);
/* A checkpoint must hold all letters. Comes before calls_close. */
void calls_carry(struct engine *engine);
void calls_close(struct engine *engine);
/* NULL if there is none. */
struct mailroom *calls_mailroom_at(const struct engine *engine, struct address address);
MUST_CHECK bool calls_take_notes(struct engine *engine, struct slice notes, struct error *error);
/* Takes note of the dispatcher's health, of full stages, and of requests to unpark. */
MUST_CHECK bool calls_poll(struct engine *engine, struct error *error);
bool calls_have_work(const struct engine *engine);
MUST_CHECK bool calls_step(struct engine *engine, struct error *error);
/* Whether any letter will go on without the user. */
bool calls_are_busy(struct engine *engine);
uint64_t calls_letter_count(const struct engine *engine);
bool calls_hold_any(const struct engine *engine);
bool calls_hold_capture(const struct engine *engine, const struct capture *capture);
bool calls_need_checkpoint(const struct engine *engine);
/* Brings their counts in the engine's record up to date. */
void calls_save(struct engine *engine);
/* A checkpoint's three parts: at its capture, once it is committed, and on its thread after that.
 */
void calls_mark(struct engine *engine);
void calls_release(struct engine *engine);
MUST_CHECK bool calls_prune(const struct engine *engine, struct error *error);
void calls_describe(const struct engine *engine, struct health *health);
