#include "base/versions.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool version_check(uint64_t found, uint64_t known, enum error_kind kind, struct error *error,
                   const char *format, ...)
{
    if (found == known)
        return true;
    char name[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(name, sizeof name, format, arguments) < 0)
        name[0] = '\0';
    va_end(arguments);
    error_set(error, kind,
              "%s has format version %" PRIu64 ", and this Pawl reads version %" PRIu64, name,
              found, known);
    return FAIL_HINT(error, "use the release of Pawl that wrote it");
}
