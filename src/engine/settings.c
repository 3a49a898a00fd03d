#include "engine/settings.h"

#include "base/thread.h"
#include "sql/event_time.h"
#include "sql/suggest.h"
#include "store/slots.h"
#include "value/option.h"

#include <stdlib.h>

#define MAX_WORKERS 256
#define MIN_MEMORY_BYTES (128 * MIB)
/* The code, the libraries, the stacks and the sources' buffers. */
#define PROGRAM_BYTES (40 * MIB)
#define WORKER_BYTES (2 * MIB)
/* More than this for one lane only misses the CPU's cache. */
#define LANE_MAX_BYTES (24 * MIB)

#define MINUTE_MS INT64_C(60000)

struct settings settings_default(void)
{
    size_t cpus = thread_usable_cpus();
    return (struct settings){
        .workers = MIN(cpus, MAX_WORKERS),
        .memory_bytes = GIB,
        .checkpoint_interval_ms = 1000,
        .publish_interval_ms = 50,
        .unload_idle_after_ms = 10 * MINUTE_MS,
    };
}

static bool set_kafka(struct settings *settings, struct option option, struct error *error)
{
    size_t index = 0;
    while (index < settings->kafka_count && !option_is_named(settings->kafka[index], option.name))
        index++;
    if (index == MAX_KAFKA_SETTINGS)
        return FAIL(error, ERROR_INVALID, "%s: there can be %d settings for Kafka", option.place,
                    MAX_KAFKA_SETTINGS);
    settings->kafka[index] = option;
    settings->kafka_count = MAX(settings->kafka_count, index + 1);
    return true;
}

static bool read_text(struct option option, const char *expected, const char **text,
                      struct error *error)
{
    *text = option.value;
    return *option.value || option_fail_value(option, expected, error);
}

bool settings_set(struct settings *settings, struct option option, struct error *error)
{
    if (option_is_named(option, "workers"))
        return option_read_count(option, MAX_WORKERS, &settings->workers, error);
    if (option_is_named(option, "checkpoint_interval"))
        return option_read_duration(option, 1, &settings->checkpoint_interval_ms, error);
    if (option_is_named(option, "publish_interval"))
        return option_read_duration(option, 0, &settings->publish_interval_ms, error);
    if (option_is_named(option, "unload_idle_after"))
        return option_read_duration(option, 1, &settings->unload_idle_after_ms, error);
    if (option_is_named(option, "on_persist_error"))
        return option_read_choice(option, "retry", "stop", &settings->stops_on_persist_error,
                                  error);
    if (option_is_named(option, "on_bad_record"))
        return option_read_choice(option, "stop", "skip", &settings->skips_bad_records, error);
    if (option_is_named(option, "cluster"))
        return read_text(option, "Kafka's brokers, such as 'kafka1:9092,kafka2:9092'",
                         &settings->cluster, error);
    if (option_is_named(option, "cluster_name"))
        return read_text(option, "a name", &settings->cluster_name, error);
    if (option_is_named(option, "cluster_slots"))
        return option_read_count(option, MAX_SLOTS, &settings->cluster_slots, error);
    if (slice_starts_with(slice_of(option.name), slice_of("kafka.")))
        return set_kafka(settings, option, error);
    if (option_is_named(option, "memory")) {
        int64_t bytes;
        if (!size_parse(option.value, &bytes) || bytes < (int64_t)MIN_MEMORY_BYTES)
            return option_fail_value(option, "a size of at least '128MB', such as '4GB'", error);
        settings->memory_bytes = (uint64_t)bytes;
        return true;
    }
    static const char *const names[] = {"workers",
                                        "memory",
                                        "checkpoint_interval",
                                        "publish_interval",
                                        "unload_idle_after",
                                        "on_persist_error",
                                        "on_bad_record",
                                        "cluster",
                                        "cluster_name",
                                        "cluster_slots",
                                        NULL};
    return option_fail_name(option, "setting", names, error);
}

static bool read_partition_retention(const struct relation *table, struct option option,
                                     int64_t *retention_ms, struct error *error)
{
    const struct stored_table *stored = &table->stored;
    enum type_id type = stored->partition_count
                            ? table->schema.columns[stored->partition_columns[0]].type.id
                            : TYPE_UNKNOWN;
    if (table->key && (type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ))
        return option_read_duration(option, 1, retention_ms, error);
    error_set(error, ERROR_INVALID, "%s: \"%s\" cannot have a partition_retention", option.place,
              table->name);
    return FAIL_HINT(error, "that takes a table with a PRIMARY KEY whose first partition column is "
                            "a date or a timestamp");
}

