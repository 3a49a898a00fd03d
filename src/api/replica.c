/* A replica handle. */
#include "connector/postgres/replicate/replica.h"

#include "api/outcome.h"
#include "api/pipeline.h"
#include "engine/directory.h"
#include "engine/drop.h"

#include <stdlib.h>

/* Stands where errors name a pipeline's file. */
#define PIPELINE_NAME "replicate"

struct pawl_replica {
    struct replica replica;
    const char *directory;
    pawl_log_function *log;
    void *log_context;
};

static void pass_log_on(void *context, bool is_warning, const char *message, const char *hint)
{
    const pawl_replica *handle = context;
    if (handle->log)
        handle->log(handle->log_context, is_warning ? PAWL_LOG_WARNING : PAWL_LOG_INFO, message,
                    hint);
}

pawl_error *pawl_replica_open(const char *source_url, const char *target_url,
                              const char *state_directory, pawl_replica **replica)
{
    struct error error;
    pawl_replica *opened = calloc(1, sizeof *opened);
    bool ok =
        (opened || FAIL_MEMORY(&error)) &&
        replica_init(&opened->replica, source_url, target_url, &error) &&
        (opened->directory = path_resolve(&opened->replica.arena, NULL, state_directory, &error));
    if (ok) {
        opened->replica.log = pass_log_on;
        opened->replica.log_context = opened;
    } else {
        pawl_replica_close(opened);
    }
    *replica = ok ? opened : NULL;
    return api_outcome(ok, &error);
}

void pawl_replica_close(pawl_replica *replica)
{
    if (replica)
        replica_free(&replica->replica);
    free(replica);
}

pawl_error *pawl_replica_add_tables(pawl_replica *replica, const char *names)
{
    struct error error;
    return api_outcome(replica_want(&replica->replica, names, &error), &error);
}

void pawl_replica_on_log(pawl_replica *replica, pawl_log_function *log, void *context)
{
    replica->log = log;
    replica->log_context = context;
}

static bool recall_tables(pawl_replica *handle, struct replica_tables *known, struct error *error)
{
    struct buffer bytes = {0};
    struct record record = {0};
    struct pipeline_plan *plan = NULL;
    bool ok = directory_read_record(handle->directory, &bytes, &record, error);
    if (ok && record.relation_count)
        ok = (plan = record_plan(&record, error)) &&
             (replica_recall(&handle->replica, plan, known, error) ||
              FAIL_AT(error, "%s", handle->directory));
    pipeline_plan_destroy(plan);
    record_free(&record);
    buffer_free(&bytes);
    return ok;
}

/* A run waits for a target and reports it. But a first run that the target turns away should not
 * leave a slot behind. */
static bool check_target(struct replica *replica, struct postgres *source, bool has_run,
                         struct error *error)
{
    return replica_check_target(replica, source, error) || error->kind == ERROR_IO ||
           (has_run && error->kind == ERROR_DATA);
}

/* While the source is down, a run that knows its tables still delivers, and has a status. A
 * cut-over must not go by them, since it would miss a table that is new. */
static bool choose_for_run(struct replica *replica, struct replica_tables known, bool is_cut_over,
                           struct error *error)
{
    struct postgres source = {0};
    bool ok = replica_connect(replica->source_url, &source, error) &&
              check_target(replica, &source, known.count, error) &&
              replica_choose(replica, &source, known, error) &&
              replica_report_omissions(replica, &source, error);
    postgres_close(&source);
    return ok || (error->kind == ERROR_IO && !is_cut_over && replica_choose_known(replica, known));
}

static bool remove_missing(const struct replica *replica, struct replica_tables known,
                           struct definition *definition, struct error *error)
{
    for (size_t i = 0; i < known.count; i++) {
        const struct replica_table *table = &known.tables[i];
        if (replica_find(replica->chosen, table->source))
            continue;
        TRY(names_add(&definition->removed, table->source, &definition->arena, error) &&
            names_add(&definition->removed, table->sink, &definition->arena, error));
        replica_note(replica, true, "",
                     "%s is no longer copied, since it is %s; the target keeps its rows",
                     table->sql_name,
                     replica->wanted.count ? "not among the tables named" : "gone from the source");
    }
    return true;
}

/* Frees the text. */
static bool define(const pawl_replica *handle, struct buffer *sql, struct definition *definition,
                   struct error *error)
{
    bool ok = (buffer_string(sql) || FAIL_MEMORY(error)) &&
              definition_of_text(definition, PIPELINE_NAME, sql->data, handle->directory, error);
    buffer_free(sql);
    return ok;
}

static bool define_run(pawl_replica *handle, bool is_cut_over, struct definition *definition,
                       struct error *error)
{
    struct replica_tables known = {0};
    struct buffer sql = {0};
    TRY(recall_tables(handle, &known, error) &&
        choose_for_run(&handle->replica, known, is_cut_over, error));
    replica_put_pipeline(&handle->replica, &sql);
    return define(handle, &sql, definition, error) &&
           remove_missing(&handle->replica, known, definition, error);
}

pawl_error *pawl_replica_pipeline(pawl_replica *replica, bool is_cut_over, pawl_pipeline **pipeline)
{
    struct error error;
    pawl_pipeline *opened = pipeline_create(&error);
    bool ok = opened && define_run(replica, is_cut_over, &opened->definition, &error);
    if (ok)
        pawl_pipeline_on_log(opened, replica->log, replica->log_context);
    else
        pawl_pipeline_close(opened);
    *pipeline = ok ? opened : NULL;
    return api_outcome(ok, &error);
}

pawl_error *pawl_replica_print(pawl_replica *replica, char **sql)
{
    struct error error;
    struct buffer text = {0};
    struct postgres source = {0};
    /* A state directory that holds something else has no bearing on what is printed. */
    struct replica_tables known = {0};
    bool ok = replica_connect(replica->replica.source_url, &source, &error) &&
              replica_choose(&replica->replica, &source, known, &error) &&
              replica_put_public_pipeline(&replica->replica, &text, &error);
    postgres_close(&source);
    return api_text_outcome(ok, &text, sql, &error);
}

static bool require_chosen(const struct replica *replica, struct error *error)
{
    if (replica->chosen.count && replica->chosen.tables[0].oid)
        return true;
    error_set(error, ERROR_INVALID, "the source has not been asked for its tables");
    return FAIL_HINT(error, "call pawl_replica_pipeline for a cut-over first");
}

pawl_error *pawl_replica_set_sequences(pawl_replica *replica)
{
    struct error error;
    return api_outcome(require_chosen(&replica->replica, &error) &&
                           replica_set_sequences(&replica->replica, &error),
                       &error);
}

pawl_error *pawl_replica_count_rows(pawl_replica *replica, char **report)
{
    struct error error;
    struct buffer text = {0};
    bool ok = require_chosen(&replica->replica, &error) &&
              replica_count_rows(&replica->replica, &text, &error);
    return api_text_outcome(ok, &text, report, &error);
}

pawl_error *pawl_replica_drop(pawl_replica *replica, bool for_real, char **report)
{
    struct error error;
    struct buffer sql = {0};
    struct buffer text = {0};
    struct definition definition = {0};
    replica_put_addresses(&replica->replica, &sql);
    bool ok = define(replica, &sql, &definition, &error) &&
              drop_pipeline(&definition, for_real, &text, &error);
    definition_free(&definition);
    return api_text_outcome(ok, &text, report, &error);
}
