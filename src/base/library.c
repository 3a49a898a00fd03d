#include "base/library.h"

#include <dlfcn.h>

/* A program that loaded libpawl.so itself, as Python does, has kept its names from other libraries.
 * If this fails, loading a library that needs them says so. */
static void share_own_names(void)
{
    static const char inside = 0;
    Dl_info own;
    if (dladdr(&inside, &own))
        library_close(dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL));
}

struct library *library_open(const char *path, const char *function_name,
                             library_function **function, struct error *error)
{
    share_own_names();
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
