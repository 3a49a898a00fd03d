#include "connector/file/file_sink.h"

static bool check(const struct relation *sink, struct error *error)
{
    return FAIL(error, ERROR_INVALID, "%s: this kind of sink is not supported", sink->place);
}

const struct sink_type FILE_SINK_TYPE = {.name = "file", .check = check};
