/* What a run of changes to one table comes to: for each key its last row, or for each row of a
 * table without a key how many more copies there are. */
#pragma once

#include "connector/postgres/sink/destination.h"

struct net_row {
    struct slice key;  /* its cells, or without a key the whole row's */
    struct slice row;  /* `data` is NULL if the key is deleted */
    struct slice base; /* the key that the row had before the run, if it had any */
    int32_t copies;    /* without a key */
    uint32_t nulls;    /* a bit for each column of the key */
    bool is_partial;   /* it has unchanged cells, which the row at `base` supplies */
    bool is_new_key;   /* the run's first use of the key gave it to an existing row */
    bool is_moved;     /* so it is an update of the row at `base` */
    bool is_left;      /* such an update takes this key's row away, so it needs no delete */
};

/* Memory is the arena's, and the changes must outlive it. */
struct net {
    const struct destination *destination;
    struct arena *arena;
    struct cell *cells, *old_cells; /* room for a row each */
    struct net_row **rows;          /* in the order of their first changes */
    size_t count;
    struct net_row **slots; /* a hash table of those */
    size_t slot_count;
    bool is_cleared; /* all rows that the table had go first */
};

MUST_CHECK bool net_start(struct net *net, const struct destination *destination,
                          struct arena *arena, struct error *error);
/* Takes an insert, an update, a delete or a truncation. */
MUST_CHECK bool net_add(struct net *net, const struct event *change, struct error *error);
/* Finds the moves, and brings rows with the same `nulls` together. */
void net_finish(struct net *net);
