#include "sql/printer.h"

#include "base/report.h"
#include "sql/rank.h"

void keep_on_line(const struct printer *printer, size_t start)
{
    if (!printer->exact)
        report_escape_breaks(printer->out, start);
}

void put_identifier(const struct printer *printer, const char *name)
{
    size_t start = printer->out->size;
    sql_quote_name(name, printer->out);
    keep_on_line(printer, start);
}

void plan_show_name(const char *name, struct buffer *out)
{
    put_identifier(&(struct printer){out, false}, name);
}

void put_type(const struct printer *printer, const char *before, struct type type)
{
    put(printer, before);
    if (printer->exact)
        buffer_printf(printer->out, "%s(%d,%d)", type_name(type.id), type.limit,
                      type.has_scale ? type.scale : -1);
    else
        type_format(type, printer->out);
}

void put_name(const struct printer *printer, const struct column *column)
{
    put_identifier(printer, column->name);
    if (printer->exact)
        put_type(printer, "::", column->type);
}

bool is_left_out(const struct plan *plan, size_t column)
{
    return (plan->kind == PLAN_PROJECT || plan->kind == PLAN_CALL) && !plan->read[column];
}

static size_t column_number(const struct plan *plan, size_t column)
{
    size_t number = 1;
    for (size_t c = 0; c < column; c++)
        number += !is_left_out(plan, c);
    return number;
}

static const struct plan *unfiltered(const struct plan *plan)
{
    while (plan->kind == PLAN_FILTER)
        plan = plan->inputs[0];
    return plan;
}

/* The relation whose rows these are, one for one; or NULL. */
static const struct relation *relation_behind(const struct plan *plan)
{
    while (plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT)
        plan = plan->inputs[0];
    return plan->kind == PLAN_SCAN ? plan->relation : NULL;
}

/* Counts the inputs of a tree of joins: all of them, or those that are this relation. */
static size_t count_joined(const struct plan *plan, const struct relation *relation)
{
    plan = unfiltered(plan);
    if (plan->kind != PLAN_JOIN)
        return !relation || relation_behind(plan) == relation;
    return count_joined(plan->inputs[0], relation) + count_joined(plan->inputs[1], relation);
}

void put_joined_column(const struct printer *printer, const struct plan *join, size_t column,
                       bool is_pair)
{
    const struct plan *input = join;
    size_t number = 1;
    for (; input->kind == PLAN_JOIN; is_pair = false) {
        size_t width = input->inputs[0]->schema.count;
        size_t side = column >= width;
        number += side ? count_joined(input->inputs[0], NULL) : 0;
        if (side && input->join.kind == JOIN_MARK && !is_pair) {
            buffer_printf(printer->out, "found(#%zu)", number);
            return;
        }
        column -= side * width;
        input = unfiltered(input->inputs[side]);
    }
    const struct relation *relation = relation_behind(input);
    if (!printer->exact && relation && count_joined(join, relation) == 1)
        put_identifier(printer, relation->name);
    else
        buffer_printf(printer->out, "#%zu", number);
    put(printer, ".");
    put_column(printer, input, column);
}

void put_column(const struct printer *printer, const struct plan *plan, size_t column)
{
    size_t unnests = 0;
    while (plan->kind == PLAN_FILTER || ((plan->kind == PLAN_UNNEST || plan->kind == PLAN_RANK) &&
                                         column < plan->inputs[0]->schema.count)) {
        unnests += plan->kind == PLAN_UNNEST;
        plan = plan->inputs[0];
    }
    const struct column *named = &plan->schema.columns[column];
    if (plan->kind == PLAN_JOIN)
        put_joined_column(printer, plan, column, false);
    else if (plan->kind == PLAN_RANK)
        put(printer, rank_name((enum rank_function)(column - plan->inputs[0]->schema.count)));
    else if (plan->kind == PLAN_SCAN || (!printer->exact && strcmp(named->name, "?column?") != 0))
        put_name(printer, named);
    else if (plan->kind == PLAN_UNNEST)
        buffer_printf(printer->out, "$%zu.%zu", unnests, column - plan->inputs[0]->schema.count);
    else
        buffer_printf(printer->out, "$%zu", column_number(plan, column));
}

void put_group_column(const struct printer *printer, const struct plan *plan, size_t column)
{
    if (column < plan->aggregate.key_count) {
        put_column(printer, plan->inputs[0], column);
        return;
    }
    const struct aggregate_call *call = &plan->aggregate.calls[column - plan->aggregate.key_count];
    buffer_printf(printer->out, "%s(%s", aggregate_name(call->function),
                  call->distinct ? "DISTINCT " : "");
    if (call->argument == NO_COLUMN)
        put(printer, "*");
    else
        put_column(printer, plan->inputs[0], call->argument);
    put(printer, ")");
}

