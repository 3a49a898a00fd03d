#include "progress.h"
#include "run.h"

#include <string.h>

static enum exit_status print_pipeline(pawl_replica *replica, const struct invocation *invocation)
{
    if (invocation_option(invocation, "--set")) {
        log_error("give --set to \"pawl run\", or add SET name = 'value'; to the file",
                  "--print does not take --set");
        return EXIT_USAGE;
    }
    char *sql;
    pawl_error *error = pawl_replica_print(replica, &sql);
    if (!error)
        console_print_document(sql);
    return console_outcome(error);
}

static enum exit_status cut_over(pawl_replica *replica)
{
    char *report;
    struct progress progress;
    progress_watch_task(&progress, "counting rows");
    pawl_error *error = pawl_replica_set_sequences(replica);
    if (!error)
        error = pawl_replica_count_rows(replica, &report);
    progress_end(&progress);
    if (!error)
        console_print_report(report);
    return console_outcome(error);
}

static enum exit_status run_replica(pawl_replica *replica, const struct invocation *invocation)
{
    pawl_pipeline *pipeline;
    bool once = invocation_option(invocation, "--once");
    bool was_stopped = false;
    enum exit_status status = console_outcome(pawl_replica_pipeline(replica, once, &pipeline));
    if (status == EXIT_OK)
        status = run_apply_options(pipeline, invocation);
    if (status == EXIT_OK)
        status = run_until_done(pipeline, invocation, &was_stopped);
    pawl_pipeline_close(pipeline);
    if (status != EXIT_OK || !once)
        return status;
    if (was_stopped) {
        log_from_library(NULL, PAWL_LOG_INFO,
                         "stopped before the copy was finished; no sequence was set",
                         "run the same command again to go on");
        return EXIT_OK;
    }
    /* Counting may take long, and there is nothing left to checkpoint. */
    run_release_signals();
    return cut_over(replica);
}

static enum exit_status replicate(const struct invocation *invocation)
{
    pawl_replica *replica;
    pawl_error *error = pawl_replica_open(invocation->operands[0], invocation->operands[1],
                                          invocation->state_directory, &replica);
    for (size_t i = 0; !error && i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, "--tables") == 0)
            error = pawl_replica_add_tables(replica, invocation->options[i].value);
    }
    enum exit_status status = console_outcome(error);
    if (status == EXIT_OK) {
        pawl_replica_on_log(replica, log_from_library, NULL);
        status = invocation_option(invocation, "--print") ? print_pipeline(replica, invocation)
                                                          : run_replica(replica, invocation);
    }
    pawl_replica_close(replica);
    return status;
}

const struct command replicate_command = {
    .name = "replicate",
    .operands = {"SOURCE_URL", "TARGET_URL"},
    .summary = "Copy a PostgreSQL database, and keep it in sync",
    .description =
        "Copies the tables of a PostgreSQL database to another, or to sqlite:PATH, and\n"
        "follows their changes. After Ctrl-C or a crash, just run it again. When the copy\n"
        "is no longer needed, \"pawl drop\" removes its replication slot.\n\n"
        "  pawl replicate postgres://app@db1/shop postgres://app@db2/shop\n"
        "  pawl replicate postgres://app@db1/shop sqlite:shop.db --tables orders,items\n",
    .options =
        (const struct option[]){
            {"--tables", "A,B", "Copy only these tables"},
            {"--once", NULL, "Catch up, set sequences, print row counts and exit"},
            {"--print", NULL, "Print the pipeline instead of running it"},
            {"--set", "NAME=VALUE", "Override a setting, such as checkpoint_interval"},
            {"--listen", "ADDR", "Serve a live page and metrics on a port, or HOST:PORT"},
            {0},
        },
    .run = replicate,
};
