/* librdkafka tracks what the group has assigned apart from what it fetches, so acknowledging each
 * change with an empty list keeps the place in the group and fetches nothing.
 *
 * The group gives a slot to another member only after this one has acknowledged its loss, or has
 * been put out of the group. The term rises before the first. After the second, the brokers refuse
 * the member id under which the slots were had, and no other id is ever used for them. */
#include "connector/kafka/cluster/membership.h"

#include "base/clock.h"
#include "base/thread.h"
#include "connector/kafka/cluster/internal.h"

#include <stdlib.h>

#define TICK_MS 100
#define LEAVE_TIMEOUT_MS 1500
/* Joining may have to wait out the session of a member that was killed. */
#define JOIN_PATIENCE_MS 20000

struct member_id {
    char text[512];
};

struct membership {
    const struct site *site;
    struct charter charter;
    const struct bell *bell;
    struct kafka_client *client;
    rd_kafka_queue_t *queue;
    struct kafka_client *_Atomic spare;
    struct caretaker *caretaker;
    struct thread thread;
    atomic_bool is_leaving;
    bool owes_release;        /* to librdkafka */
    int64_t outside_since_ms; /* 0 while it is in the group */

    struct monitor monitor; /* for the rest */
    struct standing standing;
    struct slots revoked;
    struct member_id member_id; /* under which it has the slots */
};

/* Empty if it has none. Asking also wakes librdkafka's main thread, which would otherwise sleep for
 * up to a second, through any heartbeat that is due. */
static struct member_id ask_member_id(const struct kafka_client *client)
{
    struct member_id id = {""};
    char *text = client->library.memberid(client->handle);
    if (text) {
        /* Its random part is at the end. */
        size_t size = strlen(text), kept = MIN(size, sizeof id.text - 1);
        memcpy(id.text, text + size - kept, kept);
        client->library.mem_free(client->handle, text);
    }
    return id;
}

static void set_problem(struct membership *membership, const struct error *problem)
{
    monitor_enter(&membership->monitor);
    membership->standing.problem = *problem;
    monitor_leave(&membership->monitor);
    bell_ring(membership->bell);
}

static void acknowledge(struct membership *membership, bool is_gain)
{
    struct kafka_client *client = membership->client;
    const struct kafka_library *library = &client->library;
    rd_kafka_topic_partition_list_t *none = library->topic_partition_list_new(0);
    rd_kafka_error_t *failure = is_gain ? library->incremental_assign(client->handle, none)
                                        : library->incremental_unassign(client->handle, none);
    library->topic_partition_list_destroy(none);
    if (failure) {
        struct error problem = {0};
        (void)kafka_fail(client, library->error_code(failure), library->error_string(failure),
                         &problem, "cannot follow a change in the group");
        library->error_destroy(failure);
        set_problem(membership, &problem);
    }
}

static void lose_all(struct membership *membership)
{
    struct standing *standing = &membership->standing;
    monitor_enter(&membership->monitor);
    standing->term += !slots_are_empty(&standing->slots);
    standing->slots = (struct slots){.total = standing->slots.total};
    standing->must_release = false;
    membership->member_id.text[0] = '\0';
    monitor_leave(&membership->monitor);
    if (!membership->outside_since_ms)
        membership->outside_since_ms = clock_steady_ms();
    bell_ring(membership->bell);
}

/* librdkafka does not report being put out of the group while it waits for an acknowledgement. */
static struct member_id check_member_id(struct membership *membership)
{
    struct member_id id = ask_member_id(membership->client);
    if (*membership->member_id.text && strcmp(id.text, membership->member_id.text) != 0)
        lose_all(membership);
    return id;
}

static void add_partitions(struct slots *slots, const rd_kafka_topic_partition_list_t *partitions)
{
    for (int i = 0; i < partitions->cnt; i++) {
        if ((uint32_t)partitions->elems[i].partition < slots->total)
            slots_add(slots, (size_t)partitions->elems[i].partition);
    }
}

static void take_gain(struct membership *membership, const rd_kafka_topic_partition_list_t *gained)
{
    struct member_id id = check_member_id(membership);
    if (*id.text) {
        monitor_enter(&membership->monitor);
        membership->member_id = id;
        add_partitions(&membership->standing.slots, gained);
        membership->standing.has_joined = true;
        membership->standing.problem = (struct error){0};
        monitor_leave(&membership->monitor);
        membership->outside_since_ms = 0;
        bell_ring(membership->bell);
    }
    acknowledge(membership, true);
}

static void take_loss(struct membership *membership, const rd_kafka_topic_partition_list_t *lost)
{
    struct kafka_client *client = membership->client;
    membership->owes_release = true;
    if (client->library.assignment_lost(client->handle) || atomic_load(&membership->is_leaving)) {
        lose_all(membership);
        return;
    }
    monitor_enter(&membership->monitor);
    membership->revoked = (struct slots){.total = membership->charter.slot_count};
    add_partitions(&membership->revoked, lost);
    membership->standing.must_release = !slots_are_empty(&membership->standing.slots);
    monitor_leave(&membership->monitor);
    bell_ring(membership->bell);
}

