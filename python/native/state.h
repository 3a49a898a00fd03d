/* The named values of the key that is being handled, as `context.state`. */
#pragma once

#include "module.h"

#include <pthread.h>

struct state {
    PyObject base;
    pawl_context *turn; /* NULL unless the handler is running */
    pthread_t thread;   /* that runs it */
    /* A dict of the values that the handler holds and may change in place, or NULL. */
    PyObject *lent;
};

extern PyType_Spec state_spec;
extern PyTypeObject *state_type;

/* Fails outside the handler. */
pawl_context *state_turn(const struct state *state);
/* Passes a result on, unless the turn has failed or must wait: then it raises Suspended. */
PyObject *unless_suspended(pawl_context *turn, PyObject *result);

/* Stores the values that were lent, as they are now. */
bool state_take_back(struct state *state);
