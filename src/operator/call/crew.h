/* The threads that run one function of the program's. One thread gives them their errands. */
#pragma once

#include "base/bell.h"
#include "operator/call/errand.h"

struct crew;

/* Starts threads only as errands need them. The bell rings when there are errands to collect. */
MUST_CHECK struct crew *crew_create(const struct callee *callee, const struct bell *bell,
                                    struct error *error);
/* All errands must have been collected. Does nothing for NULL. */
void crew_destroy(struct crew *crew);

MUST_CHECK bool crew_send(struct crew *crew, struct errand *errand, struct error *error);
struct errand_queue crew_collect(struct crew *crew);
