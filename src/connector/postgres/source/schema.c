/* Changes to a table's definition, of which the stream says nothing. An added column or an empty
 * new partition is followed. Anything else would leave the copy wrong, and is a trouble. */
#include "base/clock.h"
#include "connector/postgres/catalog.h"
#include "connector/postgres/source/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Each table is checked about once a second, but no more than five in all. */
#define WATCH_ROUND_MS 1000
#define WATCH_PAUSE_MS 200
#define LIST_INTERVAL_MS 2000
#define NAMED_TABLES_MAX 5

bool schema_fail(const struct source_table *table, struct error *error, const char *format, ...)
{
    const struct relation *relation = table->relation;
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(error, ERROR_DATA, "\"%s\" cannot be followed any further: %s", relation->name,
              cause);
    if (!relation->is_mirrored)
        return FAIL_HINT(error,
                         "make any change to its columns in the target too, and load it again with "
                         "`pawl reload %s --force`",
                         relation->name);
    return FAIL_HINT(
        error,
        "load it again with `pawl reload %s --force`; if its columns no longer fit the "
        "pipeline, adapt that and run with --rebuild %s",
        relation->name, relation->name);
}

/* Comparing. A difference that cannot be followed is put in `trouble`. */

struct comparison {
    struct postgres_source *source;
    struct source_table *table;
    struct table_facts facts;
    bool has_changed;
    struct error trouble;
};

static bool has_same_columns(struct comparison *comparison)
{
    const struct source_table *table = comparison->table;
    const struct server_table *known = &table->position.table;
    const struct server_table *now = &comparison->facts.table;
    struct error *trouble = &comparison->trouble;
    for (size_t c = 0; c < known->shape.column_count; c++) {
        const struct shape_column *column = &known->shape.columns[c];
        size_t place = row_shape_find(&now->shape, column->name);
        if (place == NO_COLUMN || now->identities[place].number != known->identities[c].number)
            return schema_fail(table, trouble, "column \"%s\" was dropped or renamed",
                               column->name);
        if (now->identities[place].type != known->identities[c].type ||
            now->identities[place].modifier != known->identities[c].modifier)
            return schema_fail(table, trouble,
                               "the type of column \"%s\" was changed from %s to %s", column->name,
                               column->type, now->shape.columns[place].type);
        /* A table that gains a key still sends its whole rows. */
        if (known->shape.key_count &&
            (row_shape_has_in_key(&known->shape, c) != row_shape_has_in_key(&now->shape, place) ||
             known->shape.key_count != now->shape.key_count))
            return schema_fail(table, trouble, "its key was changed");
    }
    return true;
}

static bool is_same_table(struct comparison *comparison)
{
    const struct source_table *table = comparison->table;
    const struct server_table *known = &table->position.table;
    const struct table_facts *facts = &comparison->facts;
    struct error *trouble = &comparison->trouble;
    if (!facts->table.oid || table->found_oid != known->oid ||
        strcmp(facts->table.shape.table, known->shape.table) != 0) {
        schema_fail(table, trouble, "%s was dropped or renamed", known->shape.table);
        return FAIL_HINT(trouble,
                         "load the table that now has its name with `pawl reload %s --force`, or "
                         "run again without it",
                         table->relation->name);
    }
    for (size_t i = 0; i < known->leaf_count; i++) {
        const struct leaf *leaf = server_table_leaf(&facts->table, known->leaves[i].oid);
        if (!leaf || leaf->attachment != known->leaves[i].attachment)
            return schema_fail(table, trouble, "a partition was detached or dropped");
    }
    if (facts->table.listing != known->listing)
        return schema_fail(table, trouble, "it was taken out of the publication");
    if (*facts->unlisted)
        return schema_fail(table, trouble, "a partition was added, and it has no primary key");
    TRY(has_same_columns(comparison));
    if (!facts->defect)
        return true;
    error_set(trouble, ERROR_DATA, "%s", facts->defect);
    return FAIL_HINT(trouble, "run on the source: %s", facts->fix);
}

static bool ask_whether(struct postgres *postgres, const char *sql, const char *const *parameters,
                        bool *is_so, struct error *error)
{
    PGresult *result = postgres_query(postgres, sql, parameters, error);
    TRY(result);
    *is_so = PQntuples(result) > 0;
    PQclear(result);
    return true;
}

