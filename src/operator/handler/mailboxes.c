#include "operator/handler/mailboxes.h"

#include <search.h>
#include <stdlib.h>

static int compare_boxes(const void *a, const void *b)
{
    return slice_compare(((const struct mailbox *)a)->key, ((const struct mailbox *)b)->key);
}

static void free_box(void *box)
{
    free(((struct mailbox *)box)->difference);
    free(box);
}

struct mailbox *mailboxes_find(const struct mailboxes *boxes, struct slice key)
{
    struct mailbox **found =
        boxes->tree ? tfind(&(struct mailbox){.key = key}, &boxes->tree, compare_boxes) : NULL;
    return found ? *found : NULL;
}

struct mailbox *mailboxes_add(struct mailboxes *boxes, struct slice key, uint64_t number,
                              struct error *error)
{
    struct mailbox *box = malloc(sizeof *box + key.size);
    if (!box)
        return FAIL_MEMORY_NULL(error);
    *box = (struct mailbox){{(char *)(box + 1), key.size}, number, number, .hold_us = INT64_MIN};
    copy_bytes((char *)(box + 1), key.data, key.size);
    if (tsearch(box, &boxes->tree, compare_boxes))
        return box;
    free(box);
    return FAIL_MEMORY_NULL(error);
}

void mailboxes_remove(struct mailboxes *boxes, struct mailbox *box)
{
    assert(!box->is_woken);
    tdelete(box, &boxes->tree, compare_boxes);
    free_box(box);
}

void mailboxes_free(struct mailboxes *boxes)
{
    tdestroy(boxes->tree, free_box);
    *boxes = (struct mailboxes){0};
}

void mailboxes_wake(struct mailboxes *boxes, struct mailbox *box)
{
    if (box->is_woken)
        return;
    box->is_woken = true;
    box->next_woken = NULL;
    *(boxes->woken ? &boxes->last_woken->next_woken : &boxes->woken) = box;
    boxes->last_woken = box;
}

struct mailbox *mailboxes_take_woken(struct mailboxes *boxes)
{
    struct mailbox *box = boxes->woken;
    if (box) {
        boxes->woken = box->next_woken;
        box->is_woken = false;
    }
    return box;
}

struct visitor {
    void (*visit)(void *context, struct mailbox *box);
    void *context;
};

static void visit_node(const void *node, VISIT which, void *closure)
{
    const struct visitor *visitor = closure;
    if (which == postorder || which == leaf)
        visitor->visit(visitor->context, *(struct mailbox *const *)node);
}

void mailboxes_visit(const struct mailboxes *boxes, void (*visit)(void *context, struct mailbox *),
                     void *context)
{
    twalk_r(boxes->tree, visit_node, &(struct visitor){visit, context});
}
