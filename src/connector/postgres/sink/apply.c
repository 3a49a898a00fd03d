/* The net effect of many changes can break a constraint that none of them broke: a unique index is
 * checked row by row, and a foreign key's action may meet a value that has been used again. Each of
 * these ways is tried if the one before is refused:
 *
 *   1. all changes in one statement
 *   2. the same, with deletes and inserts for updates where nothing points at the rows
 *   3. halves, cut between transactions; then pieces of one transaction
 *   4. all that again, with the foreign keys between copies dropped until the commit */
#include "connector/postgres/sink/apply.h"

#include "connector/postgres/sink/foreign_keys.h"
#include "connector/postgres/sink/net_sql.h"

/* How far to look for the end of a source statement whose rows need each other. */
#define GROWN_PIECE_CHANGES 32
#define GROWN_PIECE_BYTES MIB

struct applier {
    struct session *session;
    struct arena memory; /* of one statement's nets */
    bool is_replacing;
    bool may_set_aside; /* so a hopeless search can be given up */
};

static struct net *net_of(struct applier *applier, struct buffer *nets,
                          const struct destination *destination, struct error *error)
{
    size_t count = BUFFER_COUNT(nets, struct net);
    for (size_t i = count; i--;) {
        if (BUFFER_ITEMS(nets, struct net)[i].destination == destination)
            return &BUFFER_ITEMS(nets, struct net)[i];
    }
    struct net net;
    if (!net_start(&net, destination, &applier->memory, error))
        return NULL;
    buffer_append(nets, &net, sizeof net);
    return buffer_check(nets, error) ? &BUFFER_ITEMS(nets, struct net)[count] : NULL;
}

static bool put_net(const struct applier *applier, struct net *net, struct statement *statement,
                    struct error *error)
{
    const struct destination *table = net->destination;
    if (!table->key_count)
        return net_sql_put_keyless(applier->session, net, statement, error);
    net_finish(net);
    bool is_replacing = applier->is_replacing && table->has_other_unique && !table->is_referenced;
    return net_sql_put_keyed(applier->session, net, is_replacing, statement, error);
}

static bool apply_at_once(struct applier *applier, const struct change *changes, size_t count,
                          struct error *error)
{
    arena_reset(&applier->memory);
    arena_reset(&applier->session->scratch);
    struct buffer nets = {0};
    struct statement statement = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct net *net = net_of(applier, &nets, changes[i].destination, error);
        ok = net && net_add(net, &changes[i].event, error);
    }
    for (size_t i = 0; ok && i < BUFFER_COUNT(&nets, struct net); i++)
        ok = put_net(applier, &BUFFER_ITEMS(&nets, struct net)[i], &statement, error);
    ok = ok && statement_run(applier->session, &statement, error);
    statement_free(&statement);
    buffer_free(&nets);
    return ok;
}

/* Whether other cuts between the changes might avoid the error. */
static bool is_conflict(const struct session *session, const struct error *error)
{
    return error->kind == ERROR_DATA &&
           (session_failed_with(session, "23") || session_failed_with(session, "54"));
}

/* A conflict is undone, and stays in the error. */
static bool try_at_once(struct applier *applier, const struct change *changes, size_t count,
                        bool *is_applied, struct error *error)
{
    struct session *session = applier->session;
    TRY(session_run(session, "SAVEPOINT piece", NULL, error));
    if ((*is_applied = apply_at_once(applier, changes, count, error)))
        return session_run(session, "RELEASE piece", NULL, error);
    return is_conflict(session, error) &&
           session_run(session, "ROLLBACK TO piece; RELEASE piece", NULL, error);
}

/* Applies some of the first changes, and gives their number. A unique index wants fewer, and a
 * foreign key may want more. */
static bool apply_piece(struct applier *applier, const struct change *changes, size_t count,
                        size_t *size, struct error *error)
{
    bool is_applied = false;
    for (*size = MIN(*size, count); *size; *size /= 2) {
        TRY(try_at_once(applier, changes, *size, &is_applied, error));
        if (is_applied)
            return true;
    }
    size_t bytes = changes[0].event.body.size;
    for (*size = 2; *size < MIN(count, GROWN_PIECE_CHANGES) && bytes < GROWN_PIECE_BYTES; ++*size) {
        bytes += changes[*size - 1].event.body.size;
        TRY(try_at_once(applier, changes, *size, &is_applied, error));
        if (is_applied)
            return true;
    }
    *size = count;
    return try_at_once(applier, changes, count, &is_applied, error) && is_applied;
}

static bool apply_in_pieces(struct applier *applier, const struct change *changes, size_t count,
                            struct error *error)
{
    for (size_t done = 0, size = count / 2; done < count; done += size, size *= 2)
        TRY(apply_piece(applier, changes + done, count - done, &size, error));
    return true;
}

