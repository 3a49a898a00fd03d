#include "api/outcome.h"
#include "api/pipeline.h"
#include "api/row.h"
#include "base/clock.h"
#include "connector/app/app_source.h"
#include "sql/suggest.h"

#include <stdlib.h>

/* How often a push that waits for room looks whether the pipeline still runs. */
#define PUSH_PATIENCE_MS 50

struct pawl_feed {
    pawl_pipeline *pipeline;
    uint64_t run;
    const struct relation *relation;
    struct source *source; /* only to be used inside that run */
};

static bool attach(pawl_feed *feed, const char *name, struct error *error)
{
    const struct definition *definition = &feed->pipeline->definition;
    feed->relation = relation_named(definition->plan, name);
    if (!feed->relation || definition->source_types[feed->relation->index] != &APP_SOURCE_TYPE) {
        error_set(error, ERROR_INVALID, "\"%s\" is no app source", excerpt_of(slice_of(name)).text);
        error_set_hint(error, "create it WITH (connector = 'app')");
        return suggest_relation(definition->plan, name, error);
    }
    struct engine *engine = pipeline_enter(feed->pipeline, &feed->run, error);
    TRY(engine);
    feed->source = engine_source(engine, feed->relation);
    pipeline_leave(feed->pipeline, engine);
    return true;
}

pawl_error *pawl_feed_open(pawl_pipeline *pipeline, const char *source, pawl_feed **feed)
{
    struct error error;
    if (!(*feed = calloc(1, sizeof **feed)))
        return api_outcome(FAIL_MEMORY(&error), &error);
    (*feed)->pipeline = pipeline;
    if (attach(*feed, source, &error))
        return NULL;
    free(*feed);
    *feed = NULL;
    return api_outcome(false, &error);
}

void pawl_feed_close(pawl_feed *feed)
{
    free(feed);
}

pawl_error *pawl_feed_new_row(pawl_feed *feed, pawl_row **row)
{
    struct error error;
    *row = row_create(feed->relation->schema, true, &error);
    return api_outcome(*row, &error);
}

/* Leaves between tries, so that a run that is ending need not wait for this. */
static bool try_push(pawl_feed *feed, uint64_t sequence, const pawl_row *row, int64_t deadline_ms,
                     bool *is_full, struct error *error)
{
    struct engine *engine = pipeline_enter(feed->pipeline, &feed->run, error);
    TRY(engine);
    bool is_stepped = feed->pipeline->is_stepped;
    deadline_ms = *is_full ? MIN(deadline_ms, clock_steady_ms() + PUSH_PATIENCE_MS) : 0;
    bool ok = app_source_push(feed->source, sequence, row->columns, deadline_ms, is_full, error);
    pipeline_leave(feed->pipeline, engine);
    if (ok && *is_full && is_stepped) {
        error_set(error, ERROR_BUSY, "\"%s\" has no room for more rows", feed->relation->name);
        return FAIL_HINT(error, "call pawl_pipeline_step, and push this row again");
    }
    return ok;
}

static bool push(pawl_feed *feed, uint64_t sequence, const pawl_row *row, int64_t deadline_ms,
                 bool *is_full, struct error *error)
{
    TRY(row_check(row, feed->relation->schema, error) &&
        (sequence || FAIL(error, ERROR_INVALID, "sequence numbers start at 1")));
    do
        TRY(try_push(feed, sequence, row, deadline_ms, is_full, error));
    while (*is_full && clock_steady_ms() < deadline_ms);
    return true;
}

pawl_error *pawl_feed_push(pawl_feed *feed, uint64_t sequence, const pawl_row *row)
{
    struct error error;
    bool is_full = false;
    return api_outcome(push(feed, sequence, row, INT64_MAX, &is_full, &error), &error);
}

pawl_error *pawl_feed_offer(pawl_feed *feed, uint64_t sequence, const pawl_row *row,
                            unsigned wait_ms, bool *is_taken)
{
    struct error error;
    bool is_full = false;
    bool ok = push(feed, sequence, row, clock_steady_ms() + wait_ms, &is_full, &error);
    *is_taken = ok && !is_full;
    return api_outcome(ok, &error);
}

static pawl_error *read_sequences(pawl_feed *feed, struct app_sequences *sequences)
{
    struct error error;
    struct engine *engine = pipeline_enter(feed->pipeline, &feed->run, &error);
    *sequences = engine ? app_source_sequences(feed->source) : (struct app_sequences){0};
    pipeline_leave(feed->pipeline, engine);
    return api_outcome(engine, &error);
}

pawl_error *pawl_feed_durable(pawl_feed *feed, uint64_t *sequence)
{
    struct app_sequences sequences;
    pawl_error *error = read_sequences(feed, &sequences);
    *sequence = sequences.durable;
    return error;
}

pawl_error *pawl_feed_last_pushed(pawl_feed *feed, uint64_t *sequence)
{
    struct app_sequences sequences;
    pawl_error *error = read_sequences(feed, &sequences);
    *sequence = sequences.pushed;
    return error;
}

pawl_error *pawl_feed_flush(pawl_feed *feed)
{
    struct error error;
    struct engine *engine = pipeline_enter(feed->pipeline, &feed->run, &error);
    uint64_t goal = engine ? app_source_sequences(feed->source).pushed : 0;
    bool ok = engine;
    for (bool has_worked; ok && app_source_sequences(feed->source).processed < goal;)
        ok = engine_step(engine, &has_worked, &error);
    ok = ok &&
         (app_source_sequences(feed->source).durable >= goal || engine_checkpoint(engine, &error));
    pipeline_leave(feed->pipeline, engine);
    return api_outcome(ok, &error);
}
