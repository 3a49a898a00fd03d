#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

/* Appends to a string in a fixed buffer, cutting what does not fit. */
static void append_list(char *text, size_t capacity, const char *format, va_list arguments)
{
    size_t used = strlen(text);
    if (vsnprintf(text + used, capacity - used, format, arguments) < 0)
        text[used] = '\0';
}

PRINTF_LIKE(3) static void append(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(text, capacity, format, arguments);
    va_end(arguments);
}

static void reset(struct error *error, enum error_kind kind, int system_code)
{
    error->kind = kind;
    error->system_code = system_code;
    error->message[0] = '\0';
    error->hint[0] = '\0';
}

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    reset(error, kind, 0);
    va_list arguments;
    va_start(arguments, format);
    append_list(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

static const char *hint_for(int system_code)
{
    switch (system_code) {
    case ENOSPC:
    case EDQUOT:
        return "free some space on that disk";
    case EIO:
    case EROFS:
        return "check the disk, and look in the system's log";
    case EACCES:
    case EPERM:
        return "check its owner and permissions";
    case EMFILE:
        return "raise the limit on open files (ulimit -n)";
    case EFBIG:
        return "raise the limit on file size (ulimit -f)";
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
        return "check the path";
    default:
        return "";
    }
}

void error_set_system(struct error *error, const char *format, ...)
{
    int code = errno;
    reset(error, ERROR_IO, code);
    va_list arguments;
    va_start(arguments, format);
    append_list(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    char meaning[128];
    append(error->message, sizeof error->message, ": %s",
           strerror_r(code, meaning, sizeof meaning));
    error_set_hint(error, "%s", hint_for(code));
}

void error_set_reported(struct error *error, const char *report)
{
    static const int codes[] = {ENOSPC, EDQUOT, EIO, EROFS, EACCES, EPERM, EMFILE, EFBIG};
    error_set(error, ERROR_IO, "%s", report);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        char meaning[128];
        if (strstr(report, strerror_r(codes[i], meaning, sizeof meaning)))
            error->system_code = codes[i];
    }
    error_set_hint(error, "%s", hint_for(error->system_code));
}

void error_set_hint(struct error *error, const char *format, ...)
{
    error->hint[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    append_list(error->hint, sizeof error->hint, format, arguments);
    va_end(arguments);
}

void error_set_place(struct error *error, const char *format, ...)
{
    char placed[sizeof error->message] = "";
    va_list arguments;
    va_start(arguments, format);
    append_list(placed, sizeof placed, format, arguments);
    va_end(arguments);
    append(placed, sizeof placed, ": %s", error->message);
    memcpy(error->message, placed, sizeof placed);
}

struct excerpt excerpt_of(struct slice text)
{
    struct excerpt excerpt = {""};
    size_t at = 0;
    size_t used = 0;
    while (at < text.size && used < sizeof excerpt.text - sizeof "\\x00...") {
        const uint8_t *next = (const uint8_t *)text.data + at;
        utf8proc_int32_t point;
        utf8proc_ssize_t size = utf8proc_iterate(next, (ssize_t)MIN(text.size - at, 4), &point);
        if (size > 0 && point >= ' ' && (point < 0x7f || point > 0x9f)) {
            memcpy(excerpt.text + used, next, (size_t)size);
            used += (size_t)size;
            at += (size_t)size;
        } else {
            append(excerpt.text, sizeof excerpt.text, "\\x%02x", *next);
            used += strlen("\\x00");
            at++;
        }
    }
    if (at < text.size)
        append(excerpt.text, sizeof excerpt.text, "...");
    return excerpt;
}
