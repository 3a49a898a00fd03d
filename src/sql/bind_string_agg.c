/* string_agg's arguments and ORDER BY, as the one piece that the aggregate takes. */
#include "sql/bind_rank.h"
#include "sql/string_piece.h"

static struct expression *call_of(struct planner *planner, const struct function *function,
                                  struct expression *const *arguments, size_t count, int location)
{
    struct expression shape = {EXPRESSION_CALL, type_of(function->result), location,
                               .function = function};
    return expression_make(planner, shape, arguments, count);
}

static struct expression *bind_sort_key(struct planner *planner, const struct scope *scope,
                                        const PgQuery__SortBy *item,
                                        const struct expression_list *distinct)
{
    struct sort_key key;
    struct expression *value = coerce_unknown(planner, bind_expression(planner, scope, item->node));
    if (!value || !bind_direction(planner, item, &key))
        return NULL;
    /* The arguments have become text. */
    if (value->type.id == TYPE_VARCHAR && !(value = coerce_implicitly(planner, value, TYPE_TEXT)))
        return NULL;
    if (distinct && expression_list_find(*distinct, value) == NO_COLUMN) {
        planner_fail(planner, value->location,
                     "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument "
                     "list");
        return planner_hint(planner, "order by the text itself, or leave out DISTINCT");
    }
    return call_of(planner, ordering_function(key.descending, key.nulls_first), &value, 1,
                   value->location);
}

struct expression *bind_string_piece(struct planner *planner, const struct scope *scope,
                                     const PgQuery__FuncCall *node,
                                     struct expression_list arguments)
{
    if (!node->n_agg_order && !node->agg_distinct) {
        planner_refuse(planner, node->location, "string_agg without ORDER BY");
        return planner_hint(planner, "rows have no order of their own: write "
                                     "string_agg(name, ', ' ORDER BY name)");
    }
    if (arguments.count + node->n_agg_order > CALL_MAX_ARGUMENTS)
        return planner_refuse(planner, node->location, "string_agg with more than 98 sort keys");
    struct expression_list given = arguments;
    for (size_t i = 0; i < node->n_agg_order; i++) {
        if (!expression_list_add(planner, &arguments,
                                 bind_sort_key(planner, scope, node->agg_order[i]->sort_by,
                                               node->agg_distinct ? &given : NULL)))
            return NULL;
    }
    return call_of(planner, &string_piece_function, arguments.items, arguments.count,
                   node->location);
}
