#include "engine/cluster/courier.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/thread.h"
#include "connector/kafka/cluster/reader.h"
#include "engine/delivery.h"

#include <inttypes.h>
#include <stdlib.h>

#define RECORDS_AT_ONCE 256

struct cluster_courier {
    struct cluster_courier_config config;
    struct site site; /* the config's, but `stopping` stops it */
    struct topic_name topic;
    struct thread thread;
    atomic_bool stopping;
    struct bell bell; /* rings when it is to stop */

    /* Only the thread's. */
    struct deliverer deliverer;
    struct topic_reader *reader; /* stands at the ledger between deliveries */
    struct batch_id ledger;
    int64_t ledger_due_ms;
    uint64_t deliveries;
    bool has_lost_race; /* the last commit found the ledger moved */

    struct monitor monitor; /* guards the state, which only the thread writes */
    struct cluster_courier_state state;
};

/* The engine stops the courier too, but only once its own thread gets round to that. */
static bool check_owner(const struct cluster_courier *courier, struct error *error)
{
    struct standing standing;
    membership_look(courier->config.membership, &standing);
    return (!slots_are_empty(&standing.slots) &&
            slots_cover(&standing.slots, courier->config.number)) ||
           FAIL(error, ERROR_IO, "the group has taken the target from this member");
}

static void close_reader(struct cluster_courier *courier)
{
    topic_reader_close(courier->reader);
    courier->reader = NULL;
}

static bool hint_at_ledger(struct error *error)
{
    return FAIL_HINT(error, "if the target was restored from a backup or is another one, point "
                            "the sink at the right one, or empty its tables and run the pipeline "
                            "under another cluster_name");
}

static void trim(const struct cluster_courier *courier)
{
    if (courier->ledger.number)
        membership_trim(courier->config.membership, TOPIC_RESULTS, courier->config.number,
                        (int64_t)courier->ledger.number);
}

static bool open_reader(struct cluster_courier *courier, struct error *error)
{
    struct batch_id ledger = courier->ledger;
    size_t number = courier->config.number;
    if (ledger.run != (ledger.number ? courier->config.charter_id : 0) ||
        ledger.number > INT64_MAX) {
        error_set(error, ERROR_DAMAGED, "the target's ledger is not that of the cluster \"%s\"",
                  courier->site.name);
        return hint_at_ledger(error);
    }
    int64_t starts[MAX_SLOTS] = {0};
    struct reader_config config = {
        &courier->site, TOPIC_RESULTS, {.total = (uint32_t)number + 1}, starts, false};
    starts[number] = (int64_t)ledger.number;
    slots_add(&config.partitions, number);
    courier->deliverer.asked_ms = 0;
    if ((courier->reader = topic_reader_open(&config, error))) {
        trim(courier);
        return true;
    }
    TRY(error->kind == ERROR_DAMAGED);
    error_set(error, ERROR_DAMAGED,
              "the target's ledger is at offset %" PRIu64 ", which partition %zu of \"%s\" lacks",
              ledger.number, number, courier->topic.text);
    return hint_at_ledger(error);
}

/* A new owner takes the target by force. One that has had it first waits its turn, since it may be
 * a former owner that has not been told yet. */
static bool open_target(struct cluster_courier *courier, struct error *error)
{
    struct target_config *config = &courier->config.target;
    TRY(check_owner(courier, error));
    courier->deliverer.target = courier->config.type->open(config, &courier->ledger, error);
    config->takes_over = !courier->deliverer.target;
    return courier->deliverer.target != NULL;
}

/* Wherever the ledger stands, the results go on from there. */
static bool follow_ledger(struct cluster_courier *courier, struct error *error)
{
    struct target *target = courier->deliverer.target;
    struct batch_id before = courier->ledger;
    if (target && clock_steady_ms() < courier->ledger_due_ms)
        return true;
    courier->deliverer.asked_ms = clock_steady_ms();
    TRY(target ? target->type->read_ledger(target, &courier->ledger, error)
               : open_target(courier, error));
    courier->ledger_due_ms = clock_steady_ms() + LEDGER_CHECK_MS;
    if (!batch_id_equal(before, courier->ledger))
        close_reader(courier);
    return courier->reader || open_reader(courier, error);
}

/* Writes the records that have come, and moves `next` behind them. */
static bool write_waiting(struct cluster_courier *courier, uint64_t *next, struct error *error)
{
    struct topic_record records[RECORDS_AT_ONCE];
    size_t count = 1;
    for (size_t bytes = 0; count && bytes < DELIVERY_BYTES;) {
        TRY((!courier->stopping || FAIL(error, ERROR_IO, "interrupted")) &&
            topic_reader_next(courier->reader, records, COUNT_OF(records), MIB, 0, &count, error));
        if (count && *next == courier->ledger.number)
            TRY(failpoint("delivery_begun", error));
        for (size_t i = 0; i < count; i++) {
            struct reader events = reader_of(records[i].value);
            TRY(deliverer_write(&courier->deliverer, &events, error));
            bytes += records[i].value.size;
            *next = (uint64_t)records[i].offset + 1;
        }
    }
    return true;
}

