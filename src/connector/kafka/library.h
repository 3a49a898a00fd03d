/* librdkafka, loaded when a pipeline first needs it, so that a newer one serves without a rebuild.
 * `library->poll` is rd_kafka_poll, and so on. It is never unloaded, since its threads may linger.
 */
#pragma once

#include "base/error.h"

#include <librdkafka/rdkafka.h>

/* What version 2.3 added. The admin events of these calls serve as their results. */
#if RD_KAFKA_VERSION < 0x020300ff
typedef struct rd_kafka_TopicCollection_s rd_kafka_TopicCollection_t;
typedef struct rd_kafka_TopicDescription_s rd_kafka_TopicDescription_t;
typedef struct rd_kafka_TopicPartitionInfo_s rd_kafka_TopicPartitionInfo_t;
typedef struct rd_kafka_Uuid_s rd_kafka_Uuid_t;
typedef struct rd_kafka_ListOffsetsResultInfo_s rd_kafka_ListOffsetsResultInfo_t;
typedef enum {
    RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED = 0,
    RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED = 1,
} rd_kafka_IsolationLevel_t;

rd_kafka_TopicCollection_t *rd_kafka_TopicCollection_of_topic_names(const char **topics,
                                                                    size_t count);
void rd_kafka_TopicCollection_destroy(rd_kafka_TopicCollection_t *topics);
void rd_kafka_DescribeTopics(rd_kafka_t *handle, const rd_kafka_TopicCollection_t *topics,
                             const rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *queue);
const rd_kafka_TopicDescription_t **
rd_kafka_DescribeTopics_result_topics(const rd_kafka_event_t *result, size_t *count);
const rd_kafka_error_t *rd_kafka_TopicDescription_error(const rd_kafka_TopicDescription_t *topic);
const rd_kafka_TopicPartitionInfo_t **
rd_kafka_TopicDescription_partitions(const rd_kafka_TopicDescription_t *topic, size_t *count);
const rd_kafka_Uuid_t *rd_kafka_TopicDescription_topic_id(const rd_kafka_TopicDescription_t *topic);
int64_t rd_kafka_Uuid_most_significant_bits(const rd_kafka_Uuid_t *id);
int64_t rd_kafka_Uuid_least_significant_bits(const rd_kafka_Uuid_t *id);
void rd_kafka_ListOffsets(rd_kafka_t *handle, rd_kafka_topic_partition_list_t *partitions,
                          const rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *queue);
const rd_kafka_ListOffsetsResultInfo_t **
rd_kafka_ListOffsets_result_infos(const rd_kafka_event_t *result, size_t *count);
const rd_kafka_topic_partition_t *
rd_kafka_ListOffsetsResultInfo_topic_partition(const rd_kafka_ListOffsetsResultInfo_t *info);
rd_kafka_error_t *rd_kafka_AdminOptions_set_isolation_level(rd_kafka_AdminOptions_t *options,
                                                            rd_kafka_IsolationLevel_t level);
#endif

