/* Takes in what has been sent to the member's slots. A record of the shuffle topic is sections.
 *
 * The engine's own section is a watermark: a stage's space and its watermark (varints), and then
 * each slot that this holds for (varints). It follows the rows that came before it. */
#include "base/clock.h"
#include "connector/kafka/kafka_source.h"
#include "engine/cluster/cluster.h"

#define RECORDS_PER_STEP 512
/* Items take several times their bytes in an inbox. */
#define STEP_SHARE_OF_LANE 8
/* Sent for slots that have had no input, so that they hold nothing back. */
#define NO_OPINION INT64_MAX

bool shuffle_follow_sources(struct engine *engine)
{
    struct tenure *tenure = engine->cluster->tenure;
    bool has_moved = false;
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->feed_count; feed++) {
        int64_t *known_us = &tenure->source_watermarks[feed->relation->index];
        int64_t lowest_us = kafka_source_watermark(feed->source);
        /* The record's starts from nothing in each tenure, and moves on when the source is idle. */
        if (lowest_us != NO_OPINION && lowest_us > feed->record->watermark_us) {
            feed->record->watermark_us = feed->watermark_then_us = lowest_us;
            has_moved = true;
        }
        has_moved |= (lowest_us == NO_OPINION) != (*known_us == NO_OPINION);
        *known_us = lowest_us == NO_OPINION ? NO_OPINION : feed->record->watermark_us;
    }
    return has_moved && graph_next_timed_stage(engine->graph, &(size_t){0});
}

void shuffle_send_watermarks(struct engine *engine)
{
    struct tenure *tenure = engine->cluster->tenure;
    shuffle_follow_sources(engine);
    graph_find_local_times(engine->graph, tenure->source_watermarks);
    struct stage *stage;
    for (size_t cursor = 0; (stage = graph_next_timed_stage(engine->graph, &cursor));) {
        if (stage->time.local_us == stage->time.sent_us)
            continue;
        stage->time.sent_us = stage->time.local_us;
        char body[(2 + MAX_SLOTS) * VARINT_MAX_BYTES];
        char *end =
            varint_write(varint_write(body, stage->config.space), zigzag(stage->time.sent_us));
        FOR_EACH_SLOT (slot, &tenure->slots)
            end = varint_write(end, slot);
        for (size_t slot = 0; slot < tenure->slots.total; slot++)
            exchange_send(&tenure->exchange, slot,
                          (struct section){ENGINE_SECTION, {body, (size_t)(end - body)}});
    }
}

void shuffle_share_watermarks(struct engine *engine)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct stage *stage;
    for (size_t cursor = 0; (stage = graph_next_timed_stage(engine->graph, &cursor));) {
        int64_t lowest_us = NO_OPINION;
        stage->time.others_us = NO_OPINION;
        FOR_EACH_SLOT (slot, &tenure->slots) {
            const struct received_watermarks *received =
                slot_record_find_watermarks(&tenure->records[slot], stage->config.space);
            for (size_t from = 0; from < tenure->slots.total; from++) {
                int64_t from_us = received ? received->from_us[from] : NO_WATERMARK;
                lowest_us = MIN(lowest_us, from_us);
                if (!slots_have(&tenure->slots, from))
                    stage->time.others_us = MIN(stage->time.others_us, from_us);
            }
        }
        if (lowest_us != NO_OPINION)
            stage->time.received_us = MAX(stage->time.received_us, lowest_us);
    }
}

static bool take_watermark(struct engine *engine, size_t slot, struct slice body,
                           struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct reader reader = reader_of(body);
    struct received_watermarks *received =
        slot_record_ensure_watermarks(&tenure->records[slot], (uint32_t)reader_varint(&reader),
                                      tenure_extent(engine), &tenure->arena);
    int64_t watermark_us = reader_signed(&reader);
    TRY(received || FAIL_MEMORY(error));
    while (reader_left(&reader))
        received->from_us[reader_varint(&reader) % tenure->slots.total] = watermark_us;
    return true;
}

static bool take_record(struct engine *engine, const struct topic_record *record,
                        bool *has_watermarks, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct reader sections = reader_of(record->value);
    tenure->records[record->partition].received_bytes += record->value.size;
    for (struct section section; section_read(&sections, &section);) {
        *has_watermarks |= section.space == ENGINE_SECTION;
        if (section.space == ENGINE_SECTION)
            TRY(take_watermark(engine, record->partition, section.body, error));
        else
            buffer_append(&tenure->exchange.arrived, &section, sizeof section);
    }
    return (!sections.failed || fail_undecodable(error)) &&
           buffer_check(&tenure->exchange.arrived, error);
}

bool cluster_step(struct engine *engine, bool *has_worked, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct topic_record records[RECORDS_PER_STEP];
    size_t count;
    bool has_watermarks = false;
    TRY(topic_reader_next(tenure->reader, records, COUNT_OF(records),
                          engine->budget.lane / STEP_SHARE_OF_LANE, 0, &count, error));
    tenure->has_drained |= !topic_reader_left(tenure->reader);
    if (!(*has_worked = count > 0))
        return true;
    for (size_t i = 0; i < count; i++)
        TRY(take_record(engine, &records[i], &has_watermarks, error));
    engine->has_changes = true;
    engine->progressed_ms = clock_steady_ms();
    store_set_time(engine->store, engine->progressed_ms);
    TRY(step_finish(engine, error));
    if (has_watermarks)
        shuffle_share_watermarks(engine);
    return true;
}

bool cluster_may_read_input(const struct engine *engine)
{
    return engine->cluster->tenure->has_drained;
}

int cluster_descriptor(const struct engine *engine)
{
    return topic_reader_descriptor(engine->cluster->tenure->reader);
}
