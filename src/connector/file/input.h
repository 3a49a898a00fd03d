/* A file that the path matches now, with what it takes to read it. */
#pragma once

#include "connector/file/ledger.h"
#include "format/dialect.h"

#include <sys/queue.h>

/* How much a lane may see from the start of a record, until a longer one is met. */
#define USUAL_REACH_BYTES MIB

/* Why an input is not in the queue. */
enum input_rest {
    REST_NONE,
    REST_FINISHED,
    REST_OPEN_LINE, /* its last record has no line end yet */
    REST_CUT,       /* its compressed data is not whole yet */
    REST_UNDECIDED, /* it takes time and another listing to tell what file it is */
};

struct input {
    char *name; /* under the path's base */
    struct file_info info;
    uint64_t listed_size;
    uint64_t replay_end;           /* where a replay stops in it; else 0 */
    int64_t listed_ms, changed_ms; /* on the steady clock: first seen, and last seen to change */

    struct split *split;             /* NULL while none of its records was read */
    const struct split *predecessor; /* the lost split that last had its name, or NULL */
    bool was_renamed;                /* its split had another name */

    enum input_rest rest;
    bool is_queued;
    TAILQ_ENTRY(input) in_queue, in_open;

    /* While it is open: */
    struct content *content;
    char *label;             /* its path for users, as valid text */
    struct dialect *dialect; /* NULL until it is needed */
    uint64_t dialect_serial; /* tells a lane whether its decoder is for this dialect; 0 if unset */
    size_t reach_bytes;
    /* While it has a dialect and no split: */
    struct preamble preamble;
    struct mark opening;
};

TAILQ_HEAD(input_list, input);

/* A copy of a path in which whatever is not printable text is a "?". NULL when memory runs out. */
MUST_CHECK char *input_printable(const char *path);

/* The file as it is now, given how far it has been read. */
MUST_CHECK bool input_sight(const struct input *input, uint64_t offset, struct sighting *sighting,
                            struct error *error);

/* Whether the loaded content ends where `once` wants it to, so a last line needs no line end. */
bool input_is_whole(const struct input *input);

/* Fails with advice if the compressed data is damaged or, unless it may wait, cut. */
MUST_CHECK bool input_check_ending(const struct input *input, bool may_wait, struct error *error);

/* Takes the dialect from the split, or else detects it and finds the opening. Leaves it NULL and
 * sets *rest if the file has no whole record. */
MUST_CHECK bool input_find_dialect(struct input *input, const struct record_shape *shape, bool once,
                                   enum input_rest *rest, struct error *error);
void input_drop_dialect(struct input *input);
