/* Records that a lane cannot get past by itself, because that takes a look far ahead in the file.
 * They are dealt with on one thread, once it is certain that the lane started at a record. */
#pragma once

#include "connector/file/step.h"

/* Prepares the next step for whatever the lane has ended at, or moves its last piece past it, or
 * leaves that piece stopped. */
MUST_CHECK bool obstacle_clear(struct lane *lane, struct error *error);
