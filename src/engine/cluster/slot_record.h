/* What the checkpoint record is to one machine, for one slot of a cluster. It is keyed state: the
 * empty key in SLOT_SPACE of the slot's first shard. So it is committed, and moves, with the slot's
 * keys. */
#pragma once

#include "store/slots.h"

/* One relation's share. */
struct slot_share {
    uint64_t records, rejected;
    int64_t held_count;
    struct slice held_example;
    struct slice position; /* of the source's partitions in the slot */
};

/* The latest that each slot has sent here for one stage. */
struct received_watermarks {
    struct received_watermarks *next;
    uint32_t space;
    int64_t from_us[];
};

struct slot_record {
    /* Higher for each owner, who numbers appended rows from it; 0 before the first. */
    uint64_t tenure;
    int64_t shuffle_offset, journal_offset;
    uint64_t sent_bytes, received_bytes;
    struct slot_share *shares; /* by relation */
    struct received_watermarks *watermarks;
};

struct slot_extent {
    size_t relation_count, slot_count;
};

/* NULL if no slot has sent one. */
struct received_watermarks *slot_record_find_watermarks(const struct slot_record *record,
                                                        uint32_t space);
/* The same, but adds one in which no slot has got anywhere. NULL when memory runs out. */
MUST_CHECK struct received_watermarks *slot_record_ensure_watermarks(struct slot_record *record,
                                                                     uint32_t space,
                                                                     struct slot_extent extent,
                                                                     struct arena *arena);

void slot_record_write(const struct slot_record *record, struct slot_extent extent,
                       struct buffer *out);
/* NO_VALUE reads as a slot that has had no owner. The record's slices point into the bytes. */
MUST_CHECK bool slot_record_read(struct slice bytes, struct slot_extent extent, struct arena *arena,
                                 struct slot_record *record, struct error *error);
