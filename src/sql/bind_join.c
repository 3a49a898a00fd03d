/* JOIN, with its condition and the names that it gives. */
#include "sql/bind_from.h"
#include "sql/join.h"

struct joining {
    struct from *from;
    const PgQuery__JoinExpr *node;
    enum join_kind kind;
    int location;
    size_t first_item, right_item; /* in the scope */
    struct outputs sides[2];       /* what * gives for each */
    struct outputs merged;         /* the columns of USING */
};

/* The items from `first` up to `end`. */
static struct scope part_of(const struct scope *scope, size_t first, size_t end)
{
    return (struct scope){scope->items + first, end - first, scope->column_count,
                          .clause = "JOIN conditions"};
}

static struct expression *find_shared(const struct joining *joining, size_t side, const char *name)
{
    struct planner *planner = joining->from->planner;
    const struct outputs *columns = &joining->sides[side];
    const char *table = side ? "right" : "left";
    struct expression *found = NULL;
    for (size_t c = 0; c < columns->schema.count; c++) {
        if (strcmp(columns->schema.columns[c].name, name) != 0)
            continue;
        if (found) {
            planner_fail(planner, joining->location,
                         "common column name \"%s\" appears more than once in %s table", name,
                         table);
            return planner_hint(planner, "write the condition with ON");
        }
        found = columns->expressions[c];
    }
    if (found)
        return found;
    planner_fail(planner, joining->location,
                 "column \"%s\" specified in USING clause does not exist in %s table", name, table);
    planner_hint(planner, "if the two columns have different names, use ON");
    suggest_column(columns->schema, name, planner->error);
    return NULL;
}

static struct expression *merge_columns(const struct joining *joining, struct expression *pair[2])
{
    struct planner *planner = joining->from->planner;
    struct expression shape = {EXPRESSION_COALESCE, .location = joining->location};
    struct type left = pair[0]->type;
    struct type right = pair[1]->type;
    if (!coerce_to_common(planner, pair, 2, "JOIN/USING", &shape.type))
        return NULL;
    if (joining->kind == JOIN_FULL)
        return expression_make(planner, shape, pair, 2);
    /* In an inner join PostgreSQL takes a side that needs no conversion, which shows in scales. */
    bool only_right_fits =
        right.id == shape.type.id && !right.limit && (left.id != right.id || left.limit);
    return pair[joining->kind == JOIN_RIGHT || (joining->kind == JOIN_INNER && only_right_fits)];
}

static bool bind_shared(struct joining *joining, const char *name, struct expression_list *tests)
{
    struct planner *planner = joining->from->planner;
    struct expression *pair[2];
    if (schema_find_column(joining->merged.schema, name) != NO_COLUMN)
        return PLANNER_FAIL(planner, joining->location,
                            "column name \"%s\" appears more than once in USING clause", name);
    return (pair[0] = find_shared(joining, 0, name)) && (pair[1] = find_shared(joining, 1, name)) &&
           expression_list_add(
               planner, tests,
               bind_comparison(planner, "=", pair[0], pair[1], joining->location)) &&
           outputs_add(planner, &joining->merged, planner_copy(planner, name),
                       merge_columns(joining, pair));
}

static struct expression *bind_join_condition(struct joining *joining)
{
    struct planner *planner = joining->from->planner;
    const PgQuery__JoinExpr *node = joining->node;
    const struct scope *scope = joining->from->scope;
    struct scope left = part_of(scope, joining->first_item, joining->right_item);
    struct scope right = part_of(scope, joining->right_item, scope->item_count);
    struct scope both = part_of(scope, joining->first_item, scope->item_count);
    if (!scope_list_columns(planner, &left, joining->location, &joining->sides[0]) ||
        !scope_list_columns(planner, &right, joining->location, &joining->sides[1]))
        return NULL;
    if (node->quals)
        return bind_condition(planner, &both, node->quals, "JOIN/ON");

    struct expression_list tests = {0};
    bool ok =
        expression_list_add(planner, &tests, expression_boolean(planner, true, joining->location));
    for (size_t i = 0; ok && i < node->n_using_clause; i++)
        ok = bind_shared(joining, node_string(node->using_clause[i]), &tests);
    for (size_t c = 0; ok && node->is_natural && c < joining->sides[0].schema.count; c++) {
        const char *name = joining->sides[0].schema.columns[c].name;
        if (schema_find_column(joining->sides[1].schema, name) != NO_COLUMN)
            ok = bind_shared(joining, name, &tests);
    }
    return ok ? expression_junction(planner, EXPRESSION_AND, tests.items, tests.count) : NULL;
}

