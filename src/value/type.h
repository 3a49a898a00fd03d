/* SQL types, and the columns and options that are declared with them. */
#pragma once

#include "base/buffer.h"

enum type_id {
    TYPE_UNKNOWN, /* a string or NULL literal, until the binder gives it a type */
    TYPE_BOOLEAN,
    TYPE_SMALLINT,
    TYPE_INTEGER,
    TYPE_BIGINT,
    TYPE_REAL,
    TYPE_DOUBLE,
    TYPE_NUMERIC,
    TYPE_TEXT,
    TYPE_VARCHAR,
    TYPE_BYTEA,
    TYPE_UUID,
    TYPE_DATE,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_INTERVAL,
    TYPE_JSONB,
    TYPE_COUNT,
};

#define NUMERIC_MAX_DIGITS 38

struct type {
    enum type_id id;
    /* The most digits of a numeric, or characters of a varchar, or the fields of an interval (see
     * interval.h). 0 is no declared limit. */
    int32_t limit;
    /* Digits after the point. Every value of such a numeric has exactly this scale; timestamps and
     * intervals are rounded to it. */
    int16_t scale;
    bool has_scale;
};

static inline struct type type_of(enum type_id id)
{
    return (struct type){.id = id};
}

static inline bool type_equal(struct type a, struct type b)
{
    return a.id == b.id && a.limit == b.limit && a.has_scale == b.has_scale && a.scale == b.scale;
}

static inline bool type_is_integer(enum type_id id)
{
    return id == TYPE_SMALLINT || id == TYPE_INTEGER || id == TYPE_BIGINT;
}

static inline bool type_is_float(enum type_id id)
{
    return id == TYPE_REAL || id == TYPE_DOUBLE;
}

static inline bool type_is_text(enum type_id id)
{
    return id == TYPE_TEXT || id == TYPE_VARCHAR || id == TYPE_UNKNOWN;
}

static inline bool type_is_datetime(enum type_id id)
{
    return id == TYPE_DATE || id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ || id == TYPE_INTERVAL;
}

/* Whether values point to bytes that lie outside them. */
static inline bool type_has_bytes(enum type_id id)
{
    return type_is_text(id) || id == TYPE_BYTEA || id == TYPE_JSONB;
}

/* Whether equal values can be spelled differently: 1.0 and 1.00, 0 and -0, 1 day and 24 hours. */
static inline bool type_is_loose(struct type type)
{
    return (type.id == TYPE_NUMERIC && !type.has_scale) || type.id == TYPE_REAL ||
           type.id == TYPE_DOUBLE || type.id == TYPE_INTERVAL || type.id == TYPE_JSONB;
}

/* PostgreSQL's name for it, such as "double precision". */
const char *type_name(enum type_id id);
/* The name with its modifiers, such as "numeric(12,2)". */
void type_format(struct type type, struct buffer *out);

/* Says that the text is no spelling of the type. */
void type_set_syntax_error(enum type_id id, struct slice text, struct error *error);
#define FAIL_SYNTAX(id, text, error) (type_set_syntax_error(id, text, error), error_failed())

struct column {
    const char *name;
    struct type type;
    bool not_null;
};

struct schema {
    struct column *columns;
    size_t count;
};

/* One `name = 'value'` of a WITH list or a SET. */
struct option {
    const char *name, *value;
    const char *place; /* "file:line:column", for errors */
};

struct option_list {
    struct option *options;
    size_t count;
};

/* NULL if there is none. */
static inline struct option *option_find(struct option_list list, const char *name)
{
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.options[i].name, name) == 0)
            return &list.options[i];
    }
    return NULL;
}