static bool read_changelog_retention(struct option option, struct table_options *options,
                                     struct error *error)
{
    int64_t bytes;
    bool is_size = size_parse(option.value, &bytes);
    options->retention_bytes = is_size ? (uint64_t)bytes : UINT64_MAX;
    return is_size || duration_parse(option.value, &options->retention_ms) ||
           option_fail_value(option, "a time or a size, such as '7d' or '10GB'", error);
}

static bool read_event_time(const struct relation *source, struct option option, size_t *column,
                            struct error *error)
{
    return (*column = source_event_time(source)) != NO_COLUMN ||
           option_fail_value(option, "the name of one of its timestamp or date columns", error) ||
           suggest_column(source->schema, option.value, error);
}

static bool set_source_option(const struct relation *source, struct event_time *time,
                              struct option option, struct error *error)
{
    if (option_is_named(option, "event_time"))
        return read_event_time(source, option, &time->column, error);
    if (!option_is_named(option, "max_delay") && !option_is_named(option, "idle_after"))
        return true;
    if (option_find(source->options, "event_time"))
        return option_read_duration(option, 0,
                                    option_is_named(option, "max_delay") ? &time->max_delay_ms
                                                                         : &time->idle_after_ms,
                                    error);
    error_set(error, ERROR_INVALID, "%s: %s needs event_time", option.place, option.name);
    return FAIL_HINT(error, "add event_time = 'column'");
}

static const char *const *option_names_of(const struct relation *relation)
{
    static const char *const of_view[] = {"emit", "retention", "buckets", "changelog_retention",
                                          NULL};
    static const char *const of_table[] = {
        "merge_engine", "version_column",      "on_delete", "partition_retention",
        "buckets",      "changelog_retention", NULL};
    static const char *const of_handler[] = {
        "handler", "input", "key", "library", "state_ttl", "buckets", "changelog_retention", NULL};
    return relation->kind == RELATION_TABLE     ? of_table
           : relation->kind == RELATION_HANDLER ? of_handler
                                                : of_view;
}

static bool set_stored_option(const struct relation *relation, struct relation_options *options,
                              struct option option, struct error *error)
{
    /* With one of these misspelled, a table passes for a stored one. */
    static const char *const other_kinds[] = {"connector", "handler", NULL};
    const char *const *name = option_names_of(relation);
    while (*name && strcmp(*name, option.name) != 0)
        name++;
    if (!*name)
        return option_fail_name(option, "option", option_names_of(relation), error) ||
               (relation->kind == RELATION_TABLE && suggest_among(other_kinds, option.name, error));
    if (option_is_named(option, "buckets"))
        return option_read_count(option, TABLE_MAX_BUCKETS, &options->table.buckets, error);
    if (option_is_named(option, "changelog_retention"))
        return read_changelog_retention(option, &options->table, error);
    if (option_is_named(option, "partition_retention"))
        return read_partition_retention(relation, option, &options->table.partition_retention_ms,
                                        error);
    return !option_is_named(option, "state_ttl") ||
           option_read_duration(option, 1, &options->state_ttl_ms, error);
}

bool relation_options_of(const struct relation *relation, struct relation_options *options,
                         struct error *error)
{
    *options = (struct relation_options){
        .table = {.buckets = 1,
                  .retention_bytes = GIB,
                  .retention_ms = -1,
                  .partition_retention_ms = -1},
        .event_time = {.column = NO_COLUMN, .idle_after_ms = -1},
        .state_ttl_ms = -1,
    };
    for (size_t i = 0; relation->kind != RELATION_SINK && i < relation->options.count; i++) {
        struct option option = relation->options.options[i];
        TRY(relation->kind == RELATION_SOURCE
                ? set_source_option(relation, &options->event_time, option, error)
                : set_stored_option(relation, options, option, error));
    }
    return true;
}

struct budget budget_of(uint64_t memory_bytes, size_t workers)
{
    size_t fixed = MIN(PROGRAM_BYTES + workers * WORKER_BYTES, memory_bytes / 2);
    size_t percent = (memory_bytes - fixed) / 100;
    /* A checkpoint's copy of the dirty keys, and a query's, take most of the rest. */
    return (struct budget){
        .keys = 50 * percent,
        .dirty_keys = 15 * percent,
        .block_cache = 6 * percent,
        .lane = MIN(8 * percent / workers, LANE_MAX_BYTES),
        .unpublished = 4 * percent,
        .calls = 4 * percent,
        .query = 6 * percent,
    };
}
