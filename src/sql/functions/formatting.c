/* The table of formatting functions, and the cutting of templates into items. */
#include "sql/functions/formatting.h"

#include "value/time_scan.h"

#include <stdlib.h>

const char *const template_roman_months[12] = {"I",   "II",   "III", "IV", "V",  "VI",
                                               "VII", "VIII", "IX",  "X",  "XI", "XII"};

/* In both lists, a keyword comes before any that it starts with. */
static const struct template_keyword time_keywords[] = {
    {"HH24", TIME_HOUR_24, 2},
    {"HH12", TIME_HOUR_12, 2},
    {"HH", TIME_HOUR_12, 2},
    {"MI", TIME_MINUTE, 2},
    {"SSSSS", TIME_SECOND_OF_DAY, 5},
    {"SSSS", TIME_SECOND_OF_DAY, 4},
    {"SS", TIME_SECOND, 2},
    {"MS", TIME_MILLISECOND, 3},
    {"US", TIME_MICROSECOND, 6},
    {"FF1", TIME_FRACTION, 1},
    {"FF2", TIME_FRACTION, 2},
    {"FF3", TIME_FRACTION, 3},
    {"FF4", TIME_FRACTION, 4},
    {"FF5", TIME_FRACTION, 5},
    {"FF6", TIME_FRACTION, 6},
    {"AM", TIME_MERIDIEM, 0},
    {"PM", TIME_MERIDIEM, 0},
    {"A.M.", TIME_MERIDIEM, 0},
    {"P.M.", TIME_MERIDIEM, 0},
    {"Y,YYY", TIME_YEAR_WITH_COMMA, 4},
    {"YYYY", TIME_YEAR, 4},
    {"YYY", TIME_YEAR, 3},
    {"YY", TIME_YEAR, 2},
    {"Y", TIME_YEAR, 1},
    {"MM", TIME_MONTH, 2},
    {"MONTH", TIME_MONTH_NAME, 0},
    {"MON", TIME_MONTH_SHORT, 0},
    {"RM", TIME_MONTH_ROMAN, 0},
    {"WW", TIME_WEEK_OF_YEAR, 2},
    {"W", TIME_WEEK_OF_MONTH, 1},
    {"DAY", TIME_WEEKDAY_NAME, 0},
    {"DY", TIME_WEEKDAY_SHORT, 0},
    {"DDD", TIME_DAY_OF_YEAR, 3},
    {"DD", TIME_DAY, 2},
    {"D", TIME_WEEKDAY, 1},
    {"IDDD", TIME_ISO_DAY_OF_YEAR, 3},
    {"ID", TIME_ISO_WEEKDAY, 1},
    {"IW", TIME_ISO_WEEK, 2},
    {"IYYY", TIME_ISO_YEAR, 4},
    {"IYY", TIME_ISO_YEAR, 3},
    {"IY", TIME_ISO_YEAR, 2},
    {"I", TIME_ISO_YEAR, 1},
    {"AD", TIME_ERA, 0},
    {"BC", TIME_ERA, 0},
    {"A.D.", TIME_ERA, 0},
    {"B.C.", TIME_ERA, 0},
    {"CC", TIME_CENTURY, 2},
    {"Q", TIME_QUARTER, 1},
    {"J", TIME_JULIAN, 1},
    {"TZH", TIME_ZONE_HOUR, 0},
    {"TZM", TIME_ZONE_MINUTE, 2},
    {"TZ", TIME_ZONE_NAME, 0},
    {"OF", TIME_ZONE_OFFSET, 0},
    {"FX", TIME_EXACT, 0},
    {NULL, 0, 0},
};

