/* A pipeline's plans as running operators. */
#pragma once

#include "operator/exchange.h"
#include "operator/handler/handler.h"
#include "operator/mirror.h"
#include "operator/sink_stage.h"
#include "operator/watermark.h"

/* A relation owns a range of spaces: its rows, its held errors, the inputs that wait for calls, the
 * replies that rows keep, and then its operators' state in the order in which its plan is walked.
 * That order is part of the stored format. */
#define ROWS_SPACE 0
#define HELD_SPACE 1
#define MAIL_SPACE 2
#define REPLY_SPACE 3
#define FIXED_SPACES 4
/* pawl_rejects has one more, in which each slot of a cluster keeps its own progress. */
#define SLOT_SPACE (FIRST_SPACE + FIXED_SPACES)
uint32_t graph_space_count(const struct relation *relation);

/* What the graph is given for each relation that is no plain view. */
struct graph_relation {
    uint32_t first_space;
    struct table *table; /* NULL if it is not stored */
    struct held_errors *held;
    bool is_new; /* it has no state yet */

    struct event_time event_time; /* of a source */
    int64_t *watermark_us;
    struct mirror_progress *mirror;
    struct sink_output *sink; /* of a sink that is no plain copy */
    struct handler_code code; /* of a handler */
    int64_t state_ttl_ms;
};

struct graph;

/* The plan and all that the relations point to must outlive the graph. The first graph_settle
 * computes the rows that new views have before any input. The exchange is NULL outside a cluster.
 */
MUST_CHECK struct graph *graph_create(const struct pipeline_plan *pipeline,
                                      const struct graph_relation *relations,
                                      struct switchboard *board, struct exchange *exchange,
                                      size_t lane_count, struct error *error);
void graph_destroy(struct graph *graph);

struct lane *graph_lane(struct graph *graph, size_t lane);
/* Where a source's rows go in. */
const struct outlet *graph_entrance(const struct graph *graph, const struct relation *source);

/* The stage that keeps a source's watermark, or NULL if it has none. */
struct stage *graph_watermark(const struct graph *graph, const struct relation *source);

/* The merge stage of a stored table with a key, or the mirror of a source that has one. */
struct stage *graph_table_stage(const struct graph *graph, const struct relation *table);

/* Those of all stages that can make calls, each after those that feed it. NULL past the last, and
 * without a graph. */
struct mailroom *graph_mailroom(const struct graph *graph, size_t index);

/* For a cluster. The stages whose `time` the members must tell each other; NULL past the last. */
struct stage *graph_next_timed_stage(const struct graph *graph, size_t *cursor);
/* Sets their `local_us`, between steps. The watermarks are the sources', by relation. */
void graph_find_local_times(struct graph *graph, const int64_t *watermarks_us);

/* The memory that a lane has filled in this step. */
size_t graph_lane_bytes(const struct graph *graph, size_t lane);
/* Forgets the rows that a lane has delivered in this step. */
void graph_discard(struct graph *graph, size_t lane);

/* What all inboxes held during the last graph_settle, with what stages sent to later ones. */
size_t graph_settled_bytes(const struct graph *graph);

/* When graph_settle will have timers to fire. Times are microseconds since 1970. */
int64_t graph_due_us(const struct graph *graph);

/* Runs every stage on what it was delivered, until nothing is in flight. */
MUST_CHECK bool graph_settle(struct graph *graph, struct store *store, struct pool *pool,
                             int64_t now_us, struct error *error);
