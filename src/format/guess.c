#include "format/guess.h"

#include "format/bytes.h"

const char *const guess_null_words[GUESS_NULL_WORDS] = {"NA",   "N/A", "n/a",  "#N/A", "NULL",
                                                        "null", "\\N", "None", "-"};

#define KIND(type) (1U << (type))
#define SAMPLED_VALUES 1000

static bool parses_as(enum type_id type, struct slice text, struct arena *scratch)
{
    struct value value;
    struct error ignored;
    return value_parse(type_of(type), text, scratch, &value, &ignored);
}

static bool reads_as_number(enum type_id type, struct slice text, struct arena *scratch)
{
    struct value value;
    struct error ignored;
    return spelling_parse_number(type_of(type), text, DECIMAL_POINT, scratch, &value, &ignored) ||
           spelling_parse_number(type_of(type), text, DECIMAL_COMMA, scratch, &value, &ignored);
}

/* A leading zero or plus sign marks a code, such as a postcode or a phone number. */
static enum type_id number_kind(struct slice text, bool is_json_number, struct arena *scratch)
{
    struct slice minus = slice_of(text.data[0] == '-' ? "-" : "\u2212");
    struct slice unsigned_text = text_after(text, slice_starts_with(text, minus) ? minus.size : 0);
    size_t digits = text_leading_digits(unsigned_text);
    if (unsigned_text.size == 0 || (digits == 0 && unsigned_text.data[0] != '.') ||
        (digits > 1 && unsigned_text.data[0] == '0'))
        return TYPE_TEXT;
    if (digits == unsigned_text.size) {
        if (parses_as(TYPE_BIGINT, text, scratch))
            return TYPE_BIGINT;
        if (!is_json_number)
            return TYPE_TEXT;
    }
    /* A numeric may not have the digits for a number with an exponent. */
    bool is_float = memchr(text.data, 'e', text.size) || memchr(text.data, 'E', text.size);
    if (!is_float && reads_as_number(TYPE_NUMERIC, text, scratch))
        return TYPE_NUMERIC;
    /* A code such as 12E4 has neither a point nor a signed exponent. */
    bool is_code = !is_json_number && !memchr(text.data, '.', text.size) &&
                   !memchr(text.data, '-', text.size) && !memchr(text.data, '+', text.size);
    return !is_code && reads_as_number(TYPE_DOUBLE, text, scratch) ? TYPE_DOUBLE : TYPE_TEXT;
}

static bool has_zone(struct slice time)
{
    for (size_t at = 0; at < time.size; at++) {
        if (strchr("Z+-", time.data[at]) ||
            (time.size - at == 3 && text_is_word(text_after(time, at), "utc")))
            return true;
    }
    return false;
}

static enum type_id date_kind(struct slice text)
{
    struct slice time;
    struct value value;
    struct error ignored;
    struct type type = type_of(TYPE_TIMESTAMPTZ);
    if (!spelling_looks_like_date(text, &time) ||
        (!spelling_parse_date(type, text, DATE_ORDER_DMY, NULL, &value, &ignored) &&
         !spelling_parse_date(type, text, DATE_ORDER_MDY, NULL, &value, &ignored)))
        return TYPE_TEXT;
    if (time.size == 0)
        return TYPE_DATE;
    return has_zone(time) ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP;
}

static enum type_id text_kind(struct slice text, struct arena *scratch)
{
    if (text_is_word(text, "true") || text_is_word(text, "false"))
        return TYPE_BOOLEAN;
    if (slice_equal(text, slice_of("NaN")))
        return TYPE_DOUBLE;
    if (text.size == 36 && parses_as(TYPE_UUID, text, scratch))
        return TYPE_UUID;
    enum type_id kind = date_kind(text);
    return kind == TYPE_TEXT ? number_kind(text, false, scratch) : kind;
}

/* Such as $12.50 or 7%. */
static bool is_number_with_sign(struct slice text, struct arena *scratch)
{
    static const char *const signs[] = {"$", "\u20ac", "\u00a3", "\u00a5", "%"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        struct slice sign = slice_of(signs[i]);
        if (text.size <= sign.size)
            continue;
        struct slice rest = {text.data, text.size - sign.size};
        if (slice_starts_with(text, sign))
            rest.data += sign.size;
        else if (!slice_equal(text_after(text, rest.size), sign))
            continue;
        return reads_as_number(TYPE_NUMERIC, text_trim_blanks(rest), scratch);
    }
    return false;
}

