/* Which code each of a pipeline's handler tables runs. */
#pragma once

#include "engine/definition.h"
#include "operator/handler/handler.h"
#include "pawl.h"

struct registration {
    const char *name;
    const char *library; /* the path that it came from, or NULL if from the program */
    pawl_row_function *on_row;
    pawl_timer_function *on_timer;
    void *data;
    pawl_batch_function *enter, *leave; /* both or neither */
};

/* A zeroed one is empty. */
struct handlers {
    struct arena arena;
    struct buffer registrations;
    struct buffer libraries;
    const char *loading; /* the library whose pawl_register_handlers is running */

    /* For one run. */
    struct handler_code *codes; /* by relation */
    struct buffer bindings;
};

void handlers_free(struct handlers *handlers);

/* Loads the libraries that the pipeline names. With `for_run`, every handler must then be there,
 * and `codes` is set until the next call. */
MUST_CHECK bool handlers_prepare(pawl_pipeline *pipeline, bool for_run, struct error *error);