/* clang-format off */
#define KAFKA_FUNCTIONS(X) \
    X(version) \
    X(version_str) \
    X(err2str) \
    X(last_error) \
    X(fatal_error) \
    X(error_code) \
    X(error_string) \
    X(error_destroy) \
    X(error_is_fatal) \
    X(error_is_retriable) \
    X(error_txn_requires_abort) \
    X(mem_free) \
    X(conf_new) \
    X(conf_destroy) \
    X(conf_set) \
    X(conf_set_opaque) \
    X(conf_set_log_cb) \
    X(conf_set_error_cb) \
    X(conf_set_dr_msg_cb) \
    X(conf_set_events) \
    X(new) \
    X(destroy_flags) \
    X(poll) \
    X(clusterid) \
    X(memberid) \
    X(metadata) \
    X(metadata_destroy) \
    X(query_watermark_offsets) \
    X(offsets_for_times) \
    X(topic_new) \
    X(topic_destroy) \
    X(topic_name) \
    X(topic_partition_list_new) \
    X(topic_partition_list_destroy) \
    X(topic_partition_list_add) \
    X(topic_partition_list_copy) \
    X(topic_partition_list_find) \
    X(queue_new) \
    X(queue_destroy) \
    X(queue_get_consumer) \
    X(queue_poll) \
    X(queue_yield) \
    X(queue_io_event_enable) \
    X(event_type) \
    X(event_destroy) \
    X(event_error) \
    X(event_error_string) \
    X(event_error_is_fatal) \
    X(event_topic_partition_list) \
    X(message_destroy) \
    X(message_errstr) \
    X(message_timestamp) \
    X(poll_set_consumer) \
    X(subscribe) \
    X(assign) \
    X(assignment_lost) \
    X(incremental_assign) \
    X(incremental_unassign) \
    X(consumer_poll) \
    X(consume_batch_queue) \
    X(consume_start) \
    X(consume_stop) \
    X(consume) \
    X(position) \
    X(commit_queue) \
    X(committed) \
    X(consumer_close_queue) \
    X(consumer_closed) \
    X(consumer_group_metadata) \
    X(consumer_group_metadata_destroy) \
    X(produce) \
    X(flush) \
    X(init_transactions) \
    X(begin_transaction) \
    X(send_offsets_to_transaction) \
    X(commit_transaction) \
    X(abort_transaction) \
    X(AdminOptions_new) \
    X(AdminOptions_destroy) \
    X(AdminOptions_set_request_timeout) \
    X(AdminOptions_set_operation_timeout) \
    X(AdminOptions_set_require_stable_offsets) \
    X(topic_result_error) \
    X(topic_result_error_string) \
    X(group_result_error) \
    X(group_result_partitions) \
    X(NewTopic_new) \
    X(NewTopic_destroy) \
    X(NewTopic_set_config) \
    X(CreateTopics) \
    X(CreateTopics_result_topics) \
    X(DeleteTopic_new) \
    X(DeleteTopic_destroy) \
    X(DeleteTopics) \
    X(DeleteTopics_result_topics) \
    X(DeleteGroup_new) \
    X(DeleteGroup_destroy) \
    X(DeleteGroups) \
    X(DeleteGroups_result_groups) \
    X(DeleteRecords_new) \
    X(DeleteRecords_destroy) \
    X(DeleteRecords) \
    X(DeleteRecords_result_offsets) \
    X(ConfigResource_new) \
    X(ConfigResource_destroy) \
    X(ConfigResource_configs) \
    X(ConfigResource_error) \
    X(ConfigEntry_name) \
    X(ConfigEntry_value) \
    X(DescribeConfigs) \
    X(DescribeConfigs_result_resources) \
    X(DescribeConsumerGroups) \
    X(DescribeConsumerGroups_result_groups) \
    X(ConsumerGroupDescription_error) \
    X(ConsumerGroupDescription_state) \
    X(ConsumerGroupDescription_member_count) \
    X(ListConsumerGroupOffsets_new) \
    X(ListConsumerGroupOffsets_destroy) \
    X(ListConsumerGroupOffsets) \
    X(ListConsumerGroupOffsets_result_groups)

/* These are NULL before version 2.3. */
#define KAFKA_NEWER_FUNCTIONS(X) \
    X(TopicCollection_of_topic_names) \
    X(TopicCollection_destroy) \
    X(DescribeTopics) \
    X(DescribeTopics_result_topics) \
    X(TopicDescription_error) \
    X(TopicDescription_partitions) \
    X(TopicDescription_topic_id) \
    X(Uuid_most_significant_bits) \
    X(Uuid_least_significant_bits) \
    X(ListOffsets) \
    X(ListOffsets_result_infos) \
    X(ListOffsetsResultInfo_topic_partition) \
    X(AdminOptions_set_isolation_level)
/* clang-format on */

struct kafka_library {
#define DECLARE(name) __typeof__(rd_kafka_##name) *(name);
    KAFKA_FUNCTIONS(DECLARE)
    KAFKA_NEWER_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Takes the file that PAWL_LIBRDKAFKA names. Else it looks for librdkafka.so.1 in LD_LIBRARY_PATH,
 * beside Pawl's own program or library, where `make install` puts it, and among the system's
 * libraries. ERROR_INVALID. */
MUST_CHECK bool kafka_library_load(struct kafka_library *library, struct error *error);

/* Whether it is older than 2.10. If so, fills in an ERROR_INVALID with the way to get a newer one.
 */
bool kafka_library_is_old(const struct kafka_library *library, struct error *warning);

/* rd_kafka_opaque for a callback that gets no context. A process may hold several versions of the
 * library, so it takes the one that `constant` lies in. NULL if that lies in none. */
void *kafka_library_find_opaque(const rd_kafka_t *handle, const char *constant);
