#include "invocation.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum {
    WAIT_MS = 100
};

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = 1;
}

/* A reader that has left is otherwise noticed only at the next write. */
static bool has_reader(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) <= 0 && !console_output_lost();
}

static pawl_error *print_entries(pawl_tail *tail, bool once)
{
    /* Stopping between two lines means that the last cursor printed is the one to resume from. */
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    for (unsigned wait_ms = 0; !is_interrupted && !console_output_lost();) {
        const char *line;
        pawl_error *error = pawl_tail_next(tail, wait_ms, &line);
        if (error)
            return error;
        if (line)
            fputs(line, stdout);
        else if (once || fflush(stdout) != 0 || !has_reader())
            break;
        wait_ms = line ? 0 : WAIT_MS;
    }
    return NULL;
}

static enum exit_status tail(const struct invocation *invocation)
{
    bool once = invocation_option(invocation, "--once");
    unsigned flags = (once ? PAWL_TAIL_ONCE : 0) |
                     (invocation_option(invocation, "--from-start") ? PAWL_TAIL_FROM_START : 0);
    pawl_tail *opened;
    pawl_error *error = pawl_tail_open(invocation->state_directory, invocation->operands[0],
                                       invocation_option(invocation, "--after"), flags, &opened);
    if (error)
        return console_outcome(error);
    if (pawl_tail_misses_start(opened))
        log_info("retention has removed the first changes; starting at the oldest left");
    error = print_entries(opened, once);
    pawl_tail_close(opened);
    return console_outcome(error);
}

const struct command tail_command = {
    .name = "tail",
    .operands = {"TABLE"},
    .summary = "Print a table's changes as they happen",
    .description =
        "Prints the changelog of a stored table or view as JSON Lines, whether or not the\n"
        "pipeline is running. Without an option, it starts with the next change.\n",
    .options =
        (const struct option[]){
            {"--from-start", NULL, "Start with the oldest change that is kept"},
            {"--after", "CURSOR", "Resume after the entry with this cursor"},
            {"--once", NULL, "Exit after the changes that are there now"},
            {0},
        },
    .run = tail,
};
