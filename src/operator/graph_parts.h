/* What building a graph and running it share. */
#pragma once

#include "operator/graph.h"

/* A stage that can hold event time back. */
struct holder {
    const struct stage *stage;
    const struct plan *plan;       /* whose rows it gives; or NULL, and then it gives */
    const struct relation *source; /* this one's */
    bool is_watched;
    struct time_hold hold;
};

struct graph {
    const struct pipeline_plan *pipeline;
    struct exchange *exchange; /* or NULL */
    struct arena arena;
    struct lane *lanes;
    size_t lane_count;
    struct outlet *entrances, *outputs; /* by relation */
    struct stage **table_stages;        /* by relation; for stored tables and mirrors */
    struct stage **timekeepers;         /* by relation; a source's watermark, or a handler */
    struct buffer stages;               /* each after those that feed it */
    struct buffer mailrooms;            /* likewise */
    struct buffer holders;
    struct node *last_node;
    struct buffer transforms;
    struct buffer one_row_outlets; /* of new views, until they have had their row */
    size_t settled_bytes;
};

/* NULL past the last. */
static inline struct stage *stage_at(const struct graph *graph, size_t index)
{
    return index < BUFFER_COUNT(&graph->stages, struct stage *)
               ? BUFFER_ITEMS(&graph->stages, struct stage *)[index]
               : NULL;
}

/* graph_clocks.c */

/* For a stage that takes the rows of a plan which has been built. The calls on the way tell the
 * time only if they are watched, which makes them keep their rows in order. */
MUST_CHECK bool graph_list_clocks(struct graph *graph, const struct plan *plan,
                                  struct clocks *clocks, struct error *error);
/* The same for a stage that acts on event time itself, and so watches those calls. */
MUST_CHECK bool graph_watch_clocks(struct graph *graph, const struct plan *plan,
                                   struct clocks *clocks, struct error *error);
/* From now on, the clocks of the plan's or source's readers heed the stage's `hold_us`. */
MUST_CHECK bool graph_add_holder(struct graph *graph, const struct stage *stage,
                                 const struct plan *plan, const struct relation *source,
                                 struct error *error);
/* For a stage that has just run. */
void graph_note_hold(struct graph *graph, const struct stage *stage);
/* Whether a hold has risen since its stage ran, so that the stages after it need a step. */
bool graph_hold_has_moved(const struct graph *graph);

/* graph_time.c */

void graph_find_timed_stages(struct graph *graph);
