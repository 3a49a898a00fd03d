#include "base/forks.h"

#include "base/buffer.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

/* Apart from the mutex, because an open can be slow and must not hold up every close. */
static pthread_mutex_t suspension = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next */
static struct buffer withheld;                            /* descriptors, each once */
static bool watches_forks;

static void enter(void)
{
    pthread_mutex_lock(&mutex);
}

static void leave(void)
{
    pthread_mutex_unlock(&mutex);
}

void forks_suspend(void)
{
    pthread_mutex_lock(&suspension);
}

void forks_resume(void)
{
    pthread_mutex_unlock(&suspension);
}

static void before_fork(void)
{
    forks_suspend();
    enter();
}

static void after_fork(void)
{
    leave();
    forks_resume();
}

/* The numbers stay taken, since the child's copies of their owners may yet close them. */
static void withhold_in_child(void)
{
    int nothing = withheld.size ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    for (size_t i = 0; nothing >= 0 && i < BUFFER_COUNT(&withheld, int); i++)
        (void)dup3(nothing, BUFFER_ITEMS(&withheld, int)[i], O_CLOEXEC);
    if (nothing >= 0)
        close(nothing);
    buffer_clear(&withheld);
    after_fork();
}

/* Every close takes the mutex, so from the start no child may inherit it locked. */
__attribute__((constructor)) static void watch_forks(void)
{
    watches_forks = pthread_atfork(before_fork, after_fork, withhold_in_child) == 0;
}

/* False if it was not withheld. */
static bool forget(int descriptor)
{
    int *all = BUFFER_ITEMS(&withheld, int);
    size_t count = BUFFER_COUNT(&withheld, int);
    for (size_t i = 0; i < count; i++) {
        if (all[i] == descriptor) {
            all[i] = all[count - 1];
            withheld.size -= sizeof *all;
            return true;
        }
    }
    return false;
}

bool forks_withhold(int descriptor, struct error *error)
{
    enter();
    withheld.failed = false;
    buffer_append(&withheld, &descriptor, sizeof descriptor);
    bool ok = watches_forks && !withheld.failed;
    leave();
    return ok || FAIL_MEMORY(error);
}

/* No fork may come between forgetting and closing. Any other close can be slow, and so is done
 * outside the mutex. */
void forks_close(int descriptor)
{
    enter();
    bool was_withheld = forget(descriptor);
    if (was_withheld)
        close(descriptor);
    leave();
    if (!was_withheld)
        close(descriptor);
}
