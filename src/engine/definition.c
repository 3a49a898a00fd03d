#include "engine/definition.h"

#include "connector/app/app_source.h"
#include "connector/postgres/postgres_source.h"
#include "engine/directory.h"

#define FILE_MAX_BYTES (16 * MIB)

static bool add_to_database(struct definition *definition, const struct relation *source,
                            struct error *error)
{
    const char *url = connector_option(source, "url", "");
    struct relation_list *list = definition->databases;
    while (list->count && strcmp(connector_option(list->relations[0], "url", ""), url) != 0)
        list++;
    definition->database_count += !list->count;
    list->relations = arena_extend(&definition->arena, list->relations, list->count,
                                   sizeof(const struct relation *));
    if (!list->relations)
        return FAIL_MEMORY(error);
    list->relations[list->count++] = source;
    return true;
}

static bool is_call(const struct plan *plan)
{
    return plan->kind == PLAN_CALL;
}

static bool check_races(const struct pipeline_plan *plan, struct error *error)
{
    const struct relation *keeper = NULL;
    TRY(!plan->function_count || plan_find_race(plan, is_call, &keeper, error));
    if (!keeper)
        return true;
    error_set(error, ERROR_INVALID,
              "%s: \"%s\" gets the same rows along two ways, and a call can delay one of them, so "
              "an old row could replace a newer one",
              keeper->place, keeper->name);
    return FAIL_HINT(error, "make it one SELECT, with the call in a CASE");
}

static bool check_functions(struct definition *definition, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    struct callee_list *callees = &definition->callees;
    *callees = (struct callee_list){
        ARENA_NEW(&definition->arena, struct callee, plan->function_count), plan->function_count};
    if (!callees->all)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < callees->count; i++) {
        callees->all[i] = callee_default(plan->functions[i]->name);
        TRY(callee_declare(&callees->all[i], plan->functions[i], definition->folder,
                           &definition->arena, error));
    }
    return check_races(plan, error);
}

static bool check_relations(struct definition *definition, bool is_test, struct error *error)
{
    struct arena *arena = &definition->arena;
    size_t count = definition->plan->relation_count;
    definition->source_types = ARENA_NEW(arena, const struct source_type *, count);
    definition->sink_types = ARENA_NEW(arena, const struct sink_type *, count);
    definition->databases = ARENA_NEW(arena, struct relation_list, count);
    definition->database_count = 0;
    definition->options = ARENA_NEW(arena, struct relation_options, count);
    if (!definition->source_types || !definition->sink_types || !definition->databases ||
        !definition->options)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const struct relation *relation = definition->plan->relations[i];
        if (relation->is_captured)
            TRY(postgres_source_check(relation, error) &&
                add_to_database(definition, relation, error));
        else if (relation->kind == RELATION_SOURCE)
            TRY(definition->source_types[i] =
                    is_test ? &APP_SOURCE_TYPE : source_type_of(relation, error));
        else if (relation->kind == RELATION_SINK && !is_test)
            TRY(definition->sink_types[i] = sink_type_of(relation, error));
        TRY(relation_options_of(relation, &definition->options[i], error));
    }
    return check_functions(definition, error);
}

struct describer {
    const struct definition *definition;
    bool asks_anew;
    bool has_used_stored;
};

/* Stored state keeps the columns that it was made with, whatever the server has now. */
static bool describe_source(void *context, const struct relation *source, const char *variable,
                            struct buffer *columns, struct error *error)
{
    struct describer *describer = context;
    const struct definition *definition = describer->definition;
    struct buffer bytes = {0};
    struct record stored = {0};
    bool ok = postgres_source_check(source, error) &&
              (describer->asks_anew || names_contain(definition->rebuilt, source->name) ||
               directory_read_record(definition->directory, &bytes, &stored, error));
    const struct option *known = ok ? option_find(stored.variables, variable) : NULL;
    if (known)
        buffer_put_string(columns, known->value);
    describer->has_used_stored |= known != NULL;
    record_free(&stored);
    buffer_free(&bytes);
    return ok && (known || postgres_source_describe(source, columns, error));
}

