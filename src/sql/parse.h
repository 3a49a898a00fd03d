/* SQL text, and its parse tree from libpg_query. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#include <pg_query/pg_query.pb-c.h>

#define SQL_MAX_BYTES MIB
#define SQL_MAX_TOKENS 250000
/* Of operators, calls and parentheses within one another. Walking a parse tree may recurse. */
#define SQL_MAX_NESTING 1000

struct sql_position {
    size_t offset, line, column;
};

struct sql_token {
    PgQuery__Token kind;
    size_t start, end;
};

/* A location is a byte offset into `sql`. */
struct sql_text {
    const char *name;
    struct slice sql;
    struct sql_position last; /* where counting lines goes on from */
    struct sql_token *tokens; /* once it is parsed, with the tree's memory */
    size_t token_count;
};

/* Leaves out a byte-order mark. */
struct sql_text sql_text_of(const char *name, struct slice sql);

/* Lines and columns start at 1, and columns count characters. */
struct sql_position sql_text_position(struct sql_text *text, int location);

/* Puts "name:line:column" before the error's message, and returns false. */
bool sql_text_place_error(struct sql_text *text, int location, struct error *error);

/* The first location from this one on that is neither white space nor in a comment. */
int sql_text_skip_blanks(const struct sql_text *text, int location);

/* The tree is in the arena. Errors are ERROR_INVALID. */
MUST_CHECK PgQuery__ParseResult *sql_parse(struct sql_text *text, struct arena *arena,
                                           struct error *error);

/* Where a node is: its own location, or that of the first thing in it that has one, else -1. */
int node_location(const PgQuery__Node *node);

/* The text of a String node, else NULL. */
const char *node_string(const PgQuery__Node *node);

/* The name of a built-in type, function or operator: "x" for x and pg_catalog.x, else NULL. */
const char *node_builtin_name(PgQuery__Node *const *parts, size_t count);
