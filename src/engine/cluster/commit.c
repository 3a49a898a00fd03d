/* A member's checkpoint is one transaction: the changed keys, what goes to other slots, the sinks'
 * output, and the offsets. Only after that does it reach the local store, which is a cache. */
#include "base/clock.h"
#include "connector/kafka/kafka_sink.h"
#include "connector/kafka/kafka_source.h"
#include "engine/cluster/cluster.h"

#include <stdio.h>

#define RECORD_BYTES (512 * KIB)
#define COPY_SAVE_INTERVAL_MS 5000

bool cluster_collect(struct engine *engine, struct sink *sink, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    size_t index = (size_t)(sink - engine->sinks);
    if (sink->type != &KAFKA_SINK_TYPE || !latest_records_suffice(sink->relation)) {
        buffer_put_slice(&tenure->events[index], buffer_slice(&sink->output.events));
        tenure->event_bytes += sink->output.events.size;
        return buffer_check(&tenure->events[index], error);
    }
    struct latest_records *latest = &tenure->latest[index];
    size_t before = latest->arena.used_bytes;
    struct reader events = reader_of(buffer_slice(&sink->output.events));
    for (struct event event; event_read(&events, &event);)
        TRY(latest_records_add(latest, event.body, error));
    tenure->event_bytes += latest->arena.used_bytes - before;
    return true;
}

static void stage_latest(struct latest_records *latest, const struct sink *sink,
                         struct buffer *events)
{
    struct buffer rendered = {0};
    latest_records_take(latest, &rendered);
    if (rendered.size)
        event_write(
            &(struct event){EVENT_LINES, sink->output.table, .body = buffer_slice(&rendered)},
            events);
    events->failed |= rendered.failed;
    buffer_free(&rendered);
}

bool cluster_is_at_limit(const struct engine *engine)
{
    const struct tenure *tenure = engine->cluster->tenure;
    return tenure->exchange.outgoing_bytes + tenure->event_bytes >= engine->budget.unpublished;
}

/* Capturing */

static bool add_offset(struct parcel *parcel, const char *topic, size_t partition, int64_t offset,
                       struct slice text, struct error *error)
{
    struct group_offset added = {arena_copy(&parcel->arena, slice_of(topic)),
                                 (int32_t)partition,
                                 offset,
                                 {arena_copy(&parcel->arena, text), text.size}};
    buffer_append(&parcel->offsets, &added, sizeof added);
    return ((added.topic && added.text.data) || FAIL_MEMORY(error)) &&
           buffer_check(&parcel->offsets, error);
}

/* Two sources may read one topic. The group is told of the one that is further behind. */
static bool add_input_offset(struct parcel *parcel, const char *topic,
                             struct partition_progress progress, struct error *error)
{
    struct group_offset *all = BUFFER_ITEMS(&parcel->offsets, struct group_offset);
    for (size_t i = 0; i < BUFFER_COUNT(&parcel->offsets, struct group_offset); i++) {
        if (all[i].partition == progress.partition && strcmp(all[i].topic, topic) == 0) {
            all[i].offset = MIN(all[i].offset, MAX(progress.offset, 0));
            return true;
        }
    }
    return add_offset(parcel, topic, (size_t)progress.partition, MAX(progress.offset, 0),
                      slice_of(""), error);
}

static bool share_position(struct engine *engine, size_t index, size_t slot, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    const struct buffer *position = &engine->record.relations[index].position;
    const char *topic =
        connector_option(engine->config.definition->plan->relations[index], "topic", "");
    struct reader entries = reader_of(buffer_slice(position));
    char *bytes = arena_alloc(&tenure->parcel.arena, position->size + 1);
    size_t size = 0;
    TRY((bytes || FAIL_MEMORY(error)) && buffer_check(position, error));
    for (struct partition_progress progress; kafka_position_next(&entries, &progress);) {
        if ((size_t)progress.partition % tenure->slots.total != slot)
            continue;
        copy_bytes(bytes + size, progress.entry.data, progress.entry.size);
        size += progress.entry.size;
        TRY(add_input_offset(&tenure->parcel, topic, progress, error));
    }
    tenure->records[slot].shares[index].position = (struct slice){bytes, size};
    return true;
}

/* What the member has counted goes to its first slot. */
static void share_counts(struct engine *engine, size_t index)
{
    struct tenure *tenure = engine->cluster->tenure;
    const struct relation_record *relation = &engine->record.relations[index];
    struct slot_share *first = &tenure->records[slots_next(&tenure->slots, 0)].shares[index];
    uint64_t records = relation->records;
    uint64_t rejected = relation->rejected;
    FOR_EACH_SLOT (slot, &tenure->slots) {
        struct slot_share *share = &tenure->records[slot].shares[index];
        records -= share->records;
        rejected -= share->rejected;
        share->held_count = relation->held.counts[slot];
        share->held_example = slice_of(share->held_count ? relation->held.example : "");
    }
    first->records += records;
    first->rejected += rejected;
}

