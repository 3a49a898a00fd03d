/* Each record of the log (store/log.h) is one or more notes, end to end. */
#include "operator/call/journal.h"

#include "store/envelope.h"
#include "store/log.h"

static bool visit_record(const struct log_reader *log, note_function *visit, void *context,
                         struct error *error)
{
    struct reader notes = reader_of(log->record);
    for (struct call_note note; call_note_read(&notes, &note);)
        TRY(visit(context, &note, error));
    return !notes.failed || FAIL_DAMAGED(error, log->file.path, "a note of a call makes no sense");
}

bool journal_read(const char *folder, uint64_t from, note_function *visit, void *context,
                  uint64_t *end, struct error *error)
{
    uint64_t durable = from;
    struct log_reader log = {0};
    bool ok = log_find_synced(folder, &durable, error) &&
              log_reader_open(&log, folder, from, durable, error);
    while (ok && (ok = log_reader_next(&log, error)) && !log.at_end)
        ok = visit_record(&log, visit, context, error);
    *end = log.position;
    log_reader_close(&log);
    return ok;
}

bool journal_prune(const char *folder, uint64_t position, struct error *error)
{
    return log_trim(folder, (struct log_retention){.keep_from = position, .end = position}, error);
}
