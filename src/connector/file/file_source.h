/* The `file` connector as a source: JSON Lines and CSV in a file, a folder or a glob. */
#pragma once

#include "connector/source.h"

extern const struct source_type FILE_SOURCE_TYPE;

/* See source_starter_pipeline. */
MUST_CHECK bool file_source_starter(const char *path, struct buffer *sql, struct error *error);

/* Fails with an ERROR_DATA if a file that was there at the position is now gone or has changed. */
MUST_CHECK bool file_source_check_present(const struct source_config *config, struct slice position,
                                          struct error *error);
