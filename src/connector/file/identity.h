/* Which file is which. Content decides; names, inodes, sizes and times only save looking.
 *
 * - A file that has the bytes of a lost split continues it.
 * - While following, a file that starts like a split that is still there may be a copy whose
 *   original is about to go. It waits until that happens, or until it has stood for a while.
 * - Any other file is new, unless it has a lost split's name and first record: that is an edit. */
#pragma once

#include "connector/file/catalog.h"

/* After a listing: gives each split the input that has its bytes, or marks it as lost. */
MUST_CHECK bool identity_match_all(struct catalog *catalog, struct error *error);

/* Opens a queued input and makes sure of what it is. If it is not `readable`, it rests or is in
 * doubt. Fails if it was edited. */
MUST_CHECK bool identity_confirm(struct catalog *catalog, struct input *input, bool *readable,
                                 struct error *error);

/* Whether an input without a split could still turn out to be a copy of another. */
bool identity_could_be_copy(const struct catalog *catalog, const struct input *input);

/* Gives a new split to an input whose first records were read. */
MUST_CHECK bool identity_add_split(struct catalog *catalog, struct input *input,
                                   const struct mark *mark, struct error *error);

/* Records how a split's file was last seen. */
void identity_note(struct catalog *catalog, struct split *split, struct sighting seen);
