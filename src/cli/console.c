#include "console.h"

#include "printable.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

bool console_open(void)
{
    /* Otherwise a file of the state directory would get the number, and with it our output. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != stream)
            return false;
    }
    return signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           setvbuf(stderr, NULL, _IOLBF, BUFSIZ) == 0;
}

bool console_output_lost(void)
{
    return ferror(stdout);
}

/* errno may have changed since the write that failed, so this provokes the failure again. */
static int reason_for_lost_output(void)
{
    return write(STDOUT_FILENO, "\n", 1) < 0 ? errno : EIO;
}

enum exit_status console_close(enum exit_status status)
{
    if (fflush(stdout) == 0 && !console_output_lost())
        return status;
    int reason = reason_for_lost_output();
    if (reason == EPIPE)
        return status;
    log_error("", "cannot write to standard output: %s", strerror(reason));
    return EXIT_FAILED;
}

enum exit_status console_out_of_memory(void)
{
    log_error("", "out of memory");
    return EXIT_FAILED;
}

enum exit_status console_outcome(pawl_error *error)
{
    if (!error)
        return EXIT_OK;
    fflush(stdout);
    log_error(pawl_error_hint(error), "%s", pawl_error_message(error));
    bool invalid = pawl_error_get_kind(error) == PAWL_ERROR_INVALID;
    pawl_error_free(error);
    return invalid ? EXIT_USAGE : EXIT_FAILED;
}

void console_print_report(char *text)
{
    printable_write_lines(stdout, text);
    pawl_free(text);
}

void console_print_document(char *text)
{
    if (isatty(STDOUT_FILENO)) {
        console_print_report(text);
        return;
    }
    size_t size = strlen(text);
    fputs(text, stdout);
    if (size > 0 && text[size - 1] != '\n')
        putchar('\n');
    pawl_free(text);
}

struct grouped grouped(long long count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%lld", count);
    struct grouped result = {0};
    char *out = result.text;
    for (int i = 0; i < size; i++) {
        if (i > 0 && digits[i - 1] != '-' && (size - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return result;
}
