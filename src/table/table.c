#include "table/table.h"

#include "base/failpoint.h"
#include "table/undo.h"

#include <stdlib.h>

#define SEGMENT_MIN_BYTES KIB
#define SEGMENT_MAX_BYTES (64 * MIB)

/* Undo is published in slices that double between these sizes. */
#define UNDO_SLICE_MIN_BYTES (16 * KIB)
#define UNDO_SLICE_MAX_BYTES (4 * MIB)

static bool open_log(struct table *table, const struct table_config *config, struct error *error)
{
    const char *folder = config->folder;
    struct table_progress *progress = table->progress;
    struct changelog_place place = {folder, table->layout, progress->log_end, UINT64_MAX};
    /* Followers have seen all that was announced, so it must be there to be undone. */
    TRY(config->is_new || (log_find_synced(folder, &place.durable, error) &&
                           changelog_catch_up(place, progress, error)));
    if (!table->layout->partition_count && !progress->partition_count)
        TRY(progress_add(progress, slice_of(""), 0, table->options.buckets, error));

    /* Retention takes whole segments, so each should be a small part of what is kept. */
    struct segment_limits limits = {
        .bytes = MAX(MIN(table->options.retention_bytes / 4, SEGMENT_MAX_BYTES), SEGMENT_MIN_BYTES),
        .age_ms = table->options.retention_ms < 0 ? INT64_MAX : table->options.retention_ms / 4,
    };
    uint64_t shown_end = config->shown_end;
    /* A changelog has a segment from the start, so that its loss does not pass for no changes. */
    TRY(log_writer_open(&table->log, folder, progress->log_end, limits, error) &&
        (!config->is_new || log_start_segment(&table->log, error)) &&
        (shown_end == UINT64_MAX || log_find_synced(folder, &shown_end, error)));
    table->log.announce_limit = shown_end;
    return log_sync(&table->log, error);
}

static bool publish_undo(struct table *table, struct error *error)
{
    if (!table->lanes->record.size)
        return buffer_check(&table->lanes->record, error);
    TRY(table_flush(table, error));
    publisher_release(table->publisher);
    return publisher_wait(table->publisher, publisher_ticket(table->publisher), INT64_MAX, error) &&
           failpoint("undo_published", error);
}

/* The store has only checkpointed rows, so it is just the changelog that must go back. */
static bool undo_to(struct table *table, const struct table_progress *baseline, size_t memory_bytes,
                    uint64_t *undone_keys, struct error *error)
{
    struct undo undo;
    undo_open(&undo, table_place(table), baseline, memory_bytes);
    bool ok = true;
    for (size_t slice_bytes = UNDO_SLICE_MIN_BYTES;
         ok && (ok = undo_next(&undo, error)) && !undo.at_end; ++*undone_keys) {
        table_log(table, 0, &undo.change);
        if (table->lanes->record.size >= slice_bytes) {
            ok = publish_undo(table, error);
            slice_bytes = MIN(2 * slice_bytes, UNDO_SLICE_MAX_BYTES);
        }
    }
    undo_close(&undo);
    return ok && publish_undo(table, error);
}

bool table_open(const struct table_config *config, size_t memory_bytes, struct table **table,
                uint64_t *undone_keys, struct error *error)
{
    size_t size = sizeof **table + config->lane_count * sizeof(struct table_lane);
    struct table *made = *table = aligned_alloc(_Alignof(struct table), size);
    if (!made)
        return FAIL_MEMORY(error);
    memset(made, 0, size);
    made->layout = config->layout;
    made->options = config->options;
    made->progress = config->progress;
    made->publisher = config->publisher;
    made->lane_count = config->lane_count;
    if (!config->folder)
        return true;

    struct table_progress baseline = {0};
    bool ok = progress_copy(made->progress, &baseline, error) && open_log(made, config, error) &&
              undo_to(made, &baseline, memory_bytes, undone_keys, error);
    progress_free(&baseline);
    return ok;
}

void table_close(struct table *table)
{
    if (!table)
        return;
    for (size_t lane = 0; lane < table->lane_count; lane++)
        buffer_free(&table->lanes[lane].record);
    log_writer_close(&table->log);
    free(table);
}

bool table_flush(struct table *table, struct error *error)
{
    for (size_t lane = 0; lane < table->lane_count; lane++) {
        struct buffer *record = &table->lanes[lane].record;
        TRY(buffer_check(record, error));
        if (record->size)
            TRY(changelog_seal(record, table->layout, table->options.buckets, table->progress,
                               error) &&
                publisher_add(table->publisher, &table->log, record, error));
    }
    return true;
}

bool table_show_up_to(struct table *table, uint64_t end, struct error *error)
{
    bool owes_notice = table->log.announce_limit < MIN(end, table->progress->log_end);
    table->log.announce_limit = end;
    return !owes_notice || publisher_add(table->publisher, &table->log, &(struct buffer){0}, error);
}
