/* The local store is a copy of some slots of the state topic. The file "slots" says which: an
 * envelope with the charter's id (8 bytes), the time, the count of slots and each one's offset
 * (varints).
 *
 * The store may be further on than the file, since reading records again ends at the same keys. It
 * is never behind it. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "base/versions.h"
#include "engine/cluster/cluster.h"

#include <inttypes.h>

#define RECORDS_AT_ONCE 1024
#define RESTORING_WAIT_MS 20
#define PROGRESS_INTERVAL_MS 5000

static const struct file_format copy_format = {"PAWL-SLT", VERSION_OF_SLOT_LIST};

static struct path copy_path(const char *directory)
{
    return path_of("%s/slots", directory);
}

bool copy_read(const char *directory, struct state_copy *copy, struct error *error)
{
    struct path path = copy_path(directory);
    struct file_info info;
    *copy = (struct state_copy){0};
    TRY(path_describe(path.text, &info, error));
    if (info.kind == FILE_MISSING)
        return true;
    struct buffer bytes = {0};
    struct reader body = {0};
    bool ok = file_read_all(path.text, MIB, &bytes, error);
    struct reader file = reader_of(buffer_slice(&bytes));
    ok = ok && envelope_open(&copy_format, path.text, &file, &body, error);
    copy->charter_id = reader_u64(&body);
    copy->current_us = reader_signed(&body);
    size_t count = reader_count(&body);
    for (; copy->slot_count < MIN(count, MAX_SLOTS); copy->slot_count++)
        copy->offsets[copy->slot_count] = reader_signed(&body);
    ok = ok && (reader_finished(&body) || FAIL_DAMAGED(error, path.text, "it cannot be decoded"));
    buffer_free(&bytes);
    return ok;
}

bool copy_load(struct engine *engine, struct error *error)
{
    const struct charter *charter = &engine->cluster->charter;
    struct state_copy *copy = &engine->cluster->copy;
    TRY(copy_read(engine->directory, copy, error));
    bool is_of_use = copy->charter_id == charter->id && engine->record.run;
    for (size_t slot = is_of_use ? copy->slot_count : 0; slot < MAX_SLOTS; slot++)
        copy->offsets[slot] = NO_COPY;
    return true;
}

bool copy_save(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    struct buffer bytes = {0};
    envelope_begin(&copy_format, &bytes);
    buffer_put_u64(&bytes, cluster->charter.id);
    buffer_put_signed(&bytes, cluster->copy.current_us);
    buffer_put_varint(&bytes, cluster->charter.slot_count);
    for (size_t slot = 0; slot < cluster->charter.slot_count; slot++)
        buffer_put_signed(&bytes, cluster->copy.offsets[slot]);
    bool ok = envelope_seal(&bytes, error) &&
              file_replace(copy_path(engine->directory).text, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    cluster->copy.saved_ms = clock_steady_ms();
    return ok;
}

bool copy_keep_only(struct engine *engine, const struct slots *slots, struct error *error)
{
    struct state_copy *copy = &engine->cluster->copy;
    size_t total = engine->cluster->charter.slot_count;
    /* Compaction may have removed deletions that an old copy has not seen. */
    bool is_too_old = (clock_wall_us() - copy->current_us) / 1000 > STATE_COPY_MAX_AGE_MS;
    bool has_any = false;
    for (size_t slot = 0; slot < total; slot++) {
        if (is_too_old || !slots_have(slots, slot))
            copy->offsets[slot] = NO_COPY;
        has_any |= copy->offsets[slot] != NO_COPY;
    }
    copy->current_us = has_any ? copy->current_us : clock_wall_us();
    TRY(copy_save(engine, error));
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        TRY(copy->offsets[shard % slots->total] != NO_COPY ||
            store_drop_shard(engine->store, shard, error));
    return checkpoint_locally(engine, error);
}

bool copy_read_key(const struct site *site, size_t slot_count, const struct topic_record *record,
                   size_t *shard, struct state_key *key, struct error *error)
{
    return (disk_key_read(record->key, shard, key) && *shard % slot_count == record->partition) ||
           FAIL(error, ERROR_DAMAGED, "%s has a record that is not Pawl's, at %zu@%" PRId64,
                site_topic(site, TOPIC_STATE).text, record->partition, record->offset);
}

static bool restore_key(struct engine *engine, const struct topic_record *record,
                        struct error *error)
{
    const struct cluster *cluster = engine->cluster;
    size_t shard;
    struct state_key key;
    return copy_read_key(&cluster->site, cluster->tenure->slots.total, record, &shard, &key,
                         error) &&
           shard_put(store_shard(engine->store, shard), &key, record->value, error);
}

static bool persist(struct engine *engine, struct error *error)
{
    struct cluster *cluster = engine->cluster;
    TRY(checkpoint_locally(engine, error));
    FOR_EACH_SLOT (slot, &cluster->tenure->slots)
        cluster->copy.offsets[slot] = topic_reader_position(cluster->tenure->reader, slot);
    return copy_save(engine, error) && failpoint("state_restored", error);
}

static bool restore_some(struct engine *engine, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct topic_record records[RECORDS_AT_ONCE];
    size_t count;
    TRY(topic_reader_next(tenure->reader, records, COUNT_OF(records), engine->budget.lane,
                          clock_steady_ms() + RESTORING_WAIT_MS, &count, error));
    for (size_t i = 0; i < count; i++)
        TRY(restore_key(engine, &records[i], error));
    tenure->restored_keys += count;
    if (count)
        engine->progressed_ms = clock_steady_ms();
    return (store_usage(engine->store).dirty_bytes < engine->budget.dirty_keys ||
            persist(engine, error)) &&
           memory_relieve(engine, error);
}

bool copy_catch_up(struct engine *engine, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    int64_t logged_ms = clock_steady_ms();
    tenure->is_restoring = true;
    while (topic_reader_left(tenure->reader)) {
        TRY(restore_some(engine, error) &&
            member_wait(engine, topic_reader_problem(tenure->reader), 0, error));
        if (clock_steady_ms() - logged_ms < PROGRESS_INTERVAL_MS)
            continue;
        logged_ms = clock_steady_ms();
        engine_log(engine, false, "",
                   "restoring the state: %" PRIu64 " keys so far, at most %" PRIu64 " to go",
                   tenure->restored_keys, topic_reader_left(tenure->reader));
    }
    engine->cluster->copy.current_us = clock_wall_us();
    TRY(persist(engine, error));
    tenure->is_restoring = false;
    return true;
}
