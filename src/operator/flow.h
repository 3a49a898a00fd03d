/* How batches travel: from an outlet, through stateless nodes, into the inboxes of stages. */
#pragma once

#include "operator/held.h"
#include "operator/lane.h"
#include "operator/transform.h"

/* Where rows come out. Every node in its list gets them all. */
struct outlet {
    struct node *first;
};

struct node {
    struct node *next;   /* in its outlet's list */
    struct stage *stage; /* takes the rows in; else they go to the output */
    size_t port;         /* which of the stage's inputs this is */

    struct transform **transforms; /* by lane; NULL passes the rows on as they are */
    struct outlet *output;
    const struct relation *relation; /* the one that it computes */
    struct held_errors *held;        /* of that relation */
    bool is_final; /* its rows are never retracted, so an error in one cannot be held */

    const struct outlet *input;
    struct node *earlier; /* in the list of all the graph's nodes */
    bool is_shut;         /* it takes no rows for now; see graph_fill.h */
};

struct delivery {
    struct stage *stage;
    size_t port;
    struct batch batch;
    const uint16_t *origins; /* as in struct transformed, back to the batch that entered */
};

struct flow_fault {
    const struct node *node;
    const char *message;
    size_t row; /* of the batch that entered the outlet */
    int weight;
};

/* Runs the transforms on a batch, and leaves the rows that failed in the lane's `faults`. Nothing
 * reaches a stage yet, so the caller may still trace another batch instead. */
MUST_CHECK bool flow_trace(const struct outlet *outlet, struct lane *lane,
                           const struct batch *batch, struct error *error);
/* Hands the traced rows to their stages. */
MUST_CHECK bool flow_deliver(struct lane *lane, struct error *error);

/* Both, with each error held by the view in which it came up, or else made a refusal. */
MUST_CHECK bool flow_push(const struct outlet *outlet, struct lane *lane, const struct batch *batch,
                          const uint64_t *orders, struct error *error);

typedef bool stage_visitor(struct stage *stage, void *context);
/* Visits the first stages that the rows reach, until the visitor returns true. The outlet may be
 * NULL.
 */
bool flow_find_stage(const struct outlet *outlet, stage_visitor *visit, void *context);
