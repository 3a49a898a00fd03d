#include "connector/postgres/source/remote.h"

#include "connector/postgres/source/wire.h"

#include <inttypes.h>
#include <stdio.h>

/* The tables are sorted by oid. Gives where this one is, or would go. */
static size_t place_of(const struct postgres_source *source, uint32_t oid, bool *is_there)
{
    const struct remote_table *remotes = BUFFER_ITEMS(&source->remotes, struct remote_table);
    size_t count = BUFFER_COUNT(&source->remotes, struct remote_table);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (remotes[middle].oid < oid)
            low = middle + 1;
        else
            high = middle;
    }
    *is_there = low < count && remotes[low].oid == oid;
    return low;
}

void remote_forget_all(struct postgres_source *source)
{
    for (size_t i = 0; i < BUFFER_COUNT(&source->remotes, struct remote_table); i++)
        arena_free(&BUFFER_ITEMS(&source->remotes, struct remote_table)[i].memory);
    buffer_clear(&source->remotes);
}

bool remote_describe(struct postgres_source *source, struct reader *message, struct error *error)
{
    uint32_t oid = wire_u32(message);
    bool is_there;
    size_t place = place_of(source, oid, &is_there);
    if (!is_there && !buffer_reserve(&source->remotes, sizeof(struct remote_table)))
        return FAIL_MEMORY(error);
    struct remote_table *remote = &BUFFER_ITEMS(&source->remotes, struct remote_table)[place];
    if (is_there) {
        arena_free(&remote->memory);
    } else {
        memmove(remote + 1, remote, source->remotes.size - place * sizeof *remote);
        source->remotes.size += sizeof *remote;
    }
    *remote = (struct remote_table){.oid = oid};
    wire_string(message), wire_string(message), reader_byte(message);
    size_t count = remote->shape.column_count = wire_u16(message);
    remote->shape.columns = ARENA_NEW(&remote->memory, struct shape_column, count);
    remote->identities = ARENA_NEW(&remote->memory, struct column_identity, count);
    remote->old_cells = ARENA_NEW(&remote->memory, struct cell, count);
    remote->cells = ARENA_NEW(&remote->memory, struct cell, count);
    bool ok = remote->shape.columns && remote->identities && remote->old_cells && remote->cells;
    for (size_t c = 0; ok && c < count; c++) {
        reader_byte(message);
        ok = (remote->shape.columns[c].name =
                  arena_copy(&remote->memory, slice_of(wire_string(message))));
        remote->identities[c].type = wire_u32(message);
        remote->identities[c].modifier = (int32_t)wire_u32(message);
    }
    return ok || FAIL_MEMORY(error);
}

/* Binding */

/* The oids of the partitioned tables above one, each between spaces. */
static const char *fetch_ancestors(struct postgres_source *source, struct remote_table *remote,
                                   struct error *error)
{
    if (!stream_await_visible(source, error))
        return NULL;
    return postgres_value(&source->control,
                          "SELECT ' ' || string_agg(relid::oid::text, ' ') || ' '"
                          " FROM pg_partition_ancestors($1::oid)",
                          PARAMETERS(number_text_of(remote->oid).text), &remote->memory, error);
}

static bool may_feed(const struct source_table *table, uint32_t oid, const char *ancestors)
{
    char listed[16];
    (void)snprintf(listed, sizeof listed, " %" PRIu32 " ", table->found_oid);
    return table->found_oid == oid || strstr(ancestors, listed);
}

static bool find_bindings(struct postgres_source *source, struct remote_table *remote,
                          struct error *error)
{
    const char *ancestors = fetch_ancestors(source, remote, error);
    TRY(ancestors);
    for (size_t i = 0; i < source->config.table_count; i++) {
        struct source_table *table = &source->tables[i];
        if (!may_feed(table, remote->oid, ancestors) &&
            !server_table_leaf(&table->position.table, remote->oid))
            continue;
        remote->bindings = arena_extend(&remote->memory, remote->bindings, remote->binding_count,
                                        sizeof *remote->bindings);
        if (!remote->bindings)
            return FAIL_MEMORY(error);
        remote->bindings[remote->binding_count++] = (struct binding){.table = table};
    }
    return remote->bindings || (remote->bindings = ARENA_NEW(&remote->memory, struct binding, 1)) ||
           FAIL_MEMORY(error);
}

/* Gives the first column that the message does not have as it should, or NO_COLUMN. A column that
 * was added after the load is missing from the changes before that. */
static size_t find_places(const struct remote_table *remote, struct binding *binding)
{
    const struct server_table *known = &binding->table->position.table;
    for (size_t c = 0; c < known->shape.column_count; c++) {
        size_t place = binding->places[c] =
            row_shape_find(&remote->shape, known->shape.columns[c].name);
        if (place == NO_COLUMN
                ? c < known->loaded_columns
                : remote->identities[place].type != known->identities[c].type ||
                      remote->identities[place].modifier != known->identities[c].modifier)
            return c;
    }
    return NO_COLUMN;
}

/* The server describes a table again after any change to it, so that is the time to check. */
static bool bind_columns(struct postgres_source *source, struct remote_table *remote,
                         struct binding *binding, struct error *error)
{
    struct source_table *table = binding->table;
    const struct server_table *known = &table->position.table;
    if (binding->places && binding->version == table->version)
        return true;
    TRY(stream_await_visible(source, error) && schema_check(source, table, error));
    if (table->trouble) {
        *error = *table->trouble;
        return false;
    }
    if (!(binding->places = ARENA_NEW(&remote->memory, size_t, known->shape.column_count)))
        return FAIL_MEMORY(error);
    binding->version = table->version;
    binding->leaf = server_table_leaf(known, remote->oid);
    size_t misfit = find_places(remote, binding);
    return misfit == NO_COLUMN || schema_fail(table, error, "column \"%s\" was changed",
                                              known->shape.columns[misfit].name);
}

bool remote_prepare(struct postgres_source *source, struct remote_table *remote,
                    struct binding *binding, bool *is_wanted, struct error *error)
{
    const struct source_table *table = binding->table;
    *is_wanted = source_phase(source, table) != PHASE_WAITING &&
                 source->transaction.lsn >= table->position.start_lsn;
    TRY(!*is_wanted || bind_columns(source, remote, binding, error));
    *is_wanted = *is_wanted && binding->leaf;
    return true;
}

struct remote_table *remote_find(struct postgres_source *source, uint32_t oid, struct error *error)
{
    bool is_there;
    size_t place = place_of(source, oid, &is_there);
    if (!is_there) {
        stream_fail_garbled(source, error);
        return NULL;
    }
    struct remote_table *remote = &BUFFER_ITEMS(&source->remotes, struct remote_table)[place];
    return remote->bindings || find_bindings(source, remote, error) ? remote : NULL;
}
