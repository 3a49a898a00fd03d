#include "base/pool.h"

#include "base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

struct loop {
    pool_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
    struct error *error;
};

struct helper {
    struct pool *pool;
    struct thread thread;
};

struct pool {
    struct monitor monitor;
    struct loop *loop; /* NULL once there is nothing left to start */
    size_t busy_helpers;
    bool closing;
    size_t helper_count;
    struct helper helpers[];
};

static void take_items(struct loop *loop, size_t worker)
{
    struct error error;
    for (size_t item; !loop->failed && (item = loop->next++) < loop->count;) {
        if (!loop->task(loop->context, worker, item, &error) &&
            !atomic_exchange(&loop->failed, true))
            *loop->error = error;
    }
}

static void *help(void *argument)
{
    struct helper *helper = argument;
    struct pool *pool = helper->pool;
    monitor_enter(&pool->monitor);
    while (!pool->closing) {
        struct loop *loop = pool->loop;
        if (!loop) {
            monitor_wait(&pool->monitor);
            continue;
        }
        pool->busy_helpers++;
        monitor_leave(&pool->monitor);
        take_items(loop, (size_t)(helper - pool->helpers) + 1);
        monitor_enter(&pool->monitor);
        pool->loop = NULL;
        if (--pool->busy_helpers == 0)
            monitor_notify(&pool->monitor);
    }
    monitor_leave(&pool->monitor);
    return NULL;
}

struct pool *pool_create(size_t workers, struct error *error)
{
    struct pool *pool = calloc(1, sizeof *pool + (workers - 1) * sizeof(struct helper));
    if (!pool)
        return FAIL_MEMORY_NULL(error);
    monitor_init(&pool->monitor);
    for (; pool->helper_count < workers - 1; pool->helper_count++) {
        struct helper *helper = &pool->helpers[pool->helper_count];
        helper->pool = pool;
        if (!thread_start(&helper->thread, THREAD_STACK_BYTES, help, helper, error)) {
            pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    monitor_enter(&pool->monitor);
    pool->closing = true;
    monitor_notify(&pool->monitor);
    monitor_leave(&pool->monitor);
    for (size_t i = 0; i < pool->helper_count; i++)
        thread_join(&pool->helpers[i].thread);
    monitor_destroy(&pool->monitor);
    free(pool);
}

bool pool_run(struct pool *pool, size_t count, pool_task *task, void *context, struct error *error)
{
    struct loop loop = {.task = task, .context = context, .count = count, .error = error};
    if (!pool || count <= 1) {
        take_items(&loop, 0);
        return !loop.failed;
    }
    monitor_enter(&pool->monitor);
    pool->loop = &loop;
    monitor_notify(&pool->monitor);
    monitor_leave(&pool->monitor);

    take_items(&loop, 0);

    monitor_enter(&pool->monitor);
    pool->loop = NULL;
    while (pool->busy_helpers)
        monitor_wait(&pool->monitor);
    monitor_leave(&pool->monitor);
    return !loop.failed;
}
