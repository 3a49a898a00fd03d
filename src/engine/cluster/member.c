/* A member's life: founding or finding the cluster, joining it, waiting for slots, and serving one
 * tenure after another. */
#include "base/clock.h"
#include "base/lock.h"
#include "connector/kafka/kafka_sink.h"
#include "engine/cluster/cluster.h"
#include "engine/summary.h"

#include <inttypes.h>
#include <stdio.h>

#define RETRY_PAUSE_MS 500
#define FAILURE_PATIENCE_MS 5000
/* So many tenures in a row that fail before they commit any work are a problem, for a while. */
#define MANY_SETBACKS 3
#define SETBACK_MEMORY_MS 60000
/* A member that has just joined gets its slots in a second round, and may have their state. */
#define SECOND_ROUND_MS 3000
#define SPARE_PATIENCE_MS 30000
/* For input of one partition, so that other members can still share the state. */
#define FEW_SLOTS 4
/* A checkpoint is one transaction, which must end before it times out. */
#define DIRTY_KEYS_MAX_BYTES (64 * MIB)

bool cluster_open(struct engine *engine, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    size_t count = definition->plan->relation_count;
    struct cluster *cluster = engine->cluster = ARENA_NEW(&engine->arena, struct cluster, 1);
    if (!cluster)
        return FAIL_MEMORY(error);
    monitor_init(&cluster->gate.monitor);
    if (!(cluster->inputs = ARENA_NEW(&engine->arena, struct input_topic, count)) ||
        !(cluster->first_partition_counts = ARENA_NEW(&engine->arena, size_t, count)))
        return FAIL_MEMORY(error);
    TRY(cluster_site_of(definition, &engine->arena, &cluster->site, error));
    cluster->errand_site = cluster->site;
    cluster->errand_site.stopping = &cluster->gives_up;
    snprintf(cluster->label, sizeof cluster->label, "%s:%" PRId64, lock_own_host().text,
             lock_own_process());
    engine->budget.dirty_keys = MIN(engine->budget.dirty_keys, DIRTY_KEYS_MAX_BYTES);
    return true;
}

void cluster_close(struct engine *engine)
{
    struct cluster *cluster = engine->cluster;
    journal_topic_drop_carried(engine);
    monitor_destroy(&cluster->gate.monitor);
    surveyor_stop(cluster->surveyor);
    membership_leave(cluster->membership);
    buffer_free(&cluster->charter.pipeline);
}

/* Waiting */

static bool have_slots_changed(struct cluster *cluster)
{
    const struct tenure *tenure = cluster->tenure;
    if (cluster->membership)
        membership_look(cluster->membership, &cluster->standing);
    return tenure && (cluster->standing.must_release || cluster->standing.term != tenure->term ||
                      !slots_equal(&cluster->standing.slots, &tenure->slots));
}

/* Fails if the group has a problem that will not pass. */
static bool report(struct engine *engine, const struct error *problem, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    const struct error *standing = &cluster->standing.problem;
    if (standing->kind != ERROR_NONE && standing->kind != ERROR_IO) {
        *error = *standing;
        return false;
    }
    if (cluster->setbacks && clock_steady_ms() - cluster->setback_ms > SETBACK_MEMORY_MS)
        cluster->setbacks = 0;
    bool keeps_failing = standing->kind == ERROR_NONE && cluster->setbacks >= MANY_SETBACKS;
    engine_report(engine, &cluster->problem,
                  problem         ? problem
                  : keeps_failing ? &cluster->setback
                                  : standing);
    return true;
}

static void note_setback(struct engine *engine, const struct error *cause)
{
    struct cluster *cluster = engine->cluster;
    engine_log(engine, true, cause->hint, "%s; going back to the last checkpoint", cause->message);
    cluster->setback = *cause;
    error_set_place(&cluster->setback, "this member keeps going back to its last checkpoint");
    cluster->setback.kind = ERROR_IO;
    cluster->setback_ms = clock_steady_ms();
    cluster->setbacks++;
}

bool member_wait(struct engine *engine, const struct error *problem, int64_t deadline_ms,
                 struct error *error)
{
    struct pollfd watched;
    if (have_slots_changed(engine->cluster) || *engine->config.stopping)
        return FAIL(error, ERROR_BUSY, "interrupted");
    return report(engine, problem, error) && lobby_serve(engine, false, error) &&
           engine_watch_patience(engine, error) &&
           bell_wait(engine->config.bell, &watched, 1, deadline_ms, error);
}

