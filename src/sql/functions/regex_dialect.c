#include "sql/functions/regex_dialect.h"

#include "sql/functions/regex_atom.h"
#include "value/text.h"

#define PATTERN_MAX_BYTES (32 * KIB)
#define PATTERN_MAX_DEPTH 100
#define MAX_REPEATS 255
#define UNBOUNDED (MAX_REPEATS + 1)

#define BAD_COUNT "invalid repetition count(s)"
#define BAD_OPERAND "quantifier operand invalid"
#define BAD_PARENTHESES "parentheses () not balanced"

struct translator {
    struct regex_source source;
    struct regex_translation *result;
    bool for_ranking;
    bool in_lookaround; /* where parentheses capture nothing */
    int depth;
    size_t open_part;
};

/* The preferences of a stretch of pattern. */
struct leaning {
    enum regex_preference first; /* which decides for the whole stretch */
    unsigned all;
};

struct quantifier {
    int fewest, most;
    enum regex_preference preference;
};

bool regex_apply_option(char letter, unsigned *flags)
{
    enum {
        NEWLINES = REGEX_DOT_SKIPS_NEWLINE | REGEX_LINE_ANCHORS
    };
    static const struct {
        char letter;
        unsigned cleared, set;
    } options[] = {
        {'c', REGEX_IGNORE_CASE, 0},
        {'i', 0, REGEX_IGNORE_CASE},
        {'m', 0, NEWLINES},
        {'n', 0, NEWLINES},
        {'p', NEWLINES, REGEX_DOT_SKIPS_NEWLINE},
        {'q', 0, REGEX_LITERAL},
        {'s', NEWLINES, 0},
        {'t', REGEX_EXPANDED, 0},
        {'w', NEWLINES, REGEX_LINE_ANCHORS},
        {'x', 0, REGEX_EXPANDED},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i].letter == letter) {
            *flags = (*flags & ~options[i].cleared) | options[i].set;
            return true;
        }
    }
    return false;
}

static bool take(struct translator *translator, const char *prefix)
{
    return text_take_prefix(&translator->source.rest, prefix);
}

static bool comes(const struct translator *translator, const char *prefix)
{
    return slice_starts_with(translator->source.rest, slice_of(prefix));
}

static void put(struct translator *translator, const char *text)
{
    buffer_put_string(translator->source.out, text);
}

static void skip_past(struct translator *translator, const char *end)
{
    while (translator->source.rest.size && !take(translator, end))
        text_take_character(&translator->source.rest);
}

static void skip_comments(struct translator *translator)
{
    struct slice *rest = &translator->source.rest;
    bool expanded = translator->source.flags & REGEX_EXPANDED;
    while (rest->size) {
        if (take(translator, "(?#"))
            skip_past(translator, ")");
        else if (expanded && take(translator, "#"))
            skip_past(translator, "\n");
        else if (expanded && ascii_is_space(rest->data[0]))
            text_take_character(rest);
        else
            return;
    }
}

static struct regex_part *part_at(const struct translator *translator, size_t index)
{
    return &regex_parts(translator->result)[index];
}

size_t regex_part_of_group(const struct regex_translation *translation, size_t group)
{
    for (size_t i = group; i < regex_part_count(translation); i++) {
        if (regex_parts(translation)[i].group == group)
            return i;
    }
    return 0;
}

static bool open_part(struct translator *translator, size_t group)
{
    struct regex_part part = {.parent = translator->open_part, .group = group};
    translator->open_part = regex_part_count(translator->result);
    buffer_append(&translator->result->parts, &part, sizeof part);
    put(translator, "(");
    return buffer_check(&translator->result->parts, translator->source.error);
}

static void close_part(struct translator *translator, enum regex_preference length)
{
    struct regex_part *part = part_at(translator, translator->open_part);
    part->length = length;
    translator->open_part = part->parent;
    put(translator, ")");
}

/* Stops growing once it is past any valid count or group number. */
static int number_of(struct slice digits)
{
    int number = 0;
    for (size_t i = 0; i < digits.size && number < (int)PATTERN_MAX_BYTES; i++)
        number = number * 10 + (digits.data[i] - '0');
    return number;
}

