/* A member's place in the consumer group, which assigns it partitions of the shuffle topic, and so
 * slots, by cooperative rebalancing. A thread of its own keeps it there, whatever the engine does.
 */
#pragma once

#include "base/bell.h"
#include "connector/kafka/cluster/site.h"

struct membership;

/* Does not wait. The charter is site_establish's, and need not outlive the call. The label tells
 * people which member this is. The bell rings at every change. */
MUST_CHECK struct membership *membership_join(const struct site *site,
                                              const struct charter *charter, const char *label,
                                              const struct bell *bell, struct error *error);
/* Leaves the group at once, so that the others need not wait for a time-out. Does nothing for NULL.
 */
void membership_leave(struct membership *membership);

struct standing {
    bool has_joined;    /* it has had an assignment, if only an empty one */
    struct slots slots; /* all that it has now, those that it is asked to give up too */
    /* Rises whenever slots go. A committer works only in the term in which it was opened. */
    uint64_t term;
    bool must_release; /* the group waits for membership_release; until then it can still commit */
    /* An ERROR_IO while the group has been out of reach for some seconds. Any other kind needs the
     * user, such as an ERROR_DAMAGED for a topic that has been deleted. Else ERROR_NONE. */
    struct error problem;
};

void membership_look(struct membership *membership, struct standing *standing);
/* Gives up the slots that the group has asked for, which ends the term. */
void membership_release(struct membership *membership);

/* Has the records before an offset deleted, some time soon. For any thread; does not wait. */
void membership_trim(struct membership *membership, enum site_topic topic, size_t partition,
                     int64_t offset);

/* An offset in the group, with the text that was committed beside it. */
struct group_offset {
    const char *topic;
    int32_t partition;
    int64_t offset; /* -1 if there is none */
    struct slice text;
};

/* Fills in the offsets and texts as they were committed at one moment, without waiting for open
 * transactions. The texts are in the arena. For any thread. */
MUST_CHECK bool membership_read_offsets(struct membership *membership, struct group_offset *offsets,
                                        size_t count, struct arena *arena, struct error *error);
/* Where a partition ends for a reader of committed records. For any thread. */
MUST_CHECK bool membership_find_end(struct membership *membership, const char *topic,
                                    int32_t partition, int64_t *end, struct error *error);
