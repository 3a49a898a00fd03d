/* The test harness: a real pipeline, stepped, with app sources, its own clock and a scratch state.
 */
#include "api/outcome.h"
#include "api/pipeline.h"
#include "api/row.h"
#include "value/jsonb.h"

/* 2026-01-01 UTC */
#define START_US INT64_C(1767225600000000)

pawl_error *pawl_test_open(const char *sql, pawl_pipeline **pipeline)
{
    struct error error;
    struct path state;
    pawl_pipeline *opened = *pipeline = pipeline_create(&error);
    bool ok = opened && path_temporary(&state, &error) &&
              definition_for_test(&opened->definition, sql, state.text, &error);
    if (ok) {
        opened->is_test = true;
        opened->test_clock_us = START_US;
    } else {
        pawl_pipeline_close(opened);
        *pipeline = NULL;
    }
    return api_outcome(ok, &error);
}

static pawl_error *settle(pawl_pipeline *pipeline)
{
    struct error error;
    if (!pipeline->is_test)
        return api_outcome(FAIL(&error, ERROR_INVALID, "the pipeline is not from pawl_test_open"),
                           &error);
    /* Another step would start again from the last checkpoint, and quietly lose rows. */
    if (!pipeline->thread.started && pipeline->outcome.kind != ERROR_NONE)
        return api_outcome(false, &pipeline->outcome);
    pawl_error *outcome = NULL;
    for (bool has_worked = true; !outcome && has_worked;)
        outcome = pipeline_step(pipeline, true, &has_worked);
    return outcome;
}

static bool fill_row(pawl_row *row, const char *json, struct arena *arena, struct error *error)
{
    struct slice object;
    TRY(jsonb_parse(slice_of(json), arena, &object, error));
    if (object.data[0] != '{')
        return FAIL(error, ERROR_INVALID, "a row must be a JSON object");
    struct jsonb_elements members = jsonb_items_of(object);
    for (struct jsonb_item member; jsonb_items_next(&members, &member);) {
        struct value column;
        struct value text = {.bytes = member.value};
        TRY(jsonb_to_text(member.key, arena, &column, error));
        const char *spelled = arena_copy(arena, column.bytes);
        TRY(spelled || FAIL_MEMORY(error));
        size_t index = pawl_row_column(row, spelled);
        if (index == PAWL_NO_COLUMN || row->schema.columns[index].type.id != TYPE_JSONB)
            TRY(jsonb_to_text(member.value, arena, &text, error));
        pawl_row_set_bytes(row, index, text.is_null ? NULL : text.bytes.data, text.bytes.size);
    }
    return true;
}

static pawl_error *push_json(pawl_feed *feed, pawl_row *row, const char *json)
{
    struct error error;
    struct arena arena = {0};
    uint64_t last;
    pawl_error *outcome = api_outcome(fill_row(row, json, &arena, &error), &error);
    arena_free(&arena);
    outcome = outcome ? outcome : pawl_feed_last_pushed(feed, &last);
    return outcome ? outcome : pawl_feed_push(feed, last + 1, row);
}

pawl_error *pawl_test_push(pawl_pipeline *pipeline, const char *source, const char *json)
{
    pawl_feed *feed = NULL;
    pawl_row *row = NULL;
    pawl_error *error = settle(pipeline);
    error = error ? error : pawl_feed_open(pipeline, source, &feed);
    error = error ? error : pawl_feed_new_row(feed, &row);
    error = error ? error : push_json(feed, row, json);
    pawl_row_free(row);
    pawl_feed_close(feed);
    return error ? error : settle(pipeline);
}

pawl_error *pawl_test_advance(pawl_pipeline *pipeline, int64_t duration_us)
{
    struct error error;
    if (duration_us < 0 || duration_us >= INT64_MAX / 2 - pipeline->test_clock_us)
        return api_outcome(FAIL(&error, ERROR_INVALID, "the clock cannot move by that much"),
                           &error);
    pawl_error *outcome = settle(pipeline);
    if (outcome)
        return outcome;
    pipeline->test_clock_us += duration_us;
    return settle(pipeline);
}