static bool mark_slot(struct engine *engine, size_t slot, struct slot_news *news,
                      struct buffer *scratch, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    struct slot_record *record = &tenure->records[slot];
    struct shard *shard = store_shard(engine->store, slot);
    struct state_key key = state_key_of(SLOT_SPACE, slice_of(""));
    struct slice before;
    for (size_t i = 0; i < engine->feed_count; i++)
        TRY(share_position(engine, engine->feeds[i].relation->index, slot, error));
    record->shuffle_offset = topic_reader_position(tenure->reader, slot);
    tenure->parcel.shuffle_offsets[slot] = record->shuffle_offset;
    tenure->parcel.journal_offsets[slot] = record->journal_offset;
    buffer_clear(scratch);
    slot_record_write(record, tenure_extent(engine), scratch);
    TRY(buffer_check(scratch, error) && shard_get(shard, &key, &before, error) &&
        (same_value(before, buffer_slice(scratch)) ||
         shard_put(shard, &key, buffer_slice(scratch), error)));

    news->sent_bytes = record->sent_bytes;
    news->received_bytes = record->received_bytes;
    buffer_clear(scratch);
    slot_news_write(news, scratch);
    return buffer_check(scratch, error) &&
           add_offset(&tenure->parcel, site_topic(&cluster->site, TOPIC_SHUFFLE).text, slot,
                      record->shuffle_offset, buffer_slice(scratch), error);
}

static bool move_buffer(struct buffer *from, struct buffer *to, struct error *error)
{
    buffer_free(to);
    *to = *from;
    *from = (struct buffer){0};
    return buffer_check(to, error);
}

bool cluster_mark(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct tenure *tenure = cluster->tenure;
    struct parcel *parcel = &tenure->parcel;
    arena_reset(&parcel->arena);
    buffer_clear(&parcel->offsets);
    parcel->is_committed = false;
    memcpy(parcel->state_ends, cluster->copy.offsets, sizeof parcel->state_ends);

    shuffle_send_watermarks(engine);
    journal_topic_mark(engine);
    tenure->records[slots_next(&tenure->slots, 0)].sent_bytes += tenure->exchange.outgoing_bytes;
    tenure->exchange.outgoing_bytes = tenure->event_bytes = 0;
    for (size_t slot = 0; slot < tenure->slots.total; slot++)
        TRY(move_buffer(&tenure->exchange.outgoing[slot], &parcel->sections[slot], error));
    for (size_t i = 0; i < engine->sink_count; i++) {
        stage_latest(&tenure->latest[i], &engine->sinks[i], &tenure->events[i]);
        engine->sinks[i].record->records += tenure->events[i].size > 0;
        TRY(move_buffer(&tenure->events[i], &parcel->events[i], error));
    }
    for (size_t i = 0; i < engine->record.relation_count; i++)
        share_counts(engine, i);

    struct slot_news news = {.is_busy = tenure_is_busy(engine)};
    struct buffer scratch = {0};
    bool ok = true;
    tenure->was_busy = news.is_busy;
    snprintf(news.owner, sizeof news.owner, "%s", cluster->label);
    FOR_EACH_SLOT (slot, &tenure->slots)
        ok = ok && mark_slot(engine, slot, &news, &scratch, error);
    buffer_free(&scratch);
    return ok;
}

/* Committing */

struct writing {
    const struct engine *engine;
    struct committer *committer;
    struct topic_name topic;
    struct buffer record;
};

static bool write_state(struct writing *writing, const struct run *run, struct error *error)
{
    const struct slots *slots = &writing->engine->cluster->tenure->slots;
    struct run_cursor cursor = {0};
    bool ok = true;
    for (size_t shard = 0; ok && run && shard < SHARD_COUNT; shard++) {
        for (run_cursor_seek(&cursor, run, shard, slice_of("")); ok && !cursor.at_end;
             run_cursor_next(&cursor)) {
            assert(slots_cover(slots, shard));
            ok = buffer_check(&cursor.key, error) &&
                 committer_send(writing->committer, writing->topic.text,
                                (int32_t)(shard % slots->total), buffer_slice(&cursor.key),
                                cursor.value, error);
        }
    }
    buffer_free(&cursor.key);
    return ok;
}

