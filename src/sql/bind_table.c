/* The columns and constraints of CREATE TABLE. */
#include "sql/bind.h"

struct table {
    struct planner *planner;
    struct relation *relation;
    const PgQuery__Node **formulas; /* by column: what generates it, or NULL */
};

static bool set_primary_key(struct table *table, size_t part_count, int location)
{
    struct relation *relation = table->relation;
    if (relation->key) {
        planner_fail(table->planner, location,
                     "multiple primary keys for table \"%s\" are not allowed", relation->name);
        return FAIL_HINT(table->planner->error, "list the parts of one key: PRIMARY KEY (a, b)");
    }
    return (relation->key = PLANNER_NEW(table->planner, size_t, part_count)) != NULL;
}

static void add_key_part(struct relation *relation, size_t column)
{
    relation->key[relation->key_count++] = column;
    relation->schema.columns[column].not_null = true;
}

static bool check_constraint(struct planner *planner, const PgQuery__Constraint *node)
{
    PgQuery__ConstrType kind = node->contype;
    const struct unsupported clauses[] = {
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_DEFAULT, "DEFAULT", NULL},
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_IDENTITY, "AS IDENTITY", NULL},
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_CHECK, "CHECK", NULL},
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_UNIQUE, "UNIQUE", NULL},
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_EXCLUSION, "EXCLUDE", NULL},
        {kind == PG_QUERY__CONSTR_TYPE__CONSTR_FOREIGN, "a FOREIGN KEY (REFERENCES)", NULL},
        {kind >= PG_QUERY__CONSTR_TYPE__CONSTR_ATTR_DEFERRABLE || node->deferrable ||
             node->initdeferred,
         "DEFERRABLE or INITIALLY", NULL},
        {node->n_including > 0, "INCLUDE", NULL},
        {node->n_options > 0, "WITH on a key", NULL},
        {node->indexname[0] || node->indexspace[0], "USING INDEX", NULL},
    };
    return planner_refuse_any(planner, node->location, clauses, COUNT_OF(clauses));
}

static bool bind_column_constraint(struct table *table, size_t column,
                                   const PgQuery__Constraint *node)
{
    TRY(check_constraint(table->planner, node));
    if (node->contype == PG_QUERY__CONSTR_TYPE__CONSTR_NOTNULL)
        table->relation->schema.columns[column].not_null = true;
    if (node->contype == PG_QUERY__CONSTR_TYPE__CONSTR_GENERATED) {
        if (table->formulas[column])
            return PLANNER_FAIL(table->planner, node->location, "GENERATED is specified twice");
        table->formulas[column] = node->raw_expr;
    }
    if (node->contype == PG_QUERY__CONSTR_TYPE__CONSTR_PRIMARY) {
        TRY(set_primary_key(table, 1, node->location));
        add_key_part(table->relation, column);
    }
    return true;
}

static bool bind_column(struct table *table, const PgQuery__ColumnDef *node)
{
    struct planner *planner = table->planner;
    struct schema *schema = &table->relation->schema;
    const struct unsupported clauses[] = {
        {schema->count == PLAN_MAX_COLUMNS, "a table of more than 1600 columns", NULL},
        {node->coll_clause != NULL, "COLLATE on a column", NULL},
        {node->compression[0], "COMPRESSION", NULL},
    };
    TRY(planner_refuse_any(planner, node->location, clauses, COUNT_OF(clauses)));
    if (schema_find_column(*schema, node->colname) != NO_COLUMN) {
        planner_fail(planner, node->location, "column \"%s\" specified more than once",
                     node->colname);
        return FAIL_HINT(planner->error, "remove or rename one of them");
    }
    struct column *column = &schema->columns[schema->count++];
    TRY((column->name = planner_copy(planner, node->colname)) &&
        bind_type(planner, node->type_name, &column->type));
    for (size_t i = 0; i < node->n_constraints; i++)
        TRY(bind_column_constraint(table, schema->count - 1, node->constraints[i]->constraint));
    return true;
}

