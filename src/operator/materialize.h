/* The stage that keeps rows as they come, in any of the three shapes of table. */
#pragma once

#include "operator/stage.h"

/* A keyed table takes each key's last insertion, unless a retraction follows it. An appended row is
 * final, so nothing is emitted for it: its readers can take it from where this stage did. */
MUST_CHECK struct stage *materialize_create(const struct stage_config *config, struct error *error);
