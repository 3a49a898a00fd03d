#include "connector/sink.h"

#include "connector/file/file_sink.h"
#include "connector/postgres/postgres_sink.h"
#include "connector/sqlite/sqlite_sink.h"

static const struct sink_type *const SINK_TYPES[] = {&FILE_SINK_TYPE, &POSTGRES_SINK_TYPE,
                                                     &SQLITE_SINK_TYPE};

const struct sink_type *sink_type_of(const struct relation *sink, struct error *error)
{
    const struct option *connector = option_find(sink->options, "connector");
    for (size_t i = 0; i < COUNT_OF(SINK_TYPES); i++) {
        if (strcmp(SINK_TYPES[i]->name, connector->value) == 0)
            return SINK_TYPES[i]->check(sink, error) ? SINK_TYPES[i] : NULL;
    }
    error_set(error, ERROR_INVALID, "%s: the connector \"%s\" cannot be a sink", connector->place,
              excerpt_of(slice_of(connector->value)).text);
    error_set_hint(error, "insert into a table whose connector is 'file', 'postgres' or 'sqlite'");
    return NULL;
}
