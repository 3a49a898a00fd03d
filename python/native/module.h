/* pawl._native: the part of the Python package that calls libpawl. pawl/_native.pyi gives its
 * signatures.
 *
 * A function here that fails returns NULL or false with a Python exception set. Handles are
 * capsules, which close when their last reference goes. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pawl.h>
#include <stdlib.h>
#include <string.h>

/* What this module uses of the package's Python half. */
extern struct package {
    PyObject *error_of, *suspended;           /* pawl._errors */
    PyObject *parser_for, *to_text, *to_json; /* pawl._values */
    PyObject *encode, *decode;                /* pawl._stored */
} package;

extern PyMethodDef pipeline_functions[], callback_functions[], context_functions[],
    feed_functions[], directory_functions[];

/* Lets other threads run meanwhile. Whatever may wait for a pipeline's threads must do so, since
 * those may be waiting for the GIL. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved = PyEval_SaveThread();                                                \
        statement;                                                                                 \
        PyEval_RestoreThread(saved);                                                               \
    } while (0)

/* For a method table, which has one type for every calling convention. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Raises the error, if there is one, and frees it. */
bool succeeded(pawl_error *error);
PyObject *none_unless(pawl_error *error);
/* For a message, which may have been cut inside a character. */
PyObject *message_of(const char *text);
/* Raises the error, or else gives the text of a `char **` result and frees that. */
PyObject *report_of(pawl_error *error, char *report);
/* A str as UTF-8 without zero bytes, which lives as long as the str. */
const char *name_of(PyObject *name);
/* The end of a tp_dealloc. */
void free_instance(PyObject *self);
