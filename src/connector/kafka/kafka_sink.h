/* A sink that writes a Kafka topic, in transactions. */
#pragma once

#include "connector/kafka/admin.h"
#include "connector/sink.h"

extern const struct sink_type KAFKA_SINK_TYPE;

/* Takes the next record off what the sink has rendered, as the body of an EVENT_LINES. A null key
 * or value has no data. False at the end, and if the reader fails. */
bool kafka_sink_next_record(struct reader *rendered, struct slice *key, struct slice *value);

/* Creates the sink's topic if it is missing: with the brokers' default partitions and replication,
 * and compacted if the result changes. Any client of those brokers will do. */
MUST_CHECK bool kafka_sink_ensure_topic(struct kafka_client *client, const struct relation *sink,
                                        struct kafka_topic *topic, struct error *error);
