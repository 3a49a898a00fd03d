/* Completing an edit. A relation that is added or rebuilt beside others that keep their state is
 * unfilled. Those others stand still while it is given what it has missed: the rows of each stored
 * relation that it reads, and then each other source's records, read again up to that source's
 * position. All of this is ordinary steps, so checkpoints cover it and a crash only interrupts it.
 *
 * Event time is rewound meanwhile. Stored rows come before any watermark, and so are never late; a
 * source that is read again moves its watermark as it did the first time. */
#pragma once

#include "engine/internal.h"

/* Comes after the graph is built, and before it first settles. */
MUST_CHECK bool fill_open(struct engine *engine, struct error *error);
void fill_close(struct engine *engine);

/* Removes the rejects of each source that will be read again for all its readers. It is a part of
 * the edit's checkpoint. */
MUST_CHECK bool fill_forget_rejects(struct engine *engine, struct error *error);

/* Whether any relation is unfilled. Until none is, no feed is read. */
bool fill_is_pending(const struct engine *engine);

/* Then nothing else takes input, fires timers or expires rows. */
static inline bool fill_is_under_way(const struct engine *engine)
{
    return engine->record.fill_phase != FILL_WAITING;
}

/* Begins the fill, once no source transaction is open and the mirrors have all their columns. */
MUST_CHECK bool fill_poll(struct engine *engine, struct error *error);
/* These three are for a fill that is under way. */
enum step_outcome fill_step(struct engine *engine, bool *has_worked, struct error *error);
struct source_wait fill_wait(struct engine *engine);
/* Whether a fill that has no work now waits for keys that are parked. */
bool fill_awaits_user(struct engine *engine);

/* Takes note of a replay's step, before that settles. */
MUST_CHECK bool fill_count_replayed(struct engine *engine, const struct source_outcome *outcome,
                                    struct error *error);
/* Brings a replay's position in the engine's record up to date. */
void fill_save(struct engine *engine);

/* From now on, --rebuild starts anew instead of resuming. */
void fill_end_rebuilds(struct engine *engine);
/* No input is ready. Does the same if the rebuilt sources have caught up. */
MUST_CHECK bool fill_note_idleness(struct engine *engine, struct error *error);
