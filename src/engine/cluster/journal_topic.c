/* A cluster's journal is a topic. Each record is notes about one slot's letters, end to end. They
 * are committed at once, in transactions of their own, under the same fence as checkpoints. */
#include "base/clock.h"
#include "engine/cluster/cluster.h"

#define RECORD_BYTES MIB
#define RECORDS_AT_ONCE 256
#define READING_WAIT_MS 20

/* Where a slot's partition ends once the journal has reached a position. */
struct journal_mark {
    uint64_t position;
    size_t slot;
    int64_t end;
};

struct appending {
    struct cluster *cluster;
    struct slice notes;
    struct buffer records[MAX_SLOTS];
};

static bool send_record(struct appending *appending, struct committer *committer, size_t slot,
                        struct error *error)
{
    struct buffer *record = &appending->records[slot];
    TRY(buffer_check(record, error) &&
        (!record->size ||
         committer_send(committer, site_topic(&appending->cluster->site, TOPIC_JOURNAL).text,
                        (int32_t)slot, NO_VALUE, buffer_slice(record), error)));
    record->size = 0;
    return true;
}

static bool write_notes(void *context, struct committer *committer, struct error *error)
{
    struct appending *appending = context;
    const struct slots *slots = &appending->cluster->tenure->slots;
    struct reader notes = reader_of(appending->notes);
    const char *start = notes.next;
    FOR_EACH_SLOT (slot, slots)
        buffer_clear(&appending->records[slot]);
    for (struct call_note note; call_note_read(&notes, &note); start = notes.next) {
        size_t slot = note.address.shard % slots->total;
        assert(slots_have(slots, slot));
        buffer_append(&appending->records[slot], start, (size_t)(notes.next - start));
        TRY(appending->records[slot].size < RECORD_BYTES ||
            send_record(appending, committer, slot, error));
    }
    FOR_EACH_SLOT (slot, slots)
        TRY(send_record(appending, committer, slot, error));
    return true;
}

static bool note_ends(struct tenure *tenure, const int64_t *ends, uint64_t position,
                      struct error *error)
{
    struct journal_topic *journal = &tenure->journal;
    monitor_enter(&journal->monitor);
    FOR_EACH_SLOT (slot, &tenure->slots) {
        if (ends[slot] != journal->ends[slot])
            buffer_append(&journal->marks, &(struct journal_mark){position, slot, ends[slot]},
                          sizeof(struct journal_mark));
        journal->ends[slot] = ends[slot];
    }
    bool ok = buffer_check(&journal->marks, error);
    monitor_leave(&journal->monitor);
    return ok;
}

static bool commit_notes(void *context, struct slice notes, uint64_t end, struct error *error)
{
    struct appending appending = {context, .notes = notes};
    struct tenure *tenure = appending.cluster->tenure;
    struct topic_name topic = site_topic(&appending.cluster->site, TOPIC_JOURNAL);
    struct group_offset offsets[MAX_SLOTS];
    int64_t ends[MAX_SLOTS];
    struct transaction transaction = {offsets, 0, write_notes, &appending, TOPIC_JOURNAL, ends};
    memcpy(ends, tenure->journal.ends, sizeof ends);
    FOR_EACH_SLOT (slot, &tenure->slots)
        offsets[transaction.offset_count++] =
            (struct group_offset){topic.text, (int32_t)slot, ends[slot], slice_of("")};
    bool ok = committer_commit(tenure->journal.committer, &transaction, error) &&
              note_ends(tenure, ends, end, error);
    FOR_EACH_SLOT (slot, &tenure->slots)
        buffer_free(&appending.records[slot]);
    return ok;
}

static void set_flag(struct journal_gate *gate, bool *flag, bool value)
{
    monitor_enter(&gate->monitor);
    *flag = value;
    monitor_notify(&gate->monitor);
    monitor_leave(&gate->monitor);
}

static bool append(void *cluster, struct slice notes, uint64_t end, struct error *error)
{
    struct journal_gate *gate = &((struct cluster *)cluster)->gate;
    monitor_enter(&gate->monitor);
    while (gate->is_paused && !gate->is_shut)
        monitor_wait(&gate->monitor);
    bool is_open = gate->is_passed = !gate->is_shut;
    monitor_leave(&gate->monitor);
    bool ok = is_open ? commit_notes(cluster, notes, end, error)
                      : FAIL(error, ERROR_BUSY, "this member has lost its slots");
    set_flag(gate, &gate->is_passed, false);
    return ok;
}

bool cluster_keeps_calls(struct engine *engine)
{
    struct cluster *cluster = engine->cluster;
    const struct tenure *tenure = cluster->tenure;
    TRY(tenure->is_handing_over && !cluster->standing.must_release && !*engine->config.stopping &&
        !engine->calls.is_winding_down);
    set_flag(&cluster->gate, &cluster->gate.is_paused, true);
    return true;
}

void cluster_resume_journal(struct engine *engine)
{
    set_flag(&engine->cluster->gate, &engine->cluster->gate.is_paused, false);
}

void journal_topic_pause(struct cluster *cluster)
{
    monitor_enter(&cluster->gate.monitor);
    cluster->gate.is_paused = true;
    while (cluster->gate.is_passed)
        monitor_wait(&cluster->gate.monitor);
    monitor_leave(&cluster->gate.monitor);
}

void journal_topic_drop_carried(struct engine *engine)
{
    struct journal_gate *gate = &engine->cluster->gate;
    set_flag(gate, &gate->is_shut, true);
    dispatcher_stop(engine->carried.dispatcher);
    engine->carried.dispatcher = NULL;
    set_flag(gate, &gate->is_shut, false);
}

struct journal_medium cluster_journal(struct engine *engine)
{
    return (struct journal_medium){append, engine->cluster};
}

bool journal_topic_recover(struct engine *engine, struct error *error)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct journal_topic *journal = &tenure->journal;
    while (topic_reader_left(tenure->reader)) {
        struct topic_record records[RECORDS_AT_ONCE];
        size_t count;
        TRY(topic_reader_next(tenure->reader, records, COUNT_OF(records), engine->budget.lane,
                              clock_steady_ms() + READING_WAIT_MS, &count, error));
        for (size_t i = 0; i < count; i++)
            buffer_put_slice(&journal->recovered, records[i].value);
        TRY(buffer_check(&journal->recovered, error) &&
            member_wait(engine, topic_reader_problem(tenure->reader), 0, error));
    }
    /* The letters take all that in before the next checkpoint. */
    FOR_EACH_SLOT (slot, &tenure->slots)
        journal->ends[slot] = tenure->records[slot].journal_offset =
            topic_reader_position(tenure->reader, slot);
    return true;
}

struct slice cluster_recovered_notes(const struct engine *engine)
{
    return buffer_slice(&engine->cluster->tenure->journal.recovered);
}

void journal_topic_mark(struct engine *engine)
{
    struct tenure *tenure = engine->cluster->tenure;
    struct buffer *list = &tenure->journal.marks;
    monitor_enter(&tenure->journal.monitor);
    struct journal_mark *marks = BUFFER_ITEMS(list, struct journal_mark);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct journal_mark); i++) {
        if (marks[i].position <= engine->record.calls.journal_position)
            tenure->records[marks[i].slot].journal_offset = marks[i].end;
        else
            marks[kept++] = marks[i];
    }
    list->size = kept * sizeof *marks;
    monitor_leave(&tenure->journal.monitor);
}
