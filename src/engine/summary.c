#include "engine/summary.h"

#include "base/clock.h"

#include <inttypes.h>

bool summary_begin(struct summary *summary, const struct engine *engine, struct error *error)
{
    struct buffer encoded = {0};
    summary->began_ms = clock_steady_ms();
    bool ok = record_encode(&engine->record, &encoded, error) &&
              record_decode(buffer_slice(&encoded), engine->directory, &summary->before, error);
    buffer_free(&encoded);
    return ok;
}

void summary_free(struct summary *summary)
{
    record_free(&summary->before);
}

/* A fill may count a source's records and rejects anew. */
static uint64_t growth(uint64_t before, uint64_t now)
{
    return now - MIN(before, now);
}

/* By partition, since retention may have dropped some. */
static uint64_t changes_since(const struct table_progress *before, const struct table_progress *now)
{
    uint64_t changes = 0;
    for (size_t i = 0; i < now->partition_count; i++) {
        const struct partition *partition = now->partitions[i];
        const struct partition *old = progress_find(before, slice_of(partition->name));
        bool was_there = old && old->born_at == partition->born_at;
        for (size_t bucket = 0; bucket < partition->bucket_count; bucket++)
            changes +=
                growth(was_there ? old->end_offsets[bucket] : 0, partition->end_offsets[bucket]);
    }
    return changes;
}

static struct tally tally_since(const struct record *before, const struct engine *engine)
{
    static const struct relation_record nothing;
    struct tally tally = {0};
    for (size_t i = 0; i < engine->record.relation_count; i++) {
        const struct relation *relation = engine->config.definition->plan->relations[i];
        size_t counted = relation->sink.copied ? relation->sink.copied->index : i;
        const struct relation_record *now = &engine->record.relations[counted];
        const struct relation_record *then = before ? &before->relations[counted] : &nothing;
        if (relation->kind == RELATION_SINK) {
            tally.sent += growth(then->records, now->records);
            tally.has_sinks = true;
        } else if (relation->kind == RELATION_SOURCE) {
            tally.read += growth(then->records, now->records);
        }
        if (relation->kind != RELATION_REJECTS && relation_is_stored(relation)) {
            tally.changes += changes_since(&then->progress, &now->progress);
            tally.has_tables = true;
        }
        if (counted == i)
            tally.rejected += growth(then->rejected, now->rejected);
    }
    return tally;
}

static void put_grouped(struct buffer *text, uint64_t count)
{
    if (count >= 1000)
        put_grouped(text, count / 1000);
    buffer_printf(text, count >= 1000 ? ",%03" PRIu64 : "%" PRIu64, count % 1000);
}

static void put_count(struct buffer *text, const char *lead, uint64_t count, const char *noun)
{
    buffer_put_string(text, lead);
    put_grouped(text, count);
    if (noun)
        buffer_printf(text, " %s%s", noun, count == 1 ? "" : "s");
}

static void put_written(struct buffer *text, const struct tally *tally)
{
    if (tally->has_tables) {
        put_count(text, ", wrote ", tally->changes, "change");
        buffer_put_string(text, " to tables");
    }
    if (tally->has_sinks) {
        put_count(text, tally->has_tables ? " and " : ", wrote ", tally->sent, "row");
        buffer_put_string(text, " to sinks");
    }
}

void summary_count_slots(struct summary *summary, const struct engine *engine)
{
    summary->of_slots = tally_since(NULL, engine);
}

/* A member does not count what it writes. */
void summary_log(const struct summary *summary, const struct engine *engine)
{
    struct tally tally =
        engine->cluster ? summary->of_slots : tally_since(&summary->before, engine);
    struct buffer text = {0};
    put_count(&text, engine->cluster ? "over all runs, this member's slots have read " : "read ",
              tally.read, "record");
    put_count(&text, ", rejected ", tally.rejected, NULL);
    if (!engine->cluster)
        put_written(&text, &tally);
    if (buffer_string(&text))
        engine_log(engine, false,
                   tally.rejected ? "`pawl query \"TABLE pawl_rejects\"` says why" : "",
                   "%s %.1f s: %s", *engine->config.stopping ? "stopped after" : "finished in",
                   (double)(clock_steady_ms() - summary->began_ms) / 1000, text.data);
    buffer_free(&text);
}
