/* A pipeline's settings, the options of its stored tables, and how its memory is shared out. */
#pragma once

#include "table/table.h"

struct settings {
    size_t workers;
    uint64_t memory_bytes;
    int64_t checkpoint_interval_ms, publish_interval_ms, unload_idle_after_ms;
    bool stops_on_persist_error;
    bool skips_bad_records;
};

struct settings settings_default(void);
MUST_CHECK bool settings_set(struct settings *settings, struct option option, struct error *error);

/* A source's options are its connector's, so its table has the defaults. */
MUST_CHECK bool table_options_of(const struct relation *relation, struct table_options *options,
                                 struct error *error);

/* In bytes. Together with the program itself, these stay within the `memory` setting. */
struct budget {
    size_t keys;        /* the key caches */
    size_t dirty_keys;  /* the part of those that makes a checkpoint come early */
    size_t block_cache; /* RocksDB's */
    size_t lane;        /* for the inboxes of each lane */
    size_t unpublished; /* changelog records that wait for the disk */
    size_t query;       /* for each sort or aggregate in a query, beyond which it uses files */
};

struct budget budget_of(uint64_t memory_bytes, size_t workers);
