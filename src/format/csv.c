#include "format/csv.h"

static const char *skip_padding(const char *at, const char *end, char delimiter)
{
    while (at < end && csv_is_padding(*at, delimiter))
        at++;
    return at;
}

/* Returns the closing quote, or NULL. */
static const char *scan_quoted(const char *opening, const char *end, struct field *field)
{
    *field = (struct field){.kind = FIELD_QUOTED};
    for (const char *at = opening + 1; (at = memchr(at, '"', (size_t)(end - at))); at += 2) {
        if (at + 1 == end || at[1] != '"') {
            field->text = text_between(opening + 1, at);
            return at;
        }
        field->has_escapes = true;
    }
    return NULL;
}

bool csv_next_field(struct csv_fields *fields, struct field *field, struct error *error)
{
    const char *end = fields->rest.data + fields->rest.size;
    const char *at = skip_padding(fields->rest.data, end, fields->delimiter);
    if (at < end && *at == '"') {
        const char *closing = scan_quoted(at, end, field);
        if (!closing)
            return FAIL(error, ERROR_DATA, "the quote that starts %s is not closed",
                        excerpt_of(text_between(at, end)).text);
        const char *opening = at;
        at = skip_padding(closing + 1, end, fields->delimiter);
        if (at < end && *at != fields->delimiter)
            return FAIL(error, ERROR_DATA,
                        "text follows the closing quote in %s (a quote inside quotes is written "
                        "twice)",
                        excerpt_of(text_between(opening, end)).text);
    } else {
        while (at < end && *at != fields->delimiter)
            at++;
        *field = (struct field){text_between(fields->rest.data, at), FIELD_UNQUOTED, false};
    }
    fields->is_done = at == end;
    fields->rest = text_between(at + !fields->is_done, end);
    return true;
}

size_t csv_unescape(struct slice text, char *to)
{
    size_t size = 0;
    for (size_t at = 0; at < text.size; at += text.data[at] == '"' ? 2 : 1)
        to[size++] = text.data[at];
    return size;
}

bool csv_is_empty_row(struct slice record, char delimiter)
{
    /* Old Windows programs end a file with Ctrl-Z. */
    if (record.size == 1 && record.data[0] == '\x1a')
        return true;
    for (size_t at = 0; at < record.size; at++) {
        if (record.data[at] != delimiter && !ascii_is_blank(record.data[at]))
            return false;
    }
    return true;
}

static bool has_letters(struct slice text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (ascii_is_letter(text.data[at]))
            return true;
    }
    return false;
}

bool csv_is_totals_row(struct slice record, char delimiter)
{
    struct csv_fields fields = csv_fields_of(record, delimiter);
    struct field field;
    struct error ignored;
    if (record.size == 0 || ascii_lower(record.data[0]) != 't' ||
        !csv_next_field(&fields, &field, &ignored))
        return false;
    struct slice label = text_trim_blanks(field.text);
    if (!text_is_word(label, "total") && !text_is_word(label, "totals") &&
        !text_is_word(label, "total:"))
        return false;

    bool has_gap = false;
    bool has_number = false;
    while (!fields.is_done) {
        if (!csv_next_field(&fields, &field, &ignored) || has_letters(field.text))
            return false;
        bool is_gap = text_trim_blanks(field.text).size == 0;
        has_gap |= is_gap;
        has_number |= !is_gap;
    }
    return has_gap && has_number;
}

bool csv_count_fields(struct slice record, char delimiter, struct csv_count *count,
                      struct error *error)
{
    *count = (struct csv_count){0};
    for (struct csv_fields fields = csv_fields_of(record, delimiter); !fields.is_done;) {
        struct field field;
        TRY(csv_next_field(&fields, &field, error));
        count->fields++;
        if (text_trim_blanks(field.text).size) {
            count->used = count->fields;
            count->filled++;
        }
    }
    return true;
}
