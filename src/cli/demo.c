/* Runs this very program as a child, and kills it while it has work that no checkpoint covers. */
#include "demo_orders.h"
#include "invocation.h"
#include "status.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KILLS = 5,
    ORDERS_AT_A_TIME = 5000,
    BATCHES_PAST_CHECKPOINT = 3,
    POLL_MS = 10,
    MOST_POLLS_A_RUN = 60 * 1000 / POLL_MS,
};

/* Everything happens in the working directory, which is a temporary folder. */
#define PIPELINE_FILE "totals.sql"
#define LOG_FILE "run.log"
#define STATE_DIRECTORY "state"

struct demo {
    struct demo_orders orders;
    sigset_t interruptions; /* blocked, so that the folder is always cleaned up */
    pid_t child;            /* 0 if there is none */
    int polls;
    /* From the latest status. */
    long long counted;
    long long checkpoint;
};

static bool fail_to(const char *action)
{
    log_error("", "the demo cannot %s: %s", action, strerror(errno));
    return false;
}

static bool start_child(struct demo *demo)
{
    char *const arguments[] = {"pawl",
                               "run",
                               PIPELINE_FILE,
                               "--state",
                               STATE_DIRECTORY,
                               "--set",
                               "checkpoint_interval=400ms",
                               NULL};
    pid_t child = fork();
    if (child == 0) {
        int log = open(LOG_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (log >= 0 && dup2(log, STDERR_FILENO) >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            execv("/proc/self/exe", arguments);
        _exit(EXIT_FAILED);
    }
    if (child < 0)
        return fail_to("start a process");
    demo->child = child;
    demo->polls = 0;
    return true;
}

/* True if it exited with 0. */
static bool end_child(struct demo *demo, int signal_number)
{
    int outcome;
    pid_t child = demo->child;
    demo->child = 0;
    return child > 0 && kill(child, signal_number) == 0 && waitpid(child, &outcome, 0) == child &&
           outcome == 0;
}

static bool fail_with_log(const char *what_happened)
{
    log_error("", "the demo's pipeline %s", what_happened);
    FILE *log = fopen(LOG_FILE, "re");
    if (log) {
        char line[1024];
        while (fgets(line, sizeof line, log))
            log_info("its log says: %.*s", (int)strcspn(line, "\n"), line);
        fclose(log);
    }
    return false;
}

static bool read_status(struct demo *demo)
{
    char *json;
    if (console_outcome(pawl_status(STATE_DIRECTORY, &json)) != EXIT_OK)
        return false;
    json_t *status = status_parse(json);
    pawl_free(json);
    if (!status)
        return false;
    demo->counted = status_count(json_array_get(json_object_get(status, "sources"), 0), "records");
    demo->checkpoint = status_count(json_object_get(status, "checkpoint"), "id");
    json_decref(status);
    return true;
}

/* Pauses, and fails if there is no point in waiting any longer. */
static bool pause_for_child(struct demo *demo)
{
    const struct timespec pause = {.tv_nsec = POLL_MS * 1000000L};
    if (sigtimedwait(&demo->interruptions, NULL, &pause) > 0) {
        log_error("", "the demo was interrupted");
        return false;
    }
    if (waitpid(demo->child, NULL, WNOHANG) != 0) {
        demo->child = 0;
        return fail_with_log("ended by itself");
    }
    return ++demo->polls < MOST_POLLS_A_RUN || fail_with_log("makes no progress");
}

static bool wait_for_state_directory(struct demo *demo)
{
    char *json;
    pawl_error *not_there_yet;
    while ((not_there_yet = pawl_status(STATE_DIRECTORY, &json))) {
        pawl_error_free(not_there_yet);
        if (!pause_for_child(demo))
            return false;
    }
    pawl_free(json);
    return true;
}

/* Appends orders, and waits until the pipeline has counted them. */
static bool feed(struct demo *demo)
{
    if (!demo_orders_append(&demo->orders, ORDERS_AT_A_TIME))
        return false;
    do {
        if (!pause_for_child(demo) || !read_status(demo))
            return false;
    } while (demo->counted < demo->orders.written);
    return true;
}

static bool start_run(struct demo *demo, int number)
{
    printf("    Run %d starts at order %9s", number, grouped(demo->counted + 1).text);
    fflush(stdout);
    return start_child(demo) && wait_for_state_directory(demo) && feed(demo);
}

static bool run_and_kill(struct demo *demo, int number)
{
    if (!start_run(demo, number))
        return false;
    for (long long checkpoint = demo->checkpoint; demo->checkpoint == checkpoint;) {
        if (!feed(demo))
            return false;
    }
    for (int i = 0; i < 1 + number % BATCHES_PAST_CHECKPOINT; i++) {
        if (!feed(demo))
            return false;
    }
    end_child(demo, SIGKILL);
    long long reached = demo->counted;
    if (!read_status(demo))
        return false;
    printf(", and is killed at %7s (%s past its checkpoint).\n", grouped(reached).text,
           grouped(reached - demo->counted).text);
    return true;
}

static bool run_to_the_end(struct demo *demo)
{
    if (!start_run(demo, KILLS + 1))
        return false;
    if (!end_child(demo, SIGTERM))
        return fail_with_log("did not stop cleanly");
    printf(", and finishes at  %7s.\n\n", grouped(demo->counted).text);
    return true;
}

static bool write_pipeline_file(void)
{
    FILE *file = fopen(PIPELINE_FILE, "we");
    if (!file)
        return fail_to("create its pipeline");
    fputs(demo_pipeline_sql, file);
    return fclose(file) == 0 || fail_to("write its pipeline");
}

static bool tell_the_story(struct demo *demo)
{
    printf("This pipeline keeps totals over a file that is still being written:\n\n%s\n"
           "While orders stream in, the demo kills it with SIGKILL and starts it again:\n\n",
           demo_pipeline_sql);
    for (int number = 1; number <= KILLS; number++) {
        if (!run_and_kill(demo, number))
            return false;
    }
    if (!run_to_the_end(demo))
        return false;
    puts("The demo also added up the orders by itself as it wrote them:\n");
    if (!demo_orders_compare(&demo->orders, STATE_DIRECTORY))
        return false;
    printf("\nAfter %d kills the totals are exact: no order was lost or counted twice.\n"
           "To start on a file of your own: pawl init orders.csv > orders.sql\n",
           KILLS);
    return true;
}

static bool play_in(struct demo *demo, const char *folder)
{
    if (chdir(folder) != 0 || !(demo->orders.file = fopen("orders.jsonl", "we")))
        return fail_to("create its orders");
    bool succeeded = write_pipeline_file() && tell_the_story(demo);
    end_child(demo, SIGKILL);
    fclose(demo->orders.file);
    return succeeded;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static enum exit_status run_demo(const struct invocation *invocation)
{
    (void)invocation;
    struct demo demo = {0};
    sigemptyset(&demo.interruptions);
    sigaddset(&demo.interruptions, SIGHUP);
    sigaddset(&demo.interruptions, SIGINT);
    sigaddset(&demo.interruptions, SIGTERM);
    sigprocmask(SIG_BLOCK, &demo.interruptions, NULL);

    const char *parent = getenv("TMPDIR");
    char name[PATH_MAX], folder[PATH_MAX];
    snprintf(name, sizeof name, "%s/pawl-demo-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(name) || !realpath(name, folder)) {
        log_error("set TMPDIR to a folder that you can write to",
                  "the demo cannot create a temporary folder: %s", strerror(errno));
        return EXIT_FAILED;
    }
    bool succeeded = play_in(&demo, folder);
    if (nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
        succeeded = fail_to("remove its temporary folder");
    return succeeded ? EXIT_OK : EXIT_FAILED;
}

const struct command demo_command = {
    .name = "demo",
    .summary = "Kill a pipeline several times, and see its totals stay exact",
    .description =
        "Generates orders, runs a pipeline over them, kills it several times, and shows\n"
        "that the totals are exact. It works in a temporary folder, which it removes,\n"
        "and leaves your state directory alone.\n",
    .run = run_demo,
};
