#include "engine/verify_files.h"

#include "connector/postgres/postgres_source.h"
#include "engine/origin.h"
#include "engine/requests.h"
#include "store/log.h"

#include <inttypes.h>

/* How many later checkpoints are tried, if each is outdated before its logs have been read. */
#define MOST_TRIES 5

static bool check_relation(const char *directory, const struct record *record,
                           const struct relation_record *relation, struct error *error)
{
    /* A copy that follows its table by itself is a sink with a position. */
    if (relation_record_is_captured(relation) || relation->outbox)
        TRY(postgres_position_verify(buffer_slice(&relation->position),
                                     directory_spool_folder(directory).text, error));
    const struct sink_type *type = relation->outbox ? sink_type_named(relation->connector) : NULL;
    struct path own_folder = directory_target_folder(directory, relation->outbox);
    struct target_config target = {.own_folder = own_folder.text,
                                   .owner.pipeline = record->pipeline_id,
                                   .outbox = relation->outbox};
    return !type || !type->verify_own_files || type->verify_own_files(&target, error);
}

static bool check_logs(const char *directory, struct observation *seen, struct error *error)
{
    const struct record *record = &seen->committed;
    for (size_t i = 0; i < record->outbox_count; i++) {
        const struct outbox_record *outbox = &record->outboxes[i];
        TRY(log_verify(directory_outbox_folder(directory, outbox->id).text, outbox->delivered.end,
                       outbox->log_end, error));
    }
    for (size_t i = 0; i < record->relation_count; i++)
        TRY(check_relation(directory, record, &record->relations[i], error));
    return observation_read_journal(seen, directory, error);
}

/* A running pipeline removes what a later checkpoint no longer needs, which looks like damage. So
 * after a failure, the logs of the latest checkpoint decide. */
static bool check_later_logs(const char *directory, int64_t tried_us, struct error *error)
{
    bool ok = false;
    bool is_later = true;
    for (size_t tries = 0; !ok && is_later && tries < MOST_TRIES; tries++) {
        struct buffer bytes = {0};
        struct observation latest = {0};
        struct error unreadable;
        is_later = directory_read_record(directory, &bytes, &latest.committed, &unreadable) &&
                   latest.committed.relation_count && latest.committed.time_us != tried_us;
        tried_us = latest.committed.time_us;
        ok = is_later && check_logs(directory, &latest, error);
        observation_free(&latest);
        buffer_free(&bytes);
    }
    return ok;
}

static bool check_notes(const char *directory, const struct record *record, struct error *error)
{
    struct origin origin;
    struct problem failure;
    bool ok = origin_read(directory, record, &origin, error);
    origin_free(&origin);
    return ok && directory_read_failure(directory, &failure, error) &&
           requests_verify(directory, &reload_requests, error) &&
           requests_verify(directory, &unpark_requests, error);
}

bool verify_files(const char *directory, struct observation *seen, struct buffer *report,
                  struct error *error)
{
    const struct record *record = &seen->committed;
    TRY(check_notes(directory, record, error));
    if (record_has_cluster(record))
        return true;
    TRY(check_logs(directory, seen, error) || check_later_logs(directory, record->time_us, error));
    for (size_t i = 0; i < record->outbox_count; i++)
        buffer_printf(report, "outbox: %" PRIu64 " batches staged\n",
                      record->outboxes[i].staged.id.number -
                          record->outboxes[i].delivered.id.number);
    if (record->calls.journal_position || seen->health.results_outside)
        buffer_printf(report, "journal: %" PRIu64 " results of calls retained\n",
                      record->calls.results + seen->health.results_outside);
    return true;
}
