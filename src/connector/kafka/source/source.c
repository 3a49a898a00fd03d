#include "connector/kafka/source/lane.h"
#include "connector/kafka/source/partitions.h"

#include <stdlib.h>

/* Less than this is not worth another worker's time. */
#define LEAST_LANE_BYTES (128 * KIB)

struct kafka_source {
    struct source base;
    struct arena arena;
    struct topic_options options;
    struct partitions partitions;
    struct topic_lane *lanes;
    size_t lane_count;

    /* Of the last step. */
    struct partition *partition;
    size_t used_lanes;
    struct buffer rejects;
};

static struct kafka_source *self_of(struct source *source)
{
    return (struct kafka_source *)source;
}

static const struct partitions *partitions_of(const struct source *source)
{
    return &((const struct kafka_source *)source)->partitions;
}

static void close_source(struct source *source)
{
    struct kafka_source *self = self_of(source);
    if (!self)
        return;
    partitions_free(&self->partitions);
    for (size_t i = 0; i < self->lane_count; i++)
        topic_lane_free(&self->lanes[i]);
    free(self->lanes);
    buffer_free(&self->rejects);
    arena_free(&self->arena);
    free(self);
}

static bool make_lanes(struct kafka_source *self, const struct source_config *config,
                       struct error *error)
{
    size_t bytes = config->lane_count * sizeof *self->lanes;
    if (!(self->lanes = aligned_alloc(_Alignof(struct topic_lane), bytes)))
        return FAIL_MEMORY(error);
    memset(self->lanes, 0, bytes);
    self->lane_count = config->lane_count;
    for (size_t i = 0; i < self->lane_count; i++)
        TRY(topic_lane_init(&self->lanes[i], &self->options, config->skip_bad_records, error));
    return true;
}

static struct source *open_source(const struct source_config *config, struct slice position,
                                  struct error *error)
{
    struct kafka_source *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    self->base.type = &KAFKA_SOURCE_TYPE;
    if (!topic_options_read(config->relation, &self->arena, &self->options, error) ||
        !partitions_load(&self->partitions, &self->options, config, position, error) ||
        !make_lanes(self, config, error) ||
        !partitions_start(&self->partitions, config->warner, error)) {
        close_source(&self->base);
        return NULL;
    }
    /* The last run may have ended between a checkpoint and its mirror. */
    if (!self->partitions.is_replay)
        watcher_mirror(self->partitions.watcher, position);
    return &self->base;
}

static void lay_out(struct kafka_source *self, size_t lane_bytes)
{
    const struct chunk_list *chunks = &self->partition->chunks;
    size_t share = MIN(lane_bytes, MAX(chunks->bytes / self->lane_count, LEAST_LANE_BYTES));
    struct topic_chunk *next = chunks->first;
    for (self->used_lanes = 0; next && self->used_lanes < self->lane_count; self->used_lanes++) {
        struct topic_chunk *first = next;
        for (size_t bytes = 0; next && (bytes < share || !next->count); next = next->next)
            bytes += next->bytes;
        topic_lane_begin(&self->lanes[self->used_lanes], first, next);
    }
}

static bool begin_step(struct source *source, size_t lane_bytes, enum source_supply *supply,
                       size_t *lanes, struct error *error)
{
    struct kafka_source *self = self_of(source);
    struct partitions *partitions = &self->partitions;
    self->partition = NULL;
    self->used_lanes = 0;
    TRY(partitions_update(partitions, error));
    *supply = SOURCE_IDLE;
    if ((self->partition = partitions_next(partitions))) {
        *supply = SOURCE_READY;
        lay_out(self, lane_bytes);
    } else if (partitions->once && partitions_are_finished(partitions)) {
        *supply = SOURCE_EXHAUSTED;
    }
    *lanes = self->used_lanes;
    return true;
}

size_t kafka_source_step_partition(const struct source *source)
{
    return (size_t)((const struct kafka_source *)source)->partition->bookmark.partition;
}

static bool read_lane(struct source *source, size_t lane, struct batch *batch, struct error *error)
{
    return topic_lane_read(&self_of(source)->lanes[lane], batch, error);
}

static bool reject(struct source *source, size_t lane, size_t row, const char *reason,
                   struct error *error)
{
    return topic_lane_reject(&self_of(source)->lanes[lane], row, reason, error);
}

/* Moves the partition to where a lane has ended. */
static void advance(struct kafka_source *self, const struct topic_lane *lane)
{
    struct partition *partition = self->partition;
    while (partition->chunks.first != lane->chunk) {
        struct topic_chunk *chunk = chunk_list_take(&partition->chunks);
        partition->bookmark.offset = chunk->end_offset;
        fetcher_release(self->partitions.fetcher, chunk);
    }
    if (lane->chunk != lane->end) {
        lane->chunk->first = lane->next;
        partition->bookmark.offset = lane->chunk->records[lane->next].offset;
    }
}

