/* The charter's pipeline is its stored SQL, the count of its variables, and each one's name and
 * value; then each relation's connector, topic and target; and last, how many partitions each
 * source had. All are sized strings or varints. */
#include "engine/cluster/rules.h"

#include "connector/kafka/kafka_sink.h"
#include "connector/kafka/kafka_source.h"

static bool is_about_security(const char *name)
{
    static const char *const starts[] = {"kafka.security.", "kafka.sasl.", "kafka.ssl.",
                                         "kafka.enable.ssl.", "kafka.enable.sasl."};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(starts); i++)
        found = slice_starts_with(slice_of(name), slice_of(starts[i]));
    return found;
}

static struct option_list options_of_first_source(const struct definition *definition)
{
    for (size_t i = 0; i < definition->plan->relation_count; i++) {
        if (definition->source_types[i] == &KAFKA_SOURCE_TYPE)
            return definition->plan->relations[i]->options;
    }
    return (struct option_list){0};
}

bool cluster_site_of(const struct definition *definition, struct arena *arena, struct site *site,
                     struct error *error)
{
    const struct settings *settings = &definition->settings;
    struct option_list of_source = options_of_first_source(definition);
    struct option_list merged = {
        ARENA_NEW(arena, struct option, settings->kafka_count + of_source.count), 0};
    if (!merged.options)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < settings->kafka_count; i++)
        merged.options[merged.count++] = settings->kafka[i];
    for (size_t i = 0; i < of_source.count; i++) {
        const char *name = of_source.options[i].name;
        if (is_about_security(name) && !option_find(merged, name))
            merged.options[merged.count++] = of_source.options[i];
    }
    *site = (struct site){settings->cluster, settings->cluster_name, .settings = merged};
    return true;
}

static bool fail_unsupported(const struct relation *relation, const char *what, const char *hint,
                             struct error *error)
{
    error_set(error, ERROR_INVALID, "%s: \"%s\" %s, which is not supported in a cluster",
              relation->place, relation->name, what);
    return FAIL_HINT(error, "%s", hint);
}

/* Whether its rows may have to travel to another slot, or wait for a call. */
static bool delays(const struct plan *plan)
{
    return plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_RANK || plan->kind == PLAN_CALL ||
           (plan->kind == PLAN_SCAN && plan->relation->kind != RELATION_SOURCE &&
            (plan->changing || plan->relation->kind == RELATION_HANDLER));
}

static bool check_relation(const struct definition *definition, const struct relation *relation,
                           struct error *error)
{
    const struct sink_type *sink = definition->sink_types[relation->index];
    if (relation->is_captured)
        return fail_unsupported(
            relation, "is a PostgreSQL source",
            "bridge it through a topic: on one machine, run a pipeline that inserts it into a sink "
            "with connector = 'kafka', and read that topic here as a source with a PRIMARY KEY",
            error);
    if (relation->kind == RELATION_SOURCE &&
        definition->source_types[relation->index] != &KAFKA_SOURCE_TYPE)
        return fail_unsupported(relation, "is a source on one machine",
                                "put its rows in a topic, and use connector = 'kafka'", error);
    if (sink && sink != &KAFKA_SINK_TYPE && strcmp(sink->name, "postgres") != 0)
        return fail_unsupported(relation, "is a sink on one machine",
                                "use connector = 'kafka' or 'postgres'", error);
    if (relation->kind == RELATION_TABLE && !relation->plan)
        return fail_unsupported(relation, "is filled by a producer", "fill it with an INSERT",
                                error);
    return true;
}

static bool check_pipeline(const struct definition *definition, struct arena *arena,
                           struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    const struct relation *keeper;
    struct site site;
    for (size_t i = 0; i < plan->relation_count; i++)
        TRY(check_relation(definition, plan->relations[i], error));
    TRY(plan_find_race(plan, delays, &keeper, error));
    if (keeper)
        return fail_unsupported(keeper, "gets the same rows along two ways of different length",
                                "make it one SELECT, or give each way its own columns", error);
    return cluster_site_of(definition, arena, &site, error) && site_check(&site, error);
}

static bool check_directory(const struct definition *definition, const struct record *stored,
                            struct error *error)
{
    const char *name = definition->settings.cluster_name;
    const char *stored_name = stored->cluster_name ? stored->cluster_name : "";
    if (!stored->relation_count || strcmp(stored_name, name ? name : "") == 0)
        return true;
    if (*stored_name)
        error_set(error, ERROR_INVALID, "the state directory %s belongs to the cluster \"%s\"",
                  definition->directory, stored_name);
    else
        error_set(error, ERROR_INVALID, "the state directory %s belongs to no cluster",
                  definition->directory);
    return FAIL_HINT(error,
                     "cluster and cluster_name are fixed at the first run: set them as then, "
                     "or use another --state");
}

