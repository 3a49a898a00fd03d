/* What a pipeline must be like to run in a cluster, and where that cluster is. */
#pragma once

#include "connector/kafka/cluster/site.h"
#include "engine/definition.h"
#include "engine/record.h"

static inline bool definition_has_cluster(const struct definition *definition)
{
    return definition->settings.cluster || definition->settings.cluster_name;
}

/* To its own "kafka." settings, the site adds the first source's that are about security.
 * It points into the definition and the arena. */
MUST_CHECK bool cluster_site_of(const struct definition *definition, struct arena *arena,
                                struct site *site, struct error *error);

/* Refuses what a cluster cannot run, and a state directory that was made for another cluster or for
 * none. Passes any pipeline that has no cluster, with a directory that has none. Touches nothing.
 */
MUST_CHECK bool cluster_check(const struct definition *definition, const struct record *stored,
                              struct error *error);

/* The pipeline as the charter keeps it. */
void cluster_describe_pipeline(const struct definition *definition, struct buffer *out);
/* An ERROR_INVALID unless the charter's pipeline means the same. Gives the count of partitions that
 * follows it there for each source. */
MUST_CHECK bool cluster_check_charter(const struct definition *definition,
                                      const struct charter *charter, size_t *partition_counts,
                                      struct error *error);

/* Sinks with one database have one target. Targets are numbered in the order of their first sinks.
 */
#define NO_TARGET SIZE_MAX
size_t cluster_target_of(const struct definition *definition, size_t relation);
size_t cluster_target_count(const struct definition *definition);
