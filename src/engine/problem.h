/* An error that lasts, and that `status` shows meanwhile. */
#pragma once

#include "base/error.h"

struct problem {
    struct error error; /* ERROR_NONE if there is none */
    int64_t since_us;
    int64_t remind_at_ms; /* when it is logged again */
};

/* Keeps the time from before if there already was a problem. */
void problem_raise(struct problem *problem, const struct error *error);