static bool add_names(const struct joining *joining, const PgQuery__Alias *alias,
                      struct outputs row, bool needs_name)
{
    struct from *from = joining->from;
    struct scope_item item = {alias ? alias->aliasname : NULL, row.schema,
                              .values = row.expressions, .needs_name = needs_name};
    return (!alias || rename_columns(from->planner, &item.schema, alias->colnames,
                                     alias->n_colnames, joining->location)) &&
           scope_add(from->planner, from->scope, item, joining->location);
}

/* With USING or an alias, the join's own columns stand before those of its inputs. */
static bool name_join(const struct joining *joining)
{
    struct planner *planner = joining->from->planner;
    struct scope *scope = joining->from->scope;
    const PgQuery__JoinExpr *node = joining->node;
    if (!joining->merged.schema.count && !node->alias)
        return true;
    const struct outputs *parts[] = {&joining->merged, &joining->sides[0], &joining->sides[1]};
    struct outputs row = {0};
    for (size_t p = 0; p < COUNT_OF(parts); p++) {
        for (size_t c = 0; c < parts[p]->schema.count; c++) {
            const char *name = parts[p]->schema.columns[c].name;
            if (p == 0 || schema_find_column(joining->merged.schema, name) == NO_COLUMN)
                TRY(outputs_add(planner, &row, name, parts[p]->expressions[c]));
        }
    }
    for (size_t i = joining->first_item; i < scope->item_count; i++) {
        scope->items[i].needs_name = true;
        scope->items[i].is_hidden |= node->alias != NULL;
    }
    return add_names(joining, node->alias, row, false) &&
           (!node->join_using_alias || node->alias ||
            add_names(joining, node->join_using_alias, joining->merged, true));
}

/* A call or a subquery needs rows to be made for. Only the right input of a left join has such rows
 * before the join is made. */
static bool filter_right(const struct joining *joining, struct plan **right,
                         struct expression **condition)
{
    struct planner *planner = joining->from->planner;
    size_t width = joining->from->plan->schema.count;
    struct expression_list parts = {0};
    struct calls calls = {0};
    TRY(conditions_add(planner, &parts, expression_fold(planner, *condition)));
    for (size_t i = 0; i < parts.count; i++) {
        struct expression *part = parts.items[i];
        if (!part->has_call)
            continue;
        if (joining->kind != JOIN_LEFT || expression_sides(part, width) & SIDES_LEFT) {
            planner_refuse(planner, part->location,
                           "a subquery or a durable call in this condition of an outer join");
            return FAIL_HINT(planner->error, "make it a column of a subquery in FROM");
        }
        TRY((*right = calls_filter(planner, &calls, *right,
                                   expression_shift(planner, part, width, 0))) &&
            (parts.items[i] = expression_boolean(planner, true, part->location)));
    }
    return conditions_join(planner, parts, condition);
}

static bool join_outer(struct joining *joining)
{
    struct from *from = joining->from;
    const PgQuery__Node *item = joining->node->rarg;
    if (item->node_case == PG_QUERY__NODE__NODE_RANGE_FUNCTION) {
        planner_refuse(from->planner, joining->location, "an outer join with a function");
        return FAIL_HINT(from->planner->error, "put the function in a subquery, and join that");
    }
    struct plan *right = bind_from_apart(from, item);
    struct expression *condition = right ? bind_join_condition(joining) : NULL;
    TRY(condition && (!condition->has_call || filter_right(joining, &right, &condition)));
    if (joining->kind != JOIN_LEFT) /* the rows that it pads have had no calls */
        *from->calls = (struct calls){0};
    from->plan = build_join(from->planner, joining->kind, from->plan, right, condition);
    return from->plan != NULL;
}

bool bind_join(struct from *from, const PgQuery__JoinExpr *node)
{
    struct joining joining = {
        .from = from,
        .node = node,
        .kind = node->jointype == PG_QUERY__JOIN_TYPE__JOIN_INNER   ? JOIN_INNER
                : node->jointype == PG_QUERY__JOIN_TYPE__JOIN_LEFT  ? JOIN_LEFT
                : node->jointype == PG_QUERY__JOIN_TYPE__JOIN_RIGHT ? JOIN_RIGHT
                                                                    : JOIN_FULL,
        .location = node_location(node->rarg),
        .first_item = from->scope->item_count,
    };
    TRY(bind_from_item(from, node->larg));
    joining.right_item = from->scope->item_count;
    if (joining.kind != JOIN_INNER) {
        TRY(join_outer(&joining));
    } else {
        TRY(bind_from_item(from, node->rarg));
        struct expression *condition = bind_join_condition(&joining);
        TRY(from->plan = calls_filter(from->planner, from->calls, from->plan, condition));
    }
    from->scope->column_count = from->plan->schema.count; /* with columns that have no names */
    return name_join(&joining);
}
