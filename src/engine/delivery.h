/* What all couriers share: handing stored events to a target, and their pace. */
#pragma once

#include "connector/sink.h"

#define DELIVERY_RETRY_MIN_MS 50
#define DELIVERY_RETRY_MAX_MS 2000
#define LEDGER_CHECK_MS 1000
/* What has piled up shares a transaction, up to about this size. */
#define DELIVERY_BYTES (64 * MIB)

/* For the courier's thread, except where a function says otherwise. */
struct deliverer {
    const char *origin;  /* where the events are stored, for errors */
    bool creates_tables; /* before each one's first event, whether or not an event asks for it */
    /* The tables of the sinks that still exist, and then a 0; or NULL for all. Events for any other
     * are passed over, since they can be a part of a fill. */
    const uint64_t *tables;

    struct target *target; /* or NULL */
    /* When the target was last asked something that it should answer soon, or 0. */
    _Atomic int64_t asked_ms;
    uint64_t beginning_load; /* the table of the event that is being written, if it begins one */
    struct buffer shapes;    /* by table */
};

/* Writes all the events. Their shapes are remembered for later calls. */
MUST_CHECK bool deliverer_write(struct deliverer *deliverer, struct reader *events,
                                struct error *error);
/* Sets an ERROR_DAMAGED, and returns false. */
bool deliverer_fail_unreadable(const struct deliverer *deliverer, struct error *error);
/* Closes the target, if there is one, and forgets the shapes. */
void deliverer_close(struct deliverer *deliverer);

/* Sets the problem if there is none, and the target has long been silent. For any thread. */
void deliverer_check_silence(const struct deliverer *deliverer, struct error *problem);
