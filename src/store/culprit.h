/* RocksDB does not always name the file that is damaged. It even blames its MANIFEST for the footer
 * or the properties of a table. */
#pragma once

#include "base/error.h"

struct rocksdb_options_t;

/* Puts the file's name into the error of a store that does not open, if it can. Returns false. */
bool culprit_explain(const char *folder, const struct rocksdb_options_t *options,
                     struct error *error);