struct errand {
    struct engine *engine;
    errand_function *run;
    atomic_bool has_ended;
    bool ok;
    struct error error;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->ok = errand->run(errand->engine, &errand->error);
    errand->has_ended = true;
    bell_ring(errand->engine->config.bell);
    return NULL;
}

/* Fails only if the wait does. */
static bool try_errand(struct errand *errand, const struct error *problem, struct error *error)
{
    struct engine *engine = errand->engine;
    struct thread thread;
    errand->has_ended = false;
    TRY(thread_start(&thread, THREAD_STACK_BYTES, run_errand, errand, error));
    bool ok = true;
    while (ok && !errand->has_ended)
        ok = member_wait(engine, problem, clock_steady_ms() + RETRY_PAUSE_MS, error);
    engine->cluster->gives_up = !ok;
    thread_join(&thread);
    engine->cluster->gives_up = false;
    return ok;
}

bool member_run_errand(struct engine *engine, errand_function *run, struct error *error)
{
    struct errand errand = {engine, .run = run};
    struct error problem;
    TRY(try_errand(&errand, NULL, error));
    while (!errand.ok && errand.error.kind == ERROR_IO) {
        problem = errand.error;
        for (int64_t due_ms = clock_steady_ms() + RETRY_PAUSE_MS; clock_steady_ms() < due_ms;)
            TRY(member_wait(engine, &problem, due_ms, error));
        TRY(try_errand(&errand, &problem, error));
    }
    *error = errand.error;
    return errand.ok;
}

/* Joining */

/* With a slot for each partition, the group shares the input out as evenly as the state. */
static bool count_slots(struct engine *engine, uint32_t *slot_count, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct cluster *cluster = engine->cluster;
    size_t most = 0;
    cluster->input_count = 0;
    for (size_t i = 0; i < definition->plan->relation_count; i++) {
        const struct relation *relation = definition->plan->relations[i];
        struct input_topic topic = {.name = connector_option(relation, "topic", "")};
        if (definition->source_types[i] || definition->sink_types[i] == &KAFKA_SINK_TYPE)
            TRY(site_count_partitions(&cluster->errand_site, relation, &topic.partition_count,
                                      error));
        if (!definition->source_types[i])
            continue;
        cluster->inputs[cluster->input_count++] = topic;
        most = MAX(most, topic.partition_count);
    }
    most = most > 1 ? MIN(most, MAX_SLOTS) : FEW_SLOTS;
    *slot_count =
        (uint32_t)(engine->settings->cluster_slots ? engine->settings->cluster_slots : most);
    return true;
}

static bool establish(struct engine *engine, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct cluster *cluster = engine->cluster;
    struct charter proposal = {.target_count = (uint32_t)cluster_target_count(definition)};
    struct charter *charter = &cluster->charter;
    buffer_free(&charter->pipeline);
    /* A member with another pipeline must create nothing, not even its sinks' topics. */
    bool ok = site_read_charter(&cluster->errand_site, charter, error) &&
              (!charter->id ||
               cluster_check_charter(definition, charter, cluster->first_partition_counts, error));
    buffer_free(&charter->pipeline);
    ok =
        ok && clock_random(&proposal.id, error) && count_slots(engine, &proposal.slot_count, error);
    cluster_describe_pipeline(definition, &proposal.pipeline);
    for (size_t i = 0; i < cluster->input_count; i++)
        buffer_put_varint(&proposal.pipeline, cluster->inputs[i].partition_count);
    ok = ok && buffer_check(&proposal.pipeline, error) &&
         site_establish(&cluster->errand_site, &proposal, charter, error) &&
         cluster_check_charter(definition, charter, cluster->first_partition_counts, error);
    buffer_free(&proposal.pipeline);
    return ok;
}

static bool join(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    TRY(member_run_errand(engine, establish, error));
    size_t wanted = engine->settings->cluster_slots;
    if (wanted && wanted != cluster->charter.slot_count)
        engine_log(engine, true, "", "the cluster keeps the %u slots that it began with",
                   cluster->charter.slot_count);
    engine->record.pipeline_id = engine->owner.pipeline = cluster->charter.id;
    TRY(copy_load(engine, error) && checkpoint_locally(engine, error) &&
        (cluster->membership = membership_join(&cluster->site, &cluster->charter, cluster->label,
                                               engine->config.bell, error)));
    struct surveyor_config config = {&cluster->site,  cluster->membership,  &cluster->charter,
                                     cluster->inputs, cluster->input_count, engine->config.bell};
    struct surveyor *surveyor = surveyor_start(&config, error);
    TRY(surveyor);
    cluster->surveyor = surveyor;
    if (engine->config.once)
        surveyor_ask(cluster->surveyor);
    return true;
}

/* Tenures */

