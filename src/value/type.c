#include "value/type.h"

#include "value/interval.h"

const char *type_name(enum type_id id)
{
    static const char *const names[TYPE_COUNT] = {
        [TYPE_UNKNOWN] = "unknown",
        [TYPE_BOOLEAN] = "boolean",
        [TYPE_SMALLINT] = "smallint",
        [TYPE_INTEGER] = "integer",
        [TYPE_BIGINT] = "bigint",
        [TYPE_REAL] = "real",
        [TYPE_DOUBLE] = "double precision",
        [TYPE_NUMERIC] = "numeric",
        [TYPE_TEXT] = "text",
        [TYPE_VARCHAR] = "character varying",
        [TYPE_BYTEA] = "bytea",
        [TYPE_UUID] = "uuid",
        [TYPE_DATE] = "date",
        [TYPE_TIMESTAMP] = "timestamp without time zone",
        [TYPE_TIMESTAMPTZ] = "timestamp with time zone",
        [TYPE_INTERVAL] = "interval",
        [TYPE_JSONB] = "jsonb",
    };
    assert(id < TYPE_COUNT);
    return names[id];
}

void type_format(struct type type, struct buffer *out)
{
    const char *name = type_name(type.id);
    if (type.id == TYPE_NUMERIC && type.limit) {
        buffer_printf(out, "%s(%d,%d)", name, type.limit, type.scale);
    } else if (type.id == TYPE_VARCHAR && type.limit) {
        buffer_printf(out, "%s(%d)", name, type.limit);
    } else if (type.id == TYPE_INTERVAL && type.limit) {
        buffer_printf(out, "%s %s", name, interval_fields_name(type.limit));
        if (type.has_scale)
            buffer_printf(out, "(%d)", type.scale);
    } else if (type.id != TYPE_NUMERIC && type.has_scale) {
        int first_word = (int)strcspn(name, " ");
        buffer_printf(out, "%.*s(%d)%s", first_word, name, type.scale, name + first_word);
    } else {
        buffer_put_string(out, name);
    }
}

void type_set_syntax_error(enum type_id id, struct slice text, struct error *error)
{
    error_set(error, ERROR_DATA, "invalid input syntax for type %s: \"%s\"", type_name(id),
              excerpt_of(text).text);
}
