/* Removing a pipeline: what it made on other systems, and then its state. */
#pragma once

#include "engine/definition.h"

/* The file that the directory's pipeline last ran from, in full. Fails, with a hint, if it was
 * given as text. */
MUST_CHECK bool drop_find_file(const char *directory, struct path *file, struct error *error);

/* Appends a line for each thing that goes, and without `for_real` does only that. The definition
 * gives the addresses and credentials, and needs no more than one source and one sink for each. */
MUST_CHECK bool drop_pipeline(const struct definition *definition, bool for_real,
                              struct buffer *report, struct error *error);
