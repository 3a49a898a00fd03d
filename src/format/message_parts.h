/* The inside of a message reader, for this folder alone. */
#pragma once

#include "format/message.h"
#include "format/splitter.h"

/* What a Debezium schema says about how a column is written. */
enum wire_kind {
    WIRE_UNKNOWN, /* there is no schema, so the column's type has to tell */
    WIRE_PLAIN,
    WIRE_DAYS,
    WIRE_MILLISECONDS,
    WIRE_MICROSECONDS,
    WIRE_NANOSECONDS,
    WIRE_DURATION,
    WIRE_BYTES,
    WIRE_DECIMAL,
    WIRE_SCALED_DECIMAL, /* an object with the scale beside the digits */
    WIRE_JSON,
};

struct wire_type {
    enum wire_kind kind;
    int scale;
};

/* Message after message repeats a schema, so the last one is kept. */
struct wire_schema {
    struct buffer text;
    struct wire_type *types; /* by column */
};

struct message_reader {
    struct splitter splitter;
    struct field_rules rules;
    struct arena memory, values;
    struct zone_cache zones;
    const bool *in_key;
    size_t key_count;

    bool is_debezium;
    struct wire_schema row_schema, key_schema;
    bool *is_absent; /* by column, for message_check_before */
    struct buffer bytes;
};

/* Takes a key out of its envelope, if it has one, and learns its schema. */
MUST_CHECK bool debezium_open_key(struct message_reader *reader, struct slice *key,
                                  struct error *reason);

/* The members of an object that have these names. Those that are absent are nulls without text. */
MUST_CHECK bool debezium_pick(struct slice object, const char *const *names, size_t count,
                              struct field *fields, struct error *reason);

/* field_convert, for what Debezium has written. */
MUST_CHECK bool debezium_convert(struct message_reader *reader, const struct column *column,
                                 struct wire_type wire, struct field field, struct value *value,
                                 struct error *reason);
