#include "engine/settings.h"

#include "base/edit_distance.h"
#include "base/thread.h"

#include <stdlib.h>
#include <strings.h>

#define MAX_WORKERS 256
#define MIN_MEMORY_BYTES (128 * MIB)
/* The code, the libraries, the stacks and the sources' buffers. */
#define PROGRAM_BYTES (40 * MIB)
#define WORKER_BYTES (2 * MIB)
/* More than this for one lane only misses the CPU's cache. */
#define LANE_MAX_BYTES (24 * MIB)

#define MINUTE_MS INT64_C(60000)
#define DAY_MS (MINUTE_MS * 60 * 24)
#define QUANTITY_LIMIT 1e18

struct unit {
    const char *name;
    int64_t size;
};

static const struct unit time_units[] = {
    {"ms", 1},
    {"millisecond", 1},
    {"s", 1000},
    {"sec", 1000},
    {"second", 1000},
    {"min", MINUTE_MS},
    {"m", MINUTE_MS},
    {"minute", MINUTE_MS},
    {"h", 60 * MINUTE_MS},
    {"hour", 60 * MINUTE_MS},
    {"d", DAY_MS},
    {"day", DAY_MS},
    {"week", 7 * DAY_MS},
    {0},
};

static const struct unit size_units[] = {
    {"B", 1},    {"kB", KIB},  {"KiB", KIB},       {"MB", MIB},         {"MiB", MIB},
    {"GB", GIB}, {"GiB", GIB}, {"TB", 1024 * GIB}, {"TiB", 1024 * GIB}, {0},
};

static const struct unit no_units[] = {{"", 1}, {0}};

static bool names_unit(const char *text, const char *name)
{
    /* Whoever writes '6M' means months or megabytes, and would lose data after six minutes. */
    if (strcmp(text, "M") == 0)
        return false;
    size_t size = strlen(name);
    return strncasecmp(text, name, size) == 0 &&
           (!text[size] || (size > 2 && strcasecmp(text + size, "s") == 0));
}

/* Such as "1.5 GB". Does not depend on the locale, as strtod would. */
static bool read_quantity(const char *text, const struct unit *units, int64_t *quantity)
{
    double number = 0;
    double fraction = 0;
    const char *start = text += strspn(text, " ");
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && !fraction && units != no_units);
         text++) {
        if (*text == '.')
            fraction = 1;
        else if (fraction)
            number += (*text - '0') * (fraction /= 10);
        else
            number = number * 10 + (*text - '0');
    }
    bool has_digits = text - start > (fraction != 0);
    text += strspn(text, " ");
    while (units->name && !names_unit(text, units->name))
        units++;
    number *= (double)units->size;
    if (!has_digits || !units->name || number > QUANTITY_LIMIT)
        return false;
    *quantity = (int64_t)(number + 0.5);
    return true;
}

static bool fail_value(struct option option, const char *expected, struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: \"%s\" is not a valid value for %s", option.place,
              excerpt_of(slice_of(option.value)).text, option.name);
    return FAIL_HINT(error, "give %s", expected);
}

/* The names end with NULL. */
static bool fail_name(struct option option, const char *kind, const char *const *names,
                      struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: the %s \"%s\" is not supported", option.place, kind,
              excerpt_of(slice_of(option.name)).text);
    struct buffer all = {0};
    const char *nearest = NULL;
    for (const char *const *name = names; *name; name++) {
        buffer_printf(&all, "%s%s", name == names ? "" : ", ", *name);
        if (edit_distance(*name, option.name) <= 2)
            nearest = *name;
    }
    if (nearest)
        error_set_hint(error, "did you mean %s?", nearest);
    else
        error_set_hint(error, "use one of %.*s", SLICE_ARGS(buffer_slice(&all)));
    buffer_free(&all);
    return false;
}

static bool read_count(struct option option, int64_t most, size_t *count, struct error *error)
{
    int64_t number;
    if (!read_quantity(option.value, no_units, &number) || number < 1 || number > most) {
        fail_value(option, "", error);
        return FAIL_HINT(error, "give a whole number from 1 to %lld", (long long)most);
    }
    *count = (size_t)number;
    return true;
}

static bool read_duration(struct option option, int64_t least_ms, int64_t *duration_ms,
                          struct error *error)
{
    return (read_quantity(option.value, time_units, duration_ms) && *duration_ms >= least_ms) ||
           fail_value(option, "a time above zero with its unit, such as '500ms', '5min' or '30d'",
                      error);
}

static bool read_choice(struct option option, const char *no, const char *yes, bool *choice,
                        struct error *error)
{
    *choice = strcasecmp(option.value, yes) == 0;
    if (*choice || strcasecmp(option.value, no) == 0)
        return true;
    fail_value(option, "", error);
    return FAIL_HINT(error, "give '%s' or '%s'", no, yes);
}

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