static bool end_step(struct source *source, struct source_outcome *outcome, struct error *error)
{
    struct kafka_source *self = self_of(source);
    *outcome = (struct source_outcome){0};
    buffer_clear(&self->rejects);
    for (bool joins = true; joins && outcome->lanes_kept < self->used_lanes;) {
        struct topic_lane *lane = &self->lanes[outcome->lanes_kept++];
        topic_lane_settle(lane);
        joins = lane->chunk == lane->end;
        advance(self, lane);
        outcome->records += lane->records;
        outcome->bytes += lane->bytes;
        outcome->stopped_by = lane->stop.kind != ERROR_NONE ? &lane->stop : NULL;
        buffer_put_slice(&self->rejects, buffer_slice(&lane->rejects));
    }
    self->partition->bookmark.has_had_row |= outcome->records > 0;
    self->partitions.revision++;
    outcome->rejects = BUFFER_ITEMS(&self->rejects, struct reject);
    outcome->reject_count = BUFFER_COUNT(&self->rejects, struct reject);
    return buffer_check(&self->rejects, error);
}

static struct source_wait next_wait(struct source *source)
{
    const struct partitions *partitions = partitions_of(source);
    return (struct source_wait){
        .descriptor = partitions->bell.descriptor,
        .deadline_ms = INT64_MAX,
        .problem = partitions->problem.kind != ERROR_NONE ? &partitions->problem : NULL,
        .wants_checkpoint = partitions->wants_checkpoint,
    };
}

static struct source_extent measure(struct source *source)
{
    const struct partitions *partitions = partitions_of(source);
    struct source_extent extent = {.unit = partitions->has_begun ? EXTENT_RECORDS : EXTENT_UNKNOWN};
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        const struct partition *partition = partitions_at(partitions, i);
        if (!partition->is_assigned)
            continue;
        int64_t surveyed = watcher_peek_end(partitions->watcher, i);
        int64_t end = MAX(partition->bookmark.end, MIN(surveyed, partition->limit));
        extent.unread += (uint64_t)MAX(end - partition->bookmark.offset, 0);
    }
    return extent;
}

static void save(const struct source *source, struct buffer *position)
{
    const struct partitions *partitions = partitions_of(source);
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        if (partitions_at(partitions, i)->is_known)
            bookmark_save(&partitions_at(partitions, i)->bookmark, position);
    }
}

static uint64_t revision(const struct source *source)
{
    return partitions_of(source)->revision;
}

static void acknowledge(struct source *source, struct slice position)
{
    watcher_mirror(partitions_of(source)->watcher, position);
}

static struct split_watermarks step_watermarks(const struct source *source)
{
    const struct partitions *partitions = partitions_of(source);
    const struct partition *own = ((const struct kafka_source *)source)->partition;
    struct split_watermarks watermarks = {own->bookmark.watermark_us, INT64_MAX};
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        const struct partition *other = partitions_at(partitions, i);
        if (other != own && !partition_is_blank(other))
            watermarks.others_us = MIN(watermarks.others_us, other->bookmark.watermark_us);
    }
    /* What waited in it was only markers, so it holds the others back no longer. */
    if (partition_is_blank(own) && watermarks.others_us != INT64_MAX)
        watermarks.own_us = watermarks.others_us;
    return watermarks;
}

static void note_watermark(struct source *source, int64_t own_us)
{
    struct bookmark *bookmark = &self_of(source)->partition->bookmark;
    if (bookmark->has_had_row)
        bookmark->watermark_us = own_us;
}

int64_t kafka_source_watermark(const struct source *source)
{
    const struct partitions *partitions = partitions_of(source);
    int64_t lowest_us = partitions->has_begun ? INT64_MAX : INT64_MIN;
    for (size_t i = 0; i < partitions_count(partitions); i++) {
        const struct partition *partition = partitions_at(partitions, i);
        if (!partition_is_blank(partition))
            lowest_us = MIN(lowest_us, partition->bookmark.watermark_us);
    }
    return lowest_us;
}

static bool check_history(const struct source_config *config, struct slice position,
                          struct error *error)
{
    struct arena arena = {0};
    struct topic_options options;
    struct partitions partitions = {0};
    bool ok = topic_options_read(config->relation, &arena, &options, error) &&
              partitions_load(&partitions, &options, config, position, error) &&
              partitions_check_history(&partitions, error);
    partitions_free(&partitions);
    arena_free(&arena);
    return ok;
}

const struct source_type KAFKA_SOURCE_TYPE = {
    .name = "kafka",
    .check = topic_options_check,
    .open = open_source,
    .close = close_source,
    .begin_step = begin_step,
    .read = read_lane,
    .reject = reject,
    .end_step = end_step,
    .wait = next_wait,
    .measure = measure,
    .save = save,
    .revision = revision,
    .acknowledge = acknowledge,
    .step_watermarks = step_watermarks,
    .note_watermark = note_watermark,
    .list_splits = position_list_splits,
    .check_history = check_history,
};
