#include "base/thread.h"

#include "base/file.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

/* These calls fail only when they are misused. */
static void require(int status)
{
    assert(status == 0);
}

void monitor_init(struct monitor *monitor)
{
    require(pthread_mutex_init(&monitor->mutex, NULL));
    require(pthread_cond_init(&monitor->changed, NULL));
}

void monitor_destroy(struct monitor *monitor)
{
    require(pthread_cond_destroy(&monitor->changed));
    require(pthread_mutex_destroy(&monitor->mutex));
}

void monitor_enter(struct monitor *monitor)
{
    require(pthread_mutex_lock(&monitor->mutex));
}

void monitor_leave(struct monitor *monitor)
{
    require(pthread_mutex_unlock(&monitor->mutex));
}

void monitor_notify(struct monitor *monitor)
{
    require(pthread_cond_broadcast(&monitor->changed));
}

void monitor_notify_one(struct monitor *monitor)
{
    require(pthread_cond_signal(&monitor->changed));
}

void monitor_wait(struct monitor *monitor)
{
    require(pthread_cond_wait(&monitor->changed, &monitor->mutex));
}

bool monitor_wait_until(struct monitor *monitor, int64_t deadline_ms)
{
    struct timespec deadline = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    int status =
        pthread_cond_clockwait(&monitor->changed, &monitor->mutex, CLOCK_MONOTONIC, &deadline);
    assert(status == 0 || status == ETIMEDOUT);
    return status == 0;
}

sigset_t thread_block_signals(void)
{
    sigset_t all;
    sigset_t before;
    require(sigfillset(&all));
    require(pthread_sigmask(SIG_SETMASK, &all, &before));
    return before;
}

void thread_restore_signals(const sigset_t *before)
{
    sigset_t too_large;
    require(sigemptyset(&too_large));
    require(sigaddset(&too_large, SIGXFSZ));
    if (!sigismember(before, SIGXFSZ))
        (void)sigtimedwait(&too_large, NULL, &(struct timespec){0});
    require(pthread_sigmask(SIG_SETMASK, before, NULL));
}

bool thread_start(struct thread *thread, size_t stack_bytes, void *(*run)(void *), void *argument,
                  struct error *error)
{
    pthread_attr_t attributes;
    require(pthread_attr_init(&attributes));
    require(pthread_attr_setstacksize(&attributes, stack_bytes));
    sigset_t before = thread_block_signals();
    int status = pthread_create(&thread->handle, &attributes, run, argument);
    thread_restore_signals(&before);
    require(pthread_attr_destroy(&attributes));
    thread->started = status == 0;
    errno = status;
    return thread->started || FAIL_SYSTEM(error, "cannot start a thread");
}

void thread_join(struct thread *thread)
{
    if (thread->started)
        require(pthread_join(thread->handle, NULL));
    thread->started = false;
}

/* The file holds "QUOTA PERIOD", or "max PERIOD" when there is no quota. */
static size_t quota_cpus(void)
{
    struct buffer contents = {0};
    struct error ignored;
    size_t cpus = SIZE_MAX;
    if (file_read_all("/sys/fs/cgroup/cpu.max", KIB, &contents, &ignored) &&
        buffer_string(&contents)) {
        char *rest;
        size_t quota = strtoul(contents.data, &rest, 10);
        size_t period = strtoul(rest, NULL, 10);
        if (quota && period)
            cpus = (quota + period - 1) / period;
    }
    buffer_free(&contents);
    return cpus;
}

size_t thread_usable_cpus(void)
{
    cpu_set_t set;
    size_t allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
    size_t quota = quota_cpus();
    return MIN(allowed, quota);
}