static bool is_named(struct option option, const char *name)
{
    return strcasecmp(option.name, name) == 0;
}

bool settings_set(struct settings *settings, struct option option, struct error *error)
{
    if (is_named(option, "workers"))
        return read_count(option, MAX_WORKERS, &settings->workers, error);
    if (is_named(option, "checkpoint_interval"))
        return read_duration(option, 1, &settings->checkpoint_interval_ms, error);
    if (is_named(option, "publish_interval"))
        return read_duration(option, 0, &settings->publish_interval_ms, error);
    if (is_named(option, "unload_idle_after"))
        return read_duration(option, 1, &settings->unload_idle_after_ms, error);
    if (is_named(option, "on_persist_error"))
        return read_choice(option, "retry", "stop", &settings->stops_on_persist_error, error);
    if (is_named(option, "on_bad_record"))
        return read_choice(option, "stop", "skip", &settings->skips_bad_records, error);
    if (is_named(option, "memory")) {
        int64_t bytes;
        if (!read_quantity(option.value, size_units, &bytes) || bytes < (int64_t)MIN_MEMORY_BYTES)
            return fail_value(option, "a size of at least '128MB', such as '4GB'", error);
        settings->memory_bytes = (uint64_t)bytes;
        return true;
    }
    static const char *const names[] = {
        "workers",           "memory",           "checkpoint_interval", "publish_interval",
        "unload_idle_after", "on_persist_error", "on_bad_record",       NULL};
    return fail_name(option, "setting", names, error);
}

static bool read_partition_retention(const struct relation *table, struct option option,
                                     int64_t *retention_ms, struct error *error)
{
    const struct stored_table *stored = &table->stored;
    enum type_id type = stored->partition_count
                            ? table->schema.columns[stored->partition_columns[0]].type.id
                            : TYPE_UNKNOWN;
    if (table->key && (type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ))
        return read_duration(option, 1, retention_ms, error);
    error_set(error, ERROR_INVALID, "%s: \"%s\" cannot have a partition_retention", option.place,
              table->name);
    return FAIL_HINT(error, "that takes a table with a PRIMARY KEY whose first partition column is "
                            "a date or a timestamp");
}

static bool read_changelog_retention(struct option option, struct table_options *options,
                                     struct error *error)
{
    int64_t bytes;
    bool is_size = read_quantity(option.value, size_units, &bytes);
    options->retention_bytes = is_size ? (uint64_t)bytes : UINT64_MAX;
    return is_size || read_quantity(option.value, time_units, &options->retention_ms) ||
           fail_value(option, "a time or a size, such as '7d' or '10GB'", error);
}

static bool read_event_time(const struct relation *source, struct option option, size_t *column,
                            struct error *error)
{
    for (*column = 0; *column < source->schema.count; ++*column) {
        enum type_id type = source->schema.columns[*column].type.id;
        if (strcasecmp(source->schema.columns[*column].name, option.value) == 0 &&
            (type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ))
            return true;
    }
    return fail_value(option, "the name of one of its timestamp or date columns", error);
}

static bool set_source_option(const struct relation *source, struct event_time *time,
                              struct option option, struct error *error)
{
    if (is_named(option, "event_time"))
        return read_event_time(source, option, &time->column, error);
    if (!is_named(option, "max_delay") && !is_named(option, "idle_after"))
        return true;
    if (option_find(source->options, "event_time"))
        return read_duration(
            option, 0, is_named(option, "max_delay") ? &time->max_delay_ms : &time->idle_after_ms,
            error);
    error_set(error, ERROR_INVALID, "%s: %s needs event_time", option.place, option.name);
    return FAIL_HINT(error, "add event_time = 'column'");
}

static const char *const *option_names_of(const struct relation *relation)
{
    static const char *const of_view[] = {"buckets", "changelog_retention", NULL};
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
    const char *const *name = option_names_of(relation);
    while (*name && strcmp(*name, option.name) != 0)
        name++;
    if (!*name)
        return fail_name(option, "option", option_names_of(relation), error);
    if (is_named(option, "buckets"))
        return read_count(option, TABLE_MAX_BUCKETS, &options->table.buckets, error);
    if (is_named(option, "changelog_retention"))
        return read_changelog_retention(option, &options->table, error);
    if (is_named(option, "partition_retention"))
        return read_partition_retention(relation, option, &options->table.partition_retention_ms,
                                        error);
    return !is_named(option, "state_ttl") ||
           read_duration(option, 1, &options->state_ttl_ms, error);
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
        .query = 6 * percent,
    };
}
