/* Threads, and the monitor through which they talk. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <signal.h>

/* A lock with one condition. Whoever changes what it guards calls monitor_notify. */
struct monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

void monitor_init(struct monitor *monitor);
void monitor_destroy(struct monitor *monitor);
void monitor_enter(struct monitor *monitor);
void monitor_leave(struct monitor *monitor);
void monitor_notify(struct monitor *monitor);
/* For when any one of the waiting threads will do. */
void monitor_notify_one(struct monitor *monitor);
void monitor_wait(struct monitor *monitor);
/* Returns false once the steady clock has passed the deadline. */
bool monitor_wait_until(struct monitor *monitor, int64_t deadline_ms);

struct thread {
    pthread_t handle;
    bool started;
};

#define THREAD_STACK_BYTES (8 * MIB)

/* The thread has all signals blocked, so they reach the embedding program's own threads. */
MUST_CHECK bool thread_start(struct thread *thread, size_t stack_bytes, void *(*run)(void *),
                             void *argument, struct error *error);
/* Does nothing if the thread was never started. */
void thread_join(struct thread *thread);

/* Between these two, no signal reaches the calling thread or the threads that it starts. The
 * SIGXFSZ of a write beyond the limit on file size, which would end the embedding program, is
 * dropped. */
sigset_t thread_block_signals(void);
void thread_restore_signals(const sigset_t *before);

/* How many CPUs this process may use, by its affinity and its control group's quota. */
size_t thread_usable_cpus(void);
