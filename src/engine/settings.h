/* A pipeline's settings, the options of its stored tables, and how its memory is shared out. */
#pragma once

#include "operator/watermark.h"

#define MAX_KAFKA_SETTINGS 64

/* They point into the options that set them. */
struct settings {
    size_t workers;
    uint64_t memory_bytes;
    int64_t checkpoint_interval_ms, publish_interval_ms, unload_idle_after_ms;
    bool stops_on_persist_error;
    bool skips_bad_records;

    const char *cluster, *cluster_name; /* or NULL */
    size_t cluster_slots;               /* or 0 */
    struct option kafka[MAX_KAFKA_SETTINGS];
    size_t kafka_count;
};

struct settings settings_default(void);
MUST_CHECK bool settings_set(struct settings *settings, struct option option, struct error *error);

/* What a relation's WITH list says to the engine. The planner and the connectors judge the rest. */
struct relation_options {
    struct table_options table;
    struct event_time event_time;
    int64_t state_ttl_ms; /* -1 for none */
};

MUST_CHECK bool relation_options_of(const struct relation *relation,
                                    struct relation_options *options, struct error *error);

/* In bytes. Together with the program itself, these stay within the `memory` setting. */
struct budget {
    size_t keys;        /* the key caches */
    size_t dirty_keys;  /* the part of those that makes a checkpoint come early */
    size_t block_cache; /* RocksDB's */
    size_t lane;        /* for the inboxes of each lane */
    size_t unpublished; /* changelog records that wait for the disk */
    size_t calls;       /* requests that wait for their results */
    size_t query;       /* for each sort or aggregate in a query, beyond which it uses files */
};

struct budget budget_of(uint64_t memory_bytes, size_t workers);
