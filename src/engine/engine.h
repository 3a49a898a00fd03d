/* Runs a pipeline: steps, checkpoints and recovery. */
#pragma once

#include "base/bell.h"
#include "engine/definition.h"
#include "engine/observer.h"

#include <stdatomic.h>

struct engine;

struct engine_config {
    const struct definition *definition;
    bool once;
    const struct bell *bell;     /* wakes the engine */
    const atomic_bool *stopping; /* set it, then ring the bell */
    void (*log)(void *context, bool is_warning, const char *message, const char *hint);
    void *log_context;
};

/* Takes the state directory and recovers. All that the config points to must outlive the engine. */
MUST_CHECK struct engine *engine_open(const struct engine_config *config, struct error *error);
/* Returns after a last checkpoint, unless the error is one that allows none. Call it once. */
MUST_CHECK bool engine_run(struct engine *engine, struct error *error);
void engine_close(struct engine *engine);

/* For any thread. Once engine_run has returned, a look is an ERROR_BUSY. */
struct observer *engine_observer(struct engine *engine);

/* Fails if engine_open would refuse the definition as an edit. Changes nothing. */
MUST_CHECK bool engine_check(const struct definition *definition, struct error *error);
