/* How a table's rows become keys and values, in the store and in its changelog. */
#pragma once

#include "sql/plan.h"
#include "store/state_key.h"

enum table_shape {
    /* One row a key. Its image is the packed columns that the key does not spell out. */
    TABLE_KEYED,
    /* Rows that change and have no key. The packed row is the key, and its image is a count. */
    TABLE_BAG,
    /* Rows that never change, keyed by their number. The store holds them in blocks of sized
     * images, each under the number of its first row. */
    TABLE_APPEND,
};

struct key_part {
    struct type type;
    size_t column; /* or NO_COLUMN, if the row does not show this part */
};

struct layout {
    enum table_shape shape;
    struct schema schema;
    struct key_part *key;
    size_t key_count;
    bool *read_from_key; /* by column */
    /* A stored image ends with this many bytes that are the merge engine's. They are in the image,
     * and not in the key's state, so that undo restores them. */
    size_t mark_count;
    /* An image may end before the columns that were added after it was stored. They read as NULL.
     */
    bool may_gain_columns;
    const size_t *partition_columns;
    size_t partition_count;
};

bool relation_is_stored(const struct relation *relation);

/* The layout points into the arena and the plan. */
MUST_CHECK bool layout_of_relation(const struct relation *relation, struct arena *arena,
                                   struct layout *layout, struct error *error);
/* Of a source or a sink: by its key, or else as a bag. */
MUST_CHECK bool layout_of_rows(const struct relation *relation, struct arena *arena,
                               struct layout *layout, struct error *error);
MUST_CHECK bool layout_of_plan(const struct plan *plan, struct arena *arena, struct layout *layout,
                               struct error *error);

MUST_CHECK bool layout_of_handler_input(const struct relation *table, struct arena *arena,
                                        struct layout *layout, struct error *error);

/* For messages, such as "key (eu, 7)". The row is columns of one. */
void layout_describe_key(const struct layout *layout, struct value *const *row, struct buffer *out);

/* Every part of the key must have a column. */
void layout_write_key(const struct layout *layout, struct value *const *columns, size_t row,
                      struct buffer *out);
void layout_write_image(const struct layout *layout, struct value *const *columns, size_t row,
                        struct buffer *out);
/* The key of an appended row. */
void layout_write_number(uint64_t number, struct buffer *out);

/* Sets the columns that the key spells out. */
MUST_CHECK bool layout_read_key(const struct layout *layout, struct slice key, struct arena *arena,
                                struct value *const *columns, size_t row, struct error *error);
/* Sets one row of the columns. Its values point into the key, the image and the arena. */
MUST_CHECK bool layout_read_row(const struct layout *layout, struct slice key, struct slice image,
                                struct arena *arena, struct value *const *columns, size_t row,
                                struct error *error);

/* How many rows an image stands for. */
static inline uint64_t layout_copies(const struct layout *layout, struct slice image)
{
    if (!image.data || layout->shape != TABLE_BAG)
        return image.data != NULL;
    struct reader reader = reader_of(image);
    return reader_varint(&reader);
}

/* What the store holds under the key of a keyed table or a bag: a varint of 4 * size + kind, that
 * many bytes, and then whatever state the operator that fills the table keeps for the key. */
struct stored_row {
    struct slice image; /* NO_VALUE if the key shows no row */
    struct slice fault; /* why the row cannot be computed, or NO_VALUE */
    struct slice state;
};

/* NO_VALUE reads as no row and no state. */
MUST_CHECK bool stored_row_read(struct slice value, struct stored_row *row, struct error *error);
/* Writes all but the state, which the caller appends. */
void stored_row_begin(const struct stored_row *row, struct buffer *out);

/* For stored bytes that passed their checksum and still make no sense. */
bool fail_undecodable(struct error *error);
