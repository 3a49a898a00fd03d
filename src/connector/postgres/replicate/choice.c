/* Which tables a replica has, and what they are called in its target. */
#include "connector/postgres/replicate/replica.h"

#include "connector/sqlite/books.h"

#define OTHER_STATE_HINT "give this one another --state, or remove that one with `pawl drop`"

const struct replica_table *replica_find(struct replica_tables list, const char *source)
{
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.tables[i].source, source) == 0)
            return &list.tables[i];
    }
    return NULL;
}

static bool add_table(struct replica_tables *list, struct replica_table table, struct arena *arena,
                      struct error *error)
{
    struct replica_table *tables = arena_extend(arena, list->tables, list->count, sizeof table);
    if (!tables || !table.source || !table.sink || !table.sql_name || !table.target_name)
        return FAIL_MEMORY(error);
    list->tables = tables;
    list->tables[list->count++] = table;
    return true;
}

static const char *copy_table_option(const struct relation *relation, struct arena *arena)
{
    return arena_copy(arena, slice_of(connector_option(relation, "table", relation->name)));
}

static bool is_replicas(const struct replica *replica, const struct relation *relation)
{
    if (relation->kind != RELATION_SINK)
        return relation->kind == RELATION_REJECTS || relation->is_copied;
    return relation->sink.copied &&
           slice_starts_with(slice_of(relation->name), slice_of(REPLICA_SINK_PREFIX)) &&
           strcmp(connector_option(relation, "connector", ""),
                  replica->is_sqlite ? "sqlite" : "postgres") == 0;
}

bool replica_recall(struct replica *replica, const struct pipeline_plan *stored,
                    struct replica_tables *known, struct error *error)
{
    struct arena *arena = &replica->arena;
    for (size_t i = 0; i < stored->relation_count; i++) {
        const struct relation *relation = stored->relations[i];
        if (!is_replicas(replica, relation)) {
            error_set(error, ERROR_INVALID, "the state directory holds another pipeline");
            return FAIL_HINT(error, OTHER_STATE_HINT);
        }
        if (relation->kind != RELATION_SINK)
            continue;
        struct replica_table table = {
            .source = arena_copy(arena, slice_of(relation->sink.copied->name)),
            .sink = arena_copy(arena, slice_of(relation->name)),
            .sql_name = copy_table_option(relation->sink.copied, arena),
            .target_name = copy_table_option(relation, arena),
        };
        TRY(add_table(known, table, arena, error));
    }
    return true;
}

/* SQLite ignores the case of names. */
static bool has_sqlite_name(struct replica_tables list, const char *name)
{
    bool found = false;
    for (size_t i = 0; !found && i < list.count; i++)
        found = sqlite3_stricmp(list.tables[i].target_name, name) == 0;
    return found;
}

static const char *name_for_sqlite(struct replica *replica, const struct listed_table *table,
                                   struct replica_tables known)
{
    struct arena *arena = &replica->arena;
    const char *plain = strcmp(table->schema, "public") == 0
                            ? table->name
                            : arena_printf(arena, "%s.%s", table->schema, table->name);
    const char *start =
        plain && books_reserve_name(plain) ? arena_printf(arena, "_%s", plain) : plain;
    const char *name = start;
    for (size_t number = 2;
         name && (has_sqlite_name(known, name) || has_sqlite_name(replica->chosen, name)); number++)
        name = arena_printf(arena, "%s_%zu", start, number);
    if (name && name != plain)
        replica_note(replica, false, "", "%s is \"%s\" in SQLite, where its own name is taken",
                     table->sql_name, name);
    return name;
}

static bool choose_one(struct replica *replica, const struct listed_table *listed,
                       struct replica_tables known, struct error *error)
{
    const char *source = replica_relation_name("", listed, &replica->arena);
    if (!source)
        return FAIL_MEMORY(error);
    if (replica_find(replica->chosen, source))
        return true;
    const struct replica_table *earlier = replica_find(known, source);
    struct replica_table table = {.source = source, .sql_name = listed->sql_name};
    if (earlier) {
        table = *earlier;
    } else {
        table.sink = replica_relation_name(REPLICA_SINK_PREFIX, listed, &replica->arena);
        table.target_name =
            replica->is_sqlite ? name_for_sqlite(replica, listed, known) : listed->sql_name;
    }
    table.oid = listed->oid;
    return add_table(&replica->chosen, table, &replica->arena, error);
}

