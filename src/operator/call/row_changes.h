/* What one step brings to a call stage, as changes in order. An update's two rows become one
 * change, so that the old row stays until the new one has its result. */
#pragma once

#include "operator/stage.h"

/* A row on either side of a change. Each part is NO_VALUE where there is no row. */
struct call_row {
    struct slice image;   /* the packed columns that pass through */
    struct slice key;     /* empty if the rows have none */
    struct slice request; /* NO_VALUE too if it needs no call */
};

struct row_change {
    struct call_row gone, come;
    uint64_t order;
    size_t slot, place;
    bool ends_group; /* the changes of one order must go on in one step */
};

/* Of one lane. A zeroed one is empty and ready. */
struct row_changes {
    _Alignas(64) struct arena arena;
    struct buffer list; /* of struct row_change */
};

/* The plan is a PLAN_CALL. */
MUST_CHECK bool row_changes_add(struct row_changes *changes, const struct plan *plan,
                                struct lane *lane, const struct delivery *delivery,
                                struct error *error);
/* Moves all lanes' changes into the first lane's list, in order and paired. */
MUST_CHECK bool row_changes_gather(struct row_changes *lanes, size_t lane_count,
                                   const struct plan *plan, struct error *error);
void row_changes_clear(struct row_changes *changes);
void row_changes_free(struct row_changes *changes);

/* Leaves out the order, the slot and the place. What is read points into the bytes. */
void row_change_write(const struct row_change *change, struct buffer *out);
MUST_CHECK bool row_change_read(struct slice bytes, struct row_change *change, struct error *error);

/* Whether the row that comes cannot reuse the result of the one that goes. */
static inline bool row_change_needs_call(const struct row_change *change)
{
    return change->come.request.data && !same_value(change->gone.request, change->come.request);
}

/* Sets the input's columns in one row of the output. They point into the image. */
void call_row_unpack(const struct call_row *row, const struct plan *plan,
                     struct value *const *columns, size_t index);
