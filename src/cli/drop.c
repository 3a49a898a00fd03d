#include "invocation.h"
#include "printable.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

static pawl_error *drop_named(const struct invocation *invocation, bool for_real, char **report)
{
    if (!invocation->operands[1])
        return pawl_drop(invocation->operands[0], invocation->state_directory, for_real, report);
    pawl_replica *replica;
    pawl_error *error = pawl_replica_open(invocation->operands[0], invocation->operands[1],
                                          invocation->state_directory, &replica);
    if (!error)
        error = pawl_replica_drop(replica, for_real, report);
    pawl_replica_close(replica);
    return error;
}

static enum exit_status drop_and_list(const struct invocation *invocation, bool for_real)
{
    char *report = NULL;
    pawl_error *error = drop_named(invocation, for_real, &report);
    if (error)
        return console_outcome(error);
    puts(for_real ? "Removed:" : "This would remove:");
    char *rest = report;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (!*line)
            continue;
        fputs("  ", stdout);
        printable_write(stdout, line);
        putchar('\n');
    }
    puts("Sinks keep their data.");
    fflush(stdout);
    pawl_free(report);
    return EXIT_OK;
}

static enum exit_status ask(void)
{
    if (!isatty(STDIN_FILENO)) {
        log_error("add --yes to remove all that",
                  "nothing was removed, since there is no terminal to ask on");
        return EXIT_USAGE;
    }
    char answer[16] = "";
    fputs("Remove all that? [y/N] ", stderr);
    fflush(stderr);
    if (fgets(answer, sizeof answer, stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return EXIT_OK;
    log_error("", "nothing was removed");
    return EXIT_FAILED;
}

static enum exit_status drop(const struct invocation *invocation)
{
    if (invocation->operands[0] && !invocation->operands[1] &&
        invocation_is_url(invocation->operands[0])) {
        log_error("write pawl drop SOURCE_URL TARGET_URL, as for replicate",
                  "drop needs both of a replica's URLs");
        return EXIT_USAGE;
    }
    enum exit_status status = EXIT_OK;
    if (!invocation_option(invocation, "--yes") &&
        (status = drop_and_list(invocation, false)) == EXIT_OK)
        status = ask();
    return status == EXIT_OK ? drop_and_list(invocation, true) : status;
}

const struct command drop_command = {
    .name = "drop",
    .operands = {"[FILE | SOURCE_URL", "TARGET_URL]"},
    .summary = "Remove a pipeline's slot, ledgers and state",
    .description =
        "Removes what a stopped pipeline made on other systems (replication slot,\n"
        "publication, ledgers), and then its state directory. Sinks keep their data.\n"
        "Passwords are not stored, so it needs the pipeline's file or a replica's URLs.\n"
        "Without either, it uses the file that last ran.\n\n"
        "  pawl drop postgres://app@db1/shop sqlite:shop.db\n",
    .options =
        (const struct option[]){
            {"--yes", NULL, "Do not ask first"},
            {0},
        },
    .run = drop,
};
