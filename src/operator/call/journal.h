/* The journal is a log of notes about calls, written ahead of the mailboxes. A checkpoint names the
 * position up to which its mailboxes have taken them in, and nothing before that is needed. */
#pragma once

#include "operator/call/call.h"

/* Keeps the journal somewhere else than in a folder. Its positions only rise, about as bytes do. */
struct journal_medium {
    /* Makes notes durable that end at the position. After a failure it is given the same again. */
    bool (*append)(void *context, struct slice notes, uint64_t end, struct error *error);
    void *context;
};

typedef bool note_function(void *context, const struct call_note *note, struct error *error);

/* Visits the notes from a checkpoint's position on, and gives where they end. Changes nothing. */
MUST_CHECK bool journal_read(const char *folder, uint64_t from, note_function *visit, void *context,
                             uint64_t *end, struct error *error);
/* Removes the segments before a committed checkpoint's position. Safe beside the writer. */
MUST_CHECK bool journal_prune(const char *folder, uint64_t position, struct error *error);
