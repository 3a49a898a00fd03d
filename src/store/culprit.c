/* RocksDB opens the tables in a fixed order, and reports the first that fails. So a temporary store
 * of links gets each table that it asks for, until one of them makes it fail in another way. */
#include "store/culprit.h"

#include "base/copy.h"
#include "store/envelope.h"
#include "store/manifest.h"

#include <inttypes.h>
#include <rocksdb/c.h>
#include <stdlib.h>

/* Each try opens all the tables before it again. */
#define MOST_TRIES 300

static bool lend(const char *path, const char *trial)
{
    struct error ignored;
    return path_link(path, path_of("%s%s", trial, strrchr(path, '/')).text, &ignored);
}

/* Returns whether it opens. Gives the number of a table that it lacks, or 0. */
static bool try_open(const char *trial, const rocksdb_options_t *options, uint64_t *lacked)
{
    char *message = NULL;
    rocksdb_t *database = rocksdb_open_for_read_only(options, trial, 0, &message);
    const char *path = message && strstr(message, "No such file") ? strstr(message, trial) : NULL;
    *lacked = path ? strtoull(path + strlen(trial) + 1, NULL, 10) : 0;
    rocksdb_free(message);
    if (database)
        rocksdb_close(database);
    return database != NULL;
}

static bool search(const char *folder, const char *trial, const rocksdb_options_t *options,
                   struct path *table)
{
    for (size_t tries = 0; tries < MOST_TRIES; tries++) {
        uint64_t lacked;
        TRY(!try_open(trial, options, &lacked));
        if (!lacked)
            return tries > 0;
        *table = path_of("%s/%06" PRIu64 ".sst", folder, lacked);
        TRY(lend(table->text, trial));
    }
    return false;
}

static bool find_table(const char *folder, const char *manifest, const rocksdb_options_t *options,
                       struct path *table)
{
    struct path trial;
    struct error ignored;
    TRY(path_temporary(&trial, &ignored) && folder_ensure(trial.text, &ignored));
    bool is_found = lend(path_of("%s/CURRENT", folder).text, trial.text) &&
                    lend(manifest, trial.text) && search(folder, trial.text, options, table);
    (void)!path_remove(trial.text, &ignored);
    return is_found;
}

bool culprit_explain(const char *folder, const rocksdb_options_t *options, struct error *error)
{
    struct path current = path_of("%s/CURRENT", folder);
    struct path manifest = manifest_path(folder);
    struct file_info info;
    struct error unknown;
    if (error->kind != ERROR_DAMAGED || !path_describe(manifest.text, &info, &unknown))
        return false;
    if (strcmp(manifest.text, current.text) == 0)
        return FAIL_DAMAGED(error, current.text, "it names no manifest");
    if (info.kind == FILE_MISSING)
        return FAIL_DAMAGED(error, folder, "%s names %s, which is missing", current.text,
                            manifest.text);
    struct path table;
    return !strstr(error->message, ".sst") && find_table(folder, manifest.text, options, &table) &&
           FAIL_DAMAGED(error, table.text, "RocksDB cannot open it");
}
