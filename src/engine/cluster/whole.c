#include "engine/cluster/whole.h"

#include "base/clock.h"
#include "engine/cluster/cluster.h"

#include <stdio.h>

#define RECORDS_AT_ONCE 1024
#define WAIT_MS 100

struct gathering {
    struct cursor_context *context;
    struct look look;
    struct observation *seen;
    struct store *store;
    struct slots local, remote;

    struct site site;
    struct definition definition; /* for a stopped member's site */
    struct arena arena;
};

/* Secrets are never stored, so only the pipeline's file can have the settings for security. */
static bool find_site(struct gathering *gathering, struct error *error)
{
    const struct observer *observer = gathering->context->observer;
    const struct record *record = &gathering->seen->current;
    struct error ignored;
    if (observer->site) {
        gathering->site = *observer->site;
        return true;
    }
    if (*record->path &&
        definition_load(&gathering->definition, record->path, observer->directory, &ignored))
        TRY(cluster_site_of(&gathering->definition, &gathering->arena, &gathering->site, error));
    gathering->site.brokers = record->cluster;
    gathering->site.name = record->cluster_name;
    return true;
}

static bool count_slots(const struct gathering *gathering, uint32_t *count, struct error *error)
{
    struct charter charter = {0};
    if ((*count = gathering->seen->health.member.slots.total))
        return true;
    bool ok = site_read_charter(&gathering->site, &charter, error);
    buffer_free(&charter.pipeline);
    *count = charter.slot_count;
    if (!ok || (charter.id && charter.id == gathering->seen->current.pipeline_id))
        return ok;
    if (charter.id)
        error_set(error, ERROR_INVALID, "%s has not joined the cluster that is now named \"%s\"",
                  gathering->context->observer->directory, gathering->site.name);
    else
        error_set(error, ERROR_INVALID, "there is no cluster \"%s\" at %s", gathering->site.name,
                  gathering->site.brokers);
    return FAIL_HINT(error, "use the state directory of a member that has run since it began");
}

static void divide_slots(struct gathering *gathering, uint32_t count)
{
    const struct member_health *member = &gathering->seen->health.member;
    struct slice key = gathering->context->key;
    gathering->local = gathering->remote = (struct slots){.total = count};
    for (size_t slot = 0; slot < count; slot++) {
        if (member->has_slots_up_to_date && slots_have(&member->slots, slot))
            slots_add(&gathering->local, slot);
        else if (!key.data || shard_of(hash_bytes(key)) % count == slot)
            slots_add(&gathering->remote, slot);
    }
}

static bool is_wanted(struct look look, const struct state_key *key)
{
    bool is = key->space == SLOT_SPACE && !key->bytes.size;
    for (size_t i = 0; !is && i < look.range_count; i++) {
        struct key_range range = look.ranges[i];
        is = range.space == key->space && (!range.key.data || slice_equal(range.key, key->bytes));
    }
    return is;
}

static bool keep(struct gathering *gathering, const struct topic_record *record,
                 struct error *error)
{
    size_t shard;
    struct state_key key;
    TRY(copy_read_key(&gathering->site, gathering->remote.total, record, &shard, &key, error));
    return !is_wanted(gathering->look, &key) ||
           shard_put(store_shard(gathering->store, shard), &key, record->value, error);
}

static bool read_some(struct gathering *gathering, struct topic_reader *reader, struct error *error)
{
    struct topic_record records[RECORDS_AT_ONCE];
    size_t count;
    TRY(cursor_check_cancelled(gathering->context, error) &&
        topic_reader_next(reader, records, COUNT_OF(records), MIB, clock_steady_ms() + WAIT_MS,
                          &count, error));
    /* What lies past the goal may be only a part of a checkpoint. */
    for (size_t i = 0; i < count; i++)
        TRY(records[i].offset >= topic_reader_goal(reader, records[i].partition) ||
            keep(gathering, &records[i], error));
    const struct error *problem = topic_reader_problem(reader);
    if (problem && topic_reader_left(reader)) {
        *error = *problem;
        return false;
    }
    return cursor_relieve_scratch(gathering->context, gathering->store, error);
}

