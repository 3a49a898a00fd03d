/* LIKE, SIMILAR TO and the functions on regular expressions. */
#include "sql/functions/result.h"

#include "sql/functions/like.h"
#include "sql/functions/regex.h"
#include "value/text.h"

#define NO_ARGUMENT SIZE_MAX

/* The operators are spelled alike: ! negates, and * ignores case. */
static bool is_negated(const struct call *call)
{
    return call->function->name[0] == '!';
}

static bool ignores_case(const struct call *call)
{
    return strchr(call->function->name, '*');
}

static bool like(struct call *call, const struct value *arguments, struct value *result)
{
    enum like_mode mode = ignores_case(call) ? LIKE_IGNORING_CASE : LIKE_TEXT;
    if (call->function->parameters[0] == TYPE_BYTEA)
        mode = LIKE_BYTES;
    bool matches;
    TRY(like_match(mode, arguments[0].bytes, arguments[1].bytes, &matches, call->error));
    result->integer = matches != is_negated(call);
    return true;
}

static bool check_escape(struct slice escape, struct error *error)
{
    if (text_length(escape) <= 1)
        return true;
    error_set(error, ERROR_DATA, "invalid escape string");
    return FAIL_HINT(error, "an escape is one character, or empty");
}

static bool like_escape(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(check_escape(arguments[1].bytes, call->error));
    struct buffer out = {0};
    like_rewrite_escape(arguments[0].bytes, arguments[1].bytes, &out);
    return result_take(call, true, &out, result);
}

static bool translate_similar(struct call *call, struct slice pattern, struct slice escape,
                              struct value *result)
{
    TRY(check_escape(escape, call->error));
    struct buffer out = {0};
    return result_take(call, like_similar_to_regex(pattern, escape, &out, call->error), &out,
                       result);
}

static bool similar_to_escape(struct call *call, const struct value *arguments,
                              struct value *result)
{
    struct slice escape = call->argument_count > 1 ? arguments[1].bytes : slice_of("\\");
    return translate_similar(call, arguments[0].bytes, escape, result);
}

/* The matches of a pattern in a text, one after another. */
struct search {
    struct regex *regex;
    struct slice text;
    size_t offset; /* past the text's size when nothing is left */
    unsigned flags;
    bool is_global;
    bool found;
};

static void free_regex(void *regex)
{
    regex_destroy(regex);
}

/* Compiles the pattern, unless the previous row had the same. */
static bool use_pattern(struct call *call, struct search *search, struct slice pattern)
{
    if (!call->cache || !regex_is_compiled_from(call->cache, pattern, search->flags)) {
        regex_destroy(call->cache);
        call->free_cache = free_regex;
        TRY(call->cache = regex_compile(pattern, search->flags, call->error));
    }
    search->regex = call->cache;
    return true;
}

static bool find_next(struct call *call, struct search *search, enum regex_detail detail)
{
    struct slice text = search->text;
    search->found = false;
    if (search->offset > text.size)
        return true;
    TRY(regex_search(search->regex, text, search->offset, detail, &search->found, call->error));
    if (search->found) {
        struct slice match = regex_group(search->regex, 0);
        size_t end = (size_t)(match.data - text.data) + match.size;
        /* An empty match moves on by a character. */
        search->offset =
            match.size ? end : end + (end < text.size ? text_character_size(text.data[end]) : 1);
    }
    return true;
}

/* Reads an optional integer argument. `number` holds its default. */
static bool take_integer(struct call *call, const struct value *arguments, size_t index,
                         const char *name, int64_t least, int64_t *number)
{
    if (index < call->argument_count)
        *number = arguments[index].integer;
    return *number >= least || FAIL(call->error, ERROR_DATA,
                                    "invalid value for parameter \"%s\": %d", name, (int)*number);
}

static bool take_flags(struct call *call, struct slice letters, struct search *search)
{
    while (letters.size) {
        struct slice letter = text_take_character(&letters);
        if (letter.data[0] == 'g')
            search->is_global = true;
        else if (!regex_apply_option(letter.data[0], &search->flags))
            return FAIL(call->error, ERROR_DATA, "invalid regular expression option: \"%s\"",
                        excerpt_of(letter).text);
    }
    const char *name = call->function->name;
    return !search->is_global || strcmp(name, "regexp_replace") == 0 ||
           FAIL(call->error, ERROR_DATA, "%s() does not support the \"global\" option", name);
}

