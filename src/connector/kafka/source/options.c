#include "connector/kafka/source/options.h"

#include "connector/kafka/client.h"
#include "sql/expression.h"
#include "value/option.h"

static const char *const OPTION_NAMES[] = {
    "brokers", "topic", "format",     "start",     "group_id",   "date_order",
    "decimal", "null",  "event_time", "max_delay", "idle_after", NULL,
};
/* Those that say how strings spell values. */
static const char *const SPELLING_NAMES[] = {"date_order", "decimal", "null"};

static const char *const FORMAT_NAMES[] = {
    [TOPIC_JSON] = "json", [TOPIC_RAW] = "raw", [TOPIC_DEBEZIUM] = "debezium-json"};

static const struct {
    const char *name, *type;
} SPECIALS[] = {
    [SPECIAL_KEY] = {"_key", "text"},
    [SPECIAL_PARTITION] = {"_partition", "integer"},
    [SPECIAL_OFFSET] = {"_offset", "bigint"},
    [SPECIAL_TIMESTAMP] = {"_timestamp", "timestamptz"},
};

static bool read_format(const struct relation *relation, enum topic_format *format,
                        struct error *error)
{
    const struct option *option = option_find(relation->options, "format");
    for (size_t i = 0; i < COUNT_OF(FORMAT_NAMES); i++) {
        *format = (enum topic_format)i;
        if (!option || strcmp(option->value, FORMAT_NAMES[i]) == 0)
            return true;
    }
    return option_fail_value(*option, "'json', 'raw' or 'debezium-json'", error);
}

static bool read_spelling(const struct relation *relation, struct arena *arena,
                          struct record_shape *shape, struct error *error)
{
    struct option given[COUNT_OF(SPELLING_NAMES)];
    struct option_list list = {given, 0};
    for (size_t i = 0; i < COUNT_OF(SPELLING_NAMES); i++) {
        const struct option *option = option_find(relation->options, SPELLING_NAMES[i]);
        if (option)
            given[list.count++] = *option;
    }
    return (shape->options = format_options_read(list, arena, error)) != NULL;
}

static enum special_column special_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(SPECIALS); i++) {
        if (strcmp(name, SPECIALS[i].name) == 0)
            return (enum special_column)i;
    }
    return SPECIAL_RAW_VALUE;
}

static bool check_special(const struct topic_options *options, enum special_column special,
                          enum type_id type, struct error *error)
{
    const struct relation *relation = options->relation;
    const char *name = SPECIALS[special].name;
    if (options->format == TOPIC_DEBEZIUM && !relation->key) {
        error_set(error, ERROR_INVALID,
                  "%s: \"%s\" cannot have the column \"%s\", since a change finds its row by all "
                  "its columns",
                  relation->place, relation->name, name);
        return FAIL_HINT(error, "give the table a PRIMARY KEY, or remove the column");
    }
    bool fits = special == SPECIAL_TIMESTAMP
                    ? type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ
                    : type == TYPE_BIGINT || (special == SPECIAL_PARTITION && type == TYPE_INTEGER);
    if (fits || special == SPECIAL_KEY)
        return true;
    error_set(error, ERROR_INVALID, "%s: the column \"%s\" of \"%s\" has the wrong type",
              relation->place, name, relation->name);
    return FAIL_HINT(error, "declare it as %s %s", name, SPECIALS[special].type);
}

static bool read_columns(struct topic_options *options, struct arena *arena, struct error *error)
{
    const struct relation *relation = options->relation;
    struct schema schema = relation->schema;
    bool *in_value = ARENA_NEW(arena, bool, schema.count);
    bool *needed = ARENA_NEW(arena, bool, schema.count);
    if (!in_value || !needed)
        return FAIL_MEMORY(error);
    size_t value_count = 0;
    for (size_t c = 0; c < schema.count; c++) {
        if (relation->is_generated && relation->is_generated[c])
            continue;
        enum special_column special = special_named(schema.columns[c].name);
        in_value[c] = special == SPECIAL_RAW_VALUE;
        needed[c] = in_value[c] && relation->needed[c];
        value_count += in_value[c];
        TRY(in_value[c] || check_special(options, special, schema.columns[c].type.id, error));
        if (relation->needed[c] && (!in_value[c] || options->format == TOPIC_RAW))
            options->special[special] = c;
    }
    options->shape = (struct record_shape){.schema = schema, .in_file = in_value, .needed = needed};
    if (options->format != TOPIC_RAW || value_count <= 1)
        return true;
    error_set(error, ERROR_INVALID, "%s: format = 'raw' fills one column, but \"%s\" has %zu",
              relation->place, relation->name, value_count);
    return FAIL_HINT(error, "keep one text or bytea column for the value, or set format = 'json'");
}

static bool find_key(struct topic_options *options, struct arena *arena, struct error *error)
{
    const struct relation *relation = options->relation;
    bool *in_key = ARENA_NEW(arena, bool, relation->schema.count);
    if (!in_key)
        return FAIL_MEMORY(error);
    for (size_t part = 0; part < relation->key_count; part++) {
        size_t c = relation->key[part];
        if (relation->is_generated && relation->is_generated[c])
            expression_mark_columns(relation->generated[c], in_key);
        else
            in_key[c] = true;
    }
    for (size_t c = 0; c < relation->schema.count; c++)
        in_key[c] &= options->shape.needed[c];
    options->in_key = in_key;
    return true;
}

bool topic_options_read(const struct relation *relation, struct arena *arena,
                        struct topic_options *options, struct error *error)
{
    *options = (struct topic_options){
        .relation = relation,
        .brokers = connector_option(relation, "brokers", ""),
        .topic = connector_option(relation, "topic", ""),
        .group = connector_option(relation, "group_id", NULL),
    };
    for (size_t i = 0; i < SPECIAL_COUNT; i++)
        options->special[i] = NO_COLUMN;
    if (options->group && !*options->group)
        options->group = NULL;
    const struct option *start = option_find(relation->options, "start");
    TRY(!start ||
        option_read_choice(*start, "earliest", "latest", &options->starts_at_latest, error));
    if (!relation->schema.count) {
        error_set(error, ERROR_INVALID, "%s: the Kafka source \"%s\" has no columns",
                  relation->place, relation->name);
        return FAIL_HINT(error, "list the columns that its records have");
    }
    return read_format(relation, &options->format, error) && read_columns(options, arena, error) &&
           read_spelling(relation, arena, &options->shape, error) &&
           find_key(options, arena, error);
}

bool topic_options_check(const struct relation *relation, struct error *error)
{
    struct arena arena = {0};
    struct topic_options options;
    bool ok = kafka_check_options(relation, OPTION_NAMES, 2, error) &&
              topic_options_read(relation, &arena, &options, error);
    arena_free(&arena);
    return ok;
}
