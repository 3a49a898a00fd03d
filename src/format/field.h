/* One value as a record spells it, and its conversion to a column's type. */
#pragma once

#include "format/record.h"
#include "format/spelling.h"

enum field_kind {
    FIELD_NULL,     /* absent, or JSON's null */
    FIELD_UNQUOTED, /* CSV */
    FIELD_QUOTED,   /* CSV */
    FIELD_STRING,   /* JSON, as are the rest */
    FIELD_NUMBER,
    FIELD_BOOLEAN,
    FIELD_NESTED,
};

struct field {
    struct slice text; /* checked already; for a quoted kind, what lies between the quotes */
    enum field_kind kind;
    bool has_escapes;
};

/* What a conversion goes by, and where its results are kept. */
struct field_rules {
    const struct dialect *dialect;
    const struct format_options *options;
    struct arena *arena;
    struct zone_cache *zones;
};

/* The text without escapes. It points into the field or the arena. */
MUST_CHECK bool field_text(struct field field, struct arena *arena, struct slice *text,
                           struct error *error);

/* READ_OK, READ_BAD or READ_UNSETTLED. The value points into the field or the arena. */
enum reading field_convert(const struct field_rules *rules, const struct column *column,
                           struct field field, struct value *value, struct error *reason);

/* What the field shows about something that the dialect leaves open. */
struct clue field_clue(const struct dialect *dialect, struct type type, struct field field);
