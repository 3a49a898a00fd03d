#include "invocation.h"
#include "progress.h"

static enum exit_status backup(const struct invocation *invocation)
{
    char *report;
    struct progress progress;
    progress_watch_task(&progress, "backing up");
    pawl_error *error = pawl_backup(invocation->state_directory, invocation->operands[0], &report);
    progress_end(&progress);
    if (!error)
        console_print_report(report);
    return console_outcome(error);
}

const struct command backup_command = {
    .name = "backup",
    .operands = {"DIR"},
    .summary = "Write a consistent copy of the state directory",
    .description =
        "Copies the last checkpoint into DIR, which must be new or empty, whether or not\n"
        "the pipeline is running. The copy is verified and synced. To restore it, put\n"
        "it in place of the state directory, or name it with --state.\n\n"
        "  pawl backup /backups/monday\n",
    .run = backup,
};
