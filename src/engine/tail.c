/* A cursor is its version, the table's stamp, the position, the entries after that, and a check of
 * those three. They are in hex, and joined by "-". */
#include "engine/tail.h"

#include "base/clock.h"
#include "base/versions.h"
#include "engine/definition.h"
#include "engine/fill_progress.h"
#include "engine/observer.h"
#include "engine/origin.h"
#include "format/output.h"
#include "sql/suggest.h"
#include "store/log.h"
#include "table/follower.h"
#include "value/batch.h"
#include "value/jsonb.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* It looks often while changes come, and less often once they have stopped for a while. */
#define BUSY_POLL_MS 2
#define IDLE_POLL_MS 20
#define IDLE_AFTER_MS 1000
#define START_PATIENCE_MS 60000

struct tail {
    struct observer *observer;
    const struct relation *relation;
    uint64_t identity;
    struct origin origin;
    bool once, misses_start;
    struct layout layout;
    struct path folder;
    struct follower follower;
    int64_t last_entry_ms, last_check_ms;

    struct arena arena, scratch;
    struct value *row;
    struct value **columns;
    struct buffer line;
    char cursor[80];
};

static void format_cursor(struct tail *tail, uint64_t stamp, struct log_cursor cursor)
{
    uint64_t parts[] = {stamp, cursor.position, cursor.entries};
    uint64_t check = hash_bytes((struct slice){(const char *)parts, sizeof parts}) & 0xffff;
    snprintf(tail->cursor, sizeof tail->cursor, "%x-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64,
             VERSION_OF_CURSOR, parts[0], parts[1], parts[2], check);
}

const char *tail_cursor(struct tail *tail)
{
    format_cursor(tail, origin_stamp(&tail->origin, tail->identity), tail->follower.cursor);
    return tail->cursor;
}

static bool fail_restart(struct error *error)
{
    return FAIL_HINT(error,
                     "read the table again with `pawl query`, or start over with --from-start");
}

/* A power cut can lose the notice of how far the changelog is synced. A cursor then proves it. */
static bool raise_limit(struct tail *tail, uint64_t reach, struct error *error)
{
    uint64_t *limit = &tail->follower.place.limit;
    if (reach <= *limit)
        return true;
    struct log_reader log;
    bool ok = log_reader_open(&log, tail->folder.text, *limit, *limit, error);
    while (ok && !log.at_end && log.position < reach)
        ok = log_reader_next(&log, error);
    *limit = ok ? log.position : *limit;
    log_reader_close(&log);
    return ok;
}

static bool read_cursor(struct tail *tail, const char *text, struct error *error)
{
    uint64_t parts[4] = {0};
    const char *at = text;
    for (size_t i = 0; i < COUNT_OF(parts) && *at; i++) {
        char *end;
        parts[i] = strtoull(at, &end, 16);
        at = *end ? end + 1 : end;
    }
    TRY(!parts[0] || !parts[1] || text[1] != '-' ||
        version_check(parts[0], VERSION_OF_CURSOR, ERROR_INVALID, error, "the cursor"));
    tail->follower.cursor = (struct log_cursor){parts[2], parts[3]};
    format_cursor(tail, parts[1], tail->follower.cursor);
    if (strcmp(tail->cursor, text) != 0) {
        error_set(error, ERROR_INVALID, "\"%s\" is not a cursor", excerpt_of(slice_of(text)).text);
        return FAIL_HINT(error, "give the \"cursor\" of an entry, whole");
    }
    uint64_t reach = parts[2] + (parts[3] > 0);
    uint64_t shared_end;
    if (!origin_knows(&tail->origin, tail->identity, parts[1], &shared_end))
        error_set(error, ERROR_DATA,
                  "the cursor is from another table, or from before \"%s\" was rebuilt",
                  tail->relation->name);
    else if (reach > shared_end)
        error_set(error, ERROR_DATA,
                  "the cursor is from after the backup from which \"%s\" was restored",
                  tail->relation->name);
    else if (!raise_limit(tail, reach, error))
        return false;
    else if (reach > tail->follower.place.limit)
        error_set(error, ERROR_DATA, "the cursor is ahead of the changelog of \"%s\"",
                  tail->relation->name);
    else
        return true;
    return fail_restart(error);
}

