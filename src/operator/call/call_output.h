/* Turns a call stage's finished letters into its output. For the thread that runs the steps. */
#pragma once

#include "operator/call/mailroom.h"
#include "operator/call/row_changes.h"

/* Set the first five fields, and zero the rest. It uses the lane's `work` arena. */
struct call_output {
    struct mailroom *mailroom;
    const struct plan *plan;
    const struct callee *callee;
    struct store *store;
    struct lane *lane;

    struct value **columns;
    int8_t *weights;
    uint64_t *orders;
    size_t count;
};

/* For the changes that follow. */
MUST_CHECK bool call_output_enter_slot_of(struct call_output *output, size_t shard,
                                          struct error *error);
/* The call is NULL if the change needs none. It has ended, and unless the callee skips failures it
 * is done. Copies what it needs. A reply that does not fit is an ERROR_DATA, unless it is skipped.
 */
MUST_CHECK bool call_output_add(struct call_output *output, const struct row_change *change,
                                const struct call_record *call, uint64_t order,
                                struct error *error);
MUST_CHECK bool call_output_flush(struct call_output *output, struct error *error);

/* An ERROR_DATA if it does not fit. The value points into the reply or the arena. */
MUST_CHECK bool reply_convert(struct slice reply, struct type type, struct arena *arena,
                              struct value *value, struct error *error);

/* Says which call has failed, and why. */
void call_describe_failure(const struct relation *relation, const struct call_record *call,
                           struct error *reason);
