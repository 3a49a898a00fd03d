/* Finds the partition of a row. A partition is named by its values as text; several are joined by
 * "/", with a "\" before each "/" or "\" in them. NULL is "\N". A single NOT NULL column needs no
 * such escapes, and gets none. A table that is not partitioned has one partition, named "". */
#pragma once

#include "table/layout.h"

/* Set the layout, and zero the rest. */
struct router {
    const struct layout *layout;
    struct arena arena, scratch;
    struct value **row;
    struct buffer values, last_values, name;
};

void router_free(struct router *router);

/* The name is valid until the next call. *is_same tells whether it is the one before. */
MUST_CHECK bool router_name(struct router *router, struct slice key, struct slice image,
                            struct slice *name, bool *is_same, struct error *error);

/* When the period that a partition stands for ends, by its first value, which is a date or a time.
 * In microseconds since 1970; INT64_MAX if it never does. */
int64_t partition_end_us(const struct layout *layout, const char *name);