static bool at_quantifier(struct translator *translator)
{
    skip_comments(translator);
    struct slice rest = translator->source.rest;
    return rest.size && (strchr("*+?", rest.data[0]) ||
                         (rest.data[0] == '{' && rest.size > 1 && ascii_is_digit(rest.data[1])));
}

/* Reads what follows "{". */
static bool take_bounds(struct translator *translator, struct quantifier *quantifier)
{
    struct regex_source *source = &translator->source;
    quantifier->fewest = quantifier->most = number_of(text_take_digits(&source->rest));
    bool is_unbounded = false;
    if (take(translator, ",")) {
        struct slice digits = text_take_digits(&source->rest);
        is_unbounded = digits.size == 0;
        quantifier->most = is_unbounded ? MAX_REPEATS : number_of(digits);
    } else {
        quantifier->preference = PREFER_NOTHING;
    }
    if (source->rest.size == 0)
        return FAIL_REGEX(source, "braces {} not balanced");
    if (quantifier->most > MAX_REPEATS)
        return FAIL_REGEX(source, BAD_COUNT ": the most is 255");
    if (quantifier->fewest > quantifier->most || !take(translator, "}"))
        return FAIL_REGEX(source, BAD_COUNT);
    if (is_unbounded)
        quantifier->most = UNBOUNDED;
    return true;
}

/* Where there is none, gives exactly once. */
static bool take_quantifier(struct translator *translator, struct quantifier *quantifier)
{
    *quantifier = (struct quantifier){1, 1, PREFER_NOTHING};
    if (!at_quantifier(translator))
        return true;
    char symbol = text_take_character(&translator->source.rest).data[0];
    *quantifier = (struct quantifier){symbol == '+', symbol == '?' ? 1 : UNBOUNDED, PREFER_LONG};
    if (symbol == '{')
        TRY(take_bounds(translator, quantifier));
    if (take(translator, "?") && quantifier->preference) {
        quantifier->preference = PREFER_SHORT;
        translator->result->has_lazy_part = true;
    }
    return true;
}

static bool is_once(struct quantifier quantifier)
{
    return quantifier.fewest == 1 && quantifier.most == 1;
}

static void put_quantifier(struct translator *translator, struct quantifier quantifier)
{
    if (is_once(quantifier))
        return;
    buffer_printf(translator->source.out, "{%d,", quantifier.fewest);
    if (quantifier.most != UNBOUNDED)
        buffer_printf(translator->source.out, "%d", quantifier.most);
    put(translator, quantifier.preference == PREFER_SHORT ? "}?" : "}");
}

static struct leaning quantified(struct leaning operand, struct quantifier quantifier)
{
    if (quantifier.most == 0)
        return (struct leaning){0};
    return (struct leaning){quantifier.preference ? quantifier.preference : operand.first,
                            operand.all | quantifier.preference};
}

static bool translate_alternatives(struct translator *translator, struct leaning *leaning);

/* Reads what follows an opening parenthesis, and the closing one. */
static bool translate_inside(struct translator *translator, struct leaning *leaning)
{
    if (++translator->depth > PATTERN_MAX_DEPTH)
        return FAIL_REGEX(&translator->source,
                          "regular expression is too complex: it nests more than 100 groups");
    TRY(translate_alternatives(translator, leaning));
    translator->depth--;
    return take(translator, ")") || FAIL_REGEX(&translator->source, BAD_PARENTHESES);
}

static bool marks_parts(const struct translator *translator)
{
    return translator->for_ranking && !translator->in_lookaround;
}

