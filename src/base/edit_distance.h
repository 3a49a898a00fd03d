/* How far apart two names are, for suggesting the one that a user meant. */
#pragma once

#include "base/core.h"

/* The letters to add, drop or change, ignoring case. Only the first 63 bytes of `b` count. */
size_t edit_distance(const char *a, const char *b);
