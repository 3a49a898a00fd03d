/* The answers, ready to be sent. Threads that look at the pipeline post them, and requests only
 * take them, so no request ever reaches the pipeline or waits for it. */
#pragma once

#include "base/buffer.h"
#include "base/thread.h"

#include <stdatomic.h>

enum bulletin_kind {
    BULLETIN_PAGE,
    BULLETIN_STATUS,
    BULLETIN_METRICS,
    BULLETIN_HEALTH,
    BULLETIN_LIVE,
    BULLETIN_PREVIEWS,
    BULLETIN_COUNT
};

/* All who are being sent a bulletin share it, and it never changes. */
struct bulletin {
    struct buffer text;
    bool is_alarm;
    int64_t taken_ms;            /* by the steady clock; 0 for one that does not age */
    int64_t recovering_since_ms; /* of health, while a run starts; else 0 */
    atomic_size_t holders;
};

struct board {
    struct monitor monitor;
    struct bulletin *bulletins[BULLETIN_COUNT];
    bool is_wanted[BULLETIN_COUNT];
    bool has_run; /* whether there is one to look at */
};

void board_init(struct board *board);
void board_destroy(struct board *board);

/* Takes over the bulletin's text, even if it fails. */
MUST_CHECK bool board_post(struct board *board, enum bulletin_kind kind, struct bulletin *bulletin,
                           struct error *error);
/* One of the kind must have been posted. */
struct bulletin *board_take(struct board *board, enum bulletin_kind kind);
void bulletin_release(struct bulletin *bulletin);

void board_set_run(struct board *board, bool has_run);
/* These two wait, and give false as soon as there is no run. The second waits until somebody has
 * taken one of the kind since it last returned. */
bool board_rest(struct board *board, int64_t duration_ms);
bool board_await_interest(struct board *board, enum bulletin_kind kind);
