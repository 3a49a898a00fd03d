/* A source that reads a Kafka topic. Each step reads one partition.
 *
 * A position is one entry for each partition, each whole in itself, so that positions of different
 * partitions can be joined end to end in any order. */
#pragma once

#include "connector/source.h"

extern const struct source_type KAFKA_SOURCE_TYPE;

struct partition_progress {
    int32_t partition;
    int64_t offset;     /* of the next record */
    struct slice entry; /* its part of the position */
};

/* Takes the next entry off a position. False at the end, and if the reader fails. */
bool kafka_position_next(struct reader *position, struct partition_progress *progress);

/* The partition of the step that has begun. */
size_t kafka_source_step_partition(const struct source *source);
/* The lowest of its partitions' watermarks. INT64_MAX if none has ever given a row or has records
 * waiting, and INT64_MIN until the brokers have told. */
int64_t kafka_source_watermark(const struct source *source);