static bool deliver(struct cluster_courier *courier, struct error *error)
{
    struct target *target = courier->deliverer.target;
    struct batch_id to = {courier->ledger.number, courier->config.charter_id};
    TRY(write_waiting(courier, &to.number, error));
    if (to.number == courier->ledger.number)
        return true;
    TRY(failpoint("delivery_written", error) && check_owner(courier, error));
    if (!target->type->commit(target, courier->ledger, to, error)) {
        courier->has_lost_race = error->kind == ERROR_DAMAGED;
        return false;
    }
    TRY(failpoint("delivery_committed", error));
    courier->ledger = to;
    courier->ledger_due_ms = clock_steady_ms() + LEDGER_CHECK_MS;
    courier->deliveries++;
    trim(courier);
    return true;
}

/* The problem may be NULL. */
static void publish(struct cluster_courier *courier, const struct error *problem)
{
    struct cluster_courier_state state = courier->state;
    if (courier->reader) {
        state.has_read_ledger = true;
        state.delivered = topic_reader_position(courier->reader, courier->config.number);
    }
    state.deliveries = courier->deliveries;
    state.problem = problem ? *problem : (struct error){0};
    bool has_changed = problem || courier->state.problem.kind != ERROR_NONE ||
                       state.has_read_ledger != courier->state.has_read_ledger ||
                       state.delivered != courier->state.delivered;
    monitor_enter(&courier->monitor);
    courier->state = state;
    monitor_leave(&courier->monitor);
    if (has_changed)
        bell_ring(courier->config.bell);
}

static bool take_turn(struct cluster_courier *courier, struct error *error)
{
    uint64_t deliveries = courier->deliveries;
    TRY(follow_ledger(courier, error) && deliver(courier, error));
    courier->deliverer.asked_ms = 0;
    publish(courier, topic_reader_problem(courier->reader));
    struct pollfd watched[2] = {
        [1] = {.fd = topic_reader_descriptor(courier->reader), .events = POLLIN}};
    return courier->deliveries != deliveries ||
           bell_wait(&courier->bell, watched, COUNT_OF(watched), courier->ledger_due_ms, error);
}

static void pause_for(struct cluster_courier *courier, int64_t pause_ms)
{
    int64_t due_ms = clock_steady_ms() + pause_ms;
    monitor_enter(&courier->monitor);
    while (!courier->stopping && monitor_wait_until(&courier->monitor, due_ms)) {
    }
    monitor_leave(&courier->monitor);
}

/* Even damage is tried again, since only the ledger says what to send, and it may be put right. */
static void *run_courier(void *argument)
{
    struct cluster_courier *courier = argument;
    for (int64_t pause_ms = DELIVERY_RETRY_MIN_MS; !courier->stopping;) {
        struct error error = {0};
        if (take_turn(courier, &error)) {
            pause_ms = DELIVERY_RETRY_MIN_MS;
            continue;
        }
        courier->deliverer.asked_ms = 0;
        deliverer_close(&courier->deliverer);
        close_reader(courier);
        /* A race that is lost again and again is something else. */
        if (!courier->has_lost_race || pause_ms > DELIVERY_RETRY_MIN_MS)
            publish(courier, &error);
        courier->has_lost_race = false;
        pause_for(courier, pause_ms);
        pause_ms = MIN(2 * pause_ms, DELIVERY_RETRY_MAX_MS);
    }
    deliverer_close(&courier->deliverer);
    close_reader(courier);
    return NULL;
}

struct cluster_courier *cluster_courier_start(const struct cluster_courier_config *config,
                                              struct error *error)
{
    struct cluster_courier *courier = calloc(1, sizeof *courier);
    if (!courier)
        return FAIL_MEMORY_NULL(error);
    courier->config = *config;
    courier->config.target.takes_over = true;
    courier->site = *config->site;
    courier->site.stopping = courier->config.target.stopping = &courier->stopping;
    courier->topic = site_topic(config->site, TOPIC_RESULTS);
    courier->deliverer.origin = courier->topic.text;
    courier->deliverer.creates_tables = true;
    monitor_init(&courier->monitor);
    if (bell_open(&courier->bell, error) &&
        thread_start(&courier->thread, THREAD_STACK_BYTES, run_courier, courier, error))
        return courier;
    cluster_courier_stop(courier);
    return NULL;
}

void cluster_courier_stop(struct cluster_courier *courier)
{
    if (!courier)
        return;
    monitor_enter(&courier->monitor);
    courier->stopping = true;
    monitor_notify(&courier->monitor);
    monitor_leave(&courier->monitor);
    if (courier->bell.is_open)
        bell_ring(&courier->bell);
    thread_join(&courier->thread);
    bell_close(&courier->bell);
    monitor_destroy(&courier->monitor);
    free(courier);
}

void cluster_courier_look(struct cluster_courier *courier, struct cluster_courier_state *state)
{
    monitor_enter(&courier->monitor);
    *state = courier->state;
    monitor_leave(&courier->monitor);
    deliverer_check_silence(&courier->deliverer, &state->problem);
}
