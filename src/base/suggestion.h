/* Finds the name that a user meant, for the hint of an error about one that is unknown. */
#pragma once

#include "base/error.h"

/* Set `wanted`, and zero the rest. The names that it considers must outlive it. */
struct suggestion {
    const char *wanted;
    const char *nearest; /* NULL while no name is near enough */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *name);

/* Puts the nearest name in place of the error's hint, unless that is just what the user wrote.
 * Both return false. The names end with NULL. */
bool suggestion_offer(const struct suggestion *suggestion, struct error *error);
bool suggest_among(const char *const *names, const char *wanted, struct error *error);
