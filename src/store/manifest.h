/* RocksDB's MANIFEST says which tables a store has, and its file CURRENT names the one that counts.
 * Any other was either replaced or never finished. */
#pragma once

#include "base/file.h"

/* The one that counts, or the path of CURRENT if that names none. */
struct path manifest_path(const char *folder);

/* These are only for a store to which RocksDB is not writing. */

/* RocksDB renames CURRENT before it has synced a new manifest's name. If a power cut kept only the
 * rename, this takes it back. */
MUST_CHECK bool manifest_undo_half_switch(const char *folder, struct error *error);
/* Leaves only the one that counts, durably. */
MUST_CHECK bool manifest_remove_others(const char *folder, struct error *error);