/* A member that cannot write must not keep its slots from the others. */
static bool watch_failure(const struct engine *engine, struct error *error)
{
    const struct tenure *tenure = engine->cluster->tenure;
    const struct checkpointer *checkpointer = &engine->checkpointer;
    const struct error *failure = engine_persist_error(engine);
    if (!failure)
        return true;
    if (!checkpointer->thread.started && checkpointer->stage != CHECKPOINT_NONE &&
        tenure->parcel.is_committed &&
        (clock_wall_us() - checkpointer->problem.since_us) / 1000 > FAILURE_PATIENCE_MS) {
        *error = *failure;
        return FAIL_HINT(
            error, "the other members take this one's slots; mend its disk and start it again");
    }
    if (!tenure->is_handing_over ||
        clock_steady_ms() - tenure->handing_over_ms < FAILURE_PATIENCE_MS)
        return true;
    return FAIL(error, ERROR_BUSY, "%s", failure->message);
}

bool cluster_poll(struct engine *engine, bool *must_end, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    *must_end = tenure->is_handing_over = have_slots_changed(cluster);
    tenure->handing_over_ms = *must_end ? tenure->handing_over_ms : clock_steady_ms();
    TRY(watch_failure(engine, error));
    if (cluster->standing.term != tenure->term)
        return FAIL(error, ERROR_BUSY, "the group has taken this member's slots");
    TRY(report(engine, topic_reader_problem(tenure->reader), error));
    engine->has_changes |= shuffle_follow_sources(engine);
    engine->has_changes |= tenure->was_busy && !tenure_is_busy(engine);
    for (size_t i = 0; i < cluster->charter.target_count; i++) {
        struct database_target *target = &tenure->targets[i];
        uint64_t deliveries = target->state.deliveries;
        if (!target->courier)
            continue;
        cluster_courier_look(target->courier, &target->state);
        if (target->state.problem.kind != ERROR_NONE)
            error_set_place(&target->state.problem, "cannot deliver to \"%s\"",
                            target->config.target.relation->name);
        engine_report(engine, &target->problem, &target->state.problem);
        if (target->state.deliveries != deliveries)
            engine->progressed_ms = clock_steady_ms();
    }
    return true;
}

/* Gives true without slots if `once` has nothing left to do. */
static bool await_slots(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    int64_t spare_since_ms = clock_steady_ms();
    for (bool has_let_go = false;;) {
        membership_look(cluster->membership, &cluster->standing);
        if (cluster->standing.must_release) {
            membership_release(cluster->membership);
            continue;
        }
        bool is_spare = cluster->standing.has_joined && slots_are_empty(&cluster->standing.slots);
        if (cluster->standing.has_joined && !is_spare)
            return true;
        spare_since_ms = is_spare ? spare_since_ms : clock_steady_ms();
        if (engine->config.once && clock_steady_ms() - spare_since_ms > SECOND_ROUND_MS &&
            cluster_is_finished(engine))
            return true;
        if (!has_let_go && clock_steady_ms() - spare_since_ms > SPARE_PATIENCE_MS)
            TRY(has_let_go = copy_keep_only(engine, &cluster->standing.slots, error));
        TRY(member_wait(engine, NULL, clock_steady_ms() + OUTSIDE_POLL_MS, error));
    }
}

static bool serve_tenures(struct engine *engine, struct summary *summary, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    for (;;) {
        TRY(await_slots(engine, error));
        if (slots_are_empty(&cluster->standing.slots))
            return true;
        bool ok = tenure_begin(engine, error) && engine_loop(engine, error);
        bool was_open = cluster->tenure && cluster->tenure->is_open;
        bool is_handing_over = was_open && cluster->tenure->is_handing_over;
        bool goes_on =
            ok ? is_handing_over
               : error->kind == ERROR_BUSY || (is_handing_over && error->kind == ERROR_IO &&
                                               engine->calls.health.journal.kind == ERROR_IO);
        if (!ok && goes_on && was_open)
            note_setback(engine, error);
        summary_count_slots(summary, engine);
        struct error failure;
        if (!tenure_end(engine, ok, &failure)) {
            *error = ok || goes_on ? failure : *error;
            return false;
        }
        if (!goes_on || *engine->config.stopping)
            return ok;
    }
}

/* What a fenced member could not commit is another's to do, so that is no failure. */
bool cluster_run(struct engine *engine, struct summary *summary, struct error *error)
{
    engine->progressed_ms = clock_steady_ms();
    return (join(engine, error) && serve_tenures(engine, summary, error)) ||
           (error->kind == ERROR_BUSY && *engine->config.stopping);
}