static const struct template_keyword number_keywords[] = {
    {"9", NUMBER_DIGIT, 0},          {"0", NUMBER_ZERO, 0},     {".", NUMBER_POINT, 0},
    {"D", NUMBER_POINT, 0},          {",", NUMBER_GROUP, 0},    {"G", NUMBER_GROUP, 0},
    {"L", NUMBER_CURRENCY, 0},       {"MI", NUMBER_MINUS, 0},   {"PL", NUMBER_PLUS, 0},
    {"SG", NUMBER_PLUS_OR_MINUS, 0}, {"SP", NUMBER_IGNORED, 0}, {"S", NUMBER_SIGN, 0},
    {"PR", NUMBER_BRACKETS, 0},      {"FM", NUMBER_COMPACT, 0}, {"TH", NUMBER_ORDINAL, 0},
    {"RN", NUMBER_ROMAN, 0},         {"V", NUMBER_SHIFT, 0},    {"EEEE", NUMBER_EXPONENT, 0},
    {"B", NUMBER_IGNORED, 0},        {"C", NUMBER_IGNORED, 0},  {NULL, 0, 0},
};

struct slice template_scan_character(struct reader *text)
{
    const char *start = text->next;
    if (!reader_finished(text))
        text->next++;
    while (text_is_continuation(scan_peek(text)))
        text->next++;
    return (struct slice){start, (size_t)(text->next - start)};
}

static char letter_in_case(const char *word, size_t at, enum letter_case letter_case)
{
    bool is_upper = letter_case == CASE_UPPER || (letter_case == CASE_CAPITALIZED && at == 0);
    return is_upper ? ascii_upper(word[at]) : ascii_lower(word[at]);
}

/* Steps over a keyword that is written in one of the cases up to `last`. */
static bool scan_cased(struct reader *text, const char *name, enum letter_case last,
                       enum letter_case *found)
{
    for (enum letter_case tried = CASE_UPPER; tried <= last; tried++) {
        struct reader rest = *text;
        size_t at = 0;
        while (name[at] && scan_byte(&rest, letter_in_case(name, at, tried)))
            at++;
        if (!name[at]) {
            *text = rest;
            *found = tried;
            return true;
        }
    }
    return false;
}

static bool scan_keyword(struct reader *text, bool for_time, struct template_item *item)
{
    const char *start = text->next;
    const struct template_keyword *keyword = for_time ? time_keywords : number_keywords;
    for (; keyword->name; keyword++) {
        int pattern = keyword->pattern;
        bool is_name = for_time && (pattern == TIME_MONTH_NAME || pattern == TIME_MONTH_SHORT ||
                                    pattern == TIME_WEEKDAY_NAME || pattern == TIME_WEEKDAY_SHORT);
        if (scan_cased(text, keyword->name, is_name ? CASE_CAPITALIZED : CASE_LOWER,
                       &item->letter_case)) {
            item->pattern = pattern;
            item->digits = keyword->digits;
            item->text = (struct slice){start, (size_t)(text->next - start)};
            return true;
        }
    }
    return false;
}

static bool scan_time_keyword(struct reader *text, struct template_item *item)
{
    enum letter_case unused;
    item->is_compact = scan_cased(text, "FM", CASE_LOWER, &unused);
    item->is_translated = !item->is_compact && scan_cased(text, "TM", CASE_LOWER, &unused);
    if (!scan_keyword(text, true, item))
        return false;
    item->is_ordinal = scan_cased(text, "TH", CASE_LOWER, &item->ordinal_case);
    if (!item->is_ordinal)
        scan_cased(text, "SP", CASE_UPPER, &unused); /* accepted, and without effect */
    return true;
}

/* Outside quotes, a backslash is special only before a quote. */
static struct slice scan_literal(struct reader *text, bool is_quoted)
{
    if (reader_left(text) >= 2 && text->next[0] == '\\' && (is_quoted || text->next[1] == '"'))
        text->next++;
    return template_scan_character(text);
}

static void cut_into_items(struct format_template *format, bool for_time)
{
    struct reader text = reader_of(format->source);
    bool is_quoted = false;
    while (!reader_finished(&text)) {
        struct template_item item = {.is_quoted = is_quoted};
        bool is_keyword = !is_quoted && (for_time ? scan_time_keyword(&text, &item)
                                                  : scan_keyword(&text, false, &item));
        if (!is_keyword && scan_byte(&text, '"'))
            is_quoted = !is_quoted;
        else if (!is_keyword)
            item.text = scan_literal(&text, is_quoted);
        if (item.text.size > 0)
            format->items[format->count++] = item;
    }
}

