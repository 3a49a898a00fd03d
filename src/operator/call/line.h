/* One callee's calls, from when they are free to start until they end: its slots, its pace, and
 * what follows each outcome. All lines belong to the dispatcher's thread. */
#pragma once

#include "operator/call/connections.h"
#include "operator/call/journal_writer.h"
#include "operator/call/slot.h"

/* What the lines share. */
struct line_commons {
    uint64_t run;
    const struct bell *bell;
    struct connections connections; /* opened by the first HTTP call */
    size_t most_connections;

    struct note_batch notes; /* for the journal */
    uint64_t note_count;     /* of all there have been */
    size_t freed_bytes;      /* by calls that have left their slots */
    size_t in_slots, under_way;
    bool is_winding_down;
};

struct line;

MUST_CHECK struct line *line_create(const struct callee *callee, struct line_commons *commons,
                                    struct error *error);
/* No attempt may be under way. Does nothing for NULL. */
void line_destroy(struct line *line);

void line_add(struct line *line, struct pending_call *call);
/* Gives free slots to waiting calls, and notes them as started, until the notes fill the room. */
void line_fill(struct line *line, size_t room_bytes);
/* Starts the attempts that are due. Gives the time at which the next one is, or INT64_MAX. */
int64_t line_send(struct line *line, uint64_t durable_notes);
/* Acts on the outcomes that have come. Gives whether there were any. */
bool line_collect(struct line *line);
/* Empties the slots that have no attempt under way. */
void line_wind_down(struct line *line);
/* Breaks off the HTTP attempts that are under way. They still have to be collected. */
void line_abandon(struct line *line, const char *reason);

/* NULL if all is well. */
const struct error *line_trouble(struct line *line);
