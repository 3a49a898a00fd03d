/* A parallel loop over a fixed set of workers. The calling thread is worker 0. */
#pragma once

#include "base/error.h"

struct pool;

typedef bool pool_task(void *context, size_t worker, size_t item, struct error *error);

MUST_CHECK struct pool *pool_create(size_t workers, struct error *error);
void pool_destroy(struct pool *pool);

/* Runs the task for items 0 to count - 1, and returns when none is running. After a failure the
 * remaining items are left out. With a NULL pool, the caller runs them all, in order. */
MUST_CHECK bool pool_run(struct pool *pool, size_t count, pool_task *task, void *context,
                         struct error *error);
