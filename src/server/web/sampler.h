/* Turns each status into the bulletins that follow from it. One thread at a time may use it. */
#pragma once

#include "server/web/board.h"

#include <jansson.h>

struct sampler {
    struct board *board;
    const char *title; /* of the page */
    json_t *latest;    /* the last status, as the metrics and the page had it */
    json_t *history;
};

/* Forgets the run. */
void sampler_clear(struct sampler *sampler);

/* Takes over the status. One that `ages` is expected to be followed by another soon. */
MUST_CHECK bool sampler_post(struct sampler *sampler, json_t *status, bool ages,
                             struct error *error);
