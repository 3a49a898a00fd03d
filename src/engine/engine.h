/* Runs a pipeline: steps, checkpoints and recovery. */
#pragma once

#include "base/bell.h"
#include "engine/definition.h"
#include "engine/observer.h"
#include "operator/handler/handler.h"

#include <stdatomic.h>

struct engine;

struct engine_config {
    const struct definition *definition;
    const struct handler_code *handlers; /* by relation */
    struct callee_list callees;
    const _Atomic int64_t *clock_us; /* what handlers take for the time; NULL for the real one */
    bool once;
    bool is_stepped;             /* it takes input and fires timers only in engine_step */
    const struct bell *bell;     /* wakes the engine */
    const atomic_bool *stopping; /* set it, then ring the bell */
    void (*log)(void *context, bool is_warning, const char *message, const char *hint);
    /* Hears of each try to open that a fault of the disk ends, if another will follow. */
    void (*note_obstacle)(void *context, const struct error *obstacle);
    /* The last step of each try to open. It starts what serves the engine from its directory. */
    bool (*serve)(void *context, struct engine *engine, struct error *error);
    void *context; /* for those three, any of which may be NULL */
};

/* Takes the state directory and recovers. All that the config points to must outlive the engine. */
MUST_CHECK struct engine *engine_open(const struct engine_config *config, struct error *error);
/* Returns after a last checkpoint, unless the error is one that allows none. Call it once. */
MUST_CHECK bool engine_run(struct engine *engine, struct error *error);
/* In place of engine_run: fails the calls that wait for it. Does nothing for NULL. */
void engine_turn_away(struct engine *engine);
void engine_close(struct engine *engine);

/* The next five are for any thread. Once engine_run has returned, a call to the engine or a look at
 * more than its record is an ERROR_BUSY. */
struct source *engine_source(struct engine *engine, const struct relation *relation);
/* Takes one step now, if there is work for one, and a failing disk does not hold input back. */
MUST_CHECK bool engine_step(struct engine *engine, bool *has_worked, struct error *error);
/* Returns once no call is under way, and every result has been used. */
MUST_CHECK bool engine_await_calls(struct engine *engine, struct error *error);
/* Returns once all that was processed is committed. */
MUST_CHECK bool engine_checkpoint(struct engine *engine, struct error *error);
struct observer *engine_observer(struct engine *engine);

/* Fails if engine_open would refuse the definition as an edit, or a PostgreSQL server that can be
 * reached is not ready for it. If there is state, appends what a run would do with it, refusals
 * included. Changes nothing. */
MUST_CHECK bool engine_check(const struct definition *definition, struct buffer *edit,
                             struct error *error);
