/* Makes notes durable on a thread of its own, with one sync for all that came during the last. */
#pragma once

#include "base/bell.h"
#include "operator/call/journal.h"

/* Notes are numbered from 1, in the order in which they are added. */
struct note_batch {
    struct buffer bytes;
    size_t count, endings;
};

void note_batch_add(struct note_batch *batch, const struct call_note *note);

struct journal_writer;

/* Makes what is before `end` durable, and starts the first segment if there is none. Rings both
 * bells when notes have become durable, and when writing fails. */
MUST_CHECK struct journal_writer *journal_writer_open(const char *folder, uint64_t end,
                                                      struct journal_medium medium,
                                                      const struct bell *const bells[2],
                                                      struct error *error);
/* Starts the thread, unless it is running. */
MUST_CHECK bool journal_writer_start(struct journal_writer *writer, struct error *error);
/* First writes what is left, but gives up at a failure. */
void journal_writer_close(struct journal_writer *writer);

/* The rest is for any thread. */

/* Empties the batch. If memory has run out, no further note ever becomes durable. */
void journal_writer_add(struct journal_writer *writer, struct note_batch *batch);
/* As dispatcher_take. Gives how many of the notes end a call. */
size_t journal_writer_take(struct journal_writer *writer, struct buffer *notes, uint64_t *position);

/* If a checkpoint covers all that has been written, lets journal_prune remove the last segment too.
 */
MUST_CHECK bool journal_writer_retire(struct journal_writer *writer, uint64_t position,
                                      struct error *error);

struct journal_progress {
    uint64_t durable_notes;
    size_t untaken_bytes;     /* durable or not */
    int64_t writing_since_ms; /* 0 between two tries */
    bool has_notes;           /* to take */
    bool is_failing;
};

/* Fills in the failure, unless that is NULL. */
struct journal_progress journal_writer_progress(struct journal_writer *writer,
                                                struct error *failure);
