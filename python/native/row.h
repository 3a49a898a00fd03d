/* A handler's input. It converts a column only when that is asked for, and one object serves for
 * row after row. If the handler keeps it, it becomes a copy, and a new one takes its place. */
#pragma once

#include "columns.h"

struct row {
    PyObject base;
    pawl_row *source; /* NULL between rows, and in a copy */
    const struct columns *columns;
    PyObject *values; /* a dict of the jsonb columns that were read; in a copy, of all */
};

extern PyType_Spec row_spec;
extern PyTypeObject *row_type;

/* Lets go of the source. If the row has been kept, that also sets *row to NULL. */
bool row_release(struct row **row);
