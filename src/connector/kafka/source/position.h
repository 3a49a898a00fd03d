/* How far one partition has been read, and its saved form. */
#pragma once

#include "connector/kafka/kafka_source.h"

/* Far more than brokers allow. It bounds what a damaged position can ask for. */
#define MOST_PARTITIONS ((size_t)1 << 20)

struct bookmark {
    int32_t partition;
    int64_t start;        /* the offset at which reading began */
    int64_t offset;       /* of the next record */
    int64_t end;          /* of the committed records, as last seen */
    int64_t watermark_us; /* of this partition alone, or INT64_MIN */
    bool has_had_row;
    size_t first_count; /* of the topic's partitions at the first run */
    uint64_t topic_id[2];
    struct slice topic;
};

void bookmark_save(const struct bookmark *bookmark, struct buffer *out);
/* Takes the next one off a position. False at the end, and if the reader fails. */
bool bookmark_load(struct reader *position, struct bookmark *bookmark);
/* After the last bookmark_load from the position's entries. */
MUST_CHECK bool position_check_read(struct slice position, const struct reader *entries,
                                    struct error *error);

MUST_CHECK bool position_list_splits(struct slice position, struct arena *arena,
                                     struct split_list *list, struct error *error);
