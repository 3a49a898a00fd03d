#include "sql/parse.h"

#include "base/thread.h"
#include "sql/nesting.h"
#include "sql/plan.h"
#include "value/text.h"

#include <pg_query.h>
#include <signal.h>

/* libpg_query takes about 2 KiB of stack for each level, and a token can make several. */
#define PARSER_STACK_BYTES (32 * KIB * SQL_MAX_NESTING)

/* What libpg_query exports but does not declare. */
extern _Thread_local sig_atomic_t pg_query_initialized;
extern const struct keyword_list ScanKeywords;
extern const uint8_t ScanKeywordCategories[];
/* NOLINTBEGIN(readability-identifier-naming) */
void MemoryContextInit(void);
void SetDatabaseEncoding(int encoding);
int ScanKeywordLookup(const char *word, const struct keyword_list *keywords);
/* NOLINTEND(readability-identifier-naming) */
#define ENCODING_UTF8 6
#define KEYWORD_UNRESERVED 0

struct sql_text sql_text_of(const char *name, struct slice sql)
{
    struct slice mark = slice_of("\xef\xbb\xbf");
    if (slice_starts_with(sql, mark))
        sql = (struct slice){sql.data + mark.size, sql.size - mark.size};
    return (struct sql_text){.name = name, .sql = sql};
}

struct sql_position sql_text_position(struct sql_text *text, int location)
{
    size_t offset = MIN((size_t)MAX(location, 0), text->sql.size);
    struct sql_position at = text->last;
    if (at.line == 0 || at.offset > offset)
        at = (struct sql_position){.line = 1, .column = 1};
    for (; at.offset < offset; at.offset++) {
        char byte = text->sql.data[at.offset];
        at.line += byte == '\n';
        at.column = byte == '\n' ? 1 : at.column + !text_is_continuation(byte);
    }
    return text->last = at;
}

bool sql_text_place_error(struct sql_text *text, int location, struct error *error)
{
    struct sql_position at = sql_text_position(text, location);
    return FAIL_AT(error, "%s:%zu:%zu", text->name, at.line, at.column);
}

int sql_text_skip_blanks(const struct sql_text *text, int location)
{
    size_t at = (size_t)location;
    size_t open_comments = 0;
    while (at < text->sql.size) {
        struct slice rest = {text->sql.data + at, text->sql.size - at};
        if (slice_starts_with(rest, slice_of("/*"))) {
            open_comments++;
            at += 2;
        } else if (open_comments && slice_starts_with(rest, slice_of("*/"))) {
            open_comments--;
            at += 2;
        } else if (!open_comments && slice_starts_with(rest, slice_of("--"))) {
            const char *line_end = memchr(rest.data, '\n', rest.size);
            at += line_end ? (size_t)(line_end - rest.data) : rest.size;
        } else if (open_comments || strchr(" \t\r\n\f", rest.data[0])) {
            at++;
        } else {
            break;
        }
    }
    return (int)at;
}

struct parse_job {
    struct sql_text *text;
    const char *sql; /* the text, with a zero byte after it */
    struct arena *arena;
    PgQuery__ParseResult *tree;
    struct error *error;
};

static bool refuse(struct parse_job *job, int location, const char *message, const char *hint)
{
    error_set(job->error, ERROR_INVALID, "%s", message);
    error_set_hint(job->error, "%s", hint);
    return sql_text_place_error(job->text, location, job->error);
}

/* libpg_query counts characters, from 1. */
static int location_of_cursor(const char *sql, int cursor)
{
    int location = 0;
    for (; sql[location]; location++) {
        if (!text_is_continuation(sql[location]) && --cursor <= 0)
            break;
    }
    return location;
}

/* Whether the location may be in a CREATE FUNCTION. Text that does not scan has no tokens. */
static bool may_be_in_function(const struct parse_job *job, int location)
{
    const struct sql_text *text = job->text;
    if (!text->token_count)
        return strcasestr(job->sql, "function") != NULL;
    bool found = false;
    for (size_t i = 0; i < text->token_count && text->tokens[i].start < (size_t)location; i++) {
        PgQuery__Token kind = text->tokens[i].kind;
        /* A stray semicolon does not end it. */
        if (kind == PG_QUERY__TOKEN__CREATE || kind == PG_QUERY__TOKEN__INSERT)
            found = false;
        found |= kind == PG_QUERY__TOKEN__FUNCTION;
    }
    return found;
}

static bool fail_syntax(struct parse_job *job, const PgQueryError *cause)
{
    /* The token that the message quotes may be a string with a password in it. In a function,
     * even a word may be part of a header that has lost its quotes. */
    int location = location_of_cursor(job->sql, cause->cursorpos);
    struct slice message = slice_of(cause->message);
    const char *near = strstr(cause->message, " at or near \"");
    if (near && (strpbrk(near, "'$:=") || may_be_in_function(job, location)))
        message.size = (size_t)(near - cause->message);
    return refuse(job, location, excerpt_of(message).text,
                  "the grammar is PostgreSQL's; look for a missing comma, quote or semicolon here "
                  "or just before");
}