static bool check_retention(const struct tail *tail, struct error *error)
{
    uint64_t start;
    TRY(log_find_start(tail->folder.text, &start, error));
    if (start <= tail->follower.cursor.position)
        return true;
    error_set(error, ERROR_DATA,
              "retention has removed changes of \"%s\" that come after the cursor",
              tail->relation->name);
    return FAIL_HINT(error,
                     "read the table again with `pawl query`, and raise its changelog_retention");
}

static bool check_origin(const struct tail *tail, const struct record *record, struct error *error)
{
    struct origin now;
    bool ok = origin_read(tail->observer->directory, record, &now, error);
    origin_free(&now);
    if (!ok || (now.salt == tail->origin.salt && now.is_backup == tail->origin.is_backup))
        return ok;
    error_set(error, ERROR_DATA, "\"%s\" has been restored from a backup", tail->relation->name);
    return FAIL_HINT(error, "go on with --after and the last cursor");
}

static bool check_identity(struct tail *tail, struct error *error)
{
    struct buffer bytes = {0};
    struct record record;
    bool ok = directory_read_record(tail->observer->directory, &bytes, &record, error);
    bool exists = false;
    for (size_t i = 0; ok && i < record.relation_count; i++)
        exists |= record.relations[i].identity == tail->identity;
    ok = ok && (!exists || check_origin(tail, &record, error));
    record_free(&record);
    buffer_free(&bytes);
    tail->last_check_ms = clock_steady_ms();
    if (!ok || exists)
        return ok;
    error_set(error, ERROR_DATA, "\"%s\" has been rebuilt or removed", tail->relation->name);
    return fail_restart(error);
}

static bool find_table(struct tail *tail, const struct record *record, const char *name,
                       struct error *error)
{
    if (record_has_cluster(record)) {
        error_set(error, ERROR_INVALID,
                  "tail is not supported in a cluster, which keeps no changelogs");
        return FAIL_HINT(error, "insert the table into a Kafka sink, and read its topic");
    }
    tail->relation = relation_named(tail->observer->plan, name);
    if (!tail->relation || !relation_is_stored(tail->relation)) {
        error_set(error, ERROR_INVALID,
                  tail->relation ? "\"%s\" is not stored, so it has no changelog"
                                 : "there is no table \"%s\"",
                  excerpt_of(slice_of(name)).text);
        error_set_hint(error, "`pawl status` lists the stored tables and materialized views");
        return suggest_relation(tail->observer->plan, name, error);
    }
    const struct relation_record *table = &record->relations[tail->relation->index];
    /* Without `once`, it waits: the changelog shows nothing until the table is filled. */
    TRY(!tail->once || !table->fill.is_unfilled || fill_check_full(table, error));
    tail->identity = table->identity;
    tail->folder = directory_table_folder(tail->observer->directory, table);
    tail->follower.place =
        (struct changelog_place){.folder = tail->folder.text,
                                 .layout = &tail->layout,
                                 .limit = MIN(table->progress.log_end, table->shown_end)};

    size_t width = tail->relation->schema.count;
    tail->row = ARENA_NEW(&tail->arena, struct value, width);
    tail->columns = ARENA_NEW(&tail->arena, struct value *, width);
    if (!tail->row || !tail->columns)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < width; c++)
        tail->columns[c] = &tail->row[c];
    return layout_of_relation(tail->relation, &tail->arena, &tail->layout, error);
}

static bool find_place(struct tail *tail, const struct tail_request *request, struct error *error)
{
    struct follower *follower = &tail->follower;
    TRY(log_check_begun(tail->folder.text, error) &&
        log_find_synced(tail->folder.text, &follower->place.limit, error));
    if (request->after)
        return read_cursor(tail, request->after, error) && check_retention(tail, error);
    follower->cursor.position = follower->place.limit;
    TRY(!request->from_start ||
        log_find_start(tail->folder.text, &follower->cursor.position, error));
    tail->misses_start = request->from_start && follower->cursor.position > 0;
    return true;
}

