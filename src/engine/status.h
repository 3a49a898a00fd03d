/* The status JSON. docs/commands.md lists its fields. */
#pragma once

#include "engine/observer.h"

MUST_CHECK bool status_describe(struct observer *observer, struct buffer *json,
                                struct error *error);