/* Rows that a table had before it became a partition never come as changes, and nothing tells them
 * from later ones. ATTACH rewrites every column's entry in the catalog, so if one is as old as the
 * system columns', the table was a partition from the start. */
static bool check_new_leaf(struct comparison *comparison, uint32_t oid, struct error *error)
{
    struct postgres *control = &comparison->source->control;
    struct arena arena = {0};
    bool had_rows = false;
    const char *sql = postgres_value(
        control,
        "SELECT format('SELECT FROM %s LIMIT 1', $1::oid::regclass) WHERE NOT EXISTS ("
        " SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid) WHERE attrelid = $1::oid"
        " AND a.attnum > 0 AND s.attnum = -1 AND a.xmin = s.xmin AND a.cmin = s.cmin"
        " AND a.attinhcount > 0)",
        PARAMETERS(number_text_of(oid).text), &arena, error);
    bool ok = sql && (!*sql || ask_whether(control, sql, NULL, &had_rows, error));
    arena_free(&arena);
    if (had_rows)
        schema_fail(comparison->table, &comparison->trouble, "a partition with rows was attached");
    return ok;
}

/* Gives whether any leaf's rows were rewritten. */
static bool compare_leaves(struct comparison *comparison, bool *is_rewritten, struct error *error)
{
    struct server_table *now = &comparison->facts.table;
    for (struct leaf *leaf = now->leaves; leaf < now->leaves + now->leaf_count; leaf++) {
        const struct leaf *known = server_table_leaf(&comparison->table->position.table, leaf->oid);
        TRY(known || check_new_leaf(comparison, leaf->oid, error));
        leaf->has_rows = known ? known->has_rows : comparison->table == comparison->source->loading;
        *is_rewritten |= known && known->file != leaf->file;
        comparison->has_changed |= !known || known->file != leaf->file;
    }
    return true;
}

/* A rewrite gives each row its own value, and sends none of them. */
static bool check_new_column(struct comparison *comparison, const struct shape_column *column,
                             struct error *error)
{
    struct buffer sql = {0};
    bool has_values = false;
    buffer_printf(&sql, "SELECT FROM %s WHERE num_nonnulls(", comparison->facts.table.shape.table);
    postgres_put_name(column->name, &sql);
    buffer_put_string(&sql, ") > 0 LIMIT 1");
    bool ok =
        ask_whether(&comparison->source->control, buffer_string(&sql), NULL, &has_values, error);
    buffer_free(&sql);
    if (has_values)
        schema_fail(comparison->table, &comparison->trouble,
                    "column \"%s\" was added with values that the server does not send",
                    column->name);
    return ok;
}

/* Moves the known columns to the front. One that was altered in a rewrite may have new values. */
static bool keep_known_columns(struct comparison *comparison, bool is_rewritten)
{
    const struct server_table *known = &comparison->table->position.table;
    struct server_table *now = &comparison->facts.table;
    for (size_t c = 0, place = 0; c < known->shape.column_count; c++, place++) {
        while (now->identities[place].number != known->identities[c].number)
            place++;
        if (place != c && comparison->table->relation->is_copied)
            return schema_fail(comparison->table, &comparison->trouble,
                               "a column is no longer generated");
        uint32_t altered_by = known->identities[c].altered_by;
        bool is_altered = now->identities[place].altered_by != altered_by;
        if (is_altered && altered_by && is_rewritten)
            return schema_fail(comparison->table, &comparison->trouble,
                               "column \"%s\" was altered, and its values may have been rewritten",
                               known->shape.columns[c].name);
        comparison->has_changed |= is_altered;
        now->shape.columns[c] = known->shape.columns[c];
        now->identities[c] = now->identities[place];
    }
    return true;
}

/* Makes the facts what the position is to hold. New columns come last, on the server too. */
static bool compare(struct comparison *comparison, struct error *error)
{
    const struct server_table *known = &comparison->table->position.table;
    struct server_table *now = &comparison->facts.table;
    bool is_rewritten = false;
    if (!is_same_table(comparison))
        return true;
    TRY(compare_leaves(comparison, &is_rewritten, error));
    size_t count = known->shape.column_count;
    if (!keep_known_columns(comparison, is_rewritten))
        return true;
    if (!comparison->table->relation->is_copied)
        now->shape.column_count = count;
    for (size_t c = count; c < now->shape.column_count; c++) {
        TRY(!is_rewritten || now->shape.columns[c].fill.kind != CELL_NULL ||
            check_new_column(comparison, &now->shape.columns[c], error));
        comparison->has_changed = true;
    }
    now->shape.key = known->shape.key;
    now->shape.key_count = known->shape.key_count;
    now->loaded_columns = known->loaded_columns;
    return true;
}

