#include "format/field.h"

#include "format/bytes.h"
#include "format/csv.h"
#include "format/json.h"
#include "value/jsonb.h"

bool field_text(struct field field, struct arena *arena, struct slice *text, struct error *error)
{
    *text = field.text;
    if (!field.has_escapes)
        return true;
    char *plain = arena_alloc(arena, field.text.size);
    if (!plain)
        return FAIL_MEMORY(error);
    text->data = plain;
    text->size = field.kind == FIELD_STRING ? json_unescape(field.text, plain)
                                            : csv_unescape(field.text, plain);
    return true;
}

static bool is_text_type(enum type_id type)
{
    return type == TYPE_TEXT || type == TYPE_VARCHAR;
}

/* JSON's own numbers have one spelling, whatever the file's strings do. */
static bool is_spelled_freely(struct field field)
{
    return field.kind == FIELD_UNQUOTED || field.kind == FIELD_QUOTED || field.kind == FIELD_STRING;
}

static struct clue open_clue(const struct dialect *dialect, struct type type, struct slice text)
{
    if (!dialect->decimal && spelling_is_number_type(type.id))
        return spelling_number_clue(text_trim_blanks(text), type.id, dialect->delimiter);
    if (!dialect->date_order && spelling_is_date_type(type.id))
        return spelling_date_clue(text_trim_blanks(text));
    return (struct clue){0};
}

struct clue field_clue(const struct dialect *dialect, struct type type, struct field field)
{
    /* Escapes matter here, as some JSON writers put one before each slash of a date. */
    char plain[SPELLING_MAX_BYTES];
    if (!is_spelled_freely(field) || field.text.size > sizeof plain)
        return (struct clue){0};
    if (field.kind == FIELD_STRING && field.has_escapes)
        field.text = (struct slice){plain, json_unescape(field.text, plain)};
    return open_clue(dialect, type, field.text);
}

/* Quotes protect text, as in PostgreSQL's COPY. For other types, nothing at all is NULL too. */
static bool means_null(const struct format_options *options, enum type_id type,
                       enum field_kind kind, struct slice text)
{
    if (kind == FIELD_UNQUOTED && slice_equal(text, options->null_text))
        return true;
    if (is_text_type(type) || (type == TYPE_BYTEA && kind != FIELD_UNQUOTED) ||
        (type == TYPE_JSONB && kind == FIELD_STRING))
        return false;
    text = text_trim_blanks(text);
    return text.size == 0 || slice_equal(text, options->null_text);
}

static bool parse(const struct field_rules *rules, struct type type, struct field field,
                  struct slice text, struct value *value, struct error *error)
{
    if (type.id == TYPE_JSONB && field.kind == FIELD_STRING)
        text = json_written(field);
    if (field.kind == FIELD_NESTED && type.id != TYPE_JSONB) {
        if (!is_text_type(type.id))
            return FAIL(error, ERROR_DATA, "only jsonb and text take an object or an array");
        TRY(jsonb_parse(field.text, rules->arena, &text, error));
    }
    if (spelling_is_number_type(type.id)) {
        enum decimal_mark mark = is_spelled_freely(field) ? rules->dialect->decimal : DECIMAL_POINT;
        return spelling_parse_number(type, text_trim_blanks(text), mark, rules->arena, value,
                                     error);
    }
    if (spelling_is_date_type(type.id))
        return spelling_parse_date(type, text_trim_blanks(text), rules->dialect->date_order,
                                   rules->zones, value, error);
    return value_parse(type, type_has_bytes(type.id) ? text : text_trim_blanks(text), rules->arena,
                       value, error);
}

static bool looks_like_null(struct slice text)
{
    static const char *const words[] = {"na", "n/a", "#n/a", "null", "none", "nil", "\\n", "-"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_is_word(text, words[i]))
            return true;
    }
    return false;
}

/* Rewords a parser's error. Its detail stays, unless it only says again that the text is wrong. */
static enum reading refuse_value(const struct column *column, struct slice text,
                                 struct error *reason)
{
    if (reason->kind == ERROR_MEMORY)
        return READ_BAD;
    struct error cause = *reason;
    bool has_detail = !slice_starts_with(slice_of(cause.message), slice_of("invalid input syntax"));
    error_set(reason, ERROR_DATA, "\"%s\" is not a valid %s for column \"%s\"%s%s",
              excerpt_of(text).text, type_name(column->type.id), column->name,
              has_detail ? ": " : "", has_detail ? cause.message : "");
    if (looks_like_null(text))
        error_set_hint(
            reason, "if that stands for a missing value, add null = '%s' to the table's WITH list",
            excerpt_of(text).text);
    return READ_BAD;
}

static enum reading refuse_ambiguous(const struct column *column, struct slice text,
                                     enum question question, struct error *reason)
{
    bool is_number = question == QUESTION_DECIMAL;
    error_set(reason, ERROR_DATA,
              "\"%s\" in column \"%s\" is ambiguous: nothing in the file shows whether %s",
              excerpt_of(text).text, column->name,
              is_number ? "its mark separates thousands or decimals (option decimal)"
                        : "the day or the month comes first (option date_order)");
    error_set_hint(reason, "in the table's WITH list, add %s",
                   is_number ? "decimal = '.' for numbers like 1,234.5, or decimal = ',' for "
                               "numbers like 1.234,5"
                             : "date_order = 'dmy' or date_order = 'mdy'");
    return READ_UNSETTLED;
}

enum reading field_convert(const struct field_rules *rules, const struct column *column,
                           struct field field, struct value *value, struct error *reason)
{
    struct slice text;
    if (!field_text(field, rules->arena, &text, reason))
        return READ_BAD;
    if (field.kind == FIELD_UNQUOTED && rules->options->trims)
        text = text_trim_blanks(text);

    if (field.kind == FIELD_NULL || means_null(rules->options, column->type.id, field.kind, text)) {
        *value = VALUE_NULL;
        if (!column->not_null)
            return READ_OK;
        error_set(reason, ERROR_DATA,
                  "column \"%s\" has no value, but is declared NOT NULL or part of the PRIMARY KEY",
                  column->name);
        return READ_BAD;
    }

    if (column->type.id == TYPE_TEXT && field.kind != FIELD_NESTED) {
        *value = (struct value){.bytes = text};
        return READ_OK;
    }

    /* Even a value that explains itself waits, so that what it shows holds for the whole file. */
    enum question question = field_clue(rules->dialect, column->type, field).question;
    if (question != QUESTION_NONE)
        return refuse_ambiguous(column, text, question, reason);
    *value = (struct value){0};
    if (!parse(rules, column->type, field, text, value, reason))
        return refuse_value(column, text, reason);
    return READ_OK;
}