static void take_error(struct membership *membership, rd_kafka_event_t *event)
{
    struct kafka_client *client = membership->client;
    rd_kafka_resp_err_t code = client->library.event_error(event);
    bool is_fatal = client->library.event_error_is_fatal(event);
    if (!is_fatal && kafka_error_kind(code) != ERROR_INVALID &&
        code != RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL)
        return;
    struct error problem = {0};
    (void)kafka_fail(client, code, client->library.event_error_string(event), &problem,
                     "cannot join the group \"%s\"", site_group(membership->site).text);
    problem.kind = ERROR_INVALID;
    if (is_fatal)
        lose_all(membership);
    set_problem(membership, &problem);
}

static void serve(struct membership *membership, rd_kafka_queue_t *queue, int timeout_ms)
{
    const struct kafka_library *library = &membership->client->library;
    rd_kafka_event_t *event = library->queue_poll(queue, timeout_ms);
    if (event && library->event_type(event) == RD_KAFKA_EVENT_REBALANCE) {
        if (library->event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
            take_gain(membership, library->event_topic_partition_list(event));
        else
            take_loss(membership, library->event_topic_partition_list(event));
    } else if (event && library->event_type(event) == RD_KAFKA_EVENT_ERROR) {
        take_error(membership, event);
    }
    if (event)
        library->event_destroy(event);
    monitor_enter(&membership->monitor);
    bool is_released = membership->owes_release && !membership->standing.must_release;
    monitor_leave(&membership->monitor);
    if (is_released) {
        membership->owes_release = false;
        acknowledge(membership, false);
    }
}

static void report_long_wait(struct membership *membership)
{
    if (!membership->outside_since_ms || membership->standing.problem.kind)
        return;
    struct error problem;
    caretaker_look(membership->caretaker, &problem);
    /* The wait counts from when the brokers are back. */
    if (problem.kind)
        membership->outside_since_ms = clock_steady_ms();
    if (clock_steady_ms() - membership->outside_since_ms < JOIN_PATIENCE_MS)
        return;
    (void)kafka_fail(membership->client, RD_KAFKA_RESP_ERR__WAIT_COORD, NULL, &problem,
                     "cannot join the group \"%s\"", site_group(membership->site).text);
    set_problem(membership, &problem);
}

/* If the brokers do not answer in time, the session ends by itself. */
static void leave_group(struct membership *membership)
{
    struct kafka_client *client = membership->client;
    const struct kafka_library *library = &client->library;
    lose_all(membership);
    serve(membership, membership->queue, 0);
    rd_kafka_queue_t *queue = library->queue_new(client->handle);
    rd_kafka_error_t *failure = library->consumer_close_queue(client->handle, queue);
    int64_t deadline_ms = clock_steady_ms() + LEAVE_TIMEOUT_MS;
    while (!failure && !library->consumer_closed(client->handle) && clock_steady_ms() < deadline_ms)
        serve(membership, queue, 5);
    if (failure)
        library->error_destroy(failure);
    library->queue_destroy(queue);
}

static void *run(void *argument)
{
    struct membership *membership = argument;
    while (!atomic_load(&membership->is_leaving)) {
        serve(membership, membership->queue, TICK_MS);
        (void)check_member_id(membership);
        report_long_wait(membership);
    }
    leave_group(membership);
    return NULL;
}

static void prepare(const struct kafka_library *library, rd_kafka_conf_t *settings)
{
    library->conf_set_events(settings, RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR);
}

static bool subscribe(struct membership *membership, const char *label, struct error *error)
{
    /* A member hears of a rebalance in the answer to a heartbeat. */
    const struct kafka_setting defaults[] = {
        {"client.id", label},
        {"session.timeout.ms", TEXT_OF(SESSION_TIMEOUT_MS)},
        {"heartbeat.interval.ms", "250"},
        {NULL, NULL},
    };
    struct kafka_config config = {
        .type = RD_KAFKA_CONSUMER, .defaults = defaults, .prepare = prepare};
    struct kafka_client *client = membership->client =
        site_connect(membership->site, config, error);
    TRY(client);
    const struct kafka_library *library = &client->library;
    membership->queue = library->queue_get_consumer(client->handle);
    rd_kafka_topic_partition_list_t *topics = library->topic_partition_list_new(1);
    library->topic_partition_list_add(topics, site_topic(membership->site, TOPIC_SHUFFLE).text,
                                      RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = library->poll_set_consumer(client->handle);
    if (!code)
        code = library->subscribe(client->handle, topics);
    library->topic_partition_list_destroy(topics);
    return !code || kafka_fail(client, code, NULL, error, "cannot join the group \"%s\"",
                               site_group(membership->site).text);
}

struct membership *membership_join(const struct site *site, const struct charter *charter,
                                   const char *label, const struct bell *bell, struct error *error)
{
    struct membership *membership = malloc(sizeof *membership);
    if (!membership)
        return FAIL_MEMORY_NULL(error);
    *membership = (struct membership){
        .site = site,
        .charter = *charter,
        .bell = bell,
        .outside_since_ms = clock_steady_ms(),
        .standing = {.slots.total = charter->slot_count, .term = 1},
    };
    membership->charter.pipeline = (struct buffer){0};
    monitor_init(&membership->monitor);
    if ((membership->caretaker = caretaker_start(site, &membership->charter, bell, error)) &&
        subscribe(membership, label, error) &&
        thread_start(&membership->thread, THREAD_STACK_BYTES, run, membership, error))
        return membership;
    membership_leave(membership);
    return NULL;
}

void membership_leave(struct membership *membership)
{
    if (!membership)
        return;
    atomic_store(&membership->is_leaving, true);
    if (membership->queue) {
        membership->client->library.queue_yield(membership->queue);
        thread_join(&membership->thread);
        membership->client->library.queue_destroy(membership->queue);
    }
    kafka_client_close(membership->client);
    kafka_client_close(atomic_load(&membership->spare));
    caretaker_stop(membership->caretaker);
    monitor_destroy(&membership->monitor);
    free(membership);
}

void membership_look(struct membership *membership, struct standing *standing)
{
    monitor_enter(&membership->monitor);
    *standing = membership->standing;
    monitor_leave(&membership->monitor);
    struct error problem;
    caretaker_look(membership->caretaker, &problem);
    if (problem.kind && (!standing->problem.kind || problem.kind != ERROR_IO))
        standing->problem = problem;
}

void membership_release(struct membership *membership)
{
    struct standing *standing = &membership->standing;
    monitor_enter(&membership->monitor);
    if (standing->must_release) {
        for (size_t i = 0; i < COUNT_OF(standing->slots.bits); i++)
            standing->slots.bits[i] &= ~membership->revoked.bits[i];
        standing->term++;
        standing->must_release = false;
    }
    monitor_leave(&membership->monitor);
    membership->client->library.queue_yield(membership->queue);
    bell_ring(membership->bell);
}

void membership_trim(struct membership *membership, enum site_topic topic, size_t partition,
                     int64_t offset)
{
    caretaker_trim(membership->caretaker, topic, partition, offset);
}

const struct site *membership_site(const struct membership *membership)
{
    return membership->site;
}

/* For admin calls, librdkafka can hold on to a broker that has gone, so only a client that has
 * never had trouble is used again. */
struct kafka_client *membership_borrow_client(struct membership *membership, struct error *error)
{
    struct kafka_client *client = atomic_exchange(&membership->spare, NULL);
    if (client && !kafka_client_has_trouble(client, 0))
        return client;
    kafka_client_close(client);
    /* So that asking for the group's offsets does not wait for open transactions. */
    static const struct kafka_setting defaults[] = {{"isolation.level", "read_uncommitted"},
                                                    {NULL, NULL}};
    return site_connect(membership->site,
                        (struct kafka_config){RD_KAFKA_CONSUMER, .defaults = defaults}, error);
}

void membership_return_client(struct membership *membership, struct kafka_client *client,
                              bool has_worked)
{
    (void)client->library.poll(client->handle, 0);
    kafka_client_close(has_worked ? atomic_exchange(&membership->spare, client) : client);
}

const struct charter *membership_charter(const struct membership *membership)
{
    return &membership->charter;
}

bool membership_check_term(struct membership *membership, uint64_t term, struct error *error)
{
    struct member_id id = ask_member_id(membership->client);
    monitor_enter(&membership->monitor);
    bool stands = membership->standing.term == term && *id.text &&
                  strcmp(id.text, membership->member_id.text) == 0;
    monitor_leave(&membership->monitor);
    if (!stands)
        return FAIL(error, ERROR_BUSY, "this member no longer has its slots");
    struct error problem;
    caretaker_look(membership->caretaker, &problem);
    if (problem.kind == ERROR_DAMAGED)
        *error = problem;
    return problem.kind != ERROR_DAMAGED;
}

rd_kafka_consumer_group_metadata_t *membership_vouch(struct membership *membership, uint64_t term,
                                                     struct error *error)
{
    const struct kafka_library *library = &membership->client->library;
    rd_kafka_consumer_group_metadata_t *generation =
        library->consumer_group_metadata(membership->client->handle);
    if (!generation) {
        error_set(error, ERROR_BUSY, "this member is not in the group");
        return NULL;
    }
    if (membership_check_term(membership, term, error))
        return generation;
    library->consumer_group_metadata_destroy(generation);
    return NULL;
}
