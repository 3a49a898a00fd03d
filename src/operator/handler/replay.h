/* The calls of a handler's code. Each time that the code runs for a turn, it gets what the letter
 * has recorded, in order, and what it asks beyond that is planned. */
#pragma once

#include "operator/call/mailroom.h"

#define MAX_CALLS_IN_A_TURN 1000

/* What becomes of the turn. Any but the first takes back all that the code did. */
enum replay_verdict {
    REPLAY_GOES_ON,
    REPLAY_WAITS,
    REPLAY_DIFFERS,
    REPLAY_REJECTS, /* a failure was not caught, under on_error = 'skip' */
    REPLAY_HALTS,   /* the same under 'stop' */
};

/* Set `mailroom`, and zero the rest. It serves many turns. */
struct replay {
    struct mailroom *mailroom;
    struct letter letter;
    struct buffer made; /* of struct made_call */
    uint32_t uuid_count;

    enum replay_verdict verdict;
    size_t differs_at;   /* a place among the letter's calls */
    struct error reason; /* for the last three verdicts */
};

void replay_free(struct replay *replay);

/* Reads a letter, without the calls that an earlier run planned and never sent. */
MUST_CHECK bool replay_load(struct replay *replay, struct mail_slot *slot, struct error *error);

static inline void replay_begin(struct replay *replay)
{
    replay->made.size = 0;
    replay->uuid_count = 0;
    replay->verdict = REPLAY_GOES_ON;
}

/* These two fail with an error for a misuse, and without one when they reach another verdict. The
 * request is copied into the arena. */
MUST_CHECK bool replay_start(struct replay *replay, struct slice function, struct slice request,
                             struct arena *arena, size_t *number, struct error *error);
/* The call that it gives has ended, and is valid until the next start. */
MUST_CHECK bool replay_await(struct replay *replay, size_t number, bool catches_failure,
                             const struct call_record **call, struct error *error);
/* Takes back `catches_failure`, and awaits the call again. */
MUST_CHECK bool replay_rethrow(struct replay *replay, size_t number, struct error *error);
struct uuid_text replay_uuid(struct replay *replay);

/* After the code has returned without a failure: it must have made every call that is recorded for
 * the turn, or for the letter if the turn is its last, and they must all have ended. */
void replay_conclude(struct replay *replay, bool is_last_turn);
/* After it has failed, only the first of those must hold. */
void replay_conclude_failure(struct replay *replay, bool is_last_turn, const struct error *failure);
/* Sends out the calls that the turn waits for. The slot is the letter's. */
MUST_CHECK bool replay_submit(struct replay *replay, const struct mail_slot *slot,
                              struct error *error);
void replay_next_turn(struct replay *replay);
