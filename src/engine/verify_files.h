/* The part of `verify` that reads what lies beside the store and the changelogs. */
#pragma once

#include "engine/observer.h"

MUST_CHECK bool verify_files(const char *directory, struct observation *seen, struct buffer *report,
                             struct error *error);
