#include "engine/producer.h"

#include "api/outcome.h"
#include "api/pipeline.h"
#include "api/row.h"

#include <stdlib.h>

struct pawl_producer {
    pawl_pipeline *pipeline;
    uint64_t run;
    struct producer producer;
};

static struct engine *enter(pawl_producer *handle, struct error *error)
{
    return pipeline_enter(handle->pipeline, &handle->run, error);
}

static pawl_error *leave(pawl_producer *handle, struct engine *engine, bool ok,
                         const struct error *error)
{
    pipeline_leave(handle->pipeline, engine);
    return api_outcome(ok, error);
}

pawl_error *pawl_producer_open(pawl_pipeline *pipeline, const char *table, const char *id,
                               const char *token, pawl_producer **producer)
{
    struct error error;
    pawl_producer *handle = *producer = calloc(1, sizeof *handle);
    if (!handle)
        return api_outcome(FAIL_MEMORY(&error), &error);
    handle->pipeline = pipeline;
    struct engine *engine = enter(handle, &error);
    bool ok = engine && producer_open(&handle->producer, engine, table, id,
                                      token ? slice_of(token) : NO_VALUE, &error);
    pawl_error *outcome = leave(handle, engine, ok, &error);
    if (!ok) {
        pawl_producer_close(handle);
        *producer = NULL;
    }
    return outcome;
}

void pawl_producer_close(pawl_producer *producer)
{
    if (producer)
        producer_close(&producer->producer);
    free(producer);
}

pawl_error *pawl_producer_new_row(pawl_producer *producer, pawl_row **row)
{
    struct error error;
    *row = row_create(producer->producer.table->schema, true, &error);
    return api_outcome(*row, &error);
}

/* Makes room first, so that an error always means that this row was not taken. */
static pawl_error *add(pawl_producer *handle, enum request_kind kind, const pawl_row *row)
{
    struct error error;
    struct producer *producer = &handle->producer;
    struct engine *engine = NULL;
    bool ok = row_check(row, producer->table->schema, &error) &&
              (!producer_is_full(producer) ||
               ((engine = enter(handle, &error)) && producer_flush(producer, engine, &error))) &&
              producer_add(producer, kind, row->columns, row->is_set, &error);
    return leave(handle, engine, ok, &error);
}

pawl_error *pawl_producer_write(pawl_producer *producer, const pawl_row *row)
{
    return add(producer, REQUEST_INSERT, row);
}

pawl_error *pawl_producer_delete(pawl_producer *producer, const pawl_row *row)
{
    return add(producer, REQUEST_DELETE, row);
}

pawl_error *pawl_producer_flush(pawl_producer *producer)
{
    struct error error;
    struct engine *engine = enter(producer, &error);
    bool ok = engine && producer_flush(&producer->producer, engine, &error) &&
              producer_publish(engine, &error);
    return leave(producer, engine, ok, &error);
}

pawl_error *pawl_producer_get(pawl_producer *producer, pawl_row *row, bool *found)
{
    struct error error;
    struct arena arena = {0};
    struct engine *engine = enter(producer, &error);
    *found = false;
    bool ok = engine && row_check(row, producer->producer.table->schema, &error) &&
              producer_get(&producer->producer, engine, row->columns, &arena, found, &error) &&
              (!*found || row_adopt(row, &error));
    if (!ok && *found)
        pawl_row_clear(row);
    arena_free(&arena);
    return leave(producer, engine, ok, &error);
}

pawl_error *pawl_producer_take_token(pawl_producer *producer, char **token)
{
    struct error error;
    struct buffer text = {0};
    struct engine *engine = enter(producer, &error);
    bool ok = engine && producer_take_token(&producer->producer, engine, &text, &error);
    pipeline_leave(producer->pipeline, engine);
    return api_text_outcome(ok, &text, token, &error);
}

pawl_error *pawl_producer_confirm(pawl_producer *producer, const char *token)
{
    struct error error;
    struct engine *engine = enter(producer, &error);
    bool ok = engine && producer_confirm(&producer->producer, engine, slice_of(token), &error);
    return leave(producer, engine, ok, &error);
}
