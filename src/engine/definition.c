#include "engine/definition.h"

#include "connector/app/app_source.h"

#define FILE_MAX_BYTES (16 * MIB)

static bool check_relations(struct definition *definition, bool is_test, struct error *error)
{
    size_t count = definition->plan->relation_count;
    definition->source_types = ARENA_NEW(&definition->arena, const struct source_type *, count);
    definition->options = ARENA_NEW(&definition->arena, struct relation_options, count);
    if (!definition->source_types || !definition->options)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const struct relation *relation = definition->plan->relations[i];
        if (relation->kind == RELATION_SOURCE)
            TRY(definition->source_types[i] =
                    is_test ? &APP_SOURCE_TYPE : source_type_of(relation, error));
        TRY(relation_options_of(relation, &definition->options[i], error));
    }
    return true;
}

static bool plan_text(struct definition *definition, const char *file, const char *state_directory,
                      struct error *error)
{
    struct arena *arena = &definition->arena;
    const char *whole = path_resolve(arena, NULL, file, error);
    TRY(whole && (definition->directory = path_resolve(arena, NULL, state_directory, error)));
    struct path folder = path_parent(whole);
    definition->file = arena_copy(arena, slice_of(file));
    definition->folder = arena_copy(arena, slice_of(folder.text));
    if (!definition->file || !definition->folder || definition->sql.failed)
        return FAIL_MEMORY(error);

    struct pipeline_text text = {definition->file, buffer_slice(&definition->sql), NULL};
    TRY(definition->plan = plan_pipeline(&text, error));
    for (size_t i = 0; i < definition->plan->settings.count; i++)
        TRY(settings_set(&definition->settings, definition->plan->settings.options[i], error));
    return true;
}

bool definition_load(struct definition *definition, const char *file, const char *state_directory,
                     struct error *error)
{
    *definition = (struct definition){.settings = settings_default()};
    if (!file_read_all(file, FILE_MAX_BYTES, &definition->sql, error)) {
        error->kind = error->kind == ERROR_IO ? ERROR_INVALID : error->kind;
        return false;
    }
    return plan_text(definition, file, state_directory, error) &&
           check_relations(definition, false, error);
}

bool definition_of_text(struct definition *definition, const char *name, const char *sql,
                        const char *state_directory, struct error *error)
{
    *definition = (struct definition){.settings = settings_default()};
    buffer_put_string(&definition->sql, sql);
    return plan_text(definition, name, state_directory, error) &&
           check_relations(definition, false, error);
}

bool definition_for_test(struct definition *definition, const char *sql,
                         const char *state_directory, struct error *error)
{
    *definition = (struct definition){.settings = settings_default()};
    buffer_put_string(&definition->sql, sql);
    return plan_text(definition, "test", state_directory, error) &&
           check_relations(definition, true, error);
}

void definition_free(struct definition *definition)
{
    pipeline_plan_destroy(definition->plan);
    buffer_free(&definition->sql);
    arena_free(&definition->arena);
}

bool names_add(struct name_list *list, const char *name, struct arena *arena, struct error *error)
{
    char *copy = arena_copy(arena, slice_of(name));
    char **names = arena_extend(arena, list->names, list->count, sizeof copy);
    if (!copy || !names)
        return FAIL_MEMORY(error);
    list->names = names;
    list->names[list->count++] = copy;
    return true;
}

bool names_contain(struct name_list list, const char *name)
{
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.names[i], name) == 0)
            return true;
    }
    return false;
}

const struct relation *relation_named(const struct pipeline_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->relation_count; i++) {
        if (strcmp(plan->relations[i]->name, name) == 0)
            return plan->relations[i];
    }
    return NULL;
}

struct source_config definition_source_config(const struct definition *definition,
                                              const struct relation *source, bool once)
{
    return (struct source_config){
        .relation = source,
        .folder = definition->folder,
        .state_folder = definition->directory,
        .lane_count = definition->settings.workers,
        .once = once,
        .skip_bad_records = definition->settings.skips_bad_records,
    };
}
