/* Clocks and randomness: everything that differs between two runs on the same input. */
#pragma once

#include "base/error.h"

/* Milliseconds since some moment in the past. Never goes back. */
int64_t clock_steady_ms(void);
/* Microseconds since 1970 UTC. */
int64_t clock_wall_us(void);
/* May return early. */
void clock_sleep_ms(int64_t duration_ms);

MUST_CHECK bool clock_random(uint64_t *number, struct error *error);