static bool follow(struct comparison *comparison, struct error *error)
{
    struct postgres_source *source = comparison->source;
    struct source_table *table = comparison->table;
    bool has_grown =
        comparison->facts.table.shape.column_count > table->position.table.shape.column_count;
    if (table == source->loading)
        loader_stop(source);
    TRY((!has_grown || reconcile_define(source, table, error)) &&
        columns_keep(&comparison->facts.table, &table->position, error));
    table->version++;
    table->has_sent_shape &= !has_grown;
    stream_note_moved(source, table);
    if (has_grown)
        reconcile_add_defined(source, table, EVENT_COLUMNS_ADDED);
    return stream_flush(source, error);
}

static bool set_trouble(struct postgres_source *source, struct source_table *table,
                        const struct error *trouble, struct error *error)
{
    if (trouble->kind == ERROR_NONE && !table->trouble)
        return true;
    free(table->trouble);
    table->trouble = NULL;
    if (trouble->kind != ERROR_NONE) {
        if (!(table->trouble = malloc(sizeof *trouble)))
            return FAIL_MEMORY(error);
        *table->trouble = *trouble;
    }
    const struct error *first = NULL;
    for (size_t i = 0; !first && i < source->config.table_count; i++)
        first = source->tables[i].trouble;
    source_report(source, TROUBLE_TABLE, first);
    return true;
}

bool schema_check(struct postgres_source *source, struct source_table *table, struct error *error)
{
    if (source_phase(source, table) == PHASE_WAITING)
        return true;
    struct comparison comparison = {.source = source, .table = table};
    bool ok = facts_fetch(&source->control, table->position.table.oid, source->position.slot,
                          &comparison.facts, error) &&
              compare(&comparison, error) &&
              set_trouble(source, table, &comparison.trouble, error) &&
              (table->trouble || !comparison.has_changed || follow(&comparison, error));
    facts_free(&comparison.facts);
    return ok;
}

/* Watching */

/* An unlogged table cannot be followed, so it is no news either. */
static bool is_accounted_for(const struct postgres_source *source,
                             const struct listed_table *listed)
{
    uint32_t oid = (uint32_t)strtoul(listed->oid, NULL, 10);
    bool found = listed->is_unlogged;
    for (size_t i = 0; !found && i < source->config.table_count; i++)
        found = source->tables[i].found_oid == oid;
    return found;
}

static bool report_new_tables(struct postgres_source *source, struct error *error)
{
    bool is_wanted = false;
    for (size_t i = 0; !is_wanted && i < source->config.table_count; i++)
        is_wanted =
            !strcmp(connector_option(source->tables[i].relation, "report_new_tables", ""), "true");
    struct arena arena = {0};
    struct table_list list = {0};
    struct buffer names = {0};
    size_t count = 0;
    bool ok = !is_wanted || catalog_list_tables(&source->control, &arena, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (!is_accounted_for(source, &list.tables[i]) && count++ < NAMED_TABLES_MAX)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", list.tables[i].sql_name);
    }
    struct error notice;
    error_set(&notice, ERROR_DATA, "%s has new tables, which are not copied: %.*s%s",
              source->control.name, SLICE_ARGS(buffer_slice(&names)),
              count > NAMED_TABLES_MAX ? " and more" : "");
    error_set_hint(&notice,
                   "run `pawl replicate` again to take them in, or narrow it with --tables");
    if (ok)
        source_report(source, TROUBLE_NOTICE, count ? &notice : NULL);
    buffer_free(&names);
    arena_free(&arena);
    return ok;
}

bool schema_watch(struct postgres_source *source, struct error *error)
{
    int64_t now_ms = clock_steady_ms();
    size_t count = source->config.table_count;
    if (now_ms - source->listed_ms >= LIST_INTERVAL_MS + (int64_t)count * 10) {
        source->listed_ms = now_ms;
        TRY(report_new_tables(source, error));
    }
    if (now_ms - source->watched_ms < MAX(WATCH_ROUND_MS / (int64_t)count, WATCH_PAUSE_MS))
        return true;
    source->watched_ms = now_ms;
    return schema_check(source, &source->tables[source->next_watched++ % count], error);
}
