/* Named places at which a test can stop, fail or kill the process. They exist only in the files
 * that CMakeLists.txt compiles a second time, for the tests' own binary.
 *
 * $PAWL_FAILPOINTS names a folder. A file in it with a failpoint's name arms that, and holds `stop`
 * (until the file is removed), `fail` or `kill`, and optionally how many times to pass first. Each
 * time that an armed failpoint is reached, NAME.reached grows by a byte. */
#pragma once

#include "base/error.h"

/* False, with an ERROR_IO, if the test wants a failure here. */
#ifdef PAWL_FAILPOINTS
MUST_CHECK bool failpoint(const char *name, struct error *error);
#else
MUST_CHECK static inline bool failpoint(const char *name, struct error *error)
{
    (void)name, (void)error;
    return true;
}
#endif
