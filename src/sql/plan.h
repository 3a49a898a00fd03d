/* Plans: what a pipeline or a query computes, with names and types resolved. They are read-only
 * once made, and all their memory belongs to the arena of the pipeline or query. */
#pragma once

#include "value/value.h"

/* No plan is deeper than this, so walking one may recurse. */
#define PLAN_MAX_DEPTH 200
#define PLAN_MAX_COLUMNS 1600
#define NO_COLUMN SIZE_MAX

struct expression;

enum aggregate_function {
    AGGREGATE_COUNT_ROWS,
    AGGREGATE_COUNT,
    AGGREGATE_SUM,
    AGGREGATE_AVG,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATE_BOOL_AND,
    AGGREGATE_BOOL_OR,
    AGGREGATE_VAR_SAMP,
    AGGREGATE_VAR_POP,
    AGGREGATE_STDDEV_SAMP,
    AGGREGATE_STDDEV_POP,
    AGGREGATE_STRING_AGG, /* its argument is a piece: see string_piece.h */
    /* The spelling of one of the group's rows. A key of a loose type is read through this, and so
     * is the result of a call on the keys that WHERE has made. */
    AGGREGATE_ANY_VALUE,
};

/* Every function but COUNT_ROWS skips NULLs, so FILTER is planned as an argument that is NULL for
 * the rows that it leaves out. */
struct aggregate_call {
    enum aggregate_function function;
    bool distinct;
    size_t argument; /* a column of the input, or NO_COLUMN */
    struct type result;
};

enum window_kind {
    WINDOW_NONE,
    WINDOW_TUMBLING, /* known as one only if it closes */
    WINDOW_SLIDING,  /* the input gives the start of a row's last window */
    WINDOW_SESSION,  /* the input gives a row's time */
};

#define NO_RETENTION (-1)

/* The part of an aggregate's key that is the start of a time window. */
struct window_plan {
    enum window_kind kind;
    size_t key;
    int64_t slide_us, gap_us;
    size_t overlap; /* how many sliding windows each row is in */

    /* Once the watermark has passed its end, a window changes no more, and takes no rows. */
    bool closes;
    bool emits_on_close;  /* then its plan is not `changing` */
    int64_t retention_ms; /* if it closes; or NO_RETENTION */
    size_t record_count;  /* the input's last columns are only for showing a late row */
};

/* The input's first `key_count` columns are the key. `having` and `outputs` read a row of the keys
 * followed by the calls' results, and never read a key of a loose type. */
struct aggregate_plan {
    size_t key_count;
    struct aggregate_call *calls;
    size_t call_count;
    struct expression *having; /* or NULL */
    struct expression **outputs;
    struct window_plan window;
};

/* CREATE FUNCTION ... LANGUAGE http. The planner judges neither its URL nor its settings. */
struct remote_function {
    const char *name, *place;
    struct option url;
    struct option_list settings; /* a header's name is "header." and the rest in lower case */
    struct schema parameters;    /* one whose name is "" is jsonb, alone, and the whole request */
    struct type result;
    bool is_strict;
};

/* A durable call for each row. The output is the input's columns, and then the result. */
struct call_plan {
    const struct remote_function *function;
    size_t request; /* a jsonb column of the input; NULL there gives NULL without a call */
};

/* The first four give the left input's columns, and then the right's. The others give each left
 * row at most once, and only its columns. */
enum join_kind {
    JOIN_INNER,
    JOIN_LEFT,
    JOIN_RIGHT,
    JOIN_FULL,
    JOIN_SEMI, /* if it has a match */
    JOIN_ANTI, /* if it has none */
    JOIN_MARK, /* always, and then a boolean that says whether it has one */
};

struct join_key {
    size_t columns[2]; /* of the two inputs; equal values in them give equal key_append bytes */
    bool matches_null; /* it compares as IS NOT DISTINCT FROM does */
};

/* Two rows match if their keys are equal and the condition is true. There may be no keys. */
struct join_plan {
    enum join_kind kind;
    struct join_key *keys;
    size_t key_count;
    struct expression *condition; /* over the left's columns and then the right's; or NULL */
};

struct sort_key {
    size_t column;
    bool descending, nulls_first;
};

enum rank_function {
    RANK_ROW_NUMBER,
    RANK_RANK,
    RANK_DENSE_RANK,
    RANK_FUNCTIONS
};

#define NO_BOUND UINT64_MAX

/* INTERSECT ALL and EXCEPT ALL sort the right side's copies of a row before the left's. Each row of
 * rank 1 then matches one later row. */
enum rank_matching {
    RANK_ALL_ROWS,
    RANK_MATCHED,   /* only those later rows */
    RANK_UNMATCHED, /* the others, and the rows of rank 1 */
};

