/* The target for SQL. An input that starts with CREATE or SET is planned as a pipeline, which
 * touches none of its files and servers. Any other runs as a query on the specimen. */
#include "engine/query.h"
#include "fuzz.h"
#include "specimen.h"
#include "types.h"
#include "value/pack.h"
#include "value/text.h"

/* A small query can ask for any amount of work. */
#define MAX_ROWS 100
#define MAX_BATCHES 500

static bool check_placed(const struct error *error)
{
    check_done(error->kind == ERROR_INVALID && strncmp(error->message, "file:", 5) == 0, error);
    return check_refusal(error);
}

/* A checkpoint keeps the pipeline without its secrets, and each start plans that again. */
static void check_stored_form(const struct pipeline_plan *plan)
{
    struct pipeline_text text = {.name = "file", slice_of(plan->storable_sql), &plan->variables};
    struct error error;
    struct pipeline_plan *again = plan_pipeline(&text, &error);
    check_done(again, &error);
    CHECK(again->relation_count == plan->relation_count);
    for (size_t i = 0; i < plan->relation_count; i++)
        check_same(slice_of(plan->relations[i]->meaning), slice_of(again->relations[i]->meaning));
    pipeline_plan_destroy(again);
}

static bool run_pipeline(struct slice sql)
{
    struct option variable = {.name = "V", .value = "it's"};
    struct pipeline_text text = {.name = "file", sql, &(struct option_list){&variable, 1}};
    struct error error;
    struct pipeline_plan *plan = plan_pipeline(&text, &error);
    TRY(plan || check_placed(&error));
    struct buffer explained = {0};
    plan_explain(plan, &explained);
    CHECK(text_valid_size(buffer_slice(&explained)) == explained.size);
    buffer_free(&explained);
    check_stored_form(plan);
    pipeline_plan_destroy(plan);
    return true;
}

static void check_row(struct schema schema, struct slice packed)
{
    struct reader row = reader_of(packed);
    for (size_t c = 0; c < schema.count; c++) {
        struct value value;
        value_unpack(schema.columns[c].type.id, &row, &value);
        if (!value.is_null)
            check_text_form(schema.columns[c].type, &value);
    }
    CHECK(reader_finished(&row));
}

static bool is_cancelled(void *batches)
{
    return ++*(size_t *)batches > MAX_BATCHES;
}

static bool run_query(struct slice sql)
{
    struct arena arena = {0};
    struct error error;
    size_t batches = 0;
    struct query *query =
        query_open(specimen_observer(), arena_copy(&arena, sql), is_cancelled, &batches, &error);
    bool ok = query != NULL;
    struct slice row;
    for (size_t i = 0; ok && i < MAX_ROWS && (ok = query_next(query, &row, &error)) && row.data;
         i++)
        check_row(query_schema(query), row);
    query_close(query);
    arena_free(&arena);
    return ok || check_refusal(&error);
}

static bool run(struct slice input)
{
    bool is_pipeline =
        slice_starts_with(input, slice_of("CREATE")) || slice_starts_with(input, slice_of("SET"));
    return is_pipeline ? run_pipeline(input) : run_query(input);
}

const struct fuzz_target sql_target = {.name = "sql", .run = run};
