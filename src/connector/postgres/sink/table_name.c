#include "connector/postgres/sink/table_name.h"

#define NAME_BYTES 63

/* A role that is called "pawl" has that schema on its search path, but no rows belong there. */
static const char RESOLVE[] =
    "SELECT path.schema, format('%I.%I', path.schema, $2::name), c.oid, relkind IN ('r', 'p') "
    "FROM unnest(CASE $1 WHEN '' THEN array_remove(current_schemas(false), 'pawl') || '{public}'"
    "            ELSE ARRAY[$1::name] END) WITH ORDINALITY path (schema, place)"
    "  LEFT JOIN pg_namespace n ON nspname = path.schema"
    "  LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2::name "
    "ORDER BY c.oid IS NULL, place LIMIT 1";

static bool is_in_bare_name(unsigned char byte, bool is_first)
{
    bool is_letter = ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_' || byte >= 0x80;
    return is_letter || (!is_first && ((byte >= '0' && byte <= '9') || byte == '$'));
}

/* Gives what follows the name, or NULL. */
static const char *parse_part(const char *next, char name[NAME_BYTES + 1])
{
    next += strspn(next, " ");
    bool is_quoted = *next == '"';
    size_t size = 0;
    for (next += is_quoted; is_quoted || is_in_bare_name((unsigned char)*next, !size); next++) {
        if (!*next)
            return NULL;
        if (*next == '"' && *++next != '"')
            break;
        if (size <= NAME_BYTES)
            name[size++] = !is_quoted && *next >= 'A' && *next <= 'Z' ? *next | 0x20 : *next;
    }
    if (size > NAME_BYTES) {
        for (size = NAME_BYTES; size && (name[size] & 0xc0) == 0x80;)
            size--;
    }
    name[size] = '\0';
    return size ? next + strspn(next, " ") : NULL;
}

bool table_name_parse(const char *text, struct written_name *written)
{
    *written = (struct written_name){"", ""};
    const char *rest = parse_part(text, written->name);
    if (rest && *rest == '.') {
        memcpy(written->schema, written->name, sizeof written->schema);
        rest = parse_part(rest + 1, written->name);
    }
    return rest && !*rest;
}

bool table_name_resolve(struct session *session, const char *text, struct table_name *name,
                        struct error *error)
{
    struct written_name written;
    if (!table_name_parse(text, &written))
        return FAIL(error, ERROR_DATA, "%s: \"%s\" is not the name of a table",
                    session->postgres.name, excerpt_of(slice_of(text)).text);
    struct text_rows rows;
    TRY(session_rows(session, RESOLVE, PARAMETERS(written.schema, written.name), &rows, error));
    const char **row = rows.at[0];
    *name =
        (struct table_name){row[0], session_format(session, "%s", written.name), row[1], row[2]};
    if (*row[3] != 'f')
        return true;
    error_set(error, ERROR_DATA, "%s: %s is not a table", session->postgres.name, name->full);
    return FAIL_HINT(error, "rename it, or give the sink another `table`");
}
