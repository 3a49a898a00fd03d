#include "table/table.h"

#include "table/undo.h"

#include <stdlib.h>

#define SEGMENT_MIN_BYTES (16 * KIB)
#define SEGMENT_MAX_BYTES (64 * MIB)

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

    size_t segment_bytes =
        MAX(MIN(config->options.retention_bytes / 4, SEGMENT_MAX_BYTES), SEGMENT_MIN_BYTES);
    struct table_progress baseline = {0};
    bool ok = progress_copy(made->progress, &baseline, error) &&
              changelog_catch_up(config->folder, made->layout, made->progress, error) &&
              progress_ensure(made->progress, slice_of(""), config->options.buckets, error) &&
              log_writer_open(&made->log, config->folder, made->progress->log_end, segment_bytes,
                              error) &&
              undo_to_baseline(made, &baseline, memory_bytes, undone_keys, error);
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
            TRY(changelog_seal(record, table->layout, table->progress, error) &&
                publisher_add(table->publisher, &table->log, record, error));
    }
    return true;
}
