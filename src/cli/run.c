/* `run` and `check`, the commands that take a pipeline file. */
#include "run.h"

#include "progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

static enum exit_status apply_setting(pawl_pipeline *pipeline, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment) {
        log_error("for example, --set workers=2", "--set needs NAME=VALUE, not \"%s\"", assignment);
        return EXIT_USAGE;
    }
    char *name = strndup(assignment, (size_t)(equals - assignment));
    if (!name)
        return console_out_of_memory();
    pawl_error *error = pawl_pipeline_set(pipeline, name, equals + 1);
    free(name);
    return console_outcome(error);
}

static enum exit_status start_listening(pawl_pipeline *pipeline, const char *address)
{
    const char *url;
    pawl_error *error = pawl_pipeline_listen(pipeline, address, getenv("PAWL_LISTEN_TOKEN"), &url);
    if (!error)
        log_info("listening on %s", url);
    return console_outcome(error);
}

static enum exit_status apply_option(pawl_pipeline *pipeline, struct given_option option)
{
    if (strcmp(option.name, "--set") == 0)
        return apply_setting(pipeline, option.value);
    if (strcmp(option.name, "--listen") == 0)
        return start_listening(pipeline, option.value);
    if (strcmp(option.name, "--rebuild") == 0)
        return console_outcome(pawl_pipeline_rebuild(pipeline, option.value));
    if (strcmp(option.name, "--remove") == 0)
        return console_outcome(pawl_pipeline_remove(pipeline, option.value));
    if (strcmp(option.name, "--repeat-calls") == 0)
        return console_outcome(pawl_pipeline_repeat_calls(pipeline));
    if (strcmp(option.name, "--skip-lost-files") == 0)
        return console_outcome(pawl_pipeline_skip_lost_files(pipeline));
    return EXIT_OK;
}

enum exit_status run_apply_options(pawl_pipeline *pipeline, const struct invocation *invocation)
{
    enum exit_status status = EXIT_OK;
    for (size_t i = 0; i < invocation->option_count && status == EXIT_OK; i++)
        status = apply_option(pipeline, invocation->options[i]);
    return status;
}

/* Taking the data for the pipeline is a natural first try. */
static bool is_named_like_data(const char *file)
{
    static const char *const endings[] = {".csv",    ".tsv", ".json", ".jsonl",
                                          ".ndjson", ".gz",  ".zst"};
    const char *ending = strrchr(file, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    }
    return false;
}

static enum exit_status refuse_file(const char *file, pawl_error *error)
{
    if (pawl_error_get_kind(error) != PAWL_ERROR_INVALID || !is_named_like_data(file))
        return console_outcome(error);
    log_error("a pipeline is SQL; to get one for a file of data: pawl init FILE > pipeline.sql",
              "%s", pawl_error_message(error));
    pawl_error_free(error);
    return EXIT_USAGE;
}

typedef enum exit_status pipeline_action(pawl_pipeline *, const struct invocation *);

static enum exit_status with_pipeline(const struct invocation *invocation, pipeline_action *action)
{
    pawl_pipeline *pipeline;
    pawl_error *error =
        pawl_pipeline_open(invocation->operands[0], invocation->state_directory, &pipeline);
    if (error)
        return refuse_file(invocation->operands[0], error);
    pawl_pipeline_on_log(pipeline, log_from_library, NULL);

