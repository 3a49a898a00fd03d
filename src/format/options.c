#include "format/bytes.h"
#include "format/choices.h"
#include "format/output.h"

/* A list of these ends with a NULL word. */
struct choice {
    const char *word;
    int meaning;
};

/* Stands for "utf-16", which leaves the byte order to the file. */
#define EITHER_UTF16 ENCODING_COUNT

static const struct choice kinds[] = {
    {"json", FORMAT_JSON}, {"jsonl", FORMAT_JSON}, {"ndjson", FORMAT_JSON},
    {"csv", FORMAT_CSV},   {"tsv", FORMAT_CSV},    {NULL, 0},
};
static const struct choice encodings[] = {
    {"utf8", ENCODING_UTF8},
    {"utf8sig", ENCODING_UTF8},
    {"windows1252", ENCODING_WINDOWS_1252},
    {"win1252", ENCODING_WINDOWS_1252},
    {"cp1252", ENCODING_WINDOWS_1252},
    {"latin1", ENCODING_WINDOWS_1252},
    {"iso88591", ENCODING_WINDOWS_1252},
    {"utf16", EITHER_UTF16},
    {"utf16le", ENCODING_UTF16_LE},
    {"utf16be", ENCODING_UTF16_BE},
    {NULL, 0},
};
static const struct choice decimal_marks[] = {
    {".", DECIMAL_POINT}, {"point", DECIMAL_POINT}, {"dot", DECIMAL_POINT},
    {",", DECIMAL_COMMA}, {"comma", DECIMAL_COMMA}, {NULL, 0},
};
static const struct choice date_orders[] = {
    {"dmy", DATE_ORDER_DMY}, {"mdy", DATE_ORDER_MDY}, {"ymd", DATE_ORDER_YMD}, {NULL, 0}};
static const struct choice switches[] = {
    {"true", true}, {"on", true},  {"yes", true}, {"1", true}, {"false", false},
    {"off", false}, {"no", false}, {"0", false},  {NULL, 0},
};

bool format_has_option(const char *name)
{
    static const char *const names[] = {"format",     "delimiter", "header", "encoding",
                                        "date_order", "decimal",   "null",   "trim"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static bool refuse(const struct option *option, const char *allowed, struct error *error)
{
    error_set(error, ERROR_INVALID, "\"%s\" is not a valid value for option \"%s\"",
              excerpt_of(slice_of(option->value)).text, option->name);
    if (option->place)
        error_set_place(error, "%s", option->place);
    return FAIL_HINT(error, "use %s", allowed);
}

/* Case, hyphens and underscores do not count: "UTF-8" is "utf8". */
static bool spells(const char *value, const char *word)
{
    for (; *value; value++) {
        if (*value != '-' && *value != '_' && ascii_lower(*value) != *word++)
            return false;
    }
    return *word == '\0';
}

static bool choose(const struct option *option, const struct choice *choices, const char *allowed,
                   int *meaning, struct error *error)
{
    for (; choices->word; choices++) {
        if (spells(option->value, choices->word)) {
            *meaning = choices->meaning;
            return true;
        }
    }
    return refuse(option, allowed, error);
}

static bool read_delimiter(const struct option *option, char *delimiter, struct error *error)
{
    const char *value =
        spells(option->value, "\\t") || spells(option->value, "tab") ? "\t" : option->value;
    unsigned char byte = (unsigned char)value[0];
    if (strlen(value) != 1 || byte >= 0x80 || byte == '"' || ascii_is_line_end(byte) ||
        ascii_is_letter(byte) || ascii_is_digit(byte))
        return refuse(option, "one punctuation character, such as ',' or ';', or '\\t'", error);
    *delimiter = value[0];
    return true;
}

static bool read_option(const struct option *option, struct arena *arena,
                        struct format_options *options, struct error *error)
{
    int meaning = 0;
    if (strcmp(option->name, "format") == 0) {
        TRY(choose(option, kinds, "'json' or 'csv'", &meaning, error));
        options->kind = meaning;
    } else if (strcmp(option->name, "encoding") == 0) {
        TRY(choose(option, encodings, "'utf-8', 'utf-16', 'utf-16le', 'utf-16be' or 'windows-1252'",
                   &meaning, error));
        options->is_utf16 = meaning == EITHER_UTF16;
        options->encoding = options->is_utf16 ? ENCODING_OPEN : meaning;
    } else if (strcmp(option->name, "decimal") == 0) {
        TRY(choose(option, decimal_marks, "'.' or ','", &meaning, error));
        options->decimal = meaning;
    } else if (strcmp(option->name, "date_order") == 0) {
        TRY(choose(option, date_orders, "'dmy', 'mdy' or 'ymd'", &meaning, error));
        options->date_order = meaning;
    } else if (strcmp(option->name, "header") == 0) {
        TRY(choose(option, switches, "'true' or 'false'", &meaning, error));
        options->has_header = meaning;
    } else if (strcmp(option->name, "trim") == 0) {
        TRY(choose(option, switches, "'true' or 'false'", &meaning, error));
        options->trims = meaning;
    } else if (strcmp(option->name, "delimiter") == 0) {
        TRY(read_delimiter(option, &options->delimiter, error));
    } else if (strcmp(option->name, "null") == 0) {
        const char *copy = arena_copy(arena, slice_of(option->value));
        if (!copy)
            return FAIL_MEMORY(error);
        options->null_text = slice_of(copy);
    }
    return true;
}

struct format_options *format_options_read(struct option_list options, struct arena *arena,
                                           struct error *error)
{
    struct format_options *result = ARENA_NEW(arena, struct format_options, 1);
    if (!result)
        return FAIL_MEMORY_NULL(error);
    *result = (struct format_options){.has_header = true, .trims = true, .null_text = {"", 0}};
    for (size_t i = 0; i < options.count; i++) {
        if (!read_option(&options.options[i], arena, result, error))
            return NULL;
    }
    return result;
}

static bool read_style_option(const struct option *option, struct output_style *style,
                              struct error *error)
{
    static const struct choice written_kinds[] = {{"json", false}, {"csv", true}, {NULL, 0}};
    int meaning = 0;
    if (strcmp(option->name, "format") == 0) {
        TRY(choose(option, written_kinds, "'json' or 'csv'", &meaning, error));
        style->is_csv = meaning;
    } else if (strcmp(option->name, "header") == 0) {
        TRY(choose(option, switches, "'true' or 'false'", &meaning, error));
        style->has_header = meaning;
    } else if (strcmp(option->name, "delimiter") == 0) {
        TRY(read_delimiter(option, &style->delimiter, error));
    } else if (strcmp(option->name, "null") == 0) {
        style->null_text = slice_of(option->value);
    }
    return true;
}

bool output_style_read(struct option_list options, struct output_style *style, struct error *error)
{
    *style = (struct output_style){
        .has_header = true, .delimiter = ',', .null_text = {"", 0}, .quotes_blanks = true};
    for (size_t i = 0; i < options.count; i++)
        TRY(read_style_option(&options.options[i], style, error));
    const char special[] = {style->delimiter, '"', '\r', '\n', '\0'};
    return !style->null_text.size || !strpbrk(style->null_text.data, special) ||
           refuse(option_find(options, "null"), "text without a delimiter, quote or line end",
                  error);
}
