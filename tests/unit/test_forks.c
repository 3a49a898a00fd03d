/* What a child of fork inherits from a program that uses Pawl on other threads. */
#include "base/forks.h"
#include "base/thread.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define FORKS 200
#define CHILD_PATIENCE_SECONDS 20

static void *keep_closing(void *argument)
{
    atomic_bool *is_stopping = argument;
    while (!*is_stopping)
        forks_close(-1);
    return NULL;
}

static bool child_can_close(void)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_PATIENCE_SECONDS);
        forks_close(-1);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
}

/* Nothing has been withheld in this process. */
static void child_closes_files_after_a_fork_during_a_close(void **state)
{
    (void)state;
    struct error error;
    struct thread closer;
    atomic_bool is_stopping = false;
    assert_true(thread_start(&closer, THREAD_STACK_BYTES, keep_closing, &is_stopping, &error));
    int finished = 0;
    while (finished < FORKS && child_can_close())
        finished++;
    is_stopping = true;
    thread_join(&closer);
    assert_int_equal(finished, FORKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(child_closes_files_after_a_fork_during_a_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
