/* The base of pawl.Context, with what a handler uses for most rows. One serves a handler for a
 * whole run. */
#pragma once

#include "columns.h"
#include "state.h"

struct context {
    PyObject base;
    struct state *state;
    struct columns key, output; /* learnt when they are first used in a batch */
};

extern PyType_Spec context_spec;
extern PyTypeObject *context_type;
