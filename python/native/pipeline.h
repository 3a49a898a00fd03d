#pragma once

#include "module.h"

struct pipeline {
    pawl_pipeline *handle;
    PyObject *kept; /* a list of what the library has pointers to */
    pid_t process;  /* that opened it */
};

/* A converter for "O&", from a capsule to its `struct pipeline *`. */
int pipeline_of(PyObject *capsule, void *pipeline);
