#include "engine/verify.h"

#include "base/failpoint.h"
#include "connector/postgres/postgres_source.h"
#include "connector/source.h"
#include "engine/cluster/cluster.h"
#include "engine/verify_files.h"
#include "operator/graph.h"
#include "store/envelope.h"

#include <inttypes.h>

/* Checking one relation. */
struct audit {
    const struct observer *observer;
    const struct snapshot *snapshot;
    const struct relation_record *record;
    bool is_member; /* of a cluster, so it has only some slots, and no changelogs or counts */
    struct layout layout;
    struct path folder;
    struct arena arena, scratch;
    struct value **row;

    /* Sums of the rows' hashes, which are the same in any order. */
    uint64_t stored_digest, logged_digest;
    uint64_t rows, changes, letters;
    int64_t faults;
    struct error *error;
};

static bool fail_table(const struct audit *audit, const char *fault)
{
    return FAIL_DAMAGED(audit->error, audit->observer->directory, "\"%s\" %s", audit->record->name,
                        fault);
}

static bool add_row(struct audit *audit, struct slice key, struct slice image, uint64_t sign,
                    uint64_t *digest)
{
    if (!image.data)
        return true;
    *digest += sign * hash_seeded(image, hash_bytes(key));
    arena_reset(&audit->scratch);
    return layout_read_row(&audit->layout, key, image, &audit->scratch, audit->row, 0,
                           audit->error) ||
           fail_table(audit, "has a row that cannot be decoded");
}

static bool check_block(struct audit *audit, const struct scan *scan)
{
    struct buffer key = {0};
    bool ok = true;
    for (struct reader block = reader_of(scan->value); ok && reader_left(&block); audit->rows++) {
        key.size = 0;
        layout_write_number(audit->rows, &key);
        ok = buffer_check(&key, audit->error) &&
             (audit->is_member || block.next != scan->value.data ||
              slice_equal(buffer_slice(&key), scan->key) ||
              fail_table(audit, "has a gap in its rows")) &&
             add_row(audit, buffer_slice(&key), reader_sized(&block), 1, &audit->stored_digest);
    }
    buffer_free(&key);
    return ok;
}

static bool check_key(struct audit *audit, const struct scan *scan)
{
    if (audit->layout.shape == TABLE_APPEND)
        return check_block(audit, scan);
    struct stored_row stored;
    TRY(stored_row_read(scan->value, &stored, audit->error));
    audit->rows += layout_copies(&audit->layout, stored.image);
    audit->faults += stored.fault.data != NULL;
    return add_row(audit, scan->key, stored.image, 1, &audit->stored_digest);
}

static bool check_letter(struct audit *audit, const struct scan *scan)
{
    struct letter letter = {0};
    bool ok = letter_read(scan->value, &letter, audit->error);
    audit->letters++;
    buffer_free(&letter.calls);
    return ok;
}

/* Reading a key checks the checksums around it. */
static bool check_space(struct audit *audit, uint32_t space)
{
    bool has_rows = audit->row && space == audit->record->spaces.first + ROWS_SPACE;
    bool has_letters = space == audit->record->spaces.first + MAIL_SPACE;
    struct scan scan;
    scan_open(&scan, audit->snapshot, (struct key_range){.space = space});
    bool ok;
    while ((ok = scan_next(&scan, audit->error)) && !scan.at_end &&
           (ok = has_letters ? check_letter(audit, &scan) : !has_rows || check_key(audit, &scan))) {
    }
    scan_close(&scan);
    return ok;
}

/* A partition that the checkpoint lacks has been dropped. */
static bool same_offsets(const struct table_progress *logged, const struct table_progress *saved)
{
    for (size_t i = 0; i < saved->partition_count; i++) {
        const struct partition *expected = saved->partitions[i];
        const struct partition *found = progress_find(logged, slice_of(expected->name));
        if (found && (expected->bucket_count != found->bucket_count ||
                      memcmp(expected->end_offsets, found->end_offsets,
                             found->bucket_count * sizeof(uint64_t)) != 0))
            return false;
    }
    return logged->log_end == saved->log_end;
}

/* Retention never cuts a changelog above this. */
static uint64_t baseline_position(const struct relation_record *table)
{
    return *table->producer.id ? table->producer.baseline.log_end : table->progress.log_end;
}

static bool fold_to_checkpoint(struct audit *audit, struct changelog_reader *reader)
{
    uint64_t end = audit->record->progress.log_end;
    if (reader->locator.progress->log_end > baseline_position(audit->record))
        return FAIL_DAMAGED(audit->error, audit->folder.text,
                            "it starts after the producer's baseline");
    bool is_whole = reader->locator.progress->log_end == 0;
    while (reader->locator.progress->log_end < end || reader_left(&reader->changes)) {
        TRY(changelog_next(reader, audit->error));
        const struct change *change = &reader->change;
        if (reader->at_end)
            break;
        audit->changes += change_length(&audit->layout, change);
        TRY(add_row(audit, change->key, change->before, (uint64_t)-1, &audit->logged_digest) &&
            add_row(audit, change->key, change->after, 1, &audit->logged_digest));
    }
    if (!same_offsets(reader->locator.progress, &audit->record->progress))
        return FAIL_DAMAGED(audit->error, audit->folder.text,
                            "it does not lead to the checkpoint's offsets");
    return !is_whole || audit->logged_digest == audit->stored_digest ||
           fail_table(audit, "does not have the rows that its changelog leads to");
}