static bool compile(struct format_template *format, struct slice source, bool for_time,
                    struct error *error)
{
    if (source.size > TEMPLATE_MAX_BYTES)
        return FAIL(error, ERROR_DATA, "a format template may have at most %zu bytes",
                    TEMPLATE_MAX_BYTES);
    arena_reset(&format->arena);
    format->source = (struct slice){arena_copy(&format->arena, source), source.size};
    format->items = ARENA_NEW(&format->arena, struct template_item, source.size + 1);
    format->count = 0;
    if (!format->source.data || !format->items)
        return FAIL_MEMORY(error);
    cut_into_items(format, for_time);
    return for_time || number_layout_of(format->items, format->count, &format->number, error);
}

static void free_template(void *cache)
{
    struct format_template *format = cache;
    arena_free(&format->arena);
    buffer_free(&format->scratch);
    buffer_free(&format->out);
    free(format);
}

static struct format_template *template_for(struct call *call, struct slice source, bool for_time)
{
    if (!call->cache && !(call->cache = calloc(1, sizeof(struct format_template)))) {
        error_set(call->error, ERROR_MEMORY, "out of memory");
        return NULL;
    }
    call->free_cache = free_template;
    struct format_template *format = call->cache;
    bool is_current = format->source.data && slice_equal(format->source, source);
    if (!is_current && !compile(format, source, for_time, call->error)) {
        format->source.data = NULL;
        return NULL;
    }
    buffer_clear(&format->scratch);
    buffer_clear(&format->out);
    return format;
}

struct format_template *template_for_time(struct call *call, struct slice source)
{
    return template_for(call, source, true);
}

struct format_template *template_for_number(struct call *call, struct slice source)
{
    return template_for(call, source, false);
}

bool template_finish(struct call *call, struct format_template *format, struct value *result)
{
    TRY(buffer_check(&format->out, call->error));
    result->bytes =
        (struct slice){arena_copy(call->arena, buffer_slice(&format->out)), format->out.size};
    return result->bytes.data || FAIL_MEMORY(call->error);
}

void template_put_word(struct buffer *out, struct slice word, enum letter_case letter_case)
{
    for (size_t i = 0; i < word.size; i++)
        buffer_put_byte(out, letter_in_case(word.data, i, letter_case));
}

void template_put_ordinal(struct buffer *out, struct slice digits, enum letter_case letter_case)
{
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    bool is_teen = digits.size >= 2 && digits.data[digits.size - 2] == '1';
    int last = digits.size > 0 ? digits.data[digits.size - 1] - '0' : 0;
    template_put_word(out, slice_of(endings[is_teen || last < 0 || last > 3 ? 0 : last]),
                      letter_case);
}

const struct function formatting_functions[] = {
    {"to_char", formatting_write_time, TYPE_TEXT, {TYPE_TIMESTAMP, TYPE_TEXT}, 0},
    {"to_char", formatting_write_time, TYPE_TEXT, {TYPE_TIMESTAMPTZ, TYPE_TEXT}, 0},
    {"to_char", formatting_write_time, TYPE_TEXT, {TYPE_INTERVAL, TYPE_TEXT}, 0},
    {"to_char", formatting_write_number, TYPE_TEXT, {TYPE_INTEGER, TYPE_TEXT}, 0},
    {"to_char", formatting_write_number, TYPE_TEXT, {TYPE_BIGINT, TYPE_TEXT}, 0},
    {"to_char", formatting_write_number, TYPE_TEXT, {TYPE_REAL, TYPE_TEXT}, 0},
    {"to_char", formatting_write_number, TYPE_TEXT, {TYPE_DOUBLE, TYPE_TEXT}, 0},
    {"to_char", formatting_write_number, TYPE_TEXT, {TYPE_NUMERIC, TYPE_TEXT}, 0},
    {"to_timestamp", formatting_read_time, TYPE_TIMESTAMPTZ, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"to_date", formatting_read_time, TYPE_DATE, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"to_number", formatting_read_number, TYPE_NUMERIC, {TYPE_TEXT, TYPE_TEXT}, 0},
    {0},
};
