/* Beginning and ending a member's time with one set of slots. */
#include "base/clock.h"
#include "engine/cluster/cluster.h"

#include <inttypes.h>
#include <stdlib.h>

/* An owner numbers appended rows and rejects from its tenure, shifted by this. */
#define ROW_NUMBER_BITS 40

struct slot_extent tenure_extent(const struct engine *engine)
{
    return (struct slot_extent){engine->record.relation_count, engine->cluster->charter.slot_count};
}

bool tenure_is_busy(struct engine *engine)
{
    return calls_are_busy(engine) || graph_due_us(engine->graph) == INT64_MIN;
}

const struct slots *cluster_slots(const struct engine *engine)
{
    return &engine->cluster->tenure->slots;
}

size_t cluster_first_partition_count(const struct engine *engine, size_t source)
{
    return engine->cluster->first_partition_counts[source];
}

struct exchange *cluster_exchange(struct engine *engine)
{
    return &engine->cluster->tenure->exchange;
}

bool cluster_is_founding(const struct engine *engine)
{
    return engine->cluster->tenure->is_founding;
}

/* Errands */

static bool open_committer(struct cluster *cluster, enum site_topic fence,
                           struct committer **committer, struct error *error)
{
    const struct tenure *tenure = cluster->tenure;
    struct committer_config config = {&cluster->errand_site, cluster->membership, tenure->slots,
                                      tenure->term, fence};
    return *committer || (*committer = committer_open(&config, error));
}

static bool open_reader(struct cluster *cluster, enum site_topic topic, const int64_t *starts,
                        struct error *error)
{
    struct tenure *tenure = cluster->tenure;
    struct reader_config config = {&cluster->errand_site, topic, tenure->slots, starts, true};
    topic_reader_close(tenure->reader);
    return (tenure->reader = topic_reader_open(&config, error)) != NULL;
}

/* Until the earlier owners are fenced, they could still add to what is read. */
static bool take_over(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    return open_committer(cluster, TOPIC_SHUFFLE, &tenure->committer, error) &&
           (!engine->config.callees.count ||
            open_committer(cluster, TOPIC_JOURNAL, &tenure->journal.committer, error)) &&
           open_reader(cluster, TOPIC_STATE, cluster->copy.offsets, error);
}

static bool open_journal(struct engine *engine, struct error *error)
{
    int64_t starts[MAX_SLOTS];
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        starts[slot] = engine->cluster->tenure->records[slot].journal_offset;
    return open_reader(engine->cluster, TOPIC_JOURNAL, starts, error);
}

static bool open_shuffle(struct engine *engine, struct error *error)
{
    int64_t starts[MAX_SLOTS];
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        starts[slot] = engine->cluster->tenure->records[slot].shuffle_offset;
    return open_reader(engine->cluster, TOPIC_SHUFFLE, starts, error);
}

/* The slots' records */

static bool read_record(struct engine *engine, size_t slot, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct state_key key = state_key_of(SLOT_SPACE, slice_of(""));
    struct slice bytes;
    return shard_get(store_shard(engine->store, slot), &key, &bytes, error) &&
           (!bytes.data || (bytes.data = arena_copy(&tenure->arena, bytes)) ||
            FAIL_MEMORY(error)) &&
           slot_record_read(bytes, tenure_extent(engine), &tenure->arena, &tenure->records[slot],
                            error);
}

static void clear_relation(struct relation_record *relation)
{
    buffer_clear(&relation->position);
    relation->records = relation->rejected = 0;
    relation->watermark_us = NO_WATERMARK;
    relation->held = (struct held_errors){.space = relation->held.space};
    relation->mail = (struct mail_record){0};
}

static bool join_shares(struct engine *engine, size_t index, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct relation_record *relation = &engine->record.relations[index];
    struct held_errors *held = &relation->held;
    if (!(held->counts = ARENA_NEW(&tenure->arena, int64_t, tenure->slots.total)))
        return FAIL_MEMORY(error);
    held->since_us = clock_wall_us();
    relation->progress.appended_rows = engine->first_row_number;
    FOR_EACH_SLOT (slot, &tenure->slots) {
        const struct slot_share *share = &tenure->records[slot].shares[index];
        struct slice example = share->held_example;
        relation->records += share->records;
        relation->rejected += share->rejected;
        buffer_put_slice(&relation->position, share->position);
        held->count += held->counts[slot] = share->held_count;
        if (!*held->example)
            copy_bytes(held->example, example.data, MIN(example.size, HELD_MESSAGE_BYTES - 1));
    }
    return buffer_check(&relation->position, error);
}

static bool read_records(struct engine *engine, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    uint64_t number = 0;
    FOR_EACH_SLOT (slot, &tenure->slots) {
        TRY(read_record(engine, slot, error));
        number = MAX(number, tenure->records[slot].tenure + 1);
    }
    tenure->is_founding = slots_have(&tenure->slots, 0) && !tenure->records[0].tenure;
    FOR_EACH_SLOT (slot, &tenure->slots)
        tenure->records[slot].tenure = number;
    engine->first_row_number = number << ROW_NUMBER_BITS;
    for (size_t i = 0; i < engine->record.relation_count; i++)
        TRY(join_shares(engine, i, error));
    return true;
}

/* Beginning */

