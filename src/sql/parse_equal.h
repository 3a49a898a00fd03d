#pragma once

#include <pg_query/pg_query.pb-c.h>
#include <stdbool.h>

/* Whether two parts of a parse tree say the same, wherever they stand in the text. */
bool parse_equal(const ProtobufCMessage *a, const ProtobufCMessage *b);
