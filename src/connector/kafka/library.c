#include "connector/kafka/library.h"

#include "base/installation.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define FILE_NAME "librdkafka.so.1"
#define OLDEST_SOUND_VERSION 0x020a0000
#define HOW_TO_GET_IT                                                                              \
    "run \"make librdkafka\" in Pawl's source folder, and \"make install\" if Pawl is installed; " \
    "or set PAWL_LIBRDKAFKA to the file of a librdkafka 2.10 or newer"

struct function {
    const char *name;
    size_t offset;
    bool is_optional;
};

#define REQUIRED(name) {"rd_kafka_" #name, offsetof(struct kafka_library, name), false},
#define OPTIONAL(name) {"rd_kafka_" #name, offsetof(struct kafka_library, name), true},
static const struct function FUNCTIONS[] = {KAFKA_FUNCTIONS(REQUIRED)
                                                KAFKA_NEWER_FUNCTIONS(OPTIONAL)};

static bool find_in_library_path(struct path *path)
{
    const char *next = secure_getenv("LD_LIBRARY_PATH");
    while (next && *next) {
        struct slice folder = {next, strcspn(next, ":;")};
        *path = path_of("%.*s/" FILE_NAME, SLICE_ARGS(folder));
        if (folder.size && access(path->text, R_OK) == 0)
            return true;
        next += folder.size + (next[folder.size] != '\0');
    }
    return false;
}

bool kafka_library_load(struct kafka_library *library, struct error *error)
{
    struct path found;
    const char *path = secure_getenv("PAWL_LIBRDKAFKA");
    if (!path || !*path) {
        bool is_found = find_in_library_path(&found) || installation_find(FILE_NAME, &found);
        path = is_found ? found.text : FILE_NAME;
    }
    void *loaded = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!loaded) {
        const char *reason = dlerror();
        error_set(error, ERROR_INVALID, "Kafka needs librdkafka, which cannot be loaded: %s",
                  reason ? reason : path);
        return FAIL_HINT(error, HOW_TO_GET_IT);
    }
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        void *function = dlsym(loaded, FUNCTIONS[i].name);
        if (!function && !FUNCTIONS[i].is_optional) {
            error_set(error, ERROR_INVALID, "%s is not librdkafka 2.0 or newer: it lacks %s", path,
                      FUNCTIONS[i].name);
            return FAIL_HINT(error, HOW_TO_GET_IT);
        }
        memcpy((char *)library + FUNCTIONS[i].offset, &function, sizeof function);
    }
    return true;
}

bool kafka_library_is_old(const struct kafka_library *library, struct error *warning)
{
    if (library->version() >= OLDEST_SOUND_VERSION)
        return false;
    error_set(warning, ERROR_INVALID,
              "librdkafka %s is older than 2.10, and has known faults: it can skip records, hang, "
              "and fail to log in with SCRAM",
              library->version_str());
    error_set_hint(warning, HOW_TO_GET_IT);
    return true;
}

void *kafka_library_find_opaque(const rd_kafka_t *handle, const char *constant)
{
    Dl_info place;
    void *loaded =
        dladdr(constant, &place) ? dlopen(place.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
    if (!loaded)
        return NULL;
    void *found = dlsym(loaded, "rd_kafka_opaque");
    __typeof__(rd_kafka_opaque) *opaque;
    memcpy(&opaque, &found, sizeof found);
    (void)dlclose(loaded);
    return found ? opaque(handle) : NULL;
}