/* The text and the pattern come first. The start and the flags are optional arguments. */
static bool start_search(struct call *call, const struct value *arguments, size_t start_index,
                         size_t flags_index, struct search *search)
{
    struct slice text = arguments[0].bytes;
    int64_t start = 1;
    TRY(take_integer(call, arguments, start_index, "start", 1, &start));
    size_t skipped = (size_t)start - 1;
    *search = (struct search){.text = text,
                              .offset = text_prefix(text, skipped).size,
                              .flags = ignores_case(call) ? REGEX_IGNORE_CASE : 0};
    if (skipped > 0 && skipped > text_length(text))
        search->offset++;
    if (flags_index < call->argument_count)
        TRY(take_flags(call, arguments[flags_index].bytes, search));
    return use_pattern(call, search, arguments[1].bytes);
}

static bool regexp_like(struct call *call, const struct value *arguments, struct value *result)
{
    struct search search;
    TRY(start_search(call, arguments, NO_ARGUMENT, 2, &search));
    TRY(find_next(call, &search, REGEX_WHETHER));
    result->integer = search.found != is_negated(call);
    return true;
}

static bool regexp_count(struct call *call, const struct value *arguments, struct value *result)
{
    struct search search;
    TRY(start_search(call, arguments, 2, 3, &search));
    do {
        TRY(find_next(call, &search, REGEX_EXTENT));
        result->integer += search.found;
    } while (search.found);
    return true;
}

/* Gives a group of the nth match, or NULL. In a pattern without groups, 1 is the whole match. */
static bool find_group(struct call *call, struct search *search, int64_t nth, int64_t group,
                       struct value *result)
{
    if (group == 1 && regex_group_count(search->regex) == 0)
        group = 0;
    do {
        TRY(find_next(call, search, group && nth == 1 ? REGEX_GROUPS : REGEX_EXTENT));
    } while (search->found && --nth > 0);
    if (search->found)
        result->bytes = regex_group(search->regex, (size_t)group);
    result->is_null = !result->bytes.data;
    return true;
}

static bool substring(struct call *call, const struct value *arguments, struct value *result)
{
    struct search search;
    return start_search(call, arguments, NO_ARGUMENT, NO_ARGUMENT, &search) &&
           find_group(call, &search, 1, 1, result);
}

static bool substring_similar(struct call *call, const struct value *arguments,
                              struct value *result)
{
    struct value pattern;
    struct search search = {.text = arguments[0].bytes};
    TRY(translate_similar(call, arguments[1].bytes, arguments[2].bytes, &pattern));
    return use_pattern(call, &search, pattern.bytes) && find_group(call, &search, 1, 1, result);
}

/* (text, pattern, start, n, flags, subexpr) */
static bool regexp_substr(struct call *call, const struct value *arguments, struct value *result)
{
    struct search search;
    int64_t nth = 1;
    int64_t group = 0;
    TRY(start_search(call, arguments, 2, 4, &search));
    TRY(take_integer(call, arguments, 3, "n", 1, &nth));
    TRY(take_integer(call, arguments, 5, "subexpr", 0, &group));
    return find_group(call, &search, nth, group, result);
}

/* (text, pattern, start, n, endoption, flags, subexpr) */
static bool regexp_instr(struct call *call, const struct value *arguments, struct value *result)
{
    struct search search;
    int64_t nth = 1;
    int64_t wants_end = 0;
    int64_t group = 0;
    TRY(start_search(call, arguments, 2, 5, &search));
    TRY(take_integer(call, arguments, 3, "n", 1, &nth));
    TRY(take_integer(call, arguments, 4, "endoption", 0, &wants_end));
    if (wants_end > 1)
        return FAIL(call->error, ERROR_DATA, "invalid value for parameter \"endoption\": %d",
                    (int)wants_end);
    TRY(take_integer(call, arguments, 6, "subexpr", 0, &group));
    struct value match = {0};
    TRY(find_group(call, &search, nth, group, &match));
    if (!match.is_null) {
        const char *place = match.bytes.data + (wants_end ? match.bytes.size : 0);
        result->integer = (int64_t)text_length(text_between(search.text.data, place)) + 1;
    }
    return true;
}

/* Splits off what a replacement says next: \1 to \9, \& (which is group 0), or plain text. */
static int take_reference(struct slice *replacement, struct slice *plain)
{
    const char *data = replacement->data;
    const char *backslash = memchr(data, '\\', replacement->size);
    if (backslash != data) {
        *plain = backslash ? text_between(data, backslash) : *replacement;
        *replacement = text_after(*replacement, plain->size);
        return -1;
    }
    int next = replacement->size > 1 ? data[1] : 0;
    bool is_group = next == '&' || (next >= '1' && next <= '9');
    *plain = (struct slice){data, 1};
    *replacement = text_after(*replacement, is_group || next == '\\' ? 2 : 1);
    return !is_group ? -1 : next == '&' ? 0 : next - '0';
}

