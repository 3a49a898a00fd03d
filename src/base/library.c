#include "base/library.h"

#include <dlfcn.h>

struct library *library_open(const char *path, const char *function_name,
                             library_function **function, struct error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *found = library ? dlsym(library, function_name) : NULL;
    if (!found) {
        const char *reason = dlerror();
        error_set(error, ERROR_INVALID, "cannot load %s", reason ? reason : path);
        library_close(library);
        return NULL;
    }
    memcpy(function, &found, sizeof found);
    return library;
}

void library_close(struct library *library)
{
    /* A library that cannot be unloaded merely stays. */
    if (library)
        (void)dlclose(library);
}