static bool read_remote(struct gathering *gathering, struct error *error)
{
    int64_t starts[MAX_SLOTS];
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        starts[slot] = FROM_OLDEST;
    struct reader_config config = {&gathering->site, TOPIC_STATE, gathering->remote, starts, false};
    struct topic_reader *reader = topic_reader_open(&config, error);
    bool ok = reader != NULL;
    while (ok && topic_reader_left(reader))
        ok = read_some(gathering, reader, error);
    topic_reader_close(reader);
    return ok;
}

static bool add_held_errors(struct gathering *gathering, struct slice bytes, struct error *error)
{
    struct record *current = &gathering->seen->current;
    struct slot_extent extent = {current->relation_count, gathering->local.total};
    struct slot_record record;
    TRY(slot_record_read(bytes, extent, &gathering->arena, &record, error));
    for (size_t i = 0; i < current->relation_count; i++) {
        const struct slot_share *share = &record.shares[i];
        struct held_errors *held = &current->relations[i].held;
        held->count += share->held_count;
        if (share->held_count && !*held->example)
            snprintf(held->example, sizeof held->example, "%.*s", SLICE_ARGS(share->held_example));
    }
    return true;
}

static bool count_held_errors(struct gathering *gathering, struct error *error)
{
    struct observation *seen = gathering->seen;
    for (size_t i = 0; i < seen->current.relation_count; i++)
        seen->current.relations[i].held = (struct held_errors){0};
    struct scan scan;
    scan_open(&scan, &seen->snapshot, (struct key_range){.space = SLOT_SPACE});
    bool ok = true;
    while (ok && (ok = scan_next(&scan, error)) && !scan.at_end)
        ok = scan.key.size || add_held_errors(gathering, scan.value, error);
    scan_close(&scan);
    return ok;
}

/* The store has only what is wanted, so its snapshot takes each of those spaces whole. */
static bool take_snapshot(struct gathering *gathering, struct whole *whole, struct error *error)
{
    size_t count = gathering->look.range_count;
    struct key_range *ranges = ARENA_NEW(&gathering->arena, struct key_range, count + 1);
    TRY(ranges || FAIL_MEMORY(error));
    for (size_t i = 0; i < count; i++)
        ranges[i].space = gathering->look.ranges[i].space;
    ranges[count].space = SLOT_SPACE;
    TRY(store_snapshot(whole->store, NULL, ranges, count + 1, &whole->snapshot, error));

    struct snapshot *own = &gathering->seen->snapshot;
    own->other = &whole->snapshot;
    own->other_slots = (struct slots){.total = gathering->local.total};
    for (size_t slot = 0; slot < gathering->local.total; slot++) {
        if (!slots_have(&gathering->local, slot))
            slots_add(&own->other_slots, slot);
    }
    return true;
}

static bool gather(struct gathering *gathering, struct whole *whole, struct error *error)
{
    uint32_t slot_count;
    TRY(find_site(gathering, error) && count_slots(gathering, &slot_count, error) &&
        (gathering->store = whole->store = cursor_open_scratch(gathering->context, error)));
    divide_slots(gathering, slot_count);
    return (slots_are_empty(&gathering->remote) || read_remote(gathering, error)) &&
           take_snapshot(gathering, whole, error) && count_held_errors(gathering, error);
}

bool whole_gather(struct whole *whole, struct cursor_context *context, struct look look,
                  struct observation *seen, struct error *error)
{
    struct gathering gathering = {context, look, .seen = seen};
    bool ok = !look.range_count || gather(&gathering, whole, error);
    definition_free(&gathering.definition);
    arena_free(&gathering.arena);
    return ok;
}

void whole_close(struct whole *whole)
{
    snapshot_close(&whole->snapshot);
    store_close(whole->store);
}