static bool translate_group(struct translator *translator, struct leaning *leaning)
{
    struct regex_translation *result = translator->result;
    bool captures = !take(translator, "?:") && !translator->in_lookaround;
    TRY(!marks_parts(translator) || open_part(translator, 0));
    size_t round = regex_part_count(result);
    if (captures)
        TRY(open_part(translator, ++result->group_count));
    else if (marks_parts(translator))
        TRY(open_part(translator, 0));
    else
        put(translator, "(?:");

    struct leaning inside;
    TRY(translate_inside(translator, &inside));
    if (captures || marks_parts(translator))
        close_part(translator, inside.first);
    else
        put(translator, ")");

    struct quantifier quantifier;
    TRY(take_quantifier(translator, &quantifier));
    put_quantifier(translator, quantifier);
    *leaning = quantified(inside, quantifier);
    if (marks_parts(translator)) {
        close_part(translator, leaning->first);
        /* PostgreSQL reads x+ as x*x, so the earlier rounds get their way first. */
        if (quantifier.fewest > 0)
            part_at(translator, round)->lead = leaning->first;
    }
    result->needs_ranking |= !is_once(quantifier) || leaning->all == (PREFER_LONG | PREFER_SHORT);
    return true;
}

/* The group that a backslash and digits refer to, or 0 if they are an octal escape or absent. */
static size_t take_backreference(struct translator *translator)
{
    struct slice rest = translator->source.rest;
    if (!text_take_prefix(&rest, "\\"))
        return 0;
    struct slice digits = text_take_digits(&rest);
    size_t group = (size_t)number_of(digits);
    if (group == 0 || digits.data[0] == '0' ||
        (digits.size > 1 && group > translator->result->group_count))
        return 0;
    translator->source.rest = rest;
    return group;
}

static bool put_backreference(struct translator *translator, size_t group)
{
    size_t part = regex_part_of_group(translator->result, group);
    size_t enclosing = translator->open_part;
    while (enclosing > part)
        enclosing = part_at(translator, enclosing)->parent;
    if (enclosing == part || translator->in_lookaround)
        return FAIL_REGEX(&translator->source, "invalid backreference number");
    translator->result->has_backreference = translator->result->needs_ranking = true;
    bool ignores_case = translator->source.flags & REGEX_IGNORE_CASE;
    buffer_printf(translator->source.out, "(?%s:\\g{%zu})", ignores_case ? "i" : "", part);
    return true;
}

static bool translate_operand(struct translator *translator)
{
    size_t group = take_backreference(translator);
    return group ? put_backreference(translator, group) : regex_translate_atom(&translator->source);
}

/* Translates a character or a backreference, with its quantifier. */
static bool translate_repetition(struct translator *translator, struct leaning *leaning)
{
    struct regex_source *source = &translator->source;
    struct slice operand = source->rest;
    size_t written = source->out->size;
    struct quantifier quantifier;
    TRY(translate_operand(translator) && take_quantifier(translator, &quantifier));
    *leaning = quantified((struct leaning){0}, quantifier);
    if (is_once(quantifier))
        return true;

    /* Start over, now that the quantifier is known. */
    struct slice after = source->rest;
    source->out->size = written;
    TRY(!marks_parts(translator) || open_part(translator, 0));
    /* PCRE2's automaton keeps a state for each count of x+, but only one for xx*. */
    if (quantifier.most == UNBOUNDED && quantifier.fewest > 0) {
        source->rest = operand;
        TRY(translate_operand(translator));
        put_quantifier(translator,
                       (struct quantifier){quantifier.fewest, quantifier.fewest, PREFER_NOTHING});
        quantifier.fewest = 0;
    }
    source->rest = operand;
    TRY(translate_operand(translator));
    put_quantifier(translator, quantifier);
    if (marks_parts(translator))
        close_part(translator, leaning->first);
    source->rest = after;
    return true;
}

