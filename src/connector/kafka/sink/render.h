/* Turns rows into Kafka records. Outboxes store them:
 *
 *   record   key, value
 *   each     its size (4 bytes) and its bytes; the size 0xffffffff is null */
#pragma once

#include "base/versions.h"
#include "connector/connector.h"

#define RENDERING_VERSION VERSION_TEXT(VERSION_OF_KAFKA_ROWS)

/* Judges the format, and the columns and key for it. ERROR_INVALID. */
MUST_CHECK bool render_check(const struct relation *sink, struct error *error);
/* A sink type's `render`. The call after a "-U" must be its "+U", with the same buffer. */
void render_record(const struct relation *sink, const char *op, const struct value *row,
                   struct buffer *out);
