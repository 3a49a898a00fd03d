/* Under the empty key: the number of the first job, and that after the last (varints). Under its
 * number (varint), a job:
 *
 *   its sized key, its side (1 byte), whether it cannot match (1 byte), its place (a sized item and
 *   two varints), the rows sent (varint), the number of deltas (varint), and for each its sized
 *   item, its count and its matches (signed varints) */
#include "operator/join/backlog.h"

#include "operator/join/match.h"
#include "operator/join/output.h"

static struct state_key range_key(const struct joiner *joiner)
{
    return state_key_of(joiner_space(joiner, JOIN_BACKLOG_SPACE), slice_of(""));
}

static struct state_key job_key(const struct joiner *joiner, uint64_t number, char *room)
{
    return state_key_of(joiner_space(joiner, JOIN_BACKLOG_SPACE),
                        (struct slice){room, (size_t)(varint_write(room, number) - room)});
}

bool backlog_open(const struct joiner *joiner)
{
    struct join_shard *shard = &joiner->join->shards[joiner->shard->number];
    struct state_key key = range_key(joiner);
    struct slice value;
    TRY(shard_get(joiner->shard, &key, &value, joiner->error));
    struct reader reader = reader_of(value);
    shard->first_job = reader_varint(&reader);
    shard->end_job = reader_varint(&reader);
    return !value.data || reader_finished(&reader) || fail_undecodable(joiner->error);
}

static bool save_range(const struct joiner *joiner)
{
    struct join_shard *shard = &joiner->join->shards[joiner->shard->number];
    struct state_key key = range_key(joiner);
    if (backlog_is_empty(shard))
        shard->first_job = shard->end_job = 0;
    char bytes[2 * VARINT_MAX_BYTES];
    char *end = varint_write(varint_write(bytes, shard->first_job), shard->end_job);
    return shard_put(joiner->shard, &key,
                     shard->end_job ? (struct slice){bytes, (size_t)(end - bytes)} : NO_VALUE,
                     joiner->error);
}

static bool save_job(const struct joiner *joiner, uint64_t number, struct slice key,
                     const struct job *job)
{
    struct buffer *out = &joiner->own->bytes;
    buffer_clear(out);
    buffer_put_sized(out, key);
    buffer_put_byte(out, (int)job->side);
    buffer_put_byte(out, job->cannot_match);
    buffer_put_sized(out, job->place.item);
    buffer_put_varint(out, job->place.page);
    buffer_put_varint(out, job->place.offset);
    buffer_put_varint(out, job->sent);
    buffer_put_varint(out, job->count);
    for (const struct delta *delta = job->deltas; delta < job->deltas + job->count; delta++) {
        buffer_put_sized(out, delta->item);
        buffer_put_signed(out, delta->count);
        buffer_put_signed(out, delta->matches);
    }
    char room[VARINT_MAX_BYTES];
    struct state_key place = job_key(joiner, number, room);
    return buffer_check(out, joiner->error) &&
           shard_put(joiner->shard, &place, buffer_slice(out), joiner->error);
}

static bool load_job(const struct joiner *joiner, const struct state_key *place, struct slice *key,
                     struct job *job)
{
    struct slice value;
    TRY(shard_get(joiner->shard, place, &value, joiner->error) &&
        (value.data || fail_undecodable(joiner->error)) && joiner_keep(joiner, &value));
    joiner->own->spent_bytes += 2 * value.size;
    struct reader reader = reader_of(value);
    *key = reader_sized(&reader);
    job->side = reader_byte(&reader);
    job->cannot_match = reader_byte(&reader);
    job->place.item = reader_sized(&reader);
    job->place.page = reader_varint(&reader);
    job->place.offset = reader_varint(&reader);
    job->sent = reader_varint(&reader);
    job->count = reader_count(&reader);
    if (!(job->deltas = ARENA_NEW(&joiner->lane->work, struct delta, job->count)))
        return FAIL_MEMORY(joiner->error);
    for (struct delta *delta = job->deltas; delta < job->deltas + job->count; delta++) {
        delta->item = reader_sized(&reader);
        delta->count = reader_signed(&reader);
        delta->matches = reader_signed(&reader);
    }
    return (reader_finished(&reader) && job->side < SIDE_COUNT && job->count &&
            job->count <= BATCH_ROWS) ||
           fail_undecodable(joiner->error);
}

bool backlog_add(const struct joiner *joiner, struct slice key, const struct job *job)
{
    return save_job(joiner, joiner->join->shards[joiner->shard->number].end_job++, key, job) &&
           save_range(joiner);
}

static bool run_first_job(const struct joiner *joiner, struct join_shard *shard)
{
    char room[VARINT_MAX_BYTES];
    struct state_key place = job_key(joiner, shard->first_job, room);
    struct slice key;
    struct job job;
    struct key_rows rows;
    bool is_done;
    TRY(load_job(joiner, &place, &key, &job) &&
        key_rows_load(joiner, state_key_of(joiner_space(joiner, JOIN_KEYS_SPACE), key), &rows));
    joiner->own->spent_bytes += rows.sides[SIDE_LEFT].entries.size +
                                rows.sides[SIDE_RIGHT].entries.size + 2 * sizeof(struct entry);
    job_make_sequel(joiner, &job);
    TRY(job_run(joiner, &rows, &job, &is_done) && key_rows_save(joiner, &rows));
    if (!is_done)
        return save_job(joiner, shard->first_job, key, &job);
    shard->first_job++;
    return shard_put(joiner->shard, &place, NO_VALUE, joiner->error);
}

bool backlog_work(const struct joiner *joiner)
{
    struct join_shard *shard = &joiner->join->shards[joiner->shard->number];
    if (backlog_is_empty(shard) || joiner_is_spent(joiner))
        return true;
    while (!backlog_is_empty(shard) && !joiner_is_spent(joiner))
        TRY(run_first_job(joiner, shard));
    return save_range(joiner) && output_flush(joiner);
}
