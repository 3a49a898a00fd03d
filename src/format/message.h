/* Reads messages one at a time: a JSON object, a key, or Debezium's account of
 * a change. One thread at a time. A call that fails says why the message is bad, unless its error
 * is an ERROR_MEMORY. */
#pragma once

#include "format/dialect.h"

struct message_reader;

/* Where values go. They point into the message, or last until the reader is reset. */
struct row_place {
    struct value *const *columns;
    size_t row;
};

/* How messages are written: JSON in UTF-8, with a decimal point. For dialect_destroy. */
MUST_CHECK struct dialect *message_dialect(struct error *error);

/* `in_key` tells, by column, which of those in the record a key must give. It outlives the reader.
 */
MUST_CHECK struct message_reader *message_reader_create(const struct record_shape *shape,
                                                        const bool *in_key, bool is_debezium,
                                                        struct error *error);
void message_reader_destroy(struct message_reader *reader);
void message_reader_reset(struct message_reader *reader);

/* Sets the needed columns from an object. */
MUST_CHECK bool message_read_row(struct message_reader *reader, struct slice object,
                                 struct row_place place, struct error *reason);
/* Sets the key's columns from a row, which may lack the others. Those become NULL. */
MUST_CHECK bool message_read_key_of_row(struct message_reader *reader, struct slice object,
                                        struct row_place place, struct error *reason);
/* The same from a message's key: an object or, for one column, its bare text or JSON value. */
MUST_CHECK bool message_read_key(struct message_reader *reader, struct slice key,
                                 struct row_place place, struct error *reason);
/* Takes the bytes as they are for a bytea, and else as the value's text. NULL data is NULL. */
MUST_CHECK bool message_read_bytes(struct message_reader *reader, const struct column *column,
                                   struct slice bytes, struct value *value, struct error *reason);

/* Puts JSON on one line, which all but keys must be before they are read. Tabs take the place of
 * line ends: they too are blank between values, and invalid in a string. */
void message_flatten(char *json, size_t size);
/* Appends any bytes as valid text, for pawl_rejects. */
void message_append_text(struct slice bytes, struct buffer *out);

struct debezium_change {
    char operation;             /* 'c', 'u' or 'd'; or 0 for a message that changes nothing */
    struct slice before, after; /* objects, or empty */
};

/* Opens the envelope. Its schema, if it has one, applies to the rows that are read next. */
MUST_CHECK bool message_read_change(struct message_reader *reader, struct slice message,
                                    struct debezium_change *change, struct error *reason);
/* Fails unless `before` has every column that `after` has, or for a deletion every column. */
MUST_CHECK bool message_check_before(struct message_reader *reader,
                                     const struct debezium_change *change, struct error *reason);