/* The number of changes up to the transaction's end that is nearest to the middle, or 0. An
 * unfinished transaction is the likely culprit, so it is cut off first. */
static size_t find_cut(const struct change *changes, size_t count)
{
    size_t before = changes[count - 1].ends_transaction ? count / 2 : count - 1;
    for (size_t after = before + 1; before || after < count; after++) {
        if (before && changes[--before].ends_transaction)
            return before + 1;
        if (after < count && changes[after - 1].ends_transaction)
            return after;
    }
    return 0;
}

static bool is_duplicate(const struct session *session)
{
    return session_failed_with(session, "23505") || session_failed_with(session, "23P01");
}

static bool apply_in_halves(struct applier *applier, const struct change *changes, size_t count,
                            struct error *error)
{
    bool is_applied;
    TRY(try_at_once(applier, changes, count, &is_applied, error));
    if (!is_applied && !applier->is_replacing && is_duplicate(applier->session)) {
        applier->is_replacing = true;
        TRY(try_at_once(applier, changes, count, &is_applied, error));
    }
    if (is_applied)
        return true;
    size_t cut = find_cut(changes, count);
    if (cut)
        return apply_in_halves(applier, changes, cut, error) &&
               apply_in_halves(applier, changes + cut, count - cut, error);
    /* What a foreign key misses in an unfinished transaction is in a later chunk. */
    bool is_hopeless = !changes[count - 1].ends_transaction && !is_duplicate(applier->session);
    return !(is_hopeless && applier->may_set_aside) &&
           apply_in_pieces(applier, changes, count, error);
}

/* Gives each copy among the changes once. */
static bool list_copies(const struct change *changes, size_t count, struct buffer *copies,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        bool is_listed = !changes[i].destination->is_copy;
        for (size_t c = 0; !is_listed && c < BUFFER_COUNT(copies, void *); c++)
            is_listed = BUFFER_ITEMS(copies, struct destination *)[c] == changes[i].destination;
        if (!is_listed)
            buffer_put_pointer(copies, changes[i].destination);
    }
    return buffer_check(copies, error);
}

static bool set_aside(struct session *session, const struct buffer *copies, struct arena *arena,
                      bool *has_set_aside, struct error *error)
{
    struct destination **tables = BUFFER_ITEMS(copies, struct destination *);
    for (size_t c = 0; c < BUFFER_COUNT(copies, void *); c++)
        TRY(foreign_keys_set_aside(session, tables[c]->full, has_set_aside, error));
    for (size_t c = 0; c < BUFFER_COUNT(copies, void *); c++)
        TRY(destination_refresh(session, tables[c], arena, error));
    return true;
}

/* A replica too would be stopped by NOT NULL or a check. */
static bool is_between_rows(const struct session *session, const struct error *error)
{
    return is_conflict(session, error) && !session_failed_with(session, "23502") &&
           !session_failed_with(session, "23514");
}

/* Deferred checks are made at the end, while setting the foreign keys aside can still help. */
static bool apply_linked(struct applier *applier, const struct change *changes, size_t count,
                         const struct buffer *copies, struct arena *arena, bool *has_set_aside,
                         struct error *error)
{
    struct session *session = applier->session;
    TRY(session_run(session, "SAVEPOINT chunk", NULL, error));
    applier->may_set_aside = true;
    if (apply_in_halves(applier, changes, count, error) &&
        session_run(session,
                    "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE chunk",
                    NULL, error))
        return true;
    TRY(is_between_rows(session, error) &&
        session_run(session, "ROLLBACK TO chunk; RELEASE chunk", NULL, error) &&
        set_aside(session, copies, arena, has_set_aside, error));
    applier->may_set_aside = false;
    return apply_in_halves(applier, changes, count, error) ||
           (is_between_rows(session, error) && session_hint_at_replica(session, error));
}

bool apply_changes(struct session *session, const struct change *changes, size_t count,
                   struct arena *destinations, bool *has_set_aside, struct error *error)
{
    const struct destination *first = changes[0].destination;
    struct applier applier = {.session = session};
    struct buffer copies = {0};
    bool ok = session_act_for(session, first->is_copy, error) &&
              (!first->is_linked || list_copies(changes, count, &copies, error));
    if (ok && copies.size)
        ok = apply_linked(&applier, changes, count, &copies, destinations, has_set_aside, error);
    else if (ok && (first->is_linked || first->has_other_unique))
        ok = apply_in_halves(&applier, changes, count, error);
    else if (ok)
        ok = apply_at_once(&applier, changes, count, error);
    buffer_free(&copies);
    arena_free(&applier.memory);
    return ok;
}