static enum regex_detail detail_for(struct slice replacement)
{
    for (struct slice plain; replacement.size;) {
        if (take_reference(&replacement, &plain) > 0)
            return REGEX_GROUPS;
    }
    return REGEX_EXTENT;
}

/* Replaces the nth match, or every one if `nth` is 0. */
static bool replace(struct call *call, struct search *search, struct slice replacement, int64_t nth,
                    struct buffer *out)
{
    enum regex_detail detail = detail_for(replacement);
    const char *copied = search->text.data;
    for (int64_t number = 1; nth == 0 || number <= nth; number++) {
        TRY(find_next(call, search, detail));
        if (!search->found)
            break;
        if (number < nth)
            continue;
        struct slice match = regex_group(search->regex, 0);
        buffer_put_slice(out, text_between(copied, match.data));
        copied = match.data + match.size;
        for (struct slice rest = replacement, plain; rest.size;) {
            int group = take_reference(&rest, &plain);
            buffer_put_slice(out, group < 0 ? plain : regex_group(search->regex, (size_t)group));
            TRY(value_check_size(out->size, call->error));
        }
    }
    buffer_put_slice(out, text_between(copied, search->text.data + search->text.size));
    return true;
}

/* (text, pattern, replacement, flags) or (text, pattern, replacement, start, n, flags) */
static bool regexp_replace(struct call *call, const struct value *arguments, struct value *result)
{
    bool has_start = call->function->parameters[3] == TYPE_INTEGER;
    struct search search;
    TRY(start_search(call, arguments, has_start ? 3 : NO_ARGUMENT, has_start ? 5 : 3, &search));
    int64_t nth = search.is_global ? 0 : 1;
    TRY(take_integer(call, arguments, 4, "n", 0, &nth));
    struct buffer out = {0};
    return result_take(call, replace(call, &search, arguments[2].bytes, nth, &out), &out, result);
}

/* Short names keep each of these long signatures on a line. */
#define TEXT TYPE_TEXT
#define INT TYPE_INTEGER

const struct function pattern_functions[] = {
    {"~~", like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"!~~", like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"~~*", like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"!~~*", like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"~~", like, TYPE_BOOLEAN, {TYPE_BYTEA, TYPE_BYTEA}, 0},
    {"!~~", like, TYPE_BOOLEAN, {TYPE_BYTEA, TYPE_BYTEA}, 0},
    {"like_escape", like_escape, TEXT, {TEXT, TEXT}, 0},
    {"similar_to_escape", similar_to_escape, TEXT, {TEXT}, 0},
    {"similar_to_escape", similar_to_escape, TEXT, {TEXT, TEXT}, 0},

    {"~", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"!~", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"~*", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"!~*", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"regexp_like", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT}, 0},
    {"regexp_like", regexp_like, TYPE_BOOLEAN, {TEXT, TEXT, TEXT}, 0},
    {"substring", substring, TEXT, {TEXT, TEXT}, 0},
    {"substring", substring_similar, TEXT, {TEXT, TEXT, TEXT}, 0},

    {"regexp_count", regexp_count, INT, {TEXT, TEXT}, 0},
    {"regexp_count", regexp_count, INT, {TEXT, TEXT, INT}, 0},
    {"regexp_count", regexp_count, INT, {TEXT, TEXT, INT, TEXT}, 0},

    {"regexp_substr", regexp_substr, TEXT, {TEXT, TEXT}, 0},
    {"regexp_substr", regexp_substr, TEXT, {TEXT, TEXT, INT}, 0},
    {"regexp_substr", regexp_substr, TEXT, {TEXT, TEXT, INT, INT}, 0},
    {"regexp_substr", regexp_substr, TEXT, {TEXT, TEXT, INT, INT, TEXT}, 0},
    {"regexp_substr", regexp_substr, TEXT, {TEXT, TEXT, INT, INT, TEXT, INT}, 0},

    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT}, 0},
    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT, INT}, 0},
    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT, INT, INT}, 0},
    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT, INT, INT, INT}, 0},
    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT, INT, INT, INT, TEXT}, 0},
    {"regexp_instr", regexp_instr, INT, {TEXT, TEXT, INT, INT, INT, TEXT, INT}, 0},

    {"regexp_replace", regexp_replace, TEXT, {TEXT, TEXT, TEXT}, 0},
    {"regexp_replace", regexp_replace, TEXT, {TEXT, TEXT, TEXT, TEXT}, 0},
    {"regexp_replace", regexp_replace, TEXT, {TEXT, TEXT, TEXT, INT}, 0},
    {"regexp_replace", regexp_replace, TEXT, {TEXT, TEXT, TEXT, INT, INT}, 0},
    {"regexp_replace", regexp_replace, TEXT, {TEXT, TEXT, TEXT, INT, INT, TEXT}, 0},
    {0},
};
