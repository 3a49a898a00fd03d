/* The target for PostgreSQL's replication stream. An input is messages, each sized. They go to a
 * source of two loaded tables: oid 1 has a key, and oid 2 has none. */
#include "connector/postgres/source/remote.h"
#include "fuzz.h"

#include <stdlib.h>

#define TABLES 2
#define COLUMNS 3
#define TEXT_OID 25

/* The linker puts these in place of the three questions that decoding asks of the server. */
/* NOLINTBEGIN(readability-identifier-naming) */
__typeof__(stream_await_visible) __wrap_stream_await_visible;
__typeof__(schema_check) __wrap_schema_check;
__typeof__(postgres_value) __wrap_postgres_value;
/* NOLINTEND(readability-identifier-naming) */

bool __wrap_stream_await_visible(struct postgres_source *source, struct error *error)
{
    (void)source, (void)error;
    return true;
}

bool __wrap_schema_check(struct postgres_source *source, struct source_table *table,
                         struct error *error)
{
    (void)source, (void)table, (void)error;
    return true;
}

const char *__wrap_postgres_value(struct postgres *postgres, const char *sql,
                                  const char *const *parameters, struct arena *arena,
                                  struct error *error)
{
    (void)postgres, (void)sql, (void)parameters, (void)arena, (void)error;
    return "";
}

/* The last column was added after the load. */
static void make_table(struct source_table *table, uint32_t oid)
{
    static const struct relation relation = {.name = "t", .place = "here"};
    static struct shape_column columns[COLUMNS] = {
        {.name = "a", .type = "text"},
        {.name = "b", .type = "text"},
        {.name = "c", .type = "text", .fill = {CELL_TEXT, {"old", 3}}}};
    static struct column_identity identities[COLUMNS] = {
        {1, TEXT_OID, 0, 1}, {2, TEXT_OID, 0, 1}, {3, TEXT_OID, 0, 0}};
    static size_t key;
    *table = (struct source_table){.relation = &relation, .found_oid = oid};
    table->position.phase = PHASE_LIVE;
    struct server_table *known = &table->position.table;
    *known = (struct server_table){.oid = oid,
                                   .shape = {"t", true, columns, COLUMNS, &key, oid == 1},
                                   .identities = identities,
                                   .loaded_columns = COLUMNS - 1,
                                   .leaf_count = 1};
    known->leaves = ARENA_NEW(&known->memory, struct leaf, 1);
    known->leaves->oid = oid;
}

static struct postgres_source *make_source(const struct bell *bell)
{
    struct postgres_source *source = calloc(1, sizeof *source);
    CHECK(source);
    monitor_init(&source->monitor);
    source->config = (struct postgres_source_config){.table_count = TABLES, .bell = bell};
    source->tables = calloc(TABLES, sizeof *source->tables);
    CHECK(source->tables);
    for (uint32_t i = 0; i < TABLES; i++)
        make_table(&source->tables[i], i + 1);
    return source;
}

static void check_row(const struct row_shape *shape, struct slice row, bool may_be_unchanged)
{
    struct cell cells[COLUMNS];
    struct error error;
    check_done(cells_of_row(row, cells, COLUMNS, &error), &error);
    for (size_t c = 0; c < COLUMNS; c++)
        CHECK(cells[c].kind != CELL_UNCHANGED ||
              (may_be_unchanged && shape->key_count && !row_shape_has_in_key(shape, c)));
}

/* What format/event.h promises to mirrors and sinks. Returns the number of changes. */
static size_t check_events(struct postgres_source *source)
{
    size_t changes = 0;
    for (struct slice bytes; postgres_source_take(source, &bytes);) {
        struct reader events = reader_of(bytes);
        for (struct event event; event_read(&events, &event);) {
            if (event.kind < EVENT_INSERT || event.kind > EVENT_DELETE)
                continue;
            const struct row_shape *shape = &source->tables[event.table].position.table.shape;
            CHECK(event.kind != EVENT_INSERT || !event.before.size);
            if (event.before.size || event.kind == EVENT_DELETE ||
                (event.kind == EVENT_UPDATE && !shape->key_count))
                check_row(shape, event.before, false);
            if (event.kind != EVENT_DELETE)
                check_row(shape, event.body, event.kind == EVENT_UPDATE);
            changes++;
        }
        CHECK(reader_finished(&events));
    }
    return changes;
}

static bool run(struct slice input)
{
    struct bell bell;
    struct error error;
    check_done(bell_open(&bell, &error), &error);
    struct postgres_source *source = make_source(&bell);
    size_t changes = 0;
    bool ok = true;
    for (struct reader messages = reader_of(input); ok && reader_left(&messages);) {
        struct slice message = slice_alone(reader_sized(&messages));
        uint64_t lsn = source->position.lsn;
        ok = pgoutput_decode(source, message, &error) || check_refusal(&error);
        CHECK(source->position.lsn >= lsn);
        free((char *)message.data);
        changes += check_events(source);
    }
    if (ok)
        check_done(stream_flush(source, &error), &error);
    changes += check_events(source);
    remote_forget_all(source);
    postgres_source_close(source);
    bell_close(&bell);
    return ok && changes;
}

/* Seeds, as PostgreSQL's manual describes the messages. */

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define U32(low) "\0\0\0" low
#define U64(low) "\0\0\0\0" U32(low)
#define COLUMN(name) "\0" name "\0" U32("\31") U32("\0")
#define CELL(letter) "t" U32("\1") letter
#define ROW(a, b, c) "\0\3" a b c

static void make_seeds(struct buffer *seeds)
{
    static const struct slice opening[] = {
        BYTES("B" U64("\20") U64("\1") U32("\7")),
        BYTES("R" U32("\1") "s\0t\0d\0\3" COLUMN("a") COLUMN("b") COLUMN("c")),
        BYTES("R" U32("\2") "s\0u\0f\0\2" COLUMN("b") COLUMN("a")),
        BYTES("I" U32("\1") "N" ROW(CELL("1"), CELL("x"), "n")),
    };
    static const struct slice changes[] = {
        BYTES("U" U32("\1") "N" ROW(CELL("1"), "u", CELL("y"))),
        BYTES("U" U32("\1") "K" ROW(CELL("1"), "n", "n") "N" ROW(CELL("2"), "u", "n")),
        BYTES("U" U32("\2") "O\0\2" CELL("1") CELL("x") "N\0\2un"),
        BYTES("D" U32("\1") "K" ROW(CELL("1"), "n", "n")),
        BYTES("D" U32("\2") "O\0\2n" CELL("x")),
        BYTES("T" U32("\2") "\0" U32("\1") U32("\2")),
        BYTES("M\1" U64("\20") "\0" U32("\1") "0"),
    };
    static const struct slice commit = BYTES("C\0" U64("\20") U64("\30") U64("\1"));
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct buffer seed = {0};
        for (size_t j = 0; j < COUNT_OF(opening); j++)
            buffer_put_sized(&seed, opening[j]);
        buffer_put_sized(&seed, changes[i]);
        buffer_put_sized(&seed, commit);
        buffer_put_sized(seeds, buffer_slice(&seed));
        buffer_free(&seed);
    }
}

const struct fuzz_target pgoutput_target = {"pgoutput", run, make_seeds};
