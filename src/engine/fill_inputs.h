/* The two ways in which a fill gets at what a relation has had. Each keeps its place in the
 * relation's fill record, and sets `is_given` there at the end. */
#pragma once

#include "engine/internal.h"

/* fill_scan.c: the rows of a stored relation */

struct fill_scan;

MUST_CHECK struct fill_scan *fill_scan_open(struct engine *engine, const struct relation *relation,
                                            struct error *error);
/* Takes at most that many rows through the pipeline. */
MUST_CHECK bool fill_scan_step(struct engine *engine, struct fill_scan *scan, size_t most_rows,
                               struct error *error);
void fill_scan_close(struct fill_scan *scan);

/* fill_replay.c: the records of a source, read again */

struct fill_replay;

/* The feed is the source's usual one, which shows the replay's problems. */
MUST_CHECK struct fill_replay *fill_replay_open(struct engine *engine, struct feed *usual,
                                                struct error *error);
enum step_outcome fill_replay_step(struct engine *engine, struct fill_replay *replay,
                                   bool *has_worked, struct error *error);
struct source_wait fill_replay_wait(struct fill_replay *replay);
MUST_CHECK bool fill_replay_count(struct engine *engine, struct fill_replay *replay,
                                  const struct source_outcome *outcome, struct error *error);
void fill_replay_save(struct fill_replay *replay);
void fill_replay_close(struct fill_replay *replay);
