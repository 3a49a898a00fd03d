#include "sql/bind.h"

static bool is_named(const struct scope_item *item, const char *name)
{
    return item->name && !item->is_hidden && strcmp(item->name, name) == 0;
}

static const struct scope_item *find_item(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < scope->item_count; i++) {
        if (is_named(&scope->items[i], name))
            return &scope->items[i];
    }
    return NULL;
}

bool scope_add(struct planner *planner, struct scope *scope, struct scope_item item, int location)
{
    if (item.name && !item.is_hidden && find_item(scope, item.name)) {
        planner_fail(planner, location, "table name \"%s\" specified more than once", item.name);
        return FAIL_HINT(planner->error, "give one of them another name with AS");
    }
    TRY(PLANNER_EXTEND(planner, scope->items, scope->item_count, struct scope_item));
    item.first_column = scope->column_count;
    scope->items[scope->item_count++] = item;
    scope->column_count += item.values ? 0 : item.schema.count;
    return true;
}

bool scope_has_column(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < scope->item_count; i++) {
        const struct scope_item *item = &scope->items[i];
        if (!item->needs_name && schema_find_column(item->schema, name) != NO_COLUMN)
            return true;
    }
    return false;
}

bool scope_resolves(const struct scope *scope, const PgQuery__ColumnRef *reference)
{
    const char *first = node_string(reference->fields[0]);
    return !first || find_item(scope, first) ||
           (reference->n_fields == 1 && scope_has_column(scope, first));
}

const struct scope_item *scope_item_of(const struct scope *scope, size_t column)
{
    assert(column < scope->column_count);
    const struct scope_item *item = scope->items;
    while (item->values || column >= item->first_column + item->schema.count)
        item++;
    return item;
}

const char *scope_column_name(const struct scope *scope, size_t column)
{
    const struct scope_item *item = scope_item_of(scope, column);
    return item->schema.columns[column - item->first_column].name;
}

/* Keeps only the item that a reference such as t.x names. */
static bool narrow_scope(struct planner *planner, const PgQuery__ColumnRef *reference,
                         struct scope *scope)
{
    if (reference->n_fields == 1)
        return true;
    const char *name = node_string(reference->fields[0]);
    if (reference->n_fields > 2 || !name)
        return PLANNER_REFUSE(planner, reference->location, "a column name with a schema");
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < scope->item_count; i++) {
        if (is_named(&scope->items[i], name)) {
            scope->items += i;
            scope->item_count = 1;
            return true;
        }
        if (scope->items[i].name && !scope->items[i].is_hidden)
            suggestion_consider(&suggestion, scope->items[i].name);
    }
    planner_fail(planner, reference->location, "missing FROM-clause entry for table \"%s\"", name);
    planner_suggest(planner, &suggestion, "use the name that it has in FROM");
    return false;
}

static struct expression *read_column(struct planner *planner, const struct scope_item *item,
                                      size_t column, int location)
{
    if (item->values) {
        struct expression shape = *item->values[column];
        shape.location = location;
        return expression_make(planner, shape, shape.arguments, shape.argument_count);
    }
    return expression_column(planner, item->first_column + column,
                             item->schema.columns[column].type, location);
}

static void *fail_unknown_column(struct planner *planner, const struct scope *scope,
                                 const char *name, int location)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < scope->item_count; i++) {
        for (size_t c = 0; c < scope->items[i].schema.count; c++)
            suggestion_consider(&suggestion, scope->items[i].schema.columns[c].name);
    }
    planner_fail(planner, location, "column \"%s\" does not exist", name);
    return planner_suggest(planner, &suggestion,
                           "name a column of what is in FROM; text goes in 'single quotes'");
}

struct expression *scope_bind_column(struct planner *planner, const struct scope *scope,
                                     const PgQuery__ColumnRef *reference)
{
    int location = reference->location;
    const char *name = node_string(reference->fields[reference->n_fields - 1]);
    if (!name)
        return planner_refuse(planner, location, "* inside an expression");
    struct expression *found = NULL;
    if (!scope_resolves(scope, reference) &&
        (!bind_outer_column(planner, scope, reference, &found) || found))
        return found;
    struct scope visible = *scope;
    if (!narrow_scope(planner, reference, &visible))
        return NULL;

    for (size_t i = 0; i < visible.item_count; i++) {
        const struct scope_item *item = &visible.items[i];
        for (size_t c = 0; c < item->schema.count; c++) {
            if (strcmp(item->schema.columns[c].name, name) != 0 ||
                (item->needs_name && reference->n_fields == 1))
                continue;
            if (found) {
                planner_fail(planner, location, "column reference \"%s\" is ambiguous", name);
                return planner_hint(planner, "put its table's name before it, or rename one");
            }
            if (!(found = read_column(planner, item, c, location)))
                return NULL;
        }
    }
    if (found)
        return found;

    const struct scope_item *whole = reference->n_fields == 1 ? find_item(scope, name) : NULL;
    if (!whole)
        return fail_unknown_column(planner, &visible, name, location);
    if (whole->is_scalar)
        return read_column(planner, whole, 0, location);
    planner_fail(planner, location, "the whole row \"%s\" as a value is not supported", name);
    return planner_hint(planner, "name one of its columns");
}

bool is_star(const PgQuery__Node *node)
{
    return node->node_case == PG_QUERY__NODE__NODE_COLUMN_REF &&
           !node_string(node->column_ref->fields[node->column_ref->n_fields - 1]);
}

static bool add_columns(struct planner *planner, const struct scope_item *item, int location,
                        struct outputs *outputs)
{
    for (size_t c = 0; c < item->schema.count; c++)
        TRY(outputs_add(planner, outputs, item->schema.columns[c].name,
                        read_column(planner, item, c, location)));
    return true;
}

bool scope_list_columns(struct planner *planner, const struct scope *scope, int location,
                        struct outputs *outputs)
{
    for (size_t i = 0; i < scope->item_count; i++)
        TRY(scope->items[i].needs_name ||
            add_columns(planner, &scope->items[i], location, outputs));
    return true;
}

bool scope_expand_star(struct planner *planner, const struct scope *scope,
                       const PgQuery__ColumnRef *star, struct outputs *outputs)
{
    struct scope visible = *scope;
    TRY(narrow_scope(planner, star, &visible));
    if (visible.item_count == 0) {
        planner_fail(planner, star->location, "SELECT * with no tables specified is not valid");
        return FAIL_HINT(planner->error, "add FROM and a table");
    }
    return star->n_fields > 1 ? add_columns(planner, visible.items, star->location, outputs)
                              : scope_list_columns(planner, scope, star->location, outputs);
}
