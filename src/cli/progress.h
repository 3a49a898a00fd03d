/* Tells of long work while it goes on, from a thread of its own. Work that ends within a moment
 * shows nothing. Progress is a courtesy: if the thread cannot be started, the work goes without. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct progress {
    const char *state_directory;
    bool once;
    const char *task;

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t mutex; /* guards has_ended */
    pthread_cond_t ended;
    bool has_ended;
};

/* A terminal gets one line that is kept current. Any other log gets a line now and then, until the
 * pipeline has caught up. */
void progress_watch_run(struct progress *progress, const char *state_directory, bool once);
/* For a task that cannot be measured, such as "verifying". A terminal sees the time so far. */
void progress_watch_task(struct progress *progress, const char *task);

/* Leaves nothing on the terminal. */
void progress_end(struct progress *progress);
