#include "engine/restore.h"

#include "connector/file/file_source.h"
#include "engine/origin.h"

static bool check_calls(const struct definition *definition, const struct relation *relation,
                        bool has_functions, struct error *error)
{
    if (!plan_has_call(relation->plan) && !(relation->kind == RELATION_HANDLER && has_functions))
        return true;
    error_set(error, ERROR_DATA,
              "%s is a backup, which has no record of the calls made since: \"%s\" would make "
              "them again, with other idempotency keys",
              definition->directory, relation->name);
    return FAIL_HINT(error, "if the pipeline has made no call since the backup, or the calls may "
                            "be repeated, run once with --repeat-calls");
}

static bool check_input(const struct definition *definition, const struct relation *source,
                        const struct relation_record *stored, struct error *error)
{
    const struct source_type *type = definition->source_types[source->index];
    if (type != &FILE_SOURCE_TYPE || stored->outbox || strcmp(type->name, stored->connector) != 0)
        return true;
    struct source_config config = definition_source_config(definition, source, false);
    if (file_source_check_present(&config, buffer_slice(&stored->position), error))
        return true;
    if (error->kind != ERROR_DATA)
        return false;
    error_set_place(error, "%s is a backup, and \"%s\" may miss what was written since",
                    definition->directory, source->name);
    return FAIL_HINT(error, "put the files back, under any name that the path matches, or go on "
                            "without them: run once with --skip-lost-files");
}

bool restore_check(const struct definition *definition, const struct record *stored,
                   bool has_functions, struct error *error)
{
    struct origin origin;
    bool ok = origin_read(definition->directory, stored, &origin, error);
    origin_free(&origin);
    if (!ok || !origin.is_backup)
        return ok;
    for (size_t i = 0; i < stored->relation_count; i++) {
        const struct relation_record *kept = &stored->relations[i];
        const struct relation *relation = relation_named(definition->plan, kept->name);
        if (!relation || names_contain(definition->rebuilt, kept->name))
            continue;
        TRY(definition->may_skip_lost_files || check_input(definition, relation, kept, error));
        TRY(definition->may_repeat_calls ||
            check_calls(definition, relation, has_functions, error));
    }
    return true;
}

bool restore_begin(const char *directory, const struct record *stored, struct error *error)
{
    struct origin origin;
    bool ok = origin_read(directory, stored, &origin, error);
    if (ok && origin.is_backup)
        ok = origin_fork(&origin, stored, error) && origin_write(directory, &origin, error);
    origin_free(&origin);
    return ok;
}
