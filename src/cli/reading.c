#include "reading.h"

#include "status.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

double steady_seconds(void)
{
    struct timespec now = {0};
    /* This fails only for an unknown clock. */
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void add_source(struct reading *reading, const json_t *source)
{
    const json_t *load = json_object_get(source, "load");
    const json_t *bytes = json_object_get(source, "bytes");
    long long left = status_count(json_object_get(source, "lag"), "amount");
    struct gauge *gauge = &reading->gauges[json_is_object(bytes) ? GAUGE_BYTES : GAUGE_RECORDS];
    if (json_is_object(bytes))
        gauge->done += status_count(bytes, "read");
    else if (json_is_object(load))
        gauge->done += status_count(load, "rows");
    else
        gauge->done += status_count(source, "records");
    gauge->left += MAX(left, 0);

    reading->count += status_count(source, "records");
    reading->rejected += status_count(source, "rejected");
    if (json_is_false(json_object_get(load, "complete")))
        reading->activity = ACTIVITY_LOADING;
    else if (left > 0 && reading->activity != ACTIVITY_LOADING)
        reading->activity = ACTIVITY_READING;
}

static void read_input(struct reading *reading, const json_t *status)
{
    const json_t *sources = json_object_get(status, "sources");
    reading->activity = ACTIVITY_CAUGHT_UP;
    for (size_t i = 0; i < json_array_size(sources); i++)
        add_source(reading, json_array_get(sources, i));
    long long waiting = status_count(json_object_get(status, "calls"), "waiting_inputs");
    if (reading->activity == ACTIVITY_CAUGHT_UP && waiting > 0)
        *reading = (struct reading){
            .activity = ACTIVITY_CALLING, .count = waiting, .gauges[GAUGE_RECORDS].left = waiting};
}

/* Each input tells only its percentage, so they all count the same. */
static void read_fill(struct reading *reading, const json_t *inputs)
{
    reading->activity = ACTIVITY_FILLING;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        long long percent = status_count(json_array_get(inputs, i), "percent");
        reading->count += status_count(json_array_get(inputs, i), "rows");
        reading->gauges[GAUGE_RECORDS].done += percent;
        reading->gauges[GAUGE_RECORDS].left += 100 - percent;
    }
}

static void read_restore(struct reading *reading, const json_t *restore)
{
    reading->activity = ACTIVITY_RESTORING;
    reading->count = status_count(restore, "keys");
    reading->gauges[GAUGE_RECORDS] =
        (struct gauge){reading->count, status_count(restore, "offsets_left")};
}

static void read_status(struct reading *reading, const json_t *status)
{
    const char *state = status_text(status, "state");
    const json_t *fill = json_object_get(status, "fill");
    const json_t *restore = json_object_get(json_object_get(status, "cluster"), "restore");
    /* Until a run has recovered, the status is that of the one before it. */
    if (strcmp(state, "stopped") == 0 || strcmp(state, "failed") == 0)
        return;
    if (strcmp(state, "stalled") == 0)
        reading->activity = ACTIVITY_STALLED;
    else if (json_is_true(json_object_get(restore, "running")))
        read_restore(reading, restore);
    else if (strcmp(status_text(fill, "phase"), "reading") == 0)
        read_fill(reading, json_object_get(fill, "inputs"));
    else
        read_input(reading, status);
    const json_t *problem = json_array_get(json_object_get(status, "problems"), 0);
    snprintf(reading->problem, sizeof reading->problem, "%s", status_text(problem, "message"));
}

bool reading_take(const char *state_directory, struct reading *reading)
{
    /* There is no status while the directory is being made. Any worse cause fails the run too. */
    char *json = NULL;
    pawl_error *error = pawl_status(state_directory, &json);
    json_t *status = error ? NULL : json_loads(json, JSON_ALLOW_NUL, NULL);
    pawl_error_free(error);
    pawl_free(json);

    *reading = (struct reading){.activity = ACTIVITY_STARTING};
    if (status)
        read_status(reading, status);
    reading->seconds = steady_seconds();
    bool is_busy = json_number_value(json_object_get(status, "busy_seconds")) > 0;
    json_decref(status);
    return !is_busy || reading->activity == ACTIVITY_STALLED;
}
