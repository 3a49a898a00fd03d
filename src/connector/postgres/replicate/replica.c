#include "connector/postgres/replicate/replica.h"

#include "base/clock.h"
#include "format/bytes.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define SQLITE_SCHEME "sqlite:"

static bool read_sqlite_path(struct replica *replica, const char *path, struct error *error)
{
    bool has_slashes = slice_starts_with(slice_of(path), slice_of("//"));
    if (!*path || (has_slashes && path[2] != '/')) {
        error_set(error, ERROR_INVALID, "the target does not name a SQLite file");
        return FAIL_HINT(error, "write sqlite:copy.db, or sqlite:/srv/copy.db");
    }
    replica->target = path_resolve(&replica->arena, NULL, has_slashes ? path + 2 : path, error);
    return replica->target != NULL;
}

bool replica_init(struct replica *replica, const char *source_url, const char *target_url,
                  struct error *error)
{
    *replica = (struct replica){
        .is_sqlite = slice_starts_with(slice_of(target_url), slice_of(SQLITE_SCHEME))};
    TRY(postgres_check_url(source_url, error) || FAIL_AT(error, "the source"));
    TRY((replica->source_url = arena_copy(&replica->arena, slice_of(source_url))) ||
        FAIL_MEMORY(error));
    if (replica->is_sqlite)
        return read_sqlite_path(replica, target_url + strlen(SQLITE_SCHEME), error);
    if (!postgres_check_url(target_url, error)) {
        struct error invalid = *error;
        error_set_hint(error, "%s; or write sqlite:PATH", invalid.hint);
        return FAIL_AT(error, "the target");
    }
    return (replica->target = arena_copy(&replica->arena, slice_of(target_url))) ||
           FAIL_MEMORY(error);
}

void replica_free(struct replica *replica)
{
    arena_free(&replica->arena);
}

static bool want_one(struct replica *replica, struct slice name, struct error *error)
{
    name = text_trim_blanks(name);
    if (!name.size) {
        error_set(error, ERROR_INVALID, "the list of tables has an empty name");
        return FAIL_HINT(error, "write it like orders,sales.accounts");
    }
    struct name_list *list = &replica->wanted;
    char *copy = arena_copy(&replica->arena, name);
    char **names = arena_extend(&replica->arena, list->names, list->count, sizeof copy);
    if (!copy || !names)
        return FAIL_MEMORY(error);
    list->names = names;
    list->names[list->count++] = copy;
    return true;
}

bool replica_want(struct replica *replica, const char *names, struct error *error)
{
    bool is_quoted = false;
    for (const char *next = names;; next++) {
        is_quoted ^= *next == '"';
        if (*next && (*next != ',' || is_quoted))
            continue;
        TRY(want_one(replica, (struct slice){names, (size_t)(next - names)}, error));
        if (!*next)
            return true;
        names = next + 1;
    }
}

bool replica_connect(const char *url, struct postgres *postgres, struct error *error)
{
    return postgres_connect(postgres, &(struct postgres_config){.url = url}, error);
}

/* Two addresses can lead to one database, and a restored backup shares all its ids with the
 * original. But only sessions of one database contend for an advisory lock. */
static bool share_locks(struct postgres *source, struct postgres *target, bool *do_share,
                        struct error *error)
{
    uint64_t number;
    char key[24];
    TRY(clock_random(&number, error));
    (void)snprintf(key, sizeof key, "%" PRIu64, number >> 1);
    TRY(postgres_run(source, "BEGIN", NULL, error) &&
        postgres_run(source, "SELECT pg_advisory_xact_lock($1::bigint)", PARAMETERS(key), error));
    PGresult *result = postgres_query(target, "SELECT pg_try_advisory_xact_lock($1::bigint)",
                                      PARAMETERS(key), error);
    bool ok = result != NULL;
    *do_share = ok && !postgres_is_true(result, 0, 0);
    PQclear(result);
    return postgres_run(source, "ROLLBACK", NULL, error) && ok;
}

bool replica_check_target(const struct replica *replica, struct postgres *source,
                          struct error *error)
{
    if (replica->is_sqlite)
        return true;
    struct postgres target = {0};
    bool is_same = false;
    bool ok = replica_connect(replica->target, &target, error) &&
              share_locks(source, &target, &is_same, error);
    postgres_close(&target);
    if (!ok || !is_same)
        return ok;
    error_set(error, ERROR_INVALID, "the target is the same database as the source, %s",
              source->name);
    return FAIL_HINT(error, "create another database for the copy; it may be on the same server");
}

void replica_note(const struct replica *replica, bool is_warning, const char *hint,
                  const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof message, format, arguments) >= 0 && replica->log)
        replica->log(replica->log_context, is_warning, message, hint);
    va_end(arguments);
}

const char *replica_oids(struct replica *replica)
{
    struct buffer text = {0};
    buffer_put_byte(&text, '{');
    for (size_t i = 0; i < replica->chosen.count; i++)
        buffer_printf(&text, "%s%s", i ? "," : "", replica->chosen.tables[i].oid);
    buffer_put_byte(&text, '}');
    const char *oids = text.failed ? NULL : arena_copy(&replica->arena, buffer_slice(&text));
    buffer_free(&text);
    return oids;
}
