/* What a child of fork inherits from a program that uses Pawl on other threads. */
#include "base/forks.h"
#include "base/lock.h"
#include "base/thread.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define FORKS 200
#define CHILD_PATIENCE_SECONDS 20
#define MAX_DESCRIPTOR 64

/* Something that one thread does over and over, and what each child of another must find. */
struct race {
    void (*repeated)(const struct race *race);
    bool (*holds_in_child)(const struct race *race);
    struct path path;
    struct file_info file;
    atomic_bool is_stopping;
};

static void *keep_repeating(void *argument)
{
    const struct race *race = argument;
    while (!race->is_stopping)
        race->repeated(race);
    return NULL;
}

static bool fork_and_check(const struct race *race)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_PATIENCE_SECONDS);
        _exit(!race->holds_in_child(race));
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int count_good_children(struct race *race)
{
    struct error error;
    struct thread repeater;
    assert_true(thread_start(&repeater, THREAD_STACK_BYTES, keep_repeating, race, &error));
    int good = 0;
    while (good < FORKS && fork_and_check(race))
        good++;
    race->is_stopping = true;
    thread_join(&repeater);
    return good;
}

static void close_nothing(const struct race *race)
{
    (void)race;
    forks_close(-1);
}

static bool can_close(const struct race *race)
{
    close_nothing(race);
    return true;
}

/* Nothing has been withheld in this process. */
static void child_closes_files_after_a_fork_during_a_close(void **state)
{
    (void)state;
    struct race race = {.repeated = close_nothing, .holds_in_child = can_close};
    assert_int_equal(count_good_children(&race), FORKS);
}

static void open_and_close_lock(const struct race *race)
{
    struct error error;
    struct file lock;
    if (!lock_open(&lock, race->path.text, FILE_READ, &error))
        abort();
    file_close(&lock);
}

static bool lacks_the_lock(const struct race *race)
{
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++) {
        struct stat status;
        if (fstat(descriptor, &status) == 0 && status.st_dev == race->file.device &&
            status.st_ino == race->file.inode)
            return false;
    }
    return true;
}

static void child_lacks_a_lock_that_was_being_opened(void **state)
{
    (void)state;
    struct error error;
    struct race race = {.repeated = open_and_close_lock, .holds_in_child = lacks_the_lock};
    assert_true(path_temporary(&race.path, &error) &&
                file_replace(race.path.text, slice_of(""), &error) &&
                path_describe(race.path.text, &race.file, &error));
    int good = count_good_children(&race);
    assert_true(path_remove(race.path.text, &error));
    assert_int_equal(good, FORKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(child_closes_files_after_a_fork_during_a_close),
        cmocka_unit_test(child_lacks_a_lock_that_was_being_opened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
