/* The last minutes of a run, so that the page has plots and rates as soon as it is opened. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Adds a point to the array for a status that has been through tally_add, and drops the oldest. A
 * point has the time, and figures for the whole pipeline. The latest few also have "rows", by
 * relation. False if memory runs out. */
MUST_CHECK bool history_add(json_t *history, const json_t *status);
