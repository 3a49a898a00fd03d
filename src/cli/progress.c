#include "progress.h"

#include "log.h"
#include "pace.h"
#include "terminal.h"

#include <sys/param.h>
#include <time.h>

#define REDRAW_SECONDS 0.25
/* The pauses between log lines double. */
#define FIRST_LOG_SECONDS 1.0
#define LONGEST_LOG_SECONDS 30.0

/* False if the work has ended. */
static bool pause_for(struct progress *progress, double seconds)
{
    double until = steady_seconds() + seconds;
    struct timespec deadline = {.tv_sec = (time_t)until};
    deadline.tv_nsec = (long)((until - (double)deadline.tv_sec) * 1e9);
    pthread_mutex_lock(&progress->mutex);
    for (int code = 0; !progress->has_ended && code == 0;)
        code =
            pthread_cond_clockwait(&progress->ended, &progress->mutex, CLOCK_MONOTONIC, &deadline);
    bool goes_on = !progress->has_ended;
    pthread_mutex_unlock(&progress->mutex);
    return goes_on;
}

/* A reading that was taken as the run ended may be of a stopped pipeline. */
static bool look(struct progress *progress, struct pace *pace)
{
    struct reading reading;
    if (!reading_take(progress->state_directory, &reading) || !pause_for(progress, 0))
        return false;
    pace_add(pace, &reading);
    return true;
}

static void *draw_run(void *argument)
{
    struct progress *progress = argument;
    struct pace pace = {0};
    /* The status of a large pipeline takes long, and must not keep it from its work. */
    for (double spent = 0; pause_for(progress, MAX(REDRAW_SECONDS, 2 * spent));) {
        double began = steady_seconds();
        if (terminal_is_ours(stderr) && look(progress, &pace))
            log_set_progress_line(pace_describe(&pace, progress->once).text);
        spent = steady_seconds() - began;
    }
    return NULL;
}

static void *log_run(void *argument)
{
    struct progress *progress = argument;
    struct pace pace = {0};
    for (double pause = FIRST_LOG_SECONDS; pause_for(progress, pause);) {
        pause = MIN(2 * pause, LONGEST_LOG_SECONDS);
        if (!look(progress, &pace))
            continue;
        enum activity activity = pace.latest.activity;
        if (activity == ACTIVITY_CAUGHT_UP && !progress->once)
            break;
        /* The pipeline itself logs why it does not move. */
        if (pace.has_rate && activity != ACTIVITY_STARTING && activity != ACTIVITY_STALLED)
            log_info("%s", pace_describe(&pace, progress->once).text);
    }
    return NULL;
}

static void *draw_task(void *argument)
{
    struct progress *progress = argument;
    for (double began = steady_seconds(); pause_for(progress, 1);) {
        char line[128];
        snprintf(line, sizeof line, "%s: %.32s so far", progress->task,
                 duration_in_words(steady_seconds() - began).text);
        log_set_progress_line(line);
    }
    return NULL;
}

static void start(struct progress *progress, void *(*show)(void *))
{
    progress->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    progress->ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    progress->has_thread = pthread_create(&progress->thread, NULL, show, progress) == 0;
}

void progress_watch_run(struct progress *progress, const char *state_directory, bool once)
{
    *progress = (struct progress){.state_directory = state_directory, .once = once};
    start(progress, log_has_progress_line() ? draw_run : log_run);
}

void progress_watch_task(struct progress *progress, const char *task)
{
    *progress = (struct progress){.task = task};
    if (log_has_progress_line())
        start(progress, draw_task);
}

void progress_end(struct progress *progress)
{
    if (!progress->has_thread)
        return;
    pthread_mutex_lock(&progress->mutex);
    progress->has_ended = true;
    pthread_cond_signal(&progress->ended);
    pthread_mutex_unlock(&progress->mutex);
    pthread_join(progress->thread, NULL);
    log_set_progress_line("");
}
