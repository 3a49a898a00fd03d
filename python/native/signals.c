/* These calls fail only for arguments that they are never given. */
#include "signals.h"

static sigset_t blocked_by_program;

void signals_learn(void)
{
    (void)pthread_sigmask(SIG_BLOCK, NULL, &blocked_by_program);
}

/* The library's failed writes leave these waiting, and they could end the program. */
static void drop_write_signals(void)
{
    sigset_t signals;
    (void)sigemptyset(&signals);
    (void)sigaddset(&signals, SIGPIPE);
    (void)sigaddset(&signals, SIGXFSZ);
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0) {
    }
}

sigset_t signals_admit(void)
{
    sigset_t before;
    drop_write_signals();
    (void)pthread_sigmask(SIG_SETMASK, &blocked_by_program, &before);
    return before;
}

void signals_restore(const sigset_t *before)
{
    (void)pthread_sigmask(SIG_SETMASK, before, NULL);
}
