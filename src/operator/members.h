/* For the aggregate calls that must remember each of a group's values: those with DISTINCT,
 * string_agg, and min and max over rows that can be retracted. The values live in a space of their
 * own, in the group's shard, so a big group is never read or written whole. */
#pragma once

#include "operator/accumulator.h"
#include "operator/stage.h"

/* What a lane has seen of one call in one group: each different value, with its net weight. */
struct member_list {
    struct item *first;
};

MUST_CHECK bool members_note(struct member_list *list, struct type type, const struct value *value,
                             int weight, struct inbox *inbox, struct buffer *scratch);

/* For a list that travels to another slot. */
void members_write(const struct member_list *list, struct buffer *out);
MUST_CHECK bool members_read(struct member_list *list, struct reader *reader, struct arena *arena);

struct members {
    const struct accumulator *accumulator;
    bool can_retract;
    struct shard *shard;
    uint32_t space;
    struct slice group; /* its key */
    struct lane *lane;
};

/* Stores the list's values, and brings the accumulator's state up to date with them. */
MUST_CHECK bool members_apply(const struct members *members, const struct member_list *list,
                              void *state, struct error *error);

/* The result of string_agg, in the lane's `work` arena. One that is too long is an ERROR_DATA. */
MUST_CHECK bool members_join(const struct members *members, struct value *result,
                             struct error *error);
