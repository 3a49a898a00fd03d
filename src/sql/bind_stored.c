/* What CREATE TABLE says about a stored table: its merge engine, aggregates and partitions. */
#include "sql/bind.h"

#include <strings.h>

const char *const merge_engine_names[] = {"last_row", "first_row", "versioned", "aggregation",
                                          NULL};
const char *const delete_rule_names[] = {"allow", "ignore", "error", NULL};
const char *const column_aggregate_names[] = {
    [COLUMN_LAST_VALUE_IGNORE_NULLS] = "last_value_ignore_nulls",
    [COLUMN_LAST_VALUE] = "last_value",
    [COLUMN_FIRST_VALUE_IGNORE_NULLS] = "first_value_ignore_nulls",
    [COLUMN_FIRST_VALUE] = "first_value",
    [COLUMN_SUM] = "sum",
    [COLUMN_PRODUCT] = "product",
    [COLUMN_MIN] = "min",
    [COLUMN_MAX] = "max",
    [COLUMN_LISTAGG] = "listagg",
    [COLUMN_BOOL_AND] = "bool_and",
    [COLUMN_BOOL_OR] = "bool_or",
    [COLUMN_RBM32] = "rbm32",
    [COLUMN_RBM64] = "rbm64",
    NULL,
};

#define OPTION_FAIL(planner, option, format, ...)                                                  \
    error_set((planner)->error, ERROR_INVALID, "%s: " format, (option)->place, __VA_ARGS__)

bool relation_has_in_key(const struct relation *relation, size_t column)
{
    for (size_t k = 0; k < relation->key_count; k++) {
        if (relation->key[k] == column)
            return true;
    }
    return false;
}

/* An option that is not given means the first name. */
static bool choose(struct planner *planner, const struct option *option, const char *const *names,
                   unsigned *choice)
{
    *choice = 0;
    if (!option)
        return true;
    for (; names[*choice]; ++*choice) {
        if (strcasecmp(names[*choice], option->value) == 0)
            return true;
    }
    struct buffer all = {0};
    for (const char *const *name = names; *name; name++)
        buffer_printf(&all, " %s", *name);
    OPTION_FAIL(planner, option, "\"%s\" is not a valid value for %s",
                excerpt_of(slice_of(option->value)).text, option->name);
    error_set_hint(planner->error, "use one of:%.*s", SLICE_ARGS(buffer_slice(&all)));
    buffer_free(&all);
    return suggest_among(names, option->value, planner->error);
}

static bool suits(enum column_aggregate aggregate, enum type_id type)
{
    enum type_category category = type_category_of(type);
    switch (aggregate) {
    case COLUMN_SUM:
        return category == CATEGORY_NUMBER || type == TYPE_INTERVAL;
    case COLUMN_PRODUCT:
        return category == CATEGORY_NUMBER;
    case COLUMN_MIN:
    case COLUMN_MAX:
        return type != TYPE_JSONB;
    case COLUMN_LISTAGG:
        return category == CATEGORY_STRING;
    case COLUMN_BOOL_AND:
    case COLUMN_BOOL_OR:
        return type == TYPE_BOOLEAN;
    case COLUMN_RBM32:
    case COLUMN_RBM64:
        return type == TYPE_BYTEA;
    default:
        return true;
    }
}

static bool bind_rule(struct planner *planner, struct relation *table, size_t column,
                      const PgQuery__ColumnDef *node)
{
    struct merge_rule *rule = &table->stored.rules[column];
    struct option_list options = {0};
    TRY(bind_options(planner, node->fdwoptions, node->n_fdwoptions, false, &options));
    if (options.count &&
        (table->stored.engine != MERGE_AGGREGATION || relation_has_in_key(table, column))) {
        planner_fail(planner, node->location, "column \"%s\" cannot have an aggregate",
                     node->colname);
        return FAIL_HINT(planner->error, "aggregates are for the columns outside the key of a "
                                         "table WITH (merge_engine = 'aggregation')");
    }
    unsigned aggregate;
    TRY(choose(planner, option_find(options, "agg"), column_aggregate_names, &aggregate));
    *rule = (struct merge_rule){aggregate, slice_of(",")};
    for (size_t i = 0; i < options.count; i++) {
        const struct option *option = &options.options[i];
        if (aggregate == COLUMN_LISTAGG && strcmp(option->name, "delimiter") == 0) {
            rule->delimiter = slice_of(option->value);
        } else if (strcmp(option->name, "agg") != 0) {
            OPTION_FAIL(planner, option, "the option \"%s\" is not supported here", option->name);
            return FAIL_HINT(planner->error, "a column takes agg, and with listagg a delimiter");
        }
    }
    enum type_id type = table->schema.columns[column].type.id;
    if (suits(aggregate, type))
        return true;
    planner_fail(planner, node->location, "%s cannot aggregate the %s column \"%s\"",
                 column_aggregate_names[aggregate], type_name(type), node->colname);
    return FAIL_HINT(planner->error, "docs/tables.md lists the types that each aggregate takes");
}

