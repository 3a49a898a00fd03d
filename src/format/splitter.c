#include "format/splitter.h"

#include "format/csv.h"
#include "format/json.h"

bool splitter_match(const struct names *names, struct field name, struct arena *scratch,
                    struct name_match *match, struct error *error)
{
    struct slice text;
    TRY(field_text(name, scratch, &text, error));
    *match = names_find(names, name.kind == FIELD_UNQUOTED ? text_trim_blanks(text) : text);
    return true;
}

/* Places each column under its exact name or, failing that, under a like one. */
static bool place_by_header(struct splitter *splitter, struct arena *arena, struct error *error)
{
    bool *is_exact = splitter->has_exact_key;
    struct csv_fields fields = csv_fields_of(splitter->dialect.header, splitter->dialect.delimiter);
    for (size_t position = 0; !fields.is_done; position++) {
        struct field name;
        struct name_match match;
        TRY(csv_next_field(&fields, &name, error));
        TRY(splitter_match(splitter->names, name, arena, &match, error));
        if (match.column == NO_COLUMN || match.is_exact < is_exact[match.column])
            continue;
        size_t *placed = &splitter->position_of[match.column];
        bool is_best = *placed == NO_POSITION || match.is_exact > is_exact[match.column];
        *placed = is_best ? position : MANY_POSITIONS;
        is_exact[match.column] = match.is_exact;
    }
    return true;
}

static void place_in_order(struct splitter *splitter)
{
    size_t position = 0;
    for (size_t c = 0; c < splitter->shape->schema.count; c++) {
        if (splitter->shape->in_file[c] && position < splitter->named_fields)
            splitter->position_of[c] = position++;
    }
}

static bool place_columns(struct splitter *splitter, struct arena *arena, struct error *error)
{
    const struct dialect *dialect = &splitter->dialect;
    struct csv_count count = {.fields = dialect->width, .used = dialect->width};
    if (dialect->header.size)
        TRY(csv_count_fields(dialect->header, dialect->delimiter, &count, error));
    splitter->min_fields = count.used;
    splitter->named_fields = count.fields;
    splitter->max_fields = MAX(count.fields, dialect->width);

    size_t columns = splitter->shape->schema.count;
    if (!(splitter->column_at = ARENA_NEW(arena, size_t, count.fields)) ||
        !(splitter->position_of = ARENA_NEW(arena, size_t, columns)))
        return FAIL_MEMORY(error);
    for (size_t position = 0; position < count.fields; position++)
        splitter->column_at[position] = NO_COLUMN;
    for (size_t c = 0; c < columns; c++)
        splitter->position_of[c] = NO_POSITION;

    if (dialect->header.size)
        TRY(place_by_header(splitter, arena, error));
    else
        place_in_order(splitter);
    for (size_t c = 0; c < columns; c++) {
        if (splitter->position_of[c] < count.fields)
            splitter->column_at[splitter->position_of[c]] = c;
    }
    return true;
}

bool splitter_start(struct splitter *splitter, const struct record_shape *shape,
                    const struct dialect *dialect, struct arena *arena, struct error *error)
{
    *splitter = (struct splitter){
        .shape = shape,
        .dialect = dialect_under_options(dialect, shape->options),
        .names = names_index(shape, arena),
        .fields = ARENA_NEW(arena, struct field, shape->schema.count),
        .has_exact_key = ARENA_NEW(arena, bool, shape->schema.count),
    };
    if (!splitter->names || !splitter->fields || !splitter->has_exact_key)
        return FAIL_MEMORY(error);
    return dialect->kind != FORMAT_CSV || place_columns(splitter, arena, error);
}

static bool split_json(struct splitter *splitter, struct slice text, struct arena *scratch,
                       struct error *reason)
{
    memset(splitter->has_exact_key, 0, splitter->shape->schema.count * sizeof(bool));
    struct json_members members;
    TRY(json_members_start(&members, text, reason));
    while (!members.is_done) {
        struct json_member member;
        struct name_match match;
        TRY(json_next_member(&members, &member, reason));
        TRY(splitter_match(splitter->names, member.key, scratch, &match, reason));
        if (match.column != NO_COLUMN && match.is_exact >= splitter->has_exact_key[match.column]) {
            splitter->fields[match.column] = member.value;
            splitter->has_exact_key[match.column] = match.is_exact;
        }
    }
    return true;
}

static bool split_csv(struct splitter *splitter, struct slice text, struct error *reason)
{
    if (csv_is_totals_row(text, splitter->dialect.delimiter)) {
        error_set(reason, ERROR_DATA,
                  "this looks like a row of totals, which would count twice: %s",
                  excerpt_of(text).text);
        return FAIL_HINT(reason, "remove the row or, if it is data, put its first value in quotes");
    }
    size_t count = 0;
    bool has_stray_value = false;
    for (struct csv_fields fields = csv_fields_of(text, splitter->dialect.delimiter);
         !fields.is_done; count++) {
        struct field field;
        TRY(csv_next_field(&fields, &field, reason));
        if (count >= splitter->named_fields)
            has_stray_value |= text_trim_blanks(field.text).size > 0;
        else if (splitter->column_at[count] != NO_COLUMN)
            splitter->fields[splitter->column_at[count]] = field;
    }
    if (count < splitter->min_fields || count > splitter->max_fields || has_stray_value)
        return FAIL(reason, ERROR_DATA,
                    "the record has %zu field%s, but the file has %zu columns: %s", count,
                    count == 1 ? "" : "s", splitter->named_fields, excerpt_of(text).text);
    return true;
}

bool splitter_split(struct splitter *splitter, struct slice text, struct arena *scratch,
                    struct error *reason)
{
    for (size_t c = 0; c < splitter->shape->schema.count; c++)
        splitter->fields[c] = (struct field){.text = {"", 0}, .kind = FIELD_NULL};
    return splitter->dialect.kind == FORMAT_JSON ? split_json(splitter, text, scratch, reason)
                                                 : split_csv(splitter, text, reason);
}
