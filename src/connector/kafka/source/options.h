/* What a Kafka source's CREATE TABLE says. */
#pragma once

#include "connector/connector.h"
#include "format/dialect.h"

enum topic_format {
    TOPIC_JSON,
    TOPIC_RAW,
    TOPIC_DEBEZIUM,
};

/* The columns that do not come from a value's JSON. */
enum special_column {
    SPECIAL_KEY,
    SPECIAL_PARTITION,
    SPECIAL_OFFSET,
    SPECIAL_TIMESTAMP,
    SPECIAL_RAW_VALUE,
    SPECIAL_COUNT,
};

struct topic_options {
    const struct relation *relation;
    const char *brokers, *topic;
    const char *group; /* or NULL */
    enum topic_format format;
    bool starts_at_latest;

    struct record_shape shape;
    const bool *in_key;            /* by column: those in a value that the PRIMARY KEY rests on */
    size_t special[SPECIAL_COUNT]; /* a column, or NO_COLUMN if none is needed */
};

/* The result points into the relation and the arena. Errors are ERROR_INVALID. */
MUST_CHECK bool topic_options_read(const struct relation *relation, struct arena *arena,
                                   struct topic_options *options, struct error *error);
/* The same, and also judges the names of options and the "kafka." settings. */
MUST_CHECK bool topic_options_check(const struct relation *relation, struct error *error);
