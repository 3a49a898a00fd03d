/* A search takes up to three steps, and stops as soon as its answer must be PostgreSQL's.
 *
 * 1. Backtracking finds whether there is a match, and its start. If the pattern is just a row of
 *    greedy repetitions of single characters, the match itself is right too.
 * 2. PCRE2's automaton finds the longest or shortest extent. It also takes over when backtracking
 *    gives up.
 * 3. For groups, backtracking goes through the matches of that extent, and a callout ranks them. */
#include "sql/functions/regex.h"

#include "sql/functions/regex_dialect.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Bounds on the work from one starting position. */
#define BASE_STEPS 2000000
#define STEPS_PER_BYTE 32
#define HEAP_KIB (64 * 1024)
#define AUTOMATON_INTS 6000

struct program {
    struct regex_translation translation;
    pcre2_code *code;
    pcre2_match_data *data;
};

struct span {
    size_t start, end; /* PCRE2_UNSET for a part that was left out */
};

struct regex {
    struct buffer source;
    unsigned flags;
    struct program plain;
    struct program ranking; /* compiled when first needed */
    pcre2_match_context *context;

    /* The latest match: a span for each part of the program that found it. After them is room
     * for the spans of a rival. */
    struct slice text;
    const struct program *matcher;
    struct span *spans;
    bool has_candidate;
};

static bool fail_with_code(int code, const char *what, struct error *error)
{
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return FAIL_MEMORY(error);
    PCRE2_UCHAR reason[256] = "";
    pcre2_get_error_message(code, reason, sizeof reason);
    error_set(error, ERROR_DATA, "regular expression is %s: %s", what, (const char *)reason);
    return FAIL_HINT(error, "simplify the pattern");
}

static bool first_match_is_right(const struct regex_translation *translation)
{
    return !translation->needs_ranking && !translation->has_lazy_part;
}

static bool compile(struct regex *regex, struct program *program, struct error *error)
{
    bool for_ranking = program == &regex->ranking;
    struct regex_translation *translation = &program->translation;
    TRY(regex_translate(buffer_slice(&regex->source), regex->flags, for_ranking, translation,
                        error));
    uint32_t options = PCRE2_UTF | PCRE2_DOTALL | (for_ranking ? PCRE2_ANCHORED : 0);
    if (!first_match_is_right(translation))
        options |= PCRE2_NO_AUTO_POSSESS;
    /* With its shortcuts, PCRE2 10.42 misses the last a in "ba" for (?=a).?a. */
    if (translation->has_lookaround)
        options |= PCRE2_NO_START_OPTIMIZE;
    int code;
    size_t offset;
    program->code = pcre2_compile((PCRE2_SPTR)translation->pattern.data, translation->pattern.size,
                                  options, &code, &offset, NULL);
    if (!program->code)
        return fail_with_code(code, "not supported", error);
    /* Where this fails, matching is only slower. */
    pcre2_jit_compile(program->code, PCRE2_JIT_COMPLETE);

    struct span *spans =
        reallocarray(regex->spans, 2 * regex_part_count(translation), sizeof *spans);
    if (!spans)
        return FAIL_MEMORY(error);
    regex->spans = spans;
    program->data = pcre2_match_data_create_from_pattern(program->code, NULL);
    return program->data || FAIL_MEMORY(error);
}

static void free_program(struct program *program)
{
    regex_translation_free(&program->translation);
    pcre2_code_free(program->code);
    pcre2_match_data_free(program->data);
    *program = (struct program){0};
}

static bool is_better_last_round(const struct regex_part *part, struct span challenger,
                                 struct span holder)
{
    if (part->lead)
        return (challenger.start > holder.start) == (part->lead == PREFER_LONG);
    /* PCRE2 ends (a*)* with an empty round, and PostgreSQL does not. */
    return holder.start == holder.end;
}

/* Whether PostgreSQL prefers one match to another. The first part that differs decides. */
static bool outranks(const struct regex_translation *translation, const struct span *challenger,
                     const struct span *holder)
{
    for (size_t i = 0; i < regex_part_count(translation); i++) {
        const struct regex_part *part = &regex_parts(translation)[i];
        /* Of two alternatives the first wins, and it was found first. */
        if ((challenger[i].start == PCRE2_UNSET) != (holder[i].start == PCRE2_UNSET))
            return false;
        if (challenger[i].start != holder[i].start)
            return is_better_last_round(part, challenger[i], holder[i]);
        if (challenger[i].end != holder[i].end)
            return (challenger[i].end > holder[i].end) == (part->length != PREFER_SHORT);
    }
    return false;
}

/* Called at the end of each match. Returning 1 asks for the next, and 0 stops. */
static int consider_match(pcre2_callout_block *block, void *context)
{
    struct regex *regex = context;
    const struct regex_translation *translation = &regex->ranking.translation;
    struct span whole = {block->start_match, block->current_position};
    if (!translation->has_backreference && whole.end != regex->spans[0].end)
        return 1;
    size_t count = regex_part_count(translation);
    struct span *candidate = regex->spans + count;
    candidate[0] = whole;
    for (size_t i = 1; i < count; i++) {
        const size_t *offsets = block->offset_vector + 2 * i;
        /* PCRE2 remembers what a group took in an earlier round of its parent. */
        bool took_part = i < block->capture_top &&
                         offsets[0] >= candidate[regex_parts(translation)[i].parent].start;
        candidate[i] = took_part ? (struct span){offsets[0], offsets[1]}
                                 : (struct span){PCRE2_UNSET, PCRE2_UNSET};
    }
    if (!regex->has_candidate || outranks(translation, candidate, regex->spans))
        memcpy(regex->spans, candidate, count * sizeof *candidate);
    regex->has_candidate = true;
    return translation->needs_ranking;
}

