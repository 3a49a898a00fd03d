/* The text of a pipeline as it may be stored. */
#include "sql/bind.h"

#include <strings.h>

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
    for (size_t at = token.start; at < token.end; at++)
        sql[at] = sql[at] == '\n' ? '\n' : ' ';
    if (is_string)
        sql[token.start] = sql[token.start + 1] = '\'';
}

/* A comment may hold a URL that is no longer used, so those go too. */
const char *redact_pipeline(struct planner *planner)
{
    const struct sql_text *text = &planner->text;
    char *sql = planner_allocated(planner, arena_copy(planner->arena, text->sql));
    struct sql_token last[2] = {0}; /* newest first */
    size_t depth = 0;
    size_t options_depth = 0; /* of the WITH list that is open, or 0 */
    for (size_t i = 0; sql && i < text->token_count; i++) {
        struct sql_token token = text->tokens[i];
        if (token.kind == PG_QUERY__TOKEN__SQL_COMMENT ||
            token.kind == PG_QUERY__TOKEN__C_COMMENT) {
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
    return sql;
}