static bool read_changelog(struct audit *audit)
{
    audit->changes = audit->logged_digest = 0;
    struct table_progress progress = {.log_end = UINT64_MAX};
    struct changelog_place place = {audit->folder.text, &audit->layout,
                                    audit->record->progress.log_end, UINT64_MAX};
    TRY(log_find_synced(place.folder, &place.durable, audit->error));
    struct changelog_reader reader;
    bool ok = changelog_open(&reader, place, &progress, audit->error) &&
              failpoint("verify_reading", audit->error) && fold_to_checkpoint(audit, &reader);
    while (ok && !reader.at_end)
        ok = changelog_next(&reader, audit->error);
    changelog_close(&reader);
    progress_free(&progress);
    return ok;
}

/* Whether a later checkpoint has let the changelog go up to `start`, or altogether. */
static bool is_superseded(const struct audit *audit, uint64_t start)
{
    struct buffer bytes = {0};
    struct record latest;
    struct error unreadable;
    bool superseded =
        directory_read_record(audit->observer->directory, &bytes, &latest, &unreadable);
    for (size_t i = 0; i < latest.relation_count; i++) {
        if (latest.relations[i].identity == audit->record->identity)
            superseded &= start > baseline_position(audit->record) &&
                          start <= baseline_position(&latest.relations[i]);
    }
    record_free(&latest);
    buffer_free(&bytes);
    return superseded;
}

/* A running pipeline's retention removes segments meanwhile, which looks like damage. Each new try
 * starts later, so they end once the checkpoint's part of the changelog has gone. */
static bool check_changelog(struct audit *audit)
{
    uint64_t start;
    TRY(log_find_start(audit->folder.text, &start, audit->error));
    while (!read_changelog(audit)) {
        uint64_t tried = start;
        struct error unlisted;
        TRY(log_find_start(audit->folder.text, &start, &unlisted));
        if (is_superseded(audit, start))
            break;
        TRY(start > tried);
    }
    return true;
}

static bool check_relation(struct audit *audit, const struct relation *relation,
                           struct buffer *report)
{
    const struct relation_record *record = audit->record;
    if (relation->kind == RELATION_SOURCE) {
        struct split_list splits;
        struct capture_status status;
        struct slice position = buffer_slice(&record->position);
        TRY(relation->is_captured ? postgres_position_describe(position, &status, audit->error)
                                  : source_list_splits(record->connector, position, &audit->arena,
                                                       &splits, audit->error));
        buffer_printf(report, "source %s: position after %" PRIu64 " records\n",
                      excerpt_of(slice_of(record->name)).text, record->records);
    }
    if (relation_is_stored(relation)) {
        TRY(layout_of_relation(relation, &audit->arena, &audit->layout, audit->error));
        if (!(audit->row = batch_columns(&audit->arena, relation->schema.count, 1)))
            return FAIL_MEMORY(audit->error);
    }
    for (uint32_t i = 0; i < record->spaces.count; i++)
        TRY(check_space(audit, record->spaces.first + i));
    if (audit->is_member) {
        if (audit->row)
            buffer_printf(report, "table %s: %" PRIu64 " rows on this member\n",
                          excerpt_of(slice_of(record->name)).text, audit->rows);
        return true;
    }
    if (audit->letters != record->mail.letters)
        return fail_table(audit, "does not have the waiting inputs that the checkpoint counted");
    if (!audit->row)
        return true;
    if (audit->faults != record->held.with_key ||
        (audit->layout.shape == TABLE_APPEND && audit->rows != record->progress.appended_rows))
        return fail_table(audit, "does not have what the checkpoint counted");
    TRY(check_changelog(audit));
    buffer_printf(report, "table %s: %" PRIu64 " rows, %" PRIu64 " changes\n",
                  excerpt_of(slice_of(record->name)).text, audit->rows, audit->changes);
    return true;
}

static bool check_member(const struct observer *observer, const struct observation *seen,
                         struct buffer *report, struct error *error)
{
    struct state_copy copy;
    TRY(copy_read(observer->directory, &copy, error));
    struct slot_extent extent = {seen->committed.relation_count, copy.slot_count};
    size_t copied = 0;
    for (size_t slot = 0; slot < copy.slot_count; slot++)
        copied += copy.offsets[slot] != NO_COPY;
    struct arena arena = {0};
    struct slot_record record;
    struct scan scan;
    scan_open(&scan, &seen->snapshot, (struct key_range){.space = SLOT_SPACE});
    bool ok = true;
    while (ok && extent.slot_count && (ok = scan_next(&scan, error)) && !scan.at_end)
        ok = scan.key.size || slot_record_read(scan.value, extent, &arena, &record, error);
    scan_close(&scan);
    arena_free(&arena);
    buffer_printf(report, "cluster %s: a copy of %zu of %zu slots\n",
                  excerpt_of(slice_of(seen->committed.cluster_name)).text, copied,
                  extent.slot_count);
    return ok;
}

bool verify_state(struct observer *observer, struct buffer *report, struct error *error)
{
    struct observation seen;
    bool ok = observer->look(observer, (struct look){.kind = LOOK_AT_CHECKPOINT}, &seen, error);
    for (size_t i = 0; ok && i < seen.committed.relation_count; i++) {
        struct audit audit = {
            .observer = observer,
            .snapshot = &seen.snapshot,
            .record = &seen.committed.relations[i],
            .is_member = record_has_cluster(&seen.committed),
            .folder = directory_table_folder(observer->directory, &seen.committed.relations[i]),
            .error = error,
        };
        ok = check_relation(&audit, observer->plan->relations[i], report);
        arena_free(&audit.arena);
        arena_free(&audit.scratch);
    }
    ok = ok &&
         (!record_has_cluster(&seen.committed) || check_member(observer, &seen, report, error)) &&
         verify_files(observer->directory, &seen, report, error);
    if (ok)
        buffer_printf(report, "ok: checkpoint %" PRIu64 " is intact\n", seen.committed.id);
    observation_free(&seen);
    return ok && buffer_check(report, error);
}
