/* Ends what the earlier owners of some slots may still commit.
 *
 * An owner that has not had its offsets accepted cannot have them now, since the generation has
 * moved. One that has shows as an unstable offset on each of its slots. Its transactional id is
 * that of its lowest slot, and whoever has that slot now aborts the transaction by taking the id.
 */
#include "base/clock.h"
#include "connector/kafka/cluster/internal.h"

#include <stdio.h>

/* Each call makes librdkafka try again at once. Left alone, it would wait for half a second. */
#define INIT_SLICE_MS 25
/* The markers of a transaction that has just ended take a moment to arrive. */
#define SETTLING_MS 100
#define LOOK_INTERVAL_MS 10

static const struct kafka_setting DEFAULTS[] = {
    {"transaction.timeout.ms", "15000"},
    {"socket.timeout.ms", "4000"},
    /* After starting again from the first addresses, it would not find the group's coordinator. */
    {"metadata.recovery.strategy", "none"},
    /* A transaction that follows closely on another is told to try again. */
    {"retry.backoff.ms", "2"},
    {"retry.backoff.max.ms", "250"},
    {"compression.codec", "lz4"},
    {"linger.ms", "20"},
    {NULL, NULL},
};

static struct kafka_client *connect_as(const struct committer_config *config, size_t slot,
                                       struct kafka_config producer, struct error *error)
{
    char id[sizeof(struct topic_name) + 32];
    (void)snprintf(id, sizeof id, "pawl.%s.%s.%zu", config->site->name,
                   config->fence == TOPIC_JOURNAL ? "journal" : "checkpoint", slot);
    /* The committer bounds the queue itself, since one record may be larger than its bound. */
    const struct kafka_setting fixed[] = {
        {"transactional.id", id},
        {"message.max.bytes", TEXT_OF(BATCH_MAX_BYTES)},
        {"queue.buffering.max.kbytes", "131072"},
        {"queue.buffering.max.messages", "1000000"},
        {NULL, NULL},
    };
    producer.type = RD_KAFKA_PRODUCER;
    producer.defaults = DEFAULTS;
    producer.fixed = fixed;
    return site_connect(config->site, producer, error);
}

/* A member that has lost the slot would fence its new owner. That is safe, but costs the owner a
 * restart, so the term is checked before each try. */
static bool take_id(const struct committer_config *config, struct kafka_client *client,
                    struct error *error)
{
    const struct kafka_library *library = &client->library;
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    bool tries_again = true;
    while (tries_again) {
        TRY(membership_check_term(config->membership, config->term, error));
        rd_kafka_error_t *failure = library->init_transactions(client->handle, INIT_SLICE_MS);
        if (!failure)
            return true;
        tries_again = library->error_is_retriable(failure) && !kafka_client_is_stopping(client) &&
                      clock_steady_ms() < deadline_ms;
        (void)kafka_fail(client, library->error_code(failure), library->error_string(failure),
                         error, "cannot start transactions");
        library->error_destroy(failure);
    }
    return false;
}

static bool fence(const struct committer_config *config, size_t slot, struct error *error)
{
    struct kafka_client *client = connect_as(config, slot, (struct kafka_config){0}, error);
    bool ok = client && take_id(config, client, error);
    kafka_client_close(client);
    return ok;
}

static bool find_unsettled(const struct committer_config *config, struct kafka_client *client,
                           struct slots *unsettled, struct error *error)
{
    rd_kafka_topic_partition_list_t *asked =
        offsets_list_slots(client, site_topic(config->site, config->fence).text, &config->slots);
    rd_kafka_topic_partition_list_t *found = offsets_read_group(config->site, client, asked, error);
    client->library.topic_partition_list_destroy(asked);
    TRY(found);
    *unsettled = (struct slots){.total = config->slots.total};
    for (int i = 0; i < found->cnt; i++) {
        if (found->elems[i].err && (uint32_t)found->elems[i].partition < unsettled->total)
            slots_add(unsettled, (size_t)found->elems[i].partition);
    }
    client->library.topic_partition_list_destroy(found);
    return true;
}

/* Goes upwards and looks again after each, since one id mostly settles many slots. */
static bool settle(const struct committer_config *config, struct kafka_client *client,
                   struct error *error)
{
    size_t fenced = slots_next(&config->slots, 0);
    int64_t started_ms = clock_steady_ms(), fenced_at_ms = started_ms;
    for (;;) {
        struct slots unsettled;
        TRY(find_unsettled(config, client, &unsettled, error) &&
            membership_check_term(config->membership, config->term, error));
        if (slots_are_empty(&unsettled))
            return true;
        size_t next = slots_next(&unsettled, fenced + 1);
        if (kafka_client_is_stopping(client) || clock_steady_ms() - fenced_at_ms >= PATIENCE_MS)
            return FAIL(error, ERROR_IO,
                        "an earlier owner of slot %zu still has a transaction open",
                        slots_next(&unsettled, 0));
        if (next < unsettled.total && clock_steady_ms() - started_ms >= SETTLING_MS) {
            TRY(fence(config, next, error));
            fenced = next;
            fenced_at_ms = clock_steady_ms();
        } else {
            clock_sleep_ms(LOOK_INTERVAL_MS);
        }
    }
}

struct kafka_client *take_over(const struct committer_config *config, struct kafka_config producer,
                               struct error *error)
{
    struct membership *membership = config->membership;
    struct kafka_client *asker = membership_borrow_client(membership, error);
    if (!asker)
        return NULL;
    struct kafka_client *client =
        connect_as(config, slots_next(&config->slots, 0), producer, error);
    bool ok = client && topics_verify(config->site, asker, membership_charter(membership), error) &&
              take_id(config, client, error) && settle(config, asker, error);
    membership_return_client(membership, asker, ok);
    if (ok)
        return client;
    kafka_client_close(client);
    return NULL;
}