static void *allocate_in_arena(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

static void leave_in_arena(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

static void *unpack(const ProtobufCMessageDescriptor *type, struct slice packed,
                    struct arena *arena)
{
    ProtobufCAllocator allocator = {allocate_in_arena, leave_in_arena, arena};
    return protobuf_c_message_unpack(type, &allocator, packed.size, (const uint8_t *)packed.data);
}

/* Unpacks one token at a time, so that too many of them are refused before they take memory. */
static bool check_tokens(struct parse_job *job, struct slice scan_result)
{
    const uint64_t token_tag = 2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    struct nesting nesting = {0};
    struct reader reader = reader_of(scan_result);
    struct sql_text *text = job->text;
    while (reader_left(&reader)) {
        if (reader_varint(&reader) != token_tag) {
            reader_varint(&reader); /* the version */
            continue;
        }
        const PgQuery__ScanToken *token =
            unpack(&pg_query__scan_token__descriptor, reader_sized(&reader), job->arena);
        text->tokens =
            arena_extend(job->arena, text->tokens, text->token_count, sizeof *text->tokens);
        if (!token || !text->tokens)
            return FAIL_MEMORY(job->error);
        text->tokens[text->token_count] =
            (struct sql_token){token->token, (size_t)token->start, (size_t)token->end};
        if (++text->token_count > SQL_MAX_TOKENS)
            return refuse(job, token->start, "the SQL is too long: it has over 250,000 tokens",
                          "shorten its lists, or split it into several pipelines");
        if (!nesting_add_token(&nesting, token->token))
            return refuse(job, token->start, "the SQL is nested too deeply",
                          "keep operators and parentheses to fewer than 1,000 levels");
    }
    return true;
}

static bool scan(struct parse_job *job)
{
    PgQueryScanResult result = pg_query_scan(job->sql);
    bool ok = result.error ? fail_syntax(job, result.error)
                           : check_tokens(job, (struct slice){result.pbuf.data, result.pbuf.len});
    pg_query_free_scan_result(result);
    return ok;
}

static void parse(struct parse_job *job)
{
    PgQueryProtobufParseResult result = pg_query_parse_protobuf(job->sql);
    if (result.error) {
        fail_syntax(job, result.error);
    } else {
        struct slice packed = {result.parse_tree.data, result.parse_tree.len};
        if (!(job->tree = unpack(&pg_query__parse_result__descriptor, packed, job->arena)))
            error_set(job->error, ERROR_MEMORY, "out of memory");
    }
    pg_query_free_protobuf_parse_result(result);
}

static void *run_parser(void *argument)
{
    /* This is pg_query_init, without the thread-specific key that it makes for each new thread and
     * never deletes: a process has only about a thousand of those. */
    pg_query_initialized = 1;
    MemoryContextInit();
    SetDatabaseEncoding(ENCODING_UTF8);

    if (scan(argument))
        parse(argument);
    pg_query_exit();
    return NULL;
}

static bool run_job(struct parse_job *job)
{
    struct slice sql = job->text->sql;
    if (sql.size > SQL_MAX_BYTES)
        return refuse(job, 0, "the SQL is too long or too deep to parse: it is over 1 MiB",
                      "shorten it, or split it into several pipelines");
    size_t valid = text_valid_size(sql);
    if (valid < sql.size)
        return refuse(job, (int)valid, "the SQL is not valid UTF-8 text", "save it as UTF-8");
    if (!(job->sql = arena_copy(job->arena, sql)))
        return FAIL_MEMORY(job->error);

    struct thread thread;
    TRY(thread_start(&thread, PARSER_STACK_BYTES, run_parser, job, job->error));
    thread_join(&thread);
    return job->tree != NULL;
}

PgQuery__ParseResult *sql_parse(struct sql_text *text, struct arena *arena, struct error *error)
{
    struct parse_job job = {.text = text, .arena = arena, .error = error};
    return run_job(&job) ? job.tree : NULL;
}

static const void *member_at(const ProtobufCMessage *message, size_t offset)
{
    return (const char *)message + offset;
}

/* The first message in a field, or NULL. */
static const ProtobufCMessage *first_child(const ProtobufCMessage *message,
                                           const ProtobufCFieldDescriptor *field)
{
    const void *member = member_at(message, field->offset);
    const void *quantifier = member_at(message, field->quantifier_offset);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier ? **(ProtobufCMessage * *const *)member : NULL;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && load_u32(quantifier) != field->id)
        return NULL;
    return *(ProtobufCMessage *const *)member;
}

static int message_location(const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *own =
        protobuf_c_message_descriptor_get_field_by_name(type, "location");
    int location = own ? *(const int32_t *)member_at(message, own->offset) : -1;
    for (size_t i = 0; location < 0 && i < type->n_fields; i++) {
        const ProtobufCMessage *child = first_child(message, &type->fields[i]);
        if (child)
            location = message_location(child);
    }
    return location;
}

int node_location(const PgQuery__Node *node)
{
    return message_location(&node->base);
}

const char *node_string(const PgQuery__Node *node)
{
    return node->node_case == PG_QUERY__NODE__NODE_STRING ? node->string->sval : NULL;
}

const char *node_builtin_name(PgQuery__Node *const *parts, size_t count)
{
    bool builtin = count == 1 || (count == 2 && strcmp(node_string(parts[0]), "pg_catalog") == 0);
    return builtin ? node_string(parts[count - 1]) : NULL;
}

static bool needs_quotes(const char *name)
{
    if (!name[0] || strchr("0123456789", name[0]) ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")])
        return true;
    int keyword = ScanKeywordLookup(name, &ScanKeywords);
    return keyword >= 0 && ScanKeywordCategories[keyword] != KEYWORD_UNRESERVED;
}

void sql_quote_name(const char *name, struct buffer *out)
{
    if (!needs_quotes(name)) {
        buffer_put_string(out, name);
        return;
    }
    buffer_put_byte(out, '"');
    for (; *name; name++) {
        if (*name == '"')
            buffer_put_byte(out, '"');
        buffer_put_byte(out, *name);
    }
    buffer_put_byte(out, '"');
}
