#include "store/snapshot.h"

void snapshot_close(struct snapshot *snapshot)
{
    disk_view_close(snapshot->view);
    for (size_t i = 0; i < SNAPSHOT_MAX_RUNS; i++)
        run_release(snapshot->runs[i]);
    *snapshot = (struct snapshot){0};
}

void scan_open(struct scan *scan, const struct snapshot *snapshot, struct key_range range)
{
    *scan = (struct scan){.snapshot = snapshot, .range = range, .last_shard = SHARD_COUNT - 1};
    if (range.key.data)
        scan->shard = scan->last_shard = shard_of(hash_bytes(range.key));
    disk_cursor_open(&scan->disk, snapshot->view);
}

void scan_start_at(struct scan *scan, size_t shard, struct slice key)
{
    assert(!scan->prefix.size && !scan->range.key.data && shard < SHARD_COUNT);
    scan->shard = shard;
    scan->start = key;
}

void scan_close(struct scan *scan)
{
    disk_cursor_close(&scan->disk);
    for (size_t i = 0; i < SNAPSHOT_MAX_RUNS; i++)
        buffer_free(&scan->runs[i].key);
    buffer_free(&scan->prefix);
    buffer_free(&scan->current);
}

static bool enter_shard(struct scan *scan, struct error *error)
{
    buffer_clear(&scan->prefix);
    disk_key_append(scan->shard, scan->range.space, scan->range.key, &scan->prefix);
    struct buffer *first = &scan->current;
    buffer_clear(first);
    buffer_put_slice(first, buffer_slice(&scan->prefix));
    if (scan->start.size)
        buffer_put_slice(first, scan->start);
    scan->start = NO_VALUE;
    TRY(buffer_check(&scan->prefix, error) && buffer_check(first, error));
    const struct snapshot *snapshot = scan->snapshot;
    if (snapshot->other && slots_cover(&snapshot->other_slots, scan->shard))
        snapshot = snapshot->other;
    if (scan->disk.view != snapshot->view) {
        disk_cursor_close(&scan->disk);
        disk_cursor_open(&scan->disk, snapshot->view);
    }
    for (size_t i = 0; i < SNAPSHOT_MAX_RUNS; i++) {
        const struct run *run = snapshot->runs[i];
        scan->runs[i].at_end = true;
        if (run)
            run_cursor_seek(&scan->runs[i], run, scan->shard, buffer_slice(first));
    }
    return disk_cursor_seek(&scan->disk, buffer_slice(first), error);
}

/* Moves every cursor that stands on the current key. */
static bool pass_current(struct scan *scan, struct error *error)
{
    struct slice current = buffer_slice(&scan->current);
    for (size_t i = 0; i < SNAPSHOT_MAX_RUNS; i++) {
        if (!scan->runs[i].at_end && slice_equal(buffer_slice(&scan->runs[i].key), current))
            run_cursor_next(&scan->runs[i]);
    }
    return scan->disk.at_end || !slice_equal(scan->disk.key, current) ||
           disk_cursor_next(&scan->disk, error);
}

static bool in_range(const struct scan *scan, struct slice key)
{
    return scan->range.key.data ? slice_equal(key, buffer_slice(&scan->prefix))
                                : slice_starts_with(key, buffer_slice(&scan->prefix));
}

/* Takes the lowest key that a cursor stands on, with its newest value. */
static bool take_lowest(struct scan *scan, bool *found, struct error *error)
{
    struct slice lowest = scan->disk.at_end ? NO_VALUE : scan->disk.key;
    scan->value = scan->disk.value;
    for (size_t i = SNAPSHOT_MAX_RUNS; i-- > 0;) {
        const struct run_cursor *run = &scan->runs[i];
        TRY(buffer_check(&run->key, error));
        if (!run->at_end && (!lowest.data || slice_compare(buffer_slice(&run->key), lowest) <= 0)) {
            lowest = buffer_slice(&run->key);
            scan->value = run->value;
        }
    }
    *found = lowest.data && in_range(scan, lowest);
    buffer_clear(&scan->current);
    if (*found)
        buffer_put_slice(&scan->current, lowest);
    return buffer_check(&scan->current, error);
}

bool scan_next(struct scan *scan, struct error *error)
{
    if (scan->at_end)
        return true;
    TRY(scan->prefix.size ? pass_current(scan, error) : enter_shard(scan, error));
    for (;;) {
        bool found;
        TRY(take_lowest(scan, &found, error));
        if (found && scan->value.data) {
            scan->key.data = scan->current.data + DISK_PREFIX_BYTES;
            scan->key.size = scan->current.size - DISK_PREFIX_BYTES;
            return true;
        }
        if (!found && scan->shard == scan->last_shard) {
            scan->at_end = true;
            return true;
        }
        scan->shard += !found;
        TRY(found ? pass_current(scan, error) : enter_shard(scan, error));
    }
}
