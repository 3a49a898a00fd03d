/* A thread that surveys the topic every second, and mirrors positions to the group. One other
 * thread makes all these calls. */
#pragma once

#include "base/bell.h"
#include "connector/kafka/source/survey.h"

struct watcher;

/* The bell rings after each survey. It, the options and the survey client outlive the watcher. */
MUST_CHECK struct watcher *watcher_open(const struct topic_options *options,
                                        const struct slots *slots, struct kafka_client *client,
                                        const struct bell *bell, struct warner warner,
                                        struct error *error);
/* Gives the last position a moment to reach the group, if the brokers are up. */
void watcher_await_mirror(struct watcher *watcher);
/* Set the client's `stopping` first. */
void watcher_close(struct watcher *watcher);

/* Hands over the latest survey, if there is a new one. */
bool watcher_take(struct watcher *watcher, struct survey *survey);
/* Where the partition ends by a survey that has not been handed over, or else 0. */
int64_t watcher_peek_end(struct watcher *watcher, size_t partition);
/* Asks for a survey soon. Returns the number of the first one that starts after this call. */
uint64_t watcher_hurry(struct watcher *watcher);
/* Takes a position that is durable. */
void watcher_mirror(struct watcher *watcher, struct slice position);
