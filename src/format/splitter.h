/* Splits a record's text into the fields of the declared columns. */
#pragma once

#include "format/field.h"
#include "format/names.h"

#define NO_POSITION SIZE_MAX
#define MANY_POSITIONS (SIZE_MAX - 1)

struct splitter {
    const struct record_shape *shape;
    struct dialect dialect; /* under the options */
    const struct names *names;

    struct field *fields; /* by column, of the last record */
    bool *has_exact_key;  /* by column, of the last record, for JSON */

    /* For CSV. Fields past `named_fields` must be blank. */
    size_t min_fields, named_fields, max_fields;
    size_t *column_at;   /* by position below `named_fields`: a column or NO_COLUMN */
    size_t *position_of; /* by column: a position, NO_POSITION or MANY_POSITIONS */
};

/* The splitter's memory is in the arena, and it shares the dialect's header. */
MUST_CHECK bool splitter_start(struct splitter *splitter, const struct record_shape *shape,
                               const struct dialect *dialect, struct arena *arena,
                               struct error *error);

/* Fills `fields`, which point into the text. Fails if the record is malformed. */
MUST_CHECK bool splitter_split(struct splitter *splitter, struct slice text, struct arena *scratch,
                               struct error *reason);

/* The column that a header field or a key names. */
MUST_CHECK bool splitter_match(const struct names *names, struct field name, struct arena *scratch,
                               struct name_match *match, struct error *error);
