/* Turns a series of readings into words: how far, how fast, and how much longer. */
#pragma once

#include "reading.h"

/* A zeroed pace has had no reading. */
struct pace {
    struct reading first; /* of the current activity */
    struct reading latest;
    bool has_rate;
    double rate; /* by which the count changes in a second, smoothed */
};

void pace_add(struct pace *pace, const struct reading *reading);

struct words {
    char text[400];
};

/* Such as "reading: 41%, 4,100,000 records, 1,250,000/s, 5 s left". */
struct words pace_describe(const struct pace *pace, bool once);

/* Such as "3 min 20 s". */
struct words duration_in_words(double seconds);
