#include "engine/drop.h"

#include "connector/postgres/postgres_source.h"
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

static bool drop_ledgers(const struct definition *definition, struct owner owner, bool for_real,
                         struct buffer *report, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    for (size_t i = 0; i < plan->relation_count; i++) {
        const struct sink_type *type = definition->sink_types[i];
        struct target_config config = {plan->relations[i], definition->folder, .owner = owner};
        size_t first = 0;
        while (type && first < i && !definition_shares_target(definition, first, i))
            first++;
        TRY(!type || first < i || type->drop(&config, for_real, report, error));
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

bool drop_pipeline(const struct definition *definition, bool for_real, struct buffer *report,
                   struct error *error)
{
    const char *directory = definition->directory;
    struct record record;
    struct file lock = {0};
    struct owner owner = {0};
    bool was_created;
    bool ok = read_record(directory, &record, error) &&
              directory_lock_for_writing(directory, &lock, &was_created, error) &&
              directory_owner(directory, &record, &owner, error) &&
              check_slots_reached(definition, &record, owner, error);
    for (size_t i = 0; ok && i < definition->database_count; i++)
        ok = postgres_source_drop(definition->databases[i].relations[0], owner, for_real, report,
                                  error);
    ok = ok && drop_ledgers(definition, owner, for_real, report, error) &&
         (!for_real || directory_remove(directory, error));
    buffer_printf(report, "the state directory %s\n", directory);
    file_close(&lock);
    record_free(&record);
    return ok && buffer_check(report, error);
}