static bool make_plan(struct definition *definition, bool is_test, struct error *error)
{
    static const struct option_list none;
    struct describer describer = {.definition = definition};
    struct pipeline_text text = {definition->file, buffer_slice(&definition->sql),
                                 .describe = describe_source, .context = &describer,
                                 .is_test = is_test};
    /* Only a file reads ${NAME} from the environment. */
    text.variables = *definition->path || is_test ? NULL : &none;
    struct pipeline_plan *plan = plan_pipeline(&text, error);
    /* An edit may read a column that a table has gained since its columns were stored. */
    if (!plan && describer.has_used_stored && strstr(error->message, "column")) {
        struct error second;
        describer.asks_anew = true;
        plan = plan_pipeline(&text, &second);
    }
    TRY(plan);
    pipeline_plan_destroy(definition->plan);
    definition->plan = plan;
    return true;
}

static bool plan_text(struct definition *definition, const char *file, const char *state_directory,
                      bool is_test, struct error *error)
{
    struct arena *arena = &definition->arena;
    const char *whole = path_resolve(arena, NULL, file, error);
    TRY(whole && (definition->directory = path_resolve(arena, NULL, state_directory, error)));
    struct path folder = path_parent(whole);
    definition->file = arena_copy(arena, slice_of(file));
    definition->folder = arena_copy(arena, slice_of(folder.text));
    if (!definition->file || !definition->folder || definition->sql.failed)
        return FAIL_MEMORY(error);

    definition->path = definition->path ? definition->path : whole;
    TRY(make_plan(definition, is_test, error));
    for (size_t i = 0; i < definition->plan->settings.count; i++)
        TRY(settings_set(&definition->settings, definition->plan->settings.options[i], error));
    if (is_test)
        definition->settings.cluster = definition->settings.cluster_name = NULL;
    return check_relations(definition, is_test, error);
}

bool definition_load(struct definition *definition, const char *file, const char *state_directory,
                     struct error *error)
{
    *definition = (struct definition){.settings = settings_default()};
    if (!file_read_all(file, FILE_MAX_BYTES, &definition->sql, error)) {
        error->kind = error->kind == ERROR_IO ? ERROR_INVALID : error->kind;
        return false;
    }
    return plan_text(definition, file, state_directory, false, error);
}

bool definition_of_text(struct definition *definition, const char *name, const char *sql,
                        const char *state_directory, struct error *error)
{
    *definition = (struct definition){.settings = settings_default(), .path = ""};
    buffer_put_string(&definition->sql, sql);
    return plan_text(definition, name, state_directory, false, error);
}

bool definition_for_test(struct definition *definition, const char *sql,
                         const char *state_directory, struct error *error)
{
    *definition = (struct definition){.settings = settings_default(), .path = ""};
    buffer_put_string(&definition->sql, sql);
    return plan_text(definition, "test", state_directory, true, error);
}

bool definition_rebuild(struct definition *definition, const char *name, struct error *error)
{
    const struct relation *relation = relation_named(definition->plan, name);
    /* A cluster refuses the rebuild, and its settings point into the plan. */
    return names_add(&definition->rebuilt, name, &definition->arena, error) &&
           (!relation || !relation->is_mirrored || definition->settings.cluster ||
            definition->settings.cluster_name ||
            (make_plan(definition, false, error) && check_relations(definition, false, error)));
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

bool definition_shares_target(const struct definition *definition, size_t a, size_t b)
{
    const struct sink_type *type = definition->sink_types[a];
    struct relation *const *relations = definition->plan->relations;
    return type && type == definition->sink_types[b] && type->address_option &&
           strcmp(connector_option(relations[a], type->address_option, ""),
                  connector_option(relations[b], type->address_option, "")) == 0;
}

size_t definition_first_with_target(const struct definition *definition, size_t sink)
{
    size_t first = 0;
    while (first < sink && !definition_shares_target(definition, first, sink))
        first++;
    return first;
}
