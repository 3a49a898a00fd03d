#include "connector/source.h"

#include "base/suggestion.h"
#include "connector/app/app_source.h"
#include "connector/file/file_source.h"
#include "connector/kafka/kafka_source.h"
#include "connector/postgres/replicate/starter.h"

static const struct source_type *const SOURCE_TYPES[] = {&FILE_SOURCE_TYPE, &APP_SOURCE_TYPE,
                                                         &KAFKA_SOURCE_TYPE};

bool source_is_common_option(const char *name)
{
    return strcmp(name, "connector") == 0 || strcmp(name, "event_time") == 0 ||
           strcmp(name, "max_delay") == 0 || strcmp(name, "idle_after") == 0;
}

const struct source_type *source_type_of(const struct relation *relation, struct error *error)
{
    const struct option *connector = option_find(relation->options, "connector");
    struct suggestion suggestion = {.wanted = connector ? connector->value : ""};
    for (size_t i = 0; connector && i < COUNT_OF(SOURCE_TYPES); i++) {
        suggestion_consider(&suggestion, SOURCE_TYPES[i]->name);
        if (strcmp(SOURCE_TYPES[i]->name, connector->value) == 0)
            return SOURCE_TYPES[i]->check(relation, error) ? SOURCE_TYPES[i] : NULL;
    }
    if (connector)
        error_set(error, ERROR_INVALID, "%s: the connector \"%s\" is not supported",
                  connector->place, excerpt_of(slice_of(connector->value)).text);
    else
        error_set(error, ERROR_INVALID, "%s: the table \"%s\" has no connector", relation->place,
                  relation->name);
    error_set_hint(error, "use WITH (connector = 'file', path = '...')");
    suggestion_offer(&suggestion, error);
    return NULL;
}

bool source_list_splits(const char *connector, struct slice position, struct arena *arena,
                        struct split_list *list, struct error *error)
{
    *list = (struct split_list){0};
    for (size_t i = 0; i < COUNT_OF(SOURCE_TYPES); i++) {
        if (strcmp(SOURCE_TYPES[i]->name, connector) == 0)
            return !position.size || SOURCE_TYPES[i]->list_splits(position, arena, list, error);
    }
    error_set(error, ERROR_DAMAGED, "the stored connector \"%s\" is unknown", connector);
    return FAIL_HINT(error, "use the newer Pawl that wrote the state");
}

bool source_starter_pipeline(const char *location, struct buffer *sql, struct error *error)
{
    if (postgres_starter_takes(location))
        return postgres_starter(location, sql, error);
    if (*location && !strstr(location, "://"))
        return file_source_starter(location, sql, error);
    /* A URL may hold a password, so it is not repeated. */
    error_set(error, ERROR_INVALID, "only local files and PostgreSQL are supported");
    return FAIL_HINT(error, "name a JSON Lines or CSV file, a folder, a glob or a postgres:// URL");
}
