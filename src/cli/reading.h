/* One look at how far a running pipeline is, taken from its status. */
#pragma once

#include <stdbool.h>

enum activity {
    ACTIVITY_STARTING,
    ACTIVITY_STALLED,
    ACTIVITY_RESTORING, /* a cluster's state */
    ACTIVITY_FILLING,   /* what an edit has added */
    ACTIVITY_LOADING,   /* PostgreSQL tables */
    ACTIVITY_READING,
    ACTIVITY_CALLING, /* all input is read, and some of it waits for calls */
    ACTIVITY_CAUGHT_UP,
};

/* Work whose end is known. Bytes and records cannot be added up, so a reading has one for each. */
struct gauge {
    long long done, left;
};

enum {
    GAUGE_BYTES,
    GAUGE_RECORDS,
    GAUGE_COUNT
};

struct reading {
    double seconds; /* on a steady clock */
    enum activity activity;
    long long count; /* of the records, keys or waiting inputs that the activity is about */
    long long rejected;
    struct gauge gauges[GAUGE_COUNT];
    char problem[256]; /* the start of the first one, or empty */
};

/* False if the pipeline is too busy to say. */
bool reading_take(const char *state_directory, struct reading *reading);

double steady_seconds(void);
