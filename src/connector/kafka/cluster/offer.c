/* librdkafka's call to send a transaction's offsets has no time limit while it looks for the
 * group's coordinator, and cannot be interrupted. It may even wait for a broker that it has since
 * forgotten. So it is made on a thread that can be left behind, with the producer. */
#include "base/clock.h"
#include "base/thread.h"
#include "connector/kafka/cluster/internal.h"

#include <stdlib.h>

struct offer {
    struct kafka_client *client;
    rd_kafka_topic_partition_list_t *offsets;
    rd_kafka_consumer_group_metadata_t *generation;
    struct thread thread;

    struct monitor monitor; /* for the rest */
    bool is_answered, is_abandoned;
    rd_kafka_error_t *failure;
};

static void release(struct offer *offer)
{
    const struct kafka_library *library = &offer->client->library;
    library->topic_partition_list_destroy(offer->offsets);
    library->consumer_group_metadata_destroy(offer->generation);
    if (offer->failure)
        library->error_destroy(offer->failure);
    if (offer->is_abandoned)
        kafka_client_close(offer->client);
    monitor_destroy(&offer->monitor);
    free(offer);
}

static void *run(void *argument)
{
    struct offer *offer = argument;
    rd_kafka_error_t *failure = offer->client->library.send_offsets_to_transaction(
        offer->client->handle, offer->offsets, offer->generation, PATIENCE_MS);
    monitor_enter(&offer->monitor);
    offer->failure = failure;
    offer->is_answered = true;
    bool is_abandoned = offer->is_abandoned;
    monitor_notify(&offer->monitor);
    monitor_leave(&offer->monitor);
    if (is_abandoned)
        release(offer);
    return NULL;
}

/* librdkafka leaves out a negative offset, and a slot without one would not be fenced. */
static void assert_fenced(const struct committer_config *config,
                          const struct transaction *transaction)
{
    struct topic_name fence = site_topic(config->site, config->fence);
    struct slots fenced = {.total = config->slots.total};
    for (size_t i = 0; i < transaction->offset_count; i++) {
        const struct group_offset *offset = &transaction->offsets[i];
        if (offset->offset >= 0 && (uint32_t)offset->partition < fenced.total &&
            strcmp(offset->topic, fence.text) == 0)
            slots_add(&fenced, (size_t)offset->partition);
    }
    assert(slots_equal(&fenced, &config->slots));
}

static bool list_offsets(struct offer *offer, const struct transaction *transaction,
                         struct error *error)
{
    for (size_t i = 0; i < transaction->offset_count; i++) {
        const struct group_offset *offset = &transaction->offsets[i];
        rd_kafka_topic_partition_t *item = offer->client->library.topic_partition_list_add(
            offer->offsets, offset->topic, offset->partition);
        item->offset = offset->offset;
        if (!offset->text.size)
            continue;
        /* The list frees it. */
        if (!(item->metadata = malloc(offset->text.size)))
            return FAIL_MEMORY(error);
        memcpy(item->metadata, offset->text.data, offset->text.size);
        item->metadata_size = offset->text.size;
    }
    return true;
}

struct offer *offer_start(const struct committer_config *config, struct kafka_client *client,
                          const struct transaction *transaction, struct error *error)
{
    assert_fenced(config, transaction);
    struct offer *offer = calloc(1, sizeof *offer);
    if (!offer)
        return FAIL_MEMORY_NULL(error);
    if (!(offer->generation = membership_vouch(config->membership, config->term, error))) {
        free(offer);
        return NULL;
    }
    offer->client = client;
    offer->offsets = client->library.topic_partition_list_new((int)transaction->offset_count);
    monitor_init(&offer->monitor);
    if (list_offsets(offer, transaction, error) &&
        thread_start(&offer->thread, THREAD_STACK_BYTES, run, offer, error))
        return offer;
    release(offer);
    return NULL;
}

bool offer_await(struct offer *offer, int64_t deadline_ms)
{
    monitor_enter(&offer->monitor);
    while (!offer->is_answered && monitor_wait_until(&offer->monitor, deadline_ms))
        continue;
    bool is_answered = offer->is_answered;
    monitor_leave(&offer->monitor);
    return is_answered;
}

rd_kafka_error_t *offer_finish(struct offer *offer)
{
    thread_join(&offer->thread);
    rd_kafka_error_t *failure = offer->failure;
    offer->failure = NULL;
    release(offer);
    return failure;
}

void offer_abandon(struct offer *offer)
{
    /* The client may outlive the settings, from which it learns what to hide in its troubles. */
    pthread_mutex_lock(&offer->client->mutex);
    offer->client->options = (struct option_list){0};
    pthread_mutex_unlock(&offer->client->mutex);
    struct thread thread = offer->thread;
    monitor_enter(&offer->monitor);
    offer->is_abandoned = true;
    bool is_answered = offer->is_answered;
    monitor_leave(&offer->monitor);
    if (is_answered) {
        thread_join(&thread);
        release(offer);
    } else {
        (void)pthread_detach(thread.handle);
    }
}