/* Translates a test of the position, if one comes next. */
static bool take_anchor(struct translator *translator)
{
    static const struct {
        const char *theirs, *ours, *by_line;
    } anchors[] = {
        {"^", "\\A", "(?<![^\\n])"},
        {"$", "\\z", "(?![^\\n])"},
        {"\\A", "\\A", NULL},
        {"\\Z", "\\z", NULL},
        {"\\m", "\\b(?=\\w)", NULL},
        {"\\M", "\\b(?!\\w)", NULL},
        {"[[:<:]]", "\\b(?=\\w)", NULL},
        {"[[:>:]]", "\\b(?!\\w)", NULL},
        {"\\y", "\\b", NULL},
        {"\\Y", "\\B", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        if (take(translator, anchors[i].theirs)) {
            bool by_line = anchors[i].by_line && translator->source.flags & REGEX_LINE_ANCHORS;
            put(translator, by_line ? anchors[i].by_line : anchors[i].ours);
            return true;
        }
    }
    return false;
}

static bool translate_lookaround(struct translator *translator)
{
    bool was_inside = translator->in_lookaround;
    translator->in_lookaround = translator->result->has_lookaround = true;
    struct leaning ignored;
    TRY(translate_inside(translator, &ignored));
    translator->in_lookaround = was_inside;
    put(translator, ")");
    return true;
}

static bool translate_piece(struct translator *translator, struct leaning *leaning)
{
    static const char *const lookarounds[] = {"(?=", "(?!", "(?<=", "(?<!"};
    *leaning = (struct leaning){0};
    if (at_quantifier(translator))
        return FAIL_REGEX(&translator->source, BAD_OPERAND);
    if (take_anchor(translator))
        return true;
    for (size_t i = 0; i < COUNT_OF(lookarounds); i++) {
        if (take(translator, lookarounds[i])) {
            put(translator, lookarounds[i]);
            return translate_lookaround(translator);
        }
    }
    return take(translator, "(") ? translate_group(translator, leaning)
                                 : translate_repetition(translator, leaning);
}

static bool translate_alternatives(struct translator *translator, struct leaning *leaning)
{
    *leaning = (struct leaning){0};
    for (;;) {
        skip_comments(translator);
        if (translator->source.rest.size == 0 || comes(translator, ")"))
            return true;
        struct leaning piece = {PREFER_LONG, PREFER_LONG};
        if (take(translator, "|")) {
            put(translator, "|");
            translator->result->needs_ranking |= !translator->in_lookaround;
            leaning->first = PREFER_LONG;
        } else {
            TRY(translate_piece(translator, &piece));
        }
        leaning->first = leaning->first ? leaning->first : piece.first;
        leaning->all |= piece.all;
    }
}

/* Reads the options that a pattern may start with: ***=, ***: and (?letters). */
static bool take_options(struct translator *translator)
{
    struct regex_source *source = &translator->source;
    if (source->flags & REGEX_LITERAL || take(translator, "***=")) {
        source->flags |= REGEX_LITERAL;
        return true;
    }
    take(translator, "***:");
    if (!comes(translator, "(?") || source->rest.size < 3 || !ascii_is_letter(source->rest.data[2]))
        return true;
    take(translator, "(?");
    while (!take(translator, ")")) {
        if (source->rest.size == 0 ||
            !regex_apply_option(text_take_character(&source->rest).data[0], &source->flags))
            return FAIL_REGEX(source, "invalid embedded option");
    }
    return true;
}

bool regex_translate(struct slice pattern, unsigned flags, bool for_ranking,
                     struct regex_translation *translation, struct error *error)
{
    struct translator translator = {.source = {pattern, flags, &translation->pattern, error},
                                    .result = translation,
                                    .for_ranking = for_ranking};
    struct regex_source *source = &translator.source;
    if (pattern.size > PATTERN_MAX_BYTES)
        return FAIL_REGEX(source, "regular expression is too complex: it is longer than 32 KiB");
    TRY(take_options(&translator) && open_part(&translator, 0));
    put(&translator, "?:"); /* part 0 needs no capturing group */
    while (source->flags & REGEX_LITERAL && source->rest.size)
        TRY(regex_translate_atom(source));
    struct leaning leaning;
    TRY(translate_alternatives(&translator, &leaning));
    if (source->rest.size)
        return FAIL_REGEX(source, BAD_PARENTHESES);
    close_part(&translator, leaning.first);
    if (for_ranking)
        put(&translator, "(?C)");
    return buffer_check(&translation->pattern, error);
}

void regex_translation_free(struct regex_translation *translation)
{
    buffer_free(&translation->pattern);
    buffer_free(&translation->parts);
}