static bool start_courier(struct engine *engine, struct sink *sink, struct error *error)
{
    const struct definition *definition = engine->config.definition;
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    size_t number = cluster_target_of(definition, sink->relation->index);
    if (number == NO_TARGET)
        return true;
    /* A query's table is made at once, even if the result stays empty. */
    if (tenure->is_founding)
        event_write(&(struct event){EVENT_CREATE, .table = sink->output.table},
                    &tenure->events[sink - engine->sinks]);
    struct database_target *target = &tenure->targets[number];
    if (target->courier || !slots_cover(&tenure->slots, number))
        return true;
    target->config = (struct cluster_courier_config){
        .site = &cluster->site,
        .membership = cluster->membership,
        .charter_id = cluster->charter.id,
        .number = number,
        .type = sink->type,
        .target = {sink->relation,
                   definition->folder,
                   engine->directory,
                   {cluster->charter.id, cluster->charter.id},
                   number + 1,
                   .warner = engine_warner(engine)},
        .bell = engine->config.bell,
    };
    return (target->courier = cluster_courier_start(&target->config, error)) != NULL;
}

static bool allocate(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure = calloc(1, sizeof *tenure);
    if (!tenure)
        return FAIL_MEMORY(error);
    struct arena *arena = &tenure->arena;
    size_t count = engine->record.relation_count;
    monitor_init(&tenure->journal.monitor);
    tenure->slots = tenure->exchange.slots = cluster->standing.slots;
    tenure->term = cluster->standing.term;
    return ((tenure->source_watermarks = ARENA_NEW(arena, int64_t, count)) &&
            (tenure->targets = ARENA_NEW(arena, struct database_target, count)) &&
            (tenure->latest = ARENA_NEW(arena, struct latest_records, count)) &&
            (tenure->events = ARENA_NEW(arena, struct buffer, count)) &&
            (tenure->parcel.events = ARENA_NEW(arena, struct buffer, count))) ||
           FAIL_MEMORY(error);
}

static void log_slots(const struct engine *engine)
{
    const struct tenure *tenure = engine->cluster->tenure;
    size_t count = 0;
    FOR_EACH_SLOT (slot, &tenure->slots)
        count++;
    engine_log(engine, false, "",
               "working on %zu of the cluster's %u slots; %" PRIu64 " keys restored", count,
               tenure->slots.total, tenure->restored_keys);
}

bool tenure_begin(struct engine *engine, struct error *error)
{
    TRY(allocate(engine, error));
    struct tenure *tenure = engine->cluster->tenure;
    memory_begin_watch(engine);
    if (tenure->term != engine->cluster->carried_term)
        journal_topic_drop_carried(engine);
    TRY(copy_keep_only(engine, &tenure->slots, error) &&
        member_run_errand(engine, take_over, error) && copy_catch_up(engine, error) &&
        read_records(engine, error));
    TRY(!tenure->journal.committer ||
        (member_run_errand(engine, open_journal, error) && journal_topic_recover(engine, error)));
    TRY(member_run_errand(engine, open_shuffle, error));
    bool ok = engine_open_work(engine, error);
    if (!engine->carried.dispatcher)
        cluster_resume_journal(engine);
    TRY(ok);
    shuffle_share_watermarks(engine);
    buffer_free(&tenure->journal.recovered);
    for (size_t i = 0; i < engine->sink_count; i++)
        TRY(start_courier(engine, &engine->sinks[i], error));
    tenure->is_open = engine->has_changes = true;
    /* A checkpoint tells the others who has the slots. Replaying results is no reason to hurry it.
     */
    engine->checkpointer.started_ms = clock_steady_ms();
    engine->checkpointer.is_requested = !engine->record.calls.replayed;
    log_slots(engine);
    return step_finish(engine, error);
}

/* Ending */

static void free_tenure(struct engine *engine)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    for (size_t i = 0; tenure->parcel.events && i < engine->record.relation_count; i++) {
        cluster_courier_stop(tenure->targets[i].courier);
        buffer_free(&tenure->events[i]);
        latest_records_free(&tenure->latest[i]);
        buffer_free(&tenure->parcel.events[i]);
    }
    topic_reader_close(tenure->reader);
    committer_close(tenure->committer);
    committer_close(tenure->journal.committer);
    exchange_free(&tenure->exchange);
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        buffer_free(&tenure->parcel.sections[slot]);
    buffer_free(&tenure->parcel.offsets);
    arena_free(&tenure->parcel.arena);
    buffer_free(&tenure->journal.recovered);
    buffer_free(&tenure->journal.marks);
    monitor_destroy(&tenure->journal.monitor);
    arena_free(&tenure->arena);
    free(tenure);
    cluster->tenure = NULL;
}

bool tenure_end(struct engine *engine, bool is_committed, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    if (!cluster->tenure)
        return true;
    bool ok = checkpoint_abandon(engine, error);
    if (is_committed && engine->calls.board.dispatcher && !engine->calls.is_winding_down) {
        journal_topic_pause(cluster);
        calls_carry(engine);
        cluster->carried_term = cluster->tenure->term;
    } else if (engine->calls.board.dispatcher) {
        cluster_resume_journal(engine);
    }
    engine_close_work(engine);
    free_tenure(engine);
    for (size_t i = 0; i < engine->record.relation_count; i++)
        clear_relation(&engine->record.relations[i]);
    engine->record.calls = (struct calls_record){0};
    return ok && copy_save(engine, error);
}
