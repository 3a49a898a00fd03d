/* Finds the name that a user most likely meant. */
#pragma once

#include <stddef.h>

/* Start with only `typed` set. */
struct nearest {
    const char *typed;
    const char *name; /* NULL while no candidate is close enough to suggest */
    size_t distance;
    char hint[64];
};

void nearest_consider(struct nearest *nearest, const char *candidate);
/* "did you mean ...?", or the fallback if no candidate was close. */
const char *nearest_hint(struct nearest *nearest, const char *fallback);
