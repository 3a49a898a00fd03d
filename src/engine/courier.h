/* A thread that delivers one outbox's batches to its target, and tries again until that works.
 *
 * An outbox is a log. A record starts with a byte for its kind: events follow, or a seal with the
 * number and run (8 bytes each) of the batch that ends there. Each batch has the shapes it needs.
 */
#pragma once

#include "base/bell.h"
#include "engine/record.h"

enum outbox_record_kind {
    OUTBOX_EVENTS = 1,
    OUTBOX_SEAL
};

struct courier_config {
    const struct sink_type *type;
    struct target_config target; /* the courier sets `stopping` */
    const char *log_folder;
    uint64_t *tables;        /* as a deliverer has them */
    const struct bell *bell; /* rings when the state has changed */
};

enum courier_verdict {
    COURIER_UNSURE, /* the target has not been reached yet */
    COURIER_WELL,
    COURIER_REFUSED, /* the target was reached, and what is staged cannot go there as it is */
};

struct courier_state {
    struct batch_mark delivered;
    enum courier_verdict verdict;
    struct error problem;  /* ERROR_NONE if there is none */
    uint64_t refused_load; /* if that is a load that could not begin, its events' table; else 0 */
};

struct courier;

/* What the config points to must outlive the courier. The record is a committed one. */
MUST_CHECK struct courier *courier_start(const struct courier_config *config,
                                         const struct outbox_record *record, struct error *error);
/* Abandons a delivery that is under way. */
void courier_stop(struct courier *courier);

/* A checkpoint has committed the batches up to this one. */
void courier_offer(struct courier *courier, struct batch_mark staged);
void courier_look(struct courier *courier, struct courier_state *state);
