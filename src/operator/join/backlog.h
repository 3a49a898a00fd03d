/* The jobs that a shard has put off, in order. While it has any, all its new jobs go there too. */
#pragma once

#include "operator/join/parts.h"

/* Where the orders start that a join makes up. Each job that has one follows those before it. */
#define ORDER_OF_SEQUELS (ORDER_OF_TIMERS - (UINT64_C(1) << LANE_ORDER_BITS))

static inline void job_make_sequel(const struct joiner *joiner, struct job *job)
{
    uint64_t order = ORDER_OF_SEQUELS + joiner->own->sequels++;
    for (size_t i = 0; i < job->count; i++)
        job->deltas[i].order = order;
}

static inline bool backlog_is_empty(const struct join_shard *shard)
{
    return shard->first_job == shard->end_job;
}

MUST_CHECK bool backlog_open(const struct joiner *joiner);
MUST_CHECK bool backlog_add(const struct joiner *joiner, struct slice key, const struct job *job);
/* Runs jobs until there are none, or the lane's allowance has run out. */
MUST_CHECK bool backlog_work(const struct joiner *joiner);
