#include "server/web/metrics.h"

#include "engine/json_parts.h"

#include <math.h>

/* A counter, if its name ends in _total, or else a gauge. */
struct metric {
    const char *name, *path, *help;
    const char *lag_unit; /* if not NULL, only a source whose lag has this unit has it */
};

static const struct metric OF_PIPELINE[] = {
    {"problems", "problems", "Problems that need attention.", NULL},
    {"uptime_seconds", "uptime_seconds", "Time since this run began.", NULL},
    {"busy_seconds", "busy_seconds", "How long the current step has taken, if it is slow.", NULL},
    {"memory_resident_bytes", "memory.resident_bytes", "The process's resident memory.", NULL},
    {"memory_budget_bytes", "memory.budget_bytes", "The memory setting.", NULL},
    {"checkpoint_number", "checkpoint.id", "The number of the last checkpoint.", NULL},
    {"checkpoint_age_seconds", "checkpoint.age_seconds", "Time since the last checkpoint.", NULL},
    {"checkpoint_pending", "checkpoint.pending", "Whether work waits for a checkpoint.", NULL},
    {"checkpoint_writing_seconds", "checkpoint.writing_seconds",
     "How long a checkpoint has been under way.", NULL},
    {"checkpoint_failures_total", "checkpoint.failures", "Checkpoints that failed.", NULL},
    {"keys_loaded", "keys.loaded", "Keys in memory.", NULL},
    {"keys_dirty", "keys.dirty", "Keys that changed since the last checkpoint.", NULL},
    {"keys_unloaded_total", "keys.unloaded", "Keys that were dropped from memory.", NULL},
    {"calls_in_flight", "calls.in_flight", "Durable calls under way.", NULL},
    {"calls_waiting_inputs", "calls.waiting_inputs", "Rows that wait for calls.", NULL},
    {"cluster_lag_records", "cluster.lag", "The cluster's input that no checkpoint covers.", NULL},
    {"cluster_restoring", "cluster.restore.running", "Whether this member is restoring.", NULL},
    {0},
};

static const struct metric OF_SOURCES[] = {
    {"source_records_total", "records_this_run", "Records read.", NULL},
    {"source_rejected_total", "rejected_this_run", "Records skipped into pawl_rejects.", NULL},
    {"source_lag_bytes", "lag.amount", "Bytes of files that are still to be read.", "bytes"},
    {"source_lag_records", "lag.amount", "Records that are still to be read.", "records"},
    {"source_load_rows", "load.rows", "Rows that the load has read.", NULL},
    {"source_load_estimated_rows", "load.estimated_rows", "Rows that it expects in all.", NULL},
    {"source_load_complete", "load.complete", "Whether the load is complete.", NULL},
    {"source_slot_wal_bytes", "slot.wal_bytes", "WAL that the server keeps for the slot.", NULL},
    {0},
};

static const struct metric OF_RELATIONS[] = {
    {"relation_rows_total", "rows_this_run",
     "Records that a source read, changes to a table or view, or rows given to a sink.", NULL},
    {0},
};

static const struct metric OF_SINKS[] = {
    {"sink_staged_batches", "staged_batches", "Batches that wait for delivery.", NULL},
    {"sink_delivered_batches_total", "delivered_batches_this_run", "Batches delivered.", NULL},
    {0},
};

static void write_heading(const char *name, const char *help, struct buffer *out)
{
    const char *suffix = strrchr(name, '_');
    bool is_counter = suffix && strcmp(suffix, "_total") == 0;
    buffer_printf(out, "# HELP pawl_%s %s\n# TYPE pawl_%s %s\n", name, help, name,
                  is_counter ? "counter" : "gauge");
}

static void write_label(const char *label, const json_t *value, struct buffer *out)
{
    buffer_printf(out, "%s=\"", label);
    for (const char *next = json_string_value(value); *next; next++) {
        if (*next == '\\' || *next == '"' || *next == '\n')
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, *next == '\n' ? 'n' : *next);
    }
    buffer_put_byte(out, '"');
}

static void write_labels(const char *label, const json_t *item, struct buffer *out)
{
    buffer_put_byte(out, '{');
    write_label(label, json_at(item, "name"), out);
    if (json_at(item, "kind"))
        write_label(",kind", json_at(item, "kind"), out);
    buffer_put_byte(out, '}');
}

/* A list stands for its length. Seconds have three decimals, and a point in any locale. */
static void write_value(const json_t *value, struct buffer *out)
{
    json_int_t whole =
        json_integer_value(value) + json_is_true(value) + (json_int_t)json_array_size(value);
    json_int_t ms = llround(json_real_value(value) * 1000);
    if (json_is_real(value))
        buffer_printf(out, " %" JSON_INTEGER_FORMAT ".%03d\n", ms / 1000, (int)(ms % 1000));
    else
        buffer_printf(out, " %" JSON_INTEGER_FORMAT "\n", whole);
}

/* Without a label, `items` is the one item. What is not known is left out. */
static void write_metric(const struct metric *metric, const json_t *items, const char *label,
                         struct buffer *out)
{
    size_t start = out->size;
    for (size_t i = 0; i < (label ? json_array_size(items) : 1); i++) {
        const json_t *item = label ? json_array_get(items, i) : items;
        const json_t *value = json_at(item, metric->path);
        if (!value || json_is_null(value) ||
            (metric->lag_unit && !json_has_text(item, "lag.unit", metric->lag_unit)))
            continue;
        if (out->size == start)
            write_heading(metric->name, metric->help, out);
        buffer_printf(out, "pawl_%s", metric->name);
        if (label)
            write_labels(label, item, out);
        write_value(value, out);
    }
}

static void write_metrics(const struct metric *metrics, const json_t *items, const char *label,
                          struct buffer *out)
{
    for (; metrics->name; metrics++)
        write_metric(metrics, items, label, out);
}

void metrics_write(const json_t *status, struct buffer *out)
{
    static const char *const states[] = {"loading", "running", "stalled", "failed", "stopped"};
    write_heading("build_info", "The version of Pawl.", out);
    buffer_put_string(out, "pawl_build_info{version=\"" PAWL_VERSION "\"} 1\n");
    write_heading("state", "1 for the state that the pipeline is in.", out);
    for (size_t i = 0; i < COUNT_OF(states); i++)
        buffer_printf(out, "pawl_state{state=\"%s\"} %d\n", states[i],
                      json_has_text(status, "state", states[i]));
    write_metrics(OF_PIPELINE, status, NULL, out);
    write_metrics(OF_SOURCES, json_at(status, "sources"), "source", out);
    write_metrics(OF_RELATIONS, json_at(status, "relations"), "relation", out);
    write_metrics(OF_SINKS, json_at(status, "sinks"), "sink", out);
}
