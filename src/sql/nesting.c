#include "sql/nesting.h"

static void close_level(struct nesting *nesting)
{
    if (nesting->top == 0)
        return;
    const struct nesting_level *closed = &nesting->levels[nesting->top--];
    struct nesting_level *level = &nesting->levels[nesting->top];
    level->inner = MAX(level->inner, closed->chained + closed->deepest + 1);
    /* CASE and END can also be column labels, in the middle of a chain. */
    if (closed->is_case)
        level->chained += closed->chained;
}

static void start_list_item(struct nesting_level *level)
{
    level->operators = 0;
    level->inner = 0;
}

static void count_token(struct nesting *nesting, PgQuery__Token token)
{
    struct nesting_level *level = &nesting->levels[nesting->top];
    switch (token) {
    case PG_QUERY__TOKEN__IDENT:
    case PG_QUERY__TOKEN__ICONST:
    case PG_QUERY__TOKEN__FCONST:
    case PG_QUERY__TOKEN__SCONST:
    case PG_QUERY__TOKEN__ASCII_46: /* . */
        break;
    case PG_QUERY__TOKEN__ASCII_40: /* ( */
    case PG_QUERY__TOKEN__ASCII_91: /* [ */
    case PG_QUERY__TOKEN__CASE:
        nesting->levels[++nesting->top] =
            (struct nesting_level){.is_case = token == PG_QUERY__TOKEN__CASE};
        break;
    case PG_QUERY__TOKEN__ASCII_41: /* ) */
    case PG_QUERY__TOKEN__ASCII_93: /* ] */
        close_level(nesting);
        break;
    case PG_QUERY__TOKEN__END_P:
        if (level->is_case)
            close_level(nesting);
        break;
    case PG_QUERY__TOKEN__ASCII_59: /* ; */
        *level = (struct nesting_level){0};
        break;
    case PG_QUERY__TOKEN__BETWEEN:
        level->open_betweens++;
        level->operators++;
        break;
    case PG_QUERY__TOKEN__AND:
        if (level->open_betweens)
            level->open_betweens--;
        else
            start_list_item(level);
        break;
    case PG_QUERY__TOKEN__ASCII_44: /* , */
    case PG_QUERY__TOKEN__OR:
    case PG_QUERY__TOKEN__WHEN:
        start_list_item(level);
        break;
    case PG_QUERY__TOKEN__UNION:
    case PG_QUERY__TOKEN__INTERSECT:
    case PG_QUERY__TOKEN__EXCEPT:
    case PG_QUERY__TOKEN__JOIN:
        level->chained++;
        start_list_item(level);
        break;
    default:
        level->operators++;
    }
}

bool nesting_add_token(struct nesting *nesting, PgQuery__Token token)
{
    if (token == PG_QUERY__TOKEN__SQL_COMMENT || token == PG_QUERY__TOKEN__C_COMMENT)
        return true;
    /* After a dot, even a keyword is a name. */
    count_token(nesting, nesting->after_dot ? PG_QUERY__TOKEN__IDENT : token);
    nesting->after_dot = token == PG_QUERY__TOKEN__ASCII_46;

    struct nesting_level *level = &nesting->levels[nesting->top];
    level->deepest = MAX(level->deepest, level->operators + level->inner);
    return nesting->top + level->chained + level->deepest < SQL_MAX_NESTING;
}
