#include "server/web/board.h"

#include "base/clock.h"

#include <stdlib.h>

void board_init(struct board *board)
{
    *board = (struct board){0};
    monitor_init(&board->monitor);
}

void board_destroy(struct board *board)
{
    for (size_t kind = 0; kind < BULLETIN_COUNT; kind++)
        bulletin_release(board->bulletins[kind]);
    monitor_destroy(&board->monitor);
}

bool board_post(struct board *board, enum bulletin_kind kind, struct bulletin *bulletin,
                struct error *error)
{
    struct bulletin *posted = bulletin->text.failed ? NULL : malloc(sizeof *posted);
    if (!posted) {
        buffer_free(&bulletin->text);
        return FAIL_MEMORY(error);
    }
    *posted = (struct bulletin){bulletin->text, bulletin->is_alarm, bulletin->taken_ms,
                                bulletin->recovering_since_ms, .holders = 1};
    bulletin->text = (struct buffer){0};
    monitor_enter(&board->monitor);
    struct bulletin *replaced = board->bulletins[kind];
    board->bulletins[kind] = posted;
    monitor_leave(&board->monitor);
    bulletin_release(replaced);
    return true;
}

struct bulletin *board_take(struct board *board, enum bulletin_kind kind)
{
    monitor_enter(&board->monitor);
    struct bulletin *bulletin = board->bulletins[kind];
    bulletin->holders++;
    if (!board->is_wanted[kind])
        monitor_notify(&board->monitor);
    board->is_wanted[kind] = true;
    monitor_leave(&board->monitor);
    return bulletin;
}

void bulletin_release(struct bulletin *bulletin)
{
    if (!bulletin || --bulletin->holders)
        return;
    buffer_free(&bulletin->text);
    free(bulletin);
}

void board_set_run(struct board *board, bool has_run)
{
    monitor_enter(&board->monitor);
    board->has_run = has_run;
    monitor_notify(&board->monitor);
    monitor_leave(&board->monitor);
}

bool board_rest(struct board *board, int64_t duration_ms)
{
    int64_t deadline_ms = clock_steady_ms() + duration_ms;
    monitor_enter(&board->monitor);
    while (board->has_run && monitor_wait_until(&board->monitor, deadline_ms)) {
    }
    bool has_run = board->has_run;
    monitor_leave(&board->monitor);
    return has_run;
}

bool board_await_interest(struct board *board, enum bulletin_kind kind)
{
    monitor_enter(&board->monitor);
    while (board->has_run && !board->is_wanted[kind])
        monitor_wait(&board->monitor);
    board->is_wanted[kind] = false;
    bool has_run = board->has_run;
    monitor_leave(&board->monitor);
    return has_run;
}
