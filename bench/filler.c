/* Sends each line of standard input to a topic, as a record without a key.
 *
 *   filler BROKERS TOPIC PARTITIONS
 *
 * The partitions take turns, so that they get equal shares.
 */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_LINE = 4096,
    POLL_EVERY_LINES = 1000,
    FLUSH_MS = 120000
};

static void fail(const char *reason)
{
    fprintf(stderr, "filler: %s\n", reason);
    _Exit(1);
}

static void check_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *context)
{
    (void)producer;
    (void)context;
    if (message->err)
        fail(rd_kafka_err2str(message->err));
}

static rd_kafka_t *open_producer(const char *brokers)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", brokers},
        {"enable.idempotence", "true"},
        {"linger.ms", "20"},
        {"delivery.report.only.error", "true"},
    };
    char reason[512];
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (rd_kafka_conf_set(configuration, settings[i][0], settings[i][1], reason, sizeof reason))
            fail(reason);
    rd_kafka_conf_set_dr_msg_cb(configuration, check_delivery);
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, configuration, reason, sizeof reason);
    if (!producer)
        fail(reason);
    return producer;
}

int main(int argc, char **argv)
{
    long partitions = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (partitions <= 0)
        fail("takes BROKERS TOPIC PARTITIONS");
    rd_kafka_t *producer = open_producer(argv[1]);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, argv[2], NULL);
    if (!topic)
        fail(rd_kafka_err2str(rd_kafka_last_error()));

    char line[LONGEST_LINE];
    for (long count = 0; fgets(line, sizeof line, stdin); count++) {
        /* With F_BLOCK, it waits while the queue is full. */
        if (rd_kafka_produce(topic, (int32_t)(count % partitions),
                             RD_KAFKA_MSG_F_COPY | RD_KAFKA_MSG_F_BLOCK, line, strcspn(line, "\n"),
                             NULL, 0, NULL))
            fail(rd_kafka_err2str(rd_kafka_last_error()));
        if (count % POLL_EVERY_LINES == 0)
            rd_kafka_poll(producer, 0);
    }
    if (ferror(stdin))
        fail("cannot read the input");
    if (rd_kafka_flush(producer, FLUSH_MS))
        fail("the brokers do not take the records");
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(producer);
    return 0;
}