/* Numbers the rows of each partition in order. The output is the input's columns, and then a bigint
 * for each function. Rows that tie are numbered in an order that follows from their values. */
struct rank_plan {
    size_t *partition; /* columns of the input, like those of the order */
    size_t partition_count;
    struct sort_key *order;
    size_t order_count;
    uint64_t first[RANK_FUNCTIONS], last[RANK_FUNCTIONS]; /* of the rows that it gives */
    enum rank_matching matching;
    int location;
};

enum plan_kind {
    PLAN_SCAN,    /* the rows of a source or a materialized view */
    PLAN_ONE_ROW, /* what a SELECT without FROM reads */
    PLAN_FILTER,
    PLAN_PROJECT,
    PLAN_UNNEST, /* the input's columns, then an array element, then its number if there is room */
    PLAN_UNION,  /* ALL; the inputs have the same types */
    PLAN_AGGREGATE, /* DISTINCT too */
    PLAN_CALL, /* reads its request, the columns that pass through, and a changing input's key */
    PLAN_JOIN,
    PLAN_RANK, /* DISTINCT ON and LIMIT too */
};

/* A tree: no node has two parents. */
struct plan {
    enum plan_kind kind;
    struct schema schema;
    bool changing; /* rows can be retracted, as they can after any aggregate */
    struct plan **inputs;
    size_t input_count;
    /* If not NULL, no two rows are equal in these columns. For an aggregate there is one for each
     * part of its key, in order, which is NO_COLUMN if no output is simply that part. */
    size_t *key;
    size_t key_count;
    bool *read; /* which of its columns anything reads; the others need not be filled */
    union {
        const struct relation *relation; /* PLAN_SCAN */
        struct expression *predicate;    /* PLAN_FILTER */
        struct expression **projections; /* PLAN_PROJECT */
        struct expression *array;        /* PLAN_UNNEST; the element's type is jsonb or text */
        struct aggregate_plan aggregate;
        struct call_plan call;
        struct join_plan join;
        struct rank_plan rank;
    };
};

enum merge_engine {
    MERGE_LAST_ROW,
    MERGE_FIRST_ROW,
    MERGE_VERSIONED,
    MERGE_AGGREGATION
};

enum delete_rule {
    DELETE_ALLOW,
    DELETE_IGNORE,
    DELETE_ERROR
};

enum column_aggregate {
    COLUMN_LAST_VALUE_IGNORE_NULLS,
    COLUMN_LAST_VALUE,
    COLUMN_FIRST_VALUE_IGNORE_NULLS,
    COLUMN_FIRST_VALUE,
    COLUMN_SUM,
    COLUMN_PRODUCT,
    COLUMN_MIN,
    COLUMN_MAX,
    COLUMN_LISTAGG,
    COLUMN_BOOL_AND,
    COLUMN_BOOL_OR,
    COLUMN_RBM32,
    COLUMN_RBM64,
};

struct merge_rule {
    enum column_aggregate aggregate;
    struct slice delimiter;
};

struct insert {
    const bool *listed; /* by the table's column; its plan gives NULL for the others */
    const char *place;
};

struct stored_table {
    enum merge_engine engine;
    enum delete_rule on_delete;
    size_t version_column;    /* or NO_COLUMN */
    struct merge_rule *rules; /* by column; they count only under MERGE_AGGREGATION */
    size_t *partition_columns;
    size_t partition_count;
    struct insert *inserts; /* one for each input of the table's plan */
};

struct handler_plan {
    const char *name;
    size_t *key; /* columns of its input */
    size_t key_count;
};

struct sink_plan {
    size_t insert_count;
    /* If not NULL, the sink is a plain copy of this source, and has neither columns nor a plan. */
    const struct relation *copied;
    bool is_changing;
};

enum relation_kind {
    RELATION_SOURCE, /* stored too, if it is changing or has a mirror */
    RELATION_MATERIALIZED_VIEW,
    RELATION_VIEW, /* planned anew wherever it is used, and never scanned */
    RELATION_REJECTS,
    RELATION_TABLE,   /* a stored table */
    RELATION_HANDLER, /* the rows that a handler emits */
    RELATION_SINK,
};

struct relation {
    enum relation_kind kind;
    size_t index; /* in the pipeline */
    const char *name;
    const char *place; /* of its statement: "file:line:column" */
    struct schema schema;
    struct option_list options; /* its WITH list; the planner judges only what `stored` shows */

    /* A table's PRIMARY KEY, or the plan's key of a materialized view or a changing sink. */
    size_t *key;
    size_t key_count;

    /* For a source: which columns its connector must fill, because they are read or NOT NULL. If it
     * is changing, that is all that are not generated. */
    bool *needed;
    /* For a source with generated columns: an expression for each column over the connector's row,
     * which is NULL for a column that nothing reads. Otherwise NULL. */
    struct expression **generated;
    bool *is_generated; /* by column; NULL whenever `generated` is */