static bool bind_table_constraint(struct table *table, const PgQuery__Constraint *node)
{
    struct planner *planner = table->planner;
    struct relation *relation = table->relation;
    TRY(check_constraint(planner, node) && set_primary_key(table, node->n_keys, node->location));
    for (size_t i = 0; i < node->n_keys; i++) {
        const char *name = node_string(node->keys[i]);
        size_t column = schema_find_column(relation->schema, name);
        if (column == NO_COLUMN) {
            planner_fail(planner, node->location, "column \"%s\" named in key does not exist",
                         name);
            error_set_hint(planner->error, "declare it in this table");
            return suggest_column(relation->schema, name, planner->error);
        }
        if (relation_has_in_key(relation, column))
            return PLANNER_FAIL(planner, node->location,
                                "column \"%s\" appears twice in primary key constraint", name);
        add_key_part(relation, column);
    }
    return true;
}

static bool bind_formula(struct table *table, size_t column)
{
    struct planner *planner = table->planner;
    struct relation *relation = table->relation;
    struct schema schema = relation->schema;
    struct scope_item item = {.name = relation->name, .schema = schema};
    struct scope scope = {&item, 1, schema.count, "column generation expressions", NULL};
    struct expression *formula =
        coerce(planner, bind_expression(planner, &scope, table->formulas[column]),
               schema.columns[column].type, CAST_ASSIGNMENT);
    TRY(formula);
    if (formula->has_call) {
        planner_refuse(planner, formula->location, "a durable call in a generated column");
        return FAIL_HINT(planner->error, "call the function in a materialized view");
    }

    bool read[PLAN_MAX_COLUMNS] = {0};
    expression_mark_columns(formula, read);
    for (size_t c = 0; c < schema.count; c++) {
        if (read[c] && table->formulas[c]) {
            planner_fail(planner, formula->location,
                         "cannot use generated column \"%s\" in column generation expression",
                         schema.columns[c].name);
            return FAIL_HINT(planner->error, "repeat that column's expression here");
        }
    }
    return (relation->generated[column] = expression_fold(planner, formula)) != NULL;
}

static bool bind_formulas(struct table *table)
{
    struct relation *relation = table->relation;
    struct schema schema = relation->schema;
    size_t plain_count = 0;
    while (plain_count < schema.count && !table->formulas[plain_count])
        plain_count++;
    if (plain_count == schema.count)
        return true;

    TRY(relation->generated = PLANNER_NEW(table->planner, struct expression *, schema.count));
    TRY(relation->is_generated = PLANNER_NEW(table->planner, bool, schema.count));
    for (size_t c = 0; c < schema.count; c++) {
        relation->is_generated[c] = table->formulas[c] != NULL;
        if (table->formulas[c])
            TRY(bind_formula(table, c));
        else
            TRY(relation->generated[c] =
                    expression_column(table->planner, c, schema.columns[c].type, 0));
    }
    return true;
}

bool bind_table(struct planner *planner, const PgQuery__CreateStmt *statement,
                struct relation *relation)
{
    size_t count = statement->n_table_elts;
    struct table table = {planner, relation, PLANNER_NEW(planner, const PgQuery__Node *, count)};
    TRY(table.formulas && (relation->schema.columns = PLANNER_NEW(planner, struct column, count)));
    for (size_t i = 0; i < count; i++) {
        const PgQuery__Node *element = statement->table_elts[i];
        if (element->node_case == PG_QUERY__NODE__NODE_COLUMN_DEF)
            TRY(bind_column(&table, element->column_def));
        else if (element->node_case != PG_QUERY__NODE__NODE_CONSTRAINT)
            return PLANNER_REFUSE(planner, node_location(element), "LIKE in CREATE TABLE");
    }
    for (size_t i = 0; i < count; i++) {
        if (statement->table_elts[i]->node_case == PG_QUERY__NODE__NODE_CONSTRAINT)
            TRY(bind_table_constraint(&table, statement->table_elts[i]->constraint));
    }
    return bind_formulas(&table);
}