static bool bind_version(struct planner *planner, struct relation *table, int location)
{
    const struct option *option = option_find(table->options, "version_column");
    if ((option != NULL) != (table->stored.engine == MERGE_VERSIONED)) {
        planner_fail(planner, location,
                     "merge_engine = 'versioned' and version_column go together");
        return FAIL_HINT(planner->error, "give both, or neither");
    }
    size_t column = option ? schema_find_column(table->schema, option->value) : NO_COLUMN;
    table->stored.version_column = column;
    if (!option || (column != NO_COLUMN && !relation_has_in_key(table, column) &&
                    table->schema.columns[column].type.id != TYPE_JSONB))
        return true;
    OPTION_FAIL(planner, option, "\"%s\" cannot be the version_column",
                excerpt_of(slice_of(option->value)).text);
    error_set_hint(planner->error, "name a column outside the key, such as a number or a time");
    return suggest_column(table->schema, option->value, planner->error);
}

static bool bind_partition_column(struct planner *planner, struct relation *table,
                                  const PgQuery__PartitionElem *node)
{
    const struct unsupported clauses[] = {
        {!node->name[0], "an expression in PARTITION BY", NULL},
        {node->n_collation || node->n_opclass, "a collation or class in PARTITION BY", NULL},
    };
    TRY(planner_refuse_any(planner, node->location, clauses, COUNT_OF(clauses)));
    size_t column = schema_find_column(table->schema, node->name);
    if (column == NO_COLUMN || (table->key && !relation_has_in_key(table, column))) {
        planner_fail(planner, node->location, "partition column \"%s\" is not in the %s",
                     node->name, column == NO_COLUMN ? "table" : "primary key");
        error_set_hint(planner->error, "add it there");
        return suggest_column(table->schema, node->name, planner->error);
    }
    if (type_is_loose(table->schema.columns[column].type)) {
        planner_fail(planner, node->location, "column \"%s\" cannot name partitions", node->name);
        return FAIL_HINT(planner->error, "use a type with one spelling for each value, such as "
                                         "date, text or integer");
    }
    table->stored.partition_columns[table->stored.partition_count++] = column;
    return true;
}

static bool bind_partitions(struct planner *planner, struct relation *table,
                            const PgQuery__PartitionSpec *node)
{
    if (strcasecmp(node->strategy, "list") != 0) {
        planner_refuse(planner, node->location, "PARTITION BY anything but LIST");
        return FAIL_HINT(planner->error, "write PARTITION BY LIST (column)");
    }
    TRY(table->stored.partition_columns = PLANNER_NEW(planner, size_t, node->n_part_params));
    for (size_t i = 0; i < node->n_part_params; i++)
        TRY(bind_partition_column(planner, table, node->part_params[i]->partition_elem));
    return true;
}

bool bind_stored_table(struct planner *planner, const PgQuery__CreateStmt *statement,
                       struct relation *table)
{
    int location = statement->relation->location;
    const struct option *engine = option_find(table->options, "merge_engine");
    const struct option *on_delete = option_find(table->options, "on_delete");
    const struct option *needs_key = engine ? engine : on_delete;
    if (table->generated)
        return PLANNER_REFUSE(planner, location, "a generated column in a stored table");
    if (needs_key && !table->key) {
        OPTION_FAIL(planner, needs_key, "%s needs a primary key", needs_key->name);
        return FAIL_HINT(planner->error, "declare the PRIMARY KEY by which rows are merged");
    }
    unsigned chosen_engine;
    unsigned chosen_delete_rule;
    TRY(choose(planner, engine, merge_engine_names, &chosen_engine) &&
        choose(planner, on_delete, delete_rule_names, &chosen_delete_rule));
    table->stored.engine = chosen_engine;
    table->stored.on_delete = chosen_delete_rule;
    TRY(table->stored.rules = PLANNER_NEW(planner, struct merge_rule, table->schema.count));
    for (size_t i = 0, column = 0; i < statement->n_table_elts; i++) {
        const PgQuery__Node *element = statement->table_elts[i];
        if (element->node_case == PG_QUERY__NODE__NODE_COLUMN_DEF)
            TRY(bind_rule(planner, table, column++, element->column_def));
    }
    return bind_version(planner, table, location) &&
           (!statement->partspec || bind_partitions(planner, table, statement->partspec));
}