static bool write_sections(struct writing *writing, size_t slot, struct slice all,
                           struct error *error)
{
    struct reader sections = reader_of(all);
    const char *start = sections.next;
    for (struct section section; section_read(&sections, &section);) {
        struct slice record = {start, (size_t)(sections.next - start)};
        if (record.size < RECORD_BYTES && reader_left(&sections))
            continue;
        TRY(committer_send(writing->committer, writing->topic.text, (int32_t)slot, NO_VALUE, record,
                           error));
        start = sections.next;
    }
    return true;
}

static bool write_to_topic(struct writing *writing, const struct sink *sink, struct slice all,
                           struct error *error)
{
    const char *topic = connector_option(sink->relation, "topic", "");
    struct reader events = reader_of(all);
    for (struct event event; event_read(&events, &event);) {
        struct reader rendered = reader_of(event.body);
        for (struct slice key, value;
             event.kind == EVENT_LINES && kafka_sink_next_record(&rendered, &key, &value);)
            TRY(committer_send(writing->committer, topic, PARTITION_BY_KEY, key, value, error));
    }
    return true;
}

static bool write_results(struct writing *writing, const struct sink *sink, size_t target,
                          struct slice all, struct error *error)
{
    struct reader events = reader_of(all);
    struct event shape = {EVENT_SHAPE, sink->output.table, .body = buffer_slice(&sink->shape)};
    struct buffer *record = &writing->record;
    buffer_clear(record);
    for (struct event event; event_read(&events, &event);) {
        if (!record->size)
            event_write(&shape, record);
        event_write(&event, record);
        if (record->size < RECORD_BYTES && reader_left(&events))
            continue;
        TRY(buffer_check(record, error) &&
            committer_send(writing->committer, writing->topic.text, (int32_t)target, NO_VALUE,
                           buffer_slice(record), error));
        record->size = 0;
    }
    return true;
}

static bool write_parcel(void *context, struct committer *committer, struct error *error)
{
    struct writing *writing = context;
    const struct engine *engine = writing->engine;
    const struct site *site = &engine->cluster->site;
    const struct tenure *tenure = engine->cluster->tenure;
    writing->committer = committer;
    writing->topic = site_topic(site, TOPIC_STATE);
    TRY(write_state(writing, store_pending_run(engine->store), error));
    writing->topic = site_topic(site, TOPIC_SHUFFLE);
    for (size_t slot = 0; slot < tenure->slots.total; slot++)
        TRY(write_sections(writing, slot, buffer_slice(&tenure->parcel.sections[slot]), error));
    writing->topic = site_topic(site, TOPIC_RESULTS);
    for (size_t i = 0; i < engine->sink_count; i++) {
        const struct sink *sink = &engine->sinks[i];
        struct slice events = buffer_slice(&tenure->parcel.events[i]);
        size_t target = cluster_target_of(engine->config.definition, sink->relation->index);
        TRY(target == NO_TARGET ? write_to_topic(writing, sink, events, error)
                                : write_results(writing, sink, target, events, error));
    }
    return true;
}

bool cluster_commit(const struct engine *engine, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct parcel *parcel = &tenure->parcel;
    struct writing writing = {.engine = engine};
    struct transaction transaction = {BUFFER_ITEMS(&parcel->offsets, struct group_offset),
                                      BUFFER_COUNT(&parcel->offsets, struct group_offset),
                                      write_parcel,
                                      &writing,
                                      TOPIC_STATE,
                                      parcel->state_ends};
    parcel->is_committed =
        parcel->is_committed || committer_commit(tenure->committer, &transaction, error);
    buffer_free(&writing.record);
    return parcel->is_committed;
}

bool cluster_persisted(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct parcel *parcel = &cluster->tenure->parcel;
    memcpy(cluster->copy.offsets, parcel->state_ends, sizeof parcel->state_ends);
    cluster->copy.current_us = clock_wall_us();
    /* The first one holds no work yet. */
    if (++cluster->tenure->commits > 1)
        cluster->setbacks = 0;
    for (size_t slot = 0; slot < cluster->tenure->slots.total; slot++)
        buffer_free(&parcel->sections[slot]);
    for (size_t i = 0; i < engine->sink_count; i++)
        buffer_free(&parcel->events[i]);
    FOR_EACH_SLOT (slot, &cluster->tenure->slots) {
        membership_trim(cluster->membership, TOPIC_SHUFFLE, slot, parcel->shuffle_offsets[slot]);
        membership_trim(cluster->membership, TOPIC_JOURNAL, slot, parcel->journal_offsets[slot]);
    }
    return clock_steady_ms() - cluster->copy.saved_ms < COPY_SAVE_INTERVAL_MS ||
           copy_save(engine, error);
}
