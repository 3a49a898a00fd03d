#include "log.h"

#include "printable.h"
#include "terminal.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>

#define ERASE_LINE "\r\x1b[K"

enum level {
    LEVEL_INFO,
    LEVEL_WARNING,
    LEVEL_ERROR,
};

static bool is_json;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards stderr and what follows */
static bool shows_progress;

void log_use_json(void)
{
    is_json = true;
}

bool log_has_progress_line(void)
{
    return !is_json && terminal_is(stderr);
}

static void erase_progress(void)
{
    if (shows_progress && terminal_is_ours(stderr))
        fputs(ERASE_LINE, stderr);
    shows_progress = false;
}

void log_set_progress_line(const char *text)
{
    pthread_mutex_lock(&mutex);
    erase_progress();
    shows_progress = *text && terminal_is_ours(stderr);
    /* Some terminals wrap as soon as the last column is filled. */
    if (shows_progress)
        printable_write_within(stderr, text, terminal_columns(stderr) - 1);
    fflush(stderr);
    pthread_mutex_unlock(&mutex);
}

static void write_for_people(enum level level, const char *message, const char *hint)
{
    erase_progress();
    if (level == LEVEL_ERROR)
        terminal_write_colored(stderr, COLOR_RED, "pawl: ");
    else if (level == LEVEL_WARNING)
        terminal_write_colored(stderr, COLOR_YELLOW, "pawl: warning: ");
    else
        fputs("pawl: ", stderr);
    printable_write(stderr, message);
    fputc('\n', stderr);
    if (!*hint)
        return;
    terminal_write_colored(stderr, COLOR_CYAN, "hint: ");
    printable_write(stderr, hint);
    fputc('\n', stderr);
}

/* Needs no memory, so that it can also say when there is none. */
static void write_json(enum level level, const char *message, const char *hint)
{
    static const char *const names[] = {
        [LEVEL_INFO] = "info", [LEVEL_WARNING] = "warning", [LEVEL_ERROR] = "error"};
    struct timespec now = {0};
    struct tm utc;
    char seconds[32] = "";
    if (clock_gettime(CLOCK_REALTIME, &now) == 0 && gmtime_r(&now.tv_sec, &utc))
        strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", &utc);
    fprintf(stderr, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":", seconds,
            now.tv_nsec / 1000000, names[level]);
    printable_write_json(stderr, message);
    if (*hint) {
        fputs(",\"hint\":", stderr);
        printable_write_json(stderr, hint);
    }
    fputs("}\n", stderr);
}

static void write_entry(enum level level, const char *message, const char *hint)
{
    pthread_mutex_lock(&mutex);
    (is_json ? write_json : write_for_people)(level, message, hint);
    pthread_mutex_unlock(&mutex);
}

static void write_formatted(enum level level, const char *hint, const char *format,
                            va_list arguments)
{
    char message[4096];
    vsnprintf(message, sizeof message, format, arguments);
    write_entry(level, message, hint);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted(LEVEL_INFO, "", format, arguments);
    va_end(arguments);
}

void log_error(const char *hint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted(LEVEL_ERROR, hint, format, arguments);
    va_end(arguments);
}

void log_from_library(void *context, pawl_log_level level, const char *message, const char *hint)
{
    (void)context;
    write_entry(level == PAWL_LOG_WARNING ? LEVEL_WARNING : LEVEL_INFO, message, hint);
}
