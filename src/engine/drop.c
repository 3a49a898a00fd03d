#include "engine/drop.h"

#include "base/report.h"
#include "connector/postgres/postgres_source.h"
#include "engine/cluster/rules.h"
#include "engine/directory.h"

#include <stdlib.h>

static bool read_record(const char *directory, struct record *record, struct error *error)
{
    struct buffer bytes = {0};
    bool ok = directory_read_record(directory, &bytes, record, error);
    buffer_free(&bytes);
    if (!ok || record->relation_count)
        return ok;
    error_set(error, ERROR_IO, "no pipeline has run with the state directory %s", directory);
    return FAIL_HINT(error, "name its directory with --state");
}

bool drop_find_file(const char *directory, struct path *file, struct error *error)
{
    struct record record;
    bool ok = read_record(directory, &record, error);
    if (ok && *record.path) {
        *file = path_of("%s", record.path);
    } else if (ok) {
        error_set(error, ERROR_INVALID, "the pipeline in %s has no file, and URLs are never stored",
                  directory);
        ok = FAIL_HINT(error, "give those that it ran with: pawl drop SOURCE_URL TARGET_URL");
    }
    record_free(&record);
    return ok;
}

static bool drop_ledgers(const struct definition *definition, struct target_config config,
                         bool for_real, struct buffer *report, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct sink_type *type = definition->sink_types[i];
        config.relation = plan->relations[i];
        config.folder = definition->folder;
        TRY(!type || definition_first_with_target(definition, i) < i ||
            type->drop(&config, for_real, report, error));
    }
    return true;
}

static bool check_slot_reached(const struct relation_record *source,
                               const struct capture_status *reached, size_t count,
                               struct error *error)
{
    struct capture_status stored;
    TRY(postgres_position_describe(buffer_slice(&source->position), &stored, error));
    bool is_reached = !*stored.slot;
    for (size_t i = 0; !is_reached && i < count; i++)
        is_reached =
            reached[i].system_id == stored.system_id && !strcmp(reached[i].slot, stored.slot);
    if (is_reached)
        return true;
    error_set(error, ERROR_INVALID,
              "no source given is the database that \"%s\" came from, with the slot %s",
              source->name, stored.slot);
    return FAIL_HINT(
        error, "name the source that ran; if that is gone, remove the state directory by hand");
}

/* With the state goes the only trace of a slot's name, so none may be left behind unnoticed. */
static bool check_slots_reached(const struct definition *definition, const struct record *record,
                                struct owner owner, struct error *error)
{
    size_t count = definition->database_count;
    struct capture_status *reached = calloc(count + 1, sizeof *reached);
    bool ok = reached || FAIL_MEMORY(error);
    for (size_t i = 0; ok && i < count; i++)
        ok = postgres_source_identify(definition->databases[i].relations[0], owner, &reached[i],
                                      error);
    for (size_t i = 0; ok && i < record->relation_count; i++)
        ok = !relation_record_is_captured(&record->relations[i]) ||
             check_slot_reached(&record->relations[i], reached, count, error);
    free(reached);
    return ok;
}

static bool drop_own(const struct definition *definition, const struct record *record,
                     bool for_real, struct buffer *report, struct error *error)
{
    struct owner owner;
    TRY(directory_owner(definition->directory, record, &owner, error) &&
        check_slots_reached(definition, record, owner, error));
    for (size_t i = 0; i < definition->database_count; i++)
        TRY(postgres_source_drop(definition->databases[i].relations[0], owner, for_real, report,
                                 error));
    return drop_ledgers(definition, (struct target_config){.owner = owner}, for_real, report,
                        error);
}

/* A later cluster with the same name is not this directory's to remove. One whose charter is
 * damaged is of use to nobody. */
static bool is_site_own(const struct site *site, uint64_t id, bool *is_own, struct error *error)
{
    struct charter charter = {0};
    bool ok = site_read_charter(site, &charter, error) || error->kind == ERROR_DAMAGED;
    buffer_free(&charter.pipeline);
    *is_own = !charter.id || charter.id == id;
    return ok;
}

static bool drop_cluster(const struct definition *definition, const struct record *record,
                         bool for_real, struct buffer *report, struct error *error)
{
    struct target_config target = {.owner = {record->pipeline_id, record->pipeline_id},
                                   .takes_over = true};
    struct arena arena = {0};
    struct buffer unshown = {0};
    struct site site;
    bool is_own = false;
    bool ok = cluster_site_of(definition, &arena, &site, error);
    site.brokers = record->cluster;
    site.name = record->cluster_name;
    /* A trial comes first, so that no ledger goes while a member runs. */
    ok = ok && is_site_own(&site, record->pipeline_id, &is_own, error) &&
         (!is_own || !for_real || site_drop(&site, false, &unshown, error)) &&
         drop_ledgers(definition, target, for_real, report, error) &&
         (!is_own || site_drop(&site, for_real, report, error));
    buffer_free(&unshown);
    arena_free(&arena);
    return ok;
}

bool drop_pipeline(const struct definition *definition, bool for_real, struct buffer *report,
                   struct error *error)
{
    const char *directory = definition->directory;
    struct record record;
    struct file lock = {0};
    bool was_created;
    bool ok = read_record(directory, &record, error) &&
              directory_lock_for_writing(directory, &lock, &was_created, error) &&
              (record_has_cluster(&record) ? drop_cluster : drop_own)(definition, &record, for_real,
                                                                      report, error) &&
              (!for_real || directory_remove(directory, error));
    REPORT_LINE(report, "the state directory %s", directory);
    file_close(&lock);
    record_free(&record);
    return ok && buffer_check(report, error);
}
