/* The files that are installed together with Pawl. */
#pragma once

#include "base/file.h"

/* Looks for a file or folder beside the program or libpawl.so, and then in ../lib/pawl from there.
 * Returns whether a readable one is in either place. */
MUST_CHECK bool installation_find(const char *name, struct path *path);
