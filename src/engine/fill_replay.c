/* A replay meets the source's bad records again, and passes over those that pawl_rejects has. Any
 * other is bad only for what the edit has added, and is treated as on_bad_record says. */
#include "engine/fill_inputs.h"
#include "table/table_scan.h"
#include "value/text.h"

#include <stdlib.h>

enum {
    SOURCE_COLUMN = 0,
    RECORD_COLUMN = 3
};

struct fill_replay {
    struct feed feed;
    struct feed *usual;
    bool knows_rejects;
    struct buffer rejects; /* the hashes of their records, sorted */
};

struct fill_replay *fill_replay_open(struct engine *engine, struct feed *usual, struct error *error)
{
    struct fill_replay *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    struct source_config config =
        definition_source_config(engine->config.definition, usual->relation, true);
    config.skip_bad_records = true;
    config.replayed = buffer_slice(&usual->record->position);
    struct source *source =
        usual->source->type->open(&config, buffer_slice(&usual->record->fill.cursor), error);
    if (!source) {
        free(self);
        return NULL;
    }
    self->usual = usual;
    self->feed = (struct feed){
        .relation = usual->relation,
        .record = usual->record,
        .source = source,
        .lane_bytes = FIRST_LANE_BYTES,
        .saved_revision = source->type->revision(source),
        .is_replay = true,
    };
    return self;
}

void fill_replay_close(struct fill_replay *replay)
{
    if (!replay)
        return;
    replay->usual->problem.error.kind = ERROR_NONE;
    replay->feed.source->type->close(replay->feed.source);
    buffer_free(&replay->rejects);
    free(replay);
}

void fill_replay_save(struct fill_replay *replay)
{
    struct feed *feed = &replay->feed;
    struct buffer *cursor = &feed->record->fill.cursor;
    uint64_t revision = feed->source->type->revision(feed->source);
    if (revision == feed->saved_revision && !cursor->failed)
        return;
    buffer_clear(cursor);
    feed->source->type->save(feed->source, cursor);
    feed->saved_revision = revision;
}

struct source_wait fill_replay_wait(struct fill_replay *replay)
{
    return replay->feed.source->type->wait(replay->feed.source);
}

enum step_outcome fill_replay_step(struct engine *engine, struct fill_replay *replay,
                                   bool *has_worked, struct error *error)
{
    struct feed *feed = &replay->feed;
    enum step_outcome outcome = step_run(engine, feed, error);
    if (outcome == STEP_HALTED) {
        error_set_place(error, "cannot read \"%s\" again for a fill", feed->relation->name);
        error_set_hint(error,
                       "bring that input back and run again; or take out what the edit added, with "
                       "--remove; or use --rebuild %s to compute all its views from what is left",
                       feed->relation->name);
    }
    if (outcome != STEP_DONE)
        return outcome;
    *has_worked = feed->supply != SOURCE_IDLE;
    feed->record->fill.is_given = feed->supply == SOURCE_EXHAUSTED;
    const struct error *problem = *has_worked ? NULL : fill_replay_wait(replay).problem;
    engine_report(engine, &replay->usual->problem, problem ? problem : &(struct error){0});
    return STEP_DONE;
}

/* Bad records */

static int compare_hashes(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A source's rejects come in the order in which they were added. */
static bool hash_rejects(struct fill_replay *self, struct table_scan *scan, uint64_t count,
                         struct error *error)
{
    struct slice name = slice_of(self->feed.relation->name);
    struct batch batch;
    do {
        TRY(table_scan_next(scan, &batch, error));
        for (size_t row = 0; count && row < batch.selected.count; row++) {
            if (!slice_equal(batch.columns[SOURCE_COLUMN][row].bytes, name))
                continue;
            uint64_t hash = hash_bytes(batch.columns[RECORD_COLUMN][row].bytes);
            buffer_append(&self->rejects, &hash, sizeof hash);
            count--;
        }
    } while (count && batch.selected.count);
    return buffer_check(&self->rejects, error);
}

/* Those beyond what a query may hold in memory count as new. */
static bool learn_rejects(struct engine *engine, struct fill_replay *self, struct error *error)
{
    uint64_t count =
        MIN(self->feed.record->fill.known_rejects, engine->budget.query / sizeof(uint64_t));
    struct key_range rows = {.space = engine->record.relations[0].spaces.first + ROWS_SPACE};
    struct snapshot snapshot;
    struct table_scan scan;
    TRY(store_snapshot(engine->store, engine->pool, &rows, 1, &snapshot, error));
    table_scan_open(&scan, engine->tables[0]->layout, &snapshot, rows);
    self->knows_rejects = hash_rejects(self, &scan, count, error);
    table_scan_close(&scan);
    snapshot_close(&snapshot);
    if (self->knows_rejects && self->rejects.size)
        qsort(self->rejects.data, BUFFER_COUNT(&self->rejects, uint64_t), sizeof(uint64_t),
              compare_hashes);
    return self->knows_rejects;
}

static bool is_known(const struct fill_replay *self, struct slice record)
{
    record.size = text_valid_size(record);
    uint64_t hash = hash_bytes(record);
    return self->rejects.size &&
           bsearch(&hash, self->rejects.data, BUFFER_COUNT(&self->rejects, uint64_t), sizeof hash,
                   compare_hashes);
}

bool fill_replay_count(struct engine *engine, struct fill_replay *replay,
                       const struct source_outcome *outcome, struct error *error)
{
    struct relation_record *source = replay->feed.record;
    source->fill.given_rows += outcome->records;
    TRY(!outcome->reject_count || replay->knows_rejects || learn_rejects(engine, replay, error));
    for (size_t i = 0; i < outcome->reject_count; i++) {
        const struct reject *reject = &outcome->rejects[i];
        if (is_known(replay, reject->record))
            continue;
        if (!engine->settings->skips_bad_records) {
            error_set(error, ERROR_DATA, "%s: %s", reject->position, reject->reason);
            return FAIL_HINT(error,
                             "this record is being read again for an edit; change the edit, or set "
                             "on_bad_record = 'skip' to keep it in pawl_rejects");
        }
        TRY(rejects_add(engine, source, reject, 1, error));
    }
    return true;
}
