/* The checkpoint record: everything about a pipeline's state but the keys themselves. A running
 * engine keeps one up to date, and a checkpoint commits a copy of it. */
#pragma once

#include "base/file.h"
#include "operator/held.h"
#include "sql/plan.h"
#include "table/progress.h"

#define PRODUCER_ID_MAX_BYTES ((size_t)255)

/* Of a table that a program fills. The pipeline's own baseline is simply the committed record. */
struct producer_record {
    char id[PRODUCER_ID_MAX_BYTES + 1]; /* empty until one has opened */
    bool is_registered;                 /* the baseline is not yet a token that it has saved */
    struct table_progress baseline;
    uint64_t generation; /* of the newest handle; not saved */
};

struct relation_record {
    const char *name;
    uint64_t identity;         /* random, and new after a rebuild; cursors and tokens carry it */
    struct space_range spaces; /* the first one's number also names its changelog */

    const char *connector; /* empty, unless it is a source */
    struct buffer position;
    uint64_t records, rejected;
    int64_t watermark_us;

    struct table_progress progress; /* has no partitions unless it is stored */
    struct held_errors held;
    struct producer_record producer;
};

/* A zeroed record is that of a state directory in which nothing has run. */
struct record {
    struct arena arena;
    uint64_t id;
    int64_t time_us;
    uint64_t run; /* the last of the store's runs that it covers */
    uint32_t spaces_used;
    uint64_t undone_keys;  /* by the latest start */
    uint64_t memory_bytes; /* the setting, which also bounds queries while it is stopped */

    /* The pipeline, kept as text so that any later Pawl can plan it in its own way. */
    const char *file;
    struct slice sql;
    struct option_list variables;
    struct name_list removed; /* by the last edit that removed anything */

    struct relation_record *relations; /* as in the plan */
    size_t relation_count;
};

void record_free(struct record *record);

MUST_CHECK bool record_encode(const struct record *record, struct buffer *out, struct error *error);
/* The path is for errors. Free the record even if this fails. */
MUST_CHECK bool record_decode(struct slice bytes, const char *path, struct record *record,
                              struct error *error);

/* Plans the record's pipeline again. */
MUST_CHECK struct pipeline_plan *record_plan(const struct record *record, struct error *error);