void put_constant(const struct printer *printer, const struct expression *constant)
{
    enum type_id type = constant->type.id;
    struct buffer text = {0};
    if (!constant->constant.is_null)
        value_format(type, &constant->constant, &text);
    if (constant->constant.is_null) {
        put(printer, "NULL");
    } else if (type == TYPE_BOOLEAN) {
        put(printer, constant->constant.integer ? "true" : "false");
    } else if (type_is_integer(type) || type == TYPE_NUMERIC) {
        buffer_put_slice(printer->out, buffer_slice(&text));
    } else {
        size_t start = printer->out->size;
        put(printer, "'");
        for (size_t i = 0; i < text.size; i++)
            buffer_append(printer->out, text.data[i] == '\'' ? "''" : &text.data[i],
                          text.data[i] == '\'' ? 2 : 1);
        put(printer, "'");
        keep_on_line(printer, start);
    }
    if (printer->exact)
        buffer_printf(printer->out, "::%s", type_name(type));
    printer->out->failed |= text.failed;
    buffer_free(&text);
}

/* The arguments from `first` on, in brackets. */
static void put_arguments(const struct printer *printer, struct row row,
                          const struct expression *expression, size_t first, const char *between)
{
    put(printer, "(");
    for (size_t i = first; i < expression->argument_count; i++) {
        if (i > first)
            buffer_printf(printer->out, between ? " %s " : ", ", between);
        put_expression(printer, row, expression->arguments[i]);
    }
    put(printer, ")");
}

static void put_case(const struct printer *printer, struct row row, const struct expression *choice)
{
    put(printer, "CASE");
    for (size_t i = 0; i < choice->argument_count; i++) {
        put(printer, i + 1 == choice->argument_count ? " ELSE " : i % 2 ? " THEN " : " WHEN ");
        put_expression(printer, row, choice->arguments[i]);
    }
    put(printer, " END");
}

static void put_operation(const struct printer *printer, struct row row,
                          const struct expression *expression)
{
    static const char *const comparisons[] = {"", "<", "=", "<=", ">", "<>", ">="};
    static const char *const names[] = {
        [EXPRESSION_DISTINCT] = "IS DISTINCT FROM",
        [EXPRESSION_AND] = "AND",
        [EXPRESSION_OR] = "OR",
        [EXPRESSION_NOT] = "NOT",
        [EXPRESSION_COALESCE] = "coalesce",
        [EXPRESSION_GREATEST] = "greatest",
        [EXPRESSION_LEAST] = "least",
    };
    enum expression_kind kind = expression->kind;
    const char *name = kind == EXPRESSION_CALL      ? expression->function->name
                       : kind == EXPRESSION_COMPARE ? comparisons[expression->comparison]
                                                    : names[kind];
    bool infix = expression->argument_count > 1 && (name[0] < 'a' || name[0] > 'z');
    put(printer, infix ? "" : name);
    put_arguments(printer, row, expression, 0, infix ? name : NULL);
}

void put_expression(const struct printer *printer, struct row row,
                    const struct expression *expression)
{
    switch (expression->kind) {
    case EXPRESSION_COLUMN:
        if (row.record)
            put_name(printer, &row.record->columns[expression->column]);
        else if (row.pair_of)
            put_joined_column(printer, row.pair_of, expression->column, true);
        else if (row.group_of)
            put_group_column(printer, row.group_of, expression->column);
        else
            put_column(printer, row.output_of, expression->column);
        break;
    case EXPRESSION_CONSTANT:
        put_constant(printer, expression);
        break;
    case EXPRESSION_CAST:
        put_expression(printer, row, expression->arguments[0]);
        put_type(printer, "::", expression->type);
        if (printer->exact)
            buffer_printf(printer->out, "#%d", expression->purpose);
        break;
    case EXPRESSION_IN:
        put(printer, "(");
        put_expression(printer, row, expression->arguments[0]);
        put(printer, " IN ");
        put_arguments(printer, row, expression, 1, NULL);
        put(printer, ")");
        break;
    case EXPRESSION_IS_NULL:
    case EXPRESSION_IS_NOT_NULL:
        put(printer, "(");
        put_expression(printer, row, expression->arguments[0]);
        put(printer, expression->kind == EXPRESSION_IS_NULL ? " IS NULL)" : " IS NOT NULL)");
        break;
    case EXPRESSION_CASE:
        put_case(printer, row, expression);
        break;
    default:
        put_operation(printer, row, expression);
    }
}