    bool takes_columns; /* its column list is empty, so they are the server's or the query's */
    bool is_changing;   /* it is a source whose records replace and delete rows, which are stored */
    bool is_captured;   /* it is a source that follows a PostgreSQL table */
    bool is_copied;     /* such a source, and a sink is its plain copy */
    bool is_mirrored;   /* such a source, whose rows are stored; if not, it has no columns */

    struct stored_table stored;
    struct handler_plan handler;
    struct sink_plan sink;

    /* Of a materialized view; a handler's input; or the union of a stored table's or a sink's
     * INSERTs, if it has any. */
    struct plan *plan;
    const struct plan *definition; /* of a plain view: the planner copies it to each use */

    /* A canonical description of what its stored state means. Layout, comments, table aliases,
     * options other than `table`, and unread source columns are not in it; the plans of plain views
     * are. It is compared only between two pipelines that the same build planned. */
    const char *meaning;
};

bool relation_has_in_key(const struct relation *relation, size_t column);

/* Whether the plan itself makes a durable call. It may be NULL. */
bool plan_has_call(const struct plan *plan);

/* Sets marked[r] for each relation r that the plan itself scans. */
void plan_mark_scanned(const struct plan *plan, bool *marked);

struct pipeline_plan {
    struct arena arena;
    /* Each reads only those before it. The first is pawl_rejects. */
    struct relation **relations;
    size_t relation_count;
    struct remote_function **functions;
    size_t function_count;
    struct option_list settings;
    /* Each ${NAME} that a view or a generated column read, which is therefore part of a meaning.
     * Those in options and settings may be secrets, and are not here. */
    struct option_list variables;
    const char *storable_sql; /* the text without what may be secret: URLs, headers, comments */
};

/* Sets marked[r] for the relation, and for all that it is computed or copied from. */
void plan_mark_upstream(const struct pipeline_plan *pipeline, const struct relation *relation,
                        bool *marked);
/* Whether the reader is computed or copied from the source. */
MUST_CHECK bool plan_feeds(const struct pipeline_plan *pipeline, const struct relation *source,
                           const struct relation *reader, bool *is_fed, struct error *error);

typedef bool plan_test(const struct plan *plan);
/* Finds a table or sink with a key that gets one relation's rows along two ways, of which one has a
 * step that delays them. Gives NULL if there is none. */
MUST_CHECK bool plan_find_race(const struct pipeline_plan *pipeline, plan_test *delays,
                               const struct relation **found, struct error *error);

struct query_plan {
    struct arena arena;
    struct plan *plan;
    size_t written_count; /* the columns that the SELECT lists; a correlation may add more */
    size_t shown_count;   /* the columns after these are only for sorting */
    struct sort_key *order;
    size_t order_count;
    uint64_t offset, limit; /* UINT64_MAX is no limit */
    /* If the plan has one scan, and only a row with this key can matter: a value for each part of
     * the relation's key, of that part's type (a numeric may have any scale). Otherwise NULL. */
    struct value *lookup;
};

struct pipeline_text {
    const char *name; /* of the file, for errors */
    struct slice sql;
    /* NULL to read ${NAME} from the environment. To plan a stored pipeline again, its variables;
     * any other ${NAME} then stays as it is. */
    const struct option_list *variables;
    /* Appends the columns and key of a PostgreSQL source's table, as CREATE TABLE lists them. The
     * answer becomes the variable with that name. May be NULL. */
    bool (*describe)(void *context, const struct relation *source, const char *variable,
                     struct buffer *columns, struct error *error);
    void *context;
    bool is_test; /* then a PostgreSQL source is planned like any other */
};

/* Errors are ERROR_INVALID, and start with the place. */
MUST_CHECK struct pipeline_plan *plan_pipeline(const struct pipeline_text *text,
                                               struct error *error);
void pipeline_plan_destroy(struct pipeline_plan *pipeline);

/* Plans a SELECT over the pipeline's stored relations. No scan in it is `changing`, nor is anything
 * else. The pipeline must outlive the query; many threads may plan against it at once. */
MUST_CHECK struct query_plan *plan_query(const struct pipeline_plan *pipeline, const char *sql,
                                         struct error *error);
void query_plan_destroy(struct query_plan *query);

/* Describes the plans for people, as `pawl check` prints them. */
void plan_explain(const struct pipeline_plan *pipeline, struct buffer *out);

/* Appends a name as SQL needs it written: in quotes, unless it is plain and no keyword. */
void sql_quote_name(const char *name, struct buffer *out);
/* The same for a report, in which it stays on its line. */
void plan_show_name(const char *name, struct buffer *out);
