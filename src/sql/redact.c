/* The text of a pipeline as it may be stored. */
#include "sql/bind.h"

#include "value/text.h"

#include <strings.h>

/* No UTF-8 text has this byte. It marks those that go once all is blanked. */
#define DROPPED '\xff'

static bool is_token(struct slice sql, struct sql_token token, const char *word)
{
    struct slice text = {sql.data + token.start, token.end - token.start};
    if (text.size > 2 && text.data[0] == '"')
        text = (struct slice){text.data + 1, text.size - 2};
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* Lines and columns stay where they were, since errors name them. */
static void blank(char *sql, struct sql_token token, bool is_string)
{
    for (size_t at = token.start; at < token.end; at++) {
        if (sql[at] != '\n' && sql[at] != DROPPED)
            sql[at] = text_is_continuation(sql[at]) ? DROPPED : ' ';
    }
    if (!is_string)
        return;
    char *second = memchr(sql + token.start + 1, ' ', token.end - token.start - 1);
    sql[token.start] = second ? '\'' : '0';
    if (second)
        *second = '\'';
}

static void close_gaps(char *sql)
{
    char *end = sql;
    for (; *sql; sql++) {
        if (*sql != DROPPED)
            *end++ = *sql;
    }
    *end = '\0';
}

static bool is_comment(struct sql_token token)
{
    return token.kind == PG_QUERY__TOKEN__SQL_COMMENT || token.kind == PG_QUERY__TOKEN__C_COMMENT;
}

/* The count of tokens, if no other follows. */
static size_t next_token(const struct sql_text *text, size_t index)
{
    while (++index < text->token_count && is_comment(text->tokens[index]))
        continue;
    return MIN(index, text->token_count);
}

/* A value is one token, but for a number's sign and a Unicode string's UESCAPE 'c'. */
static void blank_value(const struct sql_text *text, size_t first, char *sql)
{
    struct sql_token value = text->tokens[first];
    size_t next = next_token(text, first);
    if (value.kind == PG_QUERY__TOKEN__ASCII_43 || value.kind == PG_QUERY__TOKEN__ASCII_45)
        value.end = text->tokens[next].end;
    else if (next < text->token_count && text->tokens[next].kind == PG_QUERY__TOKEN__UESCAPE)
        value.end = text->tokens[next_token(text, next)].end;
    blank(sql, value, true);
}

static void blank_secrets(const struct planner *planner, char *sql)
{
    const struct sql_text *text = &planner->text;
    for (size_t i = 0, done = 0; i < text->token_count && done < planner->secret_count; i++) {
        if (text->tokens[i].start >= (size_t)planner->secrets[done]) {
            blank_value(text, i, sql);
            done++;
        }
    }
}

bool redact_later(struct planner *planner, int location)
{
    TRY(PLANNER_EXTEND(planner, planner->secrets, planner->secret_count, int));
    planner->secrets[planner->secret_count++] = location;
    return true;
}

bool redact_option_later(struct planner *planner, int location)
{
    const struct sql_text *text = &planner->text;
    size_t index = 0;
    while (index < text->token_count && (text->tokens[index].start < (size_t)location ||
                                         text->tokens[index].kind != PG_QUERY__TOKEN__ASCII_61))
        index++;
    index = next_token(text, index);
    assert(index < text->token_count);
    return redact_later(planner, (int)text->tokens[index].start);
}

/* A comment may hold a URL that is no longer used, so those go too. */
const char *redact_pipeline(struct planner *planner)
{
    const struct sql_text *text = &planner->text;
    char *sql = planner_allocated(planner, arena_copy(planner->arena, text->sql));
    if (!sql)
        return NULL;
    struct sql_token last[2] = {0}; /* newest first */
    size_t depth = 0;
    size_t options_depth = 0; /* of the WITH list that is open, or 0 */
    for (size_t i = 0; i < text->token_count; i++) {
        struct sql_token token = text->tokens[i];
        if (is_comment(token)) {
            blank(sql, token, false);
            continue;
        }
        if (token.kind == PG_QUERY__TOKEN__ASCII_40 && ++depth && !options_depth &&
            last[0].kind == PG_QUERY__TOKEN__WITH)
            options_depth = depth;
        if (token.kind == PG_QUERY__TOKEN__ASCII_41 && depth-- == options_depth)
            options_depth = 0;
        bool is_string =
            token.kind == PG_QUERY__TOKEN__SCONST || token.kind == PG_QUERY__TOKEN__USCONST ||
            (token.kind == PG_QUERY__TOKEN__IDENT && text->sql.data[token.start] == '"');
        if (options_depth && is_string && last[0].kind == PG_QUERY__TOKEN__ASCII_61 &&
            is_token(text->sql, last[1], "url"))
            blank(sql, token, true);
        last[1] = last[0];
        last[0] = token;
    }
    blank_secrets(planner, sql);
    close_gaps(sql);
    return sql;
}