bool cluster_check(const struct definition *definition, const struct record *stored,
                   struct error *error)
{
    const struct settings *settings = &definition->settings;
    if (!settings->cluster != !settings->cluster_name) {
        error_set(error, ERROR_INVALID, "%s needs %s too",
                  settings->cluster ? "cluster" : "cluster_name",
                  settings->cluster ? "cluster_name" : "cluster");
        return FAIL_HINT(error, "cluster is Kafka's brokers, and cluster_name a name that all "
                                "members share");
    }
    TRY(check_directory(definition, stored, error));
    if (!settings->cluster)
        return true;
    if (definition->rebuilt.count || definition->removed.count) {
        error_set(error, ERROR_INVALID, "--rebuild and --remove are not supported in a cluster");
        return FAIL_HINT(error, "run the edited pipeline under another cluster_name and --state");
    }
    struct arena arena = {0};
    bool ok = check_pipeline(definition, &arena, error);
    arena_free(&arena);
    return ok;
}

static bool is_database(const struct definition *definition, size_t relation)
{
    return definition->sink_types[relation] && definition->sink_types[relation] != &KAFKA_SINK_TYPE;
}

static size_t count_targets_before(const struct definition *definition, size_t end)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += is_database(definition, i) && definition_first_with_target(definition, i) == i;
    return count;
}

size_t cluster_target_of(const struct definition *definition, size_t relation)
{
    return is_database(definition, relation)
               ? count_targets_before(definition,
                                      definition_first_with_target(definition, relation))
               : NO_TARGET;
}

size_t cluster_target_count(const struct definition *definition)
{
    return count_targets_before(definition, definition->plan->relation_count);
}

static void describe_address(const struct definition *definition, size_t index, struct buffer *out)
{
    const struct relation *relation = definition->plan->relations[index];
    buffer_put_sized(out, slice_of(connector_option(relation, "connector", "")));
    buffer_put_sized(out, slice_of(connector_option(relation, "topic", "")));
    buffer_put_varint(out, cluster_target_of(definition, index) + 1);
}

void cluster_describe_pipeline(const struct definition *definition, struct buffer *out)
{
    const struct pipeline_plan *plan = definition->plan;
    buffer_put_sized(out, slice_of(plan->storable_sql));
    buffer_put_varint(out, plan->variables.count);
    for (size_t i = 0; i < plan->variables.count; i++) {
        buffer_put_sized(out, slice_of(plan->variables.options[i].name));
        buffer_put_sized(out, slice_of(plan->variables.options[i].value));
    }
    for (size_t i = 0; i < plan->relation_count; i++)
        describe_address(definition, i, out);
}

static struct pipeline_plan *plan_charter(struct reader *reader, struct arena *arena,
                                          struct error *error)
{
    struct pipeline_text text = {"the cluster's pipeline", .sql = reader_sized(reader)};
    struct option_list variables = {.count = reader_count(reader)};
    if (!(variables.options = ARENA_NEW(arena, struct option, variables.count)))
        return FAIL_MEMORY_NULL(error);
    for (size_t i = 0; i < variables.count; i++) {
        variables.options[i].name = reader_string(reader, arena);
        variables.options[i].value = reader_string(reader, arena);
    }
    text.variables = &variables;
    return plan_pipeline(&text, error);
}

static bool is_same(const struct definition *definition, const struct pipeline_plan *chartered,
                    size_t index, struct reader *addresses)
{
    const struct pipeline_plan *plan = definition->plan;
    TRY(index < plan->relation_count && index < chartered->relation_count);
    const struct relation *own = plan->relations[index];
    const struct relation *other = chartered->relations[index];
    struct buffer address = {0};
    describe_address(definition, index, &address);
    bool has_address = slice_equal(buffer_slice(&address), reader_slice(addresses, address.size));
    buffer_free(&address);
    return has_address && own->kind == other->kind && strcmp(own->name, other->name) == 0 &&
           (own->kind == RELATION_VIEW || strcmp(own->meaning, other->meaning) == 0);
}

bool cluster_check_charter(const struct definition *definition, const struct charter *charter,
                           size_t *partition_counts, struct error *error)
{
    const struct pipeline_plan *plan = definition->plan;
    struct reader reader = reader_of(buffer_slice(&charter->pipeline));
    struct arena arena = {0};
    struct pipeline_plan *chartered = plan_charter(&reader, &arena, error);
    size_t same = 0;
    while (chartered && is_same(definition, chartered, same, &reader))
        same++;
    bool ok = chartered && same == plan->relation_count && same == chartered->relation_count;
    if (chartered && !ok) {
        error_set(
            error, ERROR_INVALID,
            "%s is a different pipeline from the one that the cluster \"%s\" runs, from \"%s\" on",
            definition->file, definition->settings.cluster_name,
            (same < plan->relation_count ? plan : chartered)->relations[same]->name);
        error_set_hint(error, "give every member the same statements, in the same order; an edited "
                              "pipeline needs another cluster_name");
    }
    for (size_t i = 0; ok && i < plan->relation_count; i++) {
        if (definition->source_types[i])
            *partition_counts++ = reader_varint(&reader);
    }
    pipeline_plan_destroy(chartered);
    arena_free(&arena);
    return ok;
}
