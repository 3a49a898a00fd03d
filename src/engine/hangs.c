/* Work that neither ends nor fails, such as a sync on a disk that has stopped answering. It cannot
 * be interrupted, so all that can be done is to say so. */
#include "base/clock.h"
#include "base/failpoint.h"
#include "engine/internal.h"

#define PATIENCE_MS 30000
/* A large checkpoint gets more time: what it would need at 4 MB a second. */
#define SLOWEST_BYTES_PER_MS 4000
#define WATCH_INTERVAL_MS 1000

bool hang_is_overdue(int64_t since_ms)
{
    struct error impatience;
    return clock_steady_ms() - since_ms >= PATIENCE_MS || !failpoint("patience_left", &impatience);
}

/* What holds up the others comes first. NULL if nothing hangs. */
static const char *find_hang(const struct engine *engine)
{
    struct error unused;
    int64_t changelog_ms = publisher_state(engine->publisher, &unused).writing_since_ms;
    int64_t journal_ms = engine->calls.health.journal_writing_since_ms;
    const struct checkpointer *checkpointer = &engine->checkpointer;
    int64_t allowance_ms = (int64_t)(checkpointer->dirty_bytes / SLOWEST_BYTES_PER_MS);
    if (changelog_ms && hang_is_overdue(changelog_ms))
        return "a changelog";
    if (journal_ms && hang_is_overdue(journal_ms))
        return "the journal of calls";
    if (checkpointer->thread.started && hang_is_overdue(checkpointer->tried_ms + allowance_ms))
        return "a checkpoint";
    return NULL;
}

void hangs_watch(struct engine *engine)
{
    const char *hanging = find_hang(engine);
    if (!hanging && engine->hang.error.kind == ERROR_NONE)
        return;
    struct error now = {0};
    if (hanging) {
        error_set(&now, ERROR_IO, "writing %s has taken over half a minute", hanging);
        error_set_hint(&now, "see whether the disk of the state directory%s",
                       engine->cluster ? " and the brokers respond" : " responds");
    }
    engine_report(engine, &engine->hang, &now);
}

int64_t hangs_due_ms(const struct engine *engine)
{
    struct error unused;
    bool may_hang = engine->checkpointer.thread.started || engine->calls.health.unfinished ||
                    publisher_state(engine->publisher, &unused).waiting_bytes;
    return may_hang ? clock_steady_ms() + WATCH_INTERVAL_MS : INT64_MAX;
}
