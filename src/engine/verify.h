/* Checks a checkpoint and the changelogs: every checksum, and that the parts agree. */
#pragma once

#include "engine/observer.h"

/* Appends a line for each thing that was checked. */
MUST_CHECK bool verify_state(struct observer *observer, struct buffer *report, struct error *error);
