/* Converts between the columns of a pawl_row and Python's values. */
#pragma once

#include "module.h"

enum column_kind {
    COLUMN_PARSED, /* from its text, by pawl._values */
    COLUMN_JSON,   /* the same, and every value is written as JSON */
    COLUMN_BOOL,
    COLUMN_INT,
    COLUMN_FLOAT,
    COLUMN_STR,
    COLUMN_BYTES,
};

struct column {
    enum column_kind kind;
    PyObject *parser;
};

/* A zeroed one has not learnt its columns yet. */
struct columns {
    PyObject *numbers; /* a dict by name, in order */
    struct column *all;
    size_t count;
};

/* Does nothing if it has learnt them already. */
bool columns_learn(struct columns *columns, const pawl_row *row);
void columns_forget(struct columns *columns);

PyObject *columns_get(const struct columns *columns, pawl_row *row, size_t number);
/* Sets the first columns from a tuple, others by name from a dict, and the rest to NULL. Either may
 * be NULL. A failure leaves the row clear. */
bool columns_fill(const struct columns *columns, pawl_row *row, PyObject *in_order,
                  PyObject *by_name);