static void add_kind(struct guess *guess, enum type_id kind, struct slice text,
                     struct arena *scratch)
{
    if (kind == TYPE_TEXT && !(guess->kinds & KIND(TYPE_TEXT)))
        guess->first_text = excerpt_of(text);
    guess->kinds |= KIND(kind);
    if (guess->sampled < SAMPLED_VALUES) {
        guess->sampled++;
        guess->figures += kind == TYPE_TEXT ? is_number_with_sign(text, scratch)
                                            : kind != TYPE_BOOLEAN && kind != TYPE_UUID;
    }
}

static void add_text(struct guess *guess, struct field field, struct arena *scratch)
{
    struct slice text;
    struct error ignored;
    if (!field_text(field, scratch, &text, &ignored))
        text = field.text;
    text = text_trim_blanks(text);
    for (size_t i = 0; i < GUESS_NULL_WORDS; i++) {
        if (slice_equal(text, slice_of(guess_null_words[i]))) {
            guess->null_words[i]++;
            return;
        }
    }
    if (text.size)
        add_kind(guess, text_kind(text, scratch), text, scratch);
}

void guess_add(struct guess *guess, struct field field, struct arena *scratch)
{
    if (field.kind == FIELD_NESTED)
        guess->kinds |= KIND(TYPE_JSONB);
    else if (field.kind == FIELD_BOOLEAN)
        guess->kinds |= KIND(TYPE_BOOLEAN);
    else if (field.kind == FIELD_NUMBER)
        add_kind(guess, number_kind(field.text, true, scratch), field.text, scratch);
    else if (field.kind != FIELD_NULL &&
             (guess->sampled < SAMPLED_VALUES || !(guess->kinds & KIND(TYPE_TEXT))))
        add_text(guess, field, scratch);
}

enum type_id guess_type_without_nulls(const struct guess *guess)
{
    /* Each type with the kinds that it holds, the narrowest first. */
    static const struct {
        enum type_id type;
        unsigned kinds;
    } types[] = {
        {TYPE_BOOLEAN, KIND(TYPE_BOOLEAN)},
        {TYPE_UUID, KIND(TYPE_UUID)},
        {TYPE_BIGINT, KIND(TYPE_BIGINT)},
        {TYPE_NUMERIC, KIND(TYPE_BIGINT) | KIND(TYPE_NUMERIC)},
        {TYPE_DOUBLE, KIND(TYPE_BIGINT) | KIND(TYPE_NUMERIC) | KIND(TYPE_DOUBLE)},
        {TYPE_DATE, KIND(TYPE_DATE)},
        {TYPE_TIMESTAMP, KIND(TYPE_DATE) | KIND(TYPE_TIMESTAMP)},
        {TYPE_TIMESTAMPTZ, KIND(TYPE_DATE) | KIND(TYPE_TIMESTAMP) | KIND(TYPE_TIMESTAMPTZ)},
    };
    if (guess->kinds & KIND(TYPE_JSONB))
        return TYPE_JSONB;
    for (size_t i = 0; guess->kinds && i < COUNT_OF(types); i++) {
        if (!(guess->kinds & ~types[i].kinds))
            return types[i].type;
    }
    return TYPE_TEXT;
}

enum type_id guess_type(const struct guess *guess, size_t null_word)
{
    enum type_id type = guess_type_without_nulls(guess);
    for (size_t i = 0; type != TYPE_JSONB && i < GUESS_NULL_WORDS; i++) {
        if (guess->null_words[i] && i != null_word)
            return TYPE_TEXT;
    }
    return type;
}

const char *guess_obstacle(const struct guess *guess, size_t null_word)
{
    if (guess_type(guess, null_word) != TYPE_TEXT || 2 * guess->figures <= guess->sampled)
        return NULL;
    if (*guess->first_text.text)
        return guess->first_text.text;
    for (size_t i = 0; i < GUESS_NULL_WORDS; i++) {
        if (guess->null_words[i] && i != null_word)
            return guess_null_words[i];
    }
    return NULL;
}
