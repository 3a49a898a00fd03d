#include "invocation.h"
#include "secrets.h"

#include <malloc.h>
#include <stdlib.h>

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

/* Left to itself, malloc lets each thread's heap keep twice its largest block for good. This
 * affects the whole process, so it is not for the library to do. A refusal only costs memory. */
static void keep_heaps_small(void)
{
    (void)mallopt(M_TRIM_THRESHOLD, 1 << 20);
    (void)mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

int main(int argc, char **argv)
{
    if (argc < 1 || !console_open())
        return EXIT_FAILED;
    keep_heaps_small();
    char **arguments = secrets_take_arguments(argc, argv);
    if (!arguments)
        return console_out_of_memory();
    struct invocation invocation;
    enum exit_status status = invocation_parse(&invocation, argc, arguments);
    if (status == EXIT_OK)
        status = dispatch(&invocation);
    invocation_free(&invocation);
    free(arguments);
    return console_close(status);
}
