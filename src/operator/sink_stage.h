/* The stage that turns a step's output into events for a sink. It keeps no state. */
#pragma once

#include "operator/stage.h"

typedef void render_function(const struct relation *sink, const char *op, const struct value *row,
                             struct buffer *out);

struct sink_output {
    render_function *render; /* NULL for a database */
    uint64_t table;          /* what its events carry */
    struct buffer events;    /* each step adds to these; whoever takes them clears the buffer */
    uint64_t rows;           /* that those events add, change or delete; cleared with them */
};

/* The arena and the output must outlive the stage. */
MUST_CHECK struct stage *sink_stage_create(const struct relation *sink, struct sink_output *output,
                                           size_t lane_count, struct arena *arena,
                                           struct error *error);
