/* Applies the events that concern rows to one SQLite table. */
#pragma once

#include "connector/sqlite/books.h"

struct row_writer;

/* Keeps a copy of the shape. The books outlive the writer. */
MUST_CHECK struct row_writer *row_writer_create(const struct books *books,
                                                struct slice encoded_shape, struct error *error);
void row_writer_destroy(struct row_writer *writer);
bool row_writer_has_shape(const struct row_writer *writer, struct slice encoded_shape);

/* For lines, an insert, an update or a delete. */
MUST_CHECK bool row_writer_apply(struct row_writer *writer, const struct event *event,
                                 struct error *error);