/* A pipeline's first run takes a moment to write its record. */
static struct observer *observe(const char *directory, struct error *error)
{
    struct observer *observer;
    int64_t deadline_ms = clock_steady_ms() + START_PATIENCE_MS;
    while (!(observer = stopped_observer_open(directory, LOOK_AT_RECORD, error)) &&
           error->kind == ERROR_BUSY && clock_steady_ms() < deadline_ms)
        clock_sleep_ms(IDLE_POLL_MS);
    return observer;
}

struct tail *tail_open(const struct tail_request *request, struct error *error)
{
    struct tail *tail = calloc(1, sizeof *tail);
    if (!tail)
        return FAIL_MEMORY_NULL(error);
    tail->once = request->once;
    struct observation seen = {0};
    bool ok =
        (tail->observer = observe(request->directory, error)) &&
        tail->observer->look(tail->observer, (struct look){.kind = LOOK_AT_RECORD}, &seen, error) &&
        origin_read(tail->observer->directory, &seen.committed, &tail->origin, error) &&
        find_table(tail, &seen.committed, request->table, error) &&
        find_place(tail, request, error);
    observation_free(&seen);
    if (!ok)
        tail_close(tail);
    return ok ? tail : NULL;
}

void tail_close(struct tail *tail)
{
    if (!tail)
        return;
    follower_close(&tail->follower);
    stopped_observer_close(tail->observer);
    origin_free(&tail->origin);
    buffer_free(&tail->line);
    arena_free(&tail->scratch);
    arena_free(&tail->arena);
    free(tail);
}

struct schema tail_schema(const struct tail *tail)
{
    return tail->layout.schema;
}

bool tail_misses_start(const struct tail *tail)
{
    return tail->misses_start;
}

static bool write_line(struct tail *tail, const struct log_entry *entry, struct error *error)
{
    struct buffer *line = &tail->line;
    arena_reset(&tail->scratch);
    TRY(layout_read_row(&tail->layout, entry->key, entry->image, &tail->scratch, tail->columns, 0,
                        error));
    buffer_clear(line);
    buffer_printf(line, "{\"op\":\"%s\",\"partition\":", entry->operation);
    json_quote(slice_of(entry->partition), line);
    buffer_printf(
        line, ",\"bucket\":%zu,\"offset\":%" PRIu64 ",\"cursor\":\"%s\",\"undo\":%s,\"row\":",
        entry->bucket, entry->offset, tail_cursor(tail), entry->is_undo ? "true" : "false");
    output_json_row(tail->layout.schema, tail->row, line);
    TRY(buffer_check(line, error));
    line->size--;
    buffer_put_string(line, "}\n");
    return buffer_string(line) || FAIL_MEMORY(error);
}

/* Files that vanish under a reader look like damage, but have one of two ordinary causes. */
static bool explain(struct tail *tail, struct error *error)
{
    struct error cause;
    if (!check_identity(tail, &cause) || !check_retention(tail, &cause))
        *error = cause;
    return false;
}

static bool wait_for_more(struct tail *tail, int64_t deadline_ms, bool *has_more,
                          struct error *error)
{
    uint64_t *limit = &tail->follower.place.limit;
    for (uint64_t before = *limit;;) {
        TRY(log_find_synced(tail->folder.text, limit, error));
        int64_t now_ms = clock_steady_ms();
        *has_more = *limit > before;
        if (*has_more)
            tail->last_entry_ms = now_ms;
        /* A state directory that was made anew may have another table in the same folder. */
        TRY(now_ms - tail->last_check_ms < IDLE_AFTER_MS || check_identity(tail, error));
        if (*has_more || now_ms >= deadline_ms)
            return true;
        int64_t pause_ms =
            now_ms - tail->last_entry_ms < IDLE_AFTER_MS ? BUSY_POLL_MS : IDLE_POLL_MS;
        clock_sleep_ms(MIN(pause_ms, deadline_ms - now_ms));
    }
}

bool tail_next(struct tail *tail, int64_t deadline_ms, const char **line, struct error *error)
{
    *line = NULL;
    for (bool has_more = true; has_more;) {
        struct log_entry entry;
        TRY(follower_next(&tail->follower, &entry, error) || explain(tail, error));
        if (entry.operation) {
            TRY(write_line(tail, &entry, error));
            *line = tail->line.data;
        }
        if (entry.operation || tail->once)
            break;
        TRY(wait_for_more(tail, deadline_ms, &has_more, error));
    }
    return true;
}
