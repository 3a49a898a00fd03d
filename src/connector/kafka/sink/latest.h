/* Keeps only the last record of each key. A busy key changes in every step, and a reader of
 * committed records would get all those of one transaction at once anyway. */
#pragma once

#include "sql/plan.h"
#include "store/key_map.h"

/* A zeroed one is empty and ready. */
struct latest_records {
    struct arena arena;
    struct key_map map;
    struct item *first, *last;
};

/* Not so for rows that only come, nor for Debezium's events, each of which follows from the last.
 */
bool latest_records_suffice(const struct relation *sink);

/* Takes what the sink has rendered. */
MUST_CHECK bool latest_records_add(struct latest_records *latest, struct slice rendered,
                                   struct error *error);
/* Appends them as they were rendered, and is empty again. */
void latest_records_take(struct latest_records *latest, struct buffer *rendered);
void latest_records_free(struct latest_records *latest);
