/* The demo's input, and a tally of it that owes nothing to the engine. */
#pragma once

#include "console.h"

#include <stdint.h>

enum {
    DEMO_REGIONS = 5
};

/* Start with only `file` set. */
struct demo_orders {
    FILE *file;
    uint64_t random;
    long long written;
    struct {
        long long paid;
        long long cents;
    } tally[DEMO_REGIONS];
};

/* Reads orders.jsonl, and keeps the view that demo_orders_compare looks at. */
extern const char demo_pipeline_sql[];

/* These report their failures. */
bool demo_orders_append(struct demo_orders *orders, int count);
/* Prints the stored view beside the tally. True if they are equal. */
bool demo_orders_compare(const struct demo_orders *orders, const char *state_directory);
