/* The checkpoint record: everything about a pipeline's state but the keys themselves. A running
 * engine keeps one up to date, and a checkpoint commits a copy of it. */
#pragma once

#include "base/file.h"
#include "connector/sink.h"
#include "operator/call/mailroom.h"
#include "operator/held.h"
#include "operator/mirror.h"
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

/* A batch, and the place in its outbox where it ends. */
struct batch_mark {
    struct batch_id id;
    uint64_t end;
};

struct outbox_record {
    uint64_t id;      /* random */
    uint64_t log_end; /* past the last batch, if a checkpoint fell inside a source transaction */
    struct batch_mark staged;
    struct batch_mark delivered; /* the target's ledger may be further on */
    bool overwrites_ledger;      /* the user has agreed that the next delivery may ignore it */
};

/* A relation's inputs that wait for calls. */
struct mail_record {
    uint64_t letters;
    bool has_used_result;

    /* The keys whose replay differs, and the oldest of them. */
    uint64_t parked_keys;
    struct input_id parked_input;
    int64_t parked_since_us;
    char difference[832];
};

struct calls_record {
    uint64_t journal_position; /* up to which the letters have taken it in */
    uint64_t results;          /* that the letters hold */
    uint64_t replayed;         /* by the latest start */
    struct spares spares;
};

/* The numbers are stored. */
enum fill_phase {
    FILL_WAITING,  /* also if there is nothing to fill */
    FILL_FEEDING,  /* the unfilled relations take what the others have had, and those stand still */
    FILL_SETTLING, /* they have it all, and finish their calls and windows */
};

/* A relation's part in an edit that is not complete. */
struct fill_record {
    bool is_unfilled;   /* it lacks some of what the relations that it reads have had */
    bool is_rebuilding; /* --rebuild has named it, and naming it again only resumes that */
    bool lacks_columns; /* it is a mirror with new columns, and their load has not ended */

    /* Of a relation that an unfilled one reads. */
    bool is_given;
    uint64_t given_rows;
    struct buffer cursor;   /* the position of a replay, or a place among stored rows */
    uint64_t known_rejects; /* how many it had when the fill began */
    int64_t watermark_us;   /* a source's own, while the fill has rewound it */
};

struct relation_record {
    const char *name;
    uint64_t identity;         /* random, and new after a rebuild; cursors and tokens carry it */
    struct space_range spaces; /* the first one's number also names its changelog */

    const char *connector; /* empty, unless it is a source or a sink */
    struct buffer position;
    uint64_t records, rejected;
    int64_t watermark_us;
    struct mirror_progress mirror;

    uint64_t outbox;     /* a sink's, or 0 */
    uint64_t load_batch; /* the one with the last rows of the latest load that fed the sink */
    bool may_replace;    /* the user has agreed that the rows in the sink's table are replaced */

    struct table_progress progress; /* has no partitions unless it is stored */
    uint64_t shown_end; /* of its changelog; UINT64_MAX except in a fill or a source transaction */
    struct held_errors held;
    struct producer_record producer;
    struct mail_record mail;
    struct fill_record fill;
};

/* A zeroed record is that of a state directory in which nothing has run. */
struct record {
    struct arena arena;
    uint64_t id;
    uint64_t pipeline_id;       /* random; in the names of what it makes on other systems */
    bool is_inside_transaction; /* of a source, so the tables must not be shown */
    bool has_origin;            /* the directory is or was a backup, so that file must be there */
    int64_t time_us;
    uint64_t run; /* the last of the store's runs that it covers */
    uint32_t spaces_used;
    uint64_t undone_keys;  /* by the latest start */
    uint64_t memory_bytes; /* the setting, which also bounds queries while it is stopped */
    struct calls_record calls;
    enum fill_phase fill_phase;

    /* The pipeline, kept as text so that any later Pawl can plan it in its own way. */
    const char *file;
    const char *path; /* of that file in full; empty if there is none */
    struct slice sql;
    struct option_list variables;
    const char *cluster, *cluster_name; /* the settings; empty or NULL on one machine */
    struct name_list removed;           /* by the last edit that removed anything */

    struct relation_record *relations; /* as in the plan */
    size_t relation_count;
    struct outbox_record *outboxes;
    size_t outbox_count;
};

/* NULL if there is none. */
const struct outbox_record *record_outbox(const struct record *record, uint64_t id);

static inline bool relation_record_is_captured(const struct relation_record *relation)
{
    return !relation->outbox && relation->connector && strcmp(relation->connector, "postgres") == 0;
}

static inline bool record_has_cluster(const struct record *record)
{
    return record->cluster_name && *record->cluster_name;
}

bool record_has_unfilled(const struct record *record);

void record_free(struct record *record);

MUST_CHECK bool record_encode(const struct record *record, struct buffer *out, struct error *error);
/* The path is for errors. Free the record even if this fails. */
MUST_CHECK bool record_decode(struct slice bytes, const char *path, struct record *record,
                              struct error *error);

/* Plans the record's pipeline again. */
MUST_CHECK struct pipeline_plan *record_plan(const struct record *record, struct error *error);