static bool choose_wanted(struct replica *replica, struct postgres *source,
                          struct replica_tables known, struct error *error)
{
    for (size_t i = 0; i < replica->wanted.count; i++) {
        struct listed_table listed;
        TRY(catalog_find_table(source, replica->wanted.names[i], &replica->arena, &listed, error));
        if (listed.is_unlogged) {
            error_set(error, ERROR_DATA, "%s: %s is unlogged, so its changes cannot be followed",
                      source->name, listed.sql_name);
            return FAIL_HINT(error, "leave it out, or run: ALTER TABLE %s SET LOGGED;",
                             listed.sql_name);
        }
        TRY(choose_one(replica, &listed, known, error));
    }
    return true;
}

static bool choose_all(struct replica *replica, struct postgres *source, struct table_list all,
                       struct replica_tables known, struct error *error)
{
    for (size_t i = 0; i < all.count; i++) {
        const char *name = all.tables[i].sql_name;
        if (all.tables[i].is_unlogged)
            replica_note(replica, true,
                         path_of("to have it copied, run: ALTER TABLE %s SET LOGGED;", name).text,
                         "not copied: %s, which is unlogged", name);
        else
            TRY(choose_one(replica, &all.tables[i], known, error));
    }
    if (replica->chosen.count)
        return true;
    error_set(error, ERROR_DATA, "%s: there are no tables to copy", source->name);
    return FAIL_HINT(error, "check the database in the source's URL");
}

/* A slip in the URL must not pass for the removal of every table. */
static bool require_known_source(struct replica *replica, struct postgres *source,
                                 struct table_list all, struct replica_tables known,
                                 struct error *error)
{
    bool is_known = !known.count;
    for (size_t i = 0; !is_known && i < replica->chosen.count; i++)
        is_known = replica_find(known, replica->chosen.tables[i].source);
    for (size_t i = 0; !is_known && i < all.count; i++) {
        const char *name = replica_relation_name("", &all.tables[i], &replica->arena);
        if (!name)
            return FAIL_MEMORY(error);
        is_known = replica_find(known, name);
    }
    if (is_known)
        return true;
    error_set(error, ERROR_INVALID,
              "%s has none of the tables that the replica in the state directory copies",
              source->name);
    return FAIL_HINT(error, "check the source's URL; for a new replica, " OTHER_STATE_HINT);
}

bool replica_choose(struct replica *replica, struct postgres *source, struct replica_tables known,
                    struct error *error)
{
    struct table_list all;
    replica->chosen = (struct replica_tables){0};
    TRY(catalog_list_tables(source, &replica->arena, &all, error));
    TRY(replica->wanted.count ? choose_wanted(replica, source, known, error)
                              : choose_all(replica, source, all, known, error));
    return require_known_source(replica, source, all, known, error);
}

static bool is_spelled(const char *whole, const char *spelling)
{
    const char *dot = strchr(whole, '.');
    return strcmp(whole, spelling) == 0 || (dot && strcmp(dot + 1, spelling) == 0);
}

bool replica_choose_known(struct replica *replica, struct replica_tables known)
{
    struct name_list wanted = replica->wanted;
    bool is_same = known.count && (!wanted.count || wanted.count == known.count);
    for (size_t k = 0; is_same && wanted.count && k < known.count; k++) {
        is_same = false;
        for (size_t w = 0; !is_same && w < wanted.count; w++)
            is_same = is_spelled(known.tables[k].sql_name, wanted.names[w]) ||
                      is_spelled(known.tables[k].source, wanted.names[w]);
    }
    replica->chosen = is_same ? known : (struct replica_tables){0};
    return is_same;
}