static bool prepare(struct regex *regex, struct slice pattern, struct error *error)
{
    buffer_put_slice(&regex->source, pattern);
    TRY(buffer_check(&regex->source, error));
    if (!(regex->context = pcre2_match_context_create(NULL)))
        return FAIL_MEMORY(error);
    pcre2_set_heap_limit(regex->context, HEAP_KIB);
    pcre2_set_callout(regex->context, consider_match, regex);
    return compile(regex, &regex->plain, error);
}

struct regex *regex_compile(struct slice pattern, unsigned flags, struct error *error)
{
    struct regex *regex = calloc(1, sizeof *regex);
    if (!regex) {
        (void)FAIL_MEMORY(error);
        return NULL;
    }
    regex->flags = flags;
    if (prepare(regex, pattern, error))
        return regex;
    regex_destroy(regex);
    return NULL;
}

void regex_destroy(struct regex *regex)
{
    if (!regex)
        return;
    free_program(&regex->plain);
    free_program(&regex->ranking);
    pcre2_match_context_free(regex->context);
    buffer_free(&regex->source);
    free(regex->spans);
    free(regex);
}

bool regex_is_compiled_from(const struct regex *regex, struct slice pattern, unsigned flags)
{
    return regex->flags == flags && slice_equal(buffer_slice(&regex->source), pattern);
}

size_t regex_group_count(const struct regex *regex)
{
    return regex->plain.translation.group_count;
}

static int backtrack(struct regex *regex, const struct program *program, size_t offset)
{
    PCRE2_SPTR text = (PCRE2_SPTR)regex->text.data;
    regex->matcher = program;
    int code = pcre2_match(program->code, text, regex->text.size, offset, PCRE2_NO_UTF_CHECK,
                           program->data, regex->context);
    if (code != PCRE2_ERROR_JIT_STACKLIMIT)
        return code;
    return pcre2_match(program->code, text, regex->text.size, offset,
                       PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, program->data, regex->context);
}

static int run_automaton(struct regex *regex, size_t offset)
{
    const struct program *program = &regex->plain;
    bool shortest = regex_parts(&program->translation)->length == PREFER_SHORT;
    int workspace[AUTOMATON_INTS];
    return pcre2_dfa_match(program->code, (PCRE2_SPTR)regex->text.data, regex->text.size, offset,
                           PCRE2_NO_UTF_CHECK | (shortest ? PCRE2_DFA_SHORTEST : 0), program->data,
                           regex->context, workspace, COUNT_OF(workspace));
}

static bool rank_matches(struct regex *regex, struct error *error)
{
    if (!regex->ranking.code && !compile(regex, &regex->ranking, error)) {
        free_program(&regex->ranking);
        return false;
    }
    regex->has_candidate = false;
    int code = backtrack(regex, &regex->ranking, regex->spans[0].start);
    return (regex->has_candidate && (code >= 0 || code == PCRE2_ERROR_NOMATCH)) ||
           fail_with_code(code, "too complex for this text", error);
}

bool regex_search(struct regex *regex, struct slice text, size_t offset, enum regex_detail detail,
                  bool *found, struct error *error)
{
    const struct regex_translation *translation = &regex->plain.translation;
    const size_t *offsets = pcre2_get_ovector_pointer(regex->plain.data);
    regex->text = text.data ? text : slice_of("");
    pcre2_set_match_limit(regex->context,
                          (uint32_t)MIN(BASE_STEPS + STEPS_PER_BYTE * text.size, INT32_MAX));

    int code = backtrack(regex, &regex->plain, offset);
    bool settled = code == PCRE2_ERROR_NOMATCH ||
                   (code >= 0 && (detail == REGEX_WHETHER || first_match_is_right(translation)));
    if (!settled && !translation->has_backreference)
        code = run_automaton(regex, code >= 0 ? offsets[0] : offset);
    if (!(*found = code >= 0))
        return code == PCRE2_ERROR_NOMATCH ||
               fail_with_code(code, "too complex for this text", error);

    memcpy(regex->spans, offsets, regex_part_count(translation) * sizeof *regex->spans);
    bool wants_groups = detail == REGEX_GROUPS && translation->group_count > 0;
    return settled || !(wants_groups || translation->has_backreference) ||
           rank_matches(regex, error);
}

struct slice regex_group(const struct regex *regex, size_t number)
{
    size_t part = regex_part_of_group(&regex->matcher->translation, number);
    struct span span = regex->spans[part];
    if ((number > 0 && part == 0) || span.start == PCRE2_UNSET)
        return (struct slice){0};
    return (struct slice){regex->text.data + span.start, span.end - span.start};
}
