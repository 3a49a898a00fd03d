#include "connector/sink.h"

#include "base/suggestion.h"
#include "connector/file/file_sink.h"
#include "connector/kafka/kafka_sink.h"
#include "connector/postgres/postgres_sink.h"
#include "connector/sqlite/sqlite_sink.h"

static const struct sink_type *const SINK_TYPES[] = {&FILE_SINK_TYPE, &KAFKA_SINK_TYPE,
                                                     &POSTGRES_SINK_TYPE, &SQLITE_SINK_TYPE};

const struct sink_type *sink_type_named(const char *connector)
{
    for (size_t i = 0; i < COUNT_OF(SINK_TYPES); i++) {
        if (strcmp(SINK_TYPES[i]->name, connector) == 0)
            return SINK_TYPES[i];
    }
    return NULL;
}

const struct sink_type *sink_type_of(const struct relation *sink, struct error *error)
{
    const struct option *connector = option_find(sink->options, "connector");
    const struct sink_type *type = sink_type_named(connector->value);
    if (type)
        return type->check(sink, error) ? type : NULL;
    struct suggestion suggestion = {.wanted = connector->value};
    for (size_t i = 0; i < COUNT_OF(SINK_TYPES); i++)
        suggestion_consider(&suggestion, SINK_TYPES[i]->name);
    error_set(error, ERROR_INVALID, "%s: the connector \"%s\" cannot be a sink", connector->place,
              excerpt_of(slice_of(connector->value)).text);
    error_set_hint(
        error, "insert into a table whose connector is 'file', 'kafka', 'postgres' or 'sqlite'");
    suggestion_offer(&suggestion, error);
    return NULL;
}

struct path target_path(const struct target_config *config)
{
    const char *path = connector_option(config->relation, "path", "");
    return *path == '/' ? path_of("%s", path) : path_of("%s/%s", config->folder, path);
}

bool target_fail_taken(const char *path, struct error *error)
{
    error_set(error, ERROR_BUSY, "a copy of this state directory is writing to %s", path);
    return FAIL_HINT(error, "stop one of the two; only one may deliver there");
}
