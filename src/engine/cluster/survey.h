/* What a member can learn about the whole cluster from the group's offsets, which all members
 * commit with their checkpoints. A thread takes each survey, so that nobody waits for the brokers.
 */
#pragma once

#include "connector/kafka/cluster/membership.h"
#include "engine/observer.h"

/* What a slot's owner commits beside its offset in the shuffle topic. */
struct slot_news {
    char owner[MEMBER_LABEL_BYTES]; /* empty if it has had none */
    bool is_busy;                   /* with what it has taken in */
    uint64_t sent_bytes, received_bytes;
};

void slot_news_write(const struct slot_news *news, struct buffer *out);

struct input_topic {
    const char *name;
    size_t partition_count;
};

struct survey {
    uint64_t number; /* 0 if there is none yet */
    struct {
        struct slot_news news;
        uint64_t lag; /* offsets of its input that no checkpoint covers */
    } slots[MAX_SLOTS];
    /* All input that was there at the first survey has been read, and nothing follows from it. */
    bool is_finished;
    int64_t results_ends[MAX_SLOTS]; /* by target */
    struct error problem;            /* if it could not be taken, the rest is the last one's */
};

struct surveyor_config {
    const struct site *site;
    struct membership *membership;
    const struct charter *charter;
    const struct input_topic *inputs;
    size_t input_count;
    const struct bell *bell;
};

struct surveyor;

/* All that the config points to must outlive the surveyor. */
MUST_CHECK struct surveyor *surveyor_start(const struct surveyor_config *config,
                                           struct error *error);
/* Does nothing for NULL. */
void surveyor_stop(struct surveyor *surveyor);

/* These two are for any thread. The first gives the number of a survey that will begin after now.
 */
uint64_t surveyor_ask(struct surveyor *surveyor);
/* Gives the latest, once it has that number or the deadline has passed. */
void surveyor_await(struct surveyor *surveyor, uint64_t number, int64_t deadline_ms,
                    struct survey *survey);