    enum exit_status status = run_apply_options(pipeline, invocation);
    if (status == EXIT_OK)
        status = action(pipeline, invocation);
    pawl_pipeline_close(pipeline);
    return status;
}

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void run_release_signals(void)
{
    sigset_t signals = stop_signals();
    /* This fails only for a wrong first argument. */
    (void)pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

struct stopper {
    pawl_pipeline *pipeline;
    atomic_bool has_stopped;
};

static void *stop_on_signal(void *argument)
{
    struct stopper *stopper = argument;
    sigset_t signals = stop_signals();
    int received;
    if (sigwait(&signals, &received) == 0) {
        stopper->has_stopped = true;
        pawl_pipeline_stop(stopper->pipeline);
    }
    return NULL;
}

/* Each table and each of the store's files keeps a descriptor open. If the limit cannot be raised,
 * the run says so when it gets there. */
static void allow_more_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* Every other thread inherits the blocked signals, so none is ever interrupted by one. */
enum exit_status run_until_done(pawl_pipeline *pipeline, const struct invocation *invocation,
                                bool *was_stopped)
{
    struct stopper stopper = {.pipeline = pipeline};
    sigset_t signals = stop_signals();
    pthread_t waiter;
    int code = pthread_sigmask(SIG_BLOCK, &signals, NULL);
    if (code != 0 || (code = pthread_create(&waiter, NULL, stop_on_signal, &stopper)) != 0) {
        log_error("", "cannot start a thread: %s", strerror(code));
        return EXIT_FAILED;
    }
    allow_more_open_files();
    bool once = invocation_option(invocation, "--once");
    struct progress progress;
    progress_watch_run(&progress, pawl_pipeline_state_directory(pipeline), once);
    pawl_error *error = once ? pawl_pipeline_run_once(pipeline) : pawl_pipeline_run(pipeline);
    progress_end(&progress);
    *was_stopped = stopper.has_stopped;
    pthread_kill(waiter, SIGINT);
    pthread_join(waiter, NULL);
    return console_outcome(error);
}

static enum exit_status run_pipeline(pawl_pipeline *pipeline, const struct invocation *invocation)
{
    bool was_stopped;
    return run_until_done(pipeline, invocation, &was_stopped);
}

static enum exit_status print_plan(pawl_pipeline *pipeline, const struct invocation *invocation)
{
    (void)invocation;
    char *plan;
    pawl_error *error = pawl_pipeline_check(pipeline, &plan);
    pawl_error *undescribed = error ? pawl_pipeline_describe_edit(pipeline, &plan) : NULL;
    if (!undescribed && *plan)
        console_print_report(plan);
    else
        pawl_free(plan);
    pawl_error_free(undescribed);
    return console_outcome(error);
}

static enum exit_status run(const struct invocation *invocation)
{
    return with_pipeline(invocation, run_pipeline);
}

static enum exit_status check(const struct invocation *invocation)
{
    return with_pipeline(invocation, print_plan);
}

const struct command run_command = {
    .name = "run",
    .operands = {"FILE"},
    .summary = "Run or resume a pipeline, and follow its sources",
    .description = "Runs the pipeline in FILE from its last checkpoint, and follows its sources.\n"
                   "Ctrl-C or SIGTERM checkpoints and exits. After a crash, just run it again.\n"
                   "--set, --rebuild and --remove may be repeated.\n\n"
                   "  pawl run totals.sql --once --set memory=512MB\n",
    .options =
        (const struct option[]){
            {"--once", NULL, "Exit when the input that is there now is done"},
            {"--set", "NAME=VALUE", "Override a setting, such as workers or memory"},
            {"--listen", "ADDR", "Serve a live page and metrics on a port, or HOST:PORT"},
            {"--rebuild", "NAME", "Compute a table or view again from the start"},
            {"--remove", "NAME", "Drop the state of one that FILE no longer has"},
            {"--repeat-calls", NULL, "On a backup, make the calls again that were made since"},
            {"--skip-lost-files", NULL, "On a backup, go on without input files that are gone"},
            {0},
        },
    .run = run,
};

const struct command check_command = {
    .name = "check",
    .operands = {"FILE"},
    .summary = "Validate a pipeline and print its plan",
    .description = "Validates the pipeline in FILE, compares it with the one in the state\n"
                   "directory if there is one, and prints its plan. Changes nothing.\n",
    .options =
        (const struct option[]){
            {"--set", "NAME=VALUE", "Check as if run had this option"},
            {"--rebuild", "NAME", "Check as if run had this option"},
            {"--remove", "NAME", "Check as if run had this option"},
            {"--repeat-calls", NULL, "Check as if run had this option"},
            {"--skip-lost-files", NULL, "Check as if run had this option"},
            {0},
        },
    .run = check,
};
