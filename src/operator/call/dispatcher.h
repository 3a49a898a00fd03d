/* Makes calls on threads of its own, and keeps the journal of them.
 *
 * A call waits for a checkpoint that holds its input, and then for one of its callee's slots. It is
 * noted as started, and goes out once that note is durable. It keeps its slot through all attempts.
 * The note of its end comes before that of the next call in the slot, so a crash leaves at most
 * `concurrency` calls of a callee that have gone out and have no result. */
#pragma once

#include "base/bell.h"
#include "operator/call/callee.h"
#include "operator/call/journal.h"

struct dispatcher;

struct dispatcher_config {
    struct callee_list callees;
    const char *folder;           /* the journal's */
    uint64_t journal_end;         /* as journal_read found it */
    struct journal_medium medium; /* if it has a function, it serves in place of the folder */
    uint64_t run;
    size_t untaken_max_bytes; /* with more notes than this left to take, no call starts */
    const struct bell *bell;  /* rung when there are notes to take, and when the health changes */
};

/* All that the config points to must outlive the dispatcher. */
MUST_CHECK struct dispatcher *dispatcher_start(const struct dispatcher_config *config,
                                               struct error *error);
/* Starts no more attempts. Those under way get until the deadline, on the steady clock, and their
 * results are journaled. A call that is noted as started, but of which no attempt can have taken
 * effect, is noted as planned again. Does not wait. */
void dispatcher_wind_down(struct dispatcher *dispatcher, int64_t deadline_ms);
/* Winds down, if that has not begun, and waits for it and for any function of the program's that is
 * running. Does nothing for NULL. */
void dispatcher_stop(struct dispatcher *dispatcher);

/* For any thread. Copies what it needs. The call is CALL_STARTED or CALL_LOST if it may have taken
 * effect before; then its reconciler, if it has one, is asked first. A callee's calls start in the
 * order in which they are free to. */
MUST_CHECK bool dispatcher_submit(struct dispatcher *dispatcher, const struct callee *callee,
                                  struct address address, const struct call_record *call,
                                  struct error *error);
/* A checkpoint now holds this run's inputs below that number. Those of earlier runs need none. */
void dispatcher_release(struct dispatcher *dispatcher, uint64_t number);

/* Swaps an empty buffer for the durable notes that have not been taken, which call_note_read reads.
 * *position is where they end in the journal. */
void dispatcher_take(struct dispatcher *dispatcher, struct buffer *notes, uint64_t *position);

/* For any thread. As journal_writer_retire. */
MUST_CHECK bool dispatcher_retire_journal(struct dispatcher *dispatcher, uint64_t position,
                                          struct error *error);

struct dispatcher_health {
    size_t unfinished;    /* submitted, and the note of their end has not been taken */
    size_t in_flight;     /* in a slot */
    size_t held;          /* for a checkpoint */
    size_t request_bytes; /* the memory of the unfinished ones */
    bool has_notes;
    bool has_wound_down;
    int64_t journal_writing_since_ms; /* or 0 */
    struct error journal; /* ERROR_NONE unless it cannot be written, or memory has run out */
    /* An ERROR_IO while a call has been failing and trying again for some seconds, or a function of
     * the program's has run past its timeout. Its message stays the same while the cause does. */
    struct error trouble;
};

/* Cheap enough for every step. */
void dispatcher_describe(struct dispatcher *dispatcher, struct dispatcher_health *health);
