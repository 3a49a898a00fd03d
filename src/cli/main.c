#include "invocation.h"

static enum exit_status dispatch(const struct invocation *invocation)
{
    if (invocation_option(invocation, "--help")) {
        help_print(stdout, invocation->command);
        return EXIT_OK;
    }
    if (invocation_option(invocation, "--version")) {
        printf("pawl %s\n", pawl_version());
        return EXIT_OK;
    }
    if (!invocation->command) {
        help_print(stderr, NULL);
        return EXIT_USAGE;
    }
    return invocation->command->run(invocation);
}

int main(int argc, char **argv)
{
    if (argc < 1 || !console_open())
        return EXIT_FAILED;
    struct invocation invocation;
    enum exit_status status = invocation_parse(&invocation, argc, argv);
    if (status == EXIT_OK)
        status = dispatch(&invocation);
    invocation_free(&invocation);
    return console_close(status);
}
