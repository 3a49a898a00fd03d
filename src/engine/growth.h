/* Which of a pipeline's state grows without bound, judged from its plans alone. */
#pragma once

#include "engine/definition.h"

/* Appends that for people, as `pawl check` prints it after the plan. */
void growth_describe(const struct definition *definition, struct buffer *out);
