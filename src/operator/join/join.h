/* A join keeps the rows of both inputs by their key. A change of one side is matched with the rows
 * that the other side has under that key.
 *
 * One change can have any number of matches, but a step has only so much room. So each lane has an
 * allowance, and the work beyond that waits in a backlog, which is stored like any other state.
 *
 * A row and the one that replaces it may have different join keys. They then come out in either
 * order, and through a backlog in different steps. */
#pragma once

#include "operator/clocks.h"
#include "store/slots.h"

#define JOIN_SPACES 5
#define JOIN_CLOCKS 2

struct join_config {
    const struct plan *plan;
    const struct relation *relation;   /* the one that it computes */
    struct clocks clocks[JOIN_CLOCKS]; /* of its inputs; needed only if it has a time bound */
};

/* Its ports are the two inputs. It needs no layout, and uses the arena while it exists. */
MUST_CHECK struct stage *join_create(const struct join_config *join_config,
                                     const struct stage_config *config, struct arena *arena,
                                     struct error *error);
bool stage_is_join(const struct stage *stage);

/* Before its first step: finds the work that is left in the slots' shards. */
MUST_CHECK bool join_open(struct stage *stage, struct store *store, const struct slots *slots,
                          struct lane *lane, size_t allowance_bytes, struct error *error);
bool join_has_backlog(const struct stage *stage);
/* Lets the next step work on the backlog. */
void join_resume(struct stage *stage);
