/* The stage that fills a stored table with a key, by its merge engine. Each INSERT delivers to the
 * port with its number. */
#pragma once

#include "operator/stage.h"

MUST_CHECK struct stage *merge_create(const struct relation *table,
                                      const struct stage_config *config, struct error *error);

enum request_kind {
    REQUEST_INSERT,
    REQUEST_DELETE,  /* by key, as `on_delete` allows */
    REQUEST_SET,     /* makes the image the row, or removes that, past the merge engine */
    REQUEST_RESTORE, /* the same, as an undo */
};

struct merge_request {
    enum request_kind kind;
    struct slice key, image;
    const bool *listed; /* by column, for an insertion; it must stay until the stage has run */
};

/* Adds a change that comes from no INSERT. A step that sets a key does nothing else to it. */
MUST_CHECK bool merge_submit(struct stage *stage, const struct merge_request *request,
                             struct error *error);
