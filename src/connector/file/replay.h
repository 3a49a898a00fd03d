/* Reading again exactly what a saved position covers. One catalog follows that position's splits to
 * the files that have their bytes now. Another reads those files from the start, like any input. */
#pragma once

#include "connector/file/catalog.h"

/* Takes the place of catalog_update. The queue then has the original's files, in the order in which
 * they were first read, and each ends where the original stands. */
MUST_CHECK bool replay_update(struct catalog *replay, struct catalog *original,
                              struct error *error);

/* Once the queue is empty, fails unless the replay has had all that the original covers. */
MUST_CHECK bool replay_check_whole(const struct catalog *replay, const struct catalog *original,
                                   struct error *error);
