/* For the stages that take each key's rows one by one, and in order. */
#pragma once

#include "operator/exchange.h"

/* What an item holds after its key. */
struct arrival {
    uint64_t order; /* see lane_order */
    const bool *listed;
    uint32_t port;
    uint32_t image_size;
    uint16_t origin; /* its slot plus one; 0 if it was made for its shard */
    uint8_t kind;    /* the stage's own */
    bool is_retraction;
    bool has_image;
    char image[];
};

static inline struct slice arrival_image(const struct arrival *arrival)
{
    return arrival->has_image ? (struct slice){arrival->image, arrival->image_size} : NO_VALUE;
}

/* Copies the head and the image, which may be NO_VALUE. */
MUST_CHECK bool arrival_add(struct inbox *inbox, struct slice key, const struct arrival *head,
                            struct slice image, struct error *error);
/* Adds each row of a delivery, as the layout splits it. */
MUST_CHECK bool arrival_add_rows(struct stage *stage, struct lane *lane,
                                 const struct delivery *delivery, const struct arrival *common,
                                 struct error *error);
/* The same as a stage's `accept`, if its arrivals have no `listed` and no `kind`. */
MUST_CHECK bool arrival_accept(struct stage *stage, struct lane *lane,
                               const struct delivery *delivery, struct error *error);

struct arrivals {
    const struct arrival **all;
    size_t count;
};

/* Lists one key's arrivals by their order, whatever lanes they came through. Within an order,
 * retractions go first, so that an update is never taken for a delete; then it goes by port. */
MUST_CHECK bool arrivals_list(struct item *first, struct arena *arena, struct arrivals *arrivals,
                              struct error *error);

/* The first insertion that has the retraction's order, and at least that port; or NULL. */
const struct arrival *arrivals_find_insertion(struct arrivals arrivals,
                                              const struct arrival *retraction, uint32_t port);

/* For a stage whose items are arrivals without `listed`, and the parts for one that has that. */
extern const struct item_codec arrival_codec;
uint64_t arrival_order(struct item *item);
bool arrival_is_from(struct item *item, size_t slot);
void arrival_write(const struct stage *stage, struct item *item, struct buffer *out);
/* Gives the image. */
struct slice arrival_read(struct reader *reader, struct arrival *head);
